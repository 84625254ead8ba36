"""What is known of each unit along a segment, and how each kind of step passes that on.

A segment runs from s = -1 to 1. A unit's value is known at 0, and its derivative in s lies within
`remainder` of `slope + curvature * s`. Bounding the derivative, and not the value, is what proves a
curve monotone. The remainder falls with the cube of the segment's length. An infinite or NaN
remainder means that nothing is known.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import kernel
from paribus.ir import functions
from paribus.ir.network import Activation


class Enclosure(NamedTuple):
    """Arrays with a line for each segment and a column for each unit."""

    value: Array
    slope: Array
    curvature: Array
    remainder: Array

    @classmethod
    def straight(cls, value: Array, slope: Array) -> "Enclosure":
        return cls(value, slope, np.zeros_like(value), np.zeros_like(value))

    def mapped(self, move: Callable[[Array], Array]) -> "Enclosure":
        """For a linear map with no negative coefficient, such as a sum or a choice of units."""
        return Enclosure(*map(move, self))

    def times(self, matrix: Array, bias: Array | float = 0.0) -> "Enclosure":
        value, slope, curvature = (part @ matrix for part in self[:3])
        value += bias
        return Enclosure(value, slope, curvature, self.remainder @ np.abs(matrix))

    def minus(self, other: "Enclosure") -> "Enclosure":
        exact = (mine - theirs for mine, theirs in zip(self[:3], other[:3], strict=True))
        return Enclosure(*exact, self.remainder + other.remainder)  # type: ignore[call-arg]

    def ends(self) -> tuple[Array, Array]:
        """The least and the greatest value that each unit can take."""
        return _ends(*map(np.ascontiguousarray, self))

    def travel(self) -> tuple[Array, Array]:
        """The most that each unit goes up in all, and down, along each half of the segment."""
        outer = self.slope + np.multiply.outer([-1, 1], self.curvature)
        up, down = (
            _positive_area(self.remainder + sign * self.slope, self.remainder + sign * outer)
            for sign in (1, -1)
        )
        return up, down


def _positive_area(start: Array, end: Array) -> Array:
    """Under a straight line from `start` to `end`, where that is above 0."""
    low, high = np.minimum(start, end), np.maximum(start, end)
    area = np.where(low >= 0, (low + high) / 2, np.maximum(high, 0) ** 2 / (2 * (high - low)))
    return np.where(high <= 0, 0, np.where(np.isnan(area), np.inf, area))


def through(function: functions.Function, x: Enclosure) -> Enclosure:
    y = function(x.value)
    return _chained(x, y, *function.derivatives(x.value, y), *function.limits(*x.ends()))


def clipped(activation: Activation, x: Enclosure) -> Enclosure:
    """Away from a corner, an activation is straight."""
    low, high = x.ends()
    inside = np.clip(np.nextafter(activation.low, np.inf), low, high)
    slopes = np.array([activation.slope(each) for each in (low, inside, high)], np.float64)
    least, most = slopes.min(axis=0), slopes.max(axis=0)
    third = np.where(least < most, np.inf, 0)
    return _chained(x, activation.push(x.value), activation.slope(x.value), 0.0, least, most, third)


def _chained(x: Enclosure, y: Array, *known: Array | float) -> Enclosure:
    parts = (np.broadcast_to(each, y.shape) for each in (*x[1:], *known))
    flat = [np.require(part, np.float64, ["C", "W"]).ravel() for part in parts]
    return Enclosure(y, *_chain_rule(*flat).reshape(3, *y.shape))


@kernel
def _ends(value: Array, slope: Array, curvature: Array, remainder: Array) -> tuple[Array, Array]:
    reach = np.abs(slope) + np.abs(curvature) / 2 + remainder
    return value - reach, value + reach


@kernel
def _chain_rule(
    slope: Array,
    curvature: Array,
    remainder: Array,
    first: Array,
    second: Array,
    least: Array,
    most: Array,
    third: Array,
) -> Array:
    """The derivative of g(u) is g'(u) u'. The tighter of two enclosures of it is kept.

    By Taylor's theorem, g'(u) is within `off` of `first + second * slope * s`. It also lies between
    `least` and `most`, which is the better bound on a long segment, and the only one at a corner.
    """
    made = np.empty((3, len(slope)))
    for at in range(len(slope)):
        a, b, e, g1, g2 = slope[at], curvature[at], remainder[at], first[at], second[at]
        crooked, width = abs(b) / 2 + e, abs(b) + e
        off = abs(g2) * crooked + third[at] * (abs(a) + crooked) ** 2 / 2
        taylor = abs(g1) * e + abs(g2 * a) * width + off * (abs(a) + width)
        p, q = least[at] * (a - width), least[at] * (a + width)
        r, s = most[at] * (a - width), most[at] * (a + width)
        low, high = min(min(p, q), min(r, s)), max(max(p, q), max(r, s))
        plain = (high - low) / 2 if abs(p) + abs(q) + abs(r) + abs(s) < np.inf else np.inf
        by_taylor = taylor <= plain
        made[0, at] = g1 * a if by_taylor else (low + high) / 2
        made[1, at] = g1 * b + g2 * a * a if by_taylor else 0.0
        made[2, at] = taylor if by_taylor else plain
        if a == 0 and width == 0:
            made[0, at] = made[1, at] = made[2, at] = 0.0
    return made


def product(times: Callable[[Array, Array], Array], u: Enclosure, v: Enclosure) -> Enclosure:
    """`times` multiplies units in pairs, and may add up the products."""

    def half(u: Enclosure, v: Enclosure, times: Callable[[Array, Array], Array]) -> Array:
        """The remainder of u' v."""
        width, crooked = np.abs(u.curvature) + u.remainder, np.abs(v.curvature) / 2 + v.remainder
        level = times(u.remainder, np.abs(v.value)) + times(width, np.abs(v.slope))
        return np.asarray(level + times(np.abs(u.slope) + width, crooked))

    return Enclosure(
        times(u.value, v.value),
        times(u.slope, v.value) + times(u.value, v.slope),
        times(u.curvature, v.value) + 2 * times(u.slope, v.slope) + times(u.value, v.curvature),
        half(u, v, times) + half(v, u, lambda b, a: times(a, b)),
    )


def softmax(x: Enclosure, size: int) -> Enclosure:
    """Over each run of `size` units. Taking the largest from all changes nothing, and keeps the
    sum at 1 or more."""
    shape = x.value.shape
    runs = x.mapped(lambda part: part.reshape(-1, size))
    top = runs.value.argmax(axis=1, keepdims=True)
    shifted = runs.minus(runs.mapped(lambda part: np.take_along_axis(part, top, axis=1)))
    np.put_along_axis(shifted.remainder, top, 0, axis=1)
    powers = through(functions.Exp(), shifted)
    total = powers.mapped(lambda part: part.sum(axis=1, keepdims=True))
    shares = product(np.multiply, powers, through(functions.Power(-1, floor=1), total))
    return shares.mapped(lambda part: part.reshape(shape))
