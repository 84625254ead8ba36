"""The kernel that gives a forest's scores for many mixtures of one row with each of some others.

A coalition is the set of columns that are taken from the row. Up to 1,024 coalitions go down a tree
as one line of bits, which splits only at a node where the two rows part.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import inline_kernel, ix, kernel
from paribus.engines.lanes import aligned, load, store, where
from paribus.engines.lines.trees.fixed_point import FixedPointForest

_WORDS = 16
"""Of one set of coalitions, which then fills two of the widest registers."""
COALITIONS = 64 * _WORDS
_LEAVES = 128
"""So many are added at once, while the sums stay in registers."""


def mixed_scores(
    trees: FixedPointForest, own: Array, others: Array, columns: Array, present: Array
) -> Array:
    """Of shape (coalitions, others, scores), for no more than `COALITIONS`.

    `own` tells at which nodes the row goes right, and `others` has such a line for each other row.
    `columns` holds each node's column, and `present` each coalition's.
    """
    forest, padded = trees.forest, np.zeros((present.shape[1] + 1, COALITIONS), bool)
    padded[:-1, : len(present)], padded[-1, : len(present)] = present.T, True
    members = np.packbits(padded, axis=1, bitorder="little").view(np.uint64)
    sums = np.zeros((len(others), len(forest.base), len(present) + 63 & ~63), np.int64)
    arrays = forest.nodes, forest.roots, trees.amounts, forest.leaf_columns
    sets = aligned((_LEAVES + len(members)) * _WORDS, np.uint64)
    _add_up(*arrays, own, others, columns, members, sets, sums)
    return np.asarray(forest.base + trees.unit * np.moveaxis(sums, 2, 0)[: len(present)])


@kernel
def _add_up(
    nodes: Array,
    roots: Array,
    amounts: Array,
    leaf_columns: Array,
    own: Array,
    others: Array,
    columns: Array,
    members: Array,
    sets: Array,
    sums: Array,
) -> None:
    """`members` has the coalitions that hold each column, and then all of them.

    `sets` has those that have reached some leaves, and then those that wait at a node. Each column
    splits a set once at most, so no more are waiting than there are columns.
    """
    waiting, reached = np.empty(len(members), np.int64), np.empty(_LEAVES, np.int64)
    for other in range(len(others)):
        sides, count = others[other], 0
        for root in roots:
            node, top, line = np.int64(root), 0, load(members, members.size - _WORDS, _WORDS)
            while True:
                while node >= 0:
                    at = ix(node)
                    node = nodes[at, ix(2 + sides[at])]
                    if own[at] != sides[at]:
                        holding = line & load(members, columns[at] * _WORDS, _WORDS)
                        if holding != 0:
                            store(sets, (_LEAVES + top) * _WORDS, line ^ holding)
                            waiting[ix(top)], top = node, top + ((line != holding) > 0)
                            node, line = nodes[at, ix(2 + own[at])], holding
                if count == _LEAVES or (count and leaf_columns[~node] != leaf_columns[reached[0]]):
                    _add(sets, reached, count, amounts, leaf_columns, sums, other)
                    count = 0
                store(sets, count * _WORDS, line)
                reached[count], count = ~node, count + 1
                if not top:
                    break
                top -= 1
                node, line = waiting[ix(top)], load(sets, (_LEAVES + top) * _WORDS, _WORDS)
        if count:
            _add(sets, reached, count, amounts, leaf_columns, sums, other)


@inline_kernel
def _add(
    sets: Array,
    leaves: Array,
    count: int,
    amounts: Array,
    leaf_columns: Array,
    sums: Array,
    other: int,
) -> None:
    """For leaves that all add to the same scores."""
    for k in range(amounts.shape[1]):
        first = (other * sums.shape[1] + leaf_columns[leaves[0]] + k) * sums.shape[2]
        for word in range(sums.shape[2] // 64):
            own = load(sums, first + 64 * word, 64)
            for at in range(count):
                own = where(sets[ix(at * _WORDS + word)], own + amounts[ix(leaves[at]), k], own)
            store(sums, first + 64 * word, own)
