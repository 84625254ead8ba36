"""How much of a sampled `probe` is spent inside the model."""

import time
from typing import Any

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import paribus
from benchmarks.timing import met, table


def credit_pipeline(last: Any) -> Any:
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=levels
    )
    return make_pipeline(columns, last)


def black_box() -> None:
    X, y = paribus.credit_data()
    pipeline = credit_pipeline(HistGradientBoostingClassifier(random_state=0)).fit(X, y)
    X, calls = X.sample(20_000, replace=True, random_state=0), []

    def model(rows: Any) -> Any:
        start = time.perf_counter()
        outputs = pipeline.predict_proba(rows)[:, 0]
        calls.append((len(rows), time.perf_counter() - start))
        return outputs

    paribus.probe(model, X[:200])
    calls.clear()
    start = time.perf_counter()
    paribus.probe(model, X, n_jobs=1).to_frame()
    whole, (sizes, times) = time.perf_counter() - start, np.array(calls).T
    share = times.sum() / whole
    line = f"{whole:.1f}", len(calls), f"{sizes.mean():,.0f}", f"{share:.0%}"
    table(
        "A pipeline hidden in a function, on 20,000 rows of a mixed frame",
        ("Seconds", "Calls", "Rows per call", "Inside the model", "Target"),
        [(*line, met("90%", share >= 0.9))],
    )
