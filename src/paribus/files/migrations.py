"""The versions of a saved result, and of a folder's manifest. docs/files.md lists the changes.

A result's migration takes its "kind", its "provenance", and its "tables" as pandas frames.
"""

from paribus.core.formats import Document, Format, unchanged


def _add_within_rounding(result: Document) -> Document:
    """Version 2 also allows more keys in the schema's entries. They all have defaults."""
    if result["kind"] != "check":
        return result
    tables = {
        name: table if "within_rounding" in table else table.assign(within_rounding=0)
        for name, table in result["tables"].items()
    }
    return result | {"tables": tables}


RESULT = Format("result", migrations=(_add_within_rounding,))

# A folder's parts are results, so its version rises with theirs. An older release then asks for an
# upgrade, where it would otherwise take the parts for damaged.
FOLDER = Format("folder", migrations=(unchanged,))
