"""Each interval covers the truth about 95 times in 100, in seeded samples."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from paribus.study import intervals

DRAWS = 4_000


def covered(truth, low, high):
    known = ~np.isnan(low)
    return np.mean((low[known] <= truth) & (truth <= high[known]))


def summed(terms):
    return pd.DataFrame({name: values.sum(axis=1) for name, values in terms.items()})


@pytest.mark.parametrize("rows", [10, 40, 1_000])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.93])
def test_a_share(share, rows):
    hits = np.random.default_rng(0).binomial(rows, share, DRAWS)
    assert 0.92 < covered(share, *intervals.wilson(hits, np.array(rows))) < 0.985


@pytest.mark.parametrize("rows", [(5, 300), (30, 30), (339, 2_041)])
@pytest.mark.parametrize("shares", [(0.72, 0.91), (0.2, 0.5), (0.5, 0.5)])
def test_a_ratio_of_shares(shares, rows):
    hits = np.random.default_rng(0).binomial(rows, shares, (DRAWS, 2))
    _, low, high = intervals.ratio_of_shares(hits[:, 0], rows[0], hits[:, 1], rows[1])
    assert 0.93 < covered(shares[0] / shares[1], low, high) < 0.98


def test_a_ratio_at_the_ends():
    ratio, low, high = intervals.ratio_of_shares(np.array([0, 3, 3]), 3, np.array([50, 50, 0]), 50)
    assert ratio[:2].tolist() == [0, 1]
    assert low[0] == 0 < high[0] < 1
    assert low[1] < 0.5 < 1 < high[1]
    assert np.isnan([ratio[2], low[2], high[2]]).all()


@pytest.mark.parametrize("rows", [10, 30, 300])
@pytest.mark.parametrize(
    "costs", [stats.uniform(), stats.expon(), stats.beta(0.6, 4)], ids=["even", "tailed", "costs"]
)
def test_a_mean(costs, rows):
    values = costs.rvs((DRAWS, rows), np.random.default_rng(0))
    centre, low, high = intervals.mean("cost", summed(intervals.mean_terms("cost", values)))
    np.testing.assert_allclose(centre, values.mean(axis=1))
    assert 0.93 < covered(costs.mean(), low, high) < 0.975


def test_a_mean_of_few_or_equal_values():
    values = np.array([[np.nan] * 3, [0.3, np.nan, np.nan], [0.1] * 3])
    found = intervals.mean("cost", summed(intervals.mean_terms("cost", values)))
    expected = [[np.nan, 0.3, 0.1], [np.nan, np.nan, 0.1], [np.nan, np.nan, 0.1]]
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("alike", [0.05, 1, 50])
@pytest.mark.parametrize("share", [0.1, 0.4])
def test_a_share_of_things_that_are_alike_within_a_row(share, alike):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 5, (DRAWS, 80))
    hits = rng.binomial(counts, rng.beta(share / alike, (1 - share) / alike, counts.shape))
    low, high = intervals.clustered("a", summed(intervals.cluster_terms("a", hits, counts)))
    assert 0.93 < covered(share, low, high) < 0.975
