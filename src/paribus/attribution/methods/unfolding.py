"""A forest as plain trees on the user's own columns, which is all that shap's algorithm takes.

Each column is recoded as the rank of its value among the rows at hand. A node's test is then a
union of runs of codes, and becomes a chain of plain tests with a copy of its subtree for each run.
"""

import bisect

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import InputError
from paribus.ir.forest import LEAF, Forest, Tree, as_shap_tree
from paribus.ir.parsed import ParsedModel

_MOST_NODES = 32_000
"""shap numbers the nodes of a tree with 16 bits."""
Reach = tuple[int, int, bool]
"""The lowest and the highest code that can reach a node, and whether a missing value can."""


def unfolded(
    forest: Forest, parsed: ParsedModel, values: Array, encoded: Array
) -> tuple[list[dict[str, Array]], Array]:
    """The trees, and the codes of `values`, whose rows the model encodes as `encoded`."""
    unfolder = _Unfolder(forest, parsed, values, encoded)
    return [unfolder.tree(int(root)) for root in forest.roots], unfolder.codes


class _Unfolder:
    def __init__(self, forest: Forest, parsed: ParsedModel, values: Array, encoded: Array) -> None:
        self.nodes, self.encoded = forest.nodes, encoded
        self.sources = (
            [min(each.sources) for each in parsed.inputs]
            if parsed.inputs
            else list(range(forest.width))
        )
        self.codes = np.full(values.shape, np.nan)
        self.examples: list[Array] = []
        self.whole: dict[int, Reach] = {}
        for at, column in enumerate(values.T):
            distinct, first, code = np.unique(column, return_index=True, return_inverse=True)
            missing = bool(np.isnan(distinct[-1]))
            self.codes[:, at] = np.where(np.isnan(column), np.nan, code)
            self.examples.append(first)
            self.whole[at] = 0, len(distinct) - 1 - missing, missing

    def _goes_left(self, node: int) -> Array:
        """For each code of the node's column, with the missing value last."""
        nodes, source = self.nodes, self.nodes.feature[node]
        tested = self.encoded[self.examples[self.sources[source]], source]
        plain = (
            np.isin(tested, nodes.sets[node])
            if node in nodes.sets
            else tested < nodes.threshold[node]
        )
        return np.where(np.isnan(tested), nodes.missing_left[node], plain)

    def tree(self, root: int) -> dict[str, Array]:
        nodes, lines = self.nodes, [[LEAF, 0.0, 0, 0, 0, 0.0]]
        tests: dict[int, tuple[Array, list[int]]] = {}
        todo = [(root, 0, self.whole)]
        while todo:
            node, place, reach = todo.pop()
            if nodes.feature[node] == LEAF:
                lines[place][5] = nodes.value[node, 0]
                continue
            if node not in tests:
                sides = self._goes_left(node)
                tests[node] = sides, np.flatnonzero(sides[1:] != sides[:-1]).tolist()
            column, (sides, turns) = self.sources[nodes.feature[node]], tests[node]
            low, high, missing = reach[column]
            first_side = sides[low] if low <= high else sides[-1]
            turn = min([*turns[bisect.bisect_left(turns, low) :][:1], high])
            missing_first = missing and sides[-1] == first_side
            child = int(nodes.left[node] if first_side else nodes.right[node])
            if turn >= high and missing == missing_first:
                todo.append((child, place, reach))
                continue
            lines[place] = [column, turn + 0.5, len(lines), len(lines) + 1, missing_first, 0.0]
            todo.append((child, len(lines), reach | {column: (low, turn, missing_first)}))
            todo.append(
                (
                    node,
                    len(lines) + 1,
                    reach | {column: (turn + 1, high, missing and not missing_first)},
                )
            )
            lines += [[LEAF, 0.0, 0, 0, 0, 0.0], [LEAF, 0.0, 0, 0, 0, 0.0]]
            if len(lines) > _MOST_NODES:
                raise InputError(
                    "The trees are too large for shap's tree algorithm. Use method='shap'."
                )
        if len(lines) == 1:  # shap needs a test at the root.
            lines = [[0, 0.5, 1, 2, 0, 0.0], lines[0], lines[0]]
        feature, threshold, left, right, missing_left, value = np.array(lines, dtype=np.float64).T
        tree = Tree(feature.astype(np.int64), threshold, left, right, missing_left > 0, value)
        return as_shap_tree(tree, value[:, None].copy(), np.ones(len(value)))
