"""The kernel that gives a forest's step function along each feature, one row at a time.

All trees are descended together along the row's own path. Where that path meets a cut that lies
in the neighbourhood of the cut's feature, the subtree is explored for the whole neighbourhood.
Each leaf that is found holds on an interval of ranks, so it adds its value to a difference array
where the interval starts and takes it off where it ends. A running sum then gives the curve.
`Ranked` describes the arrays.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import bit, ix, kernel, take_bit

HIGHEST = 2**30


@kernel
def rank_of(cuts: Array, first: int, end: int, value: float) -> int:
    """The number of `cuts[first:end]` at or below `value`, found without a branch to mispredict."""
    at, count = first, end - first
    while count > 1:
        half = count >> 1
        at += half * (cuts[ix(at + half - 1)] <= value)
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

    Returns the number of rows done, the count of points of each row and feature (0 for a missing
    value), and the points with their raw scores.
    """
    moving, size = left.shape[1], room + len(cuts) + left.shape[1] + 1
    x, raw = np.empty(size), np.empty((size, len(base)))
    counts = np.zeros(left.shape, np.int64)
    # Feature f keeps its jumps at `offsets[f] + 2 * f + rank`, with one spare place at each end.
    jumps = np.zeros((offsets[moving] + 2 * moving + 1, len(base)))
    touched = np.zeros(len(jumps) // 64 + 1, np.uint64)
    slots = np.empty((3, 2 * values.shape[1]), np.int32)
    seen = np.full((len(roots), moving), -1, np.int32)
    own_leaves = np.empty(len(roots), np.uint32)
    work, nodes = np.empty((4, 8 * len(nodes) + 256), np.int32), nodes.ravel()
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
        found = _descend(nodes, roots, routes, slots, seen, row, work, own_leaves)
        for leaf in own_leaves:
            for k in range(leaves.shape[1]):
                own[leaf_columns[leaf] + k] += leaves[leaf, k]
        arrived = work[2, : _explore(nodes, routes, slots[0], work, found)]
        _add_jumps(arrived, leaves, leaf_columns, offsets, jumps, touched)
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
    slots: Array,
    seen: Array,
    row: int,
    work: Array,
    own_leaves: Array,
) -> int:
    """Find the row's own leaves, and list each tree's first near cut of each feature in `work[0]`.

    `slots` holds the ranks of the value, the left end and the right end. An interval in `work` is
    four numbers: node, feature, lowest rank, highest rank.
    """
    values, lows, highs = slots[0], slots[1], slots[2]
    near_cuts, paths, before = work[0], work[1], work[2]
    active = found = 0
    for tree, root in enumerate(roots):
        own_leaves[tree], paths[2 * active], paths[2 * active + 1] = ~root, root, tree
        active += root >= 0
    while active:
        kept = 0
        for first in range(0, active, 64):
            near = going = np.uint64(0)
            for at in range(min(64, active - first)):
                node = paths[ix(2 * (first + at))]
                slot, rank = ix(nodes[ix(4 * node)]), nodes[ix(4 * node + 1)]
                side = routes[ix(values[slot] - rank)] if rank < 0 else values[slot] >= rank
                child = nodes[ix(4 * node + 2 + side)]
                before[ix(at)], paths[ix(2 * (first + at))] = node, child
                near |= bit((lows[slot] < rank) & (rank <= highs[slot]), at)
                going |= bit(child >= 0, at)
            while near:
                at, near = take_bit(near)
                node, tree = before[ix(at)], paths[ix(2 * (first + at) + 1)]
                slot = ix(nodes[ix(4 * node)])
                feature = np.int64(slot) >> 1
                near_cuts[ix(found)], near_cuts[ix(found + 1)] = node, feature
                near_cuts[ix(found + 2)], near_cuts[ix(found + 3)] = lows[slot], highs[slot]
                found += 4 * (seen[ix(tree), ix(feature)] != row)
                seen[ix(tree), ix(feature)] = row
            ended = ~going & (~np.uint64(0) >> ix(64 - min(64, active - first)))
            while ended:
                at, ended = take_bit(ended)
                own_leaves[ix(paths[ix(2 * (first + at) + 1)])] = ~paths[ix(2 * (first + at))]
            while going:
                at, going = take_bit(going)
                paths[ix(kept)] = paths[ix(2 * (first + at))]
                paths[ix(kept + 1)], kept = paths[ix(2 * (first + at) + 1)], kept + 2
        active = kept // 2
    return found


