"""Comparing what was read out of a model with the model's own answers.

The check can only refute. It never makes an unknown model exact.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paribus.core import draws
from paribus.core.arrays import Array
from paribus.core.errors import ModelError, RefutedError
from paribus.core.isolation import muted
from paribus.data.domain import Axis
from paribus.data.rows import Rows
from paribus.data.table import Table
from paribus.engines.kernel import inner_kernel, ix, kernel
from paribus.engines.lines.curves import Batch, Curves, Interpolation, anchored_statistics
from paribus.engines.lines.trees.ranking import rank_of
from paribus.ir.forest import StepFunction
from paribus.ir.output import Oracle, batch_size, predict_scores
from paribus.ir.parsed import ParsedModel

_SPOTS = 192
"""Scattered places for each task, up to `_TASKS` tasks. All spots then cost about as much as asking
a thousand rows for each task, which has 8,192."""
_TASKS = 6
_RARE_ROWS = 64
"""Enough for a row of each rare level in an ordinary table, at a fixed cost."""
_SUPPLIED_ROWS = 10_000
"""An equivalent that differs on one row in a thousand is then missed one time in 20,000."""
_SCATTERED, _RARE, _LINE, _LEVEL, _EXTREME = range(5)
"""The kinds of spot. Each end of each statistic has a kind of its own, from `_EXTREME` on."""
_PLACES_ON_A_LINE = 4
_GOLDEN = (5**0.5 - 1) / 2
"""Its multiples spread evenly between 0 and 1, however many are taken."""


class Spots(NamedTuple):
    """Places on curves at which to ask the model. The last axis of each array is the spots.

    `x` and `y` hold a curve's point before, the point itself and the point after. `between` is a
    value from the point on to the next. Of an axis's spots of one extreme `kind`, only that with
    the highest `merit` is asked. The model may be off by `slack`.
    """

    row: Array
    axis: Array
    kind: Array
    merit: Array
    x: Array
    y: Array
    between: Array
    is_step: Array
    slack: Array


class Forecasts(NamedTuple):
    """By the curves, with `row` moved to `x` on `axis`, the output is from `low` to `high`."""

    row: Array
    axis: Array
    x: Array
    low: Array
    high: Array


def allowed_gap(epsilon: float, size: float) -> float:
    """Far above rounding, and far below what a misread node or weight would do."""
    return max(1e-8, min(500 * epsilon, 8 * max(epsilon, 1e-4))) * size


def _compare(low: Array, high: Array, own: Array, allowed: Array | float) -> None:
    if (wrong := ~((low - allowed <= own) & (own <= high + allowed))).any():
        at = int(wrong.argmax())
        read = np.clip(own.flat[at], low.flat[at], high.flat[at])
        raise RefutedError(
            f"the self-check failed: what was read from the model gives {read:.9g} where "
            f"the model itself gives {own.flat[at]:.9g}"
        )


def check_far_from_the_rows(
    parsed: ParsedModel, oracle: Oracle, table: Table, epsilon: float
) -> None:
    """On made-up rows, whose cells are bounds, missing values, any level or any other row's
    value."""
    if any(isinstance(leaf.structure, StepFunction) for leaf in parsed.leaves):
        return
    _check_on(table.decode(_far_values(table)), parsed, oracle, epsilon)


def check_supplied(parsed: ParsedModel, oracle: Oracle, reference: Table, epsilon: float) -> None:
    """An equivalent may differ from its model anywhere, so it is held to far more rows: those
    behind the schema, and those again with one cell in each from anywhere."""
    if any(isinstance(leaf.structure, StepFunction) for leaf in parsed.leaves):
        return
    count = min(_SUPPLIED_ROWS, batch_size(reference.rows))
    values = reference.values[draws.sample(len(reference), count, 0)]
    _check_on(reference.decode(values), parsed, oracle, epsilon)
    if not reference.columns:
        return
    rng = np.random.default_rng(1)
    values = values[rng.integers(len(values), size=count)]
    moved = rng.integers(len(reference.axes), size=count)
    for axis in (each for each in reference.axes if each.feature.numeric):
        low, high = axis.ends
        own = np.flatnonzero(moved == axis.column)
        if np.isfinite(axis.bounds).all():
            drawn = axis.lattice.nearest(rng.uniform(low, high, len(own)))
            values[own, axis.column] = np.clip(drawn, low, high)
    _check_on(reference.decode(values), parsed, oracle, epsilon)


def _check_on(rows: Rows, parsed: ParsedModel, oracle: Oracle, epsilon: float) -> None:
    output = oracle.output
    with muted():
        try:
            own = output.widen(
                predict_scores(oracle.adapter, rows, output.scale).astype(np.float64)
            )
        except ModelError:  # A model need not take every combination, and then refutes nothing.
            return
        read = output.widen(parsed.scores(lambda: rows.native, output.scale))
    if read.shape != own.shape:
        raise RefutedError("the self-check failed: what was read has another number of outputs")
    read = np.where(np.isnan(read), own, read)  # There the engines ask the model itself.
    _compare(read, read, own, allowed_gap(epsilon, max(1.0, float(np.abs(own).max()))))


def _far_values(table: Table) -> Array:
    rng = np.random.default_rng(0)
    count = max(2, min(table.kind.budget.check_rows, 100_000 // len(table.axes)))
    shape = count, table.values.shape[1]
    values = np.take_along_axis(table.values, rng.integers(len(table), size=shape), axis=0)
    if not table.columns:
        return rng.permuted(values, axis=1)
    for column, axis in zip(values.T, table.axes, strict=True):
        way, seen = rng.integers(8, size=count), table.values[:, axis.column]
        if axis.feature.numeric:
            way[: count // 4] = 0
            column[way < 3] = _anywhere(axis, column, rng)[way < 3]
        elif axis.feature.levels:
            column[way < 6] = rng.integers(len(axis.feature.levels), size=count)[way < 6]
        if np.isnan(seen).any():
            column[way >= 6] = np.nan
    return values


def _anywhere(axis: Axis, values: Array, rng: np.random.Generator) -> Array:
    """Within the bounds, and often at one. The first rows are corners."""
    low, high = axis.ends
    if np.isinf(axis.bounds).any():
        return values
    drawn = low + (high - low) * rng.uniform(-0.5, 1.5, len(values))
    drawn[: len(values) // 4] = rng.choice([low, high], len(values) // 4)
    return np.asarray(np.clip(axis.lattice.nearest(drawn), low, high))


def rare_rows(table: Table) -> Array:
    """Marks a row for each of the rarest levels and missing values, whose paths few other rows
    take."""
    found: list[tuple[int, int]] = []
    for at, column in enumerate(table.values.T[: len(table.columns)]):
        if at in table.levels:
            codes = np.nan_to_num(column + 1).astype(np.int64)
            counts = np.bincount(codes)
            first = np.empty_like(counts)
            first[codes[::-1]] = np.arange(len(codes))[::-1]
            found += zip(counts[counts > 0].tolist(), first[counts > 0].tolist(), strict=True)
        elif (missing := np.isnan(column)).any():
            found.append((int(missing.sum()), int(missing.argmax())))
    marked = np.zeros(len(table), dtype=bool)
    marked[[row for _, row in sorted(found)[:_RARE_ROWS]]] = True
    return marked


@dataclass(frozen=True)
class SelfCheck:
    """Every row at its own value, and the model along a number of curves that has a limit.

    Those are each axis's curves with the largest range, rise and fall, and those of rare rows, at
    their ends and extremes; and any others at scattered places, on both sides of a step and between
    two. A reader that overlooks a step leaves no corner to test, so some `lines` are also asked at
    places that owe nothing to the reading. Tasks note such `spots`. `scattered` and `lines` count
    those for all `cells` together.
    """

    oracle: Oracle
    epsilon: float
    size: float
    scattered: int
    lines: int
    cells: int

    @classmethod
    def of(
        cls, oracle: Oracle, batch: Batch, wanted: Array, epsilon: float, care: int
    ) -> "SelfCheck":
        """With a `care` of 1, the lines cost about a third of what the scattered places do."""
        size = max(float(np.abs(batch.predictions).max()), float(oracle.output.is_classifier))
        tasks = min(_TASKS, -(-len(batch) // batch.table.kind.budget.task_rows))
        scattered = tasks * min(_SPOTS, max(2, batch_size(batch.table.rows) // 3))
        lines = scattered * care // _PLACES_ON_A_LINE
        return cls(oracle, epsilon, size, scattered, lines, max(1, int(np.count_nonzero(wanted))))

    def own(self, read: Array, predictions: Array) -> None:
        """For unchanged rows."""
        _compare(read, read, predictions, allowed_gap(self.epsilon, self.size))

    def cells_of(self, statistics: Array, asked: Array, rare: Array) -> Array:
        """Marks the cells whose curves the spots would lie on, given the statistics of all."""
        marked = np.zeros_like(asked)
        marked[rare] = True
        rows = _leaders(statistics, asked)
        marked[rows, np.arange(asked.shape[1])] = True
        count = min(asked.size, self.scattered * asked.size // self.cells)
        marked.flat[draws.sample(asked.size, count, 0)] = True
        return np.asarray(marked & asked)

    def agree(self, curves: Curves, statistics: Array) -> None:
        """The curves must have the statistics that were found without them."""
        own = anchored_statistics(curves)
        allowed = 1e-9 * np.maximum(np.abs(own).max(axis=1, keepdims=True), self.size)
        _compare(statistics, statistics, own, allowed)

    def every_level(self, curves: Curves) -> Spots:
        x, y, ones = np.tile(curves.x, (3, 1)), np.tile(curves.y, (3, 1)), np.ones(len(curves.x))
        slack = ones * allowed_gap(self.epsilon, max(self.size, float(np.abs(y).max())))
        row, axis = curves.row[curves.owner], curves.axis[curves.owner]
        return Spots(row, axis, np.full(len(row), _LEVEL), ones, x, y, curves.x, ones > 0, slack)

    def spots(self, curves: Curves, rare: Array) -> Spots:
        is_step = curves.form in (Interpolation.STEPS, Interpolation.LEVELS)
        # A thousand outputs tell the size well enough.
        size = max(self.size, float(np.abs(curves.y[:: 1 + len(curves.y) // 1_024]).max()))
        size = size if is_step else max(size, 1.0)
        own, allowed = curves.y[curves.own], allowed_gap(self.epsilon, size)
        _compare(own, own, curves.batch.predictions[curves.row], allowed)
        scattered = (self._spread(curves, self.scattered) * len(curves.y)).astype(np.int64)
        of_rare_rows, (lines, places) = np.flatnonzero(rare[curves.row]), self._on_lines(curves)
        curve, points, kind, merit = _points(
            curves.starts, curves.x, curves.y, curves.axis, curves.statistics().T,
            of_rare_rows, scattered, np.searchsorted(curves.starts, scattered, "right") - 1,
            lines, places
        )  # fmt: skip
        around = np.array([points, points, points])
        if curves.form is not Interpolation.LEVELS:
            around[0] = np.maximum(points - 1, curves.starts[curve])
            around[2] = np.minimum(points + 1, curves.starts[curve + 1] - 1)
        x, y = curves.x[around], curves.y[around]
        x[2] = np.where(around[2] > points, x[2], np.fmax(x[1], curves.right[curve]))
        share = (points + curves.cell[curve] + 1) * _GOLDEN % 1
        between = x[1] * (1 - share) + x[2] * share
        between[kind == _LINE] = places
        if curves.has_fringes:  # On floats, the very ends of such steps may go either way.
            axes = curves.batch.neighbourhoods.axes
            is_fine = ~np.array([each.lattice.discrete for each in axes])[curves.axis[curve]]
            x[:2, is_fine] = between[is_fine]
        slack = np.full(len(points), allowed + curves.blur * size)
        if curves.slack is not None:
            slack += curves.slack[points]
        row, axis = curves.row[curve], curves.axis[curve]
        return Spots(row, axis, kind, merit, x, y, between, np.full(len(row), is_step), slack)

    def _spread(self, curves: Curves, total: int) -> Array:
        """These curves' share of so many numbers from 0 to 1.

        The rows may come in order of their values, so each call scatters in its own way.
        """
        count = -(-total * len(curves) // self.cells)
        return np.asarray((np.arange(1, count + 1) + curves.cell[0]) * _GOLDEN % 1)

    def _on_lines(self, curves: Curves) -> tuple[Array, Array]:
        """Some curves, each at both ends, anywhere between, and at the value of another row."""
        share = self._spread(curves, min(self.lines, self.cells))
        if curves.form is Interpolation.LEVELS or not len(share):
            return np.empty(0, np.int64), np.empty(0)
        curve = ((np.arange(len(share)) + share[0]) * len(curves) / len(share)).astype(np.int64)
        left, right = curves.x[curves.starts[curve]], curves.right[curve]
        values = curves.batch.neighbourhoods.value
        other = values[(share * len(values)).astype(np.int64), curves.axis[curve]]
        places = (
            left,
            right,
            left * (1 - share) + right * share,
            np.fmin(np.fmax(other, left), right),
        )
        return np.tile(curve, _PLACES_ON_A_LINE), np.concatenate(places)

    def _thinned(self, spots: Spots) -> Spots:
        axis, kind, kept = spots.axis, spots.kind, [np.flatnonzero(spots.kind == _LEVEL)]
        for each, count in (
            (_SCATTERED, self.scattered),
            (_RARE, self.scattered),
            (_LINE, self.lines * _PLACES_ON_A_LINE),
        ):
            own = np.flatnonzero(kind == each)
            kept.append(own[draws.sample(len(own), 2 * count, 0)])
        order = np.lexsort((-spots.merit, kind, axis))
        order = order[kind[order] >= _EXTREME]
        best = (np.diff(axis[order], prepend=-1) != 0) | (np.diff(kind[order], prepend=-1) != 0)
        chosen = np.concatenate([*kept, order[best]])
        return Spots(*(each[..., chosen] for each in spots))

    def forecasts(self, batch: Batch, noted: list[Spots]) -> Forecasts:
        """At each spot's point; at the float before it, if a step ends there; and between."""
        spots = self._thinned(Spots(*map(np.hstack, zip(*noted, strict=True))))
        (x0, x1, x2), (y0, y1, y2) = spots.x, spots.y
        with np.errstate(all="ignore"):
            # A knot is rounded on its way into the model, which matters where the curve is steep.
            slopes = np.abs([(y1 - y0) / (x1 - x0), (y2 - y1) / (x2 - x1)])
            steepest = np.nan_to_num(slopes, posinf=1e300).max(axis=0)
            rounding = 8 * self.epsilon * np.maximum(np.abs(x1), np.abs(x2)) * steepest
        slack = spots.slack + np.where(spots.is_step, 0, rounding)
        x, exists = np.array([x1, x1, spots.between]), np.ones((3, len(x1)), dtype=bool)
        domain, unlisted = batch.table.domain, batch.neighbourhoods.unlisted()
        for at in np.unique(spots.axis):
            on, lattice = spots.axis == at, unlisted.axes[at].lattice
            point, axis = lattice.nearest(x1[on]), batch.neighbourhoods.axes[at]
            x[:, on] = point, lattice.before(point), lattice.down(x[2, on])
            if axis.lattice.listed:
                x[:, on] = axis.lattice.up(point), *axis.lattice.down(x[1:, on])
                exists[0, on] = (x[0, on] < x2[on]) | (x[0, on] == point)
                exists[1, on] = x[1, on] >= x0[on]
            if axis.ordered:
                exists[:, on] &= [domain.allows(spots.row[on], {axis.column: e}) for e in x[:, on]]
        y2 = np.where(spots.is_step, y1, y2)
        low, high = (np.array([y1, y0, pick(y1, y2)]) for pick in (np.minimum, np.maximum))
        if self.oracle.output.lead and len(self.oracle.output.classes) > 2:
            # Between two knots, one class's lead in a softmax keeps its sign, but may well turn.
            is_inside = ~spots.is_step & (x != x1)
            low = np.where(is_inside, np.where(low > 0, 0.0, -np.inf), low)
            high = np.where(is_inside, np.where(high < 0, 0.0, np.inf), high)
        is_corner = spots.kind != _LINE
        is_between = np.where(is_corner, (x1 < x[2]) & (x[2] < x2), x1 <= x[2])
        kept = exists & np.array(
            [
                is_corner & (~np.isnan(x1) | (spots.kind == _LEVEL)),
                is_corner & spots.is_step & (x0 < x1),
                is_between,
            ]
        )
        spot = np.nonzero(kept)[1]
        return Forecasts(
            spots.row[spot], spots.axis[spot], x[kept], (low - slack)[kept], (high + slack)[kept]
        )


