"""Which features alone change a refusal, and which of those changes an applicant can be told."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array
from paribus.core.guarantee import Guarantee
from paribus.data.domain import Axis
from paribus.questions.reasons.refusals import Refusals
from paribus.questions.recourse.aims import require_class
from paribus.questions.recourse.constraints import limits_of
from paribus.study.nearest import Search
from paribus.study.planning import Planner
from paribus.study.study import Study


@dataclass
class Flips:
    """A flip is sound if it goes the way that ought to help, and lasts for `margin` spans further.

    Arrays are as in `Refusals`. A position is NaN where there is no such change.
    """

    refusals: Refusals
    margin: float
    time_limit: float

    def nearest_along(self, study: Study, axes: list[Axis], needing: Array) -> tuple[Array, Array]:
        """As `recourse` finds them for the marked rows, with their error bounds."""
        aim, limits = self.refusals.aim_on(study), limits_of(study, axes, "percentile", ())
        planner = Planner([aim.wish], self.refusals.engine, self.time_limit)
        met = aim.goal.met(aim.deciding.predictions)
        new, _, error_bound = planner.singles(limits, needing & ~met)
        self.refusals.notes += planner.notes
        return np.where(met[:, None], limits.own, new), error_bound

    @cached_property
    def nearest(self) -> tuple[Array, Array]:
        """The nearest position at which the decision changes, either way, and the error bound."""
        refusals = self.refusals
        new, error_bound = np.full(refusals.own.shape, np.nan), np.zeros(refusals.own.shape)
        for study, cells, axes in refusals.starts:
            everyone = np.ones(len(study.table), dtype=bool)
            new[cells], error_bound[cells] = self.nearest_along(study, axes, everyone)
        return new, error_bound

    @cached_property
    def can(self) -> Array:
        return np.asarray(~np.isnan(self.nearest[0]))

    @cached_property
    def codes(self) -> Array:
        """Each cell's guarantee, by its place in `Guarantee`."""
        return Guarantee.codes(self.nearest[1])

    @cached_property
    def sound(self) -> Array:
        """The nearest position that is a sound flip."""
        refusals, sound = self.refusals, self.nearest[0].copy()
        is_amount = np.array([axis.ordered for axis in refusals.axes])
        doubtful = self.can & (self._are_against(sound) | (is_amount & (self.margin > 0)))
        as_they_are = doubtful & ~refusals.lacking
        for rows, axes in refusals.directed(np.asarray(as_they_are.any(axis=1))):
            wanted = as_they_are & rows[:, None]
            sound[wanted] = self._lasting(refusals.study, axes, wanted)[wanted]
        for study, cells, axes in refusals.starts[1:]:
            lasting = self._lasting(study, axes, doubtful[cells])
            sound[cells] = np.where(doubtful[cells], lasting, sound[cells])
        return np.where(self._are_against(sound), np.nan, sound)

    def _lasting(self, study: Study, axes: list[Axis], wanted: Array) -> Array:
        aim, new = self.refusals.aim_on(study), np.full(wanted.shape, np.nan)
        met = aim.goal.met(aim.deciding.predictions)[:, None]
        asked = np.flatnonzero((wanted & ~met).any(axis=0))
        some = [axes[at] for at in asked]
        if some and aim.target is None:  # Between two cut-offs, a range is meant to end.
            new[:, asked] = self.nearest_along(study, some, np.asarray(wanted.any(axis=1)))[0]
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
        return np.asarray(~self.is_sound & self._are_against(self.nearest[0]))

    @cached_property
    def narrow(self) -> Array:
        return np.asarray(self.can & ~self.is_sound & ~self.against_sense)

    @cached_property
    def new(self) -> Array:
        """The position to name: a sound one if there is any. The model's `predict` confirms it."""
        refusals, new = self.refusals, np.where(self.is_sound, self.sound, self.nearest[0])
        rows, at = np.nonzero(self.can)
        if len(rows) and refusals.aim.column is not None:
            changes = {
                refusals.axes[each].column: np.where(at == each, new[rows, at], own[rows])
                for each, own in enumerate(refusals.own.T)
                if each in at
            }
            moved = refusals.study.table.domain.moved(rows, changes)
            require_class(refusals.study, moved, refusals.aim.column)
        return new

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
