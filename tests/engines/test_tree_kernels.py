"""The two tree kernels, against brute force and against each other."""

from contextlib import nullcontext
from unittest.mock import patch

import made
import numpy as np
import pandas as pd
import pytest
import slow
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from scipy.special import expit
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import paribus
from paribus.engines.lanes import sigmoids
from paribus.engines.lines.trees import summary
from paribus.engines.lines.trees.ranking import ranks_of
from paribus.ir.output import Oracle

MODELS = {
    "xgboost": lambda: XGBRegressor(n_estimators=12, n_jobs=1),
    "zero is blank": lambda: XGBRegressor(n_estimators=6, missing=0, n_jobs=1),
    "lightgbm": lambda: LGBMRegressor(n_estimators=70, num_leaves=6, verbose=-1, n_jobs=1),
    "pipeline": lambda: made.prepared(ExtraTreesRegressor(3, max_depth=7, random_state=0)),
}


def walking():
    return patch("paribus.engines.lines.trees.masks.compiled", return_value=None)


def was_swept(found):
    return found._context.choice.engine.source.program is not None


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


@pytest.mark.quick("xgboost-None", "lightgbm-features1")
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


@pytest.mark.parametrize(
    "options", [{}, {"output": 0}, {"scale": "raw"}, {"scale": "raw", "output": 0}, {"radius": 5}]
)
def test_statistics_without_curves_are_those_of_the_curves(options):
    X, y = made.table(1, 700, levels=False)
    model = XGBClassifier(n_estimators=15, n_jobs=1).fit(X, y > np.median(y))
    found = paribus.probe(model, X, engine="exact", **options)
    assert found._context.choice.summary is not None
    with patch("paribus.engines.lines.trees.engine.ForestSummary.of", return_value=None):
        by_curves = paribus.probe(model, X, engine="exact", **options)
    pd.testing.assert_frame_equal(found.to_frame(), by_curves.to_frame(), check_exact=True)


def test_a_wrong_summary_is_refuted():
    model, X = fitted("xgboost", 0, 300)
    right = summary.summarise

    def wrong(*arguments):
        right(*arguments)
        arguments[-2][2][601] = 1e3

    refused = pytest.raises(paribus.NotExactError, match="self-check")
    with patch.object(summary, "summarise", wrong), refused:
        paribus.probe(model, X.fillna(1.0), engine="exact", n_jobs=1)


@pytest.mark.parametrize("kernel", [nullcontext, walking])
def test_the_self_check_asks_no_more_about_twice_the_rows(kernel):
    X = np.random.default_rng(0).normal(size=(120_000, 2))
    model = DecisionTreeRegressor(max_depth=4).fit(X[:500], X[:500].prod(axis=1))

    def asked(rows):
        counter = patch.object(Oracle, "__call__", autospec=True, side_effect=Oracle.__call__)
        with kernel(), counter as calls:
            paribus.probe(model, rows, engine="exact", n_jobs=1)
        return sum(len(call.args[1]) for call in calls.call_args_list)

    assert 1_000 < asked(X) < 1.1 * asked(X[:60_000])


def test_walking_makes_room_when_one_row_has_too_many_jumps():
    model, X = fitted("lightgbm", 0, 200)
    with walking():
        usual = paribus.probe(model, X, radius=5, engine="exact").to_frame()
        with patch("paribus.engines.lines.trees.walking._JUMPS", 1):
            cramped = paribus.probe(model, X, radius=5, engine="exact").to_frame()
    pd.testing.assert_frame_equal(cramped, usual, check_exact=True)


FLOATS = st.floats(allow_nan=False) | st.sampled_from([0.0, 1.0, 5e-324, 1.7e308, -1.7e308])


@given(st.lists(FLOATS, max_size=30), st.lists(FLOATS, max_size=30))
def test_ranks_are_those_of_a_plain_search(cuts, values):
    cuts = np.unique(np.array(cuts, dtype=np.float64))
    with np.errstate(over="ignore"):
        values = np.concatenate([values, cuts, np.nextafter(cuts, -np.inf)])
    assert ranks_of(cuts, values).tolist() == np.searchsorted(cuts, values, "right").tolist()


def test_the_sigmoid_of_lanes():
    z = np.append(np.random.default_rng(0).normal(size=5_003) * 12, [0, 700, -700, np.inf, np.nan])
    np.testing.assert_allclose(sigmoids(z), expit(z), rtol=1e-15)
    assert sigmoids(np.array([0.0, 40.0, -np.inf])).tolist() == [
        0.5,
        1,
        pytest.approx(0, abs=1e-300),
    ]


def test_one_huge_leaf_does_not_cost_the_small_ones_their_precision():
    X = np.arange(40.0)[:, None]
    model = DecisionTreeRegressor(criterion="absolute_error").fit(
        X, np.append(np.arange(39) * 1e-3, 1e9)
    )
    found = paribus.probe(model, X[5:6], delta=2, schema=paribus.Schema.infer(X)).to_frame()
    assert found["rise"][0] == pytest.approx(np.ptp(model.predict(X[3:8])), abs=1e-15)
