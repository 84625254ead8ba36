"""Laying out a reading and the rows' limits as the arrays of the search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.core.errors import NotExactError
from paribus.data.expression import Expression
from paribus.engines.regions.plans import arrays
from paribus.engines.regions.plans.arrays import Case, Layout
from paribus.engines.regions.plans.limits import Limits
from paribus.engines.regions.plans.programs import Numbers, Programs
from paribus.engines.regions.plans.reading import PlanReading
from paribus.engines.regions.space import Space

_DEAREST_CHANGE = 4.0
"""Rounds with a budget go up to so many spans for each change. The last round has no budget."""


@dataclass(frozen=True)
class Problem:
    """The slots are the axes, the derived coordinates that follow them, and last the limits."""

    space: Space
    reading: PlanReading
    limits: Limits
    layout: Layout
    cases: Case

    @classmethod
    def of(cls, space: Space, reading: PlanReading, limits: Limits) -> "Problem":
        made = _Builder(space, reading, limits)
        return cls(space, reading, limits, *made.arrays())

    @cached_property
    def is_smooth(self) -> bool:
        """Whether more than a point's cell matters, so that costs come arbitrarily close."""
        return bool(self.layout.slopes.any() or len(self.layout.steps))

    def seeking_plans(self, earlier: Array, max_changes: int) -> Case:
        cases, limits, width = self.cases, self.limits, len(self.limits.axes)
        flags = np.zeros((*earlier.shape[:2], len(self.layout.slots)), dtype=bool)
        flags[:, :, :width] = earlier
        starts, rows = cases.starts[:, :width], np.arange(len(earlier))
        costs = np.fmax(*(limits.costs(rows, starts[end]) for end in ("low", "high")))
        costs = np.sort(np.fmin(costs, _DEAREST_CHANGE * starts["weight"]), axis=1)
        dearest = costs[:, -max_changes:].sum(axis=1, keepdims=True)
        return cases._replace(earlier=flags, dearest=dearest, needed=cases.needed.copy())

    def seeking_breaches(self, rows: Array, plans: Array, ends: Array, along: Array) -> Case:
        """Among all values from the plans to their `ends`. Only going `along` an axis that is
        flagged has a cost, which is in spans if the limits' costs are."""
        cases, slots, width = self.cases.take(rows), self.layout.slots, plans.shape[1]
        starts = cases.starts[:, :width]
        own = np.where(np.isnan(plans), starts["own"], plans)
        ends = np.where(np.isnan(plans), own, np.clip(ends, starts["lowest"], starts["highest"]))
        starts["own"], starts["weight"], starts["stride"] = own, along, 0
        starts["listed"], starts["listed_end"] = (
            slots["values"][:width],
            slots["values_end"][:width],
        )
        starts["low"], starts["high"] = np.where(starts["stays"], np.nan, np.sort([own, ends], 0))
        for at, axis in enumerate(self.limits.axes):
            starts["cell"][:, at] = self.space.coordinates[self.space.at(axis.column)].cells_of(
                own[:, at]
            )
        is_constraint = slots["kind"] == arrays.CONSTRAINT
        cases.starts["high"][:, is_constraint], cases.starts["stays"][:, is_constraint] = (
            np.inf,
            True,
        )
        with np.errstate(over="ignore"):
            spans = np.where(along, np.abs(ends - own), 0) / slots["span"][:width]
        dearest = np.fmin(spans.sum(axis=1, keepdims=True), _DEAREST_CHANGE)
        needed = np.tile(np.nextafter(self.reading.safe, -np.inf), (len(rows), 1))
        return cases._replace(dearest=dearest, needed=needed)


