"""What every engine takes and gives: a batch of neighbourhoods, and the output's curve on each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Protocol

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, starts_of
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.data.rows import Rows
from paribus.data.table import Table
from paribus.engines.kernel import inner_kernel, ix, kernel

STATISTICS = ("lowest", "highest", "rise", "fall", "trend")
Extremes = tuple[float, float, float, float]


class Interpolation(Enum):
    """What the output does between two neighbouring points of a curve."""

    STEPS = auto()
    """It keeps the first one's value."""
    LINES = auto()
    """It moves from one value to the other without turning."""
    BOUNDED = auto()
    """On its way from one value to the other, it goes back by no more than the `slack`."""
    POINTS = auto()
    """Nobody asked."""
    LEVELS = auto()
    """There is no between: the points have no order."""


@dataclass(frozen=True)
class Batch:
    """Rows, their neighbourhoods, and for each row the output's column and its value."""

    table: Table
    neighbourhoods: Neighbourhoods
    columns: Array
    predictions: Array
    _encoded: dict[object, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns)

    def encoded(self, encode: Callable[[TableLike], Array]) -> Array:
        """A structure's inputs for these rows, computed once for all the axes."""
        if encode not in self._encoded:
            self._encoded[encode] = encode(self.table.rows.native)
        return self._encoded[encode]

    def along(self, axes: Sequence[int]) -> "Batch":
        return replace(self, neighbourhoods=self.neighbourhoods.take(slice(None), axes))

    def take(self, rows: Array | slice) -> "Batch":
        parts = self.table.take(rows), self.neighbourhoods.take(rows)
        return Batch(*parts, self.columns[rows], self.predictions[rows])

    def moved(self, row: Array, axis: Array, x: Array) -> Rows:
        """Each row along an axis of its own."""
        table = self.table
        axes = {at: self.neighbourhoods.axes[at] for at in np.unique(axis).tolist()}
        if not any(each.path for each in axes.values()):
            changes = {
                each.column: table.cells(
                    each.column, np.where(axis == at, x, table.values[row, each.column])
                )
                for at, each in axes.items()
            }
            return table.rows.take(row).replace(changes)
        values = table.values[row]
        for at, each in axes.items():
            chosen = axis == at
            values[chosen] = table.moved(row[chosen], each, x[chosen]).data.reshape(
                chosen.sum(), -1
            )
        return table.decode(values)


