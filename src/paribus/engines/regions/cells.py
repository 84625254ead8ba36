"""The cells of each coordinate, and boxes of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.data.domain import Axis
from paribus.data.expression import Expression

HUGE = 1e30
"""Cells reach to the end of their dtype, and so do proofs. But a model is asked about a larger
amount than this only in a cell that has no other, since few take one without overflowing."""


@dataclass(frozen=True, eq=False)
class Coordinate:
    """A column, cut into cells that are never empty, and on which every tree is constant.

    Cell i holds the positions of the axis from `low[i]` to `high[i]`, both included. The first
    `runs` cells are ascending runs of the lattice. The others are singles: each level's code, each
    special code, and last NaN if the column can be missing. Cells that are not `inside` hold values
    that the schema does not allow: those of some row, or an excess over a requirement.

    A derived column has an `expression` over the table's columns, by position.
    """

    axis: Axis
    low: Array
    high: Array
    runs: int
    inside: Array
    expression: Expression | None = None

    def __len__(self) -> int:
        return len(self.low)

    @property
    def column(self) -> int:
        return self.axis.column

    @cached_property
    def missing(self) -> int:
        """The cell of missing values, or -1."""
        return len(self) - 1 if np.isnan(self.low[-1]) else -1

    @cached_property
    def askable(self) -> tuple[Array, Array]:
        """`low` and `high`, brought within `HUGE` as far as each cell lets them."""
        if not self.runs or max(-self.low[0], self.high[self.runs - 1]) <= HUGE:
            return self.low, self.high
        ends = self.axis.lattice.nearest(np.clip([self.low, self.high], -HUGE, HUGE))
        low, high = np.clip(ends, self.low, self.high)
        return low, high

    def cells_of(self, values: Array) -> Array:
        """The cell of each position, or -1 for a level or a missing value that has none."""
        cells = np.full(len(values), -1)
        if self.runs:
            cells = np.searchsorted(self.low[1 : self.runs], values, "right")
        if len(self) > self.runs:
            same = values[:, None] == self.low[self.runs :]
            cells = np.where(same.any(axis=1), self.runs + same.argmax(axis=1), cells)
        return np.where(np.isnan(values), self.missing, cells)

    def nearest(self, cells: Array, values: Array) -> Array:
        """The position in each cell that is closest to each value."""
        low, high = self.low[cells], self.high[cells]
        values = np.where(np.isnan(values), 0, values)
        return np.asarray(np.clip(self.axis.lattice.up(np.clip(values, low, high)), low, high))


class Boxes(NamedTuple):
    """In coordinate c, box b holds the runs from `first[b, c]` to `last[b, c]` (none if the first
    is greater), and the singles whose bits are set in the words `mask[b, c]`."""

    first: Array
    last: Array
    mask: Array

    @property
    def size(self) -> int:
        return len(self.first)

    @property
    def is_empty(self) -> Array:
        return np.asarray(((self.first > self.last) & ~self.mask.any(axis=2)).any(axis=1))

    def take(self, which: Array | slice) -> "Boxes":
        return Boxes(self.first[which], self.last[which], self.mask[which])

    def copy(self) -> "Boxes":
        return Boxes(self.first.copy(), self.last.copy(), self.mask.copy())

    @classmethod
    def joined(cls, parts: Sequence["Boxes"]) -> "Boxes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def packed(flags: Array, words: int) -> Array:
    """Each row of truth values as bits, the first in the lowest place."""
    padded = np.zeros((len(flags), 64 * words), dtype=bool)
    padded[:, : flags.shape[1]] = flags
    return np.packbits(padded, axis=1, bitorder="little").view(np.uint64)


def unpacked(masks: Array, count: int) -> Array:
    bits = np.ascontiguousarray(masks).view(np.uint8)
    return np.unpackbits(bits, axis=1, count=count, bitorder="little").astype(bool)


def stretches(flags: Array) -> Array:
    """The first and the last place of each stretch of true values, one line for each."""
    edges = np.flatnonzero(np.diff(np.concatenate([[False], flags, [False]])))
    return np.asarray(edges.reshape(-1, 2) - [0, 1])
