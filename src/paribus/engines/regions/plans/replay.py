"""Putting plans to the model itself, and making them fit to hand over."""

from dataclasses import dataclass, replace

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.engines.regions.plans.limits import Limits
from paribus.ir.output import Oracle

_BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class Goal:
    """The outputs that are wanted, with both ends."""

    low: float = -np.inf
    high: float = np.inf

    def shortfall(self, y: Array) -> Array:
        return np.asarray(np.maximum(self.low - y, y - self.high))

    def met(self, y: Array) -> Array:
        return np.asarray((self.low <= y) & (y <= self.high))


@dataclass(frozen=True)
class Replay:
    """`classes` is the column of the model's answer that each row follows. `rounding` is how far
    another batch may move an output."""

    limits: Limits
    oracle: Oracle
    classes: Array
    goal: Goal
    rounding: float

    def take(self, rows: Array) -> "Replay":
        return replace(self, limits=self.limits.take(rows), classes=self.classes[rows])

    def outputs(self, rows: Array, plans: Array) -> Array:
        y = np.empty(len(rows))
        for part in blocks(len(rows), max(1, _BATCH_CELLS // self.limits.values.shape[1])):
            moved = self.limits.applied(rows[part], plans[part])
            y[part] = self.oracle(moved, self.classes[rows[part]])
        return y

    def shortfalls(self, rows: Array, plans: Array) -> Array:
        """At most 0 for a plan that works, and infinite for one that breaks a constraint."""
        short = np.full(len(rows), np.inf)
        if len(kept := np.flatnonzero(self.limits.kept(rows, plans))):
            short[kept] = self.goal.shortfall(self.outputs(rows[kept], plans[kept]))
        return short

    def works(self, rows: Array, plans: Array) -> Array:
        return self.shortfalls(rows, plans) <= 0

    def minimal(self, rows: Array, plans: Array) -> Array:
        """Drop changes, the dearest first, until every one that is left is needed."""
        plans, todo = plans.copy(), np.arange(len(rows))
        while len(todo := todo[changes_in(plans[todo]) > 1]):
            owner, at = np.nonzero(~np.isnan(plans[todo]))
            owner = todo[owner]
            fewer = plans[owner]
            fewer[np.arange(len(at)), at] = np.nan
            works = self.works(rows[owner], fewer)
            owner, fewer = owner[works], fewer[works]
            best = least_of_each(owner, self.limits.costs(rows[owner], fewer).sum(axis=1))
            todo = owner[best]
            plans[todo] = fewer[best]
        return plans

    def tidied(self, rows: Array, plans: Array) -> Array:
        """With short decimals where those work too, since only they come back from text intact."""
        short = plans.copy()
        for at, axis in enumerate(self.limits.axes):
            if axis.ordered and not axis.lattice.integer and not axis.feature.step:
                short[:, at] = self._short(at, rows, plans[:, at])
        differ = np.flatnonzero((~np.isnan(plans) & (short != plans)).any(axis=1))
        failed = differ[~self.works(rows[differ], short[differ])]
        short[failed] = plans[failed]
        return short

    def _short(self, at: int, rows: Array, x: Array) -> Array:
        """Rounded away from the row's own value, by about a millionth of the span at most."""
        ruler = self.limits.rulers[at]
        axis, start = ruler.axis, np.nan_to_num(self.limits.own[rows, at], nan=ruler.middle)
        digits = np.finfo(axis.lattice.precision).precision - (axis.lattice.precision is np.float64)
        size = np.floor(np.log10(np.fmax(np.abs(x), 1e-12)))
        places = np.minimum(6 - np.floor(np.log10(axis.feature.span or 1)), digits - 1 - size)
        unit, sign = 10.0 ** np.clip(places, 0, 22), np.sign(x - start)
        near = np.rint(x * unit)
        near += sign * (sign * (near / unit - x) < 0)
        short = self.limits.snapped(at, rows, near / unit)
        return np.where(np.isnan(short), x, short)


def changes_in(plans: Array) -> Array:
    return np.asarray((~np.isnan(plans)).sum(axis=-1))


def least_of_each(owner: Array, key: Array, n: int = 1) -> Array:
    """The positions of each owner's `n` least keys."""
    order = np.lexsort((key, owner))
    rank = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
    return order[rank < n]


def repeats(plans: Array, earlier: Array) -> Array:
    """Which plans change all the features of one of their row's `earlier` ones.

    That holds flags, of shape (plans, earlier plans, axes).
    """
    return np.asarray(np.any((~earlier | ~np.isnan(plans)[:, None]).all(axis=2), axis=1))
