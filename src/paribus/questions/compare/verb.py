"""`compare`: where a new model differs from an old one."""

from collections.abc import Sequence

from paribus.core.aliases import Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Name, Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.isolation import isolated
from paribus.data.schema import SchemaLike
from paribus.ir.wants import Want, output_for
from paribus.questions.compare.facts import Facts, PerRow
from paribus.questions.compare.pair import open_pair
from paribus.questions.compare.question import CompareQuestion, Scope
from paribus.questions.compare.result import Comparison
from paribus.study.groups import Groups
from paribus.study.solver import EngineLike


@isolated
@shared_parameters
def compare(
    old: ModelLike,
    new: ModelLike,
    X: TableLike,
    *,
    want: Want | None = None,
    y: PerRow = None,
    weight: PerRow = None,
    cutoff: float | None = None,
    by: "Groups | None" = None,
    scope: Scope = "rows",
    around: float | None = None,
    moving: Sequence[Name] | None = None,
    tolerance: float | None = None,
    time_limit: float = 60.0,
    engine: EngineLike = "auto",
    output: Level | tuple[Level, Level] | None = None,
    scale: Scale | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Find how a new model's output differs from an old one's, on some rows or on every input.

    The two may come from different libraries. Their columns are matched by name, and their classes
    and levels by label.

    Parameters
    ----------
    old, new : estimator, booster, module, callable, Model or path
        Two models, each of any kind that `probe` takes. They are never changed.
    X : DataFrame, array, sparse matrix, tensor or list of str
        The rows to compare them on, with every column that either takes, or images, or texts.
    want : class label, Above, Below or Between, default=None
        What a row gains or loses: a class, which each model gives by its own threshold, or a side
        of a cut-off. For two classifiers it is by default the class that is compared.
    y : array-like or str, default=None
        Each row's real outcome, or the column of X that holds it. A missing one is left out.
        That column goes only to a model that names it.
    weight : array-like or str, default=None
        Each row's weight, such as its exposure, for the percentage changes and for all that comes
        from `y`.
    cutoff : float, default=None
        A row reaches it where its output is at least this. Rows that reach it in one model only
        are counted as swapped.
    {by}
    scope : {"rows", "near", "all"}, default="rows"
        "all" also searches every input that the schema allows for the largest difference. For
        trees, linear models and networks that ends in a bound. "near" searches every input near
        a row of X, which gives a far tighter bound.
    around : float, default=0.02
        With the scope "near": the share of its span by which each amount may differ from a row's.
    moving : list, default=None
        With the scope "near": the amounts that may differ. By default all do.
    tolerance : float, default=None
        The difference that counts as none. By default 0.0001 for a probability, and otherwise
        0.0001 of the span of the old model's output. That covers rounding in float32.
    time_limit : float, default=60.0
        The work that the search beyond the rows may do, in seconds of an idle core. It then gives
        both ends: the largest difference found, and one that none exceeds.
    {engine}
    output : class label, int or a pair of them, default=None
        The class to compare, by its label. By default the wanted one, or else the old model's
        second of two. Where they label it differently, give the old one's label and the new one's.
    {scale, schema, rng, n_jobs, progress}

    Returns
    -------
    Comparison
        One line per row, with its `old` and `new` output, their `change`, and whether its
        `decision` "gains" or "loses" what is wanted.

    Raises
    ------
    InputError
        If an argument or the data can't be used, or the models' columns, classes or scales can be
        matched in more than one way.
    ModelError
        If a model can't be asked, or answers differently when asked twice.
    NotExactError
        If `engine="exact"` and no exact answer can be had.

    Examples
    --------
    >>> import paribus
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X = paribus.credit_data()[0][["Age", "Amount"]].head(200)
    >>> old = DecisionTreeRegressor().fit(X, X["Amount"] > 1000)
    >>> new = DecisionTreeRegressor().fit(X, X["Amount"] > 1200)
    >>> comparison = paribus.compare(old, new, X, want=paribus.Above(0.5), scope="all")
    >>> comparison.worst, comparison.equivalent
    (1.0, False)
    >>> set(comparison.to_frame()["decision"]) == {"", "loses"}
    True
    """
    question = CompareQuestion(
        want, Facts(y, weight), cutoff, scope, tolerance, time_limit, engine, around, moving
    )
    aside = [y] if isinstance(y, str) else []
    chosen = output_for(want, output)
    pair = open_pair(old, new, X, chosen, scale, schema, rng, n_jobs, progress, aside)
    return question(pair)._grouped(by)
