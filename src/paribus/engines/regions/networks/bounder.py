"""The bounder for models with a network in them.

A `Relaxation` says which sums of raw scores bound the objective, as it does for forests. Here each
is bounded by a plane, a change also by `changes`, and any trees beside the networks by their best
leaves. A box is first clipped to where the planes leave room for a better point. Then it is halved
where that tightens most: at a place, or with many of those at the corner of one ReLU.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.networks.enclosure import BoxEnclosure, line_work
from paribus.engines.regions.networks.program import Bounded, NetworkProgram, Sums
from paribus.engines.regions.networks.spans import Spans
from paribus.engines.regions.networks.tuning import Heads, Looseness
from paribus.engines.regions.networks.units import Interval
from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.pool import joined, taken
from paribus.engines.regions.relaxation import Relaxation
from paribus.engines.regions.search import Branching

Losses = Callable[[Array, Array, Spans], Array]
"""For some of the boxes, with their planes' slopes: by how much each plane falls short of its top
at all the points that count."""
_FEW_ROUNDS, _MANY_ROUNDS, _FEW_PLACES = 4, 16, 7
"""Of tuning, for a box that the first bound leaves open. With more places, splits at ReLUs are the
rule, and those gain only what their multipliers are tuned to."""
_STEP_WORK, _SUM_WORK, _BOX_WORK, _NUMBER_WORK = 2e6, 1e6, 1e4, 30.0
"""What a step costs besides its bounds: once, and for each sum, box and number in a box."""
_ROUNDINGS = 3
"""Halving can't help once a point comes within so many roundings of each bound."""
_NOISE = 1e-13
"""Two outputs that differ by a smaller share count as equal."""
_SLACKS = np.arange(1, 5) / 5
"""Twice, the room in a sum is narrowed down to one of five parts."""
_DIRECT_SHARE = 0.25
"""Several sums are highest at different corners, so this share of their reach is looseness too."""
_LAST_RESORT = 1e-6
"""So much of it is, for one sum: its highest corner may be no input."""
_NEAREST_WEIGHT = 5
"""For the sum that is nearest to pruning a box alone, as one rival of a class can."""
_UNIT_SHARE = 3.0
"""A ReLU is split where so many times its gap exceeds all that is blamed on any one place."""


class Parts(NamedTuple):
    """`Spans`, with the ranges that each unit's sum keeps there, and the splits that led there.

    What was clipped off on the way has values up to `floor`, which stays a part of the bound.
    Tuning goes on from the `knobs`.
    """

    low: Array
    high: Array
    held: Array
    sums_low: Array
    sums_high: Array
    depth: Array
    floor: Array
    knobs: Array

    @property
    def spans(self) -> Spans:
        return Spans(self.low, self.high, self.held)


class Narrowed(NamedTuple):
    """`which` boxes stay open, what is left of them, their best `corners`, and `scores` for halving
    each place."""

    which: Array
    spans: Spans
    corners: Array
    scores: Array


class _Tuned(NamedTuple):
    """For each box that the first bound left open, and for each of its `sums` from there on.

    Each has a plane with these `slopes`, which may fall from `tops` by its `slack`. `weights` says
    how much each counts in choosing a split. The variables may be best at `inner`.
    """

    bounds: Array
    prune_at: Array
    ranges: Interval
    sums: Array
    tops: Array
    inner: Array
    knobs: Array
    slopes: Array
    slack: Array
    weights: Array
    loose: Looseness

    def mixed(self, each: Array) -> Array:
        return np.asarray((self.weights[:, :, None] * each).sum(axis=1))


