"""Questions about a model as hypothesis tests, which an attribution may or may not pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from paribus.core.arrays import Array
from paribus.core.errors import InputError, first_line, one_of, unknown
from paribus.core.pickling import public

FrameFunction = Callable[[pd.DataFrame], ArrayLike]
Reading = Literal["signed", "relative", "magnitude"]


def _relative(lines: pd.DataFrame) -> Array:
    values, offset = lines["attribution"].to_numpy(), lines["offset"].to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.where(offset == 0, 0 * values, values / offset))


READINGS: dict[str, FrameFunction] = {
    "signed": lambda lines: lines["attribution"],
    "relative": _relative,
    "magnitude": lambda lines: lines["attribution"].abs(),
}


@public
@dataclass(frozen=True)
class Task:
    """For `audit`: a null and an alternative, and how an attribution is read as evidence.

    Parameters
    ----------
    name : str
        Its name in the audit's `task` column.
    null : callable
        Takes the table of findings, with a `tolerance` column added, and marks the lines on which
        the null holds.
    alternative : callable
        Likewise for the alternative. Lines in neither hypothesis are excluded.
    reading : "signed", "relative", "magnitude", a list of them or callable, default="signed"
        The attribution as it is, divided by `offset` (the value minus the baseline's mean), or
        without its sign. A function takes that table, with the columns `attribution` and `offset`.
    cutoff : float, default=None
        A reading above it rejects the null. By default it is cross-fitted.

    Examples
    --------
    >>> import numpy as np
    >>> import paribus
    >>> task = paribus.Task("rises", lambda f: f["trend"] < 0, lambda f: f["trend"] > 0, cutoff=0)
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> result = paribus.audit(lambda X: X @ [2, -1], X, methods="gradient", tasks=task)
    >>> result.to_frame()[["task", "method", "auc"]].head(1)
        task    method  auc
    0  rises  gradient  1.0
    """

    name: str
    null: FrameFunction
    alternative: FrameFunction
    reading: Reading | Sequence[Reading] | FrameFunction = "signed"
    cutoff: float | None = None

    def __post_init__(self) -> None:
        self.readings()

    def readings(self) -> Mapping[str, FrameFunction]:
        """Each way in which the task reads an attribution.

        Returns
        -------
        dict
            From the name in the audit's `reading` column to a function of the table of findings.

        Examples
        --------
        >>> import paribus
        >>> task = paribus.Task("rises", lambda f: f["trend"] < 0, lambda f: f["trend"] > 0)
        >>> list(task.readings())
        ['signed']
        """
        if callable(self.reading):
            return {
                getattr(self.reading, "__name__", "own").replace("<lambda>", "own"): self.reading
            }
        names: list[str] = [self.reading] if isinstance(self.reading, str) else list(self.reading)
        for name in names or [""]:
            one_of("reading", name, list(READINGS))
        return {name: READINGS[name] for name in names}

    def applied(self, function: FrameFunction, lines: pd.DataFrame, dtype: type) -> Array:
        """Run one of the task's functions on a copy of the findings.

        Parameters
        ----------
        function : callable
            The null, the alternative or a reading.
        lines : DataFrame
            The table of findings.
        dtype : type
            The type of the result.

        Returns
        -------
        ndarray of shape (n_lines,)
            One value per line.

        Raises
        ------
        InputError
            If the function fails, or returns another shape.

        Examples
        --------
        >>> import pandas as pd
        >>> import paribus
        >>> task = paribus.Task("rises", lambda f: f["trend"] < 0, lambda f: f["trend"] > 0)
        >>> task.applied(task.null, pd.DataFrame({"trend": [-1, 1]}), bool).tolist()
        [True, False]
        """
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
        """Which hypothesis holds on each line of the findings.

        Parameters
        ----------
        lines : DataFrame
            The table of findings.

        Returns
        -------
        ndarray of shape (n_lines,)
            1 where the alternative holds, 0 where the null does, and -1 elsewhere.

        Raises
        ------
        InputError
            If both hold on some line.

        Examples
        --------
        >>> import pandas as pd
        >>> import paribus
        >>> task = paribus.Task("rises", lambda f: f["trend"] < 0, lambda f: f["trend"] > 0)
        >>> task.truth(pd.DataFrame({"trend": [1, -1, 0], "verdict": "mixed"})).tolist()
        [1, 0, -1]
        """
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
TaskLike = Task | Literal["recourse", "spurious"]
Tasks = Sequence[TaskLike] | TaskLike | None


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
