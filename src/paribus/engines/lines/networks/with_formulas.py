"""A network along a feature that moves derived columns."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.core.errors import NotExactError
from paribus.data.expression import Expression
from paribus.engines.lines.curves import Batch, Curves
from paribus.engines.lines.derived.pieces import monotone_pieces
from paribus.engines.lines.derived.route import Route
from paribus.engines.lines.networks.engine import Cells, finished, placed
from paribus.engines.lines.networks.head import OutputHead
from paribus.engines.lines.networks.lines import Knots, Lines, restrict
from paribus.engines.pullback import Pullback
from paribus.ir.network import Network
from paribus.ir.output import Output
from paribus.ir.parsed import Dependence

_POINTS = 257
"""Along a curved raw score. They serve the trend alone, since its turns are points too."""


class DerivedNetwork:
    """For a batch with this one axis. If the derived columns move in a straight line, so do the
    network's inputs. If not, the raw score of a linear model is an expression too."""

    def __init__(self, network: Network, pullback: Pullback, route: Route, output: Output) -> None:
        self.network, self.encode = network, pullback.parsed.encode
        self.head = OutputHead(pullback.parsed.links[output.scale], output)
        column = route.direct.axis.column
        if any(each.shaped(Dependence.MONOTONE, Dependence.STEPS) for each in route.mappings):
            raise NotExactError(
                "it moves a derived column, and one of the two is then curved or binned"
            )
        self.score: Expression | None = None
        if all(each.is_affine_in(column) for each in route.expressions):
            return
        if network.widths[-1] > 1 or not network.is_linear:
            raise NotExactError(
                "a column that is derived from it moves along a curve, into a network"
            )
        terms = []
        for expression, mapping in zip(
            [Expression.column(column), *route.expressions], route.mappings, strict=True
        ):
            ends, own = np.zeros((2, network.widths[0])), list(mapping.inputs)
            # Its own inputs alone, since a model's own derived columns move with the column.
            ends[:, own] = pullback.encoded(mapping, np.array([mapping.low, mapping.high]))[:, own]
            low, high = network(ends)[:, 0]
            slope = (high - low) / (mapping.high - mapping.low or 1)
            terms.append(Expression.of("*", Expression.of("fill", expression, 0), slope))
        self.score, self.expressions = (
            reduce(lambda a, b: Expression.of("+", a, b), terms),
            route.expressions,
        )

    def curves(self, batch: Batch) -> Iterator[Curves]:
        asked = np.flatnonzero(~np.isnan(batch.neighbourhoods.left[:, 0]))
        for block in blocks(len(asked), 2_048):
            cells = Cells(batch, asked[block], 0 * block)
            origins = batch.encoded(self.encode)[cells.row]
            knots = (
                self._straight(cells, origins)
                if self.score is None
                else self._curved(cells, origins)
            )
            if len(knots.t):
                yield finished(self.head, cells, knots)

    def _straight(self, cells: Cells, origins: Array) -> Knots:
        table, axis = cells.batch.table, cells.batch.neighbourhoods.axes[0]
        low, high = (
            self.encode(table.moved(cells.row, axis, end).native)
            for end in (cells.left, cells.right)
        )
        length, line = cells.right - cells.left, np.arange(len(origins))
        directions = (high - low) / np.where(length > 0, length, 1)[:, None]
        lines = Lines(
            origins, directions, line, line, cells.left - cells.value, cells.right - cells.value
        )
        return placed(restrict(self.network, lines), cells.value, cells.left, cells.right)

    def _curved(self, cells: Cells, origins: Array) -> Knots:
        """A line that reaches a pole or leaves a domain gets no knots, and is left to queries."""
        assert self.score is not None
        table, axis = cells.batch.table.take(cells.row), cells.batch.neighbourhoods.axes[0]
        pieces = monotone_pieces([self.score], table.domain, axis, cells.left, cells.right, 1e-8)
        lines, first = np.unique(pieces.row, return_index=True)
        even = np.linspace(cells.left[lines], cells.right[lines], _POINTS)
        x = np.concatenate(
            [cells.value[lines], pieces.low, pieces.high, axis.lattice.nearest(even.ravel())]
        )
        piece = np.concatenate([first, *[np.arange(len(pieces.row))] * 2, np.tile(first, _POINTS)])
        line, score = pieces.row[piece], pieces.values(self.score, piece, x)
        own = np.searchsorted(lines, line)
        raw = self.network(origins)[line] + (score - score[own])[:, None]
        sound = np.isfinite(raw[:, 0])
        for expression in self.expressions:
            missing = np.isnan(pieces.values(expression, piece, x))
            sound &= missing == missing[own]
        order = np.lexsort((x, line))
        knots = Knots(line[order], x[order], raw[order])
        new = np.append(True, (np.diff(knots.line) != 0) | (np.diff(knots.t) != 0))
        return knots.where(new[: len(order)] & ~np.isin(knots.line, line[~sound]))
