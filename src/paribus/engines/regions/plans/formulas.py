"""Constraints and derived columns inside the search: at a box's cheapest point, and over the box.

Every operation is monotone in floats too, so the ends of a range need no rounding outward.
"""

from collections.abc import Callable, Sequence

import numpy as np

from paribus.core.arrays import Array
from paribus.data.expression import Expression
from paribus.engines.kernel import kernel
from paribus.engines.regions.plans.arrays import (
    HIGH,
    LOW,
    POINT,
    STAY,
    Cases,
    Formulas,
)

_NAMES = "column number neg log log1p exp sqrt abs float32 + - * / ** min max round fill"
_COLUMN, _NUMBER, _NEG, _LOG, _LOG1P, _EXP, _SQRT, _ABS, _SINGLE = range(9)
_PLUS, _MINUS, _TIMES, _OVER, _POWER, _MIN, _MAX, _ROUND, _FILL = range(9, 18)
EMPTY, SOUND = -2, -1


def compiled(
    formulas: Sequence[tuple[int, Expression]],
    source: Callable[[int], tuple[int, Array | None]],
    width: int,
) -> Formulas:
    """Each formula comes with the slot that it computes. `source` gives a column's slot, and the
    numbers of its levels, of which the last is for a missing one."""
    code, constants, starts, numbers = [], [], [0], [np.empty(0)]
    inputs = np.zeros((len(formulas), width), dtype=bool)
    for at, (_, formula) in enumerate(formulas):
        for node in formula:
            slot, offset = 0, -1
            if node.operation == "column":
                slot, table = source(int(node.name))
                inputs[at, slot] = True
                if table is not None:
                    offset = sum(map(len, numbers)) + 1
                    numbers.append(np.roll(table, 1))
            code.append((_NAMES.split().index(node.operation), slot, offset))
            constants.append(node.value)
        starts.append(len(code))
    return Formulas(
        np.array(starts, dtype=np.int64),
        np.array(code, dtype=np.int64).reshape(-1, 3),
        np.array(constants, dtype=np.float64),
        np.concatenate(numbers),
        np.array([slot for slot, _ in formulas], dtype=np.int64),
        inputs,
    )


@kernel
def _value(operation: int, a: float, b: float) -> float:
    if operation == _PLUS:
        return a + b
    if operation == _MINUS:
        return a - b
    if operation == _TIMES:
        return a * b
    if operation == _OVER:
        return a / b
    if operation == _POWER:
        return a * a if b == 2 else float(np.sqrt(a) if b == 0.5 else np.power(a, b))
    if operation in (_MIN, _MAX):
        return float(np.minimum(a, b) if operation == _MIN else np.maximum(a, b))
    if operation == _ROUND:
        unit = 10.0 ** abs(np.trunc(b))
        return float(np.rint(a * unit) / unit if b >= 0 else np.rint(a / unit) * unit)
    if operation == _FILL:
        return b if np.isnan(a) else a
    if operation in (_NEG, _ABS):
        return -a if operation == _NEG else abs(a)
    if operation in (_LOG, _LOG1P):
        return float(np.log(a) if operation == _LOG else np.log1p(a))
    if operation == _SINGLE:
        return float(np.float64(np.float32(a)))
    return float(np.exp(a) if operation == _EXP else np.sqrt(a))


@kernel
def _apply(operation: int, a: Array, b: Array) -> None:
    """Replace the range `a` (its ends, and whether it can be missing) by that of the result."""
    low, high, missing, gaps = np.nan, np.nan, a[2] + b[2] > 0, 0
    for corner in range(4):
        y = _value(operation, a[corner & 1], b[corner >> 1])
        low, high, gaps = np.fmin(low, y), np.fmax(high, y), gaps + np.isnan(y)
    moves, holds_zero = a[0] < a[1] or b[0] < b[1], a[0] <= 0 <= a[1]
    unknown = moves and gaps > 0 and not (np.isnan(a[0]) or np.isnan(b[0]))
    if operation == _FILL:
        low, high = (np.fmin(low, b[0]), np.fmax(high, b[0])) if a[2] else (low, high)
        missing = False
    elif operation == _OVER and b[0] <= 0 <= b[1]:
        unknown |= b[0] < b[1] and 1 / b[0] < 0
        missing |= holds_zero
    elif operation == _POWER and a[0] < 0 <= a[1] and b[0] < 0:
        unknown = True
    elif holds_zero and (operation == _ABS or (operation == _POWER and b[0] > 0)):
        low = min(low, 0.0)
    missing |= gaps > 0 or (moves and (np.isinf(low) or np.isinf(high)))
    a[0], a[1], a[2] = (-np.inf, np.inf, 1.0) if unknown else (low, high, 1.0 * missing)


@kernel
def _range(
    formulas: Formulas, which: int, box: Array, at: Array, stack: Array, is_point: np.bool_
) -> None:
    """Leave a formula's range in `stack[0]`. Levels count whether or not they are allowed."""
    top = -1
    for place in range(formulas.starts[which], formulas.starts[which + 1]):
        operation, j, offset = formulas.code[place]
        if operation > _NUMBER:
            top -= operation >= _PLUS
            _apply(operation, stack[top], stack[top + (operation >= _PLUS)])
            continue
        low = at[POINT, j] if operation == _COLUMN else formulas.constants[place]
        if offset >= 0:
            low = formulas.numbers[offset + (-1 if np.isnan(low) else int(low))]
        top, high, missing = top + 1, low, np.isnan(low)
        if operation == _COLUMN and not is_point and box[LOW, j] <= box[HIGH, j]:
            if offset < 0:
                low, high = box[LOW, j], box[HIGH, j]
            else:
                for code in range(int(box[LOW, j]), int(box[HIGH, j]) + 1):
                    number = formulas.numbers[offset + code]
                    low, high = np.fmin(low, number), np.fmax(high, number)
        stack[top, 0], stack[top, 1], stack[top, 2] = low, high, missing


@kernel
def follow(formulas: Formulas, cases: Cases, row: int, box: Array, at: Array, stack: Array) -> int:
    """Narrow each derived slot to what its inputs can give, and clamp its value into that.

    Returns EMPTY if no point of the box keeps the formulas, and SOUND if the cheapest one does.
    Otherwise it returns a formula that this point breaks.
    """
    broken = SOUND
    for which in range(len(formulas.slot)):
        _range(formulas, which, box, at, stack, np.bool_(True))
        x, j = stack[0, 0], formulas.slot[which]
        _range(formulas, which, box, at, stack, np.bool_(False))
        low, high, missing = stack[0, 0], stack[0, 1], stack[0, 2] > 0
        if j < 0:
            ceiling, undefined = cases.ceilings[row, which], cases.undefined[row, which]
            if not (low <= ceiling or (missing and undefined)):
                return EMPTY
            kept = x <= ceiling or (np.isnan(x) and undefined)
        else:
            low, high = np.maximum(low, box[LOW, j]), np.minimum(high, box[HIGH, j])
            missing = missing and box[STAY, j] > 0
            if not (low <= high or missing):
                return EMPTY
            kept = missing if np.isnan(x) else low <= x <= high
            near = np.fmin(np.fmax(x, low), high) if low <= high else np.nan
            box[LOW, j], box[HIGH, j], box[STAY, j] = low, high, missing
            at[POINT, j] = x if kept else near
        broken = broken if kept else which
    return broken
