"""The bounder for models with a network in them.

A `Relaxation` says which sums of raw scores bound the objective, as it does for forests. Here each
is bounded by a plane, a change also by `changes`, and any trees beside the networks by their best
leaves. A box is first clipped to where the planes leave room for a better point. Then it is halved
where that tightens most: at a place, or with many of those at the corner of one ReLU.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.networks.enclosure import Enclosure, Planes
from paribus.engines.regions.networks.program import Program, Sums
from paribus.engines.regions.networks.spans import Spans
from paribus.engines.regions.networks.tuning import Heads, Looseness
from paribus.engines.regions.networks.units import Interval
from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.pool import joined, taken
from paribus.engines.regions.relaxation import Relaxation
from paribus.engines.regions.search import Branching

_ROUNDS = 6
"""Of tuning, for a box that the first bound leaves open."""
_STEP_WORK, _SUM_WORK, _NUMBER_WORK = 1.5e6, 6e5, 30.0
"""What a step costs besides its bounds: once, for each sum, and for each number of each box."""
_ROUNDINGS = 3
"""Halving can't help once a point comes within so many roundings of each bound."""
_NOISE = 1e-13
"""Two outputs that differ by a smaller share count as equal."""
_SLACKS = np.arange(1, 5) / 5
"""Twice, the room in a sum is narrowed down to one of five parts."""
_DIRECT_SHARE = 0.25
"""Several sums are highest at different corners, so this share of their reach is looseness too."""
_UNIT_SHARE = 1.0
"""A ReLU is split where this share of its gap exceeds all that is blamed on any one place."""


class Parts(NamedTuple):
    """`Spans`, with the ranges that each unit's sum keeps there, and the splits that led there.

    What was clipped off on the way has values up to `floor`, which stays a part of the bound.
    """

    low: Array
    high: Array
    held: Array
    sums_low: Array
    sums_high: Array
    depth: Array
    floor: Array

    @property
    def spans(self) -> Spans:
        return Spans(self.low, self.high, self.held)


class Explored(NamedTuple):
    """A `Branching`, with the objective at each of its points, and the box that each is for."""

    branching: Branching[Parts]
    values: Array
    boxes: Array


