"""A sentence claims no more than was found, and a figure has one value everywhere."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import paribus
from paribus import Above, Below, Rule
from paribus.report.text import number

X = pd.DataFrame({"inc": np.arange(1000, 1100), "age": np.arange(100) % 2 * 20 + 18})
LABELLED = (
    paribus.Schema.infer(X).edit("inc", label="income", direction="up").edit("age", frozen=True)
)


def steps(*outputs):
    """A model of the income alone, with steps of equal width."""
    return DecisionTreeRegressor().fit(X, np.repeat(outputs, len(X) // len(outputs)))


def words(result):
    return " ".join(str(result).split())


def page(result, tmp_path, **keys):
    result.report(tmp_path / "page.html", **keys)
    return html.unescape((tmp_path / "page.html").read_text())


@pytest.mark.slow
def test_crossing_a_rules_cut_off_is_one_figure_and_no_decision(tmp_path):
    """The largest fall stays above the cut-off, and a smaller one crosses it."""
    risk = np.repeat([0.35, 0.25, 0.9, 0.5], 25)
    model = DecisionTreeClassifier().fit(
        pd.concat([X, X]), np.repeat([1, 0], len(X)), sample_weight=np.append(risk, 1 - risk)
    )
    policy = paribus.Policy(model, approve=Below(0.3), decline={"young": "age < 21"})
    rule = Rule("inc", "never-decreases", scale="probability", output=1, cutoff=0.3)
    review = paribus.review(policy, X, rules=rule, by="age", schema=LABELLED)
    text = page(review, tmp_path)
    assert re.findall(r"across the cut-off of 0.3 for (\w+) of them", text) == ["100"] * 3
    assert "changes the decision" not in review.to_frame()["finding"][0]
    assert "flips" not in text.partition("Rules by age")[2].partition("</section>")[0]
    assert "income: never-decreases" in review.to_frame()["finding"][0]
    assert "inc: never" not in text


def test_a_witness_stays_on_its_side_of_the_cut_off():
    rule = Rule("inc", "never-increases", cutoff=0.3)
    report = paribus.check(steps(0.29951, 0.6), X, rule, schema=LABELLED)
    assert "is 0.2995;" in str(report.witness(rule))
    assert re.search(r"FAILED: income: never-increases.*With income at 1,0\d\d,", words(report))
    assert report.to_frame()["rule"].tolist() == ["inc: never-increases"]


def test_years_get_no_comma():
    years = pd.DataFrame({"built": np.arange(1920, 2020)})
    report = paribus.check(lambda X: X["built"] / 100, years, Rule("built", "flat"))
    assert "built at 1920" in words(report)
    assert not re.search(r"\d,\d", words(report))


@pytest.mark.parametrize(
    ("keys", "claim"),
    [
        ({"margin": 0.5}, "gets there and still works if each amount goes up to 50% of its span"),
        ({"also": [steps(0, 0, 1, 0)]}, "gets there under this model and 1 other at once"),
    ],
)
def test_a_proof_that_there_is_no_plan_names_all_that_was_asked(keys, claim):
    asked = {"want": Above(0.5), "max_changes": 2, "schema": LABELLED}
    assert "aise income" in paribus.recourse(steps(0, 1, 0, 0), X[:2], **asked).explain(0)
    found = paribus.recourse(steps(0, 1, 0, 0), X[:2], **asked, **keys)
    assert claim in found.explain(0)
    assert "That is proved" in found.explain(0)
    assert claim in words(found)


def test_a_feature_that_both_models_use_is_not_added():
    old, new = (lambda X, w=w: X["inc"] + w * (X["age"] > 20) for w in (0.01, 50))
    rows = X.assign(age=X["age"].astype("category"))
    old, new = (DecisionTreeRegressor().fit(X, each(X)) for each in (old, new))
    for models, change in (((old, new), "stronger"), ((new, old), "weaker")):
        models = [lambda X, m=m: m.predict(X.astype(int)) for m in models]
        assert (
            paribus.compare(*models, rows).effects().set_index("feature")["change"]["age"] == change
        )


@pytest.mark.slow
def test_a_price_tells_its_rows_from_made_up_inputs_and_has_no_flips(tmp_path):
    review = paribus.review(
        steps(10, 140, 30, 900),
        X[:50],
        previous=steps(10),
        rules=Rule("inc", "flat"),
        by="age",
        schema=X,
    )
    text = page(review, tmp_path)
    assert "up to 130 for these rows, and by up to 890 over all possible inputs" in text
    assert "flips" not in text


def test_numbers_have_no_exponent_until_they_are_huge():
    assert [number(each, 2) for each in (142.3, -99.7, 0.1234)] == ["142", "-100", "0.12"]
