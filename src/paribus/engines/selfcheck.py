"""Comparing what was read out of a model with the model's own answers.

The check can only refute. It never makes an unknown model exact.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.core.output import Oracle, batch_size
from paribus.core.rows import Rows
from paribus.engines.curves import Batch, Curves, Form

_SPOTS = 256
_GOLDEN = (5**0.5 - 1) / 2


def _scattered(total: int, most: int) -> Array:
    """At most `most` positions below `total`, well spread and with no period."""
    if total <= most:
        return np.arange(total)
    return (np.arange(1, most + 1) * _GOLDEN % 1 * total).astype(np.int64)


class SelfCheck:
    """For one batch: every row at its own value, and some knots, from both sides of each step."""

    def __init__(self, oracle: Oracle, batch: Batch, epsilon: float) -> None:
        self.oracle, self.batch, self.epsilon = oracle, batch, epsilon
        self.spots: list[Array] = []
        self.size = float(np.abs(batch.predictions).max())
        if oracle.output.is_classifier:
            self.size = max(self.size, 1.0)

    def allowed(self, size: float) -> float:
        """Far above rounding, and far below what a misread node or weight would do."""
        return max(1e-8, min(500 * self.epsilon, 8 * max(self.epsilon, 1e-4))) * size

    def rows(self, row: Array, read: Array, size: float = 0.0) -> None:
        self._compare(read, self.batch.predictions[row], self.allowed(max(self.size, size)))

    def curves(self, curves: Curves) -> None:
        if not len(curves):
            return
        size = max(self.size, float(np.abs(curves.y[:: 1 + len(curves.y) // 4_096]).max()))
        size = max(size, 1.0) if curves.form is Form.LINES else size
        self.rows(curves.row, curves.y[curves.own], size)
        share = len(curves) / self.batch.hood.value.size
        wanted = min(_SPOTS, batch_size(self.batch.table.rows))
        points = _scattered(len(curves.x), int(np.ceil(wanted * share)))
        curve = np.searchsorted(curves.starts, points, side="right") - 1
        before = np.maximum(points - 1, curves.starts[curve])
        slack = np.full(len(points), self.allowed(size) + curves.blur * size)
        if curves.form is Form.LINES:
            # A knot is rounded on its way into the model, which matters where the curve is steep.
            after = np.minimum(points + 1, curves.starts[curve + 1] - 1)
            with np.errstate(all="ignore"):
                slopes = [
                    (curves.y[n] - curves.y[points]) / (curves.x[n] - curves.x[points])
                    for n in (before, after)
                ]
                steepest = np.nan_to_num(np.abs(slopes), posinf=1e300).max(axis=0)
                slack += 8 * self.epsilon * np.abs(curves.x[points]) * steepest
        line = [curves.row[curve], curves.axis[curve], curves.x[points], curves.y[points], slack]
        self.spots.append(np.array([*line, np.zeros(len(points))]))
        if curves.form is Form.STEPS:
            other_side = np.array([*line[:3], curves.y[before], slack, np.ones(len(points))])
            self.spots.append(other_side[:, before < points])

    def replay(self) -> None:
        if not self.spots:
            return
        row, axis, x, read, slack, just_before = np.hstack(self.spots)
        row = row.astype(np.int64)
        for at, each in enumerate(self.batch.hood.axes):
            moved = np.where(just_before, each.lattice.before(x), each.lattice.nearest(x))
            x = np.where(axis == at, moved, x)
        self._compare(read, self.oracle(self._moved(row, axis, x), self.batch.columns[row]), slack)

    def _moved(self, row: Array, axis: Array, x: Array) -> Rows:
        table, axes = self.batch.table, self.batch.hood.axes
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

    def _compare(self, read: Array, own: Array, allowed: Array | float) -> None:
        if (wrong := ~(np.abs(read - own) <= allowed)).any():
            at = int(wrong.argmax())
            raise NotExactError(
                f"the self-check failed: what was read from the model gives {read[at]:.9g} where "
                f"the model itself gives {own[at]:.9g}"
            )
