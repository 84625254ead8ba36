"""Jumps, ties and narrow dtypes: where a wrong `exact` is most likely to hide."""

import made
import numpy as np
import pandas as pd
import pytest
import torch
from lightgbm import LGBMRegressor
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, PowerTransformer, QuantileTransformer
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from paribus import Above, InputError, Rule, Schema, check, load, probe, recourse

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("lower", "highest"), [(0, 0), (20, 0.745)])
def test_what_lies_inside_a_transform_s_jump_is_never_reached(dtype, lower, highest):
    """Tied zeros make the quantile jump by 0.6. Its middle is reached, unless zero is least."""
    X = np.r_[np.linspace(-1, -0.5, lower), np.zeros(240), np.linspace(0.01, 3, 160 - lower)]
    X = X[:, None].astype(dtype)
    network = MLPRegressor(hidden_layer_sizes=3, max_iter=1)
    model = make_pipeline(QuantileTransformer(n_quantiles=100), network).fit(X, X[:, 0])
    network.coefs_ = [np.ones((1, 3)), np.array([[5.0], [-10], [5]])]
    network.intercepts_ = [-np.array([0.1, 0.3, 0.5]), np.zeros(1)]
    assert model.predict(X).max() == pytest.approx(highest, abs=0.02)
    found = probe(model, X[-1:], radius=5, schema=X, engine="exact").to_frame()
    assert found["highest"][0] == pytest.approx(model.predict(X).max(), abs=1e-6)


def test_a_softmax_does_not_peak_between_two_bins():
    X = np.linspace(-1, 1, 120)[:, None]
    model = make_pipeline(Binarizer(), LogisticRegression()).fit(X, np.arange(120) % 3)
    model[-1].coef_, model[-1].intercept_ = np.array([[-9.0], [0], [9]]), np.array([3.0, 0, -6])
    found = probe(model, X, radius=1, output=1, engine="exact").to_frame()
    np.testing.assert_allclose(found["highest"], model.predict_proba(X)[:, 1].max())


@pytest.mark.quick("0", "2")
@pytest.mark.parametrize("seed", range(4))
def test_the_table_of_a_curved_transform_passes_the_self_check(seed):
    X, y = made.table(seed, missing=False, levels=False)
    X["rate"] = X["rate"].astype(float)
    network = MLPRegressor(hidden_layer_sizes=(13, 7), learning_rate_init=0.02, random_state=seed)
    model = make_pipeline(PowerTransformer(), network).fit(X, y)
    assert set(probe(model, X[:50], schema=X).to_frame()["guarantee"]) == {"exact"}


def test_a_suggestion_at_a_tie_between_classes_holds_in_any_batch():
    X, y = load_iris(return_X_y=True)
    model = LogisticRegression(max_iter=500).fit(X, y)
    found = recourse(model, X, want=1).to_frame().query("status == 'found'")
    rows = X[found["row"]]
    rows[np.arange(len(rows)), found["feature"].astype(int)] = found["new_value"]
    assert len(rows) > 150
    assert {model.predict(row[None])[0] for row in rows} == {1}
    best, second = np.sort(model.predict_proba(rows))[:, [2, 1]].T
    assert (best - second).max() < 1e-4  # A short decimal lies a millionth of the span further.


def test_a_dtype_that_can_not_hold_the_schema_s_range_is_refused():
    X = pd.DataFrame({"n": np.arange(200)})
    model = DecisionTreeRegressor().fit(X, X["n"] > 150)
    narrow = X[100:102].astype(np.int8)
    assert probe(model, narrow, schema=X).to_frame()["right"].tolist() == [119, 120]
    with pytest.raises(InputError, match="Convert it to int64"):
        recourse(model, narrow, want=Above(0.5), schema=X)


def test_bounds_without_an_integer_between_them_are_refused():
    with pytest.raises(InputError, match="No integer"):
        Schema.infer(pd.DataFrame({"n": range(200)})).edit("n", low=160.2, high=160.8)


@pytest.mark.parametrize("dtype", ["float32", "Float32"])
@pytest.mark.parametrize(("test", "rows"), [({"max": 0.1}, 200), ({"min": 0.1}, 100), (0.1, 100)])
def test_a_filter_means_the_column_s_own_floats(dtype, test, rows):
    X = pd.DataFrame({"rate": pd.array([0.05, 0.1] * 100, dtype), "x": np.arange(200)})
    report = check(lambda X: X["x"], X, Rule("x", "flat", where={"rate": test}))
    assert report.to_frame()["rows"][0] == rows


def test_lightgbm_rounds_an_array_of_large_integers():
    X = 1_700_000_000 + np.random.default_rng(0).integers(0, 3_000, (300, 1))
    model = LGBMRegressor(n_estimators=5, verbose=-1).fit(X, np.sin(X[:, 0] / 300))
    every = np.arange(X.min(), X.max() + 1)
    cutoff = np.quantile(model.predict(X), 0.8)
    good = every[model.predict(every[:, None]) >= cutoff]
    found = recourse(model, X, want=Above(cutoff), engine="exact").to_frame()
    found = found[found["status"] == "found"]
    nearest = np.abs(good - found["value"].to_numpy()[:, None]).min(axis=1)
    assert len(found) > 200
    np.testing.assert_array_equal((found["new_value"] - found["value"]).abs(), nearest)


def test_an_assignment_to_a_tensor_s_data_is_not_exact():
    class Hidden(torch.nn.Module):
        def forward(self, x):
            h = x * 1
            h.data = h.data + torch.relu(0.002 - (h.data - 0.55).abs()) * 500
            return h[:, 0]

    found = probe(Hidden(), np.array([[0.5]]), schema=np.linspace(0, 1, 200)[:, None])
    assert found.to_frame()["guarantee"][0] == "sampled"


def test_the_number_that_a_model_takes_for_a_blank_is_one(cli):
    blank = np.random.default_rng(0).normal(size=(200, 2)).round(2)
    y, blank[::5, 0] = blank.sum(axis=1), np.nan
    marked = np.nan_to_num(blank, nan=-999)
    model = XGBRegressor(n_estimators=5, missing=-999).fit(marked, y)
    wanted = probe(model, blank).to_frame()
    pd.testing.assert_frame_equal(probe(model, marked).to_frame(), wanted)
    pd.testing.assert_frame_equal(probe(model, marked, schema=marked).to_frame(), wanted)
    model.save_model("m.json")  # The file does not keep that number.
    pd.DataFrame(marked, columns=["a", "b"]).to_csv("a.csv", index=False)
    assert cli("probe m.json a.csv --missing -999 --save out.json").status == 0
    figures = ["prediction", "left", "lowest"]
    np.testing.assert_allclose(load("out.json").to_frame()[figures], wanted[figures])
