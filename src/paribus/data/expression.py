"""Arithmetic on columns, as one small tree. It is parsed or traced, and never run as code."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, suggestion

_Key = TypeVar("_Key")
_LONGEST = 5_000
_QUOTED = r"""`[^`]*`|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
"""A name in backticks, or a text, in which a backtick is only a character."""


DEEPEST = 200
"""Of a formula's tree. A deeper one could use up Python's stack while it is run or pickled."""
PRECISIONS: dict[str, type[np.floating[Any]]] = {"float32": np.float32, "float16": np.float16}
"""The operations that round a value as a column of that dtype stores it."""
OPERATIONS: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": lambda x, power: x ** float(power),
    "neg": np.negative,
    "log": np.log,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "round": lambda x, digits: np.asarray(np.round(x, int(digits))),
    "fill": lambda x, value: np.asarray(np.where(np.isnan(x), value, x)),
    "float32": lambda x: x.astype(np.float32).astype(np.float64),
    "float16": lambda x: x.astype(np.float16).astype(np.float64),
}
"""All in float64. The second operand of "**", "round" and "fill" is a number."""
_FUNCTIONS = {"log": 1, "log1p": 1, "exp": 1, "sqrt": 1, "abs": 1, "min": 2, "max": 2, "round": 2}
_FUNCTIONS |= {"fill": 2, "finite": 1, "missing": 1}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_HUGE = 1e300
"""Twice times this takes the least float past 1."""


@dataclass(frozen=True)
class Expression:
    """One of `OPERATIONS` on its operands, or a leaf: the "column" `name`, or a "number"."""

    operation: str
    operands: tuple["Expression", ...] = ()
    name: Name = ""
    value: float = 0.0

    @classmethod
    def column(cls, name: Name) -> "Expression":
        return cls("column", name=name)

    @classmethod
    def number(cls, value: float) -> "Expression":
        return cls("number", value=float(value))

    @classmethod
    def of(cls, operation: str, *operands: "Expression | float") -> "Expression":
        parts = (each if isinstance(each, Expression) else cls.number(each) for each in operands)
        return cls(operation, tuple(parts))

    def __iter__(self) -> Iterator["Expression"]:
        """Every node, with the leaves from left to right."""
        for operand in self.operands:
            yield from operand
        yield self

    @cached_property
    def columns(self) -> tuple[Name, ...]:
        return tuple(dict.fromkeys(node.name for node in self if node.operation == "column"))

    @cached_property
    def depth(self) -> int:
        return 1 + max((each.depth for each in self.operands), default=0)

    def __call__(self, column: Callable[[Name], Array]) -> Array:
        """The values, with infinity or NaN wherever numpy's own arithmetic gives those."""
        with np.errstate(all="ignore"):
            return self._values(column)

    def _values(self, column: Callable[[Name], Array]) -> Array:
        if self.operation == "column":
            return column(self.name)
        if self.operation == "number":
            return np.array(self.value)
        return OPERATIONS[self.operation](*(each._values(column) for each in self.operands))

    def substituted(self, columns: Mapping[Name, "Expression"]) -> "Expression":
        if self.operation == "column":
            return columns.get(self.name, self)
        operands = tuple(each.substituted(columns) for each in self.operands)
        return Expression(self.operation, operands, value=self.value)

    def is_missing(self) -> "Expression":
        """1 where this has no value, and 0 elsewhere."""
        return Expression.of("fill", Expression.of("min", Expression.of("abs", self), 0), 1)

    def is_affine_in(self, name: Name) -> bool:
        """Whether it is a straight line in this column while the others are held."""
        moving = [each for each in self.operands if name in each.columns]
        if not moving:
            return True
        one_factor = len(moving) == 1 and (self.operation == "*" or moving[0] is self.operands[0])
        straight = self.operation in ("+", "-", "neg", "fill", *PRECISIONS) or (
            one_factor and self.operation in ("*", "/")
        )
        return straight and all(each.is_affine_in(name) for each in moving)


def sources(column: _Key, inputs: Mapping[_Key, Iterable[_Key]]) -> set[_Key]:
    """All the columns that this one is derived from, given the inputs of each derived one."""
    found, waiting = set[_Key](), list(inputs.get(column, ()))
    while waiting:
        if (each := waiting.pop()) not in found:
            found.add(each)
            waiting += inputs.get(each, ())
    return found


def parse(text: str) -> Expression:
    """A formula such as ``log(`Loan amount` / Price)``."""
    return Parser(text).expression()


class Parser:
    """Python's grammar reads the formula, with a plain name in place of each one in backticks."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or len(text) > _LONGEST:
            raise InputError(
                f"The formula {str(text)[:60]!r} is not text of up to {_LONGEST:,} characters. "
                "Write it as text, and derive a long one in steps."
            )
        self.text, self.quoted = text, list[str]()
        self.stem = "_" * (1 + max(map(len, re.findall("_+", text)), default=0))
        self.source = re.sub(rf"{_QUOTED}|\s", self._unquoted, text).strip()

    def _unquoted(self, found: re.Match[str]) -> str:
        if found[0].isspace():  # Pasted text brings line breaks and no-break spaces.
            return " "
        if not found[0].startswith("`"):
            return found[0]
        self.quoted.append(found[0][1:-1])
        return f" {self.stem}{len(self.quoted) - 1} "

    def refusal(self, fault: str) -> InputError:
        return InputError(
            f"The formula {self.text!r} {fault}. Use columns, numbers, + - * / **, < <= > >=, "
            f"brackets and {', '.join(_FUNCTIONS)}, with backticks around a name that has spaces."
        )

    def tree(self) -> ast.expr:
        try:
            tree = ast.parse(self.source, mode="eval").body
        except (SyntaxError, ValueError, RecursionError) as error:
            raise self.refusal("can't be read") from error
        if sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > 200:
            raise self.refusal("has more than 200 parts")
        return tree

    def expression(self, node: ast.expr | None = None) -> Expression:
        match node or self.tree():
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
                return Expression.number(value)
            case ast.Name() as name:
                return Expression.column(self._name(name))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.expression(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._applied("neg", [operand])
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return self._applied(_OPERATORS[type(operator)], [left, right])
            case ast.Compare(left=left, ops=[ast.Gt() | ast.GtE() as order], comparators=[right]):
                return self._truth(left, right, isinstance(order, ast.Gt))
            case ast.Compare(left=left, ops=[ast.Lt() | ast.LtE() as order], comparators=[right]):
                return self._truth(right, left, isinstance(order, ast.Lt))
            case ast.Call(func=ast.Name(id=function), args=arguments, keywords=[]):
                return self._call(function, arguments)
        raise self.refusal("holds something that is not arithmetic")

    def _name(self, node: ast.Name) -> str:
        if node.id.startswith(self.stem):
            return str(self.quoted[int(node.id.removeprefix(self.stem))])
        return ast.get_source_segment(self.source, node) or node.id  # Python would normalise it.

    def _truth(self, larger: ast.expr, smaller: ast.expr, is_strict: bool) -> Expression:
        gap = self._applied("-", [larger, smaller] if is_strict else [smaller, larger])
        return _folded(truth_of(gap, is_strict))

    def _call(self, function: str, arguments: list[ast.expr]) -> Expression:
        if function not in _FUNCTIONS:
            hint = suggestion(function, list(_FUNCTIONS))
            raise InputError(f"The formula {self.text!r} has no function {function!r}. {hint}")
        if function in ("min", "max") and len(arguments) > 2:
            operands = map(self.expression, arguments)
            return reduce(lambda a, b: Expression.of(function, a, b), operands)
        if function == "round" and len(arguments) == 1:
            arguments = [*arguments, ast.Constant(0)]
        if len(arguments) != _FUNCTIONS[function]:
            raise self.refusal(f"gives {function} the wrong number of arguments")
        if function == "finite":  # Zero times infinity is missing.
            value = self.expression(arguments[0])
            return Expression.of("+", value, Expression.of("*", 0, value))
        if function == "missing":
            return _folded(self.expression(arguments[0]).is_missing())
        return self._applied(function, arguments)

    def _applied(self, operation: str, arguments: list[ast.expr]) -> Expression:
        made = Expression.of(operation, *map(self.expression, arguments))
        if operation in ("**", "round") and made.operands[1].columns:
            raise self.refusal("has a column where a power or a count of digits must be a number")
        if operation == "fill" and made.operands[1].columns:
            raise self.refusal("fills with a column, where it needs a number")
        if operation == "round" and not abs(made.operands[1].value) <= 20:
            raise self.refusal("rounds to more than 20 digits")
        return _folded(made)


def truth_of(gap: Expression, is_strict: bool) -> Expression:
    """1 where the gap is above 0 if `is_strict`, and else where it is not. 0 where it is missing.
    It is made of operations that every engine has: a ramp so steep that no float lies on it."""
    of = Expression.of
    step = of("max", gap, 0)
    for _ in range(2):
        step = of("*", of("min", step, 1), _HUGE)
    step = of("min", step, 1)
    return of("fill", step if is_strict else of("-", 1, step), 0)


def _folded(made: Expression) -> Expression:
    return made if made.columns else Expression.number(float(made(lambda _: np.empty(0))))
