"""optbinning's scorecards and interpret's explainable boosting machines."""

from importlib.util import find_spec

import numpy as np
from differential.case import Case, pick
from differential.tables import some, table, target, trained
from sklearn import linear_model, svm

_SCALINGS = {
    None: None,
    "min_max": {"min": 300, "max": 850},
    "pdo_odds": {"pdo": 20, "odds": 50, "scorecard_points": 600},
}


def _binning_process(rng, X):
    from optbinning import BinningProcess

    settings = some(
        rng,
        0.4,
        special_codes=([-3, 0], [0.5, 7], {"none": 0, "refused": [-3, -2]}, ["p", -1]),
        split_digits=(1, 3),
        selection_criteria=[{"quality_score": {"strategy": "highest", "top": 3}}],
        binning_transform_params=(
            {"a": {"metric_missing": 0.7, "metric_special": "empirical"}},
            {"b": {"metric_special": 1}},
        ),
    )
    fitting = {"c": some(rng, 0.5, monotonic_trend=("descending", "peak", None))}
    if "k" in X:
        fitting["k"] = some(rng, 0.4, cat_cutoff=[0.15], cat_unknown=(0, 0.3))
    settings |= {"binning_fit_params": fitting, "max_n_prebins": 8}
    return BinningProcess(list(X), categorical_variables=["k"] * ("k" in X), **settings), settings


def draw_scorecard(rng):
    from optbinning import Scorecard

    X, y, drawn = table(rng, layouts=["frame"])
    binary = rng.random() < 0.7
    classifiers = linear_model.LogisticRegression(), svm.LinearSVC(), svm.SVC(kernel="linear")
    regressors = linear_model.Ridge(), linear_model.PoissonRegressor(), svm.SVR(kernel="linear")
    estimator = pick(rng, classifiers[0], *classifiers) if binary else pick(rng, *regressors)
    scaling = pick(rng, None, "min_max", "pdo_odds" if binary else None)
    settings = {"scaling_method": scaling, "scaling_method_params": _SCALINGS[scaling]}
    settings |= some(rng, 0.4, intercept_based=[True], reverse_scorecard=[True])
    settings["rounding"] = scaling is not None and rng.random() < 0.5
    metrics = some(rng, 0.6, metric_special=("empirical", 0.4), metric_missing=("empirical", -1))
    metrics |= some(rng, 0.3, show_digits=[0])
    process, binning = _binning_process(rng, X)
    methods = {None: "predict", "points": "score", "method": "score"}
    if binary:
        methods |= {"raw": "decision_function", None: "decision_function"}
        methods |= {None: "predict_proba"} if hasattr(estimator, "predict_proba") else {}
    scale = pick(rng, *methods)
    y = target(y, "binary" if binary else "positive")
    card = trained(
        lambda: Scorecard(process, estimator, **settings).fit(X, y, **metrics),
        lambda card: getattr(card, methods[scale])(X),
    )
    drawn |= settings | metrics | binning | {"estimator": estimator, "scale": scale}
    if scale == "method":
        return Case(card.score, card.score, X, drawn)
    return Case(card, getattr(card, methods[scale]), X, drawn, {"scale": scale})


def _edited(rng, model):
    edit = pick(rng, None, None, "scale", "monotonize", "remove", "sweep")
    if edit == "scale":
        model.scale(0, -2.5)
    elif edit == "monotonize" and np.size(model.intercept_) == 1:
        model.monotonize(0)
    elif edit in ("remove", "sweep"):
        model.remove_terms([1])
    return model.sweep(features=False) if edit == "sweep" else model


def draw_boosting_machine(rng):
    from interpret import glassbox, privacy

    made = pick(rng, "plain", "plain", "plain", "merged", "private")
    X, y, drawn = table(rng, missing=made != "private", layouts=("frame", "frame", "array"))
    kind = pick(rng, "value", "positive", "binary", "binary", "classes")
    classifies = kind in ("binary", "classes")
    name = "ExplainableBoosting" + ("Classifier" if classifies else "Regressor")
    settings = {"outer_bags": 1, "max_rounds": 6, "n_jobs": 1, "learning_rate": 0.3}
    types = ["continuous", pick(rng, "continuous", "nominal"), "continuous", "continuous"]
    if "levels" in drawn:
        types.append(pick(rng, "nominal", list("tsrqp")))
        X = X if types[-1] == "nominal" else X.astype({"k": object})
    settings["feature_types"] = types
    if made != "private":
        settings["interactions"] = pick(rng, 0, 3, [(0, X.shape[1] - 1), (0, 1, 2)])
        settings |= some(
            rng,
            0.4,
            max_bins=(4, 30),
            max_interaction_bins=(3, 9),
            missing=("low", "high", "gain"),
            exclude=[[(2,)]],
        )
        objectives = "poisson_deviance", "gamma_deviance", "rmse_log", "tweedie_deviance"
        settings |= {"objective": pick(rng, *objectives)} if kind == "positive" else {}
    y = target(y, kind)

    def fit():
        if made == "private":
            return getattr(privacy, "DP" + name)(**settings).fit(X, y)
        model = getattr(glassbox, name)(**settings).fit(X, y)
        if made == "merged":
            other = getattr(glassbox, name)(**settings).fit(X[:150], y[:150])
            return glassbox.merge_ebms([model, other])
        return _edited(rng, model)

    options = {"scale": "raw"} if classifies and rng.random() < 0.4 else {}
    method = "decision_function" if options else "predict_proba" if classifies else "predict"
    model = trained(fit, lambda model: getattr(model, method)(X))
    drawn |= settings | {"kind": kind, "made": made}
    return Case(model, getattr(model, method), X, drawn, options)


DRAWS = {"scorecard": draw_scorecard} if find_spec("optbinning") else {}
DRAWS |= {"boosting_machine": draw_boosting_machine} if find_spec("interpret") else {}
