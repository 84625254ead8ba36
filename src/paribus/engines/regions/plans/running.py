"""Running the search on all cores, against the clock."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import joblib
import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.engines.regions.plans.arrays import (
    ROW,
    TOP,
    Answers,
    Cases,
    Formulas,
    Slots,
    Sums,
    Work,
)
from paribus.engines.regions.plans.search import advance

Track = Callable[[Iterator[Answers], int], Iterator[Answers]]
_EFFORT = 200_000
"""The leaves between two looks at the clock, which take a few milliseconds."""
_TASK_ROWS = 256


@dataclass(frozen=True)
class Worker:
    """All that one task needs. It holds no rows, so it is cheap to send to another machine."""

    slots: Slots
    sums: Sums
    formulas: Formulas
    max_changes: int
    is_smooth: bool
    time_limit: float
    stopped: list[bool] = field(default_factory=list)

    def __call__(self, cases: Cases, dearest: Array) -> Answers:
        answers, work = Answers.blank(cases), Work.of(self.slots, self.sums, self.formulas)
        weights = self.slots.weight[self.slots.weight > 0]
        unit = float(weights.min()) if len(weights) else 1.0
        arrays = self.slots, self.sums, self.formulas, cases, answers, work, dearest
        timed, since = -1, 0.0
        while work.state[ROW] < len(dearest) and not self.stopped:
            advance(*arrays, unit, self.max_changes, self.is_smooth, _EFFORT)
            if work.state[ROW] != timed:
                timed, since = work.state[ROW], time.thread_time()
            elif time.thread_time() - since >= self.time_limit:
                work.state[ROW], work.state[TOP] = timed + 1, -1
        return answers

    def run(self, cases: Cases, dearest: Array, n_jobs: int | None, track: Track) -> Answers:
        jobs = joblib.effective_n_jobs(n_jobs or -1)
        parts = blocks(len(dearest), int(np.clip(len(dearest) // (8 * jobs), 1, _TASK_ROWS)))
        tasks = (joblib.delayed(partial(self, cases.take(p), dearest[p]))() for p in parts)
        pool = joblib.Parallel(min(jobs, len(parts)), prefer="threads", return_as="generator")
        try:
            done = list(track(pool(tasks), len(parts)))
        except BaseException:  # After Ctrl-C, threads would go on to the end of their tasks.
            self.stopped.append(True)
            raise
        return Answers(*map(np.concatenate, zip(*done, strict=True)))
