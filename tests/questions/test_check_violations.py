"""After a failed rule, and rules on pairs of inputs: against every pair, by the model's answers."""

import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import paribus
from paribus import InputError, Rule

VALUES = {"age": range(18, 26), "debt": [0, 1, 2, 3, np.nan], "sex": "fm", "race": "abc"}
GRID = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES))
GRID = GRID.astype({"sex": "category", "race": "category"})
ROWS = GRID.sample(60, random_state=0)
LIGHT = {"n_estimators": 8, "num_leaves": 6, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}
SIGNS = {"never-increases": [1], "never-decreases": [-1], "flat": [1, -1]}


def fitted(kind):
    """A model, and its output."""
    rng = np.random.default_rng(0)
    y = np.exp(np.sin(GRID["age"]) / 3 + GRID["debt"].fillna(2) / 5 + rng.normal(size=240) / 3)
    y *= 1 + (GRID["sex"] == "f") * (GRID["race"] == "b") / 2
    if kind == "classifier":
        model = LGBMClassifier(learning_rate=0.5, **LIGHT).fit(GRID, y > y.median())
        return model, lambda X: model.predict_proba(X)[:, 1]
    if kind == "linear":
        steps = (OneHotEncoder(), ["sex", "race"]), (StandardScaler(), ["age"])
        model = make_pipeline(make_column_transformer(*steps), PoissonRegressor(alpha=0)).fit(
            GRID, y
        )
        return model, model.predict
    objective, y = ("l2", y - y.median()) if kind == "signed" else ("poisson", y)
    model = LGBMRegressor(objective=objective, learning_rate=0.5, **LIGHT).fit(GRID, y)
    return (lambda X: model.predict(X)) if kind == "function" else model, model.predict


def worst_by_row(rule, output, rows):
    """The largest violation among the inputs that each row can become."""
    names = rule.feature if isinstance(rule.feature, list) else [rule.feature]
    grid, others = GRID.assign(y=output(GRID)), [name for name in VALUES if name not in names]
    grid["is_missing"] = grid["debt"].isna()
    keys = [*others, "is_missing"]
    pairs = grid.merge(grid, on=keys)
    for name in {"age", "debt"} & set(names):
        step = (pairs[f"{name}_y"] - pairs[f"{name}_x"]).fillna(0)
        is_free = rule.expect == "flat" and len(names) > 1
        pairs = pairs[(step.abs() <= (rule.within or np.inf)) & ((step >= 0) | is_free)]
    size = np.max([sign * (pairs["y_y"] - pairs["y_x"]) for sign in SIGNS[rule.expect]], axis=0)
    pairs["size"] = size / pairs["y_x"].abs() if isinstance(rule.tolerance, str) else size
    worst = pairs.groupby(keys, dropna=False, observed=True, as_index=False)["size"].max()
    return rows.assign(is_missing=rows["debt"].isna()).merge(worst, "left", keys)["size"].to_numpy()


def moved(rows, rule, lines, side):
    rows, names = rows.iloc[lines["row"]].copy(), np.atleast_1d(rule.feature)
    for name, values in zip(
        names, np.array(lines[side].tolist(), object).T.reshape(len(names), -1), strict=True
    ):
        rows[name] = pd.Series(values, rows.index).astype(GRID[name].dtype)
    return rows


