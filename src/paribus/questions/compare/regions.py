"""A few boxes of inputs in which one model reaches the cut-off and the other does not.

A box grows from one such input: first towards other swapped rows, then by dropping conditions, and
last by widening those that remain. A step is kept only if the sums of each tree's lowest and
highest leaves in the box prove both models to stay on their sides.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.engines.regions.cells import Boxes
from paribus.engines.regions.domains import Region
from paribus.engines.regions.objectives import Score
from paribus.engines.regions.space import Space
from paribus.questions.compare.conditions import conditions_of
from paribus.questions.compare.reading import Reading

Cells = list[Array]
"""For each coordinate, which of its cells a box holds."""
COLUMNS = ("swap", "conditions", "rows")
_SHOWN, _GROWN, _SEEDS, _NEIGHBOURS, _REPLAYED = 3, 8, 24, 24, 200


def regions_of(reading: Reading, cutoff: float, witness: Array, deadline: float) -> pd.DataFrame:
    """Up to three for each way, with those that hold the most rows first."""
    inside = np.flatnonzero(reading.region.holds(reading.rows))
    outputs = np.array([each.predictions[inside] for each in reading.pair.studies])
    points = np.vstack([reading.rows[inside], witness, reading.sample[0]])
    outputs = np.hstack([outputs, reading.ask(witness), reading.sample[1]])
    cells, now = reading.space.cells_of(points), time.monotonic()
    lines = []
    for way, end in (("in", (now + deadline) / 2), ("out", deadline)):
        grower = _Grower(reading, cutoff, int(way == "in"))
        boxes = list(grower.boxes(cells, outputs, len(inside), end))
        counts = [int(_holds(box, cells[: len(inside)]).sum()) for box in boxes]
        for at in np.argsort(-np.array(counts), kind="stable")[:_SHOWN]:
            lines.append((way, conditions_of(reading, boxes[at]), counts[at]))
    table = pd.DataFrame(lines, columns=COLUMNS)
    return table.sort_values("rows", ascending=False, kind="stable", ignore_index=True)


def _holds(box: Cells, cells: Array) -> Array:
    return np.asarray(np.all([flags[own] for flags, own in zip(box, cells.T, strict=True)], axis=0))


@dataclass(frozen=True)
class _Grower:
    """`above` is the model that reaches the cut-off: 0 for the old one, and 1 for the new."""

    reading: Reading
    cutoff: float
    above: int

    @property
    def space(self) -> Space:
        return self.reading.space

    @cached_property
    def named(self) -> list[int]:
        """A column that a pipeline derives has no name, so it only follows its inputs."""
        return [at for at, each in enumerate(self.space.coordinates) if each.column >= 0]

    def boxes(self, cells: Array, outputs: Array, real: int, deadline: float) -> Iterator[Cells]:
        """From the swapped points, of which the first `real` are rows, and come first."""
        margin = np.minimum(
            outputs[self.above] - self.cutoff, self.cutoff - outputs[1 - self.above]
        )
        order = np.lexsort((-margin, np.arange(len(margin)) >= real))
        waiting, grown = order[margin[order] > 0], 0
        for _ in range(_SEEDS):
            if not len(waiting) or grown == _GROWN or (grown and time.monotonic() > deadline):
                return
            seed, waiting = cells[waiting[0]], waiting[1:]
            box = self._grown(seed, cells[waiting[waiting < real]])
            if box is not None and self._replayed(box):
                waiting, grown = waiting[~_holds(box, cells[waiting])], grown + 1
                yield box

    def _grown(self, seed: Array, others: Array) -> Cells | None:
        box = [each.inside.copy() for each in self.space.coordinates]
        for at in self.named:
            box[at] = np.arange(len(box[at])) == seed[at]
        if self._slack(box) <= 0:
            return None
        runs = self.space.runs
        apart = np.where(
            (others < runs) & (seed < runs), abs(others - seed) / (runs + 1), others != seed
        )
        for other in others[np.argsort(apart.sum(axis=1), kind="stable")[:_NEIGHBOURS]]:
            wider = [self._with(flags, at, other[at]) for at, flags in enumerate(box)]
            box = wider if self._slack(wider) > 0 else box
        box = self._freed(box)
        for at in self.named:
            box = self._widened(box, at)
        return box

    def _with(self, flags: Array, at: int, cell: int) -> Array:
        """With one more cell, and the runs that lie between."""
        flags = flags.copy()
        flags[cell] = True
        if len(runs := np.flatnonzero(flags[: self.space.runs[at]])):
            flags[runs[0] : runs[-1]] = True
        return flags

    def _freed(self, box: Cells) -> Cells:
        """Without the conditions that it can spare, from the least needed."""
        whole = [each.inside for each in self.space.coordinates]
        slack = {at: self._slack(_set(box, at, whole[at])) for at in self.named}
        for at in sorted(slack, key=lambda at: -slack[at]):
            if slack[at] > 0 and self._slack(wider := _set(box, at, whole[at])) > 0:
                box = wider
        return box

    def _widened(self, box: Cells, at: int) -> Cells:
        own = self.space.coordinates[at]
        spare = np.flatnonzero(own.inside & ~box[at])
        held = np.flatnonzero(box[at][: own.runs])
        ways = [spare[[each]] for each in np.flatnonzero(spare >= own.runs)[:64]]
        if len(held):
            ways += [spare[spare < held[0]][::-1], spare[(held[-1] < spare) & (spare < own.runs)]]
        elif own.inside[: own.runs].any():
            every = _set(box, at, box[at] | (own.inside & (np.arange(len(own)) < own.runs)))
            box = every if self._slack(every) > 0 else box
        for cells in ways:
            while len(cells):  # Bisect for the furthest cell that can be reached.
                half = len(cells) // 2
                wider = _set(box, at, self._with(box[at], at, cells[half]))
                box, cells = (
                    (wider, cells[half + 1 :]) if self._slack(wider) > 0 else (box, cells[:half])
                )
        return box

    def _slack(self, box: Cells) -> float:
        """Above 0 if both models are proved to stay on their sides, whatever their rounding."""
        scores, allowances = self.reading.scores, self.reading.allowances
        bounds, below = Region(self.space, box).box, 1 - self.above
        low = _range(self.space, scores[self.above], bounds)[0] - allowances[self.above]
        if not low > self.cutoff:
            return -1.0
        high = _range(self.space, scores[below], bounds)[1] + allowances[below]
        return min(low - self.cutoff, self.cutoff - high) if high < self.cutoff else -1.0

    def _replayed(self, box: Cells) -> bool:
        """Whether the models themselves agree, at corners of the box."""
        points = self.reading.corners(box, _REPLAYED)
        points = points[_holds(box, self.space.cells_of(points))]
        if not len(points):
            return True
        reaches = self.reading.ask(points) >= self.cutoff
        return bool(reaches[self.above].all() and not reaches[1 - self.above].any())


def _set(box: Cells, at: int, flags: Array) -> Cells:
    return [*box[:at], flags, *box[at + 1 :]]


def _range(space: Space, score: Score, box: Boxes) -> tuple[float, float]:
    """No output in the box lies outside this range."""
    model, leaves = score.model, score.model.leaves
    first, last, mask = (each[0][leaves.coordinate] for each in box)
    meets = np.maximum(first, leaves.first) <= np.minimum(last, leaves.last)
    failed = np.append(0, np.cumsum(~(meets | (mask & leaves.mask).any(axis=1))))
    alive = np.diff(failed[leaves.starts]) == 0

    def ends(weights: Array) -> tuple[Array, Array]:
        found = np.full(2, model.base @ weights)
        if len(alive) and weights.any():
            value = np.where(alive, leaves.value @ weights, np.nan)
            found += [pick.reduceat(value, leaves.trees[:-1]).sum() for pick in (np.fmin, np.fmax)]
        for term in model.terms:
            (low, high), held = term.ends(weights), space.held(box, term.coordinate)[0]
            found += [low[held].min(initial=np.inf), high[held].max(initial=-np.inf)]
        return found[:1], found[1:]

    with np.errstate(all="ignore"):
        low, high = score.readout.range(ends)
    return float(low[0]), float(high[0])
