"""The part of each line that exists, where the schema's requirements tie its feature to others.

Most often that is one run of values, so the neighbourhood just ends sooner, and no engine need
know. Where it has gaps, a curve is found across them, and then reduced to the points that exist.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.data.domain import Axis, Domain
from paribus.data.neighbourhoods import Neighbourhoods
from paribus.engines.lines.curves import Curves, Interpolation
from paribus.engines.lines.derived.pieces import monotone_pieces


class _Runs(NamedTuple):
    """By row and in ascending order: runs of values that are all `allowed`, or none of them.

    `unknown` marks the rows on whose line a requirement turns too often to be followed.
    """

    row: Array
    low: Array
    high: Array
    allowed: Array
    unknown: Array


def narrowed(neighbourhoods: Neighbourhoods, domain: Domain) -> Neighbourhoods:
    """From the first to the last value that each row may take. Its own is always among them."""
    tied = [at for at, axis in enumerate(neighbourhoods.axes) if axis.column in domain.tied]
    if not tied:
        return neighbourhoods
    left, right = neighbourhoods.left.copy(), neighbourhoods.right.copy()
    gapped = np.zeros(left.shape, dtype=bool)
    if neighbourhoods.gapped is not None:
        gapped |= neighbourhoods.gapped
    for at in tied:
        axis = neighbourhoods.axes[at]
        if not axis.ordered:
            stuck = _without_other_level(domain, axis)
            left[stuck, at] = right[stuck, at] = 0
            continue
        runs = _runs(domain, axis, left[:, at], right[:, at])
        kept = np.flatnonzero(runs.allowed | runs.unknown[runs.row])
        rows, first, count = np.unique(runs.row[kept], return_index=True, return_counts=True)
        first, last = kept[first], kept[first + count - 1]
        gapped[rows, at] |= (last - first >= count) | runs.unknown[rows]
        for ends, new, end in zip(
            (left, right), (runs.low[first], runs.high[last]), axis.ends, strict=True
        ):
            ends[rows, at] = np.where(np.isinf(ends[rows, at]) & (new == end), ends[rows, at], new)
    return replace(neighbourhoods, left=left, right=right, gapped=gapped)


def first_allowed(domain: Domain, axis: Axis, x: Array, left: Array, right: Array) -> Array:
    """`x` for the rows that may go there. For others, the first value from `left` to `right` that
    they may take, or NaN."""
    if axis.column not in domain.tied:
        return x
    runs, found = _runs(domain, axis, left, right), np.full(len(x), np.nan)
    found[runs.row[runs.allowed][::-1]] = runs.low[runs.allowed][::-1]
    return np.where(domain.allows(np.arange(len(x)), {axis.column: x}), x, found)


def _without_other_level(domain: Domain, axis: Axis) -> Array:
    rows = np.arange(len(domain.values))
    for code in range(len(axis.feature.levels)):
        allowed = domain.allows(rows, {axis.column: np.full(len(rows), float(code))})
        rows = rows[~allowed | (domain.values[rows, axis.column] == code)]
    return rows


def _runs(domain: Domain, axis: Axis, left: Array, right: Array) -> _Runs:
    plain, own = replace(axis, lattice=axis.lattice.plain), domain.values[:, axis.column]
    left = np.where(np.isinf(left), np.fmin(axis.ends[0], own), left)
    right = np.where(np.isinf(right), np.fmax(axis.ends[1], own), right)
    moving, unknown = np.flatnonzero(~np.isnan(left)), np.zeros(len(left), dtype=bool)
    starts = [(moving, np.maximum(x, left)[moving]) for x in (left, own, plain.lattice.after(own))]
    for each in domain.requirements:
        if axis.column in domain.inputs(each.excess):
            starts.append(_turns(replace(domain, requirements=(each,)), plain, left, right))
            unknown[np.setdiff1d(moving, starts[-1][0])] = True
    row, low = _in_order(*map(np.concatenate, zip(*starts, strict=True)))
    is_last = np.diff(row, append=-1) != 0
    high = np.minimum(np.where(is_last, np.inf, plain.lattice.before(np.roll(low, -1))), right[row])
    is_own = low == own[row]
    low, high = np.where(is_own, low, [axis.lattice.up(low), axis.lattice.down(high)])
    row, low, high = (each[low <= high] for each in (row, low, high))
    return _Runs(row, low, high, domain.allows(row, {axis.column: low}), unknown)


def _turns(domain: Domain, axis: Axis, left: Array, right: Array) -> tuple[Array, Array]:
    """The rows and values from which on the domain's one requirement may be kept, or broken."""
    pieces = monotone_pieces([domain.requirements[0].excess], domain, axis, left, right)
    at_low, at_high = (
        domain.allows(pieces.row, {axis.column: x}) for x in (pieces.low, pieces.high)
    )
    row, low, high, wanted = (
        each[at_low != at_high] for each in (pieces.row, pieces.low, pieces.high, at_high)
    )
    turns = axis.lattice.bisect(
        low, high, lambda at, x: domain.allows(row[at], {axis.column: x}) == wanted[at]
    )
    return np.append(pieces.row, row), np.append(pieces.low, turns)


def _in_order(row: Array, x: Array, *more: Array) -> tuple[Array, ...]:
    """By row and then by value. Of equal points, the first is kept."""
    order = np.lexsort((x, row))
    order = order[(np.diff(row[order], prepend=-1) != 0) | (x[order] != np.roll(x[order], 1))]
    return tuple(each[order] for each in (row, x, *more))


def across_gaps(curves: Curves) -> Curves:
    """Curves of one axis, as those of their corners that exist, and the ends of each gap.

    The output at those ends is NaN, for `settled` to ask the model. No extreme lies elsewhere.
    """
    near, axis = curves.batch.neighbourhoods, curves.batch.neighbourhoods.axes[curves.axis[0]]
    domain = curves.batch.table.domain.take(curves.row)
    runs = _runs(domain, axis, near.left[curves.row, curves.axis], curves.right)
    x, y, owner = axis.lattice.nearest(curves.x), curves.y, curves.owner
    if curves.form is Interpolation.STEPS:
        x, y, owner = np.append(x, curves.step_ends()), np.tile(y, 2), np.tile(owner, 2)
    owner, x, y = _in_order(
        np.concatenate([np.arange(len(curves)), owner, runs.row, runs.row]),
        np.concatenate([curves.value, x, runs.low, runs.high]),
        np.concatenate([curves.y[curves.own], y, np.full(2 * len(runs.row), np.nan)]),
    )
    kept = domain.allows(owner, {axis.column: x})
    points = starts_of(np.bincount(owner[kept])), x[kept], y[kept], Interpolation.POINTS
    return Curves(curves.batch, curves.row, curves.axis, *points, curves.exact & ~runs.unknown)
