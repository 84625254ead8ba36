"""The rows that break a rule, each with two values that the model itself confirms."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, blocks
from paribus.data.domain import Axis
from paribus.data.rows import Rows
from paribus.ir.decisions import DECISION
from paribus.ir.output import Oracle, batch_size
from paribus.questions.check.pairs import Measures
from paribus.questions.check.rules import Rule
from paribus.study.study import Study
from paribus.study.witness import shown

COLUMNS = ("row", "id", "value_from", "value_to", "output_from", "output_to", "change", "flips")
TYPES = {"row": "int64", "flips": "boolean"} | dict.fromkeys(COLUMNS[4:7], "float64")
_DUST = 1e-7
"""On a slope, a value is shortened by no more than this share of the span."""


class Cases(NamedTuple):
    """For some `rows` of a study: two positions on each axis that moves, in the shape (2, axes,
    rows), and the model's own `outputs` there, in the shape (2, rows)."""

    rows: Array
    positions: Array
    outputs: Array

    def take(self, which: Array) -> "Cases":
        return Cases(*(each[..., which] for each in self))

    def worst(self, rule: Rule) -> "Cases":
        return self.take(np.array([rule._objective(self.outputs).argmax()]))

    def broken(self, rule: Rule, rounding: float) -> "Cases":
        objective = rule._objective
        return self.take(objective(self.outputs, rounding) > objective.tolerance)


def moved(study: Study, axes: list[Axis], rows: Array, positions: Array) -> Rows:
    if len(axes) == 1:
        return study.table.moved(rows, axes[0], positions[0])
    return study.table.domain.moved(
        rows, {e.column: x for e, x in zip(axes, positions, strict=True)}
    )


def asked(
    study: Study, axes: list[Axis], rows: Array, positions: Array, oracle: Oracle | None = None
) -> Array:
    """The model's answers for these rows, at `positions` of the shape (points, axes, rows)."""
    oracle, every = oracle or study.oracle, np.tile(rows, len(positions))
    flat, y = np.hstack(list(positions)), np.empty(len(every))
    for part in blocks(len(every), batch_size(study.table.rows)):
        inputs = moved(study, axes, every[part], flat[:, part])
        y[part] = oracle(inputs, np.full(len(part), oracle.output.column))
    return y.reshape(len(positions), len(rows))


def confirmed(study: Study, rule: Rule, axis: Axis, rows: Array, found: Measures) -> Cases:
    """With the row's own value or the shortest decimal, where that is as bad as the ends."""
    ends = np.array([found.first_high, found.second_low])
    if axis.ordered:
        ends = np.where(
            ends == study.table.position_on(axis)[rows], ends, axis.lattice.nearest(ends)
        )
    x = _readable(study, rule, axis, rows, found) if axis.ordered else ends
    outputs, read = np.array([found.before, found.after]), np.array([found.before, found.after])
    unknown = (x != ends).any(axis=0) | (found.asked == 0)
    outputs[:, unknown] = asked(study, [axis], rows[unknown], x[:, None, unknown])
    is_off = np.abs(outputs - read).max(axis=0) > study.rounding + _DUST * found.largest
    again = is_off & (x != ends).any(axis=0)
    x[:, again] = ends[:, again]
    outputs[:, again] = asked(study, [axis], rows[again], ends[:, None, again])
    return Cases(rows, x[:, None], outputs)


def _readable(study: Study, rule: Rule, axis: Axis, rows: Array, found: Measures) -> Array:
    lattice, own, within = axis.lattice, study.table.position_on(axis)[rows], rule.within or np.inf

    def chosen(low: Array, high: Array, nearest: Array) -> Array:
        nearest = lattice.nearest(nearest)
        if not lattice.discrete:
            dust = np.where(low == high, _DUST * axis.feature.span, 0.0)
            inner = np.fmax(low - dust, axis.bounds[0]), np.fmin(high + dust, axis.bounds[1])
            inner = np.minimum(inner[0], nearest), np.maximum(inner[1], nearest)
            nearest = lattice.shortest(*inner, low / 2 + high / 2)
        return np.where((low <= own) & (own <= high), own, nearest)

    least = np.clip(found.second_low - within, found.first_low, found.first_high)
    first = chosen(least, found.first_high, found.first_high)
    most = np.clip(first + within, found.second_low, found.second_high)
    x = np.array([first, chosen(found.second_low, most, found.second_low)])
    low, high = rule.between or (-np.inf, np.inf)
    fits = (low <= x[0]) & (x[0] <= x[1]) & (x[1] <= np.minimum(high, x[0] + within))
    for side in x:
        fits &= study.table.domain.allows(rows, {axis.column: side})
    return np.where(fits, x, lattice.nearest(np.array([found.first_high, found.second_low])))


def table_of(
    study: Study, ids: pd.Index, rule: Rule, axes: list[Axis], cases: Cases
) -> pd.DataFrame:
    """For a limit there are no values, and the output goes from the limit to the row's own."""
    before, after = cases.outputs
    columns = {"row": study.table.positions[cases.rows], "id": ids[cases.rows]}
    for name, positions in zip(("value_from", "value_to"), cases.positions, strict=True):
        values = [shown(study.table, axis, x) for axis, x in zip(axes, positions, strict=True)]
        cells = (
            zip(*values, strict=True) if axes[1:] else values[0] if axes else [None] * len(after)
        )
        columns[name] = pd.Series(list(cells), dtype=object)
    columns |= {"output_from": before, "output_to": after, "change": after - before}
    return pd.DataFrame(columns | {"flips": pd.array(_flips(study, rule, axes, cases), "boolean")})


def _flips(study: Study, rule: Rule, axes: list[Axis], cases: Cases) -> Array:
    """At the rule's cut-off, or else by the model's own decision, if it makes one."""
    if axes and rule.cutoff is not None:
        before, after = cases.outputs >= rule.cutoff
    elif axes and study.output.scale == DECISION:
        before, after = cases.outputs
    elif axes and study.adapter.is_classifier and len(cases.rows):
        oracle = Oracle(study.adapter, study.output_on(DECISION))
        before, after = asked(study, axes, cases.rows, cases.positions, oracle)
    else:
        return np.full(len(cases.rows), None)
    return np.asarray(before != after)
