"""One step of branch and bound: prune a box, find that its cheapest point will do, or split it."""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import inner_kernel
from paribus.engines.regions.plans.arrays import (
    AMOUNT,
    FORMULA,
    MET,
    PRUNED,
    Case,
    Layout,
    Settings,
    Work,
)
from paribus.engines.regions.plans.boxes import Record, afford, halve, locate, mark_of, price, seen
from paribus.engines.regions.plans.formulas import KEPT, bisection, follow
from paribus.engines.regions.plans.leaves import most_gained, strongest_pull, within_reach
from paribus.engines.regions.plans.slopes import climb

_BOX_WORK, _SLOT_WORK = 400, 120
"""The units of work for a box, and for each of its slots."""
_PASSES = 3
"""Formulas and the budget narrow each other without end, but little after two turns."""
_MOST_UNPRICED = 0.5
"""Moving a formula costs nothing until its inputs move. Where that hides more than this share of
what is left of the budget, the inputs are split first."""
_BY_TREES = -3
"""In place of a slot to split on, where only the trees can say."""
NEAR_FIRST, FAR_FIRST, CHEAPER_FIRST = range(3)
"""Which half of a box to search first."""


@inner_kernel
def copy_box(work: Work, source: int, target: int) -> None:
    work.nodes[target] = work.nodes[source]
    for j in range(work.boxes.shape[1]):
        work.boxes[target, j] = work.boxes[source, j]
    for s in range(work.settled.shape[1]):
        work.settled[target, s] = work.settled[source, s]


@inner_kernel
def _tighten(
    layout: Layout, case: Case, work: Work, box: Array, budget: float, max_changes: int
) -> tuple[float, int, int]:
    """Narrow the box, and find its cheapest point. Returns its cost, which is infinite if the box
    is pruned, the changes to spare, and a formula that the point breaks."""
    cost, spare, broken = np.inf, 0, KEPT
    for turn in range(_PASSES):
        work.search[0].spent += _BOX_WORK + _SLOT_WORK * len(box)
        cost, changes = price(layout, case, box, work.at)
        spare = max_changes - changes
        # A leaf's floor is rounded in another way, and must not rule out the point's own leaf.
        if not cost * (1 + 1e-13) < budget or spare < 0:
            return np.inf, 0, KEPT
        if not afford(layout, case, box, work.at, budget - cost, spare):
            return np.inf, 0, KEPT
        broken, narrowed = follow(layout, case, work, box, turn < _PASSES - 1)
        if broken == PRUNED:
            return np.inf, 0, KEPT
        if not narrowed:
            break
    return cost, spare, broken


@inner_kernel
def goal_value(layout: Layout, totals: Array, goal: Record, at_best: bool) -> float:
    """A table has an entry for each stretch of totals."""
    value = 0.0
    for s in range(goal.sums, goal.sums_end):
        own, total = layout.sums[s], totals[s].best if at_best else totals[s].here
        if own.table >= 0:
            place = min(max((total - own.origin) / own.spacing, 0.0), layout.tables.shape[1] - 1.0)
            total = layout.tables[own.table, int(place)]
        value += total
    return value


@inner_kernel
def _way_to(
    layout: Layout, case: Case, work: Work, box: Array, g: int, sign: float, left: float, spare: int
) -> tuple[int, float]:
    """Bound a goal that the point misses. Returns PRUNED if the whole box misses it, and else the
    split that its slopes ask for."""
    goal, at, sloped, through, widest = layout.goals[g], work.at, -1, -1, 0.0
    for s in range(goal.sums, goal.sums_end):
        total = work.totals[s]
        total.best = total.here + sign * most_gained(work.pool, work.shares, total, sign, spare)
        for j in range(len(box)):
            side, slope = box[j], sign * layout.slopes[s, j]
            if not slope or not side.low <= side.high or not np.isnan(side.pin):
                continue
            if side.stays:  # What a slope adds depends on that first.
                return j, np.nan
            gain = slope * ((side.high if slope > 0 else side.low) - at[j].x)
            if layout.slots[j].kind == AMOUNT:
                sloped = s
            elif gain > 0:
                total.best += sign * gain
                through, widest = (j, gain) if gain > widest else (through, widest)
    need, j, cut = sign * (case.needed[g] - goal_value(layout, work.totals, goal, True)), -1, np.nan
    if need > 0:
        if sloped >= 0:
            j, cut = climb(layout, case, layout.slopes[sloped], sign, box, work, need, left, spare)
        if j < 0:
            return PRUNED, np.nan
    if through >= 0 and not widest <= need / 2:
        halved = bisection(layout, box, at, through, True)
        j, cut = halved if halved[0] >= 0 else (j, cut)
    return j if j >= 0 else _BY_TREES, cut


