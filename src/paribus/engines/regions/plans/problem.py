"""Laying out a model, a goal and the rows' limits as the arrays of the search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.core.errors import NotExactError
from paribus.engines.regions.cells import Coordinate
from paribus.engines.regions.leaves import Leaves
from paribus.engines.regions.members import Term
from paribus.engines.regions.plans.arrays import (
    AMOUNT,
    DERIVED,
    LEVEL,
    Cases,
    Formulas,
    Slots,
    Sums,
)
from paribus.engines.regions.plans.formulas import compiled
from paribus.engines.regions.plans.goals import Condition
from paribus.engines.regions.plans.limits import Limits, Ruler
from paribus.engines.regions.space import Space

_TABLE = 2**18
_FAR_SPANS = 1e6


def sums_of(space: Space, conditions: Sequence[Condition]) -> tuple[Sums, bool]:
    """The sums, and whether they are the model's very own and not just bounds from above."""
    (model,) = space.models
    parts = [(goal, *part) for goal, each in enumerate(conditions) for part in each.parts]
    weights = np.column_stack([mix for _, mix, _ in parts])
    leaves = [model.leaves._replace(value=model.leaves.value @ weights)]
    slopes, is_exact = np.zeros((len(parts), len(space.coordinates))), True
    for term in model.terms:
        own = space.coordinates[term.coordinate]
        if term.is_straight:
            slopes[:, term.coordinate] += (slope := _slope(term, own) @ weights)
            x = own.nearest(np.arange(len(own)), np.zeros(len(own)))
            value = term.inputs(x) @ term.weights @ weights - np.nan_to_num(x)[:, None] * slope
        else:
            value, is_exact = np.column_stack([term.ends(mix)[1] for mix in weights.T]), False
        leaves.append(Leaves.by_cell(term.coordinate, own, value, space.words))
    joined, base = Leaves.joined(leaves), model.base @ weights
    grid, table = _tables(joined, base, [function for *_, function in parts])
    if grid.any() and slopes.any():
        raise NotExactError("it combines several linear models through curves")
    coordinate, first, last = (np.ascontiguousarray(each, dtype=np.int32) for each in joined[2:5])
    sums = Sums(
        joined.tree.astype(np.int32),
        joined.starts.astype(np.int64),
        *(coordinate, first, last),
        np.ascontiguousarray(joined.mask),
        np.ascontiguousarray(joined.value.T),
        base,
        slopes,
        np.array([goal for goal, *_ in parts]),
        grid,
        table,
    )
    return sums, is_exact and not grid.any()


def _slope(term: Term, coordinate: Coordinate) -> Array:
    """For each raw score. It is taken over the widest cell, as far as the bounds are usual."""
    reach = 1e3 * (coordinate.axis.feature.span or 1)
    cells = np.arange(coordinate.runs)
    if not len(cells):
        return np.zeros(term.weights.shape[1])
    near = coordinate.nearest(cells, np.zeros(len(cells)))
    low, high = (coordinate.nearest(cells, near + way * reach) for way in (-1, 1))
    at = (high - low).argmax()
    ends = term.inputs(np.array([low[at], high[at]]))
    return np.asarray((ends[1] - ends[0]) @ term.weights / (high[at] - low[at] or 1))


def _tables(leaves: Leaves, base: Array, functions: Sequence[object]) -> tuple[Array, Array]:
    size = _TABLE if any(functions) else 1
    grid, table = np.zeros((len(base), 2)), np.zeros((len(base), size))
    for at, function in enumerate(functions):
        if callable(function):
            low, high = (
                base[at] + pick.reduceat(leaves.value[:, at], leaves.trees[:-1]).sum()
                for pick in (np.minimum, np.maximum)
            )
            grid[at] = low, (high - low + 1e-9) / (size - 2)
            table[at] = function(low + grid[at, 1] * np.arange(size))
    return grid, table


