"""A value's rank: the number of a column's cuts that are at or below it."""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import inner_kernel, ix, kernel

HIGHEST = 2**30
"""Above any rank, and still an int32."""
_BUCKETS_PER_CUT = 16
"""With so many, nearly every bucket holds one cut at most."""


@inner_kernel
def rank_of(cuts: Array, first: int, end: int, value: float) -> int:
    """Among `cuts[first:end]`, found without a branch to mispredict."""
    at, count = first, end - first
    while count > 1:
        half = count >> 1
        at += half * (cuts[ix(at + half - 1)] <= value)
        count -= half
    return int(at - first + (count == 1 and cuts[at] <= value))


@kernel
def _buckets(values: Array, low: float, scale: float, last: int) -> Array:
    buckets = np.empty(len(values), np.int32)
    for at in range(len(values)):
        place = (values[at] - low) * scale
        buckets[at] = np.int32(min(place, last) if place > 0 else 0.0)
    return buckets


@kernel
def ranks_of(cuts: Array, values: Array) -> Array:
    """The range of the cuts is divided evenly, and only those in a value's own bucket are searched.

    However the bucket's number is rounded, it never falls as the value grows. NaN gets 0.
    """
    ranks = np.zeros(len(values), np.uint32)
    if not len(cuts):
        return ranks
    last = min(_BUCKETS_PER_CUT * len(cuts), len(values))
    low = cuts[int(np.isinf(cuts[0]) and len(cuts) > 1)]
    span = cuts[-1 - int(np.isinf(cuts[-1]) and len(cuts) > 1)] - low
    scale, firsts = last / span if span > 0 else 0.0, np.zeros(last + 2, np.int64)
    for bucket in _buckets(cuts, low, scale, last):
        firsts[bucket + 1] += 1
    for bucket in range(last + 1):
        firsts[bucket + 1] += firsts[bucket]
    for at, bucket in enumerate(_buckets(values, low, scale, last)):
        first, end = firsts[ix(bucket)], firsts[ix(bucket + 1)]
        if end - first > 1:
            ranks[at] = first + rank_of(cuts, first, end, values[at])
        else:
            ranks[at] = first + (
                (end > first) & (cuts[ix(min(first, len(cuts) - 1))] <= values[at])
            )
    return ranks


@kernel
def slots_of(cuts: Array, offsets: Array, codes: Array, columns: Array, width: int) -> Array:
    """The slots of each row, as `RankedForest` describes them, in lines of this width."""
    slots = np.empty((columns.shape[1], width), np.int32)
    for column in range(len(columns)):
        values, last = columns[column], codes[column] - 1
        for row, rank in enumerate(ranks_of(cuts[offsets[column] : offsets[column + 1]], values)):
            value, low, high = values[row], rank + 0, rank + 0
            if codes[column]:
                low = high = 0 if np.isnan(value) else int(value) + 1 if -1 < value < last else last
            elif np.isnan(value):
                low, high = -1, HIGHEST
            slots[row, 2 * column], slots[row, 2 * column + 1] = low, high
    return slots


@kernel
def windows_of(cuts: Array, offsets: Array, left: Array, right: Array, width: int) -> Array:
    """In the places of the slots, the ranks of each neighbourhood's ends, or 0 if there is none."""
    windows = np.zeros((left.shape[1], width), np.int32)
    for column in range(len(left)):
        own = cuts[offsets[column] : offsets[column + 1]]
        lows, highs = ranks_of(own, left[column]), ranks_of(own, right[column])
        for row in range(len(lows)):
            if not np.isnan(left[column, row]):
                windows[row, 2 * column], windows[row, 2 * column + 1] = lows[row], highs[row]
    return windows
