"""`compare` on decisions: who gains and loses, what became of them, prices, and large tables."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy import special, stats
from sklearn import metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import paribus
from paribus import Above, Below, InputError, compare
from paribus.questions.compare import outcomes

SMALL = {"num_leaves": 4, "verbose": -1, "n_jobs": 1}
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "debt": RNG.uniform(0, 10, 600).round(2),
        "age": RNG.integers(18, 80, 600),
        "home": pd.Categorical(RNG.choice(["own", "rent", "kin"], 600)),
    },
    index=[f"n{at}" for at in range(600)],
)
Y = pd.Series(RNG.random(600) < special.expit(X["debt"] - 4 - X["age"] / 30), X.index).astype(int)


def at(threshold, model, rows=X):
    return FixedThresholdClassifier(FrozenEstimator(model), threshold=threshold).fit(rows, Y)


@pytest.fixture(scope="module")
def score():
    return LGBMClassifier(n_estimators=20, **SMALL).fit(X, Y)


@pytest.fixture(scope="module")
def models(score):
    earlier = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X[["debt"]], Y)
    return earlier, at(0.3, score)


def test_each_model_decides_at_its_own_threshold(models):
    old, new = models
    before, after = old.predict(X[["debt"]]) == 0, new.predict(X) == 0
    result = compare(old, new, X, want=0)
    wanted = np.select([after & ~before, before & ~after], ["gains", "loses"], "")
    assert result.to_frame()["decision"].tolist() == wanted.tolist()
    assert "cut-off of 0.5 and the new one of 0.3" in " ".join(repr(result).split())
    assert not {"swapped", "0.7"} & set(repr(result).split())
    by_home = result.summary(by="home").set_index("group")
    rates = pd.Series(after).groupby(X["home"].to_numpy()).mean()
    assert by_home["approval_rate_new"].to_dict() == pytest.approx(rates.to_dict())
    other = compare(old, new, X).to_frame()["decision"]
    assert ((other == "gains") == (wanted == "loses")).all()


def test_a_cut_off_is_wanted_of_both(models):
    lines = compare(*models, X, want=Below(0.2)).to_frame()
    assert ((lines["decision"] == "gains") == ((lines.old >= 0.2) & (lines.new < 0.2))).all()
    with pytest.raises(InputError, match=r"give 0\.2"):
        compare(*models, X, want=Below(20))
    with pytest.raises(InputError):
        compare(lambda X: X["age"], lambda X: X["age"], X, want="good")


@pytest.mark.slow
def test_another_threshold_differs_also_where_no_row_shows_it(score):
    old, new = at(0.5, score), at(0.3, score)
    alike = X[old.predict(X) == new.predict(X)]
    assert compare(old, new, alike).provenance["difference"]["status"] == "same on rows"
    for rows in (X, alike):
        result = compare(old, new, rows, scope="all", schema=X)
        assert (result.worst, result.equivalent) == (0, False)
        assert old.predict(result.witness()) != new.predict(result.witness())
    assert compare(new, at(0.3, score), X, scope="all").equivalent


def test_a_tolerance_for_the_score_does_not_excuse_another_threshold(score):
    old, new = at(0.3, score), at(0.34, score)
    assert (old.predict(X) != new.predict(X)).any()
    result = compare(old, new, X, scope="all", tolerance=0.05)
    assert not result.equivalent
    assert old.predict(result.witness()) != new.predict(result.witness())


@pytest.mark.quick("in the rows-None")
@pytest.mark.parametrize("scale", [None, "decision"])
@pytest.mark.parametrize("where", ["in the rows", "beyond them"])
def test_models_that_exchange_two_other_classes_differ(where, scale):
    bands, ages = np.digitize(X["age"], [40, 60]), X[["age"]]
    old, new = (
        DecisionTreeClassifier().fit(ages, np.array(labels)[bands])
        for labels in (["yes", "refer", "no"], ["yes", "no", "refer"])
    )
    keys = {"want": "yes", "scope": "all", "scale": scale, "schema": ages}
    rows = ages if where == "in the rows" else ages[bands == 0]
    result = compare(old, new, rows, **keys)
    assert not result.equivalent
    assert old.predict(result.witness()) != new.predict(result.witness())
    assert compare(old, old, rows, **keys).equivalent


@pytest.mark.slow
def test_thresholds_with_no_score_between_them_are_equivalent():
    stump = DecisionTreeClassifier(max_depth=1).fit(X[["debt"]], Y)
    old, new = (at(each, stump, X[["debt"]]) for each in (0.45, 0.46))
    assert compare(old, new, X, scope="all").equivalent


@pytest.mark.parametrize("scale", [None, "decision"])
def test_a_flip_within_the_tolerance_is_counted_and_is_no_difference(scale):
    def model(shift):
        return paribus.Model(lambda X: X["age"] / 100 + shift, "probabilities")

    result = compare(model(-1e-7), model(1e-7), X, want=1, scale=scale)
    assert (result.to_frame()["decision"] == "gains").sum() == (X["age"] == 50).sum() > 0
    assert result.provenance["difference"]["status"] == "same on rows"


def test_performance_and_outcomes_are_scikit_learns(models):
    weight, known = X["age"].to_numpy(), (X["debt"] < 9).to_numpy()
    result = compare(
        *models, X, want=0, y=Y.where(known).iloc[::-1], weight="age", scale="decision"
    )
    chance = models[1].predict_proba(X)[known, 1]
    auc, deviance = result.performance()["new"]
    options = {"sample_weight": weight[known]}
    assert auc == pytest.approx(metrics.roc_auc_score(Y[known], chance, **options))
    assert deviance == pytest.approx(2 * metrics.log_loss(Y[known], chance, **options))
    lose = known & (result.to_frame()["decision"] == "loses").to_numpy()
    line = result.outcomes().set_index("decision").loc["loses"]
    assert line["rows"] == lose.sum()
    assert line["mean"] == pytest.approx(np.average(Y[lose] == 0, weights=weight[lose]))


@pytest.mark.parametrize(
    ("y", "measure"),
    [
        (RNG.poisson(3, 600), metrics.mean_poisson_deviance),
        (RNG.gamma(3, size=600), metrics.mean_gamma_deviance),
        (RNG.normal(size=600), metrics.mean_squared_error),
    ],
)
def test_the_deviance_follows_the_outcomes(y, measure):
    def old(rows):
        assert "y" not in rows
        return rows["age"] / 20

    (line,) = compare(old, old, X.assign(y=y), y="y").performance().itertuples()
    assert line.old == pytest.approx(measure(y, X["age"] / 20))


@pytest.mark.parametrize(
    "arguments", [{"y": [1, 0]}, {"y": Y + 1}, {"y": "label"}, {"weight": -X["age"]}]
)
def test_bad_outcomes_and_weights(models, arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        compare(*models, X, **arguments)


def drawn_lines(kind, rng, count):
    """With the true change of the first measure."""
    weight = rng.uniform(0.1, 2, count)
    if kind == "AUC":
        y, shared = 1.0 * (rng.random(count) < 0.2), rng.normal(size=count)
        old, new = (gap * y + 0.8 * shared + 0.6 * rng.normal(size=count) for gap in (1, 1.3))
        truth = stats.norm.cdf(1.3 / 2**0.5) - stats.norm.cdf(1 / 2**0.5)
    else:
        new = rng.choice([0.1, 0.5], count)
        y, old = 1.0 * rng.poisson(new), np.full(count, 0.3)
        truth = -np.mean([2 * mean * np.log(mean / 0.3) for mean in (0.1, 0.5)])
    return pd.DataFrame({"y": y, "old": old, "new": new, "weight": weight}), truth


@pytest.mark.slow
@pytest.mark.parametrize("count", [200, 2_000])
@pytest.mark.parametrize("kind", ["AUC", "Poisson"])
def test_the_paired_interval_covers_and_is_not_too_wide(kind, count):
    rng, covered = np.random.default_rng(0), []
    for _ in range(1_000):
        lines, truth = drawn_lines(kind, rng, count)
        line = outcomes.performance(lines).iloc[0]
        covered.append(line["change_low"] <= truth <= line["change_high"])
    assert 0.93 <= np.mean(covered) <= 0.975


def test_the_percentage_changes_of_a_price_are_weighted():
    def new(X):
        return X["age"] * np.where(X["home"] == "rent", 1.05, np.where(X["debt"] > 8, 0.7, 1))

    result = compare(lambda X: 1.0 * X["age"], new, X, weight=X["debt"])
    bands = result.percent_changes().set_index("high")
    assert bands.loc[5, "share"] == pytest.approx(X.debt[X.home == "rent"].sum() / X.debt.sum())
    assert bands.index[bands["rows"] > 0].tolist() == [-20, 1, 5]
    total = 100 * (X["debt"] @ new(X) / (X["debt"] @ X["age"]) - 1)
    assert result.summary()["percent_change"].item() == pytest.approx(total)


def test_a_planted_group_is_described_in_its_own_conditions():
    def new(X):
        return 1.0 * (X["age"].between(30, 50) & (X["home"] != "own") & (X["debt"] <= 7))

    result = compare(lambda X: 0.0 * X["age"], new, X, want=Above(0.5))
    (line,) = result.affected().itertuples()
    conditions = {"age is from 30 to 50", "home is not 'own'", "debt is at most 7"}
    assert set(line.conditions.split("; ")) == conditions
    assert line.rows == line.covered == line.total == new(X).sum()
    assert result.regions().equals(result.affected())


def test_rows_that_are_affected_by_chance_get_no_description():
    def new(X):
        return np.sin(1e4 * X["debt"] + X["age"] ** 2)

    assert compare(lambda X: 0.0 * X["age"], new, X, want=Above(0.95)).affected().empty


def test_a_feature_that_the_new_model_has_begun_to_use_is_added():
    rows = X[["debt", "age"]]
    old = DecisionTreeRegressor().fit(rows, rows["debt"] > 5)
    new = DecisionTreeRegressor().fit(rows, (rows["debt"] > 5) + 0.005 * (rows["age"] > 75))
    for models, change in (((old, new), "added"), ((new, old), "removed")):
        effects = compare(*models, rows[rows["age"] < 50], schema=rows).effects()
        assert effects.set_index("feature")["change"].to_dict() == {"age": change, "debt": "same"}


@pytest.mark.slow
def test_models_of_texts_and_of_images(tmp_path):
    texts = [f"{who} was {how}good" for who in ("it", "he", "she") for how in ("", "not ")] * 10
    old, new = (
        make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, labels)
        for labels in ([word not in text for text in texts] for word in ("she", "not"))
    )
    result = compare(old, new, texts, want=True, scope="all")
    assert result.to_frame()["new"].tolist() == new.predict_proba(texts)[:, 1].tolist()
    assert "the text holds 'not'" in " ".join(result.affected()["conditions"])
    assert result.witness()["text"].item() in texts
    result.report(tmp_path / "texts.html")
    images = RNG.random((30, 1, 4, 4))
    result = compare(lambda X: X[:, 0, 0, 0], lambda X: X[:, 0, 1, 1], images, want=Above(0.5))
    gains = (images[:, 0, 0, 0] < 0.5) & (images[:, 0, 1, 1] >= 0.5)
    assert ((result.to_frame()["decision"] == "gains") == gains).all()
    result.report(tmp_path / "images.html")


def test_paths_are_loaded_unless_they_could_run_code(score, tmp_path):
    score.booster_.save_model(path := tmp_path / "model.txt")
    assert compare(path, str(path), X, scope="all").equivalent
    joblib.dump(score, tmp_path / "model.pkl")
    with pytest.raises(InputError, match="load it yourself"):
        compare(path, tmp_path / "model.pkl", X)


@pytest.mark.slow
def test_streaming_changes_nothing_and_resumes(cli, models):
    for name, model in zip(("old.pkl", "new.pkl"), models, strict=True):
        joblib.dump(model, name)
    X.assign(bad=Y, sex=np.arange(600) % 2).to_csv("rows.csv", index_label="id")
    line = "compare old.pkl new.pkl rows.csv --trust-model --id-column id --want 0 --y bad --by sex"
    assert (whole := cli(f"{line} --save whole.json")).status == 1, whole.err
    streamed = cli(f"{line} --save folder --partition-rows 250 --report page.html")
    assert streamed.status == 1, streamed.err
    assert streamed.out.split("Notes")[0][:1_500] == whole.out[:1_500]
    Path("folder/part-000001.parquet").unlink()
    assert (
        "earlier run in folder: 2 partitions"
        in cli(f"{line} --save folder --partition-rows 250").out
    )
    one, other = paribus.load("whole.json"), paribus.load("folder")
    for name in ("summary", "affected", "performance", "outcomes", "effects", "witness"):
        found, wanted = getattr(other, name)(), getattr(one, name)()
        pd.testing.assert_frame_equal(found, wanted, check_dtype=False)
    assert other.to_frame()["decision"].tolist() == one.to_frame()["decision"].tolist()
    assert other.worst == one.worst
    joblib.dump(models[0], "new.pkl")
    assert "another model" in cli(f"{line} --save folder --partition-rows 250").err


@pytest.mark.quick("None")
@pytest.mark.parametrize("scale", [None, "probability"])
def test_policies_are_compared_by_their_decisions_and_judged_by_their_scores(score, scale):
    old = paribus.Policy(score, approve=Below(0.3))
    new = paribus.Policy(score, approve=Below(0.3), decline={"young": "age < 25"})
    result = compare(old, new, X, want="approved", y=Y, scale=scale, scope="all")
    loses = (old.predict(X) == "approved") & (X["age"] < 25).to_numpy()
    assert ((result.to_frame()["decision"] == "loses") == loses).all()
    assert result.provenance["difference"]["status"] == "different"
    auc = metrics.roc_auc_score(Y, score.predict_proba(X)[:, 1])
    assert result.performance().loc[0, ["old", "new"]].tolist() == pytest.approx([auc, auc])
    assert compare(new, new, X, scale=scale, scope="all").equivalent


def test_after_a_retraining_those_near_the_threshold_are_described_by_their_score():
    def old(X):
        return np.sin(1e4 * X["debt"] + X["age"] ** 2)

    (line,) = compare(old, lambda X: old(X) + 0.2, X, want=Above(0)).affected().itertuples()
    assert line.conditions.startswith("the old prediction is from -0.1")
    assert line.rows == line.covered > 0.85 * line.total


@pytest.mark.slow
def test_dask_gives_the_same_comparison(cli, score):
    from distributed import LocalCluster

    score.booster_.save_model("old.txt")
    LGBMClassifier(n_estimators=5, **SMALL).fit(X[["debt"]], Y).booster_.save_model("new.txt")
    X.assign(bad=Y).to_parquet("rows.parquet", index=False)
    line = "compare old.txt new.txt rows.parquet --want below:0.3 --y bad --weight age --scope all"
    assert cli(f"{line} --save whole.json").status == 1
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **settings) as cluster:
        run = cli(
            f"{line} --save folder --partition-rows 200 --scheduler {cluster.scheduler_address}"
        )
    assert run.status == 1, run.err
    one, other = paribus.load("whole.json"), paribus.load("folder")
    assert (other.worst, other.bound) == (one.worst, one.bound)
    pd.testing.assert_frame_equal(other.to_frame(), one.to_frame(), check_dtype=False)


def test_the_command_keeps_outcomes_from_a_model_without_names_and_reads_texts(cli):
    rows = X[["debt", "age"]]
    joblib.dump(LogisticRegression().fit(rows.to_numpy(), Y), "bare.pkl")
    rows.assign(bad=Y, days=3).to_csv("rows.csv", index=False)
    line = "compare bare.pkl bare.pkl rows.csv --trust-model --y BAD --weight days --drop days"
    assert "The AUC is" in (run := cli(line)).out, run.err
    Path("lengths.py").write_text(
        "def old(texts): return [len(text) for text in texts]\n"
        "def new(texts): return [len(text.split()) for text in texts]\n"
    )
    Path("texts.csv").write_text("review,stars\nnot so good,2\nfine,4\n")
    run = cli("compare lengths:old lengths:new texts.csv --text-column review --y stars --by stars")
    assert "changes by up to 8" in run.out, run.err
    texts = ["not good", "good"]
    joblib.dump(make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, [0, 1]), "m.pkl")
    Path("texts.txt").write_text("\n".join(texts))
    assert "The models agree" in (run := cli("compare m.pkl m.pkl texts.txt --trust-model")).out, (
        run.err
    )
