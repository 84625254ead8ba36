"""A flavour's own model behind its signature, or else a pyfunc asked through its `predict`.

Nothing here imports MLflow, unless the model is one of its objects.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from paribus.core.aliases import Record, TableLike
from paribus.core.arrays import Array
from paribus.core.errors import ModelError, NotExactError
from paribus.core.fingerprint import fingerprint
from paribus.ir.adapter import FLOAT32_EPSILON, Adapter
from paribus.ir.network import Network
from paribus.ir.parsed import Dependence, ModelInput, ParsedModel, plain_inputs
from paribus.ir.wrapper import Wrapper
from paribus.models import registry
from paribus.models.categories import Levels
from paribus.models.estimator import EstimatorAdapter, is_own, require_known
from paribus.models.mlflow.signature import Signature

if TYPE_CHECKING:
    from mlflow.pyfunc import PyFuncModel

_FLAVOURS = ("sklearn", "xgboost", "lightgbm", "catboost", "onnx", "pytorch")
_BY_NAME = ("sklearn", "xgboost", "catboost", "onnx", "interpret", "optbinning")
_PASSING_FRAMES_ON = ("FunctionTransformer", "FeatureUnion", "Pipeline")
_PYFUNC_SETTINGS = """
    code config data env loader_module model_path pickle_module_name predict_fn python_version
"""


def adapt(model: "PyFuncModel") -> Adapter:
    if not hasattr(model, "predict"):
        raise ModelError(
            f"A {type(model).__name__} is not a model. Pass what mlflow.pyfunc.load_model gives, "
            "or the model's folder."
        )
    if not any(base.__name__ == "PyFuncModel" for base in type(model).__mro__):
        return EstimatorAdapter(model)
    metadata = model.metadata.to_dict()
    if (pipeline := _text_pipeline(model, metadata)) is not None:
        return registry.adapt(pipeline)
    try:
        flavour_of(metadata)
        if not is_own(model, "mlflow", ["PyFuncModel"]):
            raise NotExactError(f"{type(model).__name__} may predict differently from MLflow's own")
        return FlavourAdapter(registry.adapt(model.get_raw_model()), metadata)
    except NotExactError as error:
        return PyFuncAdapter(model, Signature.of(metadata), str(error))


def _text_pipeline(model: "PyFuncModel", metadata: Record) -> Any:
    """Served, it gives only the top label's score, which is the same for opposite answers."""
    flavour = metadata["flavors"].get("transformers", {})
    if flavour.get("instance_type") != "TextClassificationPipeline":
        return None
    wrapper = model._model_impl
    has_settings = wrapper.model_config or (metadata.get("signature") or {}).get("params")
    if has_settings or wrapper.prompt_template or not is_own(model, "mlflow", ["PyFuncModel"]):
        raise ModelError(
            "The MLflow model calls its pipeline with settings of its own, and gives only the top "
            "label's score. Pass the pipeline, or a function that gives one class's score."
        )
    return wrapper.pipeline


def flavour_of(metadata: Record) -> str:
    """The flavour, if serving the model does no more than call that flavour's own model."""
    settings = metadata["flavors"].get("python_function", {})
    flavour = str(settings.get("loader_module")).removeprefix("mlflow.")
    if flavour not in _FLAVOURS or settings["loader_module"] == flavour:
        raise NotExactError(f"the MLflow model predicts with code of its own ({flavour})")
    require_known("the MLflow model has the setting", settings, _PYFUNC_SETTINGS.split())
    method = settings.get("predict_fn", "predict")
    require_known("the MLflow model predicts with", [method], ("predict", "predict_proba"))
    if (metadata.get("signature") or {}).get("params"):
        raise NotExactError("the MLflow model's signature passes parameters to predict")
    return flavour


class PyFuncAdapter(Adapter):
    scales = ("value",)

    def __init__(self, obj: "PyFuncModel", signature: Signature, reason: str) -> None:
        super().__init__(obj)
        self.signature, self.reason = signature, reason
        self.names, self.width = signature.names, len(signature.columns) or None

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        # A traced model would write each of our queries to the user's tracking store.
        untraced = importlib.import_module("mlflow.tracing.provider").trace_disabled
        return untraced(self.obj.predict)(self.signature.cast(rows))

    @property
    def numeric(self) -> frozenset[int]:
        return frozenset(at for at, each in enumerate(self.signature.columns) if each.is_numeric)

    def read(self, rows: TableLike) -> ParsedModel:
        raise NotExactError(self.reason)

    def serialised(self) -> bytes:
        return fingerprint((self.obj._model_impl, self.signature), registry.serialised_by_library)


