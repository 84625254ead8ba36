"""XGBoost: its estimators, boosters and model files."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import xgboost

from paribus import _compat
from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.core.isolation import muted
from paribus.data.lattice import cut_below_float32, cut_through_float32
from paribus.ir import links
from paribus.ir.adapter import FLOAT32_EPSILON, Adapter, Threshold
from paribus.ir.forest import LEAF, Forest, Tree
from paribus.ir.network import Network, dense_network
from paribus.ir.parsed import ParsedModel, plain_inputs
from paribus.models import ubjson
from paribus.models.categories import Levels, as_codes, with_training_levels
from paribus.models.estimator import (
    is_own,
    not_fitted,
    predicted,
    require_known,
    require_own,
    require_present,
)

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
_PLAIN = (
    *("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:pseudohubererror"),
    *("reg:absoluteerror", "reg:quantileerror", "binary:logitraw"),
    *("rank:ndcg", "rank:pairwise", "rank:map"),
)
_PARTS = {
    "learner": """
        attributes feature_names feature_types gradient_booster learner_model_param objective
    """,
    "settings": "base_score boost_from_average num_class num_feature num_target",
    "booster": "name model gbtree weight_drop",
    "model": "cats gbtree_model_param iteration_indptr tree_info trees weight_drop",
    "linear": "boosted_rounds weights",
    "tree": """
        base_weights categories categories_nodes categories_segments categories_sizes default_left
        id leaf_weights left_children loss_changes parents right_children split_conditions
        split_indices split_type sum_hessian tree_param
    """,
}
"""All that each level of a saved model may hold."""


def adapt(model: xgboost.Booster | xgboost.XGBModel) -> Adapter:
    if not isinstance(model, xgboost.Booster) and not model.__sklearn_is_fitted__():
        raise not_fitted(model)
    return XGBoostAdapter(model)


def load(data: bytes) -> xgboost.Booster | xgboost.XGBModel:
    """A file saved by an estimator becomes one again, and so stops at its best iteration."""
    is_text = data[1:].lstrip().startswith(b'"')
    learner = (json.loads(data) if is_text else ubjson.loads(data))["learner"]
    if learner["gradient_booster"]["name"] != "gblinear":
        _forest(learner, None)
    kind = json.loads(learner["attributes"].get("scikit_learn", "{}")).get("_estimator_type")
    estimators = {"classifier": xgboost.XGBClassifier, "regressor": xgboost.XGBRegressor}
    model = estimators[kind](enable_categorical=True) if kind in estimators else xgboost.Booster()
    with muted():
        model.load_model(bytearray(data))
    return model


class XGBoostAdapter(Adapter):
    epsilon = FLOAT32_EPSILON

    def __init__(self, obj: xgboost.Booster | xgboost.XGBModel) -> None:
        super().__init__(obj)
        self.is_steady = is_own(obj, "xgboost", _OWN)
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
        self.missing_value = missing if missing and np.isfinite(missing) else None
        one_target = self.config["learner_model_param"]["num_target"] == "1"
        multilabel = not one_target and self.objective == "binary:logistic"
        by_objective = obj is self.booster and self.objective in ("binary:logistic", *_SOFTMAX)
        labelling = by_objective or hasattr(obj, "predict_proba")
        self.is_classifier = labelling and (one_target or multilabel)
        if self.is_classifier:
            self.scales = (
                ("raw",) if self.objective == "binary:logitraw" else ("probability", "raw")
            )
            self.classes = tuple(obj.classes_) if one_target and obj is not self.booster else None

    def threshold(self, column: int) -> Threshold | None:
        """Its classifier compares whatever the objective gives with one half, even a margin."""
        if self.config["learner_model_param"]["num_target"] != "1":
            return Threshold.exceeded("probability", column, 0.5)
        if self.objective == "binary:logitraw":
            return Threshold.exceeded("raw", 1, 0.5).for_class(column)
        return None

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        if self.obj is self.booster:
            return None
        rows = with_training_levels(rows, self.training_levels)
        labels = self.obj.predict(rows, validate_features=False)
        # With two classes under a softmax, it marks the predicted one in a row of two.
        return predicted(labels, self.obj.classes_, column)

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return self.scores_from(rows, scale, None)

    def scores_from(self, rows: TableLike, scale: str, margin: Array | None) -> TableLike:
        """The scores when each row starts from its raw `margin`, in place of `base_margin`."""
        rows, raw = with_training_levels(rows, self.training_levels), scale == "raw"
        # Names were matched beforehand, and an array has none.
        if self.obj is not self.booster:
            options = {"base_margin": margin, "validate_features": False}
            if raw or not hasattr(self.obj, "predict_proba"):
                return self.obj.predict(rows, output_margin=raw, **options)
            return self.obj.predict_proba(rows, **options)
        gives_labels = self.objective == "multi:softmax"
        matrix = xgboost.DMatrix(rows, base_margin=margin, enable_categorical=True)
        scores = self.obj.predict(
            matrix, output_margin=raw or gives_labels, validate_features=False
        )
        return links.softmax(scores) if gives_labels and not raw else scores

    @cached_property
    def base_margin(self) -> Array:
        """The raw scores that every row starts from, one for each output."""
        learner = ubjson.loads(self._bytes)["learner"]
        require_known("the model has the objective", [learner["objective"]["name"]], _LINKS)
        if learner["gradient_booster"]["name"] != "gblinear":
            return _base(learner)
        return np.asarray(self._intercepts() - _coefficients(learner)[-1])

    def _intercepts(self) -> Array:
        """gblinear's raw scores where all is missing. Its releases differ in which base score they
        add to each class."""
        blank = xgboost.DMatrix(np.full((1, self.booster.num_features()), np.nan))
        raw = self.booster.predict(blank, output_margin=True, validate_features=False)
        return np.asarray(raw, dtype=np.float64).ravel()

    @cached_property
    def training_levels(self) -> Levels:
        kinds = self.booster.feature_types or ()
        levels: dict[int, tuple[Level, ...]] = {
            at: () for at, kind in enumerate(kinds) if kind == "c"
        }
        if levels and hasattr(self.booster, "get_categories"):
            stored = self.booster.get_categories(export_to_arrow=True)
            for at, (_, column) in enumerate([] if stored.empty() else stored.to_arrow()):
                if column is not None:
                    levels[at] = tuple(column.to_pylist())
        return levels

    def training_levels_in(self, rows: TableLike) -> Levels:
        return self.training_levels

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

    def constrained(self, signs: Mapping[int, int]) -> str:
        return f"monotone_constraints={tuple(self._each_sign(signs))}"

    def read(self, rows: TableLike) -> ParsedModel:
        require_own(self.obj, "xgboost", _OWN)
        learner = ubjson.loads(self._bytes)["learner"]
        _require_readable(learner)
        both = {self.scales[0]: _LINKS[self.objective], "raw": links.identity}
        inputs = plain_inputs(range(self.booster.num_features()), self.training_levels)
        if learner["gradient_booster"]["name"] == "gblinear":
            return ParsedModel(self._network(learner), both, self._filled, inputs)
        # An estimator stops at its best iteration, and a booster uses every tree.
        best = None if self.obj is self.booster else self.booster.attr("best_iteration")
        forest = _forest(learner, None if best is None else int(best) + 1)
        missing = getattr(self.obj, "missing", np.nan)
        if missing is not None and not np.isnan(missing):
            at = np.array([np.float32(missing)], dtype=np.float64)
            forest = forest.missing_between(cut_below_float32(at)[0], cut_through_float32(at)[0])
        if hasattr(
            rows, "toarray"
        ):  # A sparse matrix leaves its zeros out, which makes missing values.
            forest = forest.missing_between(0.0, np.nextafter(0, 1))
        return ParsedModel(forest, both, self._encode, inputs)

    def _network(self, learner: dict[str, Any]) -> Network:
        if self.missing_value is not None:
            raise NotExactError(f"gblinear jumps at {self.missing_value:g}, its missing value")
        return dense_network([_coefficients(learner)[:-1]], [self._intercepts()])

    def _filled(self, rows: TableLike) -> Array:
        """A missing value adds nothing to gblinear's sum."""
        codes = self._encode(rows)
        return np.where(np.isnan(codes), 0.0, codes)

    def _encode(self, rows: TableLike) -> Array:
        if hasattr(rows, "toarray"):
            # A zero that is stored is no missing value. The least float passes every test as it
            # does.
            rows = rows.tocsr().astype(np.float64)
            rows.data[rows.data == 0] = np.nextafter(0, 1)
        codes = as_codes(rows, self.training_levels)
        missing = getattr(self.obj, "missing", None)
        missing_codes = [np.nan if missing is None else missing]
        if hasattr(rows, "toarray"):  # What a sparse matrix leaves out is missing to XGBoost.
            missing_codes.append(0)
        if levelled := list(self.training_levels):  # The setting applies to their codes too.
            codes = codes.copy()
            codes[:, levelled] = np.where(
                np.isin(codes[:, levelled], missing_codes), np.nan, codes[:, levelled]
            )
        return codes

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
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


