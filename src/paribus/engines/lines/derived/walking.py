"""The kernel that gives a forest's step function while several of its columns move together.

On one piece each column crosses some cuts, once each. In their order along the line, the crossings
part the piece into cells. Each tree is descended with a run of cells, which splits at a node whose
cut is crossed within it. A leaf adds its value to a difference array over its run.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import ix, kernel
from paribus.engines.lines.trees.ranking import slots_of


@kernel
def walk_crossings(
    nodes: Array,
    roots: Array,
    cuts: Array,
    offsets: Array,
    routes: Array,
    codes: Array,
    leaves: Array,
    leaf_columns: Array,
    base: Array,
    values: Array,
    low: Array,
    starts: Array,
    crossed: Array,
    where: Array,
) -> tuple[Array, Array, Array]:
    """Piece i starts at `low[i]` with `values[i]`, and has the crossings from `starts[i]` on.

    Returns each piece's count of points, and the points with their raw scores.
    """
    counts, size = np.empty(len(low), np.int64), len(low) + len(where)
    x, raw, used = np.empty(size), np.empty((size, len(base))), 0
    all_slots = slots_of(cuts, offsets, codes, values.T.copy(), 2 * values.shape[1])
    cell_of = np.zeros(len(cuts) + 1, np.int32)
    jumps, firsts = np.zeros((len(cuts) + 2, len(base))), np.empty(len(cuts) + 1)
    waiting = np.empty((len(cuts) + 2, 3), np.int32)
    cut_of = np.where(nodes[:, 1] < 0, len(cuts), offsets[nodes[:, 0] >> 1] + nodes[:, 1] - 1)
    for piece in range(len(low)):
        slots = all_slots[piece]
        first, end, cells, firsts[0] = starts[piece], starts[piece + 1], 1, low[piece]
        for at in first + np.argsort(where[first:end]):
            cells += where[at] > firsts[cells - 1]
            firsts[cells - 1], cell_of[crossed[at]] = where[at], cells - 1
        for root in roots:
            node, a, b, left = root, 0, cells, 0
            while True:
                while node >= 0:
                    rank, value = nodes[ix(node), 1], slots[ix(nodes[ix(node), 0])]
                    side = routes[ix(value - rank)] if rank < 0 else np.uint8(value >= rank)
                    cell = cell_of[ix(cut_of[ix(node)])]
                    if cell > a and cell < b:
                        waiting[left, 0], waiting[left, 1] = nodes[ix(node), 3 - side], cell
                        waiting[left, 2], left, b = b, left + 1, cell
                    node = nodes[ix(node), ix(2 + (side ^ ((cell > 0) & (cell <= a))))]
                for k in range(leaves.shape[1]):
                    jumps[a, leaf_columns[~node] + k] += leaves[~node, k]
                    jumps[b, leaf_columns[~node] + k] -= leaves[~node, k]
                if not left:
                    break
                left -= 1
                node, a, b = waiting[left, 0], waiting[left, 1], waiting[left, 2]
        counts[piece] = _sum_up(jumps[: cells + 1], firsts, base, x[used:], raw[used:])
        used += counts[piece]
        for at in range(first, end):
            cell_of[crossed[at]] = 0
    return counts, x[:used], raw[:used]


@kernel
def _sum_up(jumps: Array, firsts: Array, base: Array, x: Array, raw: Array) -> int:
    """Write a point for each cell that differs from the one before, and clear the jumps."""
    count = 0
    for cell in range(len(jumps) - 1):
        changes = cell == 0
        for k in range(len(base)):
            changes |= jumps[cell, k] != 0
            raw[count, k] = (raw[count - 1, k] if cell else base[k]) + jumps[cell, k]
        x[count] = firsts[cell]
        count += changes
    jumps[:] = 0.0
    return count
