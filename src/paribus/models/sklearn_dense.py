"""scikit-learn's linear models and multi-layer perceptrons, both read as networks."""

import copy
from typing import Any

import numpy as np

from paribus.core import links
from paribus.core.arrays import Array, dense
from paribus.core.errors import NotExactError
from paribus.core.network import dense_network
from paribus.core.reading import Reading
from paribus.models.estimator import Estimator


class _Dense(Estimator):
    @property
    def numeric(self) -> frozenset[int]:
        return frozenset(range(self.obj.n_features_in_))


class Linear(_Dense):
    def __init__(self, obj: Any) -> None:
        super().__init__(obj)
        self.weights: Array = np.atleast_2d(dense(obj.coef_)).T
        self.epsilon = float(np.finfo(obj.coef_.dtype).eps)
        outputs, name = self.weights.shape[1], type(obj).__name__
        if not self.is_classifier:
            link = type(getattr(getattr(obj, "_base_loss", None), "link", None)).__name__
            self.link = links.exp if link == "LogLink" else links.identity
        elif name.startswith(("Logistic", "LinearDiscriminant")):
            self.link = links.for_logits(outputs)
        elif name == "SGDClassifier" and obj.loss == "log_loss" and outputs == 1:
            self.link = links.sigmoid

    def read(self, rows: Any) -> Reading:
        bias = np.zeros(self.weights.shape[1]) + self.obj.intercept_
        return Reading(dense_network([self.weights], [bias]), self.links())


class Perceptrons(_Dense):
    def __init__(self, obj: Any) -> None:
        super().__init__(obj)
        by_name = {"logistic": links.sigmoid, "softmax": links.softmax, "exp": links.exp}
        self.link = by_name.get(obj.out_activation_, links.identity)
        self.epsilon = float(np.finfo(obj.coefs_[0].dtype).eps)
        self.scales = (self.scales[0], "raw")

    def scores(self, rows: Any, scale: str) -> Any:
        if scale != "raw" or not self.is_classifier:
            return super().scores(rows, scale)
        unlinked = copy.copy(self.obj)
        unlinked.out_activation_ = "identity"
        return unlinked.predict_proba(rows)[:, -self.obj.n_outputs_ :]

    def read(self, rows: Any) -> Reading:
        model = self.obj
        if model.activation not in ("relu", "identity"):
            raise NotExactError(f"the network's activation, {model.activation}, is curved")
        leak = float(model.activation == "identity")
        return Reading(dense_network(model.coefs_, model.intercepts_, leak), self.links())


_LINEAR = """
    ARDRegression BayesianRidge ElasticNet ElasticNetCV GammaRegressor HuberRegressor Lars LarsCV
    Lasso LassoCV LassoLars LassoLarsCV LassoLarsIC LinearDiscriminantAnalysis LinearRegression
    LinearSVC LinearSVR LogisticRegression LogisticRegressionCV MultiTaskElasticNet MultiTaskLasso
    OrthogonalMatchingPursuit Perceptron PoissonRegressor QuantileRegressor Ridge RidgeCV
    RidgeClassifier RidgeClassifierCV SGDClassifier SGDRegressor TheilSenRegressor TweedieRegressor
"""
KINDS: dict[str, type[Estimator]] = {
    **dict.fromkeys(_LINEAR.split(), Linear),
    **dict.fromkeys(("MLPClassifier", "MLPRegressor"), Perceptrons),
}
