"""A model of steps along a feature that moves derived columns, whose cuts differ from row to
row."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, blocks, ragged_range, starts_of
from paribus.data.expression import OPERATIONS, PRECISIONS, Expression
from paribus.data.lattice import Lattice
from paribus.engines.lines.curves import Batch
from paribus.engines.lines.derived.pieces import Pieces, first_beyond, monotone_pieces
from paribus.engines.lines.derived.route import Route
from paribus.engines.lines.derived.walking import walk_crossings
from paribus.engines.lines.steps import Steps
from paribus.engines.lines.trees.ranked import on_columns, ranked
from paribus.engines.pullback import Pullback
from paribus.ir.forest import Forest, StepFunction

_CROSSINGS = 2**19
_LARGEST = float(np.finfo(np.float64).max)


class _Crossings(NamedTuple):
    """Where each piece passes a cut, which is numbered among the cuts of all moving columns."""

    piece: Array
    cut: Array
    x: Array


class _CrossingFinder:
    """`cuts` holds the ascending cuts of the feature itself, and of each derived column."""

    def __init__(self, route: Route, cuts: list[Array]) -> None:
        self.route, self.cuts = route, cuts
        self.expressions = [Expression.column(route.direct.axis.column), *route.expressions]
        self.unrounded = [_unrounded(*pair) for pair in zip(self.expressions, cuts, strict=True)]

    def blocks(self, batch: Batch) -> Iterator[tuple[Pieces, Array, _Crossings]]:
        """Some rows' pieces at a time, with the moving columns' values where each starts."""
        axis, ends = (
            batch.neighbourhoods.axes[0],
            (batch.neighbourhoods.left, batch.neighbourhoods.right),
        )
        pieces = monotone_pieces(
            self.route.expressions, batch.table.domain, axis, ends[0][:, 0], ends[1][:, 0]
        )
        values = np.clip([pieces.ends(each) for each in self.expressions], -_LARGEST, _LARGEST)
        ranks = np.array(
            [np.searchsorted(c, v, "right") for c, v in zip(self.cuts, values, strict=True)]
        )
        per_row = np.abs(ranks[:, 1] - ranks[:, 0]).sum() / len(batch)
        for rows in blocks(len(batch), int(_CROSSINGS / (per_row + 1))):
            own = slice(*np.searchsorted(pieces.row, [rows[0], rows[-1] + 1]))
            some = Pieces(axis, pieces.numbers, pieces.row[own], pieces.low[own], pieces.high[own])
            if len(some.row):
                found = [self._crossings(some, at, ranks[at, :, own]) for at in range(len(ranks))]
                yield (
                    some,
                    values[:, 0, own].T,
                    _Crossings(*map(np.concatenate, zip(*found, strict=True))),
                )

    def _crossings(self, pieces: Pieces, at: int, ranks: Array) -> _Crossings:
        piece, place = ragged_range(np.abs(ranks[1] - ranks[0]))
        cut, first = ranks.min(axis=0)[piece] + place, sum(map(len, self.cuts[:at]))
        if not at:
            return _Crossings(piece, cut, self.cuts[0][cut])
        (expression, levels), lattice = self.unrounded[at], pieces.axis.lattice
        x = np.array([pieces.low, pieces.high, lattice.nearest(pieces.low / 2 + pieces.high / 2)])
        y = np.array([pieces.values(expression, np.arange(len(each)), each) for each in x])

        def function(which: Array, x: Array) -> Array:
            return pieces.values(expression, piece[which], x)

        return _Crossings(
            piece,
            first + cut,
            first_beyond(function, lattice, x[:, piece], y[:, piece], levels[cut]),
        )


def _unrounded(expression: Expression, cuts: Array) -> tuple[Expression, Array]:
    """A final rounding is the same for all rows, so it is taken into the cuts, once."""
    if expression.operation not in ("round", *PRECISIONS):
        return expression, cuts
    inner, *settings = expression.operands
    finite = np.flatnonzero(np.isfinite(cuts))

    def passes(which: Array, x: Array) -> Array:
        with np.errstate(over="ignore"):
            rounded = OPERATIONS[expression.operation](x, *(each.value for each in settings))
        return np.asarray(rounded >= cuts[finite[which]])

    levels, ends = cuts.copy(), np.full(len(finite), _LARGEST)
    levels[finite] = Lattice().bisect(-ends, ends, passes)
    return _unrounded(inner, levels)


def _by_row(pieces: Pieces, counts: Array, x: Array, raw: Array) -> Steps:
    rows, first = np.unique(pieces.row, return_index=True)
    return Steps(rows, 0 * rows, np.add.reduceat(counts, first), x, raw)


class DerivedForest:
    """For a batch with this one axis."""

    def __init__(self, forest: Forest, pullback: Pullback, route: Route) -> None:
        self.encode, moving = pullback.parsed.encode, len(route.mappings)
        self.forest = ranked(on_columns(forest, pullback, route.mappings), moving)
        offsets = self.forest.offsets
        self.finder = _CrossingFinder(
            route, np.split(self.forest.cuts[: offsets[moving]], offsets[1:moving])
        )

    def steps(self, batch: Batch) -> Iterator[Steps]:
        forest = self.forest
        held = batch.encoded(self.encode)[:, forest.held]
        for pieces, moving, crossings in self.finder.blocks(batch):
            order = np.argsort(crossings.piece, kind="stable")
            starts = starts_of(np.bincount(crossings.piece, minlength=len(pieces.row)))
            values = np.ascontiguousarray(np.hstack([moving, held[pieces.row]]))
            found = starts, crossings.cut[order], crossings.x[order]
            yield _by_row(pieces, *walk_crossings(*forest.arrays, values, pieces.low, *found))


class DerivedCuts:
    """Where the steps are, for a model that has to be asked how high they are."""

    def __init__(self, structure: StepFunction, pullback: Pullback, route: Route) -> None:
        self.finder = _CrossingFinder(
            route, [pullback.all_cuts(each, structure) for each in route.mappings]
        )

    def steps(self, batch: Batch) -> Iterator[Steps]:
        for pieces, _, crossings in self.finder.blocks(batch):
            piece = np.append(np.arange(len(pieces.row)), crossings.piece)
            points = np.unique(np.column_stack([piece, np.append(pieces.low, crossings.x)]), axis=0)
            counts = np.bincount(points[:, 0].astype(np.int64))
            yield _by_row(pieces, counts, points[:, 1].copy(), np.empty((len(points), 0)))
