"""Anything with scikit-learn's methods, asked through them."""

from collections.abc import Collection, Container, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from paribus import _compat
from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array
from paribus.core.errors import ModelError, NotExactError, listing
from paribus.core.fingerprint import fingerprint
from paribus.data.rows import Rows
from paribus.ir import links
from paribus.ir.adapter import EVERY_CLASS, REGISTER, Adapter, Threshold
from paribus.ir.decisions import DECISION
from paribus.models import registry
from paribus.models.labels import labelled

_METHODS = {"probability": "predict_proba", "raw": "decision_function"}


class EstimatorAdapter(Adapter):
    """`link` leads from the raw scale to the default one, where a subclass knows it.

    An outlier detector is a classifier of -1 and 1, whose raw score is its decision function. A
    clustering is a classifier too, since the number of a cluster is no amount.
    """

    link: links.Link | None = None
    detects = False
    clusters: tuple[int, ...] | None = None

    def __init__(self, obj: Any) -> None:
        super().__init__(obj)
        mixins = {base.__name__ for base in type(obj).__mro__}
        self.detects = "OutlierMixin" in mixins and hasattr(obj, "decision_function")
        self.clusters = _clusters_of(obj) if "ClusterMixin" in mixins else None
        classes = self._own_classes
        self.is_classifier = classes is not None or hasattr(obj, "predict_proba")
        if self.is_classifier:
            self.scales = self._class_scales()
            self._require_one_target(classes)
            self.classes = None if classes is None else tuple(classes)
        if not self.is_classifier and type(self) is EstimatorAdapter:
            self.scales = ("value",)  # It may have a link, but nothing says which.
        names = getattr(obj, "feature_names_in_", None)
        self.names = None if names is None else tuple(np.asarray(names).tolist())
        self.width = getattr(obj, "n_features_in_", None)

    @property
    def _own_classes(self) -> Any:
        return (-1, 1) if self.detects else getattr(self.obj, "classes_", self.clusters)

    def _class_scales(self) -> tuple[str, ...]:
        scales = tuple(scale for scale in _METHODS if hasattr(self.obj, _METHODS[scale]))
        return scales or (DECISION,)

    def _require_one_target(self, classes: Any) -> None:
        remedy = "Pass a function that returns the one number you want to study."
        if classes is not None and (np.ndim(classes[0]) or len(classes) < 2):
            fault = "several targets" if np.ndim(classes[0]) else "a single class"
            raise ModelError(f"{self.description} was fitted on {fault}. {remedy}")

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        if scale == DECISION:
            return self.predicts(rows, EVERY_CLASS)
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

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        if not self.is_classifier or not hasattr(self.obj, "predict"):
            return None
        own = self._own_classes
        labels = self.obj.predict(rows)
        if own is None and np.asarray(labels).dtype.kind == "f":  # Scores again, and no labels.
            return None
        return predicted(
            labels, self._unlisted_classes(rows, labels) if own is None else own, column
        )

    def _unlisted_classes(self, rows: TableLike, labels: TableLike) -> Sequence[Level]:
        """For a model without `classes_`: its labels are the user's, or else positions."""
        if np.asarray(labels).dtype.kind in "iub":
            scores = np.reshape(self.scores(rows, self.scales[0]), (len(labels), -1))
            return range(max(2, scores.shape[1]))
        if self.classes is None:
            raise ModelError(
                f"{self.description} predicts labels, but has no classes_ to say which score "
                "belongs to which. List them with paribus.Model(model, classes=[...])."
            )
        return self.classes

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> Adapter:
        if self.is_classifier or type(self) is not EstimatorAdapter:
            return self
        return labelled(self, rows, scale, output)

    def links(self) -> dict[str, links.Link]:
        """A regressor's raw score is known only through its link."""
        if self.link is None:
            return {"raw": links.identity} if self.is_classifier else {}
        return {self.scales[0]: self.link, "raw": links.identity}

    def serialised(self) -> bytes:
        return fingerprint(self.obj, registry.serialised_by_library)


def predicted(labels: Any, classes: Any, column: int | slice) -> Array:
    """Where `predict` gave this class. With several labels a row, it gives a 0 or 1 for each."""
    labels = np.asarray(labels.toarray() if hasattr(labels, "toarray") else labels)
    labels = labels.reshape(len(labels), -1)
    given = labels == (1 if labels.shape[1] > 1 else np.asarray(classes))
    return np.asarray(given[:, column])


def _clusters_of(model: Any) -> tuple[int, ...] | None:
    """Their numbers, with -1 if it leaves some rows out."""
    labels = np.unique(getattr(model, "labels_", ())).tolist()
    return tuple(sorted({*labels, *range(len(getattr(model, "cluster_centers_", ())))})) or None


def is_own(obj: Any, library: str, names: Container[str]) -> bool:
    """Whether `obj` is exactly one of a library's classes. A subclass could predict anything."""
    kind = type(obj)
    if kind.__module__.partition(".")[0] != library or kind.__name__ not in names:
        return False
    return not any(callable(part) and hasattr(kind, name) for name, part in vars(obj).items())


def require_own(obj: Any, library: str, names: Container[str]) -> None:
    if not is_own(obj, library, names):
        raise NotExactError(
            f"{type(obj).__name__} may predict differently from {library}'s own ({REGISTER})"
        )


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
