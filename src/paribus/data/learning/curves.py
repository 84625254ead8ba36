"""Columns that are functions of one other: flags, bins, rescaled copies, and smooth curves.

Sorted by its source, such a column changes only a few times, or turns at most once.
"""

from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.data.lattice import Lattice
from paribus.data.learning.amounts import MOST_VALUES
from paribus.data.learning.columns import COMPUTED, WIDE, ColumnSample
from paribus.data.learning.equations import FormulaPart, FunctionEquation, weighted_sum
from paribus.data.learning.proposals import filled
from paribus.data.rounding import same

FEWEST_IN_ORDER = 100
"""Fewer rows may well be in order by luck."""
_MOST_EDGES = 20
"""Scorecards have no more bins, and a formula has no room for many more."""
_PROMISING, _STRONG = 5.0, 50.0
"""Evidence: minus the logarithm of the chance that rows are in such an order by luck."""
_STRONG_FOR_RATIOS = 100.0
"""One of so many ratios may well part a hundred rows by a label that is easy to predict."""
_FEWEST_ON_A_CURVE = 9
"""Distinct values, for each stretch on which it goes one way. Fewer are steps."""
_MOST_SOURCES = 3
"""Those that are tried on all rows, for one column."""
_MOST_IN_RATIOS = 48
"""The search for flags on ratios takes time with the third power of the columns."""


def curves(
    sample: ColumnSample, derived: Collection[int], spare: Collection[Name]
) -> Iterator[FunctionEquation]:
    """The caller adds to `derived` as it goes. Those that look most computed come first.

    A `spare` column, which the model does not take, is no source: it may be a saved score.
    """
    if len(sample.rows) < FEWEST_IN_ORDER or len(sample.columns) > WIDE:
        return
    changes, is_function, is_monotone = _turns(sample)
    ranked, rows = np.argsort(sample.rank), _AllRows(sample)
    is_function[[each.name in spare for each in sample.columns]] = False
    for at in ranked[::-1].tolist():
        is_flag = (sample.distinct[at], sample.low[at], sample.high[at]) == (2, 0, 1)
        if sample.distinct[at] == 2 and not is_flag:  # It is an amount, such as a term.
            continue
        is_steps = (changes[:, at] <= _MOST_EDGES) & (sample.distinct > sample.distinct[at])
        is_steps &= evidence(sample.values[:, at], changes[:, at]) > _PROMISING
        is_curve = is_monotone[:, at] | (2 * sample.distinct < len(sample.rows))
        is_curve &= sample.distinct[at] >= _FEWEST_ON_A_CURVE
        if sample.decimals[at] == 0 and 2 * sample.distinct[at] > len(sample.rows):
            is_curve &= sample.fineness < COMPUTED  # Amounts are not made from what looks computed.
        likely = is_function[:, at] & (is_steps | is_curve)
        for source in ranked[likely[ranked]][:_MOST_SOURCES].tolist():
            if at not in derived:
                yield from rows.of_a_column(at, source)
        if is_flag and at not in derived and len(ranked) <= _MOST_IN_RATIOS:
            found = (rows.of_a_ratio(at, pair) for pair in _parting_ratios(sample, at))
            # A round cut of a / b is seldom one of b / a.
            yield from sorted(filter(None, found), key=lambda each: len(each.pattern or ""))


def _turns(sample: ColumnSample) -> tuple[Array, Array, Array]:
    """By source and target, along the sample: how often the target changes, whether it does so
    only between different values of the source, and whether it goes only one way."""
    width = len(sample.columns)
    changes = np.zeros((width, width), np.int64)
    is_function, is_monotone = np.zeros((2, width, width), bool)
    ranks = np.array([np.unique(each, return_inverse=True)[1] for each in sample.values.T]).T
    ranks, present = ranks.astype(np.int16, order="C"), ~np.isnan(sample.values)
    for at in range(width):
        order = np.argsort(ranks[:, at])
        moves, known = np.diff(ranks[order], axis=0), present[order]
        changes[at] = (moves != 0).sum(axis=0, dtype=np.int16)
        is_function[at] = ~moves[moves[:, at] == 0].any(axis=0)
        moves = (moves * (known[1:] & known[:-1]))[known[1:, at]]
        is_monotone[at] = (moves >= 0).all(axis=0) | (moves <= 0).all(axis=0)
    np.fill_diagonal(is_function, False)
    return changes, is_function, is_monotone


def _parting_ratios(sample: ColumnSample, flag: int) -> list[tuple[int, int]]:
    """Pairs of columns whose ratio is larger, or less, wherever the flag is set than elsewhere."""
    own, amounts = sample.values[:, flag], np.flatnonzero(sample.distinct > 2)
    if not evidence(own, 1) > _PROMISING:
        return []
    ratios = sample.values[:, amounts, None] / sample.values[:, None, amounts]
    parts = np.fmin.reduce(ratios[own == 1]) > np.fmax.reduce(ratios[own == 0])
    pairs = amounts[np.argwhere(parts)[: len(amounts)]].tolist()
    return [pair for a, b in pairs for pair in ((a, b), (b, a))]


def evidence(target: Array, changes: Array | int) -> Array:
    """What it takes to write the column down, less what it takes to say where it changes."""
    counts = np.unique(target, return_counts=True)[1]
    entropy = -(counts * np.log(counts / len(target))).sum()
    return np.asarray(entropy - changes * np.log(len(target)))


