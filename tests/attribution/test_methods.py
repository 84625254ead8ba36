"""The attribution methods against their definitions, and the axioms."""

import made
import numpy as np
import pandas as pd
import pytest
import shap
import slow
import torch
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.neural_network import MLPClassifier
from torch import nn
from xgboost import XGBRegressor

from paribus import InputError, Model, attribute, axioms

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = made.table()
NUMBERS = np.random.default_rng(0).normal(size=(30, 3))
TREES = {
    "xgboost": XGBRegressor(n_estimators=8, max_depth=3, enable_categorical=True),
    "lightgbm": LGBMRegressor(n_estimators=8, verbose=-1),
    "histogram": HistGradientBoostingRegressor(max_iter=8),
    "pipeline": made.prepared(RandomForestRegressor(4, max_depth=4, random_state=0)),
}


def network(outputs=1):
    torch.manual_seed(0)
    layers = nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, outputs)
    return nn.Sequential(*layers).double()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["shap", "tree_shap"])
@pytest.mark.parametrize("name", TREES)
def test_shapley_values_of_the_users_own_columns_over_the_whole_background(name, method):
    model, background = TREES[name].fit(X, Y), X[100:230]
    found = attribute(model, X[:3], method=method, background=background)
    wanted = [slow.shapley(model.predict, X[row : row + 1], background) for row in range(3)]
    np.testing.assert_allclose(found.values, wanted, atol=1e-5)
    np.testing.assert_allclose(found.residuals, 0, atol=1e-5)


@pytest.mark.quick("xgboost")
@pytest.mark.parametrize("name", TREES)
def test_path_dependent_values_add_up_and_are_labelled(name):
    found = attribute(TREES[name].fit(X, Y), X, method="tree_shap_path")
    np.testing.assert_allclose(found.residuals, 0, atol=1e-5)
    assert "not the paper's SHAP" in " ".join(found.notes)


def test_on_probabilities_tree_shap_adds_up_but_is_another_thing():
    model = LGBMClassifier(n_estimators=40, verbose=-1).fit(X, made.target(Y, "binary"))
    true, tree = (
        attribute(model, X[:4], method=m, background=X[:20]) for m in ("shap", "tree_shap")
    )
    wanted = slow.shapley(lambda X: model.predict_proba(X)[:, 1], X[:1], X[:20])
    np.testing.assert_allclose(true.values[0], wanted, atol=1e-9)
    np.testing.assert_allclose(tree.residuals, 0, atol=1e-6)
    assert np.abs(true.values - tree.values).max() > 1e-3
    assert "not the Shapley value" in " ".join(tree.notes)


def test_shap_keeps_every_feature_and_leaves_the_global_generator_alone():
    rows, weights = np.random.default_rng(0).normal(size=(2, 25)), np.arange(1.0, 26)
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    found = attribute(lambda X: X @ weights, rows, background="zero")
    np.testing.assert_allclose(found.values, rows * weights, atol=1e-8)
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.slow
def test_shap_equals_the_librarys_exact_explainer():
    def model(X):
        return np.tanh(X[:, 0] * X[:, 1]) + X[:, 2] ** 2

    wanted = shap.explainers.Exact(model, NUMBERS)(NUMBERS[:3]).values
    np.testing.assert_allclose(attribute(model, NUMBERS[:3], background=NUMBERS).values, wanted)


@pytest.mark.parametrize("method", ["gradient", "smoothgrad", "lime"])
def test_slopes_keep_their_sign(method):
    layer = nn.Linear(3, 1).double()
    layer.weight.data = torch.tensor([[2.0, -3, 0]]).double()
    for model in (layer, lambda X: X @ [2, -3, 0]):
        found = attribute(model, NUMBERS, method=method)
        np.testing.assert_allclose(found.values, [[2, -3, 0]] * 30, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "scale"),
    [
        (network(), None),
        (Model(network(), "logits"), "probability"),
        (Model(network(2), "logits"), "raw"),
        (Model(network(4), "logits"), "probability"),
    ],
)
@pytest.mark.parametrize("background", ["zero", "mean", "minimum", NUMBERS[5:9]])
def test_exact_integrated_gradients_is_complete_and_captum_converges_to_it(
    model, scale, background
):
    def run(**options):
        return attribute(
            model, NUMBERS[:3], background=background, scale=scale, schema=NUMBERS, **options
        )

    exact = run(method="ig_exact")
    np.testing.assert_allclose(exact.residuals, 0, atol=1e-12)
    coarse, fine = (np.abs(run(method="ig", steps=n).values - exact.values).max() for n in (8, 400))
    assert fine < min(coarse / 5, 2e-3)


def test_integrated_gradients_through_a_pipeline():
    model = made.prepared(MLPClassifier([8], max_iter=30, random_state=0)).fit(X, Y > 0)
    exact, stepped = (
        attribute(model, X[:3], method=method, background=X[:10], steps=400)
        for method in ("ig_exact", "ig")
    )
    np.testing.assert_allclose(exact.residuals, 0, atol=1e-7)
    np.testing.assert_allclose(stepped.values, exact.values, atol=2e-3)


def test_a_method_that_does_not_fit_says_why():
    with pytest.raises(InputError, match="gradient is zero"):
        attribute(TREES["lightgbm"].fit(X, Y), X, method="gradient")


@pytest.mark.quick("shap", "ig_exact")
@pytest.mark.parametrize("method", ["shap", "tree_shap", "ig", "ig_exact"])
def test_the_theorem_applies_to_shap_and_integrated_gradients(method):
    found = axioms(method, background=NUMBERS[:4])
    assert found.theorem_applies
    assert found.counterexample is None


def test_the_gradient_is_not_complete():
    found = axioms("gradient", background=NUMBERS)
    case = found.counterexample
    assert (found.complete, found.linear, case["axiom"]) == (False, True, "complete")
    slopes = attribute(case["model"], case["x"][None], method="gradient").values
    assert slopes.sum() == pytest.approx(case["found"])
    assert "does not apply" in repr(found)


def test_a_method_of_ones_own_can_be_complete_and_not_linear():
    def even(predict, X, background):
        gap = predict(X) - predict(background).mean()
        return np.outer(gap, np.ones(X.shape[1])) / X.shape[1]

    found = axioms(even, background=pd.DataFrame(NUMBERS, columns=list("abc")))
    assert (found.complete, found.linear) == (True, False)
    assert found.counterexample["feature"] in "abc"
