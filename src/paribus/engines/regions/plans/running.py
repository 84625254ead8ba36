"""Running the search on all cores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import joblib
import numpy as np

from paribus.core.arrays import blocks
from paribus.engines.first_run import wait_for_helper
from paribus.engines.regions.plans.arrays import Answers, Case, Layout, Settings, Work
from paribus.engines.regions.plans.search import advance
from paribus.engines.work import UNITS_PER_SECOND

Track = Callable[[Iterator[Answers], int], Iterator[Answers]]
_TURN = UNITS_PER_SECOND / 50
"""The work between two chances for Ctrl-C."""
_TASKS_PER_CORE, _MOST_TASK_ROWS = 16, 256
"""Rows differ much in their work, so each core gets many small tasks."""


@dataclass(frozen=True)
class Runner:
    """All that one task needs. It holds no rows, so it is cheap to send to another machine."""

    layout: Layout
    settings: Settings
    stopped: list[bool] = field(default_factory=list)

    def __call__(self, cases: Case) -> Answers:
        answers, work = Answers.blank(cases), Work.of(self.layout)
        while work.search["row"][0] < len(cases.starts) and not self.stopped:
            advance(self.layout, cases, work, self.settings, answers, _TURN)
        return answers

    def run(self, cases: Case, n_jobs: int | None, track: Track | None = None) -> Answers:
        wait_for_helper()
        jobs, count = joblib.effective_n_jobs(n_jobs or -1), len(cases.starts)
        size = count if jobs == 1 and not track else count // (_TASKS_PER_CORE * jobs)
        parts = blocks(count, min(size, _MOST_TASK_ROWS))
        tasks = (joblib.delayed(partial(self, cases.take(part)))() for part in parts)
        done = joblib.Parallel(min(jobs, len(parts)), prefer="threads", return_as="generator")(
            tasks
        )
        try:
            found = list(track(done, len(parts)) if track else done)
        except BaseException:  # After Ctrl-C, threads would go on to the end of their tasks.
            self.stopped.append(True)
            raise
        return Answers(*map(np.concatenate, zip(*found, strict=True)))
