"""Calibrated, thresholded, pooled and stacked models, against sweeps of their own predictions."""

import catboost
import numpy as np
import pytest
from differential.draws_meta import METHODS, scores
from lightgbm import LGBMClassifier, LGBMRegressor
from made import prepared, table, target
from sklearn import calibration, ensemble
from sklearn.calibration import CalibratedClassifierCV as Calibrated
from sklearn.compose import TransformedTargetRegressor as Transformed
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from slow import assert_exact, moved
from xgboost import XGBClassifier, XGBRegressor

import paribus
from paribus.models.registry import adapt

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = table(missing=False, levels=False)
X = X.astype({"rate": np.float64})
BINARY = target(Y, "binary")


def xgb(**settings):
    return XGBClassifier(**{"n_estimators": 8, "max_depth": 3, "n_jobs": 1} | settings)


def lgbm(make=LGBMClassifier, **settings):
    return make(n_estimators=5, num_leaves=5, verbose=-1, n_jobs=1, **settings)


def forest():
    return ensemble.RandomForestClassifier(4, max_depth=4, random_state=0)


def boosting():
    return ensemble.GradientBoostingClassifier(n_estimators=4, random_state=0)


def mlp(seed=0):
    return prepared(MLPClassifier(6, max_iter=30, learning_rate_init=0.03, random_state=seed))


def members():
    return [("forest", forest()), ("gone", "drop"), ("xgb", xgb()), ("boosting", boosting())]


def regressors():
    return [("tree", DecisionTreeRegressor(max_depth=4)), ("lgbm", lgbm(LGBMRegressor))]


def exact(model, kind="binary", X=X, y=Y, **options):
    model.fit(X, target(y, kind))
    options.setdefault("rounding", 2e-6 if "XGB" in repr(model.get_params()) else 1e-9)
    return assert_exact(model, lambda rows: scores(model, rows), X, rows=3, **options)


def stack(final, **settings):
    return ensemble.StackingClassifier(members(), final, cv=2, **settings)


POOLS = {
    "soft vote": lambda: ensemble.VotingClassifier(members(), voting="soft", weights=[1, 9, 2, 3]),
    "hard vote": lambda: ensemble.VotingClassifier(members(), weights=[1, 9, 1, 2]),
    "linear stack": lambda: stack(LogisticRegression()),
    "tree stack": lambda: stack(DecisionTreeClassifier(max_depth=5)),
    "stack of labels": lambda: stack(LogisticRegression(), stack_method="predict"),
    "unread stack": lambda: stack(KNeighborsClassifier()),
    "passthrough": lambda: stack(forest(), passthrough=True),
    "bag": lambda: ensemble.BaggingClassifier(
        forest(), 3, max_features=2, bootstrap_features=True, random_state=0
    ),
    "adaboost": lambda: ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
    "one vs rest": lambda: OneVsRestClassifier(boosting()),
    "self-training": lambda: SelfTrainingClassifier(forest()),
    "search": lambda: Calibrated(GridSearchCV(forest(), {"max_depth": [2]}, cv=2), cv=2),
    "calibrated bag": lambda: Calibrated(
        ensemble.BaggingClassifier(boosting(), 2, random_state=0), cv=2
    ),
}
REGRESSORS = {
    "vote": lambda: ensemble.VotingRegressor(regressors(), weights=[1, 3]),
    "stack": lambda: ensemble.StackingRegressor(regressors(), cv=2),
    "bag": lambda: ensemble.BaggingRegressor(n_estimators=2, max_features=2, random_state=0),
    "adaboost": lambda: ensemble.AdaBoostRegressor(n_estimators=4, random_state=0),
    "quantiles": lambda: Transformed(lgbm(LGBMRegressor), transformer=QuantileTransformer()),
    "rounded": lambda: Transformed(
        XGBRegressor(n_estimators=5, n_jobs=1), func=np.log, inverse_func=np.round
    ),
}
STRAIGHT = {
    "vote": lambda: ensemble.VotingRegressor([("a", Ridge()), ("b", prepared(Ridge(99)))]),
    "stack": lambda: ensemble.StackingRegressor([("a", Ridge())], cv=2, passthrough=True),
    "bag": lambda: ensemble.BaggingRegressor(Ridge(), 3, max_features=2, random_state=0),
    "scaled": lambda: Transformed(Ridge(), transformer=StandardScaler()),
    "log": lambda: Transformed(Ridge(), func=np.log, inverse_func=np.exp),
    "log1p": lambda: Transformed(Ridge(), func=np.log1p, inverse_func=np.expm1),
}
SLOW_CLASSES = ["binary", pytest.param("classes", marks=pytest.mark.slow)]


