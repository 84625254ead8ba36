"""The search for a few short conditions that cover many of some rows.

A beam search grows a description one condition at a time. Its merit is the number of affected
rows that it covers, times their share among all that it covers. The next description is sought
among the affected rows that are left. Nothing here is a proof: the counts say how well each fits.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from paribus.core.arrays import Array
from paribus.data.domain import Axis
from paribus.data.table import Table
from paribus.data.texts import TextRows
from paribus.report.text import called, position

_MOST_CONDITIONS, _MOST_DESCRIPTIONS = 3, 3
"""What a reader can keep in mind: in one description, and for each way."""
_BEAM = 4
_MOST_WORDS, _MOST_LEVELS = 200, 8
"""The commonest words of texts are tried, and the commonest levels of a category."""
_WORTH_A_CONDITION = 1.05
"""One more condition must raise the merit by this factor."""
_WORTH_A_DIGIT = 1.02
"""And so must the digits that are rounded away."""
_SHARE_OF_REST, _SHARE_OF_ALL = 0.25, 0.05
"""Of the affected rows. A description of fewer is an anecdote."""
_CHANCE = 0.05
"""That the best of all descriptions would fit so well if rows were affected at random."""


@dataclass(frozen=True)
class Amounts:
    """A column's amounts from `low` to `high`, which leaves out missing values and codes."""

    axis: Axis
    low: float = -math.inf
    high: float = math.inf

    def holds(self, table: Table) -> Array:
        values = _amounts(table, self.axis)
        return np.asarray((self.low <= values) & (values <= self.high))

    def words(self, table: Table) -> str:
        ends = self.axis.lattice.written(np.array([self.low, self.high]))
        labels = table.labels(self.axis, ends)
        low, high = (position(b or float(a)) for a, b in zip(ends, labels, strict=True))
        if self.low == self.high:
            text = low
        elif math.isinf(self.low):
            text = f"at most {high}"
        else:
            text = f"at least {low}" if math.isinf(self.high) else f"from {low} to {high}"
        return f"{called(self.axis.name)} is {text}"


@dataclass(frozen=True)
class Value:
    """A level or a special code, or with None a missing value. If not `equal`, any other one."""

    axis: Axis
    label: object
    equal: bool = True

    def holds(self, table: Table) -> Array:
        values = table.values[:, self.axis.column]
        if self.label is None:
            return np.asarray(np.isnan(values) == self.equal)
        same = pd.Series(table.labels(self.axis, values), dtype=object).eq(self.label).to_numpy()
        return np.asarray(same if self.equal else ~same & ~np.isnan(values))

    def words(self, table: Table) -> str:
        return f"{called(self.axis.name)} {'is' if self.equal else 'is not'} {position(self.label)}"


@dataclass(frozen=True)
class HasWord:
    """A text holds this word, in any case. If not `present`, it lacks it."""

    word: str
    present: bool = True

    def holds(self, table: Table) -> Array:
        return np.array([(self.word in own) == self.present for own in _words_in(table)])

    def words(self, table: Table) -> str:
        return f"the text {'holds' if self.present else 'lacks'} {self.word!r}"


Condition = Amounts | Value | HasWord
Description = tuple[Condition, ...]


def _amounts(table: Table, axis: Axis) -> Array:
    values = table.values[:, axis.column]
    return np.where(np.isin(values, axis.lattice.holes), np.nan, values)


def _words_in(table: Table) -> list[set[str]]:
    assert isinstance(table.rows, TextRows)
    texts = (
        each if isinstance(each, str) else " ".join(map(str, each)) for each in table.rows.inputs
    )
    return [set(re.findall(r"\w+", text.casefold())) for text in texts]


def meets(description: Description, table: Table) -> Array:
    return np.asarray(
        np.all([np.ones(len(table), bool), *(c.holds(table) for c in description)], 0)
    )


@dataclass(frozen=True)
class _Found:
    description: Description
    covered: Array
    merit: float


