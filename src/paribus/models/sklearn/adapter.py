"""scikit-learn: choosing the adapter for an estimator, and for those that wrap others."""

from collections.abc import Mapping

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from paribus.core.aliases import Level, TableLike
from paribus.core.errors import NotExactError
from paribus.ir.adapter import Adapter, Threshold
from paribus.ir.parsed import ParsedModel
from paribus.models import registry
from paribus.models.categories import Levels
from paribus.models.estimator import EstimatorAdapter, is_own, not_fitted
from paribus.models.sklearn import dense_models, tree_models
from paribus.models.sklearn.pipeline import PipelineAdapter

_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_WRAPPERS = {
    "CalibratedClassifierCV": lambda model: [c.estimator for c in model.calibrated_classifiers_],
    "TransformedTargetRegressor": lambda model: [model.regressor_],
    "OneVsRestClassifier": lambda model: [e for e in model.estimators_ if hasattr(e, "classes_")],
    "SelfTrainingClassifier": lambda model: [model.estimator_],
    "FixedThresholdClassifier": lambda model: [getattr(model, "estimator_", model.estimator)],
    "TunedThresholdClassifierCV": lambda model: [model.estimator_],
    **dict.fromkeys(
        ("StackingClassifier", "StackingRegressor", "VotingClassifier", "VotingRegressor"),
        lambda model: [member for member in model.estimators_ if member != "drop"],
    ),
}
"""Estimators whose members see the rows unchanged, and so know their levels."""


def adapt(model: BaseEstimator) -> Adapter:
    if type(model).__module__.startswith("sklearn."):
        _require_fitted(model)
    if is_own(model, "sklearn", _SEARCHES):
        return registry.adapt(model.best_estimator_)
    if is_own(model, "sklearn", ("FrozenEstimator",)):
        return registry.adapt(model.estimator)
    if is_own(model, "sklearn", ("Pipeline",)):
        return PipelineAdapter(model)
    if is_own(model, "sklearn", _WRAPPERS):
        return MetaEstimatorAdapter(model)
    for kinds in (tree_models.KINDS, dense_models.KINDS):
        if is_own(model, "sklearn", kinds):
            return kinds[type(model).__name__](model)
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


class MetaEstimatorAdapter(EstimatorAdapter):
    def __init__(self, obj: BaseEstimator) -> None:
        super().__init__(obj)
        self.members = [registry.adapt(each) for each in _WRAPPERS[type(obj).__name__](obj)]
        missing_values = {member.missing_value for member in self.members}
        self.missing_value = missing_values.pop() if len(missing_values) == 1 else None

    def verify(self) -> None:
        for member in self.members:
            member.verify()

    def levels(self, named: bool) -> Levels:
        merged: dict[int, tuple[Level, ...]] = {}
        for member in self.members:
            for at, levels in member.levels(named).items():
                merged[at] = tuple(dict.fromkeys([*merged.get(at, ()), *levels]))
        return merged

    @property
    def hashed(self) -> Mapping[int, float]:
        return {at: share for member in self.members for at, share in member.hashed.items()}

    @property
    def numeric(self) -> frozenset[int]:
        return frozenset().union(*(member.numeric for member in self.members))

    @property
    def monotone(self) -> Mapping[int, int]:
        """The constraints that all members share."""
        shared = set.intersection(*(set(member.monotone.items()) for member in self.members))
        turned = False
        if hasattr(self.obj, "transformer_"):
            low, high = self.obj.transformer_.inverse_transform(np.array([[0.25], [0.5]])).ravel()
            turned = high < low
        return {at: -sign if turned else sign for at, sign in sorted(shared)}

    def threshold(self, column: int) -> Threshold | None:
        model = self.obj
        if "Threshold" not in type(model).__name__:
            return super().threshold(column)
        by_probability = (
            model.response_method != "decision_function" and "probability" in self.scales
        )
        value = getattr(model, "best_threshold_", None)
        value = model.threshold if value is None else value
        tuned = hasattr(model, "_curve_scorer")
        label = model._curve_scorer._get_pos_label() if tuned else model.pos_label
        return Threshold(
            "probability" if by_probability else "raw",
            1 if label is None else list(model.classes_).index(label),
            0.5 * by_probability if value == "auto" else float(value),
        ).for_class(column)

    def read(self, rows: TableLike) -> ParsedModel:
        raise NotExactError(f"{self.description} reworks the output of the models inside it")
