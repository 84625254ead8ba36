"""`recourse`: the cheapest changes that get what is wanted."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, ModelLike, Scale, TableLike
from paribus.core.arrays import Array, Seed, blocks
from paribus.core.docstrings import shared_parameters
from paribus.core.errors import Argument, InputError, ModelError, amount, count, one_of
from paribus.core.isolation import isolated
from paribus.data.expression import parse_comparisons
from paribus.data.neighbourhoods import Features, choose_axes
from paribus.data.rows import Rows
from paribus.data.schema import SchemaLike
from paribus.data.table import Axis
from paribus.engines.regions.plans.limits import Cost, Limits
from paribus.engines.regions.plans.proving import Plans
from paribus.engines.regions.plans.replay import Goal
from paribus.ir.output import batch_size, class_position
from paribus.questions.recourse import constraints as bound
from paribus.questions.recourse import lines
from paribus.questions.recourse.planning import Planner, ranked
from paribus.questions.recourse.result import Recourse
from paribus.questions.recourse.search import Search, Target
from paribus.study.opening import open_study
from paribus.study.solver import EngineLike
from paribus.study.study import Study


@dataclass(frozen=True)
class _CutOff:
    threshold: float

    def __post_init__(self) -> None:
        if not isinstance(self.threshold, int | float | np.number) or not math.isfinite(
            self.threshold
        ):
            raise InputError(f"The cut-off is {self.threshold!r}. Give a finite number.")


class Above(_CutOff):
    """For `recourse`: an output at or above a threshold.

    Parameters
    ----------
    threshold : float
        A finite cut-off, on the scale of the output.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Above(40), features="Age")
    >>> result.best().loc[0, ["value", "new_value"]].tolist()
    [30.0, 40.0]
    """


class Below(_CutOff):
    """For `recourse`: an output strictly below a threshold.

    Parameters
    ----------
    threshold : float
        A finite cut-off, on the scale of the output.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> result = paribus.recourse(lambda X: X["Age"], X, want=paribus.Below(25), features="Age")
    >>> result.best().loc[0, ["value", "new_value"]].tolist()
    [30.0, 24.0]
    """


@dataclass(frozen=True)
class Between:
    """For `recourse`: an output from `low` to `high`, both included.

    Parameters
    ----------
    low, high : float
        Finite cut-offs, on the scale of the output.

    Examples
    --------
    >>> import paribus
    >>> X = paribus.credit_data()[0].head(100)
    >>> want = paribus.Between(40, 45)
    >>> result = paribus.recourse(lambda X: X["Age"], X, want=want, features="Age")
    >>> result.best()["new_value"].head(2).tolist()
    [40.0, 45.0]
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        if _CutOff(self.low).threshold > _CutOff(self.high).threshold:
            raise InputError(f"The cut-offs are {self.low} and {self.high}. Put the lower first.")


