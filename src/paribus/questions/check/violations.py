"""How far a curve breaks a rule, and whether rounding could explain that."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import kernel
from paribus.engines.lines.curves import Curves, Interpolation
from paribus.engines.lines.settled import settled
from paribus.ir.adapter import FLOAT64_EPSILON
from paribus.ir.output import Oracle
from paribus.questions.check.rules import EXPECTATIONS, Rule
from paribus.study.solver import LineSolver
from paribus.study.witness import Witness, witness_of


class Measures(NamedTuple):
    """For each curve: by what `size` it breaks a rule, whether it `flips` the decision against the
    rule, the `magnitude` of its outputs, and whether the model was `asked` for those."""

    size: Array
    flips: Array
    magnitude: Array
    asked: Array


@dataclass(frozen=True)
class Violation:
    """Reduces curves to their `Measures`, side by side."""

    forbidden: str
    cutoff: float | None
    oracle: Oracle
    rounding: float

    def __call__(self, curves: Curves) -> Array:
        asked, y = np.full(len(curves), curves.asked), curves.y
        if self.cutoff is not None and not curves.asked:
            y = y + (curves.batch.predictions[curves.row] - y[curves.own])[curves.owner]
            if curves.form is Interpolation.LEVELS:
                close = np.abs(y - self.cutoff) <= 8 * self.rounding
                curves = settled(replace(curves, y=np.where(close, np.nan, y)), self.oracle)
                y = curves.y
        if curves.form is Interpolation.LEVELS and self.forbidden != "range" and len(curves):
            curves = curves.ranked()
            y = curves.y
        size = self._size(curves.starts, curves.y)
        flips = (
            0 * asked
            if self.cutoff is None
            else self._size(curves.starts, 1.0 * (y >= self.cutoff))
        )
        magnitude = np.maximum.reduceat(np.abs(y), curves.starts[:-1]) if len(y) else y
        return np.column_stack(Measures(size, flips, magnitude, asked))

    def _size(self, starts: Array, y: Array) -> Array:
        signs = {"rise": [1.0], "fall": [-1.0], "range": [1.0, -1.0]}[self.forbidden]
        return np.asarray(np.max([_largest_rises(starts, sign * y) for sign in signs], axis=0))


@kernel
def _largest_rises(starts: Array, y: Array) -> Array:
    rises = np.zeros(len(starts) - 1)
    for curve in range(len(rises)):
        lowest = np.inf
        for value in y[starts[curve] : starts[curve + 1]]:
            lowest = min(lowest, value)
            rises[curve] = max(rises[curve], value - lowest)
    return rises


def within_rounding(solver: LineSolver, rule: Rule, rows: Array, found: Measures) -> Array:
    """The rows that the allowance for rounding would excuse, although the change may be real.

    A change that was read out of the model is real once it exceeds the error of float64. Below
    that, and where the model was asked in batches that may round differently, the worst pairs are
    replayed one by one. Half precision can break a rule that its weights keep.
    """
    study, (size, _, magnitude, asked) = solver.study, found
    excess, magnitude = size - rule.tolerance, np.maximum(magnitude, study.output.is_classifier)
    excused = excess <= study.rounding
    if study.is_coarse:
        return np.asarray(excused & (excess > np.where(asked, 0, -study.rounding)))
    uncertain = excused & (excess > 16 * FLOAT64_EPSILON * magnitude)
    real = (
        uncertain & (asked == 0) & (excess > 1e-12 * np.abs(study.reference_outputs).max(initial=1))
    )
    for at in np.argsort(-uncertain.astype(int) * excess / (magnitude + 1e-300))[
        : min(8, uncertain.sum())
    ]:
        curve = solver.curve(rows[at], 0)
        assert curve is not None
        witness = witness_of(curve, study.oracle, EXPECTATIONS[rule.expect], apart=True)
        if violation_size(rule, witness) - rule.tolerance > 16 * FLOAT64_EPSILON * magnitude[at]:
            return np.asarray(uncertain)
    return np.asarray(real)


def violation_size(rule: Rule, witness: Witness) -> float:
    signed = {"rise": witness.change, "fall": -witness.change}
    return signed.get(EXPECTATIONS[rule.expect], abs(witness.change))
