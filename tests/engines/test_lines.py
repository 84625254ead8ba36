"""Along a line, every engine keeps to the values that exist, and says only what the model does."""

import re

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor
from slow import FIGURES, figures, moved
from xgboost import XGBClassifier

import paribus
from paribus import Above, Feature, Queries, Rule, Schema, check, probe, recourse
from paribus.ir.adapter import Adapter
from paribus.models import registry

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.integers(0, 400, 300), "b": RNG.integers(0, 400, 300)}).astype(float)
Y = np.sin(X["a"] / 40) + X["a"] / 200 + X["b"] / 400
MODELS = {
    "trees": LGBMRegressor(n_estimators=10, num_leaves=8, verbose=-1),
    "linear": LinearRegression(),
    "relu": MLPRegressor(hidden_layer_sizes=[8], max_iter=20, random_state=0),
    "tanh": MLPRegressor(hidden_layer_sizes=[8], activation="tanh", max_iter=20, random_state=0),
}
REQUIREMENTS = {
    "a <= b + 150": lambda a, b: a <= b + 150,
    "abs(a - b) >= 30": lambda a, b: abs(a - b) >= 30,
}


def schema_of(kind="integer", **keys):
    own = {"low": 0, "high": 400, "span": 400}
    return Schema([Feature("a", kind, **own | keys), Feature("b", kind, **own)])


def lines(model, rows, values):
    grid = moved(rows, np.arange(len(rows)).repeat(len(values)), "a", np.tile(values, len(rows)))
    return model.predict(grid).reshape(len(rows), -1)


@pytest.mark.quick("trees-abs(a - b) >= 30", "relu-a <= b + 150")
@pytest.mark.parametrize("text", REQUIREMENTS)
@pytest.mark.parametrize("name", ["trees", "linear", "relu"])
def test_a_requirement_takes_values_out_of_each_line(name, text):
    model, holds, values = MODELS[name].fit(X, Y), REQUIREMENTS[text], np.arange(401.0)
    rows, schema = X[holds(X["a"], X["b"])][:25], schema_of().require(text)
    y = np.where(holds(values, rows[["b"]].to_numpy()), lines(model, rows, values), np.nan)
    found = probe(model, rows, features="a", radius=1, schema=schema, engine="exact").to_frame()
    np.testing.assert_allclose(found["highest"], np.nanmax(y, axis=1), atol=1e-9)
    falls = np.nanmax(np.fmax.accumulate(y, axis=1) - y, axis=1)
    np.testing.assert_allclose(found["fall"], falls, atol=1e-9)

    cut = float(np.nanquantile(y, 0.7)) + 1e-6
    advice = recourse(model, rows, want=Above(cut), features="a", schema=schema).to_frame()
    for line in advice[advice["status"] != "already"].itertuples():
        distance = np.abs(values[y[line.row] >= cut] - line.value)
        assert line.status == ("found" if len(distance) else "impossible")
        if len(distance):
            assert y[line.row, int(line.new_value)] >= cut
            assert abs(line.new_value - line.value) == distance.min()


@pytest.mark.slow
@pytest.mark.parametrize("name", [*MODELS, "function"])
def test_nothing_shown_lies_in_a_requirement_s_gap(name):
    fitted = MODELS.get(name, MODELS["trees"]).fit(X, Y)

    def function(rows):
        assert (abs(rows["a"] - rows["b"]) >= 30).all()
        return fitted.predict(rows)

    model, rows = function if name == "function" else fitted, X[abs(X["a"] - X["b"]) >= 30][:20]
    options = {"features": "a", "schema": schema_of("continuous").require("abs(a - b) >= 30")}
    found = probe(model, rows, radius=1, **options)
    for row, b in enumerate(rows["b"][:5]):
        assert (abs(found.curve(row, "a")["value"] - b) >= 30).all()
        function(found.witness(row, "a").inputs)
    cut = float(np.quantile(fitted.predict(rows), 0.7))
    advice = recourse(model, rows, want=Above(cut), **options)
    assert "found" in set(advice.to_frame()["status"])
    function(advice.apply(rows))


