"""All the ways in which one feature reaches a model: itself, and through derived columns."""

from dataclasses import dataclass

import numpy as np

from paribus.core.errors import NotExactError
from paribus.data.domain import Axis
from paribus.data.expression import Expression
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.data.table import Table
from paribus.engines.lines.derived.pieces import monotone_pieces
from paribus.engines.pullback import ColumnMapping, Pullback


@dataclass(frozen=True)
class Route:
    direct: ColumnMapping
    derived: list[tuple[Expression, ColumnMapping]]

    @property
    def mappings(self) -> list[ColumnMapping]:
        return [self.direct, *(mapping for _, mapping in self.derived)]

    @property
    def expressions(self) -> list[Expression]:
        return [expression for expression, _ in self.derived]


def route_of(pullback: Pullback, table: Table, neighbourhoods: Neighbourhoods, at: int) -> Route:
    parsed, axis = pullback.parsed, neighbourhoods.axes[at]
    direct = pullback.mapping(neighbourhoods, at)
    moving = {
        column: expression
        for column, expression in parsed.derived.items()
        if axis.column in expression.columns and parsed.inputs_of(column)
    }
    if not moving:
        return Route(direct, [])
    ends = neighbourhoods.left[:, at], neighbourhoods.right[:, at]
    pieces = monotone_pieces(moving.values(), table.domain, axis, *ends)
    if not len(pieces.row) and not np.isnan(ends[0]).all():
        raise NotExactError("a column that is derived from it turns too often to be followed")
    derived = []
    for column, expression in moving.items():
        own, values = (
            Axis.derived(column, expression, column),
            np.concatenate(pieces.ends(expression)),
        )
        held = np.clip(values[~np.isnan(values)], *own.ends)
        low, high = (held.min(), held.max()) if len(held) else (0.0, 0.0)
        derived.append((expression, pullback.mapping_on(own, low, high, len(held) < len(values))))
    return Route(direct, derived)
