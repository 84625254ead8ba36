"""Compiling kernels with numba, once, into its on-disk cache.

Kernels use no `:=` in a condition, which numba 0.68.1 fails to compile.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

ix = np.uint64
"""Marks an index as not negative, which spares numba's test for counting from the end."""


def _compiled(function: F, **options: Any) -> F:
    # Kernels release the interpreter's lock, so that plain threads use all the cores.
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder at all can be written to, so each process compiles anew.
        return cast(F, numba.njit(**options)(function))


def kernel(function: F) -> F:
    return _compiled(function)


def inline_kernel(function: F) -> F:
    """A kernel that is compiled into its callers, since a call passes every array anew.

    It may not allocate, and in return does not count its references to arrays.
    """
    return _compiled(function, forceinline=True, _nrt=False)


def inner_kernel(function: F) -> F:
    """A kernel that only other kernels may call, which halves the time to compile it.

    It may not allocate, and in return does not count its references to arrays.
    """
    made: Any = _compiled(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)
    typed = made.get_call_template
    # numba would compile it anew for each constant that it is called with.
    made.get_call_template = lambda args, kws: typed(tuple(map(_usual_type, args)), kws)
    return cast(F, made)


def _usual_type(given: Any) -> Any:
    plain = numba.types.unliteral(given)
    return numba.int64 if plain == numba.int32 else plain


def part_of_kernel(function: F) -> F:
    """Its text is put into its caller. Each kernel compiles all that it calls once more, so this
    saves much for a step that has one caller and itself calls large kernels."""
    return cast(F, numba.njit(inline="always")(function))


@kernel
def bit(flag: Any, place: Any) -> np.uint64:
    return np.uint64(flag) << np.uint64(place)


@inline_kernel
def bits_below(place: int) -> np.uint64:
    """All bits below a place, which may lie outside the word."""
    return ~np.uint64(0) if place >= 64 else bit(1, max(place, 0)) - np.uint64(1)


@kernel
def take_bit(bits: np.uint64) -> tuple[Any, np.uint64]:
    """The place of the lowest bit that is set, and the other bits."""
    return np.int64(trailing_zeros(bits)), bits & (bits - np.uint64(1))


def _count_bits(_: Any, bits: Any) -> Any:
    return numba.int64(numba.uint64), lambda _, builder, __, values: builder.ctpop(values[0])


count_bits: Any = intrinsic(_count_bits)


class _Announcer(event.Listener):  # type: ignore[misc]
    """numba raises this event only when its cache has nothing to offer."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith("paribus."):
            self.said = True
            message = "Paribus is compiling its kernels. It takes a few seconds, this once."
            print(message, file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        return


event.register("numba:compile", _Announcer())
