"""The kinds of table file, each as a header and batches of cells."""

import csv
import datetime
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from paribus.core.errors import InputError, listing, unknown
from paribus.files.tables.layout import Expected, Header, Options, Record, find_header

_HEAD = 200
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


class TableFormat:
    """`typed` is True where numbers are stored as such, so that text is meant as text."""

    header: Header
    typed = aligned = False
    separator = ""

    def __init__(self, path: Path, expected: Expected, options: Options) -> None:
        self.path, self.expected, self.options = path, expected, options
        self.head = _HEAD + (options.header_line or 0)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Arrow record batches, with one column for each cell of the header."""
        raise NotImplementedError

    def place(self, record: int) -> str:
        return f"row {self.header.line + record + 1}"

    def _headers(self, heads: dict[str, list[Record]]) -> dict[str, Header]:
        """The header of each way to read the file, the best first."""
        found = {way: find_header(head, self.expected, self.options) for way, head in heads.items()}
        if not (headers := [(way, header) for way, header in found.items() if header]):
            raise InputError(f"{self.path} is empty. Give a table with a header and some rows.")
        return dict(sorted(headers, key=lambda pair: pair[1].fit, reverse=True))

    def _batched(self, rows: Iterator[list[str]]) -> Iterator[pa.RecordBatch]:
        width = len(self.header.cells)
        while part := [(row + [""] * width)[:width] for row in itertools.islice(rows, 10_000)]:
            columns = [pa.array(column, pa.string()) for column in zip(*part, strict=True)]
            yield pa.record_batch(columns, names=list(map(str, range(width))))


class Delimited(TableFormat):
    """Between `aligned` cells a run of spaces is one separator. Else two enclose an empty cell."""

    def __init__(self, path: Path, expected: Expected, options: Options) -> None:
        super().__init__(path, expected, options)
        given = _SEPARATORS.get(options.separator or "", options.separator)
        if given is not None and len(given) != 1:
            raise InputError(f"--separator is {given!r}. Give one character, 'tab' or 'space'.")
        with self._opened() as file:
            head = list(itertools.islice(file, self.head))
        if any("\x00" in line for line in head):
            raise UnicodeError
        widths = [[len(c) for _, c in _records(head, " ", runs) if c] for runs in (False, True)]
        single, runs = (max((each.count(n), -n) for n in [0, *each]) for each in widths)
        aligned = runs > single or "".join(head).startswith("# ")
        found = self._headers({c: list(_records(head, c, aligned)) for c in given or ",;\t| "})
        if len(found) > 1 and " " in found:  # The words in a single column have spaces too.
            names, _, values, _ = found[" "].fit
            if names < 2 and not (values and expected.width != 1 and " " in head[0].strip()):
                del found[" "]
        self.separator, self.header = next(iter(found.items()))
        self.aligned = self.separator == " " and aligned

    def _opened(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self.path), self.options.encoding, newline="")

    def _body(self, strict: bool = True) -> Iterator[Record]:
        """Python's slow reader, which knows line numbers and runs of spaces."""
        line, width = self.header.line, len(self.header.cells)
        try:
            with self._opened() as file:
                for line, cells in _records(file, self.separator, self.aligned, strict):
                    if line > self.header.line and len(cells) == width:
                        yield line, cells
                    elif line > self.header.line and "".join(cells).strip():
                        raise InputError(
                            f"{self.path}, line {line}: there are {len(cells)} cells, and the "
                            f"header has {width}. Correct or remove that line, or give the layout "
                            "with --separator, --header-line or --no-header."
                        )
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {line + 1}: a quote is not closed properly. Correct that line."
            ) from error

    def place(self, record: int) -> str:
        return f"line {next(itertools.islice(self._body(strict=False), record, None))[0]}"

    def batches(self) -> Iterator[pa.RecordBatch]:
        if self.aligned:
            yield from self._batched(cells for _, cells in self._body())
            return
        names = list(map(str, range(len(self.header.cells))))
        encoding, filler = self.options.encoding.removesuffix("-sig"), self.separator + " \t\r\n"
        reading = pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=self.header.line, encoding=encoding, use_threads=False
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(filler) else "skip",
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        verified = False
        try:
            for batch in pyarrow.csv.open_csv(self.path, reading, parsing, converting):
                # A quote that is never closed swallows the rest of the file without an error.
                if not verified and pc.any(pc.match_substring(batch.columns[-1], "\n")).as_py():
                    verified = all(self._body())
                yield batch
        except pa.ArrowInvalid:
            if sum(1 for _ in self._body()):
                raise


