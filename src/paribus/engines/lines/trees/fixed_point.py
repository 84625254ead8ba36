"""A forest for the kernels that send sets down its trees, and add up leaves as integers."""

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.engines.kernel import bit, inline_kernel, ix, kernel, take_bit
from paribus.engines.lanes import load
from paribus.engines.lines.trees.masks import unit_for
from paribus.engines.lines.trees.ranked import RankedForest, ranked
from paribus.engines.lines.trees.ranking import slots_of
from paribus.ir.forest import Forest


class FixedPointForest:
    """A forest on its own inputs, of which it tests those in `forest.held`.

    A leaf is worth its line of `amounts` times the `unit`.
    """

    def __init__(self, forest: Forest) -> None:
        self.forest: RankedForest = ranked(forest, 0)
        sizes = np.abs(forest.nodes.value).max(axis=1) * (forest.nodes.feature < 0)
        self.unit = unit_for(self.forest.leaves, len(forest.roots) * sizes.max())
        if not self.unit:
            raise NotExactError("its leaves differ too much in size")
        self.amounts = np.rint(self.forest.leaves / self.unit).astype(np.int64)

    def nodes_of(self, inputs: list[int]) -> Array:
        return np.flatnonzero(np.isin(self.forest.held, inputs)[self.forest.nodes[:, 0] >> 1])

    def sides(self, nodes: Array, tested: Array) -> Array:
        """For each of these nodes, one bit for each row that goes right."""
        return _sides(self.forest.nodes[nodes], self.forest.routes, slot_lines(self.forest, tested))


def slot_lines(forest: RankedForest, tested: Array) -> Array:
    """A line for each slot, in whole words of rows, from the rows' values in its columns."""
    columns = np.zeros((tested.shape[1], len(tested) + 63 & ~63))
    columns[:, : len(tested)] = tested.T
    slots = slots_of(forest.cuts, forest.offsets, forest.codes, columns, 2 * len(columns))
    return np.ascontiguousarray(slots.T)


@inline_kernel
def going_right(
    slot: int, rank: int, routes: Array, slots: Array, first: int, rows: np.uint64
) -> np.uint64:
    """Those of a word's rows that go right."""
    if rank >= 0:
        return np.uint64(rows & ~(load(slots, slot * slots.shape[1] + first, 64) < rank))
    right = np.uint64(0)
    while rows:
        at, rows = take_bit(rows)
        right |= bit(routes[ix(slots[ix(slot), ix(first + at)] - rank)], at)
    return right


@kernel
def _sides(nodes: Array, routes: Array, slots: Array) -> Array:
    sides = np.empty((len(nodes), slots.shape[1] // 64), np.uint64)
    for at in range(len(nodes)):
        for word in range(sides.shape[1]):
            slot, rank = nodes[at, 0], nodes[at, 1]
            sides[at, word] = going_right(slot, rank, routes, slots, 64 * word, ~np.uint64(0))
    return sides
