"""Asking the model at the points where its own rounding decides, which a link marks with NaN."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.data.rows import Rows
from paribus.engines.lines.curves import Batch, Curves, Interpolation
from paribus.ir import links
from paribus.ir.output import Oracle, batch_size

Ask = Callable[[Rows, Array], Array]
"""The model's answers for some rows, each of which follows one of its columns."""

_STRIDE = 16
"""Of the points in the order of their raw scores, one in so many is asked first."""


def settled(
    curves: Curves, oracle: Oracle, link: links.Link | None = None, raw: Array | None = None
) -> Curves:
    """With the `raw` scores that the `link` was given, fewer points may have to be asked."""
    if not len(points := np.flatnonzero(np.isnan(curves.y))):
        return curves
    batch, curve = curves.batch, np.searchsorted(curves.starts, points, side="right") - 1
    row, axis, x, y = curves.row[curve], curves.axis[curve], curves.x[points], curves.y.copy()
    if curves.form in (Interpolation.LINES, Interpolation.BOUNDED):  # A knot need not be a value.
        for at in np.unique(axis):
            x[axis == at] = batch.neighbourhoods.axes[at].lattice.nearest(x[axis == at])
    is_one_output = oracle.output.column is not None
    known = (link, raw[points]) if link and raw is not None and is_one_output else None
    y[points] = answers(oracle, batch, (row, axis, x), known)
    return replace(curves, y=y)


def answers(
    ask: Ask,
    batch: Batch,
    moves: tuple[Array, Array, Array],
    known: tuple[links.Link, Array] | None,
) -> Array:
    """For rows that are each moved along an axis, and perhaps their `known` link and raw scores.

    Under a monotone link, a point that lies clearly between two with one answer has that too. So
    are most, where a booster's scores crowd so close to 1 that float32 has few values left.
    """

    def asked(which: Array) -> Array:
        y = np.empty(len(which))
        for part in blocks(len(which), batch_size(batch.table.rows)):
            row, axis, x = (each[which[part]] for each in moves)
            y[part] = ask(batch.moved(row, axis, x), batch.columns[row])
        return y

    count = len(moves[0])
    if known is None or known[1].shape != (count, 1) or not (blur := monotone_blur(known[0])):
        return asked(np.arange(count))
    raw, y = known[1][:, 0], np.full(count, np.nan)
    pivots = np.argsort(raw)[::_STRIDE]
    y[pivots] = asked(pivots)
    # Either score may be off by its blur. A probability's is that of a margin of size 4.
    reach = 2 * blur * max(4.0, float(np.abs(raw).max()))
    ends = np.concatenate([[np.nan], y[pivots], [np.nan]])
    below, above = (
        ends[np.searchsorted(raw[pivots], raw + way * reach) + (way > 0)] for way in (-1, 1)
    )
    y = np.where(np.isnan(y) & (below == above), below, y)
    rest = np.flatnonzero(np.isnan(y))
    y[rest] = asked(rest)
    return y


def monotone_blur(link: links.Link) -> float:
    """That of the score, if the link is known to be monotone in it; else 0."""
    match link:
        case links.Monotone():
            return link.blur
        case links.Chained(first, last) if first is links.sigmoid:
            return monotone_blur(last)
        case links.Decision(score, within=(low, high)) if np.isinf([low, high]).any():
            return monotone_blur(score)
    return 0.0