@pytest.mark.quick(
    "xgb-True-isotonic-binary",
    f"xgb-True-{METHODS[-1]}-classes",
    f"boosting-False-{METHODS[-1]}-binary",
    "forest-False-sigmoid-classes",
)
@pytest.mark.parametrize("kind", SLOW_CLASSES)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("inner", "folds"), [(xgb, True), (boosting, False), (forest, False)])
def test_calibrated_trees(inner, folds, method, kind):
    exact(Calibrated(inner(), method=method, cv=2, ensemble=folds), kind)


@pytest.mark.quick("False-LogisticRegression-isotonic")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("inner", [LogisticRegression, mlp])
@pytest.mark.parametrize("folds", [False, True])
def test_calibrated_networks(inner, method, folds):
    model = Calibrated(inner(), method=method, cv=3, ensemble=folds)
    try:
        exact(model, steps=False, near=2e-2)
    except paribus.NotExactError as error:
        # A gentle map of log-odds shows how a network's probability is rounded close to 1.
        of_log_odds = hasattr(calibration, "_ensure_logits") and method != "isotonic"
        assert of_log_odds or (inner is mlp and method == "temperature"), error


def test_a_calibrator_that_falls():
    model = Calibrated(FrozenEstimator(boosting().fit(X, 1 - BINARY)))
    exact(model)
    assert model.calibrated_classifiers_[0].calibrators[0].a_ > 0


def test_folds_that_pull_both_ways_turn_between_knots():
    model = Calibrated(LogisticRegression(), cv=2).fit(X, BINARY)
    for fold, slope, at in zip(model.calibrated_classifiers_, (3, -2), (2, 1), strict=True):
        fold.estimator.coef_[:], fold.estimator.intercept_[:] = [slope, slope / 30, 0], at
    assert_exact(model, model.predict_proba, X, steps=False, radius=1, near=1e-5)


