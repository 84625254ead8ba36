"""Finding each row's plans with the best search that the models allow, behind the gate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from paribus.core import draws
from paribus.core.arrays import Array, Name
from paribus.core.errors import NotExactError, RefutedError, warn
from paribus.core.guarantee import DECIDED_BY_BOUNDS
from paribus.engines.lines.queries import Queries
from paribus.engines.regions.networks.plans import NetworkPlanner
from paribus.engines.regions.networks.reading import Networks
from paribus.engines.regions.plans import tidying
from paribus.engines.regions.plans.limits import Limits, changes_in
from paribus.engines.regions.plans.proving import Plans, Prover
from paribus.engines.regions.plans.replay import Goal, Judge, Replay
from paribus.engines.regions.plans.sampling import sampled_plans, tries_everything
from paribus.engines.regions.readout import readout_of
from paribus.engines.regions.relaxation import Score
from paribus.engines.regions.selfcheck import checked_rounding
from paribus.engines.regions.space import Space, has_network
from paribus.ir.parsed import ParsedModel, Unread
from paribus.ir.steadiness import last_places
from paribus.report.progress import track
from paribus.study.challenging import Challenger, Tries
from paribus.study.nearest import Search, Target
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike, plan_of
from paribus.study.study import Study

T = TypeVar("T")
_POINTS = 24
"""The values of each of several features that a search by queries tries at first."""
SAME_COST = 1e-6
"""A plan this close to a lower bound is the cheapest. Saving digits may cost as much."""
_CHECKED_ROWS = 32
"""The rows at which a reading is compared with its model, and plans with the line engines."""
_NETWORK_PIECES = 16
"""A network's scalers are measured at the ends of cells, so some must lie among the rows."""
_STOPPED = (
    "Some searches ended without a proof, at the time limit or where the model is only bounded. "
    "Their plans are the best that were seen. The saved result has the least that each could "
    "cost, in the column lower_bound."
)


class Wish(NamedTuple):
    """What is wanted of one model's output. With one cut-off, that is also a `target`."""

    study: Study
    goal: Goal
    target: Target | None

    @property
    def judge(self) -> Judge:
        """A cut-off may be larger than any row's output, and is rounded more coarsely then."""
        size = max(abs(end) for end in (self.goal.low, self.goal.high) if np.isfinite(end))
        rounding = max(self.study.rounding, last_places(self.study.epsilon) * size)
        return Judge(self.study.oracle, self.goal, rounding)


class Singles(NamedTuple):
    """For each row and axis alone: the new position, how far that holds, and the error bound."""

    new: Array
    until: Array
    error_bound: Array


