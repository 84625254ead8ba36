"""The greatest value of an objective over a region of inputs, and an upper bound on it.

The models are read into bounders, which branch and bound searches. What it finds is confirmed by
the models themselves, and what it rules out goes through the gate. Where they can't be read, or
contradict the reading, they are only asked, which can find a high value and never rule one out.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError, RefutedError, listing, warn
from paribus.core.isolation import muted
from paribus.data.domain import Axis
from paribus.engines.lines.queries import Queries
from paribus.engines.regions.forests import Forests
from paribus.engines.regions.networks.reading import Networks
from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.region import Region, differs
from paribus.engines.regions.sampling import Sample, Sampler
from paribus.engines.regions.search import Progress, Reading, steps
from paribus.engines.regions.space import Space
from paribus.engines.regions.witness import simplified
from paribus.engines.work import Budget
from paribus.ir.decisions import DECISION
from paribus.ir.parsed import ParsedModel, Unread
from paribus.report.progress import track
from paribus.study import gate
from paribus.study.solver import EngineLike
from paribus.study.study import Study
from paribus.study.witness import shown

GAP_SHARE = 0.01
"""A worst case is shown in two or three digits."""
_PIECES = 128
"""An amount that feeds a linear model or a formula is cut into about so many cells."""
_CHECKED = 128
"""The self-check asks about so many corners of cells, and as many points on lines through rows."""
_BROOD, _MOST_ROUNDS = 512, 40
"""A search by queries has so many points in a round, and so many rounds: later ones add little."""
_POLISHING_SECONDS = 1.0
"""Within a cell, a linear part or a formula may have a better point. Queries look for that."""
_ROUND_WORK, _QUERY_WORK, _PLACE_WORK = 5e6, 1e4, 500
"""A round of queries costs so much once, for each input, and for each place of each input."""
_WITNESS_PLACES = 500_000
"""One call for a witness asks about no more places than this, however wide the table is."""


@dataclass(frozen=True)
class Claim:
    """That an `objective` stays within its tolerance all over a region, which `words` name.

    The `region` is made from a space that also has these `cuts`. If it `includes_rounding`, the
    claim must hold after the models' own rounding, and else beyond it. Where the bound can't meet
    the worst case, a decided search ends once it is within `gap_share` of it. Near the rows,
    an objective `is_range` if it is between the highest and the lowest output in each row's box.
    """

    words: str
    objective: Objective
    region: Callable[[Space], Region] = Region
    cuts: Mapping[int, Array] = field(default_factory=dict)
    includes_rounding: bool = False
    gap_share: float = 0.0
    is_range: bool = False
    space: Callable[[Space], Space] | None = None
    """Makes the space that is searched from that of the models."""


class Example(NamedTuple):
    """A point whose other columns are those of the table's `row`, with the models' own `outputs`.
    Each input was asked alone, as a user will ask it."""

    point: Array
    row: int
    outputs: Array
    value: float


class Changed(NamedTuple):
    """One feature of a row and of an example, as they are shown."""

    axis: Axis
    in_row: object
    in_witness: object


@dataclass(frozen=True)
class Extremum:
    """The `worst` example that was found, and a `bound` on the objective by what was read.

    The models' `rounding` may take them that far beyond it. The bound is -inf for an empty region.
    It is NaN if the models were only asked, and then `unread` says why. A search is `finished` if
    more work would not help.
    """

    worst: Example | None
    bound: float
    rounding: float = 0.0
    finished: bool = True
    unread: str = ""

    @property
    def value(self) -> float:
        return self.worst.value if self.worst else -math.inf


Known = Callable[[], tuple[int, TableLike] | None]
"""Finds a bad case by other means: a row of the table, and an input for each side, made from it."""


def parsed_models(studies: Sequence[Study], engine: EngineLike) -> list[ParsedModel]:
    """Raises `NotExactError` if any can't be, or is not to be, relied on."""
    if isinstance(engine, Queries):
        raise NotExactError("queries were asked for")
    models = []
    for study, role in zip(studies, ("old", "new"), strict=False):
        if isinstance(study.parsed, Unread):
            which = f"the {role} model is not read: " if studies[1:] else ""
            raise NotExactError(which + study.parsed.reason)
        if study.refutation:
            raise RefutedError(study.refutation)
        models.append(study.parsed)
    return models


