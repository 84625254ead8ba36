"""What Paribus can't know about a table, it suspects aloud, and otherwise it is quiet."""

import numpy as np
import pandas as pd
import pytest

import paribus

RNG = np.random.default_rng(0)
JOBS = pd.DataFrame({"pay": RNG.normal(size=300), "job": RNG.choice(list("abcd"), 300)})


def notes(X, **options):
    def model(rows):
        return np.zeros(len(rows))

    return " ".join(paribus.probe(model, X, **options).notes)


@pytest.mark.parametrize("dtype", [bool, float, "uint8"])
@pytest.mark.parametrize("drop_first", [False, True])
def test_indicator_columns(dtype, drop_first):
    X = pd.get_dummies(JOBS, dtype=dtype, drop_first=drop_first)
    for rows in (X, X[["job_b", "pay", "job_d", "job_c"]], X.to_numpy(float)):
        with pytest.warns(paribus.ParibusWarning, match="indicator columns"):
            assert "indicator columns" in notes(rows)
    assert "indicator" not in notes(X, features="pay")


@pytest.mark.parametrize("codes", [[999], [9998, 9999], [-9, -8, -7], [-1], [-999.9], [365243]])
def test_codes_among_amounts(codes):
    days = np.where(RNG.random(400) < 0.2, RNG.choice(codes, 400), RNG.integers(0, 60, 400))
    with pytest.warns(paribus.ParibusWarning, match="looks like a code"):
        assert str(codes[0]) in notes(pd.DataFrame({"days": days}))


@pytest.mark.filterwarnings("error")
def test_ordinary_columns_draw_no_warning(credit):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.random((300, 12)) < rng.uniform(0.01, 0.5, 12)).add_prefix("flag")
        X["skewed"], X["count"] = rng.lognormal(0, 2, 300).round(), rng.poisson(3, 300)
        X["change"], X["age"] = rng.integers(-1, 30, 300), rng.integers(18, 100, 300)
        X["fee"] = rng.uniform(1_000, 1_100, 300) * (rng.random(300) < 0.5)
        assert "look" not in notes(X)
    assert "look" not in notes(credit[0])
