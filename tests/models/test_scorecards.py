import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from slow import assert_exact, moved

import paribus
from paribus.models.registry import adapt

optbinning = pytest.importorskip("optbinning")
COLUMNS = ["Seniority", "Home", "Age", "Income", "Amount"]
PDO = {"pdo": 20, "odds": 3, "scorecard_points": 600}


def fitted(X, y, estimator, process=None, **settings):
    process = optbinning.BinningProcess(
        list(X), categorical_variables=["Home"], max_n_prebins=8, **process or {}
    )
    card = optbinning.Scorecard(process, estimator, **settings)
    return card.fit(X, y, metric_special="empirical", metric_missing="empirical", show_digits=0)


@pytest.fixture(scope="module")
def X(credit):
    return credit[0][COLUMNS]


@pytest.fixture(scope="module")
def card(X, credit):
    trends = {"Amount": {"monotonic_trend": "ascending"}, "Age": {"monotonic_trend": "valley"}}
    scaling = {"scaling_method": "pdo_odds", "scaling_method_params": PDO, "rounding": True}
    bad = (credit[1] == "bad").astype(int)
    return fitted(X, bad, LogisticRegression(), {"binning_fit_params": trends}, **scaling)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scale", "method"),
    [(None, "predict_proba"), ("raw", "decision_function"), ("points", "score")],
)
def test_each_scale_is_exact(card, X, scale, method):
    assert_exact(card, getattr(card, method), X, rows=3, scale=scale)


def test_the_method_score_is_exact(card, X):
    assert assert_exact(card.score, card.score, X, rows=3).output == "score in points"


def test_points_belong_to_neither_class(card, X):
    found = paribus.probe(card, X[:3], schema=X, scale="points", output=0, features=["Income"])
    np.testing.assert_array_equal(found.to_frame()["prediction"], card.score(X[:3]))


def test_recourse_on_points_agrees_with_a_sweep(card, X):
    rows = X[card.score(X) < 600].dropna()[:25]
    found = paribus.recourse(
        card, rows, want=paribus.Above(600), scale="points", features=["Amount"], schema=X
    ).to_frame()
    grid = np.arange(X["Amount"].min(), X["Amount"].max() + 1)
    points = card.score(moved(rows, np.arange(25).repeat(len(grid)), "Amount", np.tile(grid, 25)))
    distance = np.abs(grid - rows[["Amount"]].to_numpy())
    nearest = np.where(points.reshape(25, -1) >= 600, distance, np.inf).min(axis=1)
    change = (found["new_value"] - found["value"]).astype(float).abs().fillna(np.inf)
    assert set(found["guarantee"]) == {"exact"} and np.isfinite(nearest).any()
    np.testing.assert_array_equal(change, nearest)


@pytest.mark.parametrize("points", [False, True])
def test_declared_trends_are_of_the_event_rate(card, X, points):
    model = card.score if points else card
    rules = paribus.Rule.declared(model)
    expected = {rule.feature: rule.expect for rule in rules}
    assert expected["Amount"] == ("never-increases" if points else "never-decreases")
    assert expected["Seniority"] == ("never-decreases" if points else "never-increases")
    assert not {"Age", "Home"} & set(expected)
    report = paribus.check(model, X[:50], rules, schema=X, scale="points").to_frame()
    assert set(report["status"]) == {"passed"}


def test_special_codes_of_a_continuous_target(X, credit):
    pytest.importorskip("optbinning", minversion="0.21.1", reason="it can't fit this scorecard")
    X = X.assign(Income=X["Income"].mask(X.index % 9 == 0, -9).mask(X.index % 11 == 0, -8))
    process = {"special_codes": {"refused": -9, "unknown": [-8, -7]}}
    card = fitted(X, credit[0]["Price"] + 0.5, Ridge(), process, intercept_based=True)
    assert adapt(card).special[3] == (-9, -8, -7)
    rows = moved(X, np.zeros(6, int), "Income", [-9, -8.5, -8, -7, np.nan, 100])
    rows["Home"] = ["rent", "a tent", None, "owner", "rent", "other"]
    for scale, own in (("value", card.predict), ("points", card.score)):
        read = adapt(card).read(rows).scores(rows.copy, scale)
        np.testing.assert_allclose(read[:, 0], own(rows))


def test_an_unknown_estimator_is_sampled_but_its_points_are_exact(X, credit):
    class Own(LogisticRegression):
        pass

    card = fitted(X, (credit[1] == "bad").astype(int), Own())
    X = X.assign(Income=X["Income"] + 0.5)  # Whole numbers could all be asked for.
    with pytest.raises(paribus.NotExactError, match="Own, is not a linear model"):
        paribus.probe(card, X[:2], schema=X, engine="exact")
    paribus.probe(card.score, X[:2], schema=X, engine="exact")


@pytest.mark.slow
def test_on_the_command_line(card, X, cli, tmp_path):
    joblib.dump(card, "card.pkl")
    X[:200].to_csv("rows.csv", index=False)
    rule = 'feature = "Amount"\nexpect = "never-increases"\nscale = "points"'
    (tmp_path / "rules.toml").write_text(f"version = 1\n[[rule]]\n{rule}")
    assert cli("check card.pkl rows.csv --trust-model --rules rules.toml --declared").status == 0
    assert cli("probe card.pkl rows.csv --trust-model --scale points --save found.csv").status == 0
    found = pd.read_csv("found.csv")
    assert set(found["guarantee"]) == {"exact"}
    np.testing.assert_array_equal(found["prediction"], card.score(X[:200])[found["row"]])
