"""Networks that take the numbers of an image or a sequence as they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.data.lattice import Lattice
from paribus.data.table import Table
from paribus.engines.regions.leaves import Leaves
from paribus.engines.regions.members import FedNetwork
from paribus.engines.regions.networks.circuit import Linear
from paribus.engines.regions.networks.frames import Frame
from paribus.engines.regions.networks.reading import Networks
from paribus.engines.regions.networks.spans import Spans
from paribus.engines.regions.networks.units import Interval
from paribus.engines.regions.region import Region
from paribus.engines.regions.space import Additive, Space
from paribus.ir.network import Network
from paribus.ir.parsed import Dependence, ParsedModel


def pixel_space(models: Sequence[ParsedModel], table: Table) -> Space:
    """It has no coordinates: a point is a line of all the numbers."""
    return Space(table, (), tuple(_additive(each.unfolded(), table) for each in models))


def _additive(parsed: ParsedModel, table: Table) -> Additive:
    network, count = parsed.structure, table.values.shape[1]
    if not isinstance(network, Network):
        raise NotExactError("only a network is bounded over all the pixels at once")
    inputs = [(each.sources, each.shape) for each in parsed.inputs or ()]
    if network.widths[0] != count or inputs not in (
        [],
        [(frozenset({at}), Dependence.SAME) for at in range(count)],
    ):
        raise NotExactError("the pixels are transformed before they reach the network")
    fed, width = FedNetwork(network, np.zeros(count), (), 0, dict), network.widths[-1]
    return Additive(
        parsed, np.zeros(width), Leaves.none(1, width), (), np.array([0, width]), (fed,)
    )


class PixelNetworks(Networks):
    """Of a `pixel_space`."""

    def frame(self, region: Region) -> Frame:
        table = self.space.table
        return PixelFrame(table.values, table.axes[0].lattice.plain)

    @cached_property
    def _allowances(self) -> None:
        """Each box allows for its own rounding."""


@dataclass
class PixelFrame:
    """A `Frame` whose variables are the places, for images like those in `values`."""

    values: Array
    lattice: Lattice
    work: float = 0.0

    def __post_init__(self) -> None:
        self.flags = np.array([self.values.shape[1]])

    @property
    def root(self) -> Spans:
        low, high = self.values.min(axis=0)[None], self.values.max(axis=0)[None]
        return self.around(low, low, high)

    def around(self, own: Array, low: Array, high: Array) -> Spans:
        return Spans(low.astype(np.float64), high.astype(np.float64), np.zeros((len(low), 0), bool))

    def inputs(self, fed: FedNetwork, side: int, roundoff: float) -> Linear:
        same, zeros = sparse.eye_array(len(fed.origin), format="csr"), fed.origin
        return Linear({0: same}, zeros, {0: roundoff * same}, zeros)

    def ranges(self, spans: Spans) -> Interval:
        return Interval(spans.low, spans.high)

    def at(self, points: Array) -> Array:
        return points.astype(np.float64)

    def holds(self, points: Array) -> Array:
        return np.asarray(np.isfinite(points).all(axis=1))

    def is_empty(self, spans: Spans) -> Array:
        return np.asarray(~spans.has_amounts.all(axis=1))

    def guesses(self, spans: Spans, slopes: Array, inner: Array) -> list[Array]:
        return [np.where(slopes > 0, spans.high, spans.low), self.lattice.nearest(inner)]

    def clipped(self, spans: Spans, kept: Interval) -> Spans:
        return Spans(self.lattice.up(kept.low), self.lattice.down(kept.high), spans.held)

    def scores(self, spans: Spans, blame: Array, reach: Array) -> Array:
        return np.where(spans.low < spans.high, np.nan_to_num(blame), 0)

    def halves(self, spans: Spans, places: Array, wanted: Spans) -> tuple[Spans, Spans]:
        left, right, at = spans.copy(), spans.copy(), (np.arange(len(places)), places)
        middle = self.lattice.down(spans.low[at] / 2 + spans.high[at] / 2)
        left.high[at] = np.minimum(middle, self.lattice.before(spans.high[at]))
        right.low[at] = self.lattice.after(left.high[at])
        return left, right
