"""A rule's `where`: which rows pass it, and which cells."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.core.errors import InputError, one_of
from paribus.data.columns import as_days, days_in, numbers_in

Test = Any
"""A value, a list of values, or a mapping with "min" or "max". None and NaN mean missing."""


def passes(column: pd.Series, test: Test) -> Array:
    if not isinstance(test, Mapping):
        wanted = listed(test)
        found = column.isin(_as_stored([each for each in wanted if not pd.isna(each)], column))
        return np.asarray(found | (column.isna() & any(map(pd.isna, wanted))), dtype=bool)
    (low, high), days = intervals(column, test)[0], days_in(column)
    values = numbers_in(column) if days is None else days
    return np.asarray((values >= low) & (values <= high))


def intervals(column: pd.Series, test: Test) -> Array:
    """The amounts that pass, as lines of two inclusive ends. Those are NaN for a missing value."""
    if isinstance(test, Mapping):
        for key in test:
            one_of(f"key in the filter on {column.name!r}:", key, ("min", "max"))
        ends = [[test.get("min", -np.inf), test.get("max", np.inf)]]
    else:
        ends = [[np.nan if each is None else each] * 2 for each in listed(test)]
    is_time = days_in(column) is not None
    if is_time:
        ends = [[as_days(end, column.dtype.kind == "M") for end in pair] for pair in ends]
    are_numbers = all(isinstance(end, int | float | np.number) for pair in ends for end in pair)
    if not are_numbers or (not is_time and numbers_in(column) is None):
        raise InputError(f"min and max need numbers. List the values of {column.name!r} instead.")
    return np.array([_as_stored(pair, column) for pair in ends], np.float64).reshape(-1, 2)


def _as_stored(values: list[Any], column: pd.Series) -> list[Any]:
    """In a float32 column, 0.1 means the float32 that is nearest to it."""
    dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
    if dtype.kind != "f":
        return values
    return [float(dtype.type(each)) if isinstance(each, float) else each for each in values]


def listed(test: Test) -> list[Any]:
    return list(test) if isinstance(test, list | tuple | set) else [test]
