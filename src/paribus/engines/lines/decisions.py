"""The decision of a model whose score moves smoothly: a step wherever that passes a cut-off.

The score's own engine gives points between which it never turns, so each gap passes a level once
at most, and bisection finds where. Around a cut-off lies a fringe in which the model's rounding
decides. That counts to the side on which the row lies, so that a flip that is found is a real one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, blocks, starts_of
from paribus.engines.lines.bounds.engine import Room
from paribus.engines.lines.bounds.rooms import Crossings
from paribus.engines.lines.curves import Batch, Curves, Engine, Interpolation
from paribus.engines.lines.derived.pieces import first_beyond
from paribus.engines.lines.queries import BatchPredictor
from paribus.ir import links
from paribus.ir.forest import StepFunction
from paribus.ir.output import Oracle, Output, batch_size
from paribus.ir.parsed import ParsedModel


@dataclass(frozen=True)
class SmoothScore:
    """The one number behind a `decision`: a column of the score, or its lead over all others."""

    parsed: ParsedModel
    decision: links.Decision
    scale: str

    @property
    def output(self) -> Output:
        """Each row follows a column of its own."""
        return Output(self.scale, (0,), False, None, lead=self.decision.within is None)

    @property
    def rule(self) -> links.Decision:
        """From that number to 1 or 0."""
        return replace(self.decision, within=self.decision.within or (0.0, np.inf))

    @property
    def cut_offs(self) -> list[float]:
        return [end for end in self.rule.within or () if np.isfinite(end)]

    def room(self, curves: Curves) -> Array:
        """See `Room`."""
        rooms: list[Room] = [Crossings(end, self.decision.blur) for end in self.cut_offs]
        return np.asarray(np.min([each(curves) for each in rooms], axis=0))

    def scores(self, batch: Batch, rows: Array, at: int, x: Array) -> Array:
        """All columns of the score, for these rows moved along one axis."""
        structure, axis = self.parsed.structure, batch.neighbourhoods.axes[at]
        raw = structure.linear if isinstance(structure, StepFunction) else structure
        assert callable(raw)
        parts = blocks(len(rows), batch_size(batch.table.rows))
        moved = (batch.table.moved(rows[part], axis, x[part]) for part in parts)
        return np.vstack([self.decision.score(raw(self.parsed.encode(e.native))) for e in moved])


class _Decided(NamedTuple):
    """Each starts a step of its `curve`, with the decision `y`. That is NaN in a fringe."""

    curve: Array
    x: Array
    y: Array


@dataclass(frozen=True)
class DecisionEngine:
    """`engine` gives the curves of the `score`."""

    engine: Engine
    score: SmoothScore
    oracle: Oracle

    def curves(self, batch: Batch) -> Iterator[Curves]:
        row, at = np.nonzero(~np.isnan(batch.neighbourhoods.left))
        if not len(row):
            return
        own = batch.neighbourhoods.left[row[:1], at[0]]
        width = self.score.scores(batch, row[:1], at[0], own).shape[1]
        columns = np.array(self.score.decision.columns) % width
        followed = columns[np.minimum(batch.columns, len(columns) - 1)]
        for smooth in filter(len, self.engine.curves(replace(batch, columns=followed))):
            yield self._stepped(batch, smooth)

    def _stepped(self, batch: Batch, smooth: Curves) -> Curves:
        parts = [self._points(batch, smooth, at) for at in np.unique(smooth.axis).tolist()]
        curve, x, y = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((x, curve))
        if smooth.slack is not None:  # Queries get the curves that their bounds leave open.
            is_open = ~(smooth.slack <= self.score.room(smooth))
            order = order[~np.isin(curve[order], smooth.owner[is_open])]
        curve, x, y = curve[order], x[order], y[order]
        is_new = (np.diff(curve, prepend=-1) != 0) | (np.diff(y, prepend=-1) != 0)
        kept, counts = np.unique(curve[is_new], return_counts=True)
        if len(self.score.decision.columns) == 1:
            y = self.oracle.output.pick(y[:, None], curve[:0])
        points = starts_of(counts), x[is_new], y[is_new], Interpolation.STEPS
        return Curves(batch, smooth.row[kept], smooth.axis[kept], *points, has_fringes=True)

    def _points(self, batch: Batch, smooth: Curves, at: int) -> _Decided:
        """Those of the curves along one axis, none of them in a fringe."""
        lattice, rule = batch.neighbourhoods.axes[at].lattice, self.score.rule
        on = smooth.axis[smooth.owner] == at
        curve, x, y = smooth.owner[on], smooth.x[on], smooth.y[on]
        gaps = np.flatnonzero(np.diff(curve) == 0)
        found = [(curve, x, y)]
        for step in map(rule.step, self.score.cut_offs):
            for level in (step.low, step.high):
                passing = gaps[(y[gaps] >= level) != (y[gaps + 1] >= level)]
                if len(passing):
                    ends = np.array([passing, passing + 1])
                    found.append(self._passed(smooth, at, curve[passing], x[ends], y[ends], level))
        knots = _Decided(curve, x, rule.of_score(y))
        curve, x, y = map(np.concatenate, zip(*found, strict=True))
        # Of two points at one place, the later counts: it was read at that very value.
        order = np.lexsort((x, curve))
        order = order[np.append((np.diff(curve[order]) != 0) | (np.diff(x[order]) != 0), True)]
        points = _Decided(curve[order], x[order], rule.of_score(y[order]))
        if lattice.discrete:
            return self._asked(batch, smooth, at, points, np.isnan(points.y), points.x)
        return self._without_fringes(batch, smooth, at, points, knots)

    def _passed(
        self, smooth: Curves, at: int, curve: Array, x: Array, y: Array, level: float
    ) -> tuple[Array, Array, Array]:
        """For gaps with the ends `x` and `y`: the first value beyond the level, and its score."""
        batch, rows = smooth.batch, smooth.row[curve]
        lattice, every = batch.neighbourhoods.axes[at].lattice, np.arange(len(curve))

        def score(which: Array, x: Array) -> Array:
            scores = self.score.scores(batch, rows[which], at, x)
            return self.score.output.pick(scores, batch.columns[rows[which]])

        middle = lattice.nearest(x[0] / 2 + x[1] / 2)
        x, y = np.vstack([x, middle]), np.vstack([y, score(every, middle)])
        found = first_beyond(score, lattice, x, y, np.full(len(curve), level))
        # Read again in another batch, a score could round back to the near side of the level.
        read, below = score(every, found), np.nextafter(level, -np.inf)
        return curve, found, np.where(y[1] > y[0], np.fmax(read, level), np.fmin(read, below))

    def _without_fringes(
        self, batch: Batch, smooth: Curves, at: int, points: _Decided, knots: _Decided
    ) -> _Decided:
        """The model is asked where a row itself lies in a fringe, or a whole gap does, as on a
        level stretch of isotonic calibration. Any other fringe joins its neighbour."""
        curve, x, y = points
        lattice, value = batch.neighbourhoods.axes[at].lattice, smooth.value[curve]
        following = np.where(np.diff(curve, append=-1) == 0, np.roll(x, -1), x)
        is_knot = np.isin(curve + 1j * x, knots.curve + 1j * knots.x)
        is_level = is_knot & np.roll(is_knot & np.isnan(y), -1) & (following > x)
        where = np.where(is_level & (x != value), lattice.nearest(x / 2 + following / 2), x)
        asked = np.isnan(y) & (is_level | (x == value))
        y = self._asked(batch, smooth, at, points, asked, where).y
        places, known = np.arange(len(y)), ~np.isnan(y)
        before = np.maximum.accumulate(np.where(known, places, 0))
        after = np.minimum.accumulate(np.where(known, places, len(y) - 1)[::-1])[::-1]
        return _Decided(curve, x, y[np.where(x < value, after, before)])

    def _asked(
        self, batch: Batch, smooth: Curves, at: int, points: _Decided, asked: Array, where: Array
    ) -> _Decided:
        if not asked.any():
            return points
        rows, y = smooth.row[points.curve[asked]], points.y.copy()
        own = BatchPredictor(self.oracle, batch)(rows, batch.neighbourhoods.axes[at], where[asked])
        is_mirrored = len(self.score.decision.columns) == 1 and self.oracle.output.column == 0
        y[asked] = 1 - own if is_mirrored else own
        return points._replace(y=y)
