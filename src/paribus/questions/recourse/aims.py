"""What is wanted of the output, and where the model's decision turns."""

import dataclasses
import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from paribus.core.aliases import Level
from paribus.core.arrays import Array, blocks
from paribus.core.errors import Argument, InputError, ModelError
from paribus.core.pickling import public
from paribus.data.rows import Rows
from paribus.engines.regions.plans.replay import Goal
from paribus.ir.output import batch_size, class_position
from paribus.study.nearest import Target
from paribus.study.study import Study


@dataclass(frozen=True)
class _CutOff:
    threshold: float

    def __post_init__(self) -> None:
        if not isinstance(self.threshold, int | float | np.number) or not math.isfinite(
            self.threshold
        ):
            raise InputError(f"The cut-off is {self.threshold!r}. Give a finite number.")


@public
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
    >>> result.best()[["value", "new_value"]].iloc[0].tolist()
    [30.0, 40.0]
    """


@public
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
    >>> result.best()[["value", "new_value"]].iloc[0].tolist()
    [30.0, 24.0]
    """


@public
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


def output_for(want: Want, output: Level | None) -> Level | None:
    return want if output is None and not isinstance(want, _CutOff | Between) else output


@dataclass(frozen=True)
class Aim:
    """`goal` is on the output of the study that is `deciding`. `cut_offs` are where the decision
    turns on the output that is shown."""

    deciding: Study
    goal: Goal
    words: str
    cut_offs: list[float]
    target: Target | None = None
    column: int | None = None


def aim_of(want: Want, study: Study) -> Aim:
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
    return Aim(study.about(deciding), _goal(target), words, turns, target, column)


def _cut_off_aim(want: _CutOff | Between, study: Study) -> Aim:
    if study.output.column is None:
        raise InputError(
            "A cut-off needs one class to apply to. Name it with ", Argument("output"), "."
        )
    ends = list(map(float, dataclasses.astuple(want)))
    study.require_reachable("The cut-off", ends[-1])
    what, texts = f"a {study.output.words()}", [f"{end:.15g}" for end in ends]
    if isinstance(want, Between):
        return Aim(study, Goal(*ends), f"{what} from {texts[0]} to {texts[1]}", ends)
    target = Target(ends[0], isinstance(want, Above))
    side = "of at least" if target.above else "below"
    return Aim(study, _goal(target), f"{what} {side} {texts[0]}", ends, target)


def _goal(target: Target) -> Goal:
    if target.above:
        return Goal(low=target.threshold)
    return Goal(high=math.nextafter(target.threshold, -math.inf))


def require_class(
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
