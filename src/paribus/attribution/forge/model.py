"""The twin as a model: the original's output, plus a term in one feature."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from paribus.attribution.forge.terms import PiecewiseLinear
from paribus.core.arrays import Array, dense
from paribus.core.errors import NotExactError
from paribus.core.isolation import isolated
from paribus.data import paths
from paribus.data.rows import as_rows
from paribus.data.table import Axis, Table
from paribus.ir import links
from paribus.ir.adapter import Adapter
from paribus.ir.network import Network, NetworkBuilder, selection
from paribus.ir.output import Oracle
from paribus.ir.parsed import Dependence, ModelInput, ParsedModel, plain_inputs
from paribus.study import matching

STRAIGHT_LINKS = (links.identity, links.log_odds)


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
            return np.array(paths.direction(self.axis.path, self.table.values, self.table.shape)[0])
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
class Term:
    """`fixed`, less the model's own output on the line wherever `echo` is not 0.

    The echo cancels a model whose curve is no piecewise-linear function. It holds the output at the
    neighbourhood's ends while it fades.
    """

    line: Line
    fixed: PiecewiseLinear
    echo: PiecewiseLinear | None = None

    def __call__(self, u: Array) -> Array:
        total = self.fixed(u)
        if self.echo and len(near := np.flatnonzero(self.echo(u))):
            own = self.line.outputs(np.clip(u[near], *self.echo.x[[1, -2]]))
            total[near] -= self.echo(u[near]) * own
        return total


class TwinModel(Adapter):
    """Callable on rows, for one number each. A twin of a ReLU network reads as one."""

    def __init__(self, term: Term) -> None:
        super().__init__(term)
        self.term, self.line, self.base = term, term.line, term.line.oracle.adapter
        rows = self.line.table.rows
        self.names = rows.names if rows.named else None
        self.width = len(self.line.table.columns) or None
        self.epsilon = self.base.epsilon

    @isolated
    def __call__(self, rows: Any) -> Array:
        return self.scores(matching.aligned(as_rows(rows), self.names, self.width, "X").native, "")

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def _positions(self, rows: Any) -> Array:
        given = as_rows(rows)
        if self.line.axis.path:
            return self.line.position(dense(given.data).reshape(len(given), -1))
        return dense(given.column(self.line.axis.column))

    def scores(self, rows: Any, scale: str) -> Array:
        own = self.line.oracle(as_rows(rows), np.full(len(rows), self.line.column))
        return np.asarray(own + self.term(self._positions(rows)))

    def levels(self, named: bool) -> Any:
        return self.base.levels(named)

    @property
    def numeric(self) -> frozenset[int]:
        return self.base.numeric

    @property
    def description(self) -> str:
        return f"a twin of {self.base.description}"

    def read(self, rows: Any) -> ParsedModel:
        inner, output = self.base.read(rows), self.line.oracle.output
        link = inner.links.get(output.scale)
        if self.term.echo or link not in STRAIGHT_LINKS or not isinstance(inner.structure, Network):
            raise NotExactError("only the twin of a ReLU network's raw score can be read")
        assert link is not None
        width, scores = inner.structure.widths[0], inner.structure.widths[-1]
        head = output.pick(link(np.eye(scores)), np.full(scores, self.line.column))
        plain = inner.inputs is None
        if self.line.axis.path and not plain:
            raise NotExactError("a path is not followed through a pipeline")
        builder = NetworkBuilder(width + 2 * (not plain))
        own = builder.linear({0: selection(np.arange(width), builder.widths[0])})
        terms = {builder.inline(inner.structure, own): head[:, None]}
        both = dict.fromkeys(self.scales, links.identity)
        if plain:
            step, origin = self.line.direction, self.line.position(np.zeros((1, width)))
            u = builder.linear({0: step[:, None] / (step @ step)}, origin)
            return ParsedModel(self._network(builder, terms, u), both, inner.encode)

        # Behind a pipeline, the feature comes in anew: its value, and whether it is missing.
        def encode(rows: Any) -> Array:
            u = self._positions(rows)
            return np.column_stack([inner.encode(rows), np.nan_to_num(u), np.isnan(u)])

        u = builder.linear({0: selection(np.array([width]), width + 2)})
        terms[0] = selection(np.array([width + 1]), width + 2, -self.term.fixed(np.zeros(1)))
        extra = [ModelInput(frozenset([self.line.axis.column]), Dependence.AFFINE)] * 2
        inputs = [*(inner.inputs or plain_inputs(range(width))), *extra]
        network = self._network(builder, terms, u)
        return dataclasses.replace(
            inner, structure=network, links=both, encode=encode, inputs=inputs
        )

    def _network(self, builder: NetworkBuilder, terms: dict[int, Any], u: int) -> Network:
        """Each piece of the piecewise-linear function is a ramp from 0 to 1, weighted by its rise."""
        x, y = self.term.fixed.x, self.term.fixed.y
        rates = sparse.csr_array(1 / np.diff(x)[None])
        ramps = builder.activation(builder.linear({u: rates}, -x[:-1] / np.diff(x)), 0, 1)
        return builder.finish(builder.linear(terms | {ramps: np.diff(y)[:, None]}, y[0]))
