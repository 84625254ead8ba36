"""Matching the user's columns and levels with those that the model was trained on."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from paribus.core import draws
from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Name
from paribus.core.errors import InputError, listing, suggestion
from paribus.data import channels, inference
from paribus.data.columns import numbers_in, plain
from paribus.data.feature import Feature
from paribus.data.rows import Rows, as_rows
from paribus.data.schema import Schema, columns_named, formulas_of
from paribus.data.spelling import FillLevel, key
from paribus.data.table import Table
from paribus.ir.adapter import MADE_UP_LEVEL, Adapter
from paribus.ir.output import predict_scores

Known = Mapping[Name, tuple[Level, ...]]


def aligned(rows: Rows, names: Sequence[Name] | None, width: int | None, what: str) -> Rows:
    """The columns with these names, in their order. Without names, only the count is checked."""
    if names is not None and rows.named:
        # LightGBM stores names as text, with underscores for spaces.
        place = {str(name).replace(" ", "_"): at for at, name in enumerate(rows.names)}
        place |= {str(name): at for at, name in enumerate(rows.names)}
        if lacking := [name for name in names if str(name) not in place]:
            spare = [name for name in rows.names if name not in names]
            hint = f" {suggestion(lacking[0], spare)}" if spare else ""
            raise InputError(
                f"{what} has no column {listing(lacking)}, which the model needs. "
                f"Add it, or rename the one that is meant.{hint}"
            )
        chosen = [place[str(name)] for name in names]
        return rows if chosen == list(range(len(rows.names))) else rows.select(chosen)
    if width is not None and rows.kind.has_columns and len(rows.names) != width:
        raise InputError(
            f"{what} has {len(rows.names)} columns, but the model takes {width}. They can't be "
            "matched by name, so pass exactly those columns, in their training order."
        )
    return rows


def like(data: TableLike, rows: Rows, what: str) -> Rows:
    """Other data with the columns of `rows`."""
    other = as_rows(data, what)
    if (
        not (other.kind.has_columns and rows.kind.has_columns)
        and other.data.shape[1:] != rows.data.shape[1:]
    ):
        raise InputError(
            f"A row of {what} has shape {other.data.shape[1:]}, and one of X has "
            f"{rows.data.shape[1:]}. Give both in the same layout."
        )
    other = aligned(other, rows.names if rows.named else None, len(rows.names), what)
    if other.names == rows.names:
        return other
    columns = {name: other.column(at).reset_index(drop=True) for at, name in enumerate(rows.names)}
    frame = pd.DataFrame(columns)
    return as_rows(frame if rows.named else frame.to_numpy())


def with_missing_as_nan(rows: Rows, adapter: Adapter) -> Rows:
    """The rows with NaN for the number that the model takes for a missing value."""
    changes = {}
    for at in adapter.numeric if adapter.missing_value is not None else ():
        values = numbers_in(rows.column(at))
        if values is not None and (found := values == adapter.missing_value).any():
            changes[at] = np.where(found, np.nan, values)
    return rows.replace(changes) if changes else rows


def known_levels(adapter: Adapter, rows: Rows, schema: Schema | None = None) -> Known:
    known = {}
    for at, levels in adapter.levels(rows.named).items():
        name, seen = rows.names[at], list[Level]()
        if any(isinstance(each, FillLevel) for each in levels):
            seen += rows.column(at).dropna().unique().tolist()
            seen += schema[name].levels if schema and name in schema else ()
        known[name] = real_levels(levels, seen)
    return known


def real_levels(levels: Sequence[Level], seen: Collection[Level]) -> tuple[Level, ...]:
    """An imputer's word for a missing level counts only if it is among those `seen`."""
    kept = (each for each in levels if not isinstance(each, FillLevel) or each in seen)
    return tuple(str(each) if isinstance(each, FillLevel) else plain(each) for each in kept)


def inferred(rows: Rows, adapter: Adapter, derived: Collection[Name] = ()) -> list[Feature]:
    """Each column on its own, with the levels and codes that the model knows."""
    features = inference.infer(rows, known_levels(adapter, rows), derived)
    codes = adapter.special
    return [_with_codes(each, codes.get(at, ()), rows, at) for at, each in enumerate(features)]


def matched_schema(given: Schema, rows: Rows, adapter: Adapter) -> Schema:
    """The features of these rows under their names, and those that the formulas go through."""
    known, features = known_levels(adapter, rows, given), {}
    grouped = {str(column) for feature in given.values() for column in feature.columns}
    for at, name in enumerate(rows.names):
        entry = name if name in given else str(name)
        if str(name) in grouped:
            continue
        if entry not in given:
            raise InputError(f"The schema has no feature {name!r}. {suggestion(name, list(given))}")
        feature = dataclasses.replace(given[entry], name=name)
        feature = _as_trained(feature, known[name], rows, at) if name in known else feature
        features[entry] = _with_codes(feature, adapter.special.get(at, ()), rows, at)
    if not rows.kind.has_columns:
        features |= {name: given[name] for name in given if channels.is_channel(name)}
    for name, formula in reversed(formulas_of(given).items()):
        if name in features:
            features |= {
                each: features.get(each, given[each]) for each in formula.columns if each in given
            }
    # A requirement that touches none of these columns can't be broken by moving them.
    present = {str(name) for each in features.values() for name in (each.name, *each.columns)}
    kept = [each for each in given.requirements if present.issuperset(columns_named(each))]
    return Schema(features.values(), kept)


