"""What each row may change, and what that costs. The `Domain` says which values there are.

A plan is one number for each axis: the new value or the new level's code, and NaN for no change.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from paribus.core.arrays import Array
from paribus.data.domain import Axis, Changes, Domain
from paribus.data.moves import Moves
from paribus.data.rows import Rows
from paribus.data.table import Table

Cost = Literal["percentile", "span"]
_FEW_VALUES = 100
"""Below so many, percentiles are too coarse to tell the costs of changes apart."""


@dataclass(frozen=True)
class Ruler:
    """What it costs to change one feature. Without `knots`, amounts are measured in spans.

    `marks` is the percentile at each knot. `middle` is where a missing value is filled in, or as
    near to it as will do.
    """

    axis: Axis
    knots: Array
    marks: Array
    middle: float = 0.0

    @classmethod
    def of(cls, axis: Axis, reference: Table, cost: Cost) -> "Ruler":
        known = np.sort(reference.position_on(axis)) if axis.ordered else np.empty(0)
        known = known[~np.isnan(known) & ~np.isin(known, axis.lattice.holes)]
        middle = float(known[len(known) // 2]) if len(known) else 0.0
        if cost == "span" or axis.path or len(known) < _FEW_VALUES:
            return cls(axis, np.empty(0), np.empty(0), middle)
        distinct, counts = np.unique(known, return_counts=True)
        return cls(axis, distinct, (np.cumsum(counts) - counts / 2) / len(known), middle)

    @property
    def span(self) -> float:
        return self.axis.feature.span or 1.0

    def mark(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.interp(x, self.knots, self.marks) if len(self.knots) else x / self.span

    def within(self, own: Array, cost: Array) -> Array:
        """The lowest and the highest amount that so much pays for."""
        with np.errstate(all="ignore"):
            marks = self.mark(own) + np.outer([-1, 1], cost / self.axis.feature.weight)
        if not len(self.knots):
            return np.asarray(marks * self.span)
        return np.interp(marks, self.marks, self.knots, -np.inf, np.inf)

    def cost(self, old: Array, new: Array) -> Array:
        """Another level costs 1, and so does filling in."""
        shift = np.abs(self.mark(new) - self.mark(old)) if self.axis.ordered else 1.0
        return np.asarray(self.axis.feature.weight * np.where(np.isnan(old), 1.0, shift))


@dataclass(frozen=True)
class Limits:
    """The `domain` is the table's, with the question's constraints as its last requirements.

    A plan must also work where each of its amounts goes further, by up to `margin` spans.
    """

    table: Table
    domain: Domain
    rulers: Sequence[Ruler]
    margin: float = 0.0

    @property
    def axes(self) -> list[Axis]:
        return [ruler.axis for ruler in self.rulers]

    @cached_property
    def own(self) -> Array:
        positions = [self.table.position_on(axis) for axis in self.axes]
        return np.array(positions).reshape(len(positions), len(self.table)).T

    @cached_property
    def moves(self) -> dict[int, Moves]:
        """For each axis of amounts, by its place."""
        return {at: self.domain.moves(axis) for at, axis in enumerate(self.axes) if axis.ordered}

    @cached_property
    def fine(self) -> Array:
        """The axes on which advice may name any float."""
        moves = self.moves
        return np.array([at in moves and not moves[at].discrete for at in range(len(self.axes))])

    @cached_property
    def existing(self) -> Domain:
        """Without the constraints, which bind a plan, and not those who go further than it."""
        count = len(self.table.domain.requirements)
        return replace(self.domain, requirements=self.domain.requirements[:count])

    def only(self, places: Sequence[int]) -> "Limits":
        return replace(self, rulers=[self.rulers[at] for at in places])

    def one_way(self, way: Literal["up", "down"]) -> "Limits":
        """With the amounts going only this way. Levels, and what is filled in, go either way."""

        def turned(ruler: Ruler) -> Ruler:
            feature = ruler.axis.feature
            if not ruler.axis.ordered or feature.direction:
                return ruler
            return replace(ruler, axis=replace(ruler.axis, feature=replace(feature, direction=way)))

        return replace(self, rulers=list(map(turned, self.rulers)))

    def take(self, rows: Array) -> "Limits":
        return replace(self, table=self.table.take(rows), domain=self.domain.take(rows))

    def levels(self, at: int) -> Array:
        """For each row, which levels it may move to."""
        axis, own = self.axes[at], self.own[:, at]
        count, feature = len(axis.feature.levels), axis.feature
        codes = np.where(own < count, own, -1).astype(np.int64)
        allowed = codes[:, None] != np.arange(count)
        if feature.direction and feature.ranks is not None:
            change = feature.ranks - np.append(feature.ranks, np.nan)[codes, None]
            allowed &= ~(change < 0 if feature.direction == "up" else change > 0)
        if feature.moves is not None:
            listed = np.zeros(allowed.shape, dtype=bool)
            for old, new in feature.moves:
                listed[codes == feature.levels.index(old), feature.levels.index(new)] = True
            allowed &= listed | (np.isnan(own) & feature.fill)[:, None]
        return np.asarray(allowed)

    def nearest(self, at: int, rows: Array, x: Array) -> Array:
        """The allowed changes nearest to these, or NaN. No level is near to another."""
        if at in self.moves:
            return self.moves[at].take(rows).nearest(x)
        allowed = np.pad(self.levels(at), ((0, 0), (0, 1)))
        codes = np.fmin(x, allowed.shape[1] - 1).astype(np.int64)
        return np.where(allowed[rows, codes], x, np.nan)

    def bounds(self, at: int) -> Array:
        """How far each row's amount can go at all, whatever advice may name."""
        axis = self.axes[at]
        ends = np.clip(axis.reach(self.own[:, at]), -axis.lattice.largest, axis.lattice.largest)
        return np.asarray(np.clip(ends, *axis.holds))

    def reach_of(self, at: int, margin: float) -> float:
        return margin * self.rulers[at].span * (1 + 1e-12)  # 0.29 * 100 is just under 29.

    def further(self, rows: Array, plans: Array, margin: float) -> Array:
        """Where each change ends if it goes on by a margin. It stops at a bound or a code.

        A new level, and an amount that is filled in, have no way to go on.
        """
        ends = plans.copy()
        for at in self.moves:
            x, lattice = plans[:, at], self.axes[at].lattice
            way = np.sign(x - self.own[rows, at])
            end = np.clip(x + way * self.reach_of(at, margin), *self.bounds(at)[:, rows])
            for hole in lattice.holes:
                end = np.where((way * x < way * hole) & (way * hole <= way * end), hole, end)
            ends[:, at] = np.select([way > 0, way < 0], [lattice.down(end), lattice.up(end)], x)
        return ends

    def costs(self, rows: Array, plans: Array) -> Array:
        """Each change's share of its plan's cost."""
        costs = np.zeros(plans.shape)
        for at, ruler in enumerate(self.rulers):
            changed = np.flatnonzero(~np.isnan(plans[:, at]))
            costs[changed, at] = ruler.cost(self.own[rows[changed], at], plans[changed, at])
        return costs

    def cost_of_guess(self, at: int) -> Array:
        """The least at which each row could leave a range that is only a guess."""
        feature, cost = self.axes[at].feature, np.full(len(self.own), np.inf)
        if "levels" in feature.guessed and feature.moves is None:
            cost[:] = feature.weight
        if at in self.moves:
            moves, (low, high) = self.moves[at], self.bounds(at)
            for end, bound, is_reached, barred in (
                ("low", low, moves.low <= self.axes[at].lattice.plain.up(low), "up"),
                ("high", high, moves.high >= self.axes[at].lattice.plain.down(high), "down"),
            ):
                if end in feature.guessed and feature.direction != barred:
                    there = self.rulers[at].cost(moves.own, bound)
                    cost = np.minimum(cost, np.where(is_reached, there, np.inf))
        return cost

    def changes(self, rows: Array, plans: Array) -> Changes:
        return {
            axis.column: np.where(np.isnan(new), self.own[rows, at], new)
            for at, (axis, new) in enumerate(zip(self.axes, plans.T, strict=True))
            if not np.isnan(new).all()
        }

    def applied(self, rows: Array, plans: Array) -> Rows:
        if self.axes[0].path:
            return self.table.moved(rows, self.axes[0], plans[:, 0])
        return self.domain.moved(rows, self.changes(rows, plans))

    def allows(self, rows: Array, plans: Array) -> Array:
        return self.domain.allows(rows, self.changes(rows, plans))


def changes_in(plans: Array) -> Array:
    return np.asarray((~np.isnan(plans)).sum(axis=-1))


def repeats(plans: Array, earlier: Array) -> Array:
    """Which plans change all the features of one of their row's `earlier` ones.

    That holds flags, of shape (plans, earlier plans, axes).
    """
    return np.asarray(np.any((~earlier | ~np.isnan(plans)[:, None]).all(axis=2), axis=1))
