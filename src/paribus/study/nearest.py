"""Finding on each curve the nearest value that meets a target, and how long that holds."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from paribus.core.arrays import Array, Name, blocks
from paribus.core.guarantee import DECIDED_BY_BOUNDS
from paribus.data.domain import Axis
from paribus.data.neighbourhoods import Neighbourhoods, around
from paribus.engines.lines.bounds.rooms import Crossings
from paribus.engines.lines.curves import Batch, Curves, Interpolation
from paribus.engines.lines.settled import settled
from paribus.ir.output import Oracle, batch_size
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike, LineSolver
from paribus.study.study import Study

_TOO_NEAR = (
    "Some rows come nearer to what is wanted than the model's own rounding, so they are not called "
    "impossible."
)
_CLOSE = 8
"""Within so many allowances for rounding of the threshold, the model itself is asked."""
_SHORTER = 1e-6
"""The share of a feature's span that a suggestion may give up for a shorter decimal."""


@dataclass(frozen=True)
class Target:
    threshold: float
    above: bool

    def met(self, y: Array, margin: Array | float = 0.0) -> Array:
        return y - margin >= self.threshold if self.above else y + margin < self.threshold


class _Stretch(NamedTuple):
    """The first run of points that meet the target, going one way from the row's own value.

    The points `before` and `after` it fail. All four are NaN where there is no such run.
    """

    before: Array
    first: Array
    last: Array
    after: Array


class _Reading(NamedTuple):
    """What is kept of each curve. For a category, `up.first` is the level that does best.

    `is_near` tells whether a slope comes so near to the target that the model's rounding may meet
    it, and `is_decided` whether bounds show that it is met nowhere but where that was seen.
    """

    up: _Stretch
    down: _Stretch
    is_near: Array
    is_decided: Array

    @classmethod
    def of(cls, answers: Array) -> "_Reading":
        """From the solver's answers, whose last axis is that of `columns`."""
        *ends, is_near, is_decided = np.moveaxis(answers, -1, 0)
        return cls(_Stretch(*ends[:4]), _Stretch(*ends[4:]), is_near == 1, is_decided == 1)

    def columns(self) -> Array:
        return np.column_stack([*self.up, *self.down, self.is_near, self.is_decided])


_COLUMNS = 2 * len(_Stretch._fields) + 2


