"""Kernels for one box: its cheapest point, what a budget leaves of it, and its two halves."""

from typing import Any

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import bit, inner_kernel, kernel
from paribus.engines.regions.plans.arrays import AMOUNT, FORMULA, LEVEL, Case, Layout

Record = Any


@inner_kernel
def rank(values: Array, start: int, end: int, x: float) -> int:
    """The place of the last of `values[start:end]` that is at most `x`, or else `start`."""
    while end - start > 1:
        middle = (start + end) >> 1
        if values[middle] <= x:
            start = middle
        else:
            end = middle
    return start


@inner_kernel
def _interpolated(numbers: Array, xs: int, ys: int, count: int, x: float) -> float:
    at = rank(numbers, xs, xs + count, x) - xs
    if at == count - 1 or x <= numbers[xs + at]:
        return float(numbers[ys + at])
    rise, run = numbers[ys + at + 1] - numbers[ys + at], numbers[xs + at + 1] - numbers[xs + at]
    return float(numbers[ys + at] + (x - numbers[xs + at]) * rise / run)


@inner_kernel
def mark_of(numbers: Array, slot: Record, x: float) -> float:
    if slot.knots == slot.knots_end:
        return float(x / slot.span)
    return _interpolated(numbers, slot.knots, slot.knots_end, slot.knots_end - slot.knots, x)


@inner_kernel
def _amount_at(numbers: Array, slot: Record, mark: float) -> float:
    """NaN if no amount has that mark, or many have."""
    count = slot.knots_end - slot.knots
    if not count:
        return float(mark * slot.span)
    if not numbers[slot.knots_end] < mark < numbers[slot.knots_end + count - 1]:
        return np.nan
    return _interpolated(numbers, slot.knots_end, slot.knots, count, mark)


@inner_kernel
def _is_hole(numbers: Array, start: Record, x: float) -> bool:
    count = start.holes_end - start.holes
    return bool(count and numbers[rank(numbers, start.holes, start.holes_end, x)] == x)


@inner_kernel
def _on_lattice(numbers: Array, start: Record, x: float, sign: float) -> float:
    if start.listed < start.listed_end:
        at = rank(numbers, start.listed, start.listed_end, x)
        at += sign > 0 and numbers[at] < x
        is_past = at == start.listed_end or sign * numbers[at] < sign * x
        return float(sign * np.inf if is_past else numbers[at])
    while True:
        x = sign * np.ceil(sign * x) if start.is_whole else x
        if start.is_single:
            near = np.float32(x)
            is_short = sign * near < sign * x
            x = np.float64(np.nextafter(near, np.float32(sign * np.inf)) if is_short else near)
        if not _is_hole(numbers, start, x):
            return x + 0.0
        x = np.nextafter(x, sign * np.inf)


@kernel
def first_move(numbers: Array, start: Record, x: float, sign: float) -> float:
    """`Moves.up` (1) or `Moves.down` (-1) for one amount, from the same fields."""
    found = _on_lattice(numbers, start, x, sign)
    if start.stride:
        steps = sign * np.floor(sign * (x * start.scale - start.origin) / start.stride)
        for _ in range(3 + start.holes_end - start.holes):
            y = np.rint(start.origin + steps * start.stride) / start.scale
            y = np.rint(y) if start.is_whole else y
            y = np.float64(np.float32(y)) if start.is_single else y
            y = y + 0.0 if steps or np.isnan(start.own) else start.own
            if sign * y >= sign * x and not _is_hole(numbers, start, y):
                found = y
                break
            steps += sign
    return float(start.own if sign * x <= sign * start.own < sign * found else found)


@inner_kernel
def move_after(numbers: Array, start: Record, x: float, sign: float) -> float:
    return first_move(numbers, start, np.nextafter(x, sign * np.inf), sign)


