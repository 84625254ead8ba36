"""Models too large to enumerate, against mixed-integer programs that share no code with Paribus."""

import functools

import numpy as np
import pytest

import paribus
from benchmarks import highs_peer
from benchmarks.plan_cases import coded, credit, models
from benchmarks.plan_limits import cost_within_limits

each_kind = pytest.mark.parametrize("kind", models())


@functools.cache
def fitted(kind, is_coded):
    case = coded(credit()) if is_coded else credit()
    return case, models()[kind].set_params(n_estimators=12).fit(case.X, case.y)


def largest(case, model, kind, rule):
    """On the scale of the program, whose forest adds up each tree's lead over one half."""
    scale, factor = ("probability", 12) if kind == "Forest" else ("raw", 1)
    report = paribus.check(model, case.X, rule, scope="all", scale=scale, schema=case.schema)
    line = report.to_frame().iloc[0]
    assert line["guarantee"] == "exact"
    return factor * line[["worst", "bound"]].to_numpy(dtype=float)


@each_kind
@pytest.mark.quick("XGBoost")
def test_the_highest_score(kind):
    case, model = fitted(kind, True)
    truth = highs_peer.Program(highs_peer.trees_of(model), case.columns).highest(60)
    rule = paribus.Rule(expect="at-most", limit=0.5 * (kind == "Forest"))
    assert truth.finished
    assert largest(case, model, kind, rule) == pytest.approx([truth.value] * 2, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("expect", "sign"), [("never-increases", 1), ("never-decreases", -1)])
@each_kind
@pytest.mark.quick("XGBoost-never-increases-1", "LightGBM-never-decreases--1")
def test_the_largest_violation_of_a_monotone_rule(kind, expect, sign):
    case, model = fitted(kind, True)
    truth = highs_peer.largest_rise(model, case.columns, list(case.X).index("Income"), sign, 120)
    found = largest(case, model, kind, paribus.Rule("Income", expect))
    assert truth.finished
    assert found == pytest.approx([truth.value] * 2, abs=1e-4)


@each_kind
@pytest.mark.quick("XGBoost")
def test_the_cheapest_plans(kind):
    case, model = fitted(kind, False)
    rows = case.X[model.predict(case.X) == 0][:6]
    plans = paribus.recourse(model, rows, want=1, max_changes=3, cost="span", schema=case.schema)
    program = highs_peer.Program(highs_peer.trees_of(model), case.columns)
    for row, plan in zip(rows.to_numpy(), plans.plans().itertuples(), strict=True):
        truth = program.cheapest(row, 3, 60)
        cost = cost_within_limits(case.columns, row, truth.new, 3) if truth.new else np.nan
        assert (truth.proved, plan.guarantee) == (True, "exact")
        assert plan.cost == pytest.approx(cost, abs=2e-6, nan_ok=True)
