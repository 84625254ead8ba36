"""Where each row's line passes the cuts of the columns that move with it, to the very float."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, blocks, ragged_range, starts_of
from paribus.data.expression import OPERATIONS, PRECISIONS, Expression
from paribus.data.lattice import Lattice
from paribus.engines.intervals import CODES, INEXACT, value_of
from paribus.engines.kernel import inline_kernel, ix, kernel
from paribus.engines.lines.curves import Batch
from paribus.engines.lines.derived.pieces import Pieces, monotone_pieces
from paribus.engines.lines.derived.route import Route

_CROSSINGS = 2**19
"""In one block of rows, which then takes about 20 MB."""
_LARGEST = float(np.finfo(np.float64).max)
_GALLOP = 4.0
"""Each guess is tried with a value on either side, so many times further away than before."""


class CutCrossings(NamedTuple):
    """Those of column c on piece p are `x[starts[c, p]:starts[c, p + 1]]`, in ascending order.

    The column's rank goes from `ranks[c, 0, p]` to `ranks[c, 1, p]`, by one at each. `values` has
    a line for each piece, with the columns' values where it starts.
    """

    x: Array
    starts: Array
    ranks: Array
    values: Array


class CrossingFinder:
    """`cuts` holds the ascending cuts of the feature itself, and of each derived column."""

    def __init__(self, route: Route, cuts: list[Array]) -> None:
        self.route, self.cuts = route, cuts
        self.expressions = [Expression.column(route.direct.axis.column), *route.expressions]
        self.unrounded = [_unrounded(*pair) for pair in zip(self.expressions, cuts, strict=True)]

    def blocks(self, batch: Batch) -> Iterator[tuple[Pieces, CutCrossings]]:
        """Some rows' pieces at a time."""
        near = batch.neighbourhoods
        ends = near.left[:, 0], near.right[:, 0]
        pieces = monotone_pieces(self.route.expressions, batch.table.domain, near.axes[0], *ends)
        values = np.clip([pieces.ends(each) for each in self.expressions], -_LARGEST, _LARGEST)
        ranks = np.array(
            [np.searchsorted(c, v, "right") for c, v in zip(self.cuts, values, strict=True)]
        )
        counts = np.abs(ranks[:, 1] - ranks[:, 0])
        for rows in blocks(len(batch), int(_CROSSINGS / (counts.sum() / len(batch) + 1))):
            own = np.arange(*np.searchsorted(pieces.row, [rows[0], rows[-1] + 1]))
            if len(own):
                some, own_ranks = pieces.take(own), ranks.take(own, axis=2)
                x = [_passes(some, *each, own_ranks[at]) for at, each in enumerate(self.unrounded)]
                places = np.arange(len(x))[:, None] * len(own) + np.arange(len(own) + 1)
                starts = starts_of(counts[:, own].ravel())[places]
                yield some, CutCrossings(np.concatenate(x), starts, own_ranks, values[:, 0, own].T)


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


def _passes(pieces: Pieces, expression: Expression, levels: Array, ranks: Array) -> Array:
    """The first value beyond each level that the expression passes, piece by piece."""
    lattice, way = pieces.axis.lattice.plain, np.sign(ranks[1] - ranks[0])
    piece, place = ragged_range(np.abs(ranks[1] - ranks[0]))
    level = levels[(ranks[0] - (way < 0))[piece] + way[piece] * place]
    if expression.operation == "column":
        return np.asarray(level)
    stored = CODES.get(np.dtype(lattice.precision).name, -1)
    grain = _Grain(lattice.integer, stored, 0.625 * float(np.finfo(lattice.precision).eps))
    x = _solve(*_program(pieces, expression), grain, pieces.low, pieces.high, piece, level)
    if not any(node.operation in INEXACT for node in expression):
        return x

    def is_beyond(at: Array, x: Array) -> Array:
        above = pieces.values(expression, piece[at], x) >= level[at]
        return np.asarray(above == (way[piece[at]] > 0))

    # The rows are made by numpy, whose last digit has the last word.
    every, no, yes = np.arange(len(x)), pieces.low[piece], pieces.high[piece]
    off = np.flatnonzero(~is_beyond(every, x) | is_beyond(every, lattice.before(x)))
    x[off] = lattice.bisect(no[off], yes[off], lambda at, x: is_beyond(off[at], x))
    return x


