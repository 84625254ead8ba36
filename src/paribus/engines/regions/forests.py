"""The bounder for sums of trees and linear terms, whose boxes are made of cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.cells import Boxes
from paribus.engines.regions.leaves import Leaves
from paribus.engines.regions.near.forests import NearBounder
from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.prices import Pricer
from paribus.engines.regions.readout import readout_of
from paribus.engines.regions.region import Pairs, Region
from paribus.engines.regions.relaxation import Relaxation, Score, relaxations
from paribus.engines.regions.search import Branching
from paribus.engines.regions.selfcheck import checked_rounding
from paribus.engines.regions.space import Space
from paribus.engines.regions.splitting import Split, Splitter
from paribus.engines.regions.sums import level
from paribus.ir.output import Output

_GUESSED_BOXES = 4
"""Points are tried in so many boxes of a step."""
_GUESS_EVERY = 8
"""Boxes whose best leaves disagree seldom give an incumbent, and are tried only in some steps."""
_LOOSE_GUESSES = 8
"""The points tried in a box, where more matters than their cells."""
_MANY_TREES = 32
"""With fewer, splitting alone is always the quicker way."""
_FIRST_SWEEPS, _SWEEPS = 20, 2
"""Over the coordinates, to find the root's prices, and a box's from those of its parent."""
_STEP_WORK, _FORMULA_WORK, _TERM_WORK = 6e5, 3e5, 5e4
"""What a step costs outside the kernels: once, for each derived place, and for each term."""
_PLACE_WORK, _LEAF_WORK = 40, 4
"""To copy and check one place of a box, and to test one leaf for a point."""


@dataclass(frozen=True)
class Forests:
    """A `search.Reading`, with each model's score."""

    space: Space
    scores: Sequence[Score]

    @classmethod
    def of(cls, space: Space, outputs: Sequence[Output]) -> "Forests":
        both = zip(space.models, outputs, strict=True)
        return cls(space, [Score(model, readout_of(model, output)) for model, output in both])

    def bounders(self, objective: Objective, region: Region) -> list["ForestBounder"]:
        """One for each sign."""
        return list(map(ForestBounder, relaxations(self.scores, objective, region)))

    def row_bounders(self, objective: Objective, region: Region) -> list[NearBounder]:
        return list(map(NearBounder, relaxations(self.scores, objective, region)))

    def checked_rounding(
        self, model: int, positions: Array, answers: Array, epsilon: float, size: float
    ) -> float:
        return checked_rounding(self.space, self.scores[model], positions, answers, epsilon, size)


class ForestBounder:
    """A `search.Bounder`. It splits a box where the trees' best leaves disagree. Where they agree,
    and yet no input attains the bound, it halves the places that formulas or moves tie together."""

    def __init__(self, relaxation: Relaxation, sums: Sequence[Leaves] | None = None) -> None:
        self.relaxation, self.region = relaxation, relaxation.region
        self.root, self.is_tight = self.region.box, relaxation.is_tight
        space, own, self.values = self.region.space, self.region.own, relaxation.values
        self.sums, weights = sums or relaxation.sums()[0], np.append(relaxation.weights(), 1.0)
        self.splitter = Splitter(self.sums, weights, space.runs[own], space.sizes[own])
        self.lean, self.rng, self.steps = relaxation.lean(), np.random.default_rng(0), 0
        terms = sum(len(each.terms) for each in relaxation.models)
        formulas = len(self.region.formulas)
        self._step_work = _STEP_WORK + _FORMULA_WORK * formulas + _TERM_WORK * terms
        self._point_work = _LEAF_WORK * sum(len(each.leaves.value) for each in relaxation.models)

    def rival(self) -> "PricedBounder | None":
        """See `search.Rivalled`."""
        return PricedBounder(self) if len(self.splitter.index.owner) >= _MANY_TREES else None

    def bounds(self, boxes: Boxes) -> tuple[Array, float]:
        """The upper bounds alone, and the work that they took."""
        sums, work = self.splitter.bounds(boxes)
        return self.relaxation.bounds(sums), work + _PLACE_WORK * boxes.first.size

    def branch(self, boxes: Boxes, prune_at: float) -> Branching[Boxes]:
        return self.branched(boxes, *self.splitter.split(boxes), prune_at)

    def branched(
        self, boxes: Boxes, split: Split, work: float, prune_at: float
    ) -> Branching[Boxes]:
        bounds = self.relaxation.bounds(split.bounds)
        is_open = bounds > prune_at
        points = self._guesses(split, bounds, is_open, prune_at > -np.inf)
        own = np.flatnonzero((is_open & split.divided).repeat(2))
        children, parents = split.children.take(own), own // 2
        child_bounds = self.relaxation.bounds(split.child_bounds[own])
        if len(loose := np.flatnonzero(is_open & ~split.divided)):
            wide, halves = self.region.halved(boxes.take(loose))
            more = np.tile(loose[wide], 2)
            children, parents = Boxes.joined([children, halves]), np.append(parents, more)
            child_bounds = np.append(child_bounds, bounds[more])
        child_bounds[self.region.narrowed(children).is_empty] = -np.inf
        self.steps += 1
        work += self._step_work + _PLACE_WORK * boxes.first.size + self._point_work * len(points)
        return Branching(bounds, children, parents, child_bounds, points, work)

    def _guesses(self, split: Split, bounds: Array, is_open: Array, has_incumbent: bool) -> Array:
        """Points of the best boxes whose leaves agree, and now and then of the others."""
        hopeful = is_open & ~split.divided if self.steps % _GUESS_EVERY else is_open
        order = np.lexsort((-bounds, split.divided))
        chosen = order[hopeful[order]][:_GUESSED_BOXES]
        if not len(chosen):
            return np.empty((0, len(self.lean)))
        tries = 1 if self.is_tight and has_incumbent else _LOOSE_GUESSES
        # Half of the shares lie beyond the ends, and so choose those.
        shares = self.rng.uniform(-0.5, 1.5, (tries, len(chosen), len(self.lean)))
        shares[0] = self.lean
        boxes = split.guess.take(np.tile(chosen, tries))
        return self.region.points(boxes, shares.reshape(boxes.first.shape))


