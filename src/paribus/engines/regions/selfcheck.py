"""Comparing a model that was read into cells with its own answers. That can only refute."""

import math

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError, RefutedError
from paribus.engines.lines.selfcheck import allowed_gap
from paribus.engines.regions.members import Term
from paribus.engines.regions.points import raw_at
from paribus.engines.regions.relaxation import Score
from paribus.engines.regions.space import Space

MOST_ROUNDING = 0.01
"""More than this share of the output's size is never put down to rounding."""
_MISREAD = 16
"""So many times the rounding that is expected is taken for a misread model."""
_NUDGE = 1e-4
"""The step of the raw scores over which the output's slope is measured."""


def checked_rounding(
    space: Space, score: Score, positions: Array, answers: Array, epsilon: float, size: float
) -> float:
    """How far its own rounding may take a model from what was read, over the whole space.

    Raises `RefutedError` if its `answers` at the positions are further off than rounding explains.
    `epsilon` is the precision of its arithmetic, and `size` that of its usual outputs.
    """
    positions, answers = positions[~np.isnan(answers)], answers[~np.isnan(answers)]
    if not len(answers):
        raise NotExactError("the model refuses the inputs by which the reading is checked")
    raw, size = raw_at(space, score.model, positions), max(size, float(np.abs(answers).max()))
    read = np.clip(answers, *_read_range(space, score, positions, raw))
    errors, expected = np.abs(read - answers), epsilon * _last_places(space, score, raw, size)
    allowed = max(
        allowed_gap(epsilon, max(size, 1)), min(_MISREAD * expected, MOST_ROUNDING * size)
    )
    if not errors[at := errors.argmax()] <= allowed:
        raise RefutedError(
            f"the self-check failed: what was read from the model gives {read[at]:.9g} where the "
            f"model itself gives {answers[at]:.9g}"
        )
    return max(expected, 2 * float(errors[at]))


def _read_range(space: Space, score: Score, positions: Array, raw: Array) -> tuple[Array, Array]:
    """Within a cell, a curved term is known only to stay as near its chord as the cell is high."""
    cells = space.cells_of(positions)

    def mix(weights: Array) -> tuple[Array, Array]:
        slack = np.zeros(len(raw))
        for term in score.model.terms:
            if not term.is_straight:
                own, cell = space.coordinates[term.coordinate], cells[:, term.coordinate]
                x, (low, high) = positions[:, term.coordinate], term.ends(weights)
                slack += np.where((own.low[cell] < x) & (x < own.high[cell]), (high - low)[cell], 0)
        return raw @ weights - slack, raw @ weights + slack

    with np.errstate(all="ignore"):
        return score.readout.range(mix)


def _last_places(space: Space, score: Score, raw: Array, size: float) -> float:
    """In units of the precision: 4 of the output for the square root of the number of trees, as
    their errors add up; and 2 of all that a linear model adds up, since its terms can cancel."""
    trees = len(score.model.leaves.trees) - 1
    linear = sum(_size(space, term) for term in score.model.terms)
    if linear:
        with np.errstate(all="ignore"):
            nudged = [score.readout(raw + step) for step in _NUDGE * np.eye(raw.shape[1])]
            rises = np.nan_to_num(np.abs(nudged - score.readout(raw)), posinf=0).max(axis=1)
        linear *= max(rises.sum() / _NUDGE, 0.25)  # A sigmoid is that steep somewhere.
    return 4 * math.sqrt(trees) * size + 2 * linear


def _size(space: Space, term: Term) -> float:
    """The most that it adds, or that it would add if it were counted from 0: the input is rounded
    before any mean is taken off."""
    own, weights = space.coordinates[term.coordinate], np.abs(term.weights).max(axis=1)
    most = np.maximum(np.abs(term.at_low), np.abs(term.at_high)) @ weights
    with np.errstate(all="ignore"):
        slopes = np.abs(term.at_high - term.at_low) @ weights / (own.high - own.low)
        uncentred = slopes * np.maximum(np.abs(own.low), np.abs(own.high))
    return float(np.fmax(most, uncentred)[own.inside].max())
