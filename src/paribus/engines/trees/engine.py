"""The exact engine for forests. Along one feature, a forest is a step function."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from paribus.core.arrays import Array, blocks, starts_of
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.engines.curves import Batch, Curves, Interpolation
from paribus.engines.pullback import ColumnMapping, Pullback
from paribus.engines.trees import masks, sweeping
from paribus.engines.trees.ranked import on_columns, ranked
from paribus.engines.trees.walking import walk
from paribus.ir import links
from paribus.ir.forest import Forest
from paribus.ir.output import Output

_POINTS = 2**17

Steps = tuple[Array, Array, Array, Array, Array]
"""The row, axis and count of points of each curve, and the points with their raw scores."""


class TreeEngine:
    def __init__(
        self, forest: Forest, pullback: Pullback, routes: list[ColumnMapping], output: Output
    ) -> None:
        self.encode, self.link = pullback.parsed.encode, pullback.parsed.links[output.scale]
        self.output = output
        one_of_several = len(forest.base) > 1 and output.column is not None and not output.lead
        if self.link is links.identity and one_of_several:
            forest = forest.one_column(output.column or 0)
            self.output = dataclasses.replace(output, classes=(0,), column=0)
        self.forest = ranked(on_columns(forest, pullback, routes), len(routes))
        # The choice rests on the model alone, so that every partition rounds alike.
        self.program = masks.compiled(self.forest, len(routes))

    def values(self, batch: Batch) -> Array:
        """The columns that the ranked forest tests."""
        if not len(self.forest.held):
            return batch.neighbourhoods.value
        held = self.encode(batch.table.rows.native)[:, self.forest.held]
        return np.ascontiguousarray(np.hstack([batch.neighbourhoods.value, held]))

    def curves(self, batch: Batch) -> Iterator[Curves]:
        kernel = self._walked if self.program is None else self._swept
        for row, axis, counts, x, raw in kernel(self.values(batch), batch.neighbourhoods):
            follows = self.output.column is None or self.output.lead
            columns = np.repeat(batch.columns[row], counts) if follows else counts[:0]
            y = np.ascontiguousarray(self.output.pick(self.link(raw), columns))
            yield Curves(batch, row, axis, starts_of(counts), x, y, Interpolation.STEPS)

    def _walked(self, values: Array, neighbourhoods: Neighbourhoods) -> Iterator[Steps]:
        forest, first = self.forest, 0
        arrays = [getattr(forest, field.name) for field in dataclasses.fields(forest)[:-1]]
        room = max(_POINTS // len(forest.base), 4 * len(forest.cuts))
        while first < len(values):
            done, counts, x, raw = walk(  # type: ignore[call-arg]
                *arrays,
                values[first:],
                neighbourhoods.left[first:],
                neighbourhoods.right[first:],
                room,
            )
            row, axis = np.nonzero(counts)
            yield row + first, axis, counts[row, axis], x, raw
            first += done

    def _swept(self, values: Array, neighbourhoods: Neighbourhoods) -> Iterator[Steps]:
        assert self.program is not None
        for rows in blocks(len(values), sweeping.ROWS):
            parts = values[rows], neighbourhoods.left[rows], neighbourhoods.right[rows]
            for axis, counts, x, raw in sweeping.sweep(self.forest, self.program, *parts):
                asked = np.flatnonzero(counts)
                yield rows[asked], np.full(len(asked), axis), counts[asked], x, raw[:, None]
