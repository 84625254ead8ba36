"""The line of the report for a rule with `scope="rows"`."""

from dataclasses import replace

import numpy as np

from paribus.core.arrays import Array
from paribus.core.guarantee import Guarantee
from paribus.data.domain import Axis
from paribus.data.neighbourhoods import Neighbourhoods, around
from paribus.engines.lines.bounds.rooms import Verdicts
from paribus.engines.lines.requirements import first_allowed
from paribus.ir.adapter import FLOAT64_EPSILON
from paribus.questions.check import breaks, plots, violations
from paribus.questions.check.counterexamples import Breach
from paribus.questions.check.joint import moved_together
from paribus.questions.check.pairs import Measures, Violation
from paribus.questions.check.rules import EXPECTATIONS, Rule, axes_of
from paribus.questions.check.tallies import NO_GUARANTEE, Tally, WorstCase, counted_on_rows
from paribus.questions.check.violations import Cases
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike, LineSolver
from paribus.study.study import Study
from paribus.study.witness import witness_at

_REPLAYED = 8
"""So many of the changes that rounding may explain are asked again, one input at a time."""


def tally(study: Study, rule: Rule, engine: EngineLike, time_limit: float) -> Tally:
    axes = axes_of(study.table, rule)
    if len(axes) > 1:
        found = moved_together(study, rule, engine, time_limit)
    else:
        found = _along(study, rule, axes[0], engine) if axes else _against_a_limit(study, rule)
    return found if found.line["rows"] else found.but(guarantee=NO_GUARANTEE)


