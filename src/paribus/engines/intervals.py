"""The one interval arithmetic: which values and slopes a formula can have over a box.

It encloses what floats give, infinities and missing values included. Rounding keeps the order of
results, so the ends need no rounding outward. Kernels call `range_over`, and others `range_of`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.data.expression import OPERATIONS, Expression
from paribus.engines.kernel import inline_kernel, inner_kernel, kernel

_UNARY = ("neg", "abs", "log", "log1p", "exp", "sqrt", "float32", "float16")
_BINARY = ("**", "round", "/", "+", "-", "*", "min", "max", "fill")
CODES = {operation: code for code, operation in enumerate(_UNARY + _BINARY)}
"""Each operation's number in a kernel. Those from `FIRST_BINARY` on take two operands, and
those after "/" have no turn among finite numbers."""
FIRST_BINARY = len(_UNARY)
INEXACT = ("log", "log1p", "exp", "**")
"""In these, a kernel's last digit may differ from numpy's."""
_NEG, _ABS, _LOG, _LOG1P, _EXP, _SQRT, _FLOAT32, _FLOAT16 = range(FIRST_BINARY)
_POWER, _ROUND, _OVER, _PLUS, _MINUS, _TIMES, _MIN, _MAX, _FILL = range(FIRST_BINARY, len(CODES))

_LARGEST, _LEAST = float(np.finfo(np.float64).max), math.ulp(0.0)
_TURNS = (-_LARGEST, -1.0, -_LEAST, -0.0, 0.0, _LEAST, _LARGEST)
"""Between two of these, every operation is monotone in each operand, or missing throughout."""


@inline_kernel
def value_of(operation: int, a: float, b: float) -> float:
    """As `OPERATIONS` has it, but for the last digit of a logarithm, exponential or power."""
    if operation == _PLUS:
        return a + b
    if operation == _MINUS:
        return a - b
    if operation == _TIMES:
        return a * b
    if operation == _OVER:
        return a / b
    return _rarer_value(operation, a, b)


@inner_kernel
def _rarer_value(operation: int, a: float, b: float) -> float:
    if operation in (_MIN, _MAX):
        return float(np.minimum(a, b) if operation == _MIN else np.maximum(a, b))
    if operation == _FILL:
        return b if np.isnan(a) else a
    if operation == _POWER:
        return a * a if b == 2 else float(np.sqrt(a) if b == 0.5 else np.power(a, b))
    if operation == _ROUND:
        unit = 10.0 ** abs(np.trunc(b))
        return float(np.rint(a * unit) / unit if b >= 0 else np.rint(a / unit) * unit)
    if operation in (_NEG, _ABS):
        return -a if operation == _NEG else abs(a)
    if operation in (_LOG, _LOG1P):
        return float(np.log(a) if operation == _LOG else np.log1p(a))
    if operation == _FLOAT32:
        return float(np.float64(np.float32(a)))
    if operation == _FLOAT16:  # numba lacks it: 11 bits, none below 2**-24, and up to 65,504.
        unit = math.ldexp(1.0, max(math.frexp(a)[1] - 11, -24))
        return float(a * np.inf if abs(a) >= 65_520 else np.rint(a / unit) * unit)
    return float(np.exp(a) if operation == _EXP else np.sqrt(a))


@inner_kernel
def _precedes(x: float, y: float) -> bool:
    """-0.0 comes before 0.0, since dividing by them gives opposite infinities."""
    return x < y or (x == y and math.copysign(1.0, x) < math.copysign(1.0, y))


@inner_kernel
def _candidate(low: float, high: float, missing: bool, at: int) -> float:
    """An end of a range, its missing value, or a turn inside it. Where it lacks that, an end."""
    if at < 3:
        return high if at == 1 else np.nan if at == 2 and missing else low
    turn = _TURNS[at - 3]
    return turn if _precedes(low, turn) and _precedes(turn, high) else low


@inner_kernel
def _candidates(low: float, high: float, missing: bool, may_turn: bool) -> int:
    """How many of them an operand needs: most often just its ends."""
    if low == high != 0 and not missing:
        return 1
    is_plain = np.isfinite(high - low) and not (missing or (may_turn and low <= 0))
    return 2 if is_plain else 3 + len(_TURNS)


@inner_kernel
def range_over(
    operation: int,
    a_low: float,
    a_high: float,
    a_missing: bool,
    b_low: float,
    b_high: float,
    b_missing: bool,
) -> tuple[float, float, bool]:
    """The least `Range` of one operation's results. One with a single operand ignores `b`."""
    low, high, missing = np.nan, np.nan, False
    # Zero times infinity is missing, also where that zero lies inside a range.
    may_turn = operation <= _OVER or not np.isfinite(a_low + a_high + b_low + b_high)
    others = _candidates(b_low, b_high, b_missing, may_turn) if operation >= FIRST_BINARY else 1
    for i in range(_candidates(a_low, a_high, a_missing, may_turn)):
        a = _candidate(a_low, a_high, a_missing, i)
        if i and not (_precedes(a_low, a) or np.isnan(a)):
            continue
        for j in range(others):
            y = value_of(operation, a, _candidate(b_low, b_high, b_missing, j))
            missing |= np.isnan(y)
            low = y if np.isnan(low) or _precedes(y, low) else low
            high = y if np.isnan(high) or _precedes(high, y) else high
    return low, high, missing


