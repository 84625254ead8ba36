"""Boxes of a region that are finer than its cells, since a network also changes within those."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, Name, starts_of
from paribus.data.lattice import Lattice
from paribus.engines.intervals import Range, range_of
from paribus.engines.regions.cells import HUGE, Boxes, packed, stretches, unpacked
from paribus.engines.regions.pool import taken
from paribus.engines.regions.region import Pairs, Region

_FAR_SPANS = 8
"""A range that reaches so many spans from the rows is halved by its order of magnitude."""
_TIED_SHARE = 0.1
"""A place that a formula or a move binds is halved in its turn, as if it had this share of the best
place's score while it is whole. Only that shows which boxes hold no input."""


class Spans(NamedTuple):
    """In place p, box b holds the amounts from `low[b, p]` to `high[b, p]` (none if the first is
    greater), and the singles that are `held`. Those of all places lie end to end."""

    low: Array
    high: Array
    held: Array

    @property
    def has_amounts(self) -> Array:
        return np.asarray(self.low <= self.high)

    def copy(self) -> "Spans":
        return Spans(self.low.copy(), self.high.copy(), self.held.copy())


class Geometry:
    """How the boxes of one region are narrowed and halved."""

    def __init__(self, region: Region) -> None:
        self.region, self.space, self.coordinates = region, region.space, region.coordinates
        starts = starts_of((self.space.sizes - self.space.runs)[region.own])
        self.singles = list(map(slice, starts[:-1].tolist(), starts[1:].tolist()))
        self._place_of = np.repeat(np.eye(len(region.own)), np.diff(starts), axis=0)
        self._stretches = list(map(self._allowed_amounts, range(len(region.own))))
        self._uneven = [
            place
            for place, own in enumerate(self.coordinates)
            if own.runs and (own.axis.lattice != Lattice() or self._stretches[place].shape[1] != 1)
        ]
        self.centres, self._spans = self._scales()

    def _allowed_amounts(self, place: int) -> Array:
        """The lows and the highs of the stretches. Listed values each make one, as do those that
        some row holds beside the list."""
        own, allowed = self.coordinates[place], self.region.allowed[self.region.own[place]]
        first, last = stretches(allowed[: own.runs]).T
        if own.axis.lattice.listed:
            first = last = np.flatnonzero(allowed[: own.runs])
        return np.array([own.low[first], own.high[last]])

    def _scales(self) -> tuple[Array, Array]:
        """A value in the midst of each place's cells, which follow the rows, and their spread."""
        found = np.tile([[0.0], [1.0]], len(self.coordinates))
        rows = self.space.positions_of(self.space.table)[:, self.region.own]
        for place, own in enumerate(self.coordinates):
            known = rows[
                np.isfinite(rows[:, place]) & ~np.isin(rows[:, place], own.low[own.runs :])
            ]
            if len(known):
                found[:, place] = np.median(known[:, place]), np.ptp(known[:, place]) or 1.0
        return found[0], found[1]

    @cached_property
    def root(self) -> Spans:
        ends = [(e[0].min(initial=np.inf), e[1].max(initial=-np.inf)) for e in self._stretches]
        low, high = np.reshape(ends, (-1, 2)).T.copy()
        both = zip(self.region.own.tolist(), self.coordinates, strict=True)
        held = [self.region.allowed[at][own.runs :] for at, own in both]
        whole = Spans(low[None], high[None], np.concatenate([np.zeros(0, bool), *held])[None])
        return self.narrowed(whole)

    def around(self, own: Array, low: Array, high: Array) -> Spans:
        """See `RowBounder.around`. They go only as far as the region does."""
        spans, cells = taken(self.root, np.zeros(len(own), np.int64)), self.region.cells_of(own)
        np.fmax(spans.low, low, out=spans.low)
        np.fmin(spans.high, high, out=spans.high)
        for place in np.flatnonzero(~self.region.is_derived):
            each, at = self.coordinates[place], np.s_[:, [place]]
            held, codes = cells[at] == range(each.runs, len(each)), each.low[each.runs :]
            if not each.axis.feature.numeric:
                held |= (low[at] <= codes) & (codes <= high[at])
            spans.held[:, self.singles[place]] &= held
            spans.low[cells[:, place] >= each.runs, place] = np.inf
        return self.narrowed(spans)

    def counts(self, spans: Spans) -> Array:
        """How many singles each place holds."""
        return np.asarray(spans.held @ self._place_of)

    def is_empty(self, spans: Spans) -> Array:
        return np.asarray((~spans.has_amounts & (self.counts(spans) == 0)).any(axis=1))

    def narrowed(self, spans: Spans) -> Spans:
        """To the values that columns hold, that moves reach and that formulas give, in place."""
        for place in self._uneven:
            self._admit(spans, place)
        if isinstance(self.region, Pairs):
            for at in self.region.moves:
                self._pair(self.region, spans, at)
        for place, side in self.region.formulas:
            own = self.coordinates[place]
            assert own.expression is not None
            found = range_of(own.expression, partial(self.range_in, spans, side))
            if own.runs:  # What has overflowed belongs to the outermost cell.
                low, high = (
                    np.clip(each, own.low[0], own.high[own.runs - 1]) for each in found[:2]
                )
                spans.low[:, place] = np.maximum(spans.low[:, place], np.fmin(low, np.inf))
                spans.high[:, place] = np.minimum(spans.high[:, place], np.fmax(high, -np.inf))
                self._admit(spans, place)
            spans.held[:, self.singles[place]] &= found.missing[:, None]
        lacking = ~spans.has_amounts
        spans.low[lacking], spans.high[lacking] = np.inf, -np.inf
        return spans

    def _admit(self, spans: Spans, place: int) -> None:
        (lows, highs), lattice = self._stretches[place], self.coordinates[place].axis.lattice
        lattice = lattice.plain if lattice.listed else lattice
        low, high = lattice.up(spans.low[:, place]), lattice.down(spans.high[:, place])
        first, last = np.searchsorted(highs, low), np.searchsorted(lows, high, "right") - 1
        spans.low[:, place] = np.maximum(low, np.append(lows, np.inf)[first])
        spans.high[:, place] = np.minimum(high, np.append(highs, -np.inf)[last])

    def _pair(self, region: Pairs, spans: Spans, at: int) -> None:
        """Keep the amounts of each input that have a partner in the other."""
        (a, b), (low, high, held) = region.places(at), spans
        if not self.coordinates[at].runs:
            return
        in_order, lacking = region.moves[at].in_order, ~spans.has_amounts[:, [a, b]].all(axis=1)
        for lower, upper in [(a, b)] if in_order else [(a, b), (b, a)]:
            low[:, lower] = np.fmax(low[:, lower], region.furthest(at, low[:, upper], -1))
            high[:, upper] = np.fmin(high[:, upper], region.furthest(at, high[:, lower], 1))
        if in_order:
            low[:, b], high[:, a] = low[:, [a, b]].max(axis=1), high[:, [a, b]].min(axis=1)
        lacking |= ~spans.has_amounts[:, [a, b]].all(axis=1)
        low[lacking, a] = low[lacking, b] = np.inf
        first, second = self.singles[a], self.singles[b]
        held[:, first] = held[:, second] = held[:, first] & held[:, second]

    def range_in(self, spans: Spans, side: Array, column: Name) -> Range:
        """The numbers that a formula can see in a column, at one side."""
        place = side[self.space.at(int(column))]
        own, ends = self.coordinates[place], np.array([spans.low[:, place], spans.high[:, place]])
        singles = self.space.domain.numbers(column, own.low[own.runs :])
        held = spans.held[:, self.singles[place]]
        amounts = np.where(ends[0] <= ends[1], ends, np.nan).T
        values = np.hstack([amounts, np.where(held, singles, np.nan)])
        missing = np.asarray((held & np.isnan(singles)).any(axis=1))
        return Range(np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1), missing)

    def middles(self, spans: Spans) -> Array:
        with np.errstate(all="ignore"):
            ends = (np.array([spans.low, spans.high]) - self.centres) / self._spans
            far = self.centres + self._spans * np.sinh(np.arcsinh(ends).mean(axis=0))
            is_far = (ends[1] - ends[0] > _FAR_SPANS) & (spans.low < far) & (far < spans.high)
            return np.where(is_far, far, spans.low / 2 + spans.high / 2)

    def points(self, spans: Spans, amounts: Array, liking: Array) -> Array:
        """Near these `amounts`. Where a box has none, or `liking` is above 0 for a single that it
        holds, with the single that is liked best."""
        points = np.clip(amounts.clip(-HUGE, HUGE), spans.low, spans.high)
        points = np.minimum(self.region.snapped(points), spans.high)
        liking = np.where(spans.held, np.nan_to_num(liking), -np.inf)
        for place, own in enumerate(self.coordinates):
            if (liked := liking[:, self.singles[place]]).size:
                is_single = ~spans.has_amounts[:, place] | (liked.max(axis=1) > 0)
                points[is_single, place] = own.low[own.runs + liked[is_single].argmax(axis=1)]
        return self.region.completed(points)

    def scores(self, spans: Spans, looseness: Array) -> Array:
        """For halving each place, from what is put down to its width. It is 0 where that is of no
        use. A derived place hands its share to those of its formula."""
        scores, counts = np.nan_to_num(looseness, nan=HUGE, posinf=HUGE), self.counts(spans)
        for place, side in self.region.formulas:
            if scores[:, place].any():
                sources = side[self.space.inputs(self.region.own[place])]
                gains = np.array([self._gain(spans, place, side, each) for each in sources]).T
                scores[:, sources] += scores[:, [place]] * gains / gains.sum(axis=1, keepdims=True)
        is_wide = (spans.low < spans.high) | (counts + spans.has_amounts > 1)
        scores[~is_wide | self.region.is_derived] = 0
        if len(tied := self.region.tied):
            shares = np.where(counts > 0, 1, self.shares(spans))[:, tied] * is_wide[:, tied]
            best = scores.max(axis=1, keepdims=True)
            scores[:, tied] += _TIED_SHARE * np.where(best > 0, best, 1 / HUGE) * shares
        return scores

    def shares(self, spans: Spans) -> Array:
        """The width of each place's amounts, as a share of the region's."""
        whole = self.root.high / 2 - self.root.low / 2
        shares = (spans.high / 2 - spans.low / 2) / np.minimum(whole, _FAR_SPANS * self._spans)
        return np.where(spans.low < spans.high, np.minimum(shares, 1), 0)

    def _gain(self, spans: Spans, place: int, side: Array, source: int) -> Array:
        """By which share a formula's range shrinks if one of its places is held in the middle."""
        formula, fixed = self.coordinates[place].expression, spans.copy()
        assert formula is not None
        is_wide = spans.low[:, source] < spans.high[:, source]
        fixed.low[is_wide, source] = fixed.high[is_wide, source] = self.middles(spans)[
            is_wide, source
        ]
        whole, part = (range_of(formula, partial(self.range_in, e, side)) for e in (spans, fixed))
        shrinks = np.nan_to_num(1 - (part.high - part.low) / (whole.high - whole.low)).clip(0, 1)
        has_choice = spans.held[:, self.singles[source]].sum(axis=1) + spans.has_amounts[:, source]
        return np.where(has_choice > 1, 1, shrinks + _TIED_SHARE * is_wide) + 1 / HUGE

    def halves(self, spans: Spans, places: Array, wanted: Spans) -> tuple[Spans, Spans]:
        """Each box in two, at one of its places: at an edge of the part that is `wanted`, and else
        in the middle. A place that has both amounts and singles parts with those first."""
        left, right, middles = spans.copy(), spans.copy(), self.middles(spans)
        for place in np.unique(places).tolist():
            box, own = np.flatnonzero(places == place), self.singles[place]
            low, high, held = spans.low[box, place], spans.high[box, place], spans.held[box, own]
            start, end = wanted.low[box, place], wanted.high[box, place]
            cut = middles[box, place]
            for edge in (end, np.nextafter(start, -np.inf)):
                cut = np.where((low <= edge) & (edge < high), edge, cut)
            cut = np.where(held.any(axis=1), high, np.minimum(cut, np.nextafter(high, -np.inf)))
            left.high[box, place], right.low[box, place] = cut, np.nextafter(cut, np.inf)
            chosen = held & wanted.held[box, own]
            is_part = chosen.any(axis=1) & (chosen != held).any(axis=1)
            early = 2 * held.cumsum(axis=1) <= held.sum(axis=1, keepdims=True)
            first = held & np.where(is_part[:, None], chosen, early) & (low > high)[:, None]
            left.held[box, own], right.held[box, own] = first, held & ~first
        return left, right

    def cuts(self, spans: Spans, part: Spans) -> Array:
        """In which places each box can be split at an edge of a part."""
        edges = np.array([np.nextafter(part.low, -np.inf), part.high])
        inside = ((spans.low <= edges) & (edges < spans.high)).any(axis=0)
        lost = ((spans.held & ~part.held) @ self._place_of > 0) | (
            spans.has_amounts & ~part.has_amounts
        )
        return np.asarray(inside | (lost & (self.counts(spans) + spans.has_amounts > 1)))

    def cells(self, spans: Spans) -> Boxes:
        """The least boxes of cells around them."""
        first, last = np.zeros((2, *spans.low.shape), np.int32)
        mask = np.zeros((*first.shape, self.space.words), np.uint64)
        for place, own in enumerate(self.coordinates):
            ends = [spans.low[:, place], spans.high[:, place]]
            first[:, place], last[:, place] = np.searchsorted(own.low[1 : own.runs], ends, "right")
            mask[:, place] = packed(spans.held[:, self.singles[place]], self.space.words)
        return Boxes(first, np.where(spans.has_amounts, last, np.int32(-1)), mask)

    def of_cells(self, boxes: Boxes) -> Spans:
        starts, has_runs = self.space.starts[self.region.own], boxes.first <= boxes.last
        low = self.space.ends[0].take(starts + boxes.first, mode="clip")
        high = self.space.ends[1].take(starts + boxes.last, mode="clip")
        held = [unpacked(boxes.mask[:, at], e.stop - e.start) for at, e in enumerate(self.singles)]
        return Spans(
            np.where(has_runs, low, np.inf), np.where(has_runs, high, -np.inf), np.hstack(held)
        )
