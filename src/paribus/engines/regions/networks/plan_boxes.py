"""Boxes of plans: which features stay, and within which ranges the others change."""

from functools import partial
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.engines.intervals import Range, range_of
from paribus.engines.regions.plans.limits import Limits, repeats
from paribus.engines.regions.pool import joined, taken

_OUTWARD = 1 + 1e-9
"""What a budget can reach is widened by this, for the rounding of percentiles."""
_WAYS = np.array([[-1], [1]])
_PARTS = np.linspace(0, 1, 9)
"""A change's gain is paid for with the cost of the nearest point in each of these parts."""
_PRICES = np.array([0, 0.35, 0.6, 0.8, 1, 1.25, 1.7, 2.8])
"""The prices of a unit of cost that are tried, in units of a first guess."""


class PlanBoxes(NamedTuple):
    """In box b, which belongs to the row `rows[b]`, axis a goes to a position from `low[b, a]` to
    `high[b, a]` (none if the first is greater), or it `stays`. One that must change goes one way.
    """

    rows: Array
    low: Array
    high: Array
    stays: Array

    @property
    def can_move(self) -> Array:
        return np.asarray(self.low <= self.high)

    @property
    def is_wide(self) -> Array:
        return np.asarray((self.low < self.high) | (self.can_move & self.stays))


