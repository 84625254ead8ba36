"""What each feature is and which values it may take."""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import tomli_w

from paribus.core import limits
from paribus.core.aliases import FilePath, Level, TableLike
from paribus.core.arrays import Array, Name, spread
from paribus.core.documents import Section, parse_toml, read_text, validate
from paribus.core.errors import InputError, amount, one_of, unknown
from paribus.core.isolation import isolated
from paribus.data.rows import Rows, as_rows

VERSION = 1
KINDS = ("continuous", "integer", "categorical", "fixed")
_LARGEST_WHOLE = 2.0**53
_DATE = re.compile(r"\d{4}([-/.]\d\d?){2}\b|(\d\d?[-/.]){2}\d{4}\b")


@dataclass(frozen=True)
class Feature:
    """One column. A `fixed` one (dates, free text) reaches the model but is never moved.

    `span` scales the radius, and `bulk` holds the 5th and 95th percentiles. `frozen` and
    `direction` ("up" or "down") restrict recourse only.
    """

    name: Name
    kind: str
    low: float = -math.inf
    high: float = math.inf
    span: float = 0.0
    bulk: tuple[float, float] | None = None
    levels: tuple[Level, ...] = ()
    frozen: bool = False
    direction: str | None = None
    ordered: bool = False

    def __post_init__(self) -> None:
        of = f"of {self.name!r}"
        one_of(f"kind {of}:", self.kind, KINDS)
        one_of(f"direction {of}:", self.direction, ("up", "down", None))
        amount(f"The span {of}", self.span, zero=True)
        if not self.low <= self.high:
            raise InputError(f"The bounds {of} are {self.low} to {self.high}. Put the lower first.")
        if self.kind == "integer" and np.ceil(self.low) > self.high:
            raise InputError(f"No integer lies within the bounds {of}. Widen them.")
        remedy = "Group the rare levels, or give the feature the kind 'fixed'."
        limits.within(f"Levels {of}", len(self.levels), limits.LEVELS, remedy)
        object.__setattr__(self, "levels", tuple(dict.fromkeys(map(plain, self.levels))))
        object.__setattr__(self, "bulk", self.bulk and tuple(self.bulk))
        if self.kind == "categorical" and self.direction and self.ranks is None:
            raise InputError(
                f"The levels {of} have no order. List them from low to high with ordered=True, "
                "or remove its direction."
            )

    @property
    def ranks(self) -> Array | None:
        """Each level's place in their order, if they have one. False comes before True."""
        if self.kind == "categorical" and self.ordered:
            return np.arange(len(self.levels))
        truths = self.levels and all(isinstance(level, bool) for level in self.levels)
        return np.array(self.levels, dtype=np.int64) if truths else None

    @property
    def numeric(self) -> bool:
        return self.kind in ("continuous", "integer")


class Schema(Mapping[Name, Feature]):
    """Features by name. A schema is never changed: `edit` returns a new one."""

    def __init__(self, features: Iterable[Feature]) -> None:
        self._features: dict[Name, Feature] = {}
        for feature in features:
            if self._features.setdefault(feature.name, feature) is not feature:
                raise InputError(f"The schema lists {feature.name!r} twice. Keep just one.")

    def __getitem__(self, name: Name) -> Feature:
        return self._features[name]

    def __iter__(self) -> Iterator[Name]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __repr__(self) -> str:
        return self.to_toml()

    @classmethod
    @isolated
    def infer(cls, X: TableLike) -> "Schema":
        """Kinds, bounds, spans and levels as they are in the rows `X`."""
        return infer(as_rows(X), {})

    def edit(self, name: Name, /, **changes: Any) -> "Schema":
        """A copy in which one feature has these fields, as in `edit("Age", frozen=True)`."""
        if name not in self:
            raise unknown("feature", name, list(self))
        fields = [field.name for field in dataclasses.fields(Feature)]
        for key in changes:
            one_of("field", key, fields)
        edited = dataclasses.replace(self[name], **changes)
        return Schema(edited if key == name else self[key] for key in self)

    def to_toml(self) -> str:
        entries = (f"\n[[feature]]\n{tomli_w.dumps(entry)}" for entry in to_entries(self))
        return f"version = {VERSION}\n" + "".join(entries)

    @classmethod
    def from_toml(cls, source: str | PathLike[str]) -> "Schema":
        """Read a schema from a file, or from the text that `to_toml` returns."""
        is_text = isinstance(source, str) and "\n" in source
        place = "The schema" if is_text else str(source)
        text = str(source) if is_text else read_text(source)
        document = validate(_Document, parse_toml(text, place, VERSION), place)
        return from_entries(document.feature, place)


class _Document(Section):
    version: int
    feature: list[dict[str, Any]]


