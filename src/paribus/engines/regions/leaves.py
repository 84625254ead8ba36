"""The leaves of trees as boxes of cells, in flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, ragged_range, starts_of
from paribus.core.errors import NotExactError
from paribus.engines.kernel import kernel
from paribus.engines.regions.cells import Boxes, Coordinate, packed, stretches
from paribus.ir.forest import LEAF, Forest

MOST_CONDITIONS = 30_000_000
"""With one word to a mask, they take 600 MB."""


class Leaves(NamedTuple):
    """Tree t has the leaves from `trees[t]` up to `trees[t + 1]`. They are disjoint, none is empty,
    and together they cover every point.

    Leaf l adds `value[l]` (a number, or one for each raw column) where its conditions hold. Those
    lie from `starts[l]` up to `starts[l + 1]`, at most one for each coordinate and in their order.
    Condition k holds for the runs `first[k]` to `last[k]` of `coordinate[k]` (none if the first is
    greater), and for the singles in `mask[k]`, where bit i stands for the cell `runs + i`.
    """

    trees: Array
    starts: Array
    coordinate: Array
    first: Array
    last: Array
    mask: Array
    value: Array

    @property
    def tree(self) -> Array:
        """The tree of each leaf."""
        return np.repeat(np.arange(len(self.trees) - 1), np.diff(self.trees))

    @property
    def leaf(self) -> Array:
        """The leaf of each condition."""
        return np.repeat(np.arange(len(self.value)), np.diff(self.starts))

    def take(self, leaves: Array, trees: Array) -> "Leaves":
        """These leaves, divided into trees anew."""
        sizes = np.diff(self.starts)[leaves]
        starts = starts_of(sizes)
        kept = np.repeat(self.starts[leaves] - starts[:-1], sizes) + np.arange(starts[-1])
        conditions = self.coordinate[kept], self.first[kept], self.last[kept], self.mask[kept]
        return Leaves(trees, starts, *conditions, self.value[leaves])

    def of_trees(self, trees: Array) -> "Leaves":
        sizes = np.diff(self.trees)[trees]
        owner, place = ragged_range(sizes)
        return self.take(self.trees[trees][owner] + place, starts_of(sizes))

    def weighted(self, weights: Array) -> "Leaves":
        """With one number for each leaf, and without the trees that then add nothing."""
        value = self.value @ weights
        adds = np.bincount(self.tree, value != 0, len(self.trees) - 1) > 0
        leaves = self._replace(value=value)
        return leaves if adds.all() else leaves.of_trees(np.flatnonzero(adds))

    @classmethod
    def joined(cls, parts: Sequence["Leaves"]) -> "Leaves":
        if len(parts) == 1:
            return parts[0]
        fields = list(zip(*parts, strict=True))
        offsets = (starts_of(np.concatenate(list(map(np.diff, each)))) for each in fields[:2])
        return cls(*offsets, *map(np.concatenate, fields[2:]))

    @classmethod
    def none(cls, words: int, *width: int) -> "Leaves":
        zero, empty = np.zeros(1, np.int64), np.zeros(0, np.int32)
        masks = np.zeros((0, words), np.uint64)
        return cls(zero, zero, empty, empty, empty, masks, np.zeros((0, *width)))

    @classmethod
    def by_cell(cls, at: int, coordinate: Coordinate, value: Array, words: int) -> "Leaves":
        """One tree, with a leaf for each cell of one coordinate."""
        cells, runs = np.arange(len(coordinate), dtype=np.int32), coordinate.runs
        return cls(
            np.array([0, len(cells)]),
            np.arange(len(cells) + 1),
            np.full(len(cells), at, np.int32),
            np.where(cells < runs, cells, 0).astype(np.int32),
            np.where(cells < runs, cells, -1).astype(np.int32),
            packed(cells[:, None] == cells[runs:], words),
            value,
        )


class _Edges(NamedTuple):
    """The cells that lead from a node to a child. A test that is no plain cut has several edges."""

    node: Array
    child: Array
    first: Array
    last: Array
    mask: Array


def leaves_of(
    forest: Forest,
    inputs: dict[int, tuple[int, Array]],
    coordinates: Sequence[Coordinate],
    everything: Boxes,
) -> Leaves:
    """`inputs` gives for each tested input its coordinate, and its value in each cell of that."""
    nodes, words = forest.nodes, everything.mask.shape[2]
    tested, none = np.full(len(nodes.feature), LEAF, np.int32), np.zeros(0, np.int64)
    parts = [_Edges(none, none, none, none, np.zeros((0, words), np.uint64))]
    for source, (at, values) in inputs.items():
        own = np.flatnonzero(nodes.feature == source)
        tested[own] = at
        parts += _edges(forest, own, values, coordinates[at].runs, words)
    edges = _Edges(*map(np.concatenate, zip(*parts, strict=True)))
    edges = _Edges(*(each[np.argsort(edges.node, kind="stable")] for each in edges))
    offsets = np.searchsorted(edges.node, np.arange(len(tested) + 1))
    room = 8 * len(tested)
    while room * (1 + words) < 4 * MOST_CONDITIONS:
        low, high, bits = (each[0].copy() for each in everything)
        arrays = forest.roots, tested, offsets, *edges[1:], low, high, bits
        fits, trees, ends, *found = _paths(*arrays, room)
        if fits:
            leaves = Leaves._make([trees, *(each.copy() for each in found), nodes.value[ends]])
            return leaves._replace(value=_in_columns(forest, leaves))
        room *= 4
    raise NotExactError("the trees have too many leaves to be searched as a whole")


def _in_columns(forest: Forest, leaves: Leaves) -> Array:
    value = np.zeros((len(leaves.value), len(forest.base)))
    columns = forest.columns[leaves.tree, None] + np.arange(leaves.value.shape[1])
    np.put_along_axis(value, columns, leaves.value, axis=1)
    return value


def _edges(forest: Forest, own: Array, values: Array, runs: int, words: int) -> list[_Edges]:
    nodes, steps = forest.nodes, np.diff(values[:runs])
    singles = _goes_left(forest, own, values[runs:])
    sides = (nodes.left[own], packed(singles, words)), (nodes.right[own], packed(~singles, words))
    rising, falling = (steps >= 0).all(), (steps <= 0).all()
    has_sets = runs and not nodes.sets.keys().isdisjoint(own.tolist())
    if has_sets or np.isnan(values[:runs]).any() or not (rising or falling):
        left = _goes_left(forest, own, values[:runs])
        return [_unions(own, *sides[0], left), _unions(own, *sides[1], ~left)]
    below = np.searchsorted(values[:runs] if rising else values[:runs][::-1], nodes.threshold[own])
    cut = below if rising else runs - below
    ranges = [(0 * cut, cut - 1), (cut, 0 * cut + runs - 1)][:: 1 if rising else -1]
    return [
        _Edges(own, child, *ends, mask) for (child, mask), ends in zip(sides, ranges, strict=True)
    ]


def _unions(own: Array, child: Array, mask: Array, taken: Array) -> _Edges:
    """An edge for each stretch of runs that takes this side. The singles go with the first."""
    ranges = [stretches(each) if each.any() else np.array([[0, -1]]) for each in taken]
    which, place = ragged_range(np.array(list(map(len, ranges))))
    first, last = np.concatenate(ranges).T
    return _Edges(own[which], child[which], first, last, mask[which] * (place == 0)[:, None])


def _goes_left(forest: Forest, own: Array, values: Array) -> Array:
    nodes = forest.nodes
    left = values < nodes.threshold[own, None]
    listed = [
        at for at, node in enumerate(own.tolist() if nodes.sets else ()) if node in nodes.sets
    ]
    if listed:
        sets = [nodes.sets[own[at]] for at in listed]
        left[listed] = False
        holds = np.concatenate(sets)[:, None] == np.trunc(values)
        np.logical_or.at(left, np.repeat(listed, list(map(len, sets))), holds)
    return np.where(np.isnan(values), nodes.missing_left[own, None], left)


@kernel
def _paths(
    roots: Array,
    tested: Array,
    offsets: Array,
    child: Array,
    first: Array,
    last: Array,
    mask: Array,
    low: Array,
    high: Array,
    bits: Array,
    room: int,
) -> tuple[bool, Array, Array, Array, Array, Array, Array, Array]:
    """Walk down every path that some cell takes, and write out the box at its end.

    `low`, `high` and `bits` are the present box. At each depth, `node` and `edge` say where the
    walk is, and the `kept` arrays hold the tested coordinate as it was on arrival. Returns whether
    `room` conditions were enough, each leaf's node, and the arrays of `Leaves`.
    """
    words, deepest = bits.shape[1], len(tested) + 1
    trees, ends = np.zeros(len(roots) + 1, np.int64), np.empty(room, np.int64)
    starts, out_mask = np.zeros(room + 1, np.int64), np.empty((room, words), np.uint64)
    out = np.empty((3, room), np.int32)
    node, edge = np.empty(deepest, np.int64), np.empty(deepest, np.int64)
    kept, kept_bits = np.empty((deepest, 2), np.int32), np.empty((deepest, words), np.uint64)
    tests, leaves, count = np.zeros(len(low), np.int64), 0, 0
    for tree in range(len(roots)):
        depth, node[0], edge[0] = 0, roots[tree], -1
        while depth >= 0 and count + len(low) < room and leaves < room:
            at, c = node[depth], tested[node[depth]]
            if c == LEAF:
                for each in range(len(low)):
                    if tests[each]:
                        out[0, count], out[1, count], out[2, count] = each, low[each], high[each]
                        for word in range(words):
                            out_mask[count, word] = bits[each, word]
                        count += 1
                ends[leaves], starts[leaves + 1] = at, count
                leaves, depth = leaves + 1, depth - 1
                continue
            if edge[depth] < 0:
                edge[depth], kept[depth, 0], kept[depth, 1] = offsets[at], low[c], high[c]
                tests[c] += 1
                for word in range(words):
                    kept_bits[depth, word] = bits[c, word]
            e, low[c], high[c] = edge[depth], kept[depth, 0], kept[depth, 1]
            if e == offsets[at + 1]:
                for word in range(words):
                    bits[c, word] = kept_bits[depth, word]
                tests[c] -= 1
                depth -= 1
                continue
            edge[depth], low[c], high[c] = e + 1, max(low[c], first[e]), min(high[c], last[e])
            alive = low[c] <= high[c]
            for word in range(words):
                bits[c, word] = kept_bits[depth, word] & mask[e, word]
                alive |= bits[c, word] != 0
            if alive:
                depth += 1
                node[depth], edge[depth] = child[e], -1
        trees[tree + 1] = leaves
        if depth >= 0:
            break
    fits = depth < 0
    conditions = out[0, :count], out[1, :count], out[2, :count], out_mask[:count]
    return (fits, trees, ends[:leaves], starts[: leaves + 1], *conditions)
