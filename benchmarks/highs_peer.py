"""Questions about trees as mixed-integer programs, solved by HiGHS. No code is shared with Paribus.

This is the usual formulation for tree ensembles: a binary for each threshold, which is 1 when the
value is at or below it, and a continuous variable for each leaf. One leaf of each tree is chosen,
and the leaves on either side of a split are open only if the binary agrees.
"""

import json
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from xgboost import XGBClassifier

from benchmarks.plan_limits import Answer, Column

# A tie is a refusal, so the score must pass zero by more than the solver's own tolerance.
_MARGIN = 1e-5


class Ends(NamedTuple):
    """The best value that a search found, and one that none exceeds."""

    value: float
    bound: float
    finished: bool
    seconds: float


class Split(NamedTuple):
    """Values at or below `cut` go left. A leaf is a float."""

    column: int
    cut: float
    left: "Split | float"
    right: "Split | float"


def _xgboost(tree: dict[str, Any], at: int = 0) -> Split | float:
    number = np.float32(tree["split_conditions"][at])
    if tree["left_children"][at] < 0:
        return float(number)
    sides = (_xgboost(tree, tree[side][at]) for side in ("left_children", "right_children"))
    return Split(tree["split_indices"][at], float(np.nextafter(number, -np.inf)), *sides)


def _lightgbm(node: dict[str, Any]) -> Split | float:
    if "leaf_value" in node:
        return float(node["leaf_value"])
    sides = _lightgbm(node["left_child"]), _lightgbm(node["right_child"])
    return Split(node["split_feature"], node["threshold"], *sides)


def _scikit(tree: Any, at: int = 0) -> Split | float:
    if tree.children_left[at] < 0:
        return float(tree.value[at, 0, 1] - 0.5)
    sides = _scikit(tree, tree.children_left[at]), _scikit(tree, tree.children_right[at])
    return Split(tree.feature[at], tree.threshold[at], *sides)


def trees_of(model: Any) -> list[Split | float]:
    """Trees whose sum is positive where the model predicts class 1."""
    if isinstance(model, XGBClassifier):
        learner = json.loads(model.get_booster().save_raw("json"))["learner"]
        prior = float(learner["learner_model_param"]["base_score"].strip("[]"))
        trees = learner["gradient_booster"]["model"]["trees"]
        return [float(np.log(prior / (1 - prior))), *map(_xgboost, trees)]
    if isinstance(model, LGBMClassifier):
        trees = model.booster_.dump_model()["tree_info"]
        return [_lightgbm(tree["tree_structure"]) for tree in trees]
    return [_scikit(tree.tree_) for tree in model.estimators_]


