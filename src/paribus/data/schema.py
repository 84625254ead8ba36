"""A schema: the features by name, and what belongs together."""

import dataclasses
import datetime
import graphlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from os import PathLike
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
import tomli_w
from pydantic import Field

from paribus.core.aliases import FilePath, Level, Record, TableLike
from paribus.core.arrays import Array, Name
from paribus.core.documents import StrictDocument, parse_toml, read_text, validate
from paribus.core.errors import InputError, listing, one_of, suggestion, unknown
from paribus.core.formats import Format, unchanged
from paribus.core.isolation import isolated
from paribus.core.pickling import public
from paribus.core.sections import from_section
from paribus.data import channels, inference
from paribus.data.columns import from_days, plain
from paribus.data.conditions import parse_condition
from paribus.data.expression import Expression
from paribus.data.feature import OTHER, TIMES, Feature
from paribus.data.learning.columns import Column, numeric_columns
from paribus.data.learning.draft import Draft, Learnt
from paribus.data.learning.formulas import Formula
from paribus.data.learning.groups import level_names
from paribus.data.learning.patterns import Given, find_patterns
from paribus.data.learning.suspicions import suspicions_of
from paribus.data.rows import as_rows
from paribus.data.summary import as_html
from paribus.data.totals import without_totals

FORMAT = Format("schema", (unchanged, unchanged))
_KEPT_VALUES = 20_000