class NetworkBounder:
    """A `search.Bounder`, for one sign of an objective."""

    is_tight = False

    def __init__(self, program: Program, relaxation: Relaxation, objective: Objective) -> None:
        self.program, self.frame, self.objective = program, program.frame, objective
        self.sums = Sums(program, relaxation)

    @classmethod
    def each(cls, program: Program, objective: Objective) -> list["NetworkBounder"]:
        both = zip(program.relaxations(objective), objective.signs, strict=False)
        return [cls(program, own, replace(objective, signs=(sign,))) for own, sign in both]

    @property
    def root(self) -> Parts:
        return self.parts(self.frame.root)

    def parts(self, spans: Spans) -> Parts:
        unknown = np.full((len(spans.low), self.program.circuit.starts[-1]), np.inf)
        count = len(unknown)
        return Parts(*spans, -unknown, unknown, np.zeros(count, np.int64), np.full(count, -np.inf))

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
                outputs[1] = np.where(np.isclose(*outputs, _NOISE, 0), *outputs)
            values[inside] = self.objective(outputs)
            sums[inside] = self.sums.at(raws)
        return values, sums

    def branch(self, boxes: Parts, prune_at: float) -> Branching[Parts]:
        found = self.explore(boxes, np.full(len(boxes.low), prune_at))
        return replace(
            found.branching, points=found.branching.points[np.argsort(-found.values)[:1]]
        )

    def explore(self, boxes: Parts, prune_at: Array) -> Explored:
        """As `branch`, but each box is pruned at a level of its own."""
        with np.errstate(all="ignore"):
            return self._explore(boxes, prune_at)

    def _explore(self, boxes: Parts, prune_at: Array) -> Explored:
        inherited = Interval(boxes.sums_low, boxes.sums_high)
        enclosure = Enclosure(self.program.circuit, self.frame.ranges(boxes.spans), inherited)
        first = self.sums.bounded(boxes.spans, enclosure)
        boxes = Parts(*boxes.spans, *enclosure.all_sums, boxes.depth + 1, boxes.floor)
        is_empty = self.frame.is_empty(boxes.spans) | enclosure.is_empty
        bounds = np.where(is_empty, -np.inf, self.sums.bound(first.total))
        which = np.flatnonzero(bounds > prune_at)
        children, parents, points = taken(boxes, which[:0]), which[:0], boxes.low[:0]
        values, owners = np.empty(0), which[:0]
        if len(which):
            heads = Heads(enclosure, self.sums.head, *self.sums.lines(which))
            planes = heads.tuned(_ROUNDS)
            tops = planes.top.reshape(len(which), -1) + first.trees[which]
            sums = np.fmin(tops, first.total[which])
            bounds[which] = np.minimum(bounds[which], self.sums.bound(sums))
            loose = heads.looseness()
            rounding = loose.rounding.reshape(sums.shape) + first.rounding[which]
            own, ranges = taken(boxes, which), enclosure.ranges[0].take(which)
            slopes = planes.slopes.reshape(*sums.shape, -1)
            slack = self._slack(sums, tops, slopes, ranges, prune_at[which])
            weights = self._weights(slack, loose)
            points = np.vstack(self.frame.guesses(own.spans, _mixed(weights, slopes)))
            values, reached = self._at(points)
            owners = np.resize(which, len(points))
            is_close = sums - reached.reshape(-1, *sums.shape) <= _ROUNDINGS * rounding
            is_open = (bounds[which] > prune_at[which]) & ~is_close.all(axis=2).any(axis=0)
            kept = self._kept(slopes, slack, ranges)
            is_cut = ((kept.low > ranges.low) | (kept.high < ranges.high)).any(axis=1)
            own = own._replace(
                **self.frame.clipped(own.spans, kept)._asdict(),
                floor=np.where(is_cut, np.maximum(own.floor, prune_at[which]), own.floor),
            )
            is_gone = self.frame.is_empty(own.spans) | (kept.low > kept.high).any(axis=1)
            bounds[which[is_gone]] = np.minimum(bounds, prune_at)[which[is_gone]]
            scores = self._scores(own.spans, planes, loose, weights, ranges, kept)
            split = np.flatnonzero(is_open & ~is_gone)
            wanted = taken(first.wanted, which[split])
            children, parents = self._children(
                taken(own, split), wanted, *(e[split] for e in scores)
            )
            parents = which[split[parents]]
        bounds = np.maximum(bounds, boxes.floor)
        is_void = self.frame.is_empty(children.spans)
        child_bounds = np.where(is_void, children.floor, bounds[parents])
        work = enclosure.work + first.work + self.frame.work + _STEP_WORK
        work += _SUM_WORK * len(self.sums.weights) + _NUMBER_WORK * sum(e.size for e in boxes)
        found = Branching(bounds, children, parents, child_bounds, points, work)
        return Explored(found, values, owners)

    def _slack(
        self, sums: Array, tops: Array, slopes: Array, ranges: Interval, prune_at: Array
    ) -> Array:
        """How far each plane may fall from its top, before the box is pruned by that sum alone.

        It is infinite if no one variable can bring that about.
        """
        count, width = sums.shape
        reach = np.abs(slopes) * (ranges.high - ranges.low)[:, None]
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

    def _weights(self, slack: Array, loose: Looseness) -> Array:
        """How much each sum counts in each box: most, if it is about to prune the box alone."""
        blamed = loose.by_variable.sum(axis=1).reshape(slack.shape)
        nearest = np.nan_to_num(slack / blamed, nan=np.inf, posinf=np.inf)
        is_nearest = np.isfinite(nearest) & (nearest == nearest.min(axis=1, keepdims=True))
        return np.asarray(self.sums.weights * (1 + 4 * is_nearest))

    def _scores(
        self,
        spans: Spans,
        planes: Planes,
        loose: Looseness,
        weights: Array,
        ranges: Interval,
        kept: Interval,
    ) -> tuple[Array, Array]:
        """For splitting at each place, and at each ReLU."""
        widths = (kept.high - kept.low).clip(0)
        slopes, blame, by_unit = (
            _mixed(weights, each.reshape(*weights.shape, -1))
            for each in (np.abs(planes.slopes), loose.by_variable, loose.by_unit)
        )
        reach = np.where(widths > 0, slopes * widths, 0)
        blame = np.where(widths > 0, blame * widths / (ranges.high - ranges.low), 0)
        blame += reach * (_DIRECT_SHARE if self.sums.are_apart else 1e-6)
        return self.frame.scores(spans, blame, reach), np.nan_to_num(by_unit, posinf=0)

    def _children(
        self, boxes: Parts, wanted: Spans, by_place: Array, by_unit: Array
    ) -> tuple[Parts, Array]:
        """With the box that each comes from. The trees' turn is where they have a `wanted` part."""
        best = by_place.max(axis=1, initial=0)
        for_trees = self.sums.cut_by_trees(boxes.spans, wanted)
        has_turn = (boxes.depth % 2 == 1) | (best == 0) | self.sums.has_few_trees
        by_trees = for_trees.any(axis=1) & has_turn
        by_relu = ~by_trees & (_UNIT_SHARE * by_unit.max(axis=1, initial=0) > best) & (best > 0)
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
        return joined([*made, on, off]), np.concatenate([halved, halved, forced, forced])


def _mixed(weights: Array, each: Array) -> Array:
    """Over the sums of each box."""
    return np.asarray((weights[:, :, None] * each).sum(axis=1))
