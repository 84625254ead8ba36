import made
import numpy as np
import pandas as pd
import pytest
import slow
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from xgboost import XGBClassifier, XGBRegressor

from paribus import (
    Above,
    Below,
    Feature,
    InputError,
    ModelError,
    Queries,
    Schema,
    recourse,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = made.table()
WHOLE = Schema([Feature(0, "integer", 0, 200, 200)])
MODELS = {
    "trees": XGBClassifier(n_estimators=40, max_depth=4, enable_categorical=True),
    "pipeline": made.prepared(RandomForestClassifier(10, max_depth=7, random_state=0)),
    "network": made.prepared(MLPClassifier([16, 8], max_iter=25, random_state=0)),
}


def searched(values, met, own):
    """The nearest value that meets the target, ties upward, and the end of its run."""
    if not met.any():
        return np.nan, np.nan
    at = min(np.flatnonzero(met), key=lambda at: (abs(values[at] - own), -values[at]))
    step, end = 1 if values[at] > own else -1, at
    while 0 <= end + step < len(values) and met[end + step]:
        end += step
    return values[at], values[end]


def assert_equals_search(found, rows, feature, values, meets):
    everywhere = slow.moved(
        rows, np.arange(len(rows)).repeat(len(values)), feature, np.tile(values, len(rows))
    )
    met, already = meets(everywhere).reshape(len(rows), -1), meets(rows)
    for line in found.to_frame().itertuples():
        assert (line.status == "already") == already[line.row]
        if line.status not in ("already", "missing"):
            wanted = searched(values, met[line.row], line.value)
            np.testing.assert_array_equal((line.new_value, line.holds_until), wanted)
            assert line.status == ("found" if met[line.row].any() else "impossible")


@pytest.mark.slow
@pytest.mark.parametrize("want", [0, Below(0.2)])
@pytest.mark.parametrize("name", MODELS)
def test_recourse_equals_a_search_over_every_income(real_tables, name, want):
    credit, y = real_tables["credit"]
    model, rows = MODELS[name].fit(credit, y), credit[:120]

    def meets(rows):
        return model.predict_proba(rows)[:, 1] < 0.2 if want else model.predict(rows) == 0

    found = recourse(model, rows, want=want, features="Income", schema=credit)
    incomes = np.arange(credit["Income"].min(), credit["Income"].max() + 1)
    assert_equals_search(found, rows, "Income", incomes, meets)
    statuses = set(found.to_frame()["status"])
    assert "found" in statuses
    assert "impossible" in statuses or name == "network"  # Its risk falls to 0 at high incomes.


@pytest.mark.parametrize("model", [LGBMClassifier(n_estimators=8, verbose=-1), MODELS["network"]])
def test_one_of_several_classes(model):
    model.fit(X, made.target(Y, "classes"))
    found = recourse(model, X, want=1, features="age")
    assert_equals_search(found, X, "age", np.arange(18, 70), lambda X: model.predict(X) == 1)


@given(st.integers(0, 1_000), st.booleans())
def test_generated_trees_with_a_cut_off_on_one_of_their_outputs(seed, above):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 40, (100, 2)).astype(float)
    model = XGBRegressor(n_estimators=4, max_depth=3).fit(rows, rng.normal(size=100))
    cut = float(rng.choice(model.predict(rows)))
    found = recourse(model, rows, want=(Above if above else Below)(cut), features=0)
    values = np.arange(rows[:, 0].min(), rows[:, 0].max() + 1)
    assert_equals_search(found, rows, 0, values, lambda X: (model.predict(X) >= cut) == above)


def line_of(model, value, want, schema=WHOLE, **options):
    return recourse(model, [[value]], want=want, schema=schema, **options).to_frame().iloc[0]


def test_a_lead_that_turns_within_a_straight_piece_refutes_nothing():
    X = pd.DataFrame({"x": np.linspace(-3, 3, 61)})
    model = LogisticRegression().fit(X, np.arange(61) % 3)
    # Class 0 trails class 1 all along. Class 2 takes from both, while their ratio grows.
    model.coef_, model.intercept_ = np.array([[-0.3], [0.3], [1.3]]), np.array([-2.0, 0, -3.1])
    shares = model.predict_proba(X)
    assert len(set(np.sign(np.diff(shares[:, 0] - shares[:, 1])))) == 2
    assert set(model.predict(X)) == {1}
    found = recourse(model, X, want=0, engine="exact").to_frame()
    assert set(found["status"]) == {"impossible"}


def test_above_includes_the_cut_off_and_below_does_not():
    assert line_of(lambda X: X[:, 0], 10, Above(50)).new_value == 50
    assert line_of(lambda X: X[:, 0], 50, Above(50)).status == "already"
    assert line_of(lambda X: X[:, 0], 50, Below(50)).new_value == 49


