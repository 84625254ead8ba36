"""The inputs near each row: which they are, and how the models are read and asked there."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import InputError, NotExactError, amount
from paribus.data.domain import Axis
from paribus.data.feature import is_movable
from paribus.data.neighbourhoods import axis_for
from paribus.data.rows import ArrayRows, Rows
from paribus.data.table import Table
from paribus.data.texts import TextRows
from paribus.engines.regions.near.search import Ends
from paribus.engines.regions.networks.pixels import PixelNetworks, pixel_space
from paribus.engines.regions.networks.reading import Networks
from paribus.engines.regions.region import Region, differs
from paribus.engines.regions.search import RowBounder
from paribus.study.gate import Side
from paribus.study.regions import Claim, RegionSolver, fallen_back, parsed_models
from paribus.study.solver import EngineLike
from paribus.study.study import Study

AROUND = 0.02
"""The default share of its span by which each amount may be off."""
_CHECKED_IMAGES = 8
_NEAR = "the inputs near the rows"


def checked_around(around: float) -> float:
    if amount("around", around) > 1:
        remedy = f"For {around:g}%, give {around / 100:g}." if around <= 100 else "Give at most 1."
        raise InputError(f"around is {around:g}, but it is a share of each span. {remedy}")
    return float(around)


def checked_moving(moving: Any) -> list[Any]:
    is_list = isinstance(moving, list | tuple | set | np.ndarray) or hasattr(moving, "to_list")
    names = list(moving) if is_list else [moving]
    if not names or not all(isinstance(each, str | int | np.integer) for each in names):
        raise InputError(f"moving is {moving!r}. List the names of one feature or more.")
    return [each.item() if isinstance(each, np.generic) else each for each in dict.fromkeys(names)]


@dataclass(frozen=True)
class Reach:
    """The `moving` amounts go a share `around` of their spans either way from each row's own.

    A column in `deltas` goes that far instead, and if it is a category takes every level.
    """

    around: float
    moving: Sequence[Axis]
    deltas: Mapping[int, float] = field(default_factory=dict)

    @property
    def moved(self) -> list[Axis]:
        """Those of `moving` that do move at this share."""
        return [
            each
            for each in self.moving
            if each.column in self.deltas or reach_along(each, self.around * each.feature.span)
        ]


def moving_axes(table: Table, names: Sequence[Any] | None) -> list[Axis]:
    """The amounts of these names, or else all. An image has one, for all its pixels."""
    if isinstance(table.rows, TextRows):
        raise InputError("Texts have no amounts, and so no scope 'near'. Ask about edits instead.")
    if not table.kind.has_columns:
        if names is not None:
            raise InputError("moving names columns of a table. Remove it: all pixels move.")
        return table.axes[:1]
    if names is None:
        return [each for each in table.columns if each.ordered and is_movable(each.feature)]
    axes = [axis_for(table, each) for each in names]
    for axis in axes:
        if not axis.ordered:
            raise InputError(
                f"{axis.name!r} is a category, which stays as it is near a row. Remove it from "
                "moving. To try its levels, make it the feature of a rule."
            )
    return axes


def reach_along(axis: Axis, size: Array | float) -> Array:
    """A whole number moves by the floor of its share, and so perhaps not at all."""
    return np.floor(size * (1 + 1e-12)) if axis.lattice.integer else np.asarray(size)


class Vicinity(ABC):
    """`own` has a point for each row, and each of `sides` lists the places of one input in it.

    Without `bounders` the models are only asked, and `unread` says why. Their `rounding` may take
    them that far from what was read.
    """

    own: Array
    sides: list[Array]
    bounders: Sequence[RowBounder[Any]] = ()
    rounding: float = 0.0
    reads_networks: bool = False
    unread: str = ""

    def __init__(self, studies: Sequence[Study], reach: Reach, engine: EngineLike) -> None:
        self.studies, self.table, self.reach, self.engine = studies, studies[0].table, reach, engine

    def fall_back(self, error: NotExactError) -> None:
        self.bounders, self.unread = (), fallen_back(self.studies, self.engine, error, _NEAR)

    @abstractmethod
    def ends(self, rows: Array, around: Array) -> Ends:
        """With a share of the spans for each of the rows."""

    @abstractmethod
    def inputs(self, positions: Array, rows: Array) -> Rows:
        """The real inputs at one side of some points, each near one of the rows."""

    @abstractmethod
    def rounded(self, points: Array, ends: Ends) -> Array:
        """As the columns can hold them, with all that follows from those, in place."""

    def holds(self, points: Array, ends: Ends) -> Array:
        inside = (ends.low <= points) & (points <= ends.high)
        return np.asarray((inside | ~differs(points, ends.own)).all(axis=1))


class TableVicinity(Vicinity):
    def __init__(
        self, studies: Sequence[Study], claim: Claim, reach: Reach, engine: EngineLike
    ) -> None:
        super().__init__(studies, reach, engine)
        solver = RegionSolver(studies, claim, "auto" if engine == "exact" else engine, time_limit=0)
        self.space, self.region, self.own = solver.space, solver.region, solver.rows
        self.sides, moving = self.region.sides, {each.column for each in reach.moving}
        self.moves = {
            place: own.axis
            for place, own in enumerate(self.region.coordinates)
            if own.column in moving or own.column in reach.deltas
        }
        for axis in reach.moving:
            self._require_span(axis)
        if not self.region.box.is_empty[0]:
            solver.confirm_reading()
        self.rounding, self.reads_networks = solver.rounding, isinstance(solver.reading, Networks)
        try:
            if solver.reading is None:
                raise NotExactError(solver.unread)
            self.bounders = solver.reading.row_bounders(claim.objective, self.region)
        except NotExactError as error:
            self.fall_back(error)

    def _require_span(self, axis: Axis) -> None:
        values = self.studies[0].reference.values[:, axis.column]
        values = values[np.isfinite(values) & ~np.isin(values, axis.lattice.holes)]
        varies = (values != values[:1]).any()
        if varies and not axis.feature.span and axis.column not in self.reach.deltas:
            raise InputError(
                f"{axis.name!r} has no span. Give it one in the schema, or leave it out of moving."
            )

    def ends(self, rows: Array, around: Array) -> Ends:
        own, is_derived = self.own[rows], self.region.is_derived
        low, high = np.where(is_derived, -np.inf, own), np.where(is_derived, np.inf, own)
        for place, axis in self.moves.items():
            x, lattice = own[:, place], axis.lattice
            if not axis.ordered:
                low[:, place], high[:, place] = 0, len(axis.feature.levels) - 1
                continue
            size = reach_along(axis, self.reach.deltas.get(axis.column, around * axis.feature.span))
            moves, (first, last) = np.isfinite(x) & ~np.isin(x, lattice.holes), axis.ends
            with np.errstate(all="ignore"):
                least = lattice.up(np.maximum(x - size, first))
                most = lattice.down(np.minimum(x + size, last))
            low[moves, place], high[moves, place] = (
                np.fmin(least, x)[moves],
                np.fmax(most, x)[moves],
            )
        if count := len(self.space.domain.requirements):
            for side in self.sides:
                high[:, side[-count:]] = self.space.domain.ceilings[rows]
        return Ends(own, low, high)

    def inputs(self, positions: Array, rows: Array) -> Rows:
        return self.space.rows(positions, rows)

    def rounded(self, points: Array, ends: Ends) -> Array:
        for place, axis in self.moves.items():
            x, own = points[:, place], ends.own[:, place]
            near = axis.lattice.nearest(x).clip(ends.low[:, place], ends.high[:, place])
            points[:, place] = np.where(differs(x, own), near, own)
        return self.region.completed(points)

    def holds(self, points: Array, ends: Ends) -> Array:
        """A formula may lose its value, and a requirement may not."""
        is_free = self.region.is_derived & (ends.high == np.inf)
        holds = super().holds(np.where(is_free, ends.own, points), ends) & self.region.holds(points)
        for place, axis in self.moves.items():
            if axis.lattice.listed or axis.lattice.holes:
                x = points[:, place]
                holds &= (axis.lattice.up(x) == x) | ~differs(x, ends.own[:, place])
        return np.asarray(holds)


class PixelVicinity(Vicinity):
    """The usual ball about an image or a sequence, within the range of its numbers."""

    def __init__(
        self, studies: Sequence[Study], claim: Claim, reach: Reach, engine: EngineLike
    ) -> None:
        super().__init__(studies, reach, engine)
        self.own, (self.axis,) = self.table.values, reach.moving
        self.sides = [np.arange(self.own.shape[1])]
        try:
            space = pixel_space(parsed_models(studies, engine), self.table)
            outputs = [each.output for each in studies]
            reading = PixelNetworks.of(space, outputs, [each.epsilon for each in studies])
            self.rounding, self.reads_networks = self._checked_rounding(reading), True
            self.bounders = reading.row_bounders(claim.objective, Region(space))
        except NotExactError as error:
            self.fall_back(error)

    def _checked_rounding(self, reading: PixelNetworks) -> float:
        """The self-check, at some rows and at a random corner of the ball about each."""
        rows, total = np.arange(min(len(self.own), _CHECKED_IMAGES)), 0.0
        own, low, high = self.ends(rows, np.full(len(rows), self.reach.around))
        is_high = np.random.default_rng(self.studies[0].seed).random(own.shape) < 0.5
        points = np.vstack([own, np.where(is_high, high, low)])
        for at, study in enumerate(self.studies):
            answers = Side.of(study.oracle, self.inputs(points, np.tile(rows, 2))).answers()
            size = max(float(np.abs(study.reference_outputs).max()), study.output.is_classifier)
            total += study.rounding + reading.checked_rounding(
                at, points, answers, study.epsilon, size
            )
        return total

    def ends(self, rows: Array, around: Array) -> Ends:
        own, scales, lattice = self.own[rows], self.table.scales, self.axis.lattice
        span = self.axis.feature.span if scales is None else scales.span
        first, last = self.axis.ends if scales is None else (scales.low, scales.high)
        size = reach_along(self.axis, around[:, None] * span)
        low = lattice.up(np.maximum(own - size, first))
        high = lattice.down(np.minimum(own + size, last))
        return Ends(own, np.minimum(low, own), np.maximum(high, own))

    def inputs(self, positions: Array, rows: Array) -> Rows:
        assert isinstance(self.table.rows, ArrayRows)
        return self.table.rows.holding(positions)

    def rounded(self, points: Array, ends: Ends) -> Array:
        return np.asarray(self.axis.lattice.nearest(points).clip(ends.low, ends.high, out=points))


def vicinity_of(
    studies: Sequence[Study], claim: Claim, reach: Reach, engine: EngineLike
) -> Vicinity:
    if claim.is_range:  # Each end is sought apart, and only their distance can be a share.
        claim = replace(claim, objective=replace(claim.objective, is_share=False))
    kind = TableVicinity if studies[0].table.kind.has_columns else PixelVicinity
    return kind(studies, claim, reach, engine)
