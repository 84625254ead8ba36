"""The exact engine for forests. Along one feature, a forest is a step function."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from paribus.core import links
from paribus.core.arrays import Array, starts_of
from paribus.core.forest import Forest
from paribus.core.output import Output
from paribus.engines.curves import Batch, Curves, Form
from paribus.engines.pullback import Pullback, Route
from paribus.engines.ranked import on_columns, ranked
from paribus.engines.tree_walk import walk

_POINTS = 2**17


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

    def values(self, batch: Batch) -> Array:
        """The columns that the ranked forest tests."""
        if not len(self.forest.held):
            return batch.hood.value
        held = self.encode(batch.table.rows.native)[:, self.forest.held]
        return np.ascontiguousarray(np.hstack([batch.hood.value, held]))

    def curves(self, batch: Batch) -> Iterator[Curves]:
        forest, values, hood = self.forest, self.values(batch), batch.hood
        arrays = [getattr(forest, field.name) for field in dataclasses.fields(forest)[:-1]]
        room = max(_POINTS // len(forest.base), 4 * len(forest.cuts))
        first = 0
        while first < len(batch):
            done, counts, x, raw = walk(  # type: ignore[call-arg]
                *arrays, values[first:], hood.left[first:], hood.right[first:], room
            )
            row, axis = np.nonzero(counts)
            row, counts, first = row + first, counts[row, axis], first + done
            follows = self.output.column is None or self.output.lead
            columns = np.repeat(batch.columns[row], counts) if follows else counts[:0]
            y = np.ascontiguousarray(self.output.pick(self.link(raw), columns))
            yield Curves(batch, row, axis, starts_of(counts), x, y, Form.STEPS)
