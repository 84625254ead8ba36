"""Policies that differ only in cases that the rows don't show are not called equivalent."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import paribus
from paribus import Policy, Schema, Segments

_rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": _rng.uniform(20, 90, 300),
        "debt": _rng.uniform(1, 10, 300),
        "late": _rng.integers(0, 4, 300),
        "arrears": np.zeros(300, np.float32),
        "term": _rng.choice([36, 60], 300),
        "home": _rng.choice(["own", "rent"], 300),
    }
).assign(ratio=lambda rows: rows["debt"] / rows["income"])
NUMBERS = X.drop(columns="home")
y = X["income"] + _rng.normal(0, 10, 300) > 50
TREE = DecisionTreeClassifier(max_depth=3, random_state=0).fit(NUMBERS, y)
RARE = {
    "arrears > 0": {"arrears": 1},
    "late >= 4": {"late": 4},
    "ratio > 0.9": {"debt": 85.0, "income": 85.0, "ratio": 1.0},
    "term > 60": {"term": 84},
    "home == 'boat'": {"home": "boat"},
    "missing(debt)": {"debt": np.nan, "ratio": np.nan},
}


@pytest.mark.parametrize("as_segment", [False, True])
@pytest.mark.parametrize("condition", RARE)
def test_a_term_that_no_row_meets_still_counts(condition, as_segment):
    old, new = Policy(TREE, approve=True), Policy(TREE, approve=True, decline={"rare": condition})
    if as_segment:
        new = Segments({condition: Policy(TREE, approve=False)}, otherwise=old)
    rare = X.assign(**RARE[condition])
    assert (old.predict(X) == new.predict(X)).all()
    assert (old.predict(rare) != new.predict(rare)).any()
    assert not paribus.compare(old, new, X, scope="all").equivalent


YES, NO = Policy(TREE, approve=True), Policy(TREE, approve=False)


def declining(condition):
    return Policy(TREE, approve=True, decline={"rare": condition})


SAME_CONDITION = {
    "another model": lambda rare: (
        Segments({rare: YES}, otherwise=YES),
        Segments({rare: NO}, otherwise=YES),
    ),
    "another model otherwise": lambda rare: (
        Segments({f"not ({rare})": YES}, otherwise=YES),
        Segments({f"not ({rare})": YES}, otherwise=NO),
    ),
    "another model in a segment that rows reach": lambda rare: (
        Segments({f"income < 22 or {rare}": YES}, otherwise=YES),
        Segments({f"income < 22 or {rare}": declining("income > 0")}, otherwise=YES),
    ),
    "another order": lambda rare: (
        Segments({rare: NO, "income > 50": YES}, otherwise=YES),
        Segments({"income > 50": YES, rare: NO}, otherwise=YES),
    ),
    "a segment for a knock-out": lambda rare: (
        declining(rare),
        Segments({rare: YES}, otherwise=YES),
    ),
    "a knock-out in another segment": lambda rare: (
        Segments({"income > 70": declining(rare)}, otherwise=YES),
        Segments({"income > 70": YES}, otherwise=declining(rare)),
    ),
}


@pytest.mark.parametrize("change", SAME_CONDITION)
@pytest.mark.parametrize("condition", RARE)
def test_a_rare_condition_of_both_may_do_something_else(condition, change):
    old, new = SAME_CONDITION[change](condition)
    rare = X.assign(**RARE[condition])
    assert (old.predict(X) == new.predict(X)).all()
    assert (old.predict(rare) != new.predict(rare)).any()
    assert not paribus.compare(old, new, X, scope="all").equivalent


@pytest.mark.parametrize("condition", [*RARE, "income > 70"])
def test_the_same_segments_are_still_equivalent(condition):
    old, new = (Segments({condition: NO}, otherwise=declining("missing(debt)")) for _ in range(2))
    assert paribus.compare(old, new, X, scope="all").equivalent


def test_a_segment_may_have_another_model_that_is_equal_everywhere():
    copy = DecisionTreeClassifier(max_depth=3, max_features=1.0, random_state=0).fit(NUMBERS, y)
    old, new = (Segments({"late >= 4": each}, otherwise=TREE) for each in (TREE, copy))
    schema = Schema.infer(X).edit("late", high=9)
    assert paribus.compare(old, new, X, scope="all", schema=schema).equivalent


@pytest.mark.parametrize(
    ("first", "second", "unseen"),
    [
        ("home == 'own'", "home != 'rent'", {"home": "boat"}),
        ("late > 2", "late > 2 or home not in ['own', 'rent']", {"home": "boat"}),
        ("debt > 5", "not debt <= 5", {"debt": np.nan}),
        ("arrears > 0", "arrears >= 1", {"arrears": 0.5}),
    ],
)
def test_conditions_that_agree_on_inputs_like_the_rows_need_a_schema(first, second, unseen):
    old, new = declining(first), declining(second)
    assert (old.predict(X.assign(**unseen)) != new.predict(X.assign(**unseen))).any()
    found = paribus.compare(old, new, X, scope="all")
    assert not found.equivalent
    assert any(second in note and "Give a schema" in note for note in found.notes)
    assert paribus.compare(old, new, X, scope="all", schema=Schema.infer(X)).equivalent


def test_no_schema_says_that_a_value_is_never_missing():
    old, new, schema = YES, declining("missing(home)"), Schema.infer(X)
    found = paribus.compare(old, new, X, scope="all", schema=schema)
    assert not found.equivalent and any("Add a row" in note for note in found.notes)
    rows = pd.concat([X, X.nsmallest(1, "income").assign(home=None)], ignore_index=True)
    assert (old.predict(rows) == new.predict(rows)).all()
    inputs = paribus.compare(old, new, rows, scope="all", schema=schema).witness()
    assert (old.predict(inputs) != new.predict(inputs)).any()


@pytest.mark.parametrize("scale", [None, "probability"])
@pytest.mark.parametrize(
    "inner",
    [
        YES,
        Policy(TREE, approve=paribus.Above(0.6)),
        Segments({"late > 2": declining("debt < 3")}, otherwise=YES),
    ],
)
def test_a_policy_around_a_policy_is_compared(inner, scale):
    old, new = (
        Policy(inner, approve="approved", decline={"debt": each})
        for each in ("debt > 9", "debt > 8")
    )
    lines = paribus.compare(old, new, X, scale=scale).to_frame()
    loses = (old.predict(X) == "approved") & (new.predict(X) == "declined")
    assert loses.any() and ((lines["decision"] == "loses") == loses).all()
    assert paribus.compare(old, old, X, scope="all", scale=scale).equivalent


@pytest.mark.parametrize(
    ("model", "first", "second"),
    [
        (TREE, "late >= 4", "late > 3"),
        (TREE, "late <= 1", "late < 1.5"),
        (TREE, "missing(debt)", "missing(debt)"),
        (LogisticRegression(max_iter=999).fit(NUMBERS, y), "late >= 4", "late>=4"),
    ],
)
def test_terms_in_other_words_are_still_equivalent(model, first, second):
    old = Policy(model, approve=True, decline={"one name": first})
    new = Policy(model, approve=True, decline={"another": second})
    assert paribus.compare(old, new, X, scope="all").equivalent


@pytest.mark.parametrize("flags", ["", "--save out --partition-rows 100"])
def test_the_command_proves_no_more(cli, flags):
    for name, decline in {"old": None, "new": {"rare": "late >= 4"}}.items():
        Path(f"{name}.pkl").write_bytes(pickle.dumps(Policy(TREE, approve=True, decline=decline)))
    X.to_csv("rows.csv", index=False)
    run = cli(f"compare old.pkl new.pkl rows.csv --trust-model --scope all {flags}")
    assert "Undecided" in run.out, run.out + run.err


def test_stated_bounds_hold():
    old, new = Policy(TREE, approve=True), Policy(TREE, approve=True, decline={"a": "late >= 4"})
    schema = Schema.infer(X)
    assert paribus.compare(old, new, X, scope="all", schema=schema.edit("late", high=3)).equivalent
    found = paribus.compare(old, new, X, scope="all", schema=schema.edit("late", high=9))
    inputs = found.witness()
    assert (old.predict(inputs) != new.predict(inputs)).any()
