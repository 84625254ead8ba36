"""The refused rows, and what each feature alone can do for them."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import Argument, InputError
from paribus.data.neighbourhoods import around, choose_axes
from paribus.data.rows import Rows
from paribus.data.table import Axis
from paribus.engines.lines.curves import Curves
from paribus.engines.regions.plans.limits import Limits
from paribus.engines.regions.plans.proving import Plans
from paribus.ir.wants import Want
from paribus.questions.recourse.aims import Aim, aim_of, require_class
from paribus.questions.recourse.constraints import limits_of
from paribus.questions.recourse.planning import Planner
from paribus.questions.recourse.singles import single_changes
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike, LineSolver
from paribus.study.study import Study
from paribus.study.worker import Reduce

_NO_LIMITS = dict.fromkeys(["direction", "step", "max_change", "moves"]) | {
    "frozen": False,
    "weight": 1.0,
}


@dataclass
class Refusals:
    """`whole` is the study of all rows, with the applicants' real limits. Arrays have a line for
    each of the refused `rows` and a column for each axis. Error bounds are as `Guarantee` has them.
    """

    whole: Study
    want: Want
    engine: EngineLike
    time_limit: float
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
        """1 for a row that needs a higher output, and -1 for one that needs a lower."""
        output, aim = self.whole.output, self.aim
        if aim.column is None:
            return np.where(self.whole.predictions[self.rows] < aim.goal.low, 1.0, -1.0)
        if output.column != aim.column and len(output.classes) > 2:
            raise InputError(
                "Of several classes, only the wanted one shows what helps. Leave out ",
                Argument("output"),
                ".",
            )
        sign = 1.0 if output.column == aim.column else -1.0
        if output.scale == "points":  # They belong to neither class, and run with one of them.
            both = aim.deciding.reference_outputs, self.whole.reference_outputs
            sign = np.sign(both[1][both[0].argmax()] - both[1][both[0].argmin()])
            sign *= 1.0 if aim.goal.high == np.inf else -1.0
        return np.full(len(self.rows), sign or 1.0)

    @cached_property
    def study(self) -> Study:
        """Of the refused rows, with no limits but the bounds. What can't change is a reason too."""
        return self._refused(fill=False, **_NO_LIMITS)

    def _refused(self, **changes: object) -> Study:
        whole = self.whole
        schema = whole.schema._with(
            dataclasses.replace(f, **changes) for f in whole.schema.values()
        )  # type: ignore[arg-type]
        edited = dataclasses.replace(whole, schema=schema)
        vars(edited).update(parsed=whole.parsed, refutation=whole.refutation)
        return edited.on(whole.table.rows.take(self.rows), whole.table.positions[self.rows])

    @cached_property
    def _limits(self) -> Limits:
        return limits_of(self.study, choose_axes(self.study.table, None), "percentile", ())

    @cached_property
    def lacking(self) -> Array:
        """The amounts that are missing or a special code, and so lie on no curve."""
        return ~around(self.study.table, self._limits.axes, None, None).askable

    @cached_property
    def _starts(self) -> list[tuple[Study, Array, list[int]]]:
        """Studies in which every cell has a curve, each with its rows and its axes. A cell that is
        lacking starts from a usual value."""
        study, limits = self.study, self._limits
        starts = [(study, np.arange(len(self.rows)), list(range(len(limits.axes))))]
        for at, (axis, ruler) in enumerate(zip(limits.axes, limits.rulers, strict=True)):
            if len(rows := np.flatnonzero(self.lacking[:, at])):
                usual = np.clip([ruler.middle] * len(rows), axis.feature.low, axis.feature.high)
                moved: Rows = study.table.moved(rows, axis, axis.lattice.nearest(usual))
                starts.append((study.on(moved, study.table.positions[rows]), rows, [at]))
        return starts

    def _each_start(self) -> Iterator[tuple[Study, tuple[Array, ...], list[Axis]]]:
        for study, rows, places in self._starts:
            yield study, np.ix_(rows, np.array(places)), [self._limits.axes[at] for at in places]

    def reduced(self, reduce: Reduce, width: int) -> tuple[Array, Array]:
        """`width` numbers from each cell's curve over its whole range, and their error bound."""
        answers = np.full((*self.lacking.shape, width), np.nan)
        error_bound = np.zeros(self.lacking.shape)
        for study, cells, axes in self._each_start():
            near = around(study.table, axes, None, None, study.seed)
            solver = LineSolver(study, near, self.engine, WHOLE_RANGE_QUERIES)
            answers[cells], error_bound[cells] = solver.run(reduce, width)
            self.notes += solver.notes
        return answers, error_bound

    def gains(self, outputs: Array) -> Array:
        return np.asarray(self.way[:, None] * (outputs - self.study.predictions[:, None]))

    @cached_property
    def best_cases(self) -> tuple[Array, Array]:
        """The most that each feature alone improves the output, and the error bound."""
        extremes, error_bound = self.reduced(_extremes, 2)
        best = np.where(self.way[:, None] > 0, extremes[:, :, 1], extremes[:, :, 0])
        gains = np.fmax(self.gains(best), 0)
        return np.where(gains > self.study.rounding, gains, 0.0), error_bound

    def _nearest(self, study: Study, axes: list[Axis]) -> tuple[Array, Array]:
        aim, limits = aim_of(self.want, study), limits_of(study, axes, "percentile", ())
        planner = Planner(aim.deciding, aim.goal, self.engine, self.time_limit)
        met = aim.goal.met(aim.deciding.predictions)
        new, _, error_bound = single_changes(aim, limits, planner, ~met)
        self.notes += planner.notes
        return np.where(met[:, None], limits.own, new), error_bound

    @cached_property
    def nearest(self) -> tuple[Array, Array]:
        """The nearest position at which the decision changes, or NaN, and the error bound."""
        new, error_bound = np.zeros((2, *self.lacking.shape))
        for study, cells, axes in self._each_start():
            new[cells], error_bound[cells] = self._nearest(study, axes)
        for at, axis in enumerate(self._limits.axes):
            if len(rows := np.flatnonzero(~np.isnan(new[:, at]))):
                moved = self.study.table.moved(rows, axis, new[rows, at])
                require_class(self.study, moved, self.aim.column)
        return new, error_bound

    @property
    def flips(self) -> Array:
        return np.asarray(~np.isnan(self.nearest[0]))

    @property
    def costs(self) -> Array:
        """Of the nearest change that flips the decision, as `recourse` counts them."""
        costs = self._limits.costs(np.arange(len(self.rows)), self.nearest[0])
        return np.where(self.flips, np.where(self.lacking, 1.0, costs), np.inf)

    def plans(self, needing: Array, max_changes: int) -> Plans:
        study = self._refused(fill=True, **_NO_LIMITS)
        aim = aim_of(self.want, study)
        limits = limits_of(study, choose_axes(study.table, None), "percentile", ())
        planner = Planner(aim.deciding, aim.goal, self.engine, self.time_limit)
        (plans,) = planner.options(limits, needing, min(max_changes, len(limits.axes)), 1)
        self.notes += planner.notes
        return plans

    @cached_property
    def actionable(self) -> Array:
        """Whether the applicant may change the feature: far enough to flip the decision if it can
        do that, and otherwise at all, in a way that helps."""
        features = [axis.feature for axis in self.axes]
        allowed = ~self.lacking | [each.fill for each in features]
        allowed &= [not each.frozen for each in features]
        limited = [
            at
            for at, each in enumerate(features)
            if not each.frozen
            and (each.direction, each.step, each.max_change, each.moves) != (None,) * 4
        ]
        if limited:
            study, axes = self._refused(), [self.axes[at] for at in limited]
            reaches = ~np.isnan(self._nearest(study, axes)[0])
            helps = self._helps_within(limits_of(study, axes, "percentile", ()))
            helps |= self.best_cases[0][:, limited] == 0
            allowed[:, limited] &= np.where(self.flips[:, limited], reaches, helps)
        return np.asarray(allowed)

    def _helps_within(self, limits: Limits) -> Array:
        study, helps = self.study, np.isnan(limits.own) | np.isnan(limits.ends[0])
        near = around(limits.table, limits.axes, None, None)
        near = dataclasses.replace(near, left=limits.ends[0], right=limits.ends[1])
        wanted = ~helps
        if wanted.any():
            solver = LineSolver(study, near.only(wanted), self.engine, WHOLE_RANGE_QUERIES)
            ends = np.moveaxis(solver.run(_extremes, 2, wanted)[0], 2, 0)
            helps |= np.fmax(*map(self.gains, ends)) > study.rounding
        for at, axis in enumerate(limits.axes):
            if not axis.ordered:
                rows, codes = np.nonzero(limits.levels(at))
                helps[:, at] = False
                if len(rows):
                    moved = study.table.moved(rows, axis, codes.astype(np.float64))
                    change = study.oracle(moved, study.columns[rows]) - study.predictions[rows]
                    helps[rows[self.way[rows] * change > study.rounding], at] = True
        return np.asarray(helps)


def _extremes(curves: Curves) -> Array:
    return curves.statistics()[:, :2]
