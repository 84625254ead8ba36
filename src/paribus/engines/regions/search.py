"""Branch and bound: the greatest value of an objective over a region, and a bound on it.

Each step splits a batch of boxes. Most are those with the highest bounds, which brings the bound
down. A few are the best children of the step before, which dive towards a good point. Steps are
short, so a search can be stopped at any time, and then still has both a point and a sound bound.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.cells import Boxes
from paribus.engines.regions.domains import Region
from paribus.engines.regions.objectives import Objective, Score
from paribus.engines.regions.pool import Pool
from paribus.engines.regions.splitting import Split, Splitter

_STEP_SECONDS = 0.2
_CANDIDATES = 4
_NOISE = 1e-13


@dataclass(frozen=True)
class Found:
    """`value` is that of the best `point`, by what was read; nothing exceeds `bound`.

    The point has a position for each of the region's places. If none was found it is None, and
    the value is -inf. So is the bound, once the region is known to be empty. A search is `finished`
    when more time would not help. The two then meet, but for a linear part or a derived column.
    """

    value: float
    point: Array | None
    bound: float
    finished: bool
    boxes: int


def search(
    objectives: Objective | Sequence[Objective],
    time_limit: float,
    stop_at: float = np.inf,
    floor: float = -np.inf,
) -> Found:
    """The greatest value of any of the objectives, which share a region.

    It stops at a value above `stop_at`, and does not look for those up to `floor`.
    """
    for found in steps(objectives, time_limit, floor):
        if found.value > stop_at:
            break
    return found


def highest(region: Region, score: Score, time_limit: float, stop_at: float = np.inf) -> Found:
    return search(Objective(region, score), time_limit, stop_at)


def largest_difference(
    region: Region,
    old: Score,
    new: Score,
    time_limit: float,
    stop_at: float = np.inf,
    floor: float = -np.inf,
) -> Found:
    """The greatest `abs(new - old)`, on whatever scale their readouts give."""
    both = Objective(region, new, old), Objective(region, old, new)
    return search(both, time_limit, stop_at, floor)


def steps(
    objectives: Objective | Sequence[Objective],
    time_limit: float,
    floor: float = -np.inf,
    start: Array | None = None,
) -> Iterator[Found]:
    """What is known after each step; at least once. `start` holds points to try first."""
    each = [objectives] if isinstance(objectives, Objective) else objectives
    best = _Best(floor)
    searches = [_Search(objective, best) for objective in each]
    for one in searches:
        if start is not None:
            one.try_out(start)
        one.step()
    deadline = time.monotonic() + time_limit  # Compiling the kernels is no part of it.
    while True:
        waiting = [one for one in searches if one.open > -np.inf]
        bound = max(best.value, *(max(one.open, one.closed) for one in searches))
        count = sum(one.count for one in searches)
        yield Found(best.value, best.point, bound, not waiting, count)
        if not waiting or time.monotonic() >= deadline:
            return
        max(waiting, key=lambda one: one.open).step()


@dataclass
class _Best:
    floor: float
    value: float = -np.inf
    point: Array | None = None

    @property
    def enough(self) -> float:
        """A box whose bound is no higher holds nothing better, but for the noise of float64."""
        return max(self.floor, self.value * (1 + np.sign(self.value) * _NOISE))


class _Search:
    """`open` bounds the boxes that wait in the pool or in the dive, and `closed` all the others."""

    def __init__(self, objective: Objective, best: _Best) -> None:
        self.objective, self.region, self.best = objective, objective.region, best
        space, own, root = self.region.space, self.region.own, self.region.box
        self.splitter = Splitter(*objective.sums(), space.runs[own], space.sizes[own])
        self.pool, self.lean, self.rng = Pool(root), objective.lean(), np.random.default_rng(0)
        self.dive = root.take(~root.is_empty), np.full(int((~root.is_empty).sum()), np.inf)
        self.open, self.closed, self.count, self.rounds, self.batch = np.inf, -np.inf, 0, 0, 4

    def step(self) -> None:
        started, before = time.monotonic(), self.best.value
        taken, divers = self.pool.take(self.batch), self.dive[0].size
        boxes, known = Boxes.joined([self.dive[0], taken[0]]), np.append(self.dive[1], taken[1])
        split = self.splitter(boxes)
        bounds = np.minimum(self._bound(split.bounds), known)
        self._guess(split, bounds)
        width = 2 + self.batch // 8
        self._keep(*self._children(boxes, split, bounds), divers or width, width)
        if self.best.value > before or self.pool.bound <= self.best.enough:
            self.closed = max(self.closed, self.pool.drop(self.best.enough))
        self.open = max(self.pool.bound, self.dive[1].max(initial=-np.inf))
        self.count, self.rounds = self.count + boxes.size, self.rounds + 1
        is_slow = time.monotonic() - started > _STEP_SECONDS
        self.batch = max(1, self.batch // 2) if is_slow else min(self.batch + 2, self._widest)

    @property
    def _widest(self) -> int:
        return int(np.clip(2**21 // (len(self.splitter.index.every) + 1), 4, 512))

    def _bound(self, sums: Array) -> Array:
        """A tree without a leaf in a box shows that the box holds no input."""
        is_empty = (sums == -np.inf).any(axis=1)
        with np.errstate(all="ignore"):
            bounds = self.objective.bound(np.where(is_empty[:, None], 0, sums))
        return np.where(is_empty, -np.inf, np.where(np.isnan(bounds), np.inf, bounds))

    def _guess(self, split: Split, bounds: Array) -> None:
        """Try points of the best boxes that need no split, and now and then of the others."""
        hopeful = bounds > (self.best.enough if self.best.point is not None else -np.inf)
        if self.rounds % 8:
            hopeful &= ~split.divided
        order = np.lexsort((-bounds, split.divided))
        chosen = order[hopeful[order]][:_CANDIDATES]
        if not len(chosen):
            return
        tries = 1 if self.objective.is_tight and self.best.point is not None else 8
        shares = self.rng.uniform(-0.5, 1.5, (tries, len(chosen), len(self.lean)))
        shares[0] = self.lean
        boxes = split.guess.take(np.tile(chosen, tries))
        self.try_out(self.region.points(boxes, shares.reshape(-1, len(self.lean))))

    def try_out(self, points: Array) -> None:
        points = points[self.region.holds(points)]
        if len(points):
            with np.errstate(all="ignore"):
                values = np.nan_to_num(self.objective(points), nan=-np.inf)
            if values.max() > self.best.value:
                self.best.value, self.best.point = float(values.max()), points[values.argmax()]

    def _children(self, boxes: Boxes, split: Split, bounds: Array) -> tuple[Boxes, Array, Array]:
        """With their bounds and their parents. A box that can't be split any further is closed."""
        hopeful = bounds > self.best.enough
        own = np.flatnonzero((hopeful & split.divided).repeat(2))
        children, parents = split.children.take(own), own // 2
        found = np.minimum(self._bound(split.child_bounds[own]), bounds[parents])
        ended, loose = ~hopeful, np.flatnonzero(hopeful & ~split.divided)
        if len(loose):
            wide, halves = self.region.halved(boxes.take(loose))
            ended[loose[~wide]], more = True, np.tile(loose[wide], 2)
            children = Boxes.joined([children, halves])
            found, parents = np.append(found, bounds[more]), np.append(parents, more)
        self.closed = max(self.closed, bounds[ended].max(initial=-np.inf))
        children = self.region.narrowed(children)
        return children, np.where(children.is_empty, -np.inf, found), parents

    def _keep(self, boxes: Boxes, bounds: Array, parents: Array, divers: int, width: int) -> None:
        """The best children of the first `divers` boxes dive on, and the others wait."""
        hopeful = bounds > self.best.enough
        self.closed = max(self.closed, bounds[~hopeful].max(initial=-np.inf))
        diving = np.flatnonzero(hopeful & (parents < divers))
        diving = diving[np.argsort(-bounds[diving], kind="stable")[:width]]
        hopeful[diving] = False
        self.dive = boxes.take(diving), bounds[diving]
        self.pool.put(boxes.take(hopeful), bounds[hopeful])
