"""Kernels for the formulas and limits of a box: narrowing them by their inputs, and the reverse.

Both ways rest on `intervals.range_over` alone. A stretch of an input is cut off only once the
formula's range over it was seen to miss what the box allows.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.intervals import FIRST_BINARY, range_over, value_of
from paribus.engines.kernel import inner_kernel
from paribus.engines.regions.plans.arrays import (
    CONSTANT,
    FORMULA,
    INPUT,
    PRUNED,
    Case,
    Layout,
    Work,
)
from paribus.engines.regions.plans.boxes import Record, first_move, move_after

Range = tuple[float, float, bool]
KEPT = -2
"""In place of a formula that the cheapest point breaks."""
STEP_WORK = 15
"""The units of work for one step of a formula."""
_MOST_GUESSES = 100
"""Enough to halve a float down to its last bit. Fewer would only cut off less."""
_NO_OVERFLOW, _UNDERFLOW = 1e30, 1e-37
"""Between these sizes, even float32 rounds by a fixed share."""


@inner_kernel
def range_in(
    layout: Layout, case: Case, work: Work, box: Array, j: int, pinned: bool, at_point: bool
) -> Range:
    """Of the formula of slot `j`. Levels count whether or not they are allowed."""
    slot, stack, numbers, top = layout.slots[j], work.operands, layout.numbers, -1
    work.search[0].spent += STEP_WORK * (slot.steps_end - slot.steps)
    for place in range(slot.steps, slot.steps_end):
        step = layout.steps[place]
        if step.operation == CONSTANT:
            top, low = top + 1, case.constants[step.source]
            high, missing = low, np.isnan(low)
        elif step.operation == INPUT:
            side, point = box[step.source], work.at[step.source]
            is_pinned = pinned and not np.isnan(side.pin)
            top, low = top + 1, side.pin if is_pinned else point.x
            if step.by_code >= 0:
                low = numbers[step.by_code + (-1 if np.isnan(low) else int(low))]
            high, missing = low, np.isnan(low)
            if not (at_point or is_pinned) and side.low <= side.high:
                if step.by_code < 0:
                    low, high = side.low, side.high
                else:
                    for code in range(int(side.low), int(side.high) + 1):
                        number = numbers[step.by_code + code]
                        low, high = np.fmin(low, number), np.fmax(high, number)
        else:
            other = top
            top -= step.operation >= FIRST_BINARY
            a, b = stack[top], stack[other]
            if at_point:
                low = high = value_of(step.operation, a[0], b[0])
                missing = np.isnan(low)
            else:
                low, high, missing = range_over(
                    step.operation, a[0], a[1], a[2] > 0, b[0], b[1], b[2] > 0
                )
        stack[top, 0], stack[top, 1], stack[top, 2] = low, high, missing
    return stack[0, 0], stack[0, 1], stack[0, 2] > 0


@inner_kernel
def _meets(found: Range, side: Record) -> bool:
    return bool((found[0] <= side.high and side.low <= found[1]) or (found[2] and side.stays))


@inner_kernel
def _shave(
    layout: Layout, case: Case, work: Work, box: Array, j: int, k: int, sign: float, whole: Range
) -> bool:
    """Cut off the low (1) or high (-1) end of input `k`, as far as formula `j` rules it out.

    The edge is found by false position, in its Illinois form. Returns whether there was one.
    """
    side, allowed, start, numbers = box[k], box[j], case.starts[k], layout.numbers
    low, high, pinned = side.low, side.high, layout.slots[j].kind == FORMULA
    no, yes = (low, high) if sign > 0 else (high, low)
    side.low = side.high = no
    found = range_in(layout, case, work, box, j, pinned, False)
    if _meets(found, allowed):
        side.low, side.high = low, high
        return False
    is_above = found[0] > allowed.high
    miss_no = found[0] - allowed.high if is_above else allowed.low - found[1]
    miss_yes = whole[0] - allowed.high if is_above else allowed.low - whole[1]
    first, streak = move_after(numbers, start, no, sign), 0
    for _ in range(_MOST_GUESSES):
        if sign * first >= sign * yes:
            break
        share = miss_no / (miss_no - miss_yes)
        if not 0 < share <= 1 or abs(streak) > 3:  # A pole or a plateau: guessing is of no use.
            share = 0.5
        x = first_move(numbers, start, no + share * (yes - no), sign)
        x = x if sign * x < sign * yes else move_after(numbers, start, yes, -sign)
        x = x if sign * x > sign * first else first
        side.low, side.high = (low, x) if sign > 0 else (x, high)
        found = range_in(layout, case, work, box, j, pinned, False)
        miss = found[0] - allowed.high if is_above else allowed.low - found[1]
        if _meets(found, allowed):
            yes, miss_yes, streak = x, miss, max(streak, 0) + 1
            miss_no /= 2 if streak > 1 else 1
        else:
            no, miss_no, streak = x, miss, min(streak, 0) - 1
            miss_yes /= 2 if streak < -1 else 1
            first = move_after(numbers, start, no, sign)
    side.low, side.high = (first, high) if sign > 0 else (low, first)
    return True


@inner_kernel
def _narrow_to_multiple(side: Record, other: Record, factor: float, blur: float) -> None:
    """Intervals can't see that two ratios of the same columns rise and fall together."""
    a, b = factor * other.low, factor * other.high
    size = abs(a) + abs(b) + abs(other.low) + abs(other.high)
    if size < _NO_OVERFLOW and not other.stays and side.low <= side.high:
        low, high, least = min(a, b), max(a, b), _UNDERFLOW * (1 + abs(factor))
        side.low = max(side.low, low - blur * abs(low) - least)
        side.high = min(side.high, high + blur * abs(high) + least)


