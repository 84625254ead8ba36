"""The data, the models and the two peers that several groups share."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from sklearn.datasets import make_classification
from sklearn.inspection import partial_dependence
from xgboost import XGBClassifier

import paribus

TRAINING_ROWS = 20_000


@cache
def data(rows: int = 100_000, features: int = 20) -> tuple[Any, Any]:
    return make_classification(rows, features, n_informative=features * 3 // 5, random_state=0)


def fitted(model: Any, X: Any, y: Any) -> Any:
    return model.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])


@cache
def booster(trees: int = 300, features: int = 20, depth: int = 6) -> Any:
    return fitted(XGBClassifier(n_estimators=trees, max_depth=depth), *data(features=features))


def probe(model: Any, n_jobs: int = 1, **options: Any) -> Callable[[Any], Any]:
    """The whole call: reading the model, the schema, the self-check and the table."""
    options = {"engine": "exact", "n_jobs": n_jobs} | options
    return lambda X: paribus.probe(model, X, **options).to_frame()


def grid(predict: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """20 points for each row and feature, asked in batches of 40,000 rows that are copied once."""

    def ranges(X: Any) -> Any:
        span = np.subtract(*np.percentile(X, [99, 1], axis=0))
        found = np.empty(X.shape)
        for first in range(0, len(X), 2_000):
            rows = X[first : first + 2_000]
            moved, shifts = rows.repeat(20, axis=0), np.tile(np.linspace(-0.1, 0.1, 20), len(rows))
            for feature in range(X.shape[1]):
                own = moved[:, feature].copy()
                moved[:, feature] += shifts * span[feature]
                outputs = predict(moved).reshape(len(rows), 20)
                found[first : first + 2_000, feature] = np.ptp(outputs, axis=1)
                moved[:, feature] = own
        return found

    return ranges


def ice(model: Any) -> Callable[[Any], Any]:
    """scikit-learn's individual conditional expectation, with 20 points for every feature."""
    return lambda X: [
        partial_dependence(model, X, [feature], kind="individual", grid_resolution=20)
        for feature in range(X.shape[1])
    ]
