"""scikit-learn's trees, forests and both kinds of gradient boosting."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import InputError, NotExactError
from paribus.data.lattice import cut_through_float32
from paribus.data.rows import as_rows
from paribus.ir import links
from paribus.ir.forest import LEAF, Forest, Tree, as_shap_tree
from paribus.ir.parsed import ParsedModel, plain_inputs
from paribus.models.categories import Levels
from paribus.models.estimator import (
    EstimatorAdapter,
    is_own,
    require_known,
    require_own,
    require_present,
)
from paribus.models.sklearn.dense_models import link_of
from paribus.models.sklearn.settings import require_known_settings

_TREES = tuple(f"{a}Tree{b}" for a in ("Decision", "Extra") for b in ("Classifier", "Regressor"))
_NODE_FIELDS = """
    left_child right_child feature threshold impurity n_node_samples weighted_n_node_samples
    missing_go_to_left left_cat_bitset split_kind
"""
_BY_BITS, _BY_HASH = 1, 2
"""From 1.10 on, the kinds of split on a category. An extra tree draws its sides by a hash."""
_BINNED_FIELDS = """
    value count feature_idx num_threshold missing_go_to_left left right gain depth is_leaf
    bin_threshold is_categorical bitset_idx
"""


def _tree(estimator: BaseEstimator, scale: float, column: int = 0) -> Tree:
    tree = estimator.tree_
    return Tree(
        np.where(tree.children_left == -1, LEAF, tree.feature),
        cut_through_float32(tree.threshold),
        tree.children_left,
        tree.children_right,
        tree.missing_go_to_left,
        scale * tree.value.reshape(tree.node_count, -1),
        column,
        _sets(tree) if getattr(estimator, "is_categorical_", None) is not None else {},
    )


def _sets(tree: Any) -> dict[int, Array]:
    """For each split on a category, the codes that go left."""
    nodes, sets = tree.__getstate__()["nodes"], {}
    kinds = np.where(tree.children_left == -1, 0, nodes["split_kind"])
    require_known("the trees have splits of the kind", kinds.tolist(), (0, _BY_BITS, _BY_HASH))
    for node in np.flatnonzero(kinds).tolist():
        words = nodes["left_cat_bitset"][node].astype("<u4")
        if kinds[node] == _BY_BITS:
            goes_left = np.unpackbits(words.view(np.uint8), bitorder="little")
        else:
            codes = np.arange(tree._n_categories[tree.feature[node]], dtype=np.uint32)
            goes_left = (_lowbias32(codes ^ words[0]) & 1).astype(np.uint8)
        sets[node] = np.flatnonzero(goes_left)
    return sets


def _lowbias32(x: Array) -> Array:
    """Chris Wellons' hash of 32 bits."""
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return np.asarray(x ^ x >> 16)


class _TreeAdapter(EstimatorAdapter):
    def forest(self) -> Forest:
        raise NotImplementedError

    def verify(self) -> None:
        self.forest()

    def read(self, rows: TableLike) -> ParsedModel:
        self.require_readable()
        return ParsedModel(self.forest(), self.links())

    def require_readable(self) -> None:
        require_known_settings(self.obj)
        members = getattr(self.obj, "estimators_", [self.obj])
        for member in members.flat if isinstance(members, np.ndarray) else members:
            require_own(member, "sklearn", _TREES)
        require_known_settings(member)
        fields = member.tree_.__getstate__()["nodes"].dtype.names
        # A release that can split on categories keeps their fields in every tree.
        if getattr(member, "categorical_features", None) is not None:
            require_known("the trees' nodes hold", fields, _NODE_FIELDS.split())

    @property
    def numeric(self) -> frozenset[int]:
        return frozenset(range(self.obj.n_features_in_)) - frozenset(self.levels(True))

    @property
    def monotone(self) -> Mapping[int, int]:
        declared = getattr(self.obj, "monotonic_cst", None)
        if isinstance(declared, Mapping):
            declared = [declared.get(name, 0) for name in self.names or ()]
        signs = enumerate([] if declared is None else declared)
        return {at: int(sign) for at, sign in signs if sign}

    def constrained(self, signs: Mapping[int, int]) -> str:
        has_setting = hasattr(self.obj, "monotonic_cst")
        return f"monotonic_cst={self._each_sign(signs)}" if has_setting else ""


class ForestAdapter(_TreeAdapter):
    link = staticmethod(links.identity)

    def levels(self, named: bool) -> Levels:
        if (encoder := getattr(self.obj, "_categorical_encoder", None)) is None:
            return {}
        present = (tuple(levels[~pd.isna(levels)]) for levels in encoder.categories_)
        return dict(zip(np.flatnonzero(self.obj.is_categorical_).tolist(), present, strict=True))

    def read(self, rows: TableLike) -> ParsedModel:
        if not (levels := self.levels(True)):
            return super().read(rows)
        self.require_readable()
        inputs = plain_inputs(range(self.obj.n_features_in_), levels)
        return ParsedModel(self.forest(), self.links(), self._encode, inputs)

    def _encode(self, rows: TableLike) -> Array:
        """Its own way rounds the numbers to float32, which the thresholds allow for already."""
        encoded, table = dense(self.obj._preprocess_X(rows, reset=False)), as_rows(rows)
        for at in self.numeric:
            encoded[:, at] = dense(table.column(at))
        return encoded

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        if self.levels(True):
            raise InputError("shap does not know these trees' categories. Choose another method.")
        return super().trees_for_shap(rows)

    def forest(self) -> Forest:
        members = getattr(self.obj, "estimators_", [self.obj])
        trees = [_tree(member, 1 / len(members)) for member in members]
        return Forest.of(trees, np.zeros(trees[0].value.shape[1]), self.obj.n_features_in_)


