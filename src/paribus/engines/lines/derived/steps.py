"""A model of steps along a feature that moves derived columns, whose cuts differ from row to
row."""

from collections.abc import Iterator

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.lines.curves import Batch
from paribus.engines.lines.derived.crossings import CrossingFinder
from paribus.engines.lines.derived.pieces import Pieces
from paribus.engines.lines.derived.route import Route
from paribus.engines.lines.derived.walking import walk_crossings
from paribus.engines.lines.steps import Steps
from paribus.engines.lines.trees.ranked import on_columns, ranked
from paribus.engines.pullback import Pullback
from paribus.ir.forest import Forest, StepFunction


def _by_row(pieces: Pieces, counts: Array, x: Array, raw: Array) -> Steps:
    rows, first = np.unique(pieces.row, return_index=True)
    return Steps(rows, 0 * rows, np.add.reduceat(counts, first), x, raw)


class DerivedForest:
    """For a batch with this one axis."""

    def __init__(self, forest: Forest, pullback: Pullback, route: Route) -> None:
        self.encode, moving = pullback.parsed.encode, len(route.mappings)
        self.forest = ranked(on_columns(forest, pullback, route.mappings), moving)
        offsets = self.forest.offsets
        self.finder = CrossingFinder(
            route, np.split(self.forest.cuts[: offsets[moving]], offsets[1:moving])
        )

    def steps(self, batch: Batch) -> Iterator[Steps]:
        held = batch.encoded(self.encode)[:, self.forest.held]
        for pieces, crossings in self.finder.blocks(batch):
            found = walk_crossings(self.forest, crossings, held[pieces.row], pieces.low)
            yield _by_row(pieces, *found)


class DerivedCuts:
    """Where the steps are, for a model that has to be asked how high they are."""

    def __init__(self, structure: StepFunction, pullback: Pullback, route: Route) -> None:
        self.finder = CrossingFinder(
            route, [pullback.all_cuts(each, structure) for each in route.mappings]
        )

    def steps(self, batch: Batch) -> Iterator[Steps]:
        for pieces, crossings in self.finder.blocks(batch):
            every = np.arange(len(pieces.row))
            piece = np.concatenate([every, *map(every.repeat, np.diff(crossings.starts))])
            points = np.unique(np.column_stack([piece, np.append(pieces.low, crossings.x)]), axis=0)
            counts = np.bincount(points[:, 0].astype(np.int64))
            yield _by_row(pieces, counts, points[:, 1].copy(), np.empty((len(points), 0)))
