"""What each row may change, and what that costs.

A plan is one number for each axis: the new value or the new level's code, and NaN for no change.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.data.expression import Comparison, Expression
from paribus.data.feature import largest_change
from paribus.data.related import RelatedRows
from paribus.data.rows import Rows
from paribus.data.table import Axis, Table

Cost = Literal["percentile", "span"]
STEP_DECIMALS = 9
"""Multiples of a step are rounded to these, so that three steps of 0.1 make 0.3."""
_FEW_VALUES = 100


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

    def cost(self, old: Array, new: Array) -> Array:
        """Another level costs 1, and so does filling in."""
        if not self.axis.ordered:
            shift = np.ones(len(new))
        elif len(self.knots):
            shift = np.abs(
                np.interp(new, self.knots, self.marks) - np.interp(old, self.knots, self.marks)
            )
        else:
            shift = np.abs(new - old) / (self.axis.feature.span or 1)
        return np.asarray(self.axis.feature.weight * np.where(np.isnan(old), 1.0, shift))


@dataclass(frozen=True)
class Limits:
    """`values` holds the table's values, and then any other columns that `constraints` name."""

    table: Table
    rulers: Sequence[Ruler]
    values: Array
    constraints: Sequence[Comparison] = ()

    @property
    def axes(self) -> list[Axis]:
        return [ruler.axis for ruler in self.rulers]

    @cached_property
    def columns(self) -> Array:
        return np.array([axis.column for axis in self.axes], dtype=np.int64)

    @cached_property
    def own(self) -> Array:
        return self.values[:, self.columns]

    def only(self, at: int) -> "Limits":
        return replace(self, rulers=[self.rulers[at]])

    def take(self, rows: Array) -> "Limits":
        return replace(self, table=self.table.take(rows), values=self.values[rows])

    @cached_property
    def ends(self) -> Array:
        """The lowest and highest amount that each row may take, of shape (2, rows, axes).

        They are NaN for levels, and for an amount that must stay. A row beyond a bound may stay
        there or come nearer.
        """
        ends = np.full((2, *self.own.shape), np.nan)
        for at, axis in enumerate(self.axes):
            if axis.ordered:
                ends[:, :, at] = _ends(axis, self.own[:, at])
        return ends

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

    def snapped(self, at: int, rows: Array, x: Array) -> Array:
        """The allowed amounts nearest to `x`, and NaN for those that are no change."""
        axis, own = self.axes[at], self.own[rows, at]
        low, high = self.ends[:, rows, at]
        x = np.clip(x, low, high)
        if step := axis.feature.step:
            origin = np.nan_to_num(own)
            first, last = (np.round((end - origin) / step, STEP_DECIMALS) for end in (low, high))
            steps = np.clip(np.rint((x - origin) / step), np.ceil(first), np.floor(last))
            x = np.round(origin + steps * step, STEP_DECIMALS)
            x = np.where((steps == 0) & ~np.isnan(own), own, x)
        x = replace(axis.lattice, holes=()).nearest(x)
        allowed = (low <= x) & (x <= high) & (x != own) & ~np.isin(x, axis.lattice.holes)
        return np.where(allowed, x, np.nan)

    def costs(self, rows: Array, plans: Array) -> Array:
        """Each change's share of its plan's cost."""
        costs = np.zeros(plans.shape)
        for at, ruler in enumerate(self.rulers):
            changed = np.flatnonzero(~np.isnan(plans[:, at]))
            costs[changed, at] = ruler.cost(self.own[rows[changed], at], plans[changed, at])
        return costs

    def _changed(self, rows: Array, plans: Array) -> dict[int, Array]:
        return {
            axis.column: np.where(np.isnan(new), self.own[rows, at], new)
            for at, (axis, new) in enumerate(zip(self.axes, plans.T, strict=True))
            if not np.isnan(new).all()
        }

    def applied(self, rows: Array, plans: Array) -> Rows:
        changes = self._changed(rows, plans).items()
        cells = {column: self.table.cells(column, values) for column, values in changes}
        return self.table.rows.take(rows).replace(cells)

    def lookup(self, column: int) -> tuple[int, Array | None]:
        """The column that decides this one, and for codes the number that each stands for."""
        rows = self.table.rows
        groups = rows.groups if isinstance(rows, RelatedRows) else {}
        for at, group in groups.items():
            if column in group.columns:
                return at, group.indicators(self.table.levels[at])[column]
        if column in self.table.levels:
            return column, np.append(self.table.levels[column][:-1].astype(np.float64), np.nan)
        return column, None

    def evaluated(self, formula: Expression, rows: Array, plans: Array) -> Array:
        changed = self._changed(rows, plans)

        def numbers(column: Name) -> Array:
            source, table = self.lookup(int(column))
            values = changed[source] if source in changed else self.values[rows, source]
            return values if table is None else table[np.nan_to_num(values, nan=-1).astype(int)]

        return formula(numbers)

    @cached_property
    def excesses(self) -> Array:
        """By how much each unchanged row exceeds each constraint."""
        rows, nothing = np.arange(len(self.values)), np.full(self.own.shape, np.nan)
        found = [self.evaluated(each.excess, rows, nothing) for each in self.constraints]
        return np.array(found).reshape(len(found), len(rows)).T

    @cached_property
    def allowances(self) -> Array:
        """The excess that a row which breaks no constraint may have."""
        return np.array([-np.finfo(np.float64).tiny * each.strict for each in self.constraints])

    @cached_property
    def ceilings(self) -> Array:
        """A row that breaks a constraint need not repair it, and may not make it worse."""
        return np.asarray(np.fmax(self.excesses, self.allowances))

    def kept(self, rows: Array, plans: Array) -> Array:
        """Which plans keep the constraints. One that was undefined for a row may stay so."""
        kept = np.ones(len(rows), dtype=bool)
        for at, each in enumerate(self.constraints):
            excess = self.evaluated(each.excess, rows, plans)
            undefined = np.isnan(excess) & np.isnan(self.excesses[rows, at])
            kept &= (excess <= self.ceilings[rows, at]) | undefined
        return kept


def _ends(axis: Axis, own: Array) -> Array:
    feature, missing = axis.feature, np.isnan(own)
    low, high = np.fmin(feature.low, own), np.fmax(feature.high, own)
    reach = largest_change(feature, own) * (1 + 1e-12)  # 0.29 * 100 is just under 29.
    low, high = np.fmax(low, own - reach), np.fmin(high, own + reach)
    low = np.fmax(low, own) if feature.direction == "up" else low
    high = np.fmin(high, own) if feature.direction == "down" else high
    low, high = (
        np.where(np.isinf(end) & (axis.holds[1] >= 2.0**53), end, np.clip(end, *axis.holds))
        for end in (low, high)
    )
    stays = np.isin(own, axis.lattice.holes) | (missing & (not feature.fill)) | np.isinf(own)
    return np.where(stays, np.nan, [axis.lattice.up(low), axis.lattice.down(high)])
