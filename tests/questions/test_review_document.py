"""A reader can decide from a review's first page, and find the evidence for each finding."""

import datetime
import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import paribus
from paribus import Below, InputError, Rule

_rng = np.random.default_rng(0)
X = pd.DataFrame({"income": _rng.integers(20, 200, 240), "debt": _rng.integers(0, 90, 240)})
X["home"] = pd.Categorical(_rng.choice(["own", "rent"], len(X)))
NUMBERS = X[["income", "debt"]]
DEFAULTS = (X["debt"] - X["income"] / 2 + _rng.normal(0, 25, len(X)) > 10).astype(int)
LIMITS = paribus.Schema.infer(NUMBERS).edit("income", direction="up").edit("debt", frozen=True)


def tree(depth):
    return DecisionTreeClassifier(max_depth=depth, min_samples_leaf=6).fit(NUMBERS, DEFAULTS)


def findings(review):
    return review.to_frame().groupby("topic")["finding"].agg(" ".join)


@pytest.fixture
def document(tmp_path):
    def text(review):
        review.report(tmp_path / "review.html")
        return html.unescape((tmp_path / "review.html").read_text())

    return text


@pytest.mark.slow
def test_the_first_page_decides_and_leads_to_the_evidence(document):
    decline = {"much debt": "debt > 70", "low income": "income < 40", "never": "debt > 900"}
    old, new = (paribus.Policy(tree(n), approve=Below(0.3), decline=decline) for n in (2, 6))
    rules = [Rule("income", "flat", name=f"r{at}") for at in range(5)]
    review = paribus.review(new, X, rules=rules, previous=old, y=DEFAULTS, by="home", schema=LIMITS)
    text = document(review)
    first = text.partition("<main>")[2].partition("<nav")[0]
    assert "5 of 5 rules are broken, so do not sign" in first
    assert all(f'"r{at}" is broken for' in first for at in range(5))
    assert f"{(new.predict(X) == 'approved').sum()} (" in first
    assert str(datetime.date.today()) in first
    assert not re.search("SHA-256|hash|swapped|decision for class", first)
    numbers = dict(
        re.findall(r"id=\"(section-\d+)\" class=\"numbered\" style=.--number: '(.*?)'", text)
    )
    for finding in re.findall('<p class="finding">.*?</p>', first, re.DOTALL):
        links = re.findall(r'href="#(.*?)">(.*?)<', finding)
        assert links, finding
        assert all(numbers[place] == number for place, number in links)
    chapters = re.findall("<h2>(.*)</h2>", text)
    assert {"The policy's knock-outs", "What the new model gains or loses"} < set(chapters)
    assert chapters[-1] == "What was tested"

    fires = pd.DataFrame({name: X.eval(condition) for name, condition in decline.items()})
    alone = (fires.sum(axis=1) == 1) & (tree(6).predict_proba(NUMBERS)[:, 1] < 0.3)
    assert (
        f"most: {fires.sum().max()}. For {alone.sum()} applicants, a single"
        in findings(review)["knock-outs"]
    )
    gains = (new.predict(X) == "approved") & (old.predict(X) != "approved")
    assert (
        f"for {DEFAULTS[gains].sum()} of the {gains.sum()} who gain" in findings(review)["outcomes"]
    )


@pytest.mark.slow
def test_a_document_keeps_one_class_and_the_users_own_threshold(document):
    old, new = (
        FixedThresholdClassifier(tree(n), threshold=0.3).fit(NUMBERS, DEFAULTS) for n in (2, 6)
    )
    rule = Rule("income", "never-increases", name="risk")
    review = paribus.review(new, NUMBERS, want=0, rules=rule, previous=old)
    text = re.sub("<svg.*?</svg>", "", document(review), flags=re.DOTALL)
    assert "at the cut-off of 0.3" in text
    assert "the probability of class 0 never falls as income grows" in text
    assert not re.search(r"class 1\b|swapped|(cut-off|threshold) of 0\.7", text)
    before, after = new.predict_proba(review.results["check"].witness(rule).inputs)[:, 0]
    assert re.search(
        f"class 0 is {before:.3g}; at \\d+ it is {after:.3g}", findings(review)["rules"]
    )
    for figure in re.findall(r"a fixed guess gets (\d+%)", findings(review)["SHAP"]):
        assert (
            f"commoner answer scores {figure}"
            in text.partition("<h2>Can SHAP")[2].partition("</p>")[0]
        )


