"""Looking for a high value by asking the model, where it can't be read. That proves nothing."""

import time
from collections.abc import Callable

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.domains import Region

Ask = Callable[[Array, Array], Array]
"""The value at some points, each with the row that gives its other columns; -inf if refused."""
_ROUNDS, _BROOD, _KEPT = 40, 512, 32


def evolved(
    region: Region, ask: Ask, points: Array, like: Array, time_limit: float, seed: int
) -> tuple[Array, Array] | None:
    """The best point found, and its row, each as a line of one.

    The best points so far have children, in which a few places take a bound, a value from anywhere,
    that of a real row, or one nearby.
    """
    rng, deadline = np.random.default_rng(seed), time.monotonic() + time_limit
    boxes, rows = region.box.take(np.zeros(_BROOD, np.int64)), points
    values = np.full(len(points), -np.inf)
    for number in range(_ROUNDS):
        parents = rng.integers(len(points), size=_BROOD)
        anywhere = region.points(boxes, rng.uniform(-0.2, 1.2, boxes.first.shape))
        real = np.take_along_axis(rows, rng.integers(len(rows), size=anywhere.shape), axis=0)
        other = np.where(rng.random(anywhere.shape) < 0.4, real, anywhere)
        children = _mutated(region, points[parents], other, rng, is_first=not number)
        inside = region.holds(children)
        if inside.any():
            points = np.vstack([points, children[inside]])
            values = np.append(values, ask(children[inside], like[parents[inside]]))
            like = np.append(like, like[parents[inside]])
        if values.max() > -np.inf:
            best = np.argsort(-values, kind="stable")[:_KEPT]
            points, like, values = points[best], like[best], values[best]
        if time.monotonic() >= deadline:
            break
    return (points[:1], like[:1]) if values[0] > -np.inf else None


def _mutated(
    region: Region, points: Array, other: Array, rng: np.random.Generator, is_first: bool
) -> Array:
    rates = rng.choice([0, 1, 2, 4, len(region.own)], (len(points), 1)) / len(region.own)
    changes = rng.random(points.shape) < rates
    changes[:, region.sides[-1][region.sides[-1] != region.sides[0]]] |= is_first
    steps = np.where(rng.random(points.shape) < 0.5, 1, 10 ** rng.uniform(-3, 0, points.shape))
    for place, own in enumerate(region.coordinates):
        ends = np.array([points[:, place], other[:, place]])
        amounts = ~np.isin(ends, own.low[own.runs :]).any(axis=0) & ~np.isnan(ends).any(axis=0)
        near = own.axis.lattice.nearest(ends[0] + steps[:, place] * (ends[1] - ends[0]))
        points[:, place] = np.where(changes[:, place], np.where(amounts, near, ends[1]), ends[0])
    return region.completed(points)
