"""skorch: a torch module behind scikit-learn's methods."""

import copy
import inspect
from typing import Any

import numpy as np
import torch

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import NotExactError
from paribus.ir.adapter import Adapter, Model, Threshold
from paribus.ir.decisions import DECISION
from paribus.models.estimator import EstimatorAdapter, is_own, not_fitted, predicted, require_own

_CLASSIFIERS = ("NeuralNetClassifier", "NeuralNetBinaryClassifier")
_NETS = (*_CLASSIFIERS, "NeuralNetRegressor", "NeuralNet")
_LOGIT_LOSSES = (torch.nn.CrossEntropyLoss, torch.nn.BCEWithLogitsLoss)


def adapt(net: Any) -> Adapter:
    if not getattr(net, "initialized_", False):
        raise not_fitted(net)
    return SkorchAdapter(net)


def convert(net: Any) -> object:
    """The module, with what `predict_proba` applies to it: that follows from the loss."""
    require_own(net, "skorch", _NETS)
    if net.predict_nonlinearity not in ("auto", None):
        raise NotExactError("skorch's predict_nonlinearity is a function of your own")
    if _gives_logits(net):
        return Model(net.module_, "logits")
    return Model(net.module_, "probabilities") if _is_classifier(net) else net.module_


def _gives_logits(net: Any) -> bool:
    is_inferred = net.predict_nonlinearity == "auto" and len(net._criteria) == 1
    return is_inferred and isinstance(getattr(net, f"{net._criteria[0]}_"), _LOGIT_LOSSES)


def _is_classifier(net: Any) -> bool:
    """Every net has a `predict_proba`, which for a regressor is its `predict`."""
    return any(base.__name__ in _CLASSIFIERS for base in type(net).__mro__)


class SkorchAdapter(EstimatorAdapter):
    """It asks a copy, since `predict` leaves the module in evaluation mode."""

    def __init__(self, obj: Any) -> None:
        super().__init__(obj)
        self.net = object.__new__(type(obj))  # A plain copy would save and load the weights.
        vars(self.net).update(vars(obj))
        for name in (*obj._modules, *obj._criteria):
            vars(self.net)[f"{name}_"] = copy.deepcopy(getattr(obj, f"{name}_"))
        self.is_classifier = _is_classifier(obj)
        self.scales = ("probability",) if self.is_classifier else ("value",)
        if is_own(obj, "skorch", _CLASSIFIERS) and _gives_logits(obj):
            self.scales = ("probability", "raw")
        weights = (each for each in obj.module_.parameters() if each.is_floating_point())
        dtype = next((each.dtype for each in weights), torch.float32)
        self.epsilon = float(torch.finfo(dtype).eps)
        self.dtype = np.float64 if dtype == torch.float64 else np.float32

    def _given(self, rows: TableLike) -> TableLike:
        """skorch hands a frame to `forward` by its columns' names, and casts nothing."""
        if isinstance(rows, np.ndarray):
            is_codes = any(isinstance(e, torch.nn.Embedding) for e in self.net.module_.modules())
            return rows if is_codes and rows.dtype.kind in "iu" else rows.astype(self.dtype)
        first, *others = inspect.signature(self.net.module_.forward).parameters.values()
        is_by_name = first.kind is first.VAR_KEYWORD or first.name in getattr(rows, "columns", ())
        is_by_name |= any(each.kind is each.VAR_KEYWORD for each in others)
        return rows if is_by_name else dense(rows).astype(self.dtype)

    def _asked(self, net: Any, method: str, rows: TableLike) -> Array:
        with torch.random.fork_rng(devices=[]):  # Its data loader draws a seed.
            return np.asarray(getattr(net, method)(self._given(rows)))

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        if scale == DECISION:
            return super().scores(rows, scale)
        if scale == "raw":
            unlinked = object.__new__(type(self.net))
            vars(unlinked).update(vars(self.net), predict_nonlinearity=None)
            return self._asked(unlinked, "predict_proba", rows)
        return self._asked(self.net, "predict_proba" if self.is_classifier else "predict", rows)

    def threshold(self, column: int) -> Threshold | None:
        if not is_own(self.obj, "skorch", ("NeuralNetBinaryClassifier",)):
            return None
        return Threshold.exceeded("probability", 1, self.obj.threshold).for_class(column)

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        """skorch predicts a class's position, whatever its label is."""
        if not self.is_classifier:
            return None
        labels = self._asked(self.net, "predict", rows)
        count = len(self.classes or self.scores(rows, "probability")[0])
        is_own_label = labels.dtype.kind not in "iub" and self.classes is not None
        return predicted(labels, self.classes if is_own_label else range(count), column)
