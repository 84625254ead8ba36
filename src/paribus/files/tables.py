"""A table file as people save it, read as the frame that the model expects."""

import contextlib
import csv
import dataclasses
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paribus.core.arrays import Array
from paribus.core.errors import InputError, ParibusError, first_line, one_of
from paribus.files.cells import Text, decimal_mark
from paribus.files.formats import format_of
from paribus.files.layout import Expected, Options, match_columns
from paribus.files.spellings import Answers, Spellings

_CELLS = 1_000_000
"""How much is read at a time. The first such piece settles each column's kind."""


class TableFile:
    """The model's `answers` tell whether it wants dates as dates, and levels as written."""

    def __init__(
        self,
        path: Path,
        expected: Expected,
        options: Options,
        answers: Answers = lambda frame: np.zeros(len(frame)),
    ) -> None:
        one_of("decimal mark", options.decimal, (".", ",", None))
        self.path, self.expected, self.options, self.answers = path, expected, options, answers
        self.spellings = Spellings(answers)
        with self._failing():
            self.format = format_of(path)(path, expected, options)
        self.columns = match_columns(self.format.header, expected, options, str(path))
        self.kinds: dict[int, str] = {}
        self.mark = options.decimal or "."

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except ParibusError:
            raise
        except UnicodeError as error:
            raise InputError(
                f"{self.path} is not text in {self.options.encoding.removesuffix('-sig')}. Save it "
                "as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
            ) from error
        except (OSError, ValueError, LookupError, csv.Error, zipfile.BadZipFile) as error:
            raise InputError(
                f"{self.path} can't be read as a table ({first_line(error)}). Save it again, as "
                "CSV, TSV, Parquet or xlsx."
            ) from error

    def read(self) -> pd.DataFrame:
        return joined(list(self.pieces()))

    def pieces(self) -> Iterator[pd.DataFrame]:
        """The rows in order, some at a time. Without ids, the index holds their positions."""
        records = rows = 0
        with self._failing():
            size = max(1_000, _CELLS // len(self.format.header))
            for table in _regrouped(self.format.batches(), size):
                filled = np.flatnonzero(self._filled(table))
                if len(filled):
                    part = table if len(filled) == len(table) else table.take(filled)
                    yield self._frame(part, records + filled, rows)
                records, rows = records + len(table), rows + len(filled)
        if not rows:
            raise InputError(f"{self.path} has a header but no rows. Give a table with some rows.")

    def _filled(self, table: Any) -> Array:
        filled = np.full(len(table), self.format.typed)
        for column in table.columns:
            if not filled.all():
                filled |= pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        return filled

    def _frame(self, table: Any, records: Array, first: int) -> pd.DataFrame:
        def where(at: int, cell: int) -> str:
            place = self.format.place(int(records[cell]))
            return f"{self.path}, {place}, column {self.format.header[at].strip()!r}"

        names, ids = self.columns.names, self.columns.ids
        texts = {
            at: Text(cells, partial(where, at), self.options.missing)
            for at in names
            if (cells := self._as_text(table, at)) is not None
        }
        settling = not self.kinds
        if settling:
            self._settle(texts)
        made = {
            name: self._column(at, texts[at]) if at in texts else table.column(at).to_pandas()
            for at, name in names.items()
        }
        frame = self._spelt(_without_sentinels(made, self.options.missing), texts)
        frame.index = pd.RangeIndex(first, first + len(frame))
        if settling and ids is not None and not self._filled(table.select([ids])).any():
            # An empty column to the left of the table is a margin, and identifies nothing.
            self.columns, ids = dataclasses.replace(self.columns, ids=None), None
        if ids is not None:
            frame.index = pd.Index(self._ids(table.column(ids))).rename(None)
        if settling and "dates" in self.kinds.values() and self.answers(frame.head(2)) is None:
            self.kinds = {at: kind.replace("dates", "text") for at, kind in self.kinds.items()}
            return self._frame(table, records, first)
        return frame

    def _spelt(self, frame: pd.DataFrame, texts: dict[int, Text]) -> pd.DataFrame:
        names, expected = self.columns.names, self.expected
        in_schema = [
            at
            for at, own in self.columns.used.items()
            if own in expected.in_schema and isinstance(expected.levels[own][0], str)
        ]
        unlisted = [at for at in self.columns.used if self.kinds.get(at) == "text"]
        doubtful = {names[at]: texts[at] for at in (*unlisted, *in_schema) if at in texts}
        return self.spellings.settled(frame, doubtful, [names[at] for at in in_schema])

    def _as_text(self, table: Any, at: int) -> Any:
        """The cells that have to be interpreted. A typed file has those only by mistake."""
        column, own = table.column(at).combine_chunks(), self.columns.used.get(at)
        kind = getattr(column.type, "value_type", column.type)
        is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
        is_text |= pa.types.is_string_view(kind)
        known = own in self.expected.numeric or (own is not None and self.expected.levels.get(own))
        return column.cast(pa.string()) if is_text and (known or not self.format.typed) else None

    def _settle(self, texts: dict[int, Text]) -> None:
        for at, text in texts.items():
            own = self.columns.used.get(at)
            if own in self.expected.numeric:
                self.kinds[at] = "numbers"
            elif own is not None and self.expected.levels.get(own):
                self.kinds[at] = "levels"
            else:
                self.kinds[at] = text.kind(own is not None and own not in self.expected.levels)
        numbers = (texts[at] for at in self.columns.used if self.kinds.get(at) == "numbers")
        self.mark = self.options.decimal or decimal_mark(numbers, self.format.point_is_usual)

    def _column(self, at: int, text: Text) -> pd.Series:
        kind, own = self.kinds[at], self.columns.used.get(at)
        if own is None:  # A column that the model does not take is never a reason to stop.
            with contextlib.suppress(InputError):
                return text.numbers(self.mark) if kind == "numbers" else text.texts()
            return text.texts()
        if kind == "levels":
            return text.levels(self.expected.levels[own], self.mark)
        if kind == "numbers":
            return text.numbers(self.mark)
        if kind == "text":
            return text.texts(self.columns.names[at])
        return text.dates() if kind == "dates" else text.truths()

    def _ids(self, cells: Any) -> pd.Series:
        """Whole numbers if that changes none of them, and else as they are written."""
        if not self.format.typed:
            cells = pc.utf8_trim_whitespace(cells)
            if pc.all(pc.match_substring_regex(cells, r"^(0|-?[1-9]\d{0,17})$")).as_py():
                cells = cells.cast(pa.int64())
        return cells.to_pandas()


def _without_sentinels(columns: dict[Any, pd.Series], missing: Iterable[str]) -> pd.DataFrame:
    """A spelling of a blank that is a number, such as -999, also stands for -999.0."""
    numbers = pd.to_numeric(pd.Series(list(missing), dtype=object), errors="coerce").dropna()
    for name, column in columns.items():
        if len(numbers) and column.dtype.kind in "iuf":
            columns[name] = column.mask(column.isin(numbers))
    return pd.DataFrame(columns, copy=False)


def _regrouped(batches: Iterable[Any], size: int) -> Iterator[Any]:
    held: list[Any] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= size:
            yield pa.Table.from_batches(held)
            held = []
    if held:
        yield pa.Table.from_batches(held)


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Frames end to end. A category keeps its dtype, with the levels of them all."""
    if len(frames) == 1:
        return frames[0]
    dtypes = {}
    for name, dtype in frames[0].select_dtypes("category").dtypes.items():
        levels = (frame[name].cat.categories for frame in frames)
        union = reduce(lambda a, b: a.append(b.difference(a, sort=False)), levels)
        dtypes[name] = pd.CategoricalDtype(union, dtype.ordered)
    return pd.concat([frame.astype(dtypes) for frame in frames] if dtypes else frames)
