"""Finding the columns that are formulas of others. A sample proposes, and every row has a say."""

import enum
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError
from paribus.data.expression import PRECISIONS, Expression, parse, sources
from paribus.data.learning import proposals
from paribus.data.learning.columns import COMPUTED, Column, ColumnSample
from paribus.data.learning.compounds import Derived, compounds
from paribus.data.learning.curves import curves
from paribus.data.learning.equations import (
    Equation,
    FunctionEquation,
    ProductEquation,
    Sum,
    Writer,
    spelt,
)
from paribus.data.learning.quotients import caps, quotients
from paribus.data.rounding import Numbers, as_stored, close, same

_NEARLY = 0.9
"""The share of rows in which a formula must hold, for the others to be taken for exceptions."""
_NEARLY_ALONE = 0.95
"""That for one input. Amounts that are often equal, as asked and as granted, are still two."""
_TELLING_ROWS = 10
"""The fewest rows in which the column, and each input, must differ from its commonest value."""
_PROMISING = 0.7
"""The share of the sample's rows in which it must hold, to be tried on all rows."""
_COUNTED_ROWS = 50_000
"""Enough to find the telling ones."""
_BROKEN_ROWS = 64
"""Those in which a missing term is looked for."""
_FEW_MEMBERS = 4
_FLOAT_NOISE = 1e-13
"""Relative: what a few operations in float64 lose."""
_OF_THE_RANGE = 1e-4
_Proposer = Callable[[ColumnSample, Derived], Iterator[Equation]]


class Match(enum.IntEnum):
    """How well a formula gives its column, from the worst up."""

    UNWRITTEN = enum.auto()
    """The column is some function of its inputs, and the formula has no text."""
    NEARLY = enum.auto()
    LAST_DIGITS = enum.auto()
    ROUNDED = enum.auto()
    EXACT = enum.auto()


@dataclass(frozen=True, eq=False)
class Formula:
    """`broken` are the positions of the rows in which `text` does not give the column.

    One whose result was rounded or capped, or cut between the rows' values, has none, and yet
    does not `hold`: that is a guess at the user's code, for the user to confirm.
    """

    column: Name
    text: str
    inputs: tuple[Name, ...]
    match: Match
    broken: Array
    holds: bool

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.column, *self.inputs

    @property
    def fits(self) -> bool:
        return self.match > Match.NEARLY


def find_formulas(
    columns: Sequence[Column],
    stated: Mapping[Name, Collection[Name]],
    only_inputs: Collection[Name],
    spare: Collection[Name],
) -> list[Formula]:
    """At most one for each column, each after those of its inputs, and none that follows from the
    `stated` ones, which are given by their inputs.

    `only_inputs` are never taken for derived. `spare` are columns that the model does not take.
    """
    columns = [each for each in columns if "`" not in str(each.name)]
    if len(columns) < 2 or len(columns[0].values) < proposals.FEWEST_ROWS:
        return []
    with np.errstate(all="ignore"):
        sample = ColumnSample(columns)
        if len(sample.columns) < 2:
            return []
        search = _Search(sample, stated, only_inputs, spare)
        is_tiny = len(sample.rows) <= _TELLING_ROWS
        in_order: list[_Proposer] = [*proposals.IN_ORDER, compounds, caps]
        in_order += [partial(curves, spare=spare), partial(quotients, spare=spare)]
        for propose in [proposals.products_in_few_rows] if is_tiny else in_order:
            for equation in propose(sample, search.derived):
                search.consider(equation)
    depth = {at: len(sources(at, search.derived) & search.derived.keys()) for at in search.found}
    return [search.found[at] for at in sorted(depth, key=lambda at: (depth[at], at))]


