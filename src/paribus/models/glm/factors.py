"""From the code of one factor of a formula, such as `np.log(income)`, to what it is.

The code is parsed and never run. A name means what it means in the formula's own environment.
"""

import ast
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from paribus.core.aliases import Level
from paribus.core.arrays import Name
from paribus.core.errors import InputError
from paribus.data.columns import plain
from paribus.data.expression import Expression, Parser
from paribus.models.glm.design import Amount, Category, Factor, Opaque, Spline
from paribus.models.glm.switches import switch_of

_OPERATIONS: dict[object, str] = {
    **{np.log: "log", np.log1p: "log1p", np.exp: "exp", np.sqrt: "sqrt", np.abs: "abs", abs: "abs"},
    **{np.minimum: "min", np.maximum: "max", np.power: "**"},
}
_LOGARITHMS: dict[object, float] = {np.log2: math.log(2), np.log10: math.log(10)}
_SQUARE: object = np.square


@dataclass(frozen=True)
class Scope:
    """What the names in a factor's code stand for.

    `lookup` gives an object of the environment, or None. `fitted` gives what a call has learnt from
    the training data, by its code: a shift and a scale, or a spline of no column yet.
    """

    columns: Collection[Name]
    lookup: Callable[[str], object]
    fitted: Callable[[ast.Call, str], "tuple[float, float] | Spline | None"]


def factor_of(code: str, levels: tuple[Level, ...] | None, scope: Scope, shown: str) -> Factor:
    """`levels` are those of a factor that the library takes for a category. `shown` is the code as
    the user wrote it."""
    if code in scope.columns:
        return Amount(Expression.column(code)) if levels is None else _category(code, levels)
    try:
        reader = _Reader(code, scope)
        tree = reader.tree()
    except InputError:
        return Opaque(shown, tuple(name for name in scope.columns if str(name) in code))
    try:
        return reader.factor(tree, levels)
    except InputError:
        return Opaque(shown, reader.columns_in(tree))


def _category(column: Name, levels: tuple[Level, ...]) -> Category:
    return Category(column, tuple(map(plain, levels)))


def _is_built_in(function: object, *names: str) -> bool:
    library = (getattr(function, "__module__", None) or "").partition(".")[0]
    return (
        library in ("patsy", "formulaic", "tabmat") and getattr(function, "__name__", "") in names
    )


class _Reader(Parser):
    """It refuses what it does not know, as the parser of a schema's formulas does."""

    def __init__(self, code: str, scope: Scope) -> None:
        super().__init__(code)
        self.scope = scope

    def factor(self, node: ast.expr, levels: tuple[Level, ...] | None) -> Factor:
        if isinstance(node, ast.Call) and node.args:
            if _is_built_in(self._object(node.func), "C", "_C", "I", "identity"):
                return self.factor(node.args[0], levels)
            if isinstance(spline := self._fitted(node), Spline):
                return Spline(
                    self._column(node.args[0]), spline.knots, spline.degree, spline.beyond
                )
        if switch := switch_of(self.text, self._condition(node), self.expression):
            return switch
        if isinstance(node, ast.Compare):
            raise self.refusal("is no comparison of a column with a constant")
        if levels is not None:
            return _category(self._column(node), levels)
        return Amount(self.expression(node))

    def _condition(self, node: ast.expr) -> ast.expr:
        """What is inside a conversion of a truth value to one of two constants."""
        match node:
            case ast.Call(func=function, args=[condition, *both], keywords=[]) if (
                self._object(function) is np.where and len(both) == 2
            ):
                if all(isinstance(e, ast.Constant) or not self.expression(e).columns for e in both):
                    return condition
            case ast.Call(
                func=ast.Attribute(value=condition, attr="astype"),
                args=[ast.Name(id="int" | "float")],
                keywords=[],
            ):
                return condition
        return node

    def _column(self, node: ast.expr) -> Name:
        if (formula := self.expression(node)).operation != "column":
            raise self.refusal("takes more than a column")
        return formula.name

    def columns_in(self, tree: ast.expr) -> tuple[Name, ...]:
        """Also those that are named as text, as in `Q("a b")`."""
        names = [self._name(node) for node in ast.walk(tree) if isinstance(node, ast.Name)]
        texts = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
        return tuple(name for name in self.scope.columns if name in [*names, *texts])

    def _object(self, node: ast.expr) -> object:
        if isinstance(node, ast.Attribute) and self._object(node.value) is np:
            return getattr(np, node.attr, None)
        if not isinstance(node, ast.Name) or self._name(node) in self.scope.columns:
            return None
        return self.scope.lookup(self._name(node))

    def _fitted(self, call: ast.Call) -> tuple[float, float] | Spline | None:
        return self.scope.fitted(call, ast.unparse(call))

    def expression(self, node: ast.expr | None = None) -> Expression:
        match node:
            case ast.Name() if self._name(node) in self.scope.columns:
                return Expression.column(self._name(node))
            case ast.Name() | ast.Attribute():
                if not isinstance(value := self._object(node), Real):
                    raise self.refusal("names what is no number")
                return Expression.number(float(value))
            case ast.Call():
                return self._called(node)
        return super().expression(node)

    def _called(self, call: ast.Call) -> Expression:
        function, arguments = self._object(call.func), call.args
        if isinstance(fitted := self._fitted(call), tuple) and arguments:
            centred = Expression.of("-", self.expression(arguments[0]), fitted[0])
            return Expression.of("/", centred, fitted[1])
        if call.keywords or not callable(function):
            raise self.refusal("calls what is not known")
        match arguments:
            case [ast.Constant(value=name)] if _is_built_in(function, "Q"):
                if name in self.scope.columns:
                    return Expression.column(str(name))
            case [only] if _is_built_in(function, "I", "identity"):
                return self.expression(only)
            case [only] if function in _LOGARITHMS:
                return Expression.of("/", self._applied("log", [only]), _LOGARITHMS[function])
            case [only] if function is _SQUARE:
                return Expression.of("**", self.expression(only), 2)
            case [value, low, high] if function is np.clip:
                floored = self._applied("max", [value, low])
                return Expression.of("min", floored, self.expression(high))
            case _ if function in _OPERATIONS and len(arguments) == getattr(function, "nin", 1):
                return self._applied(_OPERATIONS[function], arguments)
        raise self.refusal("calls what is not known")


def options_of(call: ast.Call) -> Mapping[str | None, Any]:
    """Its keyword arguments. Those that are no plain constants stay nodes."""
    return {
        each.arg: each.value.value if isinstance(each.value, ast.Constant) else each.value
        for each in call.keywords
    }
