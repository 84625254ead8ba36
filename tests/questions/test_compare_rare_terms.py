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


@pytest.mark.parametrize(
    ("model", "first", "second"),
    [
        (TREE, "late >= 4", "late > 3"),
        (TREE, "home == 'own'", "home != 'rent'"),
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
