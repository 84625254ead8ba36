"""Keeps pickles opening when modules move.

Release 0.1 pickled everything under the name of its module. Here each public class of that release
leads to today's, and each internal name to an inert `Record`, from which a twin is rebuilt (see
`questions.forge.migrations`). Today's public classes are pickled under their public names.

pickle looks a name up by importing its module, so both are done as a module is imported.
"""

import functools
import pkgutil
import sys
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Self

from paribus.core.pickling import pickle_by_public_name

_PUBLIC = {
    "attribution.attribute": "Attributions",
    "attribution.axioms": "Axioms",
    "attribution.scorecard": "Audit",
    "attribution.tasks": "Task",
    "attribution.twin": "Twin",
    "core.errors": "InputError ModelError NotExactError ParibusError ParibusWarning",
    "core.model": "Model",
    "core.paths": "Noise Overlay Patch",
    "core.schema": "Feature Schema",
    "engines.queries": "Queries",
    "questions.findings": "Findings",
    "questions.options": "Recourse",
    "questions.recourse": "Above Below",
    "questions.rules": "Rule",
    "questions.verdicts": "CheckError CheckReport",
    "questions.witness": "Witness",
}
_RENAMED = {
    "attribution.forged": {"Forged": "paribus:TwinModel"},
    "attribution.forged_torch": {"ForgedModule": "paribus.questions.forge.torch_model:TwinModule"},
}
_INTERNAL = {
    **dict.fromkeys(["attribution.forged", "attribution.forged_torch", "attribution.terms"], ""),
    **{f"core.{name}": "" for name in ("forest", "lattice", "links", "model", "network")},
    **{f"core.{name}": "" for name in ("output", "reading", "rows", "table")},
    **{f"models.sklearn_{name}": "" for name in ("dense", "pipeline", "steps", "trees")},
    "core.arrays": "dense",
    "models.catboost": "CatBoost",
    "models.declared": "Declared _from_logits _from_probabilities",
    "models.estimator": "Estimator",
    "models.function": "Function",
    "models.lightgbm": "LightGBM",
    "models.onnx": "Onnx",
    "models.sklearn": "Wrapper _Linked",
    "models.torch": "Torch",
    "models.xgboost": "XGBoost",
}
"""The modules that a twin can name. In one that is gone, every name is a record. In one that still
exists only those listed are, so that a misspelt import fails."""


class _RecordType(type):
    def __getattr__(cls, name: str) -> type:
        """A pickle names a method, or a member of an enum, through its class."""
        if name.startswith("__"):
            raise AttributeError(name)
        return _record_type(name)


class Record(metaclass=_RecordType):
    """An internal object of release 0.1: its attributes and its `args`, and no behaviour."""

    args: tuple[object, ...]

    def __new__(cls, *args: object) -> Self:
        record = super().__new__(cls)
        record.args = args
        return record


@functools.cache
def _record_type(name: str) -> type:
    return _RecordType(name, (Record,), {})


def _released(module: str, is_gone: bool, name: str) -> object:
    """What `paribus.<module>.<name>` of release 0.1 is today."""
    if name in _PUBLIC.get(module, "").split():
        found = pkgutil.resolve_name(f"paribus:{name}")
        return functools.partial(_result, found) if hasattr(found, "to_frame") else found
    if name in _RENAMED.get(module, {}):
        return pkgutil.resolve_name(_RENAMED[module][name])
    takes_any = is_gone and module in _INTERNAL and not name.startswith("__")
    if takes_any or name in _INTERNAL.get(module, "").split():
        return _record_type(name)
    raise AttributeError(f"module 'paribus.{module}' has no attribute {name!r}")


def _result(kind: Any, tables: dict[str, Any], provenance: dict[str, Any]) -> object:
    """A pickled result takes the same steps as a saved one."""
    from paribus.files.saved import Saved, upgraded

    found = upgraded(Saved(kind._kind, provenance, tables), 1, "The pickled result")
    return kind(found.tables, found.provenance)


class _Importer:
    """Imports a module of Paribus as usual, or an empty one in place of one that is gone."""

    def __init__(self, public: Collection[str], loader: Any = None) -> None:
        self.public, self.loader = public, loader

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("paribus.") or name == "paribus.__main__":
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _Importer))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is None and not _was_released(name):
            return None
        spec = spec or ModuleSpec(name, None)
        spec.loader = _Importer(self.public, spec.loader)  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name, contents = module.__name__, vars(module)
        if self.loader is not None:
            module.__loader__ = contents["__spec__"].loader = self.loader
            self.loader.exec_module(module)
        for kind in map(contents.get, self.public):
            if isinstance(kind, type) and kind.__module__ == name:
                pickle_by_public_name(kind)
        if _was_released(name):
            lookup = functools.partial(_released, name.removeprefix("paribus."), not self.loader)
            contents.setdefault("__getattr__", lookup)


def _was_released(module: str) -> bool:
    return module.removeprefix("paribus.") in _PUBLIC.keys() | _INTERNAL.keys()


def install(public: Collection[str]) -> None:
    """Call it before any module that defines one of the `public` names is imported."""
    if not any(isinstance(finder, _Importer) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Importer(public))
