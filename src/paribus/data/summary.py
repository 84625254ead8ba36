"""A schema as a table, for a notebook."""

import dataclasses
import html
import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from paribus.core.errors import listing
from paribus.data.columns import from_days
from paribus.data.feature import Feature

_IN_OWN_COLUMNS = ("name", "kind", "low", "high", "span", "bulk", "levels", "values")
_MOST_LINES = 200


def as_html(features: Sequence[Feature], remarks: Iterable[str]) -> str:
    lines = [(str(each.name), each.kind, _takes(each), _others(each)) for each in features]
    table = pd.DataFrame(lines, columns=["feature", "kind", "takes", "also"])
    with pd.option_context("display.max_colwidth", None):
        shown = table.to_html(index=False, escape=True, border=0, max_rows=_MOST_LINES)
    return f"<div>{shown}{''.join(f'<p>{html.escape(each)}</p>' for each in remarks)}</div>"


def _takes(feature: Feature) -> str:
    if feature.values or not feature.numeric:
        return listing(feature.values or feature.levels, 8, str)
    return f"{_bound(feature, feature.low)} to {_bound(feature, feature.high)}"


def _bound(feature: Feature, end: float) -> str:
    if feature.kind == "date" and math.isfinite(end):
        return str(from_days(np.array([end]), True)[0]).removesuffix(" 00:00:00")
    return f"{end:,.10g} days" if feature.kind == "duration" else f"{end:,.10g}"


def _others(feature: Feature) -> str:
    """The other fields that are set, as `Schema.edit` takes them."""
    fields = (each for each in dataclasses.fields(Feature) if each.name not in _IN_OWN_COLUMNS)
    own = {
        each.name: value
        for each in fields
        if (value := getattr(feature, each.name)) != each.default
    }
    return ", ".join(
        f"{key}=[{listing(value, 8)}]" if isinstance(value, tuple) else f"{key}={value!r}"
        for key, value in own.items()
    )
