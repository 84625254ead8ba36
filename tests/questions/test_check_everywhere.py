"""Rules about all inputs, against the model's own predictions for every input there is."""

import itertools
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from enumerable import MODELS, VALUES, fitted
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus import InputError, NotExactError, Rule

pytestmark = pytest.mark.filterwarnings("ignore:.*inferred from only")

ORDERED = {"debt": list(range(7)), "age": [1, 2, 3, 4], "price": [1, 2, 3, 4], "grade": "cba"}


def drawn_rule(rng, derived):
    def pick(*options):
        return options[rng.integers(len(options))]

    filters = [
        {"debt": {"min": 1.5, "max": 5}},
        {"debt": [0, 2, 6]},
        {"age": [None, 2]},
        {"age": {"max": 3}},
        {"price": [99, 1, 3]},
        {"home": ["own", "kin"]},
        {"home": ["rent", None]},
        {"grade": "b"},
        *[{"ratio": {"min": 1}}] * derived,
    ]
    keys = {"where": pick({}, *filters) | pick({}, {}, *filters), "output": 1, "scope": "all"}
    if rng.random() < 0.25:
        return Rule(expect=pick("at-most", "at-least"), limit=pick(0.1, 0.5, 0.9), **keys)
    feature = pick(*VALUES)
    if feature in ("debt", "age", "price"):
        keys |= pick({}, {}, {"between": (1.5, 4)}, {"between": (2, np.inf)}, {"delta": 1})
    expect = "flat" if feature == "home" else pick("never-increases", "never-decreases", "flat")
    return Rule(feature, expect, tolerance=pick(0, 0.05, 0.3), **keys)


def enumerated(rule, grid):
    """The largest violation, or NaN if the rule is about no input."""
    for name, test in rule.where.items():
        if isinstance(test, dict):
            grid = grid[grid[name].between(test.get("min", -np.inf), test.get("max", np.inf))]
        else:
            test = test if isinstance(test, list) else [test]
            grid = grid[grid[name].isin(test) | (grid[name].isna() & (None in test))]
    if rule.feature is None:
        sign = 1 if rule.expect == "at-most" else -1
        return (sign * (grid["output"] - rule.limit)).clip(lower=0).max()
    if rule.between:
        grid = grid[grid[rule.feature].between(*rule.between)]
    order = {value: at for at, value in enumerate(ORDERED.get(rule.feature, ()))}
    place = grid[rule.feature].astype(object).map(order).astype(float)
    grid = grid.assign(place=place, input=np.arange(len(grid)))
    pairs = grid.merge(grid, on=[name for name in VALUES if name != rule.feature])
    step = pairs["place_y"] - pairs["place_x"]
    is_pair = (step > 0) & (step <= 2 * (rule.delta or np.inf))
    pairs = pairs[is_pair if order else pairs["input_x"] != pairs["input_y"]]
    change = pairs["output_y"] - pairs["output_x"]
    sizes = {"never-increases": change, "never-decreases": -change, "flat": change.abs()}
    return sizes[rule.expect].clip(lower=0).max()


def assert_as_enumerated(name, derived, seeds):
    model, X, schema, grid = fitted(name, derived)
    for seed in seeds:
        rule = drawn_rule(np.random.default_rng([seed, derived, len(name)]), derived)
        report = paribus.check(model, X, rule, schema=schema, engine="exact")
        line, truth = report.to_frame().iloc[0], enumerated(rule, grid)
        told = rule, truth, line.to_dict()
        if np.isnan(truth):
            assert line["status"] == "undecided", told
            continue
        assert line["worst"] <= truth + 1e-6 <= line["bound"] + 2e-6, told
        assert line["status"] == ("failed" if truth > rule.tolerance + 1e-6 else "passed"), told
        if line["guarantee"] == "exact" or not (derived or name == "linear"):
            assert [line["worst"], line["bound"]] == pytest.approx([truth] * 2, abs=1e-5), told
        if line["status"] == "failed":
            inputs = report.witness(rule.name).inputs
            assert inputs.dtypes.equals(X.dtypes)
            assert rule.selects(inputs).all()
            outputs = inputs.merge(grid)["output"].to_numpy()
            assert len(outputs) == len(inputs), "A witness is no input of the schema."
            start = rule.limit if rule.feature is None else outputs[0]
            assert abs(outputs[-1] - start) == pytest.approx(line["worst"], abs=1e-6)