def fallen_back(
    studies: Sequence[Study], engine: EngineLike, error: NotExactError, inputs: str = "all inputs"
) -> str:
    """Give up a reading for queries, unless the engine forbids that. Returns the reason."""
    if engine == "exact":
        raise NotExactError(f"No proof for {inputs}: {error}. Use engine='auto'.") from error
    if isinstance(error, RefutedError):
        warn(f"Falling back to queries, since {error}.")
    if len(studies) == 1:  # Of two, it is not known which was misread.
        studies[0].refuted_by(error)
    return str(error)


class RegionSolver:
    """For one claim about a model, or about an old and a new one whose `studies` share a table."""

    def __init__(
        self, studies: Sequence[Study], claim: Claim, engine: EngineLike, time_limit: float
    ) -> None:
        self.studies, self.study, self.claim = studies, studies[0], claim
        self.engine, self.budget = engine, Budget.of(time_limit)
        self.reading: Reading | None = None
        self.roundings: list[float] = []
        self.unread, self.asked = "", 0
        try:
            space = self._space(parsed_models(studies, engine))
            self.reading = self._read(space)
        except NotExactError as error:
            self._fall_back(error)
            space = self._space([])
        self.space, self.region = space, claim.region(space)

    def _space(self, models: Sequence[ParsedModel]) -> Space:
        missing = np.flatnonzero(np.isnan(self.study.reference.values).any(axis=0)).tolist()
        table, cuts = self.study.table, self.claim.cuts
        space = Space.of(models, table, cuts, missing, _PIECES, requirements=True, networks=True)
        return self.claim.space(space) if self.claim.space else space

    def _read(self, space: Space) -> Reading:
        outputs = [each.output for each in self.studies]
        if any(each.networks for each in space.models):
            return Networks.of(space, outputs, [each.epsilon for each in self.studies])
        return Forests.of(space, outputs)

    def _fall_back(self, error: NotExactError) -> None:
        self.reading, self.unread = None, fallen_back(self.studies, self.engine, error)

    @cached_property
    def rows(self) -> Array:
        """The point of each of the table's rows. As a pair, it is twice the same."""
        return self.space.positions_of(self.study.table)[:, self.region.own]

    @cached_property
    def rows_inside(self) -> Array:
        return self.region.holds(self.rows)

    @cached_property
    def sampler(self) -> Sampler:
        """It starts from the given rows, whose outputs are known."""
        sampler = Sampler(self.region, self.values, self.rows, self.study.seed)
        outputs = [each.predictions for each in self.studies for _ in self.region.sides]
        values = np.where(self.rows_inside, self.claim.objective(np.array(outputs)), -np.inf)
        sampler.add(Sample(self.rows, np.arange(len(values)), values).best())
        return sampler

    def sides(self, points: Array, like: Array) -> list[gate.Side]:
        """For each model, each of a point's inputs."""
        inputs = [self.space.rows(points[:, side], like) for side in self.region.sides]
        return [gate.Side.of(study.oracle, each) for study in self.studies for each in inputs]

    def outputs(self, points: Array, like: Array) -> Array:
        """The models' own answers, one line for each of `sides`, and NaN where one is refused."""
        places, self.asked = self.region.sides, self.asked + len(points)
        inputs = np.vstack([points[:, side] for side in places])
        rows = self.space.rows(inputs, np.tile(like, len(places)))
        answers = [gate.Side.of(study.oracle, rows).answers() for study in self.studies]
        return np.reshape(answers, (-1, len(points)))

    def values(self, points: Array, like: Array) -> Array:
        return self.claim.objective(self.outputs(points, like))

    def example(self, point: Array, row: int) -> Example:
        outputs = np.array([side.answers() for side in self.sides(point[None], np.array([row]))])
        return Example(point, row, outputs[:, 0], float(self.claim.objective(outputs)[0]))

    def maximise(self, known: Known = lambda: None) -> Extremum:
        """`known` is called for a first incumbent, unless the first bound settles the claim."""
        if self.region.is_vacuous:
            return Extremum(None, -math.inf)
        self.confirm_reading()
        if self.reading is not None:
            try:
                return self._proved(self.reading, known)
            except NotExactError as error:
                self._fall_back(error)
        self._adopt(known())
        self._evolve(self.budget)
        return Extremum(self._best_seen(), math.nan, unread=self.unread)

    def confirm_reading(self) -> None:
        """Ask about corners of cells and lines through the rows, and hold the reading to that."""
        corners, (lines, like) = self.sampler.corners(_CHECKED), self.sampler.on_lines(_CHECKED)
        points, like = np.vstack([corners, lines]), np.tile(like, 2)
        if (inside := self.region.holds(points)).any():
            points, like = points[inside], like[inside]
        outputs = self.outputs(points, like)
        self.sampler.add(Sample(points, like, self.claim.objective(outputs)))
        try:
            if self.reading is not None:
                self._check(self.reading, points, outputs)
        except NotExactError as error:
            self._fall_back(error)

    def _check(self, reading: Reading, points: Array, outputs: Array) -> None:
        """The self-check, at these points and at some rows. It measures each model's rounding."""
        rows = np.flatnonzero(self.rows_inside)[:_CHECKED]
        inputs = [*(points[:, side] for side in self.region.sides), self.rows[rows]]
        positions = np.vstack([each[:, : len(self.space.coordinates)] for each in inputs])
        for at, study in enumerate(self.studies):
            answers = np.append(outputs.reshape(len(self.studies), -1)[at], study.predictions[rows])
            size = max(float(np.abs(study.reference_outputs).max()), study.output.is_classifier)
            found = reading.checked_rounding(at, positions, answers, study.epsilon, size)
            self.roundings.append(study.rounding + found)

    @property
    def rounding(self) -> float:
        """How far all outputs together may lie from what was read."""
        return len(self.region.sides) * sum(self.roundings)

    def _adopt(self, case: tuple[int, TableLike] | None) -> Array:
        """Try a known case, and return its point."""
        if case is None:
            return self.rows[:0]
        with muted():
            positions = self.space.positions_of(self.study.table_of(case[1], "a witness"))
        point = self.rows[[case[0]]]
        for side, own in zip(self.region.sides, positions, strict=True):
            point[0, side] = own
        self.sampler.try_out(self.region.completed(point), np.array([case[0]]))
        return point

    def _proved(self, reading: Reading, known: Known) -> Extremum:
        bounders = reading.bounders(self.claim.objective, self.region)
        search = map(self._capped, steps(bounders, self.sampler.seen.points, self.budget))
        is_tight = all(each.is_tight for each in bounders)
        if not self._is_settled(progress := next(search), is_tight):
            point = self._adopt(known())
            for bounder in bounders:
                progress.offer(bounder, point)
            for progress in self._shown(search):
                if self._is_settled(progress, is_tight):
                    break
                progress.enough = -math.inf if is_tight else self._enough(progress)
        worst, bound = None, max(progress.bound, progress.value)
        if progress.incumbent is not None:
            worst = self.example(progress.incumbent, 0)
            self.sampler.add(Sample(worst.point[None], np.zeros(1, int), np.array([worst.value])))
        reached = worst.value if worst else -math.inf
        if bound > max(self.claim.objective.tolerance, reached + self.noise) and (
            not is_tight or reached == -math.inf
        ):
            self._evolve(Budget(min(self.budget.limit, Budget.of(_POLISHING_SECONDS).limit)))
        self._attack(bound)
        if len(seen := self.sampler.seen.values) and seen[0] > reached + self.noise:
            worst = self._best_seen()
        finished = progress.finished or self._is_settled(progress, is_tight)
        return Extremum(worst, bound, self.rounding, finished)

    def _capped(self, progress: Progress) -> Progress:
        """A decision changes by 1 at most, which the bounds on a policy's parts don't know."""
        is_decision = all(each.output.scale == DECISION for each in self.studies)
        if is_decision and not self.claim.objective.is_share:
            progress.bound = min(progress.bound, 1.0)
        return progress

    @cached_property
    def noise(self) -> float:
        """By which another batch may move the objective."""
        unit = self.claim.objective.unit(self.study.reference_outputs)
        return sum(each.rounding for each in self.studies) / unit

    def _is_settled(self, progress: Progress, is_tight: bool) -> bool:
        """Whether the claim is decided, and the worst case is known as closely as is of use."""
        claim, tolerance = self.claim, self.claim.objective.tolerance
        proved_up_to, broken_above, gap = tolerance - self.noise, tolerance + 2 * self.noise, 0.0
        if claim.includes_rounding:
            proved_up_to, broken_above, gap = *[tolerance - self.rounding] * 2, self.rounding
        if not is_tight:
            gap = max(gap, claim.gap_share * abs(progress.bound))
        is_decided = progress.bound <= proved_up_to or progress.value > broken_above
        is_close = progress.gap <= gap < math.inf or progress.bound < -self.noise
        return progress.finished or (progress.incumbent is not None and is_decided and is_close)

    def _enough(self, progress: Progress) -> float:
        """A bound that decides the claim, or that is close to the worst case of a broken one."""
        if progress.incumbent is None:
            return -math.inf
        allowance = self.rounding if self.claim.includes_rounding else 0.0
        proved = self.claim.objective.tolerance - allowance - 2 * self.noise
        return max(proved, progress.value + self.claim.gap_share * abs(progress.value) / 2)

    def _attack(self, bound: float) -> None:
        """The gate: the best of the rows, the lines and the search, and of their children."""
        seen, objective = self.sampler.seen, self.claim.objective
        rounding = self.rounding * (1 + max(bound, 0) if objective.is_share else 1)
        children, parents = self.sampler.children(_CHECKED)
        points, like = np.vstack([seen.points, children]), np.append(seen.like, parents)
        if not len(points):
            return
        words = f"{self.claim.words} is at most {max(bound, 0):.9g}"
        outputs = gate.attack(
            words, self.sides(points, like), lambda y: objective(y, rounding) > bound
        )
        self.sampler.add(Sample(points, like, objective(outputs)))

    def _evolve(self, budget: Budget) -> None:
        """One round is made, whatever the budget."""
        work = _BROOD * (_QUERY_WORK * len(self.studies) + _PLACE_WORK * len(self.region.own))
        for _ in track(range(_MOST_ROUNDS), _MOST_ROUNDS, "Asking the model", self.study.progress):
            self.sampler.try_out(*self.sampler.children(_BROOD))
            budget.spend(_ROUND_WORK + work)
            if budget.is_spent:
                return

    def _best_seen(self) -> Example | None:
        seen = self.sampler.seen
        return self.example(seen.points[0], int(seen.like[0])) if len(seen.like) else None

    def _shown(self, search: Iterator[Progress]) -> Iterator[Progress]:
        title, done = f"Searching for {self.claim.words}, % of the time limit", 0
        ticks = track(range(100), 100, title, self.study.progress)
        for progress in search:
            while done < min(100, int(100 * self.budget.spent / self.budget.limit)):
                done = next(ticks) + 1
            yield progress

    def witness(self, worst: Example) -> Example:
        """As bad a case, which differs from some row in few features, by short decimals."""
        least = worst.value - min(self.noise / 8, 1e-6 * abs(worst.value))
        trials = _WITNESS_PLACES // (len(worst.point) + 1) + 1
        found = simplified(
            self.region, self.values, worst.point, worst.row, least, self.rows, trials
        )
        simple = self.example(*found)
        return simple if simple.value >= least - self.noise / 2 else worst

    def steps_of(self, axis: Axis, both_ends: bool) -> Array | None:
        """A value in each cell of an amount, if by the reading nothing but its cell matters."""
        space, at = self.space, self.space.at(axis.column)
        sloped = {term.coordinate for model in space.models for term in model.terms}
        own, sloped = space.coordinates[at], sloped.union(*map(space.inputs, space.derived))
        if self.reading is None or at in sloped or not own.runs:
            return None
        low, high = (each[: own.runs] for each in own.askable)
        short = own.axis.lattice.shortest(low, high, low / 2 + high / 2)
        return np.union1d(low, high) if both_ends else short

    @property
    def allows_rows(self) -> bool:
        """Whether the schema allows every row of the table."""
        return bool(Region(self.space).holds(self.rows[:, self.region.sides[0]]).all())

    @property
    def axes(self) -> list[Axis]:
        """The columns that the region ranges over, but for derived ones."""
        return [each.axis for each in self.space.coordinates if not each.expression]

    def left_out(self) -> list[str]:
        """What a reader could take to be within a proof, and is not."""
        own = [each for each in self.space.coordinates if not each.expression]
        complete = [each.axis.name for each in own if each.missing < 0]
        sentences = []
        if complete:
            which = "any column" if len(complete) == len(own) else listing(complete)
            sentences.append(
                f"Inputs with a missing value in {which} are not covered, since the data have none."
            )
        if fixed := [axis.name for axis in self.axes if axis.feature.kind == "fixed"]:
            sentences.append(f"For {listing(fixed)}, held fixed, it covers only the values in X.")
        return sentences

    def changes(self, example: Example) -> list[Changed]:
        """From its row to an example's first input."""
        both = np.array([self.rows[example.row], example.point]).T
        return [
            Changed(own.axis, *shown(self.study.table, own.axis, both[at]))
            for at, own in enumerate(self.space.coordinates)
            if not own.expression and differs(*both[at])
        ]
