"""The group of each row: the levels of one or several columns, or ranges of their numbers."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from paribus.core.aliases import Level
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, listing
from paribus.data.columns import plain
from paribus.data.neighbourhoods import position_of
from paribus.data.rows import Rows, as_rows

Groups: TypeAlias = "Name | Sequence[Level] | Array | pd.Series | pd.DataFrame | Mapping[Name, Any]"
MISSING = "(missing)"
_MOST_VALUES = 12
"""Months and grades stay as they are. Numbers with more values are cut into ranges."""
_RANGES = 5


@dataclass(frozen=True)
class Grouping:
    """Which group each row of X is in.

    `groups` has a line for each group that has rows, in the order in which they are shown: its name
    in `group`, and under "by 0", "by 1" and so on its value in each of the `columns`. For a column
    that `is_cut` into ranges, that value is the name of the range.
    """

    columns: tuple[str, ...]
    is_cut: tuple[bool, ...]
    groups: pd.DataFrame
    places: Array
    """For each row, its group's line."""
    reference: str | None = None
    """The name of the group that others are compared with, if the user chose one."""

    @classmethod
    def whole(cls) -> Self:
        return cls((), (), pd.DataFrame({"group": ["all"]}), np.zeros(1, np.int64))

    @classmethod
    def of(cls, labels: pd.DataFrame) -> Self:
        """From each row's own values, as `labels_of` gives them."""
        parts = [_classes_of(column) for _, column in labels.items()]
        places = np.zeros(len(labels), np.int64)
        for part in parts:
            places = pd.factorize(places * len(part.names) + part.places, sort=True)[0]
        first_rows = np.unique(places, return_index=True)[1]
        names = [part.names[part.places[first_rows]] for part in parts]
        groups = pd.DataFrame({"group": list(map(", ".join, zip(*names, strict=True)))})
        for at, part in enumerate(parts):
            groups[f"by {at}"] = pd.Series(part.values[part.places[first_rows]], dtype=object)
        return cls(tuple(labels), tuple(part.is_cut for part in parts), groups, places)

    def of_rows(self) -> pd.Series:
        """The name of each row's group, as a category in the order in which groups are shown."""
        codes, names = pd.factorize(self.groups["group"])
        return pd.Series(pd.Categorical.from_codes(codes[self.places], names))


def named_in(by: Any, count: int) -> list[Name] | None:
    """The columns that `by` may name, for a table of `count` rows. None if it holds labels."""
    if _is_name(by):
        return [by]
    if not isinstance(by, list | tuple) or not all(map(_is_name, by)):
        return None
    could_be_names = all(isinstance(each, str) for each in by) and len(set(by)) == len(by)
    return list(by) if len(by) != count or could_be_names else None


def labels_of(by: Any, given: Callable[[], Rows], count: int) -> pd.DataFrame:
    """Each row's own value in each column of `by`. `given` is asked only if a column is named."""
    columns: dict[str, pd.Series] = {}
    for name, labels in _columns(by, given, count):
        if _is_name(labels):
            rows = given()
            at = position_of(labels, rows.names, "column of X, for by:")
            name, labels = rows.names[at], rows.column(at)
        if np.ndim(labels) != 1 or len(labels) != count:
            raise _wrong_length(len(labels), count)
        if str(name) in columns:
            raise InputError(f"by has the column {name!r} twice. Give it once.")
        cells = labels if isinstance(labels, pd.Series | pd.Categorical) else pd.Series(labels)
        columns[str(name)] = pd.Series(cells).reset_index(drop=True)
    if not columns:
        raise InputError("by is empty. Name a column of X, or leave it out.")
    return pd.DataFrame(columns)


def _is_name(by: Any) -> bool:
    return by is None or pd.api.types.is_scalar(by)


def _wrong_length(labels: int, count: int) -> InputError:
    return InputError(
        f"by has {labels:,} labels. Give one for each of the {count:,} rows of X, or name columns."
    )


