"""Reasons that can be sent: they go the way that helps, last, exist, and claim no false proof."""

import re

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from paribus import Above, Below, Between, Feature, InputError, Schema, reasons
from paribus.ir.adapter import Adapter
from paribus.models import registry

pytestmark = pytest.mark.filterwarnings("ignore")
_rng = np.random.default_rng(0)
VALUES = {"a": np.arange(40), "b": np.arange(40), "c": np.array([0, 1, 2, 10, 11, 30])}
X = pd.DataFrame({name: _rng.choice(values, 600) for name, values in VALUES.items()})
Y = X["a"] / 20 - X["b"] / 20 + X["c"] / 30 + _rng.normal(size=len(X))
HELPS = {"a": 1, "b": -1, "c": 1}
CODE = 25
SCHEMA = Schema.infer(X).edit("b", special=[CODE]).edit("c", values=VALUES["c"].tolist())
MODELS = {
    "trees": lambda: LGBMRegressor(n_estimators=30, min_child_samples=3, verbose=-1).fit(X, Y),
    "function": lambda: lambda X: np.sin(X["a"]) + X["a"] / 20 - X["b"] / 15 + np.cos(X["c"]) / 2,
}


def sound_value(row, name, gets, way, margin):
    """By asking about every value, one step at a time."""
    values = VALUES[name][::way]
    values = values[(way * values > way * row[name]) & ((values != CODE) | (name != "b"))]
    met = (
        gets(pd.DataFrame(row.to_dict() | {name: values}, range(len(values))))
        if len(values)
        else []
    )
    for x in values[met]:
        far = way * x + margin * SCHEMA[name].span
        if name == "b" and way * CODE > way * x:
            far = min(far, way * CODE)
        if met[(way * values >= way * x) & (way * values <= far)].all():
            return x
    return None


@pytest.mark.quick("trees-0.1-1", "function-0.3--1")
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("margin", [0, 0.1, 0.3, np.inf])
@pytest.mark.parametrize("kind", MODELS)
def test_the_flips_that_are_ranked_are_those_of_enumeration(kind, margin, side):
    model, schema, rows = MODELS[kind](), SCHEMA, X[X["b"] != CODE][:60]
    for name, way in HELPS.items():
        schema = schema.edit(name, helps="up" if side * way > 0 else "down")

    def gets(frame):
        return np.asarray(side * (getattr(model, "predict", model)(frame) - 0.4) > 0)

    want = Above(0.4) if side > 0 else Below(0.4)
    found = reasons(model, rows, want=want, margin=margin, schema=schema)
    lines, seen = found.to_frame().dropna(subset="feature"), set()
    for line in lines.itertuples():
        row, way = rows.iloc[line.row], side * HELPS[line.feature]
        expected = sound_value(row, line.feature, gets, way, margin)
        is_marked = line.against_sense or line.narrow
        assert (line.flips and not is_marked) == (expected is not None)
        assert expected is None or line.new_value == expected
        assert not (is_marked and line.rank == 1)
        assert line.against_sense == (expected is None and way * (line.new_value - line.value) < 0)
        assert not line.flips or gets(
            rows.iloc[[line.row]].assign(**{line.feature: line.new_value})
        )
        seen.add((line.against_sense, line.narrow))
    # The function has pockets only along c, downwards, and they outlast a small margin.
    has_pockets = margin > 0 if kind == "trees" else side < 0 and margin >= 0.3
    assert len(seen) == 2 + has_pockets
    total = found.summary().iloc[0]
    for mark in ("against_sense", "narrow"):
        assert total[mark] == lines[lines[mark]]["row"].nunique()


def pockets():
    """More income helps from 60 on. It also does at 10 and 11, and at 30 and 31."""
    rows = pd.DataFrame({"income": np.arange(100).repeat(3), "debt": np.tile([0, 1, 2], 100)})
    good = (rows["income"] >= 60) | rows["income"].isin([10, 11, 30, 31]) | (rows["debt"] == 0)
    return DecisionTreeRegressor().fit(rows, good), rows