class Program:
    """The constraints that hold for every row are built once, and that is not timed."""

    def __init__(self, roots: Sequence[Split | float], columns: Sequence[Column]) -> None:
        self.columns = columns
        self.leaves: list[float] = []
        self.splits: list[tuple[int, float, list[int], list[int]]] = []
        trees = [self._walk(tree) for tree in roots]
        cuts = [{0.0} if column.group else set() for column in columns]
        for column, cut, _, _ in self.splits:
            cuts[column].add(cut)
        self.cuts = [np.array(sorted(each)) for each in cuts]
        # The leaves come first. Then each column has a fixed 0, its thresholds and a fixed 1, so
        # that the differences of neighbours are its cells.
        self.starts = len(self.leaves) + np.cumsum([0, *(len(each) + 2 for each in cuts)])
        self.fixed = self._constraints(trees)
        self.score = np.pad(self.leaves, (0, self.starts[-1] - len(self.leaves)))

    def _walk(self, node: Split | float) -> list[int]:
        if not isinstance(node, Split):
            self.leaves.append(node)
            return [len(self.leaves) - 1]
        left, right = self._walk(node.left), self._walk(node.right)
        cut = np.floor(node.cut) if self.columns[node.column].whole else node.cut
        self.splits.append((node.column, float(cut), left, right))
        return left + right

    def _constraints(self, trees: list[list[int]]) -> LinearConstraint:
        lines = [(dict.fromkeys(leaves, 1.0), 1.0, 1.0) for leaves in trees]
        for column, cut, left, right in self.splits:
            at = self.starts[column] + 1 + np.searchsorted(self.cuts[column], cut)
            lines.append((dict.fromkeys(left, 1.0) | {at: -1.0}, -np.inf, 0))
            lines.append((dict.fromkeys(right, 1.0) | {at: 1.0}, -np.inf, 1))
        groups: dict[str, list[int]] = {}
        for at, column in enumerate(self.columns):
            ladder = range(self.starts[at], self.starts[at + 1] - 1)
            lines += [({step: 1.0, step + 1: -1.0}, -np.inf, 0) for step in ladder]
            if column.group:
                groups.setdefault(column.group, []).append(self.starts[at] + 1)
        lines += [(dict.fromkeys(off, 1.0), len(off) - 1, len(off) - 1) for off in groups.values()]
        matrix = sparse.lil_array((len(lines), self.starts[-1]))
        for at, (terms, _, _) in enumerate(lines):
            matrix[at, list(terms)] = list(terms.values())
        _, low, high = zip(*lines, strict=True)
        return LinearConstraint(matrix.tocsr(), low, high)

    def cheapest(self, row: Any, changes: int, time_limit: float) -> Answer:
        start, size = time.process_time(), self.starts[-1]
        (cost, moved, low), high = np.zeros((3, size)), np.ones(size)
        places = []
        for at, (column, value) in enumerate(zip(self.columns, row, strict=True)):
            own = slice(self.starts[at], self.starts[at + 1])
            nearest = column.nearest(value, self.cuts[at])
            allowed = np.flatnonzero(~np.isnan(nearest))
            high[own][: allowed[0] + 1], low[own][allowed[-1] + 1 :] = 0, 1
            cost[own] = _by_threshold(np.nan_to_num(column.cost(value, nearest)))
            moved[own] = _by_threshold(column.share * (nearest != value))
            places.append((own, nearest))
        found = milp(
            cost,
            integrality=np.arange(size) >= len(self.leaves),
            bounds=Bounds(low, high),
            constraints=[self.fixed, _line(self.score, _MARGIN), _line(moved, high=changes)],
            options={"time_limit": time_limit, "mip_rel_gap": 0},
        )
        new = None
        if found.x is not None:
            new = [nearest[np.diff(found.x[own]).argmax()] for own, nearest in places]
        return Answer(new, found.status in (0, 2), time.process_time() - start)

    def highest(self, time_limit: float, *more: LinearConstraint, any_above: bool = False) -> Ends:
        """With `any_above`, it only seeks some input whose score is positive."""
        start, size = time.process_time(), self.starts[-1]
        low, high = np.zeros(size), np.ones(size)
        for at, column in enumerate(self.columns):
            own = slice(self.starts[at], self.starts[at + 1])
            allowed = np.flatnonzero(~np.isnan(column.nearest(column.low, self.cuts[at])))
            high[own][: allowed[0] + 1], low[own][allowed[-1] + 1 :] = 0, 1
        found = milp(
            -self.score * (not any_above),
            integrality=np.arange(size) >= len(self.leaves),
            bounds=Bounds(low, high),
            constraints=[self.fixed, *more, *[_line(self.score, _MARGIN)] * any_above],
            options={"time_limit": time_limit, "mip_rel_gap": 0},
        )
        value = -np.inf if found.x is None else float(self.score @ found.x)
        bound = np.inf if any_above or found.x is None else -found.mip_dual_bound
        return Ends(value, bound, found.status in (0, 2), time.process_time() - start)


def largest_rise(
    model: Any, columns: Sequence[Column], at: int, sign: int, time_limit: float, **keys: bool
) -> Ends:
    """Of `sign` times the score, as one column grows. A second copy has that column for itself."""

    def copied(node: Split | float, factor: float, to: int) -> Split | float:
        if not isinstance(node, Split):
            return factor * node
        sides = copied(node.left, factor, to), copied(node.right, factor, to)
        return Split(to if node.column == at else node.column, node.cut, *sides)

    roots, last = trees_of(model), len(columns)
    both = [copied(root, *way) for way in ((-sign, at), (sign, last)) for root in roots]
    program = Program(both, [*columns, columns[at]])
    count, size = len(program.cuts[at]) + 2, program.starts[-1]
    before, after = (sparse.eye_array(count, size, k=program.starts[each]) for each in (at, last))
    return program.highest(time_limit, LinearConstraint(before - after, 0), **keys)


def _line(terms: Any, low: float = -np.inf, high: float = np.inf) -> LinearConstraint:
    return LinearConstraint(sparse.csr_array(terms[None]), low, high)


def _by_threshold(by_cell: Any) -> Any:
    return np.append(0, by_cell) - np.append(by_cell, 0)