@dataclass(frozen=True)
class _TargetReduction:
    """Reduces curves to the `columns` of a `_Reading`."""

    target: Target
    oracle: Oracle
    rounding: float
    margin: float

    def __call__(self, curves: Curves) -> Array:
        y, nowhere = self._settled(curves), np.full(len(curves), np.nan)
        is_near = is_decided = np.zeros(len(curves), dtype=bool)
        if curves.form is Interpolation.LEVELS:
            none = _Stretch(nowhere, nowhere, nowhere, nowhere)
            best = none._replace(first=self._best_level(curves, y))
            return _Reading(best, none, is_near, is_decided).columns()
        met, first, last = self.target.met(y), curves.starts[:-1], curves.starts[1:] - 1
        if curves.slack is not None:
            clear = curves.slack <= Crossings(self.target.threshold, self.rounding)(curves)
            is_decided = np.logical_and.reduceat(clear, first)
        if curves.form is not Interpolation.STEPS and not curves.asked:
            near = (y != self.target.threshold) & self.target.met(y, -self.rounding)
            is_near = np.logical_or.reduceat(near, first)
        if curves.form in (Interpolation.LINES, Interpolation.BOUNDED):
            met &= ~self._on_the_edge(curves, y, met)
        upward, downward = self._lasting(curves, y, met) if self.margin else (met, met)
        up, down = _first_run(curves, upward, last, 1), _first_run(curves, downward, first, -1)
        return _Reading(up, down, is_near, is_decided).columns()

    def _lasting(self, curves: Curves, y: Array, met: Array) -> Array:
        """`met` without the runs that end within the margin: going up, and going down."""
        is_first, is_last = np.zeros((2, len(met)), dtype=bool)
        is_first[curves.starts[:-1]] = is_last[curves.starts[1:] - 1] = True
        opens = met & (is_first | ~np.roll(met, 1))
        first, last = np.flatnonzero(opens), np.flatnonzero(met & (is_last | ~np.roll(met, -1)))
        low, high = curves.first_values(first), curves.last_values(last)
        lasts = np.zeros((2, len(first) + 1), dtype=bool)
        for at, axis in enumerate(curves.batch.neighbourhoods.axes):
            runs = np.flatnonzero(curves.axis[curves.owner[first]] == at)
            ends = [low[runs], high[runs]]
            if curves.form is not Interpolation.STEPS:
                for end, points, way in ((ends[0], first[runs], -1), (ends[1], last[runs], 1)):
                    inner = ~(is_first if way < 0 else is_last)[points]
                    end[inner] = self._crossing(axis, curves.x, y, points[inner], way)
            lasts[0, runs] = is_last[last[runs]] | _spans(axis, ends[0], ends[1], 1, self.margin)
            lasts[1, runs] = is_first[first[runs]] | _spans(axis, ends[1], ends[0], -1, self.margin)
        return np.asarray(met & lasts[:, opens.cumsum() - 1])

    def _crossing(self, axis: Axis, x: Array, y: Array, inside: Array, way: int) -> Array:
        """The last value that meets the target, if the curve is straight to the next point."""
        outside, lattice = inside + way, axis.lattice
        with np.errstate(invalid="ignore", divide="ignore"):
            share = (self.target.threshold - y[inside]) / (y[outside] - y[inside])
        cross = x[inside] + np.clip(np.nan_to_num(share), 0, 1) * (x[outside] - x[inside])
        if way > 0:
            return np.minimum(lattice.down(cross), lattice.before(x[outside]))
        return np.maximum(lattice.up(cross), lattice.after(x[outside]))

    def _best_level(self, curves: Curves, y: Array) -> Array:
        """The last of the best, or NaN if that does not meet the target."""
        sign, first = 1.0 if self.target.above else -1.0, curves.starts[:-1]
        merit = np.where(_against_direction(curves), -np.inf, sign * y)
        if not curves.asked:  # Between levels that come this close, the model's rounding decides.
            behind = np.maximum.reduceat(merit, first)[curves.owner] - merit
            close = behind <= _CLOSE * self.rounding
            close &= np.logical_or.reduceat(close & (behind > 0), first)[curves.owner]
            unsure = replace(curves, y=np.where(close, np.nan, sign * merit))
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
        return np.asarray(edge & ~curves.whole[curves.owner])

    def _settled(self, curves: Curves) -> Array:
        """The outputs, with the model's own word wherever rounding could decide the matter."""
        if curves.asked:
            return curves.y
        close = np.abs(curves.y - self.target.threshold) <= _CLOSE * self.rounding
        y = np.where(close, np.nan, curves.y)
        y[curves.own] = curves.batch.predictions[curves.row]
        return settled(replace(curves, y=y), self.oracle).y


def _against_direction(curves: Curves) -> Array:
    """The levels that lie on the forbidden side of the row's own. A missing value has no sides."""
    feature = curves.batch.neighbourhoods.axes[curves.axis[0]].feature if len(curves) else None
    if feature is None or feature.ranks is None or not feature.direction:
        return np.zeros(len(curves.x), dtype=bool)
    rank = np.append(feature.ranks, np.nan)[np.fmin(curves.x, len(feature.ranks)).astype(int)]
    change = rank - rank[curves.own][curves.owner]
    return np.asarray(change < 0 if feature.direction == "up" else change > 0)


def _first_run(curves: Curves, met: Array, end: Array, way: int) -> _Stretch:
    """From each curve's own point to the point `end`. `way` is 1 for upward, and -1 for down."""

    def next_of(flags: Array, start: Array) -> Array:
        places = np.concatenate([[-1], np.flatnonzero(flags), [len(flags)]])
        if way > 0:
            return np.asarray(places[np.searchsorted(places, start)])
        return np.asarray(places[np.searchsorted(places, start, "right") - 1])

    def within(point: Array) -> Array:
        return np.where(way * point <= way * end, point, end)

    # A step is entered at one of its ends, and left at the other.
    entered, left = (curves.first_values, curves.last_values)[::way]
    hit = next_of(met, curves.own)
    is_found, hit = hit == within(hit), within(hit)
    miss = next_of(~met, hit)
    before = np.where(hit == curves.own, hit, hit - way)
    last = left(within(np.where(is_found, miss - way, end)))
    after = np.where(miss == within(miss), entered(within(miss)), last)
    return _Stretch(*np.where(is_found, [left(before), entered(hit), last, after], np.nan))


