"""Finding the adapter for a model. A library is imported only if the model comes from it."""

import importlib
from os import PathLike
from pathlib import Path
from types import MethodType, ModuleType

from paribus.core.aliases import ModelLike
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
_PLAIN_OBJECTS = {
    "optbinning": "optbinning.scorecard",
    "interpret": "interpret",
    "mlflow": "mlflow.adapter",
}
"""The same, for libraries whose models have no format of their own to be hashed by."""


def adapt(model: ModelLike) -> Adapter:
    if isinstance(model, Adapter):
        return model
    if isinstance(model, Model):
        return declare(adapt(model.obj), model)
    if isinstance(model, type):
        raise ModelError(f"{model.__name__} is a class, not a model. Pass a fitted instance.")
    if isinstance(model, str | PathLike) and is_mlflow_folder(Path(model)):
        return adapt(_module("loading").load_folder(Path(model), trusted=True))
    if _is_scorecard_points(model):
        return _adapt_with(_PLAIN_OBJECTS["optbinning"], model)
    for base in type(model).__mro__:
        library = base.__module__.partition(".")[0]
        if name := _ADAPTERS.get(library) or _PLAIN_OBJECTS.get(library):
            return _adapt_with(name, model)
    if any(hasattr(model, method) for method in ("predict", "predict_proba", "decision_function")):
        return _adapt_with("sklearn.adapter", model)
    if callable(model):
        return FunctionAdapter(model)
    raise ModelError(
        f"A {type(model).__name__} is not a model. Pass a fitted estimator, a booster, a torch "
        "module, an ONNX model, an MLflow model's folder, or a function from rows to numbers."
    )


def is_mlflow_folder(path: Path) -> bool:
    return (path / "MLmodel").is_file()


def _is_scorecard_points(model: object) -> bool:
    function = model.__func__ if isinstance(model, MethodType) else None
    library = (getattr(function, "__module__", None) or "").partition(".")[0]
    return library == "optbinning" and getattr(function, "__qualname__", "") == "Scorecard.score"


def serialised_by_library(part: object) -> bytes | None:
    """For a booster or a module inside another model, the bytes that its own adapter hashes."""
    library = type(part).__module__.partition(".")[0]
    if library not in _ADAPTERS:
        return None
    try:
        return _adapt_with(_ADAPTERS[library], part).serialised() if _is_model(part) else None
    except ModelError:  # A wrapper keeps the unfitted estimator that it was given, too.
        return None


def _is_model(part: object) -> bool:
    return hasattr(type(part), "predict") or hasattr(type(part), "forward")


def adapter_module(library: str) -> ModuleType:
    return _module(_ADAPTERS[library])


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"paribus.models.{name}")


def _adapt_with(name: str, model: ModelLike) -> Adapter:
    adapter: Adapter = _module(name).adapt(model)
    return adapter
