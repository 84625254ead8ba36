"""What a search ranges over: the inputs of a region, or pairs that differ in one feature."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.engines.intervals import Range, direction_of, range_of
from paribus.engines.regions.cells import Boxes, Coordinate, packed, stretches, unpacked
from paribus.engines.regions.leaves import Leaves
from paribus.engines.regions.space import Space


class Region:
    """The inputs whose cells are all `allowed`; by default, those that the schema allows.

    A box or a point has one place for each of `own`, which names a coordinate of the space. Each of
    `sides` lists the places that make up one input.
    """

    def __init__(self, space: Space, allowed: Sequence[Array] | None = None) -> None:
        self.space = space
        self.allowed = [each.inside for each in space.coordinates] if allowed is None else allowed
        self.own = np.arange(len(space.coordinates))
        self.sides = [self.own]

    @cached_property
    def coordinates(self) -> list[Coordinate]:
        return [self.space.coordinates[at] for at in self.own]

    @cached_property
    def box(self) -> Boxes:
        """The least box around it all."""
        whole = self.space.box(self.allowed)
        return self.narrowed(Boxes(*(np.ascontiguousarray(each[:, self.own]) for each in whole)))

    @property
    def fences(self) -> list[Leaves]:
        """Trees worth 0 that have no leaf in the gaps between the allowed runs."""
        fences = []
        for place, (at, own) in enumerate(zip(self.own.tolist(), self.coordinates, strict=True)):
            if len(stretches(self.allowed[at][: own.runs])) > 1:
                every = Leaves.by_cell(place, own, np.zeros(len(own)), self.space.words)
                kept = np.flatnonzero(self.allowed[at])
                fences.append(every.take(kept, np.array([0, len(kept)])))
        return fences

    @cached_property
    def tied(self) -> list[int]:
        """The places that bind each other in ways that the leaves don't show."""
        formulas = (self.space.coordinates[at].expression for at in self.space.derived)
        sources = {self.space.at(int(name)) for each in formulas if each for name in each.columns}
        return np.flatnonzero(np.isin(self.own, list(sources))).tolist()

    def narrowed(self, boxes: Boxes) -> Boxes:
        """Take from each derived column the cells that its formula can't reach, in place."""
        for side in self.sides:
            for at in self.space.derived:
                own, place = self.space.coordinates[at], side[at]
                assert own.expression is not None
                found = range_of(own.expression, lambda name, s=side: self._range(boxes, name, s))  # type: ignore[misc]
                low, high = (np.searchsorted(own.low[1 : own.runs], e, "right") for e in found[:2])
                high = np.where(np.isnan(found.high), -1, high)
                boxes.first[:, place] = np.maximum(boxes.first[:, place], low)
                boxes.last[:, place] = np.minimum(boxes.last[:, place], high)
                boxes.mask[~found.missing, place] = 0
        return boxes

    def _range(self, boxes: Boxes, column: Name, side: Array) -> Range:
        return self.space.range_in(boxes, column, side[self.space.at(int(column))])

    def halved(self, boxes: Boxes) -> tuple[Array, Boxes]:
        """Which boxes have a tied place with several cells, and the two halves of each of those."""
        tied = np.array(self.tied, dtype=np.int64)
        runs = np.maximum(boxes.last[:, tied] - boxes.first[:, tied] + 1, 0)
        singles = np.unpackbits(boxes.mask[:, tied].copy().view(np.uint8), axis=2).sum(axis=2)
        sizes = np.where((runs > 0) & (singles > 0), 2**30, runs + singles.astype(np.int64))
        wide = sizes.max(axis=1, initial=0) > 1
        left, right = boxes.take(wide), boxes.take(wide)
        if wide.any():
            at = np.arange(left.size), tied[sizes[wide].argmax(axis=1)]
            flags = unpacked(left.mask[at], 64 * self.space.words)
            has_runs, has_singles = left.first[at] <= left.last[at], flags.any(axis=1)
            early = 2 * flags.cumsum(axis=1) <= flags.sum(axis=1, keepdims=True)
            left.mask[at] = packed(flags & early & ~has_runs[:, None], self.space.words)
            right.mask[at] &= ~left.mask[at]
            middle = (left.first[at] + left.last[at]) // 2
            left.last[at] = np.where(has_singles, left.last[at], middle)
            right.first[at] = left.last[at] + 1
        return wide, Boxes.joined([left, right])

    def points(self, boxes: Boxes, shares: Array) -> Array:
        """A position in each place of each box, at this share of the way through its cells."""
        return self.completed(self._drawn(boxes, shares))

    def _drawn(self, boxes: Boxes, shares: Array) -> Array:
        table, shares = self._table, shares.clip(0, 1)
        flags = unpacked(boxes.mask.reshape(-1, self.space.words), table.shape[2] - self._most_runs)
        counts = flags.cumsum(axis=1).reshape(*boxes.first.shape, -1)
        rank = np.minimum(shares * counts[:, :, -1], counts[:, :, -1] - 1).astype(np.int64)
        single = self._most_runs + (counts > rank[:, :, None]).argmax(axis=2)
        has_runs, places = boxes.first <= boxes.last, np.arange(len(self.own))
        low = table[0, places, np.where(has_runs, boxes.first, single)]
        high = table[1, places, np.where(has_runs, boxes.last, single)]
        points = np.clip(low * (1 - shares) + high * shares, low, high)
        for place in np.flatnonzero(((low < points) & (points < high)).any(axis=0)):
            snapped = self.coordinates[place].axis.lattice.up(points[:, place])
            points[:, place] = np.where(has_runs[:, place], snapped, points[:, place])
        return np.asarray(np.clip(points, low, high))

    @cached_property
    def _most_runs(self) -> int:
        return int(self.space.runs.max())

    @cached_property
    def _table(self) -> Array:
        """Both ends of every cell, with each place's singles from `_most_runs` on."""
        singles = max(1, int((self.space.sizes - self.space.runs).max()))
        table = np.zeros((2, len(self.own), self._most_runs + singles))
        for place, own in enumerate(self.coordinates):
            cells = np.r_[: own.runs, self._most_runs : self._most_runs + len(own) - own.runs]
            table[:, place, cells] = own.low, own.high
        return table

    def completed(self, points: Array) -> Array:
        """With the places that follow from others brought into line, in place."""
        for side in self.sides if self.space.derived else ():
            points[:, side] = self.space.completed(points[:, side])
        return points

    def holds(self, points: Array) -> Array:
        inside = np.ones(len(points), dtype=bool)
        for at, own, values in zip(self.own.tolist(), self.coordinates, points.T, strict=True):
            cells = own.cells_of(values)
            inside &= self.allowed[at][cells] & (cells >= 0)
        return inside


