"""What a plan may do and what it costs, written apart from Paribus for the peers and the checks.

OCEAN's environment imports this too, so it needs nothing but NumPy.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Column(NamedTuple):
    """One input of the model. A category is a `group` of indicators, each half of a change."""

    name: str
    low: float
    high: float
    span: float
    whole: bool
    frozen: bool
    direction: str | None
    group: str | None

    @property
    def share(self) -> float:
        return 0.5 if self.group else 1.0

    def reach(self, value: float) -> tuple[float, float]:
        return (
            value if self.frozen or self.direction == "up" else self.low,
            value if self.frozen or self.direction == "down" else self.high,
        )

    def cost(self, value: float, new: Any) -> Any:
        return self.share * np.abs(new - value) / self.span

    def nearest(self, value: float, cuts: Any) -> Any:
        """The allowed value nearest to `value` in each cell, or NaN. A cell includes its top."""
        if self.whole:
            below, above = np.floor(cuts), np.floor(cuts) + 1
        else:
            single = np.asarray(cuts, np.float32)
            below = np.where(single > cuts, np.nextafter(single, np.float32(-np.inf)), single)
            above = np.nextafter(below, np.float32(np.inf))
        low, high = self.reach(value)
        first = np.maximum(np.append(-np.inf, above), low)
        last = np.minimum(np.append(below, np.inf), high)
        return np.where(first <= last, np.clip(value, first, last), np.nan)


class Answer(NamedTuple):
    """A peer's changed row, if it has one. `proved` says that it finished within its time."""

    new: list[float] | None
    proved: bool
    seconds: float


def cost_within_limits(columns: Sequence[Column], row: Any, new: Any, changes: int) -> float:
    """The cost of moving from `row` to `new`, or NaN if that breaks a limit."""
    cost, moved, levels = 0.0, 0.0, {}
    for column, value, to in zip(columns, row, new, strict=True):
        low, high = column.reach(value)
        if not low <= to <= high or (column.whole and to != round(to)):
            return np.nan
        cost += column.cost(value, to)
        moved += column.share * (to != value)
        if column.group:
            levels[column.group] = levels.get(column.group, 0) + to
    return cost if moved <= changes and set(levels.values()) <= {1} else np.nan