class Choices:
    """The plans of at `most` so many changes that repeat none of the `earlier` ones."""

    def __init__(self, limits: Limits, most: int, earlier: Array) -> None:
        self.limits, self.most, self.earlier = limits, most, earlier
        self.levels = {at: limits.levels(at) for at, e in enumerate(limits.axes) if not e.ordered}
        self.places = {axis.column: at for at, axis in enumerate(limits.axes)}

    def roots(self, rows: Array) -> PlanBoxes:
        low, high = np.zeros((2, len(rows), len(self.limits.axes)))
        for at, moves in self.limits.moves.items():
            low[:, at], high[:, at] = moves.low[rows], moves.high[rows]
        for at, allowed in self.levels.items():
            high[:, at] = allowed.shape[1] - 1
        return PlanBoxes(rows, low, high, np.ones(low.shape, bool))

    def nearest(self, boxes: PlanBoxes) -> Array:
        """Each box's cheapest plan."""
        own = np.nan_to_num(self.limits.own[boxes.rows])
        return np.where(boxes.stays, np.nan, np.clip(own, boxes.low, boxes.high))

    def least_costs(self, boxes: PlanBoxes) -> Array:
        return self.limits.costs(boxes.rows, self.nearest(boxes))

    def narrowed(self, boxes: PlanBoxes, budgets: Array) -> PlanBoxes:
        """The boxes with a plan that costs no more than its row's budget, cut down to those."""
        boxes = self._snapped(boxes)
        costs, changes = self.least_costs(boxes), (~boxes.stays).sum(axis=1, keepdims=True)
        left = budgets[boxes.rows, None] - costs.sum(axis=1, keepdims=True)
        for at in range(costs.shape[1]):
            least, most = self._reach(at, boxes.rows, left[:, 0] + costs[:, at])
            np.maximum(boxes.low[:, at], least, out=boxes.low[:, at])
            np.minimum(boxes.high[:, at], most, out=boxes.high[:, at])
        boxes.low[boxes.stays & (changes >= self.most)] = np.inf
        boxes = self._snapped(taken(boxes, (left[:, 0] >= 0) & (changes[:, 0] <= self.most)))
        is_new = ~repeats(self.nearest(boxes), self.earlier[boxes.rows])
        return taken(boxes, is_new & self._may_be_allowed(boxes))

    def _reach(self, at: int, rows: Array, budget: Array) -> tuple[Array, Array]:
        ruler, own = self.limits.rulers[at], self.limits.own[rows, at]
        weight = ruler.axis.feature.weight
        if not weight:
            return np.full(len(rows), -np.inf), np.full(len(rows), np.inf)
        ends = ruler.within(own, budget * _OUTWARD + weight * (_OUTWARD - 1))
        ends += _WAYS * 4 * np.spacing(np.abs(own))
        flat = _WAYS * np.where(budget * _OUTWARD >= weight, np.inf, -np.inf)
        # Another level costs the whole weight, and so does filling in.
        least, most = np.where(np.isnan(own) | (not ruler.axis.ordered), flat, ends)
        return least, most

    def _snapped(self, boxes: PlanBoxes) -> PlanBoxes:
        """With the ends on positions that advice may name, and without the empty boxes."""
        rows, low, high = boxes.rows, boxes.low.copy(), boxes.high.copy()
        for at, each in self.limits.moves.items():
            moves = each.take(rows)
            first, last = moves.up(low[:, at]), moves.down(high[:, at])
            low[:, at] = np.where(first == moves.own, moves.up(np.nextafter(first, np.inf)), first)
            high[:, at] = np.where(last == moves.own, moves.down(np.nextafter(last, -np.inf)), last)
        for at, allowed in self.levels.items():
            codes = np.arange(allowed.shape[1])
            inside = allowed[rows] & (low[:, [at]] <= codes) & (codes <= high[:, [at]])
            low[:, at] = np.where(inside, codes, np.inf).min(axis=1, initial=np.inf)
            high[:, at] = np.where(inside, codes, -np.inf).max(axis=1, initial=-np.inf)
        lacking = ~(boxes.can_move & (low <= high))
        low[lacking], high[lacking] = np.inf, -np.inf
        is_kept = np.asarray((boxes.stays | ~lacking).all(axis=1))
        return taken(PlanBoxes(rows, low, high, boxes.stays), is_kept)

    def hull(self, boxes: PlanBoxes) -> tuple[Array, Array]:
        """The least and the greatest position of each axis, with that at which it stays."""
        own = np.where(boxes.stays, self.limits.own[boxes.rows], np.nan)
        low, high = np.where(boxes.can_move, [boxes.low, boxes.high], np.nan)
        return np.fmin(low, own), np.fmax(high, own)

    def _may_be_allowed(self, boxes: PlanBoxes) -> Array:
        domain, allowed = self.limits.domain, np.ones(len(boxes.rows), bool)
        for at, each in enumerate(domain.requirements):
            excess = range_of(each.excess, partial(self._range, boxes))
            allowed &= excess.missing | ~(excess.low > domain.ceilings[boxes.rows, at])
        return allowed

    def _range(self, boxes: PlanBoxes, column: Name) -> Range:
        domain = self.limits.domain
        own, at = domain.own(column)[boxes.rows], self.places.get(domain.owner(column))
        if at is None:
            return Range.between(own, own)
        low, high = boxes.low[:, [at]], boxes.high[:, [at]]
        values = np.where(low <= high, np.hstack([low, high]), np.nan)
        if (numbers := domain.by_code(column)) is not None:
            codes = np.arange(len(numbers) - 1)
            values = np.where((low <= codes) & (codes <= high), numbers[:-1], np.nan)
        values = np.column_stack([values, np.where(boxes.stays[:, at], own, np.nan)])
        ends = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        return Range(*ends, boxes.stays[:, at] & np.isnan(own))

    def losses(
        self, boxes: PlanBoxes, slopes: Array, low: Array, high: Array, budgets: Array
    ) -> Array:
        """How far a plane stays below its top from `low` to `high`, among plans within the budget.

        Each unit of cost is given a price, and each amount then goes where it gains most after
        paying. With the budget refunded, no plan gains more, whatever the price.
        """
        own = self.limits.own[boxes.rows]
        start = np.where(boxes.stays, own, self.nearest(boxes))
        way = np.nan_to_num(np.where(slopes > 0, high, low) - start)
        gains, costs = (
            np.where(slopes == 0, 0, slopes * way),
            np.zeros((*way.shape, len(_PARTS) - 1)),
        )
        least = self.least_costs(boxes)
        for at in np.flatnonzero(gains.any(axis=0)).tolist():
            x = start[:, [at]] + way[:, [at]] * _PARTS[:-1]
            costs[:, at] = (self.limits.rulers[at].cost(own[:, [at]], x) - least[:, [at]]).clip(0)
        left = budgets[boxes.rows] - least.sum(axis=1)
        rates = np.where(gains > 0, gains * _PARTS[-2] / costs[:, :, -1], 0)
        found, spare = np.zeros(len(own)), self.most - (~boxes.stays).sum(axis=1, keepdims=True)
        for price in _PRICES[:, None] * _marginal(rates, costs[:, :, -1] / _PARTS[-2], left):
            profits = (gains[:, :, None] * _PARTS[1:] - price[:, None, None] * costs).max(axis=2)
            optional = -np.sort(-profits * boxes.stays, axis=1)
            total = (optional * (np.arange(own.shape[1]) < spare)).sum(axis=1)
            total += (profits * ~boxes.stays).sum(axis=1) + np.where(price > 0, price * left, 0)
            found = np.fmax(found, gains.sum(axis=1) - total * _OUTWARD)
        return np.nan_to_num(found, posinf=0)

    def split(self, boxes: PlanBoxes, axes: Array, middles: Array) -> PlanBoxes:
        """An axis that may stay does so, goes down or goes up. Any other is halved."""
        at = np.arange(len(axes)), axes
        own, is_free = self.limits.own[boxes.rows][at], boxes.stays[at]
        low, high = boxes.low[at], boxes.high[at]
        cut = np.where((low <= middles) & (middles < high), middles, low)
        cut = np.where(is_free, np.nan_to_num(own), cut)
        still, down, up = (taken(boxes, at[0]) for _ in range(3))
        still.low[at], down.stays[at], up.stays[at] = np.inf, False, False
        down.high[at], up.low[at] = (
            np.minimum(high, cut),
            np.maximum(low, np.nextafter(cut, np.inf)),
        )
        return joined([taken(still, is_free), down, up])


def _marginal(rates: Array, costs: Array, budget: Array) -> Array:
    """The rate of the amount at which a budget runs out, if the best rates are bought first."""
    order = np.argsort(-rates, axis=1)
    rates, costs = (np.take_along_axis(each, order, axis=1) for each in (rates, costs))
    is_short = costs.cumsum(axis=1) >= budget[:, None]
    return np.asarray(np.nan_to_num(np.where(is_short, rates, 0).max(axis=1), posinf=0))