def test_holds_until_says_where_the_decision_ends_and_ties_go_upward():
    def model(X):
        return np.isin(X[:, 0], [51, 149, 150, 180])

    assert line_of(model, 100, Above(1))[["new_value", "holds_until"]].tolist() == [149, 150]


def test_impossible_needs_proof():
    assert line_of(lambda X: X[:, 0], 10, Above(500)).status == "impossible"
    assert line_of(lambda X: X[:, 0], 10, Above(500), engine=Queries(5)).status == "not_found"


def test_frozen_and_one_way_features_and_values_beyond_the_bounds():
    def line(value, **changes):
        return line_of(lambda X: np.abs(X[:, 0] - 100), value, Above(30), WHOLE.edit(0, **changes))

    assert line(90).new_value == 70
    assert line(90, direction="up").new_value == 130
    assert line(90, frozen=True).status == "impossible"
    assert line(90, low=140).new_value == 130  # It need not come all the way back.
    assert line(90, low=140, direction="down").status == "impossible"


@pytest.mark.quick("trees", "network")
@pytest.mark.parametrize("name", MODELS)
def test_every_suggestion_holds_in_the_users_model_and_none_nearer_does(name):
    model = MODELS[name].fit(X, Y > 0.5)
    table = recourse(model, X, want=Above(0.55)).to_frame().query("status == 'found'")
    assert table["feature"].nunique() == 4
    for feature, lines in table.groupby("feature"):

        def outputs(values, feature=feature, lines=lines):
            return model.predict_proba(slow.moved(X, lines["row"], feature, values))[:, 1]

        own = outputs(lines["new_level" if feature == "home" else "new_value"])
        assert (own >= 0.55).all()
        np.testing.assert_allclose(own, lines["new_prediction"], atol=1e-6)
        for share in (0.5, 0.97) if feature in ("size", "rate") else ():
            step = lines["new_value"] - lines["value"]
            assert (outputs(lines["value"] + share * step)[step.abs() > 0.01] < 0.55).all()


def test_costs_summaries_and_sentences():
    rows = pd.DataFrame({"a": np.arange(200), "b": np.arange(200)})
    model = LinearRegression().fit(rows.assign(b=rows["b"] % 7), rows["a"] + 2 * (rows["b"] % 7))
    schema = Schema.infer(rows).edit("b", independent=True)
    found = recourse(model, rows.assign(old=rows["a"] >= 100), want=Above(449.5), schema=schema)
    best = found.best(2).query("row == 140")
    assert best[["feature", "new_value"]].to_numpy().tolist() == [["b", 155], ["a", 170]]
    assert best["cost"].tolist() == pytest.approx([15 / 200, 30 / 200])
    assert found.best(weights={"b": 3}).query("row == 140")["feature"].item() == "a"
    assert found.summary("old")["share_without"].tolist() == [0.52, 0]
    assert "b to between 155 and 199 (now 140)" in found.explain(140)
    with pytest.raises(InputError, match="above or below a cut-off"):
        recourse(model, rows, want="good")


def test_a_row_with_an_untried_blank_is_not_said_to_have_no_recourse():
    rows = pd.DataFrame({"a": np.arange(100), "b": [np.nan] * 10 + [0] * 89 + [500]})

    def summary(**options):
        found = recourse(
            lambda X: X.a + X.b.fillna(0), rows, want=Above(600), engine="exact", **options
        )
        return found.summary().loc[0, ["impossible", "missing"]].tolist(), " ".join(
            repr(found).split()
        )

    counts, text = summary()
    assert counts == [90, 10]
    assert all(words in text for words in ("a 0 to 99", "ranges are those of these rows"))
    assert summary(schema=Schema.infer(rows).edit("b", frozen=True))[0] == [100, 0]


def test_a_model_s_own_cut_off_is_noticed_on_a_single_row():
    rows = np.random.default_rng(0).normal(size=(200, 2))
    y = rows.sum(axis=1) > 0

    class Strict(LogisticRegression):
        def predict(self, X):
            return self.predict_proba(X)[:, 1] > 0.8

    with pytest.raises(ModelError, match="cut-off of its own"):
        recourse(Strict().fit(rows, y), np.array([[-1.0, -1.0]]), want=True, schema=rows)


@pytest.mark.parametrize(
    ("want", "words"), [(Above(1 / 3), "0.333334 and 1"), (Below(0.05), "0 and 0.0499999")]
)
def test_a_sentence_rounds_a_suggestion_to_the_safe_side(want, words):
    rows = np.linspace(0, 1, 101)[:, None]
    found = recourse(LinearRegression().fit(rows, rows[:, 0]), rows, want=want)
    assert f"to between {words} (now 0.1)." in found.explain(10)


def test_a_percentage_given_for_a_probability_is_refused(risk_model, credit):
    with pytest.raises(InputError, match=r"For 30%, give 0\.3"):
        recourse(risk_model, credit[0][:100], want=Below(30))