@kernel
def _points(
    starts: Array,
    x: Array,
    y: Array,
    axis: Array,
    statistics: Array,
    rare: Array,
    scattered: Array,
    scattered_curves: Array,
    lines: Array,
    places: Array,
) -> tuple[Array, Array, Array, Array]:
    """The curve, point, kind and merit of the scattered points, which may repeat; of the last
    points up to the `places` on `lines`; and of those that the chosen curves rest on."""
    axes = 1
    for each in axis:
        axes = max(axes, each + 1)
    size = len(scattered) + len(lines) + 3 * len(rare) + 6 * axes
    spots, merits, used = np.empty((3, size), np.int64), np.zeros(size), 0
    for at in range(len(scattered)):
        used = _note(spots, used, scattered_curves[at], scattered[at], _SCATTERED)
    for at, curve in enumerate(lines):
        before = rank_of(x, starts[curve] + 1, starts[curve + 1], places[at])
        used = _note(spots, used, curve, starts[curve] + before, _LINE)
    for curve in rare:
        for sign in (-1.0, 1.0):
            point = _furthest(y, starts[curve], starts[curve + 1], sign, False)[1]
            used = _note(spots, used, curve, point, _RARE)
        used = _note(spots, used, curve, starts[curve + 1] - 1, _RARE)
    best, merit = np.empty(axes, np.int64), np.empty(axes)
    for line in range(4):  # The lowest output, the highest, the rise and the fall.
        sign, kind, is_pair = 1.0 if line in (1, 2) else -1.0, _EXTREME + 2 * line, line >= 2
        best[:], merit[:] = -1, -np.inf
        for curve in range(len(axis)):
            own = statistics[line, curve] * (1.0 if is_pair else sign)
            if own > merit[ix(axis[curve])]:
                best[axis[curve]], merit[axis[curve]] = curve, own
        for at, curve in enumerate(best):
            if curve >= 0:
                a, b = _furthest(y, starts[curve], starts[curve + 1], sign, is_pair)
                merits[used], used = merit[at], _note(spots, used, curve, b, kind)
                if is_pair:
                    merits[used], used = merit[at], _note(spots, used, curve, a, kind + 1)
    return spots[0, :used], spots[1, :used], spots[2, :used], merits[:used]


@inner_kernel
def _note(spots: Array, used: int, curve: int | np.int64, point: int, kind: int) -> int:
    spots[0, used], spots[1, used], spots[2, used] = curve, point, kind
    return used + 1


@kernel
def _leaders(statistics: Array, asked: Array) -> Array:
    """For each axis, the rows with the lowest and highest output and the largest rise and fall."""
    rows, best = np.zeros((4, asked.shape[1]), np.int64), np.full((4, asked.shape[1]), -np.inf)
    for line in range(4):
        sign = 1.0 if line else -1.0
        for row in range(len(asked)):
            for axis in range(asked.shape[1]):
                if sign * statistics[line, row, axis] > best[line, axis]:
                    rows[line, axis], best[line, axis] = row, sign * statistics[line, row, axis]
    return rows


@inner_kernel
def _furthest(y: Array, first: int, end: int, sign: float, is_rise: bool) -> tuple[int, int]:
    """Of `sign * y`: the two points of the largest rise, or else the highest point."""
    least = a = b = first
    for at in range(first, end):
        least = at if is_rise and sign * y[at] < sign * y[least] else least
        if sign * (y[at] - y[least]) > sign * (y[b] - y[a]):
            a, b = least, at
    return a, b
