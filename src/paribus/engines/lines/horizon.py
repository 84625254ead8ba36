"""Where to stop along a feature that has no bound."""

import dataclasses

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.data.table import Table
from paribus.engines.pullback import Pullback
from paribus.ir.forest import Forest, StepFunction
from paribus.ir.parsed import ParsedModel

SPANS = 10
"""How far beyond the rows any other model is followed, which proves nothing about the rest."""
_FAR = 1e30


def closed(
    neighbourhoods: Neighbourhoods, parsed: ParsedModel | None, table: Table
) -> tuple[Neighbourhoods, list[int]]:
    """The neighbourhoods with finite ends, and the axes on which more may happen beyond those.

    A step function is constant beyond its last cut.
    """
    endless = np.flatnonzero(
        (np.isinf(neighbourhoods.left) | np.isinf(neighbourhoods.right)).any(axis=0)
    ).tolist()
    if not endless:
        return neighbourhoods, []
    left, right, unfinished = neighbourhoods.left.copy(), neighbourhoods.right.copy(), []
    for at in endless:
        axis, cuts = neighbourhoods.axes[at], _cuts(neighbourhoods, at, parsed, table)
        seen = np.concatenate(
            [
                neighbourhoods.value[:, at],
                left[:, at],
                right[:, at],
                cuts if cuts is not None else [],
            ]
        )
        seen = seen[np.isfinite(seen)]
        margin = max(axis.feature.span, 1.0 * axis.lattice.integer) * (SPANS if cuts is None else 1)
        ends = np.clip([seen.min() - margin, seen.max() + margin], *_limits(neighbourhoods, at))
        left[np.isinf(left[:, at]), at] = axis.lattice.down(ends[:1])[0]
        right[np.isinf(right[:, at]), at] = axis.lattice.up(ends[1:])[0]
        unfinished += [at] * (cuts is None)
    return dataclasses.replace(neighbourhoods, left=left, right=right), unfinished


def _limits(neighbourhoods: Neighbourhoods, at: int) -> Array:
    axis = neighbourhoods.axes[at]
    far = min(_FAR, float(np.finfo(axis.lattice.precision).max))
    return axis.lattice.nearest(np.clip([-far, far], *axis.holds))


def _cuts(
    neighbourhoods: Neighbourhoods, at: int, parsed: ParsedModel | None, table: Table
) -> Array | None:
    """None unless the model is a step function with the same cuts for all rows."""
    if parsed is None:
        return None
    axis, (low, high), found = neighbourhoods.axes[at], _limits(neighbourhoods, at), []
    low, high = (
        max(low, np.nanmin(neighbourhoods.left[:, at])),
        min(high, np.nanmax(neighbourhoods.right[:, at])),
    )
    for leaf in parsed.leaves:
        structure, pullback = leaf.structure, Pullback(leaf, table)
        derives = any(axis.column in each.columns for each in leaf.derived.values())
        if (
            derives
            or not isinstance(structure, Forest | StepFunction)
            or getattr(structure, "linear", False)
        ):
            return None
        try:
            found.append(pullback.all_cuts(pullback.mapping_on(axis, low, high, False), structure))
        except NotExactError:
            return None
    cuts = np.concatenate(found)
    return np.asarray(cuts[(low < cuts) & (cuts <= high)])
