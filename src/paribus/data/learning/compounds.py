"""Formulas that are neither a sum nor a product, nor a ratio of sums: those with an inner term,
such as `(a + b / c) / d`, `log(a / b)` or `abs(a - b)`, and the payment of an annuity."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from paribus.core import draws
from paribus.core.arrays import Array
from paribus.data.expression import sources
from paribus.data.learning import fits
from paribus.data.learning.columns import ColumnSample
from paribus.data.learning.equations import (
    FormulaPart,
    FunctionEquation,
    round_number,
    weighted_sum,
)
from paribus.data.learning.proposals import filled, sum_of

_MOST_COLUMNS = 32
"""The search takes time with the fourth power of the columns."""
_TARGETS, _POOL_WIDTH = 24, 12
"""So a wider table has it only for so many columns, each among so many others."""
_FEWEST_VALUES = 9
_DIRECTIONS = 16
"""In which two columns must agree, once a constant and the other columns are taken out of both."""
_UNEXPLAINED = 1e-4
"""The share of a variance that rounding may leave."""
_EXACT = 1e-14
_LOGARITHMS = {"log({})": np.e, "log({}) / log(10)": 10.0}
_LARGEST_LOGARITHM = 30
_INNER: dict[str, Callable[[Array, Array], Array]] = {
    "{} / {}": np.divide,
    "{1} / {0}": lambda a, b: b / a,
    "{} * {}": np.multiply,
    "abs({} - {})": lambda a, b: np.abs(a - b),
}
_OUTER: dict[str, Callable[[Array, Array], Array]] = {
    "{} / {}": np.multiply,
    "{} / ({} + 1)": lambda y, other: y * (other + 1),
    "{} * {}": np.divide,
}
"""What may be done to a sum with one more column, and how to undo it."""
_LONGEST_TERM, _HIGHEST_RATE = 600, 0.5
"""In periods, and for one period."""
_LOAN_ROWS, _NEWTON_STEPS = 12, 12
_RATE_ERROR = 0.02
"""Relative: what rounding a payment to cents does to the rate that it implies."""

Derived = Mapping[int, Sequence[int]]


def _searches(sample: ColumnSample, derived: Derived) -> Iterator[tuple[int, Array]]:
    """Each column that may yet be derived, with those that it may be derived from."""
    ranked = np.argsort(sample.rank)
    targets = np.flatnonzero(sample.distinct[ranked] >= _FEWEST_VALUES)[::-1]
    targets = targets[~np.isin(ranked[targets], list(derived))]
    pools = [(at, ranked) for at in ranked[targets]]
    if len(ranked) > _MOST_COLUMNS:
        near = fits.neighbourhoods(filled(sample.values[:, ranked]), targets, _TARGETS, _POOL_WIDTH)
        near.sort(key=lambda each: -each[0])
        pools = [(ranked[each[0]], ranked[np.sort(each)]) for each in near]
    for at, pool in pools:
        # A finer column is more likely to be the derived one, unless it has its own formula.
        plain = [e for e in pool if sample.fineness[e] <= sample.fineness[at] or e in derived]
        others = [each for each in plain if each != at and at not in sources(each, derived)]
        if len(others) > 1 and at not in derived:
            yield int(at), np.array(others)


def compounds(sample: ColumnSample, derived: Derived) -> Iterator[FunctionEquation]:
    """The caller adds to `derived` as it goes."""
    for at, pool in _searches(sample, derived):
        rows = np.isfinite(sample.values[:, at])
        if rows.sum() <= len(pool) + 2 * _DIRECTIONS:
            continue
        own, values = sample.values[rows, at], filled(sample.values[rows][:, pool])
        is_whole = sample.decimals[at] == 0
        patterns = filter(None, _InnerTerms(values).formulas(own, is_whole))
        for pattern in itertools.chain(patterns, [] if is_whole else _annuities(own, values)):
            used = [each for each in range(len(pool)) if f"{{{each}}}" in pattern]
            places = [f"{{{np.searchsorted(used, each)}}}" for each in range(len(pool))]
            yield FunctionEquation(at, tuple(pool[used].tolist()), pattern.format(*places))
            if at in derived:
                break


class _InnerTerms:
    """The terms of two columns, and what a constant and the columns themselves leave of them.

    Texts have `{0}` for the first column, and so on.
    """

    def __init__(self, values: Array) -> None:
        count, width = values.shape
        self.values, self.names = values, [f"{{{each}}}" for each in range(width)]
        self.first, self.second = np.triu_indices(width, 1)
        pairs = values.T[self.first], values.T[self.second]
        self.terms = filled(np.vstack([function(*pairs) for function in _INNER.values()]))
        luck = draws.uniform(0, np.arange(count * _DIRECTIONS)).reshape(count, -1)
        span = np.column_stack([np.ones(count), fits.standardised(values), luck])
        self.beside = np.linalg.qr(span).Q[:, -_DIRECTIONS:]
        left = self.terms @ self.beside
        self.directions = filled(left / np.linalg.norm(left, axis=1, keepdims=True))

    def text(self, term: int) -> str:
        kind, pair = divmod(term, len(self.first))
        return list(_INNER)[kind].format(
            self.names[self.first[pair]], self.names[self.second[pair]]
        )

    def formulas(self, own: Array, is_whole: bool) -> Iterator[str | None]:
        yield self._in_a_sum(own, is_whole)
        if is_whole:
            return
        yield self._over_a_sum(own)
        for pattern, base in _LOGARITHMS.items() if np.abs(own).max() < _LARGEST_LOGARITHM else ():
            if text := self._in_a_sum(base**own, is_whole):
                yield pattern.format(text)

    def _in_a_sum(self, own: Array, is_whole: bool) -> str | None:
        """Undo the last step. What is left is a sum of columns and one term."""
        undone = [] if is_whole else [undo(own[:, None], self.values) for undo in _OUTER.values()]
        totals = filled(np.column_stack([own, *undone]))
        left = fits.standardised(totals).T @ self.beside
        shared = np.abs(left @ self.directions.T)
        unexplained = np.square(left).sum(axis=1) - shared.max(axis=1) ** 2
        if (best := _best(np.where(left.any(axis=1), unexplained, np.inf))) is None:
            return None
        term = int(shared[best].argmax())
        terms = np.column_stack([self.values, self.terms[term]])
        if (total := _sum(totals[:, best], terms, [*self.names, self.text(term)])) is None:
            return None
        if not best:
            return total
        kind, other = divmod(best - 1, len(self.names))
        above = f"({total})" if " " in total else total
        return list(_OUTER)[kind].format(above, self.names[other])

    def _over_a_sum(self, own: Array) -> str | None:
        """Such as `a / b / (c - d)`."""
        totals = self.terms * filled(1 / own)
        spread = np.einsum("tr,tr->t", totals, totals) / len(own) - totals.mean(axis=1) ** 2
        unexplained = np.square(totals @ self.beside).sum(axis=1) / spread
        if (best := _best(np.where(spread > 0, unexplained, np.inf))) is None:
            return None
        total = _sum(totals[best], self.values, self.names)
        return total and f"{self.text(best)} / ({total})"


def _best(unexplained: Array) -> int | None:
    """The first of those that are exact, or else the least, if it is small."""
    best = int(np.maximum(unexplained / _DIRECTIONS, _EXACT).argmin())
    return best if unexplained[best] / _DIRECTIONS < _UNEXPLAINED else None


def _sum(total: Array, terms: Array, texts: Sequence[str]) -> str | None:
    """Of some of these terms, with round factors."""
    monomials = [(each,) for each in range(len(texts))]
    found = sum_of(np.column_stack([terms, total]), np.arange(len(total)), (-1,), monomials)
    if found is None:
        return None
    parts = [(each, weight) for each, weight in found.coefficients.items() if each != (-1,)]
    one = FormulaPart.number(1)
    return weighted_sum(
        [(FormulaPart.unvalued(texts[at[0]]) if at else one, w) for at, w in parts]
    ).text


def _annuities(payment: Array, values: Array) -> Iterator[str]:
    """A payment, an amount and a term imply a rate, which must be a constant or a column."""
    rows = np.argsort(-payment)[:_LOAN_ROWS]  # Rounding matters least in the largest.
    values, shares = values[rows], payment[rows, None] / values[rows]
    is_term = ((values % 1 == 0) & (values > 0) & (values <= _LONGEST_TERM)).all(axis=0)
    for term, (periods, factor) in itertools.product(
        np.flatnonzero(is_term), {"{}": 1, "12 * {}": 12}.items()
    ):
        count = factor * values[:, [term]]
        is_amount = ((shares * count > 1) & (shares < 1 / count + _HIGHEST_RATE)).all(axis=0)
        amounts = np.flatnonzero(is_amount)
        rates = _implied_rates(shares[:, amounts], count) if len(amounts) else np.empty((0, 0))
        for amount, implied in zip(amounts, rates.T, strict=True):
            if rate := _rate(implied, values):
                length = periods.format(f"{{{term}}}")
                yield f"{{{amount}}} * ({rate}) / (1 - exp(-{length} * log1p({rate})))"


def _implied_rates(shares: Array, count: Array) -> Array:
    """Those at which paying these shares of a loan, so many times, pays it off."""
    rates = shares
    for _ in range(_NEWTON_STEPS):
        left = (1 + rates) ** -count
        slope = 1 - shares * count * left / (1 + rates)
        rates = rates - (rates - shares * (1 - left)) / slope
    return rates


def _rate(implied: Array, values: Array) -> str | None:
    """As a round number for a period or a year, or as a column of such rates."""
    factors = implied[:, None] / np.column_stack([np.ones(len(values)), values])
    at = int(np.nan_to_num(np.ptp(factors, axis=0) / np.abs(factors[0]), nan=np.inf).argmin())
    factor, error = float(np.median(factors[:, at])), float(np.ptp(factors[:, at]))
    if not error < _RATE_ERROR * factor:
        return None
    if at:
        return f"{{{at - 1}}} / {round(1 / factor)}"
    yearly = round_number(12 * factor, 12 * error + 1e-9)
    return None if yearly is None else f"{yearly:.15g} / 12"
