"""The change from one copy of a network to another, in which whatever they share cancels.

Between the two, each unit has the slope of some chord of its function. So the change is a sum of
gradients, taken with ranges of slopes, times what differs: the variables that move, or the weights.
Where no weight differs, or all have one sign, the first box already shows that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.intervals import sloped
from paribus.engines.regions.networks import units
from paribus.engines.regions.networks.circuit import Circuit, Linear, Matrix, dense
from paribus.engines.regions.networks.enclosure import BoxEnclosure
from paribus.engines.regions.networks.inputs import Variables
from paribus.engines.regions.networks.spans import Spans
from paribus.engines.regions.networks.units import ERROR, Interval
from paribus.engines.regions.region import Pairs

_MOST_FLAGS = 64
"""Up to so many, each change from one flag to another is bounded on its own."""


class Copy(NamedTuple):
    """One model at one side: its `nodes` in a circuit, and what they add to its raw scores."""

    nodes: range
    raw: Linear


class Gradient(NamedTuple):
    """Its range at each linear function on the way, by node: the last has the number -1."""

    at_sums: dict[int, Interval]
    at_variables: Interval


def _through(gradient: Interval, signed: tuple[Matrix, Matrix]) -> Interval:
    (low, high), (plus, minus) = gradient, signed
    return Interval(low @ plus + high @ minus, high @ plus + low @ minus)


@dataclass(frozen=True, eq=False)
class Twins:
    """Two copies with the same layers. `heads` are the old and the new one's last sum."""

    circuit: Circuit
    old: Copy
    new: Copy
    heads: tuple[Linear, Linear]

    @cached_property
    def linears(self) -> dict[int, tuple[Linear, Linear]]:
        """The old and the new one, by the new one's node."""
        layers, nodes = self.circuit.layers, zip(self.old.nodes, self.new.nodes, strict=True)
        return {-1: self.heads} | {b: (layers[a - 1].sums, layers[b - 1].sums) for a, b in nodes}

    def in_old(self, node: int) -> int:
        return node and node - self.new.nodes.start + self.old.nodes.start

    @property
    def are_alike(self) -> bool:
        if len(self.old.nodes) != len(self.new.nodes):
            return False
        for node in self.new.nodes:
            old, new = self.circuit.layers[self.in_old(node) - 1], self.circuit.layers[node - 1]
            settings = [(type(e.function), getattr(e.function, "__dict__", {})) for e in (old, new)]
            if not np.array_equal(old.leak, new.leak) or repr(settings[0]) != repr(settings[1]):
                return False
        pairs = self.linears.values()
        return all(set(old.weights) == set(map(self.in_old, new.weights)) for old, new in pairs)

    def gradient(self, enclosure: BoxEnclosure) -> Gradient:
        """Of the new copy."""
        ones, zeros = np.ones((len(enclosure.radii[0]), 1)), np.zeros(enclosure.radii[0].shape)
        at_sums, owed = {-1: Interval(ones, ones)}, {0: Interval(zeros, zeros)}
        for node in (-1, *reversed(self.new.nodes)):
            if node in owed:
                both = enclosure.sums[node - 1].hull(enclosure.sums[self.in_old(node) - 1])
                at_sums[node] = owed[node].times(units.slopes(self.circuit.layers[node - 1], both))
            for source, signed in self.linears[node][1].signed.items() if node in at_sums else ():
                share = _through(at_sums[node], signed)
                owed[source] = owed[source].plus(share) if source in owed else share
        return Gradient(at_sums, owed[0])

    def rounding(self, enclosure: BoxEnclosure, gradient: Gradient) -> Array:
        """How far both copies together may be off."""
        total = enclosure.error(self.heads[0])[:, 0] + enclosure.error(self.heads[1])[:, 0]
        for node, own in gradient.at_sums.items():
            if node > 0:
                errors = sum(enclosure.lines[e - 1][:, ERROR] for e in (node, self.in_old(node)))
                total += (own.size * errors).sum(axis=1)
        return np.asarray(np.fmin(total, np.inf))

    @cached_property
    def _differences(self) -> dict[int, Linear]:
        """What each new linear function adds to the old one, at the old copy's nodes."""
        found = {}
        for node, (old, new) in self.linears.items():
            weights = {self.in_old(at): each for at, each in new.weights.items()}
            weights = {at: each - old.weights[at] for at, each in weights.items()}
            weights = {at: each for at, each in weights.items() if abs(each).sum()}
            found[node] = Linear(weights, new.bias - old.bias, {}, 0 * new.bias)
        return found

    def by_weights(self, enclosure: BoxEnclosure, gradient: Gradient) -> Array:
        """The most that the new copy exceeds the old one, at the same variables."""
        total = np.zeros(len(enclosure.radii[0]))
        for node, own in gradient.at_sums.items():
            total += own.times(enclosure.interval(self._differences[node])).high.sum(axis=1)
        return total


