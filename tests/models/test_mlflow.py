import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from slow import assert_exact

import paribus

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # MLflow reads it when it is imported.
mlflow = pytest.importorskip("mlflow")


@pytest.fixture(scope="module")
def table():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
    return X, (X["a"] + X["b"] * X["c"] > 0).astype(int)


@pytest.fixture(autouse=True)
def nothing_is_tracked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    if not mlflow.__version__.startswith("3.1."):  # That makes a store when it saves a model.
        assert not {"mlruns", "mlflow.db"} & {each.name for each in tmp_path.iterdir()}


def saved(flavour, model, example, **settings):
    signature = mlflow.models.infer_signature(example)
    flavour.save_model(model, "model", signature=signature, pip_requirements=[], **settings)
    return mlflow.pyfunc.load_model("model")


def boosted(X, y, **settings):
    model = GradientBoostingClassifier(n_estimators=8).fit(X, y)
    return saved(mlflow.sklearn, model, X, **{"serialization_format": "cloudpickle"} | settings)


@pytest.mark.slow
def test_a_pyfunc_and_its_folder_are_exact(table):
    X, y = table
    served = boosted(X, y, pyfunc_predict_fn="predict_proba")
    for model in (served, "model"):
        assert_exact(model, served.predict, X[["c", "a", "b"]], rows=2)


@pytest.mark.slow
def test_the_signature_orders_and_rounds_the_columns(table):
    from lightgbm import LGBMRegressor

    X, y = table
    booster = LGBMRegressor(n_estimators=8, verbose=-1, n_jobs=1).fit(X, y).booster_
    served = saved(mlflow.lightgbm, booster, X[["b", "a", "c"]].astype("float32"))
    for model in (served, "model"):
        assert_exact(model, lambda rows: served.predict(rows.astype("float32")), X, rows=2)


def test_fractions_are_refused_for_whole_numbers(table):
    X, y = table
    with pytest.raises(paribus.ModelError, match="only whole numbers"):
        paribus.probe(boosted((X * 9).astype(int), y), X)


@pytest.mark.slow
@pytest.mark.parametrize("flavour", ["xgboost", "catboost", "onnx", "pytorch"])
def test_other_flavours(table, flavour):
    X, y = table
    X = X.astype("float32")
    if flavour == "xgboost":
        model = pytest.importorskip("xgboost").XGBRegressor(n_estimators=5).fit(X, y)
    elif flavour == "catboost":
        settings = {"loss_function": "Poisson", "verbose": 0, "allow_writing_files": False}
        model = pytest.importorskip("catboost").CatBoostRegressor(5, **settings).fit(X, y)
    elif flavour == "onnx":
        from sklearn.linear_model import Ridge

        model = pytest.importorskip("skl2onnx").to_onnx(Ridge().fit(X.values, y), X.values[:1])
    else:
        nn = pytest.importorskip("torch").nn
        model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1))
    settings = {"serialization_format": "pickle"} if flavour == "pytorch" else {}
    served = saved(getattr(mlflow, flavour), model, X, **settings)
    for model in (served, "model"):
        assert_exact(model, served.predict, X, rows=2, steps="boost" in flavour, rounding=1e-5)


def test_a_custom_model_is_asked_by_column_name(table):
    class Decides(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            score = 2 * model_input["a"]
            return pd.DataFrame({"band": np.where(score > 0, "A", "B"), "limit": 1, "pd": score})

    X, _ = table
    signature = mlflow.models.infer_signature(X)
    mlflow.pyfunc.save_model(
        "model", python_model=Decides(), signature=signature, pip_requirements=[]
    )
    found = paribus.probe("model", X[:3], schema=X, features=["a"], output="pd")
    np.testing.assert_allclose(found.to_frame()["prediction"], 2 * X["a"][:3])
    assert set(found.to_frame()["guarantee"]) == {"sampled"}
    assert "code of its own" in " ".join(found.notes)


def test_a_pickle_needs_trust(table, cli):
    X, y = table
    boosted(X, y)
    X.to_csv("rows.csv", index=False)
    assert "--trust-model" in cli("probe model rows.csv").err
    assert cli("probe model rows.csv --trust-model --save found.csv").status == 0
    assert set(pd.read_csv("found.csv")["guarantee"]) == {"exact"}


def test_a_safe_format_needs_no_trust(table, cli):
    X, y = table
    saved(mlflow.xgboost, pytest.importorskip("xgboost").XGBClassifier(n_estimators=3).fit(X, y), X)
    X.to_csv("rows.csv", index=False)
    assert cli("recourse model rows.csv --want 1 --save found.csv").status == 0
    assert set(pd.read_csv("found.csv")["guarantee"]) == {"exact"}


@pytest.mark.slow
def test_opening_a_folder_leaves_telemetry_off(table, tmp_path):
    boosted(*table)
    code = """
from paribus.models.registry import adapt
adapt("model")
from mlflow.telemetry import get_telemetry_client
assert get_telemetry_client() is None
"""
    bare = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=bare, check=True)


def test_lightgbm_goes_by_position_under_any_flavour(table):
    from lightgbm import LGBMRegressor

    X, y = table
    model = LGBMRegressor(n_estimators=8, verbose=-1, n_jobs=1).fit(X, y)
    served = saved(mlflow.sklearn, model, X[["c", "a", "b"]], serialization_format="cloudpickle")
    assert_exact(served, served.predict, X, rows=2)
