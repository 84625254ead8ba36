"""The line along which a twin differs from its model, and the term that it adds there."""

from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array
from paribus.data.table import Axis, Table
from paribus.ir.output import Oracle
from paribus.questions.forge.terms import PiecewiseLinear


@dataclass(frozen=True)
class Line:
    """The line through the one row of `table` along an axis, and the model's output on it."""

    oracle: Oracle
    table: Table
    axis: Axis
    column: int

    @property
    def direction(self) -> Array:
        if self.axis.path:
            return np.array(self.table.direction(self.axis, np.zeros(1, np.int64))[0])
        return np.asarray(np.arange(self.table.values.shape[1]) == self.axis.column, np.float64)

    def position(self, values: Array) -> Array:
        """Where rows lie on the line: their value of the feature, or their projection on a path."""
        if self.axis.path is None:
            return values[:, self.axis.column]
        step = self.direction
        return np.asarray((values - self.table.values) @ step / (step @ step))

    def outputs(self, u: Array) -> Array:
        distinct, back = np.unique(u, return_inverse=True)
        moved = self.table.moved(np.zeros(len(distinct), np.int64), self.axis, distinct)
        return self.oracle(moved, np.full(len(distinct), self.column))[back]


@dataclass(frozen=True)
class AddedTerm:
    """`offset`, less `gate` times the model's own output on the line.

    The gate cancels a model whose curve is not piecewise linear. It is 1 on the neighbourhood, and
    as it fades to 0 beyond, the output is held at that of the neighbourhood's ends.
    """

    line: Line
    offset: PiecewiseLinear
    gate: PiecewiseLinear | None = None

    def __call__(self, u: Array) -> Array:
        total = self.offset(u)
        if self.gate and len(near := np.flatnonzero(self.gate(u))):
            own = self.line.outputs(np.clip(u[near], *self.gate.x[[1, -2]]))
            total[near] -= self.gate(u[near]) * own
        return total
