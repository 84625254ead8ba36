"""Categories and shap's game read out of forests, against asking the model about every row."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import paribus
from paribus.attribution.methods import mixing
from paribus.attribution.methods.mixing import Mixer
from paribus.engines.lines import levels


def encoded(encoder, model):
    return make_pipeline(
        make_column_transformer((encoder, ["town", "job"]), remainder="passthrough"), model
    )


def one_hot():
    return OneHotEncoder(handle_unknown="ignore", sparse_output=False)


def boosted():
    return XGBClassifier(n_estimators=8, enable_categorical=True, n_jobs=1)


MODELS = {
    "xgboost": boosted,
    "lightgbm": lambda: LGBMClassifier(n_estimators=8, min_data_per_group=2, verbose=-1, n_jobs=1),
    "histograms": lambda: HistGradientBoostingClassifier(max_iter=6),
    "one-hot forest": lambda: encoded(one_hot(), RandomForestClassifier(6, random_state=0)),
    "ordinal": lambda: encoded(
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), boosted()
    ),
    "calibrated": lambda: CalibratedClassifierCV(boosted(), method="isotonic", cv=2),
}


def table(seed, towns, classes=2, rows=500):
    rng = np.random.default_rng(seed)
    town, job, pay = (
        rng.integers(-1, towns, rows),
        rng.integers(4, size=rows),
        rng.normal(size=rows),
    )
    X = pd.DataFrame(
        {
            "town": pd.Categorical.from_codes(town, [f"t{at:03}" for at in range(towns)]),
            "job": pd.Categorical.from_codes(job, list("abcd")),
            "pay": pay,
        }
    )
    score = rng.normal(size=towns)[town] * (job - 1) + pay
    return X, np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)


def asking():
    return patch("paribus.study.solver.level_engines", return_value={})


def assert_as_the_model(name, seed, towns, classes):
    X, y = table(seed, towns, classes)
    model = MODELS[name]().fit(X, y)
    found = paribus.probe(model, X[:130], features=["town", "job"], schema=X, engine="exact")
    assert list(found._context.choice.levels) == [0, 1]
    rows, own = X[:130], model.predict_proba(X[:130])
    column = own.argmax(axis=1) if classes > 2 else np.ones(130, int)
    for feature, lines in found.to_frame().groupby("feature"):
        cells = (
            pd.Categorical([each] * 130, dtype=X[feature].dtype)
            for each in X[feature].cat.categories
        )
        moved = [own, *(model.predict_proba(rows.assign(**{feature: each})) for each in cells)]
        outputs = np.array(moved)[:, np.arange(130), column]
        np.testing.assert_allclose(lines["lowest"], outputs.min(axis=0), atol=2e-5)
        np.testing.assert_allclose(lines["highest"], outputs.max(axis=0), atol=2e-5)
        assert set(lines["guarantee"]) == {"exact"}


@pytest.mark.parametrize(("towns", "classes"), [(7, 2), (90, 3)])
@pytest.mark.parametrize("name", MODELS)
def test_extremes_over_levels_are_the_models_own(name, towns, classes):
    assert_as_the_model(name, 0, towns, classes)


@pytest.mark.slow
@given(st.sampled_from(list(MODELS)), st.integers(0, 10_000), st.integers(3, 70), st.integers(2, 3))
def test_extremes_over_drawn_levels_are_the_models_own(name, seed, towns, classes):
    assert_as_the_model(name, seed, towns, classes)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["xgboost", "one-hot forest"])
def test_recourse_and_check_say_what_asking_would(name):
    X, y = table(1, 12)
    model = MODELS[name]().fit(X, y)
    rule = paribus.Rule("town", "flat", cutoff=0.5)

    def answers():
        advice = paribus.recourse(model, X, want=1, features=["town", "job"])
        return advice.to_frame(), paribus.check(model, X, rule).to_frame()

    read = answers()
    with asking():
        for own, asked in zip(read, answers(), strict=True):
            pd.testing.assert_frame_equal(own, asked, atol=1e-6)


def test_a_group_of_indicators_is_read_as_one_category():
    X, y = table(2, 6)
    X = pd.get_dummies(X.drop(columns="job"), dtype=float, drop_first=True)
    model = RandomForestClassifier(5, random_state=0).fit(X, y)
    schema = paribus.Schema.infer(X).group("town", columns=list(X.columns[1:]), dropped="t000")
    found = paribus.probe(model, X, features="town", schema=schema)
    assert found._context.choice.levels
    with asking():
        asked = paribus.probe(model, X, features="town", schema=schema)
    pd.testing.assert_frame_equal(found.to_frame(), asked.to_frame(), atol=1e-12)


def test_levels_that_no_split_tells_apart_are_one_case():
    X, _ = table(3, 200)
    X["town"] = X["town"].fillna("t000")
    model = encoded(one_hot(), DecisionTreeRegressor(max_depth=1))
    model.fit(X, X["town"] == X["town"][0])
    found = paribus.probe(model, X, features=["town", "job"])
    assert [len(each.first) for each in found._context.choice.levels.values()] == [2, 1]
    jobs = found.to_frame().query("feature == 'job'")
    assert (jobs["lowest"] == jobs["highest"]).all()


def test_levels_that_were_wrongly_joined_are_asked_instead():
    X, y = table(4, 9)
    model = boosted().fit(X, y)
    with asking():
        asked = paribus.probe(model, X, features="town").to_frame()
    with patch.object(levels, "refined", lambda case, _: case):
        found = paribus.probe(model, X, features="town", engine="exact")
    pd.testing.assert_frame_equal(found.to_frame(), asked, check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_shap_values_are_those_from_asking_the_model(name, classes):
    X, y = table(5, 9, classes)
    X[list("uvwxyzpq")] = np.random.default_rng(0).normal(size=(len(X), 8)) + y[:, None] / 3
    model, given = MODELS[name]().fit(X, y), []
    is_borne_out = Mixer.is_borne_out

    def noted(*arguments):
        given.append(is_borne_out(*arguments))
        return given[-1]

    def values():
        found = paribus.attribute(model, X[:2], method="shap", background=X[2:7], schema=X, rng=0)
        return found.to_frame()

    with patch.object(Mixer, "is_borne_out", noted):
        read = values()
    assert given
    assert all(given)
    with patch.object(Mixer, "of", return_value=None):
        pd.testing.assert_frame_equal(read, values(), atol=2e-5)


def test_shap_asks_the_model_where_the_mixtures_are_misread():
    X, y = table(5, 9, 2)
    model, raw = next(iter(MODELS.values()))().fit(X, y), mixing._Member.raw

    def values():
        return paribus.attribute(model, X[:2], method="shap", background=X[2:7], schema=X, rng=0)

    with patch.object(mixing._Member, "raw", lambda *arguments: raw(*arguments) / 2 + 0.1):
        misread = values()
    with patch.object(Mixer, "of", return_value=None):
        pd.testing.assert_frame_equal(misread.to_frame(), values().to_frame())
