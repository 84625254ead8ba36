"""Running a forest's program (see `masks`) on sets of rows.

A set of rows is a line of 512 bits, so one instruction tests them all. The rows are sorted by the
feature that moves, so that those of a set have nearly the same cuts in their neighbourhoods. At
each of those cuts, in ascending order, the set goes through the cut's passages, and each leaf's
gain is added to the running scores of a word's 64 rows at once. Scores are integers, so the cut at
which a row's sum began, which depends on the other rows, does not show in the result.
"""

from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import bit, inner_kernel, ix, kernel
from paribus.engines.lanes import aligned, load, store, where
from paribus.engines.lines.trees.masks import Program
from paribus.engines.lines.trees.ranked import RankedForest
from paribus.engines.lines.trees.ranking import ranks_of

WORDS = 8
"""512 bits are the widest register, and one line of the cache."""
ROWS = 64 * WORDS
LINE = 72
"""The room for a word's scores at one cut. A power of two would crowd a few lines of the cache."""


class RowSets(NamedTuple):
    """Some rows, and room to work on `ROWS` of them.

    `slots` holds for each cell the strictest condition that it meets, or a spare one after the
    last. `conditions` holds the set that meets each, and `sets` those of one cut's passages.
    `scores[w, LINE * k + r]` is for row r of word w, k cuts after the word's lowest rank.
    """

    cuts: Array
    offsets: Array
    slots: Array
    own: Array
    conditions: Array
    sets: Array
    scores: Array


def row_sets(forest: RankedForest, program: Program, columns: Array, moving: int) -> RowSets:
    """`columns` has a line of values for each of the forest's columns."""
    cuts, offsets = forest.cuts, forest.offsets
    longest = int(np.diff(offsets[: moving + 1]).max()) + 2
    rows = RowSets(
        cuts,
        offsets,
        _slots(columns, cuts, offsets),
        np.empty(columns.shape[1]),
        aligned((len(cuts) + len(offsets) + 1) * WORDS, np.uint64),
        aligned(program.sets * WORDS, np.uint64),
        aligned(WORDS * longest * LINE, np.int64).reshape(WORDS, -1),
    )
    rows.sets[:WORDS] = ~np.uint64(0)
    rows.own[:] = forest.base[0] + program.unit * _own(program, rows)
    return rows


@kernel
def _slots(columns: Array, cuts: Array, offsets: Array) -> Array:
    slots, spare = np.empty(columns.shape[::-1], np.uint32), len(cuts) + len(offsets)
    for column in range(len(columns)):
        first, values, missing = offsets[column], columns[column], len(cuts) + 1 + column
        for row, rank in enumerate(ranks_of(cuts[first : offsets[column + 1]], values)):
            present = first + rank - 1 if rank else spare
            slots[row, column] = missing if np.isnan(values[row]) else present
    return slots


@kernel
def in_order(rows: RowSets, feature: int, left: Array, right: Array) -> tuple[Array, Array]:
    """The rows that move, sorted by value, and the ranks of their left ends, values and right ends.

    The three lines of ranks repeat their last until they fill whole words.
    """
    first = rows.offsets[feature]
    cuts = rows.cuts[first : rows.offsets[feature + 1]]
    lows, highs = ranks_of(cuts, left), ranks_of(cuts, right)
    centres, places = np.empty(len(left), np.uint32), np.zeros(len(cuts) + 2, np.int64)
    for row in range(len(left)):
        rank = rows.slots[row, feature] - first + 1
        centres[row] = rank if rank <= len(cuts) else 0
        places[ix(centres[row] + 1)] += not np.isnan(left[row])
    places = np.cumsum(places)
    count = places[-1]
    order, ranks = np.empty(count, np.int64), np.empty((3, (count + 63) & ~63), np.int64)
    for row in range(len(left)):
        if not np.isnan(left[row]):
            to = ix(places[centres[row]])
            order[to], ranks[0, to], ranks[2, to] = row, lows[row], highs[row]
            ranks[1, to] = min(max(centres[row], lows[row]), highs[row])
            places[centres[row]] += 1
    for line in ranks:
        for at in range(count, len(line)):
            line[at] = line[at - 1]
    return order, ranks


