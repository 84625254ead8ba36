"""Conditions on a row, read as a forest: one tree for each, which gives 1 where it holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.data import conditions
from paribus.data.conditions import AllOf, Among, Condition, Missing, Node, Not, Test
from paribus.data.expression import Expression
from paribus.data.rows import Rows, as_rows
from paribus.ir import links
from paribus.ir.forest import LEAF, Forest, Tree
from paribus.ir.parsed import FORCED, Bins, Dependence, ModelInput, ParsedModel

_MOST_NODES = 4_096
"""Of one condition's tree, which doubles with each further `(a or b)` that is joined by `and`."""
_LARGEST = 1e308
_CATEGORY = "a condition takes it as a category"


@dataclass(frozen=True)
class _Split:
    """A test holds where `(input < threshold) == if_below`; on a missing value, `if_missing`."""

    input: int
    threshold: float
    if_below: bool
    if_missing: bool = False


@dataclass(frozen=True)
class _Branch:
    split: _Split
    holds: "_Branch | bool"
    fails: "_Branch | bool"


def holding(each: Condition, rows: Rows) -> Array:
    """For a condition whose columns are positions."""
    return each.holds(lambda at: rows.column(int(at)))


def read_conditions(gates: Sequence[Condition], example: Rows) -> ParsedModel:
    """For conditions whose columns are positions. Each has a raw score of its own."""
    inputs = _Inputs(example)
    stored = [each.as_stored(lambda at: example.column(int(at))) for each in gates]
    trees = [
        _tree(_branch(each.tree, True, False, partial(inputs.split, each)), at, each.text)
        for at, each in enumerate(stored)
    ]
    forest = Forest.of(trees, np.zeros(len(trees)), len(inputs.inputs))
    encode = partial(_encoded, tuple(inputs.encoders))
    return ParsedModel(forest, {"raw": links.identity}, encode, inputs.inputs, inputs.derived)


def _branch(
    node: Node, holds: _Branch | bool, fails: _Branch | bool, split: Callable[[Test], _Split]
) -> _Branch | bool:
    """The tests of a node, in front of what follows if it holds and what if it fails."""
    if isinstance(node, Test):
        return _Branch(split(node), holds, fails)
    if isinstance(node, Not):
        return _branch(node.part, fails, holds, split)
    for part in reversed(node.parts):
        if isinstance(node, AllOf):
            holds = _branch(part, holds, fails, split)
        else:
            fails = _branch(part, holds, fails, split)
    return holds if isinstance(node, AllOf) else fails


def _tree(root: _Branch | bool, column: int, text: str) -> Tree:
    waiting, nodes = [root], []
    for branch in waiting:
        if len(waiting) > _MOST_NODES:
            raise NotExactError(f"the condition {text!r} has too many cases")
        if isinstance(branch, bool):
            nodes.append((LEAF, 0.0, 0, 0, False, float(branch)))
            continue
        split, left = branch.split, len(waiting)
        missing_left = split.if_missing == split.if_below
        nodes.append((split.input, split.threshold, left, left + 1, missing_left, 0.0))
        waiting += [branch.holds, branch.fails] if split.if_below else [branch.fails, branch.holds]
    feature, threshold, lefts, rights, missing, value = map(np.array, zip(*nodes, strict=True))
    return Tree(feature, threshold, lefts, rights, missing, value, column)


class _Inputs:
    """Collects an input for each column, formula or list of levels that is tested."""

    def __init__(self, example: Rows) -> None:
        self.example = example
        self.inputs: list[ModelInput] = []
        self.encoders: list[Callable[[Rows], Array]] = []
        self.derived: dict[int, Expression] = {}
        self.places: dict[Expression, int] = {}

    def split(self, whole: Condition, test: Test) -> _Split:
        if isinstance(test, conditions.Less):
            return self._below(whole, test)
        if isinstance(test, Among):
            return self._flag(whole, test, int(test.column))
        if test.formula.operation == "column" and not self._is_amount(int(test.formula.name)):
            return self._flag(whole, test, int(test.formula.name))
        return _Split(self._amount(whole, test.formula), -np.inf, True, if_missing=True)

    def _below(self, whole: Condition, test: conditions.Less) -> _Split:
        left, right = test.left, test.right
        if not left.columns:
            cut = np.nextafter(left.value, np.inf) if test.strict else left.value
            return _Split(self._amount(whole, right), float(cut), False)
        if right.columns:  # A difference of floats has the very sign of their comparison.
            left, right = Expression.of("-", _finite(left), _finite(right)), Expression.number(0)
        cut = right.value if test.strict else np.nextafter(right.value, np.inf)
        return _Split(self._amount(whole, left), float(cut), True)

    def _is_amount(self, column: int) -> bool:
        return self.example.column(column).dtype.kind in "iufbmM"

    def _amount(self, whole: Condition, formula: Expression) -> int:
        if formula not in self.places:
            source = int(formula.name) if formula.operation == "column" else -2 - len(self.derived)
            if source < 0:
                self.derived[source] = formula
            encoder = partial(_amounts, whole, formula, source)
            self.places[formula] = self._add(ModelInput(frozenset([source])), encoder)
        return self.places[formula]

    def _flag(self, whole: Condition, test: Among | Missing, column: int) -> _Split:
        """An input that is 1 where the test holds."""
        made = ModelInput(frozenset([column]), Dependence.UNKNOWN, reason=_CATEGORY)
        if isinstance(test, Among) and self._is_amount(column):
            listed = np.array([whole.number(each).value for each in test.levels])
            measure = partial(_measured, whole, column)
            bins = Bins(measure, frozenset([*listed, *np.nextafter(listed, np.inf)]))
            made = ModelInput(made.sources, Dependence.STEPS, bins)
        return _Split(self._add(made, partial(holding, Condition(whole.text, test))), 0.5, False)

    def _add(self, made: ModelInput, encoder: Callable[[Rows], Array]) -> int:
        self.inputs.append(replace(made, takes_days=True))
        self.encoders.append(encoder)
        return len(self.inputs) - 1


def _finite(formula: Expression) -> Expression:
    """Two infinities are equal, and yet have no difference."""
    if not any(node.operation in ("/", "**", "exp", "log", "log1p") for node in formula):
        return formula
    return Expression.of("max", Expression.of("min", formula, _LARGEST), -_LARGEST)


def _amounts(whole: Condition, formula: Expression, source: int, rows: Rows) -> Array:
    forced = FORCED.get() or {}
    if source < 0 and source in forced:
        return forced[source]
    return formula(lambda at: whole.numbers(rows.column(int(at)), rows.names[int(at)]))


def _measured(whole: Condition, column: int, rows: TableLike) -> Array:
    return _amounts(whole, Expression.column(column), column, as_rows(rows))


def _encoded(encoders: Sequence[Callable[[Rows], Array]], rows: TableLike) -> Array:
    table = as_rows(rows)
    return np.column_stack([each(table) for each in encoders]).astype(np.float64)
