"""The bounder for sums of trees and linear terms, in boxes about rows."""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.near import slopes
from paribus.engines.regions.near.boxes import NearBoxes, Shaper
from paribus.engines.regions.pool import joined
from paribus.engines.regions.relaxation import Relaxation
from paribus.engines.regions.search import Branching
from paribus.engines.regions.splitting import Split, Splitter

_TRIES = 8
"""So many points are drawn in a box, for one whose formulas give the cells that are wanted."""
_SLOPED_POINTS = 3
"""So many of those are tried, where more matters than their cells."""
_BOX_WORK, _TREE_WORK, _PLACE_WORK, _FORMULA_WORK, _TERM_WORK = 2e3, 50, 150, 1500, 1000
"""What a box costs: once, and for each tree, place, derived place and sloped term."""
_IDLE = 1e-4
"""So much a sum counts in choosing a split, where it has no say alone."""
_ALL, _NONE = ~np.uint64(0), np.uint64(0)


class NearBounder:
    """A `search.RowBounder`. It splits a box where the trees' best leaves disagree. Where they
    agree, it carves out the part in which they meet, and last halves what formulas or slopes read.
    """

    def __init__(self, relaxation: Relaxation) -> None:
        self.relaxation, region = relaxation, relaxation.region
        self.region, self.shaper = region, Shaper(region)
        sums, weights = relaxation.sums(slopes.without_slopes)
        self.splitter = Splitter(sums, weights, self.shaper.runs, region.space.sizes[region.own])
        self.addends = [slopes.addends(region, each) for each in relaxation.mixes()]
        terms = [term for model in relaxation.models for term in model.terms]
        sloped = [each.coordinate for each in terms if slopes.is_sloped(each)]
        self.is_tight, self.is_sloped = not sloped, np.isin(region.own, sloped)
        self.is_loose = self.is_sloped | np.isin(np.arange(len(region.own)), region.tied)
        self.is_loose &= ~region.is_derived
        self.is_gated = any(each.readout.cases for each in (relaxation.new, relaxation.old) if each)
        self.lean = relaxation.lean()
        self.spans = np.array([each.axis.feature.span or 1 for each in region.coordinates])
        self.box_work = (
            _BOX_WORK
            + _TREE_WORK * len(self.splitter.index.owner)
            + _PLACE_WORK * len(region.own)
            + _FORMULA_WORK * len(region.formulas)
            + _TERM_WORK * sum(map(len, self.addends))
        )

    def around(self, own: Array, low: Array, high: Array) -> NearBoxes:
        return self.shaper.around(own, low, high)

    def branch(self, boxes: NearBoxes, prune_at: Array, step: int) -> Branching[NearBoxes]:
        split, work = self.splitter.split(boxes.cells, self._weights(boxes))
        bounds = self._bounds(split.bounds, boxes)
        is_open = bounds > prune_at
        own = np.flatnonzero((is_open & split.divided).repeat(2))
        children = self.shaper.within(boxes.take(own // 2), split.children.take(own))
        parents, sums = own // 2, split.child_bounds[own]
        # Boxes whose best leaves disagree seldom give a better point, and are tried ever less.
        is_tried = is_open if step & (step + 1) == 0 else is_open & ~split.divided
        tried = np.flatnonzero(is_tried if step else bounds > -np.inf)
        points, sources, fits = self._guesses(boxes.take(tried), split, tried, step)
        has_point = np.isin(np.arange(len(bounds)), sources[fits])
        if len(loose := np.flatnonzero(is_open & ~split.divided)):
            is_cut, parts = self._carved(boxes.take(loose), split, loose, has_point[loose])
            more = np.tile(loose[is_cut], 2)
            children, parents = joined([children, parts]), np.append(parents, more)
            sums = np.vstack([sums, split.bounds[more]])
        constant = fits & self.is_tight & is_open[sources] & ~np.isin(sources, parents)
        child_bounds = self._bounds(sums, children)
        return Branching(bounds, children, parents, child_bounds, points, work, sources, constant)

    def values(self, points: Array) -> Array:
        """The bound at each point, which is its value unless the model's own rounding decides."""
        boxes = self.shaper.at(points)
        return self._bounds(self.splitter.bounds(boxes.cells)[0], boxes)

    def _weights(self, boxes: NearBoxes) -> Array | None:
        """Behind a gate, most sums have no say in a box: the bound stays if they alone fall."""
        if not self.is_gated:
            return None
        (low, high), count = self.splitter.ranges(boxes.cells)[0], len(self.splitter.weights)
        lowered = np.where(np.eye(count + 1, count, dtype=bool)[:, None], low, high)
        added = self._added(np.zeros_like(high), boxes)
        bounds = self.relaxation.bounds((lowered + added).reshape(-1, count)).reshape(count + 1, -1)
        return np.ascontiguousarray(
            np.where((bounds[:-1] < bounds[-1]).T, 1, _IDLE) * self.splitter.weights
        )

    def _added(self, sums: Array, boxes: NearBoxes) -> Array:
        """With the sloped terms."""
        sums = sums.copy()
        with np.errstate(all="ignore"):
            for at, addends in enumerate(self.addends if len(sums) else ()):
                sums[:, at] += sum(each(boxes) for each in addends)
        return sums

    def _bounds(self, sums: Array, boxes: NearBoxes) -> Array:
        bounds = self.relaxation.bounds(self._added(sums, boxes))
        return np.where(boxes.cells.is_empty, -np.inf, bounds)

    def _guesses(
        self, boxes: NearBoxes, split: Split, tried: Array, step: int
    ) -> tuple[Array, Array, Array]:
        """Points where the best leaves meet, the box of each, and whether each truly lies there."""
        shaper, every = self.shaper, np.arange(len(tried))
        guess = shaper.within(boxes.take(every), split.guess.take(tried))
        is_empty = guess.cells.is_empty
        for own, whole in zip(guess, boxes, strict=True):
            own[is_empty] = whole[is_empty]
        sloped, loose = np.flatnonzero(self.is_sloped), np.flatnonzero(self.is_loose)
        points = shaper.point_in(guess, sloped, self.lean[sloped])
        fits = shaper.holds(guess, points)
        again = np.flatnonzero(~fits) if self.is_tight else every
        if len(again) and len(loose):
            # A quarter of the shares lie beyond the ends, and so choose those.
            shares = np.random.default_rng(step).uniform(-1 / 6, 7 / 6, (_TRIES, len(loose)))
            drawn = guess.take(again.repeat(_TRIES))
            more = shaper.point_in(drawn, loose, np.tile(shares.clip(0, 1), (len(again), 1)))
            kept = shaper.holds(drawn, more).reshape(-1, _TRIES)
            kept &= kept.cumsum(axis=1) <= (1 if self.is_tight else _SLOPED_POINTS - 1)
            points, every = (
                np.vstack([points, more[kept.ravel()]]),
                np.append(every, again[np.nonzero(kept)[0]]),
            )
            fits = np.append(fits, np.ones(kept.sum(), bool))
        return points, tried[every], fits & ~is_empty[every]

    def _carved(
        self, boxes: NearBoxes, split: Split, loose: Array, has_point: Array
    ) -> tuple[Array, NearBoxes]:
        """Which of the boxes whose best leaves agree are cut, and the two parts of each.

        If a point attains the bound and yet leaves the box open, then the model's own rounding
        decides there. So the box is carved in every place, until the model is constant in it.
        """
        guess, each = split.guess.take(loose), np.arange(len(loose))
        has_runs, is_settled = boxes.first <= boxes.last, has_point & self.is_tight
        lacks_runs = has_runs & (guess.first > guess.last)
        starts_later = has_runs & (guess.first > boxes.first) & ~lacks_runs
        ends_sooner = has_runs & (guess.last < boxes.last) & ~lacks_runs
        lacks_singles = (boxes.mask & ~guess.mask).any(axis=2)
        differs = lacks_runs | starts_later | ends_sooner | lacks_singles
        differs &= self.is_loose | self.region.is_derived | is_settled[:, None]
        with np.errstate(all="ignore"):
            widths = np.where(has_runs & self.is_loose, (boxes.high - boxes.low) / self.spans, 0)
        for place in self.shaper.levels:
            words = boxes.mask[:, place]
            several = ((words != 0).sum(axis=1) > 1) | (words & (words - np.uint64(1))).any(axis=1)
            widths[several, place] = np.inf
        widths[is_settled] = 0
        is_carved = np.asarray(differs.any(axis=1))
        places = np.where(is_carved, differs.argmax(axis=1), np.nan_to_num(widths).argmax(axis=1))
        at = each, places
        cells = np.where(starts_later[at], guess.first[at] - 1, guess.last[at])
        values = self.shaper.cell_ends[1].take(self.shaper.starts[places] + cells, mode="clip")
        values = np.where(is_carved, values, self._middles(boxes, places))
        # Where no cut of the runs carves, they go first and the singles go apart.
        is_apart = is_carved & ~(starts_later | ends_sooner)[at]
        values[is_apart] = np.inf
        singles = np.where(is_carved[:, None], guess.mask[at], _lowest_bit(boxes.mask[at]))
        singles[has_runs[at]] = _NONE
        is_cut = is_carved | (widths[at] > 0)
        parts = (own[is_cut] for own in (places, values, singles))
        return is_cut, self.shaper.cut(boxes.take(is_cut), *parts)

    def _middles(self, boxes: NearBoxes, places: Array) -> Array:
        """A value of each box's place from its low end on, and below its high end."""
        each = np.arange(len(places))
        low, high, middles = boxes.low[each, places], boxes.high[each, places], np.empty(len(each))
        for place in np.unique(places).tolist():
            own, lattice = places == place, self.region.coordinates[place].axis.lattice
            with np.errstate(invalid="ignore"):
                middles[own] = lattice.down(low[own] / 2 + high[own] / 2)
        return np.where((low < middles) & (middles < high), middles, low)


def _lowest_bit(masks: Array) -> Array:
    is_first = (masks != 0).cumsum(axis=1) == 1
    return np.where(is_first, masks & (_ALL - masks + np.uint64(1)), _NONE)
