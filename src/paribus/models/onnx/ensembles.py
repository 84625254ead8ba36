"""One ONNX tree operator as a Forest and a link, as onnxruntime works it out."""

from collections.abc import Callable, Sequence

import numpy as np

from paribus.core.aliases import Record
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.ir import links
from paribus.ir.adapter import FLOAT32_EPSILON
from paribus.ir.forest import Forest
from paribus.models.onnx import branches
from paribus.models.onnx.branches import END, EQ, NEQ, Branches

_TRANSFORMS: dict[bytes | int, links.Link] = {
    **dict.fromkeys((b"NONE", 0), links.identity),
    **dict.fromkeys((b"SOFTMAX", 1), links.softmax),
    **dict.fromkeys((b"LOGISTIC", 2), links.sigmoid),
}
"""PROBIT and SOFTMAX_ZERO magnify the rounding of the sum, so a Forest can't stand for them."""
_SUMS, _MEANS = (b"SUM", 1), (b"AVERAGE", 0)
_TRIALS = 96
BOTH_CLASSES = {"raw": links.both_classes(0.0), "probability": links.both_classes(1.0)}


class Ensemble:
    """A tree operator that takes `width` inputs of this type."""

    def __init__(self, kind: str, settings: Record, width: int, dtype: np.dtype) -> None:
        if dtype not in (np.float32, np.float64, np.int32, np.int64):
            raise NotExactError(f"the ONNX graph's trees take {dtype}, which is not read")
        self.settings, self.width, self.dtype = settings, width, dtype
        self.nodes, self.trees = branches.branches_of(kind, settings).in_order()
        self.labels = len(
            settings.get("classlabels_strings") or settings.get("classlabels_int64s", ())
        )
        self.double = dtype == np.float64
        """Integers are compared as float32."""

    def splits(self, feature: int) -> Array:
        """With the whole numbers around small tests for equality, which become bit masks."""
        nodes = self.nodes
        tests = (nodes.mode != END) & (nodes.feature == feature)
        equal = nodes.split[tests & np.isin(nodes.mode, (EQ, NEQ))]
        whole = np.floor(equal[(equal >= 1) & (equal <= 64)])
        return np.unique(np.concatenate([nodes.split[tests], whole, whole + 1]))

    def cuts(self) -> list[Array]:
        """For each input, all the values at which the operator's results may change."""
        around = (branches.cuts_around(self.splits(at), self.double) for at in range(self.width))
        return [np.unique(each) for each in around]

    def summed(self, run: Callable[[Array], Array]) -> tuple[Forest, links.Link] | None:
        """The forest and the link that give what `run` does, if the operator is such a sum.

        Releases of onnxruntime differ in the link, so each that is known is tried.
        """
        nodes, settings = self.nodes, self.settings
        transform = _TRANSFORMS.get(settings.get("post_transform", 0))
        aggregate = settings.get("aggregate_function", 1)
        base, width = branches.floats(settings, "base_values"), self.labels
        width = width or settings.get("n_targets", 0)
        if transform is None or aggregate not in _SUMS + _MEANS or not len(nodes.leaves):
            return None
        if nodes.targets.min() < 0 or nodes.targets.max() >= width:
            return None
        if len(np.unique(nodes.leaves * width + nodes.targets)) < len(nodes.leaves):
            return None
        value = np.zeros((len(nodes.mode), width))
        value[nodes.leaves, nodes.targets] = nodes.weights
        if not np.isfinite(value).all() or branches.merges_wrongly(nodes, value):
            return None
        value /= len(nodes.roots) if aggregate in _MEANS else 1
        if self.labels == 2:
            return self._binary(value, base, transform, run)
        if len(base) not in (0, width):
            return None
        forest = self._forest(value, base if len(base) else np.zeros(width))
        return self._confirmed(forest, [transform, links.identity][: 1 + (width == 1)], run)

    def _binary(
        self, value: Array, base: Array, transform: links.Link, run: Callable[[Array], Array]
    ) -> tuple[Forest, links.Link] | None:
        """Weights for the first class alone are the second one's score."""
        if not self.nodes.targets.any() and len(base) < 2:
            forest = self._forest(value[:, :1], np.array([base.sum()]))
            shares, margins = BOTH_CLASSES["probability"], BOTH_CLASSES["raw"]
            ways = [links.Chained(links.sigmoid, shares), links.Chained(links.identity, shares)]
            if transform is not links.sigmoid:
                ways = [ways[1], links.Chained(links.identity, margins)]
            return self._confirmed(forest, ways, run)
        if len(base) > 2 or not (self._always_scores(0) and self._always_scores(1)):
            return None
        if len(base) == 2:  # The second class's own weights are then ignored.
            forest = self._forest(value[:, :1] * [-1, 1], base[1] * np.array([-1, 1]))
        else:
            forest = self._forest(value, np.array([base.sum(), 0]))
        return self._confirmed(forest, [transform], run)

    def _always_scores(self, target: int) -> bool:
        """onnxruntime takes another path for a row that reaches no weight of a class."""
        lacking = self.nodes.mode == END
        lacking[self.nodes.leaves[self.nodes.targets == target]] = False
        return len(np.unique(self.trees[lacking])) < len(self.nodes.roots)

    def _forest(self, value: Array, base: Array) -> Forest:
        value, columns = _one_column_each(self.nodes, self.trees, value)
        tree = branches.as_tree(self.nodes, value, self.double)
        return Forest(tree, self.nodes.roots, columns, base, self.width)

    def _confirmed(
        self, forest: Forest, candidates: Sequence[links.Link], run: Callable[[Array], Array]
    ) -> tuple[Forest, links.Link] | None:
        inputs = self._trials()
        own, raw = run(inputs), forest(inputs.astype(np.float64))
        largest = np.maximum.reduceat(np.abs(forest.nodes.value).max(axis=1), forest.roots)
        slack = 16 * FLOAT32_EPSILON * (largest.sum() + np.abs(forest.base).max())
        for link in candidates:
            read, floor = link(raw), 0 if link is links.identity else 4 * FLOAT32_EPSILON
            if read.shape == own.shape and (np.abs(read - own) <= slack + floor).all():
                return forest, link
        return None

    def _trials(self) -> Array:
        """Inputs on the thresholds, beside them, between whole numbers, and missing."""
        rng, columns = np.random.default_rng(0), []
        precision = np.float64 if self.double else np.float32
        for feature in range(self.width):
            on: Array = np.append(self.splits(feature), 0).clip(-1e9, 1e9).astype(precision)
            beside = [np.nextafter(on, precision(end)) for end in (-np.inf, np.inf)]
            missing = [np.full(len(on) // 2 + 1, np.nan)] if self.dtype.kind == "f" else []
            columns.append(rng.choice(np.concatenate([on, *beside, on + 0.5, *missing]), _TRIALS))
        return np.column_stack(columns).astype(self.dtype)


def _one_column_each(nodes: Branches, trees: Array, value: Array) -> tuple[Array, Array]:
    """A booster's trees add to one class each, and then need only one value a leaf."""
    columns = np.zeros(len(nodes.roots), dtype=np.int64)
    leaves, targets = np.nonzero(value)
    columns[trees[leaves]] = targets
    if (columns[trees[leaves]] != targets).any() or len(np.unique(columns)) < value.shape[1]:
        return value, np.zeros_like(columns)
    return value.sum(axis=1, keepdims=True), columns