def _spans(axis: Axis, first: Array, last: Array, way: Array | int, margin: float) -> Array:
    """Whether each run holds all values up to `margin` spans past its `first`, or up to a code."""
    far = way * first + (margin * axis.feature.span if np.isfinite(margin) else np.inf)
    for hole in axis.lattice.holes:
        far = np.where(way * hole > way * first, np.minimum(far, way * hole), far)
    beyond = np.where(way > 0, axis.lattice.after(last), axis.lattice.before(last))
    return np.asarray(way * beyond > far)


class Search:
    """With a `margin`, a change counts only if it lasts for that many spans further, or as far as
    the row may go."""

    def __init__(
        self, study: Study, target: Target, engine: EngineLike, margin: float = 0.0
    ) -> None:
        self.study, self.target, self.engine, self.margin = study, target, engine, margin
        self.notes: list[str] = []
        self.settings: dict[str, Any] = {}
        self.farther: dict[Name, Array] = {}  # By axis: the first value the other way.

    def _read(self, axes: list[Axis], rows: Array) -> tuple[LineSolver, Array, Array]:
        study = self.study
        allowed = _one_way(around(study.table, axes, None, None, study.seed))
        room = Crossings(self.target.threshold, study.rounding)
        solver = LineSolver(study, allowed, self.engine, WHOLE_RANGE_QUERIES, room)
        movable = rows.reshape(len(rows), -1) & [not axis.feature.frozen for axis in axes]
        reader = _TargetReduction(self.target, study.oracle, study.rounding, self.margin)
        answers, bound = solver.run(reader, _COLUMNS, movable)
        self.notes += solver.notes
        self.settings = solver.settings()
        return solver, answers, bound

    def first_met(self, axes: list[Axis], rows: Array) -> tuple[Array, Array]:
        """Going up and going down, the first knot of each curve that meets the target."""
        read = _Reading.of(self._read(axes, rows)[1])
        return read.up.first, read.down.first

    def nearest(self, axes: list[Axis], rows: Array) -> tuple[Array, Array, Array]:
        """For marked rows, or cells, that miss the target: each axis's new position, the last that
        holds from there on, and the error bound."""
        solver, answers, bound = self._read(axes, rows)
        read = _Reading.of(answers)
        bound[read.is_decided & (bound > 0)] = DECIDED_BY_BOUNDS
        if (too_near := read.is_near & np.isnan(read.up.first) & np.isnan(read.down.first)).any():
            bound[too_near] = np.nan
            self.notes.append(_TOO_NEAR)
        near, whole = solver.neighbourhoods, solver.unbounded
        new, until = read.up.first.copy(), np.full(bound.shape, np.nan)
        for at, axis in enumerate(near.axes):
            if axis.ordered:
                first, last = self._refined(axis, near.value[:, at], _Reading.of(answers[:, at]))
                is_upward = first > near.value[:, at]
                end = np.where(is_upward, near.right[:, at], near.left[:, at])
                if self.margin:  # On a slope, the ends of the runs were only estimated.
                    lasts = _spans(axis, first, last, np.where(is_upward, 1, -1), self.margin)
                    is_short = ~np.isnan(first) & ~lasts & (last != end)
                    first[is_short] = last[is_short] = bound[is_short, at] = np.nan
                new[:, at], until[:, at] = self._shortened(axis, first, last, end)
                # A run that reaches the horizon of a step function holds for ever.
                limit = np.where(is_upward, whole.right[:, at], whole.left[:, at])
                is_endless = (last == end) & np.isinf(limit) & (bound[:, at] == 0)
                until[is_endless, at] = limit[is_endless]
        refuted = ~np.isnan(new) & ~self._confirmed(solver.batch, new)
        new[refuted] = until[refuted] = bound[refuted] = np.nan
        for at, axis in enumerate(near.axes):
            if axis.ordered:
                new[:, at], until[:, at] = map(axis.lattice.written, (new[:, at], until[:, at]))
        return new, until, bound

    def _confirmed(self, batch: Batch, new: Array) -> Array:
        """Whether each change works. All axes are asked together, since each call has its cost."""
        study, works = self.study, ~np.isnan(new)
        for at, axis in enumerate(batch.neighbourhoods.axes):
            rows = np.flatnonzero(works[:, at])
            works[rows, at] = study.table.domain.allows(rows, {axis.column: new[rows, at]})
        cells = np.argwhere(works)
        for part in blocks(len(cells), batch_size(study.table.rows)):
            rows, axes = cells[part].T
            outputs = study.oracle(batch.moved(rows, axes, new[rows, axes]), study.columns[rows])
            works[rows, axes] = self.target.met(outputs)
        return np.asarray(works)

    def _outputs(self, axis: Axis, rows: Array, x: Array) -> Array:
        """The model's own, and NaN for the inputs that a requirement rules out."""
        study, y = self.study, np.full(len(rows), np.nan)
        if len(kept := np.flatnonzero(study.table.domain.allows(rows, {axis.column: x}))):
            changed = study.table.moved(rows[kept], axis, x[kept])
            y[kept] = study.oracle(changed, study.columns[rows[kept]])
        return y

    def _works(self, axis: Axis, rows: Array, x: Array) -> Array:
        return self.target.met(self._outputs(axis, rows, x))

    def _refined(self, axis: Axis, value: Array, read: _Reading) -> tuple[Array, Array]:
        """The nearer of the two directions, upward in a tie, and the end of its run."""
        rows, both = np.arange(len(value)), _Stretch(*np.hstack([read.up, read.down]))
        up, down = self._edge(axis, np.tile(rows, 2), both.before, both.first).reshape(2, -1)
        is_downward = np.isnan(up) | (np.abs(value - down) < np.abs(up - value))
        new, run = (
            np.where(is_downward, down, up),
            _Stretch(*np.where(is_downward, read.down, read.up)),
        )
        self.farther[axis.name] = np.where(is_downward, up, down)
        until = self._edge(axis, rows, run.after, run.last)
        return new, np.where(is_downward, np.minimum(until, new), np.maximum(until, new))

    def _edge(self, axis: Axis, rows: Array, no: Array, yes: Array) -> Array:
        """Close each bracket by asking the model.

        On a slope, the edge is set inward by the rounding allowance, so that the suggestion holds
        in any batch. It stays on a round number at which the output is exactly the threshold.
        """
        lattice, rounding = axis.lattice, self.study.rounding
        no, edge = lattice.nearest(no), lattice.nearest(yes)
        known = np.flatnonzero(np.isfinite(edge))
        gaps = known[~lattice.touch(no[known], edge[known])]
        if not len(gaps):
            return edge
        rows, no, margin = rows[gaps], no[gaps], np.zeros(len(gaps))
        if not lattice.discrete:
            margin[self.target.met(self._outputs(axis, rows, edge[gaps]), rounding)] = rounding
        found = lattice.bisect(
            no,
            edge[gaps],
            lambda at, x: self.target.met(self._outputs(axis, rows[at], x), margin[at]),
        )
        if self.target.above and not lattice.discrete:
            rounded = lattice.nearest(np.array([float(f"{x:.5g}") for x in found]))
            nearer = np.flatnonzero((rounded - no) * (found - rounded) > 0)
            hits = self._outputs(axis, rows[nearer], rounded[nearer]) == self.target.threshold
            found[nearer[hits]] = rounded[nearer[hits]]
        edge[gaps] = found
        return edge

    def _shortened(self, axis: Axis, first: Array, last: Array, end: Array) -> tuple[Array, Array]:
        """Both ends of each run, as the shortest decimals just inside it that the model confirms.

        A run that goes on to the `end` of the line keeps that.
        """
        if axis.lattice.discrete:
            return first, last

        def inward(x: Array, other: Array, rows: Array) -> Array:
            reach = _SHORTER * (axis.feature.span or np.abs(x[rows]))
            far = np.clip(other[rows], x[rows] - reach, x[rows] + reach)
            low, high = np.sort([x[rows], far], axis=0)
            short = axis.lattice.shortest(low, high, x[rows])
            rows, short = rows[short != x[rows]], short[short != x[rows]]
            confirmed, x = self._works(axis, rows, short), x.copy()
            x[rows[confirmed]] = short[confirmed]
            return x

        first = inward(first, last, np.flatnonzero(~np.isnan(first)))
        return first, inward(last, first, np.flatnonzero(~np.isnan(first) & (last != end)))


def _one_way(whole: Neighbourhoods) -> Neighbourhoods:
    """Without the side of each amount that its `direction` rules out."""
    ways = np.array([axis.feature.direction if axis.ordered else None for axis in whole.axes])
    left = np.where(ways == "up", np.maximum(whole.left, whole.value), whole.left)
    return replace(whole, left=left, right=np.where(ways == "down", whole.value, whole.right))