@pytest.mark.quick("trees-auto", "relu-engine1")
@pytest.mark.parametrize("engine", ["auto", Queries(2)])
@pytest.mark.parametrize("name", MODELS)
def test_a_neighbourhood_holds_the_next_listed_value_on_each_side(name, engine):
    model, values = MODELS[name].fit(X, Y), np.array([12.0, 36, 60, 240, 360])
    rows = X[:5].assign(a=values)
    schema = schema_of(values=tuple(values))
    found = probe(model, rows, features="a", radius=0.01, schema=schema, engine=engine)
    for line, y in zip(found.to_frame().itertuples(), lines(model, rows, values), strict=True):
        near = slice(max(line.row - 1, 0), line.row + 2)
        assert found.curve(line.row, "a")["value"].tolist() == values[near].tolist()
        got = line.lowest, line.highest, line.rise, line.fall, line.trend
        assert got == pytest.approx(figures(values[near], y[near], line.value, True), abs=1e-9)
        assert line.guarantee == "exact"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_tree_is_followed_to_the_end_of_its_dtype(dtype):
    far = float(np.finfo(dtype).max) ** 0.9
    rows = pd.DataFrame({"a": np.geomspace(1, far * 100, 400).astype(dtype)})
    model = LGBMRegressor(n_estimators=1, learning_rate=1, verbose=-1, min_child_samples=2)
    model.fit(rows, (rows["a"] > far / 1e6) * 1.0)
    schema = Schema([Feature("a", "continuous", 0, np.inf, 1)])
    line = recourse(model, rows[:1], want=Above(0.5), schema=schema).to_frame().iloc[0]
    assert (line.status, line.guarantee, line.holds_until) == ("found", "exact", np.inf)
    assert check(model, rows[:1], Rule("a", "flat"), schema=schema).to_frame().status[0] == "failed"


def test_a_slope_without_a_bound_proves_nothing_beyond_its_horizon():
    model = LinearRegression().fit(X, 1e-9 * X["a"])
    schema = schema_of("continuous", high=np.inf)
    line = recourse(model, X[:1], want=Above(1), features="a", schema=schema).to_frame().iloc[0]
    assert (line.status, line.guarantee) == ("not_found", "sampled")


@pytest.mark.quick("b / a-float64", "log1p(a) - b / 99-float32", "(a - b) ** 2-int32")
@pytest.mark.parametrize("dtype", ["int32", "float32", "float64"])
@pytest.mark.parametrize("formula", ["b / a", "a / b / 12", "log1p(a) - b / 99", "(a - b) ** 2"])
def test_a_derived_column_passes_each_cut_at_the_very_value(formula, dtype):
    rows = (X + 1 + np.random.default_rng(1).random(X.shape)).astype(dtype)

    def whole(rows):
        return rows.assign(r=rows.astype(float).eval(formula, engine="python"))

    model = LGBMRegressor(n_estimators=20, num_leaves=8, verbose=-1).fit(whole(rows), Y)
    schema = Schema.infer(whole(rows)).edit("r", derived=formula).edit("a", low=0)
    found = probe(model, whole(rows)[:70], features="a", radius=1, schema=schema, engine="exact")
    for row in (0, 1, 69):
        curve = found.curve(row, "a")
        own = model.predict(whole(moved(rows, [row] * len(curve), "a", curve["value"])))
        np.testing.assert_allclose(curve["prediction"], own, rtol=0, atol=1e-12)
        assert found.to_frame()["highest"][row] == pytest.approx(own.max(), abs=1e-12)


@pytest.mark.quick("1-decision", "3-probability")
@pytest.mark.parametrize("scale", ["probability", "decision"])
@pytest.mark.parametrize("folds", [1, 3])
def test_a_steep_calibration_of_a_float32_booster_has_the_model_s_own_answers(folds, scale):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(0, 60, (3_000, 2)), columns=["a", "b"])
    y = rng.random(3_000) < np.clip((rows["a"] + rows["b"] - 40) / 40, 0.02, 0.97)
    model = XGBClassifier(n_estimators=60, learning_rate=1, reg_lambda=0.1, min_child_weight=0)
    model = FrozenEstimator(model.fit(rows[:700], y[:700])) if folds == 1 else model
    model = CalibratedClassifierCV(model, method="isotonic", cv=3).fit(rows[700:], y[700:])
    options = {"features": "a", "radius": 2, "scale": scale, "engine": "exact"}
    found = probe(model, rows[:200], schema=rows, **options).to_frame()
    values = np.arange(60)
    grid = moved(rows, np.arange(200).repeat(60), "a", np.tile(values, 200))
    own = model.predict(grid) if scale == "decision" else model.predict_proba(grid)[:, 1]
    pairs = zip(own.reshape(200, 60) * 1.0, found["value"], strict=True)
    wanted = [figures(values, line, value, True) for line, value in pairs]
    np.testing.assert_allclose(found[FIGURES], wanted, rtol=0, atol=1e-5)
    assert set(found["guarantee"]) == {"exact"}


