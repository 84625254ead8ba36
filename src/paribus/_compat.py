"""The names that release 0.1 wrote into pickles, which were those of its modules.

Each of its public classes leads to today's, and each internal name to an inert `Record`, from which
a twin is rebuilt (see `questions.forge.migrations`). pickle finds a name by importing its module,
so each module that is gone has a stub. One that still exists sets `__getattr__ = names_in(...)`.
"""

import functools
import pkgutil
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Self

_GONE = (
    *("attribution.forged", "attribution.forged_torch", "attribution.scorecard"),
    *("attribution.tasks", "attribution.terms", "attribution.twin", "engines.queries"),
    *("core.forest", "core.lattice", "core.links", "core.model", "core.network", "core.output"),
    *("core.paths", "core.reading", "core.rows", "core.schema", "core.table"),
    *("models.sklearn_dense", "models.sklearn_pipeline", "models.sklearn_steps"),
    *("models.sklearn_trees", "questions.findings", "questions.options", "questions.rules"),
    *("questions.verdicts", "questions.witness"),
)
_PUBLIC = (
    *("Above", "Audit", "Below", "CheckError", "CheckReport", "Feature", "Findings", "Model"),
    *("Noise", "Overlay", "Patch", "Queries", "Recourse", "Rule", "Schema", "Task", "Twin"),
    "Witness",
)
_TODAY = {
    **{name: f"paribus:{name}" for name in _PUBLIC},
    "Forged": "paribus:TwinModel",
    "ForgedModule": "paribus.questions.forge.torch_model:TwinModule",
}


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


def names_in(module: str, *only: str) -> Callable[[str], object]:
    """A `__getattr__` for a module. One that still exists lists its old names, so that a misspelt
    import fails."""

    def find(name: str) -> object:
        if (name.startswith("_") and name.endswith("_")) or (only and name not in only):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return pkgutil.resolve_name(_TODAY[name]) if name in _TODAY else _record_type(name)

    return find


def add_stubs() -> None:
    for name in _GONE:
        stub = sys.modules.setdefault(f"paribus.{name}", ModuleType(f"paribus.{name}"))
        vars(stub)["__getattr__"] = names_in(stub.__name__)
