"""Finding on each curve the nearest value that meets a target, and how long that holds."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.core.arrays import Array
from paribus.core.guarantee import DECIDED_BY_BOUNDS
from paribus.data.neighbourhoods import Neighbourhoods, around
from paribus.data.table import Axis
from paribus.engines.lines.bounds.rooms import Crossings
from paribus.engines.lines.curves import Curves, Interpolation
from paribus.engines.lines.settled import settled
from paribus.ir.output import Oracle
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike, Solver
from paribus.study.study import Study

_TOO_NEAR = (
    "Some rows come nearer to what is wanted than the model's own rounding, so they are not called "
    "impossible."
)


@dataclass(frozen=True)
class Target:
    threshold: float
    above: bool

    def met(self, y: Array, margin: Array | float = 0.0) -> Array:
        return y - margin >= self.threshold if self.above else y + margin < self.threshold


@dataclass(frozen=True)
class _Brackets:
    """Reduces a curve to eight numbers: upward and then downward, the last value that fails and
    the first that meets the target, then the first that fails again and the last that meets it.
    For a category, the second number is the level that meets the target best. A ninth number
    tells whether a slope comes so near to the target that the model's rounding may meet it. A
    tenth tells whether bounds show that the target is met and missed nowhere but where it was seen.
    """

    target: Target
    oracle: Oracle
    rounding: float

    def __call__(self, curves: Curves) -> Array:
        y = self._settled(curves)
        met, brackets = self.target.met(y), np.full((len(curves), 10), np.nan)
        first, last, own = curves.starts[:-1], curves.starts[1:] - 1, curves.own
        if curves.form is Interpolation.LEVELS:
            brackets[:, 1] = self._best_level(curves, y)
            return brackets
        if curves.slack is not None:
            clear = curves.slack <= Crossings(self.target.threshold, self.rounding)(curves)
            brackets[:, 9] = np.logical_and.reduceat(clear, first)
        if curves.form in (Interpolation.LINES, Interpolation.BOUNDED):
            near = (y != self.target.threshold) & self.target.met(y, -self.rounding)
            brackets[:, 8] = np.logical_or.reduceat(near, first)
            met &= ~self._on_the_edge(curves, y, met)
        # A step holds from its own x to just before the next; any other point, at its x alone.
        begins, ends = curves.x, curves.x
        if curves.form is Interpolation.STEPS:
            ends = np.append(curves.x[1:], 0)
            for at, axis in enumerate(curves.batch.neighbourhoods.axes):
                chosen = curves.axis[curves.owner] == at
                ends[chosen] = axis.lattice.before(ends[chosen])
            ends[last] = curves.right
        up = _first_run(met, own, last, begins, ends)
        top = len(met) - 1
        down = _first_run(met[::-1], top - own, top - first, ends[::-1], begins[::-1])
        brackets[:, :8] = np.hstack([up, down])
        brackets[np.ix_(met[own], np.array([0, 1, 4, 5]))] = curves.value[met[own], None]
        return brackets

    def _best_level(self, curves: Curves, y: Array) -> Array:
        """The last of the best, or NaN if that does not meet the target."""
        sign, first = 1.0 if self.target.above else -1.0, curves.starts[:-1]
        merit = np.where(_against_direction(curves), -np.inf, sign * y)
        if not curves.asked:  # Between levels that come this close, the model's rounding decides.
            behind = np.maximum.reduceat(merit, first)[curves.owner] - merit
            close = behind <= 8 * self.rounding
            close &= np.logical_or.reduceat(close & (behind > 0), first)[curves.owner]
            unsure = dataclasses.replace(curves, y=np.where(close, np.nan, sign * merit))
            merit = sign * settled(unsure, self.oracle).y
        top = np.maximum.reduceat(merit, first)
        best = np.maximum.reduceat(np.arange(len(y)) * (merit == top[curves.owner]), first)
        return np.where(self.target.met(sign * top), curves.x[best], np.nan)

    def _on_the_edge(self, curves: Curves, y: Array, met: Array) -> Array:
        """The knots at which a slope passes the threshold, as at a tie between two classes.

        Another batch may round them the other way, so the search goes on to a safer value.
        """
        clear, edge = self.target.met(y, self.rounding), np.zeros(len(y), dtype=bool)
        edge[1:-1] = ~clear[1:-1] & ((~met[:-2] & clear[2:]) | (clear[:-2] & ~met[2:]))
        edge[curves.starts[:-1]] = edge[curves.starts[1:] - 1] = edge[curves.own] = False
        whole = np.array([axis.lattice.integer for axis in curves.batch.neighbourhoods.axes])
        return np.asarray(edge & ~whole[curves.axis][curves.owner])

    def _settled(self, curves: Curves) -> Array:
        """The outputs, with the model's own word wherever rounding could decide the matter."""
        if curves.asked:
            return curves.y
        y, batch = curves.y.copy(), curves.batch
        y[curves.own] = batch.predictions[curves.row]
        close = np.flatnonzero(np.abs(y - self.target.threshold) <= 8 * self.rounding)
        owner = np.searchsorted(curves.starts, close, side="right") - 1
        for at in np.unique(curves.axis[owner]):
            axis, chosen = batch.neighbourhoods.axes[at], curves.axis[owner] == at
            rows, x = curves.row[owner[chosen]], axis.lattice.nearest(curves.x[close[chosen]])
            y[close[chosen]] = self.oracle(batch.table.moved(rows, axis, x), batch.columns[rows])
        return y


