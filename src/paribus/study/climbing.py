"""The greatest value of a claim's objective near each of some rows, and a bound on it."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import joblib
import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.engines.regions.near import sampling
from paribus.engines.regions.near.search import Aims, Ends, Reached, RowSearch
from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.pool import joined, taken
from paribus.engines.regions.region import differs
from paribus.ir.decisions import DECISION
from paribus.ir.output import batch_size
from paribus.report.progress import track
from paribus.study import gate
from paribus.study.study import Study
from paribus.study.vicinity import Vicinity

Measure = Callable[[Array, Array], Array]
"""From real inputs, as points near some rows of the table, to the value of each."""
_BLOCK_PLACES, _LEAST_BLOCK = 2**15, 32
"""A thread takes rows with so many places in all. Fewer rows than the least are not shared out."""
_QUERY_WORK, _MOST_ROUNDS = 1e5, 4
"""What one query is taken to cost. Later rounds of a search by queries add little."""


class WorstCases(NamedTuple):
    """For each row: the worst case as `points`, its `value`, and a `bound` on all. It has two
    points if it is the range of an output, and else one."""

    points: Array
    value: Array
    bound: Array
    finished: Array
    spent: Array


class Job(NamedTuple):
    """Each of the `rows` has its own share `around`, and may spend `work`."""

    rows: Array
    around: Array
    work: float
    way: str = "reading"
    """Points are judged by the "reading" or by the "model". With "queries", nothing is bounded."""
    title: str = ""

    def take(self, which: Array) -> "Job":
        return self._replace(rows=self.rows[which], around=self.around[which], title="")


class Climber:
    """See `Claim` for `is_range`."""

    def __init__(self, vicinity: Vicinity, objective: Objective, is_range: bool) -> None:
        self.vicinity, self.objective, self.is_range = vicinity, objective, is_range
        self.studies, self.study = vicinity.studies, vicinity.studies[0]
        self.predictions = [each.predictions for each in self.studies]

    def answers(
        self, model: int, positions: Array, rows: Array, other: Study | None = None
    ) -> Array:
        """One model's own, or those of an `other` study of it. They are NaN where it refuses."""
        study, own = (
            other or self.studies[model],
            self.vicinity.own[rows][:, self.vicinity.sides[0]],
        )
        answers = (study.predictions if other else self.predictions[model])[rows]
        new = np.flatnonzero(differs(positions, own).any(axis=1))
        for part in blocks(len(new), batch_size(study.table.rows)):
            inputs = self.vicinity.inputs(positions[new[part]], rows[new[part]])
            answers[new[part]] = gate.Side.of(study.oracle, inputs).answers()
        return answers

    def inputs(self, points: Array) -> list[Array]:
        """The positions of each input of some cases."""
        return [each[:, side] for each in points.swapaxes(0, 1) for side in self.vicinity.sides]

    def outputs(self, points: Array, rows: Array) -> Array:
        """A line for each model at each input of some cases."""
        models = range(len(self.studies))
        return np.array([self.answers(at, x, rows) for at in models for x in self.inputs(points)])

    def read(self, points: Array) -> Array:
        """The value of some cases by what was read."""
        bounders = self.vicinity.bounders
        if not self.is_range:
            return np.asarray(np.max([each.values(points[:, 0]) for each in bounders], axis=0))
        outputs = bounders[0].values(np.vstack(list(points.swapaxes(0, 1))))
        return self.objective(outputs.reshape(2, -1))

    def search(self, job: Job, floor: float, enough: float, gap: float = 0.0) -> WorstCases:
        """See `Aims`. The values are by the job's way of judging."""
        if self.is_range:
            return self._range(job, floor, enough, gap)
        floors, enoughs = np.full((len(job.rows), 2), [floor, enough]).T
        aims = Aims(floors, enoughs, gap)
        best = self._climbed(job, 0, aims)
        for at in range(1, len(self.vicinity.bounders) if job.way != "queries" else 0):
            # A row that has enough still needs a bound, and its first one will do.
            other = self._climbed(
                job, at, aims._replace(floor=np.where(best.value > enough, np.inf, floor))
            )
            best = Reached(
                np.where((other.value > best.value)[:, None], other.point, best.point),
                np.maximum(best.value, other.value),
                np.maximum(best.bound, other.bound),
                best.finished & other.finished,
                best.spent + other.spent,
            )
        return WorstCases(best.point[:, None], *best[1:])

    def _range(self, job: Job, floor: float, enough: float, gap: float) -> WorstCases:
        """Most rows are settled with half of the floor for each way. Others need both extremes."""
        own, is_decision = self.predictions[0][job.rows], self.study.output.scale == DECISION
        if job.way == "reading" and not is_decision:
            own = self.vicinity.bounders[0].values(self.vicinity.own[job.rows])
        unit = np.abs(own) if self.objective.is_share else np.ones(len(own))
        half = floor * unit / (2 + 2 * floor * self.objective.is_share)
        with np.errstate(invalid="ignore"):
            aims = Aims(half, np.nan_to_num(enough * unit, nan=np.inf, posinf=np.inf), gap / 2)
        if self.objective.is_share:  # An error in the smaller end counts many times over.
            aims = aims._replace(gap=aims.gap * unit.min() / (1 + floor) ** 2)
        cases = self._extremes(job, own, aims)
        again = np.flatnonzero((cases.value <= enough) & (cases.bound > floor) & cases.finished)
        if len(again) and not is_decision and job.way != "queries":
            aims = aims._replace(floor=np.zeros(len(again)), enough=aims.enough[again])
            more = self._extremes(job.take(again), own[again], aims)
            for old, new in zip(
                cases, more._replace(spent=more.spent + cases.spent[again]), strict=True
            ):
                old[again] = new
        return cases

    def _extremes(self, job: Job, own: Array, aims: Aims) -> WorstCases:
        """With `aims` for how far the output gets from each row's `own`, up and down."""
        found, start = [], self.vicinity.own[job.rows]
        for at, sign in enumerate(self.objective.signs):
            level, can_move = sign * own, np.ones(len(own), bool)
            if self.study.output.scale == DECISION:
                can_move = own != (sign > 0)
            reached = Reached(start.copy(), level.copy(), level.copy(), can_move | True, 0 * own)
            if len(which := np.flatnonzero(can_move)):
                own_aims = Aims((level + aims.floor)[which], (level + aims.enough)[which], aims.gap)
                more = self._climbed(job.take(which)._replace(title=job.title), at, own_aims)
                is_better = more.value > level[which]
                reached.point[which[is_better]] = more.point[is_better]
                reached.value[which], reached.bound[which] = np.maximum(more[1:3], level[which])
                reached.finished[which], reached.spent[which] = more.finished, more.spent
            found.append(reached)
        up, down = found
        if self.objective.is_share:
            starts_high = np.abs(up.value) < np.abs(down.value)
        else:
            starts_high = up.value - own < down.value + own
        points = np.stack([down.point, up.point], axis=1)
        points[starts_high] = points[starts_high, ::-1]
        value = self._size(up.value, -down.value)
        bound = self._size(up.bound, -down.bound)
        if self.objective.is_share:
            bound[(up.bound > 0) & (down.bound > 0)] = np.inf  # It may start from 0.
        return WorstCases(points, value, bound, up.finished & down.finished, up.spent + down.spent)

    def _size(self, high: Array, low: Array) -> Array:
        with np.errstate(invalid="ignore"):
            sizes = np.maximum(
                *(self.objective(np.array(each)) for each in ([low, high], [high, low]))
            )
        return np.where(np.isfinite(high - low), sizes, np.inf)

    def _measured(self, at: int, points: Array, rows: Array) -> Array:
        outputs = self.outputs(points[:, None], rows)
        if not self.is_range:
            return self.objective(outputs)
        return np.asarray(np.nan_to_num(self.objective.signs[at] * outputs[0], nan=-np.inf))

    def _climbed(self, job: Job, at: int, aims: Aims) -> Reached:
        """For the bounder or the sign `at`. The model is asked from one thread."""
        count, places = len(job.rows), self.vicinity.own.shape[1] + 1
        jobs = joblib.effective_n_jobs(self.study.n_jobs or -1) if job.way == "reading" else 1
        size = min(max(-(-count // jobs), _LEAST_BLOCK), max(_BLOCK_PLACES // places, 1))
        parts = blocks(count, size)
        tasks = (
            joblib.delayed(self._block)(
                job.take(part), at, Aims(aims.floor[part], aims.enough[part], aims.gap)
            )
            for part in parts
        )
        pool = joblib.Parallel(min(jobs, len(parts)), require="sharedmem", return_as="generator")
        shown = self.study.progress and bool(job.title)
        reached: list[Reached] = list(track(pool(tasks), len(parts), job.title, shown))
        return joined(reached)

    def _block(self, job: Job, at: int, aims: Aims) -> Reached:
        ends = self.vicinity.ends(job.rows, job.around)
        if job.way == "queries":
            return self._sampled(job, at, ends)
        bounder, is_asked = self.vicinity.bounders[at], job.way == "model"
        measure = partial(self._measured, at) if is_asked else lambda x, _: bounder.values(x)
        judge = partial(self._judged, job.rows, ends, measure)
        found = RowSearch(bounder, ends, aims, job.work, judge, is_asked).run()
        # No cell holds an infinite amount, but for one that a formula gives.
        found.bound[np.isinf(ends.own).any(axis=1, where=ends.low == ends.high)] = np.inf
        return found

    def _judged(
        self, rows: Array, ends: Ends, measure: Measure, points: Array, which: Array
    ) -> Array:
        ends, values = taken(ends, which), np.full(len(points), -np.inf)
        inside = self.vicinity.holds(self.vicinity.rounded(points, ends), ends)
        if inside.any():
            values[inside] = measure(points[inside], rows[which[inside]])
        return values

    def _sampled(self, job: Job, at: int, ends: Ends) -> Reached:
        """A decision is mostly level, so the search also follows the score behind it."""
        rounds = int(np.clip(job.work / (_QUERY_WORK * sampling.QUERIES), 1, _MOST_ROUNDS))
        judge = partial(self._judged, job.rows, ends, partial(self._measured, at))
        each, seed = np.arange(len(job.rows)), self.study.seed
        point, value = sampling.climbed(ends, ends.own, judge, rounds, seed)
        for guide in self._guides():
            steering = partial(self._judged, job.rows, ends, guide)
            other = sampling.climbed(ends, ends.own, steering, -(-rounds // 2), seed)[0]
            is_better = (values := judge(other, each)) > value
            point[is_better], value[is_better] = other[is_better], values[is_better]
        is_one_input = ~(np.isfinite(ends.low) & (ends.low < ends.high)).any(axis=1)
        bound = np.where(is_one_input, value, np.inf)
        return Reached(point, value, bound, np.ones(len(each), bool), np.zeros(len(each)))

    def _guides(self) -> list[Measure]:
        if len(self.studies) * len(self.vicinity.sides) > 1 or self._scoring is self.study:
            return []
        return [partial(self._score, sign) for sign in (1, -1)]

    @cached_property
    def _scoring(self) -> Study:
        return self.study.scoring()

    def _score(self, sign: int, points: Array, rows: Array) -> Array:
        scores = sign * self.answers(0, points, rows, self._scoring)
        return np.asarray(np.nan_to_num(scores, nan=-np.inf))
