"""LightGBM: its estimators, boosters and model files."""

import copy
import re
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from paribus import _compat
from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import NotExactError
from paribus.ir import links
from paribus.ir.adapter import Adapter
from paribus.ir.forest import LEAF, Forest, StepFunction, Tree
from paribus.ir.parsed import ParsedModel, plain_inputs
from paribus.models.categories import (
    Levels,
    as_codes,
    as_pandas,
    columns_of_levels,
    with_training_levels,
)
from paribus.models.estimator import is_own, not_fitted, predicted, require_known, require_own
from paribus.models.lightgbm_levels import columns_for

_OWN = ("Booster", "LGBMClassifier", "LGBMRegressor", "LGBMRanker")
_ZERO = float(np.float32(1e-35))
"""LightGBM takes anything this close to zero for zero."""
_CLASSIFYING = ("binary", "multiclass", "multiclassova", "cross_entropy")
_REGRESSING = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
_LINKS: dict[str, links.Link] = {
    **dict.fromkeys((*_REGRESSING, "lambdarank", "rank_xendcg", "custom"), links.identity),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), links.exp),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), links.sigmoid),
    "multiclass": links.softmax,
    "cross_entropy_lambda": links.NeverFalls(partial(np.logaddexp, 0)),
}
_HEADER = """
    tree version num_class num_tree_per_iteration label_index max_feature_idx objective
    average_output feature_names monotone_constraints feature_infos tree_sizes
"""
_TREE = """
    num_leaves num_cat split_feature split_gain threshold decision_type left_child right_child
    leaf_value leaf_weight leaf_count internal_value internal_weight internal_count cat_boundaries
    cat_threshold is_linear shrinkage leaf_const num_features leaf_features leaf_coeff
"""
Fields = dict[str, str]


def adapt(model: lightgbm.Booster | lightgbm.LGBMModel) -> Adapter:
    if not isinstance(model, lightgbm.Booster) and not model.__sklearn_is_fitted__():
        raise not_fitted(model)
    return LightGBMAdapter(model)


def load(data: bytes) -> lightgbm.Booster | lightgbm.LGBMModel:
    text = data.decode("utf-8-sig").replace("\r\n", "\n")
    _forest(*_sections(text))
    if "\nparameters:" in text and not re.search(r"\npandas_categorical:.*[\]l]\s*$", text):
        raise ValueError("its last line, which holds the levels of its categories, is missing")
    # With tree_sizes the trees are parsed in threads, where an error ends the process.
    return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


