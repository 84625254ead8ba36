"""Finding each row's plans with the best search that the model allows."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import InputError, NotExactError
from paribus.engines.queries import Queries
from paribus.engines.regions.plans.limits import Limits
from paribus.engines.regions.plans.replay import Goal, Replay, changes_in
from paribus.engines.regions.plans.sampling import sampled_plans, tries_everything
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike
from paribus.study.study import Study

_POINTS = 24


class Plans(NamedTuple):
    """One option for each row. `lower` is a cost that no plan is below, and NaN if none is known.
    Where it is `proved`, the plan is the cheapest, or there is none."""

    new: Array
    lower: Array
    proved: Array

    @classmethod
    def none(cls, count: int, width: int) -> "Plans":
        return cls(np.full((count, width), np.nan), np.full(count, np.nan), np.zeros(count, bool))

    @property
    def found(self) -> Array:
        return changes_in(self.new) > 0

    @property
    def error_bound(self) -> Array:
        """In the terms of `Guarantee.codes`."""
        return np.where(self.proved, 0.0, np.where(np.isnan(self.lower), np.nan, 1.0))

    def put(self, rows: Array, other: "Plans") -> None:
        for own, theirs in zip(self, other, strict=True):
            own[rows] = theirs


def ranked(limits: Limits, new: Array, error_bound: Array, count: int) -> list[Plans]:
    """The cheapest changes of one feature, from each feature's own."""
    rows = np.arange(len(new))
    order = np.argsort(np.where(np.isnan(new), np.inf, limits.costs(rows, new)), kind="stable")
    proved = (error_bound == 0).all(axis=1)
    chosen = (at[:, None] == np.arange(new.shape[1]) for at in order.T[:count])
    return [Plans(np.where(one, new, np.nan), rows * np.nan, proved) for one in chosen]


@dataclass
class Planner:
    study: Study
    goal: Goal
    engine: EngineLike
    time_limit: float
    notes: list[str] = field(default_factory=list)
    settings: dict[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.engine, Queries) and self.engine not in ("auto", "exact"):
            raise InputError(f"engine is {self.engine!r}. Give 'auto', 'exact' or Queries(n).")
        self.settings["engine"] = "queries" if isinstance(self.engine, Queries) else self.engine

    def points(self, width: int) -> int:
        """How many values of a feature a search by queries tries at first."""
        usual = WHOLE_RANGE_QUERIES if width == 1 else _POINTS
        return self.engine.n if isinstance(self.engine, Queries) else usual

    def options(self, limits: Limits, needing: Array, max_changes: int, count: int) -> list[Plans]:
        """The cheapest plan, then the cheapest that lacks one of its features, and so on."""
        study, (size, width) = self.study, limits.own.shape
        replay = Replay(limits, study.oracle, study.columns, self.goal, study.rounding)
        options: list[Plans] = []
        rows, earlier = np.flatnonzero(needing), np.zeros((size, 0, width), dtype=bool)
        while len(options) < count and (len(rows) or not options):
            plans = Plans.none(size, width)
            if not width:
                plans.lower[rows], plans.proved[rows] = np.inf, True
            elif len(rows):
                plans.put(rows, self._cheapest(replay.take(rows), max_changes, earlier[rows]))
            options.append(plans)
            earlier = np.concatenate([earlier, ~np.isnan(plans.new)[:, None]], axis=1)
            rows = np.flatnonzero(plans.found)
        return options

    def _cheapest(self, replay: Replay, max_changes: int, earlier: Array) -> Plans:
        plans = self._sampled(replay, max_changes, earlier, "the search is not built")
        rows = np.flatnonzero(plans.found)
        plans.new[rows] = replay.tidied(rows, replay.minimal(rows, plans.new[rows]))
        return plans

    def _sampled(self, replay: Replay, max_changes: int, earlier: Array, reason: str) -> Plans:
        proved = tries_everything(replay)
        if not proved.all():
            if self.engine == "exact":
                raise NotExactError(f"No exact plans: {reason}. Use engine='auto'.")
            self.notes.append(f"Plans were sought by asking the model, since {reason}.")
        new = sampled_plans(replay, max_changes, earlier, self.points(earlier.shape[2]))
        return Plans(new, np.full(len(new), np.nan), proved)
