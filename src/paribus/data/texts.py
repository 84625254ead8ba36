"""Texts as rows: each edit is a column, which holds the level that it is at."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, listing, unknown
from paribus.data import edits
from paribus.data.edits import AS_WRITTEN, Edit
from paribus.data.feature import Feature
from paribus.data.kinds import TEXTS
from paribus.data.rows import Rows, as_rows
from paribus.data.schema import Schema

_REMEDY = "Give the texts as a list of strings"


@dataclass(frozen=True)
class TextLayout:
    """What one input is made of, and the `form` in which the model gets a batch of them.

    An input is a string, or with several `names`, a tuple of cells. `texts` are the columns that an
    edit can change, and `default` is that of an edit that names none.
    """

    names: tuple[Name, ...] = ()
    form: Literal["strings", "pairs", "frame"] = "strings"
    texts: tuple[Name, ...] = ()
    default: Name | None = None
    dtypes: Mapping[Name, Any] = field(default_factory=dict)

    @property
    def is_several(self) -> bool:
        return self.form != "strings"

    def text_column(self, column: Name | None) -> Name | None:
        """The column that an edit means."""
        column = self.default if column is None else column
        if column is None and self.is_several:
            raise InputError(
                f"The model takes texts in {listing(self.texts)}. Say which is meant, with column= "
                "(or --text-column)."
            )
        if column is not None and column not in self.texts:
            raise unknown("column of texts that the model takes:", column, self.texts)
        return column

    def part(self, one: Any, column: Name | None) -> Any:
        """One of its cells. Without a column, the whole text or row."""
        if not self.is_several:
            return one
        if column is None:
            return pd.Series(one, self.names, dtype=object)
        return one[self.names.index(column)]

    def with_part(self, one: Any, column: Name | None, cell: object) -> Any:
        if not self.is_several:
            return cell
        return tuple(
            cell if name == column else own for name, own in zip(self.names, one, strict=True)
        )

    def frame(self, inputs: list[Any]) -> pd.DataFrame:
        """A column gets its own dtype back, unless a change has put something else in it."""
        frame = pd.DataFrame(inputs, columns=list(self.names))
        for name, dtype in self.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype):
                if frame[name].dropna().isin(dtype.categories).all():
                    frame[name] = frame[name].astype(dtype)
            elif dtype.kind == "f" and frame[name].dtype.kind == "f":
                frame[name] = frame[name].astype(dtype)
        return frame


class TextRows(Rows):
    """`texts` holds the inputs as they were written. `beside` is the table that they came in, for
    filters on its other columns."""

    kind = TEXTS
    beside: Rows | None = None

    def __init__(
        self,
        texts: Array | Sequence[Any],
        chosen: Sequence[Edit],
        levels: Array | None = None,
        layout: TextLayout | None = None,
    ) -> None:
        shape = len(texts), len(chosen)
        super().__init__(np.full(shape, AS_WRITTEN, object) if levels is None else levels)
        self.texts, self.edits = np.fromiter(texts, object, len(texts)), tuple(chosen)
        self.names, self.layout = tuple(edit.name for edit in chosen), layout or TextLayout()

    @property
    def inputs(self) -> list[Any]:
        """With their edits made."""
        inputs: list[Any] = self.texts.tolist()
        for row, at in zip(*np.nonzero(self.data != AS_WRITTEN), strict=True):
            column = self._column_of(at)
            text = self.layout.part(inputs[row], column)
            text = edits.applied(self.edits[at], text, self.data[row, at])
            inputs[row] = self.layout.with_part(inputs[row], column, text)
        return inputs

    @property
    def native(self) -> TableLike:
        return self.layout.frame(self.inputs) if self.layout.form == "frame" else self.inputs

    def holding(self, inputs: Sequence[Any]) -> "TextRows":
        """Other inputs, as written."""
        return TextRows(inputs, self.edits, layout=self.layout)

    def _column_of(self, position: int) -> Name | None:
        return self.layout.text_column(self.edits[position].column)

    def has_column(self, name: object) -> bool:
        """Whether this is the name of one of several columns, and of no edit."""
        is_name = type(name) in (str, int) and name not in self.names
        return is_name and self.layout.is_several and name in self.layout.names

    def texts_in(self, column: Name | None) -> list[str]:
        column = self.layout.text_column(column)
        return [self.layout.part(one, column) for one in self.texts]

    @cached_property
    def schema(self) -> Schema:
        """A text with a phrase comes after the same without it, so a rule can give a direction."""
        levels = (edits.levels_of(edit, self.texts_in(edit.column)) for edit in self.edits)
        return Schema(
            Feature(name, "categorical", levels=own, ordered=len(own) == 2)
            for name, own in zip(self.names, levels, strict=True)
        )

    def column(self, position: int) -> pd.Series:
        return pd.Series(self.data[:, position], dtype=object)

    def untouched(self, position: int) -> Array:
        edit = self.edits[position]
        return np.array([not edits.touches(edit, text) for text in self.texts_in(edit.column)])

    def marked(self, row: int, position: int, first: str, second: str) -> str:
        text = self.layout.part(self.texts[row], self._column_of(position))
        return edits.marked(self.edits[position], text, first, second)

    def differences(self) -> str:
        """Between the two inputs of a pair."""
        first, second = (one if isinstance(one, tuple) else (one,) for one in self.inputs)
        parts = (edits.differences(str(a), str(b)) for a, b in zip(first, second, strict=True))
        return " | ".join(filter(None, parts))

    def take(self, positions: Array) -> "TextRows":
        return TextRows(self.texts[positions], self.edits, self.data[positions], self.layout)

    def select(self, columns: Sequence[int]) -> "TextRows":
        chosen = [self.edits[at] for at in columns]
        return TextRows(self.texts, chosen, self.data[:, list(columns)], self.layout)

    def replace(self, columns: Mapping[int, Array]) -> "TextRows":
        levels = self.data.copy()
        for position, values in columns.items():
            levels[:, position] = values
        return TextRows(self.texts, self.edits, levels, self.layout)

    def digest(self) -> str:
        return hashlib.sha256(ascii(self.inputs).encode()).hexdigest()


def edits_among(features: object) -> list[Edit]:
    """Each once. Rules may share an edit, but two edits may not share a name."""
    listed = features if isinstance(features, list | tuple) else [features]
    chosen = list(dict.fromkeys(each for each in listed if isinstance(each, Edit)))
    names = [edit.name for edit in chosen]
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Different edits are named {listing(twice)}. Give each its own name.")
    return chosen


def are_strings(data: TableLike) -> bool:
    """Whether this is a text, or a list or a column of them, and not a table."""
    if isinstance(data, TextRows | str):
        return True
    is_flat = isinstance(data, Collection) and len(getattr(data, "shape", ())) < 2
    return is_flat and not isinstance(data, Mapping) and any(isinstance(one, str) for one in data)


def as_texts(
    data: TableLike, chosen: Sequence[Edit], what: str = "X", layout: TextLayout | None = None
) -> TextRows:
    """From strings, or from a table. Without a `layout`, that must have only one of strings."""
    if isinstance(data, TextRows):
        return data
    table = as_table(data, what)
    layout = layout or one_column(_only_text(table, what))
    if not layout.is_several and layout.names[0] not in table.names:
        layout = replace(layout, names=(_only_text(table, what),))
    if lacking := [name for name in layout.names if name not in table.names]:
        raise InputError(f"{what} lacks {listing(lacking)}, which the model takes. Add that.")
    columns = {name: table.column(table.names.index(name)) for name in layout.names}
    are_edited = {layout.text_column(edit.column) for edit in chosen}
    cells = [
        _strings(column, what) if layout.form != "frame" or name in are_edited else column.tolist()
        for name, column in columns.items()
    ]
    layout = replace(layout, dtypes={name: column.dtype for name, column in columns.items()})
    inputs = list(zip(*cells, strict=True)) if layout.is_several else cells[0]
    rows = TextRows(inputs, chosen, layout=layout)
    rows.beside, rows.labels, rows.notes = table, table.ids, table.notes
    return rows


def one_column(name: Name) -> TextLayout:
    return TextLayout((name,), texts=(name,))


def as_table(data: TableLike, what: str) -> Rows:
    series = nw.from_native(data, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return as_rows(series.to_frame().to_native(), what)
    if isinstance(data, Mapping):
        raise InputError(f"{what} is a {type(data).__name__}, as a tokenizer makes. {_REMEDY}.")
    if isinstance(data, Iterable) and len(getattr(data, "shape", ())) < 2 and type(data) is not set:
        items = [data] if isinstance(data, str) else list(data)
        if items and all(isinstance(one, tuple | list) and len(one) == 2 for one in items):
            return as_rows(pd.DataFrame(items, dtype=object), what)
        data = pd.DataFrame({"text": pd.Series(items, dtype=object)})
    return as_rows(data, what)


def text_columns(table: Rows) -> tuple[Name, ...]:
    cells = (table.take(np.arange(min(len(table), 100))).column(at) for at in _places(table))
    found = [at for at, own in enumerate(cells) if any(isinstance(each, str) for each in own)]
    return tuple(table.names[at] for at in found)


def _only_text(table: Rows, what: str) -> Name:
    found = text_columns(table)
    if len(found) > 1:
        raise InputError(
            f"{what} has strings in {listing(found)}. Pass the column of texts alone, or say which "
            "to edit with column=."
        )
    if not found:
        raise InputError(
            f"{what} holds no strings, which an edit needs. {_REMEDY}, and not as token ids. "
            "Pass the tokenizer with the model: paribus.Model(model, tokenizer=tokenizer)."
        )
    return found[0]


def _places(table: Rows) -> range:
    return range(len(table.names) if table.kind.is_table else 0)


def _strings(column: pd.Series, what: str) -> list[str]:
    for row, text in enumerate(column):
        if not isinstance(text, str):
            raise InputError(
                f"Row {row} of {what} is {text!r}, which is no text. Leave it out, or write it "
                'as a string, such as "".'
            )
    return list(map(str, column))
