"""The kinds of table file, each as a header and batches of cells."""

import csv
import datetime
import io
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from paribus.core.errors import InputError, listing, unknown
from paribus.files.layout import Expected, Header, Options, Record, find_header

_HEAD = 200
_SEPARATORS = (",", ";", "\t", "|")


class Format(ABC):
    """`typed` is True where numbers are stored as such, so that text is meant as text."""

    header: list[str]
    typed = False
    point_is_usual = True

    def __init__(self, path: Path, expected: Expected, options: Options) -> None:
        self.path, self.options = path, options

    @abstractmethod
    def batches(self) -> Iterator[Any]:
        """Arrow record batches, with one column for each cell of the header."""

    def place(self, record: int) -> str:
        return f"row {record + 1}"

    def _best(self, found: dict[str, Header | None]) -> tuple[str, Header]:
        headers = {name: header for name, header in found.items() if header}
        if not headers:
            raise InputError(f"{self.path} is empty. Give a table with a header and some rows.")
        return max(headers.items(), key=lambda pair: pair[1].fit)


class Delimited(Format):
    def __init__(self, path: Path, expected: Expected, options: Options) -> None:
        super().__init__(path, expected, options)
        given = {"tab": "\t", "\\t": "\t"}.get(options.separator or "", options.separator)
        if given is not None and len(given) != 1:
            raise InputError(f"--separator is {given!r}. Give one character, or 'tab'.")
        with self._opened() as file:
            head = list(itertools.islice(file, _HEAD + (options.header_line or 0)))
        if any("\x00" in line for line in head):
            raise UnicodeError
        found = {
            each: find_header(list(_records(head, each)), expected, options.header_line)
            for each in ([given] if given else _SEPARATORS)
        }
        self.separator, header = self._best(found)
        self.header, self.skipped = header.cells, header.line
        self.point_is_usual = self.separator != ";"

    def _opened(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self.path), self.options.encoding, newline="")

    def _body(self, strict: bool = False) -> Iterator[Record]:
        """Python's slow reader, which knows line numbers. Only errors need it."""
        with self._opened() as file:
            for line, cells in _records(file, self.separator, strict):
                if line > self.skipped and (
                    len(cells) == len(self.header) or "".join(cells).strip()
                ):
                    yield line, cells

    def place(self, record: int) -> str:
        return f"line {next(itertools.islice(self._body(), record, None))[0]}"

    def batches(self) -> Iterator[Any]:
        names, encoding = list(map(str, range(len(self.header)))), self.options.encoding
        reading = pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=self.skipped,
            encoding=encoding.removesuffix("-sig"),
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: (
                "error" if row.text.replace(self.separator, "").strip() else "skip"
            ),
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        verified = False
        try:
            for batch in pyarrow.csv.open_csv(self.path, reading, parsing, converting):
                # A quote that is never closed swallows the rest of the file without an error.
                if not verified and pc.any(pc.match_substring(batch.columns[-1], "\n")).as_py():
                    verified = self._verify()
                yield batch
        except pa.ArrowInvalid:
            self._verify()
            if any(self._body()):
                raise

    def _verify(self) -> bool:
        line = self.skipped
        try:
            for line, cells in self._body(strict=True):
                if len(cells) != len(self.header):
                    raise InputError(
                        f"{self.path}, line {line}: there are {len(cells)} cells, and the header "
                        f"has {len(self.header)}. Correct or remove that line, or say how the file "
                        "is laid out with --separator and --header-line."
                    )
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {line + 1}: a quote is not closed properly. Correct that line."
            ) from error
        return True


def _records(lines: Any, separator: str, strict: bool = False) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=separator, strict=strict)
    return ((reader.line_num, cells) for cells in reader)


class Workbook(Format):
    def __init__(self, path: Path, expected: Expected, options: Options) -> None:
        import openpyxl

        super().__init__(path, expected, options)
        self.book = openpyxl.load_workbook(
            io.BytesIO(path.read_bytes()), read_only=True, data_only=True
        )
        sheets = [sheet.title for sheet in self.book.worksheets]
        if options.sheet is not None and options.sheet not in sheets:
            raise unknown("sheet", options.sheet, sheets)
        found = {
            name: find_header(self._head(name), expected, options.header_line)
            for name in ([options.sheet] if options.sheet else sheets)
        }
        self.sheet, header = self._best(found)
        self.header, self.skipped = header.cells, header.line
        rivals = [name for name, each in found.items() if each and each.fit[0] == header.fit[0]]
        if len(rivals) > 1:
            raise InputError(f"{path} has the sheets {listing(rivals)}. Choose one with --sheet.")

    def _rows(self, sheet: str) -> Iterator[list[str]]:
        self.book[sheet].reset_dimensions()  # Some programs store a wrong size.
        return (list(map(_text, row)) for row in self.book[sheet].iter_rows(values_only=True))

    def _head(self, sheet: str) -> list[Record]:
        rows = list(itertools.islice(self._rows(sheet), _HEAD + (self.options.header_line or 0)))
        width = max(map(len, rows), default=0)
        return [(line, row + [""] * (width - len(row))) for line, row in enumerate(rows, 1)]

    def place(self, record: int) -> str:
        return f"row {self.skipped + record + 1}"

    def batches(self) -> Iterator[Any]:
        rows, width = itertools.islice(self._rows(self.sheet), self.skipped, None), len(self.header)
        while part := [(row + [""] * width)[:width] for row in itertools.islice(rows, 10_000)]:
            columns = [pa.array(column, pa.string()) for column in zip(*part, strict=True)]
            yield pa.record_batch(columns, names=list(map(str, range(width))))


def _text(cell: Any) -> str:
    if isinstance(cell, float) and not cell.is_integer():
        return repr(cell) + "e0" * (len(repr(cell).partition(".")[2]) == 3)  # 1.234 is no 1234.
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return "" if cell is None else str(int(cell) if isinstance(cell, float) else cell)


class Parquet(Format):
    """One file, or a folder of them. An index that pandas saved comes first, without a name."""

    typed = True

    def __init__(self, path: Path, expected: Expected, options: Options) -> None:
        super().__init__(path, expected, options)
        self.files = pq.ParquetDataset(path).files
        schema = pq.read_schema(self.files[0])
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        wanted = [*(expected.names or ()), options.id_column]
        ids = [name for name in index if isinstance(name, str) and name not in wanted]
        self.order = [at for at, name in enumerate(schema.names) if name in ids[:1]]
        self.order += [at for at, name in enumerate(schema.names) if name not in ids]
        self.header = ["" if schema.names[at] in ids else schema.names[at] for at in self.order]

    def batches(self) -> Iterator[Any]:
        for name in self.files:
            with pq.ParquetFile(name, buffer_size=2**20, pre_buffer=False) as file:
                for batch in file.iter_batches(16_384, use_threads=False):
                    yield batch.select(self.order).replace_schema_metadata()


def format_of(path: Path) -> type[Format]:
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    if path.is_dir():
        return Parquet
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path} is an old or a locked Excel file. Save it as .xlsx or CSV.")
    by_suffix = {".parquet": Parquet, ".xlsx": Workbook}.get(path.suffix.lower(), Delimited)
    return {b"PAR1": Parquet, b"PK\x03\x04": Workbook}.get(magic, by_suffix)
