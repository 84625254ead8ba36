"""Branch and bound: the greatest value of an objective over a region, and an upper bound on it.

The incumbent is the best point so far. A box whose upper bound is no higher is pruned, and any
other is split. Each step splits a batch: mostly the boxes with the highest bounds, which closes
the gap from above, and a few children of the step before, which dive towards a better incumbent.
A search can be stopped after any step, and then still has both a point and a sound bound.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, runtime_checkable

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.pool import Batch, Pool, joined, taken
from paribus.engines.regions.region import Region
from paribus.engines.work import Budget

_STEP_WORK = 1e8
"""The most that one step should cost, so that neither the budget nor Ctrl-C waits long for it."""
_MOST_BOXES = 512
"""In a larger batch, boxes are split that a better incumbent would have pruned."""
_TRIAL_SHARE, _LEAST_TRIAL = 0.06, 2e8
"""A bounder and its rival each get this share of the budget, or this much, to show their pace."""
_SLOT_WORK = 12
"""A step goes through the pool's bounds a few times."""
NOISE = 1e-13
"""A bound and a value that are the same sum in another order differ by up to this share."""


@dataclass(frozen=True)
class Branching(Generic[Batch]):
    """What a bounder finds out about a batch of boxes.

    `bounds` has an upper bound for each, which is -inf for one that holds no input. The `children`
    of a box cover it, and name it in `parents`. A box without any can't be split further, or need
    not be. `points` are worth trying as the incumbent. All that cost `work`.

    A `RowBounder` also names the box of each point in `sources`. It may mark as `constant` those
    points that stand for their whole box, in which the model gives one answer.
    """

    bounds: Array
    children: Batch
    parents: Array
    child_bounds: Array
    points: Array
    work: float
    sources: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    constant: Array = field(default_factory=lambda: np.zeros(0, bool))


class Bounder(Protocol[Batch]):
    """One objective over one region, for one kind of model. Only it knows what a box is."""

    is_tight: bool
    """Whether splitting can bring the upper bound all the way down to a real value."""

    @property
    def root(self) -> Batch:
        """One box around the whole region."""

    def branch(self, boxes: Batch, prune_at: float) -> Branching[Batch]:
        """Bound the boxes, and split those whose bound is above `prune_at`."""

    def values(self, points: Array) -> Array:
        """The objective by what was read from the model, and -inf outside the region."""


@runtime_checkable
class Rivalled(Protocol):
    """A bounder that knows another for the same objective, which is better for some models."""

    def rival(self) -> Bounder[Any] | None: ...


class RowBounder(Protocol[Batch]):
    """A `Bounder` for small boxes about many rows. What it finds in a box does not depend on the
    rest of the batch, and several threads may use it at once. One box costs `box_work`."""

    is_tight: bool
    box_work: float

    def around(self, own: Array, low: Array, high: Array) -> Batch:
        """The box from `low` to `high` about each point `own`. For a category, that is its own
        level and a range of codes. A derived place is endless, but for a requirement's `high`."""

    def branch(self, boxes: Batch, prune_at: Array, step: int) -> Branching[Batch]:
        """With a value of `prune_at` for each box. Any random choice is seeded by `step`."""

    def values(self, points: Array) -> Array: ...


class Reading(Protocol):
    """Some models of one kind, read into one space."""

    def bounders(self, objective: Objective, region: Region) -> Sequence[Bounder[Any]]:
        """The objective is the greatest of theirs."""

    def row_bounders(self, objective: Objective, region: Region) -> Sequence[RowBounder[Any]]:
        """The same, for boxes about rows."""

    def checked_rounding(
        self, model: int, positions: Array, answers: Array, epsilon: float, size: float
    ) -> float:
        """The self-check of one model: see `selfcheck.checked_rounding`."""


@dataclass
class Progress:
    """`value` is that of the `incumbent`, and nothing exceeds `bound`.

    Without an incumbent the value is -inf. So is the bound, once the region is known to be empty.
    A search is `finished` when more work would not help. Under a tight bounder the gap is then 0.
    The caller would be content with a bound that is low `enough`. Boxes below that are given up
    only once there is no room for them.
    """

    incumbent: Array | None = None
    value: float = -np.inf
    bound: float = np.inf
    finished: bool = False
    enough: float = -np.inf

    @property
    def gap(self) -> float:
        return self.bound - self.value

    @property
    def prune_at(self) -> float:
        """A box whose bound is no higher holds nothing better, but for the noise of float64."""
        return float(self.value * (1 + np.sign(self.value) * NOISE))

    def offer(self, bounder: Bounder[Any], points: Array) -> None:
        if len(points) and (values := bounder.values(points)).max() > self.value:
            self.incumbent, self.value = points[values.argmax()], float(values.max())


