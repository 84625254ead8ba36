"""A quick slice of the differential suite. `python -m benchmarks.differential` is the long run."""

from collections import Counter

import pytest
from differential import everywhere, harness
from differential.case import Case

import paribus


@pytest.mark.parametrize("name", harness.draws())
@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 10), marks=pytest.mark.slow)])
def test_every_exact_answer_is_the_model_s_own(name, seeds):
    tally = sum((harness.run(name, seed, harness.compare) for seed in seeds), Counter())
    assert tally["exact"] > 0


@pytest.mark.parametrize("name", harness.draws())
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_no_input_breaks_a_rule_by_more_than_its_bound(name, seed):
    tally = harness.run(name, seed, everywhere.compare)
    decided = tally["passed"] + tally["failed"] + tally["undecided"]
    assert decided == 2 * tally["models"]
    assert tally["models"] or tally["refused"]


@pytest.mark.slow
def test_a_power_in_a_pipeline_when_no_box_is_left_to_halve():
    assert harness.run("mixing_steps", 103, everywhere.compare)["models"] == 1


def test_the_suite_notices_a_wrong_answer():
    import numpy as np
    from sklearn.linear_model import LinearRegression

    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    model = LinearRegression().fit(X, X[:, 0])

    def bumped(rows):
        return model.predict(rows) + ~np.isin(rows[:, 0], X[:, 0]) * 1e-3

    assert paribus.probe(model, X).to_frame()["guarantee"].eq("exact").all()
    with pytest.raises(AssertionError, match="by the model"):
        harness.compare(Case(model, bumped, X, {}), rng)
