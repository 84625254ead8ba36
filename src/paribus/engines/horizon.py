"""Where to stop along a feature that has no bound."""

import dataclasses

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.core.forest import Forest, Staircase
from paribus.core.neighbourhoods import Neighbourhoods
from paribus.core.reading import Reading
from paribus.core.table import Table
from paribus.engines.pullback import Pullback

SPANS = 10
"""How far beyond the rows any other model is followed, which proves nothing about the rest."""
_FAR = 1e30


def closed(
    hood: Neighbourhoods, reading: Reading | None, table: Table
) -> tuple[Neighbourhoods, list[int]]:
    """The neighbourhoods with finite ends, and the axes on which more may happen beyond those.

    A step function is constant beyond its last cut.
    """
    endless = np.flatnonzero((np.isinf(hood.left) | np.isinf(hood.right)).any(axis=0)).tolist()
    if not endless:
        return hood, []
    left, right, unfinished = hood.left.copy(), hood.right.copy(), []
    for at in endless:
        axis, cuts = hood.axes[at], _cuts(hood, at, reading, table)
        seen = np.concatenate(
            [hood.value[:, at], left[:, at], right[:, at], cuts if cuts is not None else []]
        )
        seen = seen[np.isfinite(seen)]
        margin = max(axis.feature.span, 1.0 * axis.lattice.integer) * (SPANS if cuts is None else 1)
        ends = np.clip([seen.min() - margin, seen.max() + margin], *_limits(hood, at))
        left[np.isinf(left[:, at]), at] = axis.lattice.down(ends[:1])[0]
        right[np.isinf(right[:, at]), at] = axis.lattice.up(ends[1:])[0]
        unfinished += [at] * (cuts is None)
    return dataclasses.replace(hood, left=left, right=right), unfinished


def _limits(hood: Neighbourhoods, at: int) -> Array:
    axis = hood.axes[at]
    far = min(_FAR, float(np.finfo(axis.lattice.precision).max))
    return axis.lattice.nearest(np.clip([-far, far], *axis.holds))


def _cuts(hood: Neighbourhoods, at: int, reading: Reading | None, table: Table) -> Array | None:
    structure = reading and reading.structure
    if reading is None or not isinstance(structure, Forest | Staircase):
        return None
    low, high = _limits(hood, at)
    wide = dataclasses.replace(
        hood, left=np.maximum(hood.left, low), right=np.minimum(hood.right, high)
    )
    pullback = Pullback(reading, table)
    try:
        route = pullback.route(wide, at)
        cuts = pullback.all_cuts(route, structure)
    except NotExactError:
        return None
    return cuts[(route.low < cuts) & (cuts <= route.high)]
