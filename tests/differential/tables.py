"""Drawn tables and targets: dtypes, containers, blanks, ties, zeros and rare levels."""

import numpy as np
import pandas as pd
from differential.case import RefusedError, pick
from scipy import sparse


def table(rng, *, missing=True, levels=True, layouts=("frame", "frame", "array", "sparse")):
    """X, a continuous target, and what was drawn."""
    rows, layout = 240, pick(rng, *layouts)
    columns = {
        "a": rng.normal(size=rows) * (rng.random(rows) > 0.15),
        "b": rng.integers(-3, 40, rows),
        "c": rng.gamma(2, size=rows) + 0.1,
        "d": rng.normal(size=rows).round(1),
    }
    y = np.sin(2 * columns["a"]) + columns["b"] / 20 * (columns["d"] > 0) - np.log(columns["c"])
    drawn = {"layout": layout, "unit": pick(rng, 1, 1, 1e-4, 1e5)}
    drawn |= {
        "float": pick(rng, "float64", "float32"),
        "int": pick(rng, "int64", "int16", "float64"),
    }
    X = pd.DataFrame(columns).assign(c=columns["c"] * drawn["unit"])
    X = X.astype(
        {"a": drawn["float"], "b": drawn["int"], "c": pick(rng, "float64", drawn["float"])}
    )
    if missing and rng.random() < 0.7:
        gone = rng.random(rows) < pick(rng, 0.01, 0.2)
        X.loc[gone, "a"], y, drawn["blanks"] = np.nan, y + gone, True
    if levels and layout == "frame" and rng.random() < 0.7:
        codes = rng.choice(5, rows, p=[0.02, 0.38, 0.3, 0.2, 0.1])
        y, drawn["levels"] = y + 2 * (codes % 2 == 0) * (columns["c"] > 1.5), True
        codes[rng.random(rows) < 0.05 * ("blanks" in drawn)] = -1
        X["k"] = pd.Categorical.from_codes(codes, list("pqrst"))
    if layout != "frame":
        X = X.to_numpy(drawn["float"])
    if layout == "sparse":
        X = pick(rng, sparse.csr_matrix, sparse.csr_array)(X)
    return X, y + rng.normal(size=rows) / 4, drawn


def target(y, kind):
    third = np.digitize(y, np.quantile(y, [0.33, 0.66]))
    return {
        "value": y,
        "values": np.column_stack([y, np.cos(y)]),
        "positive": np.exp(y / 2),
        "share": 1 / (1 + np.exp(-y)),
        "binary": (y > np.median(y)).astype(int),
        "classes": third,
        "labels": np.column_stack([y > np.median(y), third == 1, third == 0]).astype(int),
    }[kind]


def some(rng, share, **choices):
    """Each setting with this chance, at one of its values."""
    return {name: pick(rng, *values) for name, values in choices.items() if rng.random() < share}


def trained(fit, predict):
    """`fit()`, if the library takes these settings and then gives finite answers."""
    try:
        model = fit()
        finite = np.isfinite(np.asarray(predict(model), dtype=np.float64)).all()
    except Exception as error:
        raise RefusedError from error
    if not finite:
        raise RefusedError
    return model


def is_float32(X):
    return np.float32 in (list(X.dtypes) if isinstance(X, pd.DataFrame) else [X.dtype])
