"""The engine for models behind a gate: a line is cut where the gate turns, and each stretch takes
the curve of its own member.

Most lines never leave their row's member, and cost what they would without the gate.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, ragged_range, starts_of
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.data.related import RelatedRows
from paribus.engines.lines.curves import Batch, Curves, Engine, Interpolation
from paribus.ir.output import Output

_NO_MEMBER = -1


class _Stretches(NamedTuple):
    """Of the lines along one axis, in order. Each has one `member`, from `low` to `high`."""

    row: Array
    low: Array
    high: Array
    member: Array


class _Pieces(NamedTuple):
    """The points of some stretches' curves. `area` is the integral of the output over each point's
    whole stretch, and stands at its first point alone."""

    stretch: Array
    x: Array
    y: Array
    slack: Array
    area: Array


@dataclass(frozen=True)
class GatedEngine:
    """The curves of `gate` give the place of a member, or -1 where the score is 0.

    Unless all `members` give steps, the curves that pass a gate are `is_smooth`, with jumps.
    """

    gate: Engine
    members: Sequence[Engine]
    output: Output
    is_smooth: bool

    def curves(self, batch: Batch) -> Iterator[Curves]:
        near = batch.neighbourhoods
        only = np.full(near.left.shape, np.nan)
        split: dict[int, list[_Stretches]] = {}
        for gate in self.gate.curves(batch):
            stretches, curve = _stretches(gate)
            is_whole = np.bincount(curve, minlength=len(gate))[curve] == 1
            axis = gate.axis[curve]
            only[stretches.row[is_whole], axis[is_whole]] = stretches.member[is_whole]
            for at in np.unique(axis[~is_whole]).tolist():
                own = ~is_whole & (axis == at)
                split.setdefault(at, []).append(_Stretches(*(each[own] for each in stretches)))
        for member in np.unique(only[~np.isnan(only)]).astype(np.int64).tolist():
            rows = np.flatnonzero((only == member).any(axis=1))
            part = replace(batch, neighbourhoods=near.only(only == member)).take(rows)
            for curves in self._of_member(member, part):
                yield curves.among(batch, rows)
        for at, parts in split.items():
            stretches = _Stretches(*map(np.concatenate, zip(*parts, strict=True)))
            yield self._spliced(batch, at, _cut_at_own_value(stretches, near, at))

    def _of_member(self, member: int, batch: Batch) -> Iterator[Curves]:
        if member != _NO_MEMBER:
            yield from filter(len, self.members[member].curves(batch))
            return
        left = batch.neighbourhoods.left
        row, axis = np.nonzero(~np.isnan(left))
        y = self.output.pick(np.zeros((len(row), 1)), batch.columns[row])
        points = np.arange(len(row) + 1), left[row, axis], y, Interpolation.STEPS
        yield Curves(batch, row, axis, *points)

    def _spliced(self, batch: Batch, at: int, stretches: _Stretches) -> Curves:
        parts, sources = [_Pieces(np.zeros(0, np.int64), *np.zeros((4, 0)))], []
        for member in np.unique(stretches.member).tolist():
            own = np.flatnonzero(stretches.member == member)
            for curves in self._of_member(member, _moved(batch, at, stretches, own)):
                parts.append(self._pieces(curves, own))
                sources.append(curves)
        pieces = _Pieces(*map(np.concatenate, zip(*parts, strict=True)))
        # A line with a stretch that its member leaves out is left to queries as a whole.
        lacking = np.delete(stretches.row, pieces.stretch)
        order = np.argsort(pieces.stretch, kind="stable")
        order = order[~np.isin(stretches.row[pieces.stretch[order]], lacking)]
        pieces = _Pieces(*(each[order] for each in pieces))
        row = stretches.row[pieces.stretch]
        if not self.is_smooth:  # A step that only goes on across a cut is no new one.
            is_new = (np.diff(row, prepend=-1) != 0) | (np.diff(pieces.y, prepend=np.nan) != 0)
            pieces, row = _Pieces(*(each[is_new] for each in pieces)), row[is_new]
        starts = np.flatnonzero(np.diff(row, prepend=-1, append=-1))
        rows = row[starts[:-1]]
        curves = Curves(
            *(batch, rows, np.full(len(rows), at), starts if len(rows) else starts_of(rows)),
            *(pieces.x, pieces.y, Interpolation.STEPS),
            blur=max((each.blur for each in sources), default=0.0),
            has_fringes=any(each.has_fringes for each in sources),
        )
        if not self.is_smooth or not len(rows):
            return curves
        curves = replace(curves, form=Interpolation.LINES)
        curves = replace(curves, trend=_trends(curves, pieces.area))
        if any(each.form is Interpolation.BOUNDED for each in sources):
            return replace(curves, form=Interpolation.BOUNDED, slack=pieces.slack, exact=False)
        return curves

    def _pieces(self, curves: Curves, own: Array) -> _Pieces:
        stretch, x, y = own[curves.row][curves.owner], curves.x, curves.y
        slack, area = np.zeros(len(x)) if curves.slack is None else curves.slack, np.zeros(len(x))
        if not self.is_smooth:
            return _Pieces(stretch, x, y, slack, area)
        lattice, first = (
            curves.batch.neighbourhoods.axes[curves.axis[0]].lattice,
            curves.starts[:-1],
        )
        # Each curve starts at its own value, so its trend is the mean of what it gains from there.
        mean, length = y[first] + curves.statistics()[:, 4], curves.right - curves.value
        area[first] = mean * length + y[first] * lattice.integer
        if curves.form is not Interpolation.STEPS:
            return _Pieces(stretch, x, y, slack, area)
        ends = np.roll(lattice.before(x), -1)
        ends[curves.starts[1:] - 1] = curves.right
        point, is_end = ragged_range(1 + (ends > x))
        x = np.where(is_end, ends[point], x[point])
        return _Pieces(stretch[point], x, y[point], slack[point], area[point] * (1 - is_end))


def _stretches(gate: Curves) -> tuple[_Stretches, Array]:
    """The runs of steps that pick one member, and the curve of each."""
    is_new = (np.diff(gate.owner, prepend=-1) != 0) | (np.diff(gate.y, prepend=np.nan) != 0)
    curve, low = gate.owner[is_new], gate.x[is_new]
    high, goes_on = gate.right[curve], np.flatnonzero(np.diff(curve) == 0)
    for at in np.unique(gate.axis[curve[goes_on]]):
        own = goes_on[gate.axis[curve[goes_on]] == at]
        high[own] = gate.batch.neighbourhoods.axes[at].lattice.before(low[own + 1])
    return _Stretches(gate.row[curve], low, high, gate.y[is_new].astype(np.int64)), curve


def _cut_at_own_value(stretches: _Stretches, near: Neighbourhoods, at: int) -> _Stretches:
    """So that each stretch lies on one side of its row."""
    value = near.value[stretches.row, at]
    is_cut = (stretches.low < value) & (value <= stretches.high)
    which, is_upper = ragged_range(1 + is_cut)
    row, low, high, member = (each[which] for each in stretches)
    high = np.where(
        is_cut[which] & (is_upper == 0), near.axes[at].lattice.before(value[which]), high
    )
    return _Stretches(row, np.where(is_upper, value[which], low), high, member)


def _moved(batch: Batch, at: int, stretches: _Stretches, own: Array) -> Batch:
    """A row for each of these stretches, which stands at its low end and moves along it alone."""
    rows, low, near = stretches.row[own], stretches.low[own], batch.neighbourhoods
    part, axis = batch.take(rows), near.axes[at]
    table = copy.copy(part.table)
    table.rows = batch.table.moved(rows, axis, low)
    table.values[:, axis.column] = low
    derived = table.rows.relations.derived if isinstance(table.rows, RelatedRows) else {}
    for column, formula in derived.items():
        if axis.column in formula.columns and column not in table.levels:
            table.values[:, column] = formula(table.numbers)
    value, right = part.neighbourhoods.value, part.neighbourhoods.right
    left = np.full(value.shape, np.nan)
    value[:, at], left[:, at], right[:, at] = low, low, stretches.high[own]
    moved = replace(part.neighbourhoods, value=value, left=left, right=right)
    return Batch(table, moved, part.columns, part.predictions)


def _trends(curves: Curves, area: Array) -> Array:
    """The mean output above each row's value, less the mean below it."""
    centre, left = curves.y[curves.own], curves.x[curves.starts[:-1]]
    is_whole = curves.batch.neighbourhoods.axes[curves.axis[0]].lattice.integer
    is_below = curves.x < curves.value[curves.owner]
    below, above = (np.bincount(curves.owner, area * side) for side in (is_below, ~is_below))
    with np.errstate(invalid="ignore", divide="ignore"):
        upper = (above - centre * is_whole) / (curves.right - curves.value)
        lower = below / (curves.value - left)
    upper = np.where(curves.right > curves.value, upper, centre)
    return np.asarray(upper - np.where(curves.value > left, lower, centre))
