"""Path-dependent TreeSHAP, against its definition and against each library's own."""

import itertools
import math

import catboost
import numpy as np
import pandas as pd
import pytest
import shap
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor, XGBRFRegressor

from paribus import attribute

DRAW = np.random.default_rng(0)
X = DRAW.normal(size=(200, 4)).round(1)
Y = X[:, 0] * X[:, 1] + X[:, 2] + DRAW.normal(size=200) / 4
TARGETS = {"value": Y, "size": np.exp(Y / 2), "two": Y > 0.7, "three": np.digitize(Y, [-1, 0.5])}
FEW = {"n_estimators": 4}
LIGHT = FEW | {"verbose": -1, "n_jobs": 1, "min_child_samples": 5}
BAGGED = LIGHT | {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
CAT = {"iterations": 4, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
MODELS = {
    "forest": (ensemble.RandomForestClassifier(**FEW), "three"),
    "exponential": (ensemble.GradientBoostingClassifier(**FEW, loss="exponential"), "two"),
    "from zero": (ensemble.GradientBoostingClassifier(**FEW, init="zero"), "three"),
    "quantile": (ensemble.GradientBoostingRegressor(**FEW, loss="quantile"), "value"),
    "gamma": (ensemble.HistGradientBoostingRegressor(max_iter=4, loss="gamma"), "size"),
    "histogram": (ensemble.HistGradientBoostingClassifier(max_iter=4), "three"),
    "pipeline": (make_pipeline(StandardScaler(), ensemble.ExtraTreesRegressor(**FEW)), "value"),
    "xgboost": (XGBClassifier(**FEW, missing=0), "two"),
    "xgboost dart": (XGBClassifier(**FEW, booster="dart", rate_drop=0.5), "three"),
    "xgboost poisson": (XGBRegressor(**FEW, objective="count:poisson"), "size"),
    "xgboost forest": (XGBRFRegressor(**FEW), "value"),
    "lightgbm": (LGBMClassifier(**LIGHT, zero_as_missing=True, sigmoid=2), "two"),
    "lightgbm dart": (LGBMClassifier(**LIGHT, boosting_type="dart"), "three"),
    "lightgbm forest": (LGBMRegressor(**BAGGED), "value"),
    "lightgbm forest of classes": (LGBMClassifier(**BAGGED), "two"),
    "lightgbm sqrt": (LGBMRegressor(**LIGHT, reg_sqrt=True), "value"),
    "lightgbm stumps": (LGBMRegressor(**LIGHT, min_split_gain=1e9), "value"),
    "catboost": (catboost.CatBoostClassifier(**CAT), "three"),
    "catboost poisson": (catboost.CatBoostRegressor(**CAT, loss_function="Poisson"), "size"),
    "catboost by leaf": (catboost.CatBoostRegressor(**CAT, grow_policy="Lossguide"), "value"),
}


def path_values(model, rows, **settings):
    return attribute(model, rows, method="tree_shap_path", **settings)


def test_values_are_shapley_values_of_the_trees_conditional_means():
    model = DecisionTreeRegressor(random_state=0).fit(X, Y)
    tree, width = model.tree_, X.shape[1]

    def mean(x, known, node=0):
        left, right, feature = (
            tree.children_left[node],
            tree.children_right[node],
            tree.feature[node],
        )
        if left < 0:
            return tree.value[node, 0, 0]
        if feature in known:
            return mean(x, known, left if np.float32(x[feature]) <= tree.threshold[node] else right)
        sizes = tree.n_node_samples[[left, right]]
        return np.average([mean(x, known, left), mean(x, known, right)], weights=sizes)

    wanted = np.zeros((3, width))
    for row, order in itertools.product(range(3), itertools.permutations(range(width))):
        worths = [mean(X[row], order[:size]) for size in range(width + 1)]
        wanted[row, list(order)] += np.diff(worths) / math.factorial(width)
    np.testing.assert_allclose(path_values(model, X[:3]).values, wanted, atol=1e-12)


@pytest.mark.quick(
    "forest",
    "quantile",
    "pipeline",
    "xgboost poisson",
    "lightgbm dart",
    "lightgbm sqrt",
    "catboost poisson",
)
@pytest.mark.filterwarnings("error::paribus.ParibusWarning")
@pytest.mark.parametrize("name", MODELS)
def test_values_add_up_for_each_class_and_scale(name):
    model, target = MODELS[name]
    model.fit(X, TARGETS[target])
    scales = [None] if name in ("forest", "pipeline") else [None, "raw"]
    for output, scale in itertools.product([None, *getattr(model, "classes_", [])], scales):
        found = path_values(model, X[:40], output=output, scale=scale)
        np.testing.assert_allclose(found.residuals, 0, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["xgboost", "xgboost forest", "lightgbm", "catboost poisson"])
def test_values_are_those_of_the_library(name):
    model, target = MODELS[name]
    wanted = shap.TreeExplainer(model.fit(X, TARGETS[target])).shap_values(
        X, check_additivity=False
    )
    np.testing.assert_allclose(path_values(model, X).values, wanted, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(**LIGHT, min_data_per_group=5),
        XGBRegressor(**FEW, enable_categorical=True),
        ensemble.HistGradientBoostingRegressor(max_iter=4, categorical_features=["kind"]),
        catboost.CatBoostRegressor(**CAT, cat_features=["kind"]),
    ],
)
def test_values_add_up_with_categories_and_blanks(model):
    codes = np.arange(200) % 6
    rows = pd.DataFrame(np.where(X > 1, np.nan, X), columns=list("abcd"))
    rows["kind"] = pd.Categorical.from_codes(codes, list("pqrstu"))
    found = path_values(model.fit(rows, Y + 3 * (codes % 2)), rows)
    np.testing.assert_allclose(found.residuals, 0, atol=1e-5)
    assert np.abs(found.values).mean(axis=0).argmax() == 4


def test_a_very_deep_tree_loses_no_digits():
    rows, target = np.eye(151, 150), np.append(1.15 ** -np.arange(150.0), 0) * 1e9
    model = DecisionTreeRegressor().fit(rows, target)
    assert model.get_depth() > 120
    np.testing.assert_allclose(path_values(model, rows).residuals / 1e9, 0, atol=1e-12)