def _with_codes(feature: Feature, codes: tuple[float, ...], rows: Rows, at: int) -> Feature:
    if feature.kind not in ("continuous", "integer") or not (codes or feature.special):
        return feature
    values = numbers_in(rows.column(at))
    listed = tuple(each for each in feature.values if each not in codes)
    feature = dataclasses.replace(feature, special=(*feature.special, *codes), values=listed)
    return feature if values is None else inference.without_codes(feature, values)


def _as_trained(feature: Feature, levels: tuple[Level, ...], rows: Rows, at: int) -> Feature:
    """What the model takes as a category is one, and has only levels that the model knows."""
    if feature.kind == "fixed" or (feature.kind == "categorical" and not levels):
        return feature
    if feature.numeric:
        (inferred,) = inference.infer(rows.select([at]), {rows.select([at]).names[0]: levels})
        return dataclasses.replace(
            inferred,
            name=feature.name,
            frozen=feature.frozen,
            derived=feature.derived,
            independent=feature.independent,
        )
    spelt = {key(level): level for level in levels}
    meant = {each: each if each in levels else spelt.get(key(each)) for each in feature.levels}
    new = [each for each, level in meant.items() if level is None]
    if new and len(new) == len(meant):
        raise InputError(
            f"The schema lists {listing(new)} for {feature.name!r}, and the model knows none of "
            f"them. Choose from {listing(levels)}."
        )
    return dataclasses.replace(
        feature, levels=tuple(meant[each] for each in meant if each not in new)
    )


def untried_levels(given: Schema, matched: Schema) -> list[str]:
    """A note for each feature that has lost levels, since the model does not know them."""
    notes = []
    for name, feature in matched.items():
        own = given.get(name) or given.get(str(name))
        known = set(map(key, feature.levels))
        levels = own.levels if own and feature.kind == "categorical" else ()
        if new := [
            each for each in levels if each not in feature.levels and key(each) not in known
        ]:
            notes.append(f"The model never saw {listing(new)} in {name!r}, so they are not tried.")
    return notes


def unseen_levels(table: Table, known: Known) -> list[str]:
    """A note for each column with levels that are new. A near miss is surely a slip, and raises."""
    notes = []
    for at, levels in table.levels.items():
        feature = table.axes[at].feature
        if feature.kind != "categorical":
            continue
        usual = known.get(feature.name) or feature.levels
        codes = np.unique(table.values[:, at])
        held = levels[codes[codes >= len(feature.levels)].astype(np.int64)]
        new = [plain(level) for level in held if level not in usual]
        spelt = {str(level).strip().casefold(): level for level in usual}
        who = "the model never saw" if known.get(feature.name) else "the schema does not list"
        for level in new:
            if (text := str(level).strip().casefold()) in spelt:
                other = "" if known.get(feature.name) else ", or correct the schema"
                raise InputError(
                    f"{feature.name!r} holds the level {level!r}, which {who}. "
                    f"Write it as {spelt[text]!r}{other}."
                )
        if new:
            notes.append(
                f"{feature.name!r} holds {listing(new)}, which {who}. Those rows get whatever "
                "the model does with an unknown level."
            )
    return notes


def unrecognised_levels(table: Table, adapter: Adapter) -> list[str]:
    """A model that hashes its levels can't list them. If it uses a feature, and yet answers for
    every level as for a made-up one, the levels are not spelt as they were in training."""
    if not (hashed := adapter.hashed):
        return []
    notes, sample = [], table.rows.take(draws.sample(len(table), 50, 0))
    for at, importance in hashed.items():
        feature = table.axes[at].feature

        def answers(level: Any, at: int = at) -> Any:
            rows = sample.replace({at: np.full(len(sample), level, dtype=object)})
            return predict_scores(adapter, rows, adapter.scales[0])

        unknown = answers(MADE_UP_LEVEL)
        if len(feature.levels) > 1 and all((answers(x) == unknown).all() for x in feature.levels):
            notes.append(
                f"The model uses {feature.name!r}, but takes {listing(feature.levels, 4)} as it "
                "takes an unknown level. Spell them as in training, or give a schema with the "
                "other levels."
            )
            if importance > 0.005:  # A split that fits noise can leave all levels on one side.
                raise InputError(notes[-1])
    return notes
