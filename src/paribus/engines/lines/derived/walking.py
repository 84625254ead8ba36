"""The kernel that gives a forest's step function while several of its columns move together.

On one piece each column crosses some cuts, once each. In their order along the line, the crossings
part the piece into cells. 64 pieces go down each tree together, each with a run of cells, which
splits at a node whose cut is crossed within it. A leaf adds its value to a difference array over
each run that reaches it.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import bits_below, inline_kernel, ix, kernel, take_bit
from paribus.engines.lanes import load, store, where
from paribus.engines.lines.derived.crossings import CutCrossings
from paribus.engines.lines.trees.fixed_point import going_right, slot_lines
from paribus.engines.lines.trees.ranked import RankedForest


def walk_crossings(
    forest: RankedForest, crossings: CutCrossings, held: Array, low: Array
) -> tuple[Array, Array, Array]:
    """Each piece's count of points, and the points with their raw scores.

    Piece i starts at `low[i]`, and has the values `held[i]` in the columns that don't move.
    """
    slots, moving = slot_lines(forest, np.hstack([crossings.values, held])), len(crossings.ranks)
    column, rank = forest.nodes[:, 0] >> 1, forest.nodes[:, 1]
    cut_of = np.where(column < moving, forest.offsets[column] + rank - 1, -1)
    # Each piece has room for a cell at each crossing, its first cell, and a spare one at its end.
    first = (crossings.starts - crossings.starts[:, :1]).sum(axis=0) + 2 * np.arange(len(low) + 1)
    x, raw = np.empty(first[-1]), np.zeros((first[-1], len(forest.base)))
    cell_of = np.zeros((forest.offsets[moving], 64), np.int32)
    runs = np.zeros((forest.depth + 1, 2, 64), np.int32)
    waiting, counts = np.empty((len(runs), 2), np.int64), np.empty(len(low), np.int64)
    lines = crossings.x, crossings.starts, crossings.ranks, forest.offsets
    tests, used = (forest.nodes, forest.roots, forest.routes, cut_of, slots), 0
    for start in range(0, len(low), 64):
        ends = first[start : start + 65]
        cell_of[:], runs[0, 0, : len(ends) - 1] = 0, ends[:-1]
        _number_cells(*lines, low, start, len(ends) - 1, x, cell_of, runs)
        spare = runs[0, 1, : len(ends) - 1].copy()
        leaves = forest.leaves, forest.leaf_columns
        _descend(*tests, *leaves, start, len(spare), cell_of, runs, waiting, raw)
        used = _sum_up(ends, spare, forest.base, x, raw, used, counts[start:])
    return counts, x[:used], raw[:used]


@kernel
def _number_cells(
    crossed: Array,
    starts: Array,
    ranks: Array,
    offsets: Array,
    low: Array,
    start: int,
    count: int,
    x: Array,
    cell_of: Array,
    runs: Array,
) -> None:
    """Merge each piece's crossings into cells, from `runs[0, 0]` up to a new `runs[0, 1]`.

    `x` gets where each cell starts, and `cell_of[cut, lane]` the one that starts at that cut.
    """
    done = np.empty(len(starts), np.int64)
    for lane in range(count):
        piece, cell = start + lane, np.int64(runs[0, 0, lane])
        x[cell] = low[piece]
        for column in range(len(starts)):
            done[column] = 0
        while True:
            next_, least = -1, np.inf
            for column in range(len(starts)):
                at = starts[column, piece] + done[column]
                own = crossed[ix(at)] if at < starts[column, piece + 1] else np.inf
                next_, least = column if own < least else next_, min(own, least)
            if next_ < 0:
                break
            rank, passed = ranks[next_, 0, piece], done[next_]
            cut = rank + passed if ranks[next_, 1, piece] > rank else rank - 1 - passed
            cell, done[next_] = cell + (least > x[ix(cell)]), passed + 1
            x[ix(cell)], cell_of[ix(offsets[next_] + cut), lane] = least, cell
        runs[0, 1, lane] = cell + 1


@kernel
def _descend(
    nodes: Array,
    roots: Array,
    routes: Array,
    cut_of: Array,
    slots: Array,
    leaves: Array,
    leaf_columns: Array,
    start: int,
    count: int,
    cell_of: Array,
    runs: Array,
    waiting: Array,
    jumps: Array,
) -> None:
    """The nodes that are `waiting` are a stack, each with its lanes and their `runs` of cells."""
    whole_a, whole_b = load(runs, 0, 64), load(runs, 64, 64)
    for root in roots:
        node, lanes, a, b, top = np.int64(root), bits_below(count), whole_a, whole_b, 0
        while True:
            while node >= 0:
                at = ix(node)
                right = going_right(nodes[at, 0], nodes[at, 1], routes, slots, start, lanes)
                split, other_a, other_b = np.uint64(0), a, b
                if cut_of[at] >= 0:
                    cell = load(cell_of, 64 * cut_of[at], 64)
                    right ^= lanes & (cell > 0) & ~(a < cell)
                    split = lanes & (a < cell) & (cell < b)
                    other_a, a = where(split & ~right, cell, a), where(split & right, cell, a)
                    other_b, b = where(split & right, cell, b), where(split & ~right, cell, b)
                left = (lanes ^ right) | split
                if left:
                    waiting[top, 0], waiting[top, 1] = nodes[at, 3], right | split
                    store(runs, 128 * top, other_a)
                    store(runs, 128 * top + 64, other_b)
                    node, lanes, top = nodes[at, 2], left, top + ((right | split) != 0)
                else:
                    node = nodes[at, 3]
            store(runs, 128 * top, a)
            store(runs, 128 * top + 64, b)
            _add_leaf(leaves, leaf_columns, ix(~node), lanes, runs, ix(top), jumps)
            if not top:
                break
            top -= 1
            node, lanes = waiting[top, 0], np.uint64(waiting[top, 1])
            a, b = load(runs, 128 * top, 64), load(runs, 128 * top + 64, 64)


@inline_kernel
def _add_leaf(
    leaves: Array,
    columns: Array,
    leaf: np.uint64,
    lanes: np.uint64,
    runs: Array,
    top: np.uint64,
    jumps: Array,
) -> None:
    for k in range(leaves.shape[1]):
        value, column, rest = leaves[leaf, k], ix(columns[leaf] + k), lanes
        while rest:
            lane, rest = take_bit(rest)
            jumps[ix(runs[top, 0, ix(lane)]), column] += value
            jumps[ix(runs[top, 1, ix(lane)]), column] -= value


@kernel
def _sum_up(
    first: Array, end: Array, base: Array, x: Array, raw: Array, used: int, counts: Array
) -> int:
    """Turn the jumps in `raw` into scores, and keep the cells that differ from the one before.

    Those are moved up to follow the points that are `used`, whose new number is returned.
    """
    for lane in range(len(end)):
        opening = used
        for cell in range(first[lane], end[lane]):
            is_first = differs = cell == first[lane]
            for k in range(len(base)):
                differs |= raw[cell, k] != 0
                raw[used, k] = (base[k] if is_first else raw[used - 1, k]) + raw[cell, k]
            x[used] = x[cell]
            used += differs
        counts[lane] = used - opening
    return used