class FlavourAdapter(Wrapper):
    """A classifier keeps its scales and its decision, whether it is served as labels or not."""

    def __init__(self, inner: Adapter, metadata: Record) -> None:
        super().__init__(inner)
        self.signature = _matched(Signature.of(metadata), inner)
        self.names = self.signature.names or (None if self.signature.columns else inner.names)
        self.width = len(self.signature.columns) or inner.width

    def passed(self, rows: TableLike) -> TableLike:
        return self.signature.cast(rows)

    @property
    def epsilon(self) -> float:  # type: ignore[override]
        kinds = [self.signature.tensor, *(each.kind for each in self.signature.columns)]
        return max(self.inner.epsilon, FLOAT32_EPSILON if "float32" in kinds else 0.0)

    def torch_view(self, rows: TableLike) -> None:
        return None  # The layers would get the rows without the signature's cast.

    def levels(self, named: bool) -> Levels:
        return self.inner.levels(named or bool(self.signature.columns))

    @property
    def numeric(self) -> frozenset[int]:
        declared = {at for at, each in enumerate(self.signature.columns) if each.is_numeric}
        return self.inner.numeric | (declared - set(self.levels(True)))

    def serialised(self) -> bytes:
        return self.inner.serialised() + fingerprint(self.signature)

    def read(self, rows: TableLike) -> ParsedModel:
        parsed = self.inner.read(self.signature.cast(rows))
        if self.signature == Signature():
            return parsed
        rounded = self.signature.rounded(rows)
        if rounded and any(each.derived for each in [parsed, *parsed.leaves]):
            raise NotExactError("the signature rounds columns to float32 before others are derived")
        return parsed.mapped(lambda leaf: self._behind_cast(leaf, rounded, rows.shape[1]))

    def _behind_cast(self, parsed: ParsedModel, rounded: frozenset[int], width: int) -> ParsedModel:
        if isinstance(parsed.structure, Network):  # There, rounding is within the allowance.
            rounded = frozenset()
        inputs = plain_inputs(range(width)) if rounded and parsed.inputs is None else parsed.inputs
        inputs = inputs and [self._input(each, rounded) for each in inputs]
        return replace(parsed, encode=_AfterCast(self.signature, parsed.encode), inputs=inputs)

    def _input(self, own: ModelInput, rounded: frozenset[int]) -> ModelInput:
        """Rounding moves each threshold a little, so it has to be found on the user's values."""
        own = own.measured(partial(_AfterCast, self.signature))
        if not own.sources & rounded or own.shape >= Dependence.MONOTONE:
            return own
        if len(own.sources) > 1:
            return replace(own, shape=Dependence.UNKNOWN, reason="the signature rounds it")
        return replace(own, shape=Dependence.MONOTONE)


@dataclass(frozen=True)
class _AfterCast:
    signature: Signature
    function: Callable[[TableLike], Array]

    def __call__(self, rows: TableLike) -> Array:
        return self.function(self.signature.cast(rows))


def _matched(signature: Signature, inner: Adapter) -> Signature:
    """The signature with its columns in the order in which the model itself takes them.

    MLflow hands them over in the signature's order, and each library makes its own of that.
    """
    if signature.names is None or inner.names is None or _goes_by_position(inner):
        return signature
    by_name = {str(each.name): each for each in signature.columns}
    if not all(str(name) in by_name for name in inner.names):
        raise NotExactError("the MLflow signature and the model name their columns differently")
    matched = Signature(tuple(by_name[str(name)] for name in inner.names))
    if matched != signature and not _goes_by_name(inner):
        raise NotExactError("the MLflow signature and the model order their columns differently")
    return matched


def _receivers(model: Adapter) -> list[Any]:
    """The objects that get the frame just as the model does."""
    if hasattr(model, "steps"):
        return model.steps[:1] or _receivers(model.last)  # type: ignore[attr-defined]
    members = getattr(model, "members", None)
    return [each for member in members for each in _receivers(member)] if members else [model.obj]


def _library(obj: object) -> str:
    return type(obj).__module__.partition(".")[0]


def _goes_by_position(model: Adapter) -> bool:
    """LightGBM takes a frame's columns as they come, whatever they were called in training."""
    return all(_library(each) == "lightgbm" for each in _receivers(model))


def _goes_by_name(model: Adapter) -> bool:
    """These find their columns by name, or refuse another order. A function may do anything."""
    return all(
        _library(each) in _BY_NAME and type(each).__name__ not in _PASSING_FRAMES_ON
        for each in _receivers(model)
    )