class _Builder:
    def __init__(self, space: Space, reading: PlanReading, limits: Limits) -> None:
        self.space, self.reading, self.limits, self.numbers = space, reading, limits, Numbers()
        columns = {axis.column: at for at, axis in enumerate(limits.axes)}
        self.programs = Programs(limits.domain, columns, self.numbers)
        formulas = {at: space.coordinates[at].expression for at in space.derived}
        self.formulas = {
            at: own for at, own in formulas.items() if own and self.programs.inputs(own)
        }
        self.live = [*map(space.at, columns), *self.formulas]
        excesses = [each.excess for each in limits.domain.requirements]
        self.excesses = {at: own for at, own in enumerate(excesses) if self.programs.inputs(own)}
        count, width = len(limits.table), len(self.live) + len(self.excesses)
        self.slots, self.starts = (
            np.zeros(width, arrays.SLOT),
            np.zeros((count, width), arrays.START),
        )
        self.inputs = np.zeros((width, width), dtype=bool)
        self.firsts = starts_of(space.sizes[self.live])
        self.cells = np.zeros(self.firsts[-1], arrays.CELL)
        self.levels = np.zeros((count, self._last_level()), dtype=bool)

    def _last_level(self) -> int:
        places = [at for at in range(len(self.limits.axes)) if at not in self.limits.moves]
        return int(self.firsts[places[-1] + 1]) if places else 0

    def arrays(self) -> tuple[Layout, Case]:
        space, reading, slots, starts = self.space, self.reading, self.slots, self.starts
        live, count = self.live, len(starts)
        positions = space.positions_of(self.limits.table)
        cells = space.cells_of(positions).astype(np.int32)
        slots["twin"], slots["span"], starts["factor"] = -1, 1.0, np.nan
        slots["cells"][: len(live)], slots["runs"][: len(live)] = self.firsts[:-1], space.runs[live]
        starts["cell"][:, : len(live)] = cells[:, live]
        self.cells["low"] = np.concatenate([space.coordinates[at].low for at in live])
        for at in range(len(self.limits.axes)):
            self._axis(at)
        self._formulas()
        frozen = np.setdiff1d(np.flatnonzero(reading.slopes.any(axis=0)), live)
        amounts = np.where(np.isnan(positions[:, frozen]), 0, positions[:, frozen])
        slopes = np.zeros((len(reading.sums), len(slots)))
        slopes[:, : len(live)] = reading.slopes[:, live]
        leaves, conditions, masks = self._leaves()
        layout = Layout(
            slots=slots,
            cells=self.cells,
            numbers=np.concatenate(self.numbers.parts),
            steps=np.array(self.programs.steps, arrays.STEP),
            inputs=self.inputs,
            leaves=leaves,
            conditions=conditions,
            masks=masks,
            runs=space.runs,
            sums=reading.sums,
            slopes=slopes,
            tables=reading.tables,
            goals=reading.goals,
        )
        cases = Case(
            starts=starts,
            cells=cells,
            constants=np.column_stack([np.empty((count, 0)), *self.programs.constants]),
            levels=self.levels,
            earlier=np.zeros((count, 0, len(slots)), dtype=bool),
            base=reading.base + amounts @ reading.slopes[:, frozen].T,
            needed=np.tile(reading.needed, (count, 1)),
            dearest=np.zeros((count, 1)),
        )
        return layout, cases

    def _axis(self, at: int) -> None:
        limits, ruler, add = self.limits, self.limits.rulers[at], self.numbers.add
        slot, starts, own = (
            self.slots[at],
            self.starts[:, at],
            self.space.coordinates[self.live[at]],
        )
        starts["own"], starts["weight"] = limits.own[:, at], ruler.axis.feature.weight
        if at not in limits.moves:
            allowed = limits.levels(at)
            self.levels[:, slot["cells"] :][:, : allowed.shape[1]] = allowed
            slot["kind"], starts["is_whole"], starts["stays"] = arrays.LEVEL, True, True
            starts["high"] = allowed.shape[1] - 1
            return
        moves = limits.moves[at]
        lattice = moves.lattice
        if lattice.precision is np.float16:
            raise NotExactError(f"{ruler.axis.name!r} is stored in half precision")
        slot["span"], slot["middle"] = ruler.span, ruler.middle
        slot["margin"] = limits.reach_of(at, limits.margin)
        slot["knots"], slot["knots_end"] = add(ruler.knots)
        add(ruler.marks)
        slot["values"], slot["values_end"] = add(ruler.axis.lattice.listed)
        starts["listed"], starts["listed_end"] = add(lattice.listed)
        starts["holes"], starts["holes_end"] = add(np.sort(lattice.holes))
        starts["is_whole"], starts["is_single"] = lattice.integer, lattice.precision is np.float32
        for name in ("origin", "stride", "scale"):
            starts[name] = getattr(moves, name)
        # The cells end with the dtype, or where the model's own arithmetic would overflow.
        ends = (own.low[0], own.high[own.runs - 1]) if own.runs else (np.nan, np.nan)
        starts["low"] = moves.up(np.maximum(moves.low, ends[0]))
        starts["high"] = moves.down(np.minimum(moves.high, ends[1]))
        starts["lowest"], starts["highest"] = np.clip(limits.bounds(at), *ends)
        starts["stays"] = np.isnan(moves.low) | np.isnan(moves.own)
        cells = self.cells[self.firsts[at] :][: len(own)]
        cells["low_mark"], cells["high_mark"] = ruler.mark(own.low), ruler.mark(own.high)

    def _formulas(self) -> None:
        domain, first = self.limits.domain, len(self.limits.axes)
        products = [self.programs.product(each) for each in self.formulas.values()]
        for place, (formula, own) in enumerate(zip(self.formulas.values(), products, strict=True)):
            self._formula(at := first + place, arrays.FORMULA, formula, np.inf, True)
            twin = [each.powers for each in products].index(own.powers)
            if twin < place:
                self.slots["twin"][at] = first + twin
                self.slots["blur"][at] = max(own.blur, products[twin].blur)
                with np.errstate(all="ignore"):
                    factor = own.factor / products[twin].factor
                self.starts["factor"][:, at] = np.where(factor == 0, np.nan, factor)
        for at, (place, excess) in enumerate(self.excesses.items(), len(self.live)):
            is_required = place < len(self.limits.existing.requirements)
            kind = arrays.REQUIREMENT if is_required else arrays.CONSTRAINT
            undefined = np.isnan(domain.excesses[:, place])
            self._formula(at, kind, excess, domain.ceilings[:, place], undefined)

    def _formula(
        self, at: int, kind: int, formula: Expression, high: Array | float, stays: Array | bool
    ) -> None:
        slot, starts = self.slots[at], self.starts[:, at]
        slot["kind"], slot["steps"] = kind, len(self.programs.steps)
        self.programs.add(formula)
        slot["steps_end"] = len(self.programs.steps)
        self.inputs[at, self.programs.inputs(formula)] = True
        starts["own"], starts["low"], starts["high"], starts["stays"] = np.nan, -np.inf, high, stays

    def _leaves(self) -> tuple[Array, Array, Array]:
        """Each leaf's conditions on what can't change go first."""
        read, sums = self.reading.leaves, self.reading.sums
        slot_of = np.full(len(self.space.coordinates), -1)
        slot_of[self.live] = np.arange(len(self.live))
        slot, leaf = slot_of[read.coordinate], read.leaf
        order = np.argsort(2 * leaf + (slot >= 0), kind="stable")
        conditions = np.empty(len(order), arrays.CONDITION)
        conditions["slot"] = np.where(slot >= 0, slot, read.coordinate)[order]
        conditions["first"], conditions["last"] = read.first[order], read.last[order]
        leaves = np.zeros(len(read.value), arrays.LEAF)
        leaves["value"], leaves["tree"] = read.value, read.tree
        leaves["sum"] = np.repeat(np.arange(len(sums)), sums["leaves_end"] - sums["leaves"])
        leaves["frozen"], leaves["live_end"] = read.starts[:-1], read.starts[1:]
        leaves["live"] = read.starts[:-1] + np.bincount(leaf[slot < 0], minlength=len(leaves))
        return leaves, conditions, read.mask[order]
