"""The random generators that a user's function holds or makes: none can be seeded from outside."""

import inspect
import itertools
import pickle
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from paribus.core.fingerprint import names_in

_MOST_OBJECTS = 1_000
"""The nearest so many are looked at, in a millisecond or two. A function may hold a whole model."""
_PLAIN = (type(None), bool, int, float, str, bytes, np.ndarray, np.generic)
_RANDOM = vars(random)
"""NumPy seeds a new generator through this module's `SystemRandom`, and `secrets` draws from it."""


class WatchedCall(NamedTuple):
    result: Any
    took_entropy: bool
    """Whether it asked the operating system for random numbers, as an unseeded generator does."""


def watched_call(function: Callable[..., Any], *arguments: Any, **named: Any) -> WatchedCall:
    """Python has one such hook for each thread, so nothing is seen while a profiler has it."""
    if sys.getprofile() is not None:
        return WatchedCall(function(*arguments, **named), took_entropy=False)
    took_entropy = False

    def watch(frame: types.FrameType, event: str, called: Any) -> None:
        nonlocal took_entropy
        if event == "call":
            if frame.f_globals is _RANDOM:
                name = frame.f_code.co_qualname
                is_unseeded = name == "Random.seed" and frame.f_locals["a"] is None
                took_entropy |= is_unseeded or name.startswith("SystemRandom.")
        elif event == "c_call":  # This is how a generator of torch's takes a new seed.
            took_entropy |= called.__qualname__ == "Generator.seed"

    sys.setprofile(watch)
    try:
        result = function(*arguments, **named)
    finally:
        sys.setprofile(None)
    return WatchedCall(result, took_entropy)


def held_by(function: object) -> list[Any]:
    """Those in its closure, defaults, bound object and the globals that it names, and so on from
    there. The global generators of Python, numpy and torch are not among them."""
    torch = sys.modules.get("torch")
    kinds = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
    shared = [random.seed, np.random.rand]  # Each is a method of a global generator.
    met: dict[int, object] = {id(each.__self__): each for each in shared}  # type: ignore[attr-defined]
    if torch is not None:
        met[id(torch.default_generator)] = torch.default_generator
    found, waiting = [], deque([function])
    while waiting and len(met) < _MOST_OBJECTS:
        each = waiting.popleft()
        if id(each) in met or issubclass(type(each), random.SystemRandom):  # That has no state.
            continue
        met[id(each)] = each
        if issubclass(type(each), kinds) or (torch and type(each) is torch.Generator):
            found.append(each)
        else:
            parts = itertools.islice(_parts(each), _MOST_OBJECTS)
            waiting.extend(part for part in parts if not issubclass(type(part), _PLAIN))
    return found


def states_of(generators: Iterable[Any]) -> list[bytes]:
    """What changes whenever one of them is drawn from."""
    return [pickle.dumps(_state(each)) for each in generators]


def _state(generator: Any) -> object:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.get_state().numpy().tobytes()


def _parts(obj: Any) -> Iterator[Any]:
    """None of the user's code is run for this."""
    kind = type(obj)
    if issubclass(kind, dict):
        yield from list(itertools.islice(dict.values(obj), _MOST_OBJECTS))
    elif kind in (list, set, frozenset) or issubclass(kind, tuple):
        yield from list(itertools.islice(obj, _MOST_OBJECTS))
    elif kind is types.FunctionType:
        yield from _reached_by(obj)
    elif kind is types.CellType and types.CellType() != obj:
        yield obj.cell_contents
    elif kind in (types.MethodType, types.BuiltinMethodType):
        yield from (obj.__self__, getattr(obj, "__func__", None))
    elif kind in (staticmethod, classmethod):
        yield obj.__func__
    elif issubclass(kind, partial):
        yield from (obj.func, obj.args, obj.keywords)
    elif issubclass(kind, type):
        if not _is_standard(obj.__module__):
            yield from (*vars(obj).values(), *obj.__bases__)
    elif not issubclass(kind, types.ModuleType):
        yield from _attributes(obj)
        yield kind


def _attributes(obj: Any) -> Iterator[Any]:
    if type(obj).__dictoffset__:
        yield object.__getattribute__(obj, "__dict__")
    for name in getattr(type(obj), "__slots__", ()):
        slot = inspect.getattr_static(type(obj), name, None)
        if isinstance(slot, types.MemberDescriptorType):
            try:
                yield slot.__get__(obj)
            except AttributeError:  # It was never set.
                continue


def _reached_by(function: types.FunctionType) -> Iterator[Any]:
    cells = function.__closure__ or ()
    yield from (*cells, function.__defaults__, function.__kwdefaults__, vars(function))
    if _is_standard(function.__globals__.get("__name__")):
        return
    names = sorted(names_in(function.__code__))
    named = [function.__globals__.get(name) for name in names]
    yield from named
    modules = [*named, *(each.cell_contents for each in cells if each != types.CellType())]
    for module in (each for each in modules if type(each) is types.ModuleType):
        yield from (vars(module).get(name) for name in names)


def _is_standard(module: object) -> bool:
    """Python's own draws, as for the name of a temporary file, change no result."""
    return str(module).partition(".")[0] in sys.stdlib_module_names
