"""The boxes that a search has still to look at, in bounded memory."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from paribus.core.arrays import Array

Batch = TypeVar("Batch", bound=tuple[Array, ...])
"""Some boxes, in a bounder's own form: a named tuple of arrays, each with one line for each box."""
MOST_BYTES = 2**26
_LARGE_BOX, _MORE_ROOM = 2**14, 4
"""Boxes of so many bytes get so many times the room, or a few seconds would fill it."""


def taken(boxes: Batch, which: Array) -> Batch:
    return type(boxes)(*(each[which] for each in boxes))


def joined(parts: Sequence[Batch]) -> Batch:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


class Pool(Generic[Batch]):
    """It hands out the boxes with the highest bounds. While it is full, it hands out the newest:
    that searches depth first, which needs room for only a few more. A free slot's bound is -inf."""

    def __init__(self, root: Batch) -> None:
        self.boxes = taken(root, np.zeros(1, np.int64))
        self.bounds, self.ages, self.clock = np.full(1, -np.inf), np.zeros(1, np.int64), 0
        slot = (*self.boxes, self.bounds, self.ages)
        size = sum(each.nbytes for each in slot)
        self.most = MOST_BYTES * (_MORE_ROOM if size >= _LARGE_BOX else 1) // size

    @property
    def bound(self) -> float:
        return float(self.bounds.max())

    def put(self, boxes: Batch, bounds: Array) -> None:
        free = np.flatnonzero(self.bounds == -np.inf)
        if len(free) < len(bounds):
            more = len(bounds) + len(self.bounds) // 4
            free = np.append(free, len(self.bounds) + np.arange(more))
            self.boxes = joined([self.boxes, taken(self.boxes, np.zeros(more, np.int64))])
            self.bounds = np.append(self.bounds, np.full(more, -np.inf))
            self.ages = np.append(self.ages, np.zeros(more, np.int64))
        free, self.clock = free[: len(bounds)], self.clock + 1
        for own, given in zip(self.boxes, boxes, strict=True):
            own[free] = given
        self.bounds[free], self.ages[free] = bounds, self.clock

    def take(self, count: int) -> tuple[Batch, Array]:
        """Up to so many boxes, with the best first, and their bounds."""
        used = np.flatnonzero(self.bounds > -np.inf)
        if len(used) > count:
            key = self.ages if len(used) > self.most else self.bounds
            used = used[np.argpartition(-key[used], count)[:count]]
        used = used[np.argsort(-self.bounds[used], kind="stable")]
        bounds, self.bounds[used] = self.bounds[used], -np.inf
        return taken(self.boxes, used), bounds

    def prune(self, up_to: float) -> float:
        """Forget the boxes whose bound is no higher than this, and return the highest of theirs."""
        low = self.bounds <= up_to
        highest, self.bounds[low] = self.bounds[low].max(initial=-np.inf), -np.inf
        return float(highest)
