"""XGBoost: its estimators, boosters and model files."""

import json
import warnings
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import xgboost

from paribus.core import links
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.core.forest import LEAF, Forest, Tree
from paribus.core.lattice import cut_below_float32, cut_through_float32
from paribus.core.model import FLOAT32_EPSILON, Adapter
from paribus.core.reading import Reading, plain_inputs
from paribus.models import ubjson
from paribus.models.categories import Levels, as_codes, with_training_levels
from paribus.models.estimator import not_fitted, require_own

_OWN = (
    "Booster",
    "XGBClassifier",
    "XGBRegressor",
    "XGBRanker",
    "XGBRFClassifier",
    "XGBRFRegressor",
)
_LOGISTIC = ("binary:logistic", "reg:logistic")
_SOFTMAX = ("multi:softprob", "multi:softmax")
_LOG = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")


def adapt(model: Any) -> Adapter:
    if not isinstance(model, xgboost.Booster) and not model.__sklearn_is_fitted__():
        raise not_fitted(model)
    return XGBoost(model)


def load(data: bytes) -> Any:
    """A file saved by an estimator becomes one again, and so stops at its best iteration."""
    is_text = data[1:].lstrip().startswith(b'"')
    learner = (json.loads(data) if is_text else ubjson.loads(data))["learner"]
    if learner["gradient_booster"]["name"] != "gblinear":
        _forest(learner, None)
    kind = json.loads(learner["attributes"].get("scikit_learn", "{}")).get("_estimator_type")
    estimators = {"classifier": xgboost.XGBClassifier, "regressor": xgboost.XGBRegressor}
    model = estimators[kind](enable_categorical=True) if kind in estimators else xgboost.Booster()
    with warnings.catch_warnings(action="ignore"):
        model.load_model(bytearray(data))
    return model


class XGBoost(Adapter):
    epsilon = FLOAT32_EPSILON

    def __init__(self, obj: Any) -> None:
        super().__init__(obj)
        self.booster = obj if isinstance(obj, xgboost.Booster) else obj.get_booster()
        try:
            self.width = self.booster.num_features()
        except xgboost.core.XGBoostError as error:
            raise not_fitted(obj) from error
        self.config = json.loads(self.booster.save_config())["learner"]
        self.objective = self.config["objective"]["name"]
        self.names = tuple(self.booster.feature_names or ()) or None
        # Zero stays a number from which a feature can move, although the model takes it so too.
        missing = getattr(obj, "missing", None)
        self.blank = missing if missing and np.isfinite(missing) else None
        one_target = self.config["learner_model_param"]["num_target"] == "1"
        by_objective = obj is self.booster and self.objective in ("binary:logistic", *_SOFTMAX)
        self.is_classifier = one_target and (by_objective or hasattr(obj, "predict_proba"))
        if self.is_classifier:
            self.scales = (
                ("raw",) if self.objective == "binary:logitraw" else ("probability", "raw")
            )
            self.classes = None if obj is self.booster else tuple(obj.classes_)

    def scores(self, rows: Any, scale: str) -> Any:
        rows, raw = with_training_levels(rows, self.training_levels), scale == "raw"
        # Names were matched beforehand, and an array has none.
        if self.obj is not self.booster:
            if raw or not hasattr(self.obj, "predict_proba"):
                return self.obj.predict(rows, output_margin=raw, validate_features=False)
            return self.obj.predict_proba(rows, validate_features=False)
        gives_labels = self.objective == "multi:softmax"
        matrix = xgboost.DMatrix(rows, enable_categorical=True)
        scores = self.obj.predict(
            matrix, output_margin=raw or gives_labels, validate_features=False
        )
        return links.softmax(scores) if gives_labels and not raw else scores

    @cached_property
    def training_levels(self) -> Levels:
        kinds = self.booster.feature_types or ()
        levels: dict[int, tuple[Any, ...]] = {
            at: () for at, kind in enumerate(kinds) if kind == "c"
        }
        if levels and hasattr(self.booster, "get_categories"):
            stored = self.booster.get_categories(export_to_arrow=True)
            for at, (_, column) in enumerate([] if stored.empty() else stored.to_arrow()):
                if column is not None:
                    levels[at] = tuple(column.to_pylist())
        return levels

    def levels(self, named: bool) -> Levels:
        return self.training_levels if named else dict.fromkeys(self.training_levels, ())

    @property
    def numeric(self) -> frozenset[int]:
        kinds = self.booster.feature_types or ["float"] * self.booster.num_features()
        return frozenset(at for at, kind in enumerate(kinds) if kind != "c")

    @property
    def monotone(self) -> Mapping[int, int]:
        booster = self.config["gradient_booster"]
        settings = booster.get("gbtree", booster).get("tree_train_param", {})
        signs = settings.get("monotone_constraints", "").strip("()").split(",")
        return {at: int(sign) for at, sign in enumerate(signs) if sign.strip() not in ("", "0")}

    def read(self, rows: Any) -> Reading:
        require_own(self.obj, "xgboost", _OWN)
        learner = ubjson.loads(self._bytes)["learner"]
        if learner["gradient_booster"]["name"] == "gblinear":
            raise NotExactError("XGBoost's gblinear booster is not read")
        # An estimator stops at its best iteration, and a booster uses every tree.
        best = None if self.obj is self.booster else self.booster.attr("best_iteration")
        forest = _forest(learner, None if best is None else int(best) + 1)
        missing = getattr(self.obj, "missing", np.nan)
        if missing is not None and not np.isnan(missing):
            at = np.array([np.float32(missing)], dtype=np.float64)
            forest = forest.blank_between(cut_below_float32(at)[0], cut_through_float32(at)[0])
        if hasattr(rows, "toarray"):  # A sparse matrix leaves its zeros out, which makes blanks.
            forest = forest.blank_between(0.0, np.nextafter(0, 1))
        return Reading(
            forest,
            {self.scales[0]: _link(self.objective), "raw": links.identity},
            partial(as_codes, levels=self.training_levels),
            plain_inputs(range(forest.width), self.training_levels),
        )

    def trees_for_shap(self, rows: Any) -> tuple[Any, Any, list[int]]:
        best = None if self.obj is self.booster else self.booster.attr("best_iteration")
        booster = self.booster[: int(best) + 1] if best else self.booster.copy()
        missing = getattr(self.obj, "missing", np.nan)
        rows = with_training_levels(rows, self.training_levels)
        names = None if hasattr(rows, "columns") else self.booster.feature_names
        matrix = xgboost.DMatrix(
            rows, missing=missing, enable_categorical=True, feature_names=names
        )
        return booster, matrix, list(range(rows.shape[1]))

    @cached_property
    def _bytes(self) -> bytes:
        return bytes(self.booster.save_raw("ubj"))

    def serialised(self) -> bytes:
        return self._bytes


