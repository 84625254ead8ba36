"""With warnings off, no verb proves or advises anything from a doubt or from a guess."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import paribus
from paribus import Rule, Schema

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"amount": RNG.integers(1_000, 9_000, 400), "price": RNG.integers(5_000, 20_000, 400)}
)
X = X.eval("ratio = amount / price")
REFUSED = X.ratio > 0.5
NEARLY = {
    "most rows": X.assign(ratio=X.ratio.where(X.index % 100 != 99, X.ratio * 1.01)),
    "rounded": X.round(2),
    "capped": X.assign(ratio=X.ratio.clip(upper=0.9)),
    "unstated": X,
}


def stump(rows, labels):
    return DecisionTreeClassifier(max_depth=1).fit(rows, labels)


@pytest.fixture(
    params=["most rows", *(pytest.param(each, marks=pytest.mark.slow) for each in list(NEARLY)[1:])]
)
def doubted(request):
    """The model looks at the ratio alone, so to it the amount seems not to matter."""
    rows = NEARLY[request.param]
    silent = Schema.from_toml(Schema.infer(X).edit("ratio", derived=None).to_toml())
    return stump(rows, REFUSED), rows, {"schema": silent if request.param == "unstated" else None}


def assert_remedy(result):
    assert sum("edit('ratio', independent=True)" in each for each in result.notes) == 1


def test_no_rule_passes(doubted):
    model, rows, schema = doubted
    for scope in ("rows", "all"):
        report = paribus.check(model, rows, Rule("amount", "flat", scope=scope), **schema)
        assert report.to_frame()["status"].tolist() == ["undecided"]
        assert_remedy(report)


def test_no_line_is_exact(doubted):
    model, rows, schema = doubted
    found = paribus.probe(model, rows, **schema)
    assert "exact" not in set(found.to_frame()["guarantee"])
    assert_remedy(found)


@pytest.mark.parametrize("changes", [1, 2])
@pytest.mark.parametrize("features", [["amount", "price"], None])
def test_no_plan_is_found_or_impossible(doubted, changes, features):
    model, rows, schema = doubted
    found = paribus.recourse(
        model, rows, want=False, features=features, max_changes=changes, **schema
    )
    assert set(found.plans()["status"]) == {"already", "not_found"}
    assert_remedy(found)


def test_no_reason_is_exact(doubted):
    model, rows, schema = doubted
    found = paribus.reasons(model, rows, want=False, **schema)
    assert "exact" not in set(found.to_frame()["guarantee"])
    assert_remedy(found)


def test_no_review_passes(doubted):
    model, rows, schema = doubted
    found = paribus.review(model, rows, want=False, rules=Rule("amount", "flat"), **schema)
    assert not found.passed
    assert_remedy(found)


PLAIN = X[["amount", "price"]]
FEW = PLAIN[PLAIN.amount > 6_000][:4]
"""A smaller amount would help, but none of these rows has one."""


@pytest.mark.quick("none")
@pytest.mark.parametrize("schema", [None, FEW, Schema.infer(FEW)], ids=["none", "table", "schema"])
def test_nothing_is_proved_from_a_handful_of_rows(schema):
    model, other = (stump(PLAIN, PLAIN.amount > cut) for cut in (5_000, 3_000))
    for changes in (1, 2):
        found = paribus.recourse(model, FEW, want=False, max_changes=changes, schema=schema)
        assert "impossible" not in set(found.plans()["status"]) | set(found.to_frame()["status"])
    lines = paribus.reasons(model, FEW, want=False, schema=schema).to_frame()
    assert not lines["sentence"].str.contains("No single feature can").any()
    assert "exact" not in set(lines["guarantee"])
    assert not paribus.check(model, FEW, Rule("amount", "flat", scope="all"), schema=schema).passed
    assert not paribus.compare(model, other, FEW, scope="all", schema=schema).equivalent
