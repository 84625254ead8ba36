"""scikit-learn: choosing the adapter for an estimator."""

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from paribus.ir.adapter import Adapter
from paribus.models import registry
from paribus.models.estimator import EstimatorAdapter, is_own, not_fitted
from paribus.models.sklearn import dense_models, ensembles, stacking, tree_models, wrappers
from paribus.models.sklearn.calibration import CalibratedAdapter
from paribus.models.sklearn.forcing import thawed
from paribus.models.sklearn.pipeline import PipelineAdapter
from paribus.models.sklearn.target import TransformedTargetAdapter

_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_KINDS: dict[str, type[Adapter]] = {
    **tree_models.KINDS,
    **dense_models.KINDS,
    **wrappers.KINDS,
    **ensembles.KINDS,
    **stacking.KINDS,
    "CalibratedClassifierCV": CalibratedAdapter,
    "TransformedTargetRegressor": TransformedTargetAdapter,
    "Pipeline": PipelineAdapter,
}


def adapt(model: BaseEstimator) -> Adapter:
    if is_own(model, "imblearn", ("Pipeline",)) or is_own(model, "feature_engine", ("Pipeline",)):
        model = thawed(model)
    if type(model).__module__.startswith(("sklearn.", "imblearn.")):
        _require_fitted(model)
    if is_own(model, "sklearn", _SEARCHES):
        return registry.adapt(model.best_estimator_)
    if is_own(model, "sklearn", ("FrozenEstimator",)):
        return registry.adapt(model.estimator)
    if is_own(model, "sklearn", _KINDS):
        return _KINDS[type(model).__name__](model)
    return EstimatorAdapter(model)


def _require_fitted(model: BaseEstimator) -> None:
    try:
        check_is_fitted(model)
    except NotFittedError as error:
        raise not_fitted(model) from error
    except (TypeError, AttributeError):  # A pipeline that ends in a model of the user's own.
        return
    if is_own(model, "sklearn", _SEARCHES) and not hasattr(model, "best_estimator_"):
        raise not_fitted(model)
