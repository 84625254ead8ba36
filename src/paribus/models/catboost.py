"""CatBoost: its estimators and model files."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import catboost
import numpy as np
import pandas as pd

from paribus import _compat
from paribus.core import limits
from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import ModelError, NotExactError, listing
from paribus.core.fingerprint import fingerprint
from paribus.data.lattice import cut_through_float32
from paribus.ir import links
from paribus.ir.adapter import Adapter, Threshold
from paribus.ir.forest import LEAF, Forest, StepFunction, Tree
from paribus.ir.parsed import ParsedModel, plain_inputs
from paribus.models.categories import Levels, as_pandas
from paribus.models.estimator import is_own, not_fitted, predicted, require_known, require_own

_OWN = ("CatBoost", "CatBoostClassifier", "CatBoostRegressor", "CatBoostRanker")
_CLASSIFYING: dict[str, links.Link] = {
    "Logloss": links.sigmoid,
    "CrossEntropy": links.sigmoid,
    "Focal": links.sigmoid,
    "MultiClass": links.softmax,
    "MultiClassOneVsAll": links.sigmoid,
    "MultiLogloss": links.sigmoid,
    "MultiCrossEntropy": links.sigmoid,
}
_MEAN_AND_VARIANCE = links.SideBySide.of(
    links.identity, links.chained(links.Straight(2), links.exp)
)
_PARTS = ("features_info", "model_info", "oblivious_trees", "trees", "scale_and_bias")
Split = tuple[int, float, bool]


def adapt(model: catboost.CatBoost) -> Adapter:
    if not model.is_fitted():
        raise not_fitted(model)
    return CatBoostAdapter(model)


def load(path: Path, is_json: bool) -> catboost.CatBoost:
    return catboost.CatBoost().load_model(str(path), format="json" if is_json else "cbm")


class CatBoostAdapter(Adapter):
    def __init__(self, obj: catboost.CatBoost) -> None:
        super().__init__(obj)
        self.is_steady = is_own(obj, "catboost", _OWN)
        metadata = dict(obj.get_metadata())
        # A sum of models keeps no settings but its loss.
        self.settings = obj.get_all_params() if "params" in metadata else {}
        loss = json.loads(metadata.get("loss_function", "{}")).get("type", "")
        self.loss = self.settings.get("loss_function", loss).partition(":")[0]
        names = obj.feature_names_
        self.width = len(names)
        self.names = None if names == [str(at) for at in range(len(names))] else tuple(names)
        self.is_classifier = self.loss in _CLASSIFYING or hasattr(obj, "predict_proba")
        if self.is_classifier:
            self.scales, self.classes = ("probability", "raw"), tuple(obj.classes_) or None
        self.categorical = obj.get_cat_feature_indices()
        others = [*obj.get_text_feature_indices(), *obj.get_embedding_feature_indices()]
        self.floats = [at for at in range(self.width) if at not in (*self.categorical, *others)]

    def _prepared(self, rows: TableLike) -> TableLike:
        rows = as_pandas(rows)
        if isinstance(rows, pd.DataFrame):
            for at in self.floats:
                if not isinstance(rows.dtypes.iloc[at], np.dtype):
                    rows = rows.copy(deep=False)
                    rows.isetitem(at, dense(rows.iloc[:, at]))
            if missing := [rows.columns[at] for at in self.categorical if rows.iloc[:, at].hasnans]:
                raise ModelError(
                    "CatBoost takes no missing value in a category, and there is one in "
                    f"{listing(missing)}. Fill it with the level that stood for one in training."
                )
        return rows

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        rows = self._prepared(rows)
        if scale == "probability" and hasattr(self.obj, "predict_proba"):
            return self.obj.predict_proba(rows)
        if isinstance(self.obj, catboost.CatBoostRanker):
            return self.obj.predict(rows)
        if scale == "value" and isinstance(self.obj, catboost.CatBoostRegressor):
            return self.obj.predict(rows)
        kind = "Exponent" if scale == "value" and self._link is links.exp else "RawFormulaVal"
        return self.obj.predict(rows, "Probability" if scale == "probability" else kind)

    def threshold(self, column: int) -> Threshold | None:
        if self.loss in ("MultiLogloss", "MultiCrossEntropy"):
            return Threshold.exceeded("raw", column, 0.0)
        cutoff = float(dict(self.obj.get_metadata()).get("binclass_probability_threshold", 0.5))
        if cutoff == 0.5:
            return None
        return Threshold.exceeded("probability", 1, cutoff).for_class(column)

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        labels = self.obj.predict(self._prepared(rows), "Class")
        return predicted(labels, list(self.obj.classes_) or [0, 1], column)

    @property
    def _link(self) -> links.Link | None:
        """A regressor goes by the loss that its constructor was given, and not by the model's."""
        if self.is_classifier:
            return _CLASSIFYING.get(self.loss)
        if not isinstance(self.obj, catboost.CatBoostRegressor):
            log = (
                self.loss in ("Poisson", "Tweedie")
                and type(self.obj) is not catboost.CatBoostRanker
            )
            return links.exp if log else links.identity
        by_kind: dict[str, links.Link] = {
            "RawFormulaVal": links.identity,
            "Exponent": links.exp,
            "RMSEWithUncertainty": _MEAN_AND_VARIANCE,
        }
        return by_kind.get(getattr(self.obj, "_get_default_prediction_type", str)())

    def levels(self, named: bool) -> Levels:
        return dict.fromkeys(self.categorical, ())

    @property
    def hashed(self) -> Mapping[int, float]:
        if not self.categorical:
            return {}
        try:
            percents = self.obj.get_feature_importance(type="PredictionValuesChange")
        except catboost.CatBoostError:  # It was saved without the weights of its leaves.
            return {}
        return {at: percents[at] / 100 for at in self.categorical if percents[at] > 0}

    @property
    def numeric(self) -> frozenset[int]:
        return frozenset(self.floats)

    @property
    def monotone(self) -> Mapping[int, int]:
        declared = self.settings.get("monotone_constraints") or {}
        return {int(at): int(sign) for at, sign in declared.items() if sign}

    def constrained(self, signs: Mapping[int, int]) -> str:
        return f"monotone_constraints={self._each_sign(signs)}"

    def read(self, rows: TableLike) -> ParsedModel:
        require_own(self.obj, "catboost", _OWN)
        if len(self.floats) + len(self.categorical) != self.width:
            raise NotExactError("the model has text or embedding features")
        both = {"raw": links.identity, **({self.scales[0]: link} if (link := self._link) else {})}
        leaves = int(self.obj.get_tree_leaf_counts().sum())
        if self.categorical or 2 * leaves > limits.TREE_NODES:
            # Category statistics also compare numbers with the borders, and with nothing else.
            borders = self.obj.get_borders()
            cuts = [cut_through_float32(np.array(borders.get(at, []))) for at in self.floats]
            return ParsedModel(StepFunction(cuts), both, self._floats_of, plain_inputs(self.floats))
        return ParsedModel(self._forest(), both)

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        pool = catboost.Pool(as_pandas(rows), cat_features=self.categorical)
        return self.obj, pool, list(range(rows.shape[1]))

    def _floats_of(self, rows: TableLike) -> Array:
        rows = as_pandas(rows)
        return dense((rows.iloc if isinstance(rows, pd.DataFrame) else rows)[:, self.floats])

    def _forest(self) -> Forest:
        model = json.loads(self._exported())
        require_known("the model holds", model, _PARTS)
        features = {
            each["feature_index"]: each for each in model["features_info"].get("float_features", [])
        }

        def split(test: dict[str, Any]) -> Split:
            require_known(
                "the trees have splits of the kind", [test["split_type"]], ["FloatFeature"]
            )
            feature = features[test["float_feature_index"]]
            missing_kind = [feature["nan_value_treatment"]]
            require_known(
                "the model takes missing values", missing_kind, ("AsIs", "AsFalse", "AsTrue")
            )
            border = float(np.float32(test["border"]))
            return feature["flat_feature_index"], border, feature["nan_value_treatment"] != "AsTrue"

        scale, bias = model["scale_and_bias"]
        trees = [
            _symmetric([split(test) for test in tree["splits"] or []], tree["leaf_values"], scale)
            for tree in model.get("oblivious_trees", [])
        ] + [_nested(tree, split, scale) for tree in model.get("trees", [])]
        return Forest.of(trees, np.zeros(trees[0].value.shape[1]) + bias, len(self.floats))

    def _exported(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self.obj.save_model(path := f"{folder}/model", format="json")
            return Path(path).read_bytes()

    def serialised(self) -> bytes:
        """Its own files list their metadata in any order."""
        model, names = self.obj, (self.names, self.classes, self.loss, self.threshold(0))
        parts = model.get_leaf_values(), model.get_borders(), model.get_scale_and_bias()
        return fingerprint((names, parts, model.get_tree_leaf_counts()))


def _tree(splits: Array, left: Array, right: Array, value: Array) -> Tree:
    return Tree(splits[:, 0], cut_through_float32(splits[:, 1]), left, right, splits[:, 2], value)


def _symmetric(levels: list[Split], leaves: list[float], scale: float) -> Tree:
    """Every level has one test, and the last test gives the highest bit of the leaf's number."""
    tests = np.array([*levels[::-1], (LEAF, 0, False)], dtype=np.float64)
    splits = np.repeat(tests, 2 ** np.arange(len(tests)), axis=0)
    value = scale * np.reshape(leaves, (2 ** len(levels), -1))
    left = 2 * np.arange(len(splits)) + 1
    return _tree(splits, left, left + 1, np.vstack([np.zeros_like(value[1:]), value]))


def _nested(root: dict[str, Any], split: Any, scale: float) -> Tree:
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes))
        nodes += [node["left"], node["right"]] if "split" in node else []
    splits = [split(node["split"]) if "split" in node else (LEAF, 0, False) for node in nodes]
    zero = np.zeros_like(np.atleast_1d(nodes[-1]["value"]))
    value = scale * np.array([zero + node.get("value", 0) for node in nodes], dtype=np.float64)
    return _tree(np.array(splits, dtype=np.float64), np.array(left), np.array(left) + 1, value)


__getattr__ = _compat.names_in(__name__, "CatBoost")
