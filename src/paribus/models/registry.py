"""Finding the adapter for a model. A library is imported only if the model comes from it."""

import dataclasses
import importlib
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from types import MethodType, ModuleType
from typing import Any

from paribus.core.aliases import ModelLike
from paribus.core.errors import ModelError, NotExactError
from paribus.core.fingerprint import Piece
from paribus.data.prompts import Prompt
from paribus.ir.adapter import Adapter, Model
from paribus.models.converted import Converted, Unconverted
from paribus.models.declared import declare
from paribus.models.function import FunctionAdapter
from paribus.models.huggingface import configuration
from paribus.models.kept import KeptAnswers
from paribus.models.registered import converter_of, equivalent_of
from paribus.models.text import PromptAdapter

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
    "skorch": "skorch",
    "statsmodels": "glm.statsmodels",
    "glum": "glm.glum",
    "pypmml": "pmml",
}
"""The same, for libraries whose models have no format of their own to be hashed by."""
_CONVERTED = ("imblearn", "skorch")
"""The libraries for which a module of that name has a `convert`, as `register` takes it."""


def adapt(model: ModelLike) -> Adapter:
    if isinstance(model, Adapter):
        return model
    if _is_from(model, "paribus") and hasattr(model, "_adapter"):
        return model._adapter()  # type: ignore[no-any-return]
    if isinstance(model, Model):
        return _described(model)
    if isinstance(model, tuple) and len(model) == 2 and _is_from(model[1], "transformers"):
        return _described(Model(model[0], tokenizer=model[1]))
    if _is_pipeline(model):
        return _described(Model(model))
    if configuration.is_classifier(model):
        is_plain = configuration.head_of(model) == "softmax"
        return _described(Model(model, "logits" if is_plain else "value"))
    if isinstance(model, type):
        raise ModelError(f"{model.__name__} is a class, not a model. Pass a fitted instance.")
    if isinstance(model, str | PathLike):
        return adapt(loaded(model))
    asked = _by_library(model)
    if (convert := converter_of(model) or _built_in_converter(model)) is None:
        return asked
    try:
        return Converted(asked, adapt(equivalent_of(model, convert)))
    except (NotExactError, ModelError) as error:
        return Unconverted(asked, str(error).rstrip("."))


def _built_in_converter(model: ModelLike) -> Callable[[Any], object] | None:
    is_pipeline = hasattr(model, "steps")
    library = next((each for each in _CONVERTED if _is_from(model, each)), None)
    return None if library is None or is_pipeline else _module(library).convert


def _by_library(model: ModelLike) -> Adapter:
    if _is_scorecard_points(model):
        return _adapt_with(_PLAIN_OBJECTS["optbinning"], model)
    if _is_from(model, "keras") and not _is_from(model, "torch"):
        return _adapt_with("keras", model)
    for base in type(model).__mro__:
        library = base.__module__.partition(".")[0]
        if name := _ADAPTERS.get(library) or _PLAIN_OBJECTS.get(library):
            return _adapt_with(name, model)
    if any(hasattr(model, method) for method in ("predict", "predict_proba", "decision_function")):
        return _adapt_with("sklearn.adapter", model)
    if callable(model):
        return FunctionAdapter(model, serialised_by_library)
    raise ModelError(
        f"A {type(model).__name__} is not a model. Pass a fitted estimator, a booster, a torch "
        "module, an ONNX model, the path of a saved model, or a function from rows to numbers."
    )


def loaded(model: ModelLike, trusted: bool = False) -> ModelLike:
    """The model itself, where it is given by a path."""
    if not isinstance(model, str | PathLike):
        return model
    return _module("loading").from_path(Path(model), trusted)


def _described(model: Model) -> Adapter:
    obj = model.obj
    if isinstance(obj, Model) and obj.tokenizer is not None:
        return _described(dataclasses.replace(model, obj=obj.obj, tokenizer=obj.tokenizer))
    if model.prompt is not None:
        return PromptAdapter(_called(model), Prompt(model.prompt))
    return _called(model)