class PairGain:
    """The most that a model gains from the input at one side of some pairs to that at the other."""

    def __init__(self, variables: Variables, region: Pairs, twins: Twins, side: int) -> None:
        """The new copy is at that `side`."""
        self.variables, self.region, self.twins = variables, region, twins
        self.way = 1 if side else -1
        self.places = {at: region.places(at)[:: self.way] for at in region.moved}
        self.swaps = {at: self._swaps(at) for at in region.moved if at in variables.flags}

    def __call__(self, spans: Spans, ranges: Interval, gradient: Gradient) -> Array:
        slopes, steps = gradient.at_variables, {at: self._step(at, ranges) for at in self.places}
        total = self._by_curves(ranges, slopes)
        for at, swaps in self.swaps.items():
            total += self._by_flags(at, swaps, ranges, gradient)
        own = {at: slopes.take(np.s_[:, new]) for at, (_, new) in self.places.items()}
        gains = [own, *self._chained(spans, own)]
        each = [sum(gain.times(steps[at]).high for at, gain in one.items()) for one in gains]
        return np.asarray(total + np.fmin.reduce(np.array(each)))

    def _step(self, at: int, ranges: Interval) -> Interval:
        """How far an amount goes."""
        (old, new), move = self.places[at], self.region.moves.get(at)
        is_listed = self.region.coordinates[at].axis.lattice.listed
        reach = np.inf if move is None else move.within if is_listed else move.reach
        way = self.way * self.region.direction(at)
        return _step(ranges, old, new, way, reach)

    def _by_curves(self, ranges: Interval, slopes: Interval) -> Array:
        total, curves = np.zeros(len(ranges.low)), self.variables.curves
        for at, places in self.places.items():
            old, new = ([each for each in curves if each.place == place] for place in places)
            for first, second in zip(old, new, strict=True):
                trend = first.trend(self.region.coordinates[at].runs)
                way = self.way * self.region.direction(at) * trend
                step = _step(ranges, first.variables, second.variables, way, np.inf)
                total += slopes.take(np.s_[:, second.variables]).times(step).high.sum(axis=1)
        return total

    def _swaps(self, at: int) -> Array:
        """From which flag of a coordinate the pairs go to which."""
        region, own, flags = self.region, self.region.coordinates[at], self.variables.flags[at]
        same, way = np.eye(flags.stop - flags.start, dtype=bool), region.direction(at)
        if at not in region.moves:
            return same if way and not self.variables.is_listed[at] else np.ones_like(same)
        if not own.runs:
            ranks = region.ranks(at, own.low)
            allowed = (ranks[:, None] <= ranks) | (not way)
        else:
            allowed, x = same.copy(), own.low[: own.runs]
            if self.variables.is_listed[at]:
                least = x if way else region.furthest(at, x, -1)
                within = (least[:, None] <= x) & (x <= region.furthest(at, x, 1)[:, None])
                allowed[: own.runs, : own.runs] = within
        return np.asarray(same | (allowed if self.way > 0 else allowed.T))

    def _by_flags(self, at: int, swaps: Array, ranges: Interval, gradient: Gradient) -> Array:
        old, new = (self.variables.flags[place] for place in self.places[at])
        starts, ends = ranges.high[:, old] > 0, ranges.high[:, new] > 0
        if len(swaps) > _MOST_FLAGS:
            low, high = gradient.at_variables.take(np.s_[:, new])
            gain = np.where(ends, high, -np.inf).max(axis=1)
            gain -= np.where(starts, low, np.inf).min(axis=1)
            gain = np.where((starts | ends).sum(axis=1) == 1, 0, gain)
            return np.where(((starts @ swaps) & ends).any(axis=1), gain, -np.inf)
        first, second = np.nonzero(swaps)
        gains = np.zeros((len(starts), len(first)))
        for node, own in gradient.at_sums.items():
            if (weights := self.twins.linears[node][1].weights.get(0)) is not None:
                columns = dense(weights[:, new])
                steps = columns[:, second] - columns[:, first]
                gains += _through(own, (np.maximum(steps, 0), np.minimum(steps, 0))).high
        return np.asarray(np.where(starts[:, first] & ends[:, second], gains, -np.inf).max(axis=1))

    def _chained(self, spans: Spans, slopes: dict[int, Interval]) -> Sequence[dict[int, Interval]]:
        """The same slopes, with those of derived amounts put down to the amounts that move, so that
        they can cancel. They have no bound in a box where a formula is not smooth."""
        region, geometry, found = self.region, self.variables.geometry, dict(slopes)
        hull = spans.copy()
        for first, second in map(region.places, region.moves):
            hull.low[:, first] = spans.low[:, [first, second]].min(axis=1)
            hull.high[:, first] = spans.high[:, [first, second]].max(axis=1)
        ranges, counts = partial(geometry.range_in, hull, region.sides[0]), geometry.counts(spans)
        for at in region.moved[len(region.moves) :]:
            formula = region.coordinates[at].expression
            sources = list(region.moves.keys() & region.space.inputs(at))
            if formula is None or not all(region.coordinates[each].runs for each in sources):
                continue
            gain = found.pop(at)
            for source in sources:
                own = sloped(formula, region.coordinates[source].column, ranges)
                is_rough = own.broken | own.value.missing | (counts[:, source] > 0)
                ends = (np.where(is_rough, np.nan, each) for each in own.slope[:2])
                found[source] = found[source].plus(gain.times(units.known(*ends)))
        return [found] if len(found) < len(slopes) else []


def _step(
    ranges: Interval, old: int | slice, new: int | slice, way: Array | int, reach: float
) -> Interval:
    """From some variables to others, which are no lower if `way` is 1, and no higher if -1."""
    low, high = ranges.low[:, new] - ranges.high[:, old], ranges.high[:, new] - ranges.low[:, old]
    least, most = np.where(way > 0, 0, -reach), np.where(way < 0, 0, reach)
    return Interval(np.clip(low, least, most), np.clip(high, least, most))
