"""The exact engine for piecewise-linear networks, linear models among them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array, blocks, ragged_range, starts_of
from paribus.core.errors import NotExactError
from paribus.data.lattice import Lattice
from paribus.data.table import Axis
from paribus.engines.kernel import ix, kernel
from paribus.engines.lines.curves import Batch, Curves, Interpolation
from paribus.engines.lines.networks.head import OutputHead
from paribus.engines.lines.networks.lines import Knots, Lines, restrict
from paribus.engines.pullback import ColumnMapping, Pullback
from paribus.ir.network import Network
from paribus.ir.output import Output
from paribus.ir.parsed import Dependence, ParsedModel

_LINES = 8_192
"""At a time. Their knots then take a few MB, and Python's share of the time is small."""
_FLOATS = 2**22
"""In the widest layer's values for a block of rows: 32 MB."""
_WARP_ERROR = 1e-7
"""How far a curved transform may be from straight between two points of its table, as a share of
its whole rise."""
_WARP_BLUR = 100 * _WARP_ERROR


@dataclass(frozen=True)
class InputPath:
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


def input_path_of(
    pullback: Pullback, mapping: ColumnMapping, lattice: Lattice, width: int
) -> InputPath:
    direction, binned, cuts = (
        np.zeros(width),
        mapping.shaped(Dependence.STEPS),
        np.unique(lattice.up(pullback.bin_cuts(mapping))),
    )
    direction[mapping.shaped(Dependence.SAME)] = 1.0
    if len(mapping.shaped(Dependence.SAME)) == len(mapping.inputs) or mapping.low == mapping.high:
        return InputPath(direction, cuts, [], np.empty((1, 0)))
    low, high, *later = pullback.encoded(mapping, np.array([mapping.low, mapping.high, *cuts]))
    straight = mapping.shaped(Dependence.AFFINE)
    direction[straight] = (high - low)[straight] / (mapping.high - mapping.low)
    curved = [at for at in mapping.shaped(Dependence.MONOTONE) if high[at] != low[at]]
    if not curved:
        return InputPath(direction, cuts, binned, np.array([low, *later])[:, binned])
    if len(curved) > 1 or direction.any() or binned:
        raise NotExactError("it reaches the model both through a curved transform and another way")
    direction[curved] = 1.0 if high[curved] > low[curved] else -1.0
    x, u = _tabulate(pullback, mapping, curved[0])
    return InputPath(direction, cuts, [], np.empty((1, 0)), (x, u * direction[curved]))


def _tabulate(pullback: Pullback, mapping: ColumnMapping, source: int) -> tuple[Array, Array]:
    """Split the gaps of a table until the transform is straight in each, at two points inside.

    Where it jumps, as a quantile does at a tied value, that ends with two neighbouring floats.
    """
    lattice = mapping.axis.lattice
    x = np.unique(lattice.nearest(np.linspace(mapping.low, mapping.high, 2_049)))
    u = pullback.encoded(mapping, x)[:, source]
    if not np.isfinite(u).all():
        raise NotExactError("its transform is infinite within its range")
    unsure = np.ones(len(x) - 1, dtype=bool)
    while len(gaps := np.flatnonzero(unsure)):
        a, b = x[gaps], x[gaps + 1]
        inner = lattice.nearest(np.column_stack([a + (b - a) / 3, b - (b - a) / 3]))
        tiny = b - a < 1e-9 * (mapping.high - mapping.low)
        inner[tiny, 0] = lattice.between(a[tiny], b[tiny])
        seen = pullback.encoded(mapping, inner.ravel())[:, source].reshape(inner.shape)
        noise = 4 * np.finfo(lattice.precision).eps * np.abs(u).max()
        share = (inner - a[:, None]) / (b - a)[:, None]
        errors = np.abs(seen - u[gaps, None] - share * (u[gaps + 1] - u[gaps])[:, None])
        crooked = errors.max(axis=1) > _WARP_ERROR * abs(u[-1] - u[0]) + noise
        count = len(x)
        x, kept = np.unique(np.append(x, inner[crooked]), return_index=True)
        u = np.append(u, seen[crooked])[kept]
        unsure = (kept[1:] >= count) | (kept[:-1] >= count)
    return x, u