def steps(bounders: Sequence[Bounder[Any]], start: Array, budget: Budget) -> Iterator[Progress]:
    """What is known after each step, of the greatest value under any of the bounders.

    The first incumbent is the best point of `start`, and the caller may `offer` others between
    steps. Each root is bounded, whatever the budget.
    """
    progress = Progress()
    for bounder in bounders:
        progress.offer(bounder, start)
    searches = [_Race(bounder, progress, budget, len(bounders)) for bounder in bounders]
    while True:
        worst = max(searches, key=lambda each: each.open_bound)
        progress.finished = worst.open_bound == -np.inf
        closed = (each.closed_bound for each in searches)
        progress.bound = max(progress.value, worst.open_bound, *closed)
        yield progress
        if progress.finished or budget.is_spent:
            return
        worst.step()


class _Race:
    """A search that goes on for long is begun again by its bounder's rival. After as much work, the
    one with the lower bound goes on. Each covers the whole region, so both bounds hold."""

    def __init__(
        self, bounder: Bounder[Any], progress: Progress, budget: Budget, shares: int
    ) -> None:
        self.search = _Search(bounder, progress, budget)
        self.other: _Search[Any] | None = None
        self.trial = max(_TRIAL_SHARE * budget.limit / shares, _LEAST_TRIAL)
        self.has_rival, self.spent, self.known = isinstance(bounder, Rivalled), 0.0, np.inf

    @property
    def open_bound(self) -> float:
        return float(min(self.search.open_bound, self.known))

    @property
    def closed_bound(self) -> float:
        return float(min(self.search.closed_bound, self.known))

    def step(self) -> None:
        search, before = self.search, self.search.budget.spent
        search.step()
        self.spent += search.budget.spent - before
        if self.spent < self.trial or search.open_bound == -np.inf:
            return
        self.spent, bound = 0.0, max(search.open_bound, search.closed_bound)
        if self.other is not None:
            self.search, self.other = self.other if self.known <= bound else search, None
        elif self.has_rival and isinstance(search.bounder, Rivalled):
            self.has_rival = False
            if search.budget.left > self.trial and (rival := search.bounder.rival()) is not None:
                self.other, self.known = search, bound
                self.search = _Search(rival, search.progress, search.budget)


class _Search(Generic[Batch]):
    """Open boxes wait in the pool or among the divers. Closed ones were pruned, or could not be
    split. `open_bound` and `closed_bound` are the highest upper bound of each kind."""

    def __init__(self, bounder: Bounder[Batch], progress: Progress, budget: Budget) -> None:
        self.bounder, self.progress, self.budget = bounder, progress, budget
        self.pool, self.batch_size = Pool(bounder.root), 4
        self.divers, self.diver_bounds = bounder.root, np.full(1, np.inf)
        self.open_bound, self.closed_bound = np.inf, -np.inf
        self.step()

    def step(self) -> None:
        progress, (waiting, waiting_bounds) = self.progress, self.pool.take(self.batch_size)
        found = self.bounder.branch(joined([self.divers, waiting]), progress.prune_at)
        bounds = np.minimum(found.bounds, np.append(self.diver_bounds, waiting_bounds))
        progress.offer(self.bounder, found.points)
        self._close(np.delete(bounds, found.parents))
        self._keep(found, np.minimum(found.child_bounds, bounds[found.parents]))
        is_crowded = len(self.pool.bounds) > self.pool.most
        floor = max(progress.prune_at, progress.enough if is_crowded else -np.inf)
        self.closed_bound = max(self.closed_bound, self.pool.prune(floor))
        self.open_bound = max(self.pool.bound, self.diver_bounds.max(initial=-np.inf))
        self.budget.spend(found.work + _SLOT_WORK * len(self.pool.bounds))
        # Early batches are small, since a good incumbent soon prunes most of a large one.
        affordable = int(len(bounds) * _STEP_WORK / found.work)
        self.batch_size = max(1, min(self.batch_size + 2, affordable, _MOST_BOXES))

    def _close(self, bounds: Array) -> None:
        self.closed_bound = max(self.closed_bound, bounds.max(initial=-np.inf))

    def _keep(self, found: Branching[Batch], bounds: Array) -> None:
        """The divers' best children dive on, and others wait. The best boxes start a new dive."""
        is_open, width = bounds > self.progress.prune_at, 2 + self.batch_size // 8
        self._close(bounds[~is_open])
        diving = np.flatnonzero(is_open & (found.parents < (len(self.diver_bounds) or width)))
        diving = diving[np.argsort(-bounds[diving], kind="stable")[:width]]
        is_open[diving] = False
        self.divers, self.diver_bounds = taken(found.children, diving), bounds[diving]
        self.pool.put(taken(found.children, is_open), bounds[is_open])
