"""A level that reaches the model misspelt makes its feature look flat, and a rule pass."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import paribus
from paribus import InputError, ModelError, ParibusWarning, Rule, Schema, check, probe

RNG = np.random.default_rng(0)
CODES, SIZES = RNG.integers(0, 3, 300), RNG.normal(size=300).round(3)
Y = CODES + SIZES > 1
CLEAN, SPACED, WORDS = ("own", "rent", "let"), (" own", " rent", " let"), ("None", "rent", "NA")


def table(levels):
    return pd.DataFrame({"home": np.array(levels, dtype=object)[CODES], "size": SIZES})


def boosted(levels):
    settings = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return CatBoostClassifier(15, cat_features=["home"], **settings).fit(table(levels), Y)


@pytest.fixture
def function(cli):
    def written(body):
        Path("mine.py").write_text(f"def f(X): return {body}")
        sys.modules.pop("mine", None)
        importlib.invalidate_caches()
        return "mine.py:f"

    return written


def predictions(cli, model, flags=""):
    run = cli(f"probe {model} a.csv --features home --save out.json {flags}")
    assert run.status == 0, run.err
    return paribus.load("out.json").to_frame()["prediction"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trained", "saved"),
    [(SPACED, SPACED), (CLEAN, SPACED), (WORDS, WORDS), (WORDS, ("None", " rent ", "NA"))],
)
def test_a_file_s_levels_reach_the_model_as_it_knows_them(cli, function, trained, saved):
    table(saved).to_csv("a.csv", index=False)
    (model := boosted(trained)).save_model("m.cbm")
    np.testing.assert_allclose(predictions(cli, "m.cbm"), model.predict_proba(table(trained))[:, 1])
    codes = {level: code for code, level in enumerate(trained)}
    for lookup in (f"map({codes}).fillna(-1)", f"map({codes})"):  # The second refuses the unknown.
        assert predictions(cli, function(f"X.home.{lookup}")).tolist() == CODES.tolist()


def test_a_blank_stays_one_for_a_model_that_knows_no_such_level(cli, function):
    table(WORDS).to_csv("a.csv", index=False)
    assert predictions(cli, function("X.home.isna()")).tolist() == (CODES != 1).tolist()


def test_a_schema_settles_two_spellings_that_the_model_tells_apart(cli, function):
    table(SPACED).to_csv("a.csv", index=False)
    run = cli(f"probe {function('X.home.str.len()')} a.csv")
    assert run.status == 2
    assert all(word in run.err for word in ("line 2", "'home'", "--schema"))
    for levels in (CLEAN, SPACED):
        Path("s.toml").write_text(Schema.infer(table(levels)).to_toml())
        wanted = table(levels)["home"].str.len().tolist()
        assert predictions(cli, "mine.py:f", "--schema s.toml").tolist() == wanted


def test_a_schema_does_not_respell_levels_behind_the_model_s_back(cli):
    table(SPACED).to_csv("a.csv", index=False)
    boosted(SPACED).save_model("m.cbm")
    Path("s.toml").write_text(Schema.infer(table(CLEAN)).to_toml())
    run = cli("probe m.cbm a.csv --schema s.toml")
    assert run.status == 2
    assert "correct the schema" in run.err


def test_catboost_is_never_asked_about_levels_that_it_does_not_know():
    model = boosted(CLEAN)
    calibrated = CalibratedClassifierCV(FrozenEstimator(model)).fit(table(CLEAN), Y)
    assert not check(model, table(CLEAN), Rule("home", "flat")).passed
    for each in (model, calibrated):
        with pytest.raises(InputError, match="Spell them as in training"):
            check(each, table(["OWN", "RENT", "LET"]), Rule("home", "flat"))
    with pytest.raises(
        ModelError, match="no missing value in a category, and there is one in 'home'"
    ):
        probe(model, table(["own", "rent", None]))


def test_a_schema_s_levels_are_matched_with_the_model_s():
    X = table(SPACED).astype({"home": "category"})
    model, schema = LGBMClassifier(n_estimators=5, verbose=-1).fit(X, Y), Schema.infer(X)

    def found(*levels):
        return probe(model, X, schema=schema.edit("home", levels=levels)).to_frame()

    pd.testing.assert_frame_equal(found("Let", "Own", "Rent"), probe(model, X).to_frame())
    with pytest.warns(ParibusWarning, match="never saw 'boat'"):
        found(*SPACED, "boat")
    with pytest.raises(InputError, match="knows none of them"):
        found("1", "2", "3")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("third", ["unknown", np.nan])
def test_an_imputers_word_is_a_level_only_if_rows_hold_it(third):
    X = pd.DataFrame({"home": np.array(["own", "rent", third], dtype=object)[CODES]})
    imputer = SimpleImputer(strategy="constant", fill_value="unknown")
    model = make_pipeline(imputer, OneHotEncoder(), LogisticRegression()).fit(X, Y)
    for schema in (None, Schema.infer(X)):
        levels = probe(model, X, schema=schema).schema["home"].levels
        assert levels == tuple(sorted(X["home"].dropna().unique()))
        assert {type(each) for each in levels} == {str}
