"""Where to stop along a feature that has no bound."""

import dataclasses

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.data.domain import Axis
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.data.table import Table
from paribus.engines.pullback import Pullback
from paribus.ir.forest import Forest, StepFunction
from paribus.ir.parsed import ParsedModel

SPANS = 10
"""How far beyond the rows any other model is followed, which proves nothing about the rest."""


def closed(
    neighbourhoods: Neighbourhoods, parsed: ParsedModel | None, table: Table
) -> tuple[Neighbourhoods, Array | None]:
    """The neighbourhoods with finite ends, and any cells in which more may happen beyond those.

    A step function is constant from its last cut to the end of the dtype.
    """
    endless = np.isinf(neighbourhoods.left) | np.isinf(neighbourhoods.right)
    if not endless.any():
        return neighbourhoods, None
    left, right = neighbourhoods.left.copy(), neighbourhoods.right.copy()
    for at in np.flatnonzero(endless.any(axis=0)):
        axis, own = neighbourhoods.axes[at], neighbourhoods.value[:, at]
        low, high = np.nanmin(left[:, at]), np.nanmax(right[:, at])
        first, last = np.where(np.isinf([low, high]), axis.ends, [low, high])
        cuts, margin = _cuts(axis, first, last, parsed, table), axis.feature.span
        if cuts is None:
            cuts, margin = np.empty(0), SPANS * max(margin, axis.lattice.integer)
        else:
            endless[:, at] = False
        seen = np.concatenate([own, left[:, at], right[:, at], cuts, axis.lattice.before(cuts)])
        seen = seen[np.isfinite(seen)]
        ends = np.array([seen.min() - margin, seen.max() + margin])
        left[np.isinf(left[:, at]), at] = max(first, axis.lattice.down(ends)[0])
        right[np.isinf(right[:, at]), at] = min(last, axis.lattice.up(ends)[1])
    return dataclasses.replace(neighbourhoods, left=left, right=right), endless


def _cuts(
    axis: Axis, low: float, high: float, parsed: ParsedModel | None, table: Table
) -> Array | None:
    """None unless the model is a step function with the same cuts for all rows."""
    if parsed is None:
        return None
    found = []
    for leaf in parsed.leaves:
        structure, pullback = leaf.structure, Pullback(leaf, table)
        derives = any(axis.column in each.columns for each in leaf.derived.values())
        is_linear = isinstance(structure, StepFunction) and structure.linear is not None
        if derives or is_linear or not isinstance(structure, Forest | StepFunction):
            return None
        try:
            mapping = pullback.mapping_on(axis, *pullback.accepted(axis, low, high), False)
            found.append(pullback.all_cuts(mapping, structure))
        except NotExactError:
            return None
    cuts = np.concatenate(found)
    return np.asarray(cuts[(low < cuts) & (cuts <= high)])
