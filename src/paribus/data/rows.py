"""The user's rows in their own container: take some, or change a column, and keep the types."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from paribus.core import limits
from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, listing
from paribus.data.columns import from_days
from paribus.data.kinds import TABULAR, InputKind, TimeSeries, kind_of
from paribus.data.sequences import Sequences

FOR_TEXTS = (
    "probe, check and audit take texts as strings, with edits for features, such as "
    'paribus.Swap("gender", ["he", "she"]), Insert or Delete: see "Text" in the manual.'
)


class Rows(ABC):
    """Rows that are never changed in place. `native` is what the model receives."""

    names: tuple[Name, ...]
    named = True
    kind: InputKind = TABULAR
    labels: pd.Index | None = None
    notes: tuple[str, ...] = ()
    """What their reader has warned of, which every result about these rows repeats."""
    is_clean = False
    """Whether they are known to hold no line of totals."""

    def __init__(self, data: TableLike) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)

    @property
    def native(self) -> TableLike:
        return self.data

    @property
    def unrelated(self) -> "Rows":
        """The model's own columns, of which any can be changed alone."""
        return self

    @property
    def shown(self) -> TableLike:
        """What the user gets: `native`, and the columns that its own are derived from."""
        return self.native

    @property
    def ids(self) -> pd.Index:
        return pd.RangeIndex(len(self)) if self.labels is None else self.labels

    @abstractmethod
    def column(self, position: int) -> pd.Series: ...

    def untouched(self, position: int) -> Array:
        """The rows that stay the same for the model, whatever this column holds."""
        return np.zeros(len(self), dtype=bool)

    @abstractmethod
    def take(self, positions: Array) -> "Rows": ...

    @abstractmethod
    def select(self, columns: Sequence[int]) -> "Rows": ...

    @abstractmethod
    def replace(self, columns: Mapping[int, Array]) -> "Rows":
        """New values for some columns: floats for numbers, objects for levels.

        A column keeps its dtype, which is widened only if it can't hold the new values.
        """

    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.names).encode())
        for position in range(len(self.names)):
            column = self.column(position)
            if column.dtype == object:
                column = column.astype(str)
            digest.update(pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes())
        return digest.hexdigest()


class ArrayRows(Rows):
    """An array, or a tensor kept as an array. With more axes than two: images or sequences."""

    named = False

    def __init__(
        self, data: Array, wrap: Callable[[Array], Any] | None = None, kind: InputKind | None = None
    ) -> None:
        super().__init__(data)
        self.wrap = wrap
        self.kind = kind or kind_of(data)
        self.names = self.kind.feature_names(data.shape[1:])

    @property
    def native(self) -> TableLike:
        # A copy, since some models scale their input in place.
        return self.wrap(self.data) if self.wrap else self.data.copy()

    def column(self, position: int) -> pd.Series:
        values = self.kind.values_of(self.data, position)
        if values.dtype == np.float16:
            return pd.Series(values, dtype=np.float16)
        return pd.Series(values, copy=False).infer_objects()

    def take(self, positions: Array) -> "ArrayRows":
        return ArrayRows(self.data.take(positions, axis=0), self.wrap, self.kind)

    def select(self, columns: Sequence[int]) -> "ArrayRows":
        return ArrayRows(self.data[:, list(columns)], self.wrap)

    def replace(self, columns: Mapping[int, Array]) -> "ArrayRows":
        dtype = self.data.dtype
        if dtype.kind in "iufb" and any(map(_has_text, columns.values())):
            dtype = np.dtype(object)
        else:
            dtype = reduce(_widened, columns.values(), dtype)
        data = self.data.astype(dtype)
        for position, values in columns.items():
            is_time = dtype.kind in "mM" and values.dtype.kind == "f"
            data[:, position] = from_days(values, dtype.kind == "M") if is_time else values
        return ArrayRows(data, self.wrap)

    def holding(self, values: Array) -> "ArrayRows":
        """Rows of this shape and dtype. Whole-numbered pixels are rounded, and saturate."""
        if self.data.dtype.kind in "iu":
            ends = np.iinfo(self.data.dtype)
            values = np.clip(np.rint(values), ends.min, ends.max)
        shaped = values.reshape(len(values), *self.data.shape[1:])
        return ArrayRows(shaped.astype(self.data.dtype), self.wrap, self.kind)

    def digest(self) -> str:
        if self.data.dtype == object:
            return super().digest()
        digest = hashlib.sha256(repr((self.data.shape, self.data.dtype.str)).encode())
        digest.update(np.ascontiguousarray(self.data).view(np.uint8).data)
        return digest.hexdigest()


