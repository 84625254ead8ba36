"""A forest's step functions. Along one feature, its raw scores change only at its thresholds."""

from collections.abc import Iterator

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.engines.curves import Batch
from paribus.engines.pullback import ColumnMapping, Pullback
from paribus.engines.steps import Steps
from paribus.engines.trees import masks, sweeping
from paribus.engines.trees.ranked import on_columns, ranked
from paribus.engines.trees.walking import walk
from paribus.ir.forest import Forest

_POINTS = 2**17


class ForestSteps:
    def __init__(self, forest: Forest, pullback: Pullback, mappings: list[ColumnMapping]) -> None:
        self.encode = pullback.parsed.encode
        self.forest = ranked(on_columns(forest, pullback, mappings), len(mappings))
        # The choice rests on the model alone, so that every partition rounds alike.
        self.program = masks.compiled(self.forest, len(mappings))

    def steps(self, batch: Batch) -> Iterator[Steps]:
        values = batch.neighbourhoods.value
        if len(self.forest.held):
            held = batch.encoded(self.encode)[:, self.forest.held]
            values = np.ascontiguousarray(np.hstack([values, held]))
        return (self._walked if self.program is None else self._swept)(values, batch.neighbourhoods)

    def _walked(self, values: Array, neighbourhoods: Neighbourhoods) -> Iterator[Steps]:
        forest, first = self.forest, 0
        room = max(_POINTS // len(forest.base), 4 * len(forest.cuts))
        while first < len(values):
            ends = neighbourhoods.left[first:], neighbourhoods.right[first:]
            done, counts, x, raw = walk(*forest.arrays, values[first:], *ends, room)
            row, axis = np.nonzero(counts)
            yield Steps(row + first, axis, counts[row, axis], x, raw)
            first += done

    def _swept(self, values: Array, neighbourhoods: Neighbourhoods) -> Iterator[Steps]:
        assert self.program is not None
        for rows in blocks(len(values), sweeping.ROWS):
            parts = values[rows], neighbourhoods.left[rows], neighbourhoods.right[rows]
            for axis, counts, x, raw in sweeping.sweep(self.forest, self.program, *parts):
                asked = np.flatnonzero(counts)
                yield Steps(rows[asked], np.full(len(asked), axis), counts[asked], x, raw[:, None])
