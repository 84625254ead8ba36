"""Branch and bound for the cheapest point that meets the goals.

A box's cheapest point is the row, clamped into it. If that meets the goals, it is the best plan so
far and lowers the budget. Otherwise the box keeps only the leaves that the budget can reach, and is
dropped if the best of those fall short. If not, it is split where they pull most.

The search goes depth first, in rounds. The budget starts small, which leaves few leaves, and grows
from round to round. A round that ends proves that nothing is cheaper than its budget.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import kernel
from paribus.engines.regions.plans.arrays import (
    AMOUNT,
    BEFORE,
    BEST,
    BUDGET,
    DEAREST,
    FRESH,
    HIGH,
    LOW,
    LOWER,
    POINT,
    RATE,
    ROOTS,
    ROW,
    SPENT,
    STAY,
    TOP,
    Answers,
    Cases,
    Formulas,
    Slots,
    Sums,
    Work,
)
from paribus.engines.regions.plans.boxes import bisection, cheapest, halve, locate, narrow, snap
from paribus.engines.regions.plans.formulas import EMPTY, SOUND, follow
from paribus.engines.regions.plans.leaves import HERE, OTHER, most_gained, strongest, within_reach
from paribus.engines.regions.plans.slopes import climb

SAME_COST = 1e-9
SAME_SMOOTH_COST = 1e-7
"""Along a slope or a formula, costs come ever closer, so these count as equal."""
_FIRST_BUDGET = 0.01
_GROWTH = 1.4
_DROP, _MET = -1, -2
_BOX_EFFORT = 100


@kernel
def _goal_value(sums: Sums, totals: Array, goal: int) -> float:
    """A table is read at the next point of its grid, which can only be too high."""
    value = 0.0
    for which in range(len(totals)):
        if sums.goal[which] == goal and sums.grid[which, 1]:
            place = np.ceil((totals[which] - sums.grid[which, 0]) / sums.grid[which, 1])
            value += sums.table[which, int(min(max(place, 0.0), sums.table.shape[1] - 1.0))]
        elif sums.goal[which] == goal:
            value += totals[which]
    return value


@kernel
def _add_up(sums: Sums, work: Work, count: int) -> None:
    """Each sum at the cheapest point."""
    for which in range(len(sums.base)):
        total = sums.base[which]
        for place in range(count):
            total += sums.value[which, work.alive[place]] if work.costs[place] == HERE else 0.0
        for j in range(sums.slopes.shape[1]):
            if sums.slopes[which, j] and not np.isnan(work.at[POINT, j]):
                total += sums.slopes[which, j] * work.at[POINT, j]
        work.totals[0, which] = total


@kernel
def _split(
    slots: Slots,
    sums: Sums,
    formulas: Formulas,
    work: Work,
    needed: Array,
    count: int,
    left: float,
    spare: int,
) -> tuple[int, float, bool]:
    """The slot and cut to split on, and whether the side away from the point is the likelier.

    In place of a slot: _MET if the point meets the goals, and _DROP if no point of the box can.
    """
    box, at, totals, pulls = work.box, work.at, work.totals, work.pulls
    pulls.fill(0.0)
    chosen, cut, through, widest = _MET, np.nan, -1, 0.0
    for goal in range(len(needed)):
        if _goal_value(sums, totals[0], goal) >= needed[goal]:
            continue
        chosen, sloped = max(chosen, _DROP), -1
        for which in range(len(sums.base)):
            if sums.goal[which] != goal:
                continue
            totals[1, which] = totals[0, which] + most_gained(
                slots, sums, work, which, count, spare
            )
            for j in range(len(slots.kind)):
                slope = sums.slopes[which, j]
                if not slope or not box[LOW, j] <= box[HIGH, j]:
                    continue
                if box[STAY, j] and not at[RATE, j]:  # What a slope adds depends on that first.
                    return j, np.nan, False
                gain = slope * (box[HIGH if slope > 0 else LOW, j] - at[POINT, j])
                if slots.kind[j] == AMOUNT:
                    sloped = which
                elif gain > 0:
                    totals[1, which] += gain
                    through, widest = (j, gain) if gain > widest else (through, widest)
        need = needed[goal] - _goal_value(sums, totals[1], goal)
        if need > 0:
            if sloped < 0:
                return _DROP, np.nan, False
            chosen, cut = climb(slots, sums.slopes[sloped], box, at, work.moves, need, left, spare)
            if chosen < 0:
                return _DROP, np.nan, False
    j, way = strongest(pulls)
    if j >= 0 and way != OTHER:
        cell = int(np.rint(pulls[j, way, 1] / pulls[j, way, 0]))
        return j, slots.edges[0, slots.cell_starts[j] + cell], False
    if j >= 0:
        return j, np.nan if box[STAY, j] else np.floor((box[LOW, j] + box[HIGH, j]) / 2) + 1, False
    if through >= 0 and (chosen < 0 or widest > 0.5 * need):
        which = len(formulas.slot) - 1
        while formulas.slot[which] != through:
            which -= 1
        chosen, cut = bisection(slots, formulas.inputs[which], box, at)
    return chosen, cut, True


@kernel
def _push(slots: Slots, own: Array, work: Work, count: int, j: int, cut: float, far: bool) -> None:
    """Replace the top box by its halves. They get a list of their own if that is much shorter,
    so that all the lists on the stack have a bounded length."""
    top, boxes, lists = int(work.state[TOP]), work.boxes, work.lists
    start, end = lists[top]
    if 7 * count < 6 * (end - start):
        start, end = end, end + count
        for place in range(count):
            work.pool[start + place] = work.alive[place]
    for child in range(top, top + 2):
        lists[child, 0], lists[child, 1] = start, end
        for part in range(3):
            for each in range(len(own)):
                boxes[child, part, each] = work.box[part, each]
    below_first = int((work.at[POINT, j] >= cut) == far)
    halve(slots, own[j], j, cut, boxes[top + below_first], boxes[top + 1 - below_first])
    work.state[TOP] += 2


@kernel
def _restart(slots: Slots, cases: Cases, row: int, work: Work, budget: float) -> None:
    """Begin a round with the whole box, and the leaves that the row can afford."""
    state, box = work.state, work.boxes[0]
    start = end = int(state[ROOTS])
    for place in range(start):
        work.pool[end] = work.pool[place]
        end += work.root_costs[place] < budget
    for j in range(len(slots.kind)):
        low, high, own = cases.low[row, j], cases.high[row, j], cases.own[row, j]
        if slots.kind[j] == AMOUNT and low <= high:
            low, high = snap(slots, j, own, low, 1.0), snap(slots, j, own, high, -1.0)
        box[LOW, j], box[HIGH, j], box[STAY, j] = low, high, 1.0
    work.lists[0, 0], work.lists[0, 1] = start, end
    state[BUDGET], state[TOP], state[BEFORE], state[SPENT] = budget, 1, state[SPENT], 0


@kernel
def _next_budget(state: Array, unit: float, same: float) -> float:
    """After a round. NaN if the search is over."""
    if state[BEST] < np.inf:
        return float(state[BEST] - same) if state[BUDGET] < state[BEST] - same else np.nan
    if state[BUDGET] == np.inf:
        return np.nan
    levels_off = 20 * state[ROOTS] < state[SPENT] < 1.3 * state[BEFORE]
    growth = 4.0 if levels_off or not state[ROOTS] else _GROWTH
    budget = max(state[BUDGET] * growth, _FIRST_BUDGET * unit)
    return float(budget) if budget * _GROWTH < state[DEAREST] else np.inf


@kernel
def advance(
    slots: Slots,
    sums: Sums,
    formulas: Formulas,
    cases: Cases,
    answers: Answers,
    work: Work,
    dearest: Array,
    unit: float,
    max_changes: int,
    is_smooth: bool,
    effort: int,
) -> None:
    """Go on from `work.state` until all rows are done, or about `effort` leaves were looked at.

    `dearest` is the most that each row's plans can cost, and `unit` a usual cost. A row begins when
    TOP is -1, with one box that prices all the leaves. The caller gives up on a row by moving on to
    the next ROW. In a problem that `is_smooth`, a plan could be bettered by a hair without end, so
    each one moves the budget halfway to the lower bound.
    """
    state, box, at = work.state, work.box, work.at
    same = SAME_SMOOTH_COST if is_smooth else SAME_COST
    while effort > 0 and state[ROW] < len(cases.own):
        row, is_new = int(state[ROW]), state[TOP] < 0
        budget = np.inf
        if is_new:
            state[LOWER], state[BEST], state[ROOTS], state[DEAREST] = 0, np.inf, 0, dearest[row]
        elif not state[TOP]:
            answers.lower[row] = state[LOWER] = max(state[LOWER], state[BUDGET])
            budget = _next_budget(state, unit, same)
        if np.isnan(budget) or state[TOP] >= len(work.boxes):
            answers.finished[row], state[ROW], state[TOP] = np.isnan(budget), row + 1, -1
            continue
        if state[TOP] <= 0:
            _restart(slots, cases, row, work, budget)
        if is_new:
            work.lists[0, 1] = len(sums.tree)
            for leaf in range(len(sums.tree)):
                work.pool[leaf] = leaf
        state[TOP] -= 1
        top = int(state[TOP])
        for part in range(3):
            for j in range(box.shape[1]):
                box[part, j] = work.boxes[top, part, j]
        start, end = work.lists[top]
        effort, state[SPENT] = effort - end + start - _BOX_EFFORT, state[SPENT] + end - start
        cost, changes = cheapest(slots, cases, row, box, at)
        left, spare = state[BUDGET] - cost, max_changes - changes
        if not left > 0 or spare < 0 or not narrow(slots, cases, row, box, at, left, not spare):
            continue
        broken = follow(formulas, cases, row, box, at, work.stack)
        if broken == EMPTY:
            continue
        locate(slots, cases, row, box, at, work.cells, work.bits)
        count = within_reach(slots, sums, work, start, end, left, spare)
        _add_up(sums, work, count)
        j, cut, far = _split(slots, sums, formulas, work, cases.needed[row], count, left, spare)
        if j == _MET and broken != SOUND:
            j, cut = bisection(slots, formulas.inputs[broken], box, at)
        for goal in range(cases.needed.shape[1] if is_new or j == _MET else 0):
            value = _goal_value(sums, work.totals[0], goal)
            answers.reached[row, goal] = value if j == _MET else np.nan
            answers.start[row, goal] = value if is_new else answers.start[row, goal]
        if j == _MET:
            for each in range(box.shape[1]):
                answers.point[row, each] = np.nan if at[FRESH, each] else at[POINT, each]
            state[BEST] = cost
            state[BUDGET] = cost - max(same, is_smooth * (cost - state[LOWER]) / 2)
        elif j >= 0 and is_new:
            for place in range(count):
                work.pool[place], work.root_costs[place] = work.alive[place], work.costs[place]
            state[ROOTS], state[BUDGET] = count, 0
        elif j >= 0:
            _push(slots, cases.own[row], work, count, j, cut, far)
