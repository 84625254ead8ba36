"""A search for large differences between models that can only be asked."""

import time

import numpy as np

from paribus.core.arrays import Array
from paribus.data.table import Axis
from paribus.questions.compare.inputs import Domain, Inputs
from paribus.report.progress import track

_ROUNDS, _PARENTS, _CHILDREN = 40, 64, 1_024
_SPANS = 10
"""How far past the rows a feature without a bound is followed."""


def largest_seen(domain: Domain, deadline: float) -> tuple[Inputs, int]:
    """The input with the largest difference that was seen, and how many got an answer.

    Each round changes a few features of the best inputs so far. It starts from the rows.
    """
    pair, rng = domain.pair, np.random.default_rng(domain.pair.old.seed)
    order = np.argsort(-pair.gaps, kind="stable")[:_PARENTS]
    best, gaps, asked = domain.real(order), pair.gaps[order], 0
    for _ in track(range(_ROUNDS), _ROUNDS, "Searching for differences", pair.old.progress):
        if not domain.axes or time.monotonic() > deadline:
            break
        children = _changed(domain, best.take(rng.integers(len(best), size=_CHILDREN)), rng)
        found = domain.gaps(children)
        best, gaps = children.then(best), np.append(found, gaps)
        # Equal gaps are mostly the same cell, which would crowd out all others.
        kept = np.unique(-gaps, return_index=True)[1][:_PARENTS]
        best, gaps, asked = best.take(kept), gaps[kept], asked + int((found >= 0).sum())
    return best.take(np.zeros(1, np.int64)), asked


def _changed(domain: Domain, parents: Inputs, rng: np.random.Generator) -> Inputs:
    """Most change in a feature or two. Some change in all, which leads away from a plateau."""
    values, count = parents.values.copy(), len(parents)
    rate = rng.choice([1.5 / len(domain.axes), 0.4, 1.0], count, p=[0.7, 0.15, 0.15])
    for axis in domain.axes:
        own = values[:, axis.column]
        drawn = _drawn(domain, axis, own, rng)
        moved = (rng.random(count) < rate) | ~domain.allows(axis, own)
        values[:, axis.column] = np.where(moved & domain.allows(axis, drawn), drawn, own)
    return Inputs(parents.base, values)


def _drawn(domain: Domain, axis: Axis, own: Array, rng: np.random.Generator) -> Array:
    seen = domain.pair.old.reference.values[:, axis.column]
    count, feature = len(own), axis.feature
    others = [*axis.lattice.holes, *[np.nan] * domain.has_missing(axis)]
    if not axis.ordered:
        return rng.choice([*range(len(feature.levels)), *others] or seen, count)
    if np.isnan(seen).all():
        return own
    reach = _SPANS * feature.span
    low = feature.low if np.isfinite(feature.low) else np.nanmin(seen) - reach
    high = feature.high if np.isfinite(feature.high) else np.nanmax(seen) + reach
    low, high = np.clip([low, high], *axis.holds)
    step = feature.span * rng.normal(size=count) * 10.0 ** rng.uniform(-3, -0.5, count)
    ways = [rng.choice(seen, count), rng.uniform(low, high, count), rng.choice([low, high], count)]
    drawn = np.choose(rng.integers(4, size=count), [*ways, own + step])
    drawn = axis.lattice.nearest(np.clip(drawn, low, high))
    return np.where(rng.random(count) < 0.1, rng.choice(others, count), drawn) if others else drawn
