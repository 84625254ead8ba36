"""Drawn models, each in a drawn wrapper, and what they themselves answer for every input."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from differential.case import pick
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neural_network, preprocessing, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

import paribus

_SMALL = {"n_estimators": 6, "max_depth": 3, "random_state": 0}
_NETWORK = {"hidden_layer_sizes": [5], "solver": "lbfgs", "max_iter": 30, "random_state": 0}
FAMILIES = {
    "lightgbm": (LGBMRegressor, LGBMClassifier, _SMALL | {"min_child_samples": 3, "verbose": -1}),
    "xgboost": (XGBRegressor, XGBClassifier, _SMALL | {"enable_categorical": True}),
    "histogram": (
        ensemble.HistGradientBoostingRegressor,
        ensemble.HistGradientBoostingClassifier,
        {"max_iter": 5, "max_depth": 3, "min_samples_leaf": 4, "learning_rate": 0.4},
    ),
    "tree": (
        tree.DecisionTreeRegressor,
        tree.DecisionTreeClassifier,
        {"max_depth": 5, "random_state": 0},
    ),
    "forest": (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier, _SMALL),
    "linear": (linear_model.Ridge, linear_model.LogisticRegression, {}),
    "network": (neural_network.MLPRegressor, neural_network.MLPClassifier, _NETWORK),
}
_TAKE_ANY_TABLE = ("lightgbm", "xgboost", "histogram")
WRAPPERS = {
    "value": ("bare", "log target", "root target", "vote", "stack", "function"),
    "binary": ("bare", "sigmoid", "isotonic", "threshold", "vote", "policy", "segments"),
    "classes": ("bare",),
}
KNOCK_OUTS = {
    "{a} > {start} and {b} == 2": lambda a, b, c, start: (a > start) & (b == 2),
    "missing({b}) or {a} < {start} - 2": lambda a, b, c, start: np.isnan(b) | (a < start - 2),
    "{b} in [1, 3] and not {a} <= {start}": lambda a, b, c, start: np.isin(b, [1, 3]) & (a > start),
    "{a} - {start} >= 2 * {b}": lambda a, b, c, start: a - start >= 2 * b,
}


@dataclass(frozen=True)
class Asked:
    """`output` is the model's answer for a table, and `gives` whether it predicts the `label`.

    `options` tell Paribus which output that is. A `provable` model should leave no claim open.
    """

    model: object
    output: object
    gives: object = None
    label: object = None
    options: dict = None
    provable: bool = True
    is_network: bool = False
    """Then its plans with a margin, or under a second model too, may stay open."""


def _prepared(estimator, X, rng):
    scaler = pick(rng, preprocessing.StandardScaler(), preprocessing.MinMaxScaler())
    numbers = make_pipeline(SimpleImputer(add_indicator=pick(rng, False, True)), scaler)
    levels = list(X.select_dtypes(["category", "bool"])) if isinstance(X, pd.DataFrame) else []
    if not levels:
        return make_pipeline(numbers, estimator)
    encoder = preprocessing.OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    return make_pipeline(make_column_transformer((encoder, levels), remainder=numbers), estimator)


def target_of(cells, task, rng):
    """Each column has an effect of any shape, and the first two interact."""
    effects = [rng.normal(size=20)[own] for own in cells.T]
    y = sum(effects) + 2 * (cells[:, 0] > cells[:, 1] + 1) + rng.normal(size=len(cells)) / 3
    if task == "value":
        return y - y.min() + 1
    return pd.qcut(y, 2 if task == "binary" else 3, labels=False)


def _wrapped(wrapper, make, task):
    match wrapper:
        case "log target":
            return TransformedTargetRegressor(make(), func=np.log1p, inverse_func=np.expm1)
        case "root target":
            return TransformedTargetRegressor(make(), func=np.sqrt, inverse_func=np.square)
        case "vote" if task == "value":
            return ensemble.VotingRegressor([("a", make()), ("b", make("tree"))], weights=[2, 1])
        case "vote":
            return ensemble.VotingClassifier([("a", make()), ("b", make("tree"))], voting="soft")
        case "stack":
            return ensemble.StackingRegressor([("a", make()), ("b", make("tree"))], cv=2)
        case "sigmoid" | "isotonic":
            return CalibratedClassifierCV(make(), method=wrapper, cv=2, ensemble=False)
        case "threshold":
            return FixedThresholdClassifier(make(), threshold=0.4, response_method="predict_proba")
    return make()


@dataclass(frozen=True)
class Recipe:
    """What two models that are compared have in common."""

    task: str
    wrapper: str
    scale: str | None
    label: int

    @classmethod
    def drawn(cls, rng):
        task = pick(rng, "value", "binary", "binary", "binary", "classes")
        scale = None if task == "value" else pick(rng, "probability", "probability", "decision")
        return cls(task, pick(rng, *WRAPPERS[task]), scale, pick(rng, 0, 1))

    def bare(self, family):
        regressor, classifier, settings = FAMILIES[family]
        return (regressor if self.task == "value" else classifier)(**settings)

    def estimator(self, family, X, rng):
        if family in _TAKE_ANY_TABLE and rng.random() < 0.7:
            return self.bare(family)
        return _prepared(self.bare(family), X, rng)

    def fitted(self, space, cells, rng):
        family = pick(rng, *FAMILIES)
        return replace(self._fitted(family, space, cells, rng), is_network=family == "network")

    def _fitted(self, family, space, cells, rng):
        X = space.table(cells)

        def fit():
            def make(family=family):
                return self.estimator(family, X, rng)

            return _wrapped(self.wrapper, make, self.task).fit(X, target_of(cells, self.task, rng))

        # The extremes of a network's square are not read.
        model, provable = fit(), (family, self.wrapper) != ("network", "root target")
        if self.wrapper == "function":
            return Asked(lambda X: model.predict(X), model.predict, options={}, provable=False)
        if self.task == "value":
            return Asked(model, model.predict, options={}, provable=provable)
        if self.wrapper in ("policy", "segments"):
            return _policy(space, [model, *[fit()] * (self.wrapper == "segments")], provable, rng)

        def gives(X):
            return model.predict(X) == self.label

        def probability(X):
            return model.predict_proba(X)[:, self.label]

        output = gives if self.scale == "decision" else probability
        options = {"output": self.label, "scale": self.scale}
        return Asked(model, output, gives, self.label, options, provable)


def _policy(space, models, provable, rng):
    """Its `predict` is first held to the same decision, written out in numpy."""
    X, numbers = space.table(space.cells), [space.numbers(at).ravel() for at in range(3)]
    start, cutoff = space.columns[0].values[3], pick(rng, 0.35, 0.55)
    knock_out, gate = rng.permutation(list(KNOCK_OUTS))[:2]
    scorer, risks = models[0], [each.predict_proba(X)[:, 1] for each in models]
    if len(models) > 1:
        scorer = paribus.Segments({space.text(gate): models[0]}, otherwise=models[1])
    risk = np.where(KNOCK_OUTS[gate](*numbers, start), risks[0], risks[-1])
    decline = {"knock-out": space.text(knock_out)}
    policy = paribus.Policy(scorer, approve=paribus.Below(cutoff), decline=decline, output=1)

    def gives(X):
        return np.asarray(policy.predict(X)) == "approved"

    np.testing.assert_array_equal(
        gives(X), (risk < cutoff) & ~KNOCK_OUTS[knock_out](*numbers, start)
    )
    return Asked(policy, gives, gives, "approved", {"output": "approved"}, provable)