def test_a_pocket_is_passed_over_and_a_flip_against_sense_is_marked():
    model, rows = pockets()
    schema = Schema.infer(rows).edit("income", label="Annual income", helps="up")

    def sentences(income, **limits):
        row = pd.DataFrame({"income": [income], "debt": [2]})
        found = reasons(model, row, want=Above(1), schema=schema.edit("income", **limits))
        return found.to_frame().set_index("feature")["sentence"]

    assert sentences(12)["income"] == "Annual income is 12. At 60, the decision would change."
    against, narrow = sentences(32, high=50), sentences(25, high=50)
    assert against.index.tolist() == narrow.index.tolist() == ["debt", "income"]
    assert "At 31, the decision would change, but that goes against sense" in against["income"]
    assert "At 30, the decision would change, but only within a narrow range" in narrow["income"]


def test_a_row_with_nothing_but_a_senseless_flip_has_no_first_reason():
    model, rows = pockets()
    schema = Schema.infer(rows).edit("income", high=50, helps="up").edit("debt", low=1)
    found = reasons(model, rows.query("income == 40 and debt == 2"), want=Above(1), schema=schema)
    assert found.to_frame()["feature"].tolist() == [None, "income"]
    assert "if one of their figures were worse" in " ".join(str(found).split())


def test_a_slope_lasts_by_where_it_crosses_and_not_by_its_corners():
    rows = pd.DataFrame({"x": np.linspace(0, 10, 201)})
    network = MLPRegressor(hidden_layer_sizes=6, max_iter=1).fit(rows, rows["x"])
    # Two peaks of height 1. Above a half, the one at 2 is 0.2 wide, and the one at 7 is 2 wide.
    corners, turns = [1.8, 2, 2.2, 5, 7, 9], [5, -10, 5, 0.5, -1, 0.5]
    network.coefs_ = [np.ones((1, 6)), np.array(turns)[:, None]]
    network.intercepts_ = [-np.array(corners, float), np.zeros(1)]
    schema = Schema.infer(rows).edit("x", helps="up")
    for margin, expected in ((0, 1.9), (0.1, 6), (0.3, 1.9)):
        lines = reasons(network, rows[:1], want=Above(0.5), margin=margin, schema=schema).to_frame()
        assert lines["new_value"].iloc[-1] == pytest.approx(expected, abs=1e-3)
        assert lines["narrow"].iloc[-1] == (margin == 0.3)


@pytest.mark.parametrize("side", [1, -1])
def test_without_helps_a_feature_helps_as_it_does_on_average(side):
    model, want = MODELS["trees"](), Above(0.4) if side > 0 else Below(0.4)
    lines = reasons(model, X[:80], want=want, schema=X).to_frame()
    expected = {name: "up" if side * way > 0 else "down" for name, way in HELPS.items()}
    assert set(lines[["feature", "helps"]].dropna().itertuples(False, None)) == expected.items()
    row = lines["row"].iloc[-1]
    alone = reasons(model, X[row : row + 1], want=want, schema=X).to_frame()
    assert alone["sentence"].tolist() == lines.query("row == @row")["sentence"].tolist()


def test_the_schema_comes_before_a_declared_constraint_and_that_before_the_average():
    rows = X[["a", "b"]].assign(gap=X["a"] - X["b"])
    model = LGBMRegressor(n_estimators=20, monotone_constraints=[-1, 0, 0], verbose=-1)
    model.fit(rows, rows["gap"])
    schema = Schema.infer(rows).edit("gap", derived="a - b")
    for edited, expected in ((schema, "down"), (schema.edit("a", helps="up"), "up")):
        lines = reasons(model, rows[:40], want=Above(0), schema=edited).to_frame()
        assert set(lines.query("feature == 'a'")["helps"]) == {expected}


def test_between_two_cutoffs_each_row_has_its_own_way():
    rows = pd.DataFrame({"x": np.arange(100)})
    found = reasons(LinearRegression().fit(rows, rows["x"]), rows, want=Between(39.5, 42.5))
    lines = found.to_frame().iloc[[0, -1]]
    assert lines[["helps", "new_value"]].to_numpy().tolist() == [["up", 40], ["down", 42]]
    assert not found.summary()[["against_sense", "narrow"]].any(axis=None)


