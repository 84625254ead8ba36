"""The curved functions of one number that a network may apply, with bounds on their derivatives."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from paribus.core.arrays import Array

Limits = tuple[Array | float, Array | float, Array | float]


class Function(ABC):
    @abstractmethod
    def __call__(self, x: Array) -> Array: ...

    @abstractmethod
    def derivatives(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The first and the second, at `x`, where the function is `y`."""

    @abstractmethod
    def limits(self, low: Array, high: Array) -> Limits:
        """From `low` to `high`: the least and the greatest slope, and the size of the third
        derivative at most. Each is infinite or NaN where there is no bound."""


def _nearest_to_zero(low: Array, high: Array) -> Array:
    """The distance."""
    return np.asarray(np.maximum(np.maximum(low, -high), 0))


class Tanh(Function):
    def __call__(self, x: Array) -> Array:
        return np.asarray(np.tanh(x))

    def derivatives(self, x: Array, y: Array) -> tuple[Array, Array]:
        slope = 1 - y * y
        return slope, -2 * y * slope

    def limits(self, low: Array, high: Array) -> Limits:
        """The third derivative is the slope times 6 y² - 2."""
        steepest = 1 - np.tanh(_nearest_to_zero(low, high)) ** 2
        return 0.0, steepest, np.minimum(4 * steepest, 2)


def _logistic_density(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.asarray(small / (1 + small) ** 2)


class Sigmoid(Function):
    def __call__(self, x: Array) -> Array:
        return np.asarray(special.expit(x))

    def derivatives(self, x: Array, y: Array) -> tuple[Array, Array]:
        slope = y * (1 - y)
        return slope, slope * (1 - 2 * y)

    def limits(self, low: Array, high: Array) -> Limits:
        """The third derivative is the slope times 1 - 6 slope."""
        steepest = _logistic_density(_nearest_to_zero(low, high))
        return 0.0, steepest, np.minimum(steepest, 1 / 8)


def _normal_density(x: Array) -> Array:
    return np.asarray(np.exp(-x * x / 2) / math.sqrt(2 * math.pi))


class NormalCdf(Function):
    def __call__(self, x: Array) -> Array:
        return np.asarray(special.ndtr(x))

    def derivatives(self, x: Array, y: Array) -> tuple[Array, Array]:
        slope = _normal_density(x)
        return slope, -x * slope

    def limits(self, low: Array, high: Array) -> Limits:
        """The third derivative is the density times x² - 1. Times x² + 2, it only falls."""
        near = _nearest_to_zero(low, high)
        steepest = _normal_density(near)
        return 0.0, steepest, np.minimum((near * near + 2) * steepest, 0.4)


@dataclass(frozen=True)
class Softplus(Function):
    """Above the `threshold` it is x itself, so it has a small step there."""

    threshold: float = math.inf

    def __call__(self, x: Array) -> Array:
        return np.where(x > self.threshold, x, np.logaddexp(x, 0))

    def derivatives(self, x: Array, y: Array) -> tuple[Array, Array]:
        slope = self._slope(x)
        return slope, slope * (1 - slope)

    def _slope(self, x: Array) -> Array:
        return np.where(x > self.threshold, 1, special.expit(x))

    def limits(self, low: Array, high: Array) -> Limits:
        step = np.where((low <= self.threshold) & (self.threshold < high), np.inf, 0)
        third = np.minimum(_logistic_density(_nearest_to_zero(low, high)), 0.0963)
        return self._slope(low) - step, self._slope(high) + step, third + step


@dataclass(frozen=True)
class Elu(Function):
    alpha: float = 1.0

    def __call__(self, x: Array) -> Array:
        return np.where(x > 0, x, self.alpha * np.expm1(np.minimum(x, 0)))

    def derivatives(self, x: Array, y: Array) -> tuple[Array, Array]:
        return np.where(x > 0, 1, y + self.alpha), np.where(x > 0, 0, y + self.alpha)

    def limits(self, low: Array, high: Array) -> Limits:
        ends = [np.where(low > 0, 1, self.alpha * np.exp(np.minimum(x, 0))) for x in (low, high)]
        slopes = np.array([*ends, np.where(high > 0, 1, ends[1])])
        third = np.where(low > 0, 0, np.where(high > 0, np.inf, np.abs(ends[1])))
        return slopes.min(axis=0), slopes.max(axis=0), third


class Exp(Function):
    def __call__(self, x: Array) -> Array:
        return np.asarray(np.exp(x))

    def derivatives(self, x: Array, y: Array) -> tuple[Array, Array]:
        return y, y

    def limits(self, low: Array, high: Array) -> Limits:
        steepest = np.exp(high)
        return np.exp(low), steepest, steepest


class Log(Function):
    def __call__(self, x: Array) -> Array:
        return np.asarray(np.log(x))

    def derivatives(self, x: Array, y: Array) -> tuple[Array, Array]:
        return 1 / x, -1 / (x * x)

    def limits(self, low: Array, high: Array) -> Limits:
        steepest = np.where(low > 0, 1 / low, np.inf)
        return 1 / high, steepest, 2 * steepest**3


@dataclass(frozen=True)
class Power(Function):
    """`floor` is what the argument is known never to fall below, as a variance does not."""

    exponent: float
    floor: Array | float = -math.inf

    def __call__(self, x: Array) -> Array:
        return np.asarray(x**self.exponent)

    def _derivative(self, order: int, x: Array) -> Array:
        factor = math.prod(self.exponent - k for k in range(order))
        return factor * x ** (self.exponent - order) if factor else np.zeros_like(x)

    def derivatives(self, x: Array, y: Array) -> tuple[Array, Array]:
        return self._derivative(1, x), self._derivative(2, x)

    def limits(self, low: Array, high: Array) -> Limits:
        """On each side of 0, every derivative is monotone."""
        low = np.maximum(low, self.floor)
        places = np.array([low, high, np.clip(0, low, high)])
        if self.exponent < 0 or self.exponent % 1:
            places[2][places[2] == 0] = np.nan
        slopes = self._derivative(1, places)
        third = np.abs(self._derivative(3, places)).max(axis=0)
        return slopes.min(axis=0), slopes.max(axis=0), third


class Sine(Function):
    def __call__(self, x: Array) -> Array:
        return np.asarray(np.sin(x))

    def derivatives(self, x: Array, y: Array) -> tuple[Array, Array]:
        return np.cos(x), -y

    def limits(self, low: Array, high: Array) -> Limits:
        return -1.0, 1.0, 1.0