@pytest.mark.quick("lightgbm-False", "xgboost-True", "isotonic-False")
@pytest.mark.parametrize("derived", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_drawn_rules_are_decided_as_enumeration_decides_them(name, derived):
    assert_as_enumerated(name, derived, range(6))


@pytest.mark.slow
@pytest.mark.parametrize("derived", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_many_more_drawn_rules(name, derived):
    assert_as_enumerated(name, derived, range(6, 36))


def staircase(heights, column=None):
    """A tree that gives these heights at 0, 1, 2 and so on."""
    X = pd.DataFrame({"x": np.arange(len(heights)) if column is None else column})
    return DecisionTreeRegressor().fit(X, heights), X


def line_of(model, X, rule, **options):
    return paribus.check(model, X, rule, scope="all", **options).to_frame().iloc[0]


def test_a_rule_is_undecided_if_no_two_of_its_inputs_are_within_reach():
    model, X = staircase(range(9))
    rule = Rule("x", "never-increases", delta=1, where={"x": [0, 4, 8]})
    assert line_of(model, X, rule)["status"] == "undecided"
    rule = Rule("x", "never-decreases", delta=1, where={"x": [0, 4, 6]})
    assert line_of(model, X, rule)["status"] == "passed"


def test_a_rule_that_holds_on_the_rows_can_fail_for_an_applicant_between_them():
    X = pd.DataFrame(itertools.product(range(4), repeat=2), columns=["income", "age"])
    model = DecisionTreeRegressor().fit(X, X["income"] - 5 * ((X["age"] == 2) & (X["income"] == 3)))
    rows, rule = X[X["age"] != 2], Rule("income", "never-decreases")
    assert paribus.check(model, rows, rule).passed
    report = paribus.check(model, rows, rule, scope="all")
    line = report.to_frame().iloc[0]
    assert (line["status"], line["worst"], line["bound"], line["differences"]) == (
        "failed",
        4,
        4,
        1,
    )
    assert report.witness(rule.name).inputs.to_numpy().tolist() == [[2, 2], [3, 2]]
    assert "with 1 change: age 2" in " ".join(str(report).split())


def test_small_jumps_add_up():
    model, X = staircase(np.arange(11) / 10)
    assert line_of(model, X, Rule("x", "flat", tolerance=0.5))["worst"] == pytest.approx(1)
    assert line_of(model, X, Rule("x", "flat", tolerance=0.5, between=(3, 7)))["status"] == "passed"


@pytest.mark.parametrize("scope", ["rows", "all"])
def test_between_limits_where_the_feature_moves(scope):
    model, X = staircase([5, 0, 1, 2, 3, 0])
    rules = [Rule("x", "never-decreases", between=ends) for ends in [(1, 4), (0.5, 4.9), (1, 5)]]
    table = paribus.check(model, X, rules, scope=scope).to_frame()
    assert table["status"].tolist() == ["passed", "passed", "failed"]
    assert table.loc[2, ["witness_from", "witness_to", "worst"]].tolist() == [4, 5, 3]


def test_no_witness_comes_from_between_two_whole_numbers():
    model, _ = staircase([0, 0, 9, 0, 0], column=[0, 1.2, 1.5, 1.8, 3])
    whole, rule = pd.DataFrame({"x": [0, 1, 2, 3]}), Rule(expect="at-most", limit=1)
    assert line_of(model, whole, rule)["status"] == "passed"
    assert line_of(model, whole + 0.01, rule)["worst"] == 8


def test_missing_values_are_in_the_claim_only_where_the_column_has_them():
    model, X = staircase([0, 1, 1, 9], column=[0, 1, 2, np.nan])
    rule = Rule(expect="at-most", limit=1)
    assert np.isnan(paribus.check(model, X, rule, scope="all").witness(rule.name).inputs["x"]).all()
    line = line_of(model, X.dropna(), rule)
    assert line["status"] == "passed"
    assert "Inputs with a missing value in any column are not covered" in line["remark"]


@pytest.mark.parametrize("engine", ["auto", paribus.Queries(8)])
@pytest.mark.parametrize("where", [{"min": 50}, {"min": 1.2, "max": 1.8}, [7]])
def test_a_filter_that_no_input_meets_is_undecided(where, engine):
    rule = Rule(expect="at-most", limit=9, where={"x": where})
    line = line_of(*staircase([0, 1, 2]), rule, engine=engine)
    assert line["status"] == "undecided"
    assert "none meets the filter" in line["remark"]


def test_a_linear_model_is_highest_at_a_corner_of_the_schema():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=list("abc"))
    model = LinearRegression().fit(X, X @ [1, -2, 0.5])
    highest = X["a"].max() - 2 * X["b"].min() + X["c"].max() / 2
    line = line_of(model, X, Rule(expect="at-most", limit=0))
    assert [line["worst"], line["bound"]] == pytest.approx([highest] * 2)
    assert line_of(model, X, Rule("b", "never-increases"))["status"] == "passed"


def test_a_model_that_cannot_be_read_fails_or_is_undecided():
    X = pd.DataFrame(np.random.default_rng(0).uniform(size=(50, 2)), columns=["a", "b"])

    def model(rows):
        return rows["a"] * (0.9 - rows["b"])

    rules = [Rule("a", "never-decreases"), Rule("b", "never-increases", accept="sampled")]
    report = paribus.check(model, X[X["b"] < 0.9], rules, scope="all", schema=X, rng=0)
    table = report.to_frame()
    assert table["status"].tolist() == ["failed", "undecided"]
    assert table["bound"].isna().all()
    assert np.diff(model(report.witness(rules[0].name).inputs)) == -table["worst"][0]
    with pytest.raises(NotExactError, match="No proof for all inputs"):
        paribus.check(model, X, rules, scope="all", engine="exact")


@pytest.fixture(scope="module")
def hard():
    """No search finds the largest effect in this model within a moment."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2_000, 12))).add_prefix("x")
    model = LGBMRegressor(n_estimators=150, min_child_samples=3, verbose=-1, n_jobs=1)
    return model.fit(X, rng.normal(size=len(X))), X


def test_a_search_that_is_stopped_is_undecided_with_both_ends(hard):
    first = line_of(*hard, Rule(expect="at-most", limit=0), time_limit=1e-6)
    rule = Rule(expect="at-most", limit=0.95 * first["bound"])
    line = line_of(*hard, rule, time_limit=1e-6)
    assert (line["status"], line["guarantee"], line["worst"]) == ("undecided", "bounded", 0)
    assert line["bound"] > 0
    assert "time limit" in line["remark"]


def test_a_constrained_booster_is_proved_whatever_its_size(credit):
    X, y = credit
    signs = [{"Income": -1, "Amount": 1}.get(name, 0) for name in X]
    model = LGBMClassifier(monotone_constraints=signs, verbose=-1, n_jobs=1).fit(X, y == "bad")
    report = paribus.check(model, X, Rule.declared(model), scope="all", time_limit=1e-6)
    assert report.passed
    assert (report.to_frame()[["worst", "bound"]] == 0).all(axis=None)


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"expect": "at-most"}, "needs a finite number"),
        ({"expect": "at-most", "limit": np.inf}, "needs a finite number"),
        ({"feature": "x", "expect": "at-least", "limit": 1}, "Remove its feature"),
        ({"feature": "x", "expect": "flat", "limit": 1}, "takes no limit"),
        ({"expect": "flat"}, "'feature' is missing"),
        ({"feature": "x", "expect": "flat", "between": (2, 1)}, "the lower first"),
        ({"feature": "x", "expect": "flat", "between": "12"}, "the lower first"),
        ({"feature": "x", "expect": "flat", "scope": "every"}, "'rows'"),
        ({"feature": "x", "expect": "flat", "scope": "all", "allowed_share": 0.1}, "Remove it"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(keys, remedy):
    with pytest.raises(InputError, match=remedy):
        Rule(**keys)


@pytest.mark.parametrize("seconds", [0, -1, np.nan, "10"])
def test_a_time_limit_is_a_positive_number(seconds):
    with pytest.raises(InputError, match="time_limit"):
        line_of(*staircase([0, 1]), Rule("x", "flat"), time_limit=seconds)


RULES = """
version = 2
scope = "all"

[[rule]]
name = "cap"
expect = "at-most"
limit = 0.5
where = { grade = "a" }

[[rule]]
feature = "debt"
expect = "flat"
between = [2, inf]
tolerance = 1
"""


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "--partition-rows 100"])
def test_the_command_gives_what_the_function_gives(cli, tmp_path, flags):
    import joblib

    model, X, schema, _ = fitted("forest", False)
    joblib.dump(model, "model.joblib")
    X.to_parquet("rows.parquet")
    (tmp_path / "schema.toml").write_text(schema.to_toml())
    (tmp_path / "rules.toml").write_text(RULES)
    done = cli(
        "check model.joblib rows.parquet --trust-model --rules rules.toml --schema schema.toml "
        f"--time-limit 5 --save saved.json --junit rules.xml --report page.html {flags}"
    )
    assert done.status == 1, done.err
    columns = ["rule", "scope", "status", "worst", "bound", "guarantee"]
    own = paribus.check(model, X, "rules.toml", schema=schema).to_frame()[columns]
    pd.testing.assert_frame_equal(paribus.load("saved.json").to_frame()[columns], own)
    assert own["status"].tolist() == ["failed", "passed"]
    assert ET.parse("rules.xml").getroot().get("failures") == "1"
    assert "for all inputs" in (tmp_path / "page.html").read_text()