def _program(pieces: Pieces, expression: Expression) -> tuple[Array, Array]:
    """The steps that compute it, and each piece's registers, of which the first is the position.

    A step is an operation, the registers of its two operands, and that of its result. What does not
    move is computed beforehand.
    """
    every, steps = np.arange(len(pieces.row)), list[tuple[int, ...]]()
    registers = [pieces.low]

    def register_of(node: Expression) -> int:
        if pieces.axis.column not in node.columns:
            registers.append(np.broadcast_to(pieces.values(node, every, pieces.low), len(every)))
        elif node.operation == "column":
            return 0
        else:
            operands = [register_of(each) for each in node.operands]
            steps.append((CODES[node.operation], operands[0], operands[-1], len(registers)))
            registers.append(pieces.low)
        return len(registers) - 1

    register_of(expression)
    return np.array(steps, np.uint32), np.column_stack(registers)


class _Grain(NamedTuple):
    """A lattice, for a kernel. The operation `stored`, unless -1, rounds as its dtype does.
    A value times `spacing` is about as far as the next float."""

    is_whole: bool
    stored: int
    spacing: float


@inline_kernel
def _nearest(grain: _Grain, x: float) -> float:
    x = np.rint(x) + 0.0 if grain.is_whole else x
    return x if grain.stored < 0 else value_of(grain.stored, x, 0.0)


@inline_kernel
def _evaluated(steps: Array, registers: Array, piece: np.uint64, x: float) -> float:
    registers[piece, 0] = y = x
    for at in range(len(steps)):
        a, b = registers[piece, steps[at, 1]], registers[piece, steps[at, 2]]
        registers[piece, steps[at, 3]] = y = value_of(steps[at, 0] + 0, a, b)
    return y


@kernel
def _solve(
    steps: Array,
    registers: Array,
    grain: _Grain,
    low: Array,
    high: Array,
    pieces: Array,
    levels: Array,
) -> Array:
    """Narrow a bracket, from `a` before each level to `b` beyond it, until it holds no value.

    The ratio of two lines through its ends and a third point `c` is exact for most formulas, and
    closes in fast on the others. Where that keeps failing, the bracket is halved.
    """
    found, a, y_a, y_middle, y_high = np.empty(len(levels)), 0.0, 0.0, 0.0, 0.0
    for at in range(len(levels)):
        piece, level, distance = ix(pieces[at]), levels[at], 1.0
        b, c = high[piece], low[piece] / 2 + high[piece] / 2
        if at == 0 or pieces[at] != pieces[at - 1]:  # Otherwise `a` is before this level too.
            a = low[piece]
            y_a = _evaluated(steps, registers, piece, a)
            y_middle = _evaluated(steps, registers, piece, c)
            y_high = _evaluated(steps, registers, piece, b)
        y_b, y_c, is_rising = y_high, y_middle, y_high > y_a
        while a < _nearest(grain, a / 2 + b / 2) < b:
            old_a, old_y_a, old_b, old_y_b = a, y_a, b, y_b
            near = (level - y_a) * (y_c - y_b) * (c - a)
            share = near / (near - (level - y_b) * (y_c - y_a) * (c - b))
            if not 0 <= share < 1:
                share = (level - y_a) / (y_b - y_a)
            guess = _nearest(grain, a + (b - a) * share)
            size = max(abs(guess), grain.spacing * (b - a))
            margin = distance * max(size * grain.spacing, 1.0 * grain.is_whole)
            if 2 * margin < b - a and np.isfinite(y_a + y_b):
                distance *= _GALLOP
            else:
                guess, margin = _nearest(grain, a / 2 + b / 2), b / 4 - a / 4
            # These don't wait for each other, so the processor works on all three at once.
            for side in (-1.0, 1.0, 0.0):
                x = _nearest(grain, guess + side * margin)
                y = _evaluated(steps, registers, piece, x)
                is_inside, is_beyond = (a < x) & (x < b), (y >= level) == is_rising
                b, y_b = (x, y) if is_inside & is_beyond else (b, y_b)
                a, y_a = (x, y) if is_inside & ~is_beyond else (a, y_a)
            c, y_c = (old_a, old_y_a) if a - old_a > old_b - b else (old_b, old_y_b)
        found[at] = b
    return found
