"""What is wanted of the output, and where the model's decision turns."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.core.errors import Argument, InputError, ModelError, NotExactError
from paribus.data.rows import Rows
from paribus.engines.regions.plans.replay import Goal
from paribus.ir.decisions import DECISION
from paribus.ir.output import batch_size, class_position
from paribus.ir.wants import Above, Below, Between, CutOff, Want, words_of
from paribus.study.nearest import Target
from paribus.study.planning import Wish
from paribus.study.study import Study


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

    @property
    def wish(self) -> Wish:
        return Wish(self.deciding, self.goal, self.target)


def aim_of(want: Want, study: Study) -> Aim:
    output = study.output
    if isinstance(want, CutOff | Between):
        return _cut_off_aim(want, study)
    if output.scale == DECISION or DECISION in study.adapter.scales:
        return _decision_aim(want, study)
    if not output.is_classifier:
        raise InputError(f"The model has no class {want!r}. Give want=Above(t) or Below(t).")
    column = class_position(want, output.classes)
    try:
        cutoff = study.adapter.threshold(column)
    except NotExactError:
        return _decision_aim(want, study)
    if cutoff is not None:
        deciding = dataclasses.replace(output, scale=cutoff.scale, column=cutoff.column)
        target = Target(cutoff.value, cutoff.above)
    else:
        deciding, target = dataclasses.replace(output, column=column, lead=True), Target(0.0, True)
    turns = [0.5 * (output.scale == "probability")]
    if cutoff is not None and cutoff.scale == output.scale:
        turns = [cutoff.value if cutoff.column == output.column else 2 * turns[0] - cutoff.value]
    words = f"class {output.classes[column]!r}"
    return Aim(study.about(deciding), _goal(target), words, turns, target, column)


def _decision_aim(want: Want, study: Study) -> Aim:
    """The model's own `predict` is asked throughout, so nothing has to be held to it afterwards."""
    deciding, target = study.deciding(want), Target(0.5, True)
    output = deciding.output
    assert output.column is not None
    turns = [target.threshold] if study.output.scale == DECISION else []
    return Aim(deciding, _goal(target), f"class {output.classes[output.column]!r}", turns, target)


def _cut_off_aim(want: CutOff | Between, study: Study) -> Aim:
    if study.output.column is None:
        raise InputError(
            "A cut-off needs one class to apply to. Name it with ", Argument("output"), "."
        )
    ends = list(map(float, dataclasses.astuple(want)))
    study.require_sensible(want)
    if want == Below(0) and study.output.scale in ("probability", DECISION):
        raise InputError("No probability is below 0. Give a higher cut-off, or Between(0, 0).")
    words = f"a {study.output.words()} {words_of(want)}"
    if isinstance(want, Between):
        return Aim(study, Goal(*ends), words, ends)
    target = Target(ends[0], isinstance(want, Above))
    return Aim(study, _goal(target), words, ends, target)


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
