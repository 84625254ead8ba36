"""Which way the output has to go for each refused row."""

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import Argument, InputError
from paribus.ir.decisions import DECISION
from paribus.questions.recourse.aims import Aim
from paribus.study.study import Study


def wants_approval(aim: Aim) -> bool:
    """Whether the aim is a decision for the second class, which for a policy is "approved"."""
    output = aim.deciding.output
    return output.scale == DECISION and (output.column == 1) == bool(aim.goal.met(np.ones(1)))


def ways_of(study: Study, aim: Aim, rows: Array) -> Array:
    """1 for a row that needs a higher output and -1 for one that needs a lower. It is 0 for the
    score of a row that only a knock-out declines."""
    basis = aim.deciding
    ways = np.where(basis.predictions[rows] < aim.goal.low, 1.0, -1.0)
    if basis.output.scale == DECISION != study.output.scale:
        basis = basis.scoring()
        if study.adapter.scorer is not None:
            way, suffices = study.adapter.standing(study.table.rows.take(rows).native)
            ways = np.where(suffices, 0.0, way) if wants_approval(aim) else -way
    return np.asarray(ways * _agreement(study, basis))


def _agreement(study: Study, other: Study) -> float:
    """1 if their outputs rise together, and -1 if one falls as the other rises."""
    if "points" in (study.output.scale, other.output.scale):  # They belong to neither class.
        own, others = study.reference_outputs, other.reference_outputs
        return float(np.sign(own[others.argmax()] - own[others.argmin()])) or 1.0
    if study.output.column == other.output.column:
        return 1.0
    if len(study.output.classes) > 2:
        raise InputError(
            "Of several classes, only the wanted one shows what helps. Leave out ",
            Argument("output"),
            ".",
        )
    return -1.0
