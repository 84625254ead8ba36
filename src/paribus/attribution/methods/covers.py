"""How much of the training data reached each leaf, which path-dependent TreeSHAP weighs by."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.ir.forest import Forest


def covers_of(model: Any, forest: Forest) -> Array | None:
    """A number for each node that the model's own trees have, in the order of `forest`, of which
    only the leaves' count. None if the model keeps none for these trees."""
    library = type(model).__module__.partition(".")[0]
    trees = _READERS[library](model) if library in _READERS else []
    starts = starts_of(np.array([len(tree) for tree in trees], dtype=np.int64))
    if not np.array_equal(starts[:-1], forest.roots) or starts[-1] > len(forest.nodes.feature):
        return None
    return np.concatenate(trees).astype(np.float64)


def _after_splits(leaves: Any) -> Array:
    return np.concatenate([np.zeros(len(leaves) - 1), leaves])


def _plain(model: Any) -> list[Array]:
    """Trees that are already in shap's own form."""
    return [tree["node_sample_weight"] for tree in model["trees"]]


def _sklearn(model: Any) -> list[Array]:
    if hasattr(model, "_predictors"):
        return [member.nodes["count"] for stage in model._predictors for member in stage]
    members = np.ravel(np.array(getattr(model, "estimators_", [model]), dtype=object))
    return [member.tree_.weighted_n_node_samples for member in members if hasattr(member, "tree_")]


def _xgboost(model: Any) -> list[Array]:
    booster = json.loads(model.save_raw("json"))["learner"]["gradient_booster"]
    trees = booster.get("gbtree", booster)["model"]["trees"]
    return [np.array(tree.get("sum_hessian", [])) for tree in trees]


def _lightgbm(model: Any) -> list[Array]:
    lines = re.findall(r"^leaf_count=(.*)$", model.model_to_string(), re.MULTILINE)
    return [_after_splits(np.array(line.split() or [1], dtype=np.float64)) for line in lines]


def _catboost(model: Any) -> list[Array]:
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(path := f"{folder}/model", format="json")
        stored = json.loads(Path(path).read_bytes())
    symmetric = [tree.get("leaf_weights") or [1] for tree in stored.get("oblivious_trees", [])]
    return [*map(_after_splits, symmetric), *map(_breadth_first, stored.get("trees", []))]


def _breadth_first(root: dict[str, Any]) -> Array:
    nodes = [root]
    for node in nodes:
        nodes += [node["left"], node["right"]] if "split" in node else []
    return np.array([node.get("weight", 0) for node in nodes])


_READERS = {
    "builtins": _plain,
    "sklearn": _sklearn,
    "xgboost": _xgboost,
    "lightgbm": _lightgbm,
    "catboost": _catboost,
}
