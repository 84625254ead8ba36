"""The sums of trees that bound a mix of raw scores, or its change from one side to the other.

A term of a linear model counts as one more tree, whose leaves hold the most that it adds in each
cell.
"""

from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.cells import unpacked
from paribus.engines.regions.leaves import Leaves
from paribus.engines.regions.members import Term
from paribus.engines.regions.pairing import LeafSpans, difference, overlaid, reordered
from paribus.engines.regions.region import Pairs, Region
from paribus.engines.regions.space import Additive, Space


class Mix(NamedTuple):
    """Weights for the raw scores of a model, at one of the region's sides."""

    model: Additive
    side: int
    weights: Array

    @property
    def base(self) -> float:
        return float(self.model.base @ self.weights)

    @property
    def leaves(self) -> Leaves:
        return self.model.leaves.weighted(self.weights)

    def negated(self) -> "Mix":
        return self._replace(weights=-self.weights)


def _by_cell(space: Space, at: int, value: Array) -> Leaves:
    return Leaves.by_cell(at, space.coordinates[at], value, space.words)


def level(region: Region, mix: Mix) -> Leaves:
    """At least the mix, without its base."""
    terms = [
        _by_cell(region.space, each.coordinate, each.ends(mix.weights)[1])
        for each in mix.model.terms
    ]
    leaves = Leaves.joined([mix.leaves, *terms])
    return reordered(leaves, region.sides[mix.side]) if mix.side else leaves


def change(region: Region, old: Mix, new: Mix) -> Leaves:
    """At least `new - old`, without their bases."""
    if not isinstance(region, Pairs):
        return Leaves.joined([difference(old.leaves, new.leaves), *_terms(region.space, old, new)])
    mix = new if new.side else new.negated()
    terms = [
        _moved_term(region, each, mix)
        for each in mix.model.terms
        if each.coordinate in region.moved
    ]
    leaves = mix.leaves
    trees = np.unique(leaves.tree[leaves.leaf[np.isin(leaves.coordinate, region.moved)]])
    return Leaves.joined([_paired(region, leaves.of_trees(trees))[0], *terms])


def _terms(space: Space, old: Mix, new: Mix) -> list[Leaves]:
    """Straight terms add up to a straight one, which is greatest at one end of each cell."""
    ends: dict[int, Array] = {}
    for mix in (old.negated(), new):
        for term in mix.model.terms:
            own = np.array([term.at_low, term.at_high]) @ (term.weights @ mix.weights)
            own = own if term.is_straight else np.array([term.ends(mix.weights)[1]] * 2)
            ends[term.coordinate] = ends.get(term.coordinate, 0) + own
    return [_by_cell(space, at, each.max(axis=0)) for at, each in ends.items()]


def _paired(pairs: Pairs, leaves: Leaves) -> tuple[Leaves, Array]:
    found = [_spans(pairs, leaves, at) for at in pairs.moved if pairs.is_bound(at)]
    spans = LeafSpans(*map(np.array, zip(*found, strict=True))) if found else LeafSpans.none()
    return overlaid(leaves, reordered(leaves, pairs.sides[1]), spans)


def _spans(pairs: Pairs, leaves: Leaves, at: int) -> tuple[Array, Array, Array]:
    """The fields of `LeafSpans` for a coordinate. One that can only shrink counts downwards."""
    own, tests = pairs.space.coordinates[at], np.flatnonzero(leaves.coordinate == at)
    held = unpacked(leaves.mask[tests], len(own) - own.runs)
    low, high = np.tile([[-np.inf], [np.inf]], len(leaves.value))
    stays = np.full(len(leaves.value), pairs.stuck(at).any())
    stays[leaves.leaf[tests]] = (held & pairs.stuck(at)).any(axis=1)
    if own.runs:
        first, last = leaves.first[tests], leaves.last[tests]
        found = own.low.take(first, mode="clip"), own.high.take(last, mode="clip")
        ends = np.where(first <= last, found, np.nan)
    else:
        ranks = np.where(held, pairs.ranks(at, own.low), np.nan)
        ends = np.array([np.fmin.reduce(ranks, axis=1), np.fmax.reduce(ranks, axis=1)])
    low[leaves.leaf[tests]], high[leaves.leaf[tests]] = ends
    direction = pairs.direction(at)
    if direction < 0:
        low, high = -high, -low
    ahead = pairs.furthest(at, high, 1)
    return (
        np.array([low, low]),
        np.array([ahead, high if direction else ahead]),
        np.array([stays] * 2),
    )


def _moved_term(pairs: Pairs, term: Term, mix: Mix) -> Leaves:
    """The most that a term gains on the way from any one cell to any other."""
    at, own = term.coordinate, pairs.space.coordinates[term.coordinate]
    low, high = term.ends(mix.weights)
    leaves, cells = _paired(pairs, _by_cell(pairs.space, at, low))
    value, direction = high[cells[:, 1]] - low[cells[:, 0]], pairs.direction(at)
    if direction and own.runs:
        weights = direction * (term.weights @ mix.weights)
        within = np.maximum((term.at_high - term.at_low) * weights, 0).sum(axis=1)
        value = np.where(cells[:, 0] == cells[:, 1], within[cells[:, 0]], value)
        half_width = own.high[own.runs - 1] / 2 - own.low[0] / 2  # The whole may overflow.
        if term.is_straight and half_width > 0:
            whole = max(float((term.at_high[own.runs - 1] - term.at_low[0]) @ weights), 0)
            reach = pairs.moves[at].reach if at in pairs.moves else np.inf
            share = 1 if own.axis.lattice.listed else min(1, reach / 2 / half_width)
            value = np.minimum(value, whole * share)
    return leaves._replace(value=value)