class GradientBoostingAdapter(_TreeAdapter):
    def __init__(self, obj: BaseEstimator) -> None:
        super().__init__(obj)
        self.link = link_of(getattr(obj, "_loss", None))

    def forest(self) -> Forest:
        model = self.obj
        trees = [
            _tree(member, model.learning_rate, column)
            for stage in model.estimators_
            for column, member in enumerate(stage)
        ]
        return Forest.of(trees, np.zeros(model.estimators_.shape[1]), model.n_features_in_)

    def read(self, rows: TableLike) -> ParsedModel:
        self.require_readable()
        require_present(self.description, dir(self.obj), ["_raw_predict_init"])
        start = self.obj.init_
        dummy = start != "zero" and is_own(start, "sklearn", ("DummyClassifier", "DummyRegressor"))
        if start != "zero" and not dummy:
            raise NotExactError("the boosting starts from another model, given as init")
        forest = self.forest()
        forest.base[:] = self.obj._raw_predict_init(np.zeros((1, forest.width), np.float32))[0]
        return ParsedModel(forest, self.links())


class HistGradientBoostingAdapter(_TreeAdapter):
    """With categories it reorders its columns: their codes first, then the numbers."""

    def __init__(self, obj: BaseEstimator) -> None:
        super().__init__(obj)
        self.link = link_of(getattr(obj, "_loss", None))
        flags = obj.is_categorical_
        self.categorical: list[int] = [] if flags is None else np.flatnonzero(flags).tolist()

    def levels(self, named: bool) -> Levels:
        if not self.categorical:
            return {}
        known = self.obj._preprocessor.named_transformers_["encoder"].categories_
        present = (tuple(levels[~pd.isna(levels)]) for levels in known)
        return dict(zip(self.categorical, present, strict=True))

    def forest(self) -> Forest:
        stages = self.obj._predictors
        trees = [_binned(member, at) for stage in stages for at, member in enumerate(stage)]
        return Forest.of(trees, self.obj._baseline_prediction.ravel(), self.obj.n_features_in_)

    def require_readable(self) -> None:
        require_known_settings(self.obj)
        require_present(self.description, vars(self.obj), ["_predictors", "_baseline_prediction"])
        for stage in self.obj._predictors[:1]:
            fields = stage[0].nodes.dtype.names
            require_known("the trees' nodes hold", fields, _BINNED_FIELDS.split())

    def read(self, rows: TableLike) -> ParsedModel:
        if not self.categorical:
            return super().read(rows)
        self.require_readable()
        inputs = plain_inputs([*self.categorical, *sorted(self.numeric)], self.categorical)
        return ParsedModel(self.forest(), self.links(), self._encode, inputs)

    def _encode(self, rows: TableLike) -> Array:
        return dense(self.obj._preprocessor.transform(rows))

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        """shap misreads this model's category tests, so each distinct one becomes a 0/1 column."""
        if not self.categorical:
            return super().trees_for_shap(rows)
        encoded, sources = self._encode(rows), [*self.categorical, *sorted(self.numeric)]
        columns, places, trees = list(encoded.T), {}, []
        outputs = np.eye(self.obj.n_trees_per_iteration_)
        for stage in self.obj._predictors:
            for at, member in enumerate(stage):
                tree = _binned(member, at)
                for node, codes in tree.sets.items():
                    source, missing_left = tree.feature[node], bool(tree.missing_left[node])
                    if (key := (source, missing_left, *codes)) not in places:
                        places[key], values = len(columns), encoded[:, source]
                        columns.append(
                            ~np.where(np.isnan(values), missing_left, np.isin(values, codes))
                        )
                        sources.append(sources[source])
                    tree.feature[node], tree.threshold[node] = places[key], 0.5
                trees.append(
                    as_shap_tree(tree, np.outer(tree.value, outputs[at]), member.nodes["count"])
                )
        model = {"trees": trees, "base_offset": self.obj._baseline_prediction.ravel()}
        return model, np.column_stack(columns), sources


def _binned(predictor: Any, column: int) -> Tree:
    nodes = predictor.nodes
    sets = {}
    for node in np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"].astype(bool)).tolist():
        bits = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]].astype("<u4")
        sets[node] = np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little"))
    return Tree(
        np.where(nodes["is_leaf"], LEAF, nodes["feature_idx"]),
        np.nextafter(nodes["num_threshold"], np.inf),
        nodes["left"],
        nodes["right"],
        nodes["missing_go_to_left"],
        nodes["value"],
        column,
        sets,
    )


KINDS: dict[str, type[EstimatorAdapter]] = {
    family + role: kind
    for family, kind in {
        "DecisionTree": ForestAdapter,
        "ExtraTree": ForestAdapter,
        "RandomForest": ForestAdapter,
        "ExtraTrees": ForestAdapter,
        "GradientBoosting": GradientBoostingAdapter,
        "HistGradientBoosting": HistGradientBoostingAdapter,
    }.items()
    for role in ("Classifier", "Regressor")
}
