"""Kernels for one box: the values that it holds, its cheapest point, and its two halves."""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import bit, kernel
from paribus.engines.regions.plans.arrays import (
    AMOUNT,
    CELL,
    DERIVED,
    FIRST,
    FRESH,
    HIGH,
    LAST,
    LEVEL,
    LOW,
    MARK,
    POINT,
    RATE,
    STAY,
    TOLL,
    Cases,
    Slots,
)
from paribus.engines.regions.plans.limits import STEP_DECIMALS

_PLACES = 10.0**STEP_DECIMALS


@kernel
def rank(values: Array, start: int, end: int, x: float) -> int:
    """The place of the last of `values[start:end]` that is at most `x`, or else `start`."""
    while end - start > 1:
        middle = (start + end) >> 1
        if values[middle] <= x:
            start = middle
        else:
            end = middle
    return start


@kernel
def _between(xs: Array, ys: Array, start: int, end: int, x: float) -> float:
    at = rank(xs, start, end, x)
    if at == end - 1 or x <= xs[at]:
        return float(ys[at])
    return float(ys[at] + (x - xs[at]) * (ys[at + 1] - ys[at]) / (xs[at + 1] - xs[at]))


@kernel
def mark(slots: Slots, j: int, x: float) -> float:
    start, end = slots.knot_starts[j], slots.knot_starts[j + 1]
    if start == end:
        return float(slots.rate[j] * x)
    return _between(slots.knots, slots.marks, start, end, x)


@kernel
def snap(slots: Slots, j: int, own: float, x: float, sign: float) -> float:
    """The first amount that the slot can take, from `x` on in the direction of `sign`."""
    step, origin = slots.step[j], 0.0 if np.isnan(own) else own
    for _ in range(slots.holes.shape[1] + 1):
        y = sign * np.ceil(sign * x) if slots.is_whole[j] else x
        if step:
            steps = sign * np.floor(sign * (x - origin) / step)
            for _ in range(3):
                y = np.rint((origin + steps * step) * _PLACES) / _PLACES if steps else origin
                y = np.rint(y) if slots.is_whole[j] else y
                y = float(np.float32(y)) if slots.is_single[j] else y
                if sign * y >= sign * x:
                    break
                steps += sign
            y = y if sign * y >= sign * x else x  # The step is finer than the type.
        if slots.is_single[j]:
            near = np.float32(y)
            if sign * near < sign * y:
                near = np.nextafter(near, np.float32(sign * np.inf))
            y = np.float64(near)
        is_hole = False
        for hole in range(slots.holes.shape[1]):
            is_hole |= slots.holes[j, hole] == y
        if not is_hole:
            break
        x = np.nextafter(y, sign * np.inf)
    return y + 0.0


@kernel
def slides(slots: Slots, cases: Cases, row: int, j: int) -> bool:
    """Whether the row's own value lies in the slot's range, so that small changes cost little."""
    return bool(slots.kind[j] == AMOUNT and cases.low[row, j] <= cases.own[row, j])


@kernel
def cheapest(slots: Slots, cases: Cases, row: int, box: Array, at: Array) -> tuple[float, int]:
    """Clamp the row into the box. Returns the cost, which is infinite if it is empty, and the
    number of changes. Derived slots are left to `formulas.follow`."""
    cost, changes = 0.0, 0
    for j in range(len(slots.kind)):
        own, low, high = cases.own[row, j], box[LOW, j], box[HIGH, j]
        x, at[RATE, j], at[TOLL, j], at[MARK, j], at[FRESH, j] = own, 0.0, 0.0, 0.0, 0.0
        if slots.kind[j] == DERIVED:
            continue
        if slots.kind[j] == LEVEL:
            start = slots.cell_starts[j]
            while low <= high and not cases.levels[row, start + int(low)]:
                low += 1
            box[LOW, j] = low
        if slides(slots, cases, row, j):
            if not low <= high:
                return np.inf, 0
            x = min(max(own, low), high)
            at[MARK, j], at[RATE, j], at[FRESH, j] = mark(slots, j, x), 1.0, x == own
            cost += abs(at[MARK, j] - mark(slots, j, own)) if x != own else 0.0
        elif box[STAY, j]:
            at[TOLL, j], at[FRESH, j] = slots.weight[j], 1.0
        elif low <= high:
            x = low
            if slots.kind[j] == AMOUNT:
                x = min(max(snap(slots, j, own, slots.middle[j], 1.0), low), high)
            cost += slots.weight[j]
        else:
            return np.inf, 0
        at[POINT, j] = x
        changes += not at[FRESH, j]
    return cost, changes