class _Search:
    """Columns go by their position in the sample."""

    def __init__(
        self,
        sample: ColumnSample,
        stated: Mapping[Name, Collection[Name]],
        only_inputs: Collection[Name],
        spare: Collection[Name],
    ) -> None:
        self.sample, self.only_inputs, self.spare = sample, set(only_inputs), set(spare)
        self.places = {str(each.name): at for at, each in enumerate(sample.columns)}
        self.found: dict[int, Formula] = {}
        self.derived = {
            self.places[str(name)]: self._placed(sources(name, stated))
            for name in stated
            if str(name) in self.places
        }
        """The inputs of each column whose formula fits. One that nearly does may yet give way."""
        self.tried: set[frozenset[int]] = set()

    def _placed(self, names: Collection[Name]) -> list[int]:
        return [self.places[str(name)] for name in names if str(name) in self.places]

    def consider(self, equation: Equation) -> None:
        members = frozenset(equation.members)
        is_new = members not in self.tried
        # A sum that nearly held may have been a part of `abs(a - b)`, say.
        if not is_new and not isinstance(equation, FunctionEquation):
            return
        if isinstance(equation, FunctionEquation) and equation.pattern is None:
            self._suspect(equation.target, equation.inputs)
            return
        options = self._options(equation)
        if options and not any(each.fits for each in options.values()):
            for at, formula in options.items():
                if (completed := self._completed(equation, at, formula)) is not None:
                    equation, options = completed, self._options(completed) or options
                    break
        if not options:
            return
        at = max(options, key=lambda each: self._preference(equation, each, options))
        self.tried.add(members)
        if options[at].fits:
            self.derived[at] = self._placed(options[at].inputs)
            # An equation that nearly held between some of these columns was part of this one.
            whole = {options[at].column, *options[at].inputs}
            self.found = {
                other: each
                for other, each in self.found.items()
                if each.fits or not whole >= {each.column, *each.inputs}
            }
        elif at in self.found or not is_new:
            return
        self.found[at] = options[at]

    def _suspect(self, at: int, places: Sequence[int]) -> None:
        column, *inputs = (self.sample.columns[each].name for each in (at, *places))
        known = {each: self._placed(formula.inputs) for each, formula in self.found.items()}
        known |= self.derived
        is_behind = any(at in sources(each, known) for each in places)
        if at not in known and not is_behind and column not in self.only_inputs:
            unbroken = np.zeros(0, np.int64)
            self.found[at] = Formula(column, "", tuple(inputs), Match.UNWRITTEN, unbroken, False)

    def _options(self, equation: Equation) -> dict[int, Formula]:
        """Each member that the equation can be solved for, with its formula."""
        members = sorted(equation.members, key=lambda at: -self.sample.rank[at])
        if (
            len(members) > _FEW_MEMBERS
        ):  # Only the total, the last or the finest of many would be chosen.
            likely = {members[0], max(members), *filter(equation.is_total, members)}
            members = [at for at in members if at in likely]
        options = {}
        for at in members:
            others = [each for each in equation.members if each != at]
            is_taken = at in self.derived or self.sample.columns[at].name in self.only_inputs
            if is_taken or any(at in sources(each, self.derived) for each in others):
                continue
            if (formula := self._best(equation, at)) is not None:
                options[at] = formula
                if formula.match is Match.EXACT and self._is_finest(at, others):
                    break
        return options

    def _is_finest(self, at: int, others: list[int]) -> bool:
        return bool(self.sample.fineness[at] > self.sample.fineness[others].max())

    def _best(self, equation: Equation, at: int) -> Formula | None:
        column = self.sample.columns[at]
        dtypes = ["float64", column.dtype] if column.dtype in PRECISIONS else ["float64"]
        texts = (equation.solved(at, Writer(self.sample, at, each)) for each in dtypes)
        judge = _Judge(self.sample, self.places, at)
        judged = (judge(text, equation) for text in dict.fromkeys(texts) if text)
        return max(filter(None, judged), key=lambda each: each.match, default=None)

    def _preference(
        self, equation: Equation, at: int, options: dict[int, Formula]
    ) -> tuple[float, ...]:
        """The derived one has the formula's very bits, else the most digits, else is the total,
        else is the last."""
        sample, formula, last = self.sample, options[at], max(equation.members)
        is_exact, digits = formula.match is Match.EXACT, float(sample.fineness[at])
        if isinstance(equation, ProductEquation) and formula.fits and not is_exact:
            size = max(abs(sample.low[at]), abs(sample.high[at]))
            digits = round(min(np.log10(size) + sample.decimals[at], 16))
        is_spare = formula.column in self.spare and (at == last or len(equation.members) == 2)
        # A last column with both signs, beside columns that have one, is their difference.
        is_difference = at == last and sample.low[at] < 0 and isinstance(equation, Sum)
        is_difference &= all(sample.low[each] >= 0 for each in equation.members if each != at)
        # A column of any sign can be the total of the others, so that says nothing there.
        is_total = equation.is_total(at) and (formula.fits or isinstance(equation, Sum))
        is_capped = not formula.fits and formula.text.startswith(("min(", "max("))
        return formula.fits, is_capped, is_exact, digits, is_spare, is_difference, is_total, at

    def _completed(self, equation: Equation, at: int, formula: Formula) -> Sum | None:
        """A term that is 0 in most rows is missed by the sample, and shows in the broken rows."""
        if not isinstance(equation, Sum) or max(map(len, equation.coefficients)) > 1:
            return None
        rows = np.union1d(self.sample.rows, formula.broken[:_BROKEN_ROWS])
        values = np.array([each.values[rows] for each in self.sample.columns]).T
        is_broken = np.isin(rows, formula.broken)
        known = [each for each in equation.members if each != at]
        # The missing term is 0 wherever the formula holds without it.
        quiet = np.flatnonzero(~(np.abs(values[~is_broken]) > 0).any(axis=0))
        more = [int(each) for each in quiet if each not in equation.members]
        if not more:
            return None
        usable = np.isfinite(values[:, at])
        return proposals.sum_of(values, usable, (at,), [(each,) for each in known + more])


