"""The models of one question as one circuit, and the sums of it that a search must bound."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.networks.changes import Copy, PairGain, Twins
from paribus.engines.regions.networks.circuit import Circuit, Linear
from paribus.engines.regions.networks.enclosure import BoxEnclosure
from paribus.engines.regions.networks.frames import Frame, TableFrame
from paribus.engines.regions.networks.spans import Spans
from paribus.engines.regions.networks.tuning import Heads
from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.points import raw_at
from paribus.engines.regions.readout import EXP, LOG, SIGMOID, Readout
from paribus.engines.regions.region import Pairs, Region
from paribus.engines.regions.relaxation import Relaxation, Score, relaxations
from paribus.engines.regions.splitting import Splitter
from paribus.engines.regions.sums import Mix
from paribus.ir import links

_FEW_TREES = 32
"""So many, as in a policy's conditions, are settled before the network is looked at closely."""
_CHANGE_WORK, _UNIT_WORK, _CELL_WORK = 6e5, 150.0, 4e4
"""For a change: once, and for each unit of each box. To turn one place into cells and back."""


class NetworkProgram:
    """There is a copy for each of the `scores` at each side, whose model has one of `roundoffs`.

    Bounds on sums always allow for rounding. Those on changes do so if it `rounds_changes`.
    """

    def __init__(
        self,
        region: Region,
        frame: Frame,
        scores: Sequence[Score],
        roundoffs: Sequence[float],
        rounds_changes: bool = True,
    ) -> None:
        self.region, self.frame, self.rounds_changes = region, frame, rounds_changes
        self.models, self.circuit = scores, Circuit(frame.flags)
        self.scores: list[Score] = []
        self.copies: list[Copy] = []
        for score, roundoff in zip(scores, roundoffs, strict=True):
            for side in range(len(region.sides)):
                self.scores.append(replace(score, side=side))
                self.copies.append(self._copy(score, side, roundoff))

    def _copy(self, score: Score, side: int, roundoff: float) -> Copy:
        start, width = len(self.circuit.layers) + 1, len(score.model.base)
        raw = Linear.constant(np.zeros(width))
        for fed in score.model.networks:
            own = self.circuit.add(fed.network, self.frame.inputs(fed, side, roundoff), roundoff)
            raw += own.mapped(np.eye(width, len(own), -fed.start))
        return Copy(range(start, len(self.circuit.layers) + 1), raw)

    def relaxations(self, objective: Objective) -> list[Relaxation]:
        return relaxations(self.models, objective, self.region)

    def place_of(self, mix: Mix) -> int:
        """Among the copies."""
        own = (each.model is mix.model and each.side == mix.side for each in self.scores)
        return list(own).index(True)

    def raws(self, points: Array) -> list[Array]:
        """Each copy's raw scores."""
        values = self.circuit.values(self.frame.at(points))
        both = zip(self.copies, self.scores, strict=True)
        return [copy.raw(values) + self.of_trees(score, points) for copy, score in both]

    def of_trees(self, score: Score, points: Array) -> Array:
        if not len(score.model.leaves.value):
            return score.model.base
        return raw_at(self.region.space, score.model, points[:, self.region.sides[score.side]])

    def outputs(self, raws: Sequence[Array]) -> Array:
        return np.array([each.readout(raw) for each, raw in zip(self.scores, raws, strict=True)])


def has_steps(readout: Readout) -> bool:
    """Whether it jumps where a score passes a threshold, as a decision does."""
    return any(isinstance(e.link, links.Step) or has_steps(inner) for _, e, inner in readout.parts)


def is_smooth(readout: Readout) -> bool:
    """Whether a small change of the raw scores is known to change it only a little."""
    return all(each in (SIGMOID, EXP, LOG) and is_smooth(inner) for _, each, inner in readout.parts)


class Bounded(NamedTuple):
    """For each box and sum: its `total` bound, the part of that from `trees`, and the `rounding`
    of a change. The trees would have the part that is `wanted` split off."""

    total: Array
    trees: Array
    rounding: Array
    wanted: Spans
    work: float


