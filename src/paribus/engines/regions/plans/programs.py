"""Formulas as programs for the kernels, with all that can't change worked out beforehand."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.data.domain import Domain
from paribus.data.expression import Expression
from paribus.engines.intervals import CODES
from paribus.engines.regions.plans.arrays import CONSTANT, INPUT

_DOUBLE_BLUR, _SINGLE_BLUR = 1e-13, 1e-5
"""The share by which rounding can part two ways of multiplying a hundred factors."""


@dataclass
class Numbers:
    """Lists of numbers end to end, which become `Layout.numbers`."""

    parts: list[Array] = field(default_factory=lambda: [np.empty(0)])
    size: int = 0

    def add(self, values: Array | tuple[float, ...]) -> tuple[int, int]:
        self.parts.append(np.asarray(values, np.float64))
        self.size += len(values)
        return self.size - len(values), self.size


class Monomial(NamedTuple):
    """A formula as each row's `factor`, times `powers` of parts that can change."""

    factor: Array
    powers: Counter[Expression]
    blur: float


@dataclass
class Programs:
    """`slots` gives the slot of each column that can change."""

    domain: Domain
    slots: dict[int, int]
    numbers: Numbers
    steps: list[tuple[int, int, int]] = field(default_factory=list)
    constants: list[Array] = field(default_factory=list)

    def inputs(self, formula: Expression) -> list[int]:
        return [self.slots[at] for at in self.domain.inputs(formula) & self.slots.keys()]

    def values(self, formula: Expression) -> Array:
        """For the unchanged rows."""
        rows = np.arange(len(self.domain.values))
        return np.broadcast_to(self.domain.evaluated(formula, rows, {}), rows.shape)

    def add(self, formula: Expression) -> None:
        """Append its steps, in postfix order."""
        if not self.inputs(formula):
            self.steps.append((CONSTANT, len(self.constants), -1))
            self.constants.append(self.values(formula))
        elif formula.operation == "column":
            table = self.domain.by_code(formula.name)
            # The number for a missing level goes just before that for code 0.
            by_code = -1 if table is None else self.numbers.add(np.roll(table, 1))[0] + 1
            self.steps.append((INPUT, self.inputs(formula)[0], by_code))
        else:
            for operand in formula.operands:
                self.add(operand)
            self.steps.append((CODES[formula.operation], -1, -1))

    def product(self, formula: Expression) -> Monomial:
        if not self.inputs(formula):
            return Monomial(self.values(formula), Counter(), _DOUBLE_BLUR)
        if formula.operation == "float32":
            return self.product(formula.operands[0])._replace(blur=_SINGLE_BLUR)
        if formula.operation not in ("*", "/"):
            return Monomial(np.ones(len(self.domain.values)), Counter([formula]), _DOUBLE_BLUR)
        a, b = map(self.product, formula.operands)
        sign, powers = 1 if formula.operation == "*" else -1, a.powers.copy()
        powers.update({part: sign * power for part, power in b.powers.items()})
        with np.errstate(all="ignore"):
            return Monomial(a.factor * b.factor**sign, powers, max(a.blur, b.blur))
