"""Growing a box about one point, as far as some bounds stay below 0.

It grows first towards other points, then by dropping conditions, and last by widening those that
remain. A larger box never has a lower bound, so a step that fails once is not tried again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.engines.regions.cells import Boxes, packed
from paribus.engines.regions.forests import ForestBounder
from paribus.engines.regions.region import Region
from paribus.engines.work import Budget

_NEIGHBOURS = 24
"""A box first grows towards so many of the nearest points."""
_STRIDES = (512, 64, 8, 1)
"""Each condition is widened by up to eight strides of so many cells, from coarse to fine."""
_MOST_SEEDS = 24
"""A point too near the limit to be proved grows no box, and later points are nearer still."""
_BATCH, _CALL_WORK = 128, 3e5
"""So many boxes are bounded in one call, which costs so much outside its kernel."""
_NO_RUN = 2**30
"""The first run of a place that has none."""


@dataclass(frozen=True)
class Grower:
    """A box is sound if the bound of each of `bounders`, plus its one of `margins`, is below 0."""

    region: Region
    bounders: Sequence[ForestBounder]
    margins: Sequence[float]
    budget: Budget

    def boxes(self, seeds: Array, rows: int) -> Iterator[Boxes]:
        """From lines of cells in their order, of which the first are so many `rows`. A seed that an
        earlier box holds is passed over."""
        waiting = np.arange(len(seeds))
        for _ in range(_MOST_SEEDS):
            if not len(waiting) or self.budget.is_spent:
                return
            seed, waiting = seeds[waiting[0]], waiting[1:]
            if (box := self.grown(seed, seeds[waiting[waiting < rows]])) is not None:
                waiting = waiting[~self.holds(box, seeds[waiting])]
                yield box

    def holds(self, box: Boxes, cells: Array) -> Array:
        held = (self.region.space.held(box, at)[0, cells[:, at]] for at in self.conditions(box))
        return np.asarray(np.all([np.ones(len(cells), bool), *held], axis=0))

    def grown(self, seed: Array, others: Array) -> Boxes | None:
        """From one line of cells, towards `others`. None if it is unsound, or the budget ends."""
        box, root, runs = self.around(seed[None]), self.region.box, self.region.space.runs
        if self._slack(box)[0] <= 0:
            return None
        are_runs = (others < runs) & (seed < runs)
        apart = np.where(are_runs, abs(others - seed) / (runs + 1), others != seed).sum(axis=1)
        box = self._joined(box, self.around(others[np.argsort(apart, kind="stable")[:_NEIGHBOURS]]))
        for places in np.array_split(narrow := self.conditions(box), 1 + len(narrow) // _BATCH):
            freed = _with(box, places, *(each[0, places] for each in root))
            box = self._joined(box, freed, least_needed_first=True)
        if self.budget.is_spent:
            return None
        for stride in _STRIDES:
            box = self._joined(box, self._wider(box, stride))
        return box

    def conditions(self, box: Boxes) -> Array:
        """The places in which it is narrower than the region."""
        root = self.region.box
        lacks_runs = (root.first <= root.last) & ((box.first > root.first) | (box.last < root.last))
        return np.flatnonzero(lacks_runs | (root.mask & ~box.mask).any(axis=2))

    def around(self, cells: Array) -> Boxes:
        """The box of each line of cells. A column that has no name only follows its inputs."""
        space, root = self.region.space, self.region.box
        is_run, singles = cells < space.runs, (cells - space.runs).reshape(-1, 1)
        mask = packed(singles == np.arange(64 * space.words), space.words)
        first, last = np.where(is_run, cells, _NO_RUN), np.where(is_run, cells, -1)
        boxes = Boxes(
            first.astype(np.int32), last.astype(np.int32), mask.reshape(*cells.shape, space.words)
        )
        unnamed = [at for at, each in enumerate(space.coordinates) if each.column < 0]
        for own, whole in zip(boxes, root, strict=True):
            own[:, unnamed] = whole[:, unnamed]
        return boxes

    def _wider(self, box: Boxes, stride: int) -> Boxes:
        """Steps along each condition, with the shortest first; and last to each further single."""
        root, space, places = self.region.box, self.region.space, self.conditions(box)
        first, last = box.first[0, places], box.last[0, places]
        ends = root.first[0, places], root.last[0, places]
        reach, (low, high) = stride * np.arange(1, 9)[:, None], ends
        cells = np.vstack([first - reach, last + reach])
        step, at = np.nonzero((first <= last) & (low <= cells) & (cells <= high))
        own = cells[step, at]
        steps = [_with(box, places[at], own, own, box.mask[0, places[at]])]
        for place in places if stride == 1 else ():
            singles = np.flatnonzero(space.held(root, place)[0, space.runs[place] :])[:_BATCH]
            masks = packed(singles[:, None] == np.arange(64 * space.words), space.words)
            steps.append(_with(box, np.full(len(masks), place), _NO_RUN, -1, masks))
            if box.first[0, place] > box.last[0, place]:
                steps.append(_with(box, place[None], root.first[0, place], root.last[0, place], 0))
        return Boxes.joined(steps)

    def _joined(self, box: Boxes, steps: Boxes, least_needed_first: bool = False) -> Boxes:
        """The box with each of the steps in turn that leaves it sound.

        Of those that are sound alone, the longest sound run is taken, and the next one is dropped.
        """
        for waiting in blocks(steps.size, _BATCH):
            while len(waiting) and not self.budget.is_spent:
                slack = self._slack(_hull(box, steps.take(waiting), together=False))
                order = np.argsort(-slack, kind="stable") if least_needed_first else slice(None)
                if not len(waiting := waiting[order][slack[order] > 0]):
                    break
                runs = _hull(box, steps.take(waiting), together=True)
                count = int((self._slack(runs) > 0).cumprod().sum())
                box, waiting = runs.take(np.array([count - 1])), waiting[count + 1 :]
        return box

    def _slack(self, boxes: Boxes) -> Array:
        boxes, slack = self.region.narrowed(boxes.copy()), np.full(boxes.size, np.inf)
        for bounder, margin in zip(self.bounders, self.margins, strict=True):
            bounds, work = bounder.bounds(boxes)
            slack = np.minimum(slack, -bounds - margin)
            self.budget.spend(work + _CALL_WORK * (1 + len(self.region.formulas)))
        return slack


def _with(box: Boxes, places: Array, *cells: Array | int) -> Boxes:
    """A copy of one box for each of the places, with this `first`, `last` and `mask` there."""
    boxes = box.take(np.zeros(len(places), np.int64))
    for own, given in zip(boxes, cells, strict=True):
        own[np.arange(len(places)), places] = given
    return boxes


def _hull(box: Boxes, steps: Boxes, together: bool) -> Boxes:
    """The least box around one box and each step, or if `together` all steps up to it."""
    joins = np.minimum, np.maximum, np.bitwise_or
    first = np.where(steps.first <= steps.last, steps.first, _NO_RUN)
    each = [join(*both) for join, *both in zip(joins, box, (first, *steps[1:]), strict=True)]
    return Boxes(
        *(join.accumulate(own) if together else own for join, own in zip(joins, each, strict=True))
    )