class NetworkEngine:
    """`input_paths` has one entry per axis, and None for a path."""

    def __init__(
        self,
        network: Network,
        pullback: Pullback,
        input_paths: list[InputPath | None],
        output: Output,
    ) -> None:
        self.network, self.input_paths = network, input_paths
        self.parsed: ParsedModel = pullback.parsed
        self.head = OutputHead(self.parsed.links[output.scale], output)

    def curves(self, batch: Batch) -> Iterator[Curves]:
        encoded = batch.encoded(self.parsed.encode)
        plain = [
            at
            for at, each in enumerate(self.input_paths)
            if each and not (each.binned or each.warp)
        ]
        alone = [[at] for at in range(len(self.input_paths)) if at not in plain]
        for axes in filter(None, [plain, *alone]):
            input_path = self.input_paths[axes[0]]
            per_row = len(axes) * (
                len(input_path.warp[0]) // 256 if input_path and input_path.warp else 1
            )
            size = min(_LINES // max(1, per_row), _FLOATS // max(self.network.widths))
            for block in blocks(len(batch), size):
                row, axis = np.nonzero(
                    ~np.isnan(batch.neighbourhoods.left[np.ix_(block, np.array(axes))])
                )
                if len(row):
                    cells = Cells(batch, block[row], np.array(axes)[axis])
                    knots = self._knots(cells, encoded[block], row, axes, axis)
                    if len(knots.t):
                        yield finished(self.head, cells, knots, input_path)

    def _knots(
        self, cells: "Cells", origins: Array, row: Array, axes: list[int], axis: Array
    ) -> Knots:
        """The knots of each cell, at values of its feature."""
        input_path = self.input_paths[axes[0]]
        if input_path is None:
            own = cells.batch.neighbourhoods.axes[axes[0]]
            directions, axis = (
                np.array(cells.batch.table.direction(own, cells.row)),
                np.arange(len(row)),
            )
        elif input_path.binned:
            return self._binned(cells, origins[row], input_path)
        elif input_path.warp:
            return self._warped(cells, origins, row, input_path)
        else:
            directions = np.array([each.direction for at in axes if (each := self.input_paths[at])])
        low, high = cells.left - cells.value, cells.right - cells.value
        knots = restrict(self.network, Lines(origins, directions, row, axis, low, high))
        return placed(knots, cells.value, cells.left, cells.right)

    def _binned(self, cells: "Cells", origins: Array, input_path: InputPath) -> Knots:
        """One line per bin, from the point of the bin that is nearest to the row's own value."""
        lattice = cells.batch.neighbourhoods.axes[cells.axis[0]].lattice
        first, last = (
            np.searchsorted(input_path.cuts, end, "right") for end in (cells.left, cells.right)
        )
        cell, place = ragged_range(last - first + 1)
        piece = first[cell] + place
        left = np.maximum(np.append(-np.inf, input_path.cuts)[piece], cells.left[cell])
        right = np.minimum(
            np.append(lattice.before(input_path.cuts), np.inf)[piece], cells.right[cell]
        )
        centre = np.clip(cells.value[cell], left, right)
        origins = origins[cell] + (centre - cells.value[cell])[:, None] * input_path.direction
        origins[:, input_path.binned] = input_path.bins[piece]
        line = np.arange(len(cell))
        lines = Lines(
            origins, input_path.direction[None], line, 0 * line, left - centre, right - centre
        )
        knots = placed(restrict(self.network, lines), centre, left, right)
        whole = ~np.isin(cell[knots.line], cell[np.setdiff1d(line, knots.line)])
        return Knots(cell[knots.line], knots.t, knots.raw).where(whole)

    def _warped(self, cells: "Cells", origins: Array, row: Array, input_path: InputPath) -> Knots:
        """The line runs along the transformed input, so its extremes need no approximation. Only
        where its knots lie in the column, and so the trend, rests on the transform's table."""
        assert input_path.warp is not None
        xs, us = input_path.warp
        axis, source = (
            cells.batch.neighbourhoods.axes[cells.axis[0]],
            int(np.abs(input_path.direction).argmax()),
        )
        moved = (cells.batch.table.moved(cells.row, axis, end) for end in (cells.left, cells.right))
        ends = [
            self.parsed.encode(rows.native)[:, source] * input_path.direction[source]
            for rows in moved
        ]
        centre = origins[row, source] * input_path.direction[source]
        low, high = np.minimum(ends[0] - centre, 0), np.maximum(ends[1] - centre, 0)
        knots = restrict(
            self.network, Lines(origins, input_path.direction[None], row, 0 * row, low, high)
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


def finished(
    head: OutputHead, cells: "Cells", knots: Knots, input_path: InputPath | None = None
) -> Curves:
    batch = cells.batch
    columns = batch.columns[cells.row]
    whole = np.array([axis.lattice.integer for axis in batch.neighbourhoods.axes])[cells.axis]
    if input_path and (input_path.binned or input_path.warp):
        knots = with_turns_between_jumps(
            head, knots, columns, batch.neighbourhoods.axes[cells.axis[0]]
        )
    else:
        knots = head.with_turns(knots, columns)
    if whole.any():
        knots = _on_integers(knots, whole)
    counts = knots.counts(len(columns))
    done = counts > 0
    starts = starts_of(counts[done])
    y, trend = head.outputs(knots, starts, columns[done], cells.value[done], whole[done])
    points = starts, knots.t, y, Interpolation.LINES
    blur = _WARP_BLUR if input_path and input_path.warp else 0.0
    return Curves(batch, cells.row[done], cells.axis[done], *points, trend=trend, blur=blur)


def with_turns_between_jumps(head: OutputHead, knots: Knots, columns: Array, axis: Axis) -> Knots:
    """A peak inside a jump is never reached, so each run between jumps is a line of its own."""
    jumps = axis.lattice.touch(knots.t[:-1], knots.t[1:])
    opens = np.append(True, jumps | (knots.line[1:] != knots.line[:-1]))
    line = knots.line[opens]
    runs = head.with_turns(Knots(np.cumsum(opens) - 1, knots.t, knots.raw), columns[line])
    return Knots(line[runs.line], runs.t, runs.raw)


class Cells:
    def __init__(self, batch: Batch, row: Array, axis: Array) -> None:
        self.batch, self.row, self.axis = batch, row, axis
        neighbourhoods = batch.neighbourhoods
        self.value, self.left, self.right = (
            a[row, axis] for a in (neighbourhoods.value, neighbourhoods.left, neighbourhoods.right)
        )


def placed(knots: Knots, centre: Array, left: Array, right: Array) -> Knots:
    """The knots at `centre + t`, with the ends where they belong in spite of rounding."""
    x = _placed(knots.counts(len(centre)), knots.t, centre, left, right)
    return Knots(knots.line, x, knots.raw)


@kernel
def _placed(counts: Array, t: Array, centre: Array, left: Array, right: Array) -> Array:
    x, first = np.empty(len(t)), 0
    for line in np.flatnonzero(counts):
        middle, low, high, end = centre[line], left[line], right[line], first + counts[line]
        for at in range(ix(first), ix(end)):
            x[at] = min(max(middle + t[at], low), high)
        x[first], x[end - 1], first = low, high, end
    return x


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
