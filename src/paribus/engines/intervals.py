"""The range of an expression and of its slope, while one column moves over an interval."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.data.expression import OPERATIONS, Expression

Pair = tuple[Array, Array]


class Enclosure(NamedTuple):
    """Each of `value` and `slope` is a low and a high end. A value that is missing throughout has
    NaN for both. Nothing is known where it is `broken`: at a pole, or at the edge of a domain."""

    value: Pair
    slope: Pair
    broken: Array

    @property
    def is_monotone(self) -> Array:
        return np.asarray(~self.broken & ((self.slope[0] >= 0) | (self.slope[1] <= 0)))


def enclose(
    expression: Expression, moving: Name, ends: Pair, column: Callable[[Name], Array]
) -> Enclosure:
    zero = np.zeros(len(ends[0]))
    if moving not in expression.columns:
        value = expression(column) + zero
        return Enclosure((value, value), (zero, zero), zero > 0)
    if expression.operation == "column":
        return Enclosure(ends, (zero + 1, zero + 1), zero > 0)
    operands = [enclose(each, moving, ends, column) for each in expression.operands]
    with np.errstate(all="ignore"):
        return _applied(expression.operation, *operands)


def _applied(operation: str, a: Enclosure, b: Enclosure | None = None) -> Enclosure:
    function, b = OPERATIONS[operation], b or a
    if operation in ("**", "round"):
        number = next(iter(b.value[0]), 1)  # There may be no intervals at all.
        corners = np.array([function(end, number) for end in a.value])
    elif operation in ("+", "-", "*", "/", "min", "max", "fill"):
        corners = np.array([function(x, y) for x in a.value for y in b.value])
    else:
        corners = np.array([function(end) for end in a.value])
    low, high = corners.min(axis=0), corners.max(axis=0)
    broken = np.isnan(low) & ~np.isnan(corners).all(axis=0)
    if operation == "/":
        broken |= _holds_zero(b.value) & (
            _moves(b.value) | (_moves(a.value) & _holds_zero(a.value))
        )
    if operation == "**":
        broken |= _holds_zero(a.value) & _moves(a.value)
    if operation == "abs":
        low = np.where(_holds_zero(a.value), 0.0, low)
    broken |= (np.isinf(low) | np.isinf(high)) & (low != high)
    # One operand that is missing throughout decides the result, whatever the other does.
    missing = [np.isnan(each.value[0]) & ~each.broken for each in (a, b)]
    broken = (broken | a.broken | b.broken) & ~((missing[0] | missing[1]) & (operation != "fill"))
    constant = ~np.isfinite(low) | missing[0]
    slope = _slope(operation, a, b, (low, high))
    return Enclosure(
        (low, high), (np.where(constant, 0, slope[0]), np.where(constant, 0, slope[1])), broken
    )


def _slope(operation: str, a: Enclosure, b: Enclosure, value: Pair) -> Pair:
    match operation:
        case "+":
            return _plus(a.slope, b.slope)
        case "-":
            return _plus(a.slope, _negated(b.slope))
        case "neg":
            return _negated(a.slope)
        case "*":
            return _plus(_times(a.slope, b.value), _times(b.slope, a.value))
        case "/":
            return _times(_plus(a.slope, _negated(_times(b.slope, value))), _inverse(b.value))
        case "**":
            power = b.value[0]
            return _times(
                a.slope, (power * a.value[0] ** (power - 1), power * a.value[1] ** (power - 1))
            )
        case "log" | "log1p":
            return _times(a.slope, (np.exp(-value[1]), np.exp(-value[0])))
        case "exp":
            return _times(a.slope, value)
        case "sqrt":
            return _times(a.slope, _inverse(_plus(value, value)))
        case "abs":
            return _either(a.value[0] >= 0, a.slope, a.value[1] <= 0, _negated(a.slope))
        case "min":
            return _either(a.value[1] <= b.value[0], a.slope, b.value[1] <= a.value[0], b.slope)
        case "max":
            return _either(b.value[1] <= a.value[0], a.slope, a.value[1] <= b.value[0], b.slope)
        case "round":  # A staircase: level for the most part, and then as steep as can be.
            return _times(a.slope, (np.zeros(1), np.where(_moves(value), np.inf, 0)))
    return a.slope


def _holds_zero(x: Pair) -> Array:
    return np.asarray((x[0] <= 0) & (x[1] >= 0))


def _moves(x: Pair) -> Array:
    return np.asarray(x[0] < x[1])


def _plus(x: Pair, y: Pair) -> Pair:
    return x[0] + y[0], x[1] + y[1]


def _negated(x: Pair) -> Pair:
    return -x[1], -x[0]


def _inverse(x: Pair) -> Pair:
    return 1 / x[1], 1 / x[0]


def _times(x: Pair, y: Pair) -> Pair:
    """A slope of zero stays zero, even times infinity."""
    corners = np.array([np.where((a == 0) | (b == 0), 0, a * b) for a in x for b in y])
    return corners.min(axis=0), corners.max(axis=0)


def _either(first: Array, x: Pair, second: Array, y: Pair) -> Pair:
    """The slope of whichever side holds throughout, or else one that covers both."""
    low = np.select([first, second], [x[0], y[0]], np.minimum(x[0], y[0]))
    return low, np.select([first, second], [x[1], y[1]], np.maximum(x[1], y[1]))
