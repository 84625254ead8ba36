"""The two tree kernels, against brute force and against each other."""

from unittest.mock import patch

import made
import numpy as np
import pytest
import slow
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import paribus

MODELS = {
    "xgboost": lambda: XGBRegressor(n_estimators=12, n_jobs=1),
    "zero is blank": lambda: XGBRegressor(n_estimators=6, missing=0, n_jobs=1),
    "lightgbm": lambda: LGBMRegressor(n_estimators=70, num_leaves=6, verbose=-1, n_jobs=1),
    "pipeline": lambda: made.prepared(ExtraTreesRegressor(3, max_depth=7, random_state=0)),
}


def walking():
    return patch("paribus.engines.trees.masks.compiled", return_value=None)


def was_swept(found):
    return found._context.choice.engine.engine.source.program is not None


def fitted(name, seed, rows):
    X, y = made.table(seed, rows, levels=name == "pipeline")
    return MODELS[name]().fit(X[:300], y[:300]), X


@pytest.mark.slow
@given(st.sampled_from(list(MODELS)), st.integers(0, 10_000), st.sampled_from([0.02, 0.3, 5]))
def test_each_kernel_equals_brute_force(name, seed, radius):
    model, X = fitted(name, seed, 150)
    options = {"rows": 3, "radius": radius, "rounding": 1e-9 if name == "lightgbm" else 2e-6}
    assert was_swept(slow.assert_exact(model, model.predict, X, **options))
    with walking():
        assert not was_swept(slow.assert_exact(model, model.predict, X, **options))


@pytest.mark.thinned(5)
@pytest.mark.parametrize("features", [None, ["rate", "size"]])
@pytest.mark.parametrize("name", MODELS)
def test_the_kernels_agree_on_many_rows_and_a_row_does_not_depend_on_the_others(name, features):
    model, X = fitted(name, 0, 4_500)
    schema = paribus.Schema.infer(X)

    def figures(rows):
        found = paribus.probe(model, rows, features=features, schema=schema, n_jobs=1)
        return found.to_frame()[slow.FIGURES].to_numpy()

    swept, last = figures(X), figures(X[-65:])
    np.testing.assert_array_equal(last[:, 2:], swept[-len(last) :, 2:])
    with walking():
        np.testing.assert_allclose(figures(X), swept, rtol=0, atol=1e-12)


def test_one_huge_leaf_does_not_cost_the_small_ones_their_precision():
    X = np.arange(40.0)[:, None]
    model = DecisionTreeRegressor(criterion="absolute_error").fit(
        X, np.append(np.arange(39) * 1e-3, 1e9)
    )
    found = paribus.probe(model, X[5:6], delta=2, schema=paribus.Schema.infer(X)).to_frame()
    assert found["rise"][0] == pytest.approx(np.ptp(model.predict(X[3:8])), abs=1e-15)
