"""The line of the report for a rule with `scope="near"`, and its rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, blocks
from paribus.core.guarantee import Guarantee
from paribus.data.domain import Axis
from paribus.data.rows import Rows
from paribus.data.schema import to_entries
from paribus.ir.decisions import DECISION
from paribus.ir.output import Oracle, batch_size
from paribus.questions.check import violations
from paribus.questions.check.claims import claim_of, reach_of
from paribus.questions.check.near_witnesses import Witnesses
from paribus.questions.check.rules import Rule, axes_of
from paribus.questions.check.tallies import Tally, WorstCase, line_of, runs_of, stacked, untested
from paribus.report.labels import labelled
from paribus.study import gate
from paribus.study.near import BROKEN, OPEN, RowVerdicts, near_rows, unknown_spans
from paribus.study.solver import EngineLike
from paribus.study.study import Study
from paribus.study.vicinity import Reach, TableVicinity, moving_axes
from paribus.study.witness import Witness

_NOTHING_MOVES = (
    "No amount can move so little: a whole number moves only if that reaches the next one. Raise "
    "around, or let other features move."
)


class _Part(NamedTuple):
    """The tested rows that follow one class."""

    lines: pd.DataFrame
    violations: pd.DataFrame
    witnesses: Witnesses
    notes: list[str]


def near_the_rows(study: Study, rule: Rule, engine: EngineLike, time_limit: float) -> Tally:
    axes = axes_of(study.table, rule)
    deltas = {
        e.column: reach_of(rule, e) for e in axes if rule.delta or rule.radius or not e.ordered
    }
    moving = dict.fromkeys(
        [*moving_axes(study.table, rule.moving), *(e for e in axes if e.ordered)]
    )
    reach = Reach(rule.around or 0, list(moving), deltas)
    if doubts := study.doubts(reach.moved):
        return untested(study, rule, axes, " ".join(doubts))
    if rule._is_stability and study.table.kind.has_columns and not reach.moved:
        why = unknown_spans(study, reach) or study.guesses(reach.moving) or [_NOTHING_MOVES]
        return untested(study, rule, axes, why[0])
    selected = np.flatnonzero(rule.selects(study.described))
    claim, columns, parts = claim_of(study.table, rule), study.columns[selected], []
    for column in np.unique(columns).tolist():
        own = study.about(replace(study.output, column=column))
        found = near_rows(
            [own], claim, reach, selected[columns == column], engine, time_limit, not axes
        )
        parts.append(_part(own, rule, axes, found))
    if not any(len(each.lines) for each in parts):
        return untested(study, rule, axes, "").but(skipped=len(selected))
    tally = _tally(study, rule, axes, parts)
    return tally.but(skipped=len(selected) - tally.line["rows"])


def _can_move(rule: Rule, axes: list[Axis], found: RowVerdicts) -> Array:
    """The rows near which the rule's own features have two values to compare."""
    if not axes or not isinstance(vicinity := found.vicinity, TableVicinity):
        return np.ones(len(found.rows), bool)
    ends = vicinity.ends(found.rows, np.full(len(found.rows), rule.around))
    places, (first, last) = (
        [vicinity.space.at(e.column) for e in axes],
        rule.between or (-np.inf, np.inf),
    )
    low, high = np.maximum(ends.low[:, places], first), np.minimum(ends.high[:, places], last)
    return np.asarray((low < high).any(axis=1) & (found.bound > -np.inf))


def _part(study: Study, rule: Rule, axes: list[Axis], found: RowVerdicts) -> _Part:
    tested, vicinity = _can_move(rule, axes, found), found.vicinity
    has_bound = (found.bound < np.inf) | (found.value == np.inf)  # A share of 0 is infinite.
    lines = pd.DataFrame(
        {
            "row": study.table.positions[found.rows],
            "id": study.ids[found.rows],
            "status": found.status,
            "worst": np.maximum(found.value, 0.0) + 0.0,
            "bound": np.where(has_bound, np.maximum(found.bound, 0.0) + 0.0, np.nan),
            "safe_around": found.safe_around,
        }
    )
    broken = np.flatnonzero(tested & (found.status == BROKEN))
    rows, outputs = found.rows[broken], found.outputs[:, broken]
    inputs = vicinity.inputs(
        np.vstack(list(found.inputs[:, broken])), np.tile(rows, len(found.inputs))
    )
    witnesses = Witnesses.of(study, rule, axes, rows, inputs, outputs)
    flips = pd.array(_flips(study, rule, inputs, outputs), "boolean")
    table = witnesses.lines.assign(flips=flips)[
        [*violations.COLUMNS, *(["others"] if axes else [])]
    ]
    return _Part(lines[tested], table, witnesses, found.notes)


def _flips(study: Study, rule: Rule, inputs: Rows, outputs: Array) -> Array:
    """At the rule's cut-off, or else by the model's own decision, if it makes one."""
    if len(outputs) > 1 and rule.cutoff is not None:
        before, after = outputs >= rule.cutoff
    elif len(outputs) > 1 and study.output.scale == DECISION:
        before, after = outputs
    elif len(outputs) > 1 and study.adapter.is_classifier:
        side = gate.Side.of(Oracle(study.adapter, study.output_on(DECISION)), inputs)
        asked = [side.answers(part) for part in blocks(len(inputs), batch_size(inputs))]
        before, after = np.concatenate([np.empty(0), *asked]).reshape(2, -1)
    else:
        return np.full(outputs.shape[1], None)
    return np.asarray(before != after)


def _tally(study: Study, rule: Rule, axes: list[Axis], parts: list[_Part]) -> Tally:
    lines = stacked([each.lines for each in parts]).sort_values("row", ignore_index=True)
    broken = stacked([each.violations for each in parts]).sort_values("row", ignore_index=True)
    size, bound = lines["worst"].max(), lines["bound"].max(skipna=False)
    noise = study.rounding / rule._objective.unit(study.reference_outputs)
    is_open = lines["status"] == OPEN
    is_rounded = is_open & (lines["bound"] <= rule._objective.tolerance + 2 * noise)
    line, worst = line_of(study, rule, axes), None
    if len(broken):
        of_row = partial(_witness_of, [each.witnesses for each in parts])
        top = lines.loc[lines["worst"].where(lines["status"] == BROKEN).idxmax()]
        witness, own = of_row(top["row"]), broken[broken["row"] == top["row"]].to_dict("records")[0]
        assert witness is not None
        line, worst = (
            line_of(study, rule, axes, witness, own["id"]),
            WorstCase(witness, None, of_row),
        )
        with labelled(to_entries(study.schema)):
            line = {**line, **parts[0].witnesses.told(own)}
    if np.isnan(bound):
        guarantee = Guarantee.SAMPLED
    elif bound <= size + noise and not is_open.any():
        guarantee, bound = Guarantee.EXACT, size
    else:
        guarantee = Guarantee.BOUNDED
    notes = list(dict.fromkeys(note for each in parts for note in each.notes))
    tally = Tally(line, worst, axes, notes, runs_of(lines["row"].to_numpy()), broken, near=lines)
    return tally.but(
        violations=len(broken),
        rows=len(lines),
        worst=size,
        bound=bound,
        guarantee=guarantee.value,
        unproved=int((is_open & ~is_rounded).sum()),
        within_rounding=int(is_rounded.sum()),
        flips=np.nan if rule.cutoff is None or rule.limit is not None else broken["flips"].sum(),
    )


def _witness_of(parts: list[Witnesses], row: int) -> Witness | None:
    return next(filter(None, (each.of_row(row) for each in parts)), None)