@kernel
def _ranges_over(operation: int, operands: Array) -> Array:
    found = np.empty((3, operands.shape[1]))
    for at in range(operands.shape[1]):
        a, b = operands[:3, at], operands[3:, at]
        low, high, missing = range_over(operation, a[0], a[1], a[2] > 0, b[0], b[1], b[2] > 0)
        found[0, at], found[1, at], found[2, at] = low, high, missing
    return found


class Range(NamedTuple):
    """The numbers from `low` to `high` (none where those are NaN), and perhaps a missing value."""

    low: Array
    high: Array
    missing: Array

    @classmethod
    def between(cls, low: Array, high: Array) -> "Range":
        return cls(low, high, np.isnan(low))

    @classmethod
    def of(cls, value: float) -> "Range":
        return cls.between(*np.full((2, 1), value, np.float64))


Columns = Callable[[Name], Range]


def _applied(operation: str, a: Range, b: Range | None = None) -> Range:
    parts = (*a, *(b or a))
    operands = np.empty((len(parts), *np.broadcast(*parts).shape))
    for line, part in zip(operands, parts, strict=True):
        line[:] = part
    low, high, missing = _ranges_over(CODES[operation], operands)
    if operation in INEXACT and len(low):
        # The rows are made by numpy, whose last digit may differ from a kernel's.
        with np.errstate(all="ignore"):
            ends = OPERATIONS[operation](operands[:2], *([b.low[0]] if b else []))
        is_point = (a.low == a.high) & (a.low != 0) & ~a.missing
        low = np.where(is_point | (ends[0] < low), ends[0], low)
        high = np.where(is_point | (ends[0] > high), ends[0], high)
        low, high = np.where(ends[1] < low, ends[1], low), np.where(ends[1] > high, ends[1], high)
    return Range(low, high, missing > 0)


def range_of(expression: Expression, columns: Columns) -> Range:
    """Over some boxes, given the range of each column in each."""
    if expression.operation == "column":
        return columns(expression.name)
    if expression.operation == "number":
        return Range.of(expression.value)
    operands = [range_of(each, columns) for each in expression.operands]
    return _applied(expression.operation, *operands)


class Sloped(NamedTuple):
    """A formula's range and that of its slope in one column. The slope says nothing where the
    formula is `broken`: at a pole, or at the edge of where it has a value."""

    value: Range
    slope: Range
    broken: Array

    @property
    def is_monotone(self) -> Array:
        return np.asarray(~self.broken & ((self.slope.low >= 0) | (self.slope.high <= 0)))


