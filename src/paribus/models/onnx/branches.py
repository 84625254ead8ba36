"""The nodes of ONNX's tree operators, old and new, in one form, and their tests as thresholds."""

from dataclasses import dataclass, replace

import numpy as np
from onnx import numpy_helper

from paribus.core import limits
from paribus.core.aliases import Record
from paribus.core.arrays import Array, ragged_range
from paribus.core.errors import NotExactError
from paribus.data.lattice import FLOAT32, cut_below_float32
from paribus.ir.forest import LEAF, Tree

LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, END = range(8)
_NAMES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")
_MODES = {f"BRANCH_{name}".encode(): mode for mode, name in enumerate(_NAMES)} | {b"LEAF": END}
_OVERFLOW = 2.0**128 - 2.0**103
"""The least float64 that becomes infinite in float32."""


@dataclass(frozen=True)
class Branches:
    """A row goes to `yes` if it passes a node's test, or is missing and the node `tracks` that.

    Weight i is added to `targets[i]` at the node `leaves[i]`.
    """

    mode: Array
    feature: Array
    split: Array
    yes: Array
    no: Array
    tracks: Array
    roots: Array
    leaves: Array
    targets: Array
    weights: Array

    def owners(self) -> Array:
        """The tree that each node is in, or -1."""
        owner = np.full(len(self.mode), -1)
        level, trees = self.roots, np.arange(len(self.roots))
        for _ in range(limits.TREE_DEPTH + 1):
            known, owner[level] = owner[level], trees
            if ((known >= 0) & (known != trees)).any() or (owner[level] != trees).any():
                raise _unread("trees that share nodes")
            reached = np.zeros(len(owner), dtype=bool)
            reached[level] = True
            if not len(level := np.flatnonzero(reached & (self.mode != END))):
                return owner
            level, trees = np.append(self.yes[level], self.no[level]), np.tile(owner[level], 2)
        raise _unread(f"over {limits.TREE_DEPTH:,} levels")

    def in_order(self) -> tuple["Branches", Array]:
        """Tree after tree, each with its root first, and the tree of each node."""
        owner, later = self.owners(), np.ones(len(self.mode), dtype=bool)
        later[self.roots] = False
        kept = np.lexsort([later, owner])[np.count_nonzero(owner < 0) :]
        number = np.zeros(len(owner), dtype=np.int64)
        number[kept] = np.arange(len(kept))
        counted = (owner[self.leaves] >= 0) & (self.mode[self.leaves] == END)
        ordered = Branches(
            self.mode[kept],
            self.feature[kept],
            self.split[kept],
            number[self.yes[kept]],
            number[self.no[kept]],
            self.tracks[kept],
            number[self.roots],
            number[self.leaves[counted]],
            self.targets[counted],
            self.weights[counted],
        )
        return ordered, owner[kept]


def branches_of(kind: str, settings: Record) -> Branches:
    found = _new(settings) if kind == "TreeEnsemble" else _old(settings)
    remedy = "Pass engine=Queries(n) to ask the model without reading it."
    limits.within("Trees in the model", len(found.roots), limits.TREES, remedy)
    limits.within("Nodes in the model", len(found.mode), limits.TREE_NODES, remedy)
    if np.isnan(found.split[found.mode != END]).any():
        raise _unread("a threshold that is not a number")
    return found


def floats(settings: Record, name: str) -> Array:
    """An attribute that may be a list, or a tensor of doubles."""
    if f"{name}_as_tensor" in settings:
        return _tensor(settings, f"{name}_as_tensor")
    return np.array(settings.get(name, ()), dtype=np.float64)


def _tensor(settings: Record, name: str) -> Array:
    values = numpy_helper.to_array(settings[name]) if name in settings else np.empty(0)
    return np.asarray(values, dtype=np.float64).ravel()


def _ints(settings: Record, name: str) -> Array:
    return np.array(settings.get(name, ()), dtype=np.int64)


def _tracks(settings: Record, count: int) -> Array:
    given = _ints(settings, "nodes_missing_value_tracks_true")
    if len(given) not in (0, count) or not np.isin(given, (0, 1)).all():
        raise _unread("unusual flags for missing values")
    return given == 1 if len(given) else np.zeros(count, dtype=bool)


def _old(settings: Record) -> Branches:
    """Nodes are named by a tree and a number. onnxruntime takes a tree's first one as its root."""
    modes = settings.get("nodes_modes", ())
    if not modes or not set(modes) <= set(_MODES):
        raise _unread("unknown kinds of node")
    mode, tree = np.array([_MODES[each] for each in modes]), _ints(settings, "nodes_treeids")
    names = (tree << 32) + _ints(settings, "nodes_nodeids")
    order = np.argsort(names, kind="stable")

    def found(trees: Array, name: str, idle: Array | bool = False) -> Array:
        wanted = (trees << 32) + _ints(settings, name)
        at = order[np.searchsorted(names[order], wanted).clip(max=len(names) - 1)]
        if not ((names[at] == wanted) | idle).all():
            raise _unread("a node that points nowhere")
        return np.asarray(at)

    prefix = "class" if "class_ids" in settings else "target"
    return Branches(
        mode,
        _ints(settings, "nodes_featureids"),
        floats(settings, "nodes_values"),
        found(tree, "nodes_truenodeids", mode == END),
        found(tree, "nodes_falsenodeids", mode == END),
        _tracks(settings, len(mode)),
        np.flatnonzero(np.append(True, tree[1:] != tree[:-1])),
        found(_ints(settings, f"{prefix}_treeids"), f"{prefix}_nodeids"),
        _ints(settings, f"{prefix}_ids"),
        floats(settings, f"{prefix}_weights"),
    )