class _Entry(Section):
    name: str | int
    kind: str
    low: float = -math.inf
    high: float = math.inf
    span: float | None = None
    bulk: list[float] | None = None
    levels: list[str | bool | int | float] = []  # noqa: RUF012 - pydantic copies defaults
    frozen: bool = False
    direction: str | None = None
    ordered: bool = False


SchemaLike: TypeAlias = "Schema | FilePath | TableLike | None"
"""A schema, its file, or reference data to infer one from."""


def to_entries(schema: Schema) -> list[dict[str, Any]]:
    """Each feature as a plain table of the fields that are not at their defaults."""
    entries = []
    for feature in schema.values():
        entry = {
            field.name: getattr(feature, field.name)
            for field in dataclasses.fields(Feature)
            if getattr(feature, field.name) != field.default
        }
        entries.append({key: _storable(value) for key, value in entry.items()})
    return entries


def _storable(value: Any) -> Any:
    if isinstance(value, tuple):
        return [part if isinstance(part, str | int | float) else str(part) for part in value]
    return plain(value)


def from_entries(entries: list[dict[str, Any]], place: str) -> Schema:
    features = []
    for number, entry in enumerate(entries, 1):
        fields = validate(_Entry, entry, f"{place}, feature {number}").model_dump()
        if fields["span"] is None:
            width = fields["high"] - fields["low"]
            fields["span"] = width if math.isfinite(width) and width > 0 else 0.0
        features.append(Feature(**fields))
    return Schema(features)


def plain(value: Any) -> Any:
    """A numpy scalar as the Python one, so that it prints and saves as the user wrote it."""
    return value.item() if isinstance(value, np.generic) else value


def numbers_in(column: pd.Series) -> Array | None:
    """The column as floats, or None if it holds anything but numbers and missing values."""
    if column.dtype == object:
        inferred = pd.api.types.infer_dtype(column.dropna())
        if inferred not in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
            return None
    elif column.dtype.kind not in "iuf":
        return None
    values: Array = column.to_numpy(dtype=np.float64, na_value=np.nan)
    if np.isinf(values).any():
        raise InputError(
            f"The column {column.name!r} holds an infinity, at position "
            f"{int(np.isinf(values).argmax())}. Replace it with a number or a missing value."
        )
    return values


def infer(rows: Rows, known: Mapping[Name, tuple[Level, ...]]) -> Schema:
    """The schema of `rows`. `known` holds the levels that the model was trained on."""
    features = []
    for position, name in enumerate(rows.names):
        column = rows.column(position).rename(name)
        if name in known:
            levels = known[name] or sorted(column.dropna().unique().tolist(), key=str)
            order = list(column.dtype.categories) if _is_ordered(column) else []
            ordered = bool(order) and set(levels) <= set(order)
            levels = sorted(levels, key=order.index) if ordered else levels
            features.append(Feature(name, "categorical", levels=tuple(levels), ordered=ordered))
        elif (values := numbers_in(column)) is not None:
            whole_dtype = column.dtype.kind in "iu"
            features.append(_numeric(name, values, whole_dtype, rows.kind.has_columns))
        else:
            features.append(_levelled(name, column))
    return Schema(features)


def _numeric(name: Name, values: Array, whole_dtype: bool, is_column: bool) -> Feature:
    present = np.sort(values[~np.isnan(values)])
    if not len(present):
        return Feature(name, "continuous")
    low, high = float(present[0]), float(present[-1])
    too_large = max(-low, high) >= _LARGEST_WHOLE
    if whole_dtype and too_large:
        return Feature(name, "fixed")
    if len(values) == 1:  # One row says nothing about bounds, nor whether floats stay whole.
        return Feature(name, "integer" if whole_dtype else "continuous")
    whole = is_column and not too_large and bool((present == np.floor(present)).all())
    kind = "integer" if whole_dtype or whole else "continuous"
    bulk = np.percentile(present, [5, 95]).tolist()
    return Feature(name, kind, low, high, spread(present), (bulk[0], bulk[1]))


def _is_ordered(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def _levelled(name: Name, column: pd.Series) -> Feature:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Feature(
            name, "categorical", levels=tuple(column.dtype.categories), ordered=_is_ordered(column)
        )
    present = column.dropna()
    if pd.api.types.infer_dtype(present) not in ("string", "boolean", "mixed-integer"):
        return Feature(name, "fixed")
    levels = present.unique().tolist()
    dates = all(isinstance(level, str) and _DATE.match(level) for level in levels)
    if dates or is_free_text(len(levels), len(present)):
        return Feature(name, "fixed")
    return Feature(name, "categorical", levels=tuple(sorted(levels, key=str)))


def is_free_text(distinct: int, total: int) -> bool:
    return distinct > 1_000 or distinct > max(20, total / 2)
