"""A claim about every input near each row: proved, broken with a witness, or open.

It is the `RegionSolver`'s reading, searched in a box about each row. Each row is first decided on
work of its own, so that its verdict is the same in any partition of a table. What is left of the
time limit then narrows the worst case of all. Witnesses come from the models' own answers, and
proofs go through the gate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paribus.core import draws
from paribus.core.arrays import Array, blocks
from paribus.core.errors import NotExactError, listing
from paribus.data.domain import Axis
from paribus.engines.regions.pool import taken
from paribus.engines.work import Budget
from paribus.ir.adapter import FLOAT64_EPSILON
from paribus.ir.output import batch_size
from paribus.study import gate
from paribus.study.climbing import Climber, Job, WorstCases
from paribus.study.regions import Claim
from paribus.study.solver import EngineLike
from paribus.study.study import Study
from paribus.study.tidying import tidied
from paribus.study.vicinity import Reach, Vicinity, vicinity_of

PROVED, BROKEN, OPEN = "proved", "broken", "open"
_ROW_SHARE = 0.01
"""Of the time limit, for each row. Fewer than a hundred rows share all of it."""
_SHARES = np.append(np.outer(10.0 ** np.arange(-4, 0), [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8]), 1)
"""The shares of the spans among which the largest safe one is sought."""
_NARROWER_WORK, _WIDER_WORK = 1e-2, 1e-3
"""Of a row's work, for one of those shares: below the claim's own, and above it."""
_ROUND_WORK, _MOST_IN_A_ROUND = 2e7, 256
"""What a round of narrowing the worst case costs besides its boxes, and how many rows it takes."""
_NEARLY = 1.25
"""Until the bound is within this factor of the worst case, a round aims only to halve the gap."""


@dataclass(frozen=True)
class RowVerdicts:
    """For each of the `rows`, its `status` and its worst case: the `inputs` of that, as positions
    of the shape (inputs, rows, places), and the models' own `outputs`, one line for each.

    No input near a row goes beyond its `bound`, which is -inf if there is no such input. A row is
    `finished` if more work would not help. `safe_around` is NaN where nothing is proved.
    """

    vicinity: Vicinity
    rows: Array
    status: Array
    inputs: Array
    outputs: Array
    value: Array
    bound: Array
    finished: Array
    safe_around: Array
    guesses: Sequence[str] = ()

    @property
    def notes(self) -> list[str]:
        """What a reader could take to be within a proof, and is not."""
        notes, reach = list(self.guesses), self.vicinity.reach
        if self.vicinity.unread:
            notes.append(
                f"Nothing is proved near the rows, since {self.vicinity.unread}. The inputs there "
                "were sampled instead, which can find a witness but never rule one out."
            )
        if still := [e.name for e in reach.moving if e.feature.span and e not in reach.moved]:
            notes.append(
                f"At {100 * reach.around:g}% of the span, {listing(still)} can't reach another "
                "whole number, and so did not move."
            )
        return notes


def near_rows(
    studies: Sequence[Study],
    claim: Claim,
    reach: Reach,
    rows: Array,
    engine: EngineLike,
    time_limit: float,
    finds_safe_around: bool = False,
) -> RowVerdicts:
    """What is proved within guessed bounds stands only if it also holds without them."""
    study = studies[0]
    found = NearSolver(studies, claim, reach, engine, time_limit).solve(rows, finds_safe_around)
    if study.doubts(reach.moving):  # About whole numbers that only a larger share would move.
        found = replace(found, safe_around=np.minimum(found.safe_around, reach.around))
    if unknown := unknown_spans(study, reach):
        return replace(
            found,
            status=np.where(found.status == PROVED, OPEN, found.status),
            bound=np.where(found.bound > -np.inf, np.inf, found.bound),
            safe_around=np.full(len(rows), np.nan),
            guesses=unknown,
        )
    axes = [*reach.moving, *(study.table.axes[column] for column in reach.deltas)]
    if found.vicinity.unread or not (guesses := study.guesses(dict.fromkeys(axes))):
        return found
    is_proved = np.zeros(len(rows), bool)
    bound, safe = np.full(len(rows), np.inf), np.full(len(rows), np.nan)
    if (wider := study.unguessed(axes)) is not None:
        reach = replace(reach, moving=[_same(wider, each) for each in reach.moving])
        solver = NearSolver([wider, *studies[1:]], claim, reach, "auto", time_limit)
        beyond = solver.solve(rows, finds_safe_around)
        is_proved, bound, safe = beyond.status == PROVED, beyond.bound, beyond.safe_around
    is_lost = (found.status == PROVED) & ~is_proved
    return replace(
        found,
        status=np.where(is_lost, OPEN, found.status),
        bound=np.where(is_lost, np.maximum(found.bound, bound), found.bound),
        safe_around=np.minimum(safe, found.safe_around),
        guesses=guesses if is_lost.any() else (),
    )


def unknown_spans(study: Study, reach: Reach) -> list[str]:
    """One sentence with the remedy, if an amount stays still only since too few rows show it."""
    names = [
        axis.name
        for axis in reach.moving
        if study.table.kind.has_columns
        and not axis.feature.span
        and axis.column not in reach.deltas
        and (axis.feature.guessed or _is_seen_once(study, axis))
    ]
    if not names:
        return []
    return [
        f"A handful of rows shows no span for {listing(names, 4)}, so nothing is proved near them. "
        "Pass more data as the schema, such as the training set, or state the spans in one."
    ]


def _is_seen_once(study: Study, axis: Axis) -> bool:
    values = study.reference.values[:, axis.column]
    return len(values) == 1 and np.isfinite(values[0]) and axis.feature.low < axis.feature.high


def _same(study: Study, axis: Axis) -> Axis:
    return study.table.axes[max(axis.column, 0)]


class NearSolver:
    """For a claim about one model, or about an old and a new one whose `studies` share a table."""

    def __init__(
        self,
        studies: Sequence[Study],
        claim: Claim,
        reach: Reach,
        engine: EngineLike,
        time_limit: float,
    ) -> None:
        self.study, self.claim, self.objective = studies[0], claim, claim.objective
        self.vicinity, self.around = vicinity_of(studies, claim, reach, engine), reach.around
        self.climber = Climber(self.vicinity, self.objective, claim.is_range)
        self.limit, self.total = (
            Budget.of(time_limit).limit,
            self.study.streamed_rows or len(self.study.table),
        )
        self.work = self.limit * max(_ROW_SHARE, 1 / self.total)
        self.rounding = sum(each.rounding for each in studies)
        self.noise = self.rounding / self.objective.unit(self.study.reference_outputs)

    @cached_property
    def proved_up_to(self) -> float:
        """The allowance for rounding proves nothing: only the noise of float64 is excused."""
        study, objective = self.study, self.objective
        if self.claim.includes_rounding:
            return objective.tolerance - self.vicinity.rounding
        sizes = (
            np.abs(study.reference_outputs).max(),
            study.output.is_classifier,
            abs(objective.limit),
        )
        return float(
            objective.tolerance + 16 * FLOAT64_EPSILON * max(sizes) - self.noise * study.is_coarse
        )

    @property
    def broken_above(self) -> float:
        return self.objective.tolerance + (0 if self.claim.includes_rounding else self.noise)

    def solve(self, rows: Array, finds_safe_around: bool) -> RowVerdicts:
        job = Job(rows, np.full(len(rows), self.around), self.work, title="Searching near the rows")
        if self.vicinity.bounders:
            try:
                return self._proved(job, finds_safe_around)
            except NotExactError as error:
                self.vicinity.fall_back(error)
        cases = self._search(job._replace(way="queries"), self.proved_up_to, np.inf)
        return self._verdicts(job, cases, np.full(len(rows), np.nan))

    def _proved(self, job: Job, finds_safe_around: bool) -> RowVerdicts:
        enough = self.objective.tolerance + 2 * self.noise
        cases = self._search(job, self.proved_up_to, enough)
        # Where the model's own rounding decides a tie, only the model can tell.
        for way in ("model", "queries"):
            is_open = (cases.bound > self.proved_up_to) & (cases.value <= self.broken_above)
            if len(again := np.flatnonzero(is_open & (cases.finished | (way == "queries")))):
                more = self._search(job.take(again)._replace(way=way), self.proved_up_to, enough)
                _improve(cases, again, more)
        self._narrow(job, cases)
        self._attack(job, cases)
        safe = np.full(len(job.rows), np.nan)
        if finds_safe_around:
            safe = self._safe_around(job, self._is_proved(cases))
        return self._verdicts(job, cases, safe)

    def _search(self, job: Job, floor: float, enough: float, gap: float = 0.0) -> WorstCases:
        """With the models' own values."""
        cases = self.climber.search(job, floor, enough, gap)
        if job.way != "reading":
            return cases
        found = np.flatnonzero(cases.value > -np.inf)
        cases.value[found] = self.objective(
            self.climber.outputs(cases.points[found], job.rows[found])
        )
        return cases

    def _is_proved(self, cases: WorstCases) -> Array:
        """Two outputs may differ by their batches' rounding. Against a limit, each one counts."""
        has_limit = len(self.climber.inputs(cases.points)) == len(self.vicinity.studies) == 1
        most = self.proved_up_to if has_limit else max(self.broken_above, self.proved_up_to)
        return np.asarray((cases.bound <= self.proved_up_to) & (cases.value <= most))

    def _narrow(self, job: Job, cases: WorstCases) -> None:
        """Bring the highest bound and the worst case together, by the rows that hold the first."""
        budget = Budget(self.limit * len(self.study.table) / self.total)
        is_tight = all(each.is_tight for each in self.vicinity.bounders)
        hopeful, work, count = np.isfinite(cases.bound), self.work / 8, 8
        while hopeful.any() and not budget.is_spent:
            worst, top = max(cases.value.max(), 0.0), cases.bound[hopeful].max()
            gap = 0.0 if is_tight else self.claim.gap_share * worst
            target = worst + max(self.noise, self.vicinity.rounding) + gap
            if top <= target:
                return
            if top > _NEARLY * target and worst > 0:
                target = (top + target) / 2
            above = np.flatnonzero(hopeful & (cases.bound > target))
            some = above[np.argsort(-cases.bound[above], kind="stable")]
            some = some[: int(np.clip(budget.left / work, 1, count))]
            own = job.take(some)._replace(work=min(work, budget.left))
            more = self._search(own, target, np.inf, gap)
            _improve(cases, some, more)
            hopeful[some] &= ~more.finished | (more.bound <= target)
            budget.spend(_ROUND_WORK + more.spent.sum())
            if more.finished.all():
                count = min(2 * count, _MOST_IN_A_ROUND)
            else:
                work *= 2

    def _attack(self, job: Job, cases: WorstCases) -> None:
        """The gate: where each row's search ended, and a random corner of its box."""
        vicinity, rounding = self.vicinity, max(self.vicinity.rounding, self.rounding)
        for part in blocks(len(job.rows), batch_size(self.study.table.rows)):
            rows, own = job.rows[part], taken(cases, part)
            ends, places = vicinity.ends(rows, job.around[part]), np.arange(own.points.shape[2])
            lots = draws.uniform(self.study.seed, self.study.table.positions[rows, None], 0, places)
            corner = np.where(lots < 0.5, ends.low, ends.high)
            corner = vicinity.rounded(np.where(np.isfinite(corner), corner, ends.own), ends)
            points = np.stack([ends.own, corner], axis=1)[:, -own.points.shape[1] :]
            inside = np.flatnonzero(vicinity.holds(corner, ends))
            values = self.objective(self.climber.outputs(points[inside], rows[inside]))
            _improve(
                cases,
                part[inside],
                taken(own, inside)._replace(points=points[inside], value=values),
            )
        allowed = rounding / self.objective.unit(self.study.reference_outputs)
        if len(suspects := np.flatnonzero(cases.value > cases.bound + allowed)):
            self._attack_at(job.rows[suspects], taken(cases, suspects), rounding)

    def _attack_at(self, rows: Array, cases: WorstCases, rounding: float) -> None:
        inputs = [self.vicinity.inputs(each, rows) for each in self.climber.inputs(cases.points)]
        sides = [
            gate.Side.of(study.oracle, each) for study in self.vicinity.studies for each in inputs
        ]
        slack = rounding * (1 + np.maximum(cases.bound, 0) if self.objective.is_share else 1)
        words = f"{self.claim.words} near a row is within its bound"
        gate.attack(words, sides, lambda outputs: self.objective(outputs, slack) > cases.bound)

    def _safe_around(self, job: Job, is_proved: Array) -> Array:
        """The largest share that is proved for each row, by bisection. 0 is the row alone."""
        shares = np.union1d(_SHARES.round(6), [0, self.around])
        own = np.searchsorted(shares, self.around)
        yes, no = np.where(is_proved, own, -1), np.where(is_proved, len(shares), own)
        start = self.vicinity.own[job.rows, None].repeat(1 + self.climber.is_range, axis=1)
        last = WorstCases(start, *np.zeros((4, len(yes))))
        for work, among in ((_WIDER_WORK, is_proved), (_NARROWER_WORK, ~is_proved)):
            while len(some := np.flatnonzero(among & (no - yes > 1))):
                middle = (yes[some] + no[some]) // 2
                trial = Job(job.rows[some], shares[middle], work * self.work)
                cases = self.climber.search(trial, self.proved_up_to, self.proved_up_to)
                holds = cases.bound <= self.proved_up_to
                yes[some[holds]], no[some[~holds]] = middle[holds], middle[~holds]
                last.points[some[holds]], last.bound[some[holds]] = (
                    cases.points[holds],
                    cases.bound[holds],
                )
        if len(new := np.flatnonzero((yes >= 0) & (yes != own))):
            cases = taken(last, new)
            cases.value[:] = self.objective(self.climber.outputs(cases.points, job.rows[new]))
            self._attack(Job(job.rows[new], shares[yes[new]], 0.0), cases)
        return np.where(yes >= 0, shares[yes], 0.0 if self.climber.is_range else np.nan)

    def _verdicts(self, job: Job, cases: WorstCases, safe_around: Array) -> RowVerdicts:
        rows, points, value = job.rows, cases.points, cases.value
        broken = np.flatnonzero(value > self.broken_above)
        slack = np.fmin(self.noise / 8, 1e-6 * value[broken])
        slack = np.fmin(slack, (value[broken] - self.broken_above) / 2)
        points[broken] = tidied(self.climber, job.take(broken), taken(cases, broken), slack)
        outputs = np.full(
            (len(self.climber.inputs(points)) * len(self.vicinity.studies), len(rows)), np.nan
        )
        shown = np.union1d(broken, [value.argmax()]).astype(np.int64)
        outputs[:, shown] = self.climber.outputs(points[shown], rows[shown])
        value[broken] = self.objective(outputs[:, broken])
        status = np.where(self._is_proved(cases), PROVED, OPEN)
        status[broken[value[broken] > self.broken_above]] = BROKEN
        bound = cases.bound + (self.vicinity.rounding if self.claim.includes_rounding else 0)
        inputs, bound = np.array(self.climber.inputs(points)), np.maximum(bound, value)
        return RowVerdicts(
            self.vicinity, rows, status, inputs, outputs, value, bound, cases.finished, safe_around
        )


def _improve(cases: WorstCases, which: Array, more: WorstCases) -> None:
    """Keep the worse case and the lower bound of some rows, in place."""
    is_worse = more.value > cases.value[which]
    cases.points[which[is_worse]], cases.value[which[is_worse]] = (
        more.points[is_worse],
        more.value[is_worse],
    )
    is_lower = more.bound < cases.bound[which]
    cases.bound[which[is_lower]], cases.finished[which[is_lower]] = (
        more.bound[is_lower],
        more.finished[is_lower],
    )