RULES = {
    "plain": Rule("age", "never-increases", tolerance=0.05),
    "levels": Rule("race", "flat"),
    "birthday": Rule("age", "never-increases", within=1, tolerance="5%"),
    "share": Rule("debt", "flat", tolerance="30%"),
    "near": Rule("age", "never-decreases", within=2, tolerance=0.02),
    "categories": Rule(["sex", "race"], "flat", tolerance="20%"),
    "amounts": Rule(["age", "debt"], "never-decreases", within=1, tolerance=0.1),
    "mixed": Rule(["debt", "sex"], "flat", within=1, tolerance=0.1),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classifier", "price", "signed", "linear", "function"])
@pytest.mark.parametrize("name", RULES)
def test_each_violation_is_the_worst_pair_of_its_row(name, kind):
    (model, output), rule = fitted(kind), RULES[name]
    report = paribus.check(model, ROWS, rule, schema=GRID)
    line, lines, truth = (
        report.to_frame().iloc[0],
        report.violations(rule),
        worst_by_row(rule, output, ROWS),
    )
    is_share = isinstance(rule.tolerance, str)
    tolerance = float(rule.tolerance[:-1]) / 100 if is_share else rule.tolerance
    assert lines["row"].tolist() == np.flatnonzero(truth > tolerance + 1e-9).tolist()
    assert (line["status"], line["guarantee"]) == ("failed" if len(lines) else "passed", "exact")
    assert (line["violations"], line["worst"]) == (len(lines), pytest.approx(truth.max()))
    if len(lines):
        before, after = (moved(ROWS, rule, lines, side) for side in ("value_from", "value_to"))
        assert lines["id"].tolist() == before.index.tolist()
        assert lines["output_from"].tolist() == pytest.approx(output(before))
        assert lines["change"].tolist() == pytest.approx(output(after) - output(before))
        sizes = lines["change"].abs() / (lines["output_from"].abs() if is_share else 1)
        assert sizes.tolist() == pytest.approx(truth[lines["row"]])
        if kind == "classifier":
            assert (lines["flips"] == (model.predict(before) != model.predict(after))).all()
        else:
            assert lines["flips"].isna().all()
    whole = paribus.check(model, ROWS, rule, schema=GRID, scope="all", time_limit=0.5, rng=0)
    line, truth = whole.to_frame().iloc[0], worst_by_row(rule, output, GRID).max()
    assert line["worst"] == pytest.approx(truth, rel=0.011 if kind != "function" else 0.3, abs=1e-9)
    assert kind == "function" or line["bound"] >= truth - 1e-9
    assert kind == "function" or line["status"] == ("failed" if truth > tolerance else "passed")
    if line["status"] == "failed":
        witness = whole.witness(rule)
        assert output(witness.inputs).tolist() == pytest.approx(witness.outputs)


@pytest.mark.parametrize("scope", ["rows", "all"])
def test_within_bounds_a_slope(scope):
    X = pd.DataFrame({"x": np.linspace(0, 10, 101), "z": np.arange(101) % 3})
    model = LinearRegression().fit(X, 1 + 2 * X["x"])
    rules = [Rule("x", "flat", within=0.5, tolerance=each) for each in (0.9, 1.5, "90%", "150%")]
    table = paribus.check(model, X, rules, scope=scope).to_frame()
    assert table["status"].tolist() == ["failed", "passed"] * 2
    assert table["worst"][[0, 2]].tolist() == pytest.approx([1, 1], rel=0.02)
    assert (table["bound"] >= 1 - 1e-9).all()


def test_amounts_that_move_together_are_proved_by_the_cells_of_the_trees():
    X = pd.DataFrame(np.random.default_rng(0).uniform(size=(400, 2)), columns=list("ab"))
    X = pd.concat([X.assign(c=0.1), X.assign(c=0.9)], ignore_index=True)
    spike = X["a"].between(0.4, 0.45) & (X["b"] > 0.5) & (X["c"] > 0.5)
    model, rule = DecisionTreeRegressor().fit(X, spike), Rule(["a", "b"], "flat")
    low, high = (
        paribus.check(model, X.query(each), rule, schema=X) for each in ("c < .3", "c > .7")
    )
    assert low.passed
    assert len(high.violations(rule)) == (X["c"] > 0.7).sum()
    assert re.search(r"With a at [\d.]+ and b at [\d.]+, the", str(high.witness(rule)))
    assert not paribus.check(lambda X: model.predict(X), X.query("c < .3"), rule).passed
    linear = LinearRegression().fit(X, X.sum(axis=1))
    assert paribus.check(linear, X, Rule(["a", "b"], "never-decreases")).passed


def test_the_page_says_where_a_rule_breaks(tmp_path):
    X = pd.DataFrame(itertools.product(range(10), range(4)), columns=["age", "kind"])

    def model(X):
        return (
            -1.0 * X["age"]
            + 5 * (X["age"] >= 3) * (X["kind"] < 3)
            + 2 * (X["age"] >= 8) * (X["kind"] < 1)
        )

    report = paribus.check(model, X, Rule("age", "never-increases"))
    assert "most often from 2 to 3 (75%) and from 7 to 8 (25%)" in " ".join(str(report).split())
    report.report(tmp_path / "page.html")
    assert "a move between these values breaks the rule" in (tmp_path / "page.html").read_text()


def test_any_change_from_zero_is_above_every_percentage():
    rules = [Rule(each, "flat", within=1, tolerance="500%") for each in ("age", ["age", "sex"])]
    report = paribus.check(lambda X: 1.0 * (X["age"] > 20), GRID, rules)
    lines = report.to_frame()[["status", "worst", "guarantee"]]
    assert lines.to_numpy().tolist() == [["failed", np.inf, "exact"]] * 2
    assert "by an infinite share" in " ".join(str(report).split())


def test_a_policy_changes_a_decision_by_one_at_most():
    knock_outs = {"young": "age < 20", "indebted": "debt > 2 and age > 23"}
    policy = paribus.Policy(fitted("classifier")[0], approve=False, decline=knock_outs)
    report = paribus.check(policy, GRID, Rule("age", "flat"), scope="all", time_limit=1e-9)
    assert report.to_frame()[["worst", "bound", "guarantee"]].to_numpy().tolist() == [
        [1, 1, "exact"]
    ]


def test_a_limit_lists_the_rows_beyond_it():
    lines = paribus.check(lambda X: X["age"], ROWS, Rule(expect="at-most", limit=24)).violations(
        "at-most 24"
    )
    assert lines["id"].tolist() == ROWS.index[ROWS["age"] > 24].tolist()
    assert set(lines["change"]) == {1}


MAKERS = {
    "lightgbm": lambda **given: LGBMClassifier(**LIGHT, **given),
    "xgboost": lambda **given: XGBClassifier(n_estimators=5, n_jobs=1, **given),
    "pipeline": lambda **given: make_pipeline(
        make_column_transformer((StandardScaler(), ["ratio", "b", "a"])),
        HistGradientBoostingClassifier(max_iter=5, **given),
    ),
    "calibrated": lambda **given: CalibratedClassifierCV(LGBMClassifier(**LIGHT, **given), cv=2),
}


@pytest.mark.quick("lightgbm", "pipeline")
@pytest.mark.parametrize("name", MAKERS)
def test_training_with_the_setting_of_the_report_keeps_the_rule(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(1, 2, (400, 2)), columns=["a", "b"]).eval("ratio = a / b")
    y, rule = 1 * (X["b"] + rng.normal(size=400) / 4 > 1.5), Rule("b", "never-increases", output=0)
    report = paribus.check(MAKERS[name]().fit(X, y), X, rule)
    key, signs = re.search(r"(mono\w+)=[\[(](.*)[\])]", str(report)).groups()
    assert not report.passed
    assert paribus.check(
        MAKERS[name](**{key: tuple(map(int, signs.split(",")))}).fit(X, y), X, rule
    ).passed


@pytest.mark.quick("class 1")
@pytest.mark.parametrize(
    ("approve", "output", "sign"),
    [
        pytest.param(1, None, 1, id="class 1"),
        (0, None, -1),
        (paribus.Below(0.5), None, -1),
        (paribus.Below(0.5), 0, 1),
        (paribus.Above(0.5), 0, -1),
    ],
)
def test_a_policy_gets_the_setting_unless_a_knock_out_is_in_the_way(approve, output, sign):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.random((200, 2)), columns=["a", "b"]), rng.integers(0, 2, 200)

    def checked(tested, **setting):
        model = MAKERS["lightgbm"](**setting).fit(X, y)
        decline = {"high": f"{tested} > 0.9"}
        policy = paribus.Policy(model, approve=approve, output=output, decline=decline)
        return paribus.check(policy, X, Rule("b", "never-decreases"))

    assert f"monotone_constraints=[0, {sign}]" in " ".join(str(checked("a")).split())
    assert checked("a", monotone_constraints=[0, sign]).passed
    assert "monotone_constraints" not in str(checked("b"))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_counterexample_can_be_typed_back_from_the_page(dtype, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, [3e5, 1, 50], (500, 3)), columns=list("abc")).astype(dtype)
    model = LGBMRegressor(**LIGHT).fit(X, rng.normal(size=500))
    rules = [Rule("a", "flat"), Rule(["b", "c"], "flat"), Rule(expect="at-most", limit=0)]
    report = paribus.check(model, X[:40], rules, scope="all", schema=X)
    report.save(tmp_path / "saved.json")
    pages = str(paribus.load(tmp_path / "saved.json")).split("The counterexample: ")[1:]
    for rule, page in zip(rules, pages, strict=True):
        cells = {name: re.search(rf"^{name} +(\d.*)", page, re.M)[1].split() for name in X}
        typed = pd.DataFrame({name: [each[0], each[-1]] for name, each in cells.items()})
        typed = typed.replace(",", "", regex=True).astype(dtype)
        outputs = report.witness(rule).outputs[rule.feature is None :]
        assert set(model.predict(typed)) == set(outputs)
    assert all(len(repr(each)) <= 9 for each in report.witness(rules[0]).values)


