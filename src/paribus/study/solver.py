"""Running the engines over a study's neighbourhoods, in parallel, with the self-check."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal

import joblib
import numpy as np
from joblib.parallel import get_active_backend

from paribus.core.arrays import Array
from paribus.core.errors import InputError, NotExactError, listing, warn
from paribus.data.neighbourhoods import Neighbourhoods, position_of
from paribus.engines.lines import horizon
from paribus.engines.lines.bounds.engine import Effort, Room
from paribus.engines.lines.bounds.rooms import Verdicts
from paribus.engines.lines.choice import EngineChoice, choose_engine
from paribus.engines.lines.curves import Batch, Curves
from paribus.engines.lines.levels import LevelEngine, is_worth_reading, level_engines
from paribus.engines.lines.queries import Queries, QueryEngine, is_asked_in_full
from paribus.engines.lines.requirements import narrowed
from paribus.engines.lines.selfcheck import SelfCheck, Spots, rare_rows
from paribus.ir.forest import Forest
from paribus.ir.parsed import ParsedModel, Unread
from paribus.report.progress import track
from paribus.study.study import Study
from paribus.study.worker import Reduce, Worker

EngineLike = Literal["auto", "exact"] | Queries

NEAR_QUERIES = 32
WHOLE_RANGE_QUERIES = 128
"""Points for a model that can only be asked: near a row, and over a feature's whole range."""
_ALL_VALUES = {"auto": 256, "exact": 100_000}
"""By engine, the most whole numbers of one neighbourhood that are all asked."""
_SEGMENTS_PER_QUERY = 8
"""The budget for bounding a line, of which most lines use a small part."""
_WHOLE_RANGE_CARE = 16
"""A rule or a verdict of "impossible" is signed for, so the gate tries 768 lines and not 48."""
_FEWEST_TASK_ROWS = 256
"""A smaller task would spend its time in Python."""


