"""Whether the schema lets an applicant act on a reason."""

from dataclasses import replace

import numpy as np

from paribus.core.arrays import Array
from paribus.data.domain import Axis
from paribus.data.neighbourhoods import around
from paribus.engines.lines.curves import Curves
from paribus.questions.reasons.flips import Flips
from paribus.questions.reasons.refusals import Refusals
from paribus.questions.recourse.constraints import limits_of
from paribus.study.solver import WHOLE_RANGE_QUERIES, LineSolver


def actionable(flips: Flips, shown: Array) -> Array:
    """For the cells that are `shown`: whether the applicant may make the change that flips the
    decision, or if there is none, any change that helps."""
    refusals = flips.refusals.scored
    features = [axis.feature for axis in refusals.axes]
    allowed = shown & (~refusals.lacking | [each.fill for each in features])
    allowed &= [not each.frozen for each in features]
    for at, axis in enumerate(refusals.axes):
        limits = axis.feature.direction, axis.feature.step, axis.feature.max_change
        if (*limits, axis.feature.moves) == (None,) * 4 or not allowed[:, at].any():
            continue
        flipping = allowed[:, at] & flips.can[:, at]
        helping = allowed[:, at] & ~flipping & (refusals.best_cases.best[:, at] > 0)
        if axis.ordered:
            allowed[flipping, at] = _reaches(flips, at, np.flatnonzero(flipping))
            helping &= ~refusals.lacking[:, at]
            allowed[helping, at] = _amounts_help(refusals, at, helping)[helping]
        else:
            reaches, helps = _levels(refusals, axis, flipping | helping)
            allowed[flipping, at], allowed[helping, at] = reaches[flipping], helps[helping]
    return np.asarray(allowed)


def _reaches(flips: Flips, at: int, rows: Array) -> Array:
    """With steps, the first one at or past the new value has to do."""
    refusals, axis = flips.refusals, flips.refusals.axes[at]
    moves, new = refusals.study.table.domain.moves(axis).take(rows), flips.new[rows, at]
    new = axis.lattice.stored(new)
    x = np.where(new < moves.own, moves.down(new), moves.up(new))
    reaches = (moves.low <= x) & (x <= moves.high)
    further = np.flatnonzero(reaches & (x != new))
    reaches[further] = _gets_it(refusals, axis, rows[further], x[further])
    return np.asarray(reaches)


def _gets_it(refusals: Refusals, axis: Axis, rows: Array, x: Array) -> Array:
    if not len(rows):
        return np.zeros(0, dtype=bool)
    aim = refusals.aim_on(refusals.study)
    study = aim.deciding
    outputs = study.oracle(study.table.moved(rows, axis, x), study.columns[rows])
    return np.asarray(aim.goal.met(outputs) & study.table.domain.allows(rows, {axis.column: x}))


def _amounts_help(refusals: Refusals, at: int, wanted: Array) -> Array:
    study, axis = refusals.study, refusals.axes[at]
    direction, gains = axis.feature.direction, refusals.best_cases
    if axis.feature.max_change is None or not wanted.any():
        return {"up": gains.up, "down": gains.down, None: gains.best}[direction][:, at] > 0
    moves = study.table.domain.moves(axis)
    near = around(study.table, [refusals.free_axes[at]], None, None)
    near = replace(
        near,
        left=np.maximum(near.left, moves.low[:, None]),
        right=np.minimum(near.right, moves.high[:, None]),
    )
    solver = LineSolver(study, near, refusals.engine, WHOLE_RANGE_QUERIES)
    return refusals.gains_between(solver.run(_extremes, 2, wanted[:, None])[0])[:, 0] > 0


def _extremes(curves: Curves) -> Array:
    return curves.statistics()[:, :2]


def _levels(refusals: Refusals, axis: Axis, wanted: Array) -> tuple[Array, Array]:
    """Whether some level that each row may move to flips the decision, and whether one helps."""
    study = refusals.study
    rows, codes = np.nonzero(limits_of(study, [axis], "percentile", ()).levels(0) & wanted[:, None])
    x, (reaches, helps) = codes.astype(np.float64), np.zeros((2, len(wanted)), dtype=bool)
    if len(rows):
        outputs = study.oracle(study.table.moved(rows, axis, x), study.columns[rows])
        gains = refusals.way[rows] * (outputs - study.predictions[rows])
        helps[
            rows[(gains > study.rounding) & study.table.domain.allows(rows, {axis.column: x})]
        ] = 1
        reaches[rows[_gets_it(refusals, axis, rows, x)]] = True
    return reaches, helps
