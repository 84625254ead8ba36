"""Stand-ins for pandas' frames and series."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from paribus.models.sklearn.symbolic.columns import (
    ROWS,
    Matrix,
    SymbolTable,
    as_array,
    is_everything,
)
from paribus.models.sklearn.symbolic.terms import Symbol, number, refuse

_ACROSS, _DOWN = (1, "columns"), (0, "index")


def _method(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Labelled", other: Any, axis: int | str | None = None) -> Any:
        if axis in _DOWN and not self.flat:
            if not (isinstance(other, SymbolTable) and other.flat):
                refuse("arithmetic along the rows")
            other = self.holding(other.terms * len(self.terms))
        return ufunc(other, self) if reflected else ufunc(self, other)

    return method


class Labelled(SymbolTable):
    labels: list[Hashable]
    index = ROWS

    add, sub, mul, div, pow = map(_method, (np.add, np.subtract, np.multiply, np.divide, np.power))
    subtract, multiply, divide, truediv = sub, mul, div, div
    rsub, rdiv = _method(np.subtract, True), _method(np.divide, True)

    def operands(self, other: Any) -> list[Symbol | float]:
        if isinstance(other, SymbolicFrame) and other.labels != self.labels:
            refuse("arithmetic between frames with different columns")
        return super().operands(other)

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Matrix:
        made: Matrix = as_array(self, dtype)
        return made

    @property
    def values(self) -> Matrix:
        return self.to_numpy()

    def abs(self) -> Any:
        return np.absolute(self)

    def clip(self, lower: float | None = None, upper: float | None = None) -> Self:
        """A column is no bound here, since pandas ignores its missing values."""
        return self.clipped(*(None if each is None else number(each) for each in (lower, upper)))

    def pipe(self, function: Callable[..., Any], *given: Any, **options: Any) -> Any:
        return function(self.copy(), *given, **options)

    def fillna(self, value: Any) -> Self:
        return self._each(value, Symbol.filled)

    def astype(self, dtype: Any, copy: bool = True) -> Self:
        return self._each(dtype, Symbol.cast)

    def _each(self, given: Any, change: Callable[[Symbol, Any], Symbol]) -> Self:
        by_label = isinstance(given, Mapping) and not self.flat
        chosen = given if by_label else dict.fromkeys(self.labels, given)
        pairs = zip(self.labels, self.terms, strict=True)
        return self.holding(change(t, chosen[name]) if name in chosen else t for name, t in pairs)


class Series(Labelled):
    real = pd.Series

    def __init__(self, data: SymbolTable, index: object = ROWS, name: Hashable = None) -> None:
        if not (isinstance(data, SymbolTable) and data.flat and index is ROWS):
            refuse("a series of other values")
        self.terms, self.flat, self.labels = list(data.terms), True, [name]

    @property
    def name(self) -> Hashable:
        return self.labels[0]

    def rename(self, name: str) -> "Series":
        if not isinstance(name, str):
            refuse("a new index")
        return Series(self, name=name)

    def to_frame(self, name: Hashable = None) -> "SymbolicFrame":
        return SymbolicFrame({name or self.name or 0: self})


class SymbolicFrame(Labelled):
    real = pd.DataFrame

    def __init__(self, data: Any = None, index: object = ROWS, columns: Any = None) -> None:
        vars(self).update(terms=[], labels=[], flat=False)
        if index is not ROWS or (columns is not None and not isinstance(data, Matrix)):
            refuse("a frame with a new index or new columns")
        if isinstance(data, Matrix):
            self.terms = list(data.terms)
            self.columns = range(len(data.terms)) if columns is None else columns
            return
        data = data.to_frame() if isinstance(data, Series) else data
        for label in () if data is None else data:
            self[label] = data[label]

    @classmethod
    def of(cls, labels: Iterable[Hashable], terms: Iterable[Symbol]) -> "SymbolicFrame":
        made = cls()
        made.terms = list(terms)
        made.columns = labels
        return made

    @property
    def columns(self) -> Any:
        return pd.Index(self.labels)

    @columns.setter
    def columns(self, labels: Iterable[Hashable]) -> None:
        self.labels = list(labels)
        if not len(set(self.labels)) == len(self.labels) == len(self.terms):
            refuse("two columns of one name")

    def __iter__(self) -> Iterator[Hashable]:  # type: ignore[override]
        return iter(self.labels)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("labels", ()) and not hasattr(self.real, name):
            return self[name]
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        own = name in ("terms", "labels", "flat", "columns")
        if own and not isinstance(value, SymbolTable):
            super().__setattr__(name, value)
        elif name in self.labels:
            self[name] = value
        else:
            refuse(f"a new {name}")

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, SymbolTable | slice):
            refuse("a choice of rows")
        if isinstance(key, Hashable):
            return Series(self.holding([self.terms[self.labels.index(key)]], True), name=key)
        if any(isinstance(label, bool | np.bool_) for label in key):
            refuse("a choice of rows")
        return SymbolicFrame.of(key, (self.terms[self.labels.index(label)] for label in key))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, SymbolTable | slice) or not isinstance(value, SymbolTable):
            refuse("a choice of rows, or a constant column")
        changed = zip([key] if isinstance(key, Hashable) else key, value.terms, strict=True)
        self._keep(dict(zip(self.labels, self.terms, strict=True)) | dict(changed))

    def __delitem__(self, key: Hashable) -> None:
        self.drop(columns=key, inplace=True)

    def _keep(self, terms: dict[Hashable, Symbol]) -> None:
        self.labels, self.terms = list(terms), list(terms.values())

    @property
    def loc(self) -> "_Indexer":
        return _Indexer(self, by_label=True)

    @property
    def iloc(self) -> "_Indexer":
        return _Indexer(self, by_label=False)

    def assign(self, **columns: Any) -> "SymbolicFrame":
        made = self.copy()
        for label, value in columns.items():
            made[label] = value(made) if callable(value) else value
        return made

    def drop(
        self, labels: Any = None, *, axis: int | str = 0, columns: Any = None, **options: Any
    ) -> "SymbolicFrame | None":
        if (columns is None and axis not in _ACROSS) or set(options) - {"inplace", "errors"}:
            refuse("a choice of rows")
        gone = labels if columns is None else columns
        kept = self.columns.drop(gone, errors=options.get("errors", "raise"))
        made = self if options.get("inplace") else self.copy()
        made._keep({label: self.terms[self.labels.index(label)] for label in kept})
        return None if made is self else made

    def rename(self, *, columns: Any) -> "SymbolicFrame":
        return SymbolicFrame.of(
            pd.DataFrame(columns=self.labels).rename(columns=columns), self.terms
        )

    def sum(self, axis: int | str = 0, skipna: bool = True) -> Series:
        parts = self.fillna(0) if skipna else self
        return Series(Matrix([parts.total(1 if axis in _ACROSS else 0)], flat=True))


class _Indexer:
    """`loc` and `iloc`, for all rows of some columns."""

    def __init__(self, frame: SymbolicFrame, by_label: bool) -> None:
        self.frame, self.by_label = frame, by_label

    def _labels(self, key: Any) -> Any:
        if not (isinstance(key, tuple) and len(key) == 2 and is_everything(key[0])):
            refuse("a choice of rows")
        labels = pd.Series(self.frame.labels, index=self.frame.labels, dtype=object)
        picked = (labels.loc if self.by_label else labels.iloc)[key[1]]
        return picked.tolist() if isinstance(picked, pd.Series) else picked

    def __getitem__(self, key: Any) -> Any:
        return self.frame[self._labels(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        """A column that exists keeps its dtype or not, according to the values."""
        new = self.by_label and isinstance(key[1], str) and key[1] not in self.frame.labels
        if new and is_everything(key[0]):
            self.frame[key[1]] = value
        elif isinstance(value, SymbolicFrame) or any(
            t.dtype != np.float64 for t in self[key].terms
        ):
            refuse("loc or iloc to overwrite a column")
        else:
            self.frame[self._labels(key)] = value.astype(np.float64)


def concat(parts: Iterable[Labelled], axis: int | str = 0) -> SymbolicFrame:
    if axis not in _ACROSS:
        refuse("a join of rows")
    pairs = [pair for part in parts for pair in zip(part.labels, part.terms, strict=True)]
    labels = (at if label is None else label for at, (label, _) in enumerate(pairs))
    return SymbolicFrame.of(labels, (term for _, term in pairs))
