"""The sums of trees that bound a mix of raw scores, or its change from one side to the other.

A term of a linear model counts as one more tree, whose leaves hold the most that it adds in each
cell.
"""

from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.cells import unpacked
from paribus.engines.regions.domains import Pairs, Region
from paribus.engines.regions.leaves import Leaves
from paribus.engines.regions.members import Term
from paribus.engines.regions.pairing import difference, overlaid, reordered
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
    ordered = [at for at in pairs.moved if pairs.direction(at)]
    spans = np.array([[_spans(pairs, leaves, at)] * 2 for at in ordered])
    reach = np.array([pairs.reach if at == pairs.moving else np.inf for at in ordered], np.float64)
    spans = spans.reshape(len(ordered), 2, len(leaves.value), 3).astype(np.float64)
    return overlaid(leaves, reordered(leaves, pairs.sides[1]), spans, reach)


def _spans(pairs: Pairs, leaves: Leaves, at: int) -> Array:
    """Each leaf's ends in a coordinate that moves in order, as `overlaid` takes them."""
    own, tests = pairs.space.coordinates[at], np.flatnonzero(leaves.coordinate == at)
    held = unpacked(leaves.mask[tests], len(own) - own.runs)
    if own.runs:
        first, last = leaves.first[tests], leaves.last[tests]
        found = own.low.take(first, mode="clip"), own.high.take(last, mode="clip")
        ends = np.where(first <= last, found, np.nan)
    else:
        ranks = np.where(held, pairs.ranks(own.low), np.nan)
        ends = np.array([np.fmin.reduce(ranks, axis=1), np.fmax.reduce(ranks, axis=1)])
    is_derived = own.expression is not None
    spans = np.tile([-np.inf, np.inf, is_derived], (len(leaves.value), 1))
    ends = ends if pairs.direction(at) > 0 else -ends[::-1]
    spans[leaves.leaf[tests]] = np.column_stack([*ends, held.any(axis=1) & is_derived])
    return spans


def _moved_term(pairs: Pairs, term: Term, mix: Mix) -> Leaves:
    at, own = term.coordinate, pairs.space.coordinates[term.coordinate]
    low, high = term.ends(mix.weights)
    leaves, cells = _paired(pairs, _by_cell(pairs.space, at, low))
    value, direction = high[cells[:, 1]] - low[cells[:, 0]], pairs.direction(at)
    if direction and own.runs:
        weights = direction * (term.weights @ mix.weights)
        within = np.maximum((term.at_high - term.at_low) * weights, 0).sum(axis=1)
        value = np.where(cells[:, 0] == cells[:, 1], within[cells[:, 0]], value)
        width = own.high[own.runs - 1] - own.low[0]
        if term.is_straight and width > 0:
            whole = max(float((term.at_high[own.runs - 1] - term.at_low[0]) @ weights), 0)
            share = min(1, pairs.reach / width) if at == pairs.moving else 1
            value = np.minimum(value, whole * share)
    return leaves._replace(value=value)
