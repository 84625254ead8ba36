"""Noticing a line of totals among the rows.

A row is suspected if its numbers are the sums or means of other rows more closely than chance
allows, or if it has a label such as "Total" that is no ordinary level of its column.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.data.rows import PandasRows, Rows

_TOP, _BOTTOM, _COLUMNS, _NAMED = 10_000, 4, 24, 5
_TOTAL = r"(\w.* )?(sub-?)?totals?( .*)?|sum|summe|gesamt"
_LABEL = re.compile(rf"\W*(({_TOTAL})|mean|average|avg|median|all|overall)\W*", re.IGNORECASE)
_PLAIN = re.compile(r"\W*((grand |sub-? ?)?totals?|sum)\W*", re.IGNORECASE)


@dataclass(frozen=True)
class _Moments:
    """The count, sum and sum of squares of each column's numbers, along the first axis."""

    sums: Array

    @staticmethod
    def terms(values: Array) -> Array:
        present = np.isfinite(values)
        values = np.where(present, values, 0)
        return np.stack([present, values, values**2])

    def evidence(self, row: Array, labelled: bool = False) -> Array:
        """The chance that a row is as near as this to the sums or means; 1 where it is not near.

        Beside a label, half of the columns are enough, as a spreadsheet may leave some out.
        """
        count, total, squares = self.sums
        mean, unit = total / count, _last_place(row)
        deviation = np.sqrt(np.maximum(squares / count - mean**2, 0))
        counted = np.isfinite(row) & (count > 1) & (squares > 0)
        chance, near = np.ones(total.shape), np.zeros(total.shape, bool)
        # Totals are often taken before the rows are rounded.
        for target, places in ((mean, 0.6), (total, 0.6 + (unit < 1) * np.sqrt(count))):
            slack = places * unit + 1e-6 * np.abs(target)
            fits = counted & (np.abs(row - target) <= slack)
            odds = 2 * slack / np.maximum(deviation, np.abs(target - mean))
            chance, near = np.where(fits, np.fmin(chance, odds), chance), near | fits
        share = near.sum(-1) / counted.sum(-1)
        return np.where(share >= (0.5 if labelled else 0.75), chance.prod(-1), 1)


def _last_place(values: Array) -> Array:
    """The unit of the last decimal that each number was written with."""
    unit = np.full(values.shape, 1e-9)
    for places in range(8, -1, -1):
        unit[np.abs(np.round(values, places) - values) <= 1e-13 * np.abs(values)] = 10.0**-places
    return unit


