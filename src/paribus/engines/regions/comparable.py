"""Giving two models the same links, so that their difference is bounded as one sum of trees.

Two libraries write one sigmoid in two ways, and two copies of a calibrator are two functions. The
search would bound such models apart, and equal trees would not cancel.
"""

from dataclasses import replace

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.objectives import Score
from paribus.engines.regions.readout import Readout, Rising

_FIRST_POINTS, _MOST_POINTS, _MOST_ROUNDS = 4_096, 2_000_000, 8


def with_shared_links(old: Score, new: Score, within: float) -> tuple[Score, Score, float]:
    """The two, and the most by which that moves either output, which is about `within`.

    Where their links are not that close, they come back as they are.
    """
    if len(old.readout.parts) != len(new.readout.parts):
        return old, new, 0.0
    if all(rising.name for _, rising, _ in new.readout.parts):  # Those have tighter bounds.
        changed, error = _relinked(old, new.readout, within)
        return changed, new, error
    changed, error = _relinked(new, old.readout, within)
    return old, changed, error


def _relinked(score: Score, like: Readout, within: float) -> tuple[Score, float]:
    total, error = replace(score.readout, parts=()), 0.0
    for (factor, own, inner), (other_factor, other, _) in zip(
        score.readout.parts, like.parts, strict=True
    ):
        if (factor, own) == (other_factor, other):
            total += inner.then(own).times(factor)
            continue
        ends = inner.range(lambda weights: _extremes(score, weights))
        share = within / len(like.parts)
        found = _distance((factor, own), (other_factor, other), np.concatenate(ends), share)
        if found is None:
            return score, 0.0
        total, error = total + inner.then(other).times(other_factor, found[0]), error + found[1]
    return score.of(total), error


def _extremes(score: Score, weights: Array) -> tuple[Array, Array]:
    model, value = score.model, score.model.leaves.value @ weights
    ends = np.full(2, model.base @ weights)
    if len(value):
        ends += [pick.reduceat(value, model.leaves.trees[:-1]).sum() for pick in (np.fmin, np.fmax)]
    for term in model.terms:
        low, high = term.ends(weights)
        ends += [low.min(), high.max()]
    return ends[:1], ends[1:]


def _distance(
    own: tuple[float, Rising], other: tuple[float, Rising], ends: Array, within: float
) -> tuple[float, float] | None:
    """A shift, and how far `own` can be from `other` plus that shift; None if above `within`.

    Both are monotone, so between two points each lies between its values at them. Steps in which
    that leaves too much room are divided.
    """
    if not np.isfinite(ends).all() or not within > 0:
        return None
    x = np.linspace(ends[0], ends[1], _FIRST_POINTS)
    for _ in range(_MOST_ROUNDS):
        a, b = (factor * _known(rising, x) for factor, rising in (own, other))
        shift = float(np.median(a - b))
        if not np.abs(a - b - shift).max() <= within / 2:
            return None
        room = np.maximum(np.abs(a[1:] - b[:-1] - shift), np.abs(a[:-1] - b[1:] - shift))
        if room.max() <= within:
            return shift, float(max(room.max(), np.abs(a - b - shift).max()))
        pieces = np.where(room > within, np.ceil(2 * room / within), 1)
        if pieces.sum() > _MOST_POINTS:
            return None
        places = np.append(0, np.cumsum(pieces))
        x = np.interp(np.arange(places[-1] + 1), places, x)
    return None


def _known(rising: Rising, x: Array) -> Array:
    """NaN where only the model knows the value."""
    with np.errstate(all="ignore"):
        return rising.function(x)
