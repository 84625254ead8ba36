"""An equation between columns, with round numbers, and the formulas that it gives for each of them.

Floating point rounds `a / b / c` and `a / (b * c)` differently, and a tree can tell. So a formula
is written in the order that gives the column's very bits, if there is one.
"""

import itertools
import keyword
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.data.learning.columns import ColumnSample
from paribus.data.rounding import same

POWERS = (0.5, 1.0, 2.0, 3.0)
_DIGITS = 3
_DAYS_IN_A_YEAR = 365.25
_MOST_TO_ARRANGE = 5
"""Six operands have thousands of orders."""
_SUM, _PRODUCT, _ATOM = range(3)
"""How tightly a text binds."""
ColumnProduct = tuple[int, ...]
"""The product of these columns of the sample. That of none is 1."""


def round_number(estimate: float, error: float) -> float | None:
    """The simplest number within the error, such as 0.3, 100 or 1/12."""
    if not estimate or not math.isfinite(estimate):
        return None
    for digits in range(_DIGITS):
        for candidate in (_rounded(estimate, digits), 1 / _rounded(1 / estimate, digits)):
            if abs(candidate - estimate) <= error:
                return candidate
    years = (math.copysign(_DAYS_IN_A_YEAR**power, estimate) for power in (1, -1))
    return next((each for each in years if abs(each - estimate) <= error), None)


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}e}")


def _short(value: float) -> float | None:
    """The number that a person would have typed, if this is one."""
    typed = float(f"{value:.6g}")
    return typed if abs(typed - value) <= 1e-12 * abs(value) else None


def spelt(name: Name) -> str:
    text = str(name)
    return text if text.isidentifier() and not keyword.iskeyword(text) else f"`{text}`"


@dataclass(frozen=True)
class FormulaPart:
    """Part of a formula, with its values on the sample."""

    text: str
    values: Array
    binding: int = _ATOM

    @classmethod
    def number(cls, value: float) -> "FormulaPart":
        return cls(f"{value:.15g}", np.array(value), _ATOM if value >= 0 else _SUM)

    @classmethod
    def unvalued(cls, text: str) -> "FormulaPart":
        """A factor that is only written."""
        return cls(text, np.ones(()))

    def joined(self, operator: str, other: "FormulaPart") -> "FormulaPart":
        binding = _SUM if operator in "+-" else _PRODUCT
        left = self.text if self.binding >= binding else f"({self.text})"
        right = other.text if other.binding > binding else f"({other.text})"
        a, b = self.values, other.values
        if not a.ndim or not b.ndim:  # A number takes the precision of the column beside it.
            dtype = a.dtype if a.ndim else b.dtype
            a, b = a.astype(dtype), b.astype(dtype)
        function = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}[operator]
        return FormulaPart(f"{left} {operator} {right}", function(a, b), binding)

    def power(self, exponent: float) -> "FormulaPart":
        if exponent == 1:
            return self
        if exponent == 0.5:
            return FormulaPart(f"sqrt({self.text})", np.sqrt(self.values))
        base = self.text if self.binding == _ATOM else f"({self.text})"
        return FormulaPart(f"{base} ** {exponent:g}", self.values**exponent)

    def times(self, factor: float) -> "FormulaPart | None":
        """By a round number above 0, or by one over such a number."""
        if factor == 1:
            return self
        direct, inverse = _short(factor), _short(1 / factor)
        if direct is not None:
            return FormulaPart.number(direct).joined("*", self)
        return None if inverse is None else self.joined("/", FormulaPart.number(inverse))


Operand = tuple[FormulaPart | None, FormulaPart | None]
"""What to add or multiply by; or to the same effect, what to subtract or divide by."""


def in_order(operands: Sequence[Operand], operators: str) -> FormulaPart:
    """From left to right, beginning with the first that needs no sign."""
    first = next((at for at, each in enumerate(operands) if each[0]), None)
    text = (first is not None and operands[first][0]) or FormulaPart.number(
        float(operators == "*/")
    )
    for at, (plain, opposite) in enumerate(operands):
        if at != first and (operand := plain or opposite):
            text = text.joined(operators[plain is None], operand)
    return text


def weighted_sum(terms: Sequence[tuple[FormulaPart, float]]) -> FormulaPart:
    """Each term times its weight, round or not. The term 1 stands for a constant."""
    operands: list[Operand] = []
    for term, weight in terms:
        text = size = FormulaPart.number(abs(weight))
        if term.text != "1":
            text = term.times(abs(weight)) or size.joined("*", term)
        operands.append((text, None) if weight > 0 else (None, text))
    return in_order(operands, "+-")


def arranged(operands: Sequence[Operand], operators: str, wanted: Array) -> FormulaPart:
    """The order and brackets that give most of the wanted bits, and of those the shortest."""
    plain = in_order(operands, operators)
    if len(operands) > _MOST_TO_ARRANGE or same(plain.values, wanted).all():
        return plain

    @cache
    def forms(group: tuple[int, ...], side: int) -> list[FormulaPart]:
        if len(group) == 1:
            return [each for each in [operands[group[0]][side]] if each]
        found = []
        for size in range(len(group) - 1, 0, -1):
            for left in itertools.combinations(group, size):
                right = tuple(at for at in group if at not in left)
                pairs = itertools.product(forms(left, side), forms(right, side))
                if group[-1] in right:  # The other way round gives the same bits.
                    found += [a.joined(operators[0], b) for a, b in pairs]
                pairs = itertools.product(forms(left, side), forms(right, 1 - side))
                found += [a.joined(operators[1], b) for a, b in pairs]
        return found

    every = [plain, *forms(tuple(range(len(operands))), 0)]
    return max(every, key=lambda each: (same(each.values, wanted).sum(), -len(each.text)))


