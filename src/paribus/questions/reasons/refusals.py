"""The refused rows, and the curve of the output along each feature for them."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import InputError, ModelError
from paribus.data.domain import Axis
from paribus.data.neighbourhoods import around, choose_axes
from paribus.engines.lines.curves import Curves, Interpolation
from paribus.engines.lines.requirements import first_allowed
from paribus.ir.wants import Want
from paribus.questions.reasons.senses import SIGNS, ranks_on, slopes_of
from paribus.questions.reasons.ways import wants_approval, ways_of
from paribus.questions.recourse.aims import Aim, aim_of, require_class
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike, LineSolver
from paribus.study.study import Study
from paribus.study.worker import Reduce

_NO_LIMITS: dict[str, Any] = dict.fromkeys(["direction", "step", "max_change", "moves"]) | {
    "frozen": False,
    "fill": False,
    "weight": 1.0,
}


class Start(NamedTuple):
    """A study in which some `cells` of the refused rows all have a curve, and their axes."""

    study: Study
    cells: tuple[Array, ...]
    axes: list[Axis]


class Gains(NamedTuple):
    """The most that each feature alone improves the output, by going `up` and by going `down`.

    Where it has no order, or no value to go from, both are the same.
    """

    up: Array
    down: Array
    error_bound: Array

    @property
    def best(self) -> Array:
        return np.maximum(self.up, self.down)

    def going(self, signs: Array) -> Array:
        return np.select([signs > 0, signs < 0], [self.up, self.down], self.best)


@dataclass
class Refusals:
    """`whole` is the study of all rows, with the applicants' real limits. Arrays have a line for
    each of the refused `rows` and a column for each axis. Error bounds are as `Guarantee` has them.
    """

    whole: Study
    want: Want
    engine: EngineLike
    notes: list[str] = field(default_factory=list)

    @cached_property
    def aim(self) -> Aim:
        return aim_of(self.want, self.whole)

    @cached_property
    def rows(self) -> Array:
        met = self.aim.goal.met(self.aim.deciding.predictions)
        require_class(self.whole, self.whole.table.rows, self.aim.column, met)
        return np.flatnonzero(~met)

    @cached_property
    def axes(self) -> list[Axis]:
        if not self.whole.table.columns:
            raise InputError("Reasons are columns of a table, which images lack. Use probe.")
        return choose_axes(self.whole.table, None)

    @cached_property
    def way(self) -> Array:
        return ways_of(self.whole, self.aim, self.rows)

    @cached_property
    def knock_outs(self) -> dict[str, Array]:
        """A policy's rules by name, each with the refused rows that it declines."""
        if not wants_approval(self.aim):
            return {}
        return self.whole.adapter.knock_outs(self.whole.table.rows.take(self.rows).native)

    @cached_property
    def scored(self) -> "Refusals":
        """The same rows by the score behind a decision, which shows what helps short of a flip."""
        try:
            if (study := self.whole.scoring()) is self.whole:
                return self
            scored = Refusals(study, self.want, self.engine, self.notes)
            vars(scored).update(aim=self.aim, rows=self.rows)
            _ = scored.best_cases
        except ModelError:  # A knock-out may keep from the model what it can't take.
            return self
        return scored

    @cached_property
    def senses(self) -> Array:
        """1 where more of the feature ought to help, -1 where less ought to, and 0 for neither."""
        stated = np.array([SIGNS[axis.feature.helps] for axis in self.axes])
        slopes, unstated = np.zeros(len(stated)), np.flatnonzero(stated == 0)
        slopes[unstated] = slopes_of(self.scored.whole, [self.axes[at] for at in unstated])
        return np.asarray(stated + self.scored.way[:, None] * slopes)

    @cached_property
    def study(self) -> Study:
        """Of the refused rows, with no limits but the bounds. What can't change is a reason too."""
        table = self.whole.table
        return _unlimited(self.whole).on(table.rows.take(self.rows), table.positions[self.rows])

    def aim_on(self, study: Study) -> Aim:
        """The same aim for the rows of one of the `starts`, without scoring the reference again."""
        deciding = self.aim.deciding
        if deciding.output.scale == study.output.scale:
            return dataclasses.replace(self.aim, deciding=study.about(deciding.output))
        deciding = _unlimited(deciding).on(study.table.rows, study.table.positions)
        return dataclasses.replace(self.aim, deciding=deciding)

    @cached_property
    def free_axes(self) -> list[Axis]:
        return choose_axes(self.study.table, None)

    @cached_property
    def own(self) -> Array:
        return np.column_stack([self.study.table.position_on(axis) for axis in self.free_axes])

    @cached_property
    def lacking(self) -> Array:
        """The amounts that are missing or a special code, and so lie on no curve."""
        return ~around(self.study.table, self.free_axes, None, None).askable

    def signs_of(self, new: Array) -> Array:
        """Which way each change goes: 1, -1, or 0 where that has no meaning."""
        changes = [
            ranks_on(axis, after) - ranks_on(axis, before)
            for axis, before, after in zip(self.free_axes, self.own.T, new.T, strict=True)
        ]
        return np.where(self.lacking, 0, np.nan_to_num(np.sign(changes).T))

    @cached_property
    def starts(self) -> list[Start]:
        """The rows as they are. Then, for each amount that is lacking, with a usual value."""
        study, axes = self.study, self.free_axes
        starts = [Start(study, np.ix_(np.arange(len(self.rows)), np.arange(len(axes))), axes)]
        for at in np.flatnonzero(self.lacking.any(axis=0)):
            usual = self._usual(axes[at])
            if len(rows := np.flatnonzero(self.lacking[:, at] & ~np.isnan(usual))):
                moved = study.table.moved(rows, axes[at], usual[rows])
                filled = study.on(moved, study.table.positions[rows])
                starts.append(Start(filled, np.ix_(rows, [at]), [axes[at]]))
        return starts

    def _usual(self, axis: Axis) -> Array:
        """The median, or for a row that a requirement keeps from it, a value that it may take."""
        known = np.sort(self.study.reference.position_on(axis))
        known = known[~np.isnan(known) & ~np.isin(known, axis.lattice.holes)]
        median = known[len(known) // 2] if len(known) else 0.0
        low, high = (np.full(len(self.rows), end) for end in axis.ends)
        usual = np.clip(axis.lattice.nearest(np.clip(median, low, high)), low, high)
        return first_allowed(self.study.table.domain, axis, usual, low, high)

    def reduced(self, reduce: Reduce, width: int) -> tuple[Array, Array]:
        """`width` numbers from each cell's curve over its whole range, and their error bound."""
        answers = np.full((*self.lacking.shape, width), np.nan)
        error_bound = np.zeros(self.lacking.shape)
        for study, cells, axes in self.starts:
            near = around(study.table, axes, None, None, study.seed)
            solver = LineSolver(study, near, self.engine, WHOLE_RANGE_QUERIES)
            answers[cells], error_bound[cells] = solver.run(reduce, width)
            self.notes += solver.notes
        return answers, error_bound

    def gains(self, outputs: Array) -> Array:
        """How much better these outputs are than each row's own. Rounding is no gain."""
        gains = self.way[:, None] * (outputs - self.study.predictions[:, None])
        return np.where(np.abs(gains) > self.study.rounding, gains, 0.0)

    def gains_between(self, extremes: Array) -> Array:
        """From the lowest and highest output of each cell."""
        return np.fmax(np.fmax(self.gains(extremes[:, :, 0]), self.gains(extremes[:, :, 1])), 0)

    @cached_property
    def best_cases(self) -> Gains:
        extremes, error_bound = self.reduced(_extremes_each_way, 4)
        up, down = map(self.gains_between, np.split(extremes, 2, axis=2))
        either = np.where(self.lacking, np.maximum(up, down), 0)
        return Gains(np.maximum(up, either), np.maximum(down, either), error_bound)

    def directed(self, among: Array) -> Iterator[tuple[Array, list[Axis]]]:
        """The marked rows, in sets, each with axes that go only the way that ought to help."""
        directions = {sign: word for word, sign in SIGNS.items()}
        for way in np.unique(self.scored.way[among]):
            rows, axes = among & (self.scored.way == way), []
            for axis, sense in zip(self.free_axes, self.senses[rows.argmax()], strict=True):
                has_order = axis.ordered or axis.feature.ranks is not None
                direction: Any = directions[sense] if has_order else None
                feature = dataclasses.replace(axis.feature, direction=direction)
                axes.append(dataclasses.replace(axis, feature=feature))
            yield rows, axes


def _unlimited(study: Study) -> Study:
    features = (dataclasses.replace(each, **_NO_LIMITS) for each in study.schema.values())
    free = dataclasses.replace(study, schema=study.schema._with(features))
    vars(free).update(parsed=study.parsed, far_fault=study.far_fault)
    return free


def _extremes_each_way(curves: Curves) -> Array:
    """The lowest and highest output from the row's value upward, and then downward."""
    places = np.arange(len(curves.x), dtype=np.float64)
    if curves.form is Interpolation.LEVELS:
        for at in np.unique(curves.axis):
            points = curves.axis[curves.owner] == at
            places[points] = ranks_on(curves.batch.neighbourhoods.axes[at], curves.x[points])
    change, extremes = places - places[curves.own][curves.owner], []
    for is_other_way in (change < 0, change > 0):
        y = np.where(is_other_way, np.nan, curves.y)
        extremes += [pick.reduceat(y, curves.starts[:-1]) for pick in (np.fmin, np.fmax)]
    return np.column_stack(extremes)
