"""The group of each row: a column's levels, or ranges of its numbers."""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from paribus.core.aliases import Level
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError
from paribus.data.neighbourhoods import position_of
from paribus.data.rows import Rows
from paribus.report.text import called

Groups: TypeAlias = "Name | Sequence[Level] | Array | pd.Series"
MISSING = "(missing)"
_MOST_VALUES, _BINS = 12, 5


def is_name(by: Any) -> bool:
    return np.ndim(by) == 0


def name_of(by: Any) -> str:
    name = by if is_name(by) else getattr(by, "name", None)
    return "group" if name is None else str(name)


def labels_of(by: Any, given: Rows | None, count: int) -> pd.Series:
    """Each row's own value, under the name of the groups."""
    name = name_of(by)
    if is_name(by):
        assert given is not None
        by = given.column(position_of(by, given.names, "column of X, for by:"))
    if np.ndim(by) != 1 or len(by) != count:
        raise InputError(f"by has {len(by)} labels. Give one for each of the {count} rows of X.")
    return pd.Series(by, name=name).reset_index(drop=True)


def groups_of(by: Any, given: Rows | None, count: int) -> pd.Series:
    return grouped(labels_of(by, given, count), np.ones(count))


def grouped(labels: pd.Series, rows: Array) -> pd.Series:
    """A category of text, in the order in which groups are shown. Each label has some `rows`."""
    column = labels.infer_objects()
    many = column.dtype.kind in "iufmM" and column.nunique() > _MOST_VALUES
    codes, names = _ranges(column, rows) if many else _levels(column)
    texts = np.array([*names, MISSING], dtype=object)
    return pd.Series(pd.Categorical(texts[codes], list(dict.fromkeys(texts))), name=labels.name)


def _levels(column: pd.Series) -> tuple[Array, list[str]]:
    try:
        codes, levels = pd.factorize(column, sort=True)
    except TypeError:  # Levels of several types have no order.
        codes, levels = pd.factorize(column)
    return codes, list(map(_text, levels))


def _ranges(column: pd.Series, rows: Array) -> tuple[Array, list[str]]:
    """About as many rows in each, and equal values together. A range is named by its ends."""
    counts = pd.Series(rows, column.index).groupby(column).sum()
    codes = column.map((counts.cumsum() - counts) * _BINS // counts.sum()).fillna(-1)
    ends = column.groupby(codes).agg(["min", "max"]).drop(-1, errors="ignore")
    for digits in range(4, 18):  # As many as it takes to keep neighbouring ranges apart.
        texts = [[_text(end, digits) for end in line] for line in ends.itertuples(index=False)]
        if all(before[1] != after[0] for before, after in itertools.pairwise(texts)):
            break
    return ends.index.get_indexer(codes), [" to ".join(dict.fromkeys(each)) for each in texts]


def _text(value: object, digits: int = 17) -> str:
    if not isinstance(value, float | np.floating):
        return str(value).removesuffix(" 00:00:00")
    digits = max(digits, len(f"{abs(value):.0f}"))
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def described(labels: pd.Series) -> str:
    """What the groups are, from their labels, which are named after the column."""
    kind = "within one range" if any(" to " in str(each) for each in labels.unique()) else ""
    return f"Each group is the rows {kind or 'with one value'} of {called(labels.name)}."
