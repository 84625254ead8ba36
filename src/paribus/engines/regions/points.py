"""What a model that has been read into cells gives at single points."""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import kernel
from paribus.engines.regions.leaves import Leaves
from paribus.engines.regions.space import Additive, Space


def raw_at(space: Space, model: Additive, positions: Array, exact: bool = False) -> Array:
    """The raw scores. Unless `exact`, which is slower, a term is straight within each cell."""
    cells = space.cells_of(positions)
    found = leaves_at(model.leaves._replace(value=np.empty(0)), space.runs, cells)
    raw = model.base + model.leaves.value[found].sum(axis=1)
    for term in model.terms:
        own, cell = space.coordinates[term.coordinate], cells[:, term.coordinate]
        with np.errstate(all="ignore"):
            share = (positions[:, term.coordinate] - own.low[cell]) / (own.high - own.low)[cell]
        share = np.nan_to_num(share).clip(0, 1)[:, None]
        inputs = term.at_low[cell] * (1 - share) + term.at_high[cell] * share
        raw += (term.inputs(positions[:, term.coordinate]) if exact else inputs) @ term.weights
    return np.asarray(raw)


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
