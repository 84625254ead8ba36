"""Calling a copy of the user's function, in which numpy's and pandas' constructors take stand-ins.

Those constructors have no hook for other types. The function itself and its module stay as they
are.
"""

from collections.abc import Callable, Mapping
from functools import partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.errors import NotExactError, first_line
from paribus.core.isolation import muted
from paribus.models.sklearn.symbolic.columns import Matrix, SymbolTable, as_array, column_stack
from paribus.models.sklearn.symbolic.frames import Series, SymbolicFrame, concat
from paribus.models.sklearn.symbolic.terms import REFUSALS

_DEPTH = 3
"""How far into the functions that it calls."""


class _ByColumn:
    def __getitem__(self, parts: Any) -> Matrix:
        return column_stack(parts if isinstance(parts, tuple) else [parts])


_SWAPS: dict[int, object] = {
    id(real): stand_in
    for real, stand_in in [
        *(
            (pd.DataFrame, SymbolicFrame),
            (pd.Series, Series),
            (pd.concat, concat),
            (np.ndarray, Matrix),
        ),
        *((np.c_, _ByColumn()), (np.array, as_array), (np.asarray, as_array)),
    ]
}


class _Library:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        real = getattr(self._module, name)
        return _SWAPS.get(id(real), real)


def called(
    function: Callable[..., Any], given: SymbolTable, options: Mapping[str, Any]
) -> SymbolTable:
    """What the function makes of these columns. NotExactError says what else it does."""
    refusals: list[str] = []
    token = REFUSALS.set(refusals)
    try:
        with muted():
            made = _swapped(function, _DEPTH)(given, **options)
    except Exception as error:  # The user's function may raise anything.
        refusals.append(f"something that is not followed ({first_line(error)})")
    finally:
        REFUSALS.reset(token)
    if refusals:
        raise NotExactError(f"uses {refusals[0]}")
    if not isinstance(made, SymbolTable):
        raise NotExactError(f"returns a {type(made).__name__} that is not made of its columns")
    return made


def _swapped(value: Any, depth: int) -> Any:
    if value is np or value is pd:
        return _Library(value)
    if id(value) in _SWAPS:
        return _SWAPS[id(value)]
    if type(value) is partial:
        return partial(_swapped(value.func, depth), *value.args, **value.keywords)
    if not isinstance(value, FunctionType) or not depth:
        return value
    used = _names(value.__code__) & value.__globals__.keys()
    scope = value.__globals__ | {key: _swapped(value.__globals__[key], depth - 1) for key in used}
    cells = (CellType(_swapped(cell.cell_contents, depth - 1)) for cell in value.__closure__ or ())
    made = FunctionType(value.__code__, scope, value.__name__, value.__defaults__, tuple(cells))
    made.__kwdefaults__ = value.__kwdefaults__
    return made


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
