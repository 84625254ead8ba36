"""What the bounder needs to know of the inputs: those of a table, or the pixels of an image."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.members import FedNetwork
from paribus.engines.regions.networks.circuit import Linear
from paribus.engines.regions.networks.inputs import ENCODING_WORK, Variables
from paribus.engines.regions.networks.spans import Geometry, Spans
from paribus.engines.regions.networks.units import Interval
from paribus.engines.regions.region import Region

_PLACE_WORK, _FORMULA_WORK = 6e4, 1e6
"""What a step costs for each place, and for each formula."""
_FLAG_SHARE = 0.5
"""Each flag is blamed as if it varied on its own, but only one of a place's is ever set."""


class Frame(Protocol):
    """`flags` is as a `Circuit` takes it. A step of a search costs `work` here."""

    flags: Array
    work: float

    @property
    def root(self) -> Spans: ...

    def around(self, own: Array, low: Array, high: Array) -> Spans:
        """See `RowBounder.around`."""

    def inputs(self, fed: FedNetwork, side: int, roundoff: float) -> Linear:
        """Those of a network, from the variables."""

    def ranges(self, spans: Spans) -> Interval:
        """Of the variables."""

    def at(self, points: Array) -> Array:
        """The variables."""

    def holds(self, points: Array) -> Array: ...

    def is_empty(self, spans: Spans) -> Array: ...

    def guesses(self, spans: Spans, slopes: Array, inner: Array) -> list[Array]:
        """Points of each box that may be high: first where a plane with these slopes is, and also
        at or near the variables `inner`."""

    def clipped(self, spans: Spans, kept: Interval) -> Spans:
        """To these ranges of the variables."""

    def scores(self, spans: Spans, blame: Array, reach: Array) -> Array:
        """For halving each place, from the looseness that is blamed on each variable, and how far
        each moves the bound's plane. It is 0 where halving is of no use."""

    def halves(self, spans: Spans, places: Array, wanted: Spans) -> tuple[Spans, Spans]:
        """See `Geometry.halves`."""


class TableFrame:
    def __init__(self, region: Region, networks: Sequence[FedNetwork]) -> None:
        self.region, self.geometry = region, Geometry(region)
        self.variables = variables = Variables(self.geometry, networks)
        self.flags, self.work = variables.starts, _PLACE_WORK * len(region.own)
        self.work += _FORMULA_WORK * len(region.formulas)
        self.work += 2 * ENCODING_WORK * len({each.fed for each in variables.curves})
        self._is_indirect = variables.places @ region.is_derived > 0
        self._is_indirect[len(region.own) : variables.starts[0]] = True

    @property
    def root(self) -> Spans:
        return self.geometry.root

    def around(self, own: Array, low: Array, high: Array) -> Spans:
        return self.geometry.around(own, low, high)

    def inputs(self, fed: FedNetwork, side: int, roundoff: float) -> Linear:
        return self.variables.inputs(fed, self.region.sides[side], roundoff)

    def ranges(self, spans: Spans) -> Interval:
        return self.variables.ranges(spans)

    def at(self, points: Array) -> Array:
        return self.variables.at(points)

    def holds(self, points: Array) -> Array:
        return self.region.holds(points)

    def is_empty(self, spans: Spans) -> Array:
        return self.geometry.is_empty(spans)

    def guesses(self, spans: Spans, slopes: Array, inner: Array) -> list[Array]:
        corners, liking = self.variables.corners(spans, slopes)
        inner = np.nan_to_num(inner[:, : corners.shape[1]]) + self.geometry.centres
        amounts = corners, inner, self.geometry.middles(spans)
        return [self.geometry.points(spans, each, liking) for each in amounts]

    def clipped(self, spans: Spans, kept: Interval) -> Spans:
        return self.geometry.narrowed(self.variables.clipped(spans, kept))

    def scores(self, spans: Spans, blame: Array, reach: Array) -> Array:
        """A curve or a formula is taken to vary on its own, so all its reach is looseness."""
        blame[:, self.flags[0] :] *= _FLAG_SHARE
        looseness = np.nan_to_num(blame + np.where(self._is_indirect, reach / 2, 0), nan=np.inf)
        return self.geometry.scores(spans, looseness.clip(0, 1e300) @ self.variables.places)

    def halves(self, spans: Spans, places: Array, wanted: Spans) -> tuple[Spans, Spans]:
        left, right = self.geometry.halves(spans, places, wanted)
        return self.geometry.narrowed(left), self.geometry.narrowed(right)