@pytest.mark.slow
def test_recourse_is_claimed_only_under_limits():
    unlimited, limited = (
        findings(paribus.review(tree(3), NUMBERS[:100], want=0, schema=schema))["recourse"]
        for schema in (NUMBERS, LIMITS)
    )
    assert "frozen=True" in unlimited
    assert not re.search(r"\d", unlimited)
    assert limited.startswith(f"Of the {tree(3).predict(NUMBERS[:100]).sum()} refused")


def test_stability_is_that_of_the_decision_at_the_users_cut_off():
    rows = pd.DataFrame({"x": np.arange(1000)})
    model = DecisionTreeRegressor().fit(rows, (rows["x"] >= 300) + 1.0 * (rows["x"] >= 600))
    review = paribus.review(model, rows[::5], want=paribus.Above(1.5), schema=rows)
    reach = int(0.02 * review.schema["x"].span)
    near = rows["x"][::5].between(600 - reach, 599 + reach).sum()
    assert f"the decision for {near} of 200 applicants" in findings(review)["stability"]


@pytest.mark.slow
def test_a_price_needs_no_want_and_says_what_was_learned():
    rows = X.assign(ratio=X["debt"] / X["income"])
    review = paribus.review(
        lambda X: 100 + 50 * X["ratio"] + 9 * (X["home"] == "own"), rows, by="home"
    )
    assert list(review.results) == ["probe", "audit"]
    own = (109 + 50 * rows["ratio"][X["home"] == "own"]).mean()
    assert f"{own:.3g} for 'own'" in findings(review)["groups"]
    assert "learned from the data that ratio is computed" in findings(review)["columns"]


def test_outcomes_need_a_previous_model():
    with pytest.raises(InputError, match="Give previous"):
        paribus.review(tree(2), NUMBERS, want=0, y=DEFAULTS)


@pytest.mark.quick("texts")
@pytest.mark.parametrize("kind", ["images", "texts"])
def test_images_and_texts_are_reviewed_for_shortcuts(document, tmp_path, kind):
    inputs, mark = ["Buy it now please!", "Call me now please."] * 30, "'buy'"
    model = paribus.Model(lambda texts: ["Buy" in each for each in texts], "probabilities")
    if kind == "images":
        inputs, mark = np.random.default_rng(0).random((200, 16, 16)) / 2, "rows 0-1"
        inputs[::4, :2, :2] = 1
        model = paribus.Model(lambda X: X[:, :2, :2].mean(axis=(1, 2)) > 0.9, "probabilities")
    paribus.review(model, inputs, previous=model).save(tmp_path / "whole.json")
    review = paribus.load(tmp_path / "whole.json")
    first = review.to_frame().iloc[0]
    assert (first["topic"], first["status"]) == ("shortcuts", "warning")
    assert mark in first["finding"].lower()
    assert "<h2>Shortcuts</h2>" in document(review)


@pytest.mark.slow
@pytest.mark.parametrize("streaming", ["", "--partition-rows 100"])
def test_the_command_takes_outcomes_and_needs_no_want(cli, streaming):
    import joblib

    amounts = X["debt"] + 20.0 * DEFAULTS + 1
    for name, depth in {"old": 1, "new": 4}.items():
        joblib.dump(DecisionTreeRegressor(max_depth=depth).fit(NUMBERS, amounts), f"{name}.joblib")
    X.assign(claims=amounts).to_csv("rows.csv", index=False)
    line = "review new.joblib rows.csv --trust-model --previous old.joblib --y claims --by home"
    run = cli(f"{line} {streaming}")
    assert run.status == 0, run.err
    assert "the new model predicts better" in " ".join(run.out.split())
    assert "<h2>Groups</h2>" in Path("review.html").read_text()
