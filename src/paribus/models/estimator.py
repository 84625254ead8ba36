"""Anything with scikit-learn's methods, asked through them."""

from collections.abc import Collection, Container, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from paribus import _compat
from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import ModelError, NotExactError, listing
from paribus.core.fingerprint import fingerprint
from paribus.ir import links
from paribus.ir.adapter import Adapter, Threshold
from paribus.models import registry

_METHODS = {"probability": "predict_proba", "raw": "decision_function"}
_CLUSTERS = (
    "{} predicts the number of a cluster, which is taken for an amount. Pass a function that "
    "returns the score that you mean, such as the distance from one cluster."
)


class EstimatorAdapter(Adapter):
    """`link` leads from the raw scale to the default one, where a subclass knows it.

    An outlier detector is a classifier of -1 and 1, whose raw score is its decision function.
    """

    link: links.Link | None = None
    detects = False

    def __init__(self, obj: Any) -> None:
        super().__init__(obj)
        mixins = {base.__name__ for base in type(obj).__mro__}
        self.detects = "OutlierMixin" in mixins and hasattr(obj, "decision_function")
        classes = (-1, 1) if self.detects else getattr(obj, "classes_", None)
        self.is_classifier = classes is not None or hasattr(obj, "predict_proba")
        if self.is_classifier:
            self.scales = self._class_scales()
            self._require_one_target(classes)
            self.classes = None if classes is None else tuple(classes)
        elif "ClusterMixin" in mixins:
            self.cautions = (_CLUSTERS.format(self.description),)
        if not self.is_classifier and type(self) is EstimatorAdapter:
            self.scales = ("value",)  # It may have a link, but nothing says which.
        names = getattr(obj, "feature_names_in_", None)
        self.names = None if names is None else tuple(np.asarray(names).tolist())
        self.width = getattr(obj, "n_features_in_", None)

    def _class_scales(self) -> tuple[str, ...]:
        return tuple(scale for scale in _METHODS if hasattr(self.obj, _METHODS[scale]))

    def _require_one_target(self, classes: Any) -> None:
        remedy = "Pass a function that returns the one number you want to study."
        if not self.scales:
            raise ModelError(f"{self.description} gives labels but no scores. {remedy}")
        if classes is not None and (np.ndim(classes[0]) or len(classes) < 2):
            fault = "several targets" if np.ndim(classes[0]) else "a single class"
            raise ModelError(f"{self.description} was fitted on {fault}. {remedy}")

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        if self.is_classifier:
            return getattr(self.obj, _METHODS[scale])(rows)
        values = self.obj.predict(rows)
        return np.log(values) if scale == "raw" and self.link is links.exp else values

    @cached_property
    def is_multilabel(self) -> bool:
        binarizer = getattr(self.obj, "_label_binarizer", None)
        binarizer = binarizer or getattr(self.obj, "label_binarizer_", None)
        return getattr(binarizer, "y_type_", "") == "multilabel-indicator"

    def threshold(self, column: int) -> Threshold | None:
        if self.is_multilabel:
            scale = "raw" if "raw" in self.scales else "probability"
            return Threshold.exceeded(scale, column, 0.5 * (scale == "probability"))
        if self.detects:
            return Threshold("raw", 1, 0.0).for_class(column)
        if is_own(self.obj, "sklearn", ("SVC", "NuSVC")) and len(self.classes or ()) == 2:
            # Its probabilities are fitted afterwards, and don't pass one half where it decides.
            return Threshold("raw", 1, 0.0).for_class(column)
        return None

    def predicts(self, rows: TableLike, column: int) -> Array | None:
        if self.classes is None or not hasattr(self.obj, "predict"):
            return None
        own = (-1, 1) if self.detects else self.obj.classes_
        return predicted(self.obj.predict(rows), own, column)

    def links(self) -> dict[str, links.Link]:
        """A regressor's raw score is known only through its link."""
        if self.link is None:
            return {"raw": links.identity} if self.is_classifier else {}
        return {self.scales[0]: self.link, "raw": links.identity}

    def serialised(self) -> bytes:
        return fingerprint(self.obj, registry.serialised_by_library)


def predicted(labels: Any, classes: Any, column: int) -> Array:
    """Where `predict` gave this class. With several labels a row, it gives a 0 or 1 for each."""
    labels = np.asarray(labels.toarray() if hasattr(labels, "toarray") else labels)
    labels = labels.reshape(len(labels), -1)
    return np.asarray(
        labels[:, column] == 1 if labels.shape[1] > 1 else labels[:, 0] == classes[column]
    )


def is_own(obj: Any, library: str, names: Container[str]) -> bool:
    """Whether `obj` is exactly one of a library's classes. A subclass could predict anything."""
    kind = type(obj)
    if kind.__module__.partition(".")[0] != library or kind.__name__ not in names:
        return False
    return not any(callable(part) and hasattr(kind, name) for name, part in vars(obj).items())


def require_own(obj: Any, library: str, names: Container[str]) -> None:
    if not is_own(obj, library, names):
        raise NotExactError(f"{type(obj).__name__} may predict differently from {library}'s own")


def require_known(what: str, found: Iterable[Any], known: Collection[Any]) -> None:
    """Whatever a reader does not know could change the model's answers."""
    if new := sorted(set(found) - set(known), key=str):
        raise NotExactError(f"{what} {listing(new)}, which Paribus does not know")


def require_present(what: str, found: Container[Any], needed: Iterable[str]) -> None:
    """Another release of a library may keep its model in another way."""
    if lacking := [name for name in needed if name not in found]:
        raise NotExactError(f"{what} has no {listing(lacking)}, where Paribus looks for its parts")


def not_fitted(obj: Any) -> ModelError:
    return ModelError(f"This {type(obj).__name__} is not fitted. Call its fit method first.")


__getattr__ = _compat.names_in(__name__, "Estimator")
