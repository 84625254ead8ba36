"""Texts as rows: each edit is a column, which holds the level that it is at."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import narwhals as nw
import numpy as np
import pandas as pd

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, listing
from paribus.data import edits
from paribus.data.edits import AS_WRITTEN, Edit
from paribus.data.feature import Feature
from paribus.data.kinds import TEXTS
from paribus.data.rows import Rows, as_rows
from paribus.data.schema import Schema

_REMEDY = "Give the texts as a list of strings"


class TextRows(Rows):
    """`beside` is the table that the texts came in, for filters on its other columns."""

    kind = TEXTS
    beside: Rows | None = None

    def __init__(self, texts: Array, chosen: Sequence[Edit], levels: Array | None = None) -> None:
        shape = len(texts), len(chosen)
        super().__init__(np.full(shape, AS_WRITTEN, object) if levels is None else levels)
        self.texts, self.edits = texts, tuple(chosen)
        self.names = tuple(edit.name for edit in chosen)

    @property
    def native(self) -> list[str]:
        texts: list[str] = self.texts.tolist()
        for row, at in zip(*np.nonzero(self.data != AS_WRITTEN), strict=True):
            texts[row] = edits.applied(self.edits[at], texts[row], self.data[row, at])
        return texts

    @cached_property
    def schema(self) -> Schema:
        """A text with a phrase comes after the same without it, so a rule can give a direction."""
        levels = (edits.levels_of(edit, self.texts) for edit in self.edits)
        return Schema(
            Feature(name, "categorical", levels=own, ordered=len(own) == 2)
            for name, own in zip(self.names, levels, strict=True)
        )

    def column(self, position: int) -> pd.Series:
        return pd.Series(self.data[:, position], dtype=object)

    def untouched(self, position: int) -> Array:
        return np.array([not edits.touches(self.edits[position], text) for text in self.texts])

    def marked(self, row: int, position: int, first: str, second: str) -> str:
        return edits.marked(self.edits[position], self.texts[row], first, second)

    def take(self, positions: Array) -> "TextRows":
        return TextRows(self.texts[positions], self.edits, self.data[positions])

    def select(self, columns: Sequence[int]) -> "TextRows":
        return TextRows(self.texts, [self.edits[at] for at in columns], self.data[:, list(columns)])

    def replace(self, columns: Mapping[int, Array]) -> "TextRows":
        levels = self.data.copy()
        for position, values in columns.items():
            levels[:, position] = values
        return TextRows(self.texts, self.edits, levels)

    def digest(self) -> str:
        return hashlib.sha256(ascii(self.native).encode()).hexdigest()


def edits_among(features: object) -> list[Edit]:
    """Each once. Rules may share an edit, but two edits may not share a name."""
    listed = features if isinstance(features, list | tuple) else [features]
    chosen = list(dict.fromkeys(each for each in listed if isinstance(each, Edit)))
    names = [edit.name for edit in chosen]
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Different edits are named {listing(twice)}. Give each its own name.")
    return chosen


def as_texts(
    data: TableLike, chosen: Sequence[Edit], what: str = "X", column: Name | None = None
) -> TextRows:
    """From strings, or from a table. Without a `column`, that must have only one of strings."""
    if isinstance(data, TextRows):
        return data
    table = _as_table(data, what)
    texts = _strings(table.column(_text_column(table, what, column)), what)
    rows = TextRows(texts, chosen)
    rows.beside, rows.labels, rows.notes = table, table.ids, table.notes
    return rows


def _as_table(data: TableLike, what: str) -> Rows:
    series = nw.from_native(data, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return as_rows(series.to_frame().to_native(), what)
    if isinstance(data, Mapping):
        raise InputError(f"{what} is a {type(data).__name__}, as a tokenizer makes. {_REMEDY}.")
    if isinstance(data, Iterable) and len(getattr(data, "shape", ())) < 2 and type(data) is not set:
        items = [data] if isinstance(data, str) else list(data)
        data = pd.DataFrame({"text": pd.Series(items, dtype=object)})
    return as_rows(data, what)


def _text_column(table: Rows, what: str, column: Name | None) -> int:
    if column is not None:
        return table.names.index(column)
    cells = (table.take(np.arange(min(len(table), 100))).column(at) for at in _places(table))
    found = [at for at, own in enumerate(cells) if any(isinstance(each, str) for each in own)]
    if len(found) > 1:
        names = listing(table.names[at] for at in found)
        raise InputError(f"{what} has strings in {names}. Pass the column of texts alone.")
    if not found:
        raise InputError(
            f"{what} holds no strings, which an edit needs. {_REMEDY}, and not as token ids. "
            "Pass the tokenizer with the model: paribus.Model(model, tokenizer=tokenizer)."
        )
    return found[0]


def _places(table: Rows) -> range:
    return range(len(table.names) if table.kind.is_table else 0)


def _strings(column: pd.Series, what: str) -> Array:
    for row, text in enumerate(column):
        if not isinstance(text, str):
            raise InputError(
                f"Row {row} of {what} is {text!r}, which is no text. Leave it out, or write it "
                'as a string, such as "".'
            )
    return np.array(list(map(str, column)), dtype=object)
