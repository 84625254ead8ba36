"""The exact engine for piecewise-linear networks, linear models among them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from paribus.core import paths
from paribus.core.arrays import Array, blocks, ragged_range, starts_of
from paribus.core.errors import NotExactError
from paribus.core.network import Network
from paribus.core.output import Output
from paribus.core.reading import Reading, Shape
from paribus.core.table import Axis
from paribus.engines.curves import Batch, Curves, Form
from paribus.engines.lines import Knots, Lines, restrict
from paribus.engines.linked import Head
from paribus.engines.pullback import Pullback, Route

_LINES = 4_096
_FLOATS = 2**22
_WARP_ERROR = 1e-7
"""How far a curved transform may be from straight between two points of its table, as a share of
its whole rise."""
_WARP_BLUR = 100 * _WARP_ERROR


@dataclass(frozen=True)
class Course:
    """How the network's inputs follow one column.

    They move by `direction` per unit. At `cuts` the inputs `binned` jump to the next line of
    `bins`. With a `warp`, a table of the column's values and of one input's, the units are that
    input's.
    """

    direction: Array
    cuts: Array
    binned: list[int]
    bins: Array
    warp: tuple[Array, Array] | None = None


def course_of(pullback: Pullback, route: Route, width: int) -> Course:
    direction, binned, cuts = np.zeros(width), route.shaped(Shape.STEPS), pullback.bin_cuts(route)
    direction[route.shaped(Shape.SAME)] = 1.0
    if len(route.shaped(Shape.SAME)) == len(route.inputs) or route.low == route.high:
        return Course(direction, cuts, [], np.empty((1, 0)))
    low, high, *later = pullback.encoded(route, np.array([route.low, route.high, *cuts]))
    straight = route.shaped(Shape.AFFINE)
    direction[straight] = (high - low)[straight] / (route.high - route.low)
    curved = [at for at in route.shaped(Shape.MONOTONE) if high[at] != low[at]]
    if not curved:
        return Course(direction, cuts, binned, np.array([low, *later])[:, binned])
    if len(curved) > 1 or direction.any() or binned:
        raise NotExactError("it reaches the model both through a curved transform and another way")
    direction[curved] = 1.0 if high[curved] > low[curved] else -1.0
    x, u = _tabulate(pullback, route, curved[0])
    return Course(direction, cuts, [], np.empty((1, 0)), (x, u * direction[curved]))


def _tabulate(pullback: Pullback, route: Route, source: int) -> tuple[Array, Array]:
    """Split the gaps of a table until the transform is straight in each, at two points inside.

    Where it jumps, as a quantile does at a tied value, that ends with two neighbouring floats.
    """
    lattice = route.axis.lattice
    x = np.unique(lattice.nearest(np.linspace(route.low, route.high, 2_049)))
    u = pullback.encoded(route, x)[:, source]
    if not np.isfinite(u).all():
        raise NotExactError("its transform is infinite within its range")
    unsure = np.ones(len(x) - 1, dtype=bool)
    while len(gaps := np.flatnonzero(unsure)):
        a, b = x[gaps], x[gaps + 1]
        inner = lattice.nearest(np.column_stack([a + (b - a) / 3, b - (b - a) / 3]))
        tiny = b - a < 1e-9 * (route.high - route.low)
        inner[tiny, 0] = lattice.between(a[tiny], b[tiny])
        seen = pullback.encoded(route, inner.ravel())[:, source].reshape(inner.shape)
        noise = 4 * np.finfo(lattice.precision).eps * np.abs(u).max()
        share = (inner - a[:, None]) / (b - a)[:, None]
        errors = np.abs(seen - u[gaps, None] - share * (u[gaps + 1] - u[gaps])[:, None])
        bent = errors.max(axis=1) > _WARP_ERROR * abs(u[-1] - u[0]) + noise
        count = len(x)
        x, kept = np.unique(np.append(x, inner[bent]), return_index=True)
        u = np.append(u, seen[bent])[kept]
        unsure = (kept[1:] >= count) | (kept[:-1] >= count)
    return x, u


class NetworkEngine:
    """`courses` has one entry per axis, and None for a path."""

    def __init__(
        self, network: Network, pullback: Pullback, courses: list[Course | None], output: Output
    ) -> None:
        self.network, self.courses = network, courses
        self.reading: Reading = pullback.reading
        self.head = Head(self.reading.links[output.scale], output)

    def curves(self, batch: Batch) -> Iterator[Curves]:
        encoded = self.reading.encode(batch.table.rows.native)
        plain = [
            at for at, each in enumerate(self.courses) if each and not (each.binned or each.warp)
        ]
        groups = [plain] * bool(plain) + [
            [at] for at in range(len(self.courses)) if at not in plain
        ]
        for axes in groups:
            course = self.courses[axes[0]]
            per_row = len(axes) * (len(course.warp[0]) // 256 if course and course.warp else 1)
            size = min(_LINES // max(1, per_row), _FLOATS // max(self.network.widths))
            for block in blocks(len(batch), size):
                row, axis = np.nonzero(~np.isnan(batch.hood.left[np.ix_(block, np.array(axes))]))
                if len(row):
                    cells = _Cells(batch, block[row], np.array(axes)[axis])
                    knots = self._knots(cells, encoded[block], row, axes, axis)
                    if len(knots.t):
                        yield self._finished(cells, knots, course)

    def _knots(
        self, cells: "_Cells", origins: Array, row: Array, axes: list[int], axis: Array
    ) -> Knots:
        """The knots of each cell, at values of its feature."""
        course = self.courses[axes[0]]
        if course is None:
            table, path = cells.batch.table, cells.batch.hood.axes[axes[0]].path
            assert path is not None
            directions, axis = np.array(paths.direction(path, origins, table.shape)), row
        elif course.binned:
            return self._binned(cells, origins[row], course)
        elif course.warp:
            return self._warped(cells, origins, row, course)
        else:
            directions = np.array([each.direction for at in axes if (each := self.courses[at])])
        low, high = cells.left - cells.value, cells.right - cells.value
        knots = restrict(self.network, Lines(origins, directions, row, axis, low, high))
        return _placed(knots, cells.value, cells.left, cells.right)

    def _binned(self, cells: "_Cells", origins: Array, course: Course) -> Knots:
        """One line per bin, from the point of the bin that is nearest to the row's own value."""
        lattice = cells.batch.hood.axes[cells.axis[0]].lattice
        first, last = (
            np.searchsorted(course.cuts, end, "right") for end in (cells.left, cells.right)
        )
        cell, place = ragged_range(last - first + 1)
        piece = first[cell] + place
        left = np.maximum(np.append(-np.inf, course.cuts)[piece], cells.left[cell])
        right = np.minimum(np.append(lattice.before(course.cuts), np.inf)[piece], cells.right[cell])
        centre = np.clip(cells.value[cell], left, right)
        origins = origins[cell] + (centre - cells.value[cell])[:, None] * course.direction
        origins[:, course.binned] = course.bins[piece]
        line = np.arange(len(cell))
        lines = Lines(
            origins, course.direction[None], line, 0 * line, left - centre, right - centre
        )
        knots = _placed(restrict(self.network, lines), centre, left, right)
        whole = ~np.isin(cell[knots.line], cell[np.setdiff1d(line, knots.line)])
        return Knots(cell[knots.line], knots.t, knots.raw).where(whole)

    def _warped(self, cells: "_Cells", origins: Array, row: Array, course: Course) -> Knots:
        """The line runs along the transformed input, so its extremes need no approximation. Only
        where its knots lie in the column, and so the trend, rests on the transform's table."""
        assert course.warp is not None
        xs, us = course.warp
        axis, source = cells.batch.hood.axes[cells.axis[0]], int(np.abs(course.direction).argmax())
        moved = (cells.batch.table.moved(cells.row, axis, end) for end in (cells.left, cells.right))
        ends = [
            self.reading.encode(rows.native)[:, source] * course.direction[source] for rows in moved
        ]
        centre = origins[row, source] * course.direction[source]
        low, high = np.minimum(ends[0] - centre, 0), np.maximum(ends[1] - centre, 0)
        knots = restrict(
            self.network, Lines(origins, course.direction[None], row, 0 * row, low, high)
        )
        bounds = np.searchsorted(knots.line, np.arange(len(row) + 1))
        parts = [(row[:0], np.empty(0), knots.raw[:0])]
        for cell in np.flatnonzero(np.diff(bounds)):
            own = slice(bounds[cell], bounds[cell + 1])
            inside = slice(
                np.searchsorted(xs, cells.left[cell], "right"),
                np.searchsorted(xs, cells.right[cell]),
            )
            x = np.concatenate(
                [[cells.left[cell], cells.value[cell], cells.right[cell]], xs[inside]]
            )
            t = np.concatenate([[low[cell], 0, high[cell]], us[inside] - centre[cell]])
            x, kept = np.unique(x, return_index=True)
            t = np.maximum.accumulate(np.clip(t[kept], low[cell], high[cell]))
            corners = np.setdiff1d(knots.t[own], t)
            gap = np.searchsorted(t, corners)
            corners = corners[~axis.lattice.touch(x[gap - 1], x[gap])]  # No value is in a jump.
            x, t = np.append(x, np.interp(corners, t, x)), np.append(t, corners)
            order = np.lexsort((t, x))
            raw = [np.interp(t[order], knots.t[own], column) for column in knots.raw[own].T]
            parts.append((np.full(len(x), cell), x[order], np.column_stack(raw)))
        return Knots(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def _finished(self, cells: "_Cells", knots: Knots, course: Course | None) -> Curves:
        batch = cells.batch
        columns = batch.columns[cells.row]
        whole = np.array([axis.lattice.integer for axis in batch.hood.axes])[cells.axis]
        if course and (course.binned or course.warp):
            knots = self._with_turns_between_jumps(knots, columns, batch.hood.axes[cells.axis[0]])
        else:
            knots = self.head.with_turns(knots, columns)
        if whole.any():
            knots = _on_integers(knots, whole)
        counts = np.bincount(knots.line, minlength=len(columns))
        done = counts > 0
        starts = starts_of(counts[done])
        y, trend = self.head.outputs(knots, starts, columns[done], cells.value[done], whole[done])
        points = starts, knots.t, y, Form.LINES
        blur = _WARP_BLUR if course and course.warp else 0.0
        return Curves(batch, cells.row[done], cells.axis[done], *points, trend=trend, blur=blur)

    def _with_turns_between_jumps(self, knots: Knots, columns: Array, axis: Axis) -> Knots:
        """A peak inside a jump is never reached, so each run between jumps is a line of its own."""
        jumps = axis.lattice.touch(knots.t[:-1], knots.t[1:])
        opens = np.append(True, jumps | (knots.line[1:] != knots.line[:-1]))
        line = knots.line[opens]
        runs = self.head.with_turns(Knots(np.cumsum(opens) - 1, knots.t, knots.raw), columns[line])
        return Knots(line[runs.line], runs.t, runs.raw)


class _Cells:
    def __init__(self, batch: Batch, row: Array, axis: Array) -> None:
        self.batch, self.row, self.axis = batch, row, axis
        hood = batch.hood
        self.value, self.left, self.right = (
            a[row, axis] for a in (hood.value, hood.left, hood.right)
        )


def _placed(knots: Knots, centre: Array, left: Array, right: Array) -> Knots:
    """The knots at `centre + t`, with the ends where they belong in spite of rounding."""
    counts = np.bincount(knots.line, minlength=len(centre))
    x = np.repeat(centre, counts) + knots.t
    np.clip(x, np.repeat(left, counts), np.repeat(right, counts), out=x)
    starts, done = starts_of(counts), counts > 0
    x[starts[:-1][done]], x[starts[1:][done] - 1] = left[done], right[done]
    return Knots(knots.line, x, knots.raw)


def _on_integers(knots: Knots, whole: Array) -> Knots:
    """Replace the knots of integer features by the integers on either side of each."""
    pieces = knots.pieces
    pieces = pieces[whole[knots.line[pieces]]]
    a, b = knots.t[pieces], knots.t[pieces + 1]
    piece, x = np.tile(pieces, 2), np.append(np.ceil(a), np.floor(b))
    a, b = np.tile(a, 2), np.tile(b, 2)
    inside = (a < x) & (x < b)
    piece, x, share = piece[inside], x[inside], (x - a)[inside] / (b - a)[inside]
    raw = knots.raw[piece] + share[:, None] * (knots.raw[piece + 1] - knots.raw[piece])
    old = np.flatnonzero(~whole[knots.line] | (knots.t == np.floor(knots.t)))
    piece, x, raw = (
        np.append(old, piece),
        np.append(knots.t[old], x),
        np.vstack([knots.raw[old], raw]),
    )
    order = np.lexsort((x, piece))
    line, x = knots.line[piece[order]], x[order]
    new = np.append(True, (line[1:] != line[:-1]) | (x[1:] != x[:-1]))
    return Knots(line, x, raw[order]).where(new)