class PricedBoxes(NamedTuple):
    """`Boxes`, each with the `prices` that its parent ended with. Any prices give a sound bound, so
    half precision will do."""

    first: Array
    last: Array
    mask: Array
    prices: Array


class PricedBounder:
    """A `search.Bounder` that bounds the largest sum by `prices`. A box costs it a hundred times as
    much, which pays where the features' effects mostly add up."""

    def __init__(self, plain: ForestBounder) -> None:
        relaxation, region, sums = plain.relaxation, plain.region, list(plain.sums)
        sizes = [len(each.value) for each in sums[:-1]]
        self.at = int(np.argmax(relaxation.weights() * sizes))
        if len(mixes := relaxation.mixes()[self.at]) > 1 and not isinstance(region, Pairs):
            # Prices do all that pairing two models' trees would do, on far fewer leaves.
            sums[self.at] = Leaves.joined(
                [level(region, mixes[0].negated()), level(region, mixes[1])]
            )
        self.plain, space = ForestBounder(relaxation, sums), region.space
        self.is_tight, self.values = plain.is_tight, plain.values
        self.pricer = Pricer(sums[self.at], space.runs[region.own], space.sizes[region.own])
        self.root = PricedBoxes(*plain.root, np.zeros((1, self.pricer.size), np.float16))
        self._first_leaf = sum(sizes[: self.at])

    def branch(self, boxes: PricedBoxes, prune_at: float) -> Branching[PricedBoxes]:
        cells, prices, splitter = (
            Boxes(*boxes[:3]),
            boxes.prices.astype(np.float32),
            self.plain.splitter,
        )
        bounds, best, work = self.pricer.bounds(
            cells, prices, _SWEEPS if self.plain.steps else _FIRST_SWEEPS
        )
        preferred = np.full((cells.size, len(splitter.index.owner)), -1)
        preferred[:, splitter.index.owner == self.at] = self._first_leaf + best
        split, more = splitter.split(cells, preferred=preferred)
        # Leaves that agree at these prices need not attain the bound. The best ones then decide.
        if len(agreed := np.flatnonzero(~split.divided)):
            preferred[agreed] = -1
            split, more = splitter.split(cells, preferred=preferred)
        split.bounds[:, self.at] = np.minimum(split.bounds[:, self.at], bounds)
        found = self.plain.branched(cells, split, work + more, prune_at)
        kept = prices.clip(-np.finfo(np.float16).max).astype(np.float16)[found.parents]
        return replace(found, children=PricedBoxes(*found.children, kept))  # type: ignore[arg-type, return-value]
