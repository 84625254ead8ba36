"""The values that a numeric column can hold, and bisection over them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from paribus.core.arrays import Array


@dataclass(frozen=True)
class Lattice:
    """The floats of one precision, or only the whole ones. Values travel as float64.

    `holes` are left out. They are codes that stand among the amounts.
    """

    integer: bool = False
    precision: type[np.floating[Any]] = np.float64
    holes: tuple[float, ...] = ()

    def up(self, x: Array) -> Array:
        """The least value of the lattice that is not below `x`."""
        x = self._up(x)
        for hole in sorted(self.holes):
            x = np.where(x == hole, self._up(np.nextafter([hole], np.inf)), x)
        return x

    def _up(self, x: Array) -> Array:
        x = (np.ceil(x) if self.integer else x) + 0.0  # Dividing by -0.0 would turn the sign.
        if self.precision is np.float64:
            return x
        with np.errstate(over="ignore"):
            near: Array = x.astype(self.precision)
            above = np.nextafter(near, self.precision(np.inf))
        return np.where(near < x, above, near).astype(np.float64) + 0.0

    def down(self, x: Array) -> Array:
        mirrored = replace(self, holes=tuple(-hole for hole in self.holes)) if self.holes else self
        return 0.0 - mirrored.up(-x)

    def after(self, x: Array) -> Array:
        return self.up(np.nextafter(x, np.inf))

    def before(self, x: Array) -> Array:
        return self.down(np.nextafter(x, -np.inf))

    def nearest(self, x: Array) -> Array:
        whole: Array = np.rint(x) if self.integer else x
        near = whole.astype(self.precision).astype(np.float64) + 0.0
        return self.up(near) if self.holes else near

    def between(self, a: Array, b: Array) -> Array:
        """A value strictly between, that halves the count of values; `a` where there is none."""
        low, high = np.minimum(a, b), np.maximum(a, b)
        if self.integer:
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
