"""Kernels that hold a plan to its margin.

A plan's window holds all points at which its amounts go further, by up to their margins. If the
model fails at one of them, the breach, then it does so for every plan of the box whose window also
holds that point. So the box is cut at the breach, and the near part is `pin`ned: from then on the
model is bounded at the breach's amounts, in place of the plan's, which prunes far more than the
one plan. Neighbouring boxes tend to fail at the same amounts, so each breach is tried on them too.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import inner_kernel
from paribus.engines.regions.plans.arrays import (
    CONSTRAINT,
    FORMULA,
    MET,
    PRUNED,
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
_PATIENCE = 4
"""The boxes in which a worse breach is sought, once there is one. More seldom repay their work."""
_TRIES = 4
"""The remembered breaches that are tried on a point, at about a quarter of a search each."""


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
def _downhill(layout: Layout, box: Array, at: Array, goal: Record) -> None:
    """Narrow a box to the ends at which a goal's slopes are worst."""
    for s in range(goal.sums, goal.sums_end):
        for j in range(len(box)):
            if at[j].slides and layout.slopes[s, j]:
                box[j].low = box[j].high = box[j].low if layout.slopes[s, j] > 0 else box[j].high


@inner_kernel
def _seek_breach(layout: Layout, case: Case, work: Work, settings: Settings, base: int) -> int:
    """Search the window, on the stack above its box. The pins go behind those remembered."""
    needed, goals = work.window_needed, layout.goals
    for g in range(len(goals)):
        needed[g] = case.needed[g] - goals[g].hair / 10
    starts, earlier = work.window, case.earlier[:0]
    window = Case(
        starts, case.cells, case.constants, case.levels, earlier, case.base, needed, case.dearest
    )
    top, outcome, patience = base + 1, HOLDS, _PATIENCE
    open_box(work, starts, top)
    _with_all_leaves(work, top, work.nodes[base].free)
    while top > base and patience > 0:
        if work.search[0].spent > settings.work_limit or top + 3 > len(work.nodes):
            return STOPPED
        split = visit(layout, window, work, settings, top, -1.0, np.inf)
        if split[0] == MET:
            outcome = BREACHED
            for j in range(len(starts)):
                x = work.at[j].x
                is_further = abs(x - starts[j].own) > 0  # A formula has no own value.
                work.breaches[work.search[0].breaches, j] = x if is_further else np.nan
            for g in range(len(goals)):  # A worse breach rules out more.
                if g + 1 == len(goals) or goals[g + 1].clause != goals[g].clause:
                    value = goal_value(layout, work.totals, goals[g], False)
                    if value <= needed[g]:
                        needed[g] = value - goals[g].hair
                        _downhill(layout, work.boxes[top], work.at, goals[g])
        elif split[0] >= 0:
            branch(layout, window, work, top, split, np.inf)
            top += 1
        else:
            top -= 1
        patience -= outcome == BREACHED
    return outcome


@inner_kernel
def _is_same(a: float, b: float) -> bool:
    return a == b or bool(np.isnan(a) and np.isnan(b))


@inner_kernel
def _cut_at(layout: Layout, case: Case, work: Work, top: int, pins: Array, keeps: bool) -> int:
    """Narrow a box to the plans that stop short of the pins. If it `keeps` the others, they are
    boxes below it. Returns its place."""
    for j in range(len(pins)):
        side, sign = work.boxes[top, j], np.sign(work.window[j].own - case.starts[j].own)
        if (sign > 0 and side.high > pins[j]) or (sign < 0 and side.low < pins[j]):
            last = first_move(layout.numbers, case.starts[j], pins[j], -sign)
            if keeps:
                copy_box(work, top, top + 1)
                beyond, top = move_after(layout.numbers, case.starts[j], pins[j], sign), top + 1
                side.low, side.high = (beyond, side.high) if sign > 0 else (side.low, beyond)
            near = work.boxes[top, j]
            near.low, near.high = (near.low, last) if sign > 0 else (last, near.high)
    return top


