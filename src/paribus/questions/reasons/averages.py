"""The mean gain when one feature takes the values of other applicants."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, Name, blocks
from paribus.core.errors import InputError, listing
from paribus.data.domain import Axis
from paribus.engines.lines.curves import Curves, Interpolation
from paribus.ir.decisions import DECISION
from paribus.ir.output import batch_size
from paribus.questions.reasons.refusals import Refusals
from paribus.study.study import Study

_NEAR_SHARE, _NEAR_LEAST = 0.1, 20
"""A tenth of the accepted rows is near the cut-off, but a mean over fewer than 20 is noise."""
_MOST_VALUES = 1_000
"""For one cell, a model that is no step function is asked about so many values at most."""


class _Values(NamedTuple):
    """Distinct positions in order, and the share of the other applicants that has each."""

    x: Array
    share: Array


def near_the_cutoff(refusals: Refusals) -> Array:
    """The tenth of the accepted reference rows that were accepted most narrowly."""
    deciding = refusals.aim.deciding
    short = refusals.aim.goal.shortfall(deciding.reference_outputs)
    if deciding.output.scale == DECISION:  # It takes the score to tell who is near.
        scored = refusals.scored
        merit = np.sign(scored.way.sum()) * scored.whole.reference_outputs
        short = np.where(short <= 0, merit.min() - merit, 1)
    if not len(accepted := short[short <= 0]):
        raise InputError(
            "No row gets what is wanted, so none is just above the cut-off. Pass accepted "
            "applicants too, in X or as the schema, or choose another method."
        )
    count = min(len(accepted), max(_NEAR_LEAST, int(np.ceil(_NEAR_SHARE * len(accepted)))))
    return np.flatnonzero((short <= 0) & (short >= np.sort(accepted)[-count]))


def mean_gains(refusals: Refusals, others: Array) -> tuple[Array, Array]:
    """With the values of these reference rows, missing ones too. And the error bound."""
    study, inner, outer = refusals.study, {}, {}
    for axis in refusals.axes:
        x, counts = np.unique(study.reference.position_on(axis)[others], return_counts=True)
        # A requirement leaves each row other values, so along its columns the model is asked.
        on_curve = np.full(len(x), axis.ordered and axis.column not in study.table.domain.tied)
        if on_curve.any():
            on_curve = (axis.ends[0] <= x) & (x <= axis.ends[1]) & (axis.lattice.up(x) == x)
        inner[axis.name] = _Values(x[on_curve], counts[on_curve] / len(others))
        outer[axis.name] = _Values(x[~on_curve], counts[~on_curve] / len(others))
    sums, error_bound = refusals.reduced(_AlongSteps(inner), 1)
    sums, thinned = np.where(error_bound == 0, sums[:, :, 0], np.nan), []
    error_bound = np.zeros(sums.shape)
    for at, axis in enumerate(refusals.axes):
        rest, values = np.flatnonzero(np.isnan(sums[:, at])), inner[axis.name]
        if len(rest) and len(values.x) > _MOST_VALUES and refusals.engine != "exact":
            values, error_bound[rest, at] = _quantiles(values), np.nan
            thinned.append(axis.name)
        sums[rest, at] = _asked(study, rest, axis, values)
        sums[:, at] += _asked(study, np.arange(len(sums)), axis, outer[axis.name])
    if thinned:
        refusals.notes.append(
            f"For {listing(thinned)}, the mean is over {_MOST_VALUES:,} quantiles of the other "
            "applicants' values. With engine='exact' it is over all of them."
        )
    return refusals.gains(sums), error_bound


@dataclass(frozen=True)
class _AlongSteps:
    """Each step's output, times the share of the values on it. NaN for any other kind of curve."""

    values: dict[Name, _Values]

    def __call__(self, curves: Curves) -> Array:
        if curves.form is not Interpolation.STEPS:
            return np.full((len(curves), 1), np.nan)
        before, whole = np.zeros(len(curves.x)), np.zeros(len(curves))
        for at, axis in enumerate(curves.batch.neighbourhoods.axes):
            own, points = self.values[axis.name], curves.axis[curves.owner] == at
            below = np.append(0, np.cumsum(own.share))
            before[points] = below[np.searchsorted(own.x, curves.x[points])]
            whole[curves.axis == at] = below[-1]
        after = np.append(before[1:], 0)
        before[curves.starts[:-1]], after[curves.starts[1:] - 1] = 0, whole
        return np.add.reduceat(curves.y * (after - before), curves.starts[:-1])[:, None]


def _quantiles(values: _Values) -> _Values:
    below = np.cumsum(values.share)
    middles = (np.arange(_MOST_VALUES) + 0.5) * below[-1] / _MOST_VALUES
    x, counts = np.unique(values.x[np.searchsorted(below, middles)], return_counts=True)
    return _Values(x, counts * below[-1] / _MOST_VALUES)


def _asked(study: Study, rows: Array, axis: Axis, values: _Values) -> Array:
    """Each output, times its share. A value that a requirement rules out changes nothing."""
    sums, count = np.zeros(len(rows)), len(values.x)
    if count and len(rows):
        for part in blocks(len(rows), max(1, batch_size(study.table.rows) // count)):
            which, x = rows[part].repeat(count), np.tile(values.x, len(part))
            allowed = study.table.domain.allows(which, {axis.column: x})
            x = np.where(allowed, x, study.table.values[which, axis.column])
            moved = study.table.moved(which, axis, x)
            sums[part] = study.oracle(moved, study.columns[which]).reshape(-1, count) @ values.share
    return sums
