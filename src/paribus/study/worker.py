"""One task of the solver: each cell of some rows goes to the quickest engine that can answer it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.core.errors import InputError
from paribus.engines.lines.choice import EngineChoice
from paribus.engines.lines.curves import Batch, Curves, Interpolation, anchored_statistics
from paribus.engines.lines.queries import QueryEngine, at_listed_values
from paribus.engines.lines.requirements import across_gaps
from paribus.engines.lines.selfcheck import SelfCheck, Spots
from paribus.engines.lines.settled import settled
from paribus.ir.output import batch_size
from paribus.study import gate

Reduce = Callable[[Curves], Array]


@dataclass(frozen=True)
class Worker:
    """All that one task needs. It holds no rows, so it is cheap to send to another machine."""

    choice: EngineChoice
    queries: QueryEngine
    rounding: float
    check: SelfCheck

    def curves(
        self, batch: Batch, wanted: Array, rare: Array, spots: list[Spots], distinct: bool = False
    ) -> Iterator[Curves]:
        """The exact engines' curves, which add to the self-check's `spots`, and then queries for
        every wanted cell that they left. With `distinct`, levels that are alike are left out."""
        left, gapped = wanted.copy(), batch.neighbourhoods.gapped
        for curves in self._read(batch, wanted if gapped is None else wanted & ~gapped):
            spots.append(self.check.spots(curves, rare))
            left.ravel()[curves.cell] = False
            yield curves
        for unbroken in () if gapped is None else self._read(batch, wanted & gapped):
            spots.append(self.check.spots(unbroken, rare))
            left.ravel()[unbroken.cell] = False
            for curves in unbroken.by_axis():
                is_listed = batch.neighbourhoods.axes[curves.axis[0]].lattice.listed
                existing = at_listed_values(curves) if is_listed else across_gaps(curves)
                yield settled(existing, self.check.oracle)
        for at, engine in self.choice.levels.items():
            for curves in engine.curves(batch, np.flatnonzero(wanted[:, at]), at, distinct):
                spots.append(self.check.spots(curves, rare))
                yield curves
            left[:, at] = False
        if left.any():
            yield from self.queries.curves(batch, left)

    def _read(self, batch: Batch, wanted: Array) -> Iterator[Curves]:
        axes = np.array(self.choice.axes, dtype=np.int64)
        if self.choice.engine is not None and wanted[:, axes].any():
            near = batch.neighbourhoods.only(wanted).take(slice(None), self.choice.axes).unlisted()
            for curves in self.choice.engine.curves(replace(batch, neighbourhoods=near)):
                if len(curves):
                    yield curves.within(batch, axes)

    def __call__(
        self,
        batch: Batch,
        wanted: Array,
        rare: Array,
        reduce: Reduce,
        width: int,
        into: Array | None,
    ) -> tuple[Array, list[Spots]]:
        """A line of cells for each number and a last one for the bound, and the self-check's
        spots. The lines go `into` the final columns, if those are in this process."""
        answers = np.empty((width + 1, wanted.size)) if into is None else into
        spots: list[Spots] = []
        answers[:-1], answers[-1] = np.nan, 0
        if self.summarises(reduce):
            wanted = self._summarise(batch, wanted, answers)
        for curves in self.curves(batch, wanted, rare, spots, reduce is anchored_statistics):
            for answer, found in zip(answers[:-1], reduce(curves).T, strict=True):
                answer[curves.cell] = found
            if curves.exact is not True:
                answers[-1, curves.cell] = np.where(curves.exact, 0, self._bound(curves))
        return answers, spots

    def summarises(self, reduce: Reduce) -> bool:
        return self.choice.summary is not None and reduce is anchored_statistics

    def _summarise(self, batch: Batch, wanted: Array, answers: Array) -> Array:
        """Returns the cells that are left."""
        assert self.choice.summary is not None
        near = batch.neighbourhoods.only(wanted).take(slice(None), self.choice.axes).unlisted()
        places, left = np.array(self.choice.axes), wanted.copy()
        own = self.choice.summary(replace(batch, neighbourhoods=near), answers, places)
        self.check.own(own, batch.predictions)
        gapped = batch.neighbourhoods.gapped
        left[:, places] &= False if gapped is None else gapped[:, places]
        return left

    def every_level(self, batch: Batch, wanted: Array) -> Iterator[Spots]:
        """All levels on one row, since a case is otherwise checked by its first level."""
        for at, engine in self.choice.levels.items():
            for curves in engine.curves(batch, np.flatnonzero(wanted[:, at])[:1], at, False):
                yield self.check.every_level(curves)

    def behind(self, batch: Batch, wanted: Array, rare: Array, answers: Array) -> None:
        """Check a summary by some of the curves that it stands for."""
        asked = wanted & np.isin(np.arange(wanted.shape[1]), self.choice.axes)
        if batch.neighbourhoods.gapped is not None:
            asked &= ~batch.neighbourhoods.gapped
        marked = self.check.cells_of(answers, asked, rare)
        rows, spots = np.flatnonzero(marked.any(axis=1)), list[Spots]()
        if len(rows):
            few = batch.take(rows)
            worker = replace(self, check=replace(self.check, cells=int(marked.sum())))
            for curves in worker.curves(few, marked[rows], rare[rows], spots):
                self.check.agree(curves, answers[:-1, rows[curves.row], curves.axis].T)
            self.attack(few, spots)

    def attack(self, batch: Batch, spots: list[Spots]) -> None:
        """Through the gate. Whatever a verb claims about a line rests on the model's keeping to
        its curve: that it is flat, keeps a rule, or never gives what is wanted."""
        if not spots:
            return
        said = self.check.forecasts(batch, spots)
        for part in blocks(len(said.row), batch_size(batch.table.rows)):
            rows = batch.moved(said.row[part], said.axis[part], said.x[part])
            side = gate.Side.of(self.check.oracle, rows, batch.columns[said.row[part]])
            (answers,) = gate.attack(
                "it keeps to the curves that were read, so the self-check failed",
                [side],
                partial(_is_outside, said.low[part], said.high[part]),
            )
            # A curve must not show an output where the model has none, so its own error is raised.
            if len(refused := np.flatnonzero(np.isnan(answers))):
                side.ask(rows.take(refused), refused)

    def _bound(self, curves: Curves) -> Array | float:
        if curves.form is Interpolation.BOUNDED:
            return curves.error_bound()
        axis = curves.batch.neighbourhoods.axes[curves.axis[0]]
        lipschitz = self.queries.plan.bound_for(axis.name)
        if lipschitz is None or curves.form is not Interpolation.POINTS:
            return np.nan
        gaps = np.append(np.diff(curves.x), 0)
        gaps[curves.starts[1:] - 1] = 0
        changes = np.abs(np.append(np.diff(curves.y), 0)) * (gaps > 0)
        # The model may round its input, which moves the output by the slope times that much.
        excess = (
            changes - lipschitz * (gaps + 2 * self.check.epsilon * np.abs(curves.x)) - self.rounding
        )
        if excess[at := int(excess.argmax())] > 0:
            raise InputError(
                f"lipschitz={lipschitz:g} is wrong for {axis.name!r}: from {curves.x[at]:.6g} to "
                f"{curves.x[at + 1]:.6g} the output changes by {changes[at] / gaps[at]:.6g} per "
                "unit. Give a true bound, or leave it out."
            )
        return np.asarray(lipschitz * np.maximum.reduceat(gaps, curves.starts[:-1]))


def _is_outside(low: Array, high: Array, answers: Array) -> Array:
    return np.asarray(~((low <= answers[0]) & (answers[0] <= high)))
