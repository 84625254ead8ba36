"""What the stand-ins share: arithmetic within a row. Whatever is not written here is refused."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import partial, reduce
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from paribus.models.sklearn.symbolic.terms import Symbol, applied, number, refuse

ROWS = object()
"""In place of the number of rows and of their index, neither of which may be used."""
_PAIRWISE = 8
"""From this many numbers on, the order in which numpy adds them depends on their layout."""


def _refusing(what: str) -> Callable[..., NoReturn]:
    return lambda *_, **__: refuse(what)


def is_everything(key: Any) -> bool:
    return key is Ellipsis or (isinstance(key, slice) and key == slice(None))


class SymbolTable(NDArrayOperatorsMixin):
    """Any number of rows of these `terms`. A `flat` one is a single column with one dimension."""

    real: ClassVar[type]
    terms: list[Symbol]
    flat: bool

    __bool__ = _refusing("a value as a condition")
    __float__ = __int__ = __index__ = _refusing("a column as one number")
    __len__ = _refusing("the number of rows")
    __iter__ = _refusing("a loop over rows")
    __array__ = _refusing("a function that needs the values themselves")
    __array_priority__ = __pandas_priority__ = 10_000

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(self.real, name):
            refuse(name)
        raise AttributeError(name)

    @property
    def ndim(self) -> int:
        return 1 if self.flat else 2

    @property
    def shape(self) -> tuple[object, ...]:
        return (ROWS, len(self.terms))[: self.ndim]

    def holding(self, terms: Iterable[Symbol], flat: bool | None = None) -> Self:
        made = copy(self)
        vars(made).update(terms=list(terms), flat=self.flat if flat is None else flat)
        return made

    def operands(self, other: Any) -> list[Symbol | float]:
        """What meets each of these columns, by numpy's broadcasting."""
        if isinstance(other, SymbolTable):
            given: list[Symbol | float] = list(other.terms)
            if other.flat != self.flat:
                refuse("arithmetic between a column and a table")
        elif isinstance(other, np.ndarray | list | tuple) and np.ndim(other) == 1 and not self.flat:
            given = list(np.asarray(other))
        else:
            given = [number(other)]
        return given * len(self.terms) if len(given) == 1 else given

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        target = options.pop("out", (None,))[0]
        if method != "__call__" or options or not (target is None or target is inputs[0]):
            refuse(f"{ufunc.__name__} with options")
        tables = (each for each in inputs if isinstance(each, SymbolTable))
        lead = max(tables, key=lambda each: (len(each.terms), each.real is not np.ndarray))
        operands = zip(*map(lead.operands, inputs), strict=True)
        made = lead.holding(applied(ufunc, *each) for each in operands)
        return made if target is None else target.overwritten(made)

    def overwritten(self, made: "SymbolTable") -> Self:
        vars(self).update(terms=made.terms)
        return self

    def __array_function__(self, function: Any, _: Any, given: Any, options: Any) -> Any:
        name = {"around": "round"}.get(function.__name__, function.__name__)
        if name in ("clip", "round", "sum", "mean", "reshape", "ravel"):
            bounds = (options.pop(key) for key in ("a_min", "a_max") if key in options)
            return getattr(given[0], name)(*given[1:], *bounds, **options)
        if name not in JOINS:
            refuse(name)
        return JOINS[name](*given, **options)

    def copy(self, deep: bool = True) -> Self:
        return self.holding(self.terms)

    def astype(self, dtype: Any, copy: bool = True) -> Self:
        return self.holding(term.cast(dtype) for term in self.terms)

    def round(self, decimals: int = 0) -> Self:
        return self.holding(term.rounded(decimals) for term in self.terms)

    def clipped(self, low: Any, high: Any) -> Self:
        made: Any = self.copy() if low is None else np.maximum(self, low)
        clipped: Self = made if high is None else np.minimum(made, high)
        return clipped

    def total(self, axis: int | None) -> Symbol:
        if self.flat or axis not in (1, -1):
            refuse("a sum or a mean over rows")
        if len(self.terms) >= _PAIRWISE:
            refuse(f"a sum of {_PAIRWISE} or more columns at once")
        dtype = np.result_type(*(term.dtype for term in self.terms))
        return reduce(partial(applied, np.add), (term.cast(dtype) for term in self.terms))

    def places(self, key: Any) -> tuple[list[int], bool]:
        """The columns that `[:, key]` picks, and whether that leaves one dimension."""
        if self.flat or not (isinstance(key, tuple) and len(key) == 2 and is_everything(key[0])):
            refuse("a choice of rows")
        picked = np.arange(len(self.terms))[key[1]]
        if picked.ndim > 1:
            refuse("a third dimension")
        return np.atleast_1d(picked).tolist(), picked.ndim == 0


