"""Any function of step functions is one too, with the union of their cuts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, blocks, starts_of
from paribus.engines.kernel import ix, kernel
from paribus.engines.lines.curves import Batch
from paribus.engines.lines.settled import Ask, answers
from paribus.engines.lines.steps import Steps, StepSource, applied, gathered
from paribus.ir.links import Link

_FLOATS = 2**23
"""The points of all members for one block of rows: 64 MB each for positions and scores."""
_RUN = 2**20
"""The scores that are merged at a time, which then stay in the processor's last cache."""


class MemberSteps(NamedTuple):
    """`ask` gives the member's own scores, for the points at which its `link` gives NaN."""

    source: StepSource
    link: Link
    ask: Ask | None = None

    def scores(self, batch: Batch) -> Steps | None:
        """All its curves at once, without the steps that its link levels out."""
        if (steps := next(gathered(self.source.steps(batch), np.inf), None)) is None:
            return None
        row, axis, counts, x, raw, _ = steps
        y, starts = applied(self.link, raw), starts_of(counts)
        if not y.shape[1]:  # It only says where its steps are.
            return Steps(row, axis, counts, x, y)
        if self.ask is not None and len(unsure := np.flatnonzero(np.isnan(y[:, 0]))):
            curve = np.searchsorted(starts, unsure, "right") - 1
            moves, known = (row[curve], axis[curve], x[unsure]), (self.link, raw[unsure])
            y[unsure, 0] = answers(self.ask, batch, moves, known)
        is_new = np.append(True, (y[1:] != y[:-1]).any(axis=1))
        is_new[starts[:-1]] = True
        if not is_new.all():
            kept = np.flatnonzero(is_new)
            x, y, starts = x[kept], y.take(kept, axis=0), np.searchsorted(kept, starts)
        return Steps(row, axis, np.diff(starts), x, y)


@dataclass(frozen=True)
class CompositeSteps:
    """The members' scores side by side, or with `weights`, that matrix times those.

    `points` is about how many a row has in all members' curves.
    """

    members: Sequence[MemberSteps]
    weights: Array | None
    points: float

    def steps(self, batch: Batch) -> Iterator[Steps]:
        size = int(np.clip(_FLOATS / self.points, 16, 4_096))
        for rows in blocks(len(batch), size):
            part = batch if len(rows) == len(batch) else batch.take(rows)
            for steps in self._merged(part):
                yield steps._replace(row=rows[steps.row])

    def _merged(self, batch: Batch) -> Iterator[Steps]:
        cells = batch.neighbourhoods.value.size
        first, counts = np.zeros((2, cells, len(self.members)), np.int64)
        points, scores, offsets = list[Array](), list[Array](), [0]
        for at, member in enumerate(self.members):
            if (steps := member.scores(batch)) is None:
                return
            cell = steps.axis * len(batch) + steps.row
            first[cell, at] = sum(map(len, points)) + starts_of(steps.counts)[:-1]
            counts[cell, at] = steps.counts
            offsets.append(offsets[-1] + steps.raw.shape[1])
            weights = None if self.weights is None else self.weights[offsets[-2] : offsets[-1]]
            points.append(steps.x)
            scores.append(steps.raw if weights is None else _weighted(steps.raw, weights))
        whole = np.flatnonzero(counts.all(axis=1))
        if not len(whole):
            return
        x, y, summed = np.concatenate(points), _stacked(scores), self.weights is not None
        width = max(1, y.shape[1] if summed else offsets[-1])
        runs = np.cumsum(counts[whole].sum(axis=1)) * width // _RUN
        for run in np.split(whole, np.flatnonzero(np.diff(runs)) + 1):
            merged = _merge(first[run], counts[run], x, y, np.array(offsets), summed)
            yield Steps(run % len(batch), run // len(batch), *merged)


def _weighted(scores: Array, weights: Array) -> Array:
    return np.asarray(scores * weights if len(weights) == 1 else scores @ weights)


def _stacked(scores: list[Array]) -> Array:
    """One above the other, as wide as the widest."""
    stacked = np.empty((sum(map(len, scores)), max(each.shape[1] for each in scores)))
    for first, each in zip(starts_of(np.array(list(map(len, scores)))), scores, strict=False):
        stacked[first : first + len(each), : each.shape[1]] = each
    return stacked


@kernel
def _merge(
    first: Array, counts: Array, x: Array, y: Array, offsets: Array, summed: bool
) -> tuple[Array, Array, Array]:
    """Line i of `first` and `counts` tells where each member's points of curve i are in x and y.

    Sums are taken anew at each point, so that no rounding builds up along a curve.
    """
    members, size = first.shape[1], counts.sum()
    merged, cuts = np.empty(len(first), np.int64), np.empty(size)
    raw = np.zeros((size, y.shape[1] if summed else offsets[-1]))
    at, end, ahead, used = (
        np.empty(members, np.int64),
        np.empty(members, np.int64),
        np.empty(members),
        0,
    )
    for curve in range(len(first)):
        start, cut = used, x[first[curve, 0]]
        for m in range(members):
            at[m], end[m], ahead[m] = first[curve, m] - 1, first[curve, m] + counts[curve, m], cut
        while cut < np.inf:
            cuts[used], following = cut, np.inf
            for m in range(members):
                point = at[m] + (ahead[m] == cut)
                at[m] = point
                ahead[m] = x[ix(point + 1)] if point + 1 < end[m] else np.inf
                following = min(following, ahead[m])
                place = 0 if summed else offsets[m]
                for k in range(y.shape[1] if summed else offsets[m + 1] - place):
                    raw[ix(used), ix(place + k)] += y[ix(point), ix(k)]
            cut, used = following, used + 1
        merged[curve] = used - start
    return merged, cuts[:used], raw[:used]
