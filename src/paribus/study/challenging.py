"""The gate for plans: the inputs by which a model could most likely refute what a search claims."""

from dataclasses import dataclass

import numpy as np

from paribus.core import draws
from paribus.core.arrays import Array
from paribus.engines.regions.plans.limits import changes_in, repeats
from paribus.engines.regions.plans.proving import Plans
from paribus.engines.regions.plans.replay import SIGHT, Replay
from paribus.engines.regions.plans.tidying import Works
from paribus.study.gate import Side, attack

Tries = tuple[Array, Array]
"""Some rows, and a plan for each."""
_CLEAR = 8
"""So many times a model's rounding is never put down to that."""
_TINY = float(np.finfo(np.float64).tiny)
_DRAWS = 8
"""The corners, and the accepted rows, that are tried for a row with several features to change."""
_RANGE_POINTS = 4
"""The points at which each plan's range is tried."""


@dataclass(frozen=True)
class Challenger:
    """`accepted` holds the positions on the axes of some rows that get what is wanted. A plan
    must be cheaper by more than `same_cost` to count."""

    replay: Replay
    works: Works
    accepted: Array
    same_cost: float

    def cheapest(self, plans: Plans, rivals: list[Tries], most: int, earlier: Array) -> None:
        """Attack each claim that no plan of at `most` so many changes is cheaper, or that there is
        none. The `rivals` are tried too.

        Raises `RefutedError`. A plan that works only by rounding takes the other's place instead.
        """
        limits = self.replay.limits
        every = np.arange(len(plans.new))
        cost = np.where(plans.found, limits.costs(every, plans.new).sum(axis=1), np.inf)
        claimed = np.where(plans.proved, cost, plans.lower) - self.same_cost
        rows = np.flatnonzero(claimed > 0)
        tries = [*rivals, *((rows, each) for each in self._nearer(rows, plans.new[rows]))]
        rows = rows[~plans.found[rows]]
        tries += [(rows, each) for each in self.far(rows, most)]
        rows, points = map(np.concatenate, zip(*tries, strict=True))
        size, costs = changes_in(points), limits.costs(rows, points).sum(axis=1)
        counts = (size > 0) & (size <= most) & (costs < claimed[rows])
        counts &= ~repeats(points, earlier[rows]) & limits.allows(rows, points)
        rows, points = rows[counts], points[counts]
        won = (self._misses(rows, points) <= 0).all(axis=0)
        rows, points = rows[won], points[won]
        won = self.works(rows, points)
        rows, points = rows[won], points[won]
        if len(rows):
            claim = "no cheaper plan gets what is wanted"
            attack(claim, self._sides(rows, points), lambda y: self._short(y).max(0) < -_CLEAR)
            plans.new[rows], plans.until[rows] = points, np.nan
            plans.lower[rows], plans.proved[rows] = 0.0, False

    def ranges(self, rows: Array, plans: Array, ends: Array) -> None:
        """Attack the claim that the plans work all the way to their ends."""
        owner, points = self.replay.between(rows, plans, ends, _RANGE_POINTS)
        if len(owner):
            sides = self._sides(rows[owner], points)
            attack("a plan holds in its range", sides, lambda y: self._short(y).max(0) > _CLEAR)

    def _sides(self, rows: Array, points: Array) -> list[Side]:
        moved = self.replay.limits.applied(rows, points)
        return [Side.of(judge.oracle, moved) for judge in self.replay.judges]

    def _misses(self, rows: Array, points: Array) -> Array:
        if not len(rows):
            return np.empty((1, 0))
        return self._short(np.array([side.answers() for side in self._sides(rows, points)]))

    def _short(self, answers: Array) -> Array:
        """Each judge's shortfall, in units of its rounding."""
        judged = zip(self.replay.judges, answers, strict=True)
        with np.errstate(all="ignore"):
            return np.array(
                [judge.goal.shortfall(y) / (judge.rounding or _TINY) for judge, y in judged]
            )

    def _nearer(self, rows: Array, plans: Array) -> list[Array]:
        """Each change in turn goes back to the value before, and if there are several, halfway."""
        limits, tries = self.replay.limits, []
        for at, moves in limits.moves.items():
            if np.isnan(plans[:, at]).all():
                continue
            own, x = moves.take(rows), plans[:, at]
            hair = np.sign(x - own.own) * 10 * self.same_cost * limits.rulers[at].span
            before = np.where(hair > 0, own.down(x - hair), own.up(x - hair))
            for back in (before, x / 2 + own.own / 2)[: len(limits.axes)]:
                tried = np.where(np.isnan(back)[:, None], np.nan, plans)
                tried[:, at] = own.nearest(back)
                tries.append(tried)
        return tries

    def far(self, rows: Array, most: int) -> list[Array]:
        """Corners of what is allowed, and accepted rows' values, each in `most` features."""
        limits, width = self.replay.limits, len(self.replay.limits.axes)
        keys, places = limits.table.positions[rows, None], np.arange(width)
        count = _DRAWS if width > 1 else 2
        targets = []
        for turn in range(count):
            is_up = draws.uniform(0, keys, places, turn // 2) < 0.5
            targets.append(self._corner(rows, is_up == turn % 2, turn))
        for turn in range(count // (2 if width == 1 else 1) if len(self.accepted) else 0):
            chosen = draws.uniform(1, keys[:, 0], turn) * len(self.accepted)
            targets.append(self.accepted[chosen.astype(np.int64)])
        tries = []
        for turn, target in enumerate(targets):
            tried = np.array([limits.nearest(at, rows, target[:, at]) for at in range(width)]).T
            order = np.where(np.isnan(tried), 2.0, draws.uniform(2, keys, places, turn))
            tries.append(np.where(order.argsort().argsort() < most, tried, np.nan))
        return tries

    def _corner(self, rows: Array, is_up: Array, turn: int) -> Array:
        """A feature that may go only one way goes that way. A level is drawn."""
        limits, corner = self.replay.limits, np.empty(is_up.shape)
        for at, (axis, ruler) in enumerate(zip(limits.axes, limits.rulers, strict=True)):
            if at in limits.moves:
                own = np.nan_to_num(limits.own[rows, at], nan=ruler.middle)
                far = own + SIGHT * ruler.span * np.array([[-1], [1]])
                low, high = np.where(np.isinf(axis.bounds)[:, None], far, np.c_[list(axis.bounds)])
                way = axis.feature.direction
                corner[:, at] = np.where(way == "up" if way else is_up[:, at], high, low)
            else:
                drawn = draws.uniform(3, limits.table.positions[rows], at, turn)
                corner[:, at] = np.floor(drawn * len(axis.feature.levels))
        return corner
