"""A wanted class is the one that the model's own `predict` gives, and rules mean what they say."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest, VotingRegressor
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

import paribus
from paribus import Rule, Schema, check, probe, recourse

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(150, 2)), columns=["net pay", "b"])
Y = (X.sum(axis=1) + RNG.normal(size=150) > 0.5).to_numpy(int)
LABELS = np.column_stack([Y, X > 0]).astype(int)
QUIET = {"verbose": 0, "allow_writing_files": False}


def lenient_catboost():
    model = CatBoostClassifier(8, **QUIET).fit(X, Y)
    model.set_probability_threshold(0.3)
    return model


DECIDERS = {
    "logitraw": lambda: xgboost.XGBClassifier(n_estimators=8, objective="binary:logitraw").fit(
        X, Y
    ),
    "catboost": lenient_catboost,
    "fixed": lambda: FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(X, Y),
    "first class": lambda: FixedThresholdClassifier(
        LogisticRegression(), threshold=0.7, pos_label=0, response_method="decision_function"
    ).fit(X, Y),
    "tuned": lambda: make_pipeline(
        StandardScaler(), TunedThresholdClassifierCV(LogisticRegression(), cv=2)
    ).fit(X, Y),
    "perceptron": lambda: MLPClassifier(6, solver="lbfgs", random_state=0).fit(X, LABELS),
    "ridge labels": lambda: RidgeClassifier().fit(X, LABELS),
    "rest": lambda: OneVsRestClassifier(LogisticRegression()).fit(X, LABELS),
    "xgboost labels": lambda: xgboost.XGBClassifier(n_estimators=8).fit(X, LABELS),
    "catboost labels": lambda: CatBoostClassifier(8, loss_function="MultiLogloss", **QUIET).fit(
        X, LABELS
    ),
}


@pytest.mark.quick(
    "logitraw-0",
    "catboost-1",
    "first class-0",
    "tuned-1",
    "ridge labels-0",
    "rest-1",
    "catboost labels-0",
)
@pytest.mark.parametrize("want", [0, 1])
@pytest.mark.parametrize("name", DECIDERS)
def test_recourse_gets_the_class_that_predict_gives(name, want):
    model = DECIDERS[name]()

    def gets(rows):
        labels = model.predict(rows)
        return labels[:, want] == 1 if labels.ndim > 1 else labels == want

    table = recourse(model, X[:30], want=want, features="net pay", schema=X).to_frame()
    np.testing.assert_array_equal(table["status"] == "already", gets(X[:30]))
    found = table.query("status == 'found'")
    assert gets(X.iloc[found["row"]].assign(**{"net pay": found["new_value"].to_numpy()})).all()
    for row in table.query("status == 'impossible'")["row"]:
        sweep = np.linspace(X["net pay"].min(), X["net pay"].max(), 200)
        assert not gets(X.iloc[[row] * 200].assign(**{"net pay": sweep})).any()


@pytest.mark.parametrize("model", [IsolationForest(n_estimators=5, random_state=0), OneClassSVM()])
def test_an_outlier_detector_is_studied_by_its_score(model):
    found = probe(model.fit(X), X, features="b").to_frame()
    np.testing.assert_allclose(found["prediction"], model.decision_function(X))


def test_the_number_of_a_cluster_is_no_amount():
    for model in (
        KMeans(3, random_state=0),
        make_pipeline(StandardScaler(), KMeans(3, random_state=0)),
    ):
        found = probe(model.fit(X), X, output=2).to_frame().drop_duplicates("row")
        assert found["prediction"].tolist() == (model.predict(X) == 2).tolist()


def rising(**settings):
    return lightgbm.LGBMRegressor(
        n_estimators=5, monotone_constraints=[1, 0], verbose=-1, **settings
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "expect"),
    [
        (rising(), "never-decreases"),
        (
            TransformedTargetRegressor(rising(), func=np.negative, inverse_func=np.negative),
            "never-increases",
        ),
        (VotingRegressor([("a", rising()), ("b", rising(num_leaves=3))]), "never-decreases"),
        (
            CalibratedClassifierCV(lightgbm.LGBMClassifier(**rising().get_params()), cv=2),
            "never-decreases",
        ),
    ],
)
def test_declared_rules_are_found_and_named_as_the_table_names_them(model, expect):
    rules = Rule.declared(model.fit(X, Y))
    line = check(model, X, rules).to_frame().iloc[0]
    assert (line["rule"], line["violations"]) == (f"net pay: {expect}", 0)


def test_declared_rules_go_by_position_where_the_model_has_no_names():
    rows = X.set_axis([1, 0], axis=1)
    model = HistGradientBoostingRegressor(max_iter=5, monotonic_cst=[1, 0]).fit(rows.values, Y)
    assert check(model, rows, Rule.declared(model)).to_frame()["feature"].tolist() == [1]


GRADES = X.assign(
    grade=pd.Categorical(
        RNG.choice(["low", "mid", "high", None], 150), ["low", "mid", "high"], True
    ),
    owner=RNG.random(150) > 0.5,
)


def graded(rows):
    points = rows["grade"].astype(object).map({"low": 0, "mid": 1, "high": 3}).astype(float)
    return points.fillna(9) - rows["owner"] + 0 * rows["b"]


@pytest.mark.parametrize(
    ("feature", "holds", "size"), [("grade", "decreases", 3), ("owner", "increases", 1)]
)
def test_levels_with_an_order_take_monotone_rules(feature, holds, size):
    rules = [Rule(feature, f"never-{way}") for way in ("decreases", "increases")]
    report = check(graded, GRADES, rules)
    table = report.to_frame().set_index("rule")
    assert table.loc[f"{feature}: never-{holds}", "status"] == "passed"
    (broken,) = table.query("status == 'failed'").itertuples()
    assert (broken.worst, broken.skipped) == (size, GRADES[feature].isna().sum())
    assert report.witness(broken.Index).values in (("low", "high"), (False, True))


def test_levels_with_an_order_take_a_direction():
    schema = Schema.infer(GRADES).edit("grade", direction="down")
    rows = GRADES.query("grade == 'mid' and not owner")
    for want, status in ((paribus.Above(2), "impossible"), (paribus.Below(1), "found")):
        found = recourse(graded, rows, want=want, features="grade", schema=schema)
        assert set(found.to_frame()["status"]) == {status}


def test_every_crossing_against_the_rule_flips_a_decision():
    rows = pd.DataFrame({"a": np.arange(120) % 10, "b": np.arange(120) / 120})

    def dipped(rows):
        return rows["a"] / 10 - 0.3 * (rows["a"] == 7) + rows["b"]

    sweep = np.array([dipped(rows.assign(a=a)) >= 1 for a in range(10)])
    crossing = (sweep[:-1] & ~sweep[1:]).any(axis=0)
    line = check(dipped, rows, Rule("a", "never-decreases", cutoff=1)).to_frame().iloc[0]
    assert 0 < line["flips"] == crossing.sum()


def test_a_result_states_each_rule_whole(tmp_path):
    where = {"grade": ["low", "mid"], "b": {"min": -1, "max": 2}}
    rule = Rule("owner", "flat", name="Fair", tolerance=0.5, where=where, allowed_share=0.1)
    report = check(graded, GRADES, rule)
    report.save(tmp_path / "saved.json")
    for result in (report, paribus.load(tmp_path / "saved.json")):
        assert (
            "never changes by more than 0.5 with owner, among rows where grade is 'low' or 'mid' "
            "and b is at least -1 and at most 2, but for up to 10% of the rows"
        ) in " ".join(str(result).split())
    with pytest.raises(paribus.CheckError, match="among rows where"):
        report.raise_for_failures()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
def test_trees_are_exact_without_a_bound(dtype):
    train = pd.DataFrame({"a": np.arange(1_000).astype(dtype)})
    model = make_pipeline(StandardScaler(), xgboost.XGBRegressor(n_estimators=20))
    model.fit(train, (train["a"] > 900) | train["a"].between(500, 600))
    rows = train[:120]
    schema = Schema.infer(rows).edit("a", low=-np.inf, high=np.inf)
    line = check(model, rows, Rule("a", "never-decreases"), schema=schema).to_frame().iloc[0]
    assert (line["status"], line["guarantee"], line["high"]) == ("failed", "exact", np.inf)
    found = recourse(
        model, train[700:701], want=paribus.Above(0.5), schema=schema.edit("a", direction="up")
    )
    assert found.to_frame()["holds_until"][0] == np.inf
    assert " or more (now 700" in found.explain(0)


def test_nothing_else_is_proved_without_a_bound():
    model, schema = LogisticRegression().fit(X, Y), Schema.infer(X).edit("b", high=np.inf)
    report = check(model, X, [Rule("b", "never-decreases"), Rule("b", "flat")], schema=schema)
    assert report.to_frame()["status"].tolist() == ["undecided", "failed"]
    assert "no bound" in str(report.notes)
