"""Which features alone change a refusal, and which of those changes an applicant can be told."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array
from paribus.core.guarantee import Guarantee
from paribus.data.domain import Axis
from paribus.data.rows import Rows
from paribus.questions.reasons.refusals import Refusals
from paribus.questions.recourse.aims import require_class
from paribus.questions.recourse.constraints import limits_of
from paribus.study.nearest import Search
from paribus.study.planning import Planner, Singles
from paribus.study.study import Study


@dataclass
class Flips:
    """A flip is sound if it goes the way that ought to help, and lasts for `margin` spans further.

    Arrays are as in `Refusals`. A position is NaN where there is no such change.
    """

    refusals: Refusals
    margin: float
    time_limit: float

    def _singles(self, study: Study, axes: list[Axis], needing: Array) -> Singles:
        """As `recourse` finds them for the marked rows, through the gate."""
        aim, limits = self.refusals.aim_on(study), limits_of(study, axes, "percentile", ())
        planner = Planner([aim.wish], self.refusals.engine, self.time_limit)
        met = aim.goal.met(aim.deciding.predictions)
        found = planner.singles(limits, needing & ~met)
        self.refusals.notes += planner.notes
        return found._replace(new=np.where(met[:, None], limits.own, found.new))

    @cached_property
    def nearest(self) -> Singles:
        """The nearest change that flips the decision, either way."""
        shape = self.refusals.own.shape
        nearest = Singles(np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape))
        for study, cells, axes in self.refusals.starts:
            found = self._singles(study, axes, np.ones(len(study.table), dtype=bool))
            for whole, part in zip(nearest, found, strict=True):
                whole[cells] = part
        return nearest

    @cached_property
    def can(self) -> Array:
        return np.asarray(~np.isnan(self.nearest.new))

    @cached_property
    def codes(self) -> Array:
        """Each cell's guarantee, by its place in `Guarantee`."""
        return Guarantee.codes(self.nearest.error_bound)

    @cached_property
    def sound(self) -> Array:
        """The nearest position that is a sound flip."""
        refusals, sound = self.refusals, self.nearest.new.copy()
        doubtful = self.can & (self._are_against(sound) | ~self._surely_last())
        as_they_are = doubtful & ~refusals.lacking
        for rows, axes in refusals.directed(np.asarray(as_they_are.any(axis=1))):
            wanted = as_they_are & rows[:, None]
            sound[wanted] = self._lasting(refusals.study, axes, wanted)[wanted]
        for study, cells, axes in refusals.starts[1:]:
            lasting = self._lasting(study, axes, doubtful[cells])
            sound[cells] = np.where(doubtful[cells], lasting, sound[cells])
        return np.where(self._are_against(sound), np.nan, sound)

    def _surely_last(self) -> Array:
        """The nearest flips that need no second search, which are most of them."""
        lasts = np.ones(self.can.shape, dtype=bool)
        for at, axis in enumerate(self.refusals.axes):
            if axis.ordered and self.margin:
                new, until = self.nearest.new[:, at], self.nearest.until[:, at]
                end = np.where(new > self.refusals.own[:, at], *axis.ends[::-1])
                is_wide = np.abs(until - new) >= self.margin * (axis.feature.span or 1)
                lasts[:, at] = is_wide | ((until == end) & ~self.refusals.lacking[:, at])
        return lasts

    def _lasting(self, study: Study, axes: list[Axis], wanted: Array) -> Array:
        aim, new = self.refusals.aim_on(study), np.full(wanted.shape, np.nan)
        met = aim.goal.met(aim.deciding.predictions)[:, None]
        asked = np.flatnonzero((wanted & ~met).any(axis=0))
        some = [axes[at] for at in asked]
        if some and aim.target is None:  # Between two cut-offs, a range is meant to end.
            new[:, asked] = self._singles(study, some, np.asarray(wanted.any(axis=1))).new
        elif some and aim.target:
            search = Search(aim.deciding, aim.target, self.refusals.engine, self.margin)
            new[:, asked] = search.nearest(some, (wanted & ~met)[:, asked])[0]
        own = np.column_stack([study.table.position_on(axis) for axis in axes])
        return np.where(met, own, new)

    def _are_against(self, new: Array) -> Array:
        return np.asarray(self.refusals.signs_of(new) * self.refusals.senses < 0)

    @cached_property
    def is_sound(self) -> Array:
        return np.asarray(~np.isnan(self.sound))

    @cached_property
    def against_sense(self) -> Array:
        return np.asarray(~self.is_sound & self._are_against(self.nearest.new))

    @cached_property
    def narrow(self) -> Array:
        return np.asarray(self.can & ~self.is_sound & ~self.against_sense)

    @cached_property
    def new(self) -> Array:
        """The position to name: a sound one if there is any. The model's `predict` confirms it."""
        refusals, new = self.refusals, np.where(self.is_sound, self.sound, self.nearest.new)
        if self.can.any() and refusals.aim.column is not None:
            require_class(refusals.study, self._moved(new, self.can), refusals.aim.column)
        return new

    def _moved(self, new: Array, cells: Array) -> Rows:
        """A changed row for each marked cell."""
        refusals, (rows, at) = self.refusals, np.nonzero(cells)
        changes = {
            refusals.axes[each].column: np.where(at == each, new[cells], refusals.own[rows, each])
            for each in np.unique(at)
        }
        return refusals.study.table.domain.moved(rows, changes)

    def gains(self, among: Array) -> Array:
        """How much the marked cells' flips improve the output, and 0 for the others."""
        study, cells = self.refusals.study, among & self.can
        outputs = np.full(cells.shape, np.nan)
        if cells.any():
            moved = self._moved(self.new, cells)
            outputs[cells] = study.oracle(moved, study.columns[np.nonzero(cells)[0]])
        return self.refusals.gains(outputs)

    @property
    def costs(self) -> Array:
        """Of the sound flips, as `recourse` counts them. Filling in costs as a change of level."""
        refusals = self.refusals
        limits = limits_of(refusals.study, refusals.free_axes, "percentile", ())
        costs = limits.costs(np.arange(len(refusals.rows)), self.sound)
        return np.where(self.is_sound, np.where(refusals.lacking, 1.0, costs), np.inf)

    def plans(self, needing: Array, max_changes: int) -> tuple[Array, Array]:
        """The features of the cheapest plan in which each goes the way that ought to help, and for
        each row the code of its guarantee."""
        refusals = self.refusals
        planned, codes = np.zeros(self.can.shape, dtype=bool), np.zeros(len(needing), np.int8)
        aim = refusals.aim_on(refusals.study)
        for rows, axes in refusals.directed(needing):
            filling = [replace(axis, feature=replace(axis.feature, fill=True)) for axis in axes]
            limits = limits_of(refusals.study, filling, "percentile", ())
            planner = Planner([aim.wish], refusals.engine, self.time_limit)
            (plans,) = planner.options(limits, rows, min(max_changes, len(axes)), 1)
            planned[rows] = ~np.isnan(plans.new[rows])
            codes[rows] = Guarantee.codes(plans.error_bound)[rows]
            refusals.notes += planner.notes
        return planned, codes
