"""A forest's step functions. Along one feature, its raw scores change only at its thresholds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.lines.curves import Batch
from paribus.engines.lines.steps import Steps
from paribus.engines.lines.trees import masks, summary, sweeping
from paribus.engines.lines.trees.ranked import on_columns, ranked
from paribus.engines.lines.trees.row_sets import row_sets
from paribus.engines.lines.trees.walking import walk
from paribus.engines.pullback import ColumnMapping, Pullback
from paribus.ir import links
from paribus.ir.forest import Forest
from paribus.ir.output import Output


class ForestSteps:
    def __init__(self, forest: Forest, pullback: Pullback, mappings: list[ColumnMapping]) -> None:
        self.encode = pullback.parsed.encode
        self.forest = ranked(on_columns(forest, pullback, mappings), len(mappings))
        # The choice rests on the model alone, so that every partition rounds alike.
        self.program = masks.compiled(self.forest, len(mappings))

    def by_column(self, batch: Batch) -> tuple[Array, Array, Array]:
        """The left ends, values and right ends, with a line for each of the forest's columns."""
        near, held = batch.neighbourhoods, self.forest.held
        values = near.value.T
        if len(held):
            values = np.vstack([values, batch.encoded(self.encode)[:, held].T])
        left, values, right = map(np.ascontiguousarray, (near.left.T, values, near.right.T))
        return left, values, right

    def steps(self, batch: Batch) -> Iterator[Steps]:
        left, values, right = self.by_column(batch)
        if self.program is None:
            yield from walk(self.forest, left, values, right)
            return
        sets = row_sets(self.forest, self.program, values, len(left))
        for axis, rows, counts, own, x, raw in sweeping.sweep(self.program, sets, left, right):
            yield Steps(rows, np.full(len(rows), axis), counts, x, raw[:, None], own)


@dataclass(frozen=True)
class ForestSummary:
    """The statistics of a forest of small trees, for a link that the kernel applies itself."""

    source: ForestSteps
    link: links.Link
    output: Output

    @classmethod
    def of(cls, source: object, link: links.Link, output: Output) -> "ForestSummary | None":
        plain = link in (links.identity, links.sigmoid) and output.column is not None
        if isinstance(source, ForestSteps) and source.program and plain and not output.lead:
            return cls(source, link, output)
        return None

    def __call__(self, batch: Batch, statistics: Array, places: Array) -> Array:
        forest, program = self.source.forest, self.source.program
        assert program is not None
        ends = self.source.by_column(batch)
        sets = row_sets(forest, program, ends[1], len(places))
        zero, one = self.output.pick(np.array([[0.0], [1.0]]), batch.columns[:0])
        outlet = summary.Outlet(self.link is links.sigmoid, float(one - zero), float(zero))
        whole = np.array([axis.lattice.integer for axis in batch.neighbourhoods.axes])
        predictions = np.ascontiguousarray(batch.predictions)
        summary.summarise(
            program, sets, ends, whole, outlet, predictions, tuple(statistics[:5]), places
        )
        return self.output.pick(self.link(sets.own[:, None]), batch.columns)
