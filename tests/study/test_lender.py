"""The lender's set-up gives the same answers with no schema as with a careful one."""

import dataclasses

import pandas as pd
import pytest

import paribus
from benchmarks import lender
from paribus import Rule, Schema
from paribus.data import inference
from paribus.data.rows import as_rows

pytestmark = pytest.mark.usefixtures("data_dir")


def by_hand(X):
    """Nothing in it is learnt, but each column's own range."""
    features = inference.infer(as_rows(X), {}, lender.FORMULAS)
    schema = Schema(dataclasses.replace(f, derived=lender.FORMULAS.get(f.name)) for f in features)
    schema._seen = {"all_util": X["all_util"].to_numpy(float)}
    return schema.edit("all_util", special=[999]).edit("term", values=[36, 60])


def test_the_careful_schema_is_the_inferred_one():
    loans, applicants = lender.loans()[0], lender.applicants()[0]
    assert Schema.infer(loans) == lender.careful_schema() == by_hand(loans)
    assert Schema.infer(applicants) == by_hand(applicants)


def questions(model):
    rules = [Rule("term", "never-decreases"), Rule("annual_inc", "never-increases")]
    free = list(lender.CAN_CHANGE)
    return {
        "probe": lambda X, **schema: paribus.probe(model, X, **schema),
        "check": lambda X, **schema: paribus.check(model, X, rules, **schema),
        "recourse": lambda X, **schema: paribus.recourse(
            model, X, want=False, features=free, **schema
        ),
        "reasons": lambda X, **schema: paribus.reasons(model, X, want=False, **schema),
    }


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["probe", "check", "recourse", "reasons"])
def test_the_answers_are_the_same(verb):
    ask, X = questions(lender.model(60))[verb], lender.applicants()[0]
    pd.testing.assert_frame_equal(ask(X).to_frame(), ask(X, schema=by_hand(X)).to_frame())
    if verb in ("probe", "check"):  # Costs and reasons also look at the rows of a reference table.
        schemas = lender.loans()[0], lender.careful_schema()
        pd.testing.assert_frame_equal(*(ask(X[:200], schema=each).to_frame() for each in schemas))


@pytest.mark.slow
def test_plans_are_for_applicants_who_can_exist():
    model, X = lender.model(60), lender.applicants()[0][:300]
    free = [*lender.CAN_CHANGE, "term", "all_util"]
    after = paribus.recourse(model, X, want=False, features=free).apply(X)
    assert len(after) > 20
    pd.testing.assert_frame_equal(after, lender.with_ratios(after))
    assert not model.predict(after).any()
    assert set(after["term"]) <= {36, 60}
    assert (after["all_util"] == 999).equals(X["all_util"][after.index] == 999)
