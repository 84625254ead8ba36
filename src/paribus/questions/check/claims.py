"""A rule with `scope="all"`, as a region of inputs and a violation to maximise over it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import InputError
from paribus.data.neighbourhoods import axis_for, position_of
from paribus.data.table import Axis, Table
from paribus.engines.regions.domains import Pairs, Region
from paribus.engines.regions.objectives import Objective, Score
from paribus.engines.regions.readout import readout_of
from paribus.engines.regions.replay import answers
from paribus.engines.regions.space import Space
from paribus.ir.parsed import ParsedModel
from paribus.questions.check import filters
from paribus.questions.check.rules import LIMITS, Rule
from paribus.study.study import Study

_PIECES = 128
_MOST_ROWS = 4_096
_DRAWS = 256


@dataclass(frozen=True)
class Claim:
    """Without a `parsed` model, the region follows the schema alone, and can only be sampled."""

    study: Study
    rule: Rule
    parsed: ParsedModel | None

    @cached_property
    def axis(self) -> Axis | None:
        return None if self.rule.feature is None else axis_for(self.study.table, self.rule.feature)

    @cached_property
    def _tests(self) -> list[tuple[int, filters.Test]]:
        names = self.study.table.rows.names
        tests = [(position_of(name, names), test) for name, test in (self.rule.where or {}).items()]
        if self.axis and self.rule.between:
            tests.append(
                (self.axis.column, dict(zip(("min", "max"), self.rule.between, strict=True)))
            )
        return tests

    def _intervals(self, column: int, test: filters.Test) -> Array:
        rows = self.study.table.rows
        return filters.intervals(rows.column(column).rename(rows.names[column]), test)

    @cached_property
    def space(self) -> Space:
        table, reference = self.study.table, self.study.reference
        cuts = {column: np.empty(0) for column, _ in self._tests}
        for column, test in self._tests:
            if table.axes[column].feature.numeric:
                low, high = self._intervals(column, test).T
                cuts[column] = np.concatenate([cuts[column], low, np.nextafter(high, np.inf)])
        missing = np.flatnonzero(np.isnan(reference.values).any(axis=0)).tolist()
        return Space.of([self.parsed] if self.parsed else [], table, cuts, missing, _PIECES)

    @cached_property
    def region(self) -> Region:
        space, axis = self.space, self.axis
        allowed = [each.inside.copy() for each in space.coordinates]
        for column, test in self._tests:
            allowed[space.at(column)] &= self._passing(column, test)
        if axis is None:
            return Region(space, allowed)
        moving, in_order = space.at(axis.column), axis.ordered or self.rule.expect != "flat"
        own = space.coordinates[moving]
        if in_order:
            allowed[moving] &= np.arange(len(own)) < (own.runs or len(axis.feature.levels))
        return Pairs(space, allowed, moving, 2 * reach_of(self.rule, axis), in_order)

    def _passing(self, column: int, test: filters.Test) -> Array:
        own, table = self.space.coordinates[self.space.at(column)], self.study.table
        if own.axis.feature.numeric:
            ends, values = self._intervals(column, test), own.low[:, None]
            inside = (ends[:, 0] <= values) & (values <= ends[:, 1])
            return np.asarray((inside | (np.isnan(ends[:, 0]) & np.isnan(values))).any(axis=1))
        rows = table.rows.take(np.zeros(len(own), np.int64))
        levels = rows.replace({own.column: table.cells(own.column, own.low)}).column(column)
        return filters.passes(levels.rename(rows.names[column]), test)

    @property
    def is_vacuous(self) -> bool:
        """Whether the box alone shows that there is no input, or no two, to speak of."""
        region = self.region
        if region.box.is_empty[0]:
            return True
        if not isinstance(region, Pairs):
            return False
        own, cells = region.coordinate, np.flatnonzero(region.allowed[region.moving])
        return len(cells) == 1 and not own.low[cells[0]] < own.high[cells[0]]

    def has_a_move(self, point: Array) -> bool:
        """Whether two different inputs are found to pair up, near this point or anywhere.

        A filter on a derived column, or a short reach, can leave each input with itself alone.
        """
        region = self.region
        if not isinstance(region, Pairs):
            return True
        (a, b), own = region.places, region.coordinate
        values, lattice = np.append(own.low, own.high), own.axis.lattice
        if own.runs:
            beside = np.append(lattice.before(point[[a]]), lattice.after(point[[b]]))
            values = np.append(values, beside.clip(own.low[0], own.high[own.runs - 1]))
        near = np.tile(point, (2, len(values), 1))
        near[0, :, a] = near[1, :, b] = values
        shares = np.random.default_rng(0).uniform(-0.25, 1.25, (_DRAWS, len(point)))
        drawn = region.points(region.box.take(np.zeros(_DRAWS, np.int64)), shares)
        points = np.vstack([region.completed(np.vstack([*near])), drawn])
        first, second = np.nan_to_num(points[region.holds(points)][:, [a, b]], nan=np.inf).T
        return bool((first != second).any())

    @cached_property
    def score(self) -> Score:
        model = self.space.models[0]
        return Score(model, readout_of(model, self.study.output))

    @property
    def offset(self) -> float:
        """An objective's value, less this, is the violation."""
        return LIMITS.get(self.rule.expect, 0) * (self.rule.limit or 0.0)

    def objectives(self) -> list[Objective]:
        region, first = self.region, self.score
        if not isinstance(region, Pairs):
            return [Objective(region, first if LIMITS[self.rule.expect] > 0 else first.negated())]
        second = Score(first.model, first.readout, 1)
        rises = self.rule.expect != "never-decreases"
        falls = self.rule.expect != "never-increases" and region.in_order
        ways = [(second, first)] * rises + [(first, second)] * falls
        return [Objective(region, *way) for way in ways]

    def outputs(self, points: Array, like: Array, apart: bool = False) -> Array:
        """The model's own answers, one line for each side. If `apart`, no batch can round them."""
        sides, oracle = [points[:, side] for side in self.region.sides], self.study.oracle
        if apart:
            return np.array([answers(self.space, oracle, each, like) for each in sides])
        found = answers(self.space, oracle, np.vstack(sides), np.tile(like, len(sides)))
        return found.reshape(len(sides), -1)

    def violations(self, outputs: Array) -> Array:
        """-inf where the model refuses an input."""
        change = outputs[-1] - outputs[0]
        sizes = {"never-increases": change, "never-decreases": -change, "flat": np.abs(change)}
        beyond = LIMITS.get(self.rule.expect, 0) * outputs[0] - self.offset
        size = sizes.get(self.rule.expect, beyond)
        return np.where(np.isnan(size), -np.inf, size)

    def ask(self, points: Array, like: Array) -> Array:
        return self.violations(self.outputs(points, like))

    @cached_property
    def rows(self) -> tuple[Array, Array]:
        """Some of the table's rows, and the point of each. As a pair, it is twice the same."""
        table: Table = self.study.table
        some = np.unique(np.linspace(0, len(table) - 1, _MOST_ROWS).astype(np.int64))
        return some, self.space.positions_of(table.take(some))[:, self.region.own]


def reach_of(rule: Rule, axis: Axis) -> float:
    """How far the feature moves either way from an input's own value."""
    if not axis.ordered or not (rule.delta or rule.radius):
        return np.inf
    if not rule.delta and not axis.feature.span and axis.feature.low < axis.feature.high:
        raise InputError(f"{axis.name!r} has no span. Give it one in the schema, or give a delta.")
    reach = rule.delta or (rule.radius or 0) * axis.feature.span
    return max(1.0, float(np.floor(reach * (1 + 1e-12)))) if axis.lattice.integer else reach
