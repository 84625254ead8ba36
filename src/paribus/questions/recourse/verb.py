"""`recourse`: the cheapest changes that get what is wanted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from paribus.core.aliases import Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Array, Seed
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import InputError, amount, count, one_of, share_of_span
from paribus.core.isolation import isolated
from paribus.data.conditions import parse_condition
from paribus.data.neighbourhoods import Features, choose_axes
from paribus.data.schema import SchemaLike
from paribus.engines.regions.plans.limits import Cost, Limits, changes_in
from paribus.engines.regions.plans.proving import Plans
from paribus.ir.wants import Want, output_for
from paribus.questions.recourse import lines
from paribus.questions.recourse.aims import Aim, aim_of, require_class
from paribus.questions.recourse.constraints import limits_of, notes_on
from paribus.questions.recourse.likeness import Likeness
from paribus.questions.recourse.others import aim_beside, models_in, open_together
from paribus.questions.recourse.result import Recourse
from paribus.study.planning import Planner
from paribus.study.solver import EngineLike
from paribus.study.study import Study


@isolated
@shared_parameters
def recourse(
    model: ModelLike,
    X: TableLike,
    *,
    want: Want,
    features: Features = None,
    max_changes: int | None = 1,
    options: int = 1,
    cost: Cost = "percentile",
    constraints: Sequence[str] = (),
    margin: float = 0.0,
    also: Sequence[ModelLike] = (),
    time_limit: float = 2.0,
    engine: EngineLike = "auto",
    output: Level | None = None,
    scale: Scale | None = None,
    schema: SchemaLike = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Recourse:
    """For each row, find the cheapest allowed changes that get what is wanted.

    The schema says what can change: see `Feature`. Every plan is replayed through the model, and
    fails if any one of its changes is dropped.

    Parameters
    ----------
    {model, X}
    want : class label, Above, Below or Between
        The class that the model's own `predict` should give, or cut-offs on the output. With a
        class, `output` defaults to that class.
    features : str, int, Patch, Overlay or a list of them, default=None
        The features that may change. By default every column that can move.
    max_changes : int or None, default=1
        The most features that one plan changes. None allows any number.
    options : int, default=1
        The most plans for each row. None of them changes all the features of a cheaper one.
    cost : {"percentile", "span"}, default="percentile"
        A change costs its shift in the feature's percentile, or its share of the feature's span.
        Another level costs 1. Either is multiplied by the feature's `weight`.
    constraints : list of str, default=()
        Conditions that a changed row must keep, such as "Amount <= 0.9 * Price". A row that breaks
        one already need not repair it, and may not make it worse.
    margin : float, default=0.0
        A plan must also work wherever each amount that it changes goes further, by up to this
        share of its span, in any combination. With `inf` it means "this much or more".
    also : list of models, default=()
        Other models under which a plan must work too, each by its own threshold. They may take
        other columns of X.
    time_limit : float, default=2.0
        The proof of one plan is given up after the work that an idle core does in about so many
        seconds. So the answer is the same on a busy machine.
    {engine, output, scale, schema, rng, n_jobs, progress}

    Returns
    -------
    Recourse
        One line for each change of each plan. If `max_changes` and `options` are both 1, it has a
        line for each row and feature instead, with the nearest value that will do alone. `plans()`
        has one line for each plan, and `apply(X)` gives the changed rows.

    Raises
    ------
    InputError
        If an argument or the data can't be used.
    ModelError
        If `want` is a class and `predict` follows a rule that Paribus does not know.
    NotExactError
        If `engine="exact"` and no exact answer can be had.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> def risk(X):
    ...     return X["Amount"] / 100
    >>> result = paribus.recourse(risk, X, want=paribus.Below(5), features="Amount")
    >>> result.to_frame()[["value", "status", "new_value"]].head(1)
       value status  new_value
    0  800.0  found      499.0
    >>> schema = paribus.Schema.infer(X).edit("Amount", step=100, max_change="25%")
    >>> schema = schema.edit("Time", high=72)
    >>> result = paribus.recourse(
    ...     lambda X: X["Amount"] / X["Time"], X, want=paribus.Below(10), schema=schema,
    ...     features=["Amount", "Time"], max_changes=2, constraints=["Time <= 66"],
    ... )
    >>> result.apply(X)[["Amount", "Time"]].iloc[0].tolist()
    [600, 61]
    """
    question = RecourseQuestion(
        want, features, engine, max_changes, options, cost, constraints, time_limit, margin
    )
    study, *others = open_together(
        [model, *models_in(also)], X, output_for(want, output), scale, schema, rng, n_jobs, progress
    )
    return replace(question, also=tuple(others))(study)


@dataclass(frozen=True)
class RecourseQuestion:
    """The question, apart from the rows that it is put to. `also` is from `open_together`."""

    result: ClassVar[type[Recourse]] = Recourse
    want: Want
    features: Features = None
    engine: EngineLike = "auto"
    max_changes: int | None = 1
    options: int = 1
    cost: Cost = "percentile"
    constraints: Sequence[str] = ()
    time_limit: float = 2.0
    margin: float = 0.0
    also: tuple[Study, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        texts = self.constraints or ()
        vars(self).update(
            max_changes=None
            if self.max_changes is None
            else count("max_changes", self.max_changes),
            options=count("options", self.options),
            time_limit=amount("time_limit", self.time_limit),
            margin=share_of_span("margin", self.margin or 0),
            constraints=tuple(texts) if isinstance(texts, list | tuple | set) else (texts,),
        )
        one_of("cost", self.cost, ("percentile", "span"))
        for text in self.constraints:
            parse_condition(text)

    def __call__(self, study: Study) -> Recourse:
        axes, aim = choose_axes(study.table, self.features), aim_of(self.want, study)
        free = [axis for axis in axes if not axis.feature.frozen]
        plain = self.max_changes == self.options == 1
        if any(axis.path for axis in axes) and (
            not (plain and aim.target) or self.constraints or self.also
        ):
            raise InputError(
                "Paths and tiles move one at a time, without constraints, Between or other models. "
                "Name columns of a table as the features, or leave those arguments out."
            )
        aims = [aim, *(aim_beside(self.want, study, other) for other in self.also)]
        already = aim.goal.met(aim.deciding.predictions)
        require_class(study, study.table.rows, aim.column, already)
        limits = limits_of(study, axes if plain else free, self.cost, self.constraints, self.margin)
        planner = Planner([each.wish for each in aims], self.engine, self.time_limit, True)
        if plain:
            singles = planner.singles(limits, ~already)
            for at in range(len(axes)):
                _confirm(aims, limits.only([at]), singles.new[:, [at]])
            table = lines.feature_lines(
                study, limits, already, singles, planner.farther, Likeness(aim)
            )
        else:
            options = self._options(planner, limits, ~already)
            for plans in options:
                _confirm(aims, limits, plans.new)
            table = lines.plan_lines(study, limits, already, options, Likeness(aim))
        notes = [*study.cautions(free), *planner.notes, *notes_on(limits, ~already)]
        settings = {
            "max_changes": self.max_changes,
            "options": self.options,
            "cost": self.cost,
            "constraints": list(self.constraints),
            "margin": self.margin if self.margin < np.inf else "inf",
            "also": [each.adapter.description for each in self.also],
            "also_hashes": [each.adapter.digest() for each in self.also],
            "time_limit": self.time_limit,
            "features": [axis.name for axis in axes],
            "cut_offs": aim.cut_offs,
        }
        provenance = study.provenance(notes, want=aim.words, **planner.settings, **settings)
        return Recourse({"main": table}, provenance, given=study.described)

    def _options(self, planner: Planner, limits: Limits, needing: Array) -> list[Plans]:
        if self.max_changes == 1 and limits.axes:
            return planner.ranked_singles(limits, needing, self.options)
        return planner.options(limits, needing, self.max_changes or len(limits.axes), self.options)


def _confirm(aims: Sequence[Aim], limits: Limits, plans: Array) -> None:
    rows = np.flatnonzero(changes_in(plans))
    for aim in aims:
        if aim.column is not None and len(rows):
            require_class(aim.deciding, limits.applied(rows, plans[rows]), aim.column)
