from xml.etree import ElementTree

import made
import numpy as np
import pandas as pd
import pytest
import slow
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingClassifier
from xgboost import XGBClassifier

from paribus import InputError, Queries, Rule, check

X, Y = made.table()


def dip(rows):
    """Rises with age, but falls at 41 for those who rent."""
    return rows["age"] - 3 * ((rows["age"] > 40) & (rows["home"] == "rent"))


RENTING = int((X["home"] == "rent").sum())


def line(*rule, model=dip, engine="auto", **options):
    return check(model, X, Rule(*rule, **options), engine=engine).to_frame().iloc[0]


def test_a_failure_has_its_count_and_a_replayed_witness():
    report = check(dip, X, Rule("age", "never-decreases", name="older"))
    found, witness = report.to_frame().iloc[0], report.witness("older")
    assert (found.status, found.violations, found.worst) == ("failed", RENTING, 2)
    assert (witness.values, dip(witness.inputs).tolist(), found.in_bulk) == (
        (40, 41),
        [40, 38],
        True,
    )
    with pytest.raises(AssertionError, match="older"):
        report.raise_for_failures()


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"tolerance": 2}, "passed"),
        ({"tolerance": 1.9}, "failed"),
        ({"allowed_share": RENTING / len(X)}, "passed"),
        ({"allowed_share": (RENTING - 1) / len(X)}, "failed"),
        ({"where": {"home": ["own", "kin"]}}, "passed"),
        ({"where": {"age": {"max": 35}}, "delta": 5}, "passed"),
        ({"where": {"age": {"max": 39}}, "delta": 5}, "failed"),
        ({"where": {"age": {"min": 500}}}, "undecided"),
    ],
)
def test_a_rules_options(options, status):
    assert line("age", "never-decreases", **options).status == status


def test_flipped_decisions_are_counted():
    found = line("home", "flat", cutoff=50)
    assert found.flips == X["age"].between(50, 52).sum()
    assert found.violations == (X["age"] > 40).sum()


def test_a_sampled_model_passes_only_if_the_rule_accepts_that():
    assert line("size", "flat").status == "undecided"
    assert line("size", "flat", engine=Queries(9, lipschitz=1)).status == "undecided"
    assert line("size", "flat", tolerance=1, engine=Queries(9, lipschitz=1)).status == "passed"
    accepted = line("size", "flat", accept="sampled")
    assert (accepted.status, accepted.guarantee) == ("passed", "sampled")
    assert accepted.skipped == X["size"].isna().sum()


@pytest.mark.parametrize(("method", "passes"), [("basic", True), ("advanced", False)])
def test_lightgbm_against_its_own_constraints(method, passes):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(3_000, 4)), columns=list("abcd"))
    y = rows["a"] - rows["b"] + np.sin(3 * rows["a"] * rows["c"]) + rng.normal(size=3_000)
    rows = rows.mask(rng.random(rows.shape) < 0.1)
    constraints = {"monotone_constraints": [1, -1, 0, 0], "monotone_constraints_method": method}
    model = LGBMRegressor(verbose=-1, n_jobs=1, **constraints).fit(rows, y)
    report = check(model, rows, Rule.declared(model))
    assert report.passed == passes
    for rule in report.to_frame().query("status == 'failed'").itertuples():
        a, b = model.predict(report.witness(rule.rule).inputs)
        assert (a - b if rule.feature == "a" else b - a) == pytest.approx(rule.worst)


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(monotone_constraints={"age": 1, "rate": -1}, enable_categorical=True),
        HistGradientBoostingClassifier(monotonic_cst={"age": 1, "rate": -1}, max_iter=30),
    ],
)
def test_rounding_raises_no_false_alarm(model):
    report = check(model.fit(X, Y > 0.5), X, Rule.declared(model))
    assert report.to_frame()[["feature", "status"]].to_numpy().tolist() == [
        ["age", "passed"],
        ["rate", "passed"],
    ]


def test_violations_equal_brute_force(risk_model, credit):
    rows, ages = credit[0][:150], np.arange(18, 69)
    every = slow.moved(rows, np.arange(150).repeat(len(ages)), "Age", np.tile(ages, 150))
    y = risk_model.predict_proba(every)[:, 0].reshape(150, -1)
    rises = (y - np.minimum.accumulate(y, axis=1)).max(axis=1)
    rule = Rule("Age", "never-increases", output="bad", tolerance=0.005)
    found = check(risk_model, rows, rule, schema=credit[0]).to_frame().iloc[0]
    assert (found.violations, found.worst) == ((rises > 0.005).sum(), pytest.approx(rises.max()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'feature = "age"\nexpcet = "flat"',
            r"rule 1: unknown key 'expcet'. Did you mean 'expect'",
        ),
        ('feature = "age"\nexpect = "never-increase"', r"rule 1.*Did you mean 'never-increases'"),
        ('feature = "aeg"\nexpect = "flat"', r"Rule 1.*Did you mean 'age'"),
        ('feature = "home"\nexpect = "never-increases"', "can only be 'flat'"),
        ('feature = "age"\nexpect = "flat"\nwhere = { home = "rnt" }', "Did you mean 'rent'"),
        ('feature = "age"\nexpect = "flat"\nwhere = "__import__(1)"', "where is"),
        ('feature = "age', "not valid TOML"),
    ],
)
def test_a_mistake_in_a_rules_file_has_a_place_and_a_remedy(tmp_path, text, message):
    (tmp_path / "rules.toml").write_text(f"version = 1\n[[rule]]\n{text}\n")
    with pytest.raises(InputError, match=message):
        check(dip, X, tmp_path / "rules.toml")


def test_junit_keeps_text_as_text(tmp_path):
    rules = [Rule("home", "flat", name="<b> & \x07"), Rule("size", "flat")]
    check(dip, X, [*rules, Rule("age", "flat", tolerance=99)]).junit(tmp_path / "a.xml")
    cases = list(ElementTree.parse(tmp_path / "a.xml").iter("testcase"))
    assert cases[0].get("name").startswith("<b> & ")
    kinds = [[part.tag for part in case if part.tag != "system-out"] for case in cases]
    assert kinds == [["failure"], ["error"], []]
