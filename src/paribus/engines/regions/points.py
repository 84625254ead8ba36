"""What a model that has been read into cells gives at single points."""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import kernel
from paribus.engines.regions.leaves import Leaves
from paribus.engines.regions.space import Additive, Space


def raw_at(space: Space, model: Additive, positions: Array) -> Array:
    """The raw scores, if each term is taken to be straight within each cell."""
    cells = space.cells_of(positions)
    found = leaves_at(model.leaves._replace(value=np.empty(0)), space.runs, cells)
    raw = model.base + model.leaves.value[found].sum(axis=1)
    for term in model.terms:
        own, cell = space.coordinates[term.coordinate], cells[:, term.coordinate]
        x, low, high = positions[:, term.coordinate], own.low[cell], own.high[cell]
        at_low, at_high = term.at_low[cell] @ term.weights, term.at_high[cell] @ term.weights
        raw += on_chord(x, low, high, at_low, at_high)
    return np.asarray(raw)


def on_chord(x: Array, low: Array, high: Array, at_low: Array, at_high: Array) -> Array:
    """The values at each `x` of straight lines, from those at the two ends of its cell."""
    # Count from the end that is nearer to 0: the other may be so far away as to drown x.
    from_low = np.abs(low) <= np.abs(high)
    with np.errstate(all="ignore"):
        share = (x.clip(low, high) - np.where(from_low, low, high)) / (high - low)
    start = np.where(from_low[:, None], at_low, at_high)
    return np.asarray(start + np.nan_to_num(share)[:, None] * (at_high - at_low))


@kernel
def leaves_at(leaves: Leaves, runs: Array, cells: Array) -> Array:
    """For each line of cells, the leaf of each tree whose conditions all hold."""
    found = np.zeros((len(cells), len(leaves.trees) - 1), np.int64)
    for tree in range(found.shape[1]):
        for point in range(len(cells)):
            for leaf in range(leaves.trees[tree], leaves.trees[tree + 1]):
                holds = True
                for k in range(leaves.starts[leaf], leaves.starts[leaf + 1]):
                    cell = cells[point, leaves.coordinate[k]]
                    single = cell - runs[leaves.coordinate[k]]
                    if single < 0:
                        holds = leaves.first[k] <= cell <= leaves.last[k]
                    else:
                        bits = leaves.mask[k, single >> 6] >> np.uint64(single & 63)
                        holds = bits & np.uint64(1) != 0
                    if not holds:
                        break
                if holds:
                    found[point, tree] = leaf
                    break
    return found
