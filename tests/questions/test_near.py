"""`scope="near"`, against the enumeration of every whole-number input near each row."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import paribus
from paribus import Rule

AROUND = 0.1
AMOUNTS = ["a", "b", "c", "few"]
FORMULAS = {"ratio": "a / (b + 1)", "thrice": "3 * a / (b + 1)"}


def completed(X):
    return X.assign(**{name: X.eval(text) for name, text in FORMULAS.items()})


@cache
def table():
    rng, count = np.random.default_rng(0), 500
    X = pd.DataFrame({name: rng.integers(0, 21, count) for name in "abc"})
    X = X.assign(few=rng.integers(0, 5, count), kind=rng.integers(0, 3, count))
    X["c"] = np.where(rng.random(count) < 0.1, 99, X["c"])
    X = completed(X)
    score = X["ratio"].clip(0, 3) + np.sin(X["c"] / 2) + X["few"] / 4 - X["kind"] / 2 + X["b"] / 20
    return X, score + rng.normal(0, 0.5, count)


@cache
def schema():
    own = paribus.Schema.infer(table()[0]).edit("kind", kind="categorical", levels=[0, 1, 2])
    for name in "abc":
        own = own.edit(name, low=0, high=20, span=20, independent=True)
    for name, text in FORMULAS.items():
        own = own.edit(name, derived=text)
    return own.edit("c", special=[99]).edit("few", span=4, values=()).require("a <= b + 12")


@cache
def fitted(name):
    X, score = table()
    if name == "policy":
        approve, decline = paribus.Below(0.5), {"too much": "ratio > 2 and c < 8"}
        return paribus.Policy(fitted("booster"), approve=approve, decline=decline)
    model = {
        "booster": LGBMClassifier(n_estimators=15, num_leaves=6, verbose=-1, n_jobs=1),
        "other": LGBMClassifier(n_estimators=10, num_leaves=8, verbose=-1, n_jobs=1),
        "classes": LGBMClassifier(n_estimators=5, num_leaves=5, verbose=-1, n_jobs=1),
        "ties": RandomForestClassifier(2, random_state=0),
        "linear": make_pipeline(StandardScaler(), LogisticRegression()),
        "network": make_pipeline(
            StandardScaler(), MLPClassifier((8, 4), solver="lbfgs", tol=0.02, random_state=0)
        ),
        "curved": make_pipeline(FunctionTransformer(np.log1p), LogisticRegression()),
    }[name]
    return model.fit(X, np.digitize(score, [1, 2]) if name == "classes" else score > 1.5)


def rows():
    return table()[0].head(40)


@cache
def inputs_near(row, around=AROUND, free=()):
    """`free` lists some features with the values that they take instead."""
    own, values = rows().iloc[row], {"kind": [rows()["kind"][row]]}
    for name in AMOUNTS:
        x, reach = int(own[name]), int(around * schema()[name].span + 1e-9)
        values[name] = (
            [x]
            if x == 99
            else range(max(x - reach, 0), min(x + reach, 4 if name == "few" else 20) + 1)
        )
    values |= dict(free)
    near = pd.DataFrame(itertools.product(*values.values()), columns=list(values))
    near = near[near["a"] - near["b"] - 12 <= max(own["a"] - own["b"] - 12, 0)]
    return completed(near)[rows().columns].astype(rows().dtypes)


def answers(model, X, scale):
    if scale != "decision":
        return model.predict_proba(X)[:, 1]
    return 1.0 * (np.asarray(model.predict(X)) == model.predict(X.head(1))[0])


def worst_near(model, rule, row):
    """By asking the model about every input, or NaN if the rule has nothing to compare."""
    features = rule._features
    near = inputs_near(row, free=(("kind", (0, 1, 2)),) if "kind" in features else ())
    if rule.where and not rule._is_stability:
        near = near[rule.selects(near)]
    y = answers(model, near, rule.scale)
    if rule.limit is not None:
        return max(((y - rule.limit) * (1 if rule.expect == "at-most" else -1)).max(), 0)
    if features and all(name == "c" and near["c"].max() == 99 for name in features):
        return np.nan
    pairs = np.ones((len(y), len(y)), bool)
    for name in [*AMOUNTS, "kind"] if features else ():
        step = near[name].to_numpy() - near[name].to_numpy()[:, None]
        if name not in features:
            pairs &= step == 0
        elif rule.expect != "flat" or (name != "kind" and not features[1:]):
            pairs &= step >= 0
        pairs &= abs(step) <= (rule.within or np.inf)
    change = (y - y[:, None]) / (y[:, None] if isinstance(rule.tolerance, str) else 1)
    signed = {"never-increases": change, "never-decreases": -change, "flat": abs(change)}
    return signed[rule.expect][pairs].max()


RULES = {
    "decision": Rule(expect="flat", scope="near", scale="decision"),
    "range": Rule(expect="flat", scope="near", tolerance=0.2),
    "share": Rule(expect="flat", scope="near", tolerance="50%"),
    "limit": Rule(expect="at-most", limit=0.7, where={"b": {"min": 5}}),
    "floor": Rule(expect="at-least", limit=0.2),
    "monotone": Rule("b", "never-increases", tolerance=0.01),
    "code": Rule("c", "never-decreases", tolerance=0.02, within=2),
    "category": Rule("kind", "flat", tolerance=0.2),
    "list": Rule(["a", "kind"], "flat", tolerance=0.3),
    "together": Rule(["a", "c"], "never-decreases", tolerance="5%"),
    "flips": Rule("a", "flat", scale="decision"),
}
CASES = [
    *itertools.product(["booster", "linear", "curved", "ties", "network"], RULES),
    *itertools.product(["policy"], ["decision", "flips"]),
    ("classes", "decision"),
]


def checked(model, rule, X=None, **options):
    options = {"scope": "near", "around": AROUND, "schema": schema(), "time_limit": 4} | options
    return paribus.check(model, rows() if X is None else X, rule, **options)


@pytest.mark.quick("booster-decision", "booster-list", "linear-range", "ties-decision")
@pytest.mark.parametrize(("name", "kind"), CASES, ids=map("-".join, CASES))
def test_each_row_is_decided_as_enumeration_decides_it(name, kind):
    model, rule = fitted(name), RULES[kind]
    report = checked(model, rule)
    lines, line = report.near(rule).set_index("row"), report.to_frame().iloc[0]
    truth = pd.Series(
        {at: worst_near(model, rule, at) for at in np.flatnonzero(rule.selects(rows()))}
    ).dropna()
    is_broken = truth > rule._objective.tolerance + 1e-9
    assert lines["status"].to_dict() == is_broken.map({True: "broken", False: "proved"}).to_dict()
    assert (lines["worst"] <= truth + 1e-9).all() and (truth <= lines["bound"] + 1e-9).all()
    assert line["bound"] <= 1.011 * line["worst"] + 1e-9
    assert report.violations(rule)["row"].tolist() == truth.index[is_broken].tolist()
    for row in truth.index[is_broken][:4]:
        witness = report.witness(rule, row)
        near = inputs_near(row, free=(("kind", (0, 1, 2)),) if "kind" in rule._features else ())
        assert len(witness.inputs.merge(near, on=[*AMOUNTS, "kind"])) == len(witness.inputs)
        y = answers(model, witness.inputs, rule.scale)
        assert abs(y[-1] - (y[0] if len(y) > 1 else rule.limit)) == pytest.approx(
            abs(witness.change)
        )
    assert "near" in str(report)
