"""Leaving out a line of totals, which would be taken for a case and stretch every bound.

Only a sure one: its numbers are the sums of the other rows more closely than chance allows. Means
and subtotals also need a label, since a row of means may be a case whose gaps were filled.
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.core.errors import listing, warn
from paribus.data.rows import PandasRows, Rows

_LAST_ROWS, _COLUMNS = 4, 24
"""How many rows at the end may sum up those above them, and how many columns are compared."""
_CHANCE, _CHANCE_IF_LABELLED = 1e-4, 0.05
"""How likely an ordinary row may be to fit as well. Inside the table, where many could, it is
divided by `_INSIDE`."""
_INSIDE = 100
_FEWEST_TERMS = 4
_WORDS = r"(\w.* )?(sub-?)?totals?( .*)?|sum|summe|gesamt|mean|average|avg|all|overall"
_LABEL = re.compile(rf"\W*({_WORDS})\W*", re.IGNORECASE)


@dataclass(frozen=True)
class _Line:
    """A row that may sum up others. `before` has the `_moments` of all the rows above it."""

    position: int
    values: Array
    label: str | None
    before: Array | None = None


def _moments(values: Array) -> Array:
    """For each column: how many numbers, how many but 0, their sum, and their sum of squares."""
    present = np.isfinite(values)
    values = np.where(present, values, 0)
    return np.array([each.sum(axis=0) for each in (present, values != 0, values, values**2)])


def _chance(line: _Line, others: Array, or_means: bool) -> float:
    """That an ordinary row is as near as this one to the sums of some others, or their means.

    Beside a label, half of the columns are enough, as a spreadsheet may leave some out.
    """
    count, nonzero, total, squares = others
    mean, unit = total / count, _last_place(line.values)
    deviation = np.sqrt(np.maximum(squares / count - mean**2, 0))
    # Where one row holds the whole sum, a copy of that row would pass for a total.
    counted = np.isfinite(line.values) & (nonzero > 1)
    if not counted.any() or (line.label is None and count.max() < _FEWEST_TERMS):
        return 1.0
    chance, near = np.ones(total.shape), np.zeros(total.shape, bool)
    # Half a unit for its own rounding, with some room. Totals are often taken before the rows
    # are rounded, and float32 keeps six digits.
    targets = [(total, 0.6 + (unit < 1) * np.sqrt(count))]
    if or_means:
        targets.append((mean, np.array(0.6)))
    for target, places in targets:
        slack = places * unit + 1e-6 * np.abs(target)
        fits = counted & (np.abs(line.values - target) <= slack)
        odds = 2 * slack / np.maximum(deviation, np.abs(target - mean))
        # A row of zeros is the total of centred columns, and yet a case.
        telling = fits & (line.values != 0)
        chance, near = np.where(telling, np.fmin(chance, odds), chance), near | fits
    enough = near.sum() / counted.sum() >= (0.75 if line.label is None else 0.5)
    return float(chance.prod()) if enough else 1.0


def _last_place(values: Array) -> Array:
    """The unit of the last decimal that each number was written with."""
    unit = np.full(values.shape, 1e-9)
    for places in range(8, -1, -1):
        unit[np.abs(np.round(values, places) - values) <= 1e-13 * np.abs(values)] = 10.0**-places
    return unit


class Totals:
    """Takes a table in pieces, and keeps its sums and the few rows that may be totals."""

    def __init__(self) -> None:
        self.count, self.numeric, self.sums = 0, list[int](), np.zeros((4, 0))
        self.lines: dict[int, _Line] = {}

    @classmethod
    def of(cls, rows: Rows) -> "Totals":
        totals = cls()
        if rows.kind.is_table:
            totals.add(rows)
        return totals

    def add(self, rows: Rows) -> None:
        columns = [rows.column(at) for at in range(min(len(rows.names), 10 * _COLUMNS))]
        if not self.count:
            kinds = [column.dtype.kind for column in columns]
            self.numeric = [at for at, kind in enumerate(kinds) if kind in "iuf"][:_COLUMNS]
            self.sums = np.zeros((4, len(self.numeric)))
        if self.numeric:
            texts = [each for each in (*columns, pd.Series(rows.ids)) if each.dtype.kind in "OU"]
            with np.errstate(all="ignore"):
                self._add([_numbers(columns[at]) for at in self.numeric], texts)
        self.count += len(rows)

    def _add(self, numbers: list[Array], texts: list[pd.Series]) -> None:
        def values(rows: slice) -> Array:
            return np.column_stack([each[rows] for each in numbers])

        count = len(numbers[0])
        largest = {int(np.fmax(np.abs(each), -1).argmax()) for each in numbers}
        likely = np.array(sorted({0, *largest, *range(count)[-_LAST_ROWS:]}))
        labels = _labels(texts, likely)
        if largest & labels.keys():  # Reading every label takes long, and only subtotals need it.
            labels = _labels(texts, np.arange(count))
        start = 0
        for at in sorted({*likely.tolist(), *labels}):
            if at in labels:
                self.sums, start = self.sums + _moments(values(slice(start, at))), at
            own, before = values(slice(at, at + 1))[0], self.sums if at in labels else None
            self.lines[self.count + at] = _Line(self.count + at, own, labels.get(at), before)
        rest = [_moments(each[start:]) for each in numbers]
        self.sums = self.sums + np.transpose(rest)

    def found(self) -> dict[int, str | None]:
        """The position of each line of totals, with its label."""
        with np.errstate(all="ignore"):
            sure = self._subtotals()
            sure |= self._of_all(sure)
        return {at: self.lines[at].label for at in sorted(sure)}

    def _subtotals(self) -> set[int]:
        """From the top down: each sums up the rows since the one before."""
        sure, passed = set[int](), np.zeros_like(self.sums)
        for line in self.lines.values():
            if line.before is None:
                continue
            if _chance(line, line.before - passed, False) < _CHANCE_IF_LABELLED / _INSIDE:
                sure.add(line.position)
                passed = line.before + _moments(line.values[None])
        return sure

    def _of_all(self, known: set[int]) -> set[int]:
        """Rows that sum up all others, or all that are above the table's last few."""
        last = [at for at in range(self.count)[-_LAST_ROWS:] if at in self.lines]
        groups = [[at] for at in self.lines] + [last[at:] for at in range(len(last) - 1)]
        sure = set[int]()
        cases = self.sums - sum(_moments(self.lines[at].values[None]) for at in known)
        for group in groups:
            lines = [self.lines[at] for at in group if at not in known]
            others = cases - sum(_moments(line.values[None]) for line in lines)
            found = {each.position for each in lines if self._is_sure(each, others, False)}
            # Beside a line of totals, one of means needs no label.
            found |= {
                each.position for each in lines if found and self._is_sure(each, others, True)
            }
            sure |= found
        return sure

    def _is_sure(self, line: _Line, others: Array, or_means: bool) -> bool:
        is_labelled = line.label is not None
        bar = _CHANCE_IF_LABELLED if is_labelled else _CHANCE
        if 0 < line.position < self.count - _LAST_ROWS:
            bar /= _INSIDE
        return _chance(line, others, or_means or is_labelled) < bar

    def note(self, what: str) -> str:
        found = self.found()
        named = (f"row {at} ({label!r})" if label else f"row {at}" for at, label in found.items())
        is_last = min(found) == self.count - len(found)
        return (
            f"{what} holds totals of its other rows, in {listing(named, 5, str)}, counting from 0. "
            + ("They are left out." if is_last else "They are left out before rows are numbered.")
        )


