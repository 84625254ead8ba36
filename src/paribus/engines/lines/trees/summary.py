"""The statistics of a forest of small trees, from the scores of `row_sets`, without its curves."""

from typing import Any, NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines import lanes
from paribus.engines.kernel import inline_kernel, ix, kernel
from paribus.engines.lanes import larger, load, smaller, store, where
from paribus.engines.lines.curves import side_means
from paribus.engines.lines.trees.masks import Program
from paribus.engines.lines.trees.row_sets import LINE, ROWS, RowSets, advance, in_order, tested

_LANES = 16
"""Rows that pass their cuts together. With more, their state would not stay in registers."""
_RAW, _LEFT, _CENTRE, _LOWEST, _HIGHEST, _RISE, _FALL, _ABOVE, _BELOW, _LAST_Y, _LAST_X = range(11)
"""The lines of `own`, each with an entry for each lane. `_pass` takes the rows' raw scores and left
ends. It gives their outputs, the four extremes, the areas above and below the value, and the last
point."""


class Outlet(NamedTuple):
    """From a raw score to the output: perhaps through a sigmoid, and then along a line."""

    has_sigmoid: bool
    factor: float
    constant: float


@inline_kernel
def _output(raw: Any, outlet: Outlet) -> Any:
    if outlet.has_sigmoid:
        raw = lanes.sigmoid(raw)
    return raw * outlet.factor + outlet.constant


@kernel
def summarise(
    program: Program,
    rows: RowSets,
    neighbourhoods: tuple[Array, Array, Array],
    whole: Array,
    outlet: Outlet,
    predictions: Array,
    statistics: tuple[Array, ...],
    places: Array,
) -> None:
    """Write each statistic at `row * axes + places[feature]`, anchored at the predictions.

    They are those of the curves, but no point is written down: sixteen rows go through all their
    near cuts together. `neighbourhoods` holds the left ends, values and right ends, by feature.
    """
    left, value, right = neighbourhoods
    axes, own = len(statistics[0]) // len(predictions), np.empty((_LAST_X + 1, _LANES))
    at_value = np.empty(_LANES, np.int64)
    for feature in range(len(left)):
        first_cut, end_cut = rows.offsets[feature], rows.offsets[feature + 1]
        columns, cuts = tested(program, rows.offsets, first_cut, end_cut), rows.cuts[first_cut:]
        order, ranks = in_order(rows, feature, left[feature], right[feature])
        for first in range(0, len(order), ROWS):
            chosen = order[first : first + ROWS]
            windows = advance(program, rows, feature, columns, chosen, ranks[:, first:])
            for lane in range(0, len(chosen), _LANES):
                scores, lowest = rows.scores[lane >> 6], windows[lane >> 6, 0]
                place, at = (lane & 63) - lowest * LINE, first + lane
                for k in range(_LANES):
                    row = ix(chosen[min(lane + k, len(chosen) - 1)])
                    at_value[k] = scores[ix(place + k + ranks[1, at + k] * LINE)]
                    own[_RAW, k], own[_LEFT, k] = rows.own[row], left[feature, row]
                _pass(scores, place, cuts, ranks, at, at_value, program.unit, outlet, own)
                for k in range(min(_LANES, len(chosen) - lane)):
                    row = ix(chosen[lane + k])
                    cell = ix(chosen[lane + k] * axes + places[feature])
                    end, centre = right[feature, row], own[_CENTRE, k]
                    statistics[0][cell] = predictions[row] + (own[_LOWEST, k] - centre)
                    statistics[1][cell] = predictions[row] + (own[_HIGHEST, k] - centre)
                    statistics[2][cell], statistics[3][cell] = own[_RISE, k], own[_FALL, k]
                    above = own[_ABOVE, k] + (own[_LAST_Y, k] - centre) * (
                        end + whole[feature] - own[_LAST_X, k]
                    )
                    statistics[4][cell] = side_means(
                        above, own[_BELOW, k], value[feature, row], own[_LEFT, k], end
                    )


@inline_kernel
def _pass(
    scores: Array,
    place: int,
    cuts: Array,
    ranks: Array,
    at: int,
    at_value: Array,
    unit: float,
    outlet: Outlet,
    own: Array,
) -> None:
    low, middle = load(ranks, at, _LANES), load(ranks, ranks.shape[1] + at, _LANES)
    high = load(ranks, 2 * ranks.shape[1] + at, _LANES)
    first, last = ranks[0, at], ranks[2, at]
    for k in range(1, _LANES):
        first, last = min(first, ranks[0, ix(at + k)]), max(last, ranks[2, ix(at + k)])
    raw, x, zero = load(own, 0, _LANES), load(own, _LANES, _LANES), load(at_value, 0, _LANES)
    centre = y = lowest = highest = _output(raw, outlet)
    rise = fall = above = below = raw - raw
    before = zero
    for rank in range(first, last + 1):
        score = load(scores, place + rank * LINE, _LANES)
        now = _output(raw + unit * lanes.as_floats(score - zero), outlet)
        started = low < rank
        changed = started & ~(high < rank) & (score != before)
        cut = cuts[ix(rank - 1)] if rank > first else 0.0
        area, is_above = (y - centre) * (cut - x), middle < rank
        above = where(changed & is_above, above + area, above)
        below = where(changed & ~is_above, below + area, below)
        x, y, before = where(changed, cut, x), where(changed | ~started, now, y), score
        lowest = where(started, smaller(lowest, y), y)
        highest = where(started, larger(highest, y), y)
        rise, fall = larger(rise, y - lowest), larger(fall, highest - y)
    for line, each in enumerate((centre, lowest, highest, rise, fall, above, below, y, x)):
        store(own, (_CENTRE + line) * _LANES, each)
