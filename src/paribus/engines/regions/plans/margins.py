"""Kernels that hold a plan to its margin.

A plan's window holds all points at which its amounts go further, by up to their margins. If the
model fails at one of them, the breach, then it does so for every plan of the box whose window also
holds that point. So the box is cut at the breach, and the near part is `pin`ned: from then on the
model is bounded at the breach's amounts, in place of the plan's, which prunes far more than the
one plan.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import inner_kernel
from paribus.engines.regions.plans.arrays import (
    CONSTRAINT,
    FORMULA,
    MET,
    REQUIREMENT,
    Case,
    Layout,
    Settings,
    Work,
)
from paribus.engines.regions.plans.boxes import Record, first_move, move_after, rank
from paribus.engines.regions.plans.branching import (
    CHEAPER_FIRST,
    branch,
    copy_box,
    goal_value,
    visit,
)
from paribus.engines.regions.plans.formulas import bisection, range_in

HOLDS, BREACHED, STOPPED = range(3)


@inner_kernel
def open_box(work: Work, starts: Array, top: int) -> None:
    """Let a box of the stack hold all that the starts allow."""
    for j in range(len(starts)):
        side, start = work.boxes[top, j], starts[j]
        side.low, side.high, side.stays, side.pin = start.low, start.high, start.stays, np.nan


@inner_kernel
def _with_all_leaves(work: Work, top: int, free: int) -> None:
    """The bottom of the stack keeps all the row's leaves."""
    node = work.nodes[top]
    node.leaves, node.leaves_end, node.free = 0, work.nodes[0].leaves_end, free
    for s in range(work.settled.shape[1]):
        work.settled[top, s] = work.settled[0, s]


@inner_kernel
def _further(numbers: Array, start: Record, x: float, margin: float, sign: float) -> float:
    """`Limits.further`, for one amount."""
    end = min(max(x + sign * margin, start.lowest), start.highest)
    for hole in range(start.holes, start.holes_end):
        if sign * x < sign * numbers[hole] <= sign * end:
            end = numbers[hole]
    return first_move(numbers, start, end, -sign)


@inner_kernel
def _open_window(layout: Layout, case: Case, work: Work) -> None:
    """Start from the plan in hand, with every value that the column takes, and at no cost."""
    for j in range(len(work.window)):
        work.window[j] = case.starts[j]
        slot, start, place = layout.slots[j], work.window[j], work.at[j]
        if slot.kind == CONSTRAINT:
            start.low, start.high, start.stays = -np.inf, np.inf, True
        if slot.kind >= FORMULA:
            continue
        sign, start.own = np.sign(place.x - start.own), place.x
        start.weight, start.stride, start.stays = 0.0, 0.0, not place.slides
        start.listed, start.listed_end = slot.values, slot.values_end
        start.low = start.high = np.nan
        if not place.slides:
            start.cell = place.cell
            continue
        end = _further(layout.numbers, start, place.x, slot.margin, sign) if sign else place.x
        start.low, start.high = min(place.x, end), max(place.x, end)
        lows = layout.cells.low  # type: ignore[attr-defined]
        start.cell = rank(lows, slot.cells, slot.cells + slot.runs, place.x) - slot.cells


@inner_kernel
def seek_breach(layout: Layout, case: Case, work: Work, settings: Settings, base: int) -> int:
    """Search the window of the plan in hand, on the stack above its box."""
    _open_window(layout, case, work)
    needed, goals = work.window_needed, layout.goals
    for g in range(len(goals)):
        needed[g] = case.needed[g] - goals[g].hair / 10
    starts, earlier = work.window, case.earlier[:0]
    window = Case(
        starts, case.cells, case.constants, case.levels, earlier, case.base, needed, case.dearest
    )
    top, outcome, patience = base + 1, HOLDS, settings.more
    open_box(work, starts, top)
    _with_all_leaves(work, top, work.nodes[base].free)
    while top > base and patience > 0:
        if work.search[0].spent > settings.work_limit or top + 3 > len(work.nodes):
            return STOPPED
        split = visit(layout, window, work, settings, top, -1.0, np.inf)
        if split[0] == MET:
            outcome = BREACHED
            for j in range(len(starts)):
                work.breach[j] = work.at[j].x
            for g in range(len(goals)):  # A worse breach rules out more.
                if g + 1 == len(goals) or goals[g + 1].clause != goals[g].clause:
                    value = goal_value(layout, work.totals, goals[g], False)
                    needed[g] = min(needed[g], value - goals[g].hair)
        elif split[0] >= 0:
            branch(layout, window, work, top, split, np.inf)
            top += 1
        else:
            top -= 1
        patience -= outcome == BREACHED
    return outcome


@inner_kernel
def exclude_breach(layout: Layout, case: Case, work: Work, top: int, budget: float) -> int:
    """Cut the box at the breach, and pin its near part. Returns the new top of the stack."""
    for j in range(len(work.window)):
        x, breach = work.window[j].own, work.breach[j]
        if layout.slots[j].kind >= FORMULA:
            continue
        work.at[j].x, work.at[j].is_fresh = x, False
        side, sign = work.boxes[top, j], np.sign(breach - x)
        if (sign > 0 and side.high > breach) or (sign < 0 and side.low < breach):
            copy_box(work, top, top + 1)
            top, near = top + 1, work.boxes[top + 1, j]
            last = first_move(layout.numbers, case.starts[j], breach, -sign)
            beyond = move_after(layout.numbers, case.starts[j], breach, sign)
            if sign > 0:
                near.high, side.low = last, beyond
            else:
                near.low, side.high = last, beyond
    copy_box(work, top, top + 1)
    pinned = work.boxes[top + 1]
    for j in range(len(pinned)):
        side, kind = pinned[j], layout.slots[j].kind
        if kind == FORMULA:  # Its range was that under other pins.
            side.low, side.high, side.stays = -np.inf, np.inf, True
        elif kind < FORMULA:
            is_further = abs(work.breach[j] - work.window[j].own) > 0
            side.pin = work.breach[j] if is_further else np.nan
    for j in range(len(pinned)):  # An input that does not exist is no breach.
        is_moved = False
        for k in range(len(pinned) if layout.slots[j].kind == REQUIREMENT else 0):
            is_moved |= layout.inputs[j, k] and not np.isnan(pinned[k].pin)
        if is_moved:
            _, high, missing = range_in(layout, case, work, pinned, j, True, False)
            k, cut = bisection(layout, pinned, work.at, j, True)
            if k >= 0 and (high > case.starts[j].high or missing > case.starts[j].stays):
                branch(layout, case, work, top, (k, cut, CHEAPER_FIRST), budget)
                return top + 1
    copy_box(work, top + 1, top)
    _with_all_leaves(work, top, work.nodes[top].free)
    return top
