"""`compare` on rows: matching two models, summaries, effects, files, pages and the command."""

import math
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import paribus
from paribus import InputError, ParibusWarning, compare

SMALL = {"n_estimators": 5, "num_leaves": 4, "verbose": -1, "n_jobs": 1, "min_child_samples": 5}


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    columns = {
        "a": rng.uniform(0, 10, 200).round(2),
        "b": rng.integers(1990, 2020, 200),
        "home": pd.Categorical(rng.choice(["own", "rent", "kin"], 200)),
    }
    return pd.DataFrame(columns, index=[f"n{at}" for at in range(200)])


def tree(X, y):
    return DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)


def test_lines_and_swaps(X):
    lines = compare(lambda X: X["b"], lambda X: 4010 - X["b"], X, cutoff=2010).to_frame()
    assert list(lines) == ["row", "id", "old", "new", "change", "swap"]
    assert lines["id"].tolist() == X.index.tolist()
    assert lines["change"].tolist() == (4010 - 2 * X["b"]).tolist()
    expected = np.select([X["b"] <= 2000, X["b"] >= 2010], ["in", "out"], "")
    assert lines["swap"].tolist() == expected.tolist()


def test_rows_prove_nothing_about_other_inputs(X):
    model = tree(X[["a"]], X["a"] > 5)
    result = compare(model, model, X)
    assert (result.worst, result.bound, result.equivalent) == (0, math.inf, False)
    assert "swap" not in result.to_frame()
    with pytest.raises(InputError, match="cutoff="):
        result.regions()


def test_columns_are_matched_by_name(X):
    y = X["a"] + (X["b"] - 2000) / 4 > 6
    old, new = tree(X[["b", "a"]], y), LGBMClassifier(**SMALL).fit(X[["home", "a"]], y)
    result = compare(old, new, X.assign(other=1))
    lines = result.to_frame()
    assert lines["old"].tolist() == old.predict_proba(X[["b", "a"]])[:, 1].tolist()
    assert lines["new"].tolist() == new.predict_proba(X[["home", "a"]])[:, 1].tolist()
    assert set(result.effects()["guarantee"]) == {"exact"}
    assert "Only the old model takes 'b'." in result.notes
    with pytest.raises(InputError, match="for the new model, has no column 'home'"):
        compare(old, new, X[["a", "b"]])


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_an_unclear_order_of_columns_is_refused(X):
    named, bare = tree(X[["b", "a"]], X["a"] > 5), tree(X[["b", "a"]].to_numpy(), X["a"] > 5)
    assert compare(named, bare, X[["b", "home", "a"]]).worst == 0
    with pytest.raises(InputError, match="another order"):
        compare(named, bare, X[["a", "b"]])
    with pytest.raises(InputError, match="as a frame"):
        compare(named, tree(X[["a", "b"]], X["a"] > 5), X[["a", "b"]].to_numpy())


def test_classes_are_matched_by_label(X):
    old = tree(X[["a"]], np.where(X["a"] > 5, "bad", "good"))
    bad_second = paribus.Model(
        lambda X: old.predict_proba(X)[:, 0], "probabilities", ["good", "bad"]
    )
    assert compare(old, bad_second, X[["a"]]).worst == 0
    numbered = tree(X[["a"]], (X["a"] > 5).astype(int))
    with pytest.raises(InputError, match="as a pair"):
        compare(old, numbered, X)
    assert compare(old, numbered, X, output=("bad", 1), scope="all").equivalent
    with pytest.warns(ParibusWarning, match="opposite classes"):
        compare(old, numbered, X, output=("good", 1))


