"""One suite over every adapter of tabular models: each exact answer equals brute force."""

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from made import predictor, prepared, table, target
from sklearn import discriminant_analysis, ensemble, linear_model, neural_network, svm, tree
from slow import assert_exact

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FLOAT32 = 2e-6


def xgb(kind, **settings):
    classifies = kind in ("binary", "classes")
    make = xgboost.XGBClassifier if classifies else xgboost.XGBRegressor
    usual = {"n_estimators": 8, "max_depth": 4, "enable_categorical": True, "n_jobs": 1}
    return make(**usual | settings), kind


def lgb(kind, **settings):
    make = lightgbm.LGBMClassifier if kind in ("binary", "classes") else lightgbm.LGBMRegressor
    usual = {"n_estimators": 8, "min_child_samples": 5, "min_data_per_group": 5, "num_leaves": 12}
    return make(**usual | settings, verbose=-1, n_jobs=1), kind


def cat(kind, **settings):
    classifies = kind in ("binary", "classes")
    make = catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return make(iterations=8, depth=3, **quiet, **settings), kind


def hist(kind, **settings):
    classifies = kind in ("binary", "classes")
    name = "HistGradientBoosting" + ("Classifier" if classifies else "Regressor")
    return getattr(ensemble, name)(max_iter=8, min_samples_leaf=5, **settings), kind


WITH_LEVELS = [
    *(xgb("value", objective=f"reg:{o}") for o in ("squarederror", "absoluteerror")),
    xgb("value", objective="reg:pseudohubererror"),
    xgb("value", objective="reg:quantileerror", quantile_alpha=0.3),
    xgb("share", objective="reg:logistic"),
    *(xgb("positive", objective=f"reg:{o}") for o in ("gamma", "tweedie", "squaredlogerror")),
    *(xgb("positive", objective=o) for o in ("count:poisson", "survival:cox")),
    *(xgb("binary", objective=f"binary:{o}") for o in ("logistic", "hinge")),
    *(xgb("classes", objective=f"multi:{o}") for o in ("softprob", "softmax")),
    xgb("binary", booster="dart", rate_drop=0.3),
    xgb("binary", base_score=0.2, num_parallel_tree=2, subsample=0.7),
    xgb("binary", max_cat_to_onehot=1, grow_policy="lossguide", max_leaves=9),
    xgb("value", tree_method="approx"),
    *(lgb("value", objective=o) for o in ("l2", "l1", "huber", "fair", "quantile", "mape")),
    *(lgb("positive", objective=o) for o in ("poisson", "gamma", "tweedie")),
    *(lgb("share", objective=o) for o in ("cross_entropy", "cross_entropy_lambda")),
    lgb("value", reg_sqrt=True),
    lgb("binary"),
    lgb("binary", sigmoid=2.5),
    lgb("binary", zero_as_missing=True),
    lgb("binary", use_missing=False),
    lgb("binary", boosting_type="dart"),
    lgb("binary", boosting_type="rf", subsample=0.6, subsample_freq=1),
    lgb("binary", max_cat_to_onehot=1, cat_smooth=1),
    *(lgb("classes", objective=o) for o in ("multiclass", "multiclassova")),
    *(hist("value", loss=loss) for loss in ("squared_error", "absolute_error")),
    hist("value", loss="quantile", quantile=0.7),
    *(hist("positive", loss=loss) for loss in ("poisson", "gamma")),
    hist("binary", early_stopping=True, n_iter_no_change=1, tol=0.05),
    hist("classes"),
]
WITH_BLANKS = [
    xgb("value", tree_method="exact", enable_categorical=False, gamma=1),
    xgb("classes", multi_strategy="multi_output_tree"),
    (xgboost.XGBRFClassifier(n_estimators=5, n_jobs=1), "binary"),
    *(cat("value", loss_function=o) for o in ("RMSE", "MAE", "Quantile:alpha=0.3", "LogCosh")),
    *(cat("positive", loss_function=o) for o in ("Poisson", "Tweedie:variance_power=1.5")),
    *(cat("binary", loss_function=o) for o in ("Logloss", "CrossEntropy")),
    *(cat("classes", loss_function=o) for o in ("MultiClass", "MultiClassOneVsAll")),
    *(cat("binary", grow_policy=policy) for policy in ("Depthwise", "Lossguide")),
    cat("binary", nan_mode="Max"),
    (tree.DecisionTreeClassifier(random_state=0), "classes"),
    (tree.DecisionTreeRegressor(random_state=0), "value"),
    (tree.ExtraTreeRegressor(max_depth=5, random_state=0), "value"),
    (ensemble.RandomForestClassifier(5, random_state=0), "binary"),
    (ensemble.RandomForestRegressor(5, random_state=0), "value"),
    (ensemble.ExtraTreesClassifier(5, max_depth=4, random_state=0), "classes"),
]
PLAIN_TREES = [
    xgb("value", missing=0.0),
    (ensemble.GradientBoostingRegressor(n_estimators=8, loss="huber"), "value"),
    (ensemble.GradientBoostingRegressor(n_estimators=8, init="zero"), "value"),
    (ensemble.GradientBoostingClassifier(n_estimators=8), "classes"),
    (ensemble.GradientBoostingClassifier(n_estimators=8, loss="exponential"), "binary"),
]
SLOPED = [
    *((make(), "value") for make in (linear_model.LinearRegression, linear_model.Ridge)),
    *((make(), "value") for make in (linear_model.LassoCV, linear_model.HuberRegressor)),
    (linear_model.PoissonRegressor(), "positive"),
    (linear_model.GammaRegressor(), "positive"),
    (linear_model.TweedieRegressor(power=0), "value"),
    *((linear_model.LogisticRegression(), kind) for kind in ("binary", "classes")),
    (linear_model.SGDClassifier(loss="log_loss", random_state=0), "binary"),
    (discriminant_analysis.LinearDiscriminantAnalysis(), "classes"),
    (svm.LinearSVR(random_state=0), "value"),
    (neural_network.MLPRegressor(hidden_layer_sizes=(12, 8), max_iter=30, random_state=0), "value"),
    (neural_network.MLPRegressor(activation="identity", max_iter=30, random_state=0), "value"),
    (neural_network.MLPClassifier((12, 8), max_iter=30, random_state=0), "binary"),
    (neural_network.MLPClassifier((12, 8, 6), max_iter=30, random_state=0), "classes"),
]


