"""What the sloped terms of a linear model add over boxes with real ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.cells import Coordinate, unpacked
from paribus.engines.regions.members import Term
from paribus.engines.regions.near.boxes import NearBoxes
from paribus.engines.regions.points import on_chord
from paribus.engines.regions.region import Pairs, Region
from paribus.engines.regions.sums import Mix

Addend = Callable[[NearBoxes], Array]
"""The most that something adds to a sum, in each box."""


def is_sloped(term: Term) -> bool:
    """Any other term is constant in each cell, as a tree is."""
    return bool((term.at_low != term.at_high).any())


def without_slopes(mix: Mix) -> Mix:
    level = tuple(each for each in mix.model.terms if not is_sloped(each))
    return mix._replace(model=replace(mix.model, terms=level))


def addends(region: Region, mixes: Sequence[Mix]) -> list[Addend]:
    """All that `without_slopes` leaves out of one mix, or of the change from one to another."""
    if not mixes[1:]:
        side = region.sides[mixes[0].side]
        return [partial(each.most, side[each.at]) for each in _curves(region, mixes)]
    old, new = mixes
    if not isinstance(region, Pairs):
        return [partial(each.most, each.at) for each in _curves(region, [old.negated(), new])]
    curves = _curves(region, [new if new.side else new.negated()])
    return [partial(each.gain, region) for each in curves if each.at in region.moved]


@dataclass(frozen=True)
class _Curve:
    """A sum of `parts` of the coordinate `at`. Within a cell each is monotone, from `at_low` to
    `at_high`. A straight one needs no `parts`, since it lies on its chords."""

    at: int
    own: Coordinate
    at_low: Array
    at_high: Array
    parts: Callable[[Array], Array] | None

    @cached_property
    def negated(self) -> "_Curve":
        parts = self.parts
        return _Curve(
            self.at, self.own, -self.at_low, -self.at_high, parts and (lambda x: -parts(x))
        )

    def _at(self, x: Array, cells: Array) -> Array:
        low, high = self.own.low[cells], self.own.high[cells]
        if self.parts is None:
            return on_chord(x, low, high, self.at_low[cells], self.at_high[cells])
        values, places = np.unique(np.fmin(np.fmax(x, low), high), return_inverse=True)
        return np.asarray(self.parts(values)[places])

    def most(self, place: int, boxes: NearBoxes) -> Array:
        runs, first, last = self.own.runs, boxes.first[:, place], boxes.last[:, place]
        has_runs, tops = first <= last, np.maximum(self.at_low, self.at_high).sum(axis=1)
        first, last = first.clip(0, runs - 1), last.clip(0, runs - 1)
        start, end = self._at(boxes.low[:, place], first), self._at(boxes.high[:, place], last)
        most = np.maximum(start, end).sum(axis=1)
        if self.parts is not None:
            inner = (first[:, None] < np.arange(runs)) & (np.arange(runs) < last[:, None])
            cut = np.maximum([start, end], [self.at_high[first], self.at_low[last]]).sum(axis=2)
            across = np.maximum(cut.max(axis=0), np.where(inner, tops[:runs], -np.inf).max(axis=1))
            most = np.where(first < last, across, most)
        singles = np.where(unpacked(boxes.mask[:, place], len(tops) - runs), tops[runs:], -np.inf)
        of_singles = singles.max(axis=1, initial=-np.inf)
        return np.asarray(np.maximum(np.where(has_runs, most, -np.inf), of_singles))

    def gain(self, pairs: Pairs, boxes: NearBoxes) -> Array:
        """From the first input of a pair to the second."""
        (a, b), direction, runs = pairs.places(self.at), pairs.direction(self.at), self.own.runs
        gain = self.most(b, boxes) + self.negated.most(a, boxes)
        if direction:
            rises = (self if direction > 0 else self.negated)._rises
            first = np.minimum(boxes.first[:, a], boxes.first[:, b]).clip(0, runs - 1)
            last = np.maximum(boxes.last[:, a], boxes.last[:, b]).clip(0, runs - 1)
            gain = np.where(rises[2 * last + 1] > rises[2 * first], gain, np.minimum(gain, 0))
        if self.parts is None and self.at in pairs.moves:
            half_width = (
                self.own.high[runs - 1] / 2 - self.own.low[0] / 2
            )  # The whole may overflow.
            slope = abs(self.at_high[runs - 1, 0] / 2 - self.at_low[0, 0] / 2) / half_width
            gain = np.fmin(gain, slope * pairs.moves[self.at].reach)
        return gain

    @cached_property
    def _rises(self) -> Array:
        """For each end of a cell: how many cells before it may rise, and gaps between them."""
        low, high = self.at_low[: self.own.runs], self.at_high[: self.own.runs]
        rises = np.zeros(2 * len(low), bool)
        rises[1::2], rises[2::2] = (high > low).any(axis=1), (low[1:] - high[:-1]).sum(axis=1) > 0
        return rises.cumsum()


def _curves(region: Region, mixes: Sequence[Mix]) -> list[_Curve]:
    """Straight terms of one coordinate add up to one, in which two models can cancel."""
    curved, straight = [], dict[int, Array]()
    for mix in mixes:
        for term in filter(is_sloped, mix.model.terms):
            at, weights = term.coordinate, term.weights @ mix.weights
            ends = np.array([term.at_low, term.at_high]) * weights
            if term.is_straight:
                straight[at] = straight.get(at, 0) + ends.sum(axis=2, keepdims=True)
            elif weights.any():
                parts = partial(_weighted, term, weights)
                curved.append(_Curve(at, region.coordinates[at], ends[0], ends[1], parts))
    lines = (_Curve(at, region.coordinates[at], e[0], e[1], None) for at, e in straight.items())
    return [*curved, *lines]


def _weighted(term: Term, weights: Array, x: Array) -> Array:
    return np.asarray(term.inputs(x) * weights)
