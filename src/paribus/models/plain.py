"""A Network or a Forest as a model of its own. Generated models take this form."""

from typing import Any

import numpy as np

from paribus.core import links
from paribus.core.arrays import Array, dense
from paribus.core.forest import LEAF, Forest
from paribus.core.model import Adapter
from paribus.core.network import Network
from paribus.core.reading import Reading


class Plain(Adapter):
    def scores(self, rows: Any, scale: str) -> Any:
        return self.obj(dense(rows)) if isinstance(self.obj, Network) else self._leaves(dense(rows))

    def _leaves(self, values: Array) -> Array:
        forest: Forest = self.obj
        nodes, at = forest.nodes, np.tile(forest.roots, (len(values), 1))
        while (inner := nodes.feature[at] != LEAF).any():
            left = np.take_along_axis(values, nodes.feature[at], axis=1) < nodes.threshold[at]
            at = np.where(inner, np.where(left, nodes.left[at], nodes.right[at]), at)
        return np.asarray(forest.base + nodes.value[at].sum(axis=1))

    def read(self, rows: Any) -> Reading:
        return Reading(self.obj, dict.fromkeys(self.scales, links.identity))

    @property
    def description(self) -> str:
        return "a generated " + ("ReLU network" if isinstance(self.obj, Network) else "forest")