@inner_kernel
def price(layout: Layout, case: Case, box: Array, at: Array) -> tuple[float, int]:
    """Clamp the row into the box. Returns the cost, which is infinite if the box is empty, and
    the number of changes. Formulas are left to `formulas.follow`."""
    cost, changes, numbers = 0.0, 0, layout.numbers
    for j in range(len(box)):
        slot, start, side, place = layout.slots[j], case.starts[j], box[j], at[j]
        place.x, place.mark, place.rate, place.toll = start.own, 0.0, 0.0, 0.0
        place.slides, place.is_fresh = slot.kind == AMOUNT and not start.stays, False
        if slot.kind >= FORMULA:
            continue
        while slot.kind == LEVEL and side.low <= side.high:
            if case.levels[slot.cells + int(side.low)]:
                break
            side.low += 1
        if side.stays:
            place.toll, place.is_fresh = start.weight, True
        elif not side.low <= side.high:
            return np.inf, 0
        elif place.slides:
            place.x = min(max(start.own, side.low), side.high)
            place.mark, place.rate = mark_of(numbers, slot, place.x), start.weight
            place.is_fresh = place.x == start.own
            if start.weight and not place.is_fresh:
                cost += start.weight * abs(place.mark - mark_of(numbers, slot, start.own))
        else:
            usual = side.low if slot.kind == LEVEL else first_move(numbers, start, slot.middle, 1.0)
            place.x, cost = min(max(usual, side.low), side.high), cost + start.weight
        changes += not place.is_fresh
    return cost, changes


@inner_kernel
def afford(layout: Layout, case: Case, box: Array, at: Array, left: float, spare: int) -> bool:
    """Cut off what costs more than is `left`, takes more changes than are `spare`, or repeats an
    earlier plan. Returns whether anything remains."""
    for plan in range(len(case.earlier)):
        lacking, last = 0, 0
        for j in range(len(box)):
            if case.earlier[plan, j] and at[j].is_fresh:
                lacking, last = lacking + 1, j
        if not lacking:
            return False
        if lacking == 1:
            at[last].toll = np.inf
    for j in range(len(box)):
        side, place = box[j], at[j]
        if place.is_fresh and (not spare or place.toll >= left):
            side.low = side.high = place.x if place.slides else np.nan
        elif place.rate and side.low < side.high:
            reach = left / place.rate + 1e-12 * (1 + abs(place.mark))  # Marks are rounded.
            for sign in (-1.0, 1.0):
                x = _amount_at(layout.numbers, layout.slots[j], place.mark + sign * reach)
                if sign < 0 and side.low < x <= place.x:
                    side.low = first_move(layout.numbers, case.starts[j], x, 1.0)
                elif sign > 0 and place.x <= x < side.high:
                    side.high = first_move(layout.numbers, case.starts[j], x, -1.0)
    return True


@inner_kernel
def seen(side: Record, place: Record) -> float:
    """The value at which the model is asked."""
    return float(place.x if np.isnan(side.pin) else side.pin)


@inner_kernel
def locate(layout: Layout, case: Case, box: Array, at: Array, singles: Array) -> None:
    """Find the point's cell in each slot, and the other cells that the box holds."""
    lows = layout.cells.low  # type: ignore[attr-defined]
    for j in range(len(box)):
        slot, side, place = layout.slots[j], box[j], at[j]
        place.cell, place.first, place.last = case.starts[j].cell, 1 << 30, -1
        for word in range(singles.shape[1]):
            singles[j, word] = 0
        x, first, end = seen(side, place), slot.cells, slot.cells + slot.runs
        if slot.kind == LEVEL and side.low <= side.high:
            place.cell = place.cell if place.is_fresh else int(x)
            for code in range(int(side.low), int(side.high) + 1):
                singles[j, code >> 6] |= bit(case.levels[first + code], code & 63)
        elif slot.runs and side.low <= side.high:
            if not np.isnan(x):
                place.cell = place.first = place.last = rank(lows, first, end, x) - first
            if np.isnan(side.pin) and not side.low == x == side.high:
                place.first = rank(lows, first, end, side.low) - first
                place.last = rank(lows, first, end, side.high) - first
        if slot.kind == FORMULA:
            singles[j, 0] = side.stays
            place.cell = slot.runs if np.isnan(x) else place.cell


@inner_kernel
def halve(numbers: Array, start: Record, cut: float, below: Record, above: Record) -> None:
    """Make two copies of a side into its parts below a cut and from it on. A cut of NaN parts
    staying, which is `below`, from moving."""
    above.stays = False
    if np.isnan(cut):
        below.low = below.high = np.nan
    else:
        below.high = min(below.high, move_after(numbers, start, cut, -1.0))
        above.low = max(above.low, first_move(numbers, start, cut, 1.0))
