"""The one form that every library's trees are read into."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from paribus.core import limits
from paribus.core.arrays import Array, starts_of
from paribus.core.errors import ModelError
from paribus.data.lattice import cut_below_float32

LEAF = -1


@dataclass(frozen=True)
class Tree:
    """Nodes, with the root first. A row goes to `left` if `row[feature] < threshold` in float64.

    A missing value goes by `missing_left`. A node in `sets` tests a category code instead, and
    sends the listed codes left. A leaf has the feature `LEAF`, and adds its row of `value` to the
    raw scores, from `column` on.
    """

    feature: Array
    threshold: Array
    left: Array
    right: Array
    missing_left: Array
    value: Array
    column: int = 0
    sets: dict[int, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Forest:
    """Trees end to end. The raw scores are `base` plus each tree's leaf.

    Two nodes may share a child, which is how a test on an interval is written.
    """

    nodes: Tree
    roots: Array
    columns: Array
    base: Array
    width: int

    @classmethod
    def of(cls, trees: Sequence[Tree], base: Array, width: int) -> "Forest":
        """Join and validate trees that test `width` inputs."""
        remedy = "Pass engine=Queries(n) to ask the model without reading it."
        sizes = np.array([len(tree.feature) for tree in trees], dtype=np.int64)
        limits.within("Trees in the model", len(trees), limits.TREES, remedy)
        limits.within("Nodes in the model", int(sizes.sum()), limits.TREE_NODES, remedy)
        if not trees:
            return cls.of([_stump()], base, width)
        starts = starts_of(sizes)[:-1]

        def joined(name: str, dtype: type) -> Array:
            parts = [getattr(tree, name) for tree in trees]
            if [len(part) for part in parts] != sizes.tolist():
                raise _damaged("its arrays differ in length")
            return np.concatenate(parts).astype(dtype)

        feature, left, right = (joined(name, np.int64) for name in ("feature", "left", "right"))
        size, start = np.repeat(sizes, sizes), np.repeat(starts, sizes)
        inside = (np.minimum(left, right) > 0) & (np.maximum(left, right) < size)
        if not sizes.all() or not ((feature == LEAF) | inside).all():
            raise _damaged("a node points outside its tree")
        if feature.min() < LEAF or feature.max() >= width:
            raise _damaged("a node tests a feature that the model does not have")
        nodes = Tree(
            feature,
            joined("threshold", np.float64),
            left + start,
            right + start,
            joined("missing_left", np.bool_),
            joined("value", np.float64).reshape(len(feature), -1),
            sets={
                int(first) + node: codes
                for first, tree in zip(starts, trees, strict=True)
                for node, codes in tree.sets.items()
            },
        )
        columns = np.array([tree.column for tree in trees], dtype=np.int64)
        if columns.min() < 0 or columns.max() + nodes.value.shape[1] > len(base):
            raise _damaged("a tree adds to an output that the model does not have")
        forest = cls(nodes, starts, columns, np.asarray(base, dtype=np.float64), width)
        limits.within("The depth of the model's trees", forest.depth(), limits.TREE_DEPTH, remedy)
        return forest

    def __call__(self, inputs: Array) -> Array:
        """The raw scores, the slow and obvious way."""
        nodes, at = self.nodes, np.tile(self.roots, (len(inputs), 1))
        has_set = np.zeros(len(nodes.feature), dtype=bool)
        has_set[list(nodes.sets)] = True
        # A node and one of its codes make one complex number, so that one search finds the pair.
        pairs = np.sort(np.concatenate([[-1j], *(n + 1j * c for n, c in nodes.sets.items())]))
        moving, flat = np.arange(at.size), at.ravel()
        while len(moving := moving[nodes.feature[flat[moving]] != LEAF]):
            node = flat[moving]
            value = inputs[moving // len(self.roots), nodes.feature[node]]
            left = (value < nodes.threshold[node]) & ~has_set[node]
            own = np.flatnonzero(has_set[node] & np.isfinite(value))
            pair = node[own] + 1j * np.trunc(value[own])
            left[own] = pairs[np.searchsorted(pairs, pair, "right") - 1] == pair
            missing = np.flatnonzero(np.isnan(value))
            left[missing] = nodes.missing_left[node[missing]]
            flat[moving] = np.where(left, nodes.left[node], nodes.right[node])
        raw, width = np.tile(self.base, (len(inputs), 1)), nodes.value.shape[1]
        for column in np.unique(self.columns):
            raw[:, column : column + width] += nodes.value[at[:, self.columns == column]].sum(
                axis=1
            )
        return raw

    def depth(self) -> int:
        """The longest path, for trees in which no two nodes share a child."""
        nodes, level = self.nodes, self.roots
        seen = np.zeros(len(nodes.feature), dtype=bool)
        depth = visits = 0
        while len(level := level[nodes.feature[level] != LEAF]) and depth <= limits.TREE_DEPTH:
            level = np.concatenate([nodes.left[level], nodes.right[level]])
            visits += len(level)
            if seen[level].any() or visits > len(seen):
                raise _damaged("its nodes form a loop")
            seen[level] = True
            depth += 1
        return depth

    def cuts_of(self, feature: int) -> Array:
        return np.unique(self.nodes.threshold[self.nodes.feature == feature])

    def one_column(self, column: int) -> "Forest":
        """The forest of one raw score."""
        value, roots = self.nodes.value, self.roots
        if value.shape[1] > 1:
            value = value[:, [column]]
        else:
            roots = roots[self.columns == column]
        nodes = dataclasses.replace(self.nodes, value=value)
        return Forest(nodes, roots, np.zeros(len(roots), np.int64), self.base[[column]], self.width)

    def in_float32(self) -> "Forest":
        """For a library that rounds its input to float32 before it compares."""
        nodes = dataclasses.replace(self.nodes, threshold=cut_below_float32(self.nodes.threshold))
        return dataclasses.replace(self, nodes=nodes)

    def rewired(self, chains: dict[int, tuple[Array, Array]]) -> "Forest":
        """Replace some nodes' tests by unions of intervals.

        A node's entry holds ascending cuts, and for each of the pieces between them whether it
        goes left. The node becomes a chain of plain tests.
        """
        old = self.nodes
        threshold, left, right = old.threshold.tolist(), old.left.tolist(), old.right.tolist()
        missing_left, copied = old.missing_left.tolist(), list(range(len(old.feature)))
        for node, (cuts, goes_left) in chains.items():
            sides = np.where(goes_left, old.left[node], old.right[node])
            missing = old.left[node] if old.missing_left[node] else old.right[node]
            changes = np.flatnonzero(sides[1:] != sides[:-1])
            tests = [(cuts[at], sides[at]) for at in changes] or [(np.inf, sides[0])]
            last = sides[-1] if len(changes) else old.left[node] + old.right[node] - sides[0]
            at = node
            for number, (cut, side) in enumerate(tests, 1):
                threshold[at], left[at], missing_left[at] = cut, side, side == missing
                right[at] = last if number == len(tests) else len(copied)
                if number < len(tests):
                    at = len(copied)
                    for column in (threshold, left, right, missing_left):
                        column.append(0)
                    copied.append(node)
        arrays = [np.array(threshold), np.array(left), np.array(right)]
        nodes = Tree(
            old.feature[copied],
            arrays[0],
            arrays[1],
            arrays[2],
            np.array(missing_left, dtype=bool),
            old.value[copied],
            sets={node: codes for node, codes in old.sets.items() if node not in chains},
        )
        return dataclasses.replace(self, nodes=nodes)

    def missing_between(self, low: float, high: float, where: Array | bool = True) -> "Forest":
        """Send the values in [low, high) the way that missing values go, at the nodes `where`."""
        nodes, chains = self.nodes, {}
        already = np.where(nodes.missing_left, high <= nodes.threshold, low >= nodes.threshold)
        for node in np.flatnonzero((nodes.feature != LEAF) & where & ~already).tolist():
            if node not in nodes.sets:
                cuts = np.unique([low, high, nodes.threshold[node]])
                firsts = np.concatenate([[-np.inf], cuts])
                missing = (low <= firsts) & (firsts < high)
                usual = firsts < nodes.threshold[node]
                chains[node] = cuts, np.where(missing, nodes.missing_left[node], usual)
        return self.rewired(chains)


@dataclass(frozen=True)
class StepFunction:
    """A model known only to be constant between these cuts of each input: `x < cut` or not.

    If it is `linear`, that gives its raw scores from its inputs, and they are not constant between
    the cuts but affine.
    """

    cuts: list[Array]
    linear: Callable[[Array], Array] | None = None

    def cuts_of(self, feature: int) -> Array:
        return self.cuts[feature]


def _stump() -> Tree:
    zero = np.zeros(1)
    return Tree(np.array([LEAF]), zero, zero, zero, zero, zero)


def _damaged(fault: str) -> ModelError:
    return ModelError(f"The model is damaged: {fault}. Export it again from its library.")


def as_shap_tree(tree: Tree, values: Array, weights: Array) -> dict[str, Array]:
    """A tree without category tests, in the plain form that shap's TreeExplainer takes."""
    is_leaf = tree.feature == LEAF
    left, right = (np.where(is_leaf, -1, side.astype(np.int64)) for side in (tree.left, tree.right))
    return {
        "children_left": left,
        "children_right": right,
        "children_default": np.where(tree.missing_left, left, right),
        "features": tree.feature,
        "thresholds": np.nextafter(tree.threshold, -np.inf),
        "values": values,
        "node_sample_weight": weights.astype(np.float64),
    }
