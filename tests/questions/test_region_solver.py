"""What `check` and `compare` share over all inputs: the gate, the budget and the witness."""

import itertools
import time

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus import NotExactError, ParibusWarning, Rule
from paribus.engines.regions import forests, space

GRID = pd.DataFrame(itertools.product(range(12), repeat=3), columns=list("abc"))
RULES = [Rule(expect="at-most", limit=0.5), Rule("a", "flat")]


def tree(target, X=GRID):
    return DecisionTreeRegressor().fit(X, 1.0 * target)


def line_of(model, X, rule, **options):
    return paribus.check(model, X, rule, scope="all", rng=0, **options).to_frame().iloc[0]


@pytest.fixture
def blind_reader(monkeypatch):
    """It takes every leaf for 0."""
    honest = space.leaves_of

    def leaves_of(*arguments):
        leaves = honest(*arguments)
        return leaves._replace(value=0 * leaves.value)

    monkeypatch.setattr(space, "leaves_of", leaves_of)


@pytest.fixture
def no_self_check(monkeypatch):
    monkeypatch.setattr(forests, "checked_rounding", lambda *_: 0.0)


@pytest.mark.slow
@pytest.mark.usefixtures("blind_reader")
@pytest.mark.parametrize("rule", RULES)
def test_the_self_check_catches_a_wrong_reading(rule):
    with pytest.warns(ParibusWarning, match="the self-check failed"):
        line = line_of(tree(GRID["a"] > 5), GRID, rule)
    assert (line["status"], line["worst"] > 0, line["guarantee"]) == ("failed", True, "sampled")


@pytest.mark.usefixtures("blind_reader", "no_self_check")
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("rows", ["a >= 0", "a <= 5"])
def test_the_gate_stops_a_false_proof(rule, rows):
    model, X = tree(GRID["a"] > 5), GRID.query(rows)
    with pytest.warns(ParibusWarning, match="the model itself contradicts the claim"):
        assert line_of(model, X, rule, schema=GRID)["status"] == "failed"
    with pytest.raises(NotExactError, match="the model itself contradicts the claim"):
        line_of(model, X, rule, schema=GRID, engine="exact")


@pytest.mark.usefixtures("blind_reader", "no_self_check")
def test_one_row_is_enough_for_the_gate():
    model = tree(GRID.eq([7, 3, 9]).all(axis=1))
    with pytest.warns(ParibusWarning, match="a=7, b=3, c=9"):
        assert line_of(model, GRID, RULES[0])["status"] == "failed"
    with pytest.warns(ParibusWarning, match="a=7, b=3, c=9"):
        found = paribus.compare(tree(0 * GRID["a"]), model, GRID, scope="all")
    assert (found.equivalent, found.worst, found.bound) == (False, 1, np.inf)


@pytest.mark.usefixtures("blind_reader", "no_self_check")
def test_the_gate_stops_a_false_equivalence_between_the_rows():
    old, new = tree(0 * GRID["a"]), tree(GRID["a"] > 5)
    with pytest.warns(ParibusWarning, match="the model itself contradicts the claim"):
        found = paribus.compare(old, new, GRID.query("a <= 5"), schema=GRID, scope="all")
    assert (found.equivalent, found.worst) == (False, 1)


@pytest.mark.usefixtures("blind_reader", "no_self_check")
@pytest.mark.parametrize("scope", ["all", "near"])
def test_a_later_refutation_voids_an_earlier_proof(scope):
    model, X = tree(GRID["a"] > 5), GRID.query("a <= 5")
    rules = [Rule(expect="at-least", limit=0, scope="all"), Rule("a", "flat", scope=scope, delta=5)]
    with pytest.warns(ParibusWarning, match="the model itself contradicts the claim"):
        report = paribus.check(model, X, rules, schema=GRID, time_limit=0.01)
    assert report.to_frame()["status"].tolist() == ["undecided", "failed"]


@pytest.fixture(scope="module")
def hard():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1_500, 12))).add_prefix("x")
    model = LGBMRegressor(n_estimators=60, min_child_samples=3, verbose=-1, n_jobs=1)
    return model.fit(X, rng.normal(size=len(X))), X


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["auto", paribus.Queries(8)])
def test_all_inputs_are_no_better_than_the_rows(hard, engine):
    model, X = hard
    for rule in (Rule("x0", "flat"), Rule(expect="at-least", limit=0)):
        on_rows = paribus.check(model, X[:200], rule, engine=engine).to_frame().iloc[0]
        line = line_of(model, X[:200], rule, engine=engine, time_limit=1e-9)
        assert line["status"] == "failed"
        assert line["worst"] >= on_rows["worst"] - 1e-9


def test_a_row_outside_the_schema_counts():
    model, schema = tree(GRID["a"] > 9), paribus.Schema.infer(GRID).edit("a", high=8)
    for rule in RULES:
        assert line_of(model, GRID.query("a <= 8"), rule, schema=schema)["status"] == "passed"
        assert line_of(model, GRID, rule, schema=schema)["status"] == "failed"