@kernel
def _explore(nodes: Array, routes: Array, slots: Array, work: Array, count: int) -> int:
    """Take the intervals in `work[0]` down to their leaves, level by level, splitting them on the
    way. Those that arrive are listed in `work[2]`, and the length of that list is returned.

    Both halves of 32 intervals are written to fixed places, and then those that exist are picked
    out. A branch would be mispredicted a third of the time, and a moving place holds up the loads.
    """
    now, later, arrived, halves, done = work[0], work[1], work[2], work[3], 0
    while count:
        kept = 0
        for first in range(0, count, 128):
            real = leaves = np.uint64(0)
            for at in range(min(32, (count - first) >> 2)):
                line, to = first + 4 * at, 8 * at
                node, feature = now[ix(line)], now[ix(line + 1)]
                low, high = now[ix(line + 2)], now[ix(line + 3)]
                slot, rank = nodes[ix(4 * node)], nodes[ix(4 * node + 1)]
                moves, value = slot >> 1 == feature, slots[ix(slot)]
                lowest = value ^ ((value ^ low) & -np.int32(moves))
                side = routes[ix(lowest - rank)] if rank < 0 else lowest >= rank
                splits = moves & (low < rank) & (rank <= high)
                child, other = nodes[ix(4 * node + 2 + side)], nodes[ix(4 * node + 3)]
                halves[ix(to)], halves[ix(to + 1)], halves[ix(to + 2)] = child, feature, low
                halves[ix(to + 3)] = high ^ ((high ^ (rank - 1)) & -np.int32(splits))
                halves[ix(to + 4)], halves[ix(to + 5)] = other, feature
                halves[ix(to + 6)], halves[ix(to + 7)] = rank, high
                real |= bit(1 + 2 * splits, 2 * at)
                leaves |= bit((child < 0) + 2 * (other < 0), 2 * at)
            kept = _pick(halves, real & ~leaves, later, kept)
            done = _pick(halves, real & leaves, arrived, done)
        now, later, count = later, now, kept
    return done


@kernel
def _pick(source: Array, chosen: np.uint64, target: Array, used: int) -> int:
    while chosen:
        at, chosen = take_bit(chosen)
        for k in range(4):
            target[ix(used + k)] = source[ix(4 * at + k)]
        used += 4
    return used


@kernel
def _add_jumps(
    arrived: Array, leaves: Array, leaf_columns: Array, offsets: Array, jumps: Array, touched: Array
) -> None:
    for at in range(0, len(arrived), 4):
        leaf, feature = ix(~arrived[ix(at)]), arrived[ix(at + 1)]
        first = offsets[ix(feature)] + 2 * feature
        start, end = first + arrived[ix(at + 2)], first + arrived[ix(at + 3)] + 1
        for k in range(leaves.shape[1]):
            jumps[ix(start), ix(leaf_columns[leaf] + k)] += leaves[leaf, k]
            jumps[ix(end), ix(leaf_columns[leaf] + k)] -= leaves[leaf, k]
        touched[ix(start >> 6)] |= bit(1, start & 63)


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
        bits = touched[ix(word)]
        while bits:
            place, rest = take_bit(bits)
            place += 64 * word
            if place > high:
                break
            bits, changes = rest, False
            for k in range(width):
                changes |= jumps[ix(place), k] != 0
                raw[ix(at + 1), k] = raw[ix(at), k] + jumps[ix(place), k]
                jumps[ix(place), k] = 0.0
            x[ix(at + 1)] = cuts[ix(max(place - first - 1, 0))]
            at += changes
            at_own = at if place <= centre else at_own
        touched[ix(word)] = bits
    for k in range(width):
        centre_sum = raw[at_own, k]
        for point in range(start, at + 1):
            raw[point, k] = own[k] + (raw[point, k] - centre_sum)
    return at + 1
