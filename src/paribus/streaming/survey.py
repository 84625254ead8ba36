"""One pass over a large table, for the rows that stand for it and for its partitions."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from paribus.core import draws
from paribus.core.arrays import Array
from paribus.data.learning.columns import Column, numeric_columns
from paribus.data.learning.draft import exceptions
from paribus.data.learning.formulas import Formula
from paribus.data.learning.groups import Indicators
from paribus.data.learning.patterns import Codes, Pattern, Values
from paribus.data.rows import PandasRows
from paribus.data.schema import Schema
from paribus.data.totals import Totals, without
from paribus.files.tables import joined

_LEVELS = 1_001
"""One more than a column of text may have and still be a category."""
_OBJECTIONS = 64
"""Rows kept against one pattern. So few don't move a percentile of the sample."""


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


def surveyed(pieces: Iterable[pd.DataFrame]) -> "ReferenceSample":
    survey = ReferenceSample()
    for piece in pieces:
        survey.add(piece)
    return survey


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

    def add_exceptions(self, schema: Schema, pieces: Iterable[pd.DataFrame]) -> bool:
        """A second pass, for rows against what this schema has learnt from the sample.

        If there are new ones, it must be learnt again, and is then that of the whole table.
        """
        guesses = [p for p in schema._learnt.doubted if isinstance(p, Formula) and p.fits]
        if self.count == len(self.rows) or not (patterns := [*schema._learnt.adopted, *guesses]):
            return False
        kept, first = pd.DataFrame(), 0
        positions = np.empty(0, np.int64)
        for piece in pieces:
            rows = joined([kept, piece]) if len(kept) else piece
            positions = np.append(positions, first + np.arange(len(piece)))
            columns = {str(each.name): each for each in numeric_columns(PandasRows(rows))}
            chosen = np.zeros(len(rows), bool)
            for pattern in patterns:
                if all(str(name) in columns for name in pattern.columns):
                    for strength in _objections(pattern, schema, columns):
                        at = np.flatnonzero(strength > 0)
                        chosen[at[np.argsort(-1.0 * strength[at], kind="stable")[:_OBJECTIONS]]] = (
                            True
                        )
            kept, positions, first = rows[chosen], positions[chosen], first + len(piece)
        if not (new := ~np.isin(positions, self.positions)).any():
            return False
        positions = np.append(self.positions, positions[new])
        order = np.argsort(positions)
        self.rows, self.positions = joined([self.rows, kept[new]]).iloc[order], positions[order]
        return True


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


def without_rows(
    pieces: Iterable[pd.DataFrame], positions: Collection[int]
) -> Iterator[pd.DataFrame]:
    first = 0
    for piece in pieces:
        own = [at - first for at in positions if first <= at < first + len(piece)]
        if len(own) < len(piece):
            yield without(PandasRows(piece), np.array(own)).data if own else piece
        first += len(piece)


def _objections(pattern: Pattern, schema: Schema, columns: Mapping[str, Column]) -> list[Array]:
    """For each way in which a pattern can be wrong, how strongly each row says so, if above 0."""
    numbers = {name: each.values for name, each in columns.items()}
    own = [numbers[str(name)] for name in pattern.columns]
    if isinstance(pattern, Codes | Values):
        feature, column = schema[pattern.column], columns[str(pattern.column)]
        known = [column.stored(each) for each in (*feature.special, *feature.values)]
        amounts = np.where(np.isin(own[0], known), np.nan, own[0])
        if isinstance(pattern, Values):
            return [np.isfinite(amounts)]
        return [feature.low - amounts, amounts - feature.high]
    broken = np.isin(np.arange(len(own[0])), exceptions(pattern, columns, numbers))
    if isinstance(pattern, Indicators) and not pattern.has_other:
        return [broken, np.sum(own, axis=0) == 0]
    return [broken]