@dataclass(frozen=True)
class Problem:
    """One set of features that may change, in one space."""

    space: Space
    limits: Limits
    model: Sums

    @cached_property
    def columns(self) -> list[int]:
        """Each slot's column in `limits.values`, or -1 if it is derived."""
        own = [-1 if each.expression else each.column for each in self.space.coordinates]
        named = (column for each in self.limits.constraints for column in each.excess.columns)
        more = dict.fromkeys(self.limits.lookup(int(column))[0] for column in named)
        return own + [column for column in more if column not in own]

    @cached_property
    def moving(self) -> list[int]:
        """The slot of each axis."""
        return [self.columns.index(axis.column) for axis in self.limits.axes]

    @cached_property
    def sums(self) -> Sums:
        more = len(self.columns) - len(self.space.coordinates)
        return self.model._replace(slopes=np.pad(self.model.slopes, ((0, 0), (0, more))))

    @cached_property
    def formulas(self) -> Formulas:
        def source(column: int) -> tuple[int, Array | None]:
            owner, numbers = self.limits.lookup(column)
            return self.columns.index(owner), numbers

        listed = [(-1, each.excess) for each in self.limits.constraints]
        listed += [(at, each.expression) for at, each in self._coordinates if each.expression]
        return compiled(listed, source, len(self.columns))

    @property
    def _coordinates(self) -> list[tuple[int, Coordinate]]:
        return list(enumerate(self.space.coordinates))

    @cached_property
    def smooth(self) -> Array:
        """The axes along which more changes than the cell."""
        sloped = self.sums.slopes.any(axis=0) | self.formulas.inputs.any(axis=0)
        return np.asarray((sloped & (self.slots.kind == AMOUNT))[self.moving])

    @cached_property
    def slots(self) -> Slots:
        width = len(self.columns)
        kind, runs, sizes = np.full(width, AMOUNT), *np.zeros((2, width), np.int64)
        weight, rate, step, middle, span = *np.zeros((4, width)), np.ones(width)
        is_whole, is_single = np.zeros((2, width), dtype=bool)
        holes = np.full((width, max(len(each.lattice.holes) for each in self.limits.axes)), np.nan)
        knots, marks = [np.empty(0)] * width, [np.empty(0)] * width
        for at, each in self._coordinates:
            kind[at] = DERIVED if each.expression else AMOUNT if each.axis.ordered else LEVEL
            runs[at], sizes[at] = each.runs, len(each)
        starts = starts_of(sizes)
        edges = np.zeros((3, starts[-1]))
        edges[0] = np.concatenate([each.low for each in self.space.coordinates])
        for at, ruler in zip(self.moving, self.limits.rulers, strict=True):
            feature, lattice, own = (
                ruler.axis.feature,
                ruler.axis.lattice,
                self.space.coordinates[at],
            )
            if lattice.precision is np.float16:
                raise NotExactError(f"{feature.name!r} is stored in half precision")
            weight[at], span[at], step[at] = feature.weight, feature.span or 1, feature.step or 0
            rate[at], middle[at] = weight[at] / span[at], ruler.middle
            is_whole[at], is_single[at] = lattice.integer, lattice.precision is np.float32
            holes[at, : len(lattice.holes)] = lattice.holes
            knots[at], marks[at] = ruler.knots, weight[at] * ruler.marks
            ends = np.nan_to_num([own.low, own.high])
            edges[1:, starts[at] : starts[at + 1]] = _marks(ruler, ends)
        return Slots(
            *(kind, weight, rate, span, step, middle, is_whole, is_single, holes, runs, starts),
            edges,
            starts_of(np.array(list(map(len, knots)))),
            np.concatenate(knots),
            np.concatenate(marks),
        )

    def cases(self, earlier: Array, needed: Array) -> Cases:
        limits, slots = self.limits, self.slots
        own = np.ascontiguousarray(limits.values[:, self.columns])
        cell, (low, high) = np.zeros(own.shape, np.int32), np.full((2, *own.shape), np.nan)
        for at, each in self._coordinates:
            cell[:, at] = each.cells_of(own[:, at])
            if each.expression:
                own[:, at], low[:, at], high[:, at] = np.nan, -np.inf, np.inf
        counts = np.diff(slots.cell_starts) * (slots.kind == LEVEL)
        levels = np.zeros((len(own), slots.cell_starts[1:][counts > 0].max(initial=0)), dtype=bool)
        for place, at in enumerate(self.moving):
            if slots.kind[at] == LEVEL:
                allowed = limits.levels(place)
                levels[:, slots.cell_starts[at] :][:, : allowed.shape[1]] = allowed
                low[:, at], high[:, at] = 0, allowed.shape[1] - 1
            else:
                low[:, at], high[:, at] = self._closed(place, limits.ends[:, :, place])
        flags = np.zeros((*earlier.shape[:2], own.shape[1]), dtype=bool)
        flags[:, :, self.moving] = earlier
        formulas = limits.ceilings.copy(order="C"), np.isnan(limits.excesses, order="C")
        return Cases(own, cell, low, high, levels, *formulas, flags, np.tile(needed, (len(own), 1)))

    def _closed(self, place: int, ends: Array) -> Array:
        """An endless range is followed to its last cell, and for a million spans at least."""
        own, slots, at = self.space.coordinates[self.moving[place]], self.slots, self.moving[place]
        inner = np.concatenate([own.low[1 : own.runs], np.nan_to_num(self.limits.own[:, place])])
        far = np.abs(inner).max() + _FAR_SPANS * max(slots.span[at], slots.step[at], 1)
        return np.where(np.isinf(ends), np.sign(ends) * far, ends)

    def dearest(self, cases: Cases, max_changes: int) -> Array:
        """The most that any plan of each row can cost."""
        rows = np.arange(len(cases.own))
        ends = [np.where(cases.low <= cases.high, end, np.nan) for end in (cases.low, cases.high)]
        costs = np.maximum(*(self.limits.costs(rows, end[:, self.moving]) for end in ends))
        return np.asarray(np.sort(costs, axis=1)[:, -max_changes:].sum(axis=1))

    @property
    def endless(self) -> Array:
        """The rows that could go on along a slope or a formula, beyond where they are followed."""
        return np.asarray((np.isinf(self.limits.ends).any(axis=0) & self.smooth).any(axis=1))


def _marks(ruler: Ruler, x: Array) -> Array:
    feature = ruler.axis.feature
    marks = np.interp(x, ruler.knots, ruler.marks) if len(ruler.knots) else x / (feature.span or 1)
    return np.asarray(feature.weight * marks)