def _against_direction(curves: Curves) -> Array:
    """The levels that lie on the forbidden side of the row's own. A missing value has no sides."""
    feature = curves.batch.neighbourhoods.axes[curves.axis[0]].feature if len(curves) else None
    if feature is None or feature.ranks is None or not feature.direction:
        return np.zeros(len(curves.x), dtype=bool)
    rank = np.append(feature.ranks, np.nan)[np.fmin(curves.x, len(feature.ranks)).astype(int)]
    change = rank - rank[curves.own][curves.owner]
    return np.asarray(change < 0 if feature.direction == "up" else change > 0)


def _first_run(met: Array, start: Array, last: Array, near: Array, far: Array) -> Array:
    """The brackets around the first run of points that meet the target, from `start` to `last`."""

    def following(flags: Array, at: Array) -> Array:
        places = np.append(np.flatnonzero(flags), len(flags))
        return np.asarray(places[np.searchsorted(places, at)])

    hit = following(met, start)
    found, hit = hit <= last, np.minimum(hit, last)
    miss = following(~met, hit)
    held = far[np.minimum(miss - 1, last)]
    fails = np.where(miss <= last, near[np.minimum(miss, last)], held)
    return np.where(found[:, None], np.column_stack([far[hit - 1], near[hit], fails, held]), np.nan)