class Sums:
    """Those of one relaxation. `head` gives the networks' part of each, and `weights` says how much
    each counts in choosing a split."""

    def __init__(self, program: NetworkProgram, relaxation: Relaxation) -> None:
        self.program, self.relaxation, self.bound = program, relaxation, relaxation.bounds
        self.mixes, self.weights = relaxation.mixes(), relaxation.weights()
        self.head = Linear.constant(np.zeros(len(self.mixes)))
        self.twins: dict[int, Twins] = {}
        self.moves: dict[int, PairGain] = {}
        for at, mixes in enumerate(self.mixes):
            copies = [program.copies[program.place_of(each)] for each in mixes]
            heads = [c.raw.mapped(m.weights[None]) for c, m in zip(copies, mixes, strict=True)]
            change = heads[-1] + heads[0].scaled(-1.0) if heads[1:] else heads[0]
            self.head += change.mapped(np.eye(len(self.mixes), 1, -at))
            if heads[1:]:
                self._add_twins(
                    at, Twins(program.circuit, copies[0], copies[1], (heads[0], heads[1]))
                )
        trees = sum(len(each.model.leaves.trees) - 1 for each in program.models)
        self.has_trees, self.has_few_trees = trees > 0, trees <= _FEW_TREES
        is_paired = isinstance(program.region, Pairs)
        self.are_apart = is_paired or (self.weights < 1).any() or self._are_added()
        self._keeps_ties = is_paired or not all(is_smooth(each.readout) for each in program.models)

    def _add_twins(self, at: int, twins: Twins) -> None:
        region, frame, (old, new) = self.program.region, self.program.frame, self.mixes[at]
        if not twins.are_alike:
            return
        if not isinstance(region, Pairs):
            self.twins[at] = twins
        elif isinstance(frame, TableFrame) and np.array_equal(old.weights, new.weights):
            self.twins[at], self.moves[at] = (
                twins,
                PairGain(frame.variables, region, twins, new.side),
            )

    def _are_added(self) -> bool:
        """Whether several sums make up the objective, and don't each decide it alone."""
        return len(self.mixes) > 1 and not any(has_steps(e.readout) for e in self.program.models)

    def lines(self, boxes: Array) -> tuple[Array, Array]:
        """The box and the sum of each line, for every sum in these boxes."""
        return boxes.repeat(len(self.mixes)), np.tile(np.arange(len(self.mixes)), len(boxes))

    def at(self, raws: Sequence[Array]) -> Array:
        """From each copy's raw scores."""
        found = np.zeros((len(raws[0]), len(self.mixes)))
        for at, mixes in enumerate(self.mixes):
            for sign, mix in zip((1, -1), reversed(mixes), strict=False):
                found[:, at] += sign * (raws[self.program.place_of(mix)] @ mix.weights - mix.base)
        return found

    def bounded(self, spans: Spans, enclosure: BoxEnclosure) -> Bounded:
        count = len(spans.low)
        planes = Heads(enclosure, self.head, *self.lines(np.arange(count))).planes()
        whole = enclosure.interval(self.head, enclosure.error(self.head)).high
        sums = np.fmin(planes.top.reshape(count, -1), whole)
        rounding, work = np.zeros(sums.shape), 0.0
        for at, twins in self.twins.items():
            gradient = twins.gradient(enclosure)
            if at in self.moves:
                change = self.moves[at](spans, enclosure.ranges[0], gradient)
            else:
                change = twins.by_weights(enclosure, gradient)
            rounding[:, at] = twins.rounding(enclosure, gradient)
            if self.program.rounds_changes:
                # A change that never has the wrong sign is left alone, or no tie could be proved.
                is_kept = (change <= 0) & self._keeps_ties
                change = np.where(is_kept, change, change + rounding[:, at])
            sums[:, at] = np.fmin(sums[:, at], change)
            work += _CHANGE_WORK + _UNIT_WORK * count * int(self.program.circuit.starts[-1])
        if not self.has_trees:
            return Bounded(sums, np.zeros(sums.shape), rounding, spans, work)
        trees, wanted, more = self._by_trees(spans)
        total = np.where(trees == -np.inf, trees, sums + trees)
        return Bounded(total, trees, rounding, wanted, work + more)

    @cached_property
    def _splitter(self) -> Splitter:
        space, own = self.program.region.space, self.program.region.own
        return Splitter(*self.relaxation.sums(), space.runs[own], space.sizes[own])

    def _by_trees(self, spans: Spans) -> tuple[Array, Spans, float]:
        assert isinstance(self.program.frame, TableFrame)
        geometry = self.program.frame.geometry
        split, work = self._splitter.split(geometry.cells(spans))
        wanted, divided = split.guess, np.flatnonzero(split.divided)
        for own, first_children in zip(wanted, split.children.take(2 * divided), strict=True):
            own[divided] = first_children
        bounds = split.bounds[:, :-1] + split.bounds[:, -1:]  # The last holds the fences.
        return bounds, geometry.of_cells(wanted), work + _CELL_WORK * spans.low.shape[1]

    def cut_by_trees(self, spans: Spans, wanted: Spans) -> Array:
        """The places at which the trees would have each box split."""
        if not isinstance(self.program.frame, TableFrame) or not self.has_trees:
            return np.zeros(spans.low.shape, bool)
        return self.program.frame.geometry.cuts(spans, wanted)
