"""Anything with scikit-learn's methods, asked through them."""

from collections.abc import Container
from typing import Any

import numpy as np

from paribus.core import links
from paribus.core.arrays import Array
from paribus.core.errors import ModelError, NotExactError
from paribus.core.model import Adapter


class Estimator(Adapter):
    """`link` leads from the raw scale to the default one, where a subclass knows it."""

    link: links.Link | None = None

    def __init__(self, obj: Any) -> None:
        super().__init__(obj)
        methods = {"probability": "predict_proba", "raw": "decision_function"}
        classes = getattr(obj, "classes_", None)
        self.is_classifier = classes is not None or hasattr(obj, "predict_proba")
        if self.is_classifier:
            self.scales = tuple(scale for scale in methods if hasattr(obj, methods[scale]))
            self._require_one_target(classes)
            self.classes = None if classes is None else tuple(classes)
        if type(obj).__name__ in ("FixedThresholdClassifier", "TunedThresholdClassifierCV"):
            self.has_cutoff = getattr(obj, "threshold", None) not in ("auto", 0.5)
        names = getattr(obj, "feature_names_in_", None)
        self.names = None if names is None else tuple(np.asarray(names).tolist())
        self.width = getattr(obj, "n_features_in_", None)

    def _require_one_target(self, classes: Any) -> None:
        remedy = "Pass a function that returns the one number you want to study."
        if not self.scales:
            raise ModelError(f"{self.description} gives labels but no scores. {remedy}")
        if classes is not None and (np.ndim(classes[0]) or len(classes) < 2):
            fault = "several targets" if np.ndim(classes[0]) else "a single class"
            raise ModelError(f"{self.description} was fitted on {fault}. {remedy}")

    def scores(self, rows: Any, scale: str) -> Any:
        if self.is_classifier:
            raw = scale == "raw"
            return self.obj.decision_function(rows) if raw else self.obj.predict_proba(rows)
        values = self.obj.predict(rows)
        return np.log(values) if scale == "raw" and self.link is links.exp else values

    def labels(self, rows: Any) -> Array | None:
        if self.classes is None or not hasattr(self.obj, "predict"):
            return None
        own = np.asarray(self.obj.classes_)
        return np.asarray((np.asarray(self.obj.predict(rows)).reshape(-1, 1) == own).argmax(axis=1))

    def links(self) -> dict[str, links.Link]:
        return {"raw": links.identity, **({self.scales[0]: self.link} if self.link else {})}


def is_own(obj: Any, library: str, names: Container[str]) -> bool:
    """Whether `obj` is exactly one of a library's classes. A subclass could predict anything."""
    kind = type(obj)
    overridden = any(callable(part) and hasattr(kind, name) for name, part in vars(obj).items())
    return (
        kind.__module__.partition(".")[0] == library and kind.__name__ in names and not overridden
    )


def require_own(obj: Any, library: str, names: Container[str]) -> None:
    if not is_own(obj, library, names):
        raise NotExactError(f"{type(obj).__name__} may predict differently from {library}'s own")


def not_fitted(obj: Any) -> ModelError:
    return ModelError(f"This {type(obj).__name__} is not fitted. Call its fit method first.")