RULE_FILE = """
version = 3

[[rule]]
feature = ["sex", "race"]
expect = "flat"

[[rule]]
name = "birthday"
feature = "age"
expect = "never-increases"
within = 1
tolerance = "5%"
where = { race = ["a", "b"] }
"""


@pytest.mark.slow
def test_the_command_streams_violations_and_groups(cli):
    import joblib

    model = fitted("classifier")[0]
    joblib.dump(model, "model.joblib")
    GRID.to_parquet("rows.parquet")
    Path("rules.toml").write_text(RULE_FILE)
    done = cli(
        "check model.joblib rows.parquet --trust-model --rules rules.toml --by sex "
        "--partition-rows 100 --save parts/"
    )
    assert done.status == 1, done.err
    own = paribus.check(model, GRID, "rules.toml")
    own.save("saved.parquet", by="sex")
    summary, broken = own.summary(by="sex").set_index(["rule", "group"]), own.violations("birthday")
    assert summary.loc["birthday", "rows"].tolist() == [80, 80]
    assert summary.loc[("birthday", "f"), "violations"] == (GRID["sex"][broken["row"]] == "f").sum()
    for loaded in map(paribus.load, ["parts", "saved.parquet"]):
        for rule in ("sex, race: flat", "birthday"):
            pd.testing.assert_frame_equal(loaded.violations(rule), own.violations(rule))
        for by in ("sex", GRID["race"]):
            pd.testing.assert_frame_equal(loaded.summary(by=by), own.summary(by=by))
        where = (
            re.findall(r"breaks most often [^.]*", " ".join(str(e).split())) for e in (loaded, own)
        )
        assert next(where) == next(where) != []


