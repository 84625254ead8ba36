"""A condition on a row, such as ``Records == 'yes' and Amount > 2000``, as one small tree.

It is parsed, and never run as code. As in pandas, a comparison with a missing value is false, and
`!=`, `not in` and `not` are the plain opposites of `==`, `in` and what follows.
"""

import ast
import datetime
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias, cast

import numpy as np
import pandas as pd

from paribus.core.aliases import Level
from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import InputError
from paribus.data.columns import as_days, days_in, numbers_in
from paribus.data.expression import Expression, Parser


@dataclass(frozen=True)
class Less:
    """`left <= right`, or if it is `strict`, `left < right`. Dates are days since 1970."""

    left: Expression
    right: Expression
    strict: bool = False


@dataclass(frozen=True)
class Among:
    """The column holds one of these levels or numbers."""

    column: Name
    levels: tuple[Level, ...]


@dataclass(frozen=True)
class Missing:
    formula: Expression


@dataclass(frozen=True)
class Not:
    part: "Node"


@dataclass(frozen=True)
class AllOf:
    parts: tuple["Node", ...]


@dataclass(frozen=True)
class AnyOf:
    parts: tuple["Node", ...]


Test: TypeAlias = Less | Among | Missing
Node: TypeAlias = Test | Not | AllOf | AnyOf
Columns = Callable[[Name], pd.Series]


