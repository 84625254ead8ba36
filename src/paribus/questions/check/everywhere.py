"""The line of the report for a rule with `scope="all"`."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from paribus.core.aliases import Record, TableLike
from paribus.core.errors import listing
from paribus.core.guarantee import Guarantee
from paribus.data.neighbourhoods import position_of
from paribus.data.schema import to_entries
from paribus.engines.regions.region import Pairs, Region
from paribus.ir.adapter import FLOAT64_EPSILON
from paribus.questions.check import counterexamples, on_rows
from paribus.questions.check.claims import claim_of
from paribus.questions.check.rules import Rule, axes_of
from paribus.questions.check.tallies import WITNESS_COLUMNS, Tally, WorstCase, line_of, untested
from paribus.report.labels import labelled
from paribus.report.text import called, counted, number, position
from paribus.study.regions import Example, Extremum, RegionSolver
from paribus.study.solver import EngineLike
from paribus.study.study import Study

_NO_INPUT = "No input could be tested: none meets the filter, or the feature can't move."
_NO_MOVE = "No two inputs were found that both meet the filter and lie within the rule's reach."

_NAMED_CHANGES = 4
"""A sentence names so many. The page has the whole input as a table."""


def on_all_inputs(study: Study, rule: Rule, engine: EngineLike, time_limit: float) -> Tally:
    axes = axes_of(study.table, rule)
    solver = RegionSolver([study], claim_of(study.table, rule), engine, time_limit)
    rows = cache(lambda: on_rows.tally(study, rule, engine, time_limit))
    found = solver.maximise(lambda: _known(study, rows) if axes else None)
    tally = _tally(solver, rule, found, time_limit)
    if tally.worst or rows.cache_info().currsize or not solver.allows_rows:
        return with_rows(tally, study, rule, rows())
    return tally


def _known(study: Study, rows: Callable[[], Tally]) -> tuple[int, TableLike] | None:
    if (worst := rows().worst) is None:
        return None
    return int((study.table.positions == worst.witness.row).argmax()), worst.witness.inputs


def with_rows(tally: Tally, study: Study, rule: Rule, rows: Tally) -> Tally:
    """The given rows count, also where the schema does not allow them.

    But a filter on a column that moves binds both ends of a move here, and only the row there.
    """
    line, own, is_bound = dict(tally.line), rows.line, _filters_a_move(study, rule)
    if not is_bound:
        tally = tally._replace(tested=rows.tested, violations=rows.violations, breaks=rows.breaks)
    if rows.worst is not None and (not is_bound or rule.selects(rows.worst.witness.inputs).all()):
        if line["violations"] and own["worst"] <= line["worst"] + study.rounding:
            return tally
        line |= {key: own[key] for key in (*WITNESS_COLUMNS, "worst", "differences", "remark")}
        line |= {"violations": 1, "unproved": 0, "bound": np.maximum(line["bound"], own["worst"])}
        return tally._replace(line=_guaranteed(line, study), worst=rows.worst)
    if is_bound or not own["worst"] > line["worst"]:
        return tally
    line |= {"worst": own["worst"], "bound": np.maximum(line["bound"], own["worst"])}
    if not line["violations"] and not line["unproved"] and own["worst"] > rule._objective.tolerance:
        line |= {"unproved": 1, "remark": _hidden_by_rounding(own["worst"])}
    return tally._replace(line=_guaranteed(line, study))


def _filters_a_move(study: Study, rule: Rule) -> bool:
    domain, moved = study.table.domain, {axis.column for axis in axes_of(study.table, rule)}
    columns = [position_of(name, study.table.rows.names) for name in rule.where or ()]
    formulas = [domain.formulas[at] for at in columns if at in domain.formulas]
    return bool(moved & set(map(domain.owner, columns)).union(*map(domain.inputs, formulas)))


def _tally(solver: RegionSolver, rule: Rule, found: Extremum, time_limit: float) -> Tally:
    study, axes = solver.study, axes_of(solver.study.table, rule)
    objective = rule._objective
    notes = [f"Not exact for all inputs: {found.unread}."] if found.unread else []
    line = {**line_of(study, rule, axes), **_extent(solver.region, rule)}
    line["bound"] = np.maximum(max(found.bound, found.value), 0.0) if not found.unread else np.nan
    if found.worst and objective(found.worst.outputs, study.rounding) > objective.tolerance:
        example = solver.witness(found.worst)
        if doubts := study.doubts(each.axis for each in solver.changes(example)):
            line |= {"unproved": 1, "remark": " ".join(doubts)}
            return Tally(_guaranteed(line, study), None, solver.axes, notes)
        worst = _broken(solver, rule, example, line)
        return Tally(_guaranteed(line, study), worst, solver.axes, notes)
    doubt = _doubt(solver, rule, found, time_limit)
    if doubt in (_NO_INPUT, _NO_MOVE):
        return untested(study, rule, axes, doubt)
    line["worst"] = max(found.value, 0.0) + 0.0 if found.worst else np.nan
    line |= {"unproved": int(bool(doubt)), "remark": doubt or " ".join(solver.left_out())}
    return Tally(_guaranteed(line, study), None, solver.axes, notes)


def _broken(solver: RegionSolver, rule: Rule, example: Example, line: dict[str, Any]) -> WorstCase:
    """Enter the witness in the line."""
    witness, changes = counterexamples.witness_at(solver, rule, example), solver.changes(example)
    moved = {axis.column for axis in axes_of(solver.study.table, rule)}
    with labelled(to_entries(solver.study.schema)):
        others = [
            f"{called(each.axis.name)} {position(each.in_witness)}"
            for each in changes
            if each.axis.column not in moved
        ]
    whole = line_of(solver.study, rule, [], witness, solver.study.ids[[example.row]].tolist()[0])
    line |= {key: whole[key] for key in WITNESS_COLUMNS}
    meets = line["bound"] <= example.value + solver.noise
    line["bound"] = example.value if meets else line["bound"]
    line |= {"violations": 1, "worst": example.value, "differences": len(others)}
    if others:
        line["remark"] = (
            f"with {counted(len(others), 'change')}: {listing(others, _NAMED_CHANGES, str)}"
        )
    return WorstCase(witness, counterexamples.curve_through(solver, rule, example))


def _guaranteed(line: Record, study: Study) -> Record:
    if np.isnan(line["bound"]):
        return {**line, "guarantee": Guarantee.SAMPLED.value}
    meet = line["bound"] <= line["worst"] + study.rounding
    return {**line, "guarantee": (Guarantee.EXACT if meet else Guarantee.BOUNDED).value}


def _doubt(solver: RegionSolver, rule: Rule, found: Extremum, time_limit: float) -> str:
    """Why a rule that is not broken is not proved either, if so.

    The allowance for rounding never proves anything: only the noise of float64 is excused.
    """
    study, most = solver.study, max(found.bound, found.value)
    if found.bound == -np.inf:
        return _NO_INPUT
    if found.worst is None:
        return "No input was found that meets the filter, and none could be ruled out."
    if found.unread:
        return (
            "A search found no violation, but may have missed one. The rule can't be proved, "
            f"since {found.unread}."
        )
    if found.value == -np.inf:
        return "The model refuses the inputs on which the answer rests. Narrow the schema."
    sizes = np.abs(study.reference_outputs).max(), study.output.is_classifier, abs(rule.limit or 0)
    limit = rule._objective.tolerance + 16 * FLOAT64_EPSILON * max(sizes)
    if max(found.bound + solver.noise * study.is_coarse, found.value) <= limit:
        return "" if solver.region.has_content(found.worst.point) else _NO_MOVE
    if found.bound <= rule._objective.tolerance + 2 * solver.noise:
        return _hidden_by_rounding(most)
    if not found.finished:
        return f"The search stopped at its time limit of {time_limit:g} s. Raise that."
    return (
        "The bound can't be brought any closer, since the model also changes within the smallest "
        "boxes. Narrow the rule, or give it a larger tolerance."
    )


def _hidden_by_rounding(size: float) -> str:
    return (
        f"A violation of up to {number(size, 2)} can't be told from the model's own rounding. Give "
        "the rule a larger tolerance, or run the model in a higher precision."
    )


def _extent(region: Region, rule: Rule) -> Record:
    """The range of one amount that moves. Where it has no bound, that is infinite."""
    if not isinstance(region, Pairs) or len(region.moves) > 1 or region.is_vacuous:
        return {}
    (at,) = region.moves
    own, cells = region.coordinates[at], region.allowed[at]
    if not own.runs:
        return {}
    stated = np.clip(own.axis.bounds, *rule.between or (-np.inf, np.inf))
    ends = own.axis.lattice.written(np.array([own.low[cells].min(), own.high[cells].max()]))
    low, high = np.where(cells[[0, own.runs - 1]] & np.isinf(stated), stated, ends)
    return {"low": low, "high": high}