def _called(model: Model) -> Adapter:
    """For the model as it is called, on whole texts if there is a prompt."""
    if model.cache is not None:
        model = dataclasses.replace(model, obj=_with_kept_answers(model))
    own: Any = model.obj
    if _is_pipeline(own) and configuration.is_language_model(own.model):
        model = dataclasses.replace(model, obj=own.model, tokenizer=own.tokenizer)
    obj, texts = model.obj, "huggingface.texts"
    adapter: Adapter
    if model.tokenizer is not None and configuration.is_language_model(obj):
        judge = _module("huggingface.judge").JudgeAdapter(model)
        return declare(judge, Model(obj, "probabilities", model.classes))
    if _is_pipeline(obj):
        adapter = _module(texts).of_pipeline(obj, model)
    elif model.tokenizer is not None:
        adapter = _module(texts).of_pair(obj, model.tokenizer, model)
    elif model.inputs is None and model.key is None and not configuration.is_classifier(obj):
        return declare(adapt(obj), model)
    else:
        adapter = declare(_torch_adapter(model), model)
    if model.inputs is not None or model.key is not None:
        adapter.declared = model
    return adapter


def _with_kept_answers(model: Model) -> KeptAnswers:
    if model.tokenizer is not None or not isinstance(adapt(model.obj), FunctionAdapter):
        raise ModelError(
            f"cache keeps the answers of a function of strings, which a {type(model.obj).__name__} "
            "is not. Leave it out."
        )
    assert callable(model.obj) and model.cache is not None
    return KeptAnswers(model.obj, model.cache, model.classes)


def _torch_adapter(model: Model) -> Adapter:
    if not _is_from(model.obj, "torch"):
        raise ModelError(
            f"inputs and key are for a torch module, which a {type(model.obj).__name__} is not. "
            "Leave them out, and pass a function of the rows if it has to be called in some way."
        )
    if model.inputs is None:
        made = adapter_module("torch").adapt(model.obj, model.key)
    else:
        module = adapter_module("torch").as_module(model.obj)
        made = _module("torch.arguments").ArgumentsAdapter(module, model.inputs, model.key)
    adapter: Adapter = made
    if configuration.is_classifier(model.obj) and model.key in (None, "logits"):
        labels = configuration.labels_of(model.obj)
        adapter.classes, adapter.is_numbered = labels if len(labels) > 1 else None, True
    return adapter


def _is_from(part: object, library: str) -> bool:
    return any(base.__module__.partition(".")[0] == library for base in type(part).__mro__)


def _is_pipeline(model: object) -> bool:
    return any(base.__module__.startswith("transformers.pipelines") for base in type(model).__mro__)


def is_mlflow_folder(path: Path) -> bool:
    return (path / "MLmodel").is_file()


def _is_scorecard_points(model: object) -> bool:
    function = model.__func__ if isinstance(model, MethodType) else None
    library = (getattr(function, "__module__", None) or "").partition(".")[0]
    return library == "optbinning" and getattr(function, "__qualname__", "") == "Scorecard.score"


def serialised_by_library(
    part: object, known: Mapping[int, Adapter] | None = None
) -> Iterable[Piece] | None:
    """For a booster or a module inside another model, the bytes that its own adapter hashes.

    Adapters that are `known` already go by the id of their objects.
    """
    library = type(part).__module__.partition(".")[0]
    if library == "torch":  # An adapter would copy the module.
        pieces: Iterable[Piece] | None = adapter_module("torch").pieces_of_part(part)
        return pieces
    if library not in _ADAPTERS or not hasattr(type(part), "predict"):
        return None
    try:
        return [((known or {}).get(id(part)) or _adapt_with(_ADAPTERS[library], part)).serialised()]
    except ModelError:  # A wrapper keeps the unfitted estimator that it was given, too.
        return None


def adapter_module(library: str) -> ModuleType:
    return _module(_ADAPTERS[library])


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"paribus.models.{name}")


def _adapt_with(name: str, model: ModelLike) -> Adapter:
    adapter: Adapter = _module(name).adapt(model)
    return adapter