@kernel
def tested(program: Program, offsets: Array, first_cut: int, end_cut: int) -> Array:
    """The columns that the passages of these cuts test."""
    met = np.zeros(offsets[-1], np.bool_)
    for test in range(program.starts[first_cut, 0], program.starts[end_cut, 0]):
        met[program.tests[test, 1]] = True
    columns, count = np.empty(len(offsets), np.uint64), 0
    for column in range(len(offsets) - 1):
        columns[count] = column
        count += int(met[offsets[column] : offsets[column + 1]].any())
    return columns[:count]


@inner_kernel
def _fill_conditions(rows: RowSets, columns: Array, chosen: Array) -> None:
    slots, offsets, sets = rows.slots, rows.offsets, rows.conditions
    sets[WORDS * offsets[-1] :] = 0
    for column in columns:
        sets[WORDS * offsets[column] : WORDS * offsets[column + ix(1)]] = 0
    # Neighbours often meet the same condition, so they are served far apart, and need not wait.
    for place in range(min(64, len(chosen))):
        for at in range(place, len(chosen), 64):
            row, word, own = ix(chosen[at]), ix(at >> 6), bit(1, place)
            for column in columns:
                sets[ix(slots[row, column]) * ix(WORDS) + word] |= own
    for column in columns:
        above = load(sets, offsets[-1] * WORDS, WORDS)
        for cut in range(offsets[column + ix(1)] - 1, offsets[column] - 1, -1):
            above = above | load(sets, cut * WORDS, WORDS)
            store(sets, cut * WORDS, above)


@inner_kernel
def _split(tests: Array, first: int, end: int, conditions: Array, sets: Array) -> None:
    to = WORDS
    for test in range(ix(first), ix(end)):
        rows = load(sets, tests[test, 0] * WORDS, WORDS)
        above = load(conditions, tests[test, 1] * WORDS, WORDS)
        right = rows & (above | load(conditions, tests[test, 2] * WORDS, WORDS))
        store(sets, to, rows ^ right)
        store(sets, to + WORDS, right)
        to += 2 * WORDS


@kernel
def _own(program: Program, rows: RowSets) -> Array:
    count, sets = len(rows.slots), rows.sets
    tests, gainers, gains, starts = program.tests, program.gainers, program.gains, program.starts
    scores = np.zeros(count + ROWS, np.int64)
    columns = tested(program, rows.offsets, len(rows.cuts), len(starts) - 1)
    for first in range(0, count, ROWS):
        _fill_conditions(rows, columns, np.arange(first, min(first + ROWS, count)))
        for tree in range(len(rows.cuts), len(starts) - 1):
            _split(tests, starts[tree, 0], starts[tree + 1, 0], rows.conditions, sets)
            for word in range(min(WORDS, (count - first + 63) >> 6)):
                sums = load(scores, first + 64 * word, 64)
                for gain in range(ix(starts[tree, 1]), ix(starts[tree + 1, 1])):
                    sums = where(sets[ix(gainers[gain] * WORDS + word)], sums + gains[gain], sums)
                store(scores, first + 64 * word, sums)
    return scores[:count]


@kernel
def advance(
    program: Program, rows: RowSets, feature: int, columns: Array, chosen: Array, ranks: Array
) -> Array:
    """Fill in `scores` for up to `ROWS` chosen rows. Returns each word's range of ranks."""
    sets, conditions, scores = rows.sets, rows.conditions, rows.scores
    tests, gainers, gains, starts = program.tests, program.gainers, program.gains, program.starts
    windows = np.empty(((len(chosen) + 63) // 64, 2), np.int64)
    for word in range(len(windows)):
        own = ranks[:, 64 * word : 64 * word + 64]
        windows[word, 0], windows[word, 1], scores[word, :64] = own[0].min(), own[2].max(), 0
    _fill_conditions(rows, columns, chosen)
    for rank in range(windows[:, 0].min(), windows[:, 1].max()):
        cut = rows.offsets[feature] + rank
        _split(tests, starts[cut, 0], starts[cut + 1, 0], conditions, sets)
        for word in range(len(windows)):
            if windows[word, 0] <= rank < windows[word, 1]:
                at = word * scores.shape[1] + (rank - windows[word, 0]) * LINE
                sums = load(scores, at, 64)
                for gain in range(ix(starts[cut, 1]), ix(starts[cut + 1, 1])):
                    sums = where(sets[ix(gainers[gain] * WORDS + word)], sums + gains[gain], sums)
                store(scores, at + LINE, sums)
    return windows
