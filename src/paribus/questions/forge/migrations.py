"""The versions of a pickled twin. docs/files.md describes the latest.

Version 1 has no number. It is the twin's attributes in release 0.1, whose internal objects arrive
as inert records (see `paribus._compat`). Only plain facts are taken from them.
"""

from typing import Any

from paribus.core.formats import Document, Format
from paribus.data.schema import Schema, to_entries
from paribus.ir.adapter import Model


def _from_records(state: Document) -> Document:
    return _module_from_records(state) if "_modules" in state else _model_from_records(state)


def _model_from_records(state: Document) -> Document:
    term, line = state["term"], state["term"].line
    adapter, output = line.oracle.args
    return {
        "model": _model(adapter),
        "row": _row(line.table.rows),
        "schema": to_entries(Schema(axis.feature for axis in line.table.axes)),
        "feature": line.axis.path or line.axis.column,
        "scale": output.scale,
        "classes": output.classes,
        "column": line.column,
        "offset": (term.fixed.x, term.fixed.y),
        "gate": term.echo and (term.echo.x, term.echo.y),
    }


def _module_from_records(state: Document) -> Document:
    from torch import nn

    layers = {
        name: part if isinstance(part, nn.Module) else nn.ModuleDict(part._modules).eval()
        for name, part in state["_modules"].items()
    }
    attributes = {key: each for key, each in state.items() if key not in ("adapter", "version")}
    return {"model": _model(state["adapter"]), "attributes": attributes | {"_modules": layers}}


def _model(adapter: Any) -> object:
    if type(adapter).__name__ == "Declared":
        inner, gives_logits = _model(adapter.inner), adapter.own_scale == "raw"
        return Model(inner, "logits" if gives_logits else "probabilities", adapter.classes)
    # The original of a twin of a twin has been rebuilt already.
    return adapter if callable(adapter) else adapter.obj


def _row(rows: Any) -> object:
    if type(rows).__name__ == "FrameRows":
        return rows.data.to_native()
    as_tensor = getattr(rows, "wrap", None)
    return as_tensor.empty.new_tensor(rows.data) if as_tensor else rows.data


FORMAT = Format("twin", migrations=(_from_records,))


def upgraded(state: Document) -> Document:
    return FORMAT.upgraded({"version": 1} | state, "The pickled twin")
