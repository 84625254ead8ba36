"""Reading each feature's kind and range off the data."""

import dataclasses
import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from paribus.core.aliases import Level
from paribus.core.arrays import Array, Name, spread
from paribus.data import channels
from paribus.data.columns import days_in, numbers_in
from paribus.data.feature import Feature, Kind
from paribus.data.rows import Rows

HANDFUL = 30
"""With fewer values than this, the next one falls outside their range over once in 15 times."""
LARGEST_WHOLE = 2.0**53
_DATE = re.compile(r"\d{4}([-/.]\d\d?){2}\b|(\d\d?[-/.]){2}\d{4}\b")


def infer(
    rows: Rows, known: Mapping[Name, tuple[Level, ...]], derived: Collection[Name] = ()
) -> list[Feature]:
    """Each column on its own. `known` holds the levels that the model was trained on."""
    features = []
    for position, name in enumerate(rows.names):
        column = rows.column(position).rename(name)
        if name in derived and column.dtype.kind == "f":  # A formula may divide by zero.
            column = column.replace([np.inf, -np.inf], np.nan)
        if name in known:
            levels = known[name] or sorted(column.dropna().unique().tolist(), key=str)
            order = list(column.dtype.categories) if _is_ordered(column) else []
            ordered = bool(order) and set(levels) <= set(order)
            levels = sorted(levels, key=order.index) if ordered else levels
            features.append(Feature(name, "categorical", levels=tuple(levels), ordered=ordered))
        elif (values := numbers_in(column)) is not None:
            whole_dtype = column.dtype.kind in "iu"
            features.append(_numeric(name, values, whole_dtype, rows.kind.has_columns))
        elif (days := days_in(column)) is not None:
            kind: Kind = "date" if column.dtype.kind == "M" else "duration"
            features.append(dataclasses.replace(_numeric(name, days, False, True), kind=kind))
        else:
            features.append(_levelled(name, column))
        if rows.kind.has_columns and not known.get(name) and column.count() < HANDFUL:
            features[-1] = _as_guessed(features[-1], column)
    if not rows.kind.has_columns and features[0].numeric:
        whole = features[0].kind == "integer"
        features += [
            _numeric(*each, whole, False)
            for each in channels.found_in(rows.data, bool(rows.kind.channels))
        ]
    return features


def _as_guessed(feature: Feature, column: pd.Series) -> Feature:
    """A dtype that lists its levels is no guess, and neither is the lack of a bound."""
    if feature.kind == "categorical":
        listed = isinstance(column.dtype, pd.CategoricalDtype) or feature.levels == (False, True)
        return feature if listed else dataclasses.replace(feature, guessed=("levels",))
    ends = tuple(end for end in ("low", "high") if np.isfinite(getattr(feature, end)))
    return dataclasses.replace(feature, guessed=ends)


def _numeric(name: Name, values: Array, whole_dtype: bool, is_column: bool) -> Feature:
    present = np.sort(values)
    present = present[: np.searchsorted(present, np.nan)]
    if not len(present):
        return Feature(name, "continuous")
    low, high = float(present[0]), float(present[-1])
    too_large = max(-low, high) >= LARGEST_WHOLE
    if whole_dtype and too_large:
        return Feature(name, "fixed")
    if len(values) == 1:  # One row says nothing about bounds, nor whether floats stay whole.
        return Feature(name, "integer" if whole_dtype else "continuous")
    whole = is_column and not too_large and low.is_integer() and high.is_integer()
    whole = whole and bool((present == np.floor(present)).all())
    kind: Kind = "integer" if whole_dtype or whole else "continuous"
    least, lower, upper, most = (_percentile(present, each) for each in (1, 5, 95, 99))
    return Feature(name, kind, low, high, most - least or high - low, (lower, upper))


def _percentile(ascending: Array, percent: int) -> float:
    """Just as `np.percentile` gives it, which would sort the values again."""
    place, share = divmod((len(ascending) - 1) * (percent / 100), 1)
    a, b = ascending[int(place)], ascending[min(int(place) + 1, len(ascending) - 1)]
    return float(a + (b - a) * share if share < 0.5 else b - (b - a) * (1 - share))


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


def without_codes(feature: Feature, values: Array) -> Feature:
    """With the range of the amounts among `values`, where a special code has stretched its own."""
    values = values[~np.isnan(values)]
    codes = {*feature.special, *np.array(feature.special, np.float32).tolist()}
    amounts = values[~np.isin(values, list(codes))]
    if len(amounts) < 2 or not {feature.low, feature.high} & codes:
        return feature
    own = _numeric(feature.name, amounts, False, True)
    low = min(own.low, feature.high) if feature.low in codes else feature.low
    high = max(own.high, low) if feature.high in codes else feature.high
    stretched = feature.span > high - low or feature.span == spread(values)
    span = own.span if stretched else feature.span
    return dataclasses.replace(feature, low=low, high=high, span=span, bulk=own.bulk)
