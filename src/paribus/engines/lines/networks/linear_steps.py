"""The exact engine for trees with linear leaves: between two cuts, raw scores are straight."""

from collections.abc import Iterator

import numpy as np

from paribus.core.arrays import Array, blocks, ragged_range
from paribus.core.errors import NotExactError
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.data.table import Axis, Table
from paribus.engines.lines.curves import Batch, Curves, Engine
from paribus.engines.lines.derived.route import route_of
from paribus.engines.lines.networks.engine import Cells, InputPath, finished
from paribus.engines.lines.networks.head import OutputHead
from paribus.engines.lines.networks.lines import Knots
from paribus.engines.pullback import Pullback
from paribus.ir.forest import StepFunction
from paribus.ir.output import Oracle, batch_size
from paribus.ir.parsed import Dependence, ParsedModel


class LinearSteps:
    """Axes are added one at a time, and then it is the engine for a batch of those."""

    def __init__(
        self, parsed: ParsedModel, oracle: Oracle, table: Table, neighbourhoods: Neighbourhoods
    ) -> None:
        assert isinstance(parsed.structure, StepFunction)
        assert parsed.structure.linear is not None
        self.structure, self.raw = parsed.structure, parsed.structure.linear
        self.head = OutputHead(parsed.links[oracle.output.scale], oracle.output)
        self.pullback, self.table = Pullback(parsed, table), table
        self.neighbourhoods = neighbourhoods
        self.paths: list[InputPath] = []

    def add(self, at: int, axis: Axis) -> None:
        if axis.path:
            raise NotExactError("a path is followed exactly only through a network")
        route = route_of(self.pullback, self.table, self.neighbourhoods, at)
        if route.derived or route.direct.shaped(Dependence.MONOTONE):
            raise NotExactError("it reaches linear leaves through a curved or derived column")
        self.neighbourhoods.require_no_code_inside(at)
        cuts = self.pullback.all_cuts(route.direct, self.structure)
        none = np.empty(0)
        self.paths.append(
            InputPath(
                none,
                np.unique(axis.lattice.up(cuts[np.isfinite(cuts)])),
                list(route.direct.inputs),
                none,
            )
        )

    def engine(self) -> Engine:
        return self

    def curves(self, batch: Batch) -> Iterator[Curves]:
        for at, path in enumerate(self.paths):
            asked = np.flatnonzero(~np.isnan(batch.neighbourhoods.left[:, at]))
            size = max(1, batch_size(batch.table.rows) // (2 * len(path.cuts) + 3))
            for block in blocks(len(asked), size):
                cells = Cells(batch, asked[block], np.full(len(block), at))
                axis = batch.neighbourhoods.axes[at]
                line, x = _ends_of_steps(cells, axis, path.cuts)
                rows = batch.table.moved(cells.row[line], axis, x)
                raw = self.raw(self.pullback.parsed.encode(rows.native))
                yield finished(self.head, cells, Knots(line, x, raw), path)


def _ends_of_steps(cells: Cells, axis: Axis, cuts: Array) -> tuple[Array, Array]:
    """For each cell in order: its ends, its own value, and the values on both sides of each cut."""
    first, last = (np.searchsorted(cuts, end, "right") for end in (cells.left, cells.right))
    cell, place = ragged_range(last - first)
    inside = cuts[first[cell] + place]
    line = np.concatenate([np.tile(np.arange(len(first)), 3), cell, cell])
    x = np.concatenate([cells.left, cells.value, cells.right, inside, axis.lattice.before(inside)])
    order = np.lexsort((x, line))
    line, x = line[order], x[order]
    new = np.append(True, (np.diff(line) != 0) | (np.diff(x) != 0))
    return line[new], x[new]
