"""Loading a model from a file, or from `module:object`."""

import contextlib
import importlib
import operator
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from paribus.core.errors import InputError, ModelError, ParibusError, first_line, need
from paribus.ir.adapter import Adapter
from paribus.models import keras, pmml, skops
from paribus.models.huggingface import folder as transformers_folder
from paribus.models.mlflow import folder
from paribus.models.policies.files import read_policy
from paribus.models.registry import adapt, adapter_module, is_mlflow_folder
from paribus.models.trust import REMEDY, UntrustedError, untrusted

_RUNS_CODE = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".pt2")
_DEEPEST_POLICY = 8
_LONGEST_PATH = 255
_FORMATS = (
    "XGBoost JSON or UBJSON, LightGBM text, CatBoost, ONNX, PMML, Keras, skops, pickle, joblib or "
    "torch"
)


def load_model(source: str, trusted: bool) -> Any:
    path = Path(source)
    if _names_an_object(source):
        return _imported(source)
    if _is_policy(path):
        return _load_policy(path, trusted)
    if transformers_folder.is_folder(path) and not is_mlflow_folder(path):
        with _damage_in(path):
            return transformers_folder.load(path, trusted)
    if not path.is_file() and not is_mlflow_folder(path):
        raise InputError(
            f"There is no model file {source}. Give a file, the folder of an MLflow or a Hugging "
            "Face model, or module:object."
        )
    model = _from_file(path, trusted) if path.is_file() else load_folder(path, trusted)
    with _damage_in(path):  # Some libraries parse a model only once it is used.
        adapt(model).verify()
    return model


def from_path(path: Path, trusted: bool) -> Any:
    """For a path that is given in Python, where there is no flag for trust."""
    if is_mlflow_folder(path):
        return load_folder(path, trusted=True)
    if not path.exists():
        raise ModelError(f"There is no model file {path}. Pass a fitted model, or the path of one.")
    try:
        return load_model(str(path), trusted)
    except UntrustedError as error:
        remedy = "If you trust its source, load it yourself, and pass the model."
        if _is_policy(path):
            remedy = (
                "If you trust its source, use paribus.Policy.from_toml(path, trust_model=True)."
            )
        raise UntrustedError(str(error).replace(REMEDY, remedy)) from None


def _names_an_object(source: str) -> bool:
    return not Path(source).exists() and ":" in source.lstrip("./\\")[2:]


def _is_policy(path: Path) -> bool:
    return path.suffix.lower() == ".toml" and path.is_file()


def _load_policy(path: Path, trusted: bool, within: tuple[Path, ...] = ()) -> Any:
    """Its models' paths start from its own folder. `within` are the policy files that led to it."""
    if path.resolve() in within or len(within) > _DEEPEST_POLICY:
        raise InputError(
            f"{path} is a model of itself, or lies more than {_DEEPEST_POLICY} policy files deep. "
            "Name a model file in it."
        )

    @cache
    def load(source: str) -> Any:
        if "\0" in source or len(source) > _LONGEST_PATH or not source.strip():
            raise InputError(f"{path} has the model {source[:60]!r}. Give the path of a file.")
        beside = path.parent / source
        if _is_policy(beside):
            return _load_policy(beside, trusted, (*within, path.resolve()))
        if beside.exists() or ":" not in str(beside).lstrip("./\\")[2:]:
            return load_model(str(beside), trusted)
        if not trusted:  # On the command line the user types this, but a file may come from anyone.
            raise untrusted(
                f"{path} names {source}, and importing that runs whatever code it holds"
            )
        module, _, name = source.rpartition(":")
        own = path.parent / (module if module.endswith(".py") else f"{module}.py")
        return _imported(f"{own}:{name}" if own.is_file() else source)

    return read_policy(path, load)


def load_folder(path: Path, trusted: bool) -> Adapter:
    with _damage_in(path):
        return folder.load(path, trusted, partial(_from_file, trusted=False))


@contextlib.contextmanager
def _damage_in(path: Path) -> Iterator[None]:
    """For a library that parses the file, and may raise anything if it is damaged."""
    try:
        yield
    except (ParibusError, MemoryError):
        raise
    except ModuleNotFoundError as error:
        need(error.name or "", f"Loading {path}")
        raise
    except Exception as error:
        raise ModelError(
            f"{path} is cut short, damaged or not a model ({first_line(error)}). "
            f"Export it again, as {_FORMATS}."
        ) from error


def _from_file(path: Path, trusted: bool) -> Any:
    with _damage_in(path), path.open("rb") as file:
        head = file.read(4_096).removeprefix(b"\xef\xbb\xbf").lstrip()
    load = _loader(path, head, trusted)
    with _damage_in(path):
        return load()


def _loader(path: Path, head: bytes, trusted: bool) -> Callable[[], Any]:
    suffix = path.suffix.lower()
    if suffix in _RUNS_CODE or head.startswith(b"\x80"):
        if not trusted:
            raise untrusted(f"Loading {path} runs whatever code it holds")
        if suffix.startswith(".pt"):
            return partial(_reader("torch", path).load, path)
        return partial(importlib.import_module("joblib").load, path)
    if suffix == ".skops":
        return partial(skops.load, path, trusted)
    if suffix == ".keras":
        return partial(keras.load, path, trusted)
    if suffix == ".onnx":
        need("onnxruntime", f"Loading {path}")
        return partial(_reader("onnx", path).load, path)
    if suffix == ".pmml" or (head.startswith(b"<") and b"PMML" in head):
        return partial(pmml.load, path)
    if head.startswith(b"tree"):
        return partial(_reader("lightgbm", path).load, path.read_bytes())
    if head.startswith(b"{") and b"learner" in head:
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        return partial(_reader("xgboost", path).load, content)
    if head.startswith(b"CBM1") or (head.startswith(b"{") and b'"model_info"' in path.read_bytes()):
        return partial(_reader("catboost", path).load, path, head.startswith(b"{"))
    raise ModelError(f"{path} is not a model file that Paribus knows. Export it as {_FORMATS}.")


def _reader(library: str, path: Path) -> Any:
    need(library, f"Loading {path}")
    return adapter_module(library)


def module_of(source: str) -> Any:
    """The module of `module:object`, which may also be given as a path to a .py file."""
    module = source.rpartition(":")[0]
    home = str((Path(module).parent if module.endswith(".py") else Path()).resolve())
    if home not in sys.path:
        sys.path.insert(0, home)
    return importlib.import_module(Path(module).stem if module.endswith(".py") else module)


def _imported(source: str) -> Any:
    try:
        return operator.attrgetter(source.rpartition(":")[2])(module_of(source))
    except Exception as error:
        raise ModelError(
            f"Can't load {source} ({first_line(error)}). Give module:object, for a module in "
            "this folder or an installed one."
        ) from error
