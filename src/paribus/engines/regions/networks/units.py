"""What a layer's units can do while their sums stay within some ranges."""

from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.networks.circuit import Units
from paribus.ir.functions import Function

UPPER_SLOPE, UPPER_OFFSET, LOWER_SLOPE, LOWER_OFFSET, ERROR = range(5)
"""The lines above and below a unit's function, and the most by which its sum is rounded."""
_PIECES = np.linspace(0, 1, 5)[:, None, None]
"""A curved function is bounded on these parts of its range."""


class Interval(NamedTuple):
    low: Array
    high: Array

    @property
    def size(self) -> Array:
        return np.asarray(np.maximum(-self.low, self.high))

    @property
    def width(self) -> Array:
        """It is finite, so that zero times it is zero."""
        return np.asarray(np.clip(self.high - self.low, 0, np.finfo(np.float64).max))

    def hull(self, other: "Interval") -> "Interval":
        return Interval(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def plus(self, other: "Interval") -> "Interval":
        return Interval(self.low + other.low, self.high + other.high)

    def times(self, other: "Interval") -> "Interval":
        """Zero stays zero, even times infinity. So a sign that is known is never lost."""
        ends = [np.where((a == 0) | (b == 0), 0.0, a * b) for a in self for b in other]
        return Interval(np.min(ends, axis=0), np.max(ends, axis=0))

    def take(self, which: Array | tuple[slice, Array | int | slice]) -> "Interval":
        return Interval(self.low[which], self.high[which])


def known(low: Array, high: Array) -> Interval:
    """What is NaN has no bound."""
    return Interval(np.fmax(low, -np.inf), np.fmin(high, np.inf))


def relaxed(layer: Units, sums: Interval, error: Array) -> tuple[Array, Interval]:
    """The lines, of shape (boxes, 5, units), and the range of each unit."""
    lines = np.zeros((len(error), 5, error.shape[1]))
    lines[:, ERROR] = error
    if layer.function is not None:
        return lines, _curved(layer.function, sums, lines)
    (low, high), leak = sums, layer.leak
    above, below = np.maximum(high, 0), np.maximum(-low, 0)
    share = np.where(low >= 0, 1.0, above / (above + below))
    lines[:, UPPER_SLOPE] = leak + (1 - leak) * share
    lines[:, UPPER_OFFSET] = (1 - leak) * share * below
    lines[:, LOWER_SLOPE] = np.where(share > 0.5, 1.0, leak)
    if not leak.any():
        return lines, Interval(np.maximum(low, 0), above)
    return lines, known(
        layer(np.clip(np.where(leak < 0, 0, -np.inf), low, high)), _top(layer, sums)
    )


def _top(layer: Units, sums: Interval) -> Array:
    return np.asarray(np.maximum(layer(sums.low), layer(sums.high)))


def slopes(layer: Units, sums: Interval) -> Interval:
    """Of every chord between two sums in the range."""
    if layer.function is None:
        is_on, is_off = sums.low >= 0, sums.high <= 0
        return Interval(np.where(is_on, 1.0, layer.leak), np.where(is_off & ~is_on, layer.leak, 1))
    pieces = _pieces(layer.function, sums)
    own = known(pieces.slopes.low.min(axis=0), pieces.slopes.high.max(axis=0))
    least, most, _ = layer.function.limits(*sums)  # Also for a range without ends.
    return Interval(np.fmax(own.low, least), np.fmin(own.high, most))


class _Pieces(NamedTuple):
    """The function is `y` at the ends `x` of the pieces. In each it has these `slopes`, and lies so
    far `above` and `below` its chord at most."""

    x: Array
    y: Array
    slopes: Interval
    above: Array
    below: Array


def _pieces(function: Function, sums: Interval) -> _Pieces:
    """By Taylor's theorem or by the extreme slopes, whichever is tighter."""
    x = sums.low * (1 - _PIECES) + sums.high * _PIECES
    y, middle, radius = function(x), x[1:] / 2 + x[:-1] / 2, np.abs(x[1:] - x[:-1]) / 2
    least, most, third = function.limits(x[:-1], x[1:])
    first, second = function.derivatives(middle, function(middle))
    spread = np.abs(second) * radius + third * radius**2 / 2
    least, most = np.fmax(least, first - spread), np.fmin(most, first + spread)
    chord = np.clip(np.diff(y, axis=0) / (2 * radius), least, most)
    by_slopes = 2 * radius * np.minimum(most - chord, chord - least).clip(0)
    by_slopes = np.where(radius > 0, by_slopes, 0)
    above, below = (
        np.fmin(by_slopes, np.maximum(third * radius - sign * second, 0) * radius**2 / 2)
        for sign in (1, -1)
    )
    return _Pieces(x, y, Interval(least, most), above, below)


def _curved(function: Function, sums: Interval, lines: Array) -> Interval:
    """Each line is parallel to the chord, or level if that lies nearer."""
    pieces = _pieces(function, sums)
    x, y, width = pieces.x, pieces.y, sums.high - sums.low
    slope = np.where(width > 0, (y[-1] - y[0]) / width, 0)
    is_monotone = (pieces.slopes.low >= 0) | (pieces.slopes.high <= 0)
    ends = []
    for sign, slack, at in ((1, pieces.above, UPPER_SLOPE), (-1, pieces.below, LOWER_SLOPE)):
        own, rest = sign * y, sign * (y - slope * x)
        level = (np.maximum(own[1:], own[:-1]) + np.where(is_monotone, 0, slack)).max(axis=0)
        offset = (np.maximum(rest[1:], rest[:-1]) + slack).max(axis=0)
        is_sloped = offset + sign * slope * (x[0] + width / 2) < level
        lines[:, at] = np.where(is_sloped, slope, 0)
        lines[:, at + 1] = sign * np.where(is_sloped, offset, level)
        ends.append(sign * level)
    return known(ends[1], ends[0])
