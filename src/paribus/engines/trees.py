"""The exact engine for forests. Along one feature, a forest is a step function."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from paribus.core import links
from paribus.core.arrays import Array, blocks, starts_of
from paribus.core.forest import Forest
from paribus.core.neighbourhoods import Neighbourhoods
from paribus.core.output import Output
from paribus.engines import tree_masks, tree_sweep
from paribus.engines.curves import Batch, Curves, Form
from paribus.engines.pullback import Pullback, Route
from paribus.engines.ranked import on_columns, ranked
from paribus.engines.tree_walk import walk

_POINTS = 2**17

Steps = tuple[Array, Array, Array, Array, Array]
"""The row, axis and count of points of each curve, and the points with their raw scores."""


class TreeEngine:
    def __init__(
        self, forest: Forest, pullback: Pullback, routes: list[Route], output: Output
    ) -> None:
        self.encode, self.link = pullback.reading.encode, pullback.reading.links[output.scale]
        self.output = output
        one_of_several = len(forest.base) > 1 and output.column is not None and not output.lead
        if self.link is links.identity and one_of_several:
            forest = forest.one_column(output.column or 0)
            self.output = dataclasses.replace(output, classes=(0,), column=0)
        self.forest = ranked(on_columns(forest, pullback, routes), len(routes))
        # The choice rests on the model alone, so that every partition rounds alike.
        self.program = tree_masks.compiled(self.forest, len(routes))

    def values(self, batch: Batch) -> Array:
        """The columns that the ranked forest tests."""
        if not len(self.forest.held):
            return batch.hood.value
        held = self.encode(batch.table.rows.native)[:, self.forest.held]
        return np.ascontiguousarray(np.hstack([batch.hood.value, held]))

    def curves(self, batch: Batch) -> Iterator[Curves]:
        kernel = self._walked if self.program is None else self._swept
        for row, axis, counts, x, raw in kernel(self.values(batch), batch.hood):
            follows = self.output.column is None or self.output.lead
            columns = np.repeat(batch.columns[row], counts) if follows else counts[:0]
            y = np.ascontiguousarray(self.output.pick(self.link(raw), columns))
            yield Curves(batch, row, axis, starts_of(counts), x, y, Form.STEPS)

    def _walked(self, values: Array, hood: Neighbourhoods) -> Iterator[Steps]:
        forest, first = self.forest, 0
        arrays = [getattr(forest, field.name) for field in dataclasses.fields(forest)[:-1]]
        room = max(_POINTS // len(forest.base), 4 * len(forest.cuts))
        while first < len(values):
            done, counts, x, raw = walk(  # type: ignore[call-arg]
                *arrays, values[first:], hood.left[first:], hood.right[first:], room
            )
            row, axis = np.nonzero(counts)
            yield row + first, axis, counts[row, axis], x, raw
            first += done

    def _swept(self, values: Array, hood: Neighbourhoods) -> Iterator[Steps]:
        assert self.program is not None
        for rows in blocks(len(values), tree_sweep.ROWS):
            parts = values[rows], hood.left[rows], hood.right[rows]
            for axis, counts, x, raw in tree_sweep.sweep(self.forest, self.program, *parts):
                asked = np.flatnonzero(counts)
                yield rows[asked], np.full(len(asked), axis), counts[asked], x, raw[:, None]
