"""How a stored column may differ from its formula: by its dtype, its decimals, or last digits."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, Name
from paribus.data.expression import PRECISIONS, Expression

Numbers = Callable[[Name], Array]
"""Gives a column's values as float64."""

NOISE = 1e-5
"""Six digits are what many programs write, and about what arithmetic in float32 keeps."""
MOST_DECIMALS = 9


def decimals_of(values: Array) -> Array:
    """For each column, the fewest decimals that write all its numbers: infinity if too many."""
    values = np.where(np.isfinite(values), values, 0).reshape(len(values), -1)
    found, undecided = np.full(values.shape[1], np.inf), np.arange(values.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        single = (values.astype(np.float32) == values).all(axis=0)
        for digits in range(MOST_DECIMALS + 1):
            # A few rows rule out most columns, which saves rounding all of them ten times.
            likely = undecided[_is_written(values[:8, undecided], digits, single[undecided])]
            found[likely[_is_written(values[:, likely], digits, single[likely])]] = digits
            undecided = np.flatnonzero(found == np.inf)
    return found


def _is_written(values: Array, digits: int, single: Array) -> Array:
    rounded = np.round(values, digits)
    return np.asarray(
        ((rounded == values) | single & (rounded.astype(np.float32) == values)).all(0)
    )


def dtype_of(column: pd.Series) -> str:
    return str(getattr(column.dtype, "numpy_dtype", column.dtype))


def unit_of(formula: Expression) -> float:
    """The coarsest step that it rounds to, if any. Programs break ties in different ways."""
    digits = [node.operands[1].value for node in formula if node.operation == "round"]
    return 10.0 ** -min(digits) if digits else 0.0


def same(a: Array, b: Array) -> Array:
    return np.asarray((a == b) | (np.isnan(a) & np.isnan(b)))


def close(own: Array, formula: Expression, numbers: Numbers, unit: float = 0.0) -> Array:
    """Where a column is within `unit` of its formula. A difference keeps fewer digits than its
    terms."""
    values = formula(numbers)
    sums = (node for node in formula if node.operation in ("+", "-"))
    size = np.abs(values)
    for term in (each for node in sums for each in node.operands):
        if term.operation not in ("+", "-"):
            size = np.maximum(size, np.abs(term(numbers)))
    with np.errstate(invalid="ignore", over="ignore"):
        allowed = unit + NOISE * np.fmin(size, 1e3 * np.abs(values) + unit)
        near = np.isfinite(values) & (np.abs(own - values) <= allowed)
    return np.asarray(near | same(own, values))


def as_stored(formula: Expression, dtype: str, own: Array, numbers: Numbers) -> Expression:
    """The formula with the rounding of its column's dtype: at the end, or else at every step, if
    that is how the column was computed."""
    if dtype not in PRECISIONS:
        return formula
    at_the_end = Expression.of(dtype, formula)
    if same(own, at_the_end(numbers)).all():
        return at_the_end
    stepwise = _at_every_step(formula, dtype)
    return stepwise if same(own, stepwise(numbers)).all() else at_the_end


def _at_every_step(formula: Expression, dtype: str) -> Expression:
    if formula.operation == "number":
        return Expression.number(float(PRECISIONS[dtype](formula.value)))
    if formula.operation in ("column", *PRECISIONS):
        return formula
    operands = tuple(_at_every_step(each, dtype) for each in formula.operands)
    return Expression.of(dtype, Expression(formula.operation, operands))