def _numbers(column: pd.Series) -> Array:
    numbers = column if column.dtype.kind in "iuf" else pd.to_numeric(column, errors="coerce")
    return np.asarray(numbers.to_numpy(np.float64, na_value=np.nan))


def _labels(texts: list[pd.Series], positions: Array) -> dict[int, str]:
    """Those of these rows that hold a word for totals."""
    found: dict[int, str] = {}
    for column in texts:
        # As text, since a cell may be a list, which can't be hashed.
        codes, cells = pd.factorize(column.iloc[positions].astype(str))
        words = [at for at, cell in enumerate(cells) if _LABEL.fullmatch(cell[:60])]
        marked = np.flatnonzero(np.isin(codes, words))
        # Where more rows have one than could be subtotals, it is a level, such as "Average".
        if len(marked) <= max(_LAST_ROWS, len(column) / 3):
            found |= {int(positions[at]): cells[codes[at]][:60] for at in marked}
    return found


def without_totals(rows: Rows, what: str = "X") -> Rows:
    """The other rows, with their ids, and with a note if any were left out."""
    if rows.is_clean:
        return rows
    totals = Totals.of(rows)
    if found := totals.found():
        notes = (*rows.notes, warn(totals.note(what)))
        rows = without(rows, np.array(list(found)))
        rows.notes = notes
    rows.is_clean = True
    return rows


def without(rows: Rows, positions: Array) -> Rows:
    """Nor does a label of these rows stay behind as a category."""
    kept = np.delete(np.arange(len(rows)), positions)
    if not isinstance(rows, PandasRows):
        rest = rows.take(kept)
        rest.labels = rows.ids[kept]
        return rest
    frame = rows.data.iloc[kept].copy(deep=False)
    for at, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            column = frame.iloc[:, at]
            labels = set(rows.data.iloc[positions, at].dropna()) - set(column.unique())
            frame.isetitem(at, column.cat.remove_categories(list(labels)))
    return PandasRows(frame)
