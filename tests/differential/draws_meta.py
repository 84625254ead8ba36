"""scikit-learn's meta-estimators, around trees, boosters, linear models and networks."""

import lightgbm
import numpy as np
import xgboost
from differential.case import Case, pick
from differential.tables import is_float32, table, target, trained
from sklearn import (
    calibration,
    ensemble,
    linear_model,
    neighbors,
    neural_network,
    preprocessing,
    tree,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

METHODS = sorted(CalibratedClassifierCV._parameter_constraints["method"][0].options)


def _trees(rng, role):
    small = {"n_estimators": pick(rng, 2, 6), "max_depth": pick(rng, 2, 5), "random_state": 0}
    model = pick(
        rng,
        getattr(tree, f"DecisionTree{role}")(max_depth=pick(rng, 2, 6), random_state=0),
        getattr(ensemble, f"RandomForest{role}")(**small),
        getattr(ensemble, f"GradientBoosting{role}")(**small),
        getattr(xgboost, f"XGB{role}")(**small, n_jobs=1),
        getattr(lightgbm, f"LGBM{role}")(**small, n_jobs=1, verbose=-1),
    )
    return make_pipeline(preprocessing.StandardScaler(), model) if rng.random() < 0.2 else model


def _smooth(rng, role):
    linear = linear_model.LogisticRegression() if role == "Classifier" else linear_model.Ridge()
    network = getattr(neural_network, f"MLP{role}")(5, max_iter=20, learning_rate_init=0.03)
    network.random_state = int(rng.integers(99))
    return make_pipeline(preprocessing.StandardScaler(), pick(rng, linear, network))


def _named(rng, member, role):
    members = [(name, member(rng, role)) for name in "abc"[: pick(rng, 2, 3)]]
    return [("dropped", "drop")] * (rng.random() < 0.3) + members


def _weights(rng, members):
    return pick(rng, None, rng.integers(1, 4, len(members)).tolist())


def _calibrated(rng, inner):
    method, folds = pick(rng, *METHODS), pick(rng, True, False)
    return CalibratedClassifierCV(inner, method=method, cv=pick(rng, 2, 3), ensemble=folds)


def _bagged(rng, inner, role):
    subset = {"max_features": pick(rng, 1.0, 0.6), "bootstrap_features": pick(rng, False, True)}
    return getattr(ensemble, f"Bagging{role}")(inner, 3, **subset, random_state=0)


def _stacked(rng, role):
    linear = linear_model.LogisticRegression() if role == "Classifier" else linear_model.Ridge()
    final = pick(rng, linear, getattr(neighbors, f"KNeighbors{role}")(), None, None)
    through = final is None and rng.random() < 0.4
    if final is None:
        final = pick(rng, getattr(tree, f"DecisionTree{role}")(max_depth=4), _trees(rng, role))
        through &= not hasattr(final, "steps")
    how = {"stack_method": pick(rng, "auto", "predict")} if role == "Classifier" else {}
    stack = getattr(ensemble, f"Stacking{role}")
    return stack(_named(rng, _trees, role), final, cv=2, passthrough=through, **how)


def _of_trees(rng, role, depth=0):
    inner = _of_trees(rng, role, 1) if not depth and rng.random() < 0.3 else _trees(rng, role)
    members = _named(rng, _trees, role)
    shared = [_bagged(rng, inner, role), _stacked(rng, role)]
    shared.append(getattr(ensemble, f"AdaBoost{role}")(n_estimators=4, random_state=0))
    if role == "Regressor":
        inverse = pick(rng, np.sinh, np.round, np.expm1)
        return pick(
            rng,
            *shared,
            ensemble.VotingRegressor(members, weights=_weights(rng, members)),
            TransformedTargetRegressor(
                inner, func=np.arcsinh, inverse_func=inverse, check_inverse=False
            ),
        )
    voting = "soft" if depth else pick(rng, "soft", "hard")
    members[-1] = ("inner", inner)
    return pick(
        rng,
        *shared,
        *[_calibrated(rng, inner)] * 3,
        *[ensemble.VotingClassifier(members, voting=voting, weights=_weights(rng, members))] * 2,
        OneVsRestClassifier(inner),
        FixedThresholdClassifier(inner, threshold=0.3),
    )


def _of_smooth(rng, role):
    inner, members = _smooth(rng, role), _named(rng, _smooth, role)
    if role == "Classifier":
        vote = ensemble.VotingClassifier(members, voting="soft", weights=_weights(rng, members))
        return pick(rng, *[_calibrated(rng, inner)] * 3, vote, _bagged(rng, inner, role))
    inverse = pick(rng, np.exp, np.expm1, np.negative)
    return pick(
        rng,
        _bagged(rng, inner, role),
        ensemble.VotingRegressor(members, weights=_weights(rng, members)),
        ensemble.StackingRegressor(members, cv=2, passthrough=pick(rng, False, True)),
        TransformedTargetRegressor(inner, transformer=preprocessing.RobustScaler()),
        TransformedTargetRegressor(inner, func=np.tanh, inverse_func=inverse, check_inverse=False),
    )


def scores(model, rows):
    if getattr(model, "voting", "") != "hard":
        return getattr(model, "predict_proba", model.predict)(rows)
    votes = model.transform(rows)[:, :, None] == np.arange(len(model.classes_))
    return np.average(votes, axis=1, weights=model._weights_not_none)


def _case(rng, make, kinds):
    X, y, drawn = table(rng, missing=False, levels=False, layouts=("frame", "array"))
    kind = pick(rng, *kinds)
    model = make(rng, "Regressor" if kind == "value" else "Classifier")
    trained(lambda: model.fit(X, target(y, kind)), lambda fitted: scores(fitted, X))
    coarse = is_float32(X) or "XGB" in repr(model.get_params())
    drawn |= {"kind": kind, "model": model}
    return Case(
        model, lambda rows: scores(model, rows), X, drawn, {}, 2.0 ** (-23 if coarse else -52)
    )


def draw_over_trees(rng):
    return _case(rng, _of_trees, ("binary", "binary", "classes", "value"))


def draw_over_networks(rng):
    case = _case(rng, _of_smooth, ("binary", "binary", "value"))
    # The log-odds of a rounded probability do not always give a network's margin back.
    method = getattr(case.model, "method", "isotonic")
    of_log_odds = hasattr(calibration, "_ensure_logits") and method != "isotonic"
    case.exact = not (of_log_odds or (method == "temperature" and "MLP" in repr(case.model)))
    return case


DRAWS = {"meta_trees": draw_over_trees, "meta_networks": draw_over_networks}
