"""The engine that bounds a network along each neighbourhood, as tightly as the question needs.

A curve starts as its two ends and the row's own value. Any gap whose slack leaves the question open
is enclosed, which gives a point in its middle and the slack of both halves.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paribus.core import limits
from paribus.core.arrays import Array, blocks, starts_of
from paribus.core.errors import NotExactError
from paribus.data.table import Axis
from paribus.engines.lines.bounds.enclosures import Enclosure
from paribus.engines.lines.bounds.propagation import Propagator
from paribus.engines.lines.bounds.rooms import NOISE
from paribus.engines.lines.bounds.slack import slack_of
from paribus.engines.lines.curves import Batch, Curves, Interpolation
from paribus.engines.lines.networks.engine import Cells, InputPath
from paribus.engines.lines.networks.head import OutputHead
from paribus.ir.network import Network
from paribus.ir.output import Output
from paribus.ir.parsed import ParsedModel

Room = Callable[[Curves], Array]
"""For each point, the slack that the gap after it may have and still leave the answer decided."""

_CELLS = 2_048
"""Lines that are refined together, so that each round is worth its Python."""
_FLOATS = 2**22
"""In one batch's values: 32 MB."""
_IN_CACHE = 2**15
"""The floats of a layer that stay in the processor's second cache."""
_POLE = 2.0**20
"""An output this many times its whole range away is taken for a pole, which halving finds."""
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)


@dataclass(frozen=True)
class Effort:
    """A whole-numbered cell with under `values` values is left to queries, which try them all.

    So is one whose slack stays above `useless` when its `segments` are spent.
    """

    room: Room
    segments: int
    values: int
    useless: float


class _Points(NamedTuple):
    """In order. `slack` and `second`, a divided difference of `raw`, are of the gap that follows.

    `t` is the place on the straight line that the network's inputs follow.
    """

    cell: Array
    x: Array
    t: Array
    raw: Array
    y: Array
    slack: Array
    second: Array


