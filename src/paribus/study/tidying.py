"""From the worst points near many rows to witnesses that a person can read and type in.

Each is as bad, differs from its row in few features, and has short decimals in those. Changes are
tried for all rows at once: on the reading, and where the model does not confirm that, on the model.
"""

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.pool import taken
from paribus.engines.regions.region import differs
from paribus.study.climbing import Climber, Job, Measure, WorstCases
from paribus.study.vicinity import TableVicinity

_MOST_UNDONE = 24
"""A witness tries to do without so many of its changes, or in a wide table groups of them."""
_WINDOWS = (np.inf, 1e-3, 1e-6, 1e-12)
"""Where more matters than its cell, a value is shortened within ever smaller shares of its span."""


def tidied(climber: Climber, job: Job, cases: WorstCases, slack: Array) -> Array:
    """The points of cases whose values are no more than `slack` below those given."""
    if not isinstance(vicinity := climber.vicinity, TableVicinity) or not len(slack):
        return cases.points
    points, least = cases.points.copy(), cases.value - slack

    def asked(points: Array, rows: Array) -> Array:
        return climber.objective(climber.outputs(points, rows))

    again = np.arange(len(points))
    if vicinity.bounders:
        _Tidier(
            vicinity, job, lambda x, _: climber.read(x), points, climber.read(points) - slack
        ).run()
        again = np.flatnonzero(asked(points, job.rows) < least)
    if len(again):
        points[again] = _Tidier(
            vicinity, job.take(again), asked, cases.points[again], least[again]
        ).run()
    return points


class _Tidier:
    """It changes `points` in place, and keeps their `measure` at `least` or above."""

    def __init__(
        self, vicinity: TableVicinity, job: Job, measure: Measure, points: Array, least: Array
    ) -> None:
        self.vicinity, self.rows, self.measure = vicinity, job.rows, measure
        self.points, self.least, self.ends = points, least, vicinity.ends(job.rows, job.around)

    def run(self) -> Array:
        for at in range(self.points.shape[1]):
            if self._changes(at).any():
                self.undo(at)
                self.shorten(at)
        return self.points

    def _changes(self, at: int) -> Array:
        return np.asarray(
            differs(self.points[:, at], self.ends.own) & ~self.vicinity.region.is_derived
        )

    def _adopt(self, at: int, wanted: Array) -> Array:
        """Take each wanted point that keeps its case as bad. Returns which are as wanted now."""
        wanted = self.vicinity.rounded(wanted, self.ends)
        is_new = np.asarray(differs(wanted, self.points[:, at]).any(axis=1))
        some = np.flatnonzero(is_new)
        some = some[self.vicinity.holds(wanted[some], taken(self.ends, some))]
        tried = self.points[some]
        tried[:, at] = wanted[some]
        values = self.measure(tried, self.rows[some]) if len(some) else np.empty(0)
        kept = some[values >= self.least[some]]
        self.points[kept, at], is_new[kept] = wanted[kept], False
        return np.asarray(~is_new)

    def undo(self, at: int) -> None:
        """Each row's first change, then its second, and so on."""
        changes = self._changes(at)
        counts = np.maximum(changes.sum(axis=1, keepdims=True), _MOST_UNDONE)
        groups = np.where(changes, (changes.cumsum(axis=1) - 1) * _MOST_UNDONE // counts, -1)
        for group in np.unique(groups[changes]).tolist():
            self._adopt(
                at, np.where(changes & (groups == group), self.ends.own, self.points[:, at])
            )

    def shorten(self, at: int) -> None:
        changes, region = self._changes(at), self.vicinity.region
        cells = region.space.starts[region.own] + region.cells_of(self.points[:, at])
        low = np.fmax(region.space.ends[0, cells], self.ends.low)
        high = np.fmin(region.space.ends[1, cells], self.ends.high)
        for window in _WINDOWS:
            wanted = self.points[:, at].copy()
            for place, axis in self.vicinity.moves.items():
                if axis.ordered and not axis.lattice.discrete and (own := changes[:, place]).any():
                    x, size = wanted[own, place], window * (axis.feature.span or 1)
                    ends = (
                        np.maximum(low[own, place], x - size),
                        np.minimum(high[own, place], x + size),
                    )
                    wanted[own, place] = axis.lattice.shortest(*ends, x)
            changes &= ~self._adopt(at, wanted)[:, None]
