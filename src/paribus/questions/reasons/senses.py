"""The way in which each feature ought to help an applicant."""

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.data.domain import Axis
from paribus.data.table import Table
from paribus.ir.output import batch_size
from paribus.study.gate import Side
from paribus.study.study import Study

SIGNS = {"up": 1.0, "down": -1.0, None: 0.0}
_PAIRS = 200
"""The mean of so many differences has the right sign unless it is under a seventh of their
scatter, and costs 400 predictions for each feature."""
_FEWEST_VALUES = 20
"""Fewer reference rows say less about the usual values than the schema does."""


def ranks_on(axis: Axis, positions: Array) -> Array:
    """Numbers that grow as the feature goes up. NaN for levels that have no order.

    Two levels can always be put in order, since only one change is possible from each.
    """
    if axis.ordered:
        return positions
    count, ranks = len(axis.feature.levels), axis.feature.ranks
    if ranks is None:
        ranks = np.arange(count) if count == 2 else np.full(count, np.nan)
    return np.asarray(np.append(ranks, np.nan)[np.fmin(positions, count).astype(np.int64)])


def slopes_of(study: Study, axes: list[Axis]) -> Array:
    """For each axis, 1 if more of it raises the output, -1 if that lowers it, and 0 if neither.

    The model's declared constraint says so, or else its average over the reference rows. So the
    partitions of a table agree.
    """
    declared = _declared(study)
    slopes = np.array([declared.get(axis.name, 0.0) for axis in axes])
    unknown = np.flatnonzero(slopes == 0)
    for part in blocks(len(unknown), max(1, batch_size(study.table.rows) // (2 * _PAIRS))):
        rises = _mean_rises(study, [axes[at] for at in unknown[part]])
        slopes[unknown[part]] = np.sign(rises) * (np.abs(rises) > study.rounding)
    return slopes


def _declared(study: Study) -> dict[object, float]:
    """A constraint is about the second of two classes, and not about a scorecard's points."""
    output, names = study.output, study.table.rows.unrelated.names
    if len(output.classes) > 2 or output.scale == "points":
        return {}
    turn = -1.0 if output.is_classifier and output.column == 0 else 1.0
    return {names[at]: turn * sign for at, sign in study.adapter.monotone.items()}


def _mean_rises(study: Study, axes: list[Axis]) -> Array:
    """From a low value of each feature to a high one, in reference rows that are otherwise real."""
    reference, pairs = study.reference, [_pairs(study.reference, axis) for axis in axes]
    owner = np.repeat(np.arange(len(axes)), [each.shape[1] for each in pairs])
    if not len(owner):
        return np.zeros(len(axes))
    drawn = np.random.default_rng(study.seed).permutation(max(_PAIRS, len(reference)))
    rows = np.tile(np.resize(drawn[:_PAIRS] % len(reference), len(owner)), 2)
    x, moving = np.hstack(pairs).ravel(), np.tile(owner, 2)
    changes = {
        axis.column: np.where(moving == at, x, reference.values[rows, axis.column])
        for at, axis in enumerate(axes)
    }
    exists = np.flatnonzero(reference.domain.allows(rows, changes))
    columns = study.output.columns(study.reference_scores)[rows]
    outputs = np.full(len(rows), np.nan)
    side = Side.of(study.oracle, reference.domain.moved(rows, changes), columns)
    outputs[exists] = side.answers(exists)
    low, high = outputs.reshape(2, -1)
    return np.bincount(owner, np.nan_to_num(high - low), len(axes)) / _PAIRS


def _pairs(reference: Table, axis: Axis) -> Array:
    """Low positions and high ones: the lowest with the highest, and so on inward."""
    feature, x = axis.feature, reference.position_on(axis)
    x = x[~np.isnan(ranks_on(axis, x))]
    if axis.ordered:
        x = np.clip(x[~np.isin(x, axis.lattice.holes)], *axis.ends)
    if len(x) < _FEWEST_VALUES or not np.ptp(x):
        x = _typical(axis, x) if axis.ordered else np.arange(float(len(feature.levels)))
    x = x[~np.isnan(ranks_on(axis, x))]
    x = x[np.argsort(ranks_on(axis, x))]
    if not (count := np.count_nonzero(x != x[::-1]) // 2):
        return np.empty((2, 0))
    places = (np.arange(_PAIRS) * 2 + 1) * count // (2 * _PAIRS)
    return np.array([x[places], x[::-1][places]])


def _typical(axis: Axis, known: Array) -> Array:
    """Evenly over the bulk, or the bounds, or a span to either side of the known values."""
    middle, span = np.median(known) if len(known) else 0.0, axis.feature.span
    ends = np.where(np.isfinite(axis.bounds), axis.bounds, [middle - span, middle + span])
    if axis.feature.bulk and np.ptp(axis.feature.bulk):
        ends = np.array(axis.feature.bulk)
    low, high = np.clip(ends, *axis.ends)
    return axis.lattice.nearest(np.linspace(low, high, 2 * _PAIRS))