class Writer:
    """Writes the formulas of one column, computing them in that column's precision."""

    def __init__(self, sample: ColumnSample, target: int, dtype: str) -> None:
        self.sample, self.dtype = sample, dtype
        self.wanted = sample.values[:, target]

    def column(self, at: int) -> FormulaPart:
        name = self.sample.columns[at].name
        return FormulaPart(spelt(name), self.sample.values[:, at].astype(self.dtype))


@dataclass(frozen=True)
class Sum:
    """The monomials, each times its coefficient, add up to 0. No column is squared."""

    coefficients: Mapping[ColumnProduct, float]

    @property
    def members(self) -> list[int]:
        return sorted({at for monomial in self.coefficients for at in monomial})

    def is_total(self, member: int) -> bool:
        """Whether it stands alone on its side of the equation."""
        own = self.coefficients.get((member,), 0)
        others = [c for each, c in self.coefficients.items() if each and each != (member,)]
        return len(others) > 1 and all(own * each < 0 for each in others)

    def solved(self, member: int, writer: Writer) -> str | None:
        below = {
            tuple(at for at in monomial if at != member): coefficient
            for monomial, coefficient in self.coefficients.items()
            if member in monomial
        }
        lead = below[max(below)]
        above = {each: -c / lead for each, c in self.coefficients.items() if member not in each}
        if list(below) == [()]:
            text = _written(above, writer, writer.wanted)
            if text is None and len(self.members) == 2:  # As in (x - 100) / 4900.
                factor = abs(above[max(above)])
                shifted = _written({each: c / factor for each, c in above.items()}, writer, None)
                text = shifted and shifted.times(factor)
        else:
            numerator = _written(above, writer, None)
            denominator = _written({each: c / lead for each, c in below.items()}, writer, None)
            text = numerator and denominator and numerator.joined("/", denominator)
        return text.text if text else None


def _written(
    terms: Mapping[ColumnProduct, float], writer: Writer, wanted: Array | None
) -> FormulaPart | None:
    """None if there are no terms, or a coefficient is not round."""
    sizes = {abs(each) for each in terms.values()}
    common = sizes.pop() if len(sizes) == 1 and len(terms) > 1 else 1.0
    operands: list[Operand] = []
    for monomial in sorted(terms, key=lambda each: (not each, each)):
        size = abs(terms[monomial]) / common
        if monomial:
            text = in_order([(writer.column(at), None) for at in monomial], "*/").times(size)
        else:
            text = FormulaPart.number(size) if size.is_integer() or _short(size) else None
        if text is None:
            return None
        operands.append((text, None) if terms[monomial] > 0 else (None, text))
    if not operands:
        return None
    if wanted is not None and common == 1:
        return arranged(operands, "+-", wanted)
    total = in_order(operands, "+-")
    if wanted is not None and (inverse := _short(1 / common)):
        divided = total.joined("/", FormulaPart.number(inverse))
        if same(divided.values, wanted).all():
            return divided
    return total.times(common)


@dataclass(frozen=True)
class ProductEquation:
    """The columns, each plus its shift and to its power, multiply to `constant`."""

    powers: Mapping[int, float]
    constant: float
    shifts: Mapping[int, float] = field(default_factory=dict)

    @property
    def members(self) -> list[int]:
        return sorted(self.powers)

    def is_total(self, member: int) -> bool:
        others = [power for at, power in self.powers.items() if at != member]
        return len(others) > 1 and all(self.powers[member] * each < 0 for each in others)

    def solved(self, member: int, writer: Writer) -> str | None:
        own = self.powers[member]
        powers = {at: -self.powers[at] / own for at in self.members if at != member}
        if self.shifts.get(member) or any(abs(each) not in POWERS for each in powers.values()):
            return None
        if self.constant < 0 and abs(own) != 1:
            return None
        operands = [*self._factors(powers, writer)]
        if (constant := abs(self.constant) ** (1 / own)) != 1:
            numbers = (_short(each) for each in (constant, 1 / constant))
            direct, inverse = (
                None if each is None else FormulaPart.number(each) for each in numbers
            )
            if direct is None and inverse is None:
                return None
            operands.append((direct, inverse))
        text = arranged(operands, "*/", math.copysign(1, self.constant) * writer.wanted).text
        return text if self.constant > 0 else f"-{text}"

    def _factors(self, powers: Mapping[int, float], writer: Writer) -> Iterator[Operand]:
        for at, power in powers.items():
            base = writer.column(at)
            if self.shifts.get(at):
                base = base.joined("+", FormulaPart.number(self.shifts[at]))
            yield (base.power(power), None) if power > 0 else (None, base.power(-power))


@dataclass(frozen=True)
class FunctionEquation:
    """One column is a formula of others, such as a logarithm, with `{}` for each name.

    It has no `pattern` if the rows show only that there is one. One that `is_guess` fits the rows,
    as others would that differ between them.
    """

    target: int
    inputs: tuple[int, ...]
    pattern: str | None
    is_guess: bool = False

    @property
    def members(self) -> list[int]:
        return sorted([self.target, *self.inputs])

    def is_total(self, member: int) -> bool:
        return member == self.target

    def solved(self, member: int, writer: Writer) -> str | None:
        if self.pattern is None or member != self.target:
            return None
        return self.pattern.format(*(writer.column(at).text for at in self.inputs))


Equation = Sum | ProductEquation | FunctionEquation
