"""`reasons`: why each refused row was refused, by asking the model."""

from dataclasses import dataclass, field
from typing import ClassVar, get_args

from paribus.attribution.attribute import require_fit
from paribus.attribution.methods.registry import resolve
from paribus.core.aliases import Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import amount, count, one_of, share_of_span
from paribus.core.isolation import isolated
from paribus.data.schema import SchemaLike
from paribus.ir.wants import Want, output_for
from paribus.questions.reasons import tallies
from paribus.questions.reasons.flips import Flips
from paribus.questions.reasons.given import Given, named
from paribus.questions.reasons.ranking import Method, lines_of, no_lines
from paribus.questions.reasons.refusals import Refusals
from paribus.questions.reasons.result import Reasons
from paribus.study.opening import open_study
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike, plan_of, settings_of
from paribus.study.study import Study

MARGIN = 0.1
"""A tenth of the span is also how far `probe` looks around a row."""


@isolated
@shared_parameters
def reasons(
    model: ModelLike,
    X: TableLike,
    *,
    want: Want,
    n: int = 4,
    method: Method = "best-case",
    margin: float = MARGIN,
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
    margin : float, default=0.1
        For a flip to be ranked as one, it must go the way that the feature `helps`, and last for
        this share of the feature's span further. Any other is marked, and by "best-case" is never
        the first reason.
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
        `flips`, `new_value`, `actionable`, `guarantee` and `sentence`. `Reasons` describes them.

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
    question = ReasonsQuestion(want, n, method, margin, given, time_limit, engine)
    return question(
        open_study(model, X, output_for(want, output), scale, schema, rng, n_jobs, progress)
    )


@dataclass(frozen=True)
class ReasonsQuestion:
    """The question, apart from the rows that it is put to."""

    result: ClassVar[type[Reasons]] = Reasons
    want: Want
    n: int = 4
    method: Method = "best-case"
    margin: float = MARGIN
    given: "Given | None" = field(default=None, repr=False)
    time_limit: float = 2.0
    engine: EngineLike = "auto"

    def __post_init__(self) -> None:
        vars(self).update(
            n=count("n", self.n),
            margin=share_of_span("margin", self.margin),
            time_limit=amount("time_limit", self.time_limit),
        )
        one_of("method", self.method, get_args(Method))
        plan_of(self.engine, WHOLE_RANGE_QUERIES)

    def __call__(self, study: Study) -> Reasons:
        return study.unless_refuted(lambda: self._asked(study))

    def _asked(self, study: Study) -> Reasons:
        if isinstance(self.given, str):  # Also without a refusal, as a first partition may be.
            require_fit(study.unrelated(), *resolve(self.given))
        refusals = Refusals(study, self.want, self.engine)
        flips, given = Flips(refusals, self.margin, self.time_limit), self.given
        notes, any_refused = study.cautions(refusals.axes), bool(len(refusals.rows))
        sent = named(given, refusals, self.n) if given is not None and any_refused else {}
        tables = {
            "main": lines_of(flips, self.method, self.n) if any_refused else no_lines(),
            "rows": tallies.rows_of(flips),
            "unsound": tallies.unsound(flips),
            **tallies.knock_outs(refusals),
        }
        if given is not None:
            tables["rows"]["tested"] = tables["rows"].index.isin(list(sent))
            tables |= tallies.judged(sent, flips)
        provenance = study.provenance(
            [*notes, *refusals.notes],
            want=refusals.aim.words,
            n=self.n,
            method=self.method,
            margin=self.margin,
            given=given if isinstance(given, str) else None,
            time_limit=self.time_limit,
            cut_offs=refusals.aim.cut_offs,
            **settings_of(self.engine, plan_of(self.engine, WHOLE_RANGE_QUERIES)),
        )
        provenance["first_row"] = int(study.table.positions[0])
        return Reasons(tables, provenance, given=study.described)
