"""Saved results. docs/files.md describes the format.

A result is a kind, its provenance, and tables, of which "main" is the one that users see.
"""

import hashlib
import json
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from paribus.core.arrays import Array
from paribus.core.errors import InputError, first_line
from paribus.files.atomic import replacing, together, write_text
from paribus.files.migrations import RESULT
from paribus.files.ownership import require_own, starts_like

SUFFIXES = (".csv", ".parquet", ".json")
_KEY = b"paribus"
_ROW_GROUP = 2**17
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


@dataclass(frozen=True)
class Saved:
    kind: str
    provenance: dict[str, Any]
    tables: Mapping[str, pd.DataFrame]


def require_destination(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Can't tell the format of {path}. End it in .csv, .parquet or .json.")
    require_own(path, "a result", _is_result)
    if path.suffix.lower() == ".csv":
        require_own(_companion(path), "part of a result", lambda file: bool(_header_in(file)))


def _is_result(path: Path) -> bool:
    """Of any version. A table that was edited in a spreadsheet has become the user's."""
    if path.suffix.lower() == ".json":
        return starts_like(path, rb'\A\{"format": "paribus", "version": [^,]*, "kind"')
    if path.suffix.lower() == ".csv":
        return _header_in(_companion(path)).get("csv_hash") == file_hash(path)
    return bool(_header_in(path))


def _header_in(parquet: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(pq.read_schema(parquet).metadata[_KEY]))
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def write(path: Path, saved: Saved) -> None:
    require_destination(path)
    if path.suffix.lower() == ".json":
        write_text(path, json.dumps(_header(saved, with_main=True), allow_nan=False))
    elif path.suffix.lower() == ".parquet":
        with replacing(path) as partial:
            _write_parquet(partial, saved, {})
    else:
        with together([_companion(path), path]) as staged:
            write_csv(staged[path], saved.tables["main"])
            _write_parquet(staged[_companion(path)], saved, {"csv_hash": file_hash(staged[path])})


def read(path: Path, with_main: bool = True, emptied: Collection[str] = ()) -> Saved:
    """The tables that are `emptied` come with their columns, and no lines."""
    try:
        return _read(path, with_main, emptied)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Can't read {path} ({first_line(error)}). Check the path.") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not a whole result of Paribus ({first_line(error)}). Save it again."
        ) from error


def _read(path: Path, with_main: bool, emptied: Collection[str]) -> Saved:
    is_csv = path.suffix.lower() == ".csv"
    if is_csv and path.exists() and not _companion(path).exists():
        raise InputError(
            f"{path} is loaded through {_companion(path).name}, which is missing. Put it back, or "
            "read the table alone with pandas."
        )
    if path.suffix.lower() == ".json":
        header, main = json.loads(path.read_bytes()), None
    else:
        with pq.ParquetFile(_companion(path) if is_csv else path) as file:
            main = file.read() if with_main else file.schema_arrow.empty_table()
        header = json.loads(main.schema.metadata[_KEY])
    if header["format"] != "paribus":
        raise ValueError(f"its format is {header['format']!r}")
    version = RESULT.version_of(header, path)
    if is_csv and header["csv_hash"] != file_hash(path):
        raise InputError(
            f"{path} was changed after it was saved. Load {_companion(path).name} for the "
            "original, or read the changed table with pandas."
        )
    for name in header["tables"].keys() & emptied:
        header["tables"][name] = [column | {"values": []} for column in header["tables"][name]]
    tables = {name: _from_columns(columns) for name, columns in header["tables"].items()}
    if main is not None:
        tables["main"] = _from_arrow(main, header["objects"])
    provenance, tables = _decoded(header["provenance"]), {"main": tables["main"], **tables}
    return upgraded(Saved(header["kind"], provenance, tables), version, path)


