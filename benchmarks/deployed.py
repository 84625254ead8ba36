"""What calibration and derived columns cost."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from xgboost import XGBClassifier

import paribus
from benchmarks import lender as set_up
from benchmarks.setting import TRAINING_ROWS, booster, data, fitted, probe
from benchmarks.timing import Peer, compare, in_turns, met, seconds, table

_FORMULAS = {"ratio": "f0 / f1", "product": "f2 * f3", "gap": "log1p(f4) - f5"}


def lender() -> None:
    X, lines = set_up.applicants()[0], []
    cases = {
        "Its booster alone, with no schema": (set_up.booster(), None),
        "As deployed, with no schema": (set_up.model(), None),
        "As deployed, with a careful schema": (set_up.model(), set_up.careful_schema()),
    }
    for name, (model, schema) in cases.items():
        ours = partial(probe(model, schema=schema), X)
        ours()  # Compilation is not timed.
        once, own = in_turns([partial(model.predict_proba, X), ours])
        lines.append((name, f"{own:.2f}", f"{own / once:.1f}", met("12", own <= 12 * once)))
    header = "Model", "Seconds", "Predictions", "Target"
    table("`probe` on the lender's 2,000 applicants", header, lines)


def calibrated() -> None:
    X, y = data()
    rows, unseen = X[-20_000:], (X[TRAINING_ROWS:][:5_000], y[TRAINING_ROWS:][:5_000])

    def timed(model: Any) -> float:
        probe(model)(rows[:200])
        return seconds(partial(probe(model), rows)) / len(rows)

    bare = timed(booster())
    lines = [("none", 1, f"{bare * 1e6:.1f}", "1.00", "")]
    for method in ("sigmoid", "isotonic"):
        one = CalibratedClassifierCV(FrozenEstimator(booster()), method=method).fit(*unseen)
        folds = fitted(CalibratedClassifierCV(booster(), method=method, cv=3), X, y)
        for model in (one, folds):
            members, taken = len(model.calibrated_classifiers_), timed(model)
            ratio = taken / bare / members
            most = 1.5 if method == "sigmoid" else 2
            figures = f"{taken * 1e6:.1f}", f"{ratio:.2f}", met(str(most), ratio <= most)
            lines.append((method, members, *figures))
    header = "Calibration", "Members", "µs per row", "Times the bare booster, per member", "Target"
    table("XGBoost, 300 trees of depth 6, calibrated, on 20,000 rows", header, lines)


def _with_derived(inputs: Any) -> Any:
    f = inputs.T
    return np.column_stack([inputs, f[0] / f[1], f[2] * f[3], np.log1p(f[4]) - f[5]])


def derived() -> None:
    inputs, y = data(20_000)
    names = [*(f"f{at}" for at in range(20)), *_FORMULAS]
    X = pd.DataFrame(_with_derived(inputs - inputs.min(axis=0) + 1), columns=names)
    model = fitted(XGBClassifier(n_estimators=300, max_depth=6), X, y)
    schema = paribus.Schema(
        paribus.Feature(name, "continuous", derived=_FORMULAS[name])
        if name in _FORMULAS
        else paribus.Schema.infer(X[[name]])[name]
        for name in names
    )

    def grid(rows: Any) -> Any:
        found = np.empty((len(rows), 20))
        for first in range(0, len(rows), 2_000):
            moved = rows.to_numpy()[first : first + 2_000, :20].repeat(20, axis=0)
            shifts = np.tile(np.linspace(-0.1, 0.1, 20), len(moved) // 20)
            for at in range(20):
                own, feature = moved[:, at].copy(), schema[names[at]]
                moved[:, at] = np.clip(own + shifts * feature.span, feature.low, feature.high)
                outputs = model.predict_proba(_with_derived(moved))[:, 1]
                found[first : first + 2_000, at] = np.ptp(outputs.reshape(-1, 20), axis=1)
                moved[:, at] = own
        return found

    title = "XGBoost, with three columns that are derived from six of the 20"
    compare(title, X, probe(model, schema=schema), [Peer("20-point grid", grid, 2_000, 10)])