class Search:
    def __init__(self, study: Study, target: Target, engine: EngineLike) -> None:
        self.study, self.target, self.engine = study, target, engine
        self.notes: list[str] = []
        self.settings: dict[str, Any] = {}

    def nearest(self, axes: list[Axis], rows: Array) -> tuple[Array, Array, Array]:
        """For the rows marked: each axis's new position, its end, and the error bound."""
        study = self.study
        neighbourhoods = around(study.table, axes, None, None, study.seed)
        movable = rows[:, None] & [not axis.feature.frozen for axis in axes]
        start = np.column_stack([_allowed_start(neighbourhoods, at) for at in range(len(axes))])
        outside = (
            movable
            & [axis.ordered for axis in axes]
            & ~np.isnan(neighbourhoods.left)
            & (start != neighbourhoods.value)
        )
        brackets, bound = self._brackets(study, neighbourhoods, movable & ~outside)
        new, until = np.full((2, *start.shape), np.nan)
        for at, axis in enumerate(neighbourhoods.axes):
            # A value beyond the bounds has to come back within them first.
            if len(back := np.flatnonzero(outside[:, at] & ~np.isnan(start[:, at]))):
                moved = study.on(
                    study.table.moved(back, axis, start[back, at]), study.table.positions[back]
                )
                found = self._brackets(moved, around(moved.table, [axis], None, None), None)
                brackets[back, at], bound[back, at] = found[0][:, 0], found[1][:, 0]
            if axis.ordered:
                new[:, at], until[:, at] = self._refined(
                    axis, neighbourhoods.value[:, at], brackets[:, at]
                )
            else:
                new[:, at] = brackets[:, at, 1]
            refuted = self._refuted(axis, new[:, at])
            new[refuted, at] = until[refuted, at] = bound[refuted, at] = np.nan
        return new, until, bound

    def _refuted(self, axis: Axis, new: Array) -> Array:
        """The rows whose suggestion the model itself does not bear out."""
        study, rows = self.study, np.flatnonzero(~np.isnan(new))
        if not len(rows):
            return rows
        replayed = study.oracle(study.table.moved(rows, axis, new[rows]), study.columns[rows])
        return np.asarray(rows[~self.target.met(replayed)])

    def _brackets(
        self, study: Study, neighbourhoods: Neighbourhoods, wanted: Array | None
    ) -> tuple[Array, Array]:
        ways = np.array([axis.feature.direction for axis in neighbourhoods.axes], dtype=object)
        ways[[not axis.ordered for axis in neighbourhoods.axes]] = None
        left, right = (
            np.where(
                (ways == "up") & ~np.isnan(neighbourhoods.left),
                neighbourhoods.value,
                neighbourhoods.left,
            ),
            np.where(ways == "down", neighbourhoods.value, neighbourhoods.right),
        )
        solver = Solver(
            study,
            dataclasses.replace(neighbourhoods, left=left, right=right),
            self.engine,
            WHOLE_RANGE_QUERIES,
            Crossings(self.target.threshold, study.rounding),
        )
        answers, bound = solver.run(
            _Brackets(self.target, study.oracle, study.rounding), 10, wanted
        )
        bound[(answers[:, :, 9] == 1) & (bound > 0)] = DECIDED_BY_BOUNDS
        self.notes += solver.notes
        self.settings = solver.settings()
        too_near = (answers[:, :, 8] == 1) & np.isnan(answers[:, :, [1, 5]]).all(axis=2)
        if too_near.any():
            bound[too_near] = np.nan
            self.notes.append(_TOO_NEAR)
        # A run that reaches the horizon of a step function holds for ever.
        for end, own, closed in (
            (3, right, solver.neighbourhoods.right),
            (7, left, solver.neighbourhoods.left),
        ):
            endless = np.isinf(own) & (answers[:, :, end] == closed) & (bound == 0)
            answers[endless, end - 1 : end + 1] = own[endless, None]
        return answers[:, :, :8], bound

    def _refined(self, axis: Axis, value: Array, brackets: Array) -> tuple[Array, Array]:
        """The nearer of the two directions, upward in a tie, and the end of its run."""
        rows = np.arange(len(value))
        both = self._edge(
            axis, np.tile(rows, 2), brackets[:, [0, 4]].T.ravel(), brackets[:, [1, 5]].T.ravel()
        )
        up, down = both.reshape(2, -1)
        downward = np.isnan(up) | (np.abs(value - down) < np.abs(up - value))
        new, ends = (
            np.where(downward, down, up),
            np.where(downward[:, None], brackets[:, 6:], brackets[:, 2:4]),
        )
        until = self._edge(axis, rows, ends[:, 0], ends[:, 1])
        return new, np.where(downward, np.minimum(until, new), np.maximum(until, new))

    def _edge(self, axis: Axis, rows: Array, no: Array, yes: Array) -> Array:
        """Close each bracket by asking the model.

        On a slope, the edge is set inward by the rounding allowance, so that the suggestion holds
        in any batch. It stays on a round number at which the output is exactly the threshold.
        """
        study, lattice, columns = self.study, axis.lattice, self.study.columns
        no, edge = lattice.nearest(no), lattice.nearest(yes)
        known = np.flatnonzero(np.isfinite(edge))
        gaps = known[~lattice.touch(no[known], edge[known])]
        if not len(gaps):
            return edge

        def output(which: Array, x: Array) -> Array:
            chosen = rows[gaps[which]]
            return study.oracle(study.table.moved(chosen, axis, x), columns[chosen])

        everything, margin = np.arange(len(gaps)), np.zeros(len(gaps))
        if not lattice.integer:
            margin[self.target.met(output(everything, edge[gaps]), study.rounding)] = study.rounding
        found = lattice.bisect(
            no[gaps], edge[gaps], lambda at, x: self.target.met(output(at, x), margin[at])
        )
        if self.target.above and not lattice.integer:
            rounded = lattice.nearest(np.array([float(f"{x:.5g}") for x in found]))
            nearer = (rounded - no[gaps]) * (found - rounded) > 0
            found = np.where(
                nearer
                & (output(everything, np.where(nearer, rounded, found)) == self.target.threshold),
                rounded,
                found,
            )
        edge[gaps] = found
        return edge


def _allowed_start(neighbourhoods: Neighbourhoods, at: int) -> Array:
    """The allowed value that is nearest to each row's own; NaN if its direction rules that out."""
    axis, value = neighbourhoods.axes[at], neighbourhoods.value[:, at]
    low, high = (
        axis.lattice.up(np.array([axis.feature.low])),
        axis.lattice.down(np.array([axis.feature.high])),
    )
    start = np.clip(value, low, high)
    barred = {"up": start < value, "down": start > value}.get(axis.feature.direction or "", False)
    return np.where(barred, np.nan, start)