@inner_kernel
def _pin(layout: Layout, case: Case, work: Work, top: int, pins: Array) -> tuple[int, float]:
    """Pin a box. But an input that does not exist is no breach: if the pins may break a
    requirement, this returns a slot and a cut to split on instead."""
    box = work.boxes[top]
    _with_all_leaves(work, top, work.nodes[top].free)
    _take_in_hand(case, work)
    for k in range(len(box)):
        for j in range(0 if _is_same(box[k].pin, pins[k]) else len(box)):
            if layout.slots[j].kind == FORMULA and layout.inputs[j, k]:  # It is another one now.
                box[j].low, box[j].high, box[j].stays = -np.inf, np.inf, True
        box[k].pin = pins[k]
    for j in range(len(box)):
        is_moved = False
        for k in range(len(box) if layout.slots[j].kind == REQUIREMENT else 0):
            is_moved |= layout.inputs[j, k] and not np.isnan(pins[k])
        if is_moved:
            _, high, missing = range_in(layout, case, work, box, j, True, False)
            if high > case.starts[j].high or missing > case.starts[j].stays:
                k, cut = bisection(layout, box, work.at, j, True)
                return (k, cut) if k >= 0 else (PRUNED, np.nan)
    return MET, np.nan


@inner_kernel
def _take_in_hand(case: Case, work: Work) -> None:
    """The window keeps the plan while other boxes are visited."""
    for j in range(len(work.at)):
        x, own = work.window[j].own, case.starts[j].own
        work.at[j].x, work.at[j].is_fresh = x, _is_same(x, own)


@inner_kernel
def _may_apply(window: Array, box: Array, pins: Array) -> bool:
    """Whether the pins lie in the window, and are news to the box."""
    is_new = False
    for j in range(len(pins)):
        if not np.isnan(pins[j]) and not window[j].low <= pins[j] <= window[j].high:
            return False
        is_new |= not _is_same(pins[j], box[j].pin)
    return is_new


@inner_kernel
def _to_front(breaches: Array, place: int) -> None:
    for j in range(breaches.shape[1]):
        pin = breaches[place, j]
        for later in range(place, 0, -1):
            breaches[later, j] = breaches[later - 1, j]
        breaches[0, j] = pin


@inner_kernel
def hold_to_margin(
    layout: Layout, case: Case, work: Work, settings: Settings, top: int, is_real: bool
) -> int:
    """If the cheapest point of the box in hand has a breach, replace the box by what that leaves.

    The remembered breaches are tried first. Only for a point that `is_real` is a new one sought.
    """
    search, trial = work.search[0], top + len(work.at) + 1
    # Pins make a formula begin anew, so a box takes them only once between two bisections.
    takes_pins = is_real or (search.is_met and work.nodes[top].is_bisected)
    tries = _TRIES if search.is_met else 1
    _open_window(layout, case, work)
    for place in range(search.breaches + is_real):
        pins, is_new = work.breaches[place], place == search.breaches
        if is_new:
            outcome = _seek_breach(layout, case, work, settings, top)
            if outcome != BREACHED:
                return outcome
            search.breaches = min(place + 1, len(work.breaches) - 1)
        elif not (tries > 0 and _may_apply(work.window, work.boxes[top], pins)):
            continue
        copy_box(work, top, trial)
        _cut_at(layout, case, work, trial, pins, False)
        j, cut = _pin(layout, case, work, trial, pins)
        if j >= 0 and is_new:
            branch(layout, case, work, top, (j, cut, CHEAPER_FIRST), search.budget)
            search.top += 1
            return BREACHED
        if j == MET:
            is_pruned = visit(layout, case, work, settings, trial, 1.0, search.budget)[0] == PRUNED
            tries -= 1
            if is_pruned or is_new or (takes_pins and not search.is_met):
                near = _cut_at(layout, case, work, top, pins, True)
                copy_box(work, trial, near)
                search.top, work.nodes[near].is_bisected = near - is_pruned, False
                _to_front(work.breaches, place)
                return BREACHED
    _take_in_hand(case, work)
    return HOLDS
