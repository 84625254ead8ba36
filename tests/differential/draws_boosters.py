"""XGBoost, LightGBM and CatBoost. Objectives come from the libraries' own error messages."""

import re
from functools import cache

import catboost
import lightgbm
import numpy as np
import xgboost
from differential.case import Case, pick
from differential.tables import some, table, target, trained

_TINY = np.eye(2), [0, 1]


def _refusal(model):
    try:
        model.fit(*_TINY)
    except Exception as error:
        return str(error)
    raise AssertionError("the library took a made-up objective")


@cache
def xgboost_objectives():
    return sorted(re.findall(r"candidate: (\S+)", _refusal(xgboost.XGBRegressor(objective="?"))))


@cache
def catboost_losses():
    message = _refusal(catboost.CatBoost({"loss_function": "x", "allow_writing_files": False}))
    X, y, _ = table(np.random.default_rng(0), layouts=["array"])
    losses = []
    for name in re.findall(r"'(\w+)'", message.partition("Valid options")[2]):
        try:  # The list holds metrics too.
            _catboost(name, {"iterations": 1}, X, y)
            losses.append(name)
        except (catboost.CatBoostError, AttributeError):
            continue
    return losses


def _scale(rng, kind, classifies):
    options = {"scale": "raw"} if rng.random() < 0.3 else {}
    if kind in ("values", "labels") or (classifies and kind == "classes" and rng.random() < 0.5):
        options["output"] = pick(rng, 0, 1)
    return options


def draw_xgboost(rng):
    X, y, drawn = table(rng)
    objective = pick(rng, *xgboost_objectives())
    family = objective.partition(":")[0]
    kind = {"binary": "binary", "multi": "classes", "rank": "binary"}.get(family, "positive")
    kind = {"reg:logistic": "share"}.get(objective, kind)
    several = {"binary:logistic": "labels", "reg:squarederror": "values"}
    kind = pick(rng, kind, several.get(objective, kind))
    settings = {"objective": objective, "n_estimators": 5, "max_depth": pick(rng, 2, 4, 7)}
    settings |= {"quantile_alpha": 0.3} if "quantile" in objective else {}
    settings |= {"expectile_alpha": 0.3} if "expectile" in objective else {}
    settings |= some(
        rng,
        0.25,
        booster=("dart", "dart", "gblinear"),
        rate_drop=[0.4],
        tree_method=("exact", "approx"),
        missing=(0.0, 1.0, 0.5, -999.0),
        base_score=(0.2, 0.7),
        num_parallel_tree=[2],
        grow_policy=["lossguide"],
        max_cat_to_onehot=(1, 9),
        gamma=[1],
        max_bin=[8],
        early_stopping_rounds=[1],
        multi_strategy=["multi_output_tree"],
    )
    make = {"binary": xgboost.XGBClassifier, "multi": xgboost.XGBClassifier}.get(family)
    model = (make or xgboost.XGBRegressor)(**settings, enable_categorical=True, n_jobs=1)
    options, as_booster = _scale(rng, kind, make), rng.random() < 0.3
    raw = "scale" in options or objective == "binary:logitraw"
    as_booster &= objective != "multi:softmax"

    def fit():
        held_out = [(X, rng.permutation(target(y, kind)))]
        model.fit(X, target(y, kind), eval_set=held_out, verbose=False)
        return model.get_booster() if as_booster else model

    def predict(rows):
        if as_booster:
            matrix = xgboost.DMatrix(rows, enable_categorical=True)
            return model.get_booster().predict(matrix, output_margin=raw)
        if raw or not make:
            return model.predict(rows, output_margin=raw)
        return model.predict_proba(rows)

    fitted = trained(fit, lambda _: predict(X))
    drawn |= settings | {"as_booster": as_booster}
    jumps = settings.get("missing") or objective == "binary:hinge"
    exact = settings.get("booster") != "gblinear" or not jumps
    return Case(fitted, predict, X, drawn, options, 2.0**-23, exact)


_LIGHTGBM = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "value"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "positive"),
    **dict.fromkeys(("cross_entropy", "cross_entropy_lambda"), "share"),
    **dict.fromkeys(("multiclass", "multiclassova", "lambdarank", "rank_xendcg"), "classes"),
    "binary": "binary",
}
"""LightGBM lists its objectives only in its manual, under Core Parameters."""