def _records(lines: Iterable[str], mark: str, runs: bool, strict: bool = False) -> Iterator[Record]:
    if runs := runs and mark == " ":
        lines = (line.strip().removeprefix("# ") for line in lines)
    reader = csv.reader(lines, delimiter=mark, strict=strict, skipinitialspace=runs)
    return ((reader.line_num, cells) for cells in reader)


class Workbook(TableFormat):
    def __init__(self, path: Path, expected: Expected, options: Options) -> None:
        import openpyxl

        super().__init__(path, expected, options)
        content = io.BytesIO(path.read_bytes())
        self.book = openpyxl.load_workbook(content, read_only=True, data_only=True)
        sheets = [sheet.title for sheet in self.book.worksheets]
        if options.sheet is not None and options.sheet not in sheets:
            raise unknown("sheet", options.sheet, sheets)
        found = self._headers({n: self._head(n) for n in sheets if options.sheet in (n, None)})
        self.sheet, self.header = next(iter(found.items()))
        rivals = [name for name, each in found.items() if each.fit[0] == self.header.fit[0]]
        if len(rivals) > 1:
            raise InputError(f"{path} has the sheets {listing(rivals)}. Choose one with --sheet.")

    def _rows(self, sheet: str) -> Iterator[list[str]]:
        self.book[sheet].reset_dimensions()  # Some programs store a wrong size.
        return (list(map(_text, row)) for row in self.book[sheet].iter_rows(values_only=True))

    def _head(self, sheet: str) -> list[Record]:
        rows = list(itertools.islice(self._rows(sheet), self.head))
        width = max(map(len, rows), default=0)
        return [(line, row + [""] * (width - len(row))) for line, row in enumerate(rows, 1)]

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._batched(itertools.islice(self._rows(self.sheet), self.header.line, None))


def _text(cell: object) -> str:
    if isinstance(cell, float) and not cell.is_integer():
        could_be_thousands = len(repr(cell).partition(".")[2]) == 3  # 1.234 is no 1234.
        return f"{cell!r}e0" if could_be_thousands else repr(cell)
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return "" if cell is None else str(int(cell) if isinstance(cell, float) else cell)


class Parquet(TableFormat):
    """One file, or a folder of them. An index that pandas saved comes first, without a name."""

    typed = True

    def __init__(self, path: Path, expected: Expected, options: Options) -> None:
        super().__init__(path, expected, options)
        self.files = pq.ParquetDataset(path).files if path.is_dir() else [str(path)]
        schema = pq.read_schema(self.files[0])
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        wanted = [*(expected.names or ()), options.id_column]
        ids = [name for name in index if isinstance(name, str) and name not in wanted]
        self.order = [at for at, name in enumerate(schema.names) if name in ids[:1]]
        self.order += [at for at, name in enumerate(schema.names) if name not in ids]
        cells = ["" if schema.names[at] in ids else schema.names[at] for at in self.order]
        self.header = Header(0, cells, (0, 0, 0, 0), False, None)

    def batches(self) -> Iterator[pa.RecordBatch]:
        for name in self.files:
            with pq.ParquetFile(name, buffer_size=2**20, pre_buffer=False) as file:
                for batch in file.iter_batches(16_384, use_threads=False):
                    yield batch.select(self.order).replace_schema_metadata()


def format_of(path: Path) -> type[TableFormat]:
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
