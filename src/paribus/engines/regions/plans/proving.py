"""The cheapest plans, and how far they hold, by searches that the models themselves then confirm.

A search asks a hair less than the goal, so that rounding hides no plan from it. If a model refuses
what it finds, it asks for more than that point gave, and searches again. It takes two points with
the same total to have the same output.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.data.table import Table
from paribus.engines.regions.plans.arrays import Answers, Settings
from paribus.engines.regions.plans.goals import Clause, clauses_of
from paribus.engines.regions.plans.limits import Limits, Ruler, changes_in
from paribus.engines.regions.plans.problem import Problem
from paribus.engines.regions.plans.reading import PlanReading
from paribus.engines.regions.plans.replay import Judge, Replay
from paribus.engines.regions.plans.running import Runner, Track
from paribus.engines.regions.space import Space
from paribus.engines.work import Budget
from paribus.ir.parsed import ParsedModel

SAME_COST, SAME_SMOOTH_COST = 1e-9, 1e-7
"""Costs this close count as equal. Along a slope or a formula, they come ever closer."""
_ATTEMPTS = 5
"""Of one search. The last asks for so much that no rounding can matter."""
_CURVE_PIECES = 512
"""The cells in which a curved term of a linear model is bounded."""
_FIRST_BUDGET, _FIRST_REACH = 0.01, 0.1
"""Of the first round: a percentile for a plan, and a tenth of a span for the end of its range."""
_MANY_FEATURES = 12
"""With so many, most of a round goes on plans that do without the features that help most. Trying
those features first finds a cheap plan early, which prunes the rest: 1.7 times less work with 20
features, and 5% more with 5. With a margin it saves a sixth even then."""
_RANGE_SHARE = 0.01
"""Of the time limit, for each search for the end of a range. What it proves by then is kept."""


class Plans(NamedTuple):
    """One option for each row, whose changes are known to hold `until` some further values.

    `lower` is a cost that no plan is below, and NaN if none is known. Where it is `proved`, the
    plan is the cheapest, or there is none.
    """

    new: Array
    until: Array
    lower: Array
    proved: Array

    @classmethod
    def none(cls, count: int, width: int) -> "Plans":
        new, until = np.full((2, count, width), np.nan)
        return cls(new, until, np.full(count, np.nan), np.zeros(count, bool))

    @property
    def found(self) -> Array:
        return changes_in(self.new) > 0

    @property
    def error_bound(self) -> Array:
        """In the terms of `Guarantee.codes`."""
        return np.where(self.proved, 0.0, np.where(np.isnan(self.lower), np.nan, 1.0))


class Trial(NamedTuple):
    """Whether some plans work. For one that does not, the point at which it fails: the goals'
    values there, if they are known, and each judge's shortfall."""

    works: Array
    reached: Array
    misses: Array


