"""A reader assumes nothing that it has not read, and the self-check looks where answers rest."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from lightgbm import Booster, LGBMRegressor
from made import table
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    QuantileTransformer,
    StandardScaler,
)
from sklearn.tree import DecisionTreeRegressor
from slow import assert_exact

import paribus
from paribus import Rule, check, probe
from paribus.ir.adapter import Adapter
from paribus.models import registry
from paribus.models import xgboost as xgboost_reader
from paribus.models.sklearn import settings

LINE = np.linspace(-1, 4, 501)[:, None]


def reason(model, X, **options):
    with pytest.raises(paribus.NotExactError) as refusal:
        probe(model, X, engine="exact", **options)
    return str(refusal.value)


@pytest.mark.parametrize("function", [np.log, np.sqrt, np.log1p])
@pytest.mark.parametrize("last", [DecisionTreeRegressor, LinearRegression])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_transform_that_leaves_its_domain_is_not_monotone(function, last):
    steps = make_pipeline(FunctionTransformer(function), SimpleImputer())
    rows = LINE - 0.505
    model = make_pipeline(make_column_transformer((steps, [0])), last()).fit(rows, rows[:, 0] ** 2)
    assert "not defined" in reason(model, rows[-1:], schema=rows, radius=2)
    assert probe(model, rows[-1:], schema=rows, radius=0.1, engine="exact")


def test_quantiles_of_a_sparse_matrix_are_not_monotone():
    rows = sparse.csr_matrix(np.maximum(LINE, 0))
    step = QuantileTransformer(
        n_quantiles=9, output_distribution="normal", ignore_implicit_zeros=True
    )
    model = make_pipeline(step, LinearRegression()).fit(rows, LINE[:, 0])
    assert "skips the zeros" in reason(model, rows)


def test_a_branch_that_works_in_place_changes_the_next_one():
    union = make_union(Binarizer(copy=False), StandardScaler())
    model = make_pipeline(union, LinearRegression()).fit(LINE.copy(), LINE[:, 0])
    assert "FeatureUnion" in reason(model, LINE)


def test_bins_that_a_model_takes_as_a_category():
    binned = KBinsDiscretizer(8, encode="ordinal", strategy="uniform")
    last = HistGradientBoostingRegressor(max_iter=3, categorical_features=[0], min_samples_leaf=2)
    model = make_pipeline(binned, last).fit(LINE, np.sin(4 * LINE[:, 0]))
    assert_exact(model, model.predict, LINE[::7], radius=1)


def test_what_a_reader_does_not_know_is_sampled(monkeypatch):
    X, y = table(missing=False, levels=False)
    booster = LGBMRegressor(n_estimators=2, verbose=-1).fit(X, y).booster_
    adapter = registry.adapt(Booster(model_str=booster.model_to_string()))
    adapter.text = adapter.text.replace("\nshrinkage=", "\nleaf_scale=2\nshrinkage=")
    assert "'leaf_scale', which Paribus does not know" in reason(adapter, X)

    model = xgboost.XGBRegressor(n_estimators=2, objective="reg:pseudohubererror").fit(X, y)
    monkeypatch.delitem(xgboost_reader._LINKS, "reg:pseudohubererror")
    assert "objective 'reg:pseudohubererror'" in reason(model, X)

    monkeypatch.setattr(settings, "KNOWN", settings.KNOWN - {"positive"})
    assert "setting 'positive'" in reason(LinearRegression(positive=True).fit(X, y), X)
    assert probe(LinearRegression().fit(X, y), X, engine="exact")


def test_a_fault_in_a_reader_is_not_hidden(monkeypatch):
    adapter = registry.adapt(LinearRegression().fit(LINE, LINE[:, 0]))
    monkeypatch.setattr(adapter, "read", lambda rows: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        probe(adapter, LINE)


@pytest.mark.parametrize("missing", [0, 2])
def test_xgboost_takes_a_code_for_a_blank(missing):
    X, y = table()
    y = y + 3 * X["home"].cat.codes.isin([missing, 3]) * (X["age"] > 40)
    model = xgboost.XGBRegressor(n_estimators=4, missing=missing, enable_categorical=True)
    assert_exact(
        model.fit(X, y), model.predict, X, rows=20, features=["age", "home"], rounding=2e-6
    )


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_a_stored_zero_is_no_blank_to_xgboost(layout):
    rng = np.random.default_rng(0)
    rows = sparse.csr_matrix(rng.normal(size=(200, 2)) * (rng.random((200, 2)) > 0.3))
    model = xgboost.XGBRegressor(n_estimators=5).fit(rows, rows[:, 1].toarray() == 0)
    rows.data[(rows.indices == 1) & (rows.data > 1)] = 0
    rows = rows.asformat(layout)
    found = probe(model, rows, features=[0], engine="exact")
    np.testing.assert_allclose(found.to_frame()["prediction"], model.predict(rows))
    assert found.witness(0, 0).inputs.format == layout


class Misread(Adapter):
    """Reads as `model`, and answers with `extra` added."""

    def __init__(self, model, extra):
        super().__init__(model)
        self.inner, self.extra = registry.adapt(model), extra

    def scores(self, rows, scale):
        return self.inner.scores(rows, scale) + self.extra(rows)

    def read(self, rows):
        return self.inner.read(rows)


@pytest.mark.parametrize(
    "extra",
    [
        lambda X: (X["a"] > 0.5) & (X["a"] < 0.6),
        lambda X: (X["a"] == 1) & (X["b"] == 1),
        lambda X: X["b"].isna() & (X["a"] > 0.4),
        lambda X: (X["c"] == 1) & (X["a"] > 0.4) & (X["b"] == 0.123),
    ],
    ids=["between knots", "far from the rows", "in a blank", "in a rare level"],
)
def test_the_self_check_finds_what_no_row_shows(extra):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 0.4, (6_000, 2)), columns=["a", "b"]).assign(c=0)
    X.loc[1_234, "b"], X.loc[4_321, ["b", "c"]] = np.nan, [0.123, 1]
    X.loc[[1_234, 4_321], "a"] = 0.3
    model = DecisionTreeRegressor(max_depth=2).fit(X, X["a"])
    schema = paribus.Schema.infer(X).edit("a", high=1).edit("b", high=1)
    schema = schema.edit("c", kind="categorical", levels=(0, 1))
    assert "self-check" in reason(Misread(model, extra), X, features="a", delta=0.25, schema=schema)


def sloped(slope, offset=0.0, dtype=torch.float32):
    net = torch.nn.Linear(2, 1)
    net.weight.data, net.bias.data = torch.tensor([[slope, 1.0]]), torch.tensor([offset])
    return net.to(dtype)


ROWS = np.random.default_rng(0).uniform(size=(120, 2))
ENGINES = ["auto", paribus.Queries(9)]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "model",
    [sloped(-1.0, 1e6), sloped(-0.02, dtype=torch.bfloat16), lambda X: 1e13 - X[:, 0]],
    ids=["float32", "bfloat16", "float64"],
)
def test_rounding_never_excuses_a_visible_change(model, engine):
    rule = Rule(0, "never-decreases", accept="sampled")
    report = check(model, ROWS, rule, engine=engine)
    assert report.to_frame()["status"][0] == "undecided"
    assert "rounding is larger than" in " ".join(str(report).split())
    assert check(model, ROWS, dataclasses.replace(rule, tolerance=20), engine=engine).passed


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("slope", [0.0, 1e-3])
def test_rounding_does_not_spoil_a_true_rule(slope, engine):
    rule = Rule(0, "never-decreases", accept="sampled")
    assert check(sloped(slope, 1e3), ROWS, rule, engine=engine).passed


def test_half_precision_calls_no_visible_change_flat():
    with pytest.warns(paribus.ParibusWarning, match="own rounding"):
        found = probe(sloped(-0.02, dtype=torch.bfloat16), ROWS, radius=1, tolerance=0.005)
    assert set(found.to_frame().query("feature == 0")["verdict"]) == {"decreasing"}


def test_nothing_within_rounding_of_the_goal_is_impossible():
    rows = np.column_stack([ROWS[:, 0], np.zeros(len(ROWS))])
    want = paribus.Above(1e6 + 1.5)
    found = paribus.recourse(sloped(1.0, 1e6), rows, want=want, features=[0])
    assert set(found.to_frame()["status"]) == {"not_found"}


def test_a_logistic_model_s_link_is_read_from_its_settings():
    model = LogisticRegression().fit(LINE, np.digitize(LINE[:, 0], [1, 2]))
    model.multi_class = "ovr"
    assert "reaches this scale is not read" in reason(model, LINE)
    assert probe(model, LINE, scale="raw", engine="exact")
