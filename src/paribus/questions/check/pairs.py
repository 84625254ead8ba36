"""Along each of many curves, the two points that break a rule most."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.engines.kernel import inline_kernel, kernel
from paribus.engines.lines.curves import Curves, Interpolation
from paribus.engines.lines.settled import settled
from paribus.engines.regions.objectives import Objective
from paribus.ir.output import Oracle
from paribus.questions.check.rules import Rule

_ALL_VALUES, _EVEN_POINTS = 1_024, 128
"""For `within`, a slope is asked at up to so many whole values, or else at so many points."""


class Measures(NamedTuple):
    """For each curve, its worst pair of points, which breaks a rule by `size`.

    The output is `before` for all values from `first_low` to `first_high`, and `after` from
    `second_low` to `second_high`. Between the points, a pair may be worse by `unseen`.
    """

    size: Array
    unseen: Array
    before: Array
    after: Array
    first_low: Array
    first_high: Array
    second_low: Array
    second_high: Array
    flips: Array  # Whether any pair crosses the rule's cut-off against it.
    ranges: Array  # One bit for each range of the feature in which the rule is broken.
    largest: Array  # The greatest and the least size of its outputs.
    smallest: Array
    asked: Array  # Whether those are the model's own answers.


class _Segments(NamedTuple):
    """Point i stands for the values from `low[i]` to `high[i]`. `starts` is as in `Curves`."""

    starts: Array
    low: Array
    high: Array


class _Limits(NamedTuple):
    """A rule's `Objective` and its `within`, with the `rounding` and `edges` of a `Violation`."""

    signs: Array
    is_share: bool
    within: float
    tolerance: float
    rounding: float
    edges: Array


@dataclass(frozen=True)
class Violation:
    """Reduces curves to their `Measures`, side by side. `edges` part the feature's ranges."""

    rule: Rule
    oracle: Oracle
    rounding: float
    edges: Array

    def __call__(self, curves: Curves) -> Array:
        if not len(curves):
            return np.empty((0, len(Measures._fields)))
        is_sloped = curves.form not in (Interpolation.STEPS, Interpolation.LEVELS)
        if self.rule.within and is_sloped:
            curves = settled(_with_partners(curves, self.rule.within), self.oracle)
        anchored = self._anchored(curves)
        if curves.form is Interpolation.LEVELS and self.rule.expect != "flat":
            curves, anchored = curves.ranked(), anchored.ranked()
        high = curves.step_ends() if curves.form is Interpolation.STEPS else curves.x
        segments, objective, y = (
            _Segments(curves.starts, curves.x, high),
            self.rule._objective,
            curves.y,
        )
        size, first, second, ranges = self._worst(segments, y, objective)
        unseen, flips = np.zeros((2, len(curves)))
        if self.rule.within and is_sloped:
            most = self._worst(_widened(curves), y, objective)[0]
            np.subtract(most, size, out=unseen, where=most > size)
        if self.rule.cutoff is not None:
            sides = 1.0 * (anchored.y >= self.rule.cutoff)
            flips = self._worst(segments, sides, Objective(objective.signs))[0]
        ends = (each[at] for at in (first, second) for each in (curves.x, high))
        sizes = (pick.reduceat(np.abs(y), curves.starts[:-1]) for pick in (np.maximum, np.minimum))
        asked = np.full(len(curves), curves.asked)
        return np.column_stack(
            [size, unseen, y[first], y[second], *ends, flips, ranges, *sizes, asked]
        )

    def _anchored(self, curves: Curves) -> Curves:
        """For a cut-off: through each row's own prediction, and asked where a level is near it."""
        if self.rule.cutoff is None or curves.asked:
            return curves
        y = curves.y + (curves.batch.predictions[curves.row] - curves.y[curves.own])[curves.owner]
        if curves.form is Interpolation.LEVELS:
            y[np.abs(y - self.rule.cutoff) <= 8 * self.rounding] = np.nan
        return settled(replace(curves, y=y), self.oracle)

    def _worst(self, segments: _Segments, y: Array, objective: Objective) -> tuple[Array, ...]:
        signs = np.array(objective.signs, np.float64)
        within, tolerance = float(self.rule.within or np.inf), float(objective.tolerance)
        limits = _Limits(signs, objective.is_share, within, tolerance, self.rounding, self.edges)
        return _worst_pairs(segments, y, limits)