def upgraded(saved: Saved, version: int, place: object) -> Saved:
    """A result of this version of the format, as the latest has it."""
    result = RESULT.upgraded(vars(saved) | {"version": version}, place)
    return Saved(result["kind"], result["provenance"], result["tables"])


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _companion(path: Path) -> Path:
    return path.with_name(path.name + ".paribus")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def defused(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    safe = table.copy(deep=False)
    for name in table.columns[[dtype.kind in "OU" for dtype in table.dtypes]]:
        codes, distinct = pd.factorize(table[name])
        cells = np.fromiter([*map(defused, distinct), None], object, len(distinct) + 1)
        safe[name] = cells[codes]
    safe.to_csv(path, index=False, lineterminator="\r\n")


def _header(saved: Saved, with_main: bool) -> dict[str, Any]:
    tables = {name: table for name, table in saved.tables.items() if with_main or name != "main"}
    return {
        "format": "paribus",
        "version": RESULT.version,
        "kind": saved.kind,
        "provenance": _encoded(saved.provenance),
        "tables": {name: _as_columns(table) for name, table in tables.items()},
    }


def _encoded(value: Any) -> Any:
    """JSON for any cell or setting. What JSON lacks becomes a table with one $ key."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or value is pd.NA or value is pd.NaT or isinstance(value, str | int):
        return value if isinstance(value, str | int) else None
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": repr(value)}
    if isinstance(value, Mapping):
        return {str(key): _encoded(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set):
        items = [_encoded(each) for each in value]
        return {"$tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, pd.Timedelta):
        return {"$duration": value.isoformat()}
    return {"$time": value.isoformat()} if isinstance(value, pd.Timestamp) else str(value)


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(each) for each in value]
    if not isinstance(value, dict):
        return value
    for key, kind in (
        ("$float", float),
        ("$tuple", tuple),
        ("$time", pd.Timestamp),
        ("$duration", pd.Timedelta),
    ):
        if list(value) == [key]:
            return kind(_decoded(value[key]))
    return {key: _decoded(each) for key, each in value.items()}


def _as_columns(table: pd.DataFrame) -> list[dict[str, Any]]:
    columns = []
    for name, column in table.items():
        cells = (
            column if column.dtype == object else column.astype(object).where(column.notna(), None)
        )
        entry = {"name": name, "dtype": str(column.dtype), "values": _encoded(cells.tolist())}
        if isinstance(column.dtype, pd.CategoricalDtype):
            entry["categories"] = _encoded(column.dtype.categories.tolist())
        columns.append(entry)
    return columns


def _from_columns(columns: list[dict[str, Any]]) -> pd.DataFrame:
    made = {}
    for column in columns:
        levels = column.get("categories")
        dtype = column["dtype"] if levels is None else pd.CategoricalDtype(_decoded(levels))
        made[column["name"]] = pd.Series(_decoded(column["values"]), dtype=object).astype(dtype)
    return pd.DataFrame(made)


def _write_parquet(path: Path, saved: Saved, extra: dict[str, str]) -> None:
    """A column of Python objects is stored as text. `objects` says what each text stands for."""
    table, objects = saved.tables["main"].copy(deep=False), {}
    for name in table.columns[table.dtypes == object]:  # noqa: E721
        table[name], objects[name] = _as_text(table[name].to_numpy())
    header = _header(saved, with_main=False) | extra | {"objects": objects}
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    metadata = {**arrow.schema.metadata, _KEY: json.dumps(header, allow_nan=False)}
    repeated = [name for name in table.columns if _repeats(table[name])]
    pq.write_table(
        arrow.replace_schema_metadata(metadata),
        path,
        row_group_size=_ROW_GROUP,
        use_dictionary=[name for name in repeated if table[name].dtype.kind not in "iuf"],
        compression={name: "snappy" if name in repeated else "none" for name in table.columns},
        write_statistics=[name for name in table.columns if table[name].dtype.kind in "iu"],
    )


def _as_text(cells: Array) -> tuple[pd.api.extensions.ExtensionArray, str]:
    present = cells != None  # noqa: E711
    own = cells[present]
    plain = pd.api.types.infer_dtype(own, skipna=False) in ("string", "empty")
    texts = pd.array(own if plain else [json.dumps(_encoded(cell)) for cell in own], dtype="string")
    places = np.where(present, np.cumsum(present) - 1, -1)
    return texts.take(places, allow_fill=True), "text" if plain else "json"


def _repeats(column: pd.Series) -> bool:
    """Compressing floats that hardly ever repeat takes long, and saves nothing."""
    return bool(column.dtype.kind != "f" or column.iloc[:4_096].duplicated().mean() > 0.2)


def _from_arrow(arrow: pa.Table, objects: dict[str, str]) -> pd.DataFrame:
    table = arrow.to_pandas()
    for name, kind in objects.items():
        coded = arrow[name].combine_chunks().dictionary_encode()
        texts = coded.dictionary.to_pylist()
        cells = [_decoded(json.loads(text)) for text in texts] if kind == "json" else texts
        distinct = np.fromiter([*cells, None], object, len(cells) + 1)
        table[name] = pd.Series(distinct[coded.indices.fill_null(-1).to_numpy()], dtype=object)
    return table