def draw_lightgbm(rng):
    X, y, drawn = table(rng)
    objective = pick(rng, "binary", *_LIGHTGBM)
    kind, ranks = _LIGHTGBM[objective], "rank" in objective
    settings = {"objective": objective, "n_estimators": 5, "num_leaves": pick(rng, 3, 12, 40)}
    settings |= some(
        rng,
        0.25,
        boosting_type=("dart", "rf", "goss"),
        zero_as_missing=[True],
        use_missing=[False],
        reg_sqrt=[True],
        sigmoid=(0.5, 2.5),
        max_bin=[7],
        max_cat_to_onehot=(1, 9),
        extra_trees=[True],
        boost_from_average=[False],
        path_smooth=[2],
        use_quantized_grad=[True],
    )
    settings |= some(rng, 0.05, pred_early_stop=[True]) | some(rng, 0.2, linear_tree=[True])
    classifies = kind in ("binary", "classes") and not ranks
    make = lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor
    small = {"min_child_samples": 3, "min_data_per_group": 3, "colsample_bytree": 0.9}
    model = (lightgbm.LGBMRanker if ranks else make)(**settings, **small, verbose=-1, n_jobs=1)
    options, as_booster = _scale(rng, kind, classifies), rng.random() < 0.3

    def fit():
        model.fit(X, target(y, kind), **({"group": [24] * 10} if ranks else {}))
        return model.booster_ if as_booster else model

    def predict(rows):
        asked = model.booster_.predict if as_booster else getattr(model, "predict_proba", None)
        return (asked or model.predict)(rows, raw_score="scale" in options)

    own_link = {"reg_sqrt", "sigmoid"} & set(settings) or objective == "cross_entropy_lambda"
    own_link = own_link or settings.get("boosting_type") == "rf"
    exact = "pred_early_stop" not in settings and not ("linear_tree" in settings and own_link)
    fitted = trained(fit, lambda _: predict(X))
    return Case(
        fitted, predict, X, drawn | settings | {"as_booster": as_booster}, options, exact=exact
    )


_CATBOOST_SETTINGS = {
    "Lq": "q=1.5",
    "Huber": "delta=1",
    "Tweedie": "variance_power=1.5",
    "Expectile": "alpha=0.3",
    "MultiQuantile": "alpha=0.2,0.8",
    "Focal": "focal_alpha=0.4;focal_gamma=2",
    "StochasticRank": "metric=NDCG",
}


def _catboost_kind(loss):
    if loss.startswith("MultiClass"):
        return "classes"
    if loss in ("MultiLogloss", "MultiCrossEntropy"):
        return "labels"
    if loss in ("Logloss", "CrossEntropy", "Focal"):
        return "binary"
    return "values" if loss.startswith("MultiRMSE") else "positive"


def _catboost(loss, settings, X, y, plain=False):
    kind, ranks = _catboost_kind(loss), re.search("Pair|Rank|Query|Group|Mart|Filter", loss)
    make = (
        catboost.CatBoostRegressor
        if kind in ("positive", "values")
        else catboost.CatBoostClassifier
    )
    settings = settings | {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    settings["loss_function"] = ":".join(filter(None, [loss, _CATBOOST_SETTINGS.get(loss)]))
    model = (catboost.CatBoostRanker if ranks else make)(**settings)
    model = catboost.CatBoost(settings) if plain else model
    groups = {"group_id": np.arange(len(y)) // 24} if ranks else {}
    return model.fit(X, target(y, "share" if ranks else kind), **groups)


def draw_catboost(rng):
    X, y, drawn = table(rng)
    loss = pick(rng, "Logloss", *catboost_losses())
    settings = {"iterations": 4, "depth": pick(rng, 1, 4)} | some(
        rng,
        0.3,
        grow_policy=("Depthwise", "Lossguide"),
        nan_mode=["Max"],
        border_count=(3, 400),
        one_hot_max_size=[9],
        model_shrink_rate=[0.1],
    )
    if "levels" in drawn:
        X["k"], settings["cat_features"] = X["k"].cat.add_categories("-").fillna("-"), ["k"]
    made, kind = pick(rng, "fitted", "fitted", "scaled", "plain", "summed"), _catboost_kind(loss)
    classifies = kind in ("binary", "classes", "labels")
    options = _scale(rng, "values" if re.search("Uncertainty|MultiQ", loss) else kind, classifies)

    def fit():
        model = _catboost(loss, settings, X, y, plain=made == "plain")
        if made == "scaled":
            model.set_scale_and_bias(-0.5, model.get_scale_and_bias()[1])
        return catboost.sum_models([model, model], [0.3, 0.9]) if made == "summed" else model

    def scores(model, rows):
        if isinstance(model, catboost.CatBoostRanker):
            return model.predict(rows)
        if "scale" in options:
            return model.predict(rows, prediction_type="RawFormulaVal")
        if classifies:
            return model.predict(rows, prediction_type="Probability")
        if type(model) is catboost.CatBoost and loss in ("Poisson", "Tweedie"):
            return model.predict(rows, prediction_type="Exponent")
        return model.predict(rows)

    model = trained(fit, lambda model: scores(model, X))
    drawn |= settings | {"loss": loss, "made": made}
    return Case(model, lambda rows: scores(model, rows), X, drawn, options)


DRAWS = {"xgboost": draw_xgboost, "lightgbm": draw_lightgbm, "catboost": draw_catboost}
