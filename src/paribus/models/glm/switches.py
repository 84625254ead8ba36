"""Factors that take one of two values, as a condition on the columns holds or not."""

import ast
from collections.abc import Callable

import numpy as np

from paribus.core.arrays import Name
from paribus.data.columns import level_numbers
from paribus.data.expression import Expression, truth_of
from paribus.models.glm.design import Switch

_MIRRORED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_of = Expression.of


def switch_of(
    code: str, node: ast.expr, operand: Callable[[ast.expr], Expression]
) -> Switch | None:
    """For comparisons of a column with a number or a text, joined by &, | and ~."""
    match node:
        case ast.UnaryOp(op=ast.Invert()):
            inner = switch_of(code, node.operand, operand)
            return inner and Switch(code, _of("-", 1, inner.truth), inner.marks)
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
            left, right = (switch_of(code, each, operand) for each in (node.left, node.right))
            if left is None or right is None:
                return None
            joined = "min" if isinstance(node.op, ast.BitAnd) else "max"
            return Switch(code, _of(joined, left.truth, right.truth), left.marks + right.marks)
        case ast.Compare(left=first, ops=[order], comparators=[second]):
            sides = [_side(each, operand) for each in (first, second)]
            kind: type[ast.cmpop] = type(order)
            if not isinstance(sides[0], Expression):
                sides, kind = sides[::-1], _MIRRORED.get(kind, kind)
            column, mark = sides
            if not isinstance(column, Expression) or isinstance(mark, Expression):
                return None
            truth = _truth(column.name, kind, mark) if column.operation == "column" else None
            return None if truth is None else Switch(code, truth, ((column.name, mark),))
    return None


def _side(node: ast.expr, operand: Callable[[ast.expr], Expression]) -> Expression | float | str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    made = operand(node)
    return made.value if made.operation == "number" else made


def _truth(name: Name, kind: type[ast.cmpop], mark: float | str) -> Expression | None:
    """As in numpy, a missing value meets no comparison but !=."""
    if isinstance(mark, str) and (kind not in (ast.Eq, ast.NotEq) or _is_number(mark)):
        return None
    column = Expression.column(name)
    number = float(level_numbers(np.array([mark], object))[0])
    if not np.isfinite(number):
        return None
    above, below = _of("-", column, number), _of("-", number, column)
    if kind in (ast.Gt, ast.Lt):
        return truth_of(above if kind is ast.Gt else below, is_strict=True)
    if kind in (ast.GtE, ast.LtE):
        return truth_of(below if kind is ast.GtE else above, is_strict=False)
    equal = truth_of(_of("abs", above), is_strict=False)
    return {ast.Eq: equal, ast.NotEq: _of("-", 1, equal)}.get(kind)


def _is_number(text: str) -> bool:
    """Then a formula can't tell it from other spellings of that number."""
    try:
        float(text)
    except ValueError:
        return False
    return True
