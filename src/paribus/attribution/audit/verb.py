"""`audit`: would an attribution method have told you what asking the model directly tells you?"""

from collections.abc import Mapping
from typing import Any

from paribus.attribution.audit.result import Audit, AuditContext
from paribus.attribution.audit.scores import MethodRunner, Methods
from paribus.attribution.audit.scoring import Scorer
from paribus.attribution.audit.tasks import Tasks, as_tasks
from paribus.attribution.job import choose_background
from paribus.core.arrays import Seed
from paribus.core.errors import InputError, count, listing
from paribus.core.isolation import isolated
from paribus.data.neighbourhoods import Delta, Features
from paribus.questions.probe.verb import ProbeQuestion
from paribus.study.solver import EngineLike
from paribus.study.study import open_study


@isolated
def audit(
    model: Any,
    X: Any,
    *,
    methods: Methods = None,
    attributions: Mapping[str, Any] | None = None,
    background: Any = None,
    tasks: Tasks = None,
    sample: int | None = None,
    features: Features = None,
    radius: float = 0.1,
    delta: Delta = None,
    tolerance: float | None = None,
    engine: EngineLike = "auto",
    output: Any = None,
    scale: str | None = None,
    schema: Any = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Audit:
    """Score attribution methods against what `probe` finds.

    `methods` lists names, functions or `Queries`; by default, all that fit the model, or none if
    you bring `attributions`. Those map a name to an array, a frame, `Attributions` or a
    `shap.Explanation`, with one line per row of X. Slow methods run on `sample` rows: by default
    100, or 10 images. The other arguments are those of `attribute` and `probe`.
    """
    if attributions is not None and not isinstance(attributions, Mapping):
        raise InputError("attributions needs a name for each set. Give {'mine': values}.")
    chosen = as_tasks(tasks)
    study = open_study(model, X, output, scale, schema, rng, n_jobs, progress)
    size = study.table.kind.budget.audit_rows if sample is None else count("sample", sample)
    baseline = choose_background(study, background)
    findings = ProbeQuestion(features, radius, delta, tolerance, engine)(study)
    field = MethodRunner(findings._context, baseline, size)
    precomputed = [
        field.precomputed(str(name), given) for name, given in (attributions or {}).items()
    ]
    all_scores = [*precomputed, *field.methods([] if methods is None and precomputed else methods)]
    names = [method_scores.name for method_scores in all_scores] + ["two_queries", "constant"]
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(f"More than one method is named {listing(twice)}. Give each its own name.")
    scorer = Scorer(findings, chosen, study.seed)
    tables = scorer.tables([*all_scores, field.two_queries()]) | {"features": findings.summary()}
    sampled = field.sample.tolist() if len(field.sample) < len(study.table) else None
    provenance = study.provenance(
        [*findings.notes, *field.notes],
        **findings._settings,
        background=baseline.record,
        sample=sampled,
    )
    return Audit(tables, provenance, AuditContext(findings, field, scorer, all_scores))
