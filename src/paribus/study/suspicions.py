"""What a table suggests about its columns, which the schema does not say and may have wrong."""

import re
from dataclasses import dataclass

import numpy as np

from paribus.core import draws
from paribus.core.arrays import Array
from paribus.core.errors import listing
from paribus.data.feature import is_movable
from paribus.data.formulas import suspected_formulas
from paribus.data.rows import Rows
from paribus.data.schema import Schema
from paribus.data.table import Axis, Table

_ROWS = 20_000
_MOST_INDICATORS = 1_000
_UNLIKELY = 9.0
"""Independent columns would share this many rows, and share none about once in 8,000 tables."""
_NINES = re.compile(r"-?9+[5-9](\.9+)?|-[1-9]")


@dataclass(frozen=True)
class Suspicion:
    """It matters if one of the `columns` is moved."""

    columns: frozenset[int]
    message: str


def suspicions_of(table: Table, rows: Rows, schema: Schema) -> list[Suspicion]:
    """`rows` may hold more columns than the model's, of which those are derived."""
    some = draws.sample(len(table), _ROWS, 0)
    columns = {
        axis: table.values[some, axis.column]
        for axis in table.columns
        if is_movable(axis.feature) and not axis.feature.independent
    }
    numbers = {
        axis: values
        for axis, values in columns.items()
        if axis.feature.kind in ("continuous", "integer")
    }
    codes = (_code_among_amounts(axis, values) for axis, values in numbers.items())
    return [
        *_indicator_groups(table, columns),
        *filter(None, codes),
        *_formulas(table, rows, schema),
    ]


def _formulas(table: Table, rows: Rows, schema: Schema) -> list[Suspicion]:
    """They matter only if the model takes the derived column."""
    derived = {name for name, feature in schema.items() if feature.derived or feature.independent}
    return [
        Suspicion(
            frozenset(axis.column for axis in table.columns if axis.name in each.names),
            each.message,
        )
        for each in suspected_formulas(rows)
        if each.column in table.rows.names and not each.names & derived
    ]


def _ones(table: Table, axis: Axis, values: Array) -> Array | None:
    """Where a column of zeros and ones, or of truth values, is 1."""
    if axis.column in table.levels:
        levels = list(table.levels[axis.column][:-1])
        if len(levels) != 2 or not all(isinstance(each, int | float) for each in levels):
            return None
        values = np.array([*levels, 0], dtype=np.float64)[np.nan_to_num(values, nan=-1).astype(int)]
    elif axis.feature.span > 1:
        return None
    ones = values == 1
    return ones if ones.any() and (ones | (values == 0) | np.isnan(values)).all() else None


def _stem(axis: Axis) -> str:
    return re.sub(r"[_=.:\[ ].*", "", str(axis.name).rpartition("__")[2])


def _indicator_groups(table: Table, columns: dict[Axis, Array]) -> list[Suspicion]:
    """Columns of which at most one is ever 1, more often than chance or their names explain."""
    found = {axis: _ones(table, axis, values) for axis, values in columns.items()}
    flags = {axis: ones for axis, ones in found.items() if ones is not None}
    groups: list[tuple[list[Axis], Array]] = []
    for axis, ones in list(flags.items())[:_MOST_INDICATORS]:
        for members, taken in reversed(groups):
            related = members[-1].column == axis.column - 1 or _stem(members[0]) == _stem(axis)
            likely = related or taken.sum() * ones.mean() >= _UNLIKELY
            if likely and not (taken & ones).any():
                members.append(axis)
                taken |= ones
                break
        else:
            groups.append(([axis], ones.copy()))
    suspicions = []
    for members, taken in groups:
        counts = np.array([flags[axis].sum() for axis in members])
        expected = (counts.sum() ** 2 - (counts**2).sum()) / 2 / len(taken)
        named = len({_stem(axis) for axis in members}) == 1
        if len(members) > 1 and expected >= (_UNLIKELY / 3 if named else _UNLIKELY):
            message = (
                f"{listing(axis.name for axis in members)} look like the indicator columns of one "
                "variable. Moving one alone makes rows that can't exist. Make them one feature "
                "with schema.group(NAME, columns=[...]), or with columns in a schema file."
            )
            suspicions.append(Suspicion(frozenset(axis.column for axis in members), message))
    return suspicions


def _code_among_amounts(axis: Axis, values: Array) -> Suspicion | None:
    distinct, counts = np.unique(
        values[~np.isnan(values) & ~np.isin(values, axis.lattice.holes)], return_counts=True
    )
    codes = _outermost_codes(distinct, counts) + _outermost_codes(distinct[::-1], counts[::-1])
    if not (codes := [code for code in codes if axis.feature.low <= code <= axis.feature.high]):
        return None
    shown = ", ".join(f"{code:.10g}" for code in sorted(codes))
    message = (
        f"{axis.name!r} holds {shown}, far from its other values, which looks like a code for "
        "'unknown' or 'none' and is taken for an amount. If it is one, say so in the schema: "
        f"edit({axis.name!r}, special=[{shown}])."
    )
    return Suspicion(frozenset([axis.column]), message)


def _outermost_codes(distinct: Array, counts: Array) -> list[float]:
    """The first few values, if they repeat and a gap parts them from the amounts."""
    for size in range(min(4, len(distinct) - 5), 0, -1):
        codes, rest = distinct[:size], distinct[size:]
        gap, reach = abs(rest[0] - codes[-1]), abs(rest[-1] - rest[0])
        customary = all(_NINES.fullmatch(f"{code:.10g}") for code in codes)
        common = counts[:size].min() >= max(5, 0.005 * counts.sum())
        negative = codes.max() < 0 <= rest.min()
        piled = counts[:size].min() > 3 * np.median(counts[size + 1 : size + 10])
        if customary and counts[:size].sum() > 1 and gap > reach:
            return list(codes)
        if customary and negative and (gap > 3 or (common and piled)):
            return list(codes)
        if common and codes.all() and gap > 5 * reach:
            return list(codes)
    return []