def _new(settings: Record) -> Branches:
    """Leaves are listed apart, and may be shared, so each way to one becomes a node of its own."""
    mode = _tensor(settings, "nodes_modes").astype(np.int64)
    if not len(mode) or mode.max() > MEMBER:
        raise _unread("unknown kinds of node")
    sides = ("true", "false")
    child = np.concatenate([_ints(settings, f"nodes_{side}nodeids") for side in sides])
    ends = np.concatenate([_ints(settings, f"nodes_{side}leafs") for side in sides]) != 0
    leaf, count = child[ends], int(ends.sum())
    child[ends] = len(mode) + np.arange(count)
    found = Branches(
        np.append(mode, np.full(count, END)),
        np.pad(_ints(settings, "nodes_featureids"), (0, count)),
        np.pad(_tensor(settings, "nodes_splits"), (0, count)),
        np.pad(child[: len(mode)], (0, count)),
        np.pad(child[len(mode) :], (0, count)),
        np.pad(_tracks(settings, len(mode)), (0, count)),
        _ints(settings, "tree_roots"),
        child[ends],
        _ints(settings, "leaf_targetids")[leaf],
        _tensor(settings, "leaf_weights")[leaf],
    )
    return _chained(found, _tensor(settings, "membership_values"))


def _chained(found: Branches, members: Array) -> Branches:
    """Each test for membership as a chain of tests for equality. A NaN ends each set."""
    nodes, ends = np.flatnonzero(found.mode == MEMBER), np.flatnonzero(np.isnan(members))
    if not len(nodes):
        return found
    sizes = np.diff(ends, prepend=-1) - 1
    if len(sizes) != len(nodes) or not sizes.all() or ends[-1] != len(members) - 1:
        raise _unread("sets that don't match their nodes")
    owner, place = ragged_range(sizes)
    added = place > 0
    at = np.where(added, len(found.mode) + np.cumsum(added) - 1, nodes[owner])
    copied = np.append(np.arange(len(found.mode)), nodes[owner[added]])
    mode, split, no = found.mode[copied], found.split[copied], found.no[copied]
    mode[at], split[at] = EQ, members[~np.isnan(members)]
    no[at[:-1][added[1:]]] = at[added]
    rest = {name: getattr(found, name)[copied] for name in ("feature", "yes", "tracks")}
    return replace(found, mode=mode, split=split, no=no, **rest)


def cuts_around(split: Array, double: bool) -> tuple[Array, Array]:
    """The least float64 that onnxruntime finds not below each split, and the least above it."""
    if double:
        return split, np.nextafter(split, np.inf)
    if (FLOAT32.nearest(split) != split).any():
        raise _unread("thresholds finer than their input")
    finite = [cut_below_float32(each) for each in (split, FLOAT32.after(split))]
    reached, passed = np.clip(finite, np.nextafter(-_OVERFLOW, 0), _OVERFLOW)
    return np.where(split == -np.inf, split, reached), np.where(split == np.inf, split, passed)


def as_tree(found: Branches, value: Array, double: bool) -> Tree:
    """A test for equality becomes two, of which the second is added after all the nodes."""
    mode, is_leaf = found.mode, found.mode == END
    reached, passed = cuts_around(np.where(is_leaf, 0, found.split), double)
    below_passes = np.isin(mode, (LEQ, LT, NEQ))
    left = np.where(below_passes, found.yes, found.no)
    right = np.where(below_passes, found.no, found.yes)
    # NaN is unequal to everything, and fails every other test.
    missing_left = (found.tracks | (mode == NEQ)) == below_passes
    twice = np.flatnonzero((mode == EQ) | (mode == NEQ))
    equal, right[twice] = right[twice], len(mode) + np.arange(len(twice))
    return Tree(
        np.append(np.where(is_leaf, LEAF, found.feature), found.feature[twice]),
        np.append(np.where(np.isin(mode, (LEQ, GT)), passed, reached), passed[twice]),
        np.append(left, equal),
        np.append(right, left[twice]),
        np.append(missing_left, ~missing_left[twice]),
        np.pad(value, ((0, len(twice)), (0, 0))),
    )


def merges_wrongly(found: Branches, value: Array) -> bool:
    """onnxruntime joins a chain of tests for equality whose subtrees look alike to it.

    It looks only at each leaf's first weight, and not at where missing values go. For a leaf that
    has no weight it takes another's, so that such a leaf may look like any.
    """
    first = np.flatnonzero((found.mode == EQ) & (found.mode[found.no] == EQ))
    first = first[found.feature[first] == found.feature[found.no[first]]]
    weight = np.full(len(found.mode), np.nan)
    weight[found.leaves[::-1]] = found.weights[::-1]
    pair, a, b = np.arange(len(first)), found.yes[first], found.yes[found.no[first]]
    hidden, seen = found.tracks[first] != found.tracks[found.no[first]], np.zeros(len(first), bool)
    while len(pair):
        inner = found.mode[a] != END
        tests = (found.feature[a] != found.feature[b]) | (found.split[a] != found.split[b])
        weights = np.abs(weight[a] - weight[b]) > 0
        differ = (found.mode[a] != found.mode[b]) | np.where(inner, tests, weights)
        routes, values = found.tracks[a] != found.tracks[b], (value[a] != value[b]).any(axis=1)
        seen[pair[differ]], hidden[pair[np.where(inner, routes, values)]] = True, True
        on = inner & ~seen[pair] & (a != b)
        sides = [[pair[on], side[a[on]], side[b[on]]] for side in (found.yes, found.no)]
        pair, a, b = np.unique(np.hstack(sides), axis=1)
    return bool((hidden & ~seen).any())


def _unread(what: str) -> NotExactError:
    return NotExactError(f"the ONNX graph's trees have {what}")