def test_a_steep_isotonic_rise_does_not_magnify_float32_rounding():
    X, y = table(rows=3_000, missing=False, levels=False)
    inner = FrozenEstimator(xgb(n_estimators=60).fit(X[1_500:], target(y, "binary")[1_500:]))
    model = Calibrated(inner, method="isotonic").fit(X, target(y, "binary"))
    fitted = model.calibrated_classifiers_[0].calibrators[0]
    steepest = np.argmax(np.diff(fitted.y_thresholds_) / np.diff(fitted.X_thresholds_))
    rows = X[np.isin(inner.predict_proba(X)[:, 1], fitted.X_thresholds_[steepest : steepest + 2])]
    found = paribus.probe(model, rows[:4], schema=X, engine="exact")
    for row in range(len(rows[:4])):
        curve = found.curve(row, "size")
        own = model.predict_proba(moved(rows, [row] * len(curve), "size", curve["value"]))[:, 1]
        np.testing.assert_allclose(curve["prediction"], own, rtol=0, atol=4e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pipeline", "behind", "lightgbm", "catboost"])
def test_calibration_with_levels_and_missing_values(name):
    X, y = table()
    X["home"] = X["home"].fillna("own")
    cat = {"iterations": 4, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    if name == "catboost":
        fitted = catboost.CatBoostClassifier(**cat).fit(X, target(y, "binary"), ["home"])
    model = {
        "pipeline": lambda: Calibrated(prepared(xgb()), method="isotonic", cv=2),
        "behind": lambda: prepared(Calibrated(xgb(), cv=2)),
        "lightgbm": lambda: Calibrated(lgbm(), method="isotonic", cv=2),
        "catboost": lambda: Calibrated(FrozenEstimator(fitted)),
    }[name]()
    exact(model, X=X, y=y, rounding=2e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["binary", "classes"])
@pytest.mark.parametrize("name", POOLS)
def test_pooled_trees(name, kind):
    exact(POOLS[name](), kind)


@pytest.mark.quick("vote", "adaboost")
@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors_of_trees(name):
    exact(REGRESSORS[name](), "positive")


@pytest.mark.parametrize("name", STRAIGHT)
def test_regressors_of_linear_models(name):
    exact(STRAIGHT[name](), "positive", steps=False)


def test_a_soft_vote_of_networks():
    both = [("a", LogisticRegression()), ("b", mlp())]
    exact(ensemble.VotingClassifier(both, voting="soft"), steps=False)


@pytest.mark.slow
def test_a_bag_whose_members_miss_a_class():
    labels = target(Y, "classes")
    labels[:3] = 3
    model = ensemble.BaggingClassifier(make_pipeline(forest()), 6, max_samples=40, random_state=1)
    model.fit(X, labels)
    assert min(len(member.classes_) for member in model.estimators_) == 3
    assert_exact(model, model.predict_proba, X, rows=2)


def test_a_mix_names_the_smooth_member_and_is_exact_where_it_does_not_reach():
    line = prepared(LogisticRegression())
    line[0].transformers[:] = [("only", "passthrough", ["size"])]
    model = ensemble.VotingClassifier([("a", forest()), ("b", line)], voting="soft").fit(X, BINARY)
    found = paribus.probe(model, X[:3], schema=X, features=["size", "rate"])
    assert found.summary()["guarantee"].tolist() == ["sampled", "exact"]
    assert "LogisticRegression is smooth" in " ".join(found.notes)
    assert_exact(model, model.predict_proba, X, rows=2, features=["rate"])


def test_a_hard_vote_says_what_its_score_is_and_breaks_ties_as_predict_does():
    model = ensemble.VotingClassifier([("a", forest()), ("b", boosting())]).fit(X, BINARY)
    assert "share of the votes" in " ".join(exact(model).notes)
    shares = adapt(model).scores(X, "probability")
    assert (shares[:, 0] == 0.5).any()
    np.testing.assert_array_equal(shares.argmax(axis=1), model.predict(X))


def fixed(inner, **settings):
    return FixedThresholdClassifier(inner, **settings)


DECIDERS = {
    "first class": lambda: fixed(forest(), threshold=0.7, pos_label=0),
    "margin": lambda: fixed(
        boosting(), threshold=0.2, pos_label=0, response_method="decision_function"
    ),
    "tuned": lambda: TunedThresholdClassifierCV(Calibrated(xgb(), method="isotonic", cv=2), cv=2),
    "in a pipeline": lambda: prepared(fixed(Calibrated(LogisticRegression(), cv=2), threshold=0.8)),
    "around a pipeline": lambda: fixed(Calibrated(prepared(lgbm()), cv=2), threshold=0.35),
    "tied vote": lambda: ensemble.VotingClassifier(
        [("a", fixed(forest(), threshold=0.75)), ("b", xgb())]
    ),
    "stack": POOLS["tree stack"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", DECIDERS)
@pytest.mark.parametrize("want", [0, 1])
def test_recourse_is_the_least_change_that_predict_accepts(name, want):
    model = DECIDERS[name]().fit(X, BINARY)
    rows = X[model.predict(X) != want][:6]
    found = paribus.recourse(model, rows, want=want, schema=X, features=["size"]).to_frame()
    assert set(found["guarantee"]) == {"exact"}
    grid = np.linspace(X["size"].min(), X["size"].max(), 1_000)
    met = model.predict(moved(rows, np.arange(6).repeat(len(grid)), "size", np.tile(grid, 6)))
    gaps = np.where(met.reshape(6, -1) == want, np.abs(grid - rows[["size"]].to_numpy()), np.inf)
    plans = found.dropna(subset="new_value")
    at, to = plans["row"].to_numpy(), plans["new_value"].to_numpy(float)
    assert set(at) >= set(np.flatnonzero(np.isfinite(gaps.min(axis=1))))
    assert (np.abs(to - rows["size"].to_numpy()[at]) <= gaps.min(axis=1)[at] + 1e-3).all()
    assert not len(at) or (model.predict(moved(rows, at, "size", to)) == want).all()


def test_declared_constraints_are_checked_through_wrappers():
    inner = xgb(monotone_constraints=(0, 0, -1))
    model = fixed(Calibrated(inner, method="isotonic", cv=2), threshold=0.3).fit(X, BINARY)
    assert adapt(model).monotone == {2: -1}
    assert paribus.check(model, X[:30], paribus.Rule.declared(model), schema=X).passed
    assert not paribus.check(
        model, X[:30], [paribus.Rule("size", "never-decreases")], schema=X
    ).passed


@pytest.mark.parametrize("kind", ["value", "binary", "classes"])
@pytest.mark.parametrize("library", ["gblinear", "linear_tree"])
def test_boosters_with_linear_parts(library, kind):
    X, y = table(levels=library == "linear_tree")
    if library == "gblinear":
        make = XGBRegressor if kind == "value" else XGBClassifier
        model = make(booster="gblinear", n_estimators=9, n_jobs=1)
    else:
        model = lgbm(LGBMRegressor if kind == "value" else LGBMClassifier, linear_tree=True)
    exact(model, kind, X, y, steps=False, near=2e-2, rounding=2e-6)