def _hinge(raw: Array) -> Array:
    return np.asarray(raw > 0, dtype=np.float64)


_LINKS: dict[str, links.Link] = {
    **dict.fromkeys(_PLAIN, links.identity),
    **dict.fromkeys(_LOGISTIC, links.sigmoid),
    **dict.fromkeys(_SOFTMAX, links.softmax),
    **dict.fromkeys(_LOG, links.exp),
    "binary:hinge": _hinge,
}


def _require_readable(learner: dict[str, Any]) -> None:
    booster = learner["gradient_booster"]
    require_known("the model has the booster", [booster["name"]], ("gbtree", "dart", "gblinear"))
    require_known("the model has the objective", [learner["objective"]["name"]], _LINKS)
    model = booster.get("gbtree", booster)["model"]
    found = {"learner": learner, "settings": learner["learner_model_param"], "booster": booster}
    if booster["name"] == "gblinear":
        require_present("the model", model, ["weights"])
        found["linear"] = model
    else:
        require_present("the model", model, ["trees", "tree_info", "iteration_indptr"])
        found |= {"model": model, "tree": set().union(*model["trees"])}
    for level, parts in found.items():
        require_known("the model holds", parts, _PARTS[level].split())


def _base(learner: dict[str, Any]) -> Array:
    settings, objective = learner["learner_model_param"], learner["objective"]["name"]
    outputs = max(int(settings["num_class"]), int(settings.get("num_target", 1)))
    score = np.array(settings["base_score"].strip("[]").split(","), np.float32).astype(np.float64)
    if objective in _LOGISTIC:
        score = np.log(score / (1 - score))
    return np.broadcast_to(np.log(score) if objective in _LOG else score, outputs)


def _coefficients(learner: dict[str, Any]) -> Array:
    """gblinear's weights: a row for each feature, and then one of biases."""
    weights = np.array(learner["gradient_booster"]["model"]["weights"], np.float64)
    return weights.reshape(int(learner["learner_model_param"]["num_feature"]) + 1, -1)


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
    missing_left = np.array(tree["default_left"], bool)
    value = np.where(left == -1, conditions, 0.0)  # XGBoost 2 has NaN at a split on a category.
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
        left[node], right[node], missing_left[node] = (
            right[node],
            left[node],
            not missing_left[node],
        )
    feature = np.where(left == -1, LEAF, tree["split_indices"])
    return Tree(feature, conditions, left, right, missing_left, value * float(weight), column, sets)


__getattr__ = _compat.names_in(__name__, "XGBoost")
