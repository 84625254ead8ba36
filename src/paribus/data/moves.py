"""The amounts that advice may name: within a feature's limits, and on its steps."""

import math
from dataclasses import dataclass, replace

import numpy as np

from paribus.core.arrays import Array
from paribus.data.feature import Feature, largest_change
from paribus.data.lattice import Lattice, decimal

_DIGITS = 13
"""Steps are counted in this many digits at most, which leaves a float64 some to spare."""


@dataclass(frozen=True)
class Moves:
    """For one feature. Each array has an entry for each row.

    A row may go from `low` to `high`, which are NaN if it must stay, to any value of the `lattice`.
    With a step, only to its `own` value and to `amount(k)` for a whole k. Those are counted in
    decimals, so that three steps of 0.1 make 0.3: `origin` and `stride` are the row's value and the
    step, times `scale`. Without a step, `stride` is 0.
    """

    lattice: Lattice
    own: Array
    low: Array
    high: Array
    origin: Array
    stride: Array
    scale: Array

    @classmethod
    def of(cls, feature: Feature, lattice: Lattice, own: Array, low: Array, high: Array) -> "Moves":
        """Given how far the bounds let each row go."""
        step = feature.step
        if feature.max_change is not None:
            most = largest_change(feature, own) * (1 + 1e-12)  # 0.29 * 100 is just under 29.
            if step and not lattice.integer:  # The last step counts, however its end is rounded.
                most += np.finfo(lattice.precision).eps * (np.abs(own) + most) * (most > 0)
            low, high = np.fmax(low, own - most), np.fmin(high, own + most)
        low = np.fmax(low, own) if feature.direction == "up" else low
        high = np.fmin(high, own) if feature.direction == "down" else high
        if isinstance(step, str) and not lattice.listed:
            lattice = replace(lattice, listed=round_amounts(feature, lattice))
        stays = np.isin(own, lattice.holes) | np.isinf(own) | (np.isnan(own) & (not feature.fill))
        ends = np.where(stays, np.nan, [lattice.plain.up(low), lattice.plain.down(high)])
        step = 0.0 if step is None or lattice.listed else float(step)
        return cls(lattice, own, *ends, *_in_decimals(np.nan_to_num(own), step, lattice))

    def take(self, rows: Array) -> "Moves":
        arrays = self.own, self.low, self.high, self.origin, self.stride, self.scale
        return Moves(self.lattice, *(each[rows] for each in arrays))

    @property
    def stepped(self) -> bool:
        return bool(self.stride.any())

    @property
    def discrete(self) -> bool:
        return self.lattice.discrete or self.stepped

    @property
    def count(self) -> Array:
        """At most how many amounts each row may go to."""
        count = self.lattice.count(self.low, self.high)
        if self.stepped:
            with np.errstate(invalid="ignore"):
                steps = np.ceil(self.steps_to(self.high)) - np.floor(self.steps_to(self.low))
            count = np.fmin(count, steps + 1)
        return count + (self.low <= self.high)  # Its own may lie off the lattice.

    def amount(self, k: Array) -> Array:
        """Where k steps lead."""
        with np.errstate(over="ignore"):
            x = self.lattice.plain.nearest(np.rint(self.origin + k * self.stride) / self.scale)
        return np.where((k == 0) & ~np.isnan(self.own), self.own, x)

    def steps_to(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray((x * self.scale - self.origin) / self.stride)

    def up(self, x: Array) -> Array:
        """Each row's least amount from `x` on, which may lie past `high`. Its own is one."""
        return self._first(x, 1)

    def down(self, x: Array) -> Array:
        return self._first(x, -1)

    def _first(self, x: Array, sign: int) -> Array:
        found = self.lattice.up(x) if sign > 0 else self.lattice.down(x)
        if self.stepped:  # Where none of the next few steps gets there, the type is coarser.
            k = sign * np.floor(sign * self.steps_to(x))
            for more in reversed(range(3 + len(self.lattice.holes))):
                y = self.amount(k + sign * more)
                found = np.where((sign * y >= sign * x) & ~np.isin(y, self.lattice.holes), y, found)
        passed = (sign * x <= sign * self.own) & (sign * self.own < sign * found)
        return np.where(passed, self.own, found)

    def nearest(self, x: Array) -> Array:
        """The allowed amount nearest to `x`, and NaN where that is no change or there is none."""
        x = np.clip(x, self.low, self.high)
        below, above = self.down(x), self.up(x)
        with np.errstate(invalid="ignore", over="ignore"):
            rather_below = (below >= self.low) & ((above > self.high) | (x - below <= above - x))
        x = np.where(rather_below, below, above)
        return np.where((self.low <= x) & (x <= self.high) & (x != self.own), x, np.nan)


def _in_decimals(own: Array, step: float, lattice: Lattice) -> Array:
    """The origin, stride and scale: the least power of ten that makes both whole, if one does."""
    found = np.array([own, np.full(len(own), step), np.ones(len(own))])
    if not step:
        return found
    size, left = np.maximum(np.abs(own), step), np.arange(len(own))
    noise = np.maximum(np.finfo(lattice.precision).eps * np.abs(own), 4 * np.spacing(size))
    first = max(0, -math.floor(math.log10(step)))
    for decimals in range(first, first + _DIGITS + 1):
        scale = 10.0**decimals
        origin, stride = own[left] * scale, step * scale
        whole = np.abs(origin - np.rint(origin)) <= noise[left] * scale
        whole &= math.isclose(stride, round(stride), rel_tol=1e-15)
        found[0, left] = np.where(whole, np.rint(origin), origin)
        found[1, left], found[2, left] = np.where(whole, np.rint(stride), stride), scale
        left = left[~whole & (size[left] * scale < 10.0**_DIGITS)]
    return found


def round_amounts(feature: Feature, lattice: Lattice) -> tuple[float, ...]:
    """The amounts that a person would name: those of two digits, such as 31,000 and 8,500.

    None is finer than about a thousandth of the span. Where two digits are too few to tell the
    usual values apart, as for a year, there are also ten or more amounts to a span.
    """
    span = feature.span or 1.0
    power = math.floor(math.log10(span / 10))
    low, high = np.nan_to_num([feature.low, feature.high])
    last = math.floor(math.log10(max(abs(low), abs(high), span)))
    whole, powers = np.meshgrid(np.arange(-99.0, 100), np.arange(power - 2, last + 1))
    # Five spans to either side of the bulk hold nearly all rows, and about a thousand amounts.
    first, end = np.clip(
        np.add(feature.bulk or np.clip([0, 0], low, high), [-5 * span, 5 * span]), low, high
    )
    unit = 10.0**power
    usual = np.arange(np.floor(first / unit), min(end / unit, first / unit + 2_000) + 1)
    x = decimal(np.append(whole, usual), np.append(powers, np.full(len(usual), power)))
    x = np.unique(lattice.stored(x))
    return tuple(x[np.isfinite(x) & (lattice.up(x) == x)].tolist())
