"""The arithmetic of imputers and scalers, for the derived columns that come after them."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from paribus.data.expression import Expression
from paribus.models.sklearn.symbolic.terms import FLOAT32, FLOAT64, rounded_to

_SCALERS = {
    "StandardScaler": (("-", "mean_", "with_mean"), ("/", "scale_", "with_std")),
    "RobustScaler": (("-", "center_", "with_centering"), ("/", "scale_", "with_scaling")),
    "MinMaxScaler": (("*", "scale_", ""), ("+", "min_", "")),
    "MaxAbsScaler": (("/", "scale_", ""),),
}
"""Each operation in its order, with the attributes that hold its numbers and that switch it on."""


def precision(made: Any) -> np.dtype[Any]:
    dtypes = made.dtypes if isinstance(made, pd.DataFrame) else [getattr(made, "dtype", FLOAT64)]
    return FLOAT32 if all(each == FLOAT32 for each in dtypes) else FLOAT64


def scaled(
    step: BaseEstimator, at: int, formula: Expression | None, dtype: Any
) -> Expression | None:
    if formula is None:
        return None
    name = type(step).__name__
    for operation, numbers, switch in _SCALERS[name]:
        if getattr(step, switch, True):
            number = getattr(step, numbers)[at]
            number = dtype.type(number) if name == "StandardScaler" else number
            formula = rounded_to(dtype, Expression.of(operation, formula, number))
    if getattr(step, "clip", False):
        low, high = map(dtype.type, getattr(step, "feature_range", (-1, 1)))
        formula = Expression.of("min", Expression.of("max", formula, low), high)
    return formula


def imputed(
    step: BaseEstimator, fill: Any, formula: Expression | None, dtype: Any
) -> Expression | None:
    if formula is None or not pd.isna(step.missing_values) or not pd.api.types.is_number(fill):
        return None
    return Expression.of("fill", formula, dtype.type(fill))


def direction(formula: Expression, signs: list[int]) -> int:
    """1 or -1 where a formula of one column plainly rises or falls with it, and else 0."""
    if formula.operation == "column":
        return signs[int(formula.name)]
    moving = [each for each in formula.operands if each.columns]
    if len(moving) != 1 or formula.operation in ("abs", "**"):
        return 0
    inner, first = direction(moving[0], signs), moving[0] is formula.operands[0]
    if formula.operation == "*" or (formula.operation == "/" and first):
        return inner * int(np.sign(formula.operands[first].value))
    if formula.operation == "neg" or (formula.operation == "-" and not first):
        return -inner
    return 0 if formula.operation == "/" else inner
