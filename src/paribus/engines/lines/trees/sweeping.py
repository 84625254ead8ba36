"""The curves of a forest of small trees, from the scores of `row_sets`."""

from collections.abc import Iterator

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import bit, bits_below, ix, kernel, take_bit
from paribus.engines.lanes import load, store, where
from paribus.engines.lines.trees.masks import Program
from paribus.engines.lines.trees.row_sets import LINE, ROWS, RowSets, advance, in_order, tested

_POINTS = 2**18
"""At a time, so that a reduction finds them in the processor's cache."""


def sweep(
    program: Program, rows: RowSets, left: Array, right: Array
) -> Iterator[tuple[int, Array, Array, Array, Array, Array]]:
    """A feature, some rows, their counts of points, the place of each row's own value among its
    points, and the points with their scores. The ends have a line for each feature."""
    for feature, lefts in enumerate(left):
        order, ranks = in_order(rows, feature, lefts, right[feature])
        first = 0
        while first < len(order):
            found = _curves(program, rows, feature, order, ranks, lefts, first)
            yield feature, order[first : first + len(found[0])], *found
            first += len(found[0])


@kernel
def _curves(
    program: Program,
    rows: RowSets,
    feature: int,
    order: Array,
    ranks: Array,
    left: Array,
    start: int,
) -> tuple[Array, Array, Array, Array]:
    """As many as fit in about `_POINTS`, with a point wherever the score changes."""
    first_cut, cuts, unit = rows.offsets[feature], rows.cuts, program.unit
    columns = tested(program, rows.offsets, first_cut, rows.offsets[feature + 1])
    widths = ranks[2, start:] - ranks[0, start:] + 1
    size = min(widths.sum(), _POINTS + ROWS * widths.max())
    x, raw, used = np.empty(size), np.empty(size), ix(0)
    counts, centres = np.empty(len(order), np.int64), np.empty(len(order), np.int64)
    changes = np.empty(64 * (rows.scores.shape[1] // LINE // 64 + 1), np.uint64)
    first = start
    while first < len(order) and used < _POINTS:
        chosen = order[first : first + ROWS]
        windows = advance(program, rows, feature, columns, chosen, ranks[:, first:])
        for word in range(len(windows)):
            scores, lowest = rows.scores[word], windows[word, 0]
            _mark_changes(scores, windows[word, 1] - lowest, changes)
            for lane in range(min(64, len(chosen) - 64 * word)):
                at = first + 64 * word + lane
                low, centre = ranks[0, at] - lowest, ranks[1, at] - lowest
                high, row, before = ranks[2, at] - lowest, ix(order[at]), 0
                own, at_value, opening = rows.own[row], scores[ix(lane + centre * LINE)], used
                x[used] = left[row]
                raw[used] = own + unit * (scores[ix(lane + low * LINE)] - at_value)
                used += ix(1)
                for base in range(low & ~63, high, 64):
                    bits = (
                        changes[ix(base + lane)] & bits_below(high - base) & ~bits_below(low - base)
                    )
                    while bits:
                        step, bits = take_bit(bits)
                        step += base
                        x[used] = cuts[ix(first_cut + lowest + step)]
                        raw[used] = own + unit * (scores[ix(lane + (step + 1) * LINE)] - at_value)
                        used, before = used + ix(1), before + (step < centre)
                counts[at], centres[at] = used - opening, before
        first += len(chosen)
    return counts[start:first], centres[start:first], x[:used], raw[:used]


@kernel
def _mark_changes(scores: Array, steps: int, changes: Array) -> None:
    """Bit k of `changes[base + r]` tells whether row r's score changes at the cut `base + k`."""
    for base in range(0, steps, 64):
        changes[base : base + 64] = 0
        bits = load(changes, base, 64)
        for step in range(base, min(base + 64, steps)):
            changed = load(scores, step * LINE, 64) != load(scores, (step + 1) * LINE, 64)
            bits = where(changed, bits | bit(1, step - base), bits)
        store(changes, base, bits)
