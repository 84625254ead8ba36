"""The brute-force theorem, by seeded simulation, and the bound from a Lipschitz constant."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paribus import Feature, InputError, Queries, Schema, probe

TRIALS = 2_000
SCHEMA = Schema([Feature(0, "continuous", -1, 1, 2)])


def rejected(model, engine, trials=TRIALS):
    found = probe(model, np.zeros((trials, 1)), delta=1, tolerance=0, engine=engine, schema=SCHEMA)
    return (found.to_frame()["verdict"] != "flat").mean()


def bump(centre):
    return lambda X: np.maximum(0, 0.1 - np.abs(X[:, 0] - centre))


def near(rate):
    return pytest.approx(rate, abs=3 * np.sqrt(rate * (1 - rate) / TRIALS))


@pytest.mark.parametrize("n", [1, 10, 30])
def test_the_uniform_test_has_the_stated_sensitivity(n):
    plan = Queries(n, "uniform", lipschitz=1)
    assert plan.sensitivity(0.1, 2) == pytest.approx(1 - 0.9**n)
    assert rejected(bump(0.5), plan) == near(1 - 0.9**n)
    assert rejected(bump(5), plan) == 0


def test_a_bump_at_an_end_is_half_as_wide_and_is_caught_by_asking_the_ends():
    plan = Queries(10, "uniform")
    assert rejected(lambda X: bump(1)(X) * (X[:, 0] < 1), plan) == near(1 - 0.95**10)
    assert rejected(bump(1), plan) == 1


def test_the_fewest_queries_for_a_sensitivity():
    uniform, grid = (
        Queries.for_sensitivity(0.99, 0.1, 2, lipschitz=1, design=design)
        for design in ("uniform", "grid")
    )
    assert (uniform.n, grid.n) == (44, 12)
    assert all(rejected(bump(centre), grid, 1) for centre in np.linspace(-1, 1, 41))
    assert Queries(11, lipschitz=1).sensitivity(0.1, 2) == 0
    assert not rejected(bump(0.22), Queries(10), 1)


@given(st.floats(1, 40), st.floats(0, 6), st.integers(2, 12), st.sampled_from(["grid", "uniform"]))
def test_the_truth_lies_within_the_error_bound(speed, phase, n, design):
    def ask(engine):
        def model(X):
            return np.sin(speed * X[:, 0] + phase)

        return probe(model, [[0.2]], delta=1, engine=engine, schema=SCHEMA).to_frame().iloc[0]

    seen, truth = ask(Queries(n, design, lipschitz=speed)), ask(Queries(5_000))
    assert (seen.guarantee, truth.guarantee) == ("bounded", "sampled")
    for name in ("rise", "fall", "lowest", "highest"):
        assert abs(truth[name] - seen[name]) <= seen.error_bound


def test_queries_that_contradict_the_constant_raise():
    with pytest.raises(InputError, match="lipschitz=1 is wrong"):
        rejected(lambda X: 2 * X[:, 0], Queries(5, lipschitz=1), 1)