class DescriptionSearch:
    """`left` are the affected rows that no description covers yet. Those that one does cover count
    neither for nor against the next."""

    def __init__(self, table: Table, affected: Array) -> None:
        self.table, self.affected, self.left = table, affected, affected.copy()

    def run(self) -> Iterator[Description]:
        if self.affected.all():
            self.left[:] = False
            yield ()
            return
        for _ in range(_MOST_DESCRIPTIONS):
            if not self.left.any():
                return
            best = self._rounded(self._best())
            if not best.description:
                return
            yield best.description
            self.left &= ~best.covered

    def _merit(self, hits: Array, misses: Array) -> Array:
        least = max(_SHARE_OF_REST * self.left.sum(), _SHARE_OF_ALL * self.affected.sum())
        return np.where(hits >= least, hits**2 / np.maximum(hits + misses, 1), 0.0)

    def _found(self, description: Description) -> _Found:
        covered = meets(description, self.table)
        merit = self._merit((covered & self.left).sum(), (covered & ~self.affected).sum())
        return _Found(description, covered, float(merit))

    def _best(self) -> _Found:
        """Of those that chance does not explain. It has no condition if there is none."""
        beam = [best := self._found(())]
        for _ in range(2 * _MOST_CONDITIONS):  # A range takes two steps, and is one condition.
            options = sorted((each for own in beam for each in self._refined(own)), key=_by_merit)
            distinct = {frozenset(description): description for _, description in options}
            beam = list(map(self._found, list(distinct.values())[:_BEAM]))
            for found in filter(self._is_telling, beam):
                extra = len(found.description) - len(best.description)
                if found.merit > best.merit * _WORTH_A_CONDITION ** max(extra, 1):
                    best = found
        return self._pruned(best)

    def _pruned(self, found: _Found) -> _Found:
        """Later conditions may have made an earlier one needless."""
        for condition in found.description:
            shorter = self._found(tuple(each for each in found.description if each != condition))
            if shorter.description and shorter.merit * _WORTH_A_CONDITION >= found.merit:
                found = shorter
        return found

    def _refined(self, found: _Found) -> Iterator[tuple[float, Description]]:
        """The best ways to narrow a description by each column, with their merits."""
        hits, misses = found.covered & self.left, found.covered & ~self.affected
        for merit, condition in (*self._by_amount(hits, misses), *self._by_flag(hits, misses)):
            description = _narrowed(found.description, condition)
            if merit > found.merit and len(description) <= _MOST_CONDITIONS:
                yield merit, description

    def _by_amount(self, hits: Array, misses: Array) -> Iterator[tuple[float, Condition]]:
        for axis, ranks, values in self._ranked:
            own = [
                np.bincount(ranks[each], minlength=len(values) + 1)[1:] for each in (hits, misses)
            ]
            up_to = self._merit(*(each.cumsum() for each in own))
            yield up_to.max(), Amounts(axis, high=values[up_to.argmax()])
            down_to = self._merit(*(each[::-1].cumsum() for each in own))
            yield down_to.max(), Amounts(axis, low=values[::-1][down_to.argmax()])

    def _by_flag(self, hits: Array, misses: Array) -> Iterator[tuple[float, Condition]]:
        conditions, flags = self._flags
        if conditions:
            merits = self._merit(flags[:, hits].sum(axis=1), flags[:, misses].sum(axis=1))
            yield from ((merits[at], conditions[at]) for at in np.argsort(-merits)[:_BEAM])

    @cached_property
    def _ranked(self) -> list[tuple[Axis, Array, Array]]:
        """Each column of amounts, the rows' ranks in it (0 for no amount), and its values."""
        axes = [axis for axis in self.table.columns if axis.ordered]
        ranked = [(axis, pd.factorize(_amounts(self.table, axis), sort=True)) for axis in axes]
        return [(axis, ranks + 1, values) for axis, (ranks, values) in ranked if len(values) > 1]

    @cached_property
    def _flags(self) -> tuple[list[Condition], Array]:
        """The conditions that have no threshold, and the rows for which each holds."""
        conditions: list[Condition] = []
        if isinstance(self.table.rows, TextRows):
            texts = _words_in(self.table)
            counts = Counter(word for own in texts for word in sorted(own))
            common = [word for word, _ in counts.most_common(_MOST_WORDS)]
            present = np.array([[word in own for own in texts] for word in common], bool)
            conditions += [HasWord(word, way) for way in (True, False) for word in common]
            return conditions, np.concatenate([present, ~present])
        for axis in self.table.columns:
            values = self.table.values[:, axis.column]
            if np.isnan(values).any():
                conditions += [Value(axis, None), Value(axis, None, False)]
            if axis.ordered:
                conditions += [Value(axis, code) for code in axis.feature.special]
                continue
            counts = Counter(self.table.labels(axis, values[self.affected]))
            seen = Counter(self.table.labels(axis, values))
            conditions += [
                Value(axis, each)
                for each, _ in counts.most_common(_MOST_LEVELS)
                if each is not None
            ]
            conditions += [
                Value(axis, each, False)
                for each, _ in seen.most_common(_MOST_LEVELS)
                if each is not None and len(seen) > 2
            ]
        return conditions, np.array([each.holds(self.table) for each in conditions])

    def _rounded(self, found: _Found) -> _Found:
        """With the shortest decimals that fit about as well, and no worse if it fits perfectly."""
        is_perfect = not (found.covered & ~self.affected).any()
        least = found.merit / (1 if is_perfect else _WORTH_A_DIGIT)
        for at, condition in enumerate(found.description):
            for end in ("low", "high") if isinstance(condition, Amounts) else ():
                for shorter in _shortened(found.description[at], end):
                    tried = self._found(
                        (*found.description[:at], shorter, *found.description[at + 1 :])
                    )
                    if tried.merit >= least:
                        found = tried
                        break
        return found

    def _is_telling(self, found: _Found) -> bool:
        hits = int((found.covered & self.left).sum())
        counted = self.left | ~self.affected
        luck = special.bdtrc(hits - 1, (found.covered & counted).sum(), self.left[counted].mean())
        choices = len(self._flags[0]) + sum(2 * math.log2(len(each[2])) for each in self._ranked)
        return bool(found.merit and luck * choices ** len(found.description) < _CHANCE)


def _by_merit(option: tuple[float, Description]) -> float:
    return -option[0]


def _narrowed(description: Description, condition: Condition) -> Description:
    """Two ends of one column's amounts are one condition."""
    for at, each in enumerate(description):
        if (
            isinstance(each, Amounts)
            and isinstance(condition, Amounts)
            and each.axis is condition.axis
        ):
            both = Amounts(each.axis, max(each.low, condition.low), min(each.high, condition.high))
            return (*description[:at], both, *description[at + 1 :])
    return (*description, condition)


def _shortened(condition: Condition, end: str) -> Iterator[Condition]:
    """With that end at one significant digit, then at two, and so on."""
    assert isinstance(condition, Amounts)
    value = getattr(condition, end)
    if math.isfinite(value) and value and condition.axis.feature.kind == "continuous":
        for digits in range(8):
            unit = math.floor(math.log10(abs(value))) - digits
            for whole in (math.floor(value / 10.0**unit), math.ceil(value / 10.0**unit)):
                short = condition.axis.lattice.stored(np.array([float(f"{whole}e{unit}")]))[0]
                yield (
                    replace(condition, low=short)
                    if end == "low"
                    else replace(condition, high=short)
                )
