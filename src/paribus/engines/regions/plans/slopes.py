"""The least cost at which the linear part of a sum gains what is needed.

For a price on cost, each slot moves to the knot that is best by gain less price times cost, and
only the best fresh slots move. Every price gives a lower bound. The best price is found by taking
the chord between one solution that gains too little and one that gains enough.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import inner_kernel
from paribus.engines.regions.plans.arrays import AMOUNT, PRUNED, Case, Layout, Work
from paribus.engines.regions.plans.boxes import mark_of, rank

_SLOT_WORK, _KNOT_WORK = 50, 3
"""The units of work for each, at one price."""
_MOST_CHORDS = 24
"""Few searches need ten. Stopping early only gives a weaker bound."""


@inner_kernel
def _priced(
    layout: Layout, slopes: Array, sign: float, box: Array, work: Work, price: float, spare: int
) -> tuple[float, float]:
    """Write the best values at this price into `tried`. Returns their gain and cost."""
    fresh, numbers, at, knots = 0, layout.numbers, work.at, 0
    for j in range(len(at)):
        slot, place, slope = layout.slots[j], at[j], sign * slopes[j]
        x, end, worth = place.x, box[j].high if slope > 0 else box[j].low, 0.0
        place.tried, place.tried_cost = x, 0.0
        if slot.kind == AMOUNT and np.isnan(box[j].pin) and slope * (end - x) > 0:
            cost = place.rate * abs(mark_of(numbers, slot, end) - place.mark) if place.rate else 0.0
            paid = price * cost if price else 0.0
            if slope * (end - x) > paid:
                place.tried, place.tried_cost, worth = end, cost, slope * (end - x) - paid
            for knot in range(
                rank(numbers, slot.knots, slot.knots_end, min(x, end)), slot.knots_end
            ):
                y, knots = numbers[knot], knots + 1
                if y >= max(x, end):
                    break
                cost = place.rate * abs(numbers[knot + slot.knots_end - slot.knots] - place.mark)
                if y > min(x, end) and slope * (y - x) - price * cost > worth:
                    place.tried, place.tried_cost, worth = y, cost, slope * (y - x) - price * cost
        place.worth = worth if place.is_fresh and worth > 0 else np.inf
        fresh += place.worth < np.inf
    for _ in range(fresh - spare):
        least = at[0]
        for j in range(len(at)):
            least = at[j] if at[j].worth < least.worth else least
        least.tried, least.tried_cost, least.worth = least.x, 0.0, np.inf
    work.search[0].spent += _SLOT_WORK * len(at) + _KNOT_WORK * knots
    gain, cost = 0.0, 0.0
    for j in range(len(at)):
        if abs(at[j].tried - at[j].x) > 0:
            gain, cost = gain + sign * slopes[j] * (at[j].tried - at[j].x), cost + at[j].tried_cost
    return gain, cost


@inner_kernel
def climb(
    layout: Layout,
    case: Case,
    slopes: Array,
    sign: float,
    box: Array,
    work: Work,
    need: float,
    left: float,
    spare: int,
) -> tuple[int, float]:
    """The slot and cut to split on, or PRUNED if the gain can't be had for what is `left`.

    Where the short solution, topped up in one slot, is within the budget, the cut leads to it.
    Otherwise it lies in the slot on which the two solutions differ most.
    """
    short_gain, short_cost, enough_gain, enough_cost, price = 0.0, 0.0, 0.0, 0.0, 0.0
    at = work.at
    for j in range(len(at)):
        at[j].short = at[j].enough = at[j].x
    for chord in range(_MOST_CHORDS):
        gain, cost = _priced(layout, slopes, sign, box, work, price, spare)
        if need - gain + price * cost > price * left or (not chord and gain < need):
            return PRUNED, np.nan
        if chord and gain - price * cost <= short_gain - price * short_cost + 1e-12 * need:
            break
        for j in range(len(at)):
            if gain >= need:
                at[j].enough = at[j].tried
            else:
                at[j].short = at[j].tried
        if gain >= need:
            enough_gain, enough_cost = gain, cost
        else:
            short_gain, short_cost = gain, cost
        if enough_cost <= short_cost:
            break
        price = (enough_gain - short_gain) / (enough_cost - short_cost)
    chosen, widest, other, fresh = -1, 0.0, -1, 0
    for j in range(len(at)):
        gap = sign * slopes[j] * (at[j].enough - at[j].short)
        chosen, widest = (j, gap) if gap > widest else (chosen, widest)
    for j in range(len(at)):
        if j != chosen and sign * slopes[j] * (at[j].short - at[j].x) > 0:
            other, fresh = j, fresh + at[j].is_fresh
    slot, place, share = layout.slots[chosen], at[chosen], (need - short_gain) / widest
    start, way = place.short, place.enough - place.short
    more = mark_of(layout.numbers, slot, start + share * way) - mark_of(layout.numbers, slot, start)
    leads = share <= 1 and short_cost + place.rate * abs(more) < left
    if not leads or fresh + place.is_fresh > spare:
        # Keep off both ends, so that both halves shrink; but an end may be the dtype's.
        least = min(0.1, (abs(start) + slot.span) / abs(way))
        cut = start + way * min(max(share, least), 0.9)
    elif other >= 0 and not case.starts[chosen].stride:
        chosen, cut = other, at[other].short
    else:
        past = share * (1 + 1e-10)  # The edge, however that is rounded.
        cut = start + way * (past if past < 1 else share)
    x = at[chosen].x
    if sign * slopes[chosen] > 0:
        return chosen, min(max(cut, np.nextafter(x, np.inf)), box[chosen].high)
    return chosen, min(np.nextafter(max(cut, box[chosen].low), np.inf), x)