def named(cases):
    ids = [f"{type(model).__name__}-{kind}-{at}" for at, (model, kind) in enumerate(cases)]
    return pytest.mark.parametrize(("model", "kind"), cases, ids=ids)


def conforms(model, X, y, **options):
    rounding = (
        FLOAT32 if "XGB" in repr(type(model[-1] if hasattr(model, "steps") else model)) else 1e-9
    )
    return assert_exact(model.fit(X, y), predictor(model), X, **{"rounding": rounding} | options)


@pytest.mark.quick(
    "XGBRegressor-value-0",
    "XGBRegressor-positive-7",
    "XGBClassifier-classes-12",
    "XGBClassifier-binary-14",
    "LGBMRegressor-value-21",
    "LGBMRegressor-share-28",
    "LGBMClassifier-binary-35",
)
@named(WITH_LEVELS)
def test_trees_with_categories_and_blanks(model, kind):
    X, y = table()
    conforms(model, X, target(y, kind))


@pytest.mark.quick(
    "XGBRegressor-value-0",
    "XGBClassifier-classes-1",
    "CatBoostRegressor-value-5",
    "CatBoostRegressor-positive-7",
    "CatBoostClassifier-binary-10",
)
@named(WITH_BLANKS)
def test_trees_with_blanks(model, kind):
    X, y = table(levels=False)
    conforms(model, X, target(y, kind))


@named(PLAIN_TREES)
def test_trees_on_numbers(model, kind):
    X, y = table(missing=False, levels=False)
    conforms(model, X, target(y, kind))


@pytest.mark.quick(
    "LinearRegression-value-0",
    "GammaRegressor-positive-5",
    "LogisticRegression-binary-7",
    "LinearDiscriminantAnalysis-classes-10",
)
@named(SLOPED)
def test_linear_models_and_perceptrons_behind_a_pipeline(model, kind):
    X, y = table()
    conforms(prepared(model), X, target(y, kind), steps=False, rounding=FLOAT32)


@pytest.mark.quick("xgb-binary", "lgb-classes")
@pytest.mark.parametrize("kind", ["binary", "classes"])
@pytest.mark.parametrize("library", [xgb, lgb, hist, cat])
def test_raw_scale(library, kind):
    X, y = table(levels=library is not cat)
    model = library(kind)[0].fit(X, target(y, kind))
    raw = {
        xgb: lambda rows: model.predict(rows, output_margin=True),
        lgb: lambda rows: model.predict(rows, raw_score=True),
        hist: getattr(model, "decision_function", None),
        cat: lambda rows: model.predict(rows, "RawFormulaVal"),
    }[library]
    assert_exact(model, raw, X, scale="raw", rounding=FLOAT32)
    assert_exact(model, raw, X, scale="raw", output=model.classes_[-1], rounding=FLOAT32)
    assert_exact(model, lambda r: model.predict_proba(r)[:, 0], X, output=0, rounding=FLOAT32)