@dataclass(frozen=True)
class Curves:
    """Curve i belongs to `row[i]` and `axis[i]` of the batch, and has the points `starts[i]` up to
    `starts[i + 1]`. They ascend from the neighbourhood's left end. All but steps hold the row's
    own value and the right end as points. `exact` is False where more could hide between them.
    Where `x` comes from a table, the model's output there may be off by `blur` times its size.
    If the model was `asked` at each point, `y` holds its own answers, rounding and all. If it
    `has_fringes`, steps end where a score passes a cut-off, which is known only up to its rounding.
    """

    batch: Batch
    row: Array
    axis: Array
    starts: Array
    x: Array
    y: Array
    form: Interpolation
    exact: Array | bool = True
    trend: Array | None = None
    blur: float = 0.0
    slack: Array | None = None
    asked: bool = False
    has_fringes: bool = False

    def __len__(self) -> int:
        return len(self.row)

    @cached_property
    def cell(self) -> Array:
        """Each curve's place in a flattened array of shape (rows, axes)."""
        return np.asarray(self.row * len(self.batch.neighbourhoods.axes) + self.axis)

    @cached_property
    def value(self) -> Array:
        return np.asarray(self.batch.neighbourhoods.value[self.row, self.axis])

    @cached_property
    def right(self) -> Array:
        return np.asarray(self.batch.neighbourhoods.right[self.row, self.axis])

    @cached_property
    def owner(self) -> Array:
        """The curve of each point."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @cached_property
    def own(self) -> Array:
        """The point of each curve that stands for the unchanged row."""
        if self.form is Interpolation.LEVELS:
            return self.starts[:-1]
        return self.located(np.arange(len(self)), self.value)

    def located(self, curves: Array, x: Array) -> Array:
        """The last point of each of these curves that is not beyond its `x`."""
        return _locate(self.starts, self.x, curves, x)

    def by_axis(self) -> Iterator["Curves"]:
        """Their points alone, without a trend or bounds."""
        for at in np.unique(self.axis):
            own = np.flatnonzero(self.axis == at)
            starts, points = starts_of(np.diff(self.starts)[own]), self.axis[self.owner] == at
            arrays = self.row[own], self.axis[own], starts, self.x[points], self.y[points]
            yield Curves(self.batch, *arrays, self.form, self.form is not Interpolation.BOUNDED)

    @cached_property
    def whole(self) -> Array:
        """Whether each curve's axis takes whole numbers only."""
        axes = self.batch.neighbourhoods.axes
        return np.asarray(np.array([axis.lattice.integer for axis in axes])[self.axis])

    def first_values(self, points: Array) -> Array:
        return np.asarray(self.x[points])

    def last_values(self, points: Array) -> Array:
        """The last value at which the output is that of each point: for a step, its far end."""
        if self.form is not Interpolation.STEPS:
            return self.first_values(points)
        curve = np.searchsorted(self.starts, points, "right") - 1
        ends, axes = self.x[np.minimum(points + 1, len(self.x) - 1)], self.axis[curve]
        for at in np.unique(axes):
            ends[axes == at] = self.batch.neighbourhoods.axes[at].lattice.before(ends[axes == at])
        return np.where(points + 1 == self.starts[curve + 1], self.right[curve], ends)

    def step_ends(self) -> Array:
        return self.last_values(np.arange(len(self.x)))

    def error_bound(self) -> Array:
        """How far a true extreme, rise or fall can exceed what the points show. Never 0."""
        assert self.slack is not None
        slack = np.maximum(self.slack, 2.0**-53 * np.abs(self.y) + 1e-100)
        return np.asarray(2 * np.maximum.reduceat(slack, self.starts[:-1]))

    def within(self, batch: Batch, axes: Array) -> "Curves":
        """The same curves, for a batch in which their axes stand at the places `axes`."""
        placed = replace(self, batch=batch, axis=axes[self.axis])
        known = {"value", "own", "_statistics"} & set(vars(self))
        vars(placed).update({name: vars(self)[name] for name in known})
        return placed

    def among(self, batch: Batch, rows: Array) -> "Curves":
        """The same curves, for a batch in which their rows stand at the places `rows`."""
        placed = replace(self, batch=batch, row=rows[self.row])
        vars(placed).update({name: vars(self)[name] for name in {"own"} & set(vars(self))})
        return placed

    def ranked(self) -> "Curves":
        """The curves of levels that have an order, in that order. Others have no place in it."""
        axis = self.batch.neighbourhoods.axes[self.axis[0]]
        assert axis.feature.ranks is not None
        rank = np.append(axis.feature.ranks, -1)[
            np.fmin(self.x, len(axis.feature.ranks)).astype(int)
        ]
        order = np.lexsort((rank, self.owner))
        order = order[rank[order] >= 0]
        starts = starts_of(np.bincount(self.owner[order], minlength=len(self)))
        return replace(
            self, starts=starts, x=self.x[order], y=self.y[order], form=Interpolation.POINTS
        )

    def statistics(self) -> Array:
        """One line of `STATISTICS` per curve. It is shared, so it must not be changed."""
        return self._statistics

    @cached_property
    def _statistics(self) -> Array:
        points = self.starts, self.x, self.y, self.own, self.value
        if self.form is Interpolation.STEPS:
            statistics = _of_steps(*points, self.right, self.whole).T
        elif self.trend is not None or self.form is Interpolation.LEVELS:
            statistics = _extremes(self.starts, self.y).T
        else:
            statistics = _of_lines(*points, self.right, self.whole).T
        if self.trend is not None:
            statistics[:, 4] = self.trend
        if self.form is Interpolation.LEVELS:
            statistics[:, 2:] = np.nan
        return statistics


