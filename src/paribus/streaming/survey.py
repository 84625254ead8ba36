"""One pass over a large table, for the rows that stand for it and for its partitions."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from paribus.core import draws
from paribus.core.arrays import Array
from paribus.data.rows import PandasRows
from paribus.files.tables import joined
from paribus.study.totals import Totals

_LEVELS = 1_001
"""One more than a column of text may have and still be a category."""


def reference_rows(width: int) -> int:
    """A table of up to this many rows is its own reference."""
    return max(1_000, min(100_000, 4_000_000 // width))


def partitions(pieces: Iterable[pd.DataFrame], size: int) -> Iterator[pd.DataFrame]:
    held: list[pd.DataFrame] = []
    for piece in pieces:
        held.append(piece)
        if (count := sum(map(len, held))) >= size:
            whole, full = joined(held), count - count % size
            yield from (whole.iloc[start : start + size] for start in range(0, full, size))
            held = [whole.iloc[full:]] if full < count else []
    if held:
        yield joined(held)


class ReferenceSample:
    """A random sample, and the first row with each extreme, level, fraction and missing value.

    So the schema of `rows` has the whole table's kinds, bounds and levels. What is kept depends
    on the table alone, and not on how it was cut.
    """

    def __init__(self) -> None:
        self.rows, self.positions, self.count = pd.DataFrame(), np.empty(0, np.int64), 0
        self.totals = Totals()

    def add(self, piece: pd.DataFrame) -> None:
        rows = joined([self.rows, piece]) if self.count else piece
        positions = np.append(self.positions, self.count + np.arange(len(piece)))
        most, luck = reference_rows(rows.shape[1]), draws.uniform(0, positions)
        kept = np.ones(len(rows), bool)
        if len(rows) > most:
            kept = luck <= np.partition(luck, most - 1)[most - 1]
            for _, column in rows.items():
                kept[_notable_rows(column)] = True
        self.rows, self.positions = rows[kept], positions[kept]
        self.count += len(piece)
        self.totals.add(PandasRows(piece))


def _notable_rows(column: pd.Series) -> Array:
    missing = column.isna().to_numpy()
    if column.dtype.kind not in "iuf":
        return np.append(np.flatnonzero(~column.duplicated())[:_LEVELS], missing.argmax())
    values = column.to_numpy(np.float64, na_value=np.nan)
    low, high = (
        np.where(missing, np.inf, values).argmin(),
        np.where(missing, -np.inf, values).argmax(),
    )
    return np.array([low, high, missing.argmax(), (values > np.floor(values)).argmax()])
