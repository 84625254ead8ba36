"""The least cost at which the linear part of a sum gains what is needed.

For a price on cost, each slot moves to the knot that is best by gain less price times cost, and
only the best fresh slots move. Every price gives a lower bound. The best price is found by taking
the chord between one solution that gains too little and one that gains enough.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import kernel
from paribus.engines.regions.plans.arrays import (
    AMOUNT,
    FRESH,
    HIGH,
    LOW,
    MARK,
    POINT,
    RATE,
    Slots,
)
from paribus.engines.regions.plans.boxes import mark, rank

_TRIED, _COST, _WORTH, _SHORT, _ENOUGH = range(5)


@kernel
def _priced(
    slots: Slots, slopes: Array, box: Array, at: Array, moves: Array, price: float, spare: int
) -> tuple[float, float]:
    """Write the best values at this price into `moves[_TRIED]`. Returns their gain and cost."""
    fresh = 0
    for j in range(len(slopes)):
        x, slope = at[POINT, j], slopes[j]
        best, spent, worth = x, 0.0, 0.0
        end = box[HIGH if slope > 0 else LOW, j]
        if slots.kind[j] == AMOUNT and slope * (end - x) > 0:
            cost = at[RATE, j] * abs(mark(slots, j, end) - at[MARK, j])
            if slope * (end - x) > price * cost:
                best, spent, worth = end, cost, slope * (end - x) - price * cost
            start, stop = slots.knot_starts[j], slots.knot_starts[j + 1]
            for knot in range(rank(slots.knots, start, stop, min(x, end)), stop):
                y = slots.knots[knot]
                if y >= max(x, end):
                    break
                cost = at[RATE, j] * abs(slots.marks[knot] - at[MARK, j])
                if y > min(x, end) and slope * (y - x) - price * cost > worth:
                    best, spent, worth = y, cost, slope * (y - x) - price * cost
        moves[_TRIED, j], moves[_COST, j] = best, spent
        moves[_WORTH, j] = worth if at[FRESH, j] and worth > 0 else np.inf
        fresh += moves[_WORTH, j] < np.inf
    for _ in range(fresh - spare):
        least = 0
        for j in range(len(slopes)):
            least = j if moves[_WORTH, j] < moves[_WORTH, least] else least
        moves[_TRIED, least], moves[_COST, least] = at[POINT, least], 0.0
        moves[_WORTH, least] = np.inf
    gain, cost = 0.0, 0.0
    for j in range(len(slopes)):
        if moves[_TRIED, j] > at[POINT, j] or moves[_TRIED, j] < at[POINT, j]:
            gain, cost = (
                gain + slopes[j] * (moves[_TRIED, j] - at[POINT, j]),
                cost + moves[_COST, j],
            )
    return gain, cost


@kernel
def climb(
    slots: Slots,
    slopes: Array,
    box: Array,
    at: Array,
    moves: Array,
    need: float,
    left: float,
    spare: int,
) -> tuple[int, float]:
    """The slot and cut to split on, or -1 if the gain can't be had for what is `left`.

    Where the short solution, topped up in one slot, is within the budget, the cut leads to it.
    Otherwise it lies in the slot on which the two solutions differ most.
    """
    short, enough, price = (0.0, 0.0), (0.0, 0.0), 0.0
    for j in range(len(slopes)):
        moves[_SHORT, j] = at[POINT, j]
    for attempt in range(24):
        gain, cost = _priced(slots, slopes, box, at, moves, price, spare)
        if need - gain + price * cost > price * left or (not attempt and gain < need):
            return -1, np.nan
        if attempt and gain - price * cost <= short[0] - price * short[1] + 1e-12 * need:
            break
        for j in range(len(slopes)):
            moves[_ENOUGH if gain >= need else _SHORT, j] = moves[_TRIED, j]
        short, enough = (short, (gain, cost)) if gain >= need else ((gain, cost), enough)
        if enough[1] <= short[1]:
            break
        price = (enough[0] - short[0]) / (enough[1] - short[1])
    chosen, widest, other, fresh = -1, 0.0, -1, 0
    for j in range(len(slopes)):
        gap = slopes[j] * (moves[_ENOUGH, j] - moves[_SHORT, j])
        chosen, widest = (j, gap) if gap > widest else (chosen, widest)
    for j in range(len(slopes)):
        if j != chosen and slopes[j] * (moves[_SHORT, j] - at[POINT, j]) > 0:
            other, fresh = j, fresh + int(at[FRESH, j])
    start, share = moves[_SHORT, chosen], (need - short[0]) / widest
    way = moves[_ENOUGH, chosen] - start
    more = at[RATE, chosen] * abs(
        mark(slots, chosen, start + share * way) - mark(slots, chosen, start)
    )
    leads = share <= 1 and short[1] + more < left and fresh + at[FRESH, chosen] <= spare
    if leads and other >= 0 and not slots.step[chosen]:
        chosen, cut = other, moves[_SHORT, other]
    else:
        cut = start + way * (min(share * (1 + 1e-10), 1.0) if leads else min(max(share, 0.1), 0.9))
    x = at[POINT, chosen]
    if slopes[chosen] > 0:
        return chosen, min(max(cut, np.nextafter(x, np.inf)), box[HIGH, chosen])
    return chosen, min(np.nextafter(max(cut, box[LOW, chosen]), np.inf), x)