@dataclass(frozen=True)
class Prover:
    """Each of the `clauses` comes with the place of its model."""

    space: Space
    clauses: list[tuple[int, Clause]]
    time_limit: float
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        models: Sequence[ParsedModel],
        judges: Sequence[Judge],
        table: Table,
        time_limit: float,
        n_jobs: int | None,
    ) -> "Prover":
        for pieces in (0, _CURVE_PIECES):
            space = Space.of(models, table, pieces=pieces)
            clauses = [
                (at, clause)
                for at, (model, judge) in enumerate(zip(space.models, judges, strict=True))
                for clause in clauses_of(model, judge)
            ]
            has_functions = any(goal.parts[1:] for _, clause in clauses for goal in clause)
            terms = (term for model in space.models for term in model.terms)
            if all(term.is_straight and not has_functions for term in terms):
                break
        return cls(space, clauses, time_limit, n_jobs)

    @cached_property
    def _hopeful(self) -> PlanReading:
        return PlanReading.of(self.space, self.clauses, 1)

    @cached_property
    def _wary(self) -> PlanReading:
        return (
            self._hopeful
            if self._hopeful.is_exact
            else PlanReading.of(self.space, self.clauses, -1)
        )

    def _runner(
        self, problem: Problem, sign: float, max_changes: int, first: float, share: float = 1.0
    ) -> Runner:
        same = SAME_SMOOTH_COST if problem.is_smooth else SAME_COST
        limit = Budget.of(share * self.time_limit).limit
        has_margin, has_slopes = problem.limits.margin > 0, bool(problem.layout.slopes.any())
        is_wide = len(problem.limits.axes) >= _MANY_FEATURES
        settings = Settings(
            sign=sign,
            max_changes=max_changes,
            first_budget=float(first),
            same_cost=same,
            work_limit=limit,
            has_margin=bool(sign > 0 and has_margin),
            has_slopes=has_slopes,
            follows_pull=(is_wide or has_margin) and not has_slopes,
        )
        return Runner(problem.layout, settings)

    def plans(
        self, replay: Replay, max_changes: int, earlier: Array, track: Track | None
    ) -> tuple[Plans, Array]:
        """Each row's cheapest plan, and the point that came closest to being one."""
        limits, reading, (count, width) = replay.limits, self._hopeful, replay.limits.own.shape
        problem = Problem.of(self.space, reading, limits)
        weights = [axis.feature.weight for axis in limits.axes if axis.feature.weight]
        runner = self._runner(problem, 1.0, max_changes, _FIRST_BUDGET * min(weights, default=1))
        cases, rows = problem.seeking_plans(earlier, max_changes), np.arange(count)
        plans, is_sound = Plans.none(count, width), np.ones(count, dtype=bool)
        closest, ties = plans.new.copy(), np.array([judge.goal.tie for judge in replay.judges])
        for attempt in range(_ATTEMPTS):
            found = runner.run(cases.take(rows), self.n_jobs, None if attempt else track)
            has, sound = ~np.isnan(found.reached[:, 0]), is_sound[rows]
            plans.lower[rows[sound]], closest[rows] = found.lower[sound], found.closest[:, :width]
            plans.proved[rows] = sound & found.finished & ~has
            rows, found = rows[has], Answers(*(each[has] for each in found))
            new = found.point[:, :width]
            works, reached, misses = self.trial(replay, rows, new)
            plans.new[rows[works]] = new[works]
            plans.proved[rows] = is_sound[rows] & found.finished & works
            trial = Trial(works, np.where(np.isnan(reached), found.reached, reached), misses)
            is_sloped = np.asarray(
                (~np.isnan(new) & limits.fine).any(axis=1) & problem.layout.slopes.any()
            )
            before = cases.needed[rows]
            cases.needed[rows], sound = self._raised(before, trial, ties, is_sloped, attempt)
            is_sound[rows] &= sound
            rows = rows[~works & found.finished & (cases.needed[rows] > before).any(axis=1)]
            if not len(rows):
                break
        return plans, closest

    def _raised(
        self, needed: Array, refused: Trial, ties: Array, is_sloped: Array, attempt: int
    ) -> tuple[Array, Array]:
        """What to ask for after a refusal, and whether that skips no plan.

        A second tie with the cut-off shows a plateau, as of isotonic calibration, which is passed
        in one go. So is the rounding along a slope, where the next float would do no better.
        """
        reading, safe, (_, reached, misses) = self._hopeful, self._hopeful.safe, refused
        beyond = reached + reading.goals["hair"]
        is_blamed = (misses[reading.models].T > 0) & (reached >= reading.needed) & (reached < safe)
        if not reading.is_exact:  # The sums only bound the models, so nothing more is proved.
            with np.errstate(invalid="ignore"):
                asked = np.fmax(needed, np.fmax(beyond, needed + safe - reached))
            is_blamed = (reading.needed < safe) & (
                (misses[reading.models].T > 0) | (reached < safe)
            )
            return np.where(is_blamed, asked, needed), np.zeros(len(needed), bool)
        is_tie = np.asarray((misses <= ties[:, None]).all(axis=0))
        if (loses := is_blamed & reading.loses_ties & is_tie[:, None]).any():
            is_blamed = np.where(loses.any(axis=1, keepdims=True), loses, is_blamed)
        jumps = is_sloped | (is_tie & (attempt > 0)) | (attempt == _ATTEMPTS - 2)
        asked = np.where(jumps[:, None], np.maximum(safe, beyond), beyond)
        is_sound = is_tie | (~jumps & (is_blamed.sum(axis=1) == 1))
        return np.where(is_blamed, np.maximum(asked, needed), needed), is_sound

    def trial(self, replay: Replay, rows: Array, plans: Array) -> Trial:
        """Put plans to the models, and prove that they hold over their margins."""
        limits, misses = replay.limits, np.full((len(replay.judges), len(rows)), np.inf)
        allowed = limits.allows(rows, plans)
        misses[:, allowed] = replay.misses(rows[allowed], plans[allowed])
        works = np.asarray((misses <= 0).all(axis=0))
        reached = np.full((len(rows), len(self._hopeful.goals)), np.nan)
        if limits.margin and len(some := np.flatnonzero(works)):
            rows, plans = rows[some], plans[some]
            ends = limits.further(rows, plans, limits.margin)
            problem, along = self._in_spans(limits), np.zeros(plans.shape, bool)
            found, misses[:, some] = self._breaches(problem, replay, rows, plans, ends, along)
            reached[some], works[some] = found.reached, np.isinf(found.lower)
            # Where only bounds or the limit stand in the way, few enough points can all be asked.
            is_open = ~works[some] & ~(misses[:, some] > 0).any(axis=0)
            is_open &= replay.is_few(plans, ends)
            works[some[is_open]] = replay.works(rows[is_open], plans[is_open])
        return Trial(works, reached, misses)

    def _in_spans(self, limits: Limits) -> Problem:
        rulers = [Ruler(axis, np.empty(0), np.empty(0)) for axis in limits.axes]
        return Problem.of(self.space, self._wary, replace(limits, rulers=rulers))

    def _breaches(
        self, problem: Problem, replay: Replay, rows: Array, plans: Array, ends: Array, along: Array
    ) -> tuple[Answers, Array]:
        """The nearest points from the plans to their ends at which a model may fail, and each
        judge's shortfall there. `lower` is infinite where it is proved that there is none."""
        reading, is_range = problem.reading, along.any()
        cases, todo = problem.seeking_breaches(rows, plans, ends, along), np.arange(len(rows))
        runner = self._runner(problem, -1.0, 0, _FIRST_REACH, _RANGE_SHARE if is_range else 1.0)
        answers, misses = Answers.blank(cases), np.full((len(replay.judges), len(rows)), np.nan)
        for attempt in range(_ATTEMPTS - 2):
            found = runner.run(cases.take(todo), self.n_jobs)
            for own, theirs in zip(answers, found, strict=True):
                own[todo] = theirs
            reached, misses[:, todo] = found.reached, np.nan
            is_unsure = (reached >= reading.needed) & (reached <= cases.needed[todo])
            asks = is_unsure.any(axis=1) if is_range else ~np.isnan(reached[:, 0])
            todo, reached, is_unsure = todo[asks], reached[asks], is_unsure[asks]
            points = found.point[asks, : plans.shape[1]]
            misses[:, todo] = replay.misses(
                rows[todo], np.where(np.isnan(points), plans[todo], points)
            )
            below = reached - reading.goals["hair"]
            is_plateau = (misses[reading.models][:, todo].T == 0) & (attempt > 0)
            below = np.where(
                is_plateau, np.minimum(below, reading.needed - reading.goals["hair"]), below
            )
            cases.needed[todo] = np.where(is_unsure, below, cases.needed[todo])
            todo = todo[
                (misses[:, todo] <= 0).all(axis=0) & is_unsure.any(axis=1) & reading.is_exact
            ]
            if not len(todo):
                break
        return answers, misses

    def ranges(self, replay: Replay, rows: Array, plans: Array) -> Array:
        """How far each change can go on, in any combination with the others, and still work.

        One change after another is stretched as far as it goes. So that the first does not use up
        all the room, those of a plan with several begin with a short stretch each.
        """
        limits, problem = replay.limits, self._in_spans(replay.limits)
        ends, ways = limits.further(rows, plans, limits.margin), np.sign(plans - limits.own[rows])
        is_open = (np.abs(ways) > 0) & [axis.ordered for axis in limits.axes]
        turns, has_several = np.cumsum(is_open, axis=1) * is_open, is_open.sum(axis=1) > 1
        for reach, takes_part in ((_FIRST_REACH, has_several[:, None]), (np.inf, True)):
            farthest = limits.further(rows, plans, reach)
            for turn in range(1, turns.max(initial=0) + 1):
                along = (turns == turn) & is_open & takes_part & (ways * farthest > ways * ends)
                some, at = np.nonzero(along)
                if not len(some):
                    continue
                far = np.where(along, farthest, ends)[some]
                found, _ = self._breaches(
                    problem, replay, rows[some], plans[some], far, along[some]
                )
                for place in np.unique(at).tolist():
                    own, row = at == place, some[at == place]
                    way, lattice = ways[row, place], limits.axes[place].lattice
                    edge = plans[row, place] + way * found.lower[own] * limits.rulers[place].span
                    edge = way * np.fmin(way * edge, way * found.point[own, place])
                    last = np.where(way > 0, lattice.before(edge), lattice.after(edge))
                    last = np.where(np.isinf(found.lower[own]), far[own, place], last)
                    ends[row, place] = way * np.clip(
                        way * last, way * ends[row, place], way * far[own, place]
                    )
                is_open[some, at] = np.isinf(found.lower)
        return ends