def test_a_busy_machine_gives_the_same_answer(hard, monkeypatch):
    rule, branch = Rule(expect="at-most", limit=0), forests.ForestBounder.branch
    idle = line_of(*hard, rule, time_limit=0.02)
    monkeypatch.setattr(
        forests.ForestBounder, "branch", lambda *given: time.sleep(0.01) or branch(*given)
    )
    pd.testing.assert_series_equal(line_of(*hard, rule, time_limit=0.02), idle)
    assert idle["worst"] < idle["bound"] < line_of(*hard, rule, time_limit=1e-9)["bound"]


@pytest.mark.slow
def test_a_witness_takes_no_more_calls_in_a_wide_table():
    def calls(width):
        asked = []
        X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, width))).add_prefix("x")

        def model(rows):
            asked.append(len(rows))
            return rows.sum(axis=1)

        assert line_of(model, X, Rule(expect="at-most", limit=0), time_limit=1e-9)["violations"]
        return len(asked)

    assert calls(200) < 80


def test_inputs_that_break_a_requirement_or_are_not_listed_do_not_exist():
    X, model = (
        GRID.query("a <= b and c in (0, 6)"),
        tree((GRID["a"] > GRID["b"]) | (GRID["c"] == 3)),
    )
    schema = paribus.Schema(paribus.Feature(name, "integer", 0, 11, 11) for name in X)
    listed, required = schema.edit("c", values=[0, 6]), schema.require("a <= b")
    for rule, lacking in ((RULES[0], required), (Rule("b", "flat"), listed)):
        assert line_of(model, X, rule, schema=lacking)["status"] == "failed"
        assert line_of(model, X, rule, schema=listed.require("a <= b"))["status"] == "passed"
    never = tree(0 * GRID["a"])
    assert paribus.compare(never, model, X, schema=listed.require("a <= b"), scope="all").equivalent
    witness = paribus.compare(never, model, X, schema=required, scope="all").witness()
    assert witness.eval("a <= b and c == 3").item()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::paribus.ParibusWarning")
@pytest.mark.parametrize("scope", ["rows", "all"])
def test_guessed_bounds_prove_only_what_holds_without_them(scope):
    model, few = tree(GRID["a"] > 9), GRID.iloc[[0, 300, 700]]
    rules = [Rule("a", "flat"), Rule("a", "never-decreases"), Rule("a", "flat", between=(0, 4))]
    report = paribus.check(model, few, rules, scope=scope)
    assert report.to_frame()["status"].tolist() == ["undecided", "passed", "passed"]
    assert "guessed from a handful of rows" in report.to_frame()["remark"][0]
    for other, is_same in ((tree(0 * GRID["a"]), False), (model, True)):
        assert paribus.compare(model, other, few, scope="all", tolerance=0.1).equivalent == is_same


@pytest.mark.filterwarnings("ignore::paribus.ParibusWarning")
@pytest.mark.parametrize("scope", ["rows", "all"])
def test_a_relation_that_the_schema_does_not_state_leaves_its_columns_undecided(scope):
    X = (GRID + 1).eval("ratio = a / b")
    schema = paribus.Schema(paribus.Feature(name, "continuous", 0, 12, 12) for name in X)
    rules = [Rule("a", "flat"), Rule("ratio", "flat"), Rule("c", "flat")]
    table = paribus.check(tree(X["ratio"] > 2, X), X, rules, schema=schema, scope=scope).to_frame()
    assert table["status"].tolist() == ["undecided", "undecided", "passed"]
    assert table["guarantee"].tolist() == ["", "", "exact"]
    assert "derived=" in table["remark"][0]


def test_a_declared_constraint_that_cannot_be_tested_is_undecided():
    X = GRID.assign(total=GRID["a"] + GRID["b"])
    model = LGBMClassifier(n_estimators=3, monotone_constraints=[0, 0, 1, 1], verbose=-1, n_jobs=1)
    schema = paribus.Schema.infer(X).edit("total", derived="a + b")
    report = paribus.check(model.fit(X, X["total"] > 9), X, Rule.declared(model), schema=schema)
    assert report.to_frame()["status"].tolist() == ["passed", "undecided"]
    assert "'total' never moves alone" in " ".join(str(report).split())


def test_a_code_beyond_a_pole_leaves_a_formula_bounded():
    X = GRID.assign(b=GRID["b"].replace(11, -9))[["a", "b"]].eval("r = a / (b + 1)")
    schema = paribus.Schema.infer(X).edit("b", special=[-9], low=0).edit("r", derived="a / (b + 1)")
    model = LinearRegression().fit(X, X["r"])
    assert (
        line_of(model, X, Rule(expect="at-most", limit=11.1), schema=schema)["status"] == "passed"
    )


@pytest.mark.slow
def test_compare_takes_an_engine():
    old, new = tree(GRID["a"] > 5), tree(GRID["a"] > 5)
    assert paribus.compare(old, new, GRID, scope="all", engine="exact").equivalent
    asked = paribus.compare(old, new, GRID, scope="all", engine=paribus.Queries(4), time_limit=0.01)
    assert (asked.equivalent, asked.bound) == (False, np.inf)
    with pytest.raises(NotExactError, match="the new model is not read"):
        paribus.compare(old, lambda X: 1.0 * X["a"], GRID, scope="all", engine="exact")
