"""Opening a saved model's folder. MLflow itself is used only where code has to run."""

import contextlib
import importlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from paribus.core.aliases import ModelLike, Record
from paribus.core.errors import InputError, NotExactError, need
from paribus.ir.adapter import Adapter
from paribus.models import registry
from paribus.models.mlflow.adapter import FlavourAdapter, flavour_of
from paribus.models.trust import UntrustedError, untrusted

_CLASSES = {
    "xgboost": ("Booster", "XGBClassifier", "XGBRegressor", "XGBRanker"),
    "catboost": ("CatBoost", "CatBoostClassifier", "CatBoostRegressor", "CatBoostRanker"),
}
"""These libraries' files don't say which class saved them, and each class predicts in its way."""
_NO_TELEMETRY = "MLFLOW_DISABLE_TELEMETRY"


def load(folder: Path, trusted: bool, read_safely: Callable[[Path], ModelLike]) -> Adapter:
    """`read_safely` loads a file that can't run code, and raises UntrustedError for others."""
    try:
        yaml = importlib.import_module("yaml")
    except ImportError as error:
        raise InputError(
            f"Loading {folder} needs PyYAML. Install it with: pip install pyyaml"
        ) from error
    metadata = yaml.safe_load((folder / "MLmodel").read_text(encoding="utf-8"))
    try:
        return FlavourAdapter(registry.adapt(_flavour(folder, metadata, read_safely)), metadata)
    except UntrustedError:
        if not trusted:
            raise
    except NotExactError as error:
        if not trusted:
            raise untrusted(f"Loading {folder} runs whatever code it holds") from error
    with _without_telemetry():
        pyfunc = need("mlflow.pyfunc", f"Loading {folder}")
        return registry.adapt(pyfunc.load_model(str(folder.resolve())))


def _flavour(folder: Path, metadata: Record, read_safely: Callable[[Path], ModelLike]) -> ModelLike:
    flavour, served = flavour_of(metadata), metadata["flavors"]["python_function"]
    settings, file = (
        metadata["flavors"][flavour],
        folder / (served.get("data") or served["model_path"]),
    )
    if flavour == "pytorch" or served.get("code") or settings.get("onnx_session_options"):
        raise NotExactError("only MLflow can load the model as it is served")
    model = read_safely(file)
    name = (settings.get("model_class") or settings.get("model_type") or "").rpartition(".")[2]
    if flavour not in _CLASSES or name in ("", type(model).__name__):
        return model
    if name not in _CLASSES[flavour]:
        raise NotExactError(f"{name} is not one of the library's own classes")
    registry.adapt(model).verify()
    saved = getattr(importlib.import_module(flavour), name)()
    if flavour == "catboost":
        saved.load_model(str(file), settings.get("save_format", "cbm"))
    else:
        saved.load_model(str(file))
    return saved


@contextlib.contextmanager
def _without_telemetry() -> Iterator[None]:
    """MLflow sets up its telemetry when it is imported, unless this variable is set just then."""
    before = os.environ.get(_NO_TELEMETRY)
    os.environ[_NO_TELEMETRY] = "true"
    try:
        yield
    finally:
        del os.environ[_NO_TELEMETRY]
        if before is not None:
            os.environ[_NO_TELEMETRY] = before