class BoundsEngine:
    """`input_paths` has one entry per axis, and None for a path."""

    def __init__(
        self,
        network: Network,
        parsed: ParsedModel,
        input_paths: list[InputPath | None],
        output: Output,
        effort: Effort,
    ) -> None:
        self.network, self.encode, self.input_paths = network, parsed.encode, input_paths
        self.head, self.effort = OutputHead(parsed.links[output.scale], output), effort
        self.segments = min(effort.segments, limits.SEGMENTS_TIMES_UNITS // sum(network.widths))
        if self.segments < limits.FEWEST_SEGMENTS:
            raise NotExactError(f"{network.curve}, and it is too large to be bounded")
        self.propagator = Propagator(network)

    def curves(self, batch: Batch) -> Iterator[Curves]:
        near, encoded = batch.neighbourhoods, batch.encoded(self.encode)
        size = min(_CELLS, _FLOATS // max(self.network.widths[0], 64 * self.network.widths[-1]))
        for at, axis in enumerate(near.axes):
            length = near.right[:, at] - near.left[:, at]
            asked = np.flatnonzero(
                length >= self.effort.values if axis.lattice.integer else length > 0
            )
            for block in blocks(len(asked), size):
                cells = Cells(batch, asked[block], np.full(len(block), at))
                with np.errstate(all="ignore"):
                    curves = _Refinement(self, cells, encoded[cells.row], at).curves()
                yield curves


class _Refinement:
    """Of some cells of one axis."""

    def __init__(self, engine: BoundsEngine, cells: Cells, origins: Array, at: int) -> None:
        self.engine, self.cells, self.origins = engine, cells, origins
        self.axis: Axis = cells.batch.neighbourhoods.axes[at]
        self.input_path, self.columns = engine.input_paths[at], cells.batch.columns[cells.row]
        if self.input_path is None:
            self.directions = cells.batch.table.direction(self.axis, cells.row)
        else:
            self.directions = np.broadcast_to(self.input_path.direction, origins.shape)

    def curves(self) -> Curves:
        points, effort = self._ends(), self.engine.effort
        while True:
            curves = self._as_curves(points)
            is_open = ~(points.slack <= np.maximum(effort.room(curves), NOISE * np.abs(points.y)))
            has_budget = (np.diff(curves.starts) < self.engine.segments + 3)[points.cell]
            if not len(gaps := np.flatnonzero(is_open & has_budget)):
                break
            points = self._split(points, gaps)
        own = self.cells.batch.predictions[self.cells.row[points.cell]]
        is_pole = ~(np.abs(points.y - own) < _POLE * effort.useless)
        useless = is_pole | (is_open & ~(points.slack <= effort.useless))
        kept = ~np.isin(points.cell, points.cell[useless])
        points = _Points(*(part[kept] for part in points))
        return self._as_curves(points, self._trend(points))

    def _as_curves(self, points: _Points, trend: Array | None = None) -> Curves:
        counts = np.bincount(points.cell, minlength=len(self.columns))
        cells, done = self.cells, counts > 0
        shape = starts_of(counts[done]), points.x, points.y, Interpolation.BOUNDED
        trend = None if trend is None else trend[done]
        row, axis = cells.row[done], cells.axis[done]
        return Curves(cells.batch, row, axis, *shape, exact=False, trend=trend, slack=points.slack)

    def _places(self, cell: Array, x: Array) -> Array:
        """A curved transform keeps the order of values, which is all that slack depends on."""
        if self.input_path is None or self.input_path.warp is None:
            return np.asarray(x - self.cells.value[cell])
        source = int(np.abs(self.input_path.direction).argmax())
        moved = self.cells.batch.table.moved(self.cells.row[cell], self.axis, x)
        change = self.engine.encode(moved.native)[:, source] - self.origins[cell, source]
        return np.asarray(change * self.input_path.direction[source])

    def _inputs(self, cell: Array, t: Array) -> Array:
        return np.asarray(self.origins[cell] + t[:, None] * self.directions[cell])

    def _blocks(self, count: int) -> list[Array]:
        widths = self.engine.network.widths
        return blocks(count, min(max(256, _IN_CACHE // max(widths)), _FLOATS // sum(widths)))

    def _ends(self) -> _Points:
        cells = self.cells
        x = np.column_stack([cells.left, cells.value, cells.right])
        kept = np.column_stack([np.ones(len(x), bool), np.diff(x) > 0])
        cell, x = np.nonzero(kept)[0], x[kept]
        t, network = self._places(cell, x), self.engine.network
        raw = np.vstack([network(self._inputs(cell[at], t[at])) for at in self._blocks(len(x))])
        is_gap = (cell[1:] == cell[:-1]) & ~self.axis.lattice.touch(x[:-1], x[1:])
        y, slack = self.engine.head(raw, self.columns[cell]), np.where(is_gap, np.inf, 0)
        return _Points(cell, x, t, raw, y.copy(), np.append(slack, 0), np.zeros_like(raw))

    def _split(self, points: _Points, gaps: Array) -> _Points:
        lattice, cell = self.axis.lattice, points.cell[gaps]
        a, b = points.x[gaps], points.x[gaps + 1]
        x = np.clip(lattice.nearest(a / 2 + b / 2), lattice.after(a), lattice.before(b))
        t = self._places(cell, x)
        reach = np.maximum(np.abs(t - points.t[gaps]), np.abs(points.t[gaps + 1] - t))
        raw, slack = self._enclosed(cell, t, reach)
        slack = np.minimum(slack, points.slack[gaps])
        slack[np.array([lattice.after(a) >= x, lattice.after(x) >= b])] = 0
        before = (raw - points.raw[gaps]) / (x - a)[:, None]
        second = ((points.raw[gaps + 1] - raw) / (b - x)[:, None] - before) / (b - a)[:, None]
        points.slack[gaps], points.second[gaps] = slack[0], second
        new = cell, x, t, raw, self.engine.head(raw, self.columns[cell]), slack[1], second
        return _Points(
            *(np.insert(old, gaps + 1, more, axis=0) for old, more in zip(points, new, strict=True))
        )

    def _enclosed(self, cell: Array, t: Array, reach: Array) -> tuple[Array, Array]:
        parts = []
        for at in self._blocks(len(cell)):
            middle, slope = (
                self._inputs(cell[at], t[at]),
                reach[at, None] * self.directions[cell[at]],
            )
            parts.append(self.engine.propagator(Enclosure.straight(middle, slope)))
        raw = Enclosure(*map(np.vstack, zip(*parts, strict=True)))
        return raw.value, slack_of(self.engine.head, raw, self.columns[cell])

    def _trend(self, points: _Points) -> Array:
        """An estimate, for which the raw scores follow a parabola across each gap."""
        gaps = np.flatnonzero(points.cell[1:] == points.cell[:-1])
        cell, length = points.cell[gaps], points.x[gaps + 1] - points.x[gaps]
        start, change = points.raw[gaps], points.raw[gaps + 1] - points.raw[gaps]
        sag, means = points.second[gaps] * length[:, None] ** 2, np.zeros(len(gaps))
        for share, weight in zip((_NODES + 1) / 2, _WEIGHTS / 2, strict=True):
            raw = start + share * change - share * (1 - share) * sag
            means += weight * self.engine.head(raw, self.columns[cell])
        cells, count = self.cells, len(self.columns)
        own = np.bincount(points.cell, points.y * (points.x == cells.value[points.cell]), count)
        sign = np.where(points.x[gaps] >= cells.value[cell], 1, -1)
        side = np.where(sign > 0, cells.right[cell], cells.left[cell]) - cells.value[cell]
        # The mean over whole numbers gives each side's outer end half a step more.
        ends = sign * self.axis.lattice.integer * (points.y[gaps + 1] - points.y[gaps]) / 2
        return np.bincount(cell, ((means - own[cell]) * length + ends) / side, count)
