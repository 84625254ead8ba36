"""From the jumps that `walking` finds, tree by tree, to the curve of each cell.

A jump is (cell, rank, leaf entered, leaf left). Those of one cell and rank keep the order in which
they were found, which does not depend on the other rows, and so neither does their rounding.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import ix, kernel
from paribus.engines.lanes import load, store
from paribus.engines.lines.steps import Steps
from paribus.engines.lines.trees.ranked import RankedForest


def curves_of(
    forest: RankedForest, room: Array, count: int, slots: Array, left: Array, own: Array
) -> Steps:
    """`room[0]` starts with the jumps. `slots`, `left` and the `own` scores have a line per row."""
    ends = _sort(room[0], room[1], count, int(np.diff(forest.offsets).max()), slots.size)
    sums = forest.cuts, forest.offsets, forest.leaves, forest.leaf_columns
    (row, axis, counts, place), x, raw = _sum_up(room[0], ends, *sums, slots, left, own)
    return Steps(row, axis, counts, x, raw, place)


@kernel
def _sort(jumps: Array, ranked: Array, count: int, ranks: int, cells: int) -> Array:
    """By rank and then by cell, both by counting. Returns where each cell's jumps end."""
    by_rank, by_cell = np.zeros(ranks + 2, np.int32), np.zeros(cells + 1, np.int32)
    for at in range(0, 4 * count, 4):
        by_cell[ix(jumps[ix(at)] + 1)] += 1
        by_rank[ix(jumps[ix(at + 1)] + 1)] += 1
    for places in (by_rank, by_cell):
        for at in range(1, len(places)):
            places[at] += places[at - 1]
    for at in range(0, 4 * count, 4):
        rank = ix(jumps[ix(at + 1)])
        store(ranked, 4 * by_rank[rank], load(jumps, at, 4))
        by_rank[rank] += 1
    for at in range(0, 4 * count, 4):
        cell = ix(ranked[ix(at)])
        store(jumps, 4 * by_cell[cell], load(ranked, at, 4))
        by_cell[cell] += 1
    return by_cell


@kernel
def _sum_up(
    jumps: Array,
    ends: Array,
    cuts: Array,
    offsets: Array,
    leaves: Array,
    leaf_columns: Array,
    slots: Array,
    left: Array,
    own: Array,
) -> tuple[Array, Array, Array]:
    """Each curve's row, feature, count of points and own point, and the points with their scores.

    A curve starts at 0, and is then shifted so that its own point has the row's own score.
    """
    size, width, several = ends[-1] + left.size + 1, own.shape[1], leaves.shape[1]
    x, raw, sums = np.empty(size), np.empty((size, width)), np.empty(width)
    found, curves, at, first = np.empty((4, left.size), np.int64), 0, 0, 0
    for row in range(len(left)):
        for feature in range(left.shape[1]):
            if np.isnan(left[row, feature]):
                continue
            start, at_own, end = at, at, 4 * ends[row * slots.shape[1] + 2 * feature]
            centre, first_cut = slots[row, 2 * feature], offsets[feature] - 1
            x[at], total, last = left[row, feature], 0.0, 0.0
            for k in range(width):
                raw[at, k] = sums[k] = 0.0
            for jump in range(first, end, 4):
                rank = jumps[ix(jump + 1)]
                entered, quitted = ix(jumps[ix(jump + 2)]), ix(jumps[ix(jump + 3)])
                is_last = (jump + 4 == end) | (jumps[ix(jump + 5)] != rank)
                if width == 1:  # The usual case stays in registers.
                    total += leaves[entered, 0] - leaves[quitted, 0]
                    raw[ix(at + 1), 0], changes = total, total != last
                    last = total if is_last else last
                else:
                    for k in range(several):
                        step = leaves[entered, k] - leaves[quitted, k]
                        sums[ix(leaf_columns[entered] + k)] += step
                    changes = False
                    for k in range(width):
                        raw[ix(at + 1), k] = sums[k]
                        changes |= sums[k] != raw[ix(at), k]
                x[ix(at + 1)] = cuts[ix(first_cut + rank)]
                at += changes & is_last
                at_own = max(at_own, at * (rank <= centre))
            at, first = at + 1, end
            for k in range(width):
                at_value = raw[at_own, k]
                for point in range(ix(start), ix(at)):
                    raw[point, k] = own[row, k] + (raw[point, k] - at_value)
            found[0, curves], found[1, curves] = row, feature
            found[2, curves], found[3, curves] = at - start, at_own - start
            curves += 1
    return found[:, :curves], x[:at], raw[:at]
