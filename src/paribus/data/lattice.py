"""The values that a numeric column can hold, and bisection over them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from paribus.core.arrays import Array, ragged_range

_DIGITS = 16
"""Any decimal with fewer digits than this has a float64 of its own."""
_EXACT_POWERS = 22
"""The last power of ten that a float64 holds without rounding."""


@dataclass(frozen=True)
class Lattice:
    """The floats of one precision, only the whole ones, or only those `listed`, in ascending order.

    `holes` are left out: they are codes that stand among the amounts. Values travel as float64.
    Where there is no further value, the answer is infinite.
    """

    integer: bool = False
    precision: type[np.floating[Any]] = np.float64
    holes: tuple[float, ...] = ()
    listed: tuple[float, ...] = ()

    @property
    def plain(self) -> "Lattice":
        """All that the column's type holds. A given row may have a code, or an unlisted value."""
        return Lattice(self.integer, self.precision)

    @property
    def discrete(self) -> bool:
        return self.integer or bool(self.listed)

    @property
    def largest(self) -> float:
        return float(np.finfo(self.precision).max)

    @cached_property
    def _padded(self) -> Array:
        """The listed values between infinities. NaN sorts last, and so finds itself."""
        return np.array([-np.inf, *self.listed, np.inf, np.nan])

    def stored(self, x: Array) -> Array:
        """As the column's precision rounds it: in float32, 0.1 is the float32 nearest to that."""
        with np.errstate(over="ignore"):
            return x.astype(self.precision).astype(np.float64) + 0.0

    def written(self, x: Array) -> Array:
        """The shortest decimals that the column would store as these values: 0.1 for a float32."""
        return (
            x
            if self.precision is np.float64
            else x.astype(self.precision).astype(str).astype(float)
        )

    def up(self, x: Array) -> Array:
        """The least value of the lattice that is not below `x`."""
        if self.listed:
            return np.asarray(self._padded[np.searchsorted(self._padded, x)])
        return self._up(x, self.holes)

    def down(self, x: Array) -> Array:
        if self.listed:
            return np.asarray(self._padded[np.searchsorted(self._padded, x, "right") - 1])
        return 0.0 - self._up(-x, tuple(-hole for hole in self.holes))

    def _up(self, x: Array, holes: tuple[float, ...] = ()) -> Array:
        x = (np.ceil(x) if self.integer else x) + 0.0  # Dividing by -0.0 would turn the sign.
        if self.precision is not np.float64:
            with np.errstate(over="ignore"):
                near: Array = x.astype(self.precision)
                above = np.nextafter(near, self.precision(np.inf))
            x = np.where(near < x, above, near).astype(np.float64) + 0.0
        for hole in sorted(holes):
            x = np.where(x == hole, self._up(np.nextafter([hole], np.inf)), x)
        return x

    def after(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            return self.up(np.nextafter(x, np.inf))

    def before(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            return self.down(np.nextafter(x, -np.inf))

    def nearest(self, x: Array) -> Array:
        if self.listed:
            x = np.clip(x, self.listed[0], self.listed[-1])
            below, above = self.down(x), self.up(x)
            return np.where(x - below <= above - x, below, above)
        near = self.stored(np.rint(x) if self.integer else x)
        return self.up(near) if self.holes else near

    def count(self, low: Array, high: Array) -> Array:
        """At most how many values lie from `low` to `high`. Floats count as endless."""
        if self.listed:
            last = np.searchsorted(self._padded, high, "right")
            return np.where(low <= high, last - np.searchsorted(self._padded, low), 0.0)
        with np.errstate(over="ignore", invalid="ignore"):
            count = np.floor(high) - np.ceil(low) + 1 if self.integer else np.inf
        return np.where(low < high, count, 1.0 * (low == high))

    def within(self, low: Array, high: Array) -> tuple[Array, Array]:
        """All values of some ranges with a finite `count`: which range each is in, and itself."""
        owner, place = ragged_range(self.count(low, high).astype(np.int64))
        if self.listed:
            return owner, self._padded[np.searchsorted(self._padded, low)[owner] + place]
        x = (np.ceil(low) if self.integer else low)[owner] + place
        held = self.up(x) == x
        return owner[held], x[held]

    def shortest(self, low: Array, high: Array, near: Array) -> Array:
        """The value from `low` to `high` with the fewest digits; of those, the nearest to `near`.

        Each range must hold a value.
        """
        near = np.clip(self.nearest(np.clip(near, low, high)), self.up(low), self.down(high))
        if self.listed:
            return np.asarray(near)
        low, high = (np.broadcast_to(end, near.shape) for end in (low, high))
        found, left = near.copy(), np.flatnonzero(np.isfinite(near) & (near != 0))
        # Beside zero, 0.1 is shorter than 1e-35, although both have one digit.
        size = np.minimum(np.maximum(np.abs(near), 1), np.maximum(np.abs(low), np.abs(high)))
        power = np.floor(np.log10(np.maximum(size[left], 1e-290))).astype(np.int64)
        for _ in range(_DIGITS):
            units = near[left] / 10.0**power
            nearer, done = np.rint(units), np.zeros(len(left), bool)
            for whole in (nearer + np.where(nearer < units, 1, -1), nearer):
                x = self.stored(decimal(whole, power))
                fits = (low[left] <= x) & (x <= high[left]) & (self.up(x) == x) & np.isfinite(x)
                found[left[fits]] = x[fits]
                done |= fits
            left, power = left[~done], power[~done] - 1
        return np.asarray(found)

    def between(self, a: Array, b: Array) -> Array:
        """A value strictly between, that halves the count of values; `a` where there is none."""
        low, high = np.minimum(a, b), np.maximum(a, b)
        if self.discrete:
            middle = low / 2 + high / 2
        else:
            middle = _from_order((_order(low) >> 1) + (_order(high) >> 1))
        middle = np.maximum(self.down(middle), self.after(low))
        return np.where(middle < high, middle, a)

    def touch(self, a: Array, b: Array) -> Array:
        """Whether no value lies strictly between."""
        return np.asarray(self.between(a, b) == a)

    def bisect(self, no: Array, yes: Array, test: Callable[[Array, Array], Array]) -> Array:
        """Move each `yes` towards its `no` until they are neighbours, and return the `yes` ends.

        `test(which, x)` tells for the entries at `which` whether `x` is a yes.
        """
        no, yes = no.copy(), yes.copy()
        which = np.arange(len(no))
        while True:
            middle = self.between(no[which], yes[which])
            apart = middle != no[which]
            which, middle = which[apart], middle[apart]
            if not len(which):
                return yes
            passed = test(which, middle)
            yes[which[passed]] = middle[passed]
            no[which[~passed]] = middle[~passed]


FLOAT32 = Lattice(precision=np.float32)


def decimal(whole: Array, power: Array) -> Array:
    """`whole` times ten to the `power`, as the very float that those digits stand for."""
    with np.errstate(over="ignore"):
        unit = 10.0 ** np.abs(power)
        x = np.where(power < 0, whole / unit, whole * unit)
    far = np.flatnonzero(np.abs(power) > _EXACT_POWERS)
    x[far] = [float(f"{whole[at]:.0f}e{power[at]}") for at in far]
    return x


def _order(x: Array) -> Array:
    """Each float's place among all floats."""
    size = np.abs(x).view(np.int64)
    return np.where(x < 0, -size, size)


def _from_order(place: Array) -> Array:
    signed: Array = np.abs(place).view(np.float64) * np.sign(place)
    return signed


def cut_below_float32(threshold: Array) -> Array:
    """The `t` for which `x < t` in float64 is the same test as `float32(x) < threshold`."""
    upper = FLOAT32.up(threshold)
    with np.errstate(invalid="ignore", over="ignore"):
        halfway = FLOAT32.before(upper) / 2 + upper / 2
        rounds_up = halfway.astype(np.float32) >= upper
    cut = np.where(rounds_up, halfway, np.nextafter(halfway, np.inf))
    return np.where(np.isfinite(upper), cut, upper)


def cut_through_float32(threshold: Array) -> Array:
    """The `t` for which `x < t` in float64 is the same test as `float32(x) <= threshold`."""
    return cut_below_float32(np.nextafter(threshold, np.inf))
