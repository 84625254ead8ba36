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
MOST_VALUES = 12
_GLANCE = 200
_FEWEST_IN_A_PILE = 5
_MOST_FRACTIONS = 6
"""More of those are more likely an amount that was rounded coarsely."""
_ROWS_PER_VALUE, _ENOUGH_ROWS = 100, 500
_COMMON, _COMMON_SHARE = 15, 0.005
"""The rows that must hold each value. Where one is rare, others have probably not been seen."""


@dataclass(frozen=True)
class Tally:
    """The different values of a column in order, and how many rows hold each."""

    values: Array
    counts: Array

    @classmethod
    def of(cls, values: Array) -> "Tally":
        ascending = np.sort(values[np.isfinite(values)])
        starts = np.flatnonzero(np.append(True, ascending[1:] != ascending[:-1])[: len(ascending)])
        return cls(ascending[starts], np.diff(starts, append=len(ascending)))

    def without(self, codes: tuple[float, ...]) -> "Tally":
        kept = ~np.isin(self.values, codes)
        return Tally(self.values[kept], self.counts[kept]) if codes else self

    def from_both_ends(self) -> tuple["Tally", "Tally"]:
        return self, Tally(self.values[::-1], self.counts[::-1])


def is_worth_a_tally(values: Array) -> bool:
    """Most columns have many values and no pile or code at an end, which saves sorting them."""
    if len(np.unique(values[:_GLANCE])) <= MOST_VALUES + _MOST_CODES + 1:
        return True
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    piled = (end and np.count_nonzero(values == end) >= _FEWEST_IN_A_PILE for end in ends)
    return bool(is_customary(ends).any() or any(piled))


def is_customary(values: Array) -> Array:
    return np.asarray(_CUSTOMARY[np.searchsorted(_CUSTOMARY[:-1], values)] == values)


def codes_in(tally: Tally) -> tuple[float, ...]:
    """Customary codes at either end, which a gap parts from the amounts."""
    codes: tuple[float, ...] = ()
    if len(tally.values) < 3 or not is_customary(tally.values[[0, -1]]).any():
        return codes
    for side in (0, 1, 0):  # Codes at the one end stretch the reach that the other is judged by.
        codes += _leading_codes(tally.without(codes).from_both_ends()[side])
    return tuple(sorted(codes))


def _leading_codes(tally: Tally) -> tuple[float, ...]:
    first = tally.values[: max(0, min(_MOST_CODES, len(tally.values) - 2))]
    for size in range(int(np.cumprod(is_customary(first)).sum()), 0, -1):
        if _stand_apart(tally, size):
            return tuple(first[:size].tolist())
    return ()


def _stand_apart(tally: Tally, size: int) -> bool:
    codes, rest = tally.values[:size], tally.values[size:]
    gap, reach = abs(rest[0] - codes[-1]), abs(rest[-1] - rest[0])
    rows, total = tally.counts[:size].sum(), tally.counts.sum()
    is_negative = codes.max() < 0 <= min(rest[0], rest[-1])
    if np.abs(codes).min() < 10:
        if not is_negative or len(rest) < 5 or rows < 3:
            return False
        # Whole numbers may well run on to -1, and then it is no commoner than its neighbours.
        is_piled = tally.counts[:size].max() > max(10, 3 * tally.counts[size : size + 5].max())
        is_dense = (rest[:10] % 1).any() and gap > 10 * abs(rest[4] - rest[0])
        return bool(is_piled or is_dense or (gap > 3 and gap > abs(rest[4] - rest[0])))
    # An age or a percentage can be 99, so such a code has to be held by more rows.
    fewest = 5 if np.abs(codes).min() < 100 else 2
    if is_negative:
        return bool(rows >= 2 or total >= 50)
    if gap > 10 * reach and fewest == 2 and len(rest) >= 10:
        return True
    is_piled = rows >= max(10, 0.02 * total) and len(rest) >= 10 and gap > abs(rest[9] - rest[0])
    return bool(rows >= fewest and (gap > 2 * reach or (gap > reach / 2 and is_piled)))


def odd_codes_in(tally: Tally) -> tuple[float, ...]:
    """A value that many rows hold, far from all others, and that is no customary code."""
    if len(tally.values) <= MOST_VALUES:
        return ()
    for each in tally.from_both_ends():
        value, rest = each.values[0], each.values[1:]
        is_common = each.counts[0] >= max(_FEWEST_IN_A_PILE, _COMMON_SHARE * each.counts.sum())
        if value and is_common and abs(rest[0] - value) > 5 * abs(rest[-1] - rest[0]):
            return (float(value),)
    return ()


def only_values(tally: Tally) -> tuple[float, ...]:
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
    # A stray row or two, among thousands that hold a few values, does not open the gaps.
    all_common = len(common) == len(values) or (len(values) <= 4 and rows >= 2 * _ENOUGH_ROWS)
    enough = rows >= min(_ROWS_PER_VALUE * (len(values) - 1), _ENOUGH_ROWS)
    return tuple(values.tolist()) if has_gaps and all_common and enough else ()
