"""A lender's three models on the loan data, against their own answers at every whole amount."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import paribus

NUMBERS = ["Seniority", "Income", "Amount", "Price", "ratio"]


def with_ratio(X):
    return X.assign(ratio=X["Amount"] / X["Price"])


def thresholded(method):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS), (OneHotEncoder(), ["Records"])
    )
    booster = make_pipeline(columns, LGBMClassifier(n_estimators=25, verbose=-1, n_jobs=1))
    return TunedThresholdClassifierCV(CalibratedClassifierCV(booster, method=method, cv=3), cv=2)


def scorecard():
    optbinning = pytest.importorskip("optbinning")
    process = optbinning.BinningProcess([*NUMBERS, "Records"], categorical_variables=["Records"])
    return optbinning.Scorecard(process, LogisticRegression())


def boosting_machine():
    return pytest.importorskip("interpret.glassbox").ExplainableBoostingClassifier(
        interactions=[("Amount", "ratio")],
        outer_bags=1,
        max_rounds=40,
        learning_rate=0.2,
        max_bins=32,
        n_jobs=1,
    )


MODELS = {
    "sigmoid": lambda: thresholded("sigmoid"),
    "isotonic": lambda: thresholded("isotonic"),
    "scorecard": scorecard,
    "boosting machine": boosting_machine,
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
def test_every_verb_agrees_with_a_sweep(name, credit):
    X, bad = with_ratio(credit[0])[[*NUMBERS, "Records"]], (credit[1] == "bad").astype(int)
    model = MODELS[name]().fit(X, bad)
    schema = paribus.Schema.infer(X).edit("ratio", derived="Amount / Price")
    rows = X.iloc[np.argsort(model.predict_proba(X)[:, 1])[-1::-200][:12]]
    amounts = np.arange(X["Amount"].min(), X["Amount"].max() + 1)
    swept = rows.loc[rows.index.repeat(len(amounts))].assign(Amount=np.tile(amounts, len(rows)))
    risk = model.predict_proba(with_ratio(swept))[:, 1].reshape(len(rows), -1)
    approved = model.predict(with_ratio(swept)).reshape(len(rows), -1) == 0
    asked = {"features": "Amount", "schema": schema, "engine": "exact"}

    found = paribus.probe(model, rows, radius=10, **asked).to_frame()
    falls = (np.maximum.accumulate(risk, axis=1) - risk).max(axis=1)
    np.testing.assert_allclose(
        found[["lowest", "highest", "fall"]].T, [risk.min(1), risk.max(1), falls], atol=1e-9
    )

    advice = paribus.recourse(model, rows, want=0, **asked).to_frame()
    distance = np.where(approved, np.abs(amounts - rows[["Amount"]].to_numpy()), np.inf).min(1)
    status = np.select([distance == 0, distance < np.inf], ["already", "found"], "impossible")
    assert advice["status"].tolist() == status.tolist()
    assert "found" in status
    moved = np.abs(advice["new_value"] - advice["value"])
    np.testing.assert_array_equal(moved[status == "found"], distance[status == "found"])

    rule = paribus.Rule("Amount", "never-decreases")
    report = paribus.check(model, rows, rule, schema=schema, engine="exact").to_frame()
    assert report["violations"][0] == (falls > 1e-12).sum()
    assert {*found["guarantee"], *advice["guarantee"], *report["guarantee"]} == {"exact"}