class Pairs(Region):
    """Two inputs of a region that differ only in the coordinate `moving`, and in what is derived
    from it. If the coordinate has an order, the second has no less of it, and at most `reach` more.

    The second input has places of its own for the `moved` coordinates, after all the others.
    """

    def __init__(
        self, space: Space, allowed: Sequence[Array], moving: int, reach: float, in_order: bool
    ) -> None:
        super().__init__(space, allowed)
        self.moving, self.reach, self.in_order = moving, reach, in_order
        formulas = {at: space.coordinates[at].expression for at in space.derived}
        self.moved = [moving] + [
            at
            for at, each in formulas.items()
            if each and moving in (space.at(int(name)) for name in each.columns)
        ]
        second = self.own.copy()
        second[self.moved] = len(self.own) + np.arange(len(self.moved))
        self.sides, self.own = [self.own, second], np.append(self.own, self.moved)
        self.places = [moving, int(second[moving])]
        self.coordinate = space.coordinates[moving]

    @cached_property
    def tied(self) -> list[int]:
        return sorted({*super().tied, *self.places})

    def direction(self, at: int) -> int:
        """1 if a moved coordinate can only grow, -1 if it can only shrink, and else 0."""
        formula, whole = self.space.coordinates[at].expression, self.space.box(self.allowed)
        if formula is None or not self.coordinate.runs:
            return int(self.in_order and formula is None)
        return direction_of(
            formula, self.coordinate.column, lambda name: self.space.range_in(whole, name)
        )

    def ranks(self, codes: Array) -> Array:
        """Each level's place in the order. Those that the schema lacks have none."""
        ranks = self.coordinate.axis.feature.ranks
        assert ranks is not None
        known = np.append(ranks, np.nan)
        return np.asarray(known[np.fmin(codes, len(ranks)).astype(np.int64)])

    def narrowed(self, boxes: Boxes) -> Boxes:
        own, (a, b) = self.coordinate, self.places
        first, last = boxes.first, boxes.last
        if own.runs:
            least = own.low.take(first[:, b], mode="clip") - self.reach
            most = own.high.take(last[:, a], mode="clip") + self.reach
            first[:, a] = np.maximum(first[:, a], np.searchsorted(own.high[: own.runs], least))
            ends = np.searchsorted(own.low[: own.runs], most, "right") - 1
            last[:, b] = np.minimum(last[:, b], ends)
            first[:, b], last[:, a] = first[:, [a, b]].max(axis=1), last[:, [a, b]].min(axis=1)
        return super().narrowed(boxes)

    def _drawn(self, boxes: Boxes, shares: Array) -> Array:
        points, (a, b), own = super()._drawn(boxes, shares), self.places, self.coordinate
        if own.runs:
            least = own.axis.lattice.up(own.low.take(boxes.first[:, b], mode="clip") - self.reach)
            points[:, a] = np.maximum(points[:, a], least)
        return points

    def completed(self, points: Array) -> Array:
        a, b = self.places
        if self.coordinate.runs:
            most = self.coordinate.axis.lattice.down(points[:, a] + self.reach)
            points[:, b] = points[:, b].clip(points[:, a], most)
        elif self.in_order:
            wrong = ~(self.ranks(points[:, a]) <= self.ranks(points[:, b]))
            points[wrong, b] = points[wrong, a]
        return super().completed(points)
