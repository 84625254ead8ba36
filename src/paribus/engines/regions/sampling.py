"""Looking for a high value by asking the model itself. That can refute, and proves nothing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.region import Pairs, Region

Ask = Callable[[Array, Array], Array]
"""The objective at some points, each with the row that gives its other columns; -inf if refused."""
_KEPT = 32
"""So many of the best points have children."""
_NEAR_RANGES = 10
"""Every other round stays within so many ranges of the rows: a model may refuse what is further."""


class Sample(NamedTuple):
    """Points, the row of the table that gives each one's other columns, and their values."""

    points: Array
    like: Array
    values: Array

    def best(self) -> "Sample":
        """The highest first. Equal values are mostly one cell, which would crowd out all others."""
        which = np.unique(-self.values, return_index=True)[1][:_KEPT]
        return Sample(*(each[which] for each in self))


class Sampler:
    """Keeps the best points of a region that it has `seen`. `rows` has the table's own points."""

    def __init__(self, region: Region, ask: Ask, rows: Array, seed: int) -> None:
        self.region, self.ask, self.rows = region, ask, rows
        self.rng, self.rounds = np.random.default_rng(seed), 0
        self.ranges = np.fmin.reduce(rows), np.fmax.reduce(rows)
        self.seen = Sample(rows[:0], np.zeros(0, np.int64), np.zeros(0))

    def add(self, found: Sample) -> None:
        kept = self.region.holds(found.points) & (found.values > -np.inf)
        both = zip(self.seen, found, strict=True)
        self.seen = Sample(*(np.concatenate([old, new[kept]]) for old, new in both)).best()

    def try_out(self, points: Array, like: Array) -> None:
        inside = self.region.holds(points)
        if inside.any():
            self.add(Sample(points[inside], like[inside], self.ask(points[inside], like[inside])))

    def corners(self, count: int) -> Array:
        return self.region.corners(count, self.rng)

    def on_lines(self, count: int) -> tuple[Array, Array]:
        """Points on the lines through some rows, at the ends of cells; and those rows.

        A pair goes along its own moves, and a single input along any one feature.
        """
        region, like = self.region, self.rng.integers(len(self.rows), size=count)
        if isinstance(region, Pairs):
            moves = np.isin(region.own, list(region.moves))[None]
        else:
            lots = self.rng.random((count, len(region.own))) - region.is_derived
            moves = lots == lots.max(axis=1, keepdims=True, initial=0)
        points = np.where(moves, self.corners(count), self.rows[like])
        return region.completed(points), like

    def children(self, count: int) -> tuple[Array, Array]:
        """Up to so many of the best points, or without any of the rows; and each one's row."""
        points, like = self.seen[:2]
        if not len(points):
            points, like = self.rows, np.arange(len(self.rows))
        parents = self.rng.integers(len(points), size=count)
        children, self.rounds = self._changed(points[parents]), self.rounds + 1
        inside = self.region.holds(children)
        return children[inside], like[parents[inside]]

    def _changed(self, points: Array) -> Array:
        """Most change in a few places. Some change in all, which leads away from a plateau."""
        rng, region, (count, width) = self.rng, self.region, points.shape
        other = self._others(count)
        places = rng.choice(
            [1, 2, 4, 0.4 * width, width], (count, 1), p=[0.3, 0.25, 0.2, 0.1, 0.15]
        )
        changes = rng.random(points.shape) * width < places
        # Half go all the way to the other value, and half from a thousandth of the way.
        shares = np.where(rng.random(points.shape) < 0.5, 1, 10 ** rng.uniform(-3, 0, points.shape))
        runs = region.space.runs[region.own]
        are_amounts = (region.cells_of(points) < runs) & (region.cells_of(other) < runs)
        with np.errstate(all="ignore"):
            near = region.snapped(points * (1 - shares) + other * shares)
        return region.completed(np.where(changes, np.where(are_amounts, near, other), points))

    def _others(self, count: int) -> Array:
        """For each place a bound or a value from anywhere, the end of a cell, or a row's value."""
        rng, region, shape = self.rng, self.region, (count, len(self.region.own))
        boxes = region.box.take(np.zeros(count, np.int64))
        anywhere = region.points(boxes, rng.uniform(-0.2, 1.2, shape))
        real = np.take_along_axis(self.rows, rng.integers(len(self.rows), size=shape), axis=0)
        other = np.choose(rng.choice(3, shape), [anywhere, self.corners(count), real])
        if self.rounds % 2:
            return np.asarray(other)
        low, high = self.ranges
        with np.errstate(all="ignore"):
            reach = _NEAR_RANGES * (high - low)
            return np.where((other < low - reach) | (other > high + reach), real, other)