@kernel
def narrow(
    slots: Slots, cases: Cases, row: int, box: Array, at: Array, left: float, is_full: bool
) -> bool:
    """Cut off what costs more than is `left`, takes a change too many, or repeats an earlier plan.
    Returns whether anything remains."""
    for plan in range(cases.earlier.shape[1]):
        lacking, last = 0, 0
        for j in range(len(slots.kind)):
            if cases.earlier[row, plan, j] and at[FRESH, j]:
                lacking, last = lacking + 1, j
        if not lacking:
            return False
        if lacking == 1:
            at[TOLL, last] = np.inf
    for j in range(len(slots.kind)):
        if slots.kind[j] == DERIVED:
            continue
        if at[FRESH, j] and (is_full or at[TOLL, j] >= left):
            box[LOW, j] = box[HIGH, j] = at[POINT, j] if at[RATE, j] else np.nan
        elif at[RATE, j] and slots.weight[j] and box[LOW, j] < box[HIGH, j]:
            start, end = slots.knot_starts[j], slots.knot_starts[j + 1]
            for side in range(2):
                sign = 2.0 * side - 1
                goal = at[MARK, j] + sign * (left + 1e-12 * (1 + abs(at[MARK, j])))
                x = goal / slots.rate[j]
                if start < end:
                    inside = slots.marks[start] < goal < slots.marks[end - 1]
                    x = _between(slots.marks, slots.knots, start, end, goal) if inside else np.nan
                if sign * at[POINT, j] <= sign * x < sign * box[side, j]:
                    box[side, j] = snap(slots, j, cases.own[row, j], x, -sign)
    return True


@kernel
def locate(
    slots: Slots, cases: Cases, row: int, box: Array, at: Array, cells: Array, bits: Array
) -> None:
    """Find the point's cell in each slot, and the other cells that the box holds."""
    lows = slots.edges[0]
    for j in range(len(slots.kind)):
        start, runs, x = slots.cell_starts[j], slots.runs[j], at[POINT, j]
        cells[CELL, j], cells[FIRST, j], cells[LAST, j] = cases.cell[row, j], 1 << 30, -1
        for word in range(bits.shape[1]):
            bits[j, word] = 0
        is_open = box[LOW, j] <= box[HIGH, j]
        if slots.kind[j] == LEVEL and is_open:
            cells[CELL, j] = cases.cell[row, j] if at[FRESH, j] else int(x)
            for code in range(int(box[LOW, j]), int(box[HIGH, j]) + 1):
                bits[j, code >> 6] |= bit(cases.levels[row, start + code], code & 63)
        elif is_open and runs:
            cells[FIRST, j] = rank(lows, start, start + runs, box[LOW, j]) - start
            cells[LAST, j] = rank(lows, start, start + runs, box[HIGH, j]) - start
            if not np.isnan(x):
                cells[CELL, j] = rank(lows, start, start + runs, x) - start
        if slots.kind[j] == DERIVED:
            bits[j, 0] = box[STAY, j] != 0
            cells[CELL, j] = runs if np.isnan(x) else cells[CELL, j]


@kernel
def halve(slots: Slots, own: float, j: int, cut: float, below: Array, above: Array) -> None:
    """Make two copies of a box into its parts below a cut and from it on. A cut of NaN parts
    staying, which is `below`, from moving."""
    above[STAY, j] = 0
    if np.isnan(cut):
        below[LOW, j] = below[HIGH, j] = np.nan
        return
    below[HIGH, j] = min(below[HIGH, j], snap(slots, j, own, np.nextafter(cut, -np.inf), -1.0))
    above[LOW, j] = max(above[LOW, j], snap(slots, j, own, cut, 1.0))


@kernel
def bisection(slots: Slots, inputs: Array, box: Array, at: Array) -> tuple[int, float]:
    """The slot and cut that halve the widest of these inputs, or -1 if all are points.

    An input that has not changed is first parted from its own value, which is the likeliest.
    """
    chosen, cut, widest = -1, np.nan, -1.0
    for j in range(len(inputs)):
        low, high, x = box[LOW, j], box[HIGH, j], at[POINT, j]
        if not inputs[j] or not low <= high:
            continue
        if at[FRESH, j] and not at[RATE, j]:
            return j, np.nan
        if at[FRESH, j] and low < high:
            return j, np.nextafter(x, np.inf) if x < high else x
        if low < high and (high - low) / slots.span[j] > widest:
            chosen, widest = j, (high - low) / slots.span[j]
            cut = max(low / 2 + high / 2, np.nextafter(low, np.inf))
    return chosen, cut
