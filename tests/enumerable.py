"""Models of a table so small that every input there is can be put to them."""

import functools
import itertools

import made
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

import paribus

VALUES = {
    "debt": list(range(7)),
    "age": [1.0, 2.0, 3.0, 4.0, np.nan],
    "price": [1, 2, 3, 4, 99],
    "home": ["own", "rent", "kin", np.nan],
    "grade": ["c", "b", "a"],
}
TYPES = {
    "home": pd.CategoricalDtype(["kin", "own", "rent"]),
    "grade": pd.CategoricalDtype(["c", "b", "a"], ordered=True),
}
GRID = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES)).astype(TYPES)
SMALL = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1, "random_state": 0}
MODELS = {
    "lightgbm": lambda: LGBMClassifier(**SMALL, min_child_samples=5, verbose=-1),
    "xgboost": lambda: XGBClassifier(**SMALL, enable_categorical=True),
    "linear": lambda: made.prepared(LogisticRegression()),
    "forest": lambda: made.prepared(RandomForestClassifier(**SMALL)),
    "calibrated": lambda: CalibratedClassifierCV(MODELS["lightgbm"](), cv=2),
    "isotonic": lambda: CalibratedClassifierCV(MODELS["lightgbm"](), cv=2, method="isotonic"),
    "voting": lambda: VotingClassifier(
        [(name, MODELS[name]()) for name in ("lightgbm", "forest")], voting="soft"
    ),
    "three classes": lambda: HistGradientBoostingClassifier(max_iter=4, max_depth=3),
}


@functools.cache
def fitted(name, derived):
    """The model, a few rows, their schema, and every input with its output."""
    rng = np.random.default_rng(0)
    grid = GRID.assign(ratio=GRID["debt"] / GRID["price"]) if derived else GRID
    X = grid.sample(400, random_state=0).reset_index(drop=True)
    y = (
        np.sin(X["debt"])
        + X["age"].fillna(5) / 3 * (X["home"] != "rent")
        - X["grade"].cat.codes / 2
    )
    y = y + (X["debt"] > X["price"]) + rng.normal(size=len(X)) / 2
    model = MODELS[name]().fit(X, made.target(y, "classes" if "three" in name else "binary"))
    schema = paribus.Schema.infer(X[list(VALUES)]).edit("price", special=[99])
    if derived:
        schema = paribus.Schema.infer(X).edit("price", special=[99])
        schema = schema.edit("ratio", derived="debt / price")
    return model, X, schema, grid.assign(output=model.predict_proba(grid)[:, 1])
