"""A twin as plain data and public objects, which is all that its pickle holds."""

import dataclasses
from typing import Any

from paribus.core.aliases import ModelLike
from paribus.core.formats import Document
from paribus.data.neighbourhoods import axis_for
from paribus.data.rows import Rows, as_rows
from paribus.data.schema import Schema, from_entries, to_entries
from paribus.data.table import Table
from paribus.ir.adapter import Adapter, Model
from paribus.ir.output import Oracle, Output
from paribus.ir.steadiness import RowByRow
from paribus.models.declared import DeclaredAdapter
from paribus.models.generated import GeneratedAdapter
from paribus.models.registry import adapt
from paribus.questions.forge.line import AddedTerm, Line
from paribus.questions.forge.terms import PiecewiseLinear


def model_of(adapter: Adapter) -> ModelLike:
    """What `adapt` makes this adapter from, in a form that can be pickled."""
    if isinstance(adapter, RowByRow):
        return model_of(adapter.inner)
    if adapter.declared is not None:
        return adapter.declared
    if isinstance(adapter, DeclaredAdapter):
        logits = adapter.own_scale == "raw"
        inner = model_of(adapter.inner)
        return Model(inner, "logits" if logits else "probabilities", adapter.classes)
    if callable(adapter) or isinstance(adapter, GeneratedAdapter):  # It is a model itself.
        return adapter
    # An adapter's state has the right object: a module in evaluation mode, or a session's graph.
    state: Any = adapter.__getstate__()
    return state["obj"]


def to_document(term: AddedTerm) -> Document:
    """Everything but the model."""
    line, output = term.line, term.line.oracle.output
    return {
        "row": line.table.rows.native,
        "schema": to_entries(Schema(axis.feature for axis in line.table.axes)),
        "feature": line.axis.path or line.axis.column,
        "scale": output.scale,
        "classes": output.classes,
        "column": line.column,
        "offset": (term.offset.x, term.offset.y),
        "gate": term.gate and (term.gate.x, term.gate.y),
    }


def from_document(document: Document) -> AddedTerm:
    adapter, rows = adapt(document["model"]), as_rows(document["row"])
    table = Table(rows, _schema(document["schema"], rows)).unsaturated()
    feature, column, gate = document["feature"], document["column"], document["gate"]
    axis = table.axes[feature] if isinstance(feature, int) else axis_for(table, feature)
    output = Output(document["scale"], document["classes"], adapter.is_classifier, column)
    line = Line(Oracle(adapter, output), table, axis, column)
    return AddedTerm(line, PiecewiseLinear(*document["offset"]), gate and PiecewiseLinear(*gate))


def _schema(entries: list[dict[str, Any]], rows: Rows) -> Schema:
    """An entry's name is text or a whole number, but a frame's may be a tuple or a date."""
    named = [
        entry if isinstance(entry["name"], str | int) else entry | {"name": str(entry["name"])}
        for entry in entries
    ]
    features = from_entries(named, "The twin's schema").values()
    pairs = zip(features, rows.names, strict=True)
    return Schema(dataclasses.replace(feature, name=name) for feature, name in pairs)
