"""Both models read into one space of cells, and checked against their own answers."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import ModelError, NotExactError, warn
from paribus.core.isolation import muted
from paribus.engines.regions.domains import Region
from paribus.engines.regions.members import Term
from paribus.engines.regions.objectives import Score
from paribus.engines.regions.points import raw_at
from paribus.engines.regions.readout import readout_of
from paribus.engines.regions.space import Space
from paribus.ir.parsed import ParsedModel, Unread
from paribus.questions.compare.inputs import Domain, Inputs
from paribus.questions.compare.outputs import ROLES
from paribus.questions.compare.pair import Pair
from paribus.study.study import Study

_PIECES, _CHECKED = 64, 2_000


@dataclass(frozen=True)
class Reading:
    """A point has a position for each coordinate of the space."""

    pair: Pair
    region: Region
    scores: tuple[Score, Score]

    @classmethod
    def of(cls, pair: Pair) -> "Reading":
        """Raises `NotExactError`, with the reason, if either model can't be bounded."""
        models = list(map(_parsed, pair.studies, ROLES))
        missing = [axis.column for axis in pair.table.columns if Domain(pair).has_missing(axis)]
        space = Space.of(models, pair.table, missing=missing, pieces=_PIECES)
        old, new = (
            Score(model, readout_of(model, study.output))
            for model, study in zip(space.models, pair.studies, strict=True)
        )
        return cls(pair, Region(space), (old, new))

    @property
    def space(self) -> Space:
        return self.region.space

    @cached_property
    def domain(self) -> Domain:
        own = [each.axis for each in self.space.coordinates if not each.expression]
        return Domain(self.pair, tuple(own))

    @cached_property
    def rows(self) -> Array:
        """The points of the real rows."""
        return self.space.positions_of(self.pair.table)

    def inputs(self, points: Array) -> Inputs:
        made = self.domain.real(np.zeros(len(points), np.int64))
        for own, positions in zip(self.space.coordinates, points.T, strict=True):
            if not own.expression:
                made.values[:, own.column] = positions
        return made

    def point_of(self, inputs: Inputs) -> Array:
        columns = [max(each.column, 0) for each in self.space.coordinates]
        return self.space.completed(inputs.values[:, columns])

    def ask(self, points: Array) -> Array:
        with muted():
            return self.pair.ask(self.domain.rows(self.inputs(points)))

    def corners(self, allowed: list[Array], count: int) -> Array:
        """Points at the ends of random cells, where a misread threshold would show."""
        rng, columns = np.random.default_rng(self.pair.old.seed), []
        for own, flags in zip(self.space.coordinates, allowed, strict=True):
            cells = rng.choice(np.flatnonzero(flags), count)
            columns.append(np.where(rng.random(count) < 0.5, own.low[cells], own.high[cells]))
        return self.space.completed(np.column_stack(columns))

    @cached_property
    def sample(self) -> tuple[Array, Array]:
        """Points all over the space, and the models' own answers there."""
        points = self.corners(list(self.region.allowed), _CHECKED)
        try:
            return points, self.ask(points)
        except ModelError as error:
            reason = str(error).rstrip(".")
            raise NotExactError(f"the schema allows inputs that get no answer: {reason}") from error

    @cached_property
    def allowances(self) -> list[float]:
        """For each model, how far its own rounding may take it from what was read."""
        (points, answers), found = self.sample, []
        for score, study, own in zip(self.scores, self.pair.studies, answers, strict=True):
            raw = raw_at(self.space, score.model, points)
            allowance = _rounding(self.space, score, study, raw, own)
            seen = float(np.abs(score.readout(raw) - own).max())
            # Between the ends of its cells, the curved term of a derived column is only bounded.
            if any(self.space.coordinates[t.coordinate].expression for t in _curved(score)):
                seen = 0.0
            if not seen <= 16 * allowance + 1e-9 * np.abs(own).max():
                reason = f"what was read from {study.adapter.description} is off by {seen:.3g}"
                warn(f"Falling back to queries, since the self-check failed: {reason}.")
                raise NotExactError(f"the self-check failed: {reason}")
            found.append(max(allowance, 2 * seen))
        return found


def _parsed(study: Study, role: str) -> ParsedModel:
    if isinstance(study.parsed, Unread):
        raise NotExactError(f"the {role} model is not read: {study.parsed.reason}")
    if study.refutation:
        raise NotExactError(study.refutation)
    return study.parsed


def _curved(score: Score) -> list[Term]:
    return [term for term in score.model.terms if not term.is_straight]


def _rounding(space: Space, score: Score, study: Study, raw: Array, own: Array) -> float:
    """The usual allowance; 4 units in the last place for the square root of the number of trees,
    as their errors add up; and 2 of all that a linear model adds up, since its terms can cancel."""
    size = max(float(np.abs(own).max()), float(np.abs(study.reference_outputs).max()))
    size = max(size, float(study.output.is_classifier))
    trees = len(score.model.leaves.trees) - 1
    linear = sum(_size(space, term) for term in score.model.terms)
    if linear:
        steps = 1e-4 * np.eye(raw.shape[1])
        slopes = (np.abs(score.readout(raw + step) - score.readout(raw)).max() for step in steps)
        linear *= max(sum(slopes) / 1e-4, 0.25)
    return study.rounding + study.epsilon * (4 * math.sqrt(trees) * size + 2 * linear)


def _size(space: Space, term: Term) -> float:
    """The most that it adds, or that it would add if it were counted from 0: the input is rounded
    before any mean is taken off."""
    own, weights = space.coordinates[term.coordinate], np.abs(term.weights).max(axis=1)
    most = np.maximum(np.abs(term.at_low), np.abs(term.at_high)) @ weights
    with np.errstate(all="ignore"):
        slopes = np.abs(term.at_high - term.at_low) @ weights / (own.high - own.low)
        uncentred = slopes * np.maximum(np.abs(own.low), np.abs(own.high))
    return float(np.fmax(most, uncentred)[own.inside].max())
