"""From the worst point that a search found to a witness that a person can read and type in.

It is as bad, differs from some real row in few features, and has short decimals in those. Every
change is confirmed by the model itself, in a number of calls that no width of table can raise.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.region import Region, differs
from paribus.engines.regions.sampling import Ask

_MOST_ROWS = 8
"""So many of the nearest rows are tried."""
_MOST_ROUNDS = 4
"""Changes that are each harmless may not be so together. Those left over get another round."""
_WINDOWS = (np.inf, 1e-3, 1e-6, 1e-9, 1e-12)
"""Where more matters than its cell, a value is shortened within ever smaller shares of its size."""


def simplified(
    region: Region, ask: Ask, point: Array, like: int, least: float, rows: Array, trials: int
) -> tuple[Array, int]:
    """A point whose value is at least `least`, and the one of `rows` that it is nearest to.

    The given point takes its other columns from the row `like`. No call asks about many more than
    `trials` points.
    """
    cells = region.cells_of(point[None])[0]
    low, high = region.space.ends[:, region.space.starts[region.own] + cells]
    apart = ((region.cells_of(rows) != cells) & ~region.is_derived).sum(axis=1)
    count = np.clip(trials // (apart.min() + 1), 1, _MOST_ROWS)
    near = np.append(np.argsort(apart, kind="stable")[:count], like)
    # Another row may differ in a column that never moves, so the point's own row is tried too.
    within = np.where(np.isnan(rows[near]), point, rows[near].clip(low, high))
    tries = _Tries(region, ask, least, trials, np.tile(point, (len(near), 1)), near)
    tries.start_from(within)
    if not len(tries.like):
        return point, like
    tries.adopt(rows[tries.like])
    changes = (differs(tries.points, rows[tries.like]) & ~region.is_derived).sum(axis=1)
    tries.keep(changes.argmin(keepdims=True))
    own = rows[tries.like[0]]
    for window in _WINDOWS:
        tries.adopt(_shortened(region, tries.points[0], own, window)[None])
    return tries.points[0], int(tries.like[0])


def _shortened(region: Region, point: Array, own: Array, window: float) -> Array:
    """With the shortest decimal near each amount that is not the row's own, within its cell."""
    short, cells = point.copy(), region.cells_of(point[None])[0]
    are_amounts = cells < region.space.runs[region.own]
    for place in np.flatnonzero(differs(point, own) & are_amounts & ~region.is_derived):
        each, x = region.coordinates[place], point[[place]]
        reach = window * (abs(x) + each.axis.feature.span) if np.isfinite(window) else np.inf
        low = np.maximum(each.low[[cells[place]]], x - reach)
        high = np.minimum(each.high[[cells[place]]], x + reach)
        short[place] = each.axis.lattice.shortest(low, high, x)[0]
    return short


class _Tries:
    """Points whose values are at least `least`, each with a row. They are changed side by side."""

    def __init__(
        self, region: Region, ask: Ask, least: float, trials: int, points: Array, like: Array
    ) -> None:
        self.region, self.ask, self.least, self.trials = region, ask, least, trials
        self.points, self.like = points, like

    def keep(self, which: Array) -> None:
        self.points, self.like = self.points[which], self.like[which]

    def start_from(self, wanted: Array) -> None:
        """Take what is wanted whole, where that works. Drop the tries where nothing does."""
        nothing = np.zeros((len(wanted), 1, wanted.shape[1]), bool)
        points, works = self._tested(wanted, np.hstack([~nothing, nothing]), np.True_)
        self.points = np.where(works[:, :1], points[:, 0], points[:, 1])
        kept = np.flatnonzero(works.any(axis=1))
        self.keep(kept[:-1] if len(kept) > 1 and kept[-1] == len(wanted) - 1 else kept)

    def adopt(self, wanted: Array) -> None:
        """Take as many of the wanted values as can be taken.

        One call tries each change alone, or in a wide table each group of them. The next tries the
        first harmless one, the first two, and so on, and the longest run that works is kept.
        """
        for _ in range(_MOST_ROUNDS):
            is_open: Array = differs(wanted, self.points) & ~self.region.is_derived
            if not is_open.any():
                return
            counts = np.maximum(is_open.sum(axis=1, keepdims=True), 1)
            size = min(counts.max(), max(2, self.trials // len(wanted)))
            group = (is_open.cumsum(axis=1) - 1) * size // counts
            groups = is_open[:, None] & (group[:, None] == np.arange(size)[:, None])
            harmless = self._tested(wanted, groups, groups.any(axis=2))[1]
            runs = np.logical_or.accumulate(groups & harmless[:, :, None], axis=1)
            points, works = self._tested(wanted, runs, harmless)
            longest, own = size - 1 - works[:, ::-1].argmax(axis=1), np.arange(len(wanted))
            self.points = np.where(
                works.any(axis=1, keepdims=True), points[own, longest], self.points
            )
            if (works == harmless).all():
                return

    def _tested(self, wanted: Array, masks: Array, asked: Array | np.bool_) -> tuple[Array, Array]:
        """For each try and mask: the point with the wanted values there, and whether it works."""
        points = np.where(masks, wanted[:, None], self.points[:, None]).reshape(-1, masks.shape[2])
        points, like = self.region.completed(points), self.like.repeat(masks.shape[1])
        works = self.region.holds(points) & np.broadcast_to(asked, masks.shape[:2]).ravel()
        if works.any():
            works[works] = self.ask(points[works], like[works]) >= self.least
        return points.reshape(masks.shape), works.reshape(masks.shape[:2])