class SparseRows(Rows):
    """A SciPy matrix. It stays one, since to XGBoost an absent entry is missing and not zero."""

    named = False

    def __init__(self, data: TableLike, layout: str | None = None) -> None:
        super().__init__(data.tocsr(copy=layout is None))
        self.layout, self.names = layout or data.format, tuple(range(data.shape[1]))
        self.data.sum_duplicates()

    def __len__(self) -> int:
        return int(self.data.shape[0])

    @property
    def native(self) -> TableLike:
        return self.data.asformat(self.layout, copy=True)

    @cached_property
    def _dense(self) -> Array:
        return np.asarray(self.data.toarray(order="F"))

    def column(self, position: int) -> pd.Series:
        return pd.Series(self._dense[:, position], copy=False)

    def take(self, positions: Array) -> "SparseRows":
        return SparseRows(self.data[positions], self.layout)

    def select(self, columns: Sequence[int]) -> "SparseRows":
        return SparseRows(self.data[:, list(columns)], self.layout)

    def replace(self, columns: Mapping[int, Array]) -> "SparseRows":
        """A cell that becomes zero is left out. A zero that was stored stays so."""
        old, places = self.data.tocoo(), np.array(list(columns), dtype=self.data.indices.dtype)
        values = np.column_stack(list(columns.values())).astype(np.float64)
        dtype = _widened(old.dtype, values)
        kept = ~np.isin(old.col, places)
        order = np.argsort(places)
        at = order[np.searchsorted(places, old.col[~kept], sorter=order)]
        kept[~kept] = (old.data[~kept] == 0) & (values[old.row[~kept], at] == 0)
        row, at = np.nonzero(values)
        entries = np.append(old.data[kept], values[row, at]).astype(dtype)
        cells = (
            np.append(old.row[kept], row.astype(places.dtype)),
            np.append(old.col[kept], places[at]),
        )
        return SparseRows(type(self.data)((entries, cells), shape=old.shape), self.layout)


class PandasRows(Rows):
    def __init__(self, data: pd.DataFrame) -> None:
        super().__init__(data)
        self.names = tuple(data.columns.tolist())

    @property
    def native(self) -> TableLike:
        # Copy-on-write is no protection: scikit-learn makes a frame's memory writable again.
        return self.data.copy(deep=True)

    @property
    def ids(self) -> pd.Index:
        return self.data.index.to_flat_index()

    def column(self, position: int) -> pd.Series:
        column = self.data.iloc[:, position]
        return column.infer_objects() if column.dtype == object else column

    def take(self, positions: Array) -> "PandasRows":
        # Repeated index labels would break models that align columns on the index.
        return PandasRows(self.data.take(positions).reset_index(drop=True))

    def select(self, columns: Sequence[int]) -> "PandasRows":
        return PandasRows(self.data.iloc[:, list(columns)])

    def replace(self, columns: Mapping[int, Array]) -> "PandasRows":
        data = self.data.copy(deep=False)
        dtypes = data.dtypes
        for position, values in columns.items():
            data.isetitem(position, _as_pandas(values, dtypes.iloc[position], data.index))
        return PandasRows(data)


class FrameRows(Rows):
    """A Polars frame, or any other that narwhals knows."""

    def __init__(self, data: "nw.DataFrame[Any]") -> None:
        super().__init__(data)
        self.names = tuple(data.columns)

    @property
    def native(self) -> TableLike:
        return self.data[np.arange(len(self))].to_native()  # A clone would share its memory.

    def column(self, position: int) -> pd.Series:
        return self.data[:, position].to_pandas().infer_objects()

    def take(self, positions: Array) -> "FrameRows":
        return FrameRows(self.data[positions])

    def select(self, columns: Sequence[int]) -> "FrameRows":
        return FrameRows(self.data[:, list(columns)])

    def replace(self, columns: Mapping[int, Array]) -> "FrameRows":
        changed = [self._series(position, values) for position, values in columns.items()]
        return FrameRows(self.data.with_columns(changed))

    def _series(self, position: int, values: Array) -> "nw.Series[Any]":
        name, backend = str(self.names[position]), self.data.implementation
        dtype = self.data.schema[name]
        if (dtype.is_numeric() or dtype == nw.Unknown) and _has_text(values):
            dtype = nw.String()
        elif dtype.is_integer() or (dtype == nw.Boolean and values.dtype != object):
            own = np.dtype(str(dtype).lower().replace("128", "64").replace("boolean", "bool"))
            if (wide := _widened(own, values[pd.notna(values)])) != own:
                dtype = nw.Float64() if wide.kind == "f" else nw.Int64()
        elif dtype == nw.Decimal and values.dtype != object:  # It would round to its own scale.
            dtype = nw.Float64()
        if values.dtype == object:
            levels = [None if pd.isna(level) else level for level in values]
            return nw.new_series(name, levels, dtype, backend=backend)
        if dtype.is_temporal():
            times = from_days(values, dtype != nw.Duration, getattr(dtype, "time_zone", None))
            made: nw.Series[Any] = nw.from_arrow(times.to_frame(name), backend=backend)[name]
            return made.cast(dtype)
        return nw.new_series(name, values, backend=backend).fill_nan(None).cast(dtype)