@inner_kernel
def _next_goal(
    layout: Layout, case: Case, work: Work, box: Array, sign: float, left: float, spare: int
) -> tuple[int, int, float]:
    """A goal that is still open and the split that its slopes ask for, or else MET or PRUNED.

    A plan needs one goal of every clause. A breach needs every goal of one.
    """
    goals, first, found = layout.goals, 0, (-1, MET if sign > 0 else PRUNED, np.nan)
    while first < len(goals):
        end, missed, short = first, 0, 0.0
        while end < len(goals) and goals[end].clause == goals[first].clause:
            value = goal_value(layout, work.totals, goals[end], False)
            short = sign * (case.needed[end] - value)
            end, missed = end + 1, missed + (not short <= 0)
        if sign < 0 and not missed:
            return -1, MET, np.nan
        if sign < 0 or missed == end - first:
            work.search[0].shortfall = max(work.search[0].shortfall, short)
            opened = -1, PRUNED, np.nan
            for g in range(first, end):
                if sign * goal_value(layout, work.totals, goals[g], False) >= sign * case.needed[g]:
                    continue
                j, cut = _way_to(layout, case, work, box, g, sign, left, spare)
                if opened[0] < 0 or j == PRUNED:
                    opened = g if j != PRUNED else -1, j, cut
                if (j != PRUNED) == (sign > 0):
                    break
            if opened[0] < 0 and sign > 0:
                return opened
            found = opened if found[0] < 0 else found
        first = end
    return found


@inner_kernel
def _unpriced(layout: Layout, box: Array, at: Array, j: int) -> float:
    """About how much a point that breaks formula `j` may have to pay beyond its cost: the least
    that it costs to take one input across the box."""
    least = np.inf
    for k in range(len(box)):
        if layout.inputs[j, k] and at[k].slides and box[k].low < box[k].high:
            low = mark_of(layout.numbers, layout.slots[k], box[k].low)
            high = mark_of(layout.numbers, layout.slots[k], box[k].high)
            least = min(least, at[k].rate * (high - low))
    return least


@inner_kernel
def visit(
    layout: Layout, case: Case, work: Work, settings: Settings, top: int, sign: float, budget: float
) -> tuple[int, float, int]:
    """The slot to split a box of the stack on, or MET or PRUNED; the cut; and the order."""
    box, at, search = work.boxes[top], work.at, work.search[0]
    max_changes = settings.max_changes if sign > 0 else len(box)
    search.cost, spare, broken = _tighten(layout, case, work, box, budget, max_changes)
    search.shortfall, left = 0.0 if broken == KEPT else np.inf, budget - search.cost
    if search.cost == np.inf:
        search.shortfall = np.inf
        return PRUNED, np.nan, NEAR_FIRST
    locate(layout, case, box, at, work.singles)
    within_reach(layout, work, top, budget, spare)
    for s in range(len(work.totals)):
        total = work.totals[s]
        total.here += total.settled
        for j in range(len(box)):
            if layout.slopes[s, j] and not np.isnan(at[j].x):
                total.here += layout.slopes[s, j] * seen(box[j], at[j])
    g, j, cut = _next_goal(layout, case, work, box, sign, left, spare)
    search.is_met = j == MET
    if j == PRUNED or (j == MET and broken == KEPT):
        return j, cut, NEAR_FIRST
    if j == MET or (broken != KEPT and _unpriced(layout, box, at, broken) > _MOST_UNPRICED * left):
        halved = bisection(layout, box, at, broken, layout.slots[broken].kind == FORMULA)
        if j == MET or halved[0] >= 0:
            return halved[0], halved[1], CHEAPER_FIRST
    pulled = strongest_pull(layout, work, box, layout.goals[g], sign)
    if pulled[0] >= 0:  # Where moving is free, the half that the leaves pull to is the likelier.
        follows = left == np.inf if sign < 0 else settings.follows_pull
        return pulled[0], pulled[1], FAR_FIRST if follows else NEAR_FIRST
    return max(j, PRUNED), cut, FAR_FIRST


@inner_kernel
def branch(
    layout: Layout, case: Case, work: Work, top: int, split: tuple[int, float, int], budget: float
) -> None:
    """Replace the box in hand by its halves, with the one to search first on top."""
    j, cut, order = split
    work.nodes[top].is_bisected |= order == CHEAPER_FIRST
    copy_box(work, top, top + 1)
    is_point_above = work.at[j].x >= cut or (np.isnan(cut) and not work.at[j].is_fresh)
    below = top + (is_point_above == (order != NEAR_FIRST))
    above = 2 * top + 1 - below
    halve(layout.numbers, case.starts[j], cut, work.boxes[below, j], work.boxes[above, j])
    if order == CHEAPER_FIRST:  # A real point comes before that, as it may be the next incumbent.
        width = work.boxes.shape[1]
        far, _, far_broken = _tighten(layout, case, work, work.boxes[top + 1], budget, width)
        near, _, near_broken = _tighten(layout, case, work, work.boxes[top], budget, width)
        if (near_broken != KEPT, near) < (far_broken != KEPT, far):
            copy_box(work, top, top + 2)
            copy_box(work, top + 1, top)
            copy_box(work, top + 2, top + 1)
