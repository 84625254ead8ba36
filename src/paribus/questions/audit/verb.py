"""`audit`: would an attribution method have told you what asking the model directly tells you?"""

from collections.abc import Mapping, Sequence

from paribus.attribution.attribute import Attributions
from paribus.attribution.job import BackgroundLike, choose_background
from paribus.core.aliases import (
    Level,
    ModelLike,
    Scale,
    TableLike,
)
from paribus.core.arrays import Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError, count, listing
from paribus.core.isolation import isolated
from paribus.data.changes import refuse_changes
from paribus.data.kinds import TEXTS
from paribus.data.neighbourhoods import Delta, Features
from paribus.data.schema import SchemaLike
from paribus.questions.audit.result import Audit, AuditContext
from paribus.questions.audit.scores import MethodRunner, Methods
from paribus.questions.audit.scoring import Scorer
from paribus.questions.audit.tasks import Task, Tasks, as_tasks
from paribus.questions.audit.text_scores import TextRunner, require_plain_texts
from paribus.questions.probe.verb import ProbeQuestion
from paribus.study.opening import open_study
from paribus.study.solver import EngineLike
from paribus.study.study import Study


@isolated
@shared_parameters
def audit(
    model: ModelLike,
    X: TableLike,
    *,
    methods: Methods = None,
    attributions: Mapping[str, Attributions | TableLike] | None = None,
    background: BackgroundLike = None,
    tasks: Tasks = None,
    sample: int | None = None,
    features: Features = None,
    radius: float = 0.1,
    delta: Delta = None,
    tolerance: float | None = None,
    engine: EngineLike = "auto",
    output: Level | None = None,
    scale: Scale | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Audit:
    """Score attribution methods against what `probe` finds.

    Each task is a hypothesis test about the model, such as "does raising this feature raise the
    output?". Two yardsticks are always scored too: "two_queries", which asks the model at both
    ends of the neighbourhood, and "constant", which gives each feature the same answer in all rows.

    Parameters
    ----------
    {model, X}
    methods : str, callable, Queries, or a list or dict of them, default=None
        The methods to run, as for `attribute`. A dict names them. By default all that fit the
        model, or none if you give `attributions`.
    attributions : dict, default=None
        Attributions that you computed, by name: each an array, a frame, `Attributions` or a
        `shap.Explanation`, with one line per row of `X`. For a text, one number per token.
    {background}
    tasks : "recourse", "spurious", Task or a list of them, default=None
        "recourse" asks which way the output moves, and "spurious" whether it moves at all. By
        default both, or the second for texts.
    sample : int, default=None
        The number of rows on which slow methods run. By default 100, or 10 images.
    {features, radius, delta, tolerance, engine}
    {output, scale, schema, rng, n_jobs, progress}

    Returns
    -------
    Audit
        One line per `task`, `method` and `reading`. Its main columns are `auc`, with the interval
        `auc_low` to `auc_high`; `accuracy`, beside the `majority` rate; and `verdict`. `Audit`
        describes them all.

    Raises
    ------
    InputError
        If a method does not fit the model, two share a name, or `attributions` do not match `X`.

    Examples
    --------
    >>> import numpy as np
    >>> import paribus
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> exact = {"mine": (X - X.mean(axis=0)) * [2, -1]}
    >>> result = paribus.audit(lambda X: X @ [2, -1], X, attributions=exact, tasks="recourse")
    >>> result.to_frame().query("reading == 'relative'")[["method", "verdict"]]
      method       verdict
    1   mine  above_chance
    """
    if attributions is not None and not isinstance(attributions, Mapping):
        raise InputError("attributions needs a name for each set. Give {'mine': values}.")
    chosen = as_tasks(tasks)
    refuse_changes(features)
    study = open_study(model, X, output, scale, schema, rng, n_jobs, progress, features=features)
    if study.table.kind is TEXTS:
        require_plain_texts(study, background)
        chosen = as_tasks("spurious") if tasks is None else chosen
    probing = ProbeQuestion(features, radius, delta, tolerance, engine)
    return audit_of(study, probing, chosen, methods, attributions, background, sample)


def audit_of(
    study: Study,
    probing: ProbeQuestion,
    tasks: Sequence[Task],
    methods: Methods,
    attributions: Mapping[str, Attributions | TableLike] | None = None,
    background: BackgroundLike = None,
    sample: int | None = None,
) -> Audit:
    is_text = study.table.kind is TEXTS
    size = study.table.kind.budget.audit_rows if sample is None else count("sample", sample)
    explained = study.unrelated()
    baseline = choose_background(explained, background)
    findings = probing(study)
    runner = (TextRunner if is_text else MethodRunner)(findings._context, explained, baseline, size)
    precomputed = [
        runner.precomputed(str(name), given) for name, given in (attributions or {}).items()
    ]
    all_scores = [*precomputed, *runner.methods([] if methods is None and precomputed else methods)]
    names = [method_scores.name for method_scores in all_scores] + ["two_queries", "constant"]
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(f"More than one method is named {listing(twice)}. Give each its own name.")
    scorer = Scorer(findings, tasks, study.seed)
    tables = scorer.tables([*all_scores, runner.two_queries()]) | {"features": findings.summary()}
    sampled = runner.sample.tolist() if len(runner.sample) < len(study.table) else None
    provenance = study.provenance(
        [*findings.notes, *runner.notes],
        **findings._settings,
        background=None if is_text else baseline.record,
        sample=sampled,
    )
    context = AuditContext(findings, runner, scorer, all_scores, tables.pop("counts"))
    return Audit(tables, provenance, context, study.described)
