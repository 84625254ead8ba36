"""Any function of step functions is one too, with the union of their cuts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array, blocks, starts_of
from paribus.engines.kernel import ix, kernel
from paribus.engines.lines.curves import Batch
from paribus.engines.lines.steps import Steps, StepSource, applied
from paribus.ir.links import Link

_FLOATS = 2**23
_RUN = 2**20


@dataclass(frozen=True)
class CompositeSteps:
    """The members' scores side by side, or with `weights`, that matrix times those.

    `points` is about how many a row has in all members' curves.
    """

    members: Sequence[tuple[StepSource, Link]]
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
        points, scores, used, offsets = [], [], 0, [0]
        for member, (source, link) in enumerate(self.members):
            width = 0
            for steps in source.steps(batch):
                cell, own = steps.axis * len(batch) + steps.row, applied(link, steps.raw)
                first[cell, member] = used + starts_of(steps.counts)[:-1]
                counts[cell, member], used, width = steps.counts, used + len(steps.x), own.shape[1]
                points.append(steps.x)
                scores.append(
                    own
                    if self.weights is None
                    else _weighted(own, self.weights[offsets[-1] :][:width])
                )
            offsets.append(offsets[-1] + width)
        whole = np.flatnonzero(counts.all(axis=1))
        if not len(whole):
            return
        x, y = np.concatenate(points), _stacked(scores)
        summed = self.weights is not None
        runs = (
            np.cumsum(counts[whole].sum(axis=1))
            * max(1, y.shape[1] if summed else offsets[-1])
            // _RUN
        )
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
