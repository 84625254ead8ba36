"""scikit-learn's estimators and steps. Settings come from each class's own constraints."""

import numpy as np
import pandas as pd
from differential import draws_boosters
from differential.case import Case, pick
from differential.tables import is_float32, some, table, target, trained
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.utils import all_estimators
from sklearn.utils._param_validation import StrOptions

from paribus.models.sklearn import dense_models, tree_models

CLASSES = dict(all_estimators())
_SMALL = {"n_estimators": 4, "max_iter": 8, "hidden_layer_sizes": (6, 5), "max_subpopulation": 20}
_SMALL |= {"random_state": 0, "n_quantiles": 30, "cv": 2, "min_samples_leaf": 3, "n_bins": 4}
_NOT_DRAWN = ("verbose", "warm_start", "prefit", "feature_names_out", "categories", "scoring")


def drawn_instance(rng, name, share=0.3, **fixed):
    """With some of its options that are words or switches set at random."""
    kind = CLASSES[name]
    options = {}
    for key, constraints in kind._parameter_constraints.items():
        listed = constraints if isinstance(constraints, list) else []
        words = [w for each in listed if isinstance(each, StrOptions) for w in sorted(each.options)]
        if key not in _NOT_DRAWN and (values := words + [False, True] * ("boolean" in listed)):
            options[key] = values
    known = kind().get_params()
    settings = {key: value for key, value in _SMALL.items() if key in known}
    return kind(
        **settings | {k: v for k, v in some(rng, share, **options).items() if k in known} | fixed
    )


def _is_read(model, raw):
    """What the manual lists as exact."""
    name = type(model).__name__
    if name.startswith("MLP"):
        return model.activation in ("relu", "identity")
    if name == "SGDClassifier" and hasattr(model, "predict_proba") and not raw:
        return model.loss == "log_loss" and len(model.classes_) == 2
    if name.startswith("Logistic") and not raw:
        scheme = getattr(model, "multi_class", "auto")
        against_rest = scheme == "ovr" or model.solver == "liblinear"
        return not against_rest if len(model.classes_) > 2 else scheme != "multinomial"
    return True


def _case(rng, model, last, X, y, drawn, exact=True):
    kinds = ("binary", "classes") if is_classifier(last) else ("positive", "positive", "values")
    kind = pick(rng, *kinds, *["labels"] * type(last).__name__.startswith(("MLPC", "RidgeC")))
    raw = is_classifier(last) and hasattr(last, "decision_function") and rng.random() < 0.3
    options = {"scale": "raw"} if raw else {}
    options |= {"output": pick(rng, 0, 1)} if kind in ("values", "labels") else {}

    def predict(rows):
        methods = ["predict_proba"] * (not raw) + ["decision_function", "predict"]
        return getattr(model, next(name for name in methods if hasattr(model, name)))(rows)

    trained(lambda: model.fit(X.copy(), target(y, kind)), lambda _: predict(X.copy()))
    single = is_float32(X) or "XGB" in type(last).__name__
    drawn |= {"model": " ".join(repr(model).split()), "kind": kind}
    return Case(
        model,
        predict,
        X,
        drawn,
        options,
        2.0 ** -(23 if single else 52),
        exact and _is_read(last, raw),
    )


def draw_trees(rng):
    name = pick(rng, *tree_models.KINDS)
    binned, boosted = name.startswith("Hist"), name.startswith("Gradient")
    X, y, drawn = table(rng, missing=not boosted, levels=binned)
    model = drawn_instance(rng, name)
    return _case(rng, model, model, X, y, drawn)


def draw_dense(rng):
    usual = ("LogisticRegression", "SGDClassifier", "MLPClassifier", "MLPRegressor")
    X, y, drawn = table(rng, missing=False, levels=False)
    model = drawn_instance(rng, pick(rng, *dense_models.KINDS, *usual * 4))
    # Unscaled amounts make some fits diverge, until float32 can't tell the rows apart.
    return _case(
        rng, model, model, X, y, drawn, exact=drawn["unit"] <= 1 and "SGD" not in repr(model)
    )


