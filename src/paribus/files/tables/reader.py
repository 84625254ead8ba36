"""From the cells of a file to frames, a piece at a time."""

import contextlib
import csv
import itertools
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, ParibusError, first_line, warn
from paribus.data.spelling import key
from paribus.files.tables.cells import Text, decimal_mark
from paribus.files.tables.formats import format_of
from paribus.files.tables.layout import Expected, Options, match_columns
from paribus.files.tables.spellings import Answers, Respelling, to_undo, undone

_TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view()
_CELLS = 1_000_000
"""How much is read at a time. The first such piece settles each column's kind."""


class TableFile:
    """Decisions are kept, so that all pieces agree. `notes` has what was warned of so far."""

    def __init__(self, path: Path, expected: Expected, options: Options, answers: Answers) -> None:
        self.path, self.expected, self.options, self.answers = path, expected, options, answers
        with self._failing():
            self.format = format_of(path)(path, expected, options)
        if line := self.format.header.unclear:
            raise InputError(
                f"{path}, line {line} could be a row, a header or a title. Give --no-header if the "
                "rows start at the top, or --header-line N if line N has the names of the columns."
            )
        self.columns = match_columns(self.format.header, expected, options, str(path))
        self.kinds, self.undo, self.notes = (
            dict[int, str](),
            dict[tuple[Name, str], bool](),
            list[str](),
        )
        self.mark = options.decimal or "."
        self.size = max(1_000, _CELLS // len(self.format.header.cells))

    def _note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            warn(message)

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

    def pieces(self) -> Iterator[pd.DataFrame]:
        """The rows in order, some at a time. Without ids, the index holds their positions."""
        records = rows = 0
        for table in self._tables():
            if len(filled := np.flatnonzero(self._filled(table))):
                part = table if len(filled) == len(table) else table.take(filled)
                yield self._frame(part, records + filled, rows)
            records, rows = records + len(table), rows + len(filled)
        if not rows:
            raise InputError(f"{self.path} has a header but no rows. Give a table with some rows.")

    def _tables(self) -> Iterator[pa.Table]:
        held: list[pa.RecordBatch] = []
        with self._failing():
            for batch in itertools.chain(self.format.batches(), [None]):
                if held and (batch is None or sum(map(len, held)) >= self.size):
                    yield pa.Table.from_batches(held)
                    held = []
                held.append(batch)

    def _filled(self, table: pa.Table) -> Array:
        filled = np.full(len(table), self.format.typed)
        for column in table.columns:
            if not filled.all():
                filled |= pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        return filled

    def _frame(self, table: pa.Table, records: Array, first: int) -> pd.DataFrame:
        def where(at: int, cell: int) -> str:
            place = self.format.place(int(records[cell]))
            return f"{self.path}, {place}, column {self.format.header.cells[at].strip()!r}"

        names, ids = self.columns.names, self.columns.ids
        texts = {
            at: Text(cells, partial(where, at), self.options.missing)
            for at in names
            if (cells := self._as_text(table, at)) is not None
        }
        if settling := not self.kinds:
            self._settle(texts)
        made = {name: self._made(table, at, texts.get(at)) for at, name in names.items()}
        if (frame := self._spelt(pd.DataFrame(made, copy=False), texts, settling)) is None:
            return self._frame(table, records, first)
        if not first and ids is not None and not self._filled(table.select([ids])).any():
            self.columns.ids = ids = None  # An empty column left of the table is a margin.
        labels = range(first, first + len(frame)) if ids is None else self._ids(table.column(ids))
        return frame.set_axis(pd.Index(labels).rename(None))

    def _spelt(
        self, frame: pd.DataFrame, texts: dict[int, Text], settling: bool
    ) -> pd.DataFrame | None:
        """The frame as the model knows it, or None if a column turns out to be text after all."""
        used = [at for at in self.columns.used if at in texts]
        found = {c: at for at in used for c in self._changes(at, texts[at], frame, settling)}
        new = [change for change in found if (change.name, change.kind) not in self.undo]
        decided = undone(frame, (c for c in found if self.undo.get((c.name, c.kind))))
        wanted = to_undo(decided, new, self.answers, self._note) if new else []
        if unparsed := [found[change] for change in wanted if change.kind == "parsed"]:
            self.kinds |= dict.fromkeys(unparsed, "text")
            return None
        self.undo |= {(change.name, change.kind): change in wanted for change in new}
        return undone(decided, wanted)

    def _changes(self, at: int, text: Text, frame: pd.DataFrame, new: bool) -> Iterator[Respelling]:
        position, name, expected = self.columns.used[at], self.columns.names[at], self.expected
        column, kind = frame[name], self.kinds[at]
        if kind == "text" or (
            position in expected.in_schema and isinstance(expected.levels[position][0], str)
        ):
            written, tie = text.texts(tidy=False), False if position in expected.in_schema else None
            differs = written.notna() & (written != column)
            for way, cells in (("missing", column.isna()), ("respelt", column.notna())):
                if (differs & cells).any():
                    yield Respelling(name, way, written[differs & cells], text.where, tie)
        # Amounts and pixels are many, and asking about each column of them would be slow.
        elif new and kind not in ("levels", "verbatim") and position not in expected.numeric:
            is_few = max(frame.shape[1], column.nunique()) < 200
            tie = position in expected.levels and (
                len(frame) >= self.size or column.dtype != np.int64
            )
            if position in expected.levels or kind == "dates" or is_few:
                yield Respelling(name, "parsed", text.texts(tidy=False), text.where, tie)

    def _as_text(self, table: pa.Table, at: int) -> pa.Array | None:
        """The cells that have to be interpreted. A typed file has those only by mistake."""
        column, position = table.column(at).combine_chunks(), self.columns.used.get(at)
        is_text = getattr(column.type, "value_type", column.type) in _TEXT_TYPES
        known = position in self.expected.numeric or (
            position is not None and self.expected.levels.get(position)
        )
        return column.cast(pa.string()) if is_text and (known or not self.format.typed) else None

    def _settle(self, texts: dict[int, Text]) -> None:
        for at, text in texts.items():
            position = self.columns.used.get(at)
            if position in self.expected.verbatim:
                self.kinds[at] = "verbatim"
            elif position in self.expected.numeric:
                self.kinds[at] = "numbers"
            elif position is not None and self.expected.levels.get(position):
                self.kinds[at] = "levels"
            else:
                self.kinds[at] = text.kind(
                    position is not None and position not in self.expected.levels
                )
        numbers = (texts[at] for at in self.columns.used if self.kinds.get(at) == "numbers")
        self.mark = self.options.decimal or decimal_mark(numbers, self.format.separator != ";")

    def _made(self, table: pa.Table, at: int, text: Text | None) -> pd.Series:
        """A spelling of a missing value that is a number, such as -999, also stands for -999.0."""
        column = table.column(at).to_pandas() if text is None else self._column(at, text)
        if not (self.options.missing and column.dtype.kind in "iuf"):
            return column
        return column.mask(column.isin(pd.to_numeric(list(self.options.missing), errors="coerce")))

    def _column(self, at: int, text: Text) -> pd.Series:
        kind, position = self.kinds[at], self.columns.used.get(at)
        if position is None:  # A column that the model does not take is never a reason to stop.
            with contextlib.suppress(InputError):
                return text.numbers(self.mark) if kind == "numbers" else text.texts()
            return text.texts()
        if kind == "verbatim":
            return text.cells.to_pandas()
        if kind == "levels":
            return text.levels(self.expected.levels[position], self.mark)
        if kind == "numbers":
            return text.numbers(self.mark)
        if kind == "text":
            return self._noting_twins(self.columns.names[at], text.texts())
        return text.dates() if kind == "dates" else text.truths()

    def _noting_twins(self, name: Name, column: pd.Series) -> pd.Series:
        seen = pd.Series(column.dropna().unique(), dtype=object)
        if len(seen) <= 1_000 and (twins := seen[seen.map(key).duplicated(keep=False)].tolist()):
            self._note(f"{name!r} holds {twins[:4]}, which the model gets as different levels.")
        return column

    def _ids(self, cells: pa.Array) -> pd.Series:
        """Whole numbers if that changes none of them, and else as they are written."""
        if not self.format.typed:
            cells = pc.utf8_trim_whitespace(cells)
            if pc.all(pc.match_substring_regex(cells, r"^(0|-?[1-9]\d{0,17})$")).as_py():
                cells = cells.cast(pa.int64())
        return cells.to_pandas()


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Frames end to end. A category keeps its dtype, with the levels of them all."""
    dtypes = {}
    for name, dtype in frames[0].select_dtypes("category").dtypes.items():
        levels = dtype.categories.append([frame[name].cat.categories for frame in frames])
        dtypes[name] = pd.CategoricalDtype(levels.unique(), dtype.ordered)
    return pd.concat([frame.astype(dtypes) for frame in frames] if dtypes else frames)
