"""Boxes that have real ends as well as cells, since a box about a row ends inside its cells.

Trees see only the cells. Formulas and slopes see the ends.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.engines.intervals import Range, range_of
from paribus.engines.regions.cells import Boxes, packed, unpacked
from paribus.engines.regions.region import Pairs, Region

_ONE = np.uint64(1)


class NearBoxes(NamedTuple):
    """`Boxes`, whose amounts lie from `low` to `high`, each about the point `own` of a row.

    Only a derived place holds both runs and a single: its missing value.
    """

    first: Array
    last: Array
    mask: Array
    low: Array
    high: Array
    own: Array

    @property
    def cells(self) -> Boxes:
        return Boxes(self.first, self.last, self.mask)

    def take(self, which: Array) -> "NearBoxes":
        return NearBoxes(*(each[which] for each in self))


class Shaper:
    """Makes, narrows and cuts the boxes of one region."""

    def __init__(self, region: Region) -> None:
        self.region, self.space = region, region.space
        self.runs, self.starts = self.space.runs[region.own], self.space.starts[region.own]

    @cached_property
    def cell_ends(self) -> Array:
        """As `Space.ends`. A derived value that has overflowed belongs to the outermost cell."""
        ends, space = self.space.ends.copy(), self.space
        for at in filter(space.runs.__getitem__, space.derived):
            ends[0, space.starts[at]] = -np.inf
            ends[1, space.starts[at] + space.runs[at] - 1] = np.inf
        return ends

    def at(self, points: Array) -> NearBoxes:
        """The box of each point alone."""
        cells = self.region.cells_of(points)
        are_runs, mask = (
            (cells >= 0) & (cells < self.runs),
            np.zeros((*cells.shape, self.space.words), np.uint64),
        )
        row, place = np.nonzero(cells >= self.runs)
        bit = cells[row, place] - self.runs[place]
        mask[row, place, bit >> 6] = _ONE << (bit & 63).astype(np.uint64)
        first, last = (np.where(are_runs, cells, none).astype(np.int32) for none in (0, -1))
        return NearBoxes(first, last, mask, points, points, points)

    def around(self, own: Array, low: Array, high: Array) -> NearBoxes:
        """See `RowBounder.around`."""
        region, whole, is_derived = self.region, self.region.box, self.region.is_derived
        first, last, mask = region.cells_of(low), region.cells_of(high), self.at(own).mask
        are_runs = (first >= 0) & (first < self.runs)
        for place in np.flatnonzero((low < high).any(axis=0) & (self.runs == 0) & ~is_derived):
            codes = np.arange(64 * self.space.words)
            held = (low[:, place, None] <= codes) & (codes <= high[:, place, None])
            mask[:, place] |= packed(held, self.space.words)
        # A requirement may be without a value only where the row's own is.
        mask[is_derived & (high == np.inf)] = ~np.uint64(0)
        first = np.where(are_runs, np.maximum(first, whole.first), 0).astype(np.int32)
        last = np.where(are_runs, np.minimum(last, whole.last), -1).astype(np.int32)
        return self.narrowed(
            NearBoxes(first, last, mask & whole.mask, low.copy(), high.copy(), own)
        )

    def within(self, boxes: NearBoxes, cells: Boxes) -> NearBoxes:
        """The part of each box that lies in these cells. Both are used up."""
        return self.narrowed(NearBoxes(*cells, boxes.low, boxes.high, boxes.own))

    def narrowed(self, boxes: NearBoxes) -> NearBoxes:
        """Bring cells and ends into line, with each other and with all that ties them, in place."""
        region, (first, last, mask, low, high, _) = self.region, boxes
        if not len(first):
            return boxes
        if isinstance(region, Pairs):
            region.paired(boxes.cells)
        has_runs, ends = first <= last, self.cell_ends
        np.maximum(low, ends[0].take(self.starts + first, mode="clip"), out=low, where=has_runs)
        np.minimum(high, ends[1].take(self.starts + last, mode="clip"), out=high, where=has_runs)
        last[low > high] = -1
        if isinstance(region, Pairs):
            self._pair(region, boxes)
        for place, side in region.formulas:
            formula = region.coordinates[place].expression
            assert formula is not None
            found = range_of(formula, partial(self._range, boxes, side))
            self._clip(boxes, place, found.low, found.high)
            mask[~found.missing, place] = 0
        for side in region.sides:
            for each in self.space.multiples:
                source, place = side[each.source], side[each.target]
                may_lack = np.asarray(mask[:, source].any(axis=1))
                found = Range(low[:, source], high[:, source], may_lack)
                self._clip(boxes, place, *each.ends(found, partial(self._range, boxes, side)))
        return boxes

    def _pair(self, pairs: Pairs, boxes: NearBoxes) -> None:
        for at, move in pairs.moves.items():
            if not self.runs[at]:
                continue
            for place, other in pairs.places(at), pairs.places(at)[::-1]:
                least, most = boxes.low[:, other], boxes.high[:, other]
                if not move.in_order or place == at:
                    least = pairs.furthest(at, least, -1)
                if not move.in_order or place != at:
                    most = pairs.furthest(at, most, 1)
                self._clip(boxes, place, least, most)

    def _clip(self, boxes: NearBoxes, place: int, least: Array, most: Array) -> None:
        """Keep the amounts from `least` to `most`, which is none where those are NaN."""
        first, last = boxes.first[:, place], boxes.last[:, place]
        low, high = boxes.low[:, place], boxes.high[:, place]
        has_runs, starts = first <= last, self.region.coordinates[place].low[1 : self.runs[place]]
        np.fmax(low, least, out=low, where=has_runs)
        np.fmin(high, most, out=high, where=has_runs)
        first[:] = np.maximum(first, np.searchsorted(starts, low, "right"))
        last[:] = np.minimum(last, np.searchsorted(starts, high, "right"))
        last[~(has_runs & (low <= high) & (least <= most))] = -1

    def _range(self, boxes: NearBoxes, side: Array, column: Name) -> Range:
        place = side[self.space.at(int(column))]
        has_runs = boxes.first[:, place] <= boxes.last[:, place]
        low, high = boxes.low[:, place], boxes.high[:, place]
        if has_runs.all():
            return Range(low, high, ~has_runs)
        found = self.space.range_in(boxes.cells, column, place)
        ends = np.where(has_runs, [low, high], [found.low, found.high])
        return Range(ends[0], ends[1], found.missing)

    def cut(self, boxes: NearBoxes, places: Array, values: Array, singles: Array) -> NearBoxes:
        """First each box's amounts up to a value of one place, with some `singles` of that place;
        and then the rest of each box."""
        count = len(places)
        parts, each = boxes.take(np.tile(np.arange(count), 2)), np.arange(count)
        parts.mask[each, places] &= singles
        parts.mask[count + each, places] &= ~singles
        for place in np.unique(places).tolist():
            own, lattice = each[places == place], self.region.coordinates[place].axis.lattice
            least, most = np.full(2 * count, -np.inf), np.full(2 * count, np.inf)
            most[own], after = values[own], lattice.after(values[own])
            beyond = boxes.own[own, place]  # A row may hold a value that is not listed.
            least[count + own] = np.where(beyond > values[own], np.fmin(after, beyond), after)
            least[count + own[values[own] == np.inf]] = np.nan
            self._clip(parts, place, least, most)
        return self.narrowed(parts)

    def point_in(self, boxes: NearBoxes, places: Array, shares: Array) -> Array:
        """As near to the row as can be, but at these shares of the way in some places."""
        region, has_runs = self.region, boxes.first <= boxes.last
        points = boxes.own.copy()
        with np.errstate(all="ignore"):
            points[:, places] = boxes.low[:, places] * (1 - shares) + boxes.high[:, places] * shares
        points[:, places] = region.snapped(points.copy())[:, places]
        points = np.where(has_runs, points.clip(boxes.low, boxes.high), boxes.own)
        for place in self.levels:
            held = unpacked(boxes.mask[:, place], len(region.coordinates[place]))
            points[:, place] = region.coordinates[place].low[held.argmax(axis=1)]
        return region.completed(points)

    @cached_property
    def levels(self) -> list[int]:
        """The places of the categories that move."""
        if not isinstance(pairs := self.region, Pairs):
            return []
        return [place for at in pairs.moves if not self.runs[at] for place in pairs.places(at)]

    def holds(self, boxes: NearBoxes, points: Array) -> Array:
        """Whether each box holds its point, in the places that follow from others."""
        places = np.union1d(np.flatnonzero(self.region.is_derived), self.region.tied).astype(int)
        x, has_runs = points[:, places], (boxes.first <= boxes.last)[:, places]
        inside = has_runs & (boxes.low[:, places] <= x) & (x <= boxes.high[:, places])
        single = self.space.cells_of(x, self.region.own[places]) - self.runs[places]
        word = np.take_along_axis(boxes.mask[:, places], single.clip(0)[:, :, None] >> 6, axis=2)
        is_held = (word[:, :, 0] >> (single & 63).astype(np.uint64)) & _ONE == _ONE
        return np.asarray(np.where(single >= 0, is_held, inside).all(axis=1))