def _with_partners(curves: Curves, within: float) -> Curves:
    """With more points, each with one that lies `within` further on. Their outputs are NaN."""
    axis, left = curves.batch.neighbourhoods.axes[curves.axis[0]], curves.x[curves.starts[:-1]]
    lattice, right = axis.lattice, curves.x[curves.starts[1:] - 1]
    if lattice.count(left, right).max() <= _ALL_VALUES:
        owner, x = lattice.within(left, right)
    else:
        even = lattice.nearest(np.linspace(left, right, _EVEN_POINTS).T.ravel())
        owner = np.tile(np.arange(len(curves)).repeat(_EVEN_POINTS), 2)
        x = np.append(even, lattice.down(even + within))
    kept = (left[owner] <= x) & (x <= right[owner])
    kept &= curves.batch.table.domain.allows(curves.row[owner], {axis.column: x})
    # A bend may lie between two values of the column, where no pair can end.
    own = lattice.nearest(curves.x)
    y = np.append(np.where(own == curves.x, curves.y, np.nan), np.full(kept.sum(), np.nan))
    owner, x = np.append(curves.owner, owner[kept]), np.append(own, x[kept])
    order = np.lexsort((np.isnan(y), x, owner))
    order = order[np.append(True, (np.diff(x[order]) != 0) | (np.diff(owner[order]) != 0))]
    return replace(curves, starts=starts_of(np.bincount(owner[order])), x=x[order], y=y[order])


def _widened(curves: Curves) -> _Segments:
    """The output does not turn between two points, so a value there is no worse than both."""
    lattice = curves.batch.neighbourhoods.axes[curves.axis[0]].lattice
    low, high = lattice.after(np.roll(curves.x, 1)), lattice.before(np.roll(curves.x, -1))
    first, last = curves.starts[:-1], curves.starts[1:] - 1
    low[first], high[last] = curves.x[first], curves.x[last]
    return _Segments(curves.starts, np.minimum(low, curves.x), np.maximum(high, curves.x))


@inline_kernel
def size_of(before: float, after: float, sign: float, is_share: bool) -> float:
    """As `Objective` has it."""
    change = sign * (after - before)
    return change / abs(before) if is_share and change else change


@kernel
def _worst_pairs(segments: _Segments, y: Array, limits: _Limits) -> tuple[Array, ...]:
    """For each curve: the largest violation, its two points, and the ranges in which it breaks.

    As a point moves along the curve, `oldest` is the first one within its reach, and `partner` the
    one of those from which it is worst. That is the most extreme so far, which need not be sought
    again until it falls out of reach, unless shares are taken of outputs that are not all positive.
    """
    (starts, low, high), (signs, is_share, within, tolerance, rounding, edges) = segments, limits
    sizes, ranges = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1, np.int64)
    first, second = starts[:-1].copy(), starts[:-1].copy()
    for curve in range(len(sizes)):
        start, end = starts[curve], starts[curve + 1]
        is_irregular = is_share and y[start:end].min() <= 0
        for sign in signs:
            oldest = partner = marked = start
            for point in range(start + 1, end):
                while oldest < point and low[point] > high[oldest] + within:
                    oldest += 1
                if is_irregular or partner < oldest:
                    partner = oldest
                    for other in range(oldest + 1, point):
                        if not is_irregular:
                            partner = other if sign * y[other] <= sign * y[partner] else partner
                        elif size_of(y[other], y[point], sign, True) >= size_of(
                            y[partner], y[point], sign, True
                        ):
                            partner = other
                elif sign * y[point - 1] <= sign * y[partner]:
                    partner = point - 1
                size = size_of(y[partner], y[point], sign, is_share)
                if size > sizes[curve]:
                    sizes[curve], first[curve], second[curve] = size, partner, point
                allowed = tolerance * abs(y[partner]) if is_share else tolerance
                if sign * (y[point] - y[partner]) > allowed + rounding:
                    for step in range(max(partner, marked), point):
                        if sign * (y[step + 1] - y[step]) > 0:
                            lowest = np.searchsorted(edges, high[step], side="right")
                            highest = max(np.searchsorted(edges, low[step + 1]), lowest)
                            ranges[curve] |= (2 << highest) - (1 << lowest)
                    marked = point
    return sizes, first, second, ranges
