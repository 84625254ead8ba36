"""Pickling public classes under their public names, so that their modules are free to move.

Setting `__module__` would do that too, but `inspect.getsource` and doctest then lose the class.
"""

import copyreg
import pkgutil
from dataclasses import dataclass
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


@dataclass(frozen=True)
class PublicName:
    """Stands for `paribus.<name>` in a `__reduce__`, and is unpickled as that very object."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"paribus:{self.name}",)

    def __call__(self, *args: object) -> object:
        """`copy.copy` calls what `__reduce__` returns, with no pickle in between."""
        return _resolved(self)(*map(_resolved, args))


def _resolved(part: object) -> Any:
    return pkgutil.resolve_name(f"paribus:{part.name}") if isinstance(part, PublicName) else part


def public(kind: Class) -> Class:
    """Marks a class of `paribus.__all__`. Its objects are pickled under that name."""
    copyreg.pickle(kind, _reduced)
    return kind


def _reduced(instance: object) -> Any:
    """The instance's own reduction, with the public name in place of its class."""
    kind, name = type(instance), type(instance).__name__
    reduction: Any = instance.__reduce_ex__(2)
    make, args, *state = reduction
    if make is kind:
        return PublicName(name), args, *state
    if getattr(make, "__name__", "") == "__newobj__":
        return PublicName(f"{name}.__new__"), (PublicName(name), *args[1:]), *state
    return make, args, *state
