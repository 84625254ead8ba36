"""One column's formula together with its dtype, and numpy's arithmetic on those."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from paribus.core.errors import NotExactError
from paribus.data.expression import Expression

REFUSALS: ContextVar[list[str]] = ContextVar("refusals")
"""Kept apart from the exception, which the traced function may catch."""

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_LARGEST = 2_000
_UFUNCS: dict[np.ufunc, str] = {
    **{np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/", np.power: "**"},
    **{np.negative: "neg", np.absolute: "abs", np.fabs: "abs", np.sqrt: "sqrt"},
    **{np.log: "log", np.log1p: "log1p", np.exp: "exp", np.minimum: "min", np.maximum: "max"},
}


def refuse(what: str) -> NoReturn:
    REFUSALS.get([]).append(what)
    raise NotExactError(what)


@dataclass(frozen=True)
class Symbol:
    """`products` are the parts that are multiplied as integers, and so could overflow."""

    formula: Expression
    dtype: Any
    products: tuple[Expression, ...] = ()

    @property
    def is_number(self) -> bool:
        return isinstance(self.dtype, np.dtype) and self.dtype.kind in "iufb"

    def cast(self, dtype: Any) -> "Symbol":
        dtype = pd.api.types.pandas_dtype(dtype)
        if dtype == self.dtype:
            return self
        safe = self.is_number and isinstance(dtype, np.dtype) and np.can_cast(self.dtype, dtype)
        if dtype == np.dtype(object) or (safe and dtype.kind in "iuf"):
            return Symbol(self.formula, dtype, self.products)
        if pd.api.types.is_numeric_dtype(self.dtype) and dtype in (FLOAT32, FLOAT64):
            return Symbol(rounded_to(dtype, self.formula), dtype, self.products)
        refuse(f"a cast from {self.dtype} to {dtype}")

    def filled(self, value: float) -> "Symbol":
        if not self.is_number:
            refuse(f"fillna on a column of {self.dtype}")
        formula = Expression.of("fill", self.formula, _operand(number(value), self.dtype))
        return Symbol(formula, self.dtype, self.products)

    def rounded(self, digits: int) -> "Symbol":
        if not self.is_number or (self.dtype.kind != "f" and digits >= 0):
            return self
        if self.dtype == FLOAT64 or (self.dtype == FLOAT32 and digits == 0):
            return Symbol(Expression.of("round", self.formula, digits), self.dtype, self.products)
        if self.dtype != FLOAT32 or digits < 0:
            refuse(f"round on a column of {self.dtype}")
        scaled = applied(np.multiply, self, 10.0**digits)
        return applied(np.divide, scaled.rounded(0), 10.0**digits)


def rounded_to(dtype: Any, formula: Expression) -> Expression:
    return Expression.of("float32", formula) if dtype == FLOAT32 else formula


def number(value: Any) -> float:
    """As it is: the type of a number takes part in numpy's choice of a dtype."""
    if not isinstance(value, int | float | np.integer | np.floating) or np.isnan(value):
        refuse(f"{type(value).__name__} where a number is expected")
    return value  # type: ignore[return-value]


def applied(ufunc: np.ufunc, *operands: Symbol | float) -> Symbol:
    if ufunc is np.square:
        return applied(np.power, operands[0], 2)
    if ufunc not in _UFUNCS:
        refuse(ufunc.__name__)
    operation, dtype = _UFUNCS[ufunc], _result_dtype(ufunc, operands)
    if operation == "**" and isinstance(operands[1], Symbol):
        refuse("a column as a power")
    inexact = operation in ("log", "log1p", "exp") or (
        operation == "**" and operands[1] not in (-1, 0.5, 1, 2)
    )
    if inexact and dtype == FLOAT32:  # Its last digit depends on the processor.
        refuse(f"{ufunc.__name__} in float32")
    formula = Expression.of(operation, *(_operand(each, dtype) for each in operands))
    if sum(1 for _ in formula) > _LARGEST:
        refuse(f"a formula of more than {_LARGEST:,} parts")
    products = [part for each in operands if isinstance(each, Symbol) for part in each.products]
    if dtype.kind == "i" and operation in ("*", "**"):
        products.append(formula)
    exact = operation in ("neg", "abs", "min", "max")
    return Symbol(formula if exact else rounded_to(dtype, formula), dtype, tuple(products))


def _result_dtype(ufunc: np.ufunc, operands: tuple[Symbol | float, ...]) -> np.dtype[Any]:
    for each in operands:
        if isinstance(each, Symbol) and not each.is_number:
            refuse(f"arithmetic on a column of {each.dtype}")
    ones = (
        np.ones(1, each.dtype) if isinstance(each, Symbol) else number(each) for each in operands
    )
    dtype: np.dtype[Any] = ufunc(*ones).dtype
    picks = ufunc in (np.minimum, np.maximum) and dtype.kind in "iu"
    if dtype not in (FLOAT32, FLOAT64, np.dtype(np.int64)) and not picks:
        refuse(f"arithmetic in {dtype}, which may overflow")
    return dtype


def _operand(operand: Symbol | float, dtype: np.dtype[Any]) -> Expression:
    if isinstance(operand, Symbol):
        return operand.formula
    return Expression.number(float(np.float32(operand)) if dtype == FLOAT32 else operand)
