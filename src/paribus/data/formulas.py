"""Noticing a column that is the sum, difference, product or ratio of two others."""

from dataclasses import dataclass

import numpy as np

from paribus.core import draws
from paribus.core.arrays import Array, Name
from paribus.data.columns import numbers_in
from paribus.data.expression import OPERATIONS
from paribus.data.rows import Rows

_ROWS = 300
_COLUMNS = 200
_FEWEST_VALUES = 12


@dataclass(frozen=True)
class SuspectedFormula:
    column: Name
    a: Name
    operation: str
    b: Name

    @property
    def names(self) -> frozenset[Name]:
        return frozenset([self.column, self.a, self.b])

    @property
    def message(self) -> str:
        a, b = (each if str(each).isidentifier() else f"`{each}`" for each in (self.a, self.b))
        formula = f"{a} {self.operation} {b}"
        return (
            f"{self.column!r} equals {formula}, and would stand still while those move. If it is "
            f"derived from them, say so in the schema: edit({self.column!r}, derived={formula!r})."
        )


def decimals_of(values: Array) -> int | None:
    """The fewest decimals that write all these numbers, if that is not many."""
    values = values[np.isfinite(values)]
    single = bool((values.astype(np.float32) == values).all())
    for digits in range(10):
        rounded = np.round(values, digits)
        if ((rounded.astype(np.float32) if single else rounded) == values).all():
            return digits
    return None


def suspected_formulas(rows: Rows) -> list[SuspectedFormula]:
    """Of three columns that determine each other, the last is taken for the derived one."""
    some = rows.take(draws.sample(len(rows), _ROWS, 0))
    columns = {
        name: values
        for at, name in enumerate(rows.kind.columns(rows.names)[:1_000])
        if (values := _amounts(some, at)) is not None
    }
    names = list(columns)[:_COLUMNS]
    if len(names) < 3:
        return []
    table = np.column_stack([columns[name] for name in names])
    units = np.array([_unit(column) for column in table.T])
    found: dict[frozenset[Name], SuspectedFormula] = {}
    with np.errstate(all="ignore"):
        for c, a, operation, b in sorted(_candidates(table, units), key=lambda each: -each[0]):
            formula = SuspectedFormula(names[c], names[a], operation, names[b])
            if formula.names not in found and _holds(table[:, [c, a, b]], operation, units[c]):
                found[formula.names] = formula
    return list(found.values())[:20]


def _amounts(rows: Rows, at: int) -> Array | None:
    column = rows.column(at)
    values = (
        numbers_in(column.replace([np.inf, -np.inf], np.nan))
        if column.dtype.kind in "iuf"
        else None
    )
    return values if values is not None and len(np.unique(values)) > 3 else None


def _unit(values: Array) -> float:
    digits = decimals_of(values)
    return 0.0 if digits is None else 10.0**-digits


def _close(values: Array, formula: Array, unit: Array | float) -> Array:
    return np.asarray(np.abs(values - formula) <= 0.5 * unit + 1e-5 * np.abs(values))


def _candidates(table: Array, units: Array) -> list[tuple[int, int, str, int]]:
    """What a few rows leave possible, among the columns that are nearest to each result."""
    fullest = table[np.argsort((~np.isfinite(table) | (table == 0)).sum(axis=1), kind="stable")[:6]]
    first, found = fullest[0], []
    for operation in "+-*/":
        results = OPERATIONS[operation](fullest[0][:, None], fullest[0]).ravel()
        order = np.argsort(results)
        slack = 0.5 * units + 1e-5 * np.abs(first)
        low, high = (
            np.searchsorted(results[order], first - slack),
            np.searchsorted(results[order], first + slack, "right"),
        )
        for c in np.flatnonzero(high > low).tolist():
            a, b = np.divmod(order[low[c] : high[c]], len(first))
            formula = OPERATIONS[operation](fullest[:, a], fullest[:, b])
            fits = (_close(fullest[:, [c]], formula, units[c]) | ~np.isfinite(formula)).all(axis=0)
            fits &= (a != c) & (b != c) & ((a < b) if operation in "+*" else (a != b))
            found += [
                (c, int(x), operation, int(y))
                for x, y in zip(a[fits][:20], b[fits][:20], strict=True)
            ]
    return found


def _holds(columns: Array, operation: str, unit: float) -> bool:
    """On all rows, and not merely because one operand is too small to matter."""
    formula = OPERATIONS[operation](columns[:, 1], columns[:, 2])
    known = np.isfinite(formula) & np.isfinite(columns[:, 0])
    (values, a, b), formula = columns[known].T, formula[known]
    trivial = (
        any(_close(np.abs(values), np.abs(each), unit).mean() > 0.9 for each in (a, b))
        if known.any()
        else True
    )
    varied = len(np.unique(values)) >= _FEWEST_VALUES
    return bool(varied and not trivial and _close(values, formula, unit).all())
