"""Derived columns that are multiples of each other, such as a loan and its instalment over income.

Intervals can't see that two ratios of the same columns rise and fall together. Their quotient, in
which those columns cancel, tells how one narrows the other.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import permutations

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.data.expression import Expression
from paribus.engines.intervals import Columns, Range, range_of

_MOST_FACTORS, _LARGEST_FACTOR = 8, 1e15
"""A product of so many factors of this size, or of its inverse, stays an ordinary float."""
_LARGEST, _LEAST = 1e30, 1e-37
"""Between these sizes, even float32 rounds by a fixed share."""
_DOUBLE_BLUR, _SINGLE_BLUR = 1e-13, 1e-6
"""The share by which rounding can part two ways of multiplying the factors."""


@dataclass(frozen=True)
class Multiple:
    """The coordinate `target` is the coordinate `source` times `quotient`. The `shared` factors
    cancel in that, and each comes with whether it is a whole number."""

    source: int
    target: int
    quotient: Expression
    shared: tuple[tuple[Expression, bool], ...]
    others: tuple[Expression, ...]
    blur: float

    def ends(self, source: Range, columns: Columns) -> tuple[Array, Array]:
        """For the target's values. They are infinite where floats may not follow the algebra."""
        is_plain = ~source.missing & (source.low <= source.high)
        tiny: Array | int = 0
        for factor, is_whole in self.shared:
            own = range_of(factor, columns)
            is_plain = is_plain & ~own.missing & (np.maximum(-own.low, own.high) <= _LARGEST_FACTOR)
            tiny = tiny + (0 if is_whole else ~_is_clear_of_zero(own))
        for factor in self.others:
            own = range_of(factor, columns)
            is_plain = is_plain & ~own.missing & (np.maximum(-own.low, own.high) <= _LARGEST_FACTOR)
            is_plain = is_plain & _is_clear_of_zero(own)
        # One factor near zero takes both columns past the sizes that count. Two might cancel.
        is_plain = is_plain & (tiny <= 1)
        low = np.where(source.low < -_LARGEST, -np.inf, np.minimum(source.low, _LARGEST)) - _LEAST
        high = np.where(source.high > _LARGEST, np.inf, np.maximum(source.high, -_LARGEST)) + _LEAST
        quotient = range_of(self.quotient, columns)
        with np.errstate(all="ignore"):
            corners = np.array([end * each for end in (low, high) for each in quotient[:2]])
            low, high = corners.min(axis=0), corners.max(axis=0)
            low, high = low - self.blur * abs(low) - _LEAST, high + self.blur * abs(high) + _LEAST
        low = np.where(is_plain & (low >= -_LARGEST), np.minimum(low, _LARGEST), -np.inf)
        return low, np.where(is_plain & (high <= _LARGEST), np.maximum(high, -_LARGEST), np.inf)


def _is_clear_of_zero(own: Range) -> Array:
    return np.asarray(np.maximum(own.low, -own.high) >= 1 / _LARGEST_FACTOR)


def multiples_of(
    formulas: Mapping[int, Expression], is_whole: Callable[[Name], bool]
) -> list[Multiple]:
    """Among the formulas of some coordinates, each way round, where two or more factors cancel."""
    found = []
    for (source, first), (target, second) in permutations(formulas.items(), 2):
        own, other = _factors(_unrounded(first)), _factors(_unrounded(second))
        shared = [each for each in own if own[each] == other[each] and each.columns]
        powers = Counter({each: power for each, power in other.items() if each not in shared})
        powers.subtract({each: power for each, power in own.items() if each not in shared})
        sizes = [sum(map(abs, each.values())) for each in (own, other)]
        if len(shared) < 2 or max(sizes) > _MOST_FACTORS or not all(own.values()):
            continue
        steps = [("*" if n > 0 else "/", each) for each, n in powers.items() for _ in range(abs(n))]
        quotient = reduce(lambda a, b: Expression.of(b[0], a, b[1]), steps, Expression.number(1))
        kinds = tuple((e, e.operation == "column" and is_whole(e.name)) for e in shared)
        is_single = "float32" in (first.operation, second.operation)
        blur = _SINGLE_BLUR if is_single else _DOUBLE_BLUR
        found.append(Multiple(source, target, quotient, kinds, tuple(powers), blur))
    return found


def _unrounded(formula: Expression) -> Expression:
    return formula.operands[0] if formula.operation == "float32" else formula


def _factors(formula: Expression) -> Counter[Expression]:
    """Each with its power."""
    if formula.operation not in ("*", "/"):
        return Counter([formula])
    powers, other = map(_factors, formula.operands)
    (powers.update if formula.operation == "*" else powers.subtract)(other)
    return powers