class Totals:
    """Takes a table in pieces. Keeps its sums, its top, its bottom and its largest numbers."""

    def __init__(self) -> None:
        self.count, self.numeric, self.sums = 0, list[int](), np.zeros((3, 0))
        self.kept, self.values = pd.DataFrame(), np.zeros((0, 0))

    def add(self, rows: Rows) -> None:
        columns = [rows.column(at) for at in range(min(len(rows.names), 10 * _COLUMNS))]
        if not self.count:
            kinds = [column.dtype.kind for column in columns]
            self.numeric = [at for at, kind in enumerate(kinds) if kind in "iuf"][:_COLUMNS]
            self.sums = np.zeros((3, len(self.numeric)))
        places = [
            np.arange(len(rows))[: max(0, _TOP - self.count)],
            np.arange(len(rows))[-_BOTTOM:],
        ]
        with np.errstate(all="ignore"):
            for own, at in enumerate(self.numeric):
                values = _numbers(columns[at])
                present = np.isfinite(values)
                values = np.where(present, values, 0)
                self.sums[:, own] += present.sum(), values.sum(), np.square(values).sum()
                places.append(np.abs(values).argmax(0, keepdims=True))
        chosen = np.unique(np.concatenate(places))
        cells = {at: column.iloc[chosen].array for at, column in enumerate(columns)}
        kept = pd.DataFrame(cells | {-1: rows.ids[chosen].array}, index=self.count + chosen)
        self.kept = pd.concat([self.kept, kept]) if self.count else kept
        self.count += len(rows)

    def notes(self, what: str = "X") -> list[str]:
        if self.count < 4:
            return []
        labels = self._labels()
        self.values = np.zeros((len(self.kept), len(self.numeric)))
        for own, at in enumerate(self.numeric):
            self.values[:, own] = _numbers(self.kept[at])
        with np.errstate(all="ignore"):
            found = {*self._by_label(labels), *self._of_all(labels), *self._of_groups(labels)}
        if not found:
            return []
        named = [self._named(row, labels) for row in sorted(found)]
        rows = ", ".join(named[:_NAMED]) + " and others" * (len(named) > _NAMED)
        return [
            f"{what} seems to hold totals or means of its other rows, in {rows} (counting from 0). "
            "Such a row is treated as a case, and distorts the bounds and spans. If it is none, "
            "remove it from the table."
        ]

    def _named(self, row: int, labels: dict[int, str]) -> str:
        label = labels.get(row, self.kept[-1][row])
        return f"row {row}" + f" ({label!r})" * isinstance(label, str)

    def _labels(self) -> dict[int, str]:
        """The rows with a word for totals in a column where few rows have one."""
        found: dict[int, str] = {}
        for _, column in self.kept.items():
            if column.dtype.kind in "OU":
                codes, seen = _distinct(column)
                words = [at for at, cell in enumerate(seen) if _LABEL.fullmatch(cell)]
                marked = np.flatnonzero(np.isin(codes, words))
                if len(marked) <= max(2, len(column) / 3):
                    found |= {int(column.index[at]): seen[codes[at]] for at in marked}
        return found

    def _by_label(self, labels: dict[int, str]) -> Iterator[int]:
        """A word that stands once, at an end of the table. "Average" may be a rare level."""
        counts = pd.Series(list(labels.values()), dtype=object).value_counts()
        for row, label in labels.items():
            plain, is_last = _PLAIN.fullmatch(label), row == self.count - 1
            at_an_end = row == 0 or row >= self.count - _BOTTOM
            once = counts[label] == 1 and ((plain and at_an_end) or (is_last and self.count > 50))
            if once or (plain and re.search("sub|grand", label, re.IGNORECASE)):
                yield row

    def _of_all(self, labels: dict[int, str]) -> Iterator[int]:
        """Rows that sum up all others, or all that are above the table's last few."""
        rows, last = self.kept.index, len(self.kept)
        largest = np.abs(np.nan_to_num(self.values)).argmax(axis=0)
        groups = [[at] for at in {0, *largest, *rows.get_indexer(list(labels)[:50])}]
        for group in [*groups, *(list(range(last - n, last)) for n in range(1, _BOTTOM + 1))]:
            others = _Moments(self.sums - _Moments.terms(self.values[group]).sum(axis=1))
            for at in group:
                labelled, inside = rows[at] in labels, 0 < at < last - _BOTTOM
                bar = (0.05 if labelled else 1e-4) / (100 if inside else 1)
                if others.evidence(self.values[at], labelled) < bar:
                    yield int(rows[at])

    def _of_groups(self, labels: dict[int, str]) -> Iterator[int]:
        """Subtotals, from the top down: each sums up the rows since the one before."""
        values, start = self.values[:_TOP], 0
        running = np.pad(_Moments.terms(values).cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
        labelled = np.isin(np.arange(len(values)), list(labels))
        for _ in range(4 * _NAMED):
            sums = running[:, start:-1] - running[:, [start]]
            rough = np.abs(values[start:] - sums[1]) <= 1 + 0.01 * np.abs(sums[1])
            rough &= np.abs(sums[1]) > np.sqrt(sums[2])  # More than any one of its terms.
            likely = (rough.sum(axis=1) > 1) | labelled[start:]
            for at in np.flatnonzero(likely)[:20]:
                bar = 1e-3 if labelled[start + at] else 1e-7
                if _Moments(sums[:, at]).evidence(values[start + at], labelled[start + at]) < bar:
                    yield int(start + at)
                    break
            else:
                return
            start += at + 1


def _numbers(column: pd.Series) -> Array:
    numbers = column if column.dtype.kind in "iuf" else pd.to_numeric(column, errors="coerce")
    return np.asarray(numbers.to_numpy(np.float64, na_value=np.nan))


def _distinct(column: pd.Series) -> tuple[Array, list[str]]:
    """A cell may be a list, which can't be hashed."""
    codes, seen = pd.factorize(column.astype(str) if column.dtype == object else column)
    return codes, [str(cell)[:60] for cell in seen.tolist()]


class Sample(PandasRows):
    """Rows that stand for a streamed table, all of which has been through `totals`."""

    def __init__(self, data: pd.DataFrame, totals: Totals) -> None:
        super().__init__(data)
        self.totals = totals.notes()


def suspected_totals(given: Rows, what: str = "X") -> list[str]:
    """A note for rows that look like sums of the others."""
    if isinstance(given, Sample):
        return given.totals
    if not given.kind.has_columns:
        return []
    totals = Totals()
    totals.add(given)
    return totals.notes(what)
