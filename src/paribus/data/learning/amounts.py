"""What the values of one column show: codes among the amounts, or only a few amounts."""

from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array

_NINES = [10**digits - last for digits in range(2, 13) for last in range(1, 6)]
_REPEATED = [int(digit * length) for digit in "78" for length in range(2, 10)]
_DECIMAL = [round(10**digits - last, 2) for digits in range(2, 10) for last in (0.1, 0.01)]
_POSITIVE = np.array([*_NINES, *_REPEATED, *_DECIMAL], dtype=np.float64)
_WRITTEN = np.concatenate([_POSITIVE, -_POSITIVE, np.arange(-9, 0)])
_CUSTOMARY = np.union1d(_WRITTEN, _WRITTEN.astype(np.float32))
"""Such as 999, 98, 7777, -999.9 and -1, also as float32 stores them."""
_MOST_CODES = 4
"""At one end, as 9996 to 9999."""
_FAR, _ODDLY_FAR, _VERY_FAR = 2, 5, 10
"""Gaps, as multiples of the range of the amounts. A long tail often leaves one of 1."""
_FEWEST_IN_A_PILE, _PILED_SHARE = 5, 0.02
_MANY_VALUES = 10
"""With fewer amounts, their range says little about how far they may go."""
_ROWS_FOR_A_SIGN = 50
"""Among so many rows, a single negative one stands out."""
_GLANCE = 200
MOST_VALUES = 12
_MOST_FRACTIONS = 6
"""More of those are more likely an amount that was rounded coarsely."""
_ROWS_PER_VALUE, _ENOUGH_ROWS = 100, 300
_ROWS_FOR_TWO = 60
"""With 95% confidence, the values that so many rows have not shown are held by under 5%."""
_COMMON, _COMMON_SHARE = 15, 0.005
"""The rows that must hold each value. Where one is rare, others have probably not been seen."""


@dataclass(frozen=True)
class ValueCounts:
    """The different values of a column in order, and how many rows hold each."""

    values: Array
    counts: Array

    @classmethod
    def of(cls, values: Array) -> "ValueCounts":
        ascending = np.sort(values[np.isfinite(values)])
        starts = np.flatnonzero(np.append(True, ascending[1:] != ascending[:-1])[: len(ascending)])
        return cls(ascending[starts], np.diff(starts, append=len(ascending)))

    def without(self, codes: tuple[float, ...]) -> "ValueCounts":
        kept = ~np.isin(self.values, codes)
        return ValueCounts(self.values[kept], self.counts[kept]) if codes else self

    def from_both_ends(self) -> tuple["ValueCounts", "ValueCounts"]:
        return self, ValueCounts(self.values[::-1], self.counts[::-1])


def is_worth_a_tally(values: Array) -> bool:
    """Most columns have many values and no pile or code at an end, which saves sorting them."""
    if len(np.unique(values[:_GLANCE])) <= MOST_VALUES + _MOST_CODES + 1:
        return True
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    piled = (end and np.count_nonzero(values == end) >= _FEWEST_IN_A_PILE for end in ends)
    return bool(is_customary(ends).any() or any(piled))


def is_customary(values: Array) -> Array:
    return np.asarray(_CUSTOMARY[np.searchsorted(_CUSTOMARY[:-1], values)] == values)


def codes_in(tally: ValueCounts) -> tuple[float, ...]:
    """Customary codes at either end, which a gap parts from the amounts."""
    codes: tuple[float, ...] = ()
    if len(tally.values) < 3 or not is_customary(tally.values[[0, -1]]).any():
        return codes
    for side in (0, 1, 0):  # Codes at the one end stretch the reach that the other is judged by.
        codes += _leading_codes(tally.without(codes).from_both_ends()[side])
    return tuple(sorted(codes))


def _leading_codes(tally: ValueCounts) -> tuple[float, ...]:
    first = tally.values[: max(0, min(_MOST_CODES, len(tally.values) - 2))]
    for size in range(int(np.cumprod(is_customary(first)).sum()), 0, -1):
        if _stand_apart(tally, size):
            return tuple(first[:size].tolist())
    return ()


