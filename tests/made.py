"""Small generated tables, and pipelines for tables like them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def table(seed=0, rows=300, missing=True, levels=True):
    """X, and a continuous target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=rows) * (rng.random(rows) > 0.1),
            "age": rng.integers(18, 70, rows),
            "rate": rng.gamma(2, size=rows).astype(np.float32) + np.float32(0.1),
            "home": pd.Categorical(rng.choice(["own", "rent", "other", "kin"], rows)),
        }
    )
    y = np.sin(2 * X["size"]) + X["age"] / 30 * (X["home"] != "rent") - np.log(X["rate"])
    if missing:
        X.loc[[1, *rng.choice(rows, 30)], "size"] = np.nan
        X.loc[[2, *rng.choice(rows, 10)], "home"] = np.nan
    return X if levels else X.drop(columns="home"), (y + rng.normal(size=rows) / 4).to_numpy()


def target(y, kind):
    return {
        "value": y,
        "positive": np.exp(y / 2),
        "share": 1 / (1 + np.exp(-y)),
        "binary": (y > np.median(y)).astype(int),
        "classes": np.digitize(y, np.quantile(y, [0.33, 0.66])),
    }[kind]


def prepared(model):
    """The model behind the usual imputers, scaler and one-hot encoder."""
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        sparse_threshold=0,
    )
    return make_pipeline(columns, model)


def predictor(model):
    return getattr(model, "predict_proba", None) or model.predict


def jit():
    """torch 2.16 can't make TorchScript modules."""
    import torch

    if not hasattr(torch.jit, "script"):
        pytest.skip("this torch has no TorchScript")
    return torch.jit


def imblearn():
    """It lags behind scikit-learn: no release up to 0.14.2 can be imported beside 1.10."""
    return pytest.importorskip("imblearn", exc_type=ImportError)


def to_onnx(*arguments, **options):
    """skl2onnx lags behind scikit-learn: its 1.20 can't be imported beside 1.10."""
    return pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx(*arguments, **options)