@inner_kernel
def follow(layout: Layout, case: Case, work: Work, box: Array, shaves: bool) -> tuple[int, bool]:
    """Narrow each formula to what its inputs can give, and clamp its value into that.

    Returns a formula that the cheapest point breaks, or KEPT, or PRUNED if every point breaks one;
    and whether an input was narrowed in turn, after which the point is out of date.
    """
    broken, narrowed = KEPT, False
    for j in range(len(box)):
        slot, factor = layout.slots[j], case.starts[j].factor
        if slot.twin >= 0:
            _narrow_to_multiple(box[j], box[slot.twin], factor, slot.blur)
            _narrow_to_multiple(box[slot.twin], box[j], 1 / factor, slot.blur)
    for j in range(len(box)):
        side, pinned = box[j], layout.slots[j].kind == FORMULA
        if layout.slots[j].kind < FORMULA:
            continue
        found = range_in(layout, case, work, box, j, pinned, False)
        low, high = np.maximum(found[0], side.low), np.minimum(found[1], side.high)
        side.stays &= found[2]
        if not (low <= high or side.stays):
            return PRUNED, False
        binds = not (low == found[0] and high == found[1] and side.stays == found[2])
        for k in range(len(box) if shaves and binds else 0):
            is_free = work.at[k].slides and (np.isnan(box[k].pin) or not pinned)
            for sign in (1.0, -1.0):
                if layout.inputs[j, k] and is_free and box[k].low < box[k].high:
                    narrowed |= _shave(layout, case, work, box, j, k, sign, found)
        side.low, side.high = (low, high) if low <= high else (np.nan, np.nan)
        x = range_in(layout, case, work, box, j, pinned, True)[0]
        if not (side.stays if np.isnan(x) else low <= x <= high):
            broken, x = j, np.fmin(np.fmax(x, low), high) if low <= high else np.nan
        work.at[j].x = x
    return broken, narrowed


@inner_kernel
def bisection(layout: Layout, box: Array, at: Array, j: int, pinned: bool) -> tuple[int, float]:
    """The slot and cut that halve the widest input of formula `j`, or PRUNED if all are points.

    An input that has not changed is first parted from its own value, which is the likeliest.
    """
    chosen, cut, widest = PRUNED, np.nan, -1.0
    for k in range(len(box)):
        low, high, x, span = box[k].low, box[k].high, at[k].x, layout.slots[k].span
        if not layout.inputs[j, k] or not low <= high or (pinned and not np.isnan(box[k].pin)):
            continue
        if box[k].stays:
            return k, np.nan
        if at[k].is_fresh and low < high:
            return k, np.nextafter(x, np.inf) if x < high else x
        if low < high and (high - low) / span > widest:
            chosen, widest = k, (high - low) / span
            # A range that ends with its dtype is cut within sight of the point.
            sight = 4 * max(span, abs(x))
            middle = min(max(low / 2 + high / 2, x - sight), x + sight)
            cut = max(middle, np.nextafter(low, np.inf))
    return chosen, cut
