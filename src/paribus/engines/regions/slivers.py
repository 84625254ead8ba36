"""The cells that lie between a threshold and its copy in float32, and a space without them.

An export rounds each threshold, so it parts from its source on a sliver beside each. Elsewhere the
two have the same trees, which cancel once each sliver is counted with the cell above it.
"""

from dataclasses import replace

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.engines.regions.cells import Coordinate
from paribus.engines.regions.leaves import Leaves
from paribus.engines.regions.space import Space
from paribus.ir.parsed import Dependence

_WIDEST = 2.0**-22
"""As a share of its value: two units in the last place of float32. Rounding the threshold moves a
cut by half of one or a whole one, and rounding the input by another half."""


def slivers_of(space: Space) -> list[Array]:
    """For each coordinate, which of its cells are slivers."""
    prepared = {
        source
        for model in space.models
        for leaf in model.parsed.leaves
        for each in leaf.inputs or ()
        if each.shape in (Dependence.AFFINE, Dependence.MONOTONE)
        for source in each.sources
    }
    typical = np.fmax.reduce(np.abs(space.positions_of(space.table)), axis=0, initial=0)
    sizes = np.where([each.column in prepared for each in space.coordinates], typical, 0)
    return list(map(_slivers, space.coordinates, sizes))


def _slivers(own: Coordinate, size: float) -> Array:
    """A scaler subtracts a mean, and so rounds as coarsely as at the column's own `size`."""
    found, low = np.zeros(len(own), bool), own.low[: own.runs]
    if own.runs > 1:
        with np.errstate(over="ignore"):
            is_narrow = np.diff(low) <= _WIDEST * np.maximum(np.abs(low[:-1]), size)
        # Zero is a common value, and no rounding moves it.
        holds_zero = (
            (low[:-1] <= 0) & (low[1:] > 0) & (np.diff(low) < np.finfo(np.float32).eps ** 4)
        )
        found[: own.runs - 1] = is_narrow & ~holds_zero & np.isfinite(low[:-1])
    return found & own.inside


def without_slivers(space: Space) -> Space:
    """No sliver is `inside` it, and its models' leaves are right only outside the slivers."""
    slivers = slivers_of(space)
    pairs = list(zip(space.coordinates, slivers, strict=True))
    coordinates = tuple(replace(own, inside=own.inside & ~each) for own, each in pairs)
    # For each cell and for the end, where the slivers that lie just below it begin.
    begins = [
        np.maximum.accumulate(np.where(np.append(True, ~each), np.arange(len(each) + 1), 0))
        for each in slivers
    ]
    models = tuple(replace(each, leaves=_moved(each.leaves, begins)) for each in space.models)
    return Space(space.table, coordinates, models)


def _moved(leaves: Leaves, begins: list[Array]) -> Leaves:
    """With each cut just above a sliver moved below it. Leaves that this empties are dropped."""
    if not len(leaves.coordinate):
        return leaves
    flat, starts = np.concatenate(begins), starts_of(np.array(list(map(len, begins))))
    own, has_runs = starts[leaves.coordinate], leaves.first <= leaves.last
    first = np.where(has_runs, flat.take(own + leaves.first, mode="clip"), leaves.first)
    last = np.where(has_runs, flat.take(own + leaves.last + 1, mode="clip") - 1, leaves.last)
    moved = leaves._replace(first=first.astype(np.int32), last=last.astype(np.int32))
    is_empty = (first > last) & ~leaves.mask.any(axis=1)
    kept = np.flatnonzero(np.bincount(leaves.leaf, is_empty, len(leaves.value)) == 0)
    return moved.take(kept, np.searchsorted(kept, leaves.trees))
