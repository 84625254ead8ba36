"""Splitting each row's line where an expression turns or has a pole, and solving on the pieces."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.data.domain import Axis, Domain
from paribus.data.expression import Expression
from paribus.data.lattice import Lattice
from paribus.engines.intervals import Range, sloped

_MOST_PIECES = 1_000
"""For one row. Each turn or pole takes up to 64, so this follows about fifteen."""
Function = Callable[[Array, Array], Array]
"""The values of some entries, by position, at these points."""


@dataclass(frozen=True)
class Pieces:
    """Runs of an axis's values, from `low` to `high`, by row and then in ascending order."""

    axis: Axis
    numbers: Callable[[Name], Array]
    row: Array
    low: Array
    high: Array

    def take(self, pieces: Array) -> "Pieces":
        return replace(self, row=self.row[pieces], low=self.low[pieces], high=self.high[pieces])

    def values(self, expression: Expression, piece: Array, x: Array) -> Array:
        rows, moving = self.row[piece], self.axis.column
        return expression(lambda column: x if column == moving else self.numbers(column)[rows])

    def range_of(self, column: Name) -> Range:
        if column == self.axis.column:
            return Range.between(self.low, self.high)
        return Range.between(*[self.numbers(column)[self.row]] * 2)

    def ends(self, expression: Expression) -> tuple[Array, Array]:
        every = np.arange(len(self.row))
        return self.values(expression, every, self.low), self.values(expression, every, self.high)


def monotone_pieces(
    expressions: Iterable[Expression],
    domain: Domain,
    axis: Axis,
    left: Array,
    right: Array,
    finest: float = 0.0,
) -> Pieces:
    """Pieces on which each expression rises, falls or is missing throughout.

    Halving ends at single values, or away from poles at `finest` times the line's length. A row
    that needs too many pieces gets none.
    """
    numbers, expressions = cache(domain.own), list(expressions)
    row = np.flatnonzero(~np.isnan(left))
    low, high, done = left[row], right[row], [(row[:0], left[:0], left[:0])]
    counts = np.zeros(len(left), np.int64)
    while len(row):
        settled, short = np.ones(len(row), bool), high - low <= finest * (right - left)[row]
        columns = Pieces(axis, numbers, row, low, high).range_of
        for expression in expressions:
            found = sloped(expression, axis.column, columns)
            settled &= found.is_monotone | (short & ~found.broken)
        settled |= low == high
        done.append((row[settled], low[settled], high[settled]))
        counts += np.bincount(row[~settled], minlength=len(left))
        halved = ~settled & (counts[row] <= _MOST_PIECES)
        middle = _middle(axis.lattice, low[halved], high[halved])
        row = np.tile(row[halved], 2)
        low, high = (
            np.append(low[halved], axis.lattice.after(middle)),
            np.append(middle, high[halved]),
        )
    row, low, high = map(np.concatenate, zip(*done, strict=True))
    order = np.lexsort((low, row))
    order = order[counts[row[order]] <= _MOST_PIECES]
    return Pieces(axis, numbers, row[order], low[order], high[order])


def _middle(lattice: Lattice, low: Array, high: Array) -> Array:
    """Most poles are at zero, so a piece that holds it is cut there at once."""
    zero, below = np.zeros(len(low)), lattice.before(np.zeros(len(low)))
    at_zero = np.where(low < 0, below, np.maximum(low, lattice.down(zero)))
    return np.where((low <= 0) & (high >= 0), at_zero, lattice.between(low, high))


def first_beyond(function: Function, lattice: Lattice, x: Array, y: Array, level: Array) -> Array:
    """Where each monotone function passes its level: the first value on the other side of it.

    `x` holds each entry's two ends and a third point, and `y` the function there. The ratio of two
    lines through three points is exact for most formulas, and closes in fast on the others.
    """
    x, y, rising = x.copy(), y.copy(), y[1] > y[0]
    open_ = np.arange(len(level))
    for _ in range(6):
        guess = _interpolated(x[:, open_], y[:, open_], level[open_])
        slack = 4 * np.finfo(lattice.precision).eps * np.abs(x[:2, open_]).max(axis=0)
        for probe in (lattice.down(guess - slack), lattice.up(guess + slack)):
            probe = np.clip(probe, x[0, open_], x[1, open_])
            value = function(open_, probe)
            side = ((value >= level[open_]) == rising[open_]).astype(np.int64)
            moved = probe != x[side, open_]
            at, side = open_[moved], side[moved]
            x[2, at], y[2, at] = x[side, at], y[side, at]
            x[side, at], y[side, at] = probe[moved], value[moved]
        open_ = open_[x[1, open_] - x[0, open_] > 4 * slack + 2 * lattice.integer]
        if not len(open_):
            break
    return lattice.bisect(x[0], x[1], lambda at, v: (function(at, v) >= level[at]) == rising[at])


def _interpolated(x: Array, y: Array, level: Array) -> Array:
    with np.errstate(all="ignore"):
        near = (level - y[0]) * (y[2] - y[1]) * (x[2] - x[0])
        far = (level - y[1]) * (y[2] - y[0]) * (x[2] - x[1])
        share = near / (near - far)
        share = np.where((share >= 0) & (share <= 1), share, (level - y[0]) / (y[1] - y[0]))
    return np.asarray(x[0] + (x[1] - x[0]) * np.nan_to_num(share, nan=0.5))