def test_several_classes_need_an_output(X):
    model = tree(X[["a"]], X["a"] // 4)
    with pytest.raises(InputError, match="Choose the one to compare"):
        compare(model, model, X)
    assert compare(model, model, X, output=2, scope="all").equivalent


def test_an_unknown_scale_is_refused(X):
    old = LogisticRegression().fit(X[["a"]], X["a"] > 5)
    with pytest.raises(InputError, match="the new one returns plain values"):
        compare(old, old.decision_function, X[["a"]])
    assert compare(old, old.decision_function, X[["a"]], scale="raw").worst == 0


def test_levels_are_matched_by_label(X):
    y = X["a"] + 5 * (X["home"] == "rent")
    shouted = X.assign(home=X["home"].cat.rename_categories(str.upper))
    old, new = (LGBMRegressor(**SMALL).fit(each, y) for each in (X, shouted))
    result = compare(old, new, X, scope="all")
    assert result.equivalent
    assert any("'RENT'" in note for note in result.notes)


def test_a_level_that_one_model_refuses_forbids_equivalence(X):
    def fitted(rows):
        encoder = make_column_transformer((OneHotEncoder(), ["home"]))
        return make_pipeline(encoder, DecisionTreeRegressor()).fit(rows, rows["home"] == "own")

    rows = X.astype({"home": object})
    fewer = rows[rows["home"] != "kin"]
    with pytest.warns(ParibusWarning, match="old model never saw 'kin'"):
        result = compare(fitted(fewer), fitted(rows), fewer, scope="all")
    assert result.worst == 0
    assert not result.equivalent
    assert "fails on" in repr(result)


def test_summary_by_group(X):
    result = compare(lambda X: X["a"], lambda X: X["a"] ** 2 / 4, X, cutoff=6, by="home")
    lines, line = result.to_frame(), result.summary().set_index("group").loc["own"]
    own = lines[(X["home"] == "own").to_numpy()]
    swapped = int((own["swap"] != "").sum())
    assert (line["rows"], line["swap_in"] + line["swap_out"]) == (len(own), swapped)
    mean = stats.ttest_1samp(own["change"], 0).confidence_interval()
    share = stats.binomtest(swapped, len(own)).proportion_ci(method="wilson")
    ends = line[["change_low", "change_high", "share_low", "share_high"]].tolist()
    assert ends == pytest.approx([*mean, *share])


def test_numbers_are_binned_and_missing_values_are_a_group(X):
    result = compare(lambda X: X["a"], lambda X: 2 * X["a"], X, cutoff=5)
    summary = result.summary(X["b"].where(X["a"] > 1))
    assert len(summary) == 6
    assert summary["group"].iloc[0].startswith("1990 to 199")
    assert summary["group"].iloc[-1] == "(missing)"
    assert summary["rows"].sum() == len(X)
    with pytest.raises(InputError, match="one for each"):
        result.summary([1, 2])


def test_effects():
    X = pd.DataFrame(np.random.default_rng(0).uniform(size=(150, 6)), columns=list("abcdef"))
    old, new = (
        LinearRegression().fit(X, X @ weights)
        for weights in ([1, 0, 1, 1, 2, 1], [-1, 1, 0, 2, 1, 1])
    )
    effects = compare(old, new, X).effects()
    assert effects["feature"].iloc[[0, -1]].tolist() == ["a", "f"]
    changes = effects.sort_values("feature")["change"].tolist()
    assert changes == ["reversed", "added", "removed", "stronger", "weaker", "same"]


def test_a_category_can_reverse(X):
    def model(sign):
        return lambda X: X["a"] + sign * X["home"].map({"own": 1, "kin": 0, "rent": -1}).astype(int)

    assert compare(model(1), model(-1), X).effects().loc[0, ["feature", "change"]].tolist() == [
        "home",
        "reversed",
    ]


def test_models_that_can_only_be_asked_are_never_equivalent(X):
    def old(X):
        return np.sin(X["a"])

    def new(X):
        return old(X) + ((X["a"] > 9.7) & (X["b"] < 1992) & (X["home"] == "kin"))

    assert compare(old, new, X).worst == 0
    result = compare(old, new, X, scope="all")
    assert (result.worst, result.bound) == (pytest.approx(1), math.inf)
    assert (new(result.witness()) - old(result.witness())).item() == result.worst
    same = compare(old, old, X, scope="all", time_limit=0.05)
    assert not same.equivalent
    assert any("no bound, since the old model is not read" in note for note in same.notes)


@pytest.mark.parametrize(
    "arguments",
    [{"scope": "every"}, {"cutoff": "0.5"}, {"time_limit": 0}, {"tolerance": -1}, {"by": "hom"}],
)
def test_bad_arguments(X, arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        compare(lambda X: X["a"], lambda X: X["a"], X, **arguments)


@pytest.fixture(scope="module")
def result(X):
    X = X.rename(columns={"a": "<b>$a$"})
    y = X["<b>$a$"] + 3 * (X["home"] == "own")
    old, new = (LGBMClassifier(**SMALL).fit(X, y > cut) for cut in (5, 7))
    return compare(old, new, X, cutoff=0.5, by="home", scope="all")


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["json", "parquet", "csv"])
def test_saved_and_loaded(result, tmp_path, suffix):
    result.save(tmp_path / f"saved.{suffix}")
    for loaded in paribus.load(tmp_path / f"saved.{suffix}"), pickle.loads(pickle.dumps(result)):
        assert repr(loaded) == repr(result)
        assert (loaded.worst, loaded.bound) == (result.worst, result.bound)
        for name in ("to_frame", "witness", "regions", "effects", "summary"):
            pd.testing.assert_frame_equal(getattr(loaded, name)(), getattr(result, name)())


def test_report(result, tmp_path):
    result.report(tmp_path / "page.html", by="b")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") >= 3
    assert "<b>$a$" not in page
    assert "Where the decisions differ" in page
    assert "1990 to " in page


@pytest.mark.slow
def test_command(cli, X):
    y = np.where(X["a"] + 3 * (X["home"] == "own") > 6, "bad", "good")
    old = LGBMClassifier(**SMALL).fit(X[["home", "a"]], y)
    joblib.dump(old, "old.pkl")
    joblib.dump(tree(X[["a", "b"]], y == "bad"), "new.pkl")
    Path("twice.py").write_text("def model(X):\n    return 2 * X['a']\n")
    X.assign(y=y).to_csv("rows.csv", index_label="id")
    rest = "rows.csv --trust-model --id-column id"
    assert cli(f"compare old.pkl old.pkl {rest}").status == 0
    assert "equivalent" in cli(f"compare old.pkl old.pkl {rest} --scope all").out
    assert cli(f"compare old.pkl new.pkl {rest}").status == 2
    assert cli(f"compare twice:model twice:model {rest} --scope all --time-limit 0.05").status == 3
    classes = "--output bad --new-output True"
    run = cli(f"compare old.pkl new.pkl {rest} {classes} --cutoff 0.5 --by y --save out.csv")
    assert run.status == 1, run.err
    lines = paribus.load("out.csv").to_frame()
    assert lines["old"].tolist() == old.predict_proba(X[["home", "a"]])[:, 0].tolist()
    assert lines["id"].tolist() == X.index.tolist()