class _AllRows:
    """Holds what the sample suggests against the whole table."""

    def __init__(self, sample: ColumnSample) -> None:
        self.sample, self.values = sample, [each.values for each in sample.columns]

    @cached_property
    def distinct(self) -> Array:
        """The positions of the rows that repeat no other, since a copy is no more evidence."""
        marks = sum(np.sqrt(at + np.pi) * filled(each) for at, each in enumerate(self.values))
        return np.unique(marks, return_index=True)[1]

    def _along(self, at: int, source: Array) -> tuple[Array, Array] | None:
        """Each value of the source in ascending order, missing last, with the column's one value.

        A counter or a clock is no source: it goes with whatever the table is sorted by.
        """
        own, gaps = self.values[at], np.diff(source)
        if (gaps > 0).all() or (gaps < 0).all():
            return None
        x, first, inverse = np.unique(source, return_index=True, return_inverse=True)
        return (x, own[first]) if same(own[first][inverse], own).all() else None

    def _is_steps(self, at: int, x: Array, y: Array, needed: float = _STRONG) -> bool:
        edges = ~same(y[1:], y[:-1])
        changes = int(edges.sum())
        if np.isinf([x[1:][edges], x[:-1][edges]]).any():
            return False
        if changes > min(_MOST_EDGES, len(x) - 2) or not np.isfinite(y[~np.isnan(x)]).all():
            return False
        # Where each customer has many rows, any rare flag of customers has few steps.
        is_orderly = edges[~np.isnan(x[1:])].sum() <= 1 or evidence(y, changes) > _PROMISING
        return bool(is_orderly and evidence(self.values[at][self.distinct], changes) > needed)

    def of_a_column(self, at: int, source: int) -> Iterator[FunctionEquation]:
        """From the most that can be said to the least."""
        if (found := self._along(at, self.values[source])) is None:
            return
        x, y = found
        known = np.isfinite(x) & np.isfinite(y)
        moves = np.sign(np.diff(y[known]))
        turns = np.count_nonzero(np.diff(moves[moves != 0]))
        is_curve = turns <= 1 and np.count_nonzero(moves) + 1 >= (turns + 1) * _FEWEST_ON_A_CURVE
        if is_curve and moves.all() and not turns:
            yield FunctionEquation(at, (source,), _line(x[known], y[known]))
        if self._is_steps(at, x, y):
            text, is_guess = _steps("{0}", x, y, float(self.sample.unit[source]))
            yield FunctionEquation(at, (source,), text, is_guess)
        if is_curve and evidence(self.values[at][self.distinct], 0) > _STRONG:
            yield FunctionEquation(at, (source,), None)

    def of_a_ratio(self, at: int, pair: tuple[int, int]) -> FunctionEquation | None:
        found = self._along(at, self.values[pair[0]] / self.values[pair[1]])
        if found is None or not self._is_steps(at, *found, _STRONG_FOR_RATIOS):
            return None
        return FunctionEquation(at, pair, _steps("{0} / {1}", *found, unit=0)[0], is_guess=True)


def _line(x: Array, y: Array) -> str:
    """Through the ends, which a streamed table's sample has too."""
    scale = (x[-1] - x[0]) / (y[-1] - y[0])
    centre = x[0] - scale * y[0]
    shifted = f"({{0}} {'-' if centre > 0 else '+'} {abs(centre):.15g})" if centre else "{0}"
    return f"{shifted} / {scale:.15g}"


def _steps(source: str, x: Array, y: Array, unit: float) -> tuple[str, bool]:
    """The first level and a comparison for each edge, and whether that is a guess.

    It is one if the source, which is written to this `unit`, has room for other edges. Those that
    set zero or a pile at one end apart are taken as they are, and so are those among a few values.
    """
    if_missing = y[-1] if np.isnan(x[-1]) else y[0]
    x, y = x[~np.isnan(x)], y[~np.isnan(x)]
    terms, is_guess = [(FormulaPart.number(1), y[0])], False
    edges = np.flatnonzero(y[1:] != y[:-1])
    for edge in edges:
        below, above = float(x[edge]), float(x[edge + 1])
        if len(x) <= MOST_VALUES or (edge == 0 and (below == 0 or len(edges) == 1)):
            cut = below
        elif edge == len(x) - 2 and len(edges) == 1:
            cut = above
        else:
            cut = float(Lattice().shortest(x[[edge]], x[[edge + 1]], x[[edge]])[0])
            is_guess |= above - below > 1.5 * unit
        comparison = f"({source} {'>=' if cut == above else '>'} {str(cut).removesuffix('.0')})"
        terms.append((FormulaPart.unvalued(comparison), y[edge + 1] - y[edge]))
    if not np.isnan(if_missing):
        terms.append((FormulaPart.unvalued(f"missing({source})"), if_missing - y[0]))
    text = weighted_sum([(term, weight) for term, weight in terms if weight]).text
    if np.isnan(if_missing):
        return f"{text} + 0 * {source}", is_guess
    is_lone = text.startswith("(") and text.count("(") == 1 and text.endswith(")")
    return text[1:-1] if is_lone else text, is_guess
