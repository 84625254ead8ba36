"""Comparing what was read out of a model with the model's own answers.

The check can only refute. It never makes an unknown model exact.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import ModelError, NotExactError
from paribus.core.isolation import muted
from paribus.data.rows import Rows
from paribus.data.table import Axis, Table
from paribus.engines.curves import Batch, Curves, Interpolation
from paribus.engines.kernel import kernel
from paribus.ir.forest import StepFunction
from paribus.ir.output import Oracle, batch_size, predict_scores
from paribus.ir.parsed import ParsedModel

_SPOTS = 192
_RARE_ROWS = 16
_GOLDEN = (5**0.5 - 1) / 2


def _allowed(epsilon: float, size: float) -> float:
    """Far above rounding, and far below what a misread node or weight would do."""
    return max(1e-8, min(500 * epsilon, 8 * max(epsilon, 1e-4))) * size


def _compare(low: Array, high: Array, own: Array, allowed: Array | float) -> None:
    if (wrong := ~((low - allowed <= own) & (own <= high + allowed))).any():
        at = int(wrong.argmax())
        read = np.clip(own.flat[at], low.flat[at], high.flat[at])
        raise NotExactError(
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
    rows, output = table.decode(_far_values(table)), oracle.output
    with muted():
        try:
            own = output.widen(
                predict_scores(oracle.adapter, rows, output.scale).astype(np.float64)
            )
        except ModelError:  # A model need not take every combination, and then refutes nothing.
            return
        read = output.widen(parsed.scores(lambda: rows.native, output.scale))
    if read.shape != own.shape:
        raise NotExactError("the self-check failed: what was read has another number of outputs")
    read = np.where(np.isnan(read), own, read)  # There the engines ask the model itself.
    _compare(read, read, own, _allowed(epsilon, max(1.0, float(np.abs(own).max()))))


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
    low, high = np.clip([axis.feature.low, axis.feature.high], *axis.holds)
    if not np.isfinite(axis.feature.high - axis.feature.low):
        return values
    drawn = low + (high - low) * rng.uniform(-0.5, 1.5, len(values))
    drawn[: len(values) // 4] = rng.choice([low, high], len(values) // 4)
    ends = axis.lattice.up(np.array([low])), axis.lattice.down(np.array([high]))
    return np.asarray(np.clip(axis.lattice.nearest(drawn), *ends))


def _rare_rows(table: Table) -> Array:
    """Marks a row for each of the rarest levels and missing values, whose paths few other rows
    take."""
    found: list[tuple[int, int]] = []
    for at, column in enumerate(table.values.T[: len(table.columns)]):
        if at in table.levels:
            _, first, counts = np.unique(column, return_index=True, return_counts=True)
            found += zip(counts.tolist(), first.tolist(), strict=True)
        elif (missing := np.isnan(column)).any():
            found.append((int(missing.sum()), int(missing.argmax())))
    marked = np.zeros(len(table), dtype=bool)
    marked[[row for _, row in sorted(found)[:_RARE_ROWS]]] = True
    return marked


class SelfCheck:
    """For one batch: every row at its own value, and the model along some of the curves.

    Those are the curves with the largest range, rise and fall, and those of rare rows, at their
    ends and extremes; and any others at scattered places, on both sides of a step and between two.
    """

    def __init__(self, oracle: Oracle, batch: Batch, epsilon: float) -> None:
        self.oracle, self.batch, self.epsilon = oracle, batch, epsilon
        self.rare = _rare_rows(batch.table)
        self.wanted = min(_SPOTS, max(2, batch_size(batch.table.rows) // 3))
        self.spots: list[Array] = []
        self.size = float(np.abs(batch.predictions).max())
        if oracle.output.is_classifier:
            self.size = max(self.size, 1.0)

    def curves(self, curves: Curves) -> None:
        if not len(curves):
            return
        size = max(self.size, float(np.abs(curves.y[:: 1 + len(curves.y) // 4_096]).max()))
        size = max(size, 1.0) if curves.form is not Interpolation.STEPS else size
        own, allowed = curves.y[curves.own], _allowed(self.epsilon, size)
        _compare(own, own, self.batch.predictions[curves.row], allowed)
        count = int(np.ceil(self.wanted * len(curves) / self.batch.neighbourhoods.value.size))
        rare = self.rare[curves.row]
        points = _points(curves.starts, curves.y, curves.statistics(), rare, count)
        curve = np.searchsorted(curves.starts, points, side="right") - 1
        around = [np.maximum(points - 1, curves.starts[curve]), points]
        around.append(np.minimum(points + 1, curves.starts[curve + 1] - 1))
        x, y = curves.x[around], curves.y[around]
        x[2] = np.where(around[2] > points, x[2], curves.right[curve])
        same = np.tile(
            [[curves.form is Interpolation.STEPS], [allowed + curves.blur * size]], len(points)
        )
        if curves.slack is not None:
            same[1] += curves.slack[points]
        self.spots.append(np.vstack([curves.row[curve], curves.axis[curve], x, y, same]))

    def replay(self) -> None:
        """Each point; the float before it, if a step ends there; and a value before the next."""
        if not self.spots:
            return
        row, axis, x0, x1, x2, y0, y1, y2, steps, slack = np.hstack(self.spots)
        with np.errstate(all="ignore"):
            # A knot is rounded on its way into the model, which matters where the curve is steep.
            slopes = np.abs([(y1 - y0) / (x1 - x0), (y2 - y1) / (x2 - x1)])
            steepest = np.nan_to_num(slopes, posinf=1e300).max(axis=0) * (1 - steps)
            slack = slack + 8 * self.epsilon * np.maximum(np.abs(x1), np.abs(x2)) * steepest
        inside = x1 + (x2 - x1) * ((np.arange(1, len(row) + 1) * _GOLDEN) % 1)
        x = np.array([x1, x1, inside])
        for at, each in enumerate(self.batch.neighbourhoods.axes):
            on, lattice = axis == at, each.lattice
            x[:, on] = lattice.nearest(x[:, on])
            x[1, on] = lattice.before(x[1, on])
        y2 = np.where(steps, y1, y2)
        low, high = (np.array([y1, y0, pick(y1, y2)]) for pick in (np.minimum, np.maximum))
        kept = np.array([x1 == x1, (steps > 0) & (x0 < x1), (x1 < x[2]) & (x[2] < x2)])
        row, axis, slack = (np.tile(each, (3, 1))[kept] for each in (row, axis, slack))
        row = row.astype(np.int64)
        own = self.oracle(self._moved(row, axis, x[kept]), self.batch.columns[row])
        _compare(low[kept], high[kept], own, slack)

    def _moved(self, row: Array, axis: Array, x: Array) -> Rows:
        table, axes = self.batch.table, self.batch.neighbourhoods.axes
        if not any(each.path for each in axes):
            changes = {
                each.column: np.where(axis == at, x, table.values[row, each.column])
                for at, each in enumerate(axes)
            }
            return table.rows.take(row).replace(changes)
        values = table.values[row]
        for at, each in enumerate(axes):
            if (chosen := axis == at).any():
                values[chosen] = table.moved(row[chosen], each, x[chosen]).data.reshape(
                    chosen.sum(), -1
                )
        return table.decode(values)


@kernel
def _points(starts: Array, y: Array, statistics: Array, rare: Array, count: int) -> Array:
    """`count` scattered points, which may repeat, and those that the chosen curves rest on."""
    points = [int(at * _GOLDEN % 1 * len(y)) for at in range(1, count + 1)]
    for curve in np.flatnonzero(rare)[:count]:
        first, end = starts[curve], starts[curve + 1]
        points.extend([first + y[first:end].argmin(), first + y[first:end].argmax(), end - 1])
    for sign, column in ((1.0, 2), (-1.0, 3)):
        # The curve that reaches furthest, and the two points of the largest rise or fall.
        curve = (sign * statistics[:, 1 if sign > 0 else 0]).argmax()
        points.append(starts[curve] + (sign * y[starts[curve] : starts[curve + 1]]).argmax())
        curve = statistics[:, column].argmax()
        least = a = b = starts[curve]
        for at in range(starts[curve], starts[curve + 1]):
            least = at if sign * y[at] < sign * y[least] else least
            if sign * (y[at] - y[least]) > sign * (y[b] - y[a]):
                a, b = least, at
        points.extend([a, b])
    return np.array(points)
