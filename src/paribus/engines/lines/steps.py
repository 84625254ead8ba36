"""The exact engine for whatever is a step function along a line: forests, and models made of
them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, ragged_range, starts_of
from paribus.engines.lanes import sigmoids
from paribus.engines.lines.curves import Batch, Curves, Interpolation
from paribus.engines.lines.queries import BatchPredictor
from paribus.engines.lines.settled import monotone_blur, settled
from paribus.ir.links import Chained, Link, sigmoid
from paribus.ir.output import Oracle, Output

_SETTLED_TOGETHER = 2**20
"""So many points have some thousands to ask about, which makes a call of the model worth while."""


class Steps(NamedTuple):
    """The row, axis and count of points of some curves, and the points with their raw scores.

    `own` is the place, among each curve's points, of the one for the unchanged row, if it is known.
    """

    row: Array
    axis: Array
    counts: Array
    x: Array
    raw: Array
    own: Array | None = None


class StepSource(Protocol):
    def steps(self, batch: Batch) -> Iterator[Steps]:
        """The curves that it can give, a bounded number at a time."""


def applied(link: Link, raw: Array) -> Array:
    """The commonest link has a kernel, which is several times as fast."""
    if isinstance(link, Chained):
        return applied(link.second, applied(link.first, raw))
    return sigmoids(raw.ravel()).reshape(raw.shape) if link is sigmoid else link(raw)


def gathered(parts: Iterable[Steps], points: float) -> Iterator[Steps]:
    """Joined into runs that have at least so many points, but for the last."""
    waiting: list[Steps] = []
    for steps in chain(parts, [None]):
        if steps is not None:
            waiting.append(steps)
        if waiting and (steps is None or sum(len(each.x) for each in waiting) >= points):
            yield Steps(*map(np.concatenate, zip(*(each[:5] for each in waiting), strict=True)))
            waiting = []


def without_codes(source: StepSource, batch: Batch) -> Iterator[Steps]:
    """A step that starts at a special code starts at the next amount, or is gone if it has none."""
    coded = [(at, axis) for at, axis in enumerate(batch.neighbourhoods.axes) if axis.lattice.holes]
    for steps in source.steps(batch):
        if not coded or not len(steps.x):
            yield steps
            continue
        owner, x = ragged_range(steps.counts)[0], steps.x.copy()
        for at, axis in coded:
            x[steps.axis[owner] == at] = axis.lattice.up(x[steps.axis[owner] == at])
        kept = np.append((x[1:] > x[:-1]) | (owner[1:] != owner[:-1]), True)
        yield Steps(steps.row, steps.axis, np.bincount(owner[kept]), x[kept], steps.raw[kept])


@dataclass(frozen=True)
class StepEngine:
    """`output` picks from the link's columns what the `oracle` does from the model's."""

    source: StepSource
    link: Link
    output: Output
    oracle: Oracle

    def curves(self, batch: Batch) -> Iterator[Curves]:
        parts = without_codes(self.source, batch)
        if monotone_blur(self.link):
            parts = gathered(parts, _SETTLED_TOGETHER)
        for row, axis, counts, x, raw, own in parts:
            follows = self.output.column is None or self.output.lead
            columns = np.repeat(batch.columns[row], counts) if follows else counts[:0]
            y = np.ascontiguousarray(self.output.pick(applied(self.link, raw), columns), np.float64)
            curves = Curves(batch, row, axis, starts_of(counts), x, y, Interpolation.STEPS)
            if own is not None:
                vars(curves)["own"] = curves.starts[:-1] + own
            yield settled(curves, self.oracle, self.link, raw)


@dataclass(frozen=True)
class StepQueryEngine:
    """For a model of which only the cuts are known: one query per step."""

    source: StepSource
    oracle: Oracle

    def curves(self, batch: Batch) -> Iterator[Curves]:
        predictor, axes = BatchPredictor(self.oracle, batch), batch.neighbourhoods.axes
        for row, axis, counts, x, *_ in without_codes(self.source, batch):
            y, rows, along = np.empty(len(x)), row.repeat(counts), axis.repeat(counts)
            for at in np.unique(axis):
                y[along == at] = predictor(rows[along == at], axes[at], x[along == at])
            yield Curves(batch, row, axis, starts_of(counts), x, y, Interpolation.STEPS)


@dataclass(frozen=True)
class Cuts:
    """Steps without scores, at the same cuts of each axis for all rows."""

    cuts: Sequence[Array]

    def steps(self, batch: Batch) -> Iterator[Steps]:
        left, right = batch.neighbourhoods.left, batch.neighbourhoods.right
        for at, cuts in enumerate(self.cuts):
            rows = np.flatnonzero(~np.isnan(left[:, at]))
            low, high = (np.searchsorted(cuts, end[rows, at], "right") for end in (left, right))
            owner, place = ragged_range(high - low + 1)
            x = np.maximum(np.append(-np.inf, cuts)[low[owner] + place], left[rows, at][owner])
            yield Steps(rows, np.full(len(rows), at), high - low + 1, x, np.empty((len(x), 0)))


@dataclass(frozen=True)
class Constant:
    """A model that none of the axes reaches."""

    structure: Callable[[Array], Array]
    encode: Callable[[TableLike], Array]

    def steps(self, batch: Batch) -> Iterator[Steps]:
        left = batch.neighbourhoods.left
        row, axis = np.nonzero(~np.isnan(left))
        raw = self.structure(batch.encoded(self.encode))[row]
        yield Steps(row, axis, np.ones_like(row), left[row, axis], raw)


@dataclass(frozen=True)
class ByAxis:
    """A source for each group of a batch's axes."""

    parts: Sequence[tuple[list[int], StepSource]]

    def steps(self, batch: Batch) -> Iterator[Steps]:
        moves = ~np.asarray(np.isnan(batch.neighbourhoods.left).all(axis=0))
        for axes, source in self.parts:
            if not moves[axes].any():
                continue
            for steps in source.steps(batch.along(axes)):
                yield steps._replace(axis=np.array(axes)[steps.axis])