@dataclass
class Planner:
    """A plan must meet all the `wishes`, whose studies share one table. How far each change holds
    is proved only `with_ranges`, unless a curve shows it."""

    wishes: Sequence[Wish]
    engine: EngineLike
    time_limit: float
    with_ranges: bool = False
    notes: list[str] = field(default_factory=list)
    settings: dict[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        plan_of(self.engine, _POINTS)
        self.study = self.wishes[0].study
        self.settings["engine"] = "queries" if isinstance(self.engine, Queries) else self.engine
        self._judges = [each.judge for each in self.wishes]
        self._is_refuted = False
        self.farther: dict[Name, Array] = {}  # As in the `Search` for the last `singles`.
        # Along a slope, a plan that holds in any batch costs a little more than the very edge.
        self._same_cost = max(SAME_COST, *(1e3 * each.study.epsilon for each in self.wishes))

    def options(self, limits: Limits, needing: Array, max_changes: int, count: int) -> list[Plans]:
        """The cheapest plan, then the cheapest that lacks one of its features, and so on."""
        return self._checked(partial(self._options, limits, needing, max_changes, count))

    def singles(self, limits: Limits, needing: Array) -> Singles:
        """The nearest change of each feature alone."""
        return self._checked(partial(self._singles, limits, needing))

    def ranked_singles(self, limits: Limits, needing: Array, count: int) -> list[Plans]:
        """The cheapest changes of one feature. By percentiles the nearer way may be the dearer, so
        each is searched."""
        ways = [limits.one_way(way) for way in ("up", "down")]
        both = self._checked(lambda: [self._singles(each, needing) for each in ways])
        new, until, error_bound = np.swapaxes(both, 0, 1)
        rows, places = np.arange(len(needing)), np.arange(len(limits.axes))
        costs = np.where(np.isnan(new), np.inf, [limits.costs(rows, each) for each in new])
        new, until, cost = (np.where(costs[0] <= costs[1], *each) for each in (new, until, costs))
        proved = np.asarray((error_bound <= DECIDED_BY_BOUNDS).all(axis=(0, 2)))
        chosen = (at[:, None] == places for at in np.argsort(cost, kind="stable").T[:count])
        return [
            Plans(np.where(one, new, np.nan), np.where(one, until, np.nan), rows * np.nan, proved)
            for one in chosen
        ]

    def _checked(self, work: Callable[[], T]) -> T:
        """If a reading fails, or a model refutes what rests on it, start again with queries."""
        try:
            return work()
        except NotExactError as error:
            if self.engine != "exact":
                self._is_refuted = isinstance(error, RefutedError)
                self.study.refuted_by(error)
                self.notes[:] = [warn(f"Falling back to queries, since {error}.")]
            if not isinstance(vars(self).get("_prover"), Unread):
                self._prover = Unread(str(error))
            if isinstance(error, RefutedError):
                self._networks = None
            return work()

    @cached_property
    def _prover(self) -> Prover | Unread:
        if isinstance(self.engine, Queries):
            return Unread("queries were asked for")
        models: list[ParsedModel] = []
        for study, _, _ in self.wishes:
            if isinstance(study.parsed, Unread) or study.refutation:
                return (
                    study.parsed if isinstance(study.parsed, Unread) else Unread(study.refutation)
                )
            models.append(study.parsed)
        try:
            prover = Prover.of(
                models, self._judges, self.study.table, self.time_limit, self.study.n_jobs
            )
        except NotExactError as error:
            return Unread(str(error))
        for model, (study, _, _) in zip(prover.space.models, self.wishes, strict=True):
            positions, answers = self._known(prover.space, study)
            output = replace(study.output, lead=False)
            score, size = Score(model, readout_of(model, output)), float(np.abs(answers).max())
            checked_rounding(prover.space, score, positions, answers, study.epsilon, size)
        return prover

    @cached_property
    def _networks(self) -> NetworkPlanner | None:
        """For a first model with a network in it, if that can be bounded over regions."""
        study, parsed = self.study, self.study.parsed
        if self.engine != "auto" or isinstance(parsed, Unread) or study.refutation:
            return None
        if not has_network(parsed):
            return None
        try:
            space = Space.of([parsed], study.table, pieces=_NETWORK_PIECES, networks=True)
            reading = Networks.of(space, [replace(study.output, lead=False)], [study.epsilon])
            planner = NetworkPlanner.of(reading, self._judges[0], self.time_limit)
        except NotExactError as error:
            self._prover = Unread(str(error))
            return None
        positions, answers = self._known(space, study)
        reading.checked_rounding(0, positions, answers, study.epsilon, np.abs(answers).max())
        return planner

    def _known(self, space: Space, study: Study) -> tuple[Array, Array]:
        """The positions of some rows, and one model's own answers there."""
        rows = draws.sample(len(self.study.table), _CHECKED_ROWS, self.study.seed)
        output = replace(study.output, lead=False)
        answers = output.pick(study.scores[rows].astype(np.float64), study.columns[rows])
        return space.positions_of(self.study.table.take(rows)), answers

    def _bounds_networks(self, limits: Limits) -> bool:
        """A margin is only tried under a network, so such plans stay sampled."""
        is_plain = not limits.margin and not any(axis.path for axis in limits.axes)
        return is_plain and isinstance(self._prover, Unread) and self._networks is not None

    def _challenger(self, replay: Replay) -> Challenger:
        def surely_works(rows: Array, plans: Array) -> Array:
            works, limits = self._works(replay, rows, plans), replay.limits
            if limits.margin and isinstance(self._prover, Unread):
                works &= replay.is_few(plans, limits.further(rows, plans, limits.margin))
            return works

        reference = self.study.reference
        accepted = np.flatnonzero(self.wishes[0].goal.met(self.study.reference_outputs))
        positions = [reference.position_on(axis)[accepted] for axis in replay.limits.axes]
        return Challenger(replay, surely_works, np.array(positions).T, self._same_cost)

    def _works(self, replay: Replay, rows: Array, plans: Array) -> Array:
        if replay.limits.margin and len(rows) and isinstance(self._prover, Prover):
            return self._prover.trial(replay, rows, plans).works
        return replay.works(rows, plans)

    def _options(self, limits: Limits, needing: Array, max_changes: int, count: int) -> list[Plans]:
        size, width = limits.own.shape
        trusted = [at for at, axis in enumerate(limits.axes) if not self.study.doubts([axis])]
        options: list[Plans] = []
        rows, earlier = np.flatnonzero(needing), np.zeros((size, 0, len(trusted)), dtype=bool)
        while len(options) < count and (len(rows) or not options):
            plans = Plans.none(size, width)
            plans.lower[rows], plans.proved[rows] = np.inf, True
            if trusted and len(rows):
                replay = Replay(limits.only(trusted).take(rows), self._judges)
                found = self._cheapest(replay, rows, min(max_changes, len(trusted)), earlier[rows])
                plans.new[rows[:, None], trusted] = found.new
                plans.lower[rows], plans.proved[rows] = found.lower, found.proved
            if self.with_ranges:
                plans.until[:] = self._ranges(limits, plans.new)
            earlier = np.concatenate([earlier, ~np.isnan(plans.new[:, None, trusted])], axis=1)
            options.append(self._within_what_is_known(limits, plans))
            rows = np.flatnonzero(plans.found)
        return options

    def _within_what_is_known(self, limits: Limits, plans: Plans) -> Plans:
        """A cheaper plan may move a feature that is in doubt, or go beyond a range that is only a
        guess. So no claim goes further than the cost of getting there."""
        rows, edge = np.arange(len(plans.new)), np.full(len(plans.new), np.inf)
        for at, axis in enumerate(limits.axes):
            edge = np.minimum(edge, 0.0 if self.study.doubts([axis]) else limits.cost_of_guess(at))
        cost = np.where(plans.found, limits.costs(rows, plans.new).sum(axis=1), np.inf)
        is_beyond = (edge < cost - self._same_cost) & (plans.proved | (plans.lower > edge))
        if is_beyond.any():
            self.notes += self.study.guesses(limits.axes)
        lower = np.where(is_beyond, edge, plans.lower)
        return plans._replace(lower=lower, proved=plans.proved & ~is_beyond)

    def _cheapest(self, replay: Replay, rows: Array, max_changes: int, earlier: Array) -> Plans:
        """For those `rows` of the study that the replay holds."""
        limits, plans, works = (
            replay.limits,
            Plans.none(*replay.limits.own.shape),
            partial(self._works, replay),
        )
        if isinstance(self._prover, Prover):
            shown = partial(track, what="Searching for plans", shown=True)
            progress = shown if self.study.progress else None
            plans, closest = self._prover.plans(replay, max_changes, earlier, progress)
            self._settle(limits, plans)
            rivals = [(np.arange(len(rows)), closest), *self._along_lines(limits, rows, plans.new)]
            self._challenger(replay).cheapest(plans, rivals, max_changes, earlier)
        if len(rest := np.flatnonzero(~plans.proved)):
            self._complete(replay, plans, rest, max_changes, earlier[rest])
        if not plans.proved.all() and self._bounds_networks(limits) and self._networks:
            self._networks.improve(replay, plans, max_changes, earlier)
            self._settle(limits, plans)
            rivals = list(self._along_lines(limits, rows, plans.new))
            self._challenger(replay).cheapest(plans, rivals, max_changes, earlier)
            if not plans.proved.all():
                self.notes.append(_STOPPED)
        found = np.flatnonzero(plans.found)
        fewest = tidying.minimal(limits, works, found, plans.new[found])
        plans.new[found] = tidying.shortened(limits, works, found, fewest)
        return plans

    def _settle(self, limits: Limits, plans: Plans) -> None:
        """A plan that costs what no plan is below is the cheapest."""
        cost = limits.costs(np.arange(len(plans.new)), plans.new).sum(axis=1)
        is_sloped = (
            any(model.terms for model in self._prover.space.models)
            if isinstance(self._prover, Prover)
            else False
        )
        plans.proved[
            plans.found & (cost < plans.lower + (self._same_cost if is_sloped else SAME_COST))
        ] = True

    def _along_lines(self, limits: Limits, rows: Array, plans: Array) -> Iterator[Tries]:
        """For a few rows, each change of one feature that the line engines find. One that costs
        more than the plan is cut short, since a slope meets the goal before its next knot."""
        study, _, target = self.wishes[0]
        some = draws.sample(len(rows), _CHECKED_ROWS, study.seed)
        if (
            target is None
            or len(limits.axes) == 1
            or not all(a.feature.span for a in limits.axes if a.ordered)
        ):
            return
        costs = limits.costs(some, plans[some]).sum(axis=1) - 2 * self._same_cost
        costs[changes_in(plans[some]) == 0] = np.inf
        is_chosen = np.isin(np.arange(len(study.table)), rows[some])
        for found in Search(study, target, "auto").first_met(limits.axes, is_chosen):
            for at, ruler in enumerate(limits.rulers):
                x, tried = found[rows[some], at], np.full(plans[some].shape, np.nan)
                if ruler.axis.ordered:
                    x = np.clip(x, *ruler.within(limits.own[some, at], costs))
                tried[:, at] = limits.nearest(at, some, x)
                yield some, tried

    def _complete(
        self, whole: Replay, plans: Plans, rows: Array, max_changes: int, earlier: Array
    ) -> None:
        """Queries may do better than a search that has stopped, and need no reading."""
        replay, every = whole.take(rows), np.arange(len(rows))
        is_whole = tries_everything(replay)
        is_sought = not is_whole.all() and not self._bounds_networks(replay.limits)
        if isinstance(self._prover, Unread) and is_sought:
            if self.engine == "exact":
                raise NotExactError(f"No exact plans: {self._prover.reason}. Use engine='auto'.")
            self.notes.append(
                f"Plans were sought by asking the model, since {self._prover.reason}."
            )
        usual = WHOLE_RANGE_QUERIES if len(replay.limits.axes) == 1 else _POINTS
        guesses = np.stack(self._challenger(replay).far(every, max_changes), axis=1)
        sampled = sampled_plans(
            replay, max_changes, earlier, plan_of(self.engine, usual).n, guesses
        )
        if replay.limits.margin:
            found = np.flatnonzero((changes_in(sampled) > 0) & ~is_whole)
            sampled[found[~self._works(replay, found, sampled[found])]] = np.nan
        both = np.stack([plans.new[rows], sampled])
        totals = [replay.limits.costs(every, each).sum(axis=1) for each in both]
        cheaper = np.where(changes_in(both) > 0, totals, np.inf).argmin(axis=0)
        plans.new[rows], plans.proved[rows] = both[cheaper, every], is_whole
        self._settle(whole.limits, plans)
        if isinstance(self._prover, Prover) and not plans.proved.all():
            self.notes.append(_STOPPED)

    def _ranges(self, limits: Limits, plans: Array) -> Array:
        until, rows = np.full(plans.shape, np.nan), np.flatnonzero(changes_in(plans))
        if len(rows):
            replay, every = Replay(limits.take(rows), self._judges), np.arange(len(rows))
            ends = replay.limits.further(every, plans[rows], limits.margin)
            if isinstance(self._prover, Prover):
                ends = self._prover.ranges(replay, every, plans[rows])
                self._challenger(replay).ranges(every, plans[rows], ends)
            until[rows] = tidying.named_ends(replay.limits, every, plans[rows], ends)
        return until

    def _singles(self, limits: Limits, needing: Array) -> Singles:
        """The feature's curve gives them, unless more than bounds and a direction limit it."""
        shape = limits.own.shape
        found = Singles(np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape))
        free = [at for at, axis in enumerate(limits.axes) if not axis.feature.frozen]
        curved, target = [at for at in free if self._is_curve(limits, at)], self.wishes[0].target
        if target and curved:
            engine = Queries(WHOLE_RANGE_QUERIES) if self._is_refuted else self.engine
            search = Search(self.study, target, engine, limits.margin)
            nearest = search.nearest([limits.axes[at] for at in curved], needing)
            for whole, part in zip(found, nearest, strict=True):
                whole[:, curved] = part
            self.notes += search.notes
            self.farther = search.farther
            self.settings |= search.settings
        for at in free:
            line, (new, until, error_bound) = limits.only([at]), (each[:, at] for each in found)
            if at in curved:
                is_proved = needing & (error_bound <= DECIDED_BY_BOUNDS)
                plans = self._challenged(line, new, until, is_proved)
                error_bound[is_proved & ~plans.proved] = np.nan
            else:
                (plans,) = self._options(line, needing, 1, 1)
                error_bound[needing] = plans.error_bound[needing]
            new[:], until[:] = plans.new[:, 0], plans.until[:, 0]
        return found

    def _challenged(self, line: Limits, new: Array, until: Array, is_proved: Array) -> Plans:
        """What a curve has shown, as plans that went through the gate."""
        (axis,), plans = line.axes, Plans.none(len(new), 1)
        plans.new[:, 0], plans.until[:, 0] = axis.lattice.stored(new), axis.lattice.stored(until)
        plans.proved[:] = is_proved
        if axis.lattice.holes:  # A curve goes on past a code, and a range stops at it.
            ends = np.sort(
                [plans.new, line.further(np.arange(len(new)), plans.new, np.inf)], axis=0
            )
            is_at_code = (np.abs(ends) < axis.lattice.largest).all(axis=0)
            plans.until[is_at_code] = np.clip(plans.until, *ends)[is_at_code]
        if axis.ordered or not axis.path:
            challenger = self._challenger(Replay(line, self._judges))
            challenger.cheapest(plans, [], 1, np.zeros((len(new), 0, 1), bool))
        return self._within_what_is_known(line, plans)

    def _is_curve(self, limits: Limits, at: int) -> bool:
        axis = limits.axes[at]
        feature = axis.feature
        is_limited = (feature.step, feature.max_change, feature.moves) != (None, None, None)
        if is_limited or feature.fill or len(self.wishes) > 1 or not self.wishes[0].target:
            return False
        # A curve keeps to the schema's requirements, but knows nothing of the constraints.
        domain, known = limits.domain, 0 if limits.margin else len(limits.table.domain.requirements)
        tied = replace(domain, requirements=domain.requirements[known:]).tied
        return axis.column not in tied and not self.study.doubts([axis])