class LightGBMAdapter(Adapter):
    def __init__(self, obj: lightgbm.Booster | lightgbm.LGBMModel) -> None:
        super().__init__(obj)
        self.is_steady = is_own(obj, "lightgbm", _OWN)
        self.booster = obj if isinstance(obj, lightgbm.Booster) else obj.booster_
        self.text: str = self.booster.model_to_string()
        self.header = _fields(self.text[: self.text.index("\n\n")])
        self.objective = self.header.get("objective", "custom").split()
        names = self.booster.feature_name()
        self.width = len(names)
        self.names = None if names[0] == "Column_0" else tuple(names)
        by_objective = obj is self.booster and self.objective[0] in _CLASSIFYING
        self.is_classifier = by_objective or hasattr(obj, "predict_proba")
        if self.is_classifier:
            self.scales = ("probability", "raw") if self.objective[0] in _CLASSIFYING else ("raw",)
            self.classes = None if obj is self.booster else tuple(obj.classes_)

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        rows = self._prepared(rows)
        if scale == "probability" and self.obj is not self.booster:
            return self.obj.predict_proba(rows)
        return self.obj.predict(rows, raw_score=scale == "raw")

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        if self.obj is self.booster or callable(self.obj.objective):  # Then it gives no labels.
            return None
        labels = self.obj.predict(self._prepared(rows))
        return predicted(labels, self.obj.classes_, column)

    def _prepared(self, rows: TableLike) -> TableLike:
        rows = with_training_levels(rows, self.training_levels_in(rows))
        return dense(rows) if isinstance(rows, np.ndarray) and rows.dtype == object else rows

    @cached_property
    def training_levels(self) -> Levels:
        """LightGBM stores the levels of a frame's category columns in order, without names."""
        infos = self.header["feature_infos"].split()
        sure = [at for at, info in enumerate(infos) if info != "none" and info[0] != "["]
        declared = re.search(r"\[categorical_feature: ([\d,]+)\]", self.text)
        columns = sorted({*sure, *map(int, declared[1].split(",") if declared else [])})
        stored = self.booster.pandas_categorical or []
        if len(stored) == len(columns):
            return dict(zip(columns, map(tuple, stored), strict=True))
        return dict.fromkeys(columns, ())

    def training_levels_in(self, rows: TableLike) -> Levels:
        """Ordered categories are numbers to LightGBM, so only a frame tells where they are."""
        stored = self.booster.pandas_categorical or []
        if self._levels_are_placed or len(columns := columns_of_levels(rows)) != len(stored):
            return self.training_levels
        return dict(zip(columns, map(tuple, stored), strict=True))

    def with_levels_placed(self, rows: TableLike) -> Adapter:
        frame, stored = as_pandas(rows), self.booster.pandas_categorical or []
        if self._levels_are_placed or not isinstance(frame, pd.DataFrame):
            return self
        columns: list[int] | None = columns_of_levels(frame)
        if len(columns or ()) != len(stored):
            columns = columns_for(stored, self.header["feature_infos"].split(), frame)
        if columns is None:
            return self
        made, placed = copy.copy(self), dict(zip(columns, map(tuple, stored), strict=True))
        made.training_levels = {**self.training_levels, **placed}
        return made

    def levels(self, named: bool) -> Levels:
        return self.training_levels if named else dict.fromkeys(self.training_levels, ())

    @property
    def _levels_are_placed(self) -> bool:
        placed = sum(map(bool, self.training_levels.values()))
        return placed == len(self.booster.pandas_categorical or [])

    @property
    def numeric(self) -> frozenset[int]:
        if not self._levels_are_placed:
            return frozenset()
        return frozenset(range(self.width or 0)) - frozenset(self.training_levels)

    @property
    def monotone(self) -> Mapping[int, int]:
        signs = map(int, self.header.get("monotone_constraints", "").split())
        return {at: sign for at, sign in enumerate(signs) if sign}

    def constrained(self, signs: Mapping[int, int]) -> str:
        setting = f"monotone_constraints={self._each_sign(signs)}"
        is_advanced = "[monotone_constraints_method: advanced]" in self.text  # That can break them.
        return f'{setting}, monotone_constraints_method="basic"' if is_advanced else setting

    def read(self, rows: TableLike) -> ParsedModel:
        require_own(self.obj, "lightgbm", _OWN)
        header, trees = _sections(self.text)
        if self.obj is not self.booster and self.obj.get_params().get("pred_early_stop"):
            raise NotExactError("pred_early_stop makes each row use other trees")
        require_known("the model has the format", [header["version"]], ("v3", "v4"))
        require_known("the model holds", filter(None, header), _HEADER.split())
        keys = {key for tree in trees for key in list(tree)[1:] if key}
        require_known("the trees hold", keys, _TREE.split())
        forest, link = _forest(header, trees, hasattr(rows, "toarray")), _link(self.objective)
        if isinstance(rows, np.ndarray) and rows.dtype.kind in "iu":
            forest = forest.in_float32()  # LightGBM rounds an array of integers to that.
        averaged = "average_output" in header
        rounds = len(trees) / len(forest.base) if averaged else 1
        final = links.chained(links.Straight(divisor=rounds), link) if averaged else link
        inputs = plain_inputs(range(forest.width), self.training_levels)
        both = {self.scales[0]: final, "raw": links.identity}
        if not any(tree.get("is_linear") == "1" for tree in trees):
            return ParsedModel(forest, both, self._encode, inputs)
        cuts = [forest.cuts_of(at) for at in range(forest.width)]
        return ParsedModel(StepFunction(cuts, self._raw_scores), both, self._encode, inputs)

    def _raw_scores(self, inputs: Array) -> Array:
        return np.asarray(self.booster.predict(inputs, raw_score=True)).reshape(len(inputs), -1)

    def _encode(self, rows: TableLike) -> Array:
        return as_codes(rows, self.training_levels_in(rows))

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        # shap writes to the parameters of the booster that it is given, so it gets a copy.
        own = lightgbm.Booster(model_str=self.text)
        return own, self._encode(rows), list(range(rows.shape[1]))

    def serialised(self) -> bytes:
        return self.text[: self.text.index("end of trees")].encode()


