"""Branch and bound in a box about each of many rows, all in step.

One step splits a few boxes of every row that is still open, so that a bounder gets large batches.
A row's search is the same whatever other rows are beside it. It is mostly depth first, since a
proof needs every box anyway, and a dive finds a witness soonest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.pool import MOST_BYTES, Batch, joined, taken
from paribus.engines.regions.search import NOISE, Branching, RowBounder

Judge = Callable[[Array, Array], Array]
"""The objective at some points, each near one of the rows; -inf where a point does not count."""
_MOST_STEPS = 200
"""A step costs a row at least one such part of its work, which ends a long and narrow dive."""
_STEPS_TO_DOUBLE, _STEPS_AT_FULL_WIDTH = 2, 48
"""A row splits ever more boxes in a step, up to a width that spends its work in so many steps."""
_LEAST_WIDTH, _MOST_WIDTH = 8, 512
_BEST_FIRST_EVERY = 4
"""In one of so many steps the highest bounds are taken, so that no dive stays stuck."""


class Ends(NamedTuple):
    """The box about each row, as three points: the row's own, and the lowest and highest corner."""

    own: Array
    low: Array
    high: Array


class Aims(NamedTuple):
    """For each row: values up to `floor` are of no interest, and one above `enough` ends its
    search. Between those, the greatest is sought to within `gap`."""

    floor: Array
    enough: Array
    gap: float = 0.0


class Reached(NamedTuple):
    """For each row: the best `point` with its `value`, a `bound` on all, and the work `spent`.
    A search is `finished` unless it ran out of work."""

    point: Array
    value: Array
    bound: Array
    finished: Array
    spent: Array


@dataclass(frozen=True)
class _Open(Generic[Batch]):
    """Boxes that wait: each with its row, its upper bound, and the step that made it."""

    boxes: Batch
    rows: Array
    bounds: Array
    ages: Array

    def take(self, which: Array) -> "_Open[Batch]":
        rest = (each[which] for each in (self.rows, self.bounds, self.ages))
        return _Open(taken(self.boxes, which), *rest)

    def beside(self, other: "_Open[Batch]") -> "_Open[Batch]":
        both = (self.rows, other.rows), (self.bounds, other.bounds), (self.ages, other.ages)
        return _Open(joined([self.boxes, other.boxes]), *map(np.concatenate, both))


class RowSearch(Generic[Batch]):
    """Each row may spend `work`. If the `judge` `is_the_model` itself, then its answer at one point
    settles a box in which the model is known to be constant."""

    def __init__(
        self,
        bounder: RowBounder[Batch],
        ends: Ends,
        aims: Aims,
        work: float,
        judge: Judge,
        is_the_model: bool = False,
    ) -> None:
        self.bounder, self.ends, self.aims, self.work = bounder, ends, aims, work
        self.judge, self.is_the_model, count = judge, is_the_model, len(ends.own)
        value, bound = np.full((2, count), -np.inf)
        self.found = Reached(ends.own.copy(), value, bound, np.ones(count, bool), np.zeros(count))
        affordable = work / bounder.box_work / _STEPS_AT_FULL_WIDTH
        self.widest = int(np.clip(affordable, _LEAST_WIDTH, _MOST_WIDTH))

    def run(self) -> Reached:
        """Each root is bounded, whatever the work."""
        rows = np.arange(len(self.ends.own))
        roots = _Open(self.bounder.around(*self.ends), rows, np.full(len(rows), np.inf), 0 * rows)
        groups = [(roots, 0)]
        while groups:
            waiting, step = groups.pop()
            if not len(waiting.rows):
                continue
            first, last = waiting.rows.min(), waiting.rows.max()
            if sum(each.nbytes for each in waiting.boxes) > MOST_BYTES // 4 and first < last:
                early = waiting.rows <= (first + last) // 2
                groups += [(waiting.take(half), step) for half in (~early, early)]
            else:
                groups.append((self._step(waiting, step), step + 1))
        return self.found._replace(bound=np.maximum(self.found.bound, self.found.value))

    @property
    def _prune_at(self) -> Array:
        value = self.found.value
        return np.maximum(self.aims.floor, value * (1 + np.sign(value) * NOISE) + self.aims.gap)

    def _step(self, waiting: _Open[Batch], step: int) -> _Open[Batch]:
        chosen = self._chosen(waiting, step)
        now = waiting.take(chosen)
        found = self.bounder.branch(now.boxes, self._prune_at[now.rows], step)
        bounds = np.minimum(found.bounds, now.bounds)
        self._offer(found, now.rows, bounds)
        childless = np.ones(len(bounds), bool)
        childless[found.parents] = False
        np.maximum.at(self.found.bound, now.rows[childless], bounds[childless])
        counts = np.bincount(now.rows, minlength=len(self.found.spent))
        work = np.maximum(counts * self.bounder.box_work, self.work / _MOST_STEPS)
        self.found.spent[counts > 0] += work[counts > 0]
        child_bounds = np.minimum(found.child_bounds, bounds[found.parents])
        ages = np.full(len(child_bounds), step + 1)
        children = _Open(found.children, now.rows[found.parents], child_bounds, ages)
        return self._kept(waiting, ~chosen).beside(self._kept(children, ages > 0))

    def _chosen(self, waiting: _Open[Batch], step: int) -> Array:
        width = min(2 ** min(step // _STEPS_TO_DOUBLE, 30), self.widest)
        ages = waiting.ages if step % _BEST_FIRST_EVERY else 0 * waiting.ages
        order = np.lexsort((-waiting.bounds, -ages, waiting.rows))
        rows, chosen = waiting.rows[order], np.empty(len(order), bool)
        chosen[order] = np.arange(len(rows)) - np.searchsorted(rows, rows) < width
        return chosen

    def _offer(self, found: Branching[Batch], rows: Array, bounds: Array) -> None:
        """Keep each row's best point, and lower the `bounds` of the boxes that a point settles."""
        if not len(found.points):
            return
        rows = rows[found.sources]
        values = self.judge(found.points, rows)
        if self.is_the_model and len(found.constant):
            settled = found.constant & (values > -np.inf)
            bounds[found.sources[settled]] = values[settled]
        order = np.lexsort((-values, rows))
        best = order[np.unique(rows[order], return_index=True)[1]]
        best = best[values[best] > self.found.value[rows[best]]]
        self.found.point[rows[best]] = found.points[best]
        self.found.value[rows[best]] = values[best]

    def _kept(self, waiting: _Open[Batch], among: Array) -> _Open[Batch]:
        """Close the boxes that are pruned, and those of the rows whose search is over."""
        found, rows = self.found, waiting.rows
        is_open = among & (waiting.bounds > self._prune_at[rows])
        is_open &= (found.value <= self.aims.enough)[rows]
        is_stopped = is_open & (found.spent >= self.work)[rows]
        found.finished[rows[is_stopped]] = False
        closed = among & (is_stopped | ~is_open)
        np.maximum.at(found.bound, rows[closed], waiting.bounds[closed])
        return waiting.take(among & ~closed)
