"""Putting plans to the models themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from paribus.core import draws
from paribus.core.arrays import Array, blocks, ragged_range
from paribus.data.lattice import Lattice
from paribus.engines.regions.plans.limits import Limits
from paribus.ir.output import Oracle

_BATCH_CELLS = 2_000_000
"""About 16 MB of rows at a time."""
ALL_VALUES = 256
"""Where there are no more than these, the model is asked about each."""
_DRAWS = 24
"""The points at which a margin with more values is tried."""
SIGHT = 10
"""Along an axis without a bound, queries go so many spans, and prove nothing about the rest."""


@dataclass(frozen=True)
class Goal:
    """The outputs that are wanted, with both ends."""

    low: float = -np.inf
    high: float = np.inf

    @property
    def tie(self) -> float:
        """The most by which an output that equals a cut-off can fall short."""
        ends = [abs(end) for end in (self.low, self.high) if np.isfinite(end)]
        return float(max(2 * np.spacing(ends).max(), np.finfo(np.float64).tiny))

    def shortfall(self, y: Array) -> Array:
        return np.asarray(np.maximum(self.low - y, y - self.high))

    def met(self, y: Array) -> Array:
        return np.asarray((self.low <= y) & (y <= self.high))


@dataclass(frozen=True)
class Judge:
    """A model under which plans must work. `rounding` is how far another batch may move its
    output."""

    oracle: Oracle
    goal: Goal
    rounding: float


@dataclass(frozen=True)
class Replay:
    limits: Limits
    judges: Sequence[Judge]

    def take(self, rows: Array) -> "Replay":
        return replace(self, limits=self.limits.take(rows))

    def misses(self, rows: Array, points: Array) -> Array:
        """Each judge's shortfall at these very points, of shape (judges, points)."""
        found = np.empty((len(self.judges), len(rows)))
        for part in blocks(len(rows), _BATCH_CELLS // self.limits.domain.values.shape[1]):
            moved = self.limits.applied(rows[part], points[part])
            for own, judge in zip(found, self.judges, strict=True):
                columns = np.full(len(part), judge.oracle.output.column)
                own[part] = judge.goal.shortfall(judge.oracle(moved, columns))
        return found

    def shortfalls(self, rows: Array, plans: Array) -> Array:
        """At most 0 for a plan that works, also wherever its margin is tried. It is infinite for
        one that breaks a constraint."""
        short, allowed = np.full(len(rows), np.inf), self.limits.allows(rows, plans)
        short[allowed] = self.misses(rows[allowed], plans[allowed]).max(axis=0)
        if self.limits.margin and len(some := np.flatnonzero(short <= 0)):
            ends = self.limits.further(rows[some], plans[some], self.limits.margin)
            owner, points = self.between(rows[some], plans[some], ends, _DRAWS, ALL_VALUES)
            np.maximum.at(short, some[owner], self.misses(rows[some[owner]], points).max(axis=0))
        return short

    def works(self, rows: Array, plans: Array) -> Array:
        return self.shortfalls(rows, plans) <= 0

    def is_few(self, plans: Array, ends: Array) -> Array:
        """Whether `works` asks about every point from the plans to these ends."""
        with np.errstate(over="ignore"):
            return np.asarray(self._counts(plans, ends).prod(axis=1) <= ALL_VALUES)

    def _counts(self, plans: Array, ends: Array) -> Array:
        """How many values lie from each change to its end."""
        counts, (low, high) = np.ones(plans.shape), np.sort([plans, ends], axis=0)
        for at in self.limits.moves:
            counts[:, at] = np.fmax(self.limits.axes[at].lattice.count(low[:, at], high[:, at]), 1)
        return counts

    def between(
        self, rows: Array, plans: Array, ends: Array, count: int, most: int = 1
    ) -> tuple[Array, Array]:
        """Points that exist from some plans to their `ends`, and which plan each belongs to.

        They are all of them, if there are at `most` so many. Else they are the far corner and
        `count` - 1 others, which are the same shares of the way for every plan.
        """
        counts = self._counts(plans, ends)
        with np.errstate(over="ignore"):
            totals = counts.prod(axis=1)
        is_whole = totals <= most
        owner, place = ragged_range(np.where(is_whole, totals, count).astype(np.int64))
        points, rest = plans[owner], place.astype(np.float64)
        for at in self.limits.moves:
            lattice, sight = self.limits.axes[at].lattice, SIGHT * self.limits.rulers[at].span
            x = points[:, at]
            low, high = np.sort([x, np.clip(ends[owner, at], x - sight, x + sight)], axis=0)
            # A third of the draws lie at an end, since so do most of a smooth model's extremes.
            share = np.clip(1.5 * draws.uniform(0, place, np.array(at)) - 0.25, 0, 1)
            share = np.where(place == 0, high > x, share)
            drawn = lattice.nearest(low + share * (high - low))
            size = np.where(is_whole[owner], counts[owner, at], 1)
            rest, digit = np.divmod(rest, size)
            if is_whole.any():
                first = np.fmin(x, ends[owner, at])
                drawn = np.where(is_whole[owner], _nth(lattice, first, digit), drawn)
            points[:, at] = np.clip(drawn, *np.sort([x, ends[owner, at]], axis=0))
        exists = self.limits.existing.allows(rows[owner], self.limits.changes(rows[owner], points))
        return owner[exists], points[exists]


def _nth(lattice: Lattice, first: Array, n: Array) -> Array:
    if not lattice.listed:
        return lattice.nearest(first + n)
    places = np.searchsorted(lattice.listed, first) + n.astype(np.int64)
    return np.take(lattice.listed, places, mode="clip")


def least_of_each(owner: Array, key: Array, n: int = 1) -> Array:
    """The positions of each owner's `n` least keys."""
    order = np.lexsort((key, owner))
    rank = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
    return order[rank < n]
