"""The line of the report for a rule with `scope="rows"`."""

from dataclasses import replace

import numpy as np

from paribus.core.guarantee import Guarantee
from paribus.data.neighbourhoods import Neighbourhoods, around, axis_for
from paribus.engines.lines.bounds.rooms import Verdicts
from paribus.engines.lines.requirements import first_allowed
from paribus.ir.adapter import FLOAT64_EPSILON
from paribus.questions.check import plots
from paribus.questions.check.counterexamples import Breach
from paribus.questions.check.rules import EXPECTATIONS, LIMITS, Rule
from paribus.questions.check.tallies import NO_GUARANTEE, Tally, WorstCase, line_of
from paribus.questions.check.violations import Measures, Violation, violation_size, within_rounding
from paribus.study.solver import WHOLE_RANGE_QUERIES, EngineLike, LineSolver
from paribus.study.study import Study
from paribus.study.witness import witness_of


def tally(study: Study, rule: Rule, engine: EngineLike) -> Tally:
    found = _against_a_limit(study, rule) if rule.feature is None else _along(study, rule, engine)
    return found if found.line["rows"] else found.but(guarantee=NO_GUARANTEE)


def _along(given: Study, rule: Rule, engine: EngineLike) -> Tally:
    assert rule.feature is not None
    axis, selected = axis_for(given.table, rule.feature), rule.selects(given.described)
    study, neighbourhoods = given, around(given.table, [axis], rule.radius, rule.delta, given.seed)
    if rule.between:
        study, neighbourhoods = _within(study, neighbourhoods, *rule.between)
    tested = selected & (neighbourhoods.askable & ~neighbourhoods.single)[:, 0]
    if not axis.ordered and rule.expect != "flat":
        tested &= neighbourhoods.value[:, 0] < len(axis.feature.levels)
    room = Verdicts(rule.tolerance, EXPECTATIONS[rule.expect], study.rounding)
    solver = LineSolver(study, neighbourhoods, engine, WHOLE_RANGE_QUERIES, room)
    rows = np.flatnonzero(tested)
    violation = Violation(EXPECTATIONS[rule.expect], rule.cutoff, study.oracle, study.rounding)
    answers, bound = solver.run(violation, len(Measures._fields), tested[:, None])
    found, bound = Measures(*answers[rows, 0].T), bound[rows, 0]
    size, flips, limit = found.size, found.flips, rule.tolerance + study.rounding
    broken, rounded = size > limit, within_rounding(solver, rule, rows, found)
    row = int(rows[size.argmax()]) if broken.any() else 0
    worst = _worst_case(solver, rule, row) if broken.any() else None
    noise = 1e-12 * np.maximum(found.magnitude, study.output.is_classifier)
    proved = (bound == 0) | (size + bound <= rule.tolerance + noise)
    near = solver.unbounded
    has_ends = axis.ordered and len(rows)
    line = {
        **line_of(given, rule, [axis], worst.witness if worst else None, row),
        "violations": int(broken.sum()),
        "rows": len(rows),
        "skipped": int((selected & ~tested).sum()),
        "worst": size.max() if len(rows) else np.nan,
        "bound": (size + bound).max() if len(rows) else np.nan,
        "guarantee": Guarantee.of(bound).value,
        "unproved": int((~broken & ~rounded & ~proved).sum()),
        "flips": np.nan if rule.cutoff is None else flips[broken].sum(),
        "low": near.left[tested].min() if has_ends else np.nan,
        "high": near.right[tested].max() if has_ends else np.nan,
        "within_rounding": int(rounded.sum()),
    }
    return Tally(line, worst, [solver.neighbourhoods.axes[0]], solver.notes)


def _within(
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


def _worst_case(solver: LineSolver, rule: Rule, row: int) -> WorstCase | None:
    curve, study = solver.curve(row, 0), solver.study
    assert curve is not None
    witness = witness_of(curve, study.oracle, EXPECTATIONS[rule.expect])
    if violation_size(rule, witness) <= rule.tolerance + study.rounding / 2:
        return None
    return WorstCase(witness, plots.violation_curve(curve, witness, rule.name))


def _against_a_limit(study: Study, rule: Rule) -> Tally:
    assert rule.limit is not None
    rows, outputs = np.flatnonzero(rule.selects(study.described)), study.predictions
    size = np.maximum(LIMITS[rule.expect] * (outputs[rows] - rule.limit), 0)
    broken = size > rule.tolerance + 16 * FLOAT64_EPSILON * abs(rule.limit)
    row, witness = int(rows[size.argmax()]) if len(rows) else 0, None
    if broken.any():
        ends, inputs = (rule.limit, float(outputs[row])), study.table.rows.take(np.array([row]))
        place, words = int(study.table.positions[row]), study.output.words()
        witness = Breach(place, "", (None, None), ends, words, True, inputs.shown)
    line = {
        **line_of(study, rule, [], witness, row),
        "violations": int(broken.sum()),
        "rows": len(rows),
        **dict.fromkeys(["worst", "bound"], size.max() if len(rows) else np.nan),
    }
    return Tally(line, WorstCase(witness, None) if witness else None, [], [])
