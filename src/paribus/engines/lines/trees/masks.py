"""A forest of small trees as a program on sets of rows, for `sweeping` to run.

When a feature crosses a node's cut, the rows that reach the node leave a leaf on its left and
enter one on its right. Which leaves those are depends on the other features alone. So each node
gets a *passage*: a list of tests that first narrow a set of rows to those that reach the node, and
then split it among the leaves beneath. Set 0 is the one that a passage starts from, and its test k
puts the rows that go left into set 2k + 1 and the others into set 2k + 2.
"""

from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.engines.kernel import inner_kernel, kernel
from paribus.engines.lines.trees.ranked import RankedForest

_STEPS_PER_TREE = 8_000
"""Beyond this, following each row through the tree is faster than testing every node."""
_STEPS = 2**23
"""In all, which keeps a program within about 200 MB."""
_DEPTH = 64
"""The room in the compiler's stacks. Deeper trees are walked."""
_CUTS = 4_096
"""Of one column. Each has a line of scores for 512 rows, which must fit in the cache."""
_LEAF_SPREAD = 2**17
"""Sums are taken in 62-bit fixed point, which keeps 45 bits of the median leaf at this spread."""


class Program(NamedTuple):
    """The passages of each cut, and after them each whole tree, for the rows' own scores.

    A line of `starts` is the first test and the first gain of a cut or a tree, within which tests
    and sets are numbered on from one passage to the next. A line of `tests` is a set and two
    conditions, of which either sends a row right. Conditions are numbered: first each cut's, that
    the value is not below it; then one that nobody meets; then each column's, that it is missing.
    The rows of the set `gainers[g]` gain `gains[g]` times the `unit`.
    """

    starts: Array
    tests: Array
    gainers: Array
    gains: Array
    unit: float
    sets: int


def compiled(forest: RankedForest, moving: int) -> Program | None:
    """The program, if the forest has one score, no categories, and trees that are small enough."""
    room = min(_STEPS, _STEPS_PER_TREE * len(forest.roots))
    plain = len(forest.base) == 1 and not forest.codes.any() and forest.leaves.any()
    if not plain or 8 * len(forest.nodes) > room or np.diff(forest.offsets).max() > _CUTS:
        return None
    tests, gains = np.empty((2, room + 1, 2), np.int32)
    found = np.empty((room + 2, 4), np.int32)
    count = _compile(forest.nodes, forest.roots, forest.offsets, moving, tests, gains, found)
    if count < 0:
        return None
    found, values = found[: count + 1].astype(np.int64), forest.leaves[:, 0]
    order = np.argsort(found[:-1, 3], kind="stable")
    tests, test_starts = _reordered(tests, found[:, 0], order)
    gains, gain_starts = _reordered(gains, found[:, 1], order)
    amounts = np.where(gains[:, 1] < 0, -1, 1) * values[np.abs(gains[:, 1]) - 1]
    largest = np.maximum.reduceat(np.abs(amounts), gain_starts[-1 - len(forest.roots) : -1]).sum()
    if not (unit := unit_for(values, largest)):
        return None
    cut = found[order, 3]
    cut[-len(forest.roots) :] += np.arange(len(forest.roots))
    firsts = np.searchsorted(cut, np.arange(cut[-1] + 2))
    earlier = 2 * (test_starts[:-1] - test_starts[firsts[cut]])
    for lines, starts in ((tests, test_starts), (gains, gain_starts)):
        lines[:, 0] += (lines[:, 0] > 0) * earlier.repeat(np.diff(starts))
    missing = np.arange(1, len(forest.offsets)).repeat(np.diff(forest.offsets))
    second = len(forest.cuts) + (tests[:, 1] & 1) * missing[tests[:, 1] >> 1]
    return Program(
        np.column_stack([test_starts[firsts], gain_starts[firsts]]),
        np.stack([tests[:, 0], tests[:, 1] >> 1, second], 1, dtype=np.uint32, casting="unsafe"),
        gains[:, 0].astype(np.uint32),
        np.rint(amounts / unit).astype(np.int64),
        unit,
        2 * int(np.diff(test_starts[firsts]).max()) + 1,
    )


def unit_for(leaves: Array, largest: float) -> float:
    """The unit in which sums up to `largest` are integers, or 0 if small leaves would lose too
    much."""
    if not 1e-200 < largest <= _LEAF_SPREAD * np.median(np.abs(leaves[leaves != 0])):
        return 0.0
    return float(2.0 ** (np.ceil(np.log2(largest)) - 61))


