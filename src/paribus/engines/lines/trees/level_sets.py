"""The kernel that gives a forest's scores for all levels of a category in one walk.

Levels that no node tells apart are one *case*. A set of 64 rows and a set of 64 cases go down each
tree together: a node that tests the category splits the cases, and any other node splits the rows.
A leaf adds its value to every pair that reaches it. Scores are integers, so that rows for which the
category makes no difference get the very same score in all cases.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import count_bits, inline_kernel, ix, kernel, take_bit
from paribus.engines.lanes import load, store, where
from paribus.engines.lines.trees.fixed_point import FixedPointForest, going_right


def case_scores(
    trees: FixedPointForest, slots: Array, nodes: Array, sides: Array, cases: int
) -> Array:
    """Of shape (rows, cases, scores). `sides` tells which cases go right at these nodes."""
    forest, place = trees.forest, np.full(len(trees.forest.nodes), -1, np.int32)
    place[nodes] = np.arange(len(nodes))
    arrays = forest.nodes, forest.roots, forest.routes, trees.amounts, forest.leaf_columns
    return _scores(*arrays, slots, place, sides, cases, forest.base, trees.unit)


def refined(case: Array, sides: Array) -> Array:
    """Each level's case, after those that go different ways at some node have been parted."""
    case, sizes = case.copy(), np.bincount(case, minlength=len(case))
    _refine(case, sides, sizes, case.max() + 1, *np.zeros((3, len(case)), np.int64))
    return case


@kernel
def _refine(
    case: Array, sides: Array, sizes: Array, count: int, going: Array, new: Array, levels: Array
) -> None:
    """At each node, `going` counts each case's `levels` that turn off, into its `new` case."""
    for line in sides:
        # Either side will do, and most levels usually go one way.
        right = found = 0
        for word in line:
            right += count_bits(word)
        flip = ~np.uint64(0) * ix(right > 32 * len(line))
        for word in range(len(line)):
            bits = line[word] ^ flip
            while bits:
                at, bits = take_bit(bits)
                if 64 * word + at < len(case):
                    levels[found], found = 64 * word + at, found + 1
                    going[case[64 * word + at]] += 1
        for level in levels[:found]:
            old = case[level]
            if going[old]:
                new[old] = old if going[old] == sizes[old] else count
                sizes[old] -= going[old]
                sizes[new[old]] += going[old]
                count, going[old] = count + (new[old] != old), 0
            case[level] = new[old]


@inline_kernel
def _add(sums: Array, first: int, lines: np.uint64, lanes: np.uint64, amount: int) -> None:
    while lines:
        line, lines = take_bit(lines)
        own = load(sums, first + 64 * line, 64)
        store(sums, first + 64 * line, where(lanes, own + amount, own))


@kernel
def _scores(
    nodes: Array,
    roots: Array,
    routes: Array,
    amounts: Array,
    leaf_columns: Array,
    slots: Array,
    place: Array,
    sides: Array,
    count: int,
    base: Array,
    unit: float,
) -> Array:
    """A score is the sum of three parts: by row and case, by case and row, and by row for all
    cases. A leaf is added to whichever takes the fewest steps."""
    raw, sums = (
        np.empty((slots.shape[1], count, len(base))),
        np.empty((len(base), 129, 64), np.int64),
    )
    waiting, sets = np.empty(len(nodes) + 1, np.int64), np.empty((len(nodes) + 1, 2), np.uint64)
    for first in range(0, slots.shape[1], 64):
        for word in range((count + 63) // 64):
            size = min(64, count - 64 * word)
            every, sums[:] = ~np.uint64(0) >> ix(64 - size), 0
            for root in roots:
                node, rows, cases, left = np.int64(root), ~np.uint64(0), every, 0
                while True:
                    while node >= 0:
                        at, other_rows, other_cases = ix(node), rows, cases
                        if place[at] >= 0:
                            other_cases &= sides[ix(place[at]), word]
                            cases ^= other_cases
                        else:
                            other_rows = going_right(
                                nodes[at, 0], nodes[at, 1], routes, slots, first, rows
                            )
                            rows ^= other_rows
                        if rows and cases:
                            waiting[left], sets[left, 0] = nodes[at, 3], other_rows
                            sets[left, 1], node = other_cases, nodes[at, 2]
                            left += (other_rows != 0) & (other_cases != 0)
                        else:
                            node, rows, cases = nodes[at, 3], other_rows, other_cases
                    among, members = count_bits(rows), count_bits(cases)
                    for k in range(amounts.shape[1]):
                        amount, own = (
                            amounts[ix(~node), k],
                            129 * 64 * (leaf_columns[ix(~node)] + k),
                        )
                        if among <= min(members, size - members + 1):
                            _add(sums, own, rows, cases, amount)
                        elif 2 * members <= size:
                            _add(sums, own + 64 * 64, cases, rows, amount)
                        else:
                            _add(sums, own + 64 * 128, np.uint64(1), rows, amount)
                            _add(sums, own + 64 * 64, every ^ cases, rows, -amount)
                    if not left:
                        break
                    left -= 1
                    node, rows, cases = waiting[left], sets[left, 0], sets[left, 1]
            for k in range(len(base)):
                for row in range(64):
                    for case in range(size):
                        total = sums[k, row, case] + sums[k, 64 + case, row] + sums[k, 128, row]
                        raw[first + row, 64 * word + case, k] = base[k] + unit * total
    return raw
