"""The kernel that gives a forest's step function along each feature, one row at a time.

All trees are descended together along the row's own path. Where that path meets a cut that lies
in the neighbourhood of the cut's feature, the subtree is explored for the whole neighbourhood.
Each leaf that is found holds on an interval of ranks, so it adds its value to a difference array
where the interval starts and takes it off where it ends. A running sum then gives the curve.
`Ranked` describes the arrays.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import kernel, lowest_bit

HIGHEST = 2**30


@kernel
def rank_of(cuts: Array, first: int, end: int, value: float) -> int:
    """The number of `cuts[first:end]` at or below `value`, found without a branch to mispredict."""
    at, count = first, end - first
    while count > 1:
        half = count >> 1
        at += half * (cuts[at + half - 1] <= value)
        count -= half
    return int(at - first + (count == 1 and cuts[at] <= value))


@kernel
def fill_slots(values: Array, cuts: Array, offsets: Array, codes: Array, slots: Array) -> None:
    for column in range(len(values)):
        value = values[column]
        if codes[column]:
            last = codes[column] - 1
            code = 0 if np.isnan(value) else int(value) + 1 if -1 < value < last else last
            slots[2 * column] = slots[2 * column + 1] = code
        elif np.isnan(value):
            slots[2 * column], slots[2 * column + 1] = -1, HIGHEST
        else:
            rank = rank_of(cuts, offsets[column], offsets[column + 1], value)
            slots[2 * column] = slots[2 * column + 1] = rank


@kernel
def walk(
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
    left: Array,
    right: Array,
    room: int,
) -> tuple[int, Array, Array, Array]:
    """Curves for as many of the rows as fit in about `room` points.

    Returns the number of rows done, the count of points of each row and feature (0 for a blank),
    and the points with their raw scores.
    """
    moving, size = left.shape[1], room + len(cuts) + left.shape[1] + 1
    x, raw = np.empty(size), np.empty((size, len(base)))
    counts = np.zeros(left.shape, np.int64)
    # Feature f keeps its jumps at `offsets[f] + 2 * f + rank`, with one spare place at each end.
    jumps = np.zeros((offsets[moving] + 2 * moving + 1, len(base)))
    touched = np.zeros(len(jumps) // 64 + 1, np.uint64)
    slots = np.empty((3, 2 * values.shape[1]), np.int32)
    seen = np.full((len(roots), moving + 1), -1, np.int32)
    paths = np.empty((len(roots), 2), np.int32)
    work = np.empty((2, 2 * len(nodes) + 2, 4), np.int32)
    own, used = np.empty(len(base)), 0
    for row in range(len(values)):
        if used >= room:
            return row, counts[:row], x[:used], raw[:used]
        fill_slots(values[row], cuts, offsets, codes, slots[0])
        slots[1], slots[2] = slots[0], slots[0]
        for f in range(moving):
            if not np.isnan(left[row, f]):
                slots[1, 2 * f : 2 * f + 2] = rank_of(
                    cuts, offsets[f], offsets[f + 1], left[row, f]
                )
                slots[2, 2 * f : 2 * f + 2] = rank_of(
                    cuts, offsets[f], offsets[f + 1], right[row, f]
                )
        own[:] = base
        found = _descend(
            nodes, roots, routes, leaves, leaf_columns, slots, seen, row, paths, work[0], own
        )
        _explore(
            nodes, routes, leaves, leaf_columns, offsets, slots[0], work, found, jumps, touched
        )
        for f in range(moving):
            if not np.isnan(left[row, f]):
                x[used] = left[row, f]
                ranks = slots[1, 2 * f], slots[0, 2 * f], slots[2, 2 * f]
                first = offsets[f] + 2 * f
                end = _sum_up(jumps, touched, first, ranks, cuts[offsets[f] :], own, x, raw, used)
                counts[row, f], used = end - used, end
    return len(values), counts, x[:used], raw[:used]


@kernel
def _descend(
    nodes: Array,
    roots: Array,
    routes: Array,
    leaves: Array,
    leaf_columns: Array,
    slots: Array,
    seen: Array,
    row: int,
    paths: Array,
    work: Array,
    own: Array,
) -> int:
    """Add up the row's own leaves, and list each tree's first near cut of each feature.

    `slots` holds the ranks of the value, the left end and the right end. A line of `work` is
    (node, feature, lowest rank, highest rank).
    """
    spare = seen.shape[1] - 1
    active, found = len(roots), 0
    paths[:, 0], paths[:, 1] = roots, np.arange(len(roots))
    while active:
        kept = 0
        for at in range(active):
            node, tree = paths[at, 0], paths[at, 1]
            if node < 0:
                for k in range(leaves.shape[1]):
                    own[leaf_columns[~node] + k] += leaves[~node, k]
                continue
            slot, rank = nodes[node, 0], nodes[node, 1]
            low, high = slots[1, slot], slots[2, slot]
            near = (low < rank) & (rank <= high)
            feature = slot >> 1 if near else spare
            work[found, 0], work[found, 1], work[found, 2], work[found, 3] = (
                node,
                feature,
                low,
                high,
            )
            found += near & (seen[tree, feature] != row)
            seen[tree, feature] = row
            side = routes[slots[0, slot] - rank] if rank < 0 else slots[0, slot] >= rank
            paths[kept, 0], paths[kept, 1] = nodes[node, 2 + side], tree
            kept += 1
        active = kept
    return found


@kernel
def _explore(
    nodes: Array,
    routes: Array,
    leaves: Array,
    leaf_columns: Array,
    offsets: Array,
    slots: Array,
    work: Array,
    count: int,
    jumps: Array,
    touched: Array,
) -> None:
    """Take the listed intervals down to their leaves, level by level, splitting them on the way.

    Both halves are always written, and the counter moves only past those that exist: a branch
    there would be mispredicted a third of the time.
    """
    now, later = work[0], work[1]
    while count:
        kept = 0
        for at in range(count):
            node, feature, low, high = now[at, 0], now[at, 1], now[at, 2], now[at, 3]
            if node < 0:
                first = offsets[feature] + 2 * feature
                start, end = first + low, first + high + 1
                for k in range(leaves.shape[1]):
                    jumps[start, leaf_columns[~node] + k] += leaves[~node, k]
                    jumps[end, leaf_columns[~node] + k] -= leaves[~node, k]
                touched[start >> 6] |= np.uint64(1) << np.uint64(start & 63)
                continue
            slot, rank = nodes[node, 0], nodes[node, 1]
            moves = slot >> 1 == feature
            lowest = low if moves else slots[slot]
            side = routes[lowest - rank] if rank < 0 else lowest >= rank
            splits = moves & (low < rank) & (rank <= high)
            later[kept, 0], later[kept, 1] = nodes[node, 2 + side], feature
            later[kept, 2], later[kept, 3] = low, rank - 1 if splits else high
            later[kept + 1, 0], later[kept + 1, 1] = nodes[node, 3], feature
            later[kept + 1, 2], later[kept + 1, 3] = rank, high
            kept += 1 + splits
        now, later, count = later, now, kept


@kernel
def _sum_up(
    jumps: Array,
    touched: Array,
    first: int,
    ranks: tuple[int, int, int],
    cuts: Array,
    own: Array,
    x: Array,
    raw: Array,
    start: int,
) -> int:
    """Write one curve from `start` on, clear its jumps, and return where it ends."""
    low, centre, high = first + ranks[0], first + ranks[1], first + ranks[2]
    width, at, at_own = len(own), start, start
    for k in range(width):
        raw[start, k] = jumps[low, k] = jumps[high + 1, k] = 0.0
    for word in range(low >> 6, (high >> 6) + 1):
        bits = touched[word]
        while bits:
            bit = lowest_bit(bits)
            place = 64 * word + np.int64(bit)
            if place > high:
                break
            bits &= bits - np.uint64(1)
            changes = False
            for k in range(width):
                changes |= jumps[place, k] != 0
                raw[at + 1, k] = raw[at, k] + jumps[place, k]
                jumps[place, k] = 0.0
            x[at + 1] = cuts[max(int(place) - first - 1, 0)]
            at += changes
            at_own = at if place <= centre else at_own
        touched[word] = bits
    for k in range(width):
        centre_sum = raw[at_own, k]
        for point in range(start, at + 1):
            raw[point, k] = own[k] + (raw[point, k] - centre_sum)
    return at + 1
