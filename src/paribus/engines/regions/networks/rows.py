"""The bounder for networks, on small boxes about many rows."""

from dataclasses import replace

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.engines.regions.networks.bounder import NetworkBounder, Parts
from paribus.engines.regions.pool import joined, taken
from paribus.engines.regions.search import Branching

_BLOCK_UNITS = 2**19
"""So many units and variables are enclosed at once, which takes some 100 MB."""


class NetworkRows:
    """A `search.RowBounder`."""

    is_tight = False

    def __init__(self, bounder: NetworkBounder) -> None:
        self.bounder, self.values, self.box_work = bounder, bounder.values, bounder.box_work

    def around(self, own: Array, low: Array, high: Array) -> Parts:
        with np.errstate(all="ignore"):
            return self.bounder.parts(self.bounder.frame.around(own, low, high))

    def branch(self, boxes: Parts, prune_at: Array, step: int) -> Branching[Parts]:
        circuit = self.bounder.program.circuit
        size = (circuit.starts[-1] + circuit.flags[-1]) * len(self.bounder.sums.weights)
        found = []
        for part in blocks(len(prune_at), max(1, int(_BLOCK_UNITS // max(size, 1)))):
            own = self.bounder.explore(taken(boxes, part), prune_at[part])[0]
            found.append(replace(own, parents=part[own.parents], sources=part[own.sources]))
        names = "bounds", "parents", "child_bounds", "points", "sources"
        arrays = {name: np.concatenate([getattr(each, name) for each in found]) for name in names}
        children = joined([each.children for each in found])
        return replace(found[0], children=children, work=sum(e.work for e in found), **arrays)