Want: TypeAlias = Above | Below | Between | Level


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
        Comparisons that a changed row must keep, such as "Amount <= 0.9 * Price". A row that breaks
        one already need not repair it, and may not make it worse.
    time_limit : float, default=2.0
        The seconds of processor time after which the proof of one plan is given up.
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
    >>> result = paribus.recourse(
    ...     lambda X: X["Amount"] / X["Time"], X, want=paribus.Below(10), schema=schema,
    ...     features=["Amount", "Time"], max_changes=2, constraints=["Time <= 66"],
    ... )
    >>> result.apply(X).loc[0, ["Amount", "Time"]].tolist()
    [600, 61]
    """
    question = RecourseQuestion(
        want, features, engine, max_changes, options, cost, constraints, time_limit
    )
    return question(
        open_study(model, X, output_for(want, output), scale, schema, rng, n_jobs, progress)
    )


def output_for(want: Want, output: Level | None) -> Level | None:
    return want if output is None and not isinstance(want, _CutOff | Between) else output


@dataclass(frozen=True)
class _Aim:
    """`goal` is on the output of the study that is `deciding`. `cut_offs` are where the decision
    turns on the output that is shown."""

    deciding: Study
    goal: Goal
    words: str
    cut_offs: list[float]
    target: Target | None = None
    column: int | None = None


@dataclass(frozen=True)
class RecourseQuestion:
    """The question, apart from the rows that it is put to."""

    result: ClassVar[type[Recourse]] = Recourse
    want: Want
    features: Features = None
    engine: EngineLike = "auto"
    max_changes: int | None = 1
    options: int = 1
    cost: Cost = "percentile"
    constraints: Sequence[str] = ()
    time_limit: float = 2.0

    def __post_init__(self) -> None:
        texts = self.constraints or ()
        vars(self).update(
            max_changes=None
            if self.max_changes is None
            else count("max_changes", self.max_changes),
            options=count("options", self.options),
            time_limit=amount("time_limit", self.time_limit),
            constraints=tuple(texts) if isinstance(texts, list | tuple | set) else (texts,),
        )
        one_of("cost", self.cost, ("percentile", "span"))
        for text in self.constraints:
            parse_comparisons(text)

    def __call__(self, study: Study) -> Recourse:
        axes, aim = choose_axes(study.table, self.features), _aim(self.want, study)
        free = [axis for axis in axes if not axis.feature.frozen]
        plain = self.max_changes == self.options == 1
        if not (plain and aim.target and not self.constraints) and any(a.path for a in axes):
            raise InputError(
                "Paths and tiles move one at a time, without constraints or Between. Name columns "
                "of a table as the features, or leave those arguments out."
            )
        already = aim.goal.met(aim.deciding.predictions)
        _require_class(study, study.table.rows, aim.column, already)
        limits = bound.limits_of(study, axes if plain else free, self.cost, self.constraints)
        planner = Planner(aim.deciding, aim.goal, self.engine, self.time_limit)
        table = (self._by_feature if plain else self._by_plan)(study, aim, limits, planner, already)
        notes = [*study.cautions(free), *planner.notes]
        notes += bound.notes_on(limits, self.constraints, ~already)
        settings = {
            "max_changes": self.max_changes,
            "options": self.options,
            "cost": self.cost,
            "constraints": list(self.constraints),
            "time_limit": self.time_limit,
            "features": [axis.name for axis in axes],
            "cut_offs": aim.cut_offs,
        }
        provenance = study.provenance(notes, want=aim.words, **planner.settings, **settings)
        return Recourse({"main": table}, provenance, study.described)

    def _by_feature(
        self, study: Study, aim: _Aim, limits: Limits, planner: Planner, already: Array
    ) -> pd.DataFrame:
        new, until, error_bound = _single_changes(aim, limits, planner, ~already)
        for at, axis in enumerate(limits.axes):
            if aim.column is not None and len(rows := np.flatnonzero(~np.isnan(new[:, at]))):
                _require_class(study, study.table.moved(rows, axis, new[rows, at]), aim.column)
        return lines.feature_lines(study, limits, already, new, until, error_bound)

    def _by_plan(
        self, study: Study, aim: _Aim, limits: Limits, planner: Planner, already: Array
    ) -> pd.DataFrame:
        options: list[Plans]
        if self.max_changes == 1 and limits.axes:
            new, _, error_bound = _single_changes(aim, limits, planner, ~already)
            options = ranked(limits, new, error_bound, self.options)
        else:
            most = min(self.max_changes or len(limits.axes), len(limits.axes))
            options = planner.options(limits, ~already, most, self.options)
            planner.notes += bound.notes_on_bounds(limits, ~already)
        for plans in options:
            if aim.column is not None and len(rows := np.flatnonzero(plans.found)):
                _require_class(study, limits.applied(rows, plans.new[rows]), aim.column)
        return lines.plan_lines(study, limits, already, options)


def _single_changes(aim: _Aim, limits: Limits, planner: Planner, needing: Array) -> Array:
    """For each row and feature alone: the new position, its end, and the error bound.

    The feature's curve gives those, unless more than bounds and a direction limit it.
    """
    axes, tied = limits.axes, bound.constrained(limits)
    planned = [
        at
        for at, axis in enumerate(axes)
        if not axis.feature.frozen and (not aim.target or axis.column in tied or _is_limited(axis))
    ]
    found = np.full((3, len(needing), len(axes)), np.nan)
    found[2] = 0
    curved = [at for at, axis in enumerate(axes) if at not in planned]
    if aim.target and curved:
        search = Search(aim.deciding, aim.target, planner.engine)
        found[:, :, curved] = search.nearest([axes[at] for at in curved], needing)
        planner.notes += search.notes
        planner.settings |= search.settings
    for at in planned:
        (plans,) = planner.options(limits.only(at), needing, 1, 1)
        found[0, :, at], found[2, needing, at] = plans.new[:, 0], plans.error_bound[needing]
        planner.notes += bound.notes_on_bounds(limits.only(at), needing)
    return found


def _is_limited(axis: Axis) -> bool:
    feature = axis.feature
    return feature.fill or (feature.step, feature.max_change, feature.moves) != (None, None, None)


def _aim(want: Want, study: Study) -> _Aim:
    output = study.output
    if isinstance(want, _CutOff | Between):
        return _cut_off_aim(want, study)
    if not output.is_classifier:
        raise InputError(f"The model has no class {want!r}. Give want=Above(t) or Below(t).")
    column = class_position(want, output.classes)
    if (cutoff := study.adapter.threshold(column)) is not None:
        deciding = dataclasses.replace(output, scale=cutoff.scale, column=cutoff.column)
        target = Target(cutoff.value, cutoff.above)
    else:
        deciding, target = dataclasses.replace(output, column=column, lead=True), Target(0.0, True)
    turns = [0.5 * (output.scale == "probability")]
    if cutoff is not None and cutoff.scale == output.scale:
        turns = [cutoff.value if cutoff.column == output.column else 2 * turns[0] - cutoff.value]
    words = f"class {output.classes[column]!r}"
    return _Aim(study.about(deciding), _goal(target), words, turns, target, column)


def _cut_off_aim(want: _CutOff | Between, study: Study) -> _Aim:
    if study.output.column is None:
        raise InputError(
            "A cut-off needs one class to apply to. Name it with ", Argument("output"), "."
        )
    ends = list(map(float, dataclasses.astuple(want)))
    study.warn_if_percentage("The cut-off", ends[-1])
    what, texts = f"a {study.output.words()}", [f"{end:.15g}" for end in ends]
    if isinstance(want, Between):
        return _Aim(study, Goal(*ends), f"{what} from {texts[0]} to {texts[1]}", ends)
    target = Target(ends[0], isinstance(want, Above))
    side = "of at least" if target.above else "below"
    return _Aim(study, _goal(target), f"{what} {side} {texts[0]}", ends, target)


def _goal(target: Target) -> Goal:
    if target.above:
        return Goal(low=target.threshold)
    return Goal(high=math.nextafter(target.threshold, -math.inf))


def _require_class(
    study: Study, rows: Rows, column: int | None, expected: Array | None = None
) -> None:
    """The model's own `predict` has the last word on which rows get the class."""
    if column is None:
        return
    expected = np.ones(len(rows), dtype=bool) if expected is None else expected
    for part in blocks(len(rows), batch_size(rows)):
        predicted = study.adapter.predicts(rows.take(part).native, column)
        if predicted is not None and (predicted != expected[part]).any():
            raise ModelError(
                "The model does not always predict the class with the highest score, so it has a "
                "cut-off of its own. Give that as want=Above(t) or want=Below(t)."
            )
