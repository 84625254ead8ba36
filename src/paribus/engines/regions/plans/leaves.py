"""Kernels for a box's leaves: which are within reach, how much they can add, and where to split."""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import bit, count_bits, inline_kernel, inner_kernel, ix, take_bit
from paribus.engines.regions.plans.arrays import PRUNED, Case, Layout, Work
from paribus.engines.regions.plans.boxes import Record

_UP, _DOWN, _OTHER = range(3)
LEAF_WORK = 15
"""The units of work for one leaf of a box's list."""


@inline_kernel
def _holds(condition: Record, masks: Array, k: int, cell: int, runs: int) -> bool:
    if cell < runs:
        return bool(condition.first <= cell <= condition.last)
    return bool(masks[ix(k), ix((cell - runs) >> 6)] & bit(True, (cell - runs) & 63))


@inner_kernel
def fold(layout: Layout, case: Case, work: Work, needed: Array) -> int:
    """Begin the pool with the leaves that what can't change leaves alive. Returns how many.

    A clause that is met whatever changes, as one about another segment is, loses its later goals.
    """
    pool, conditions, masks, count, done = work.pool, layout.conditions, layout.masks, 0, -1
    for g in range(len(layout.goals)):
        goal = layout.goals[g]
        for s in range(goal.sums, goal.sums if goal.clause == done else goal.sums_end):
            own, least, lowest, tree = layout.sums[s], case.base[s], 0.0, -1
            for place in range(own.leaves, own.leaves_end):
                leaf = layout.leaves[ix(place)]
                for k in range(leaf.frozen, leaf.live):
                    each = conditions[ix(k)]
                    at = ix(each.slot)
                    if not _holds(each, masks, k, case.cells[at], layout.runs[at]):
                        break
                else:
                    pool[ix(count)], count = leaf, count + 1
                    if leaf.tree != tree:
                        least, lowest, tree = least + lowest, leaf.value, leaf.tree
                    lowest = min(lowest, leaf.value)
            is_plain = goal.sums_end - goal.sums == 1 and own.table < 0
            for j in range(len(layout.slots)):
                is_plain &= layout.slopes[s, j] == 0
            if is_plain and least + lowest - goal.hair > needed[g]:
                done = goal.clause
    work.search[0].spent += LEAF_WORK * len(layout.leaves)
    return count


@inner_kernel
def within_reach(layout: Layout, work: Work, top: int, budget: float, spare: int) -> None:
    """List the leaves that meet the box, within the budget and the `spare` changes, in `totals`.

    A tree whose leaves then all have one value is settled, and leaves the list. The box keeps the
    new list if that is much shorter, so that all lists on the stack have a bounded length.
    """
    node, pool, at, totals = work.nodes[top], work.pool, work.at, work.totals
    slots, cells, conditions, masks = layout.slots, layout.cells, layout.conditions, layout.masks
    for s in range(len(totals)):
        totals[s].settled, totals[s].here = work.settled[top, s], 0.0
        totals[s].leaves = totals[s].leaves_end = 0
    place, end, base = node.leaves, node.free, work.search[0].cost
    while place < node.leaves_end:
        tree, total, first = pool[ix(place)].tree, totals[ix(pool[ix(place)].sum)], end
        here, least, most = 0.0, np.inf, -np.inf
        while place < node.leaves_end and pool[ix(place)].tree == tree:
            leaf, place = pool[ix(place)], place + 1
            if leaf.floor >= budget:
                continue
            cost, needs, is_here = base, np.uint64(0), True
            for k in range(leaf.live, leaf.live_end):
                each = conditions[ix(k)]
                j = ix(each.slot)
                point = at[j]
                if _holds(each, masks, k, point.cell, slots[j].runs):
                    continue
                if max(each.first, point.first) > min(each.last, point.last):
                    common = np.uint64(0)
                    for word in range(masks.shape[1]):
                        common |= masks[ix(k), ix(word)] & work.singles[j, ix(word)]
                    if not common:
                        break
                elif point.rate and each.first > point.cell:
                    cost += point.rate * (
                        cells[ix(slots[j].cells + each.first)].low_mark - point.mark
                    )
                elif point.rate:
                    cost += point.rate * (
                        point.mark - cells[ix(slots[j].cells + each.last)].high_mark
                    )
                cost, is_here = cost + point.toll, False
                needs |= bit(point.is_fresh, j & ix(63))
                if cost >= budget or count_bits(needs) > spare:
                    break
            else:
                pool[ix(end)] = leaf
                kept, end = pool[ix(end)], end + 1
                kept.floor, kept.needs, kept.is_here = cost, needs, is_here
                here = leaf.value if is_here else here
                least, most = min(least, leaf.value), max(most, leaf.value)
        if least == most:
            total.settled, end = total.settled + here, first
        else:
            total.leaves = total.leaves if total.leaves_end else first
            total.here, total.leaves_end = total.here + here, end
    length = node.leaves_end - node.leaves
    work.search[0].spent += LEAF_WORK * length
    is_worth = not node.leaves or 4 * (end - node.free) < 3 * length
    if is_worth and end + work.nodes[0].leaves_end <= len(pool):
        node.leaves, node.leaves_end, node.free = node.free, end, end
        for s in range(len(totals)):
            work.settled[top, s] = totals[s].settled


