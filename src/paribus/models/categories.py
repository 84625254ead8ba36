"""Frames for the libraries that store each category's training levels and work on their codes."""

from collections.abc import Mapping

import narwhals as nw
import numpy as np
import pandas as pd

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, dense

Levels = Mapping[int, tuple[Level, ...]]
MISSING_CODE = -1
"""pandas' code for a missing level."""


def as_pandas(rows: TableLike) -> TableLike:
    """Any frame as a pandas one; arrays as they are."""
    frame = nw.from_native(rows, eager_only=True, pass_through=True)
    return frame.to_pandas() if isinstance(frame, nw.DataFrame) else rows


def columns_of_levels(rows: TableLike) -> list[int]:
    """A frame's categories, and its columns of text, which is how a file gives a category."""
    frame = as_pandas(rows)
    if not isinstance(frame, pd.DataFrame):
        return []
    return [
        at
        for at, dtype in enumerate(frame.dtypes)
        if dtype == "category" or (dtype.kind in "OU" and _is_text(frame.iloc[:, at]))
    ]


def _is_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column.dropna()) in ("string", "empty")


def with_training_levels(rows: TableLike, levels: Levels) -> TableLike:
    """The rows with each category in its training order, and plain dtypes for the numbers."""
    frame = as_pandas(rows)
    if not isinstance(frame, pd.DataFrame):
        return rows
    frame = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if levels.get(position):
            frame.isetitem(position, recoded(frame.iloc[:, position], levels[position]))
        elif dtype == object or (dtype.kind in "iufb" and not isinstance(dtype, np.dtype)):  # noqa: E721
            frame.isetitem(position, dense(frame.iloc[:, position]))
    return frame


def with_categories(rows: TableLike, levels: Levels) -> TableLike:
    """A frame's columns that have training `levels` as categories, which a file does not say."""
    if not isinstance(rows, pd.DataFrame):
        return rows
    plain = [at for at, dtype in enumerate(rows.dtypes) if at in levels and dtype != "category"]
    frame = rows.copy(deep=False) if plain else rows
    for at in plain:
        frame.isetitem(at, recoded(frame.iloc[:, at], levels[at]))
    return frame


def recoded(column: pd.Series, levels: tuple[Level, ...]) -> pd.Categorical:
    found, seen = pd.factorize(column)
    lookup = {level: code for code, level in enumerate(levels)}
    codes = [lookup.setdefault(level, len(lookup)) for level in list(seen)]
    return pd.Categorical.from_codes(np.array([*codes, -1])[found], list(lookup))


def as_codes(rows: TableLike, levels: Levels) -> Array:
    """The numbers that the library sees. A level that is new to it is a missing value."""
    frame = with_training_levels(rows, levels)
    if isinstance(frame, pd.DataFrame):
        for position, dtype in enumerate(frame.dtypes):
            if isinstance(dtype, pd.CategoricalDtype):
                codes = frame.iloc[:, position].cat.codes.to_numpy()
                known = len(levels.get(position) or dtype.categories)
                frame.isetitem(position, np.where((codes < 0) | (codes >= known), np.nan, codes))
    return dense(frame)
