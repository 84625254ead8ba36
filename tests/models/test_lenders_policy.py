"""The lender's whole decision, with its knock-outs and its second segment."""

import numpy as np
import pytest

import paribus
from benchmarks import lender

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def case(data_dir):
    return lender.policy(), lender.applicants()[0], lender.with_limits(lender.careful_schema())


def test_it_decides_as_the_lenders_own_code_does(case):
    policy, X, _ = case
    large = lender.for_large_loans().predict_proba(X.drop(columns="addr_state"))[:, 1]
    risk = np.where(X.eval(lender.LARGE_LOAN), large, lender.calibrated().predict_proba(X)[:, 1])
    fires = np.array([X.eval(text) for text in lender.KNOCK_OUTS.values()])
    approved = (risk < lender.THRESHOLD) & ~fires.any(axis=0)
    np.testing.assert_array_equal(policy.predict(X) == "approved", approved)


def test_its_probes_are_exact(case):
    policy, X, schema = case
    found = paribus.probe(policy, X[:300], schema=schema)
    lines = found.to_frame()
    assert set(lines["guarantee"]) == {"exact"}
    flips = lines[lines["highest"] > lines["lowest"]].groupby("feature").head(2)
    assert {"funded_amnt", "annual_inc", "verification_status"} <= set(flips["feature"])
    for line in flips.itertuples():
        assert len(set(policy.predict(found.witness(line.row, line.feature).inputs))) == 2


def test_its_plans_are_exact_and_its_own_predict_approves_them(case):
    policy, X, schema = case
    is_declined = policy.predict(X) == "declined"
    is_knocked_out = np.any([X.eval(text) for text in lender.KNOCK_OUTS.values()], axis=0)
    rows = X.iloc[
        [*np.flatnonzero(is_declined & ~is_knocked_out)[:25], *np.flatnonzero(is_knocked_out)[:15]]
    ]
    found = paribus.recourse(policy, rows, want="approved", max_changes=3, schema=schema)
    plans = found.plans()
    assert set(plans["guarantee"]) == {"exact"}
    assert set(plans["status"]) == {"found", "impossible"}
    changed = lender.with_ratios(found.apply(rows))
    assert set(policy.predict(changed)) == {"approved"}
    was_large = rows.loc[changed.index].eval(lender.LARGE_LOAN)
    assert (was_large & ~changed.eval(lender.LARGE_LOAN)).any()