def _reordered(lines: Array, starts: Array, order: Array) -> tuple[Array, Array]:
    lengths = np.diff(starts)[order]
    moved = starts_of(lengths)
    places = np.arange(moved[-1]) + (starts[order] - moved[:-1]).repeat(lengths)
    return lines.take(places, axis=0), moved


@kernel
def _compile(
    nodes: Array,
    roots: Array,
    offsets: Array,
    moving: int,
    tests: Array,
    gains: Array,
    found: Array,
) -> int:
    """Write a passage for each tree and node. Returns their number, or -1 if they don't fit.

    A line of `found` is (first test, first gain, set that reaches the node, cut), and one of
    `gains` is (set, the leaf's number plus one, negative if the rows leave it).
    """
    path, waiting = np.empty((_DEPTH, 2), np.int64), np.empty((_DEPTH + 2, 3), np.int64)
    below = np.empty((_DEPTH + 2, 3), np.int64)
    found[0], count = 0, 0
    for root in roots:
        found[count + 1], found[count, 2], found[count, 3] = found[count], 0, offsets[-1]
        if not _spread(nodes, offsets, root, -1, 0, tests, gains, found[count : count + 2], below):
            return -1
        count += 1
        waiting[0], left = (np.int64(root), 0, 0), 1
        while left:
            left -= 1
            node, depth, side = waiting[left]
            if node < 0:
                continue
            if depth:
                path[depth - 1, 1] = side
            if depth == _DEPTH or found[count, 0] + depth >= len(tests):
                return -1
            path[depth, 0], feature, rank = node, nodes[node, 0] >> 1, nodes[node, 1]
            waiting[left], waiting[left + 1] = (
                (np.int64(nodes[node, 2]), depth + 1, 0),
                (np.int64(nodes[node, 3]), depth + 1, 1),
            )
            left += 2
            passage = found[count : count + 2]
            if feature < moving and _approach(nodes, offsets, path[: depth + 1], tests, passage):
                if not _spread(nodes, offsets, node, feature, rank, tests, gains, passage, below):
                    return -1
                count += 1
    return count


@inner_kernel
def _condition(nodes: Array, offsets: Array, node: int) -> int:
    """Twice the node's cut, plus one if missing values go right."""
    return int(2 * (offsets[nodes[node, 0] >> 1] + nodes[node, 1] - 1) + (nodes[node, 0] & 1))


@inner_kernel
def _approach(nodes: Array, offsets: Array, path: Array, tests: Array, passage: Array) -> bool:
    """Open a passage with the tests above the path's last node, if its cut can be crossed there."""
    feature, rank = nodes[path[-1, 0], 0] >> 1, nodes[path[-1, 0], 1]
    used, rows = 0, 0
    for at in range(len(path) - 1):
        node, side = path[at, 0], path[at, 1]
        if nodes[node, 0] >> 1 != feature:
            tests[passage[0, 0] + used] = rows, _condition(nodes, offsets, node)
            used, rows = used + 1, 2 * used + 1 + side
        elif rank == nodes[node, 1] or (rank > nodes[node, 1]) != side:
            return False
    passage[0, 2], passage[0, 3] = rows, offsets[feature] + rank - 1
    passage[1, 0], passage[1, 1] = passage[0, 0] + used, passage[0, 1]
    return True


@inner_kernel
def _spread(
    nodes: Array,
    offsets: Array,
    top: int,
    feature: int,
    rank: int,
    tests: Array,
    gains: Array,
    passage: Array,
    waiting: Array,
) -> bool:
    """Add the tests and leaves from `top` down, with the feature just before and at its cut.

    A line of `waiting` is (node, set, -1 before the cut or 1 at it). Returns whether they fit.
    """
    rows, left = np.int64(passage[0, 2]), 1 + (feature >= 0)
    waiting[0], waiting[1] = (np.int64(top), rows, 1), (np.int64(top), rows, -1)
    while left:
        left -= 1
        node, rows, sign = waiting[left]
        test, gain = passage[1, 0], passage[1, 1]
        if max(test, gain) + 1 >= len(tests) or left >= _DEPTH:
            return False
        if node < 0:
            gains[gain], passage[1, 1] = (rows, sign * (~node + 1)), gain + 1
        elif nodes[node, 0] >> 1 == feature:
            waiting[left, 0] = nodes[node, 2 + (rank - (sign < 0) >= nodes[node, 1])]
            left += 1
        else:
            tests[test], passage[1, 0] = (rows, _condition(nodes, offsets, node)), test + 1
            for side in range(2):
                child = np.int64(nodes[node, 2 + side])
                waiting[left + side] = child, 2 * np.int64(test - passage[0, 0]) + 1 + side, sign
            left += 2
    return True
