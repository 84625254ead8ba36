"""The cheapest plans, by a search that the model itself then confirms.

The search asks a hair less than the goal, so that rounding hides no plan from it. If the model
refuses what it finds, it asks for more than that point gave, and searches again.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.data.table import Table
from paribus.engines.regions.plans.arrays import Answers, Sums
from paribus.engines.regions.plans.goals import Condition, conditions_of
from paribus.engines.regions.plans.problem import Problem, sums_of
from paribus.engines.regions.plans.replay import Goal, Replay, changes_in
from paribus.engines.regions.plans.running import Track, Worker
from paribus.engines.regions.space import Space
from paribus.ir.output import Output
from paribus.ir.parsed import ParsedModel

_ATTEMPTS = 5
_CURVE_PIECES = 512


class Plans(NamedTuple):
    """One option for each row. `lower` is a cost that no plan is below, and NaN if none is known.
    Where it is `proved`, the plan is the cheapest, or there is none."""

    new: Array
    lower: Array
    proved: Array

    @classmethod
    def none(cls, count: int, width: int) -> "Plans":
        return cls(np.full((count, width), np.nan), np.full(count, np.nan), np.zeros(count, bool))

    @property
    def found(self) -> Array:
        return changes_in(self.new) > 0

    @property
    def error_bound(self) -> Array:
        """In the terms of `Guarantee.codes`."""
        return np.where(self.proved, 0.0, np.where(np.isnan(self.lower), np.nan, 1.0))

    def put(self, rows: Array, other: "Plans") -> None:
        for own, theirs in zip(self, other, strict=True):
            own[rows] = theirs


@dataclass(frozen=True)
class Prover:
    """Unless it `is_exact`, the sums only bound the model from above."""

    space: Space
    conditions: list[Condition]
    sums: Sums
    is_exact: bool

    @classmethod
    def of(
        cls, parsed: ParsedModel, table: Table, output: Output, goal: Goal, rounding: float
    ) -> "Prover":
        space = Space.of([parsed], table)
        if not all(term.is_straight for term in space.models[0].terms):
            space = Space.of([parsed], table, pieces=_CURVE_PIECES)
        conditions = conditions_of(space.models[0], output, goal, rounding)
        return cls(space, conditions, *sums_of(space, conditions))

    @cached_property
    def _marks(self) -> Array:
        return np.array([(each.needed, each.safe) for each in self.conditions]).T

    def plans(
        self,
        replay: Replay,
        outputs: Array,
        max_changes: int,
        earlier: Array,
        time_limit: float,
        n_jobs: int | None,
        track: Track,
    ) -> Plans:
        """For rows with these `outputs`."""
        problem = Problem(self.space, replay.limits, self.sums)
        cases, smooth = problem.cases(earlier, self._marks[0]), problem.smooth
        arrays = problem.slots, problem.sums, problem.formulas
        worker = Worker(*arrays, max_changes, bool(smooth.any()), time_limit)
        dearest, rows = problem.dearest(cases, max_changes), np.arange(len(outputs))
        plans, is_sound = Plans.none(*replay.limits.own.shape), np.ones(len(rows), dtype=bool)
        slopes = np.asarray(problem.sums.slopes[:, problem.moving].any(axis=0))
        fine = slopes & [not (a.lattice.integer or a.feature.step) for a in replay.limits.axes]
        for attempt in range(_ATTEMPTS):
            found = worker.run(cases.take(rows), dearest[rows], n_jobs, track)
            self._require_agreement(found.start, outputs[rows], replay.rounding)
            new, has = found.point[:, problem.moving], ~np.isnan(found.reached[:, 0])
            works = np.zeros(len(rows), dtype=bool)
            works[has] = replay.works(rows[has], new[has]) & (changes_in(new[has]) > 0)
            sound = is_sound[rows]
            plans.new[rows[works]], plans.lower[rows[sound]] = new[works], found.lower[sound]
            plans.proved[rows] = sound & found.finished & (works | ~has)
            again = has & ~works & found.finished
            jumps = np.asarray((~np.isnan(new) & fine).any(axis=1) | (attempt == _ATTEMPTS - 2))
            asked = self._raised(found, jumps)
            again &= (asked > cases.needed[rows]).any(axis=1)
            cases.needed[rows] = np.maximum(asked, cases.needed[rows])
            is_sound[rows] &= self.is_exact and attempt < _ATTEMPTS - 2
            if not len(rows := rows[again]):
                break
        unbounded = problem.endless & ~plans.found
        plans.proved[unbounded], plans.lower[unbounded] = False, np.nan
        return plans

    def _raised(self, found: Answers, jumps: Array) -> Array:
        """What to ask for next, of each goal that a point may have missed by rounding."""
        reached, safe = found.reached, self._marks[1]
        beyond = reached + 1e-11 * np.maximum(np.abs(reached), 1e-3)
        if not self.is_exact:
            return np.asarray(beyond)
        return np.where(reached < safe, np.where(jumps[:, None], safe, beyond), -np.inf)

    def _require_agreement(self, totals: Array, outputs: Array, rounding: float) -> None:
        for condition, own in zip(self.conditions, totals.T, strict=True):
            if self.is_exact and condition.output is not None:
                slack = 1e-9 * np.abs(own)
                ends = np.sort([condition.output(own - slack), condition.output(own + slack)], 0)
                if (np.maximum(ends[0] - outputs, outputs - ends[1]) > 64 * rounding).any():
                    raise NotExactError("the self-check failed: what was read differs at a row")