class LineSolver:
    """`neighbourhoods` are those that it answers for: finite, and within the requirements.

    In `unbounded`, a line that has no end is still endless.
    """

    def __init__(
        self,
        study: Study,
        neighbourhoods: Neighbourhoods,
        engine: EngineLike,
        points: int = NEAR_QUERIES,
        room: Room | None = None,
    ) -> None:
        self.plan, self.room = plan_of(engine, points), room
        self.unbounded = neighbourhoods = narrowed(neighbourhoods, study.table.domain)
        reads = not isinstance(engine, Queries) and any(
            axis.ordered and np.isinf(axis.bounds).any() for axis in neighbourhoods.axes
        )
        parsed = study.parsed if reads and isinstance(study.parsed, ParsedModel) else None
        neighbourhoods, self.unfinished = horizon.closed(neighbourhoods, parsed, study.table)
        self.study, self.neighbourhoods, self.engine = study, neighbourhoods, engine
        self.batch = study.batch(neighbourhoods)
        self.budget = _ALL_VALUES.get(str(engine), self.plan.n)
        for name in self.plan.lipschitz if isinstance(self.plan.lipschitz, dict) else ():
            position_of(name, [axis.name for axis in neighbourhoods.axes])
        self.care = _WHOLE_RANGE_CARE if points == WHOLE_RANGE_QUERIES else 1
        self.notes: list[str] = []
        self.choice = self._choose()
        self.choice.levels = self._levels()

    def _choose(self) -> EngineChoice:
        study = self.study
        if isinstance(self.engine, Queries):
            return self._nothing("queries were asked for")
        near = self.neighbourhoods
        if not any(axis.ordered for axis in near.axes):
            return EngineChoice()
        if isinstance(study.parsed, Unread):
            return self._nothing(study.parsed.reason)
        if all(isinstance(leaf.structure, Forest) for leaf in study.parsed.leaves):
            near = near.unlisted()  # To read its steps is quicker than to ask for each value.
        try:
            return choose_engine(study.parsed, study.oracle, study.table, near, self._effort())
        except NotExactError as error:
            return self._nothing(str(error))

    def _levels(self) -> dict[int, LevelEngine]:
        study, axes = self.study, self.neighbourhoods.axes
        if isinstance(self.engine, Queries) or not any(map(is_worth_reading, axes)):
            return {}
        try:
            parsed = study.parsed
        except InputError:  # It is too large to be read, and categories need no reading.
            return {}
        if isinstance(parsed, Unread) or study.refutation:
            return {}
        return level_engines(parsed, study.oracle, study.table, axes)

    def _effort(self) -> Effort | None:
        study = self.study
        if self.engine == "exact":
            return None
        outputs = study.reference_outputs
        span = 0.5 if study.output.scale == "probability" else np.ptp(outputs) or abs(outputs[0])
        room = self.room or Verdicts(max(study.tolerance(None), study.rounding))
        return Effort(room, _SEGMENTS_PER_QUERY * self.plan.n, self.budget, max(span, 1e-6))

    def _nothing(self, reason: str) -> EngineChoice:
        lines = (at for at, axis in enumerate(self.neighbourhoods.axes) if axis.is_line)
        return EngineChoice(reasons=dict.fromkeys(lines, reason))

    def _worker(self, batch: Batch, wanted: Array) -> Worker:
        study = self.study
        queries = QueryEngine(study.oracle, self.plan, self.budget, study.seed)
        check = SelfCheck.of(study.oracle, batch, wanted, study.epsilon, self.care)
        return Worker(self.choice, queries, study.rounding, check)

    def _checked(self, work: Callable[[], Any]) -> Any:
        """If the self-check refutes the reading, start again with queries alone."""
        try:
            if self.choice.engine is not None and self.study.refutation:
                raise NotExactError(self.study.refutation)
            return work()
        except NotExactError as error:
            if self.choice.engine is None and self.choice.levels:  # Asking is exact for them too.
                self.choice.levels = {}
                return work()
            if self.choice.engine is None or self.engine == "exact":
                raise NotExactError(f"No exact answer: {error}. Use engine='auto'.") from error
            self.study.refuted_by(error)
            warn(f"Falling back to queries, since {error}.")
            self.choice = self._nothing(str(error))
            return work()

    def run(self, reduce: Reduce, width: int, wanted: Array | None = None) -> tuple[Array, Array]:
        """`width` numbers for each row and axis, from its curve, and the bound on their error."""
        wanted = (
            self.neighbourhoods.askable if wanted is None else self.neighbourhoods.askable & wanted
        )
        if self.engine == "exact":
            near, inexact = self.neighbourhoods, np.zeros_like(wanted)
            for at in self.choice.reasons:
                ends = near.left[:, at], near.right[:, at]
                inexact[:, at] = ~is_asked_in_full(near.axes[at], *ends, self.budget)
            self._explain(wanted & inexact)
        answers = self._checked(lambda: self._run(reduce, width, wanted))
        bound = answers[:, :, width]
        if self.unfinished is not None:
            bound[wanted & self.unfinished] = np.nan
        for at in self._doubted:
            bound[wanted[:, at], at] = np.nan
        certified = (bound > 0) & np.isin(np.arange(bound.shape[1]), self.certified)
        if certified.any():
            names = [self.neighbourhoods.axes[at].name for at in np.flatnonzero(certified.any(0))]
            self.notes.append(f"Bounded, and not exact, for {listing(names)}: {self.choice.curve}.")
        self._explain((bound != 0) & ~certified)
        return answers[:, :, :width], bound

    @cached_property
    def _doubted(self) -> list[int]:
        """The axes along which a moved row may not exist, so that nothing is proved."""
        if not self.study.doubts(axes := self.neighbourhoods.axes):
            return []
        return [at for at, axis in enumerate(axes) if self.study.doubts([axis])]

    @property
    def certified(self) -> list[int]:
        """The axes on which a positive error bound is Paribus's own proof."""
        return self.choice.axes if self.choice.curve else []

    def _run(self, reduce: Reduce, width: int, wanted: Array) -> Array:
        study, batch = self.study, self.batch
        worker, rare = self._worker(batch, wanted), rare_rows(batch.table)
        jobs = joblib.effective_n_jobs(study.n_jobs or -1)
        in_threads = getattr(get_active_backend(prefer="threads")[0], "uses_threads", False)
        budget = study.table.kind.budget
        if in_threads:  # The model is asked from one thread at a time, and brings its own.
            reads = self.choice.engine is not None or self.choice.levels
            jobs = min(jobs, budget.threads or jobs) if reads else 1
        size = budget.task_rows
        rounds = -(-len(wanted) // (size * jobs))
        size = max(-(-len(wanted) // (rounds * jobs)), min(size, _FEWEST_TASK_ROWS))
        parts = [slice(first, first + size) for first in range(0, len(wanted), size)]
        # Each statistic lies in one block of memory, which becomes a column of the table as it is.
        answers, spots = np.empty((width + 1, *wanted.shape)), []

        def task(part: slice) -> Any:
            into = answers[:, part].reshape(width + 1, -1) if in_threads else None
            # Dask would scatter an argument to one worker, and lose it if that one died.
            work = partial(worker, batch.take(part), wanted[part], rare[part], reduce, width, into)
            return joblib.delayed(work)()

        pool = joblib.Parallel(min(jobs, len(parts)), prefer="threads", return_as="generator")
        done = track(pool(map(task, parts)), len(parts), "Asking the model", study.progress)
        for (found, own_spots), part in zip(done, parts, strict=True):
            if not in_threads:
                answers[:, part] = found.reshape(width + 1, -1, wanted.shape[1])
            spots += [each._replace(row=each.row + part.start) for each in own_spots]
        worker.attack(batch, [*spots, *worker.every_level(batch, wanted)])
        if worker.summarises(reduce):
            worker.behind(batch, wanted, rare, answers)
        return np.moveaxis(answers, 0, 2)

    def _explain(self, inexact: Array) -> None:
        """Note why these cells are not exact, or refuse them."""
        by_reason: dict[str, list[Any]] = {}
        for at in np.flatnonzero(inexact.any(axis=0)).tolist():
            axis = self.neighbourhoods.axes[at]
            by_reason.setdefault(self._why_inexact(at), []).append(axis.name)
        for reason, names in by_reason.items():
            if self.engine == "exact":
                remedy = (
                    "Use engine='auto' for a bounded or sampled one, or leave those features out."
                )
                doubts = self.study.doubts(a for a in self.neighbourhoods.axes if a.name in names)
                raise NotExactError(
                    f"No exact answer for {listing(names)}: {reason}. {' '.join(doubts) or remedy}"
                )
            self.notes.append(f"Not exact for {listing(names)}: {reason}.")

    def _why_inexact(self, at: int) -> str:
        if at in self._doubted:
            return "the rows suggest that it can't move as the schema lets it"
        if self.unfinished is not None and self.unfinished[:, at].any():
            return f"it has no bound, and is followed for {horizon.SPANS} spans past the rows"
        if at in self.choice.reasons:
            return self.choice.reasons[at]
        if not self.neighbourhoods.axes[at].ordered:
            return "the changes are random"
        if self.neighbourhoods.axes[at].change:
            return "only some values of its range are tried. Those of a list are all tried"
        if self.choice.curve:
            return f"{self.choice.curve}, and for some rows its bounds stay too wide to be of use"
        return "a line through the model has a pole, or more pieces than the budget"

    def curves(self) -> Iterator[Curves]:
        """All the curves, without reducing them."""
        return self._curves(self.batch, self.neighbourhoods.askable)

    def _curves(self, batch: Batch, wanted: Array) -> Iterator[Curves]:
        """For showing. Each level has the model's own answer."""
        worker, spots = self._worker(batch, wanted), list[Spots]()
        worker = replace(worker, choice=replace(self.choice, levels={}))
        yield from worker.curves(batch, wanted, rare_rows(batch.table), spots)
        worker.attack(batch, spots)

    def curve(self, row: int, axis: int) -> Curves | None:
        """One cell's curve, or None for a missing value."""
        batch = self.batch.take(np.array([row]))
        wanted = batch.neighbourhoods.askable & (np.arange(len(self.neighbourhoods.axes)) == axis)
        found = self._checked(lambda: [each for each in self._curves(batch, wanted) if len(each)])
        return found[0] if found else None

    def settings(self) -> dict[str, Any]:
        return settings_of(self.engine, self.plan)


def plan_of(engine: EngineLike, points: int) -> Queries:
    if not isinstance(engine, Queries) and engine not in ("auto", "exact"):
        raise InputError(f"engine is {engine!r}. Give 'auto', 'exact' or Queries(n).")
    return engine if isinstance(engine, Queries) else Queries(points)


def settings_of(engine: EngineLike, plan: Queries) -> dict[str, Any]:
    bound = plan.lipschitz
    return {
        "engine": "queries" if isinstance(engine, Queries) else engine,
        "queries": plan.n + 2 * (plan.design == "uniform"),
        "design": plan.design,
        "lipschitz": {str(k): v for k, v in bound.items()} if isinstance(bound, dict) else bound,
    }