def _has_text(values: Array) -> bool:
    """A column of nothing but missing values has a numeric dtype, although its levels are words."""
    return values.dtype == object and any(isinstance(each, str) for each in pd.unique(values))


def _widened(dtype: np.dtype[Any], values: Array) -> np.dtype[Any]:
    """For whole numbers and truth values: this dtype if it holds the values, else one that does."""
    if dtype.kind not in "iub" or not values.size:
        return dtype
    if values.dtype == object:
        values = np.where(pd.isna(values), np.nan, values).astype(np.float64)
    if values.dtype.kind != "f" or (values == np.floor(values)).all():
        low, high = values.min().item(), values.max().item()
        for each in (dtype, np.dtype(np.int64)):
            least, most = (0, 1) if each.kind == "b" else (np.iinfo(each).min, np.iinfo(each).max)
            if least <= low and high <= most:
                return each
    return np.dtype(np.float64)


def _as_pandas(values: Array, dtype: Any, index: pd.Index) -> pd.Series:
    if dtype.kind in "mM" and values.dtype.kind == "f":
        zone = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)
        return from_days(values, dtype.kind == "M", zone).set_axis(index).astype(dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        new = pd.Index(pd.unique(values)).dropna().difference(dtype.categories, sort=False)
        if len(new):
            dtype = pd.CategoricalDtype(dtype.categories.append(new), dtype.ordered)
    elif dtype.kind in "iufb" and _has_text(values):
        dtype = np.dtype(object)
    elif isinstance(dtype, np.dtype):
        dtype = _widened(dtype, values)
    elif dtype.kind in "iub":  # Pandas' own dtypes hold missing values too.
        own = np.dtype(getattr(dtype, "numpy_dtype", None) or dtype.subtype)
        if (wide := _widened(own, values[pd.notna(values)])) != own:
            dtype = wide if wide.kind == "f" else pd.Int64Dtype()
    return pd.Series(values, index=index, dtype=values.dtype, copy=False).astype(dtype)


class _AsTensor:
    def __init__(self, like: TableLike) -> None:
        self.empty = like.new_empty(0)

    def __call__(self, data: Array) -> Any:
        return self.empty.new_tensor(data)


def as_rows(data: TableLike, what: str = "X") -> Rows:
    """Wrap a frame, an array or a tensor, and refuse what is not a table of rows."""
    if isinstance(data, Rows):
        return data
    rows = _wrap(data, what)
    if not len(rows) or not rows.names:
        raise InputError(f"{what} is empty. Give a table with at least one row and one column.")
    if len(set(rows.names)) < len(rows.names):
        twice = pd.Index(rows.names)[pd.Index(rows.names).duplicated()].unique()
        raise InputError(f"{what} has more than one column named {listing(twice)}. Keep just one.")
    remedy = "Pass fewer rows at a time, or stream a file with --save FOLDER on the command line."
    cells = math.prod(rows.data.shape)
    limits.within(f"Cells in {what}", cells, limits.CELLS, remedy)
    return rows


def _wrap(data: TableLike, what: str) -> Rows:
    if isinstance(data, pd.DataFrame):
        return PandasRows(data)
    if isinstance(data, Sequences):
        plain = _wrap(data.data, what)
        assert isinstance(plain, ArrayRows)
        return ArrayRows(plain.data, plain.wrap, TimeSeries(data.channels or ()))
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return FrameRows(frame)
    if hasattr(data, "tocsr") and data.ndim == 2:
        return SparseRows(data)
    wrap = None
    if hasattr(data, "new_tensor"):
        wrap, data = _AsTensor(data), data.detach().cpu()
        data = (data.float() if "bfloat" in str(data.dtype) else data).numpy()
    remedy = "Give a pandas or Polars frame, or an array whose first axis is rows"
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"The rows of {what} differ in length. {remedy}.") from error
    if array.ndim < 2 and array.size and all(isinstance(each, str) for each in array.flat[:100]):
        raise InputError(f"{what} holds texts. {FOR_TEXTS}")
    if array.ndim < 2:
        raise InputError(
            f"{what} is a {type(data).__name__}, not a table. {remedy} (one row is X[[0]], "
            "or X.iloc[[0]])."
        )
    return ArrayRows(array.astype(object) if array.dtype.kind in "US" else array, wrap)