@dataclass(frozen=True)
class Condition:
    """`text` is what the user wrote, for messages."""

    text: str
    tree: Node

    @property
    def tests(self) -> list[Test]:
        """The leaves of the tree, from left to right."""
        return list(_tests(self.tree))

    @cached_property
    def columns(self) -> tuple[Name, ...]:
        return tuple(dict.fromkeys(name for test in self.tests for name in _named(test)))

    def mapped(self, change: Callable[[Test], Node]) -> "Condition":
        """With this change made to each of its `tests`."""
        return replace(self, tree=_mapped(self.tree, change))

    def substituted(self, columns: Mapping[Name, Expression]) -> "Condition":
        """With other columns, or formulas, in place of some columns."""

        def change(test: Test) -> Node:
            if isinstance(test, Less):
                left, right = test.left.substituted(columns), test.right.substituted(columns)
                return Less(left, right, test.strict)
            if isinstance(test, Missing):
                return Missing(test.formula.substituted(columns))
            new = columns.get(test.column, Expression.column(test.column))
            if new.operation == "column":
                return Among(new.name, test.levels)
            return AnyOf(tuple(_equal(new, self.number(level)) for level in test.levels))

        return self.mapped(change)

    def number(self, level: Level) -> Expression:
        """One of its levels, where that is compared with amounts."""
        if isinstance(level, str):
            raise InputError(
                f"The condition {self.text!r} compares numbers with the text {level!r}. Leave out "
                "the quotes."
            )
        return Expression.number(cast(float, level))

    def as_stored(self, column: Columns) -> "Condition":
        """With each number or date that a column is compared with as that column would hold it.

        In a float32 column, 0.1 means the float32 that is nearest to it.
        """

        def stored(name: Name, level: Level) -> Level:
            dtype = column(name).dtype
            if dtype.kind in "mM":
                return as_days(level, dtype.kind == "M")
            if dtype.kind in "iuf":
                level = self.number(level).value
            if dtype.kind == "f":
                with np.errstate(over="ignore"):
                    return float(getattr(dtype, "numpy_dtype", np.dtype(dtype.type)).type(level))
            return level

        def side(own: Expression, other: Expression) -> Expression:
            if (own.operation, other.operation) == ("number", "column"):
                return Expression.number(cast(float, stored(other.name, own.value)))
            return own

        def change(test: Test) -> Node:
            if isinstance(test, Less):
                return Less(side(test.left, test.right), side(test.right, test.left), test.strict)
            if isinstance(test, Among):
                return Among(test.column, tuple(stored(test.column, each) for each in test.levels))
            return test

        return self.mapped(change)

    def numbers(self, column: pd.Series, name: Name) -> Array:
        """A column as its formulas see it."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        kind = column.dtype.kind
        if kind == "O" and pd.api.types.infer_dtype(column.dropna()) == "boolean":
            column, kind = column.astype("boolean"), "b"
        values = (
            dense(column) if kind in "iufb" else (days_in if kind in "mM" else numbers_in)(column)
        )
        if values is None:
            name = column.name if isinstance(column.name, str) else name  # It may be a position.
            raise InputError(
                f"The condition {self.text!r} computes with {name!r}, which holds no numbers. "
                "Compare it with its levels, by == or in."
            )
        return values

    def holds(self, column: Columns) -> Array:
        """For each row, given its columns by name."""
        series = {name: column(name) for name in self.columns}

        def numbers(name: Name) -> Array:
            return self.numbers(series[name], name)

        def truth(node: Node) -> Array:
            match node:
                case Less(left, right, strict):
                    return (np.less if strict else np.less_equal)(left(numbers), right(numbers))
                case Among(name, levels) if series[name].dtype.kind in "iufbmM":
                    return np.isin(numbers(name), [self.number(each).value for each in levels])
                case Among(name, levels):
                    return np.asarray(series[name].astype(object).isin(levels), dtype=bool)
                case Missing(formula) if formula.operation == "column":
                    return np.asarray(series[formula.name].isna())
                case Missing(formula):
                    return np.asarray(np.isnan(formula(numbers)))
                case Not(part):
                    return ~truth(part)
            join = np.logical_and if isinstance(node, AllOf) else np.logical_or
            return np.asarray(join.reduce([truth(part) for part in node.parts]))

        return truth(self.as_stored(series.__getitem__).tree)


def parse_condition(text: str) -> Condition:
    """Comparisons of formulas and levels, with `and`, `or`, `not`, `in` and `missing()`."""
    parser = _ConditionParser(text)
    condition = Condition(text, parser.node(parser.tree()))
    if not all(map(_named, condition.tests)):
        raise InputError(f"The condition {text!r} compares two numbers. Name a column in it.")
    return condition


def _named(test: Test) -> tuple[Name, ...]:
    if isinstance(test, Less):
        return (*test.left.columns, *test.right.columns)
    return test.formula.columns if isinstance(test, Missing) else (test.column,)


def _tests(node: Node) -> Iterator[Test]:
    if isinstance(node, Not | AllOf | AnyOf):
        for part in [node.part] if isinstance(node, Not) else node.parts:
            yield from _tests(part)
    else:
        yield node


def _mapped(node: Node, change: Callable[[Test], Node]) -> Node:
    if isinstance(node, Not):
        return Not(_mapped(node.part, change))
    if isinstance(node, AllOf | AnyOf):
        return type(node)(tuple(_mapped(part, change) for part in node.parts))
    return change(node)


def _equal(a: Expression, b: Expression) -> Node:
    return AllOf((Less(a, b), Less(b, a)))


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


class _ConditionParser(Parser):
    def refusal(self, fault: str) -> InputError:
        return InputError(
            f"The condition {self.text!r} {fault}. Compare formulas by <, <=, ==, !=, >= or >, or "
            "use in and missing(), and join those by and, or and not. Put a level in quotes, and "
            "backticks around a name that has spaces."
        )

    def node(self, tree: ast.expr) -> Node:
        match tree:
            case ast.BoolOp(op=joint, values=values):
                parts = tuple(map(self.node, values))
                return AllOf(parts) if isinstance(joint, ast.And) else AnyOf(parts)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return Not(self.node(operand))
            case ast.Call(func=ast.Name(id="missing"), args=[argument], keywords=[]):
                return Missing(self.expression(argument))
            case ast.Name():
                return Among(self.expression(tree).name, (True,))
            case ast.Compare(left=left, ops=operators, comparators=others):
                parts = tuple(map(self._compared, [left, *others], operators, others))
                return parts[0] if len(parts) == 1 else AllOf(parts)
        raise self.refusal("is no comparison")

    def _compared(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Node:
        match operator:
            case ast.Lt() | ast.LtE():
                return Less(self._side(left), self._side(right), isinstance(operator, ast.Lt))
            case ast.Gt() | ast.GtE():
                return Less(self._side(right), self._side(left), isinstance(operator, ast.Gt))
            case ast.NotEq():
                return Not(self._compared(left, ast.Eq(), right))
            case ast.NotIn():
                return Not(self._compared(left, ast.In(), right))
            case ast.Eq():
                if _is_text(left) or (not _is_text(right) and not self.expression(left).columns):
                    left, right = right, left
                if not _is_text(right) and self.expression(right).columns:
                    return _equal(self.expression(left), self.expression(right))
                return self._among(left, [right])
            case ast.In() if isinstance(right, ast.List | ast.Tuple | ast.Set) and right.elts:
                return self._among(left, right.elts)
            case ast.In():
                raise self.refusal("has no list after 'in', such as ['own', 'rent']")
        raise self.refusal("has 'is', which compares no values")

    def _among(self, left: ast.expr, entries: list[ast.expr]) -> Node:
        formula = self.expression(left)
        if formula.operation != "column":
            return AnyOf(tuple(_equal(formula, self.expression(each)) for each in entries))
        return Among(formula.name, tuple(map(self._level, entries)))

    def _level(self, node: ast.expr) -> Level:
        if isinstance(node, ast.Constant) and isinstance(node.value, str | int):
            return node.value
        if (formula := self.expression(node)).columns:
            raise self.refusal(f"lists the column {formula.columns[0]!r} as a level")
        return formula.value

    def _side(self, node: ast.expr) -> Expression:
        if not _is_text(node):
            return self.expression(node)
        text = ast.literal_eval(node)
        try:
            return Expression.number(as_days(datetime.datetime.fromisoformat(text), True))
        except ValueError:
            raise self.refusal(
                f"orders by the text {text!r}, which is no date such as '2024-01-31'"
            ) from None
