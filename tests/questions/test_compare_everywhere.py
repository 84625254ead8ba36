"""`compare` over all inputs, against a list of every input and the models' own `predict`."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from made import to_onnx
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

from paribus import Feature, Schema, compare

SCHEMA = Schema(
    [
        Feature("a", "integer", 0, 9, 9),
        Feature("b", "integer", 1, 6, 5),
        Feature("c", "integer", 0, 3, 3, special=(99,)),
        Feature("ratio", "continuous", derived="a / b"),
        Feature("home", "categorical", levels=("own", "rent", "kin"), columns=("own", "rent")),
    ]
)
MAKERS = {
    "lightgbm": lambda: LGBMClassifier(
        n_estimators=6, num_leaves=5, min_child_samples=3, learning_rate=0.5, verbose=-1, n_jobs=1
    ),
    "xgboost": lambda: XGBClassifier(n_estimators=5, max_depth=3, n_jobs=1),
    "forest": lambda: RandomForestClassifier(3, max_depth=3, random_state=0),
    "linear": lambda: make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()),
}


def every_input():
    values = range(10), range(1, 7), [0, 1, 2, 3, 99, np.nan], ["own", "rent", "kin"]
    rows = pd.DataFrame(itertools.product(*values), columns=["a", "b", "c", "home"])
    flags = {level: 1 * (rows["home"] == level) for level in ("own", "rent")}
    return rows.assign(ratio=rows["a"] / rows["b"], **flags)


EVERY = every_input()


def fitted(kind, rng):
    rows = EVERY.drop(columns="home").iloc[rng.choice(len(EVERY), 150)]
    rows = rows[rng.permutation(rows.columns)[: rng.integers(3, 7)]]
    score = rows.rank().fillna(0).to_numpy() @ rng.normal(size=rows.shape[1])
    score += rng.normal(size=len(rows)) * score.std() / 2
    model = MAKERS[kind]().fit(rows, 1 * (score > np.median(score)))
    return model, lambda X: model.predict_proba(X[rows.columns])[:, 1].astype(np.float64)


def meets(conditions, rows):
    """The rows that a reader of the conditions would pick."""
    chosen = np.ones(len(rows), bool)
    for part in conditions.split("; ") if conditions != "any input" else ():
        name, words = part.split(" is ")
        column, any_of = rows[name], np.zeros(len(rows), bool)
        for each in re.split(", | or ", words):
            numbers = list(map(float, re.findall(r"-?\d[\d.e+-]*", each)))
            if each == "missing":
                any_of |= column.isna()
            elif each[0] == "'":
                any_of |= column == each.strip("'")
            elif each[0].isdigit():
                any_of |= column == numbers[0]
            else:
                low = numbers[0] if "least" in each or "from" in each else -np.inf
                high = numbers[-1] if "most" in each or "from" in each else np.inf
                any_of |= column.between(low, high) & ((column != 99) | ("amount" not in each))
        chosen &= any_of
    return chosen


def check_against_every_input(kinds, seed):
    rng = np.random.default_rng(seed)
    (old, ask_old), (new, ask_new) = (fitted(kind, rng) for kind in kinds)
    X = EVERY.iloc[np.append(rng.choice(len(EVERY), 40), 15)]
    result = compare(old, new, X.drop(columns="home"), schema=SCHEMA, cutoff=0.5, scope="all")
    before, after = ask_old(EVERY), ask_new(EVERY)
    truth, witness = np.abs(after - before).max(), result.witness()
    assert result.worst - 1e-6 <= truth <= result.bound < np.inf, result.notes
    assert np.abs(ask_new(witness) - ask_old(witness)).item() == pytest.approx(result.worst)
    assert len(witness.merge(EVERY, on=list(witness)))
    if "linear" not in kinds:
        assert (result.worst, result.bound) == pytest.approx((truth, truth), abs=1e-4)
    swap = np.array(["out", "", "in"])[1 + (after >= 0.5) - (before >= 0.5)]
    for region in result.regions().itertuples():
        assert set(swap[meets(region.conditions, EVERY)]) == {region.swap}, region
        assert meets(region.conditions, X).sum() == region.rows, region
    return result


@pytest.mark.quick("kinds0")
@pytest.mark.parametrize(
    "kinds", [("lightgbm", "xgboost"), ("forest", "lightgbm"), ("linear", "xgboost")]
)
def test_against_every_input(kinds):
    assert len(check_against_every_input(kinds, 1).regions())


@pytest.mark.slow
@settings(max_examples=60)
@given(st.tuples(*[st.sampled_from(list(MAKERS))] * 2), st.integers(0, 10_000))
def test_any_two_models_against_every_input(kinds, seed):
    check_against_every_input(kinds, seed)


def test_a_difference_between_the_rows_is_found():
    X = pd.DataFrame({"a": np.r_[0:50, 60:110] * 1.5, "b": np.arange(100) % 7})
    old = DecisionTreeRegressor().fit(X, X["a"] > 80)
    more = pd.concat([X, pd.DataFrame({"a": [82.0], "b": [0]})])
    result = compare(old, DecisionTreeRegressor().fit(more, more["a"] > 80), X, scope="all")
    assert not result.to_frame()["change"].any()
    assert (result.worst, result.equivalent) == (1, False)
    assert "with 1 feature changed" in repr(result)


def test_missing_values_count_where_the_reference_data_has_them():
    X = pd.DataFrame({"a": np.r_[np.arange(100.0), [np.nan] * 9]})
    old, new = (DecisionTreeRegressor().fit(X, X["a"].fillna(fill) > 50) for fill in (0, 99))
    whole = compare(old, new, X.dropna(), scope="all")
    assert whole.equivalent
    assert any("missing value in any column are not covered" in note for note in whole.notes)
    assert compare(old, new, X.dropna(), scope="all", schema=X).witness()["a"].isna().all()


def test_a_search_that_is_stopped_gives_both_ends(credit):
    X, y = credit
    old, new = (
        LGBMClassifier(n_estimators=40, verbose=-1, n_jobs=1).fit(X[at::2], y[at::2])
        for at in (0, 1)
    )
    result = compare(old, new, X.head(200), schema=X, scope="all", time_limit=1e-6, tolerance=0.99)
    assert 0 < result.worst < result.bound < 1.001
    assert not result.equivalent
    assert any("time limit" in note for note in result.notes)


def exported(model, X):
    return to_onnx(model, X[:1].to_numpy(np.float32), options={"zipmap": False})


def onnx_answer(export, rows):
    import onnxruntime

    session = onnxruntime.InferenceSession(export.SerializeToString())
    feed = {session.get_inputs()[0].name: rows.to_numpy(np.float32)}
    return float(session.run(None, feed)[1][0][1])


@pytest.fixture(scope="module")
def numbers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    return X, 1 * (X.sum(axis=1) + rng.normal(size=300) > 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(n_estimators=100, random_state=0),
        RandomForestClassifier(30, max_depth=5, random_state=0),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
)
def test_an_export_of_scikit_learn_is_equivalent(numbers, model):
    X, y = numbers
    result = compare(model.fit(X, y), exported(model, X), X, scope="all")
    assert result.equivalent, repr(result)
    assert not compare(model, exported(model, X), X, scope="all", tolerance=0).equivalent


@pytest.mark.slow
def test_an_export_of_xgboost_is_equivalent(numbers):
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    X, y = numbers
    model = XGBClassifier(n_estimators=300, max_depth=6, n_jobs=1).fit(X.to_numpy(), y)
    export = onnxmltools.convert_xgboost(model, initial_types=[("X", FloatTensorType([None, 3]))])
    result = compare(model, export, X.to_numpy(), scope="all")
    assert result.equivalent, repr(result)


@pytest.mark.slow
def test_rounded_thresholds_part_an_export_of_lightgbm(numbers):
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    X, y = numbers
    model = LGBMClassifier(n_estimators=20, num_leaves=6, verbose=-1, n_jobs=1).fit(X, y)
    types = [("X", FloatTensorType([None, 3]))]
    export = onnxmltools.convert_lightgbm(model, initial_types=types, zipmap=False)
    result = compare(model, export, X, scope="all")
    witness = result.witness()
    gap = abs(model.predict_proba(witness)[0, 1] - onnx_answer(export, witness))
    assert result.to_frame()["change"].abs().max() < 1e-6
    assert 0.01 < gap == pytest.approx(result.worst) == pytest.approx(result.bound, abs=1e-4)


@pytest.mark.slow
def test_each_model_is_compared_at_its_own_threshold():
    X = pd.DataFrame({"a": np.arange(100.0), "b": np.arange(100) % 7})
    score = RandomForestClassifier(20, max_depth=2, random_state=0).fit(X, X["a"] + 9 * X["b"] > 70)
    old, same, new = (
        FixedThresholdClassifier(score, threshold=t).fit(X, X["a"] + 9 * X["b"] > 70)
        for t in (0.5, 0.5 + 1e-9, 0.3)
    )
    changes = old.predict(X) != new.predict(X)
    assert compare(old, same, X, scope="all").equivalent
    assert f"changes for {changes.sum()} of 100 rows" in " ".join(str(compare(old, new, X)).split())
    for rows in (X, X[~changes]):
        result = compare(old, new, rows, scope="all", schema=X)
        assert (result.equivalent, result.worst) == (False, 0)
        assert old.predict(result.witness()) != new.predict(result.witness())