class _Judge:
    """Holds formulas for one column against its rows."""

    def __init__(self, sample: ColumnSample, places: dict[str, int], at: int) -> None:
        self.sample, self.places, self.column = sample, places, sample.columns[at]
        self.decimals, self.at = sample.decimals[at], at

    def numbers(self, rows: Array | slice) -> Numbers:
        return lambda name: self.sample.columns[self.places[str(name)]].values[rows]

    def __call__(self, text: str, equation: Equation) -> Formula | None:
        try:
            formula = parse(text)
            if not formula.columns or not self._mostly_holds(formula, self.sample.rows, _PROMISING):
                return None
            inputs = tuple(self.sample.columns[self.places[str(n)]] for n in formula.columns)
            names = tuple(each.name for each in inputs)
            if not self._is_telling(inputs, equation):
                return (
                    self._by_its_digits(text, names)
                    if isinstance(equation, ProductEquation)
                    else None
                )
            for variant in self._variants(text, formula, inputs):
                if (found := self._in_every_row(variant)) is not None:
                    # So many decimals are how a file was written, and no part of the formula.
                    holds = (
                        found[1] is not Match.ROUNDED or self.sample.fineness[self.at] == COMPUTED
                    )
                    holds &= not (isinstance(equation, FunctionEquation) and equation.is_guess)
                    unbroken = np.zeros(0, np.int64)
                    return Formula(self.column.name, found[0], names, found[1], unbroken, holds)
            return self._nearly(text, formula, names)
        except InputError:  # It is too long for a formula.
            return None

    def _by_its_digits(self, text: str, inputs: tuple[Name, ...]) -> Formula | None:
        """A few rows are enough where they agree in all the digits of a computed column."""
        sample, own = self.sample, self.column.values
        if np.isfinite(self.decimals) or sample.distinct[self.at] < proposals.FEWEST_ROWS:
            return None
        values = parse(text)(self.numbers(slice(None)))
        if not (same(own, values) | (np.abs(own - values) <= _FLOAT_NOISE * np.abs(own))).all():
            return None
        match = Match.EXACT if same(own, values).all() else Match.LAST_DIGITS
        return Formula(self.column.name, text, inputs, match, np.zeros(0, np.int64), True)

    def _unit(self, formula: Expression) -> float:
        """A formula that gives whole numbers explains no rounding."""
        values = formula(self.numbers(self.sample.rows))
        if not np.isfinite(self.decimals) or same(values, np.round(values)).all():
            return 0.0
        return float(10.0**-self.decimals)

    def _agrees(self, formula: Expression, rows: Array | slice) -> Array:
        own, numbers = self.column.values[rows], self.numbers(rows)
        agrees = close(own, formula, numbers, self._unit(formula) / 2)
        # Large numbers that lie close together, such as times, agree in six digits by themselves.
        reach = self.sample.high[self.at] - self.sample.low[self.at]
        allowed = self._unit(formula) / 2 * (1 + 1e-6) + (
            _OF_THE_RANGE * reach if self.decimals else 0
        )
        return np.asarray(agrees & ~(np.abs(own - formula(numbers)) > allowed + 1e-9 * reach))

    def _mostly_holds(self, formula: Expression, rows: Array | slice, share: float) -> bool:
        """Among the rows that tell: those at neither end of the column, nor at its median."""
        own, sample = self.column.values[rows], self.sample
        telling = np.isfinite(own) & np.isfinite(formula(self.numbers(rows)))
        if sample.distinct[self.at] > 4:
            telling &= ~np.isin(own, [each[self.at] for each in (sample.low, sample.high)])
        telling &= own != sample.median[self.at]
        if sample.distinct[self.at] == 2:
            telling, share = np.isfinite(own), 1.0
        return bool(telling.any() and self._agrees(formula, rows)[telling].mean() >= share)

    def _is_telling(self, inputs: Sequence[Column], equation: Equation) -> bool:
        """Whether so many rows vary that the formula can't hold by chance."""
        is_function = isinstance(equation, FunctionEquation)  # Its flags have shown their evidence.
        if self.sample.distinct[self.at] == 2 and len(inputs) > 1 and not is_function:
            return False
        counts = [_varied_rows(each.values[:_COUNTED_ROWS]) for each in (self.column, *inputs)]
        # A term that is rarely there must still be there more than once.
        fewest = 2 if isinstance(equation, Sum) and len(inputs) > 1 else _TELLING_ROWS
        return counts[0] >= _TELLING_ROWS + len(inputs) - 1 and min(counts) >= fewest

    def _variants(self, text: str, formula: Expression, inputs: Sequence[Column]) -> Iterator[str]:
        """The formula, and what people do about its sign, missing terms and division by zero."""
        yield text
        own, values = self.column.values, formula(self.numbers(slice(None)))
        if (values < 0).any() and not (own < 0).any():
            yield f"abs({text})"
        undefined = ~np.isfinite(values) & ~same(own, values)
        if not undefined.any():
            return
        lacking = [each for each in inputs if np.isnan(each.values[undefined]).any()]
        if lacking:
            yield _replaced(text, lacking, "fill({}, 0)")
        if zeros := [each for each in inputs if (each.values[undefined] == 0).all()]:
            yield _replaced(text, zeros[-1:], "max({}, 1)")
        finite = f"finite({text})" if np.isinf(values[undefined]).any() else text
        stand_in = float(own[undefined][0])
        if np.isfinite(stand_in):
            yield f"fill({finite}, {stand_in:.15g})"
        elif finite != text:
            yield finite

    def _in_every_row(self, text: str) -> tuple[str, Match] | None:
        own, numbers, formula = self.column.values, self.numbers(slice(None)), parse(text)

        def gives_the_bits(each: Expression) -> bool:
            return bool(same(own, as_stored(each, self.column.dtype, own, numbers)(numbers)).all())

        if gives_the_bits(formula):
            return text, Match.EXACT
        values = formula(numbers)
        # Sums of cents differ from the cents that were written down, by what floats lose.
        lost = _FLOAT_NOISE * np.abs(own) + 1e-6 * self._unit(formula)
        if (same(own, values) | (np.abs(own - values) <= lost)).all():
            return text, Match.LAST_DIGITS
        if self._unit(formula) and gives_the_bits(Expression.of("round", formula, self.decimals)):
            return f"round({text}, {self.decimals:g})", Match.ROUNDED
        # A column with a few decimals has no digits to lose.
        is_fine = self.sample.fineness[self.at] == COMPUTED or self.column.dtype in PRECISIONS
        if is_fine and (self._agrees(formula, slice(None)) & close(own, formula, numbers)).all():
            return text, Match.LAST_DIGITS
        return None

    def _nearly(self, text: str, formula: Expression, inputs: tuple[Name, ...]) -> Formula | None:
        share = _NEARLY if len(inputs) > 1 else _NEARLY_ALONE
        if not self._mostly_holds(formula, slice(None), share):
            return None
        own, numbers = self.column.values, self.numbers(slice(None))
        values, finite = formula(numbers), own[np.isfinite(own)]
        for function, end, sign in (("min", finite.max(), 1), ("max", finite.min(), -1)):
            beyond = (sign * (values - end) > 0) & ~self._agrees(formula, slice(None))
            if beyond.sum() > 1 and (own[beyond] == end).all():
                text = f"{function}({text}, {end:.15g})"
        capped = parse(text)
        broken = ~self._agrees(capped, slice(None))
        if self._unit(capped) and not close(own, capped, numbers)[~broken].all():
            text = f"round({text}, {self.decimals:g})"
        return Formula(self.column.name, text, inputs, Match.NEARLY, np.flatnonzero(broken), False)


def _varied_rows(values: Array) -> int:
    """How many differ from the commonest value, or at least half if none is that common."""
    present = values[np.isfinite(values)]
    if not len(present):
        return 0
    return int((present != np.partition(present, len(present) // 2)[len(present) // 2]).sum())


def _replaced(text: str, columns: Sequence[Column], pattern: str) -> str:
    """With each of these columns inside the pattern."""
    names = {spelt(each.name) for each in columns}
    return re.sub(
        r"`[^`]*`|\w+(?![\w(])", lambda m: pattern.format(m[0]) if m[0] in names else m[0], text
    )
