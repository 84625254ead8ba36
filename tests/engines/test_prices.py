"""The bound by prices, and its search, against the model's answer for every input."""

import itertools

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor

import paribus
from paribus import Rule
from paribus.engines.regions import forests

GRID = pd.DataFrame(itertools.product(range(7), range(7), range(6), range(5)), columns=list("abcd"))
X = GRID.assign(c=GRID["c"].where(GRID["c"] > 0), d=GRID["d"].astype("category"))
LOWEST = -100.0


def booster(seed, **settings):
    noise = np.random.default_rng(seed).normal(size=len(X))
    model = LGBMRegressor(n_estimators=40, min_data_per_group=5, verbose=-1, n_jobs=1)
    return model.set_params(**{"num_leaves": 6} | settings).fit(X, noise + np.sin(GRID["a"]))


@pytest.fixture
def by_prices(monkeypatch):
    """Every search uses them from the start."""
    plain = forests.Forests.bounders
    monkeypatch.setattr(
        forests.Forests, "bounders", lambda *a: [*map(forests.PricedBounder, plain(*a))]
    )


def highest(model, **options):
    rule = Rule(expect="at-most", limit=LOWEST, scope="all")
    line = paribus.check(model, X.sample(200, random_state=0), rule, **options).to_frame().iloc[0]
    return line["worst"] + LOWEST, line["bound"] + LOWEST


@pytest.mark.slow
@pytest.mark.usefixtures("by_prices")
@pytest.mark.parametrize("seed", range(3))
def test_the_search_by_prices_ends_at_the_true_extreme(seed):
    model, other = booster(seed), booster(seed + 10)
    y = model.predict(X)
    assert highest(model) == pytest.approx((y.max(), y.max()))
    assert highest(model, time_limit=1e-6)[1] >= y.max() - 1e-9
    line = paribus.check(model, X.head(400), Rule("b", "flat", scope="all"), schema=X).to_frame()
    assert line["bound"][0] == pytest.approx(np.ptp(y.reshape(7, 7, -1), axis=1).max())
    found = paribus.compare(model, other, X.head(400), scope="all", schema=X)
    assert found.bound == pytest.approx(abs(other.predict(X) - y).max())


@pytest.mark.slow
@pytest.mark.usefixtures("by_prices")
def test_effects_that_add_up_are_bounded_exactly_at_the_root():
    model = booster(0, interaction_constraints=[[0], [1], [2], [3]])
    assert highest(model, time_limit=1e-6)[1] == pytest.approx(model.predict(X).max())