def _along(given: Study, rule: Rule, axis: Axis, engine: EngineLike) -> Tally:
    selected, objective = rule.selects(given.described), rule._objective
    study, neighbourhoods = given, around(given.table, [axis], rule.radius, rule.delta, given.seed)
    if rule.between:
        study, neighbourhoods = _between(study, neighbourhoods, *rule.between)
    tested = selected & (neighbourhoods.askable & ~neighbourhoods.single)[:, 0]
    if not axis.ordered and rule.expect != "flat":
        tested &= neighbourhoods.value[:, 0] < len(axis.feature.levels)
    unit = objective.unit(study.reference_outputs)
    room = Verdicts(objective.tolerance * unit, EXPECTATIONS[rule.expect], study.rounding)
    solver = LineSolver(study, neighbourhoods, engine, WHOLE_RANGE_QUERIES, room)
    rows, axis = np.flatnonzero(tested), solver.neighbourhoods.axes[0]
    violation = Violation(rule, study.oracle, study.rounding, breaks.edges_of(given, axis))
    answers, error = solver.run(violation, len(Measures._fields), tested[:, None])
    found, error = Measures(*answers[rows, 0].T), error[rows, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = error * (1 + found.size) / np.maximum(found.smallest - error, 0)
    error = found.unseen + (np.where(error == 0, 0, shares) if objective.is_share else error)
    outputs = np.array([found.before, found.after])
    suspect = objective(outputs, study.rounding) > objective.tolerance
    cases = violations.confirmed(
        study, rule, axis, rows[suspect], Measures(*answers[rows[suspect], 0].T)
    )
    cases = cases.broken(rule, study.rounding / 2)
    broken = np.isin(rows, cases.rows)
    rounded = ~broken & (suspect | _within_rounding(study, rule, axis, rows, found))
    noise = 1e-12 * np.maximum(found.largest, study.output.is_classifier)
    proved = (error == 0) | (objective(outputs, noise) + error <= objective.tolerance)
    worst = _worst_case(solver, rule, cases) if broken.any() else None
    tally = counted_on_rows(study, given.ids, rule, [axis], rows, cases, worst)
    if axis.ordered:
        ranges = breaks.by_range(given, axis, violation.edges, found.ranges[broken])
        tally = tally._replace(breaks=ranges)
    if axis.ordered and len(rows):
        near = solver.unbounded
        tally = tally.but(low=near.left[tested].min(), high=near.right[tested].max())
    return tally._replace(notes=solver.notes).but(
        skipped=int((selected & ~tested).sum()),
        worst=found.size.max() if len(rows) else np.nan,
        bound=(found.size + error).max() if len(rows) else np.nan,
        guarantee=Guarantee.of(error).value,
        unproved=int((~broken & ~rounded & ~proved).sum()),
        flips=np.nan if rule.cutoff is None else found.flips[broken].sum(),
        within_rounding=int(rounded.sum()),
    )


def _between(
    study: Study, whole: Neighbourhoods, low: float, high: float
) -> tuple[Study, Neighbourhoods]:
    """A row that lies outside the range starts from its nearer end."""
    axis = whole.axes[0]
    ends = axis.lattice.stored(np.array([low, high], np.float64))
    left = np.maximum(whole.left, axis.lattice.up(ends)[0])
    right = np.minimum(whole.right, axis.lattice.down(ends)[1])
    left, right = np.where(left <= right, [left, right], np.nan)
    value = np.where(np.isnan(left), whole.value, whole.value.clip(left, right))
    rows = np.arange(len(value))
    value[:, 0] = first_allowed(study.table.domain, axis, value[:, 0], left[:, 0], right[:, 0])
    left, right = np.where(np.isnan(value), np.nan, [left, right])
    value = np.where(np.isnan(left), whole.value, value)
    moved = study.table.moved(rows, axis, value[:, 0])
    narrow = replace(whole, value=value, left=left, right=right)
    return study.on(moved, study.table.positions), narrow


def _within_rounding(study: Study, rule: Rule, axis: Axis, rows: Array, found: Measures) -> Array:
    """The rows that the allowance for rounding would excuse, although the change may be real.

    A change that was read out of the model is real once it exceeds the error of float64. Below
    that, and where the model was asked in batches that may round differently, the worst pairs are
    replayed one by one. Half precision can break a rule that its weights keep.
    """
    objective, largest = rule._objective, np.maximum(found.largest, study.output.is_classifier)
    excess = objective.excess(np.array([found.before, found.after]))
    excused, noise = excess <= study.rounding, 16 * FLOAT64_EPSILON * largest
    if study.is_coarse:
        return np.asarray(excused & (excess > np.where(found.asked, 0, -study.rounding)))
    uncertain = excused & (excess > noise)
    doubtful = np.flatnonzero(uncertain)
    for at in doubtful[np.argsort(-excess[doubtful] / largest[doubtful])[:_REPLAYED]]:
        ends = np.array([found.first_high[at], found.second_low[at]])
        ends = axis.lattice.nearest(ends) if axis.ordered else ends
        alone = [violations.asked(study, [axis], rows[[at]], np.full((1, 1, 1), x)) for x in ends]
        if objective.excess(np.vstack(alone))[0] > noise[at]:
            return np.asarray(uncertain)
    is_real = excess > 1e-12 * np.abs(study.reference_outputs).max(initial=1)
    return np.asarray(uncertain & (found.asked == 0) & is_real)


def _worst_case(solver: LineSolver, rule: Rule, cases: Cases) -> WorstCase:
    top = cases.worst(rule)
    curve = solver.curve(int(top.rows[0]), 0)
    assert curve is not None
    witness = witness_at(curve, solver.study.oracle, top.positions.ravel(), top.outputs.ravel())
    return WorstCase(witness, plots.violation_curve(curve, witness, rule.name))


def _against_a_limit(study: Study, rule: Rule) -> Tally:
    objective, rows = rule._objective, np.flatnonzero(rule.selects(study.described))
    outputs = np.array([np.full(len(rows), objective.limit), study.predictions[rows]])
    cases = Cases(rows, np.empty((2, 0, len(rows))), outputs)
    cases, worst = cases.broken(rule, 16 * FLOAT64_EPSILON * abs(objective.limit)), None
    if len(cases.rows):
        top = cases.worst(rule)
        row, ends = (
            int(study.table.positions[top.rows[0]]),
            (objective.limit, top.outputs[1].item()),
        )
        inputs = study.table.rows.take(top.rows).shown
        worst = WorstCase(Breach(row, "", (None, None), ends, study.output.words(), True, inputs))
    size = objective(outputs).max(initial=0) if len(rows) else np.nan
    return counted_on_rows(study, study.ids, rule, [], rows, cases, worst).but(
        worst=size, bound=size
    )
