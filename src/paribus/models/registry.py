"""Finding the adapter for a model. A library is imported only if the model comes from it."""

import importlib
from types import ModuleType
from typing import Any

from paribus.core.errors import ModelError
from paribus.ir.adapter import Adapter, Model
from paribus.models.declared import declare
from paribus.models.function import FunctionAdapter

_ADAPTERS = {
    "xgboost": "xgboost",
    "lightgbm": "lightgbm",
    "catboost": "catboost",
    "torch": "torch.adapter",
    "onnx": "onnx.adapter",
    "onnxruntime": "onnx.adapter",
}
"""For each library, the module of this package whose `adapt` takes its models."""


def adapt(model: Any) -> Adapter:
    if isinstance(model, Adapter):
        return model
    if isinstance(model, Model):
        return declare(adapt(model.obj), model)
    if isinstance(model, type):
        raise ModelError(f"{model.__name__} is a class, not a model. Pass a fitted instance.")
    for base in type(model).__mro__:
        if name := _ADAPTERS.get(base.__module__.partition(".")[0]):
            return _adapt_with(name, model)
    if any(hasattr(model, method) for method in ("predict", "predict_proba", "decision_function")):
        return _adapt_with("sklearn.adapter", model)
    if callable(model):
        return FunctionAdapter(model)
    raise ModelError(
        f"A {type(model).__name__} is not a model. Pass a fitted estimator, a booster, a torch "
        "module, an ONNX model, or a function from rows to numbers."
    )


def serialised_by_library(part: Any) -> bytes | None:
    """For a booster or a module inside another model, the bytes that its own adapter hashes."""
    library = type(part).__module__.partition(".")[0]
    if library not in _ADAPTERS:
        return None
    try:
        return _adapt_with(_ADAPTERS[library], part).serialised() if _is_model(part) else None
    except ModelError:  # A wrapper keeps the unfitted estimator that it was given, too.
        return None


def _is_model(part: Any) -> bool:
    return hasattr(type(part), "predict") or hasattr(type(part), "forward")


def adapter_module(library: str) -> ModuleType:
    return _module(_ADAPTERS[library])


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"paribus.models.{name}")


def _adapt_with(name: str, model: Any) -> Adapter:
    adapter: Adapter = _module(name).adapt(model)
    return adapter
