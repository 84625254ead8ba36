"""The numeric columns of a table, and a few of its rows from which relations are proposed."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from paribus.core import draws
from paribus.core.arrays import Array, Name, dense
from paribus.data.expression import PRECISIONS
from paribus.data.inference import LARGEST_WHOLE
from paribus.data.rounding import decimals_of, dtype_of
from paribus.data.rows import Rows

_FEWEST_ROWS, _MOST_ROWS = 128, 512
_ROWS_PER_COLUMN = 4
WIDE = 256
"""With more columns, a sample stays this long, since the work grows with the square of both."""
_ROWS_OF_A_SPARSE_COLUMN = 24
COMPUTED = 2
"""The `fineness` of a column with over four decimals."""
_POOL = 20_000
"""Rows among which those of sparse columns are looked for."""


@dataclass(frozen=True)
class Column:
    """`values` are float64, with NaN for what is missing. `place` is its position in the table."""

    name: Name
    place: int
    values: Array
    dtype: str
    ids: pd.Index

    def stored(self, number: float) -> float:
        """As this column's dtype holds it."""
        return float(PRECISIONS.get(self.dtype, np.float64)(number))

    def written(self, numbers: Iterable[float]) -> tuple[float, ...]:
        """As a person would type them: 36 for 36.0, and 0.1 for float32's nearest to that."""
        precision = PRECISIONS.get(self.dtype, np.float64)
        shortest = (float(str(precision(each))) for each in numbers)
        return tuple(int(each) if each.is_integer() else each for each in shortest)


def numeric_columns(rows: Rows, taken: Rows | None = None) -> list[Column]:
    """Truth values count, as 0 and 1. `taken` has some of the columns as the model reads them."""
    found, own = [], {name: at for at, name in enumerate(taken.names if taken else ())}
    ids = rows.ids
    for at, name in enumerate(rows.kind.columns(rows.names)):
        column = taken.column(own[name]) if taken and name in own else rows.column(at)
        if column.dtype.kind in "iufb":
            values = dense(column)
            # Whole numbers that a float can't hold, such as hashes, are fixed.
            if column.dtype.kind not in "iu" or not np.fmax.reduce(np.abs(values)) >= LARGEST_WHOLE:
                found.append(Column(name, at, values, dtype_of(column), ids))
    return found


class ColumnSample:
    """Some rows of the columns that vary. Each array has one entry, or column, for each of them."""

    def __init__(self, columns: Collection[Column]) -> None:
        rows = _chosen_rows(columns)
        values = np.array([each.values[rows] for each in columns]).T
        ascending = np.sort(np.where(np.isfinite(values), values, np.nan), axis=0)
        distinct = (ascending[1:] > ascending[:-1]).sum(axis=0) + 1
        varies = distinct > 1
        self.columns = [each for each, kept in zip(columns, varies, strict=True) if kept]
        self.rows, self.values, self.distinct = rows, values[:, varies], distinct[varies]
        ascending = ascending[:, varies]
        count, each = np.isfinite(ascending).sum(axis=0), np.arange(len(self.columns))
        self.low, self.high = ascending[0], ascending[count - 1, each]
        self.median = ascending[count // 2, each]
        self.decimals = decimals_of(self.values) if self.columns else np.zeros(0)
        self.unit = 10.0**-self.decimals
        # Whole numbers come before rounded ones, and those before what looks computed.
        self.rank = np.argsort(np.lexsort((each, self.fineness)))

    @cached_property
    def fineness(self) -> Array:
        """0 for whole numbers, 1 for those with a few decimals, and 2 for all others."""
        return np.digitize(self.decimals, [1, 5])


def _chosen_rows(columns: Collection[Column]) -> Array:
    """Random rows, and some more in which a column that is mostly zero or missing is neither."""
    count = len(next(iter(columns)).values)
    size = int(np.clip(_ROWS_PER_COLUMN * len(columns), _FEWEST_ROWS, _MOST_ROWS))
    if len(columns) > WIDE:
        return draws.sample(count, WIDE, 0)
    rows = draws.sample(count, size, 0)
    for each in columns:
        lacking = _ROWS_OF_A_SPARSE_COLUMN - (np.abs(each.values[rows]) > 0).sum()
        if lacking > 0 and len(rows) < min(count, _MOST_ROWS):
            rows = np.union1d(rows, np.flatnonzero(np.abs(each.values[:_POOL]) > 0)[-lacking:])
    return rows
