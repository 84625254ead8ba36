"""One column's cells as plain values, numbers or days."""

import datetime
import hashlib
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.core.errors import InputError

_DAY = pd.Timedelta(days=1)
_EPOCH = pd.Timestamp(0)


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


def level_numbers(levels: Array) -> Array:
    """What a formula sees of each level: a number as it is, and any other level as a whole number
    that stands for it. That is the same in every table, so a model's formula can test for it."""
    return np.array([_level_number(level) for level in levels.tolist()], np.float64)


def _level_number(level: Any) -> float:
    try:
        return np.nan if level is None else float(level)
    except (TypeError, ValueError):
        digest = hashlib.blake2b(str(level).encode(errors="replace"), digest_size=6).digest()
        return float(int.from_bytes(digest))


def days_in(column: pd.Series) -> Array | None:
    """Durations in days, and dates in days since 1970 by their own clock; else None."""
    if column.dtype.kind not in "mM":
        return None
    if column.dtype.kind == "M":
        column = column.dt.tz_localize(None) - _EPOCH.as_unit("s")
    return np.asarray((column / _DAY).to_numpy(dtype=np.float64, na_value=np.nan))


def from_days(days: Array, is_date: bool, zone: datetime.tzinfo | str | None = None) -> pd.Series:
    """To the millisecond, which a float of days holds for any year."""
    lengths = pd.Series(np.rint(days * 86_400_000).astype("timedelta64[ms]"))
    if not is_date:
        return lengths
    dates = lengths + _EPOCH.as_unit("ms")
    summer = np.zeros(len(dates), bool)
    return dates.dt.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")


def as_days(value: object, is_date: bool) -> float:
    """A date, a duration or text for one, in days. A number is that many days already."""
    if isinstance(value, int | float):
        return float(value)
    try:
        time = pd.Timestamp(value).tz_localize(None) if is_date else pd.Timedelta(value)
        return float((time - _EPOCH.as_unit("s") if is_date else time) / _DAY)
    except (ValueError, TypeError) as error:
        example = "a date, such as '2024-01-31'" if is_date else "a duration, such as '30 days'"
        raise InputError(f"{value!r} can't be read as a time. Give {example}.") from error
