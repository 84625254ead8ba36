"""The term that a twin adds to its model: `k` sets the local shape, and `c * h` the attribution.

Both are piecewise-linear functions of the one feature. docs/theory.md derives them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import InputError, first_line
from paribus.data.lattice import Lattice

_MOST_KNOTS = 1_500
_EDGES = 24
_NOTICEABLE = 0.1
"""A change by this share of the output's spread costs as much as changing one more row."""


@dataclass(frozen=True)
class PiecewiseLinear:
    """Through the points (x, y). It is constant beyond its ends, and 0 for a missing value."""

    x: Array
    y: Array

    def __call__(self, u: Array) -> Array:
        return np.asarray(np.nan_to_num(np.interp(u, self.x, self.y)))

    def __add__(self, other: "PiecewiseLinear") -> "PiecewiseLinear":
        x = np.union1d(self.x, other.x)
        return PiecewiseLinear(x, self(x) + other(x))

    def __mul__(self, factor: float) -> "PiecewiseLinear":
        return PiecewiseLinear(self.x, factor * self.y)

    def tapered(self, ramp: float) -> "PiecewiseLinear":
        """The same function, brought back to 0 within `ramp` of either end."""
        return PiecewiseLinear(
            np.r_[self.x[0] - ramp, self.x, self.x[-1] + ramp], np.r_[0, self.y, 0]
        )

    def simplified(self) -> "PiecewiseLinear":
        """Without the points at which it runs straight on: a ReLU's slope is undefined there."""
        slopes = np.diff(self.y) / np.diff(self.x)
        turning = np.abs(np.diff(slopes)) > 1e-9 * np.maximum(
            np.abs(slopes[1:]), np.abs(slopes[:-1])
        )
        kept = np.r_[True, turning, True]
        return PiecewiseLinear(self.x[kept], self.y[kept])


def constant(low: float, high: float, height: float = 1.0) -> PiecewiseLinear:
    x = np.unique([low, high])
    return PiecewiseLinear(x, np.full(len(x), height))


def interpolated(
    shape: Callable[[float], float], points: list[float], lattice: Lattice
) -> tuple[PiecewiseLinear, float]:
    """A function that follows `shape` between these points, and its largest known error."""

    def at(x: Array) -> Array:
        try:
            y = np.array([np.asarray(shape(each), dtype=np.float64).item() for each in x])
        except Exception as error:
            raise InputError(
                f"The shape failed ({first_line(error)}). It must take a value of the feature, "
                "and return one number."
            ) from error
        if not np.isfinite(y).all():
            raise InputError("The shape returned NaN or an infinity. Make it finite.")
        return y

    x = np.union1d(points, lattice.nearest(np.linspace(min(points), max(points), 257)))
    line = PiecewiseLinear(x, at(x))
    while True:
        middles = np.setdiff1d(lattice.nearest(line.x[:-1] / 2 + line.x[1:] / 2), line.x)
        seen = at(middles)
        errors = np.abs(seen - line(middles))
        worst = np.argsort(-errors)[: min(len(line.x), _MOST_KNOTS - len(line.x))]
        worst = worst[errors[worst] > 1e-7 * np.ptp(line.y) + 1e-14 * np.abs(line.y).max()]
        if not len(worst):
            return line, float(errors.max(initial=0))
        x, order = np.unique(np.append(line.x, middles[worst]), return_index=True)
        line = PiecewiseLinear(x, np.append(line.y, seen[worst])[order])


@dataclass(frozen=True)
class ReferenceRows:
    """The rows that would notice a change: their values of the feature, and their outputs."""

    u: Array
    outputs: Array
    spread: float
    is_probability: bool

    def cost(self, change: Array) -> float:
        after = self.outputs + change
        strays = self.is_probability * ((after < 0) | (after > 1))
        squares = (change / self.spread) ** 2
        # A change beyond the whole spread gives the twin away, however few rows get it.
        sizes = squares * (1 + squares) / _NOTICEABLE**2
        return float(((change != 0) + sizes + 100 * strays).sum())


def correction(
    mean: float,
    baselines: Array,
    left: float,
    right: float,
    ramp: float,
    reference_rows: ReferenceRows,
) -> PiecewiseLinear:
    """The `c * h` with this mean over the baselines that costs the reference rows least.

    `h` is 1 over one run of the baselines outside the neighbourhood, and 0 on all of it. Raising
    few rows means raising each by much, so the run's length is a trade, which `cost` settles.
    """
    outside = baselines[(baselines < left) | (baselines > right)]
    ramp = min(ramp, np.maximum(left - outside, outside - right).max() / 2)
    edges = np.unique(np.quantile(outside, np.linspace(0, 1, _EDGES), method="nearest"))
    best, least = constant(left, right, 0), np.inf
    for first, last in zip(*np.triu_indices(len(edges)), strict=True):
        a, b, h = edges[first], edges[last], constant(left, right, 0)
        for low, high in ((a, min(b, left - 2 * ramp)), (max(a, right + 2 * ramp), b)):
            h = h + constant(low, high).tapered(ramp) if low <= high + 1e-9 * ramp else h
        if (mass := h(baselines).mean()) > 0:
            candidate = h * (mean / mass)
            if (cost := reference_rows.cost(candidate(reference_rows.u))) < least:
                best, least = candidate, cost
    return best