@pytest.mark.parametrize("scope", ["rows", "all"])
def test_a_rule_that_tested_nothing_has_no_guarantee(scope, tmp_path):
    rule = Rule("age", "flat", where={"debt": {"min": 9}}, scope=scope)
    report = paribus.check(lambda X: X["age"], GRID, rule)
    assert report.to_frame()[["status", "guarantee"]].to_numpy().tolist() == [["undecided", ""]]
    assert report.violations(rule).empty
    assert report.summary(by="sex").empty
    report.report(tmp_path / "page.html", by="sex")


@pytest.mark.parametrize(
    ("feature", "keys", "remedy"),
    [
        ("age", {"tolerance": "5"}, 'such as "5%"'),
        ("age", {"tolerance": "-5%"}, 'such as "5%"'),
        ("age", {"within": 0}, "within"),
        ("age", {"within": 0.5}, "Give at least 1"),
        ("sex", {"within": 1}, "needs a column of amounts"),
        ([], {}, "at least one feature"),
        (["sex", "sex"], {}, "each once"),
        (["sex", "rice"], {}, "Did you mean 'race'"),
        (["age", "debt"], {"between": (1, 2)}, "a range of one feature"),
        (["age", "sex"], {"expect": "never-increases"}, "can only be 'flat'"),
        (None, {"expect": "at-most", "limit": 1, "tolerance": "5%"}, "Move the limit"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(feature, keys, remedy):
    with pytest.raises(InputError, match=remedy):
        paribus.check(lambda X: X["age"], GRID, Rule(feature, **{"expect": "flat", **keys}))


def test_a_rows_violation_does_not_depend_on_the_rows_beside_it():
    def model(X):
        return 1.0 * (X["race"] == "c")

    rows, rule = ROWS.copy(), Rule(["sex", "race"], "flat")
    rows.loc[rows.index[-1], "sex"] = np.nan
    whole, part = (paribus.check(model, each, rule, schema=GRID) for each in (rows, rows[:-1]))
    pd.testing.assert_frame_equal(whole.violations(rule.name)[:-1], part.violations(rule.name))


def test_a_column_that_the_model_does_not_take_is_not_called_unknown():
    model = LinearRegression().fit(GRID[["age"]], GRID["age"])
    with pytest.raises(InputError, match=r"does not take 'sex'.*give it as by"):
        paribus.check(model, ROWS, Rule("sex", "flat"))
    with pytest.raises(InputError, match="does not take 'sex'"):
        paribus.recourse(model, ROWS, want=paribus.Above(20), features="sex")


@pytest.mark.parametrize("keys", [{"where": "age > 20"}, {"cutoff": "30%"}], ids=str)
def test_a_key_of_the_wrong_type_is_refused(keys):
    with pytest.raises(InputError, match=f"{next(iter(keys))} is '"):
        Rule("age", "flat", **keys)
