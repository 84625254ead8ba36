"""Comparing a model that was read into cells with its own answers. That can only refute."""

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import ModelError
from paribus.core.isolation import muted
from paribus.engines.lines.selfcheck import _compare, allowed_gap
from paribus.engines.regions.domains import Region
from paribus.engines.regions.objectives import Score
from paribus.engines.regions.points import raw_at
from paribus.engines.regions.space import Space
from paribus.ir.output import Oracle

_CORNERS = 256
_RETRIES = 3


def answers(space: Space, oracle: Oracle, positions: Array, like: Array, depth: int = 0) -> Array:
    """The model's own outputs, with NaN for the inputs that it refuses, and some beside those."""
    try:
        with muted():
            columns = np.full(len(positions), oracle.output.column)
            return oracle(space.rows(positions, like), columns)
    except ModelError:
        if depth == _RETRIES or len(positions) == 1:
            return np.full(len(positions), np.nan)
    derived = np.isfinite(positions[:, space.derived]).all(axis=1)
    first = derived if 0 < derived.mean() < 1 else np.arange(len(like)) < len(like) / 2
    found = np.empty(len(positions))
    for part in (first, ~first):
        found[part] = answers(space, oracle, positions[part], like[part], depth + 1)
    return found


def corners(region: Region) -> Array:
    """Inputs of the region at either end of random cells, where a misplaced cut would show."""
    rng, columns = np.random.default_rng(0), []
    for own, allowed in zip(region.space.coordinates, region.allowed, strict=True):
        cells = rng.choice(np.flatnonzero(allowed), _CORNERS)
        columns.append(np.where(rng.random(_CORNERS) < 0.5, own.low[cells], own.high[cells]))
    return region.space.completed(np.column_stack(columns))


def require_agreement(
    space: Space, score: Score, oracle: Oracle, positions: Array, epsilon: float
) -> None:
    """Raise `NotExactError` unless what was read gives the model's answers at these positions."""
    own = answers(space, oracle, positions, np.zeros(len(positions), np.int64))
    positions, own = positions[~np.isnan(own)], own[~np.isnan(own)]
    if not len(own):
        return
    raw = raw_at(space, score.model, positions, exact=True)
    low, high = score.readout.range(lambda weights: (raw @ weights, raw @ weights))
    _compare(low, high, own, allowed_gap(epsilon, max(1.0, float(np.abs(own).max()))))