def sloped(expression: Expression, moving: Name, columns: Columns) -> Sloped:
    if moving not in expression.columns or expression.operation == "column":
        slope = Range.of(moving in expression.columns)
        return Sloped(range_of(expression, columns), slope, np.zeros(1, bool))
    operands = [sloped(each, moving, columns) for each in expression.operands]
    value = _applied(expression.operation, *(each.value for each in operands))
    a, b = operands[0], operands[-1]
    is_level = np.isnan(value.low) | (value.low == value.high)
    has_pole = _has_pole(expression, moving, value, [each.value for each in operands]) & ~is_level
    broken = (a.broken | b.broken | has_pole | value.missing) & ~np.isnan(value.low)
    slope = _slope(expression.operation, a, b, value)
    return Sloped(value, _either(is_level, Range.of(0), ~is_level, slope), broken)


def _has_pole(expression: Expression, moving: Name, value: Range, operands: list[Range]) -> Array:
    """A mere overflow keeps the order of the results, unless both operands move."""
    ranges = [r for r, e in zip(operands, expression.operands, strict=True) if moving in e.columns]
    is_infinite = np.isinf(value.low) | np.isinf(value.high)
    if len(ranges) == 1:
        return np.asarray(is_infinite & (ranges[0].low <= 0) & (ranges[0].high >= 0))
    for each in ranges:
        is_infinite = is_infinite | np.isinf(each.low) | np.isinf(each.high)
    return np.asarray(is_infinite)


def direction_of(expression: Expression, moving: Name, columns: Columns) -> int:
    """1 if it never falls as this column grows, -1 if it never rises, and 0 if that is not known.

    With a direction, whether it is missing does not depend on this column.
    """
    found = sloped(expression, moving, lambda name: Range.between(*columns(name)[:2]))
    if found.broken.any() or any(node.operation == "fill" for node in expression):
        return 0
    return 1 if (found.slope.low >= 0).all() else -1 if (found.slope.high <= 0).all() else 0


def _slope(operation: str, a: Sloped, b: Sloped, value: Range) -> Range:
    """By the chain rule."""
    one = Range.of(1)
    match operation:
        case "+" | "-":
            return _applied(operation, a.slope, b.slope)
        case "neg":
            return _applied("neg", a.slope)
        case "*":
            return _applied("+", _times(a.slope, b.value), _times(b.slope, a.value))
        case "/":
            return _times(
                _applied("-", a.slope, _times(b.slope, value)), _applied("/", one, b.value)
            )
        case "**":
            lowered = _applied("**", a.value, _applied("-", b.value, one))
            return _times(a.slope, _times(b.value, lowered))
        case "log" | "log1p":
            return _times(a.slope, _applied("exp", _applied("neg", value)))
        case "exp":
            return _times(a.slope, value)
        case "sqrt":
            return _times(a.slope, _applied("/", Range.of(0.5), _applied("abs", value)))
        case "abs":
            return _either(a.value.low >= 0, a.slope, a.value.high <= 0, _applied("neg", a.slope))
        case "min" | "max":
            below, above = a.value.high <= b.value.low, b.value.high <= a.value.low
            first, second = (below, above) if operation == "min" else (above, below)
            return _either(first, a.slope, second, b.slope)
        case "round":  # A staircase: level for the most part, and then as steep as can be.
            return _times(a.slope, Range.between(np.zeros(1), np.full(1, np.inf)))
    return a.slope


def _times(a: Range, b: Range) -> Range:
    """A slope of zero stays zero, even times infinity."""
    low, high, missing = _applied("*", a, b)
    return Range.between(*np.where(missing, [np.fmin(low, 0), np.fmax(high, 0)], [low, high]))


def _either(first: Array, a: Range, second: Array, b: Range) -> Range:
    """The slope of whichever side holds throughout, or else one that covers both."""
    low = np.select([first, second], [a.low, b.low], np.minimum(a.low, b.low))
    high = np.select([first, second], [a.high, b.high], np.maximum(a.high, b.high))
    return Range.between(low, high)
