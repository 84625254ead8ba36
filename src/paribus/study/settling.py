"""Settling the schema of a study: learning one, or holding a given one against the rows."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Name
from paribus.core.errors import InputError, listing
from paribus.data import inference
from paribus.data.expression import sources
from paribus.data.learning.columns import Column, numeric_columns
from paribus.data.learning.draft import Draft
from paribus.data.learning.formulas import Formula
from paribus.data.learning.groups import Indicators
from paribus.data.learning.patterns import Given, Pattern, find_patterns
from paribus.data.learning.suspicions import unstated
from paribus.data.neighbourhoods import position_of
from paribus.data.related import RelatedRows
from paribus.data.rows import Rows
from paribus.data.schema import Schema
from paribus.ir.adapter import Adapter
from paribus.models.offset import OffsetAdapter
from paribus.study import matching
from paribus.study.relating import Relater, relater_of


@dataclass(frozen=True)
class Settled:
    """`rows` and `reference` have the model's columns, and any others that the schema ties to
    those. `doubted` is what the rows show, and the schema may neither state nor deny."""

    adapter: Adapter
    schema: Schema
    rows: Rows
    reference: Rows | None = None
    relater: Relater | None = None
    doubted: tuple[Pattern, ...] = ()


def as_they_are(adapter: Adapter, given: Rows, reference: Rows | None) -> Settled:
    """Each column on its own, for the methods that change the model's columns one by one."""
    rows = _taken(adapter, given)
    reference = reference and _like(reference, rows, adapter)
    return Settled(adapter, Schema(matching.inferred(reference or rows, adapter)), rows, reference)


def by_inference(adapter: Adapter, given: Rows, reference: Rows | None) -> Settled:
    rows = _taken(adapter, given)
    if reference is None:
        source, own = given, rows
    else:
        own = _like(reference, rows, adapter)
        shared = [at for at, name in enumerate(reference.names) if name in given.names]
        is_aligned = reference.named and {*rows.names} <= {*reference.names}
        source = reference.select(shared) if is_aligned else own
    columns = numeric_columns(source, own)
    schema = _learnt(adapter, source, own, columns, given.names)
    columns = columns if reference is None else numeric_columns(given, rows)
    schema = _held_against(schema, columns, rows)
    doubted = [*schema._learnt.doubted]
    if len(given) > len(source):
        doubted += unstated(columns, schema, rows.names)
    relater, schema = relater_of(schema, given, rows)
    if relater is not None:
        rows = _related(relater, given, adapter)
        own = own if reference is None else relater(_like(reference, rows.stored, adapter))
    return Settled(adapter, schema, rows, reference and own, relater, tuple(doubted))


def by_schema(adapter: Adapter, given: Rows, schema: Schema) -> Settled:
    adapter = _with_offset(adapter, given, schema)
    rows = _taken(adapter, given)
    columns = numeric_columns(given, rows)
    schema = _held_against(schema, columns, rows)
    doubted = (*schema._learnt.doubted, *unstated(columns, schema, rows.names))
    relater, schema = relater_of(schema, given, rows)
    if relater is not None:
        rows = _related(relater, given, adapter)
    matched = matching.matched_schema(schema, rows, adapter)
    matched._learnt = schema._learnt.about(matched)
    return Settled(adapter, matched, rows, None, relater, doubted)


def _taken(adapter: Adapter, given: Rows) -> Rows:
    rows = matching.aligned(given, adapter.names, adapter.width, "X")
    return matching.with_missing_as_nan(rows, adapter)


def _like(reference: Rows, rows: Rows, adapter: Adapter) -> Rows:
    return matching.with_missing_as_nan(matching.like(reference, rows, "schema"), adapter)


def _related(relater: Relater, given: Rows, adapter: Adapter) -> RelatedRows:
    places = {name: at for at, name in enumerate(given.names)}
    stored = given.select([places[name] for name in relater.names])
    return relater(matching.with_missing_as_nan(stored, adapter))


def _learnt(
    adapter: Adapter, source: Rows, own: Rows, columns: list[Column], names: Collection[Name]
) -> Schema:
    """Of the model's columns, `own`, and those tied to them in `source`. X has these `names`."""
    taken = set(own.names)
    columns = [each for each in columns if each.name in taken or not np.isinf(each.values).any()]
    given = Given(
        codes={own.names[at]: codes for at, codes in adapter.special.items()},
        categories=matching.known_levels(adapter, own),
        spare={*source.names} - taken,
    )
    patterns = find_patterns(columns, given)
    needed = _tied_to(taken, patterns)
    patterns = [each for each in patterns if each.columns[0] in needed]
    derived = {each.column for each in patterns if isinstance(each, Formula)}
    features = matching.inferred(own, adapter, derived)
    if spare := [at for at, name in enumerate(source.names) if name in needed - taken]:
        features += inference.infer(source.select(spare), {})
    return Schema(())._as_in(Draft.of(features, patterns, columns, names))


def _tied_to(taken: set[Name], patterns: list[Pattern]) -> set[Name]:
    """These columns, the inputs of their formulas, and the other columns of their groups."""
    held = [each for each in patterns if each.holds]
    inputs = {each.column: each.inputs for each in held if isinstance(each, Formula)}
    tied = taken.union(*(sources(name, inputs) for name in taken))
    groups = [each.columns for each in held if isinstance(each, Indicators)]
    return tied.union(*(each for each in groups if tied.intersection(each)))


def _held_against(schema: Schema, columns: list[Column], rows: Rows) -> Schema:
    if not schema._learnt.adopted:
        return schema
    draft = schema._draft()
    draft.hold_against({str(each.name): each for each in columns}, set(map(str, rows.names)))
    return schema._as_in(draft)


def _with_offset(adapter: Adapter, given: Rows, schema: Schema) -> Adapter:
    offsets = [name for name, feature in schema.items() if feature.kind == "offset"]
    if len(offsets) > 1:
        raise InputError(f"The schema has the offsets {listing(offsets)}. Add them up into one.")
    if not offsets or isinstance(adapter, OffsetAdapter):
        return adapter
    at = position_of(offsets[0], given.names, "column of X, for the offset:")
    others = given.select([each for each in range(len(given.names)) if each != at])
    if not given.named and at != len(others.names):
        raise InputError("The offset of an array must be its last column. Move it there.")
    return OffsetAdapter(adapter, given.names[at], _taken(adapter, others))
