"""Which lines of `given` belong to which rows of X."""

from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.core.errors import InputError, listing
from paribus.data.spelling import key
from paribus.questions.reasons.refusals import Refusals
from paribus.report.text import counted

_MOST_BLANK_IDS = 0.1
"""More than this share is no slip. It may be a sheet with each id on its first line only."""
_MOST_DIGITS = 40
"""A longer number is left as text: "1e999999" would take all memory to write out."""


@dataclass(frozen=True)
class GivenTable:
    """What was given, as a table. Without `ids`, its lines are in the order of the rows."""

    cells: pd.DataFrame
    ids: pd.Index | None = None

    def heading(self, name: object) -> object | None:
        """The column of this name, however it is typed."""
        alike = [each for each in self.cells if key(each) == key(name)]
        if len(alike) > 1 and alike.count(name) != 1:
            raise InputError(f"given has more than one column named {name!r}. Keep just one.")
        return name if name in alike else next(iter(alike), None)


def spelling(cell: object) -> str:
    """An id or a code without what saving does to it: 7, "7.0" and "007" are spelt alike."""
    text = str(cell).strip()
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    is_whole = number.is_finite() and number == number.to_integral_value()
    return str(int(number)) if is_whole and number.adjusted() < _MOST_DIGITS else text


def is_blank(cell: Any) -> bool:
    return bool(np.ndim(cell) == 0 and pd.isna(cell)) or not str(cell).strip()


def rows_named(labels: pd.Index, ids: pd.Index) -> Array:
    """For each label, the position of that id, or -1. The ids do not repeat."""
    written = pd.Index(list(map(str, ids)))
    rows = written.get_indexer(list(map(str, labels))) if written.is_unique else None
    if rows is not None and (rows >= 0).all():
        return np.asarray(rows)
    spelt = pd.Index(list(map(spelling, ids)))
    if spelt.is_unique:
        return np.asarray(spelt.get_indexer(list(map(spelling, labels))))
    if rows is None:
        raise InputError("Some ids of X are written alike. Give each row an id of its own.")
    return np.asarray(rows)


def lines_for_rows(given: GivenTable, refusals: Refusals) -> Array:
    """For each row of X, its line in a table with one for each row, or -1.

    Every refused row has a line.
    """
    ids, labels = refusals.whole.ids, given.ids
    if labels is not None and labels.equals(ids):
        return np.arange(len(ids))
    if labels is None or (not refusals.whole.streamed_rows and _only_counts_lines(labels, ids)):
        return lines_in_order(len(given.cells), refusals)
    named = np.flatnonzero(~np.array(list(map(is_blank, labels)), dtype=bool))
    if not (labels[named].is_unique and ids.is_unique):
        raise InputError("given is matched with X by its index, and ids repeat. Reset both.")
    _require_same_start(labels[named], ids, refusals)
    rows, lines = rows_named(labels[named], ids), np.full(len(ids), -1)
    lines[rows[rows >= 0]] = named[rows >= 0]
    if len(lacking := ids[refusals.rows[lines[refusals.rows] < 0]]):
        raise InputError(f"given has no line for the refused {listing(lacking, 5)}. Add them.")
    return lines


def _only_counts_lines(labels: pd.Index, ids: pd.Index) -> bool:
    """pandas numbers the lines of any table. Those numbers are ids only if X has just the same."""
    is_default = labels.equals(pd.RangeIndex(len(labels)))
    return is_default and not (len(labels) == len(ids) and labels.isin(ids).all())


def lines_in_order(count: int, refusals: Refusals) -> Array:
    if streamed := refusals.whole.streamed_rows:
        if count != streamed:
            raise InputError(
                f"given has {count:,} lines and no ids. For a streamed table, give it the ids, or "
                f"a line for each of the {streamed:,} rows."
            )
        return refusals.whole.table.positions.copy()
    total, refused = len(refusals.whole.ids), refusals.rows
    if count == total:
        return np.arange(total)
    if count != len(refused):
        raise InputError(
            f"given has {count:,} lines. Give one for each of the {total:,} rows of X, or for each "
            f"of the {len(refused):,} that are refused."
        )
    lines = np.full(total, -1)
    lines[refused] = np.arange(count)
    return lines


def rows_for_lines(given: GivenTable, refusals: Refusals) -> Array:
    """For each line of a table with one for each reason, its row of X, or -1."""
    by, ids = "id", refusals.whole.ids
    if given.heading("id") is None or not ids.is_unique:
        by, ids = "row", pd.Index(refusals.whole.table.positions)
    if given.heading(by) is None:
        raise InputError("given names rows by id, and those of X repeat. Give it a column 'row'.")
    labels = pd.Index(given.cells[given.heading(by)])
    blank = np.array(list(map(is_blank, labels)), dtype=bool)
    if blank.sum() > max(1, _MOST_BLANK_IDS * len(blank)):
        raise InputError(f"{blank.sum():,} lines of given have no {by}. Write it on every line.")
    if blank.any():
        refusals.notes.append(
            f"Left out of given, for lack of the {by}: {counted(blank.sum(), 'line')}."
        )
    _require_same_start(labels[~blank], ids, refusals)
    rows = np.where(blank, -1, rows_named(labels, ids))
    lacking = ids[np.setdiff1d(refusals.rows, rows)]
    if 2 * len(lacking) > len(refusals.rows):
        raise InputError(
            f"given has no line for {len(lacking):,} of the {len(refusals.rows):,} refused rows, "
            f"such as {listing(lacking, 3)}. Its own are {listing(labels.unique(), 3)}. Give both "
            f"the same {by}s, or pass only the rows that given is about."
        )
    return rows


def _require_same_start(labels: pd.Index, ids: pd.Index, refusals: Refusals) -> None:
    """Ids that count from 1, against ids that count from 0, mostly match: with the wrong rows."""
    numbers = pd.to_numeric(labels, errors="coerce")
    if ids.dtype.kind not in "iu" or numbers.isna().any():
        return
    if refusals.whole.streamed_rows:  # The other lines are about other partitions.
        numbers = numbers[numbers.isin(np.concatenate([ids - 1, ids, ids + 1]))]
    given, expected = set(numbers), [set(ids), set(ids[refusals.rows])]
    for shift, word in ((1, "higher"), (-1, "lower")):
        if given not in expected and {each - shift for each in given} in expected:
            raise InputError(
                f"Each id in given is 1 {word} than that of its row in X. Give both the same ids."
            )
