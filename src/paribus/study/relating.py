"""Applying a schema's formulas and groups to the user's rows, and checking that they hold there."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import InputError, listing
from paribus.data.columns import numbers_in, plain
from paribus.data.conditions import parse_condition
from paribus.data.expression import DEEPEST, Expression
from paribus.data.feature import OTHER
from paribus.data.related import Group, RelatedRows, Relations, computed
from paribus.data.rounding import Numbers, as_stored, close, decimals_of, dtype_of, unit_of
from paribus.data.rows import Rows
from paribus.data.schema import Schema, columns_named, formulas_of


@dataclass(frozen=True)
class Relater:
    """`names` are the columns that the rows need: the model's, and then the formulas' others."""

    names: tuple[Name, ...]
    relations: Relations
    texts: Mapping[int, str]
    notes: tuple[str, ...]

    def __call__(self, stored: Rows) -> RelatedRows:
        """Derived columns take their formulas' very values, so that a row lies on its own
        curves."""
        for group in self.relations.groups:
            _require_one_level(stored, group)
        exact, changes = computed(self.relations.derived, stored), {}
        for at, values in exact.items():
            own = dense(stored.column(at))
            self._require_close(stored, at, own, values)
            if not np.array_equal(own, values, equal_nan=True):
                changes[at] = values
        return RelatedRows(stored.replace(changes) if changes else stored, self.relations)

    def _require_close(self, rows: Rows, at: int, own: Array, values: Array) -> None:
        formula = self.relations.derived[at]
        wrong = ~close(own, formula, _numbers_of(rows), unit_of(formula))
        if wrong.any():
            row = int(wrong.argmax())
            inputs = (
                f"{self.names[int(each)]} = {plain(rows.column(int(each)).iloc[row])}"
                for each in formula.columns
            )
            raise InputError(
                f"{self.names[at]!r} is not {self.texts[at]} in {wrong.sum():,} of {len(own):,} "
                f"rows. Row {row} has {own[row]:.10g}, where {' and '.join(inputs)} give "
                f"{values[row]:.10g}. Correct the formula or the rows."
            )


def _numbers_of(rows: Rows) -> Numbers:
    return cache(lambda at: dense(rows.column(at)))


def _require_one_level(rows: Rows, group: Group) -> None:
    codes = group.codes(rows)
    if (wrong := (codes == -2) | (codes >= len(group.levels))).any():
        row = int(wrong.argmax())
        cells = {rows.names[at]: plain(rows.column(at).iloc[row]) for at in group.columns}
        raise InputError(
            f"Row {row} has no one level of {group.name!r}: its columns are {cells}. Each must be "
            "0 or 1, with one 1 at most. If all are 0, name that level in the schema."
        )


def relater_of(schema: Schema, given: Rows, taken: Rows) -> tuple[Relater | None, Schema]:
    """For a model that takes these columns of `given`. The schema gains any level that it lacks."""
    by_text = {str(name): name for name in given.names} if given.named else {}

    def own(name: Name) -> Name:
        return by_text.get(str(name), name)

    formulas, names = _expanded(schema), list(taken.names)
    names += [name for name in map(own, _required(schema, names)) if name not in names]
    derived = {own(name): each for name, each in formulas.items() if own(name) in names}
    needed = [column for formula in derived.values() for column in formula.columns]
    reached = {*names, *map(own, needed)}
    groups = [each for each in schema.values() if reached & set(map(own, each.columns))]
    known = {*map(str, names), *(str(each.name) for each in groups)}
    required = [
        each for each in map(parse_condition, schema.requirements) if known >= {*each.columns}
    ]
    if not derived and not groups and not required:
        return None, schema
    needed += [column for feature in groups for column in feature.columns]
    names += [name for name in dict.fromkeys(map(own, needed)) if name not in names]
    if lacking := [name for name in names if name not in given.names]:
        raise InputError(
            f"X has no column {listing(lacking)}, which a formula, a group or a requirement of "
            "the schema needs. Add it."
        )
    stored = given.select([given.names.index(name) for name in names])
    for name in needed:
        _require_numbers(stored, names.index(own(name)))
    places = {name: Expression.column(names.index(own(name))) for name in needed}
    rounded, notes = _as_rounded(schema, stored, places, {own(name): name for name in formulas})
    made = []
    for feature in groups:
        group = Group(
            feature.name, tuple(names.index(own(each)) for each in feature.columns), feature.levels
        )
        if group.codes(stored).max() == len(group.levels):
            group = dataclasses.replace(group, levels=(*group.levels, OTHER))
            schema = schema.edit(feature.name, levels=group.levels)
        made.append(group)
    positions = {names.index(own(name)): name for name in rounded if own(name) in derived}
    relations = Relations(
        len(taken.names), {at: rounded[name] for at, name in positions.items()}, made, required
    )
    texts = {at: str(schema[name].derived) for at, name in positions.items()}
    return Relater(tuple(names), relations, texts, tuple(notes)), schema


def _required(schema: Schema, taken: list[Name]) -> list[Name]:
    """The columns of each requirement that a move of one of these columns could break."""
    if not schema.requirements:
        return []
    by_text = {str(name): name for name in schema}
    tied = [set(map(str, (name, *each.columns))) for name, each in formulas_of(schema).items()]
    tied += [set(map(str, (name, *each.columns))) for name, each in schema.items() if each.columns]
    required = [columns_named(text) for text in schema.requirements]
    tied += map(set, required)
    reached = set(map(str, taken))
    while more := [each for each in tied if each & reached and not each <= reached]:
        reached = reached.union(*more)
    named = [by_text.get(name, name) for each in required if reached & set(each) for name in each]
    columns = ((name in schema and schema[name].columns) or (name,) for name in named)
    return list(dict.fromkeys(name for each in columns for name in each))


def _expanded(schema: Schema) -> dict[Name, Expression]:
    formulas: dict[Name, Expression] = {}
    for name, formula in formulas_of(schema).items():
        formulas[name] = formula.substituted(formulas)
        if formulas[name].depth > DEEPEST or sum(1 for _ in formulas[name]) > 2_000:
            raise InputError(
                f"With those that it names, the formula of {name!r} has over 2,000 parts, or over "
                f"{DEEPEST} steps in a row. Write it in terms of the columns that are not derived."
            )
    return formulas


def _require_numbers(rows: Rows, at: int) -> None:
    column = rows.column(at)
    if column.dtype.kind != "b" and numbers_in(column) is None:
        raise InputError(
            f"{rows.names[at]!r} is of type {column.dtype}, and a formula or a group needs "
            "numbers. Convert it, or take it out of those."
        )


def _as_rounded(
    schema: Schema, rows: Rows, places: Mapping[Name, Expression], stored: Mapping[Name, Name]
) -> tuple[dict[Name, Expression], list[str]]:
    """The formulas by position, each rounded as its column is, in the data and by its dtype."""
    formulas, notes, numbers = dict(places), [], _numbers_of(rows)
    at_of = {name: rows.names.index(own) for own, name in stored.items() if own in rows.names}
    for name, written in formulas_of(schema).items():
        if not set(written.columns) <= formulas.keys():
            continue
        formulas[name] = formula = written.substituted(formulas)
        if name not in at_of:
            continue
        column = rows.column(at_of[name])
        own = dense(column)
        digits = np.inf if close(own, formula, numbers).all() else decimals_of(own)[0]
        if digits < np.inf and close(own, formula, numbers, 10.0**-digits / 2).all():
            formula = Expression.of("round", formula, digits)
            if written.operation != "round":
                notes.append(
                    f"{name!r} is {schema[name].derived} only after rounding to {digits:g} "
                    "decimals, so it is rounded like that when it is recomputed. To choose, use "
                    "round(..., n) in its formula."
                )
        formulas[name] = as_stored(formula, dtype_of(column), own, numbers)
    return {name: each for name, each in formulas.items() if name in at_of}, notes