@public
class Schema(Mapping[Name, Feature]):
    """What each feature is, which values it may take, and which columns belong together.

    A schema maps names to `Feature`s, and is never changed: `edit`, `group` and `require` return a
    new one.

    Parameters
    ----------
    features : iterable of Feature
        Usually they come from `infer` or `from_toml` instead.
    requirements : iterable of str, default=()
        Conditions that every input meets: see `require`.

    Examples
    --------
    >>> from paribus import Feature, Schema
    >>> Schema([Feature("Age", "integer", low=18, high=99, span=50)])["Age"].high
    99
    """

    _seen: Mapping[Name, Array] = MappingProxyType({})
    """After `infer`, each numeric column's values in order, or an even share of them."""
    _learnt = Learnt()
    """After `infer`, what it found, so that this can give way to the user's word."""
    _requirements: tuple[str, ...] = ()

    def __init__(self, features: Iterable[Feature], requirements: Iterable[str] = ()) -> None:
        self._features: dict[Name, Feature] = {}
        for feature in features:
            if self._features.setdefault(feature.name, feature) is not feature:
                raise InputError(f"The schema lists {feature.name!r} twice. Keep just one.")
        columns = [*self, *(name for feature in self.values() for name in feature.columns)]
        if twice := [name for name, count in Counter(columns).items() if count > 1]:
            raise InputError(
                f"The schema has {listing(twice)} in a group, and again. Keep just one."
            )
        formulas_of(self)
        texts = [requirements] if isinstance(requirements, str) else list(requirements)
        for text in texts:
            _require_known_columns(text, columns)
        self._requirements = tuple(dict.fromkeys(texts))

    def __getitem__(self, name: Name) -> Feature:
        return self._features[name]

    def __iter__(self) -> Iterator[Name]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Schema) and set(self.requirements) != set(other.requirements):
            return False
        return super().__eq__(other)

    def __repr__(self) -> str:
        return self.to_toml()

    def _repr_html_(self) -> str:
        required = [f"Required: {each}" for each in self.requirements]
        return as_html(list(self.values()), [*required, *self._doubts])

    @property
    def _doubts(self) -> list[str]:
        """What the rows that it was inferred from suggest, and it neither states nor denies."""
        columns = [name for each in self.values() for name in (each.name, *each.columns)]
        return [each.message for each in suspicions_of(self._learnt.doubted, self, columns)]

    def __getstate__(self) -> dict[str, Any]:
        """The user's data stays out of a pickle."""
        return {"_features": self._features, "_requirements": self._requirements}

    def _draft(self) -> Draft:
        return Draft(self.values(), self._learnt)

    def _with(self, features: Iterable[Feature], *requirements: str) -> "Schema":
        """Other features, with the same requirements and any further ones."""
        schema = Schema(features, (*self.requirements, *requirements))
        schema._seen, schema._learnt = self._seen, self._learnt
        return schema

    def _as_in(self, draft: Draft) -> "Schema":
        schema = self._with(draft.features.values())
        schema._learnt = draft.learnt
        return schema

    @property
    def requirements(self) -> tuple[str, ...]:
        """The conditions that every input meets, as they were given to `require`.

        Returns
        -------
        tuple of str

        Examples
        --------
        >>> import paribus
        >>> X, y = paribus.credit_data()
        >>> paribus.Schema.infer(X).require("Amount <= Price").requirements
        ('Amount <= Price',)
        """
        return self._requirements

    def require(self, condition: str, /) -> "Schema":
        """A copy in which inputs that break a condition don't exist.

        No row is moved to such an input, by any verb. A given row that breaks the condition is
        not forced to repair it, and is not made worse. A requirement is never inferred.

        Parameters
        ----------
        condition : str
            Such as "open_lines <= total_lines", with backticks around a name that has spaces. It
            is parsed, and never run as code.

        Returns
        -------
        Schema

        Examples
        --------
        >>> import paribus
        >>> X, y = paribus.credit_data()
        >>> schema = paribus.Schema.infer(X).require("Amount <= Price")
        >>> schema == paribus.Schema.from_toml(schema.to_toml())
        True
        """
        return self._with(self.values(), condition)

    @classmethod
    @isolated
    def infer(cls, X: TableLike) -> "Schema":
        """Kinds, bounds, spans and levels as they are in some rows, and what those rows show.

        A column that is a formula of others in every row becomes `derived`, indicator columns
        become a group, customary codes such as 999 become `special`, and a number that takes only
        a few values gets `values`. All of that gives way to `edit` and `group`.

        Parameters
        ----------
        X : frame, array or sparse matrix
            Reference data, such as the training set.

        Returns
        -------
        Schema

        Examples
        --------
        >>> import paribus
        >>> X, y = paribus.credit_data()
        >>> paribus.Schema.infer(X)["Records"].levels
        ('no', 'yes')
        >>> paribus.Schema.infer(X.assign(ratio=X["Amount"] / X["Price"]))["ratio"].derived
        'Amount / Price'
        """
        rows = without_totals(as_rows(X))
        columns = numeric_columns(rows)
        patterns = find_patterns(columns, Given())
        derived = [each.column for each in patterns if isinstance(each, Formula)]
        schema = cls(())._as_in(Draft.of(inference.infer(rows, {}, derived), patterns, columns))
        schema._seen = {each.name: _even_share(each) for each in columns}
        return schema

    def edit(self, name: Name, /, **changes: object) -> "Schema":
        """A copy in which one feature has other fields.

        Parameters
        ----------
        name : str or int
            The feature.
        **changes
            New values for the fields of `Feature`. With `special`, a bound and a span that were
            inferred from those codes shrink to the amounts. `independent=True` takes back all
            that `infer` learnt of the column. Editing one column of a group that it found takes
            that group apart.

        Returns
        -------
        Schema

        Examples
        --------
        >>> import paribus
        >>> X, y = paribus.credit_data()
        >>> schema = paribus.Schema.infer(X).edit("Age", frozen=True).edit("Income", low=0)
        >>> schema["Age"].frozen
        True
        """
        for key in changes:
            one_of("field", key, [field.name for field in dataclasses.fields(Feature)])
        draft = self._draft()
        group = draft.group_of(name)
        if group and name in self and changes.get("independent"):
            return reduce(lambda s, each: s.edit(each, independent=True), group.columns, self)
        if group and name not in self:
            draft.retract(group)
        if name not in draft.features:
            raise unknown("feature", name, list(self))
        draft.give_way(name, changes)
        feature = draft.features[name]
        implied: dict[str, object] = {
            "guessed": [key for key in feature.guessed if key not in changes]
        }
        if np.size(changes.get("values", ())):  # type: ignore[arg-type]
            implied |= {"low": -math.inf, "high": math.inf, "span": 0.0, "guessed": ()}
        if changes.get("independent"):
            implied["derived"] = None
        if changes.get("derived"):
            implied |= {"independent": False, "values": ()}
        edited = dataclasses.replace(feature, **implied | changes)  # type: ignore[arg-type]
        if edited.special and name in self._seen:
            shrunk = inference.without_codes(edited, self._seen[name])
            kept = {key: getattr(edited, key) for key in ("span", "bulk") if key in changes}
            edited = dataclasses.replace(shrunk, **kept)
        draft.features[name] = edited
        if name == channels.PIXELS and changes.keys() & {"low", "high", "span"}:
            # What is said of all pixels holds for every channel.
            draft.features = {n: f for n, f in draft.features.items() if not channels.is_channel(n)}
        return self._as_in(draft)

    def group(
        self,
        name: Name,
        /,
        columns: Sequence[Name],
        *,
        levels: Sequence[Level] | None = None,
        dropped: Level = None,
    ) -> "Schema":
        """A copy in which some indicator columns are one categorical feature.

        Parameters
        ----------
        name : str
            The new feature's name.
        columns : sequence of str or int
            Columns of zeros and ones, of which at most one is 1 in each row.
        levels : sequence, optional
            What to call each column's level. By default its name, without the prefix that all
            share.
        dropped : optional
            What to call the level that has no column, and is meant where all are 0. By default
            there is one, called "(other)", if some row has it.

        Returns
        -------
        Schema

        Examples
        --------
        >>> import pandas as pd, paribus
        >>> X = pd.get_dummies(pd.DataFrame({"Home": ["own", "rent", "kin"]}), drop_first=True)
        >>> schema = paribus.Schema.infer(X).group("Home", columns=list(X), dropped="kin")
        >>> schema["Home"].levels
        ('own', 'rent', 'kin')
        """
        columns = [columns] if isinstance(columns, str) else list(map(plain, columns))
        draft = self._draft()
        for column in columns:
            if group := draft.group_of(column):
                draft.retract(group)
        regrouped = [each for each in self.values() if set(columns) >= set(each.columns)]
        known = [*draft.features, *(column for each in regrouped for column in each.columns)]
        if lacking := [each for each in columns or [None] if each not in known]:
            raise unknown("column", lacking[0], list(self))
        own: list[Level] = [*level_names(columns)] if levels is None else list(levels)
        shares = [np.mean(seen) if len(seen := self._seen.get(c, ())) else 1 for c in columns]
        if dropped is None and len(own) == len(columns) and sum(shares) < 1 - 1e-9:
            dropped = OTHER
        if dropped is not None:
            own.append(dropped)
        draft.put(Feature(name, "categorical", levels=tuple(own), columns=tuple(columns)))
        return self._as_in(draft)

    def to_toml(self) -> str:
        """The text of a schema file.

        Returns
        -------
        str

        Examples
        --------
        >>> from paribus import Feature, Schema
        >>> print(Schema([Feature("Notes", "fixed")]).to_toml())
        version = 3
        <BLANKLINE>
        [[feature]]
        name = "Notes"
        kind = "fixed"
        <BLANKLINE>
        """
        entries = (
            f"\n[[feature]]\n{tomli_w.dumps(each)}" for each in map(_terse, to_entries(self))
        )
        head: dict[str, object] = {"version": FORMAT.version}
        if self.requirements:
            head["require"] = self.requirements
        return tomli_w.dumps(head) + "".join(entries)

    @classmethod
    def from_toml(cls, source: str | PathLike[str]) -> "Schema":
        """Read a schema.

        Parameters
        ----------
        source : path or str
            A file, or the text that `to_toml` returns.

        Returns
        -------
        Schema

        Examples
        --------
        >>> from paribus import Feature, Schema
        >>> schema = Schema([Feature("Age", "integer", low=18, high=99, span=50)])
        >>> Schema.from_toml(schema.to_toml()) == schema
        True
        """
        is_text = isinstance(source, str) and "\n" in source
        place = "The schema" if is_text else str(source)
        text = str(source) if is_text else read_text(source)
        document = validate(_Document, parse_toml(text, place, FORMAT), place)
        return from_entries(document.feature, place, document.require)