class NetworkBounder:
    """A `search.Bounder`, for one sign of an objective."""

    is_tight = False

    def __init__(
        self, program: NetworkProgram, relaxation: Relaxation, objective: Objective
    ) -> None:
        self.program, self.frame, self.objective = program, program.frame, objective
        self.sums = Sums(program, relaxation)
        self.rounds = _MANY_ROUNDS if self.frame.root.low.size > _FEW_PLACES else _FEW_ROUNDS

    @classmethod
    def each(cls, program: NetworkProgram, objective: Objective) -> list["NetworkBounder"]:
        both = zip(program.relaxations(objective), objective.signs, strict=False)
        return [cls(program, own, replace(objective, signs=(sign,))) for own, sign in both]

    @property
    def root(self) -> Parts:
        return self.parts(self.frame.root)

    def parts(self, spans: Spans) -> Parts:
        unknown = np.full((len(spans.low), self.program.circuit.starts[-1]), np.inf)
        count = len(unknown)
        knobs = np.full((count, len(self.sums.weights), unknown.shape[1]), np.nan, np.float32)
        depth, floor = np.zeros(count, np.int64), np.full(count, -np.inf)
        return Parts(*spans, -unknown, unknown, depth, floor, knobs)

    def values(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._at(points)[0]

    def _at(self, points: Array) -> tuple[Array, Array]:
        """The objective, and each sum."""
        values, inside = np.full(len(points), -np.inf), self.frame.holds(points)
        sums = np.full((len(points), len(self.sums.weights)), -np.inf)
        if inside.any():
            raws = self.program.raws(points[inside])
            outputs = self.program.outputs(raws)
            if len(outputs) > 1:  # The two copies add up their terms in different orders.
                outputs[1] = np.where(np.isclose(outputs[0], outputs[1], _NOISE, 0), *outputs)
            values[inside] = self.objective(outputs)
            sums[inside] = self.sums.at(raws)
        return values, sums

    @property
    def box_work(self) -> float:
        """What one box costs in a large batch, if a quarter of its units are both on and off."""
        layers, entries, total = self.program.circuit.layers, 0, 0.0
        for layer in layers:
            total += len(layer.sums) / 2 * line_work(entries, len(layer.sums))
            entries += layer.sums.entries
        numbers = int(self.program.circuit.starts[-1] + self.frame.flags[-1])
        lines = 2 * (self.rounds + 3) * len(self.sums.weights)
        return total + lines * line_work(entries, 4 * numbers) + _BOX_WORK

    def branch(self, boxes: Parts, prune_at: float) -> Branching[Parts]:
        found, values = self.explore(boxes, np.full(len(boxes.low), prune_at))
        best = np.argsort(-values)[:1]
        return replace(found, points=found.points[best], sources=found.sources[best])

    @np.errstate(all="ignore")
    def explore(self, boxes: Parts, prune_at: Array) -> tuple[Branching[Parts], Array]:
        """With a level to prune at for each box. The objective at each point comes too."""
        inherited = Interval(boxes.sums_low, boxes.sums_high)
        enclosure = BoxEnclosure(self.program.circuit, self.frame.ranges(boxes.spans), inherited)
        first = self.sums.bounded(boxes.spans, enclosure)
        boxes = Parts(*boxes.spans, *enclosure.all_sums, boxes.depth + 1, boxes.floor, boxes.knobs)
        is_empty = self.frame.is_empty(boxes.spans) | enclosure.is_empty
        bounds = np.where(is_empty, -np.inf, self.sums.bound(first.total))
        which = np.flatnonzero(bounds > prune_at)
        children, parents = taken(boxes, which[:0]), which
        points, values = boxes.low[:0], bounds[:0]
        if len(which):
            tuned = self._tuned(
                enclosure, first, which, prune_at[which], boxes.knobs[which], self.rounds
            )
            own, bounds[which] = taken(boxes, which), np.fmin(bounds[which], tuned.bounds)
            points, values, is_attained = self._guesses(own.spans, tuned)
            own, kept = self._clipped(own, tuned)
            is_gone = self.frame.is_empty(own.spans) | (kept.low > kept.high).any(axis=1)
            bounds[which[is_gone]] = np.minimum(bounds, prune_at)[which[is_gone]]
            split = np.flatnonzero((bounds > prune_at)[which] & ~is_attained)
            share = _DIRECT_SHARE if self.sums.are_apart else _LAST_RESORT
            scores = (each[split] for each in self._scores(own.spans, tuned, kept, share))
            wanted = taken(first.wanted, which[split])
            children, parents = self._children(taken(own, split), wanted, *scores)
            # What was clipped down to a single input is not split, but is bounded anew.
            whole = np.delete(split, parents)
            whole = whole[_differ(taken(own.spans, whole), taken(boxes.spans, which[whole]))]
            children = joined([children, taken(own, whole)])
            parents = which[np.append(split[parents], whole)]
        bounds = np.maximum(bounds, boxes.floor)
        child_bounds = np.where(
            self.frame.is_empty(children.spans), children.floor, bounds[parents]
        )
        work = enclosure.work + first.work + self.frame.work + _STEP_WORK
        work += _SUM_WORK * len(self.sums.weights) + _BOX_WORK * len(bounds)
        work += _NUMBER_WORK * sum(each.size for each in boxes)
        sources = np.resize(which, len(points))
        return Branching(bounds, children, parents, child_bounds, points, work, sources), values

    def narrow(self, spans: Spans, prune_at: float, losses: Losses) -> Narrowed:
        """For a search that splits boxes in its own way, and looks only at some of their points."""
        enclosure = BoxEnclosure.of(self.program.circuit, self.frame.ranges(spans))
        first = self.sums.bounded(spans, enclosure)
        is_open = ~self.frame.is_empty(spans) & (self.sums.bound(first.total) > prune_at)
        if not len(which := np.flatnonzero(is_open)):
            return Narrowed(which, taken(spans, which), spans.low[:0], spans.low[:0])
        knobs = self.parts(taken(spans, which)).knobs
        tuned = self._tuned(
            enclosure, first, which, np.full(len(which), prune_at), knobs, _FEW_ROUNDS
        )
        sums = np.fmin(tuned.sums, tuned.tops - losses(which, tuned.slopes, taken(spans, which)))
        kept = self._kept(tuned.slopes, tuned.slack, tuned.ranges)
        spans = self.frame.clipped(taken(spans, which), kept)
        corners = self.frame.guesses(spans, tuned.mixed(tuned.slopes), tuned.inner)[0]
        scores = self._scores(spans, tuned, kept, _DIRECT_SHARE)[0]
        scores += scores.max(axis=1, keepdims=True) * self.sums.cut_by_trees(
            spans, taken(first.wanted, which)
        )
        is_open = ~self.frame.is_empty(spans) & (self.sums.bound(sums) > prune_at)
        return Narrowed(which[is_open], taken(spans, is_open), corners[is_open], scores[is_open])

    def _tuned(
        self,
        enclosure: BoxEnclosure,
        first: Bounded,
        which: Array,
        prune_at: Array,
        knobs: Array,
        rounds: int,
    ) -> _Tuned:
        heads = Heads(enclosure, self.sums.head, *self.sums.lines(which))
        shape = len(which), len(self.sums.weights), -1
        planes, turned = heads.tuned(knobs.reshape(len(heads.box), knobs.shape[2]), rounds)
        loose = Looseness(*(each.reshape(shape) for each in heads.looseness()))
        tops, slopes = (
            planes.top.reshape(shape[:2]) + first.trees[which],
            planes.slopes.reshape(shape),
        )
        sums, ranges = np.fmin(tops, first.total[which]), enclosure.ranges[0].take(which)
        slack = self._slack(sums, tops, slopes, ranges, prune_at)
        nearest = np.nan_to_num(slack / loose.by_variable.sum(axis=2), nan=np.inf, posinf=np.inf)
        is_nearest = np.isfinite(nearest) & (nearest == nearest.min(axis=1, keepdims=True))
        return _Tuned(
            bounds=self.sums.bound(sums),
            prune_at=prune_at,
            ranges=ranges,
            sums=sums,
            tops=tops,
            inner=heads.mean_corners.reshape(shape).mean(axis=1),
            knobs=turned.reshape(knobs.shape),
            slopes=slopes,
            slack=slack,
            weights=self.sums.weights * np.where(is_nearest, _NEAREST_WEIGHT, 1),
            loose=loose._replace(rounding=loose.rounding[:, :, 0] + first.rounding[which]),
        )

    def _guesses(self, spans: Spans, tuned: _Tuned) -> tuple[Array, Array, Array]:
        """Some points of each box and their values, and whether one attains all its bounds."""
        points = np.vstack(self.frame.guesses(spans, tuned.mixed(tuned.slopes), tuned.inner))
        values, reached = self._at(points)
        gaps = tuned.sums - reached.reshape(-1, *tuned.sums.shape)
        attains = (gaps <= _ROUNDINGS * tuned.loose.rounding).all(axis=2)
        return points, values, np.asarray(attains.any(axis=0))

    def _clipped(self, boxes: Parts, tuned: _Tuned) -> tuple[Parts, Interval]:
        ranges, kept = tuned.ranges, self._kept(tuned.slopes, tuned.slack, tuned.ranges)
        is_cut = ((kept.low > ranges.low) | (kept.high < ranges.high)).any(axis=1)
        floor = np.where(is_cut, np.maximum(boxes.floor, tuned.prune_at), boxes.floor)
        spans = self.frame.clipped(boxes.spans, kept)
        return boxes._replace(**spans._asdict(), floor=floor, knobs=tuned.knobs), kept

    def _slack(
        self, sums: Array, tops: Array, slopes: Array, ranges: Interval, prune_at: Array
    ) -> Array:
        """How far each plane may fall from its top, before the box is pruned by that sum alone.

        It is infinite if no one variable can bring that about.
        """
        count, width = sums.shape
        reach = np.abs(slopes) * ranges.width[:, None]
        start, step = np.zeros(sums.shape), 1.25 * reach.max(axis=2, initial=0)
        slack = np.full(sums.shape, np.inf)
        for _ in range(2):
            tried = start + step * _SLACKS[:, None, None]
            lowered = np.fmin(sums, tops - tried)[..., None]
            every = np.where(np.eye(width, dtype=bool), lowered, sums[:, None, :])
            bounds = self.sums.bound(every.reshape(-1, width)).reshape(-1, count, width)
            prunes = (bounds <= prune_at[:, None]) & np.isfinite(tops - tried)
            slack = np.minimum(slack, np.where(prunes, tried, np.inf).min(axis=0))
            step = step * _SLACKS[0]
            start = np.where(np.isfinite(slack), slack - step, 0)
        return slack

    def _kept(self, slopes: Array, slack: Array, ranges: Interval) -> Interval:
        """The ranges of the variables outside which some plane falls by more than its slack."""
        low, high, flags = ranges.low.copy(), ranges.high.copy(), self.frame.flags
        own, plain = slopes[:, :, : flags[0]], np.s_[:, : flags[0]]
        room = slack[:, :, None] / np.abs(own) * (1 + 1e-9)
        down, up = (np.where(each, room, np.inf).min(axis=1) for each in (own > 0, own < 0))
        low[plain] = np.fmax(low[plain], np.nextafter(ranges.high[plain] - down, -np.inf))
        high[plain] = np.fmin(high[plain], np.nextafter(ranges.low[plain] + up, np.inf))
        for group in map(slice, flags[:-1], flags[1:]):
            each = np.where(high[:, None, group] > 0, slopes[:, :, group], -np.inf)
            falls = each.max(axis=2, keepdims=True) - each > slack[:, :, None]
            high[:, group] *= ~falls.any(axis=1)
        return Interval(low, high)

    def _scores(
        self, spans: Spans, tuned: _Tuned, kept: Interval, share: float
    ) -> tuple[Array, Array]:
        """For splitting at each place, and at each ReLU. A `share` of the planes' reach counts."""
        reach = tuned.mixed(np.abs(tuned.slopes)) * kept.width
        blame = tuned.mixed(tuned.loose.by_variable) * kept.width / tuned.ranges.width
        blame = np.where(kept.width > 0, blame, 0)
        blame += share * reach
        by_unit = np.nan_to_num(tuned.mixed(tuned.loose.by_unit), posinf=0)
        return self.frame.scores(spans, blame, reach), by_unit

    def _children(
        self, boxes: Parts, wanted: Spans, by_place: Array, by_unit: Array
    ) -> tuple[Parts, Array]:
        """With the box that each comes from. The trees' turn is where they have a `wanted` part."""
        best = by_place.max(axis=1, initial=0)
        for_trees = self.sums.cut_by_trees(boxes.spans, wanted)
        has_turn = (boxes.depth % 2 == 1) | (best == 0) | self.sums.has_few_trees
        by_trees = for_trees.any(axis=1) & has_turn
        by_relu = ~by_trees & (_UNIT_SHARE * by_unit.max(axis=1, initial=0) > best)
        by_relu &= (by_place > 0).sum(axis=1) > _FEW_PLACES
        halved, forced = np.flatnonzero(by_trees | (best > 0) & ~by_relu), np.flatnonzero(by_relu)
        made = []
        if len(halved):
            own = taken(boxes, halved)
            places = np.where(by_trees[:, None], for_trees, by_place)[halved].argmax(axis=1)
            both = zip(taken(wanted, halved), own.spans, strict=True)
            edges = Spans(*(np.where(by_trees[halved, None], *each) for each in both))
            rest = own[len(Spans._fields) :]
            made += [Parts(*each, *rest) for each in self.frame.halves(own.spans, places, edges)]
        on, off = taken(boxes, forced), taken(boxes, forced)
        if len(forced):
            unit = np.arange(len(forced)), by_unit[forced].argmax(axis=1)
            on.sums_low[unit], off.sums_high[unit] = 0, 0
            on.knobs[unit[0], :, unit[1]] = off.knobs[unit[0], :, unit[1]] = 0
        return joined([*made, on, off]), np.concatenate([halved, halved, forced, forced])


def _differ(a: Spans, b: Spans) -> Array:
    return np.asarray(np.hstack([x != y for x, y in zip(a, b, strict=True)]).any(axis=1))
