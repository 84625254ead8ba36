"""A hash of what an object holds, which survives saving and loading it.

A pickle's bytes don't: they depend on which parts are shared, on the order of sets, and on the
padding between the fields of an array.
"""

import copyreg
import hashlib
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

_ATOMS = (type(None), bool, int, float, complex, str, np.dtype, range, slice)
Piece = bytes | memoryview
"""Some of the bytes that are hashed. Large arrays are hashed where they lie."""
Shortcut = Callable[[Any], Iterable[Piece] | None]


def fingerprint(obj: Any, shortcut: Shortcut = lambda _: None) -> bytes:
    """`shortcut` gives the bytes of the parts that it knows better, and None for the others.

    Raises PicklingError if a part can't be taken apart, such as an open file.
    """
    return _Walk(shortcut).digest(obj)


class _Walk:
    def __init__(self, shortcut: Shortcut) -> None:
        self.shortcut = shortcut
        self.open: set[int] = set()
        self.done: dict[int, tuple[Any, bytes]] = {}

    def digest(self, obj: Any) -> bytes:
        if isinstance(obj, _ATOMS):
            return repr(obj.item() if isinstance(obj, np.generic) else obj).encode() + b"\0"
        if id(obj) in self.open:
            return b"cycle"
        if id(obj) not in self.done:
            self.open.add(id(obj))
            hashed = hashlib.sha256()
            for part in self._parts(obj):
                hashed.update(part)
            self.open.remove(id(obj))
            self.done[id(obj)] = obj, hashed.digest()  # Kept, so that its id is not used again.
        return self.done[id(obj)][1]

    def _parts(self, obj: Any) -> Iterator[Piece]:
        if type(obj) in (bytes, bytearray):
            yield bytes(obj)
        elif type(obj) in (list, tuple):
            yield from map(self.digest, obj)
        elif type(obj) in (dict, set, frozenset):
            yield from sorted(map(self.digest, obj.items() if type(obj) is dict else obj))
        elif isinstance(obj, np.generic) or type(obj) in (np.ndarray, np.memmap):
            yield from self._array(np.asarray(obj))
        elif (known := self.shortcut(obj)) is not None:
            yield from known
        else:
            yield self.digest(_contents(obj))

    def _array(self, array: Any) -> Iterator[Piece]:
        yield repr((array.shape, array.dtype.names or array.dtype.str)).encode()
        if array.dtype.names:
            yield from (self.digest(array[name]) for name in array.dtype.names)
        elif array.dtype.hasobject:
            yield self.digest(array.tolist())
        else:
            yield np.ravel(array).view(np.uint8).data if array.itemsize else b""


def _contents(obj: Any) -> Any:
    if isinstance(obj, types.ModuleType):
        return obj.__name__
    if isinstance(obj, types.CodeType):
        return obj.co_code, obj.co_consts, obj.co_names
    if isinstance(obj, types.FunctionType) and not _is_importable(obj):
        used = {name: obj.__globals__.get(name) for name in names_in(obj.__code__)}
        return obj.__code__, obj.__defaults__, obj.__kwdefaults__, obj.__closure__, used
    if isinstance(obj, types.CellType):
        return [] if obj == types.CellType() else [obj.cell_contents]
    if isinstance(obj, type) and not _is_importable(obj):
        methods = {k: v for k, v in vars(obj).items() if isinstance(v, types.FunctionType)}
        return obj.__name__, obj.__bases__, methods
    if isinstance(obj, type | types.FunctionType):
        return obj.__module__, obj.__qualname__
    try:
        reducer = copyreg.dispatch_table.get(type(obj))
        reduced: Any = reducer(obj) if reducer else obj.__reduce_ex__(4)
    except Exception as error:  # Each class decides for itself how it refuses.
        raise pickle.PicklingError(type(obj).__name__) from error
    return [list(each) if isinstance(each, Iterator) else each for each in reduced]


def _is_importable(obj: Any) -> bool:
    module = None if obj.__module__ == "__main__" else sys.modules.get(obj.__module__)
    return module is not None and "<" not in obj.__qualname__


def names_in(code: types.CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(names_in, inner))
