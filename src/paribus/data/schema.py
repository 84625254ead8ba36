"""A schema: the features by name, and what belongs together."""

import dataclasses
import datetime
import graphlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
import tomli_w
from pydantic import Field

from paribus.core.aliases import FilePath, Level, Record, TableLike
from paribus.core.arrays import Array, Name
from paribus.core.documents import Section, parse_toml, read_text, validate
from paribus.core.errors import InputError, listing, one_of, suggestion, unknown, warn
from paribus.core.formats import Format, unchanged
from paribus.core.isolation import isolated
from paribus.core.pickling import public
from paribus.core.sections import from_section
from paribus.data import channels, inference
from paribus.data.columns import from_days, numbers_in, plain
from paribus.data.conditions import parse_condition
from paribus.data.expression import Expression
from paribus.data.feature import TIMES, Feature
from paribus.data.formulas import suspected_formulas
from paribus.data.rows import Rows, as_rows

FORMAT = Format("schema", (unchanged, unchanged))
OTHER = "(other)"
"""The level of a group that has no column, unless the user names it."""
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
    _requirements: tuple[str, ...] = ()

    def __init__(self, features: Iterable[Feature], requirements: Iterable[str] = ()) -> None:
        self._features: dict[Name, Feature] = {}
        for feature in features:
            if self._features.setdefault(feature.name, feature) is not feature:
                raise InputError(f"The schema lists {feature.name!r} twice. Keep just one.")
        columns = [*self, *(name for feature in self.values() for name in feature.columns)]
        if twice := {name for name in columns[len(self) :] if columns.count(name) > 1}:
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

    def __getstate__(self) -> dict[str, Any]:
        """The user's data stays out of a pickle."""
        return {"_features": self._features, "_requirements": self._requirements}

    def _with(self, features: Iterable[Feature], *requirements: str) -> "Schema":
        """Other features, with the same requirements and any further ones."""
        schema = Schema(features, (*self.requirements, *requirements))
        schema._seen = self._seen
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
        """Kinds, bounds, spans and levels as they are in some rows.

        It warns of a column that is the sum, difference, product or ratio of two others.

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
        """
        rows = as_rows(X)
        schema = cls(inference.infer(rows, {}))
        schema._seen = dict(_values_seen(rows))
        for formula in suspected_formulas(rows):
            warn(formula.message)
        return schema

    def edit(self, name: Name, /, **changes: object) -> "Schema":
        """A copy in which one feature has other fields.

        Parameters
        ----------
        name : str or int
            The feature.
        **changes
            New values for the fields of `Feature`. With `special`, a bound and a span that were
            inferred from those codes shrink to the amounts.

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
        if name not in self:
            raise unknown("feature", name, list(self))
        for key in changes:
            one_of("field", key, [field.name for field in dataclasses.fields(Feature)])
        implied: dict[str, object] = {
            "guessed": [key for key in self[name].guessed if key not in changes]
        }
        if np.size(changes.get("values", ())):  # type: ignore[arg-type]
            implied |= {"low": -math.inf, "high": math.inf, "span": 0.0, "guessed": ()}
        edited = dataclasses.replace(self[name], **implied | changes)  # type: ignore[arg-type]
        if edited.special and name in self._seen:
            shrunk = inference.without_codes(edited, self._seen[name])
            kept = {key: getattr(edited, key) for key in ("span", "bulk") if key in changes}
            edited = dataclasses.replace(shrunk, **kept)
        # What is said of all pixels holds for every channel.
        is_shared = name == channels.PIXELS and changes.keys() & {"low", "high", "span"}
        names = [key for key in self if not (is_shared and channels.is_channel(key))]
        return self._with(edited if key == name else self[key] for key in names)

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
        for column in columns or [None]:
            if column not in self:
                raise unknown("column", column, list(self))
        own = _level_names(columns) if levels is None else list(levels)
        shares = [self._seen[each].mean() if each in self._seen else 1 for each in columns]
        if dropped is None and len(own) == len(columns) and sum(shares) < 1 - 1e-9:
            dropped = OTHER
        own += [dropped] * (dropped is not None)
        grouped = Feature(name, "categorical", levels=tuple(own), columns=tuple(columns))
        first = next(key for key in self if key in columns)
        return self._with(
            grouped if key == first else self[key]
            for key in self
            if key == first or key not in columns
        )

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
        entries = (f"\n[[feature]]\n{tomli_w.dumps(entry)}" for entry in to_entries(self))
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


def _values_seen(rows: Rows) -> Iterator[tuple[Name, Array]]:
    for at, name in enumerate(rows.kind.columns(rows.names)):
        column = rows.column(at)
        values = numbers_in(column.astype("Float64") if column.dtype.kind == "b" else column)
        if values is None or not len(values := np.sort(values[~np.isnan(values)])):
            continue
        distinct = np.unique(values)
        if len(values) > _KEPT_VALUES and len(distinct) > 2:
            share = values[:: len(values) // _KEPT_VALUES]
            values = np.concatenate([distinct[:32], share, distinct[-32:]])
        yield (
            name,
            values.astype(np.uint8)
            if set(distinct[:3]) <= {0, 1} and distinct[-1] <= 1
            else values,
        )


def _level_names(columns: Sequence[Name]) -> list[Level]:
    stems = {re.sub(r"[^_=:. ]*$", "", str(each)) for each in columns}
    prefix = min(stems, key=len)
    shared = all(
        isinstance(each, str) and each.startswith(prefix) and each != prefix for each in columns
    )
    return [str(each).removeprefix(prefix) if shared else each for each in columns]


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


class _Document(Section):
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