@pytest.mark.parametrize("make", [ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor])
def test_scikit_learns_own_splits_on_categories(make):
    if "categorical_features" not in make().get_params():
        pytest.skip("scikit-learn has those from 1.10 on")
    conforms(make(3, max_depth=5, categorical_features=["home"], random_state=0), *table())


def test_catboost_with_category_statistics():
    X, y = table()
    X["home"] = X["home"].cat.add_categories("none").fillna("none")
    conforms(cat("binary", cat_features=["home"])[0], X, target(y, "binary"))


@pytest.mark.parametrize("library", [xgb, lgb])
def test_early_stopping_uses_the_trees_that_predict_uses(library):
    (X, y), (other, noise) = table(), table(1)
    held_out = [(other, target(noise * np.sign(np.sin(np.arange(300)) + 0.7), "binary"))]
    if library is xgb:
        model = xgb("binary", n_estimators=60, early_stopping_rounds=3)[0]
        model.fit(X, target(y, "binary"), eval_set=held_out, verbose=False)
        assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
        booster = model.get_booster()
        own = lambda rows: booster.predict(xgboost.DMatrix(rows, enable_categorical=True))  # noqa: E731
    else:
        data = lightgbm.Dataset(X, target(y, "binary"))
        model = booster = lightgbm.train(
            {"objective": "binary", "verbose": -1, "early_stopping_round": 3},
            data,
            valid_sets=[lightgbm.Dataset(*held_out[0], reference=data)],
            keep_training_booster=True,
        )
        assert booster.best_iteration < booster.num_trees()
        own = booster.predict
    assert_exact(model, predictor(model), X, rounding=FLOAT32)
    assert_exact(booster, own, X, rounding=FLOAT32)


def test_rankers():
    X, y = table()
    for model in (
        xgboost.XGBRanker(n_estimators=5, enable_categorical=True),
        lightgbm.LGBMRanker(n_estimators=5, verbose=-1),
    ):
        model.fit(X, target(y, "classes"), group=[30] * 10)
        assert_exact(model, model.predict, X, rounding=FLOAT32)


@pytest.mark.parametrize("library", [xgb, lgb, hist])
def test_blanks_that_training_never_saw(library):
    model = library("value")[0].fit(*table(missing=False))
    assert_exact(model, model.predict, table()[0], rounding=FLOAT32)


@pytest.mark.parametrize("library", [lgb, hist])
def test_a_split_on_blanks_alone_has_an_infinite_threshold(library):
    X, _ = table()
    conforms(library("value")[0], X, X["size"].isna() * X["age"])


@pytest.mark.quick("xgb-credit", "catboost-adult")
@pytest.mark.parametrize("name", ["credit", "hmeq", "adult", "german"])
@pytest.mark.parametrize("family", ["xgb", "lgb", "hist", "forest", "catboost", "logistic", "mlp"])
def test_real_tables(real_tables, name, family):
    X, y = real_tables[name]
    model = {
        "xgb": xgb("binary", n_estimators=20)[0],
        "lgb": lgb("binary", n_estimators=20)[0],
        "hist": hist("binary")[0],
        "forest": prepared(ensemble.RandomForestClassifier(4, max_depth=8, random_state=0)),
        "catboost": prepared(cat("binary")[0]),
        "logistic": prepared(linear_model.LogisticRegression()),
        "mlp": prepared(neural_network.MLPClassifier(16, max_iter=5, random_state=0)),
    }[family]
    conforms(model, X, y, rows=3, radius=0.01, steps=family not in ("logistic", "mlp"))


@pytest.mark.slow
@given(
    seed=st.integers(0, 10_000),
    library=st.sampled_from([xgb, lgb, hist]),
    kind=st.sampled_from(["value", "binary", "classes"]),
    radius=st.sampled_from([0.01, 0.3, 5]),
    unit=st.sampled_from([1e-6, 1, 1e9]),
)
def test_generated_forests(seed, library, kind, radius, unit):
    X, y = table(seed, 120)
    X["size"] *= unit
    conforms(library(kind)[0], X, target(y, kind), rows=3, radius=radius)
