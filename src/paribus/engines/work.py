"""Budgets that count work, and not seconds, so that an answer does not depend on the load."""

from dataclasses import dataclass

UNITS_PER_SECOND = 1e9
"""A unit of work is about a nanosecond of one core of an ordinary server. Each search states what
its own steps cost in that unit, beside the code that takes them."""


@dataclass
class Budget:
    """How much work a search may do, and how much it has done."""

    limit: float
    spent: float = 0.0

    @classmethod
    def of(cls, time_limit: float) -> "Budget":
        """The work that an idle core does in about this many seconds."""
        return cls(time_limit * UNITS_PER_SECOND)

    def spend(self, units: float) -> None:
        self.spent += units

    @property
    def left(self) -> float:
        return max(self.limit - self.spent, 0.0)

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.limit