class Engine(Protocol):
    def curves(self, batch: Batch) -> Iterator[Curves]:
        """The curves that it can give, a bounded number at a time."""


class Summary(Protocol):
    def __call__(self, batch: Batch, statistics: Array, places: Array) -> Array:
        """Write the `anchored_statistics` of each cell that moves, without making its curve.

        `statistics` has a line for each, with the cells of a wider batch, in which this one's axes
        stand at `places`. Returns the output that was read for each unchanged row.
        """


def anchored_statistics(curves: Curves) -> Array:
    """The statistics, with the extremes moved by the rounding between curve and prediction."""
    statistics = curves.statistics().copy(order="F")
    at_value, prediction = curves.y[curves.own], curves.batch.predictions[curves.row]
    for extreme in statistics.T[:2]:
        extreme[:] = prediction + (extreme - at_value)
    return statistics


@kernel
def _locate(starts: Array, x: Array, curves: Array, values: Array) -> Array:
    points = np.empty(len(values), np.int64)
    for at in range(len(values)):
        point = starts[curves[at]] - 1
        for other in range(ix(point + 1), ix(starts[curves[at] + 1])):
            point += x[other] <= values[at]
        points[at] = point
    return points


@kernel
def side_means(above: float, below: float, value: float, left: float, right: float) -> float:
    """The trend, from the sums over each side of the output's excess over the prediction."""
    upper = above / (right - value) if right > value else 0.0
    return upper - (below / (value - left) if value > left else 0.0)


@inner_kernel
def _widened(seen: Extremes, y: float) -> Extremes:
    """With one more point. The rise is the largest step up from the lowest point so far."""
    lowest, highest, rise, fall = seen
    return min(lowest, y), max(highest, y), max(rise, y - lowest), max(fall, highest - y)


@kernel
def _extremes(starts: Array, y: Array) -> Array:
    """All statistics but the trend, one line for each."""
    statistics = np.empty((5, len(starts) - 1))
    for curve in range(len(starts) - 1):
        seen = y[starts[curve]], y[starts[curve]], 0.0, 0.0
        for at in range(ix(starts[curve]), ix(starts[curve + 1])):
            seen = _widened(seen, y[at])
        for k in range(4):
            statistics[k, curve] = seen[k]
    return statistics


@kernel
def _of_steps(
    starts: Array, x: Array, y: Array, own: Array, value: Array, right: Array, whole: Array
) -> Array:
    """Sums over integers are areas too, if each integer k stands for [k, k + 1)."""
    statistics = np.empty((5, len(own)))
    for curve in range(len(own)):
        first, middle, last = ix(starts[curve]), ix(own[curve]), ix(starts[curve + 1] - 1)
        centre, above, below = y[middle], 0.0, 0.0
        seen = y[first], y[first], 0.0, 0.0
        for at in range(first, last):
            seen = _widened(seen, y[at])
            area = (y[at] - centre) * (x[at + ix(1)] - x[at])
            before = area * (at < middle)
            below, above = below + before, above + (area - before)
        seen = _widened(seen, y[last])
        above += (y[last] - centre) * (right[curve] + whole[curve] - x[last])
        for k in range(4):
            statistics[k, curve] = seen[k]
        statistics[4, curve] = side_means(above, below, value[curve], x[first], right[curve])
    return statistics


@kernel
def _of_lines(
    starts: Array, x: Array, y: Array, own: Array, value: Array, right: Array, whole: Array
) -> Array:
    """Between asked points the output is taken to be straight."""
    statistics = _extremes(starts, y)
    for curve in range(len(own)):
        first, centre, above, below = starts[curve], y[own[curve]], 0.0, 0.0
        for at in range(first, starts[curve + 1] - 1):
            slope = (y[at + 1] - y[at]) * whole[curve] / 2
            area = ((y[at] + y[at + 1]) / 2 - centre) * (x[at + 1] - x[at])
            if at >= own[curve]:
                above += area + slope
            else:
                below += area - slope
        statistics[4, curve] = side_means(above, below, value[curve], x[first], right[curve])
    return statistics
