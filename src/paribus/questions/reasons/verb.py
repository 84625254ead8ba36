"""`reasons`: why each refused row was refused, by asking the model."""

from typing import get_args

from paribus.core.aliases import Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import amount, count, one_of
from paribus.core.isolation import isolated
from paribus.data.schema import SchemaLike
from paribus.ir.wants import Want
from paribus.questions.reasons import ranking, tallies
from paribus.questions.reasons.given import Given, named
from paribus.questions.reasons.ranking import Method
from paribus.questions.reasons.refusals import Refusals
from paribus.questions.reasons.result import Reasons
from paribus.questions.recourse.aims import output_for
from paribus.study.opening import open_study
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike, plan_of, settings_of


@isolated
@shared_parameters
def reasons(
    model: ModelLike,
    X: TableLike,
    *,
    want: Want,
    n: int = 4,
    method: Method = "best-case",
    given: "Given | None" = None,
    time_limit: float = 2.0,
    engine: EngineLike = "auto",
    output: Level | None = None,
    scale: Scale | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Reasons:
    """Find the principal reasons for each row that does not get what is wanted.

    Each feature moves alone over its whole range, also one that is frozen or missing. A row whose
    decision no single feature can change gets the features of its cheapest plan. This describes
    the model, and is no legal advice.

    Parameters
    ----------
    {model, X}
    want : class label, Above, Below or Between
        The decision that applicants want, as for `recourse`.
    n : int, default=4
        The most reasons for one row.
    method : {"best-case", "near-cutoff", "population"}, default="best-case"
        What a feature's effect is. "best-case": the most that it alone improves the output, with
        those that flip the decision first, from the smallest change. "near-cutoff": the mean gain
        when it takes the values of the tenth of accepted rows that are nearest the cut-off.
        "population": the same for all rows. Those rows are the reference data, or else X.
    given : table, attributions or str, default=None
        The reasons that are sent today, to be tested: names, labels or codes of features, with a
        line for each row or each refused row. Or attributions, or a method of `attribute` such as
        "tree_shap", of which the `n` that count most against a row are taken.
    time_limit : float, default=2.0
        The seconds of processor time after which the proof of one plan is given up.
    {engine, output, scale, schema, rng, n_jobs, progress}

    Returns
    -------
    Reasons
        One line for each refused row and reason: `row`, `id`, `rank`, `feature`, `value`, `effect`,
        `flips`, `actionable`, `guarantee` and `sentence`. `Reasons` describes them all.

    Raises
    ------
    InputError
        If an argument or the data can't be used.
    NotExactError
        If `engine="exact"` and no exact answer can be had.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0][["Age", "Records"]].head(100)
    >>> def score(X):
    ...     return X["Age"] - 50 * (X["Records"] == "yes")
    >>> found = paribus.reasons(score, X, want=paribus.Above(40))
    >>> found.to_frame()[["row", "rank", "feature", "effect", "flips"]].head(2)
       row  rank  feature  effect  flips
    0    0     1      Age    38.0   True
    1    2     1  Records    50.0   True
    """
    n, time_limit = count("n", n), amount("time_limit", time_limit)
    one_of("method", method, get_args(Method))
    asked = settings_of(engine, plan_of(engine, WHOLE_RANGE_QUERIES))
    study = open_study(model, X, output_for(want, output), scale, schema, rng, n_jobs, progress)
    refusals = Refusals(study, want, engine, time_limit)
    notes = study.cautions(refusals.axes)
    sent = named(given, refusals, n) if given is not None and len(refusals.rows) else {}
    rows, tables = tallies.rows_of(refusals), {}
    if given is not None:
        rows["tested"] = rows.index.isin(list(sent))
        tables = tallies.judged(sent, refusals)
    lines = ranking.lines_of(refusals, method, n) if len(refusals.rows) else ranking.no_lines()
    tables = {"main": lines, "rows": rows, **tables}
    provenance = study.provenance(
        [*notes, *refusals.notes],
        want=refusals.aim.words,
        n=n,
        method=method,
        given=given if isinstance(given, str) else None,
        time_limit=time_limit,
        cut_offs=refusals.aim.cut_offs,
        **asked,
    )
    return Reasons(tables, provenance, given=study.described)