SchemaLike: TypeAlias = "Schema | FilePath | TableLike | None"
"""A schema, its file, or reference data to infer one from."""


def _even_share(column: Column) -> Array:
    """Its values in order, or an even share of them with the rarer ones at both ends."""
    values = np.sort(column.values[np.isfinite(column.values)])
    distinct = np.unique(values)
    if set(distinct[:3]) <= {0, 1}:
        return values.astype(np.uint8)
    if len(values) <= _KEPT_VALUES:
        return values
    share = values[:: len(values) // _KEPT_VALUES]
    return np.concatenate([distinct[:32], share, distinct[-32:]])


def formulas_of(schema: Schema) -> dict[Name, Expression]:
    """Each derived column's formula, after those of its inputs, on the schema's own names."""
    written = {name: formula for name, each in schema.items() if (formula := each._formula)}
    if not written:
        return {}
    known = [*(name for name in schema if not schema[name].columns)]
    known += [name for feature in schema.values() for name in feature.columns]
    by_text: dict[Name, Expression] = {str(name): Expression.column(name) for name in known}
    for name, formula in written.items():
        for column in formula.columns:
            if column not in by_text:
                raise InputError(
                    f"The formula of {name!r} names {column!r}, which is no column of the schema. "
                    + suggestion(column, known)
                )
        written[name] = formula.substituted(by_text)
    try:
        order = graphlib.TopologicalSorter({name: each.columns for name, each in written.items()})
        return {name: written[name] for name in order.static_order() if name in written}
    except graphlib.CycleError as error:
        cycle = " from ".join(map(repr, reversed(error.args[1])))
        raise InputError(
            f"These formulas go round in a cycle: {cycle}. Remove one of them."
        ) from None


def columns_named(requirement: str) -> list[str]:
    """The columns in a requirement, as it spells them."""
    return list(map(str, parse_condition(requirement).columns))


def _require_known_columns(requirement: str, known: Sequence[Name]) -> None:
    for column in columns_named(requirement):
        if column not in map(str, known):
            raise InputError(
                f"The requirement {requirement!r} names {column!r}, which is no column of the "
                f"schema. {suggestion(column, known)}"
            )


class _Document(StrictDocument):
    version: int
    require: list[str] | str = Field(default_factory=list)
    feature: list[dict[str, Any]]


def to_entries(schema: Schema) -> list[dict[str, Any]]:
    """Each feature as a plain table of the fields that are not at their defaults."""
    return [
        {
            field.name: _storable(
                getattr(feature, field.name),
                feature.kind == "date" and field.name in ("low", "high", "bulk"),
            )
            for field in dataclasses.fields(Feature)
            if getattr(feature, field.name) != field.default
        }
        for feature in schema.values()
    ]


def _terse(entry: dict[str, Any]) -> dict[str, Any]:
    """Without the range that its values imply, which would shut out one that is added by hand."""
    if values := entry.get("values"):
        implied = {"low": values[0], "high": values[-1], "span": values[-1] - values[0]}
        if all(entry.get(key) == each for key, each in implied.items()):
            return {key: each for key, each in entry.items() if key not in implied}
    return entry


def _storable(value: Any, is_date: bool) -> object:
    if isinstance(value, tuple):
        return [_storable(part, is_date) for part in value]
    if is_date:
        return str(from_days(np.array([value]), True)[0]).removesuffix(" 00:00:00")
    value = plain(value)
    return value if isinstance(value, str | int | float) else str(value)


def from_entries(entries: Sequence[Record], place: str, requirements: Iterable[str] = ()) -> Schema:
    features = []
    for number, entry in enumerate(entries, 1):
        if "require" in entry:  # In TOML, a key after a table's heading belongs to that table.
            raise InputError(
                f"{place}, feature {number}: require belongs to the whole schema. Move it above "
                "the first [[feature]]."
            )
        types: dict[str, object] = {
            "values": tuple[int | float, ...],
            "levels": tuple[str | bool | int | float, ...],
            "special": tuple[int | float, ...],
            "moves": object,
        }
        if entry.get("kind") in TIMES:
            time = float | str | datetime.datetime | datetime.date
            types |= {"low": time, "high": time, "span": time, "bulk": tuple[time, time]}
        feature = from_section(Feature, entry, f"{place}, feature {number}", **types)
        width = feature.high - feature.low
        spanned = "span" not in entry and math.isfinite(width)
        features.append(dataclasses.replace(feature, span=width) if spanned else feature)
    return Schema(features, requirements)
