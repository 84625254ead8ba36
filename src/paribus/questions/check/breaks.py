"""At which values of its feature a rule breaks, as counts that add up over partitions."""

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.data.domain import Axis
from paribus.report.labels import may_be_years
from paribus.report.text import position, with_commas
from paribus.study.study import Study
from paribus.study.witness import shown

COLUMNS = ("place", "values", "rows")
_MOST_STEPS, _RANGES = 52, 12
"""Up to so many steps between values are told apart, since a float holds as many bits. More values
are cut into so many ranges, each with as many rows."""


def edges_of(study: Study, axis: Axis) -> Array:
    """The ends of the feature's ranges. They follow the schema's data, so that partitions agree."""
    if not axis.ordered:
        return np.empty(0)
    if axis.path:
        first, last = np.nan_to_num(axis.bounds, neginf=-1, posinf=1)
        values = axis.lattice.nearest(np.linspace(first, last, 4 * _RANGES + 1))
    else:
        values = study.reference.values[:, axis.column]
    values = np.sort(values[np.isfinite(values) & ~np.isin(values, axis.lattice.holes)])
    distinct = np.unique(values)
    if len(distinct) <= (_MOST_STEPS if axis.lattice.discrete else _RANGES):
        return distinct
    places = np.linspace(0, len(values) - 1, 2 * _RANGES + 1).astype(np.int64)
    low, middle, high = values[places[1:-2:2]], values[places[2:-1:2]], values[places[3::2]]
    low, high = middle - (middle - low) / 4, middle + (high - middle) / 4
    return np.unique([values[0], *axis.lattice.shortest(low, high, middle), values[-1]])


def by_range(study: Study, axis: Axis, edges: Array, bits: Array) -> pd.DataFrame:
    """Bit k of a row stands for the moves between the edges k - 1 and k."""
    counts = (bits.astype(np.int64)[:, None] >> np.arange(len(edges) + 1) & 1).sum(axis=0)
    written = (
        position
        if may_be_years(edges.min(initial=np.inf), edges.max(initial=-np.inf))
        else with_commas
    )
    ends = list(map(written, shown(study.table, axis, edges))) or ["0"]
    ranges = [f"below {ends[0]}", *map("{} to {}".format, ends, ends[1:]), f"above {ends[-1]}"]
    lines = [(at, ranges[at], count) for at, count in enumerate(counts.tolist()) if count]
    return pd.DataFrame(lines, columns=COLUMNS)


def by_pair(violations: pd.DataFrame) -> pd.DataFrame:
    """Levels have no ranges, so each row counts for the two of its worst pair."""
    pairs = zip(violations["value_from"], violations["value_to"], strict=True)
    counts = pd.Series([f"{_named(a)} to {_named(b)}" for a, b in pairs], dtype=str).value_counts()
    return pd.DataFrame({"place": 0, "values": counts.index, "rows": counts.to_numpy()})


def _named(value: object) -> str:
    return f"({', '.join(map(position, value))})" if isinstance(value, tuple) else position(value)


def added(lines: pd.DataFrame) -> pd.DataFrame:
    """Ranges in their order, and pairs of levels from the most rows down."""
    sums = lines.groupby(["rule", "place", "values"], as_index=False)["rows"].sum()
    keys = ["rule", "place", "rows", "values"]
    return sums.sort_values(keys, ascending=[True, True, False, True], ignore_index=True)