def _link(objective: str) -> links.Link:
    if objective == "binary:hinge":
        return lambda raw: np.asarray(raw > 0, dtype=np.float64)
    if objective in _SOFTMAX:
        return links.softmax
    return (
        links.sigmoid
        if objective in _LOGISTIC
        else links.exp
        if objective in _LOG
        else links.identity
    )


def _base(learner: dict[str, Any]) -> Array:
    settings, objective = learner["learner_model_param"], learner["objective"]["name"]
    outputs = max(int(settings["num_class"]), int(settings.get("num_target", 1)))
    score = np.array(settings["base_score"].strip("[]").split(","), np.float32).astype(np.float64)
    if objective in _LOGISTIC:
        score = np.log(score / (1 - score))
    return np.broadcast_to(np.log(score) if objective in _LOG else score, outputs)


def _forest(learner: dict[str, Any], rounds: int | None) -> Forest:
    booster = learner["gradient_booster"]
    model = booster.get("gbtree", booster)["model"]
    used = len(model["trees"]) if rounds is None else model["iteration_indptr"][rounds]
    # DART's weights lie beside the trees in XGBoost 3.4, and one level up in 3.2.
    weights = model.get("weight_drop", booster.get("weight_drop", np.ones(used)))
    trees = [_tree(model["trees"][at], model["tree_info"][at], weights[at]) for at in range(used)]
    forest = Forest.of(trees, _base(learner), int(learner["learner_model_param"]["num_feature"]))
    return forest.in_float32()


def _tree(tree: dict[str, Any], column: int, weight: float) -> Tree:
    left, right = (np.array(tree[side], np.int64) for side in ("left_children", "right_children"))
    conditions = np.array(tree["split_conditions"], np.float32).astype(np.float64)
    blank_left, value = np.array(tree["default_left"], bool), conditions
    if (size := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        value = np.array(tree.get("leaf_weights", tree["base_weights"]), np.float64).reshape(
            -1, size
        )
        value = value[np.where(left == -1, right, 0)] if "leaf_weights" in tree else value
    sets = {}
    keys = ("categories_nodes", "categories_segments", "categories_sizes")
    for node, start, length in zip(*(tree.get(key, ()) for key in keys), strict=True):
        # XGBoost sends the listed categories right.
        sets[int(node)] = np.array(tree["categories"][start : start + length], np.int64)
        left[node], right[node], blank_left[node] = right[node], left[node], not blank_left[node]
    feature = np.where(left == -1, LEAF, tree["split_indices"])
    return Tree(feature, conditions, left, right, blank_left, value * float(weight), column, sets)
