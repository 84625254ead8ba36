"""scikit-learn's linear models and multi-layer perceptrons, both read as networks."""

import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import NotExactError
from paribus.ir import functions, links
from paribus.ir.network import dense_network
from paribus.ir.parsed import ParsedModel
from paribus.models.estimator import EstimatorAdapter
from paribus.models.sklearn.settings import require_known_settings

_ACTIVATIONS: dict[str, float | functions.Function] = {
    "relu": 0.0,
    "identity": 1.0,
    "tanh": functions.Tanh(),
    "logistic": functions.Sigmoid(),
}


class _DenseAdapter(EstimatorAdapter):
    @property
    def numeric(self) -> frozenset[int]:
        return frozenset(range(self.obj.n_features_in_))


class LinearAdapter(_DenseAdapter):
    def __init__(self, obj: BaseEstimator) -> None:
        super().__init__(obj)
        self.weights: Array = np.atleast_2d(dense(obj.coef_)).T
        self.epsilon = float(np.finfo(obj.coef_.dtype).eps)
        self.link = self._probability_link() if self.is_classifier else _regression_link(obj)

    def _probability_link(self) -> links.Link | None:
        """None where the classes' sigmoids are scaled to add up to 1, and for a clipped line."""
        model, binary = self.obj, self.weights.shape[1] == 1
        name = type(model).__name__
        if name == "SGDClassifier":
            return links.sigmoid if binary and model.loss == "log_loss" else None
        if name == "LinearDiscriminantAnalysis":
            return links.for_logits(self.weights.shape[1])
        if not name.startswith("LogisticRegression"):
            return None
        scheme = getattr(model, "multi_class", "auto")
        if scheme in ("auto", "deprecated"):
            scheme = "ovr" if binary or model.solver == "liblinear" else "multinomial"
        if scheme == "multinomial":
            if binary:  # The softmax of -z and z is the sigmoid of 2z.
                return links.ScaledSigmoid(2.0)
            return links.softmax
        return links.sigmoid if binary and scheme == "ovr" else None

    def read(self, rows: TableLike) -> ParsedModel:
        require_known_settings(self.obj)
        bias = np.zeros(self.weights.shape[1]) + self.obj.intercept_
        return ParsedModel(dense_network([self.weights], [bias]), self.links())


def _regression_link(model: BaseEstimator) -> links.Link | None:
    if type(model).__name__ not in ("PoissonRegressor", "GammaRegressor", "TweedieRegressor"):
        return links.identity
    return link_of(getattr(model, "_base_loss", None))


def link_of(loss: Any) -> links.Link | None:
    """The link that one of scikit-learn's loss objects holds."""
    known: dict[str, links.Link] = {
        "IdentityLink": links.identity,
        "LogLink": links.exp,
        "LogitLink": links.sigmoid,
        "HalfLogitLink": links.ScaledSigmoid(2.0),
        "MultinomialLogit": links.softmax,
    }
    return known.get(type(getattr(loss, "link", None)).__name__)


class MLPAdapter(_DenseAdapter):
    def __init__(self, obj: BaseEstimator) -> None:
        super().__init__(obj)
        by_name = {"logistic": links.sigmoid, "softmax": links.softmax, "exp": links.exp}
        self.link = (by_name | {"identity": links.identity}).get(obj.out_activation_)
        self.epsilon = float(np.finfo(obj.coefs_[0].dtype).eps)
        self.scales = (self.scales[0], "raw")

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        if scale != "raw" or not self.is_classifier:
            return super().scores(rows, scale)
        unlinked = copy.copy(self.obj)
        unlinked.out_activation_ = "identity"
        return unlinked.predict_proba(rows)[:, -self.obj.n_outputs_ :]

    def read(self, rows: TableLike) -> ParsedModel:
        model = self.obj
        require_known_settings(model)
        if model.activation not in _ACTIVATIONS:
            raise NotExactError(f"the network's activation, {model.activation}, is not known")
        network = dense_network(model.coefs_, model.intercepts_, _ACTIVATIONS[model.activation])
        return ParsedModel(network, self.links())


_LINEAR = """
    ARDRegression BayesianRidge ElasticNet ElasticNetCV GammaRegressor HuberRegressor Lars LarsCV
    Lasso LassoCV LassoLars LassoLarsCV LassoLarsIC LinearDiscriminantAnalysis LinearRegression
    LinearSVC LinearSVR LogisticRegression LogisticRegressionCV MultiTaskElasticNet MultiTaskLasso
    OrthogonalMatchingPursuit Perceptron PoissonRegressor QuantileRegressor Ridge RidgeCV
    RidgeClassifier RidgeClassifierCV SGDClassifier SGDRegressor TheilSenRegressor TweedieRegressor
"""
KINDS: dict[str, type[EstimatorAdapter]] = {
    **dict.fromkeys(_LINEAR.split(), LinearAdapter),
    **dict.fromkeys(("MLPClassifier", "MLPRegressor"), MLPAdapter),
}