def _stand_apart(tally: ValueCounts, size: int) -> bool:
    """Whether the first few values are no amounts, which the further they lie off takes the fewer
    rows to show."""
    codes, rest = tally.values[:size], tally.values[size:]
    gap, reach = abs(rest[0] - codes[-1]), abs(rest[-1] - rest[0])
    rows, total = tally.counts[:size].sum(), tally.counts.sum()
    is_negative = codes.max() < 0 <= min(rest[0], rest[-1])
    if np.abs(codes).min() < 10:
        return bool(is_negative) and _is_a_small_code(tally, size)
    if is_negative:
        return bool(rows > 1 or total >= _ROWS_FOR_A_SIGN)
    # An age or a percentage can be 99, so such a code has to be held by more rows.
    has_two_digits = np.abs(codes).min() < 100
    is_repeated = rows >= (_FEWEST_IN_A_PILE if has_two_digits else 2)
    if len(rest) < _MANY_VALUES:  # Ratings from 1 to 5 and 99, but not prices of 19, 29 and 99.
        is_a_scale = reach < 2 * len(rest)
        return bool(is_repeated and gap > (_FAR if is_a_scale else _VERY_FAR) * reach)
    if gap > _VERY_FAR * reach and not has_two_digits:
        return True
    is_piled = rows >= max(2 * _FEWEST_IN_A_PILE, _PILED_SHARE * total)
    is_piled &= gap > max(reach / 2, abs(rest[_MANY_VALUES - 1] - rest[0]))
    return bool(is_repeated and (gap > _FAR * reach or is_piled))


def _is_a_small_code(tally: ValueCounts, size: int) -> bool:
    """From -9 to -1, below amounts that are never negative. The nearest amounts are the measure."""
    code, rest, near = tally.values[size - 1], tally.values[size:], _MANY_VALUES // 2
    if len(rest) < near or tally.counts[:size].sum() < 3:
        return False
    gap, usual = abs(rest[0] - code), abs(rest[near - 1] - rest[0])
    # Whole numbers may well run on to -1, and then it is no commoner than its neighbours.
    neighbours = tally.counts[size : size + near].max()
    is_piled = tally.counts[:size].max() > max(2 * _FEWEST_IN_A_PILE, 3 * neighbours)
    is_dense = (rest[:_MANY_VALUES] % 1).any() and gap > _VERY_FAR * usual
    return bool(is_piled or is_dense or gap > max(3, usual))


def odd_codes_in(tally: ValueCounts) -> tuple[float, ...]:
    """A value that many rows hold, far from all others, and that is no customary code."""
    if len(tally.values) <= MOST_VALUES:
        return ()
    for each in tally.from_both_ends():
        value, rest = each.values[0], each.values[1:]
        is_common = each.counts[0] >= max(_FEWEST_IN_A_PILE, _COMMON_SHARE * each.counts.sum())
        if value and is_common and abs(rest[0] - value) > _ODDLY_FAR * abs(rest[-1] - rest[0]):
            return (float(value),)
    return ()


def only_values(tally: ValueCounts) -> tuple[float, ...]:
    """All the values, if there are gaps between them and no other is likely to turn up."""
    values, rows = tally.values, tally.counts.sum()
    if not 2 <= len(values) <= MOST_VALUES:
        return ()
    is_whole = not (values % 1).any()
    if not is_whole and len(values) > _MOST_FRACTIONS:
        return ()
    common = values[tally.counts >= max(_COMMON, _COMMON_SHARE * rows)]
    has_gaps = len(common) > 1 and (not is_whole or bool((np.diff(common) > 1).any()))
    has_gaps &= not is_whole or values[-1] - values[0] >= len(values)
    # A few stray rows, among hundreds that hold a few values, do not open the gaps.
    all_common = len(common) == len(values) or (len(values) <= 4 and rows >= _ENOUGH_ROWS)
    needed = _ROWS_FOR_TWO if len(values) == 2 else _ROWS_PER_VALUE * (len(values) - 1)
    enough = rows >= min(needed, _ENOUGH_ROWS)
    return tuple(values.tolist()) if has_gaps and all_common and enough else ()