class Matrix(SymbolTable):
    """Stands in for a numpy array."""

    real = np.ndarray

    def __init__(self, terms: list[Symbol], flat: bool = False) -> None:
        numbers = all(term.is_number for term in terms)
        self.dtype = np.result_type(*(term.dtype for term in terms)) if numbers else np.dtype("O")
        self.terms, self.flat = [term.cast(self.dtype) for term in terms], flat

    def holding(self, terms: Iterable[Symbol], flat: bool | None = None) -> Self:
        return type(self)(list(terms), self.flat if flat is None else flat)

    def overwritten(self, made: SymbolTable) -> Self:
        return super().overwritten(made.astype(self.dtype))

    def __getitem__(self, key: Any) -> "Matrix":
        if self.flat and isinstance(key, tuple) and is_everything(key[0]) and key[1:] == (None,):
            return self.reshape(-1, 1)
        places, flat = self.places(key)
        return self.holding((self.terms[at] for at in places), flat)

    def __setitem__(self, key: Any, value: Any) -> None:
        for at, term in zip(self.places(key)[0], self[key].operands(value), strict=True):
            if not isinstance(term, Symbol):
                refuse("a constant column")
            self.terms[at] = term.cast(self.dtype)

    def reshape(self, *shape: Any) -> "Matrix":
        rows, *width = shape[0] if isinstance(shape[0], tuple | list) else shape
        if rows not in (-1, ROWS) or (width or [1]) != [len(self.terms)]:
            refuse("reshape")
        return self.holding(self.terms, not width)

    def ravel(self) -> "Matrix":
        return self.reshape(-1)

    def clip(self, min: Any = None, max: Any = None) -> "Matrix":
        return self.clipped(min, max)

    def sum(self, axis: int | None = None, keepdims: bool = False) -> "Matrix":
        return self.holding([self.total(axis)], not keepdims)

    def mean(self, axis: int | None = None, keepdims: bool = False) -> "Matrix":
        return self.holding([applied(np.divide, self.total(axis), len(self.terms))], not keepdims)


def as_array(given: Any, dtype: Any = None, **options: Any) -> Any:
    if not isinstance(given, SymbolTable):
        return np.array(given, dtype, **options)
    terms = given.terms if dtype is None else [term.cast(dtype) for term in given.terms]
    return Matrix(terms, given.flat)


def column_stack(parts: Iterable[Any]) -> Matrix:
    parts = list(parts)
    if not all(isinstance(part, SymbolTable) for part in parts):
        refuse("a constant column")
    return Matrix([term for part in parts for term in as_array(part).terms])


def _join(parts: Iterable[Any], axis: int = 0, flat: bool = False) -> Matrix:
    parts = list(parts)
    if axis not in (1, -1) or any(part.ndim != 2 - flat for part in parts):
        refuse("a join of rows")
    return column_stack(parts)


JOINS: dict[str, Callable[..., Matrix]] = {
    "column_stack": column_stack,
    "hstack": partial(_join, axis=1),
    "concatenate": _join,
    "stack": partial(_join, flat=True),
    "append": lambda first, second, axis=0: _join((first, second), axis),
}
