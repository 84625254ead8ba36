"""What a category costs, against numeric features and as its levels grow."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

from benchmarks.setting import data, fitted, probe
from benchmarks.timing import in_turns, met, table

_MODELS = {
    "XGBoost": lambda: XGBClassifier(n_estimators=300, enable_categorical=True),
    "LightGBM": lambda: LGBMClassifier(n_estimators=300, verbose=-1, n_jobs=1),
    "XGBoost, one-hot": lambda: make_pipeline(
        make_column_transformer(
            (OneHotEncoder(sparse_output=False), ["category"]), remainder="passthrough"
        ),
        XGBClassifier(n_estimators=300),
    ),
}


def _rows(levels: int) -> tuple[pd.DataFrame, Any]:
    """Only the first 50 levels occur, so a model has the same splits with any more."""
    (X, y), rng = data(), np.random.default_rng(0)
    codes = rng.integers(50, size=len(X))
    category = pd.Categorical.from_codes(codes, [f"level {at:04}" for at in range(levels)])
    y = np.where(rng.random(len(X)) < 0.6 * rng.random(50)[codes], codes % 2, y)
    return pd.DataFrame(X[:, :19]).add_prefix("f").assign(category=category), y


def categories() -> None:
    (few, y), (many, _), lines = _rows(50), _rows(5_000), []
    for name, make in _MODELS.items():
        model = fitted(make(), few, y)
        calls = [
            partial(probe(model, features=list(few.columns[:19])), few),
            partial(probe(model, features="category"), few),
        ]
        if "one-hot" not in name:  # Its encoder knows only the levels that occur.
            calls.append(partial(probe(fitted(make(), many, y), features="category"), many))
        numbers, fifty, *more = (each / len(few) * 1e6 for each in in_turns(calls))
        figures = f"{numbers:.1f}", f"{fifty:.1f}", f"{more[0]:.1f}" if more else ""
        lines.append((name, *figures, met("no dearer", fifty <= numbers)))
    header = "Model", "19 numeric features", "50 levels", "5,000 levels", "Target"
    table("µs per row, for 300 trees and 100,000 rows", header, lines)