def test_one_of_two_levels_that_does_harm_on_average_is_against_sense():
    rows = pd.DataFrame({"x": np.arange(100).repeat(2), "arrears": ["no", "yes"] * 100})

    def score(X):
        return X["x"] + np.where(X["arrears"] == "no", 0, np.where(X["x"] == 3, 90, -30))

    lines = reasons(score, rows, want=Above(50)).to_frame().query("row == 6")
    assert lines[["feature", "new_level", "against_sense"]].to_numpy().tolist() == [
        ["x", None, False],
        ["arrears", "yes", True],
    ]


@pytest.mark.parametrize("method", ["best-case", "population"])
def test_no_reason_rests_on_an_input_that_a_requirement_rules_out(method):
    rows = X[["a", "b"]].query("a <= b").astype(float)
    rows.loc[rows.index[::7], "a"] = np.nan
    model = DecisionTreeRegressor().fit(rows, rows["a"] >= 20)
    schema = Schema.infer(rows).require("a <= b")
    lines = reasons(model, rows, want=Above(1), method=method, schema=schema).to_frame()
    own, room = lines.query("feature == 'a'"), rows["b"].to_numpy() >= 20
    assert own["flips"].tolist() == (own["effect"] > 0).tolist() == room[own["row"]].tolist()
    assert (own["new_value"] <= rows["b"].to_numpy()[own["row"]]).tolist() == own["flips"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_printed_value_is_short_and_changes_the_decision_when_typed_back(dtype):
    rows = (X[["a", "b"]] * 1234.5 + _rng.random((len(X), 2))).round(2).astype(dtype)
    model = LGBMRegressor(n_estimators=10, verbose=-1).fit(rows, Y)
    lines = reasons(model, rows[:80], want=Above(0.8), schema=rows).to_frame().query("flips")
    assert len(lines) > 20
    for line in lines.itertuples():
        own, new = (each.replace(",", "") for each in re.findall(r"\d[\d,.]*\d", line.sentence))
        assert dtype(own) == rows[line.feature].iloc[line.row]
        assert max(len(own), len(new)) <= 9
        typed = rows.iloc[[line.row]].assign(**{line.feature: dtype(new)})
        assert model.predict(typed) >= 0.8


def test_nothing_is_proved_from_guessed_bounds():
    model, rows = pockets()
    few = rows.query("income in (40, 45) and debt > 0")
    found = reasons(model, few, want=Above(1))
    assert "exact" not in {*found.to_frame()["guarantee"], *found.summary()["guarantee"]}
    assert "feature can" not in str(found) + found.explain(0)
    assert any("guessed" in note for note in found.notes)


def test_nothing_is_proved_or_advised_along_a_relation_that_the_schema_leaves_open():
    rows = X[["a", "b"]].assign(total=X["a"] + X["b"])
    model = DecisionTreeRegressor().fit(rows, rows["total"] > 50)
    schema = Schema([Feature(name, "integer", 0, 80, 40) for name in rows])
    lines = reasons(model, rows, want=Above(1), schema=schema).to_frame()
    assert not lines["flips"].any()
    assert "exact" not in set(lines["guarantee"])


def test_a_reader_that_is_broken_on_purpose_proves_nothing():
    """It reads a model that lacks one flip, for one row, at the value of an accepted one."""
    rows = pd.DataFrame({"a": np.arange(3_000) % 1_000, "b": np.arange(3_000)})
    read = DecisionTreeRegressor().fit(rows, rows["b"] > 2_990)

    class Misread(Adapter):
        def scores(self, X, scale):
            return read.predict(X) + ((X["b"] == 1_234) & (X["a"] > 980)).to_numpy()

        def read(self, X):
            return registry.adapt(read).read(X)

    found = reasons(Misread(read), rows, want=Above(1))
    assert "exact" not in set(found.to_frame()["guarantee"])
    line = found.to_frame().query("row == 1234 and feature == 'a'").iloc[0]
    assert line[["flips", "new_value", "effect"]].tolist() == [True, 981, 1]
    assert found.summary()["guarantee"].item() == "sampled"
    assert any("contradicts the claim" in note for note in found.notes)


@pytest.mark.parametrize("margin", [-0.1, np.nan, "wide"])
def test_a_bad_margin_is_refused(margin):
    with pytest.raises(InputError, match="margin"):
        reasons(*pockets(), want=Above(1), margin=margin)
