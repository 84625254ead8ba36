"""Finding each row's plans with the best search that the model allows."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import InputError, NotExactError, warn
from paribus.core.guarantee import DECIDED_BY_BOUNDS
from paribus.engines.lines.queries import Queries
from paribus.engines.regions.plans.limits import Limits
from paribus.engines.regions.plans.proving import Plans, Prover
from paribus.engines.regions.plans.replay import Goal, Replay, changes_in
from paribus.engines.regions.plans.sampling import sampled_plans, tries_everything
from paribus.ir.parsed import Unread
from paribus.report.progress import track
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike
from paribus.study.study import Study

_POINTS = 24
_SAME_COST = 1e-6
_STOPPED = (
    "Some searches ended without a proof, at the time limit or where the model is only bounded. "
    "Their plans are the best that were seen, and none costs less than its lower_bound."
)


def ranked(limits: Limits, new: Array, error_bound: Array, count: int) -> list[Plans]:
    """The cheapest changes of one feature, from each feature's own."""
    rows = np.arange(len(new))
    order = np.argsort(np.where(np.isnan(new), np.inf, limits.costs(rows, new)), kind="stable")
    proved = np.asarray((error_bound <= DECIDED_BY_BOUNDS).all(axis=1))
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
                plans.put(rows, self._cheapest(replay, rows, max_changes, earlier[rows]))
            options.append(plans)
            earlier = np.concatenate([earlier, ~np.isnan(plans.new)[:, None]], axis=1)
            rows = np.flatnonzero(plans.found)
        return options

    @cached_property
    def _prover(self) -> Prover | str:
        """Or the reason why there is none."""
        study = self.study
        if isinstance(self.engine, Queries):
            return "queries were asked for"
        if isinstance(study.parsed, Unread):
            return study.parsed.reason
        if study.refutation:
            return study.refutation
        try:
            return Prover.of(study.parsed, study.table, study.output, self.goal, study.rounding)
        except NotExactError as error:
            return str(error)

    def _cheapest(self, whole: Replay, rows: Array, max_changes: int, earlier: Array) -> Plans:
        replay = whole.take(rows)
        plans = self._proved(replay, self.study.predictions[rows], max_changes, earlier)
        if len(rest := np.flatnonzero(~plans.proved)):
            plans.put(rest, self._completed(replay, plans, rest, max_changes, earlier[rest]))
        found = np.flatnonzero(plans.found)
        plans.new[found] = replay.tidied(found, replay.minimal(found, plans.new[found]))
        return plans

    def _proved(self, replay: Replay, outputs: Array, max_changes: int, earlier: Array) -> Plans:
        study = self.study
        try:
            if isinstance(self._prover, Prover):
                return self._prover.plans(
                    *(replay, outputs, max_changes, earlier, self.time_limit, study.n_jobs),
                    lambda done, count: track(done, count, "Searching for plans", study.progress),
                )
        except NotExactError as error:
            self._prover = str(error)
            if self.engine != "exact":
                self.notes.append(warn(f"Falling back to queries, since {error}."))
        return Plans.none(*replay.limits.own.shape)

    def _completed(
        self, whole: Replay, so_far: Plans, rows: Array, max_changes: int, earlier: Array
    ) -> Plans:
        """Queries may do better than a search that has stopped, and need no reading."""
        replay, lower, every = whole.take(rows), so_far.lower[rows], np.arange(len(rows))
        proved = tries_everything(replay)
        if isinstance(self._prover, str) and not proved.all():
            if self.engine == "exact":
                raise NotExactError(f"No exact plans: {self._prover}. Use engine='auto'.")
            self.notes.append(f"Plans were sought by asking the model, since {self._prover}.")
        sampled = sampled_plans(replay, max_changes, earlier, self.points(earlier.shape[2]))
        both = np.stack([so_far.new[rows], sampled])
        totals = [replay.limits.costs(every, each).sum(axis=1) for each in both]
        costs = np.where(changes_in(both) > 0, totals, np.inf)
        proved = proved | (costs.min(axis=0) < lower + _SAME_COST)
        if isinstance(self._prover, Prover) and not proved.all():
            self.notes.append(_STOPPED)
        return Plans(both[costs.argmin(axis=0), every], lower, proved)