@inner_kernel
def most_gained(pool: Array, shares: Array, total: Record, sign: float, spare: int) -> float:
    """The most that the trees can add to `sign` times one sum within the box.

    Each tree can add its best leaf at most. With few changes to `spare`, a leaf's gain is also
    shared among the further changes that it needs, and only those with the most can be had. Slots
    that are 64 apart count as one, which only loosens that.
    """
    plain, shared, start, used = 0.0, 0.0, total.leaves, np.uint64(0)
    while start < total.leaves_end:
        end, here, free, best = start, 0.0, -np.inf, -np.inf
        while end < total.leaves_end and pool[ix(end)].tree == pool[ix(start)].tree:
            leaf, end = pool[ix(end)], end + 1
            y = sign * leaf.value
            here, best = y if leaf.is_here else here, max(best, y)
            free = free if leaf.needs else max(free, y)
        plain, shared, touched = plain + best - here, shared + free - here, np.uint64(0)
        for place in range(start, end if best > free else start):
            gain, rest = sign * pool[ix(place)].value - free, pool[ix(place)].needs
            if gain > 0:
                touched, gain = touched | rest, gain / count_bits(rest)
                while rest:
                    j, rest = take_bit(rest)
                    shares[0, ix(j)] = max(shares[0, ix(j)], gain)
        used, start = used | touched, end
        while touched:
            j, touched = take_bit(touched)
            shares[1, ix(j)] += shares[0, ix(j)]
            shares[0, ix(j)] = 0.0
    while used:
        top, rest = take_bit(used)
        while rest:
            j, rest = take_bit(rest)
            top = j if shares[1, j] > shares[1, top] else top
        shared += shares[1, top] if spare > 0 else 0.0
        shares[1, top], used, spare = 0.0, used ^ bit(True, top), spare - 1
    return min(plain, shared)


@inner_kernel
def _pull(layout: Layout, at: Array, leaf: Record, gain: float) -> None:
    """Share a leaf's gain among the ways in which the point must move to reach it."""
    unmet = 0
    for is_sharing in range(2):
        for k in range(leaf.live, leaf.live_end):
            each = layout.conditions[ix(k)]
            point, runs = at[ix(each.slot)], layout.slots[ix(each.slot)].runs
            if _holds(each, layout.masks, k, point.cell, runs):
                continue
            if not is_sharing:
                unmet += 1
                continue
            way = _UP if each.first > point.cell else _DOWN
            if point.cell >= runs or max(each.first, point.first) > min(each.last, point.last):
                way = _OTHER
            point.pull[way] += gain / unmet
            point.pulled_to[way] += gain / unmet * (each.first if way == _UP else each.last + 1)


@inner_kernel
def strongest_pull(
    layout: Layout, work: Work, box: Array, goal: Record, sign: float
) -> tuple[int, float]:
    """The slot and cut that the best leaves of a goal's trees ask for most; PRUNED if none does."""
    pool, at = work.pool, work.at
    for j in range(len(at)):
        for way in range(3):
            at[j].pull[way] = at[j].pulled_to[way] = 0.0
    for s in range(goal.sums, goal.sums_end):
        place, end = work.totals[s].leaves, work.totals[s].leaves_end
        while place < end:
            best, here = pool[ix(place)], 0.0
            while place < end and pool[ix(place)].tree == best.tree:
                leaf, place = pool[ix(place)], place + 1
                here = leaf.value if leaf.is_here else here
                best = leaf if sign * leaf.value > sign * best.value else best
            if best.value != here:
                _pull(layout, at, best, sign * (best.value - here))
    chosen, chosen_way, most = PRUNED, _OTHER, 0.0
    for j in range(len(at)):
        for way in range(3):
            if at[j].pull[way] > most:
                chosen, chosen_way, most = j, way, at[j].pull[way]
    if chosen == PRUNED or (chosen_way == _OTHER and box[chosen].stays):
        return chosen, np.nan
    if chosen_way == _OTHER:
        return chosen, np.floor((box[chosen].low + box[chosen].high) / 2) + 1
    cell = int(np.rint(at[chosen].pulled_to[chosen_way] / most))
    return chosen, layout.cells[layout.slots[chosen].cells + cell].low
