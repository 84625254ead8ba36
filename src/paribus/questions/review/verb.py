"""`review`: every question that a validator signs for, put to one model."""

from os import PathLike
from pathlib import Path

from paribus.core.aliases import Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.isolation import isolated
from paribus.data.schema import SchemaLike
from paribus.ir.wants import Want
from paribus.models.registry import adapt
from paribus.questions.check.rules import Rules, as_rules
from paribus.questions.compare.facts import PerRow
from paribus.questions.review.question import ReviewQuestion
from paribus.questions.review.result import Review
from paribus.study.groups import Groups
from paribus.study.result import Reference


@isolated
@shared_parameters
def review(
    model: ModelLike,
    X: TableLike,
    *,
    want: Want | None = None,
    rules: Rules | None = None,
    previous: ModelLike | None = None,
    y: PerRow = None,
    by: "Groups | None" = None,
    reference: Reference = None,
    time_limit: float = 10.0,
    output: Level | None = None,
    scale: Scale | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Review:
    """Question a model in every way that a validator signs for, for one document.

    For a table it runs `check`, `compare` over all inputs, `probe` and an `audit` of SHAP. With
    `want` it adds `recourse`, `reasons`, and a check that small errors change no decision. For
    images and texts it runs `check`, `compare` and `shortcuts`.

    Parameters
    ----------
    {model, X}
    want : class label, Above, Below or Between, default=None
        The decision that applicants want, as for `recourse`. For a `Policy` it is "approved".
        Leave it out for a price or a forecast.
    rules : path, Rule or list of Rule, default=None
        The rules to test. They mean what they do in `check`, whatever is wanted.
    previous : model, default=None
        The model that this one replaces.
    y : array or column name, default=None
        The real outcomes, as for `compare`, to show what the new model gains or loses.
    {by, reference}
    time_limit : float, default=10.0
        The seconds for each search over all inputs. One row's plan gets a fortieth of that.
    {output, scale, schema, rng, n_jobs, progress}

    Returns
    -------
    Review
        One line for each finding, failures first. Its `report(path)` writes the document, and
        `results` holds what each verb returned.

    Raises
    ------
    InputError
        If an argument or the data can't be used. A rule that fails raises nothing: see `passed`.

    Examples
    --------
    >>> import paribus
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X = paribus.credit_data()[0][["Age", "Amount"]].head(100)
    >>> model = DecisionTreeRegressor().fit(X, X["Age"] > 40)
    >>> rule = paribus.Rule("Age", "flat")
    >>> found = paribus.review(model, X, want=paribus.Above(0.5), rules=rule)
    >>> found.to_frame()[["topic", "status"]].head(1)
       topic  status
    0  rules  failed
    """
    paths = {"Model": model, "Previous model": previous, "Rules": rules, "Schema": schema}
    files = {role: Path(each) for role, each in paths.items() if isinstance(each, str | PathLike)}
    question = ReviewQuestion(
        want, None if rules is None else as_rules(rules), output, time_limit, y
    )
    adapter = adapt(model)
    question = question.about(adapter, previous is not None, scale)
    shared = {"scale": scale, "schema": schema, "rng": rng, "n_jobs": n_jobs, "progress": progress}
    return question.in_memory(adapter, previous, X, by, reference, files, **shared)
