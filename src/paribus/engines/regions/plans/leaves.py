"""Kernels for a box's leaves: which are within reach, how much they can add, and where to split."""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import bit, ix, kernel, take_bit
from paribus.engines.regions.plans.arrays import (
    CELL,
    FIRST,
    FRESH,
    LAST,
    MARK,
    RATE,
    TOLL,
    Slots,
    Sums,
    Work,
)

HERE = -1.0
"""In place of a cost, for the leaf that holds the cheapest point."""
UP, DOWN, OTHER = range(3)


@kernel
def within_reach(
    slots: Slots, sums: Sums, work: Work, start: int, end: int, left: float, spare: int
) -> int:
    """Keep those of `pool[start:end]` that meet the box, cost less than is `left` to reach, and
    need no more than the `spare` changes. Returns how many."""
    starts, coordinate, first, last, mask = sums[1:6]
    pool, at, cells, bits = work.pool, work.at, work.cells, work.bits
    alive, costs, needs = work.alive, work.costs, work.needs
    runs, cell_starts, edges, count = slots.runs, slots.cell_starts, slots.edges, 0
    for place in range(start, end):
        leaf = ix(pool[ix(place)])
        cost, changes, fresh, is_here = 0.0, 0.0, np.uint64(0), True
        for k in range(ix(starts[leaf]), ix(starts[leaf + ix(1)])):
            j, a, b = ix(coordinate[k]), first[k], last[k]
            cell = cells[CELL, j]
            if a <= cell <= b:
                continue
            single = cell - runs[j]
            if single >= 0 and mask[k, ix(single >> 6)] & bit(True, single & 63):
                continue
            is_here = False
            if max(a, cells[FIRST, j]) <= min(b, cells[LAST, j]):
                edge = edges[1 + (a < cell), ix(cell_starts[j] + (b if a < cell else a))]
                cost += at[RATE, j] * abs(edge - at[MARK, j])
            else:
                common = np.uint64(0)
                for word in range(bits.shape[1]):
                    common |= mask[k, ix(word)] & bits[j, ix(word)]
                cost += 0.0 if common else np.inf
            cost, changes = cost + at[TOLL, j], changes + at[FRESH, j]
            if cost >= left or changes > spare:
                break
            fresh |= bit(at[FRESH, j] > 0, j & ix(63))
        else:
            alive[ix(count)], needs[ix(count)] = leaf, fresh
            costs[ix(count)] = HERE if is_here else cost
            count += 1
    return count


@kernel
def _pull(slots: Slots, sums: Sums, work: Work, leaf: int, gain: float) -> None:
    """Share a leaf's gain among the ways in which the point must move to reach it."""
    cells, pulls, unmet = work.cells, work.pulls, 0
    for is_sharing in range(2):
        for k in range(sums.starts[leaf], sums.starts[leaf + 1]):
            j, a, b = sums.coordinate[k], sums.first[k], sums.last[k]
            cell = cells[CELL, j]
            single = cell - slots.runs[j]
            if a <= cell <= b or (
                single >= 0 and sums.mask[k, single >> 6] & bit(True, single & 63)
            ):
                continue
            if not is_sharing:
                unmet += 1
                continue
            runs = single < 0 and max(a, cells[FIRST, j]) <= min(b, cells[LAST, j])
            way = (UP if a > cell else DOWN) if runs else OTHER
            pulls[j, way, 0] += gain / unmet
            pulls[j, way, 1] += gain / unmet * (a if way == UP else b + 1)


@kernel
def most_gained(slots: Slots, sums: Sums, work: Work, which: int, count: int, spare: int) -> float:
    """The most that the trees can add to one sum within the box. Their best leaves add to `pulls`.

    Each tree can add its best leaf at most. With few changes to `spare`, a leaf's gain is also
    shared among the fresh slots that it needs, and only the slots with the most can be had. Slots
    that are 64 apart count as one, which only loosens that.
    """
    value, tree, alive, needs = sums.value[which], sums.tree, work.alive, work.needs
    costs, shares = work.costs, work.shares
    plain, settled, start, used = 0.0, 0.0, 0, np.uint64(0)
    while start < count:
        end, here, free, best = start, 0.0, -np.inf, alive[start]
        own = tree[ix(best)]
        while end < count and tree[ix(alive[ix(end)])] == own:
            leaf = alive[ix(end)]
            y = value[ix(leaf)]
            here = y if costs[ix(end)] == HERE else here
            free = free if needs[ix(end)] else max(free, y)
            best = leaf if y > value[ix(best)] else best
            end += 1
        if value[best] > here:
            plain, settled = plain + value[best] - here, settled + free - here
            _pull(slots, sums, work, best, value[best] - here)
        touched = np.uint64(0)
        for place in range(start, end if value[best] > free else start):
            gain, rest, size = value[ix(alive[ix(place)])] - free, needs[ix(place)], 0
            if gain > 0:
                touched |= rest
                while rest:
                    rest, size = rest & (rest - np.uint64(1)), size + 1
                rest, gain = needs[ix(place)], gain / size
                while rest:
                    j, rest = take_bit(rest)
                    shares[0, ix(j)] = max(shares[0, ix(j)], gain)
        used |= touched
        while touched:
            j, touched = take_bit(touched)
            shares[1, ix(j)] += shares[0, ix(j)]
            shares[0, ix(j)] = 0.0
        start = end
    while used:
        top, rest = take_bit(used)
        while rest:
            j, rest = take_bit(rest)
            top = j if shares[1, j] > shares[1, top] else top
        settled += shares[1, top] if spare > 0 else 0.0
        shares[1, top], used, spare = 0.0, used ^ bit(True, top), spare - 1
    return min(plain, settled)


@kernel
def strongest(pulls: Array) -> tuple[int, int]:
    """The slot and the way that pull most, or -1 if none does."""
    slot, way, most = -1, 0, 0.0
    for j in range(len(pulls)):
        for each in range(3):
            if pulls[j, each, 0] > most:
                slot, way, most = j, each, pulls[j, each, 0]
    return slot, way
