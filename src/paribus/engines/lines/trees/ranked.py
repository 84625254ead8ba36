"""A forest in the form that the kernels use: on the user's columns, with ranks for thresholds."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.engines.pullback import ColumnMapping, Pullback
from paribus.ir.forest import LEAF, Forest, Tree
from paribus.ir.parsed import Dependence


@dataclass(frozen=True)
class RankedForest:
    """The columns are the moving features, then the inputs in `held`, which stay as they are.

    Column c has the ascending cuts `cuts[offsets[c]:offsets[c + 1]]`, and a value's rank is the
    number of cuts at or below it. A line of `nodes` is (slot, rank, left, right): rows whose slot
    holds at least that rank go right. Column c has the slots 2c and 2c + 1, in which a missing
    value ranks lowest and highest. A negative rank is minus an offset into `routes`, which tells
    for each category code whether it goes right; the `codes` of such a column count its entries,
    with missing values first and unknown codes last. A negative child is the complement of a leaf's
    number.
    """

    nodes: Array
    roots: Array
    cuts: Array
    offsets: Array
    routes: Array
    codes: Array
    leaves: Array
    leaf_columns: Array
    base: Array
    held: Array

    @cached_property
    def depth(self) -> int:
        """The most tests on a path."""
        level, depth = self.roots, 0
        while len(level := level[level >= 0]):
            level, depth = np.unique(self.nodes[level, 2:]), depth + 1
        return depth


def on_columns(forest: Forest, pullback: Pullback, mappings: list[ColumnMapping]) -> Forest:
    """The forest with its tests on moving features rewritten on the user's own columns.

    Mapping i becomes column i, and the forest's own inputs follow.
    """
    old = forest.nodes
    feature = np.where(old.feature == LEAF, LEAF, old.feature + len(mappings))
    threshold, missing_left = old.threshold.copy(), old.missing_left.copy()
    left, right = old.left.copy(), old.right.copy()
    by_input = _grouped(old.feature, forest.width)
    chains: dict[int, tuple[Array, Array]] = {}
    for column, mapping in enumerate(mappings):
        transformed = mapping.has_missing and len(mapping.shaped(Dependence.SAME)) < len(
            mapping.inputs
        )
        missing = pullback.encoded(mapping, np.array([np.nan]))[0] if transformed else None
        bin_cuts = pullback.bin_cuts(mapping)
        firsts = (
            pullback.encoded(mapping, np.append(mapping.low, bin_cuts))
            if mapping.shaped(Dependence.STEPS)
            else None
        )
        for source, each in mapping.inputs.items():
            nodes = by_input[source]
            feature[nodes], tested = column, old.threshold[nodes]
            stepped = firsts is not None and each.shape == Dependence.STEPS
            if missing is not None and not np.isnan(missing[source]):
                missing_left[nodes] = (
                    [_goes_left(old, node, missing[[source]])[0] for node in nodes.tolist()]
                    if stepped
                    else missing[source] < tested
                )
            if firsts is not None and stepped:
                chains |= {
                    n: (bin_cuts, _goes_left(old, n, firsts[:, source])) for n in nodes.tolist()
                }
                continue
            threshold[nodes], falling = pullback.cuts(mapping, source, tested)
            if falling:
                left[nodes], right[nodes], missing_left[nodes] = (
                    right[nodes],
                    left[nodes],
                    ~missing_left[nodes],
                )
    tests = dataclasses.replace(
        old, feature=feature, threshold=threshold, left=left, right=right, missing_left=missing_left
    )
    moved = dataclasses.replace(forest, nodes=tests, width=forest.width + len(mappings))
    return moved.rewired(chains) if chains else moved


def _goes_left(nodes: Tree, node: int, values: Array) -> Array:
    listed = nodes.sets.get(node)
    left = values < nodes.threshold[node] if listed is None else np.isin(np.trunc(values), listed)
    return np.where(np.isnan(values), nodes.missing_left[node], left)


def _grouped(feature: Array, width: int) -> list[Array]:
    """The nodes that test each column."""
    order = np.argsort(feature.astype(np.int16 if width < 2**15 else np.int64), kind="stable")
    return np.split(order, np.searchsorted(feature[order], np.arange(width)))[1:]


def ranked(forest: Forest, moving: int) -> RankedForest:
    old = forest.nodes
    is_leaf = old.feature == LEAF
    number = np.where(is_leaf, ~(np.cumsum(is_leaf) - 1), np.cumsum(~is_leaf) - 1)
    slot, rank = np.zeros((2, len(number)), dtype=np.int64)
    groups = _grouped(old.feature, forest.width)
    used = [column for column, nodes in enumerate(groups) if column < moving or len(nodes)]
    cuts, routes, codes = [], [np.zeros(1, np.uint8)], np.zeros(len(used), np.int64)
    for column, nodes in enumerate(groups[each] for each in used):
        slot[nodes] = 2 * column + ~old.missing_left[nodes]
        if len(nodes) and int(nodes[0]) in old.sets:
            table = _routes(forest, nodes)
            rank[nodes] = -sum(map(len, routes)) - table.shape[1] * np.arange(len(nodes))
            routes.append(table.ravel())
            cuts.append(np.empty(0))
            codes[column] = table.shape[1]
        else:
            distinct, place = np.unique(old.threshold[nodes], return_inverse=True)
            rank[nodes] = place + 1
            cuts.append(distinct)
    splits = ~is_leaf
    columns = slot[splits], rank[splits], number[old.left[splits]], number[old.right[splits]]
    tree = np.searchsorted(forest.roots, np.flatnonzero(is_leaf), side="right") - 1
    return RankedForest(
        np.column_stack(columns).astype(np.int32),
        number[forest.roots].astype(np.int32),
        np.concatenate([np.empty(0), *cuts]),
        starts_of(np.array([len(each) for each in cuts], np.int64)),
        np.concatenate(routes),
        codes,
        np.ascontiguousarray(old.value[is_leaf]),
        forest.columns[tree].astype(np.int32),
        forest.base.copy(),
        np.array(used[moving:], dtype=np.int64) - moving,
    )


def _routes(forest: Forest, nodes: Array) -> Array:
    sets = [forest.nodes.sets[node] for node in nodes.tolist()]
    codes = np.concatenate(sets).astype(np.int64)
    table = np.ones((len(sets), codes.max(initial=0) + 3), np.uint8)
    table[:, 0] = ~forest.nodes.missing_left[nodes]
    table[np.arange(len(sets)).repeat(list(map(len, sets))), codes + 1] = 0
    return table
