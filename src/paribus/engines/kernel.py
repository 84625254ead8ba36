"""Compiling kernels with numba, once, into its on-disk cache.

Kernels use no `:=` in a condition, which numba 0.68.1 fails to compile.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

import paribus.engines.first_run  # noqa: F401  It reports on the compiling.
from paribus.engines.compiling import InnerCompiler, without_literals

F = TypeVar("F", bound=Callable[..., Any])

ix = np.uint64
"""Marks an index as not negative, which spares numba's test for counting from the end."""


# Kernels release the interpreter's lock, so that plain threads use all the cores.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_ALLOCATES = numba.version_info.short < (0, 68)
"""Older releases build a message for each assignment to a row, which they must allocate."""
_INNER = {"no_cpython_wrapper": True, "_nrt": _ALLOCATES, "pipeline_class": InnerCompiler}
_INNER |= _OPTIONS


def kernel(function: F) -> F:
    try:
        return cast(F, without_literals(numba.njit(cache=True, **_OPTIONS)(function)))
    except RuntimeError:  # No folder at all can be written to, so each process compiles anew.
        return cast(F, without_literals(numba.njit(**_OPTIONS)(function)))


def inner_kernel(function: F) -> F:
    """A kernel that only other kernels may call, and that is compiled and cached with those.

    It may not allocate, and in return does not count its references to arrays.
    """
    return cast(F, without_literals(numba.njit(**_INNER)(function)))


def inline_kernel(function: F) -> F:
    """An `inner_kernel` that is never a call, since that passes every array anew."""
    return cast(F, without_literals(numba.njit(forceinline=True, **_INNER)(function)))


@inline_kernel
def bit(flag: Any, place: Any) -> np.uint64:
    return np.uint64(flag) << np.uint64(place)


@inline_kernel
def bits_below(place: int) -> np.uint64:
    """All bits below a place, which may lie outside the word."""
    return ~np.uint64(0) if place >= 64 else bit(1, max(place, 0)) - np.uint64(1)


@inline_kernel
def take_bit(bits: np.uint64) -> tuple[Any, np.uint64]:
    """The place of the lowest bit that is set, and the other bits."""
    return np.int64(trailing_zeros(bits)), bits & (bits - np.uint64(1))


def _count_bits(_: Any, bits: Any) -> Any:
    return numba.int64(numba.uint64), lambda _, builder, __, values: builder.ctpop(values[0])


count_bits: Any = intrinsic(_count_bits)
