"""Questions about a model as hypothesis tests, which an attribution may or may not pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.core.errors import InputError, first_line, one_of, unknown

OfLines = Callable[[pd.DataFrame], Any]


def _relative(lines: pd.DataFrame) -> Array:
    values, offset = lines["attribution"].to_numpy(), lines["offset"].to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.where(offset == 0, 0 * values, values / offset))


READINGS: dict[str, OfLines] = {
    "signed": lambda lines: lines["attribution"],
    "relative": _relative,
    "magnitude": lambda lines: lines["attribution"].abs(),
}


@dataclass(frozen=True)
class Task:
    """A null and an alternative about the findings, and how an attribution is read as evidence.

    `null` and `alternative` take the table of findings, with a `tolerance` column added, and mark
    the lines on which they hold. Other lines are excluded. `reading` is "signed", "relative" or
    "magnitude", a list of those, or a function of that table with the columns `attribution` and
    `offset` (the value minus the baseline's mean). A reading above `cutoff` rejects the null;
    without one, the cut-off is cross-fitted.
    """

    name: str
    null: OfLines
    alternative: OfLines
    reading: str | Sequence[str] | OfLines = "signed"
    cutoff: float | None = None

    def __post_init__(self) -> None:
        self.readings()

    def readings(self) -> Mapping[str, OfLines]:
        if callable(self.reading):
            return {
                getattr(self.reading, "__name__", "own").replace("<lambda>", "own"): self.reading
            }
        names = [self.reading] if isinstance(self.reading, str) else list(self.reading)
        for name in names or [""]:
            one_of("reading", name, list(READINGS))
        return {name: READINGS[name] for name in names}

    def applied(self, function: OfLines, lines: pd.DataFrame, dtype: type) -> Array:
        """One of the task's functions, on a copy of the lines."""
        given = lines.copy()
        try:
            return np.broadcast_to(np.asarray(function(given), dtype=dtype), len(lines))
        except MemoryError:
            raise
        except Exception as error:
            raise InputError(
                f"The task {self.name!r} failed ({first_line(error)}). Its functions take the "
                "table of findings, and return one value per line."
            ) from error

    def truth(self, lines: pd.DataFrame) -> Array:
        """1 where the alternative holds, 0 where the null does, and -1 elsewhere."""
        tested = ~lines["verdict"].isin(["missing", "untested"]).to_numpy()
        null, other = (
            self.applied(test, lines, bool) & tested for test in (self.null, self.alternative)
        )
        if (null & other).any():
            raise InputError(
                f"The task {self.name!r} has lines in both hypotheses. Make them exclusive."
            )
        return np.select([other, null], [1, 0], -1)


_BUILT_IN = {
    "recourse": Task(
        "recourse",
        null=lambda lines: lines["trend"] < -lines["tolerance"],
        alternative=lambda lines: lines["trend"] > lines["tolerance"],
        reading=("signed", "relative"),
        cutoff=0.0,
    ),
    "spurious": Task(
        "spurious",
        null=lambda lines: lines["highest"] - lines["lowest"] <= lines["tolerance"],
        alternative=lambda lines: lines["highest"] - lines["lowest"] > lines["tolerance"],
        reading="magnitude",
    ),
}
Tasks = Sequence[Task | str] | Task | str | None


def as_tasks(tasks: Tasks) -> list[Task]:
    chosen = []
    for task in (
        list(_BUILT_IN) if tasks is None else [tasks] if isinstance(tasks, Task | str) else tasks
    ):
        if not isinstance(task, Task) and task not in _BUILT_IN:
            raise unknown("task", task, list(_BUILT_IN))
        chosen.append(task if isinstance(task, Task) else _BUILT_IN[task])
    if not chosen or len({task.name for task in chosen}) < len(chosen):
        raise InputError("tasks is empty or names a task twice. Give each task once.")
    return chosen
