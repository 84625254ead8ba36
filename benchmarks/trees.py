"""Exact answers for tree ensembles."""

import contextlib
import io
from typing import Any

import pandas as pd
import shap
from sklearn.ensemble import RandomForestClassifier
from woodelf import WoodelfExplainer

from benchmarks.setting import booster, data, fitted, grid, ice, probe
from benchmarks.timing import Peer, compare


def _woodelf(model: Any, X: Any) -> Any:
    with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
        return WoodelfExplainer(model).shap_values(pd.DataFrame(X).add_prefix("f"))


def boosting() -> None:
    model, X = booster(), data()[0]

    def raw(rows: Any) -> Any:
        return model.predict(rows, output_margin=True)

    def probability(rows: Any) -> Any:
        return model.predict_proba(rows)[:, 1]

    peers = [
        Peer("`predict`", raw, None, 1 / 3.5),
        Peer("20-point grid", grid(raw), 6_000, 150),
        Peer("shap's `TreeExplainer`", lambda X: shap.TreeExplainer(model)(X), 5_000, 130),
        Peer("woodelf", lambda X: _woodelf(model, X), None, 14),
    ]
    compare("XGBoost, 300 trees of depth 6, raw scale", X, probe(model, scale="raw"), peers)
    peers = [
        Peer("`predict_proba`", probability),
        Peer("20-point grid", grid(probability), 6_000, 150),
        Peer("scikit-learn's ICE", ice(model), 6_000),
    ]
    compare("The same, as probabilities", X, probe(model), peers)
    X, y = data(20_000)
    model = fitted(type(model)(**model.get_params()), X, y)
    peers = [Peer("20-point grid", grid(probability), 6_000)]
    compare("The same, on a table of 20,000 rows", X, probe(model), peers)


def forest() -> None:
    X, y = data(20_000)
    model = fitted(RandomForestClassifier(100, random_state=0), X, y)
    peers = [
        Peer("`predict_proba`", model.predict_proba),
        Peer("20-point grid", grid(lambda rows: model.predict_proba(rows)[:, 1]), 6_000, 30),
        Peer("scikit-learn's ICE", ice(model), 4_000),
        Peer("shap's `TreeExplainer`", lambda X: shap.TreeExplainer(model)(X), 100),
    ]
    compare("Random forest, 100 full trees", X, probe(model), peers)