def _columns(by: Any, given: Callable[[], Rows], count: int) -> list[tuple[Name, Any]]:
    """Each column's name, and either its labels or its name again."""
    if isinstance(by, Mapping | pd.DataFrame):
        return list(by.items())
    if (names := named_in(by, count)) is not None and _are_columns(by, names, given, count):
        return [(name, name) for name in names]
    if isinstance(by, list | tuple) and len(by) != count and not all(map(_is_name, by)):
        return [(_name_of(each, f"group {at}"), each) for at, each in enumerate(by, 1)]
    if len(getattr(by, "shape", ())) == 2:
        table = as_rows(by, "by")
        return [(name, table.column(at)) for at, name in enumerate(table.names)]
    return [(_name_of(by, "group"), by)]


def _are_columns(by: Any, names: list[Name], given: Callable[[], Rows], count: int) -> bool:
    """A list holds labels if it has one for each row, unless they all are the names of columns."""
    if _is_name(by):
        return True
    if len(names) != count:
        if len(set(names)) < len(names):
            raise _wrong_length(len(names), count)
        known = set(map(str, given().names)) if names else set()
        if names and not any(isinstance(each, str) or str(each) in known for each in names):
            raise _wrong_length(len(names), count)
        return True
    try:
        return set(names) <= set(given().names)
    except InputError:  # A saved result has no X.
        return False


def _name_of(labels: Any, otherwise: str) -> Name:
    name = labels if _is_name(labels) else getattr(labels, "name", None)
    return otherwise if name is None or name == "" else name


def require_same_rows(by: Any, ids: pd.Index) -> None:
    """Labels go by position. pandas users expect them to go by index, so the two must agree."""
    for labels in by.values() if isinstance(by, Mapping) else by if isinstance(by, list) else [by]:
        if not isinstance(labels, pd.Series | pd.DataFrame) or labels.index.equals(ids):
            continue
        index = labels.index
        is_own = not index.equals(pd.RangeIndex(len(index)))
        if is_own and len(index) == len(ids) and index.isin(ids).all():
            raise InputError(
                f"by has the ids of X in another order ({listing(index, 3)}). Give by.loc[X.index]."
            )


@dataclass(frozen=True)
class _Classes:
    """The levels or ranges of one column, in order, with the missing values last."""

    places: Array
    names: Array
    values: Array
    is_cut: bool


def _classes_of(labels: pd.Series) -> _Classes:
    column = labels.infer_objects()
    is_cut = column.dtype.kind in "iufmM" and column.nunique() > _MOST_VALUES
    codes, values = _ranges(column) if is_cut else _levels(column)
    names = np.array([*map(text_of, values), MISSING], dtype=object)
    # A file may hold one level as a number at first, and further down as text.
    first_alike = pd.Series(np.arange(len(names))).groupby(names).transform("min").to_numpy()
    objects = np.fromiter([*values, np.nan], object, len(names))
    return _Classes(first_alike[codes], names, objects, is_cut)


def _levels(column: pd.Series) -> tuple[Array, list[Any]]:
    try:
        codes, levels = pd.factorize(column, sort=True)
    except TypeError:  # Levels of several types have no order.
        codes, levels = pd.factorize(column)
    return codes, list(map(plain, levels))


def _ranges(column: pd.Series) -> tuple[Array, list[str]]:
    """About as many rows in each, and equal values together. A range is named by its ends."""
    codes, values = pd.factorize(column, sort=True)
    counts = np.bincount(codes[codes >= 0])
    ranges = pd.factorize((counts.cumsum() - counts) * _RANGES // counts.sum())[0]
    firsts = np.flatnonzero(np.diff(ranges, prepend=-1))
    ends = list(zip(values[firsts], values[np.append(firsts[1:], 0) - 1], strict=True))
    for digits in range(4, 18):  # As many as it takes to keep neighbouring ranges apart.
        texts = [[text_of(end, digits) for end in pair] for pair in ends]
        if all(before[1] != after[0] for before, after in itertools.pairwise(texts)):
            break
    return np.append(ranges, -1)[codes], [" to ".join(dict.fromkeys(each)) for each in texts]


def text_of(value: object, digits: int = 17) -> str:
    """What a group is called. A year has no comma, and a whole number no point."""
    if not isinstance(value, float | np.floating):
        return str(value).removesuffix(" 00:00:00")
    digits = max(digits, len(f"{abs(value):.0f}"))
    return np.format_float_positional(value, digits, fractional=False, trim="-")
