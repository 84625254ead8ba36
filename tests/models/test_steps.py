"""Arithmetic, linear and binning steps, against a dense sweep of the pipeline's own answers."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from made import table, target
from sklearn.cluster import FeatureAgglomeration
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, FactorAnalysis, FastICA, IncrementalPCA, TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.random_projection import SparseRandomProjection
from sklearn.tree import DecisionTreeRegressor
from slow import assert_exact

import paribus
from paribus.data.expression import Expression
from paribus.ir.parsed import FORCED, Dependence
from paribus.models.registry import adapt


def tree():
    return DecisionTreeRegressor(max_depth=5, random_state=0)


def numbers(missing=False):
    X, y = table(missing=missing, levels=False)
    return X.astype({"rate": float}), y


def in_place(frame):
    frame = frame.copy()
    frame["ratio"] = frame.age / frame["rate"]
    return frame.drop(columns="age")


def ratio(X):
    return np.c_[X[:, 0], X[:, [1]] / X[:, [2]]]


ARITHMETIC = [
    in_place,
    lambda X: X.assign(r=lambda d: np.log1p(d.age * d.rate).round(2).clip(upper=5)),
    lambda X: pd.concat([X, X["size"].fillna(0).div(X.rate).rename("r")], axis=1),
    lambda X: pd.DataFrame(
        {"a": X.iloc[:, 0], "r": X.loc[:, "age"] ** 2 - X[["size", "rate"]].sum(axis=1)}
    ),
    lambda X: ratio(X.to_numpy()),
    lambda X: np.column_stack([X.age, 1 / np.asarray(X, dtype=np.float32)[:, 2] + 0.1]),
]


@pytest.mark.parametrize("function", ARITHMETIC)
def test_the_formulas_give_what_the_function_does(function):
    X, y = numbers(missing=True)
    model = make_pipeline(FunctionTransformer(function), tree()).fit(X, y)
    parsed = cloudpickle.loads(cloudpickle.dumps(adapt(model).read(X[:2])))
    assert parsed.derived, parsed.inputs
    for number, formula in parsed.derived.items():
        [at] = parsed.inputs_of(number)
        values = formula(lambda column: X.iloc[:, column].to_numpy(float))
        np.testing.assert_array_equal(values, np.asarray(function(X))[:, at])
    assert model[0].func is function


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda X: X - X.mean(), "mean"),
        (lambda X: X / len(X), "number of rows"),
        (lambda X: X.assign(r=X.age > 30), "greater"),
        (lambda X: X.assign(r=X.age // 7), "floor_divide"),
        (lambda X: X.assign(r=X.rate.astype(int)), "cast"),
        (lambda X: X + np.random.default_rng().random(), "does not give"),
    ],
)
def test_anything_else_is_named(function, cause):
    X, y = numbers()
    model = make_pipeline(FunctionTransformer(function), tree()).fit(X, y)
    for each in adapt(model).read(X[:2]).inputs:
        assert each.shape == Dependence.UNKNOWN
        assert cause in each.reason


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_forced_values_reach_the_later_steps_of_a_branch(dtype):
    if dtype is np.float32:
        pytest.importorskip("sklearn", minversion="1.8", reason="its scaler rounds otherwise")
    X, y = numbers(missing=True)
    X = X.astype(dtype)
    steps = SimpleImputer(), StandardScaler(), FunctionTransformer(ratio), StandardScaler()
    columns = make_column_transformer((make_pipeline(*steps), list(X)))
    model = make_pipeline(columns, tree()).fit(X, y)
    parsed, scaler = adapt(model).read(X[:2]), model[0].transformers_[0][1][-1]
    token = FORCED.set({-2: scaler.mean_[1] + scaler.scale_[1] * np.arange(2)})
    try:
        np.testing.assert_allclose(parsed.encode(X[:2])[:, 1], [0, 1], atol=1e-6)
    finally:
        FORCED.reset(token)


@pytest.mark.slow
def test_a_ratio_on_the_credit_data():
    X, y = paribus.credit_data()
    X = X[["Amount", "Price", "Age", "Home"]]
    derive = FunctionTransformer(lambda X: X.assign(ratio=X.Amount / X.Price))
    columns = make_column_transformer((OneHotEncoder(), ["Home"]), remainder=StandardScaler())
    model = make_pipeline(derive, columns, tree()).fit(X, y == "good")
    assert set(adapt(model).levels(True)) == {3}
    parsed = adapt(model).read(X[:2])
    assert parsed.derived == {-2: Expression.of("/", *map(Expression.column, (0, 1)))}
    assert_exact(model, model.predict, X, rows=3)


@pytest.mark.parametrize(
    "step",
    [
        *(PCA(2, whiten=True), IncrementalPCA(2), TruncatedSVD(2), FactorAnalysis(1)),
        *(FastICA(2, random_state=0), SparseRandomProjection(2), FeatureAgglomeration(2)),
    ],
)
def test_linear_steps(step):
    X, y = numbers(missing=True)
    model = make_pipeline(SimpleImputer(), StandardScaler(), step, Ridge()).fit(X, y)
    assert_exact(model, model.predict, X, rows=3, steps=False)


def test_an_encoder_does_not_spoil_the_other_branches_of_a_union():
    X, y = table(missing=False)
    union = make_union(
        make_column_transformer((OneHotEncoder(), ["home"])),
        make_column_transformer((StandardScaler(), ["size"])),
    )
    model = make_pipeline(union, tree()).fit(X, y)
    assert_exact(model, model.predict, X, rows=3, features=["size", "home"])


def test_binning():
    optbinning = pytest.importorskip("optbinning")
    X, y = table()
    X.loc[::9, "age"] = 40
    bins = optbinning.BinningProcess(
        list(X),
        categorical_variables=["home"],
        special_codes=[40],
        binning_fit_params={"rate": {"monotonic_trend": "descending"}},
    )
    model = make_pipeline(bins, LogisticRegression()).fit(X, target(y, "binary"))
    adapter = adapt(model)
    assert adapter.monotone == {2: -1}
    assert adapter.special[1] == (40,)
    assert {"own", "rent"} < set(adapter.levels(True)[3])
    assert_exact(model, model.predict_proba, X, rows=3, features=["size", "rate", "home"])