def _step(rng):
    name = pick(
        rng,
        *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "QuantileTransformer"),
        *(
            "PowerTransformer",
            "KBinsDiscretizer",
            "Binarizer",
            "SimpleImputer",
            "VarianceThreshold",
        ),
        *("FunctionTransformer", "FunctionTransformer", "Normalizer"),
    )
    if name == "FunctionTransformer":
        function = pick(rng, np.log, np.log1p, np.sqrt, np.tanh, np.arcsinh, np.abs, np.sin, None)
        return CLASSES[name](function)
    return drawn_instance(rng, name)


def _branch(rng):
    steps = [_step(rng) for _ in range(rng.integers(3))]
    steps.insert(rng.integers(len(steps) + 1), drawn_instance(rng, "SimpleImputer"))
    if rng.random() < 0.15:
        steps = [make_union(make_pipeline(*steps), make_pipeline(SimpleImputer(), _step(rng)))]
    return make_pipeline(*steps, *[SimpleImputer()] * (rng.random() < 0.5))


def draw_pipelines(rng):
    X, y, drawn = table(rng)
    columns = list(X) if isinstance(X, pd.DataFrame) else list(range(4))
    branches = [
        (str(at), _branch(rng), columns[at : at + pick(rng, 1, 1, 2)][: 4 - at]) for at in range(4)
    ]
    if "levels" in drawn:
        encoder = pick(rng, "OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
        branches.append(("k", drawn_instance(rng, encoder, 0.15), ["k"]))
    if rng.random() < 0.1:
        branches.append(("mixed", make_pipeline(SimpleImputer(), PCA(1)), columns[2:4]))
    settings = some(rng, 0.3, sparse_threshold=(0, 1), transformer_weights=[{"0": -2.0, "1": 0.0}])
    last = pick(
        rng,
        lambda: drawn_instance(rng, pick(rng, *tree_models.KINDS), 0),
        lambda: drawn_instance(rng, pick(rng, "LogisticRegression", "Ridge", "MLPClassifier"), 0),
        lambda: draws_boosters.xgboost.XGBRegressor(n_estimators=4, missing=pick(rng, np.nan, 0)),
        lambda: draws_boosters.lightgbm.LGBMClassifier(n_estimators=4, verbose=-1),
    )()
    model = make_pipeline(ColumnTransformer(branches, **settings), last)
    case = _case(rng, model, last, X, y, drawn, exact=False)
    if type(last).__name__.startswith("MLP"):
        # Behind a curved step, corners are placed to 1e-7. Large amounts cancel in float32.
        case.epsilon = 2.0**-17 if drawn["unit"] > 1 and is_float32(X) else 2.0**-23
    return case


_ARITHMETIC = (
    lambda X: np.c_[X, X[:, 0] / (1 + np.abs(X[:, 2]))],
    lambda X: np.column_stack([X[:, 0] * X[:, 3], X[:, 1], np.sqrt(np.abs(X[:, 2]))]),
    lambda X: np.hstack([X[:, :2], np.clip(X[:, [3]] - X[:, [0]], -1, 1).round(1)]),
)
_LINEAR = ("PCA", "IncrementalPCA", "TruncatedSVD", "FactorAnalysis", "SparseRandomProjection")


def draw_mixing(rng):
    """Steps that make one column out of several."""
    X, y, drawn = table(rng, levels=False, layouts=("frame", "array"))
    steps = [SimpleImputer(), drawn_instance(rng, pick(rng, "StandardScaler", "RobustScaler"))]
    if rng.random() < 0.5:
        steps.append(CLASSES["FunctionTransformer"](pick(rng, *_ARITHMETIC)))
        steps += [_step(rng)] * (rng.random() < 0.5)
        last = drawn_instance(rng, pick(rng, *tree_models.KINDS), 0)
    else:
        steps.append(drawn_instance(rng, pick(rng, *_LINEAR), n_components=2))
        last = drawn_instance(rng, pick(rng, "LogisticRegression", "Ridge", "MLPRegressor"), 0)
    return _case(rng, make_pipeline(*steps, last), last, X, y, drawn, exact=False)


DRAWS = {
    "sklearn_trees": draw_trees,
    "sklearn_dense": draw_dense,
    "pipelines": draw_pipelines,
    "mixing_steps": draw_mixing,
}
