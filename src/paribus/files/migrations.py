"""The versions of a saved result, and of a folder's manifest. docs/files.md lists the changes.

A result's migration takes its "kind", its "provenance", and its "tables" as pandas frames. It
must leave alone what it finds done already: a pickle tells only which release made the result.
"""

import math

import pandas as pd

from paribus.core.formats import Document, Format, unchanged


def _add_check_columns(result: Document) -> Document:
    """Version 2 also allows more keys in the schema's entries. They all have defaults."""
    if result["kind"] != "check":
        return result
    tables = {name: _with_new_columns(table) for name, table in result["tables"].items()}
    return result | {"tables": tables}


def _with_new_columns(table: pd.DataFrame) -> pd.DataFrame:
    bound = table["worst"].where(table["guarantee"] == "exact")
    new = {"within_rounding": 0, "bound": bound, "differences": 0, "remark": ""}
    return table.assign(**{name: each for name, each in new.items() if name not in table})


_NEW_IN_REASONS = {
    "new_value": math.nan,
    "new_level": None,
    "helps": None,
    "against_sense": False,
    "narrow": False,
    "knock_out": False,
}


def _add_reason_columns(result: Document) -> Document:
    """A review holds the tables of its reasons too.

    Version 3 also allows more tables, more keys in the schema's entries, and requirements.
    """
    tables, prefix = dict(result["tables"]), "" if result["kind"] == "reasons" else "reasons/"
    if f"{prefix}main" not in tables:
        return result
    lines = tables[f"{prefix}main"]
    absent = {name: each for name, each in _NEW_IN_REASONS.items() if name not in lines}
    tables[f"{prefix}main"] = lines.assign(**absent)
    if f"{prefix}given" in tables and "tested" not in (rows := tables[f"{prefix}rows"]):
        tables[f"{prefix}rows"] = rows.assign(tested=rows["refused"])
    return result | {"tables": tables}


RESULT = Format("result", migrations=(_add_check_columns, _add_reason_columns))

# A folder's parts are results, so its version rises with theirs. An older release then asks for an
# upgrade, where it would otherwise take the parts for damaged.
FOLDER = Format("folder", migrations=(unchanged, unchanged))

_VERSION_OF_RELEASE = {"0.1.0": 1, "0.2.0": 2}


def version_written_by(provenance: Document) -> int:
    """The version of the format in the release that made a result."""
    release = provenance.get("versions", {}).get("paribus")
    return _VERSION_OF_RELEASE.get(release, RESULT.version)