def _link(objective: list[str]) -> links.Link:
    name, settings = objective[0], dict(word.partition(":")[::2] for word in objective[1:])
    require_known("the model has the objective", [name], _LINKS)
    require_known("the objective has the setting", settings, ("sigmoid", "sqrt", "num_class"))
    if (steepness := float(settings.get("sigmoid", 1))) != 1:
        return links.ScaledSigmoid(steepness)
    if "sqrt" in settings and name in _REGRESSING:
        return links.NeverFalls(_signed_square)
    return _LINKS[name]


def _signed_square(raw: Array) -> Array:
    return np.asarray(raw * np.abs(raw))


def _fields(block: str) -> Fields:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _sections(text: str) -> tuple[Fields, list[Fields]]:
    body, end, _ = text.partition("\nend of trees")
    if not end:
        raise ValueError("it ends before its last tree does")
    header, *trees = body.split("\nTree=")
    return _fields(header), [_fields(tree) for tree in trees]


def _forest(header: Fields, blocks: list[Fields], sparse: bool = False) -> Forest:
    outputs = int(header["num_tree_per_iteration"])
    parsed = [_tree(block, number % outputs, sparse) for number, block in enumerate(blocks)]
    trees = [tree for tree, _ in parsed]
    forest = Forest.of(trees, np.zeros(outputs), int(header["max_feature_idx"]) + 1)
    if any(zeros.any() for _, zeros in parsed):
        where = np.concatenate([zeros for _, zeros in parsed])
        forest = forest.missing_between(-_ZERO, np.nextafter(_ZERO, 1), where)
    return forest


def _tree(block: Fields, column: int, sparse: bool) -> tuple[Tree, Array]:
    """The tree, with its leaves after its splits, and the nodes at which zero is a missing
    value."""
    leaves = np.array(block["leaf_value"].split(), np.float64)

    def splits(key: str, dtype: type, leaf: int = 0) -> Array:
        own: Array = np.array(block.get(key, "").split(), dtype)
        return np.concatenate([own, np.full(len(leaves), leaf, dtype)])

    kind, threshold = splits("decision_type", np.int64), splits("threshold", np.float64)
    left, right = (splits(side, np.int64) for side in ("left_child", "right_child"))
    left, right = (np.where(child < 0, len(leaves) - 1 + ~child, child) for child in (left, right))
    require_known("the trees have splits of the kind", kind[kind > 11].tolist(), ())
    is_set, missing_kind = kind & 1 > 0, kind >> 2 & 3
    # A split that saw no missing values in training reads them as 0.
    missing_left = np.where(missing_kind == 0, threshold >= 0, kind & 2 > 0) & ~is_set
    cut = np.where(np.abs(threshold) <= _ZERO, np.copysign(_ZERO, threshold + 0.0), threshold)
    cut = np.where(cut == -_ZERO, cut, np.nextafter(cut, np.inf))
    cut = np.nextafter(threshold, np.inf) if sparse else cut  # Stored entries are not set to zero.
    bounds = np.array(block.get("cat_boundaries", "").split(), np.int64)
    words = np.array(block.get("cat_threshold", "").split(), "<u4")
    sets = {}
    for node in np.flatnonzero(is_set).tolist():
        bits = words[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]]
        sets[node] = np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little"))
    value = np.concatenate([np.zeros(int(block["num_leaves"]) - 1), leaves])
    feature = splits("split_feature", np.int64, LEAF)
    return Tree(feature, cut, left, right, missing_left, value, column, sets), (
        missing_kind == 1
    ) & ~is_set


__getattr__ = _compat.names_in(__name__, "LightGBM")