class Overlooking(Adapter):
    """A broken reader: it reads another model, which agrees with the real one on every row."""

    def __init__(self, model, hidden):
        super().__init__(model)
        self.inner, self.hidden = registry.adapt(model), hidden

    def scores(self, rows, scale):
        return self.inner.scores(rows, scale) + 1e3 * rows["a"].between(*self.hidden).to_numpy()

    def read(self, rows):
        return self.inner.read(rows)


@pytest.mark.quick("trees-between", "linear-at the bound")
@pytest.mark.filterwarnings("ignore:Falling back to queries")
@pytest.mark.parametrize("hidden", [(560, 590), (600, 600)], ids=["between", "at the bound"])
@pytest.mark.parametrize("name", ["trees", "linear", "relu"])
def test_the_gate_stops_each_negative_claim_of_a_broken_reader(name, hidden):
    model = Overlooking(MODELS[name].fit(X, Y), hidden)
    options = {"schema": schema_of("continuous", high=600)}
    advice = recourse(model, X, want=Above(700), features="a", **options)
    assert set(advice.to_frame()["status"]) == {"found"}
    assert any("self-check failed" in note for note in advice.notes)
    report = check(model, X, Rule("a", "flat", tolerance=700), **options)
    assert report.to_frame()["status"].item() == "failed"
    reasons = paribus.reasons(model, X[:20], want=Above(700), **options).to_frame()
    assert reasons.loc[reasons["feature"] == "a", "flips"].all()


def numbers_in(text):
    return [each.replace(",", "") for each in re.findall(r"-?\d[\d,]*(?:\.\d+)?(?:e-?\d+)?", text)]


@pytest.mark.quick("trees-float32", "relu-float64")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["trees", "relu"])
def test_a_printed_value_gives_the_stated_output_when_it_is_typed_back(name, dtype):
    rows = (X + np.random.default_rng(1).random(X.shape)).astype(dtype)
    model = MODELS[name].fit(rows, Y)
    found = probe(model, rows, features="a")
    for row in range(8):
        witness = found.witness(row, "a")
        typed = [float(each) for each in numbers_in(str(witness))[::2]]
        outputs = model.predict(moved(rows, [row, row], "a", typed))
        assert outputs.tolist() == pytest.approx(witness.outputs, rel=1e-6)
    cut = float(np.quantile(model.predict(rows), 0.7))
    advice = recourse(model, rows, want=Above(cut), features="a")
    for line in advice.to_frame().query("status == 'found'")[:8].itertuples():
        typed = numbers_in(advice.explain(line.row).split(" to ")[-1].split(", which")[0])[0]
        assert len(str(line.new_value).replace(".", "").strip("0")) <= 8
        assert model.predict(moved(rows, [line.row], "a", [float(typed)])) >= cut


@pytest.mark.filterwarnings("ignore::paribus.ParibusWarning")
def test_nothing_is_proved_flat_along_a_column_that_another_seems_to_follow():
    rows = X.assign(ratio=X["a"] / (X["b"] + 1.5), b=X["b"] + 1.5)
    model = DecisionTreeRegressor(max_depth=1).fit(rows, rows["ratio"] > 1)
    schema = Schema([Feature(name, "continuous", 0, 500, 400) for name in rows])
    found = probe(model, rows, features="a", schema=schema)
    assert set(found.to_frame()["guarantee"]) == {"sampled"}
    with pytest.raises(paribus.NotExactError, match="derived"):
        probe(model, rows, features="a", schema=schema, engine="exact")
    alone = probe(model, rows, features="a", schema=schema.edit("ratio", independent=True))
    assert set(alone.to_frame()["guarantee"]) == {"exact"}
