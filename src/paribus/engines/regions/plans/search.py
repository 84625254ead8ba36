"""Branch and bound for the cheapest point that meets the goals.

A box's cheapest point is the row, clamped into it. If that meets the goals, it is the incumbent,
and lowers the budget. Otherwise the box keeps only the leaves that the budget can reach, and is
pruned if even the best of those fall short. If not, it is split where they pull most.

The search goes depth first, in rounds. The budget starts small, which leaves few leaves, and grows
from round to round. A round that ends proves that nothing is cheaper than its budget.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import inner_kernel, kernel
from paribus.engines.regions.plans.arrays import (
    FORMULA,
    MET,
    PRUNED,
    Answers,
    Case,
    Layout,
    Settings,
    Work,
)
from paribus.engines.regions.plans.boxes import Record
from paribus.engines.regions.plans.branching import (
    CHEAPER_FIRST,
    branch,
    copy_box,
    goal_value,
    visit,
)
from paribus.engines.regions.plans.leaves import LEAF_WORK, fold
from paribus.engines.regions.plans.margins import (
    BREACHED,
    HOLDS,
    hold_to_margin,
    open_box,
)

_FOLDED, _PRICED = range(2)
"""The bottom of the stack keeps the whole box for all rounds: with all the row's leaves, and with
those that can be reached at any cost, each with its floor."""
_GROWTH, _FAST_GROWTH = 2.0, 4.0
"""Of the budget from round to round, and where the work does not grow with it. Slower growth
repeats more work, and faster growth overshoots the cheapest plan by more."""
_LEVEL, _DEEP = 1.3, 20
"""The work has levelled off if it grew by less than the first, in a round that went through the
row's leaves as many times as the second."""


@inner_kernel
def _begin(layout: Layout, case: Case, work: Work, settings: Settings) -> None:
    search, node = work.search[0], work.nodes[_FOLDED]
    search.incumbent, search.budget, search.least_shortfall = np.inf, 0.0, np.inf
    search.spent, search.last_round, search.top, search.breaches = 0.0, 0.0, _PRICED, 0
    node.leaves, node.is_bisected = 0, True
    node.leaves_end = node.free = fold(layout, case, work, case.needed)
    for s in range(len(case.base)):
        work.settled[_FOLDED, s] = case.base[s]
    open_box(work, case.starts, _FOLDED)
    copy_box(work, _FOLDED, _PRICED)
    if visit(layout, case, work, settings, _PRICED, settings.sign, np.inf)[0] == PRUNED:
        search.budget = np.inf
    search.spent_before = search.spent


@inner_kernel
def _next_budget(search: Record, settings: Settings, leaves: int, dearest: float) -> float:
    """After a round. It is no more than the last one if the search is over."""
    if search.incumbent < np.inf:
        return float(search.incumbent - settings.same_cost)
    spent = search.spent - search.spent_before
    is_level = _DEEP * LEAF_WORK * leaves < spent < _LEVEL * search.last_round
    search.spent_before, search.last_round = search.spent, spent
    growth = _FAST_GROWTH if is_level or not leaves else _GROWTH
    budget = max(search.budget * growth, settings.first_budget)
    return float(budget) if budget * _GROWTH < dearest else np.inf


@inner_kernel
def _record(layout: Layout, at: Array, point: Array) -> None:
    for j in range(len(at)):
        point[j] = np.nan if at[j].is_fresh or layout.slots[j].kind >= FORMULA else at[j].x


@inner_kernel
def _step(layout: Layout, case: Case, work: Work, settings: Settings, answers: Answers) -> bool:
    """Visit the top box. Returns False if the search must stop."""
    search = work.search[0]
    row, top, sign = search.row, search.top, settings.sign
    if search.spent > settings.work_limit or top + len(work.at) + 4 > len(work.nodes):
        return False
    split = visit(layout, case, work, settings, top, sign, search.budget)
    if search.shortfall < search.least_shortfall:
        search.least_shortfall = search.shortfall
        _record(layout, work.at, answers.closest[row])
    if settings.has_margin and (split[0] == MET or split[2] == CHEAPER_FIRST):
        outcome = hold_to_margin(layout, case, work, settings, top, split[0] == MET)
        if outcome != HOLDS:
            return outcome == BREACHED
        if split[0] == MET:  # Take it in hand again.
            visit(layout, case, work, settings, top, sign, search.budget)
    if split[0] >= 0:
        branch(layout, case, work, top, split, search.budget)
    search.top += 1 if split[0] >= 0 else -1
    if split[0] != MET:
        return True
    _record(layout, work.at, answers.point[row])
    for g in range(len(layout.goals)):
        answers.reached[row, g] = goal_value(layout, work.totals, layout.goals[g], False)
    # Along a slope, a plan could be bettered by a hair without end. So halve the gap instead.
    gap = search.cost - answers.lower[row] if settings.has_slopes else 0.0
    search.incumbent, search.budget = search.cost, search.cost - max(settings.same_cost, gap / 2)
    return True


@kernel
def advance(
    layout: Layout, cases: Case, work: Work, settings: Settings, answers: Answers, units: float
) -> None:
    """Go on from `work.search`, until all rows are done or about so many units of work are."""
    search = work.search[0]
    while units > 0 and search.row < len(cases.starts):
        row = search.row
        starts, cells, constants, levels, earlier, base, needed, dearest = cases
        limits = levels[row], earlier[row], base[row], needed[row], dearest[row]
        case = Case(starts[row], cells[row], constants[row], *limits)
        if search.top < 0:
            _begin(layout, case, work, settings)
            units -= search.spent
        goes_on, spent = True, search.spent
        while goes_on and search.spent - spent < units:
            if search.top > _PRICED:
                goes_on = _step(layout, case, work, settings, answers)
                continue
            answers.lower[row] = max(answers.lower[row], search.budget)
            leaves = work.nodes[_PRICED].leaves_end - work.nodes[_PRICED].leaves
            budget = _next_budget(search, settings, leaves, case.dearest[0])
            goes_on = budget > search.budget
            answers.finished[row], search.budget, search.top = not goes_on, budget, _PRICED + 1
            copy_box(work, _PRICED, _PRICED + 1)
        units -= search.spent - spent
        if not goes_on:
            search.row, search.top = row + 1, -1
