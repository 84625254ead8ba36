import copy

import joblib
import numpy as np
import pandas as pd
import pytest
from slow import assert_exact, moved

import paribus
from paribus.models.registry import adapt

glassbox = pytest.importorskip("interpret.glassbox")
QUICK = {"outer_bags": 1, "max_rounds": 10, "learning_rate": 0.2, "n_jobs": 1}


@pytest.fixture(scope="module")
def X(credit):
    return credit[0][["Seniority", "Home", "Job", "Income", "Amount"]]


@pytest.fixture(scope="module")
def machine(X, credit):
    terms = [(3, 4), (1, 3), (1, 2), (0, 1, 4)]
    return glassbox.ExplainableBoostingClassifier(interactions=terms, **QUICK).fit(X, credit[1])


def test_pairs_and_triples_are_exact(machine, X):
    assert_exact(machine, machine.predict_proba, X, rows=3)
    assert adapt(machine).read(X).structure.depth() <= 18


def test_missing_values_and_unseen_levels(machine, X):
    machine = copy.deepcopy(machine)
    machine.term_scores_[1][-1] = 3.0
    rows = X[:3].assign(Home=["a tent", None, "rent"], Income=[np.nan, 5.0, np.nan])
    read = adapt(machine).read(rows).scores(rows.copy, "raw")
    np.testing.assert_allclose(read[:, 0], machine.decision_function(rows))


def test_recourse_and_check_agree_with_a_sweep(machine, X):
    rows = X[machine.predict(X) == "bad"].dropna()[:12]
    grid = np.arange(X["Amount"].min(), X["Amount"].max() + 1)
    swept = moved(rows, np.arange(12).repeat(len(grid)), "Amount", np.tile(grid, 12))
    good = machine.predict_proba(swept)[:, 1].reshape(12, -1)
    found = paribus.recourse(machine, rows, want="good", features=["Amount"], schema=X).to_frame()
    nearest = np.where(good > 0.5, np.abs(grid - rows[["Amount"]].to_numpy()), np.inf).min(axis=1)
    change = (found["new_value"] - found["value"]).astype(float).abs().fillna(np.inf)
    np.testing.assert_array_equal(change, nearest)
    rise = (good - np.minimum.accumulate(good, axis=1)).max(axis=1)
    rule = paribus.Rule("Amount", "never-increases", tolerance=float(np.median(rise)))
    report = paribus.check(machine, rows, rule, schema=X).to_frame()
    assert (report["violations"][0], report["guarantee"][0]) == (6, "exact")


def test_levels_that_are_numbers_or_booleans(X):
    X = X.assign(Home=X["Home"].cat.codes * 1.0, Job=X["Job"] == "fixed")[:500]
    types = ["continuous", "nominal", "nominal", "continuous", "continuous"]
    model = glassbox.ExplainableBoostingRegressor(
        feature_types=types, objective="poisson_deviance", interactions=2, **QUICK
    ).fit(X, X["Amount"] / 500 + X["Job"])
    assert_exact(model, model.predict, X, rows=2)


def test_declared_constraints(X, credit):
    signs = [1, 0, 0, 0, -1]
    model = glassbox.ExplainableBoostingClassifier(
        monotone_constraints=signs, interactions=0, **QUICK
    ).fit(X, credit[1])
    report = paribus.check(model, X[:100], paribus.Rule.declared(model)).to_frame()
    assert report["rule"].tolist() == ["Seniority: never-decreases", "Amount: never-increases"]
    assert set(report["status"]) == {"passed"}


def test_an_unknown_part_is_refused(machine, X):
    machine = copy.copy(machine)
    machine.offsets_ = 1
    X = X.assign(Income=X["Income"] + 0.5)  # Whole numbers could all be asked for.
    with pytest.raises(paribus.NotExactError, match="offsets_"):
        paribus.probe(machine, X[:2], schema=X, engine="exact")


def test_on_the_command_line(machine, X, cli):
    joblib.dump(machine, "machine.pkl")
    X[:120].to_csv("rows.csv", index=False)
    assert cli("probe machine.pkl rows.csv --trust-model --save found.csv").status == 0
    assert set(pd.read_csv("found.csv")["guarantee"]) == {"exact"}
