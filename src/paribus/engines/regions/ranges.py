"""Interval arithmetic for derived columns, while all of their sources move at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.data.expression import Expression
from paribus.engines.intervals import Enclosure, _applied


class Range(NamedTuple):
    """The numbers from `low` to `high` (none where those are NaN), and perhaps a missing value."""

    low: Array
    high: Array
    missing: Array


Columns = Callable[[Name], Range]


def range_of(expression: Expression, columns: Columns) -> Range:
    """Every operation is monotone in floats too, so the ends need no rounding outward."""
    if expression.operation == "column":
        return columns(expression.name)
    if expression.operation == "number":
        return Range(np.array([expression.value]), np.array([expression.value]), np.zeros(1, bool))
    operands = [range_of(each, columns) for each in expression.operands]
    a, b = operands[0], operands[-1]
    if expression.operation == "fill":
        filled = np.where(a.missing, b.low, np.nan)
        return Range(np.fmin(a.low, filled), np.fmax(a.high, filled), np.zeros_like(a.missing))
    ends = np.broadcast_arrays(a.low, a.high, b.low, b.high)
    zero = np.zeros(len(ends[0]))
    pairs = [(ends[0], ends[1]), (ends[2], ends[3])][: len(operands)]
    with np.errstate(all="ignore"):
        found = _applied(
            expression.operation, *(Enclosure(each, (zero, zero), zero > 0) for each in pairs)
        )
    low, high = found.value
    unknown = found.broken | (np.isnan(low) & ~np.isnan(ends[0]) & ~np.isnan(ends[2]))
    missing = a.missing | b.missing | unknown
    least = -np.inf
    if expression.operation == "/":  # A pole leaves the sign of a ratio of amounts as it is.
        least = np.where((ends[0] >= 0) & (ends[2] >= 0), 0.0, -np.inf)  # type: ignore[assignment]
    if expression.operation == "**":  # Even a missing value to the power of 0 is 1.
        unknown |= b.low == 0
    return Range(np.where(unknown, least, low), np.where(unknown, np.inf, high), missing)


def direction_of(expression: Expression, moving: Name, columns: Columns) -> int:
    """1 if it never falls as this column grows, -1 if it never rises, and 0 if that is not known.

    With a direction, whether it is missing does not depend on this column.
    """
    found = _enclosure(expression, moving, columns)
    if found.broken.any() or any(node.operation == "fill" for node in expression):
        return 0
    return 1 if (found.slope[0] >= 0).all() else -1 if (found.slope[1] <= 0).all() else 0


def _enclosure(expression: Expression, moving: Name, columns: Columns) -> Enclosure:
    zero = np.zeros(1)
    if expression.operation == "number":
        return Enclosure((zero + expression.value,) * 2, (zero, zero), zero > 0)
    if expression.operation == "column":
        slope = zero + (expression.name == moving)
        return Enclosure(columns(expression.name)[:2], (slope, slope), zero > 0)
    operands = [_enclosure(each, moving, columns) for each in expression.operands]
    with np.errstate(all="ignore"):
        return _applied(expression.operation, *operands)
