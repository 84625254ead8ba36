"""The kernel for forests of small trees, which moves all rows along a feature together.

A set of rows is a line of bits, so one instruction tests 64 rows or more. The cuts of a feature
are taken in ascending order. At each, the rows whose neighbourhood holds the cut go through its
passages (see `tree_masks`), and their running scores change. Scores are integers, so the order of
the sums, which depends on the other rows, does not show in the result.
"""

from collections.abc import Iterator

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import bit, ix, kernel, take_bit
from paribus.engines.trees.masks import Program
from paribus.engines.trees.ranked import RankedForest

ROWS = 64 * 64
"""So that one word can tell which words of a set are empty."""
_ONE = np.uint64(1)


def sweep(
    forest: RankedForest, program: Program, values: Array, left: Array, right: Array
) -> Iterator[tuple[int, Array, Array, Array]]:
    """Each feature, with each row's count of points (0 for a missing value), the points and the
    scores."""
    conditions = _conditions(values, forest.cuts, forest.offsets)
    own = forest.base[0] + program.unit * _own(program, conditions, len(values))
    for feature in np.flatnonzero(~np.isnan(left).all(axis=0)).tolist():
        first, end = forest.offsets[feature : feature + 2]
        neighbourhoods = np.array([left[:, feature], values[:, feature], right[:, feature]])
        yield (
            feature,
            *_sweep(program, conditions, first, forest.cuts[first:end], neighbourhoods, own),
        )


@kernel
def _ranks(cuts: Array, values: Array) -> Array:
    """The number of cuts at or below each value. All bisect in step, so none waits for its turn."""
    ranks, count = np.zeros(len(values), np.uint32), len(cuts)
    while count:
        half = np.uint32((count + 1) >> 1)
        for at in range(len(values)):
            ranks[at] += half * (cuts[np.uint32(ranks[at] + half - 1)] <= values[at])
        count >>= 1
    return ranks


@kernel
def _conditions(values: Array, cuts: Array, offsets: Array) -> Array:
    """For each condition, the set of rows that go right."""
    words = (len(values) + 63) // 64
    sets = np.zeros((2 * len(cuts), words), np.uint64)
    for column in range(values.shape[1]):
        first, end, missing = offsets[column], offsets[column + 1], np.zeros(words, np.uint64)
        for row, rank in enumerate(_ranks(cuts[first:end], values[:, column].copy())):
            if np.isnan(values[row, column]):
                missing[row >> 6] |= bit(1, row & 63)
            elif rank:
                sets[2 * (first + rank - 1), row >> 6] |= bit(1, row & 63)
        for cut in range(end - 1, first - 1, -1):
            for word in range(words):
                sets[2 * cut, word] |= sets[2 * min(cut + 1, end - 1), word]
                sets[2 * cut + 1, word] = sets[2 * cut, word] | missing[word]
    return sets


@kernel
def _workspace(program: Program, words: int) -> tuple[Array, Array, Array, Array]:
    size = (program.sets + 1) * words + 1
    return (
        np.empty((program.sets, words), np.uint64),
        np.empty(size, np.uint64),
        np.empty(size, np.uint32),
        np.empty(size, np.int64),
    )


@kernel
def _own(program: Program, conditions: Array, rows: int) -> Array:
    words = conditions.shape[1]
    work, scores = _workspace(program, words), np.zeros(64 * words, np.int64)
    work[0][0] = ~np.uint64(0)
    _pass(program, len(program.by_cut) - 2, conditions, work, scores, np.zeros(words, np.uint64))
    return scores[:rows]


@kernel
def _pass(
    program: Program,
    cut: int,
    conditions: Array,
    work: tuple[Array, Array, Array, Array],
    scores: Array,
    reached: Array,
) -> None:
    """Send set 0 through the cut's passages, add the gains to `scores`, and mark who `reached`.

    Most words of a leaf's set are empty, and the rest hold a few rows. So they are listed, and each
    round serves one row of every word that is left, with no branch to mispredict.
    """
    sets, bits, firsts, amounts = work
    passages, tests, words = program.passages, program.tests, conditions.shape[1]
    for passage in range(program.by_cut[cut], program.by_cut[cut + 1]):
        left = np.uint64(1)
        for test in range(passages[passage, 0], passages[passage + 1, 0]):
            source, condition = tests[test, 0], tests[test, 1]
            for word in range(words):
                rows, go_right = sets[source, word], conditions[condition, word]
                sets[left, word], sets[left + _ONE, word] = rows & ~go_right, rows & go_right
            left += np.uint64(2)
        source = passages[passage, 2]
        for word in range(words):
            reached[word] |= sets[source, word]
        count = 0
        for gain in range(passages[passage, 1], passages[passage + 1, 1]):
            source, amount, filled = program.gainers[gain], program.gains[gain], np.uint64(0)
            for word in range(words):
                filled |= bit(sets[source, word] != 0, word)
            while filled:
                word, filled = take_bit(filled)
                bits[ix(count)], firsts[ix(count)] = sets[source, ix(word)], 64 * word
                amounts[ix(count)], count = amount, count + 1
        while count:
            kept = 0
            for at in range(count):
                rows, first, amount = bits[at], firsts[at], amounts[at]
                place, rows = take_bit(rows)
                scores[ix(first + place)] += amount
                bits[ix(kept)], firsts[ix(kept)], amounts[ix(kept)] = rows, first, amount
                kept += rows != 0
            count = kept


@kernel
def _sweep(
    program: Program,
    conditions: Array,
    first_cut: int,
    cuts: Array,
    neighbourhoods: Array,
    own: Array,
) -> tuple[Array, Array, Array]:
    """`neighbourhoods` holds the rows' left ends, values and right ends.

    Points are logged as they come, cut by cut, and then dealt out to their rows.
    """
    words, counts = conditions.shape[1], np.zeros(len(own), np.int64)
    edges = np.zeros((len(cuts) + 1, words), np.uint64)
    lows, highs = _ranks(cuts, neighbourhoods[0]), _ranks(cuts, neighbourhoods[2])
    for row in range(len(own)):
        if not np.isnan(neighbourhoods[0, row]):
            low, high = lows[row], highs[row]
            edges[low, row >> 6] ^= bit(1, row & 63)
            edges[high, row >> 6] ^= bit(1, row & 63)
            counts[row] = 1
    work, reached = _workspace(program, words), np.zeros(words, np.uint64)
    scores, at_value = np.zeros(64 * words, np.int64), np.zeros(len(own), np.int64)
    most = np.int64(((highs - lows) * counts).sum())
    logged_rows, logged_scores = np.empty(most, np.uint32), np.empty(most, np.int64)
    ends, used, near = np.zeros(len(cuts) + 1, np.uint64), np.uint64(0), work[0][0]
    near[:] = 0
    for cut in range(len(cuts)):
        for word in range(words):
            near[word] ^= edges[cut, word]
        _pass(program, first_cut + cut, conditions, work, scores, reached)
        for word in range(words):
            rows, reached[word] = reached[word], 0
            while rows:
                place, rows = take_bit(rows)
                at = ix(64 * word + place)
                logged_rows[used], logged_scores[used] = at, scores[at]
                counts[at] += 1
                at_value[at] += (cuts[cut] <= neighbourhoods[1, at]) * (scores[at] - at_value[at])
                used += _ONE
        ends[cut + 1] = used
    places = (np.cumsum(counts) - counts).astype(np.uint64)
    x, raw = np.empty(counts.sum()), np.empty(counts.sum())
    for row in range(len(own)):
        if counts[row]:
            x[places[row]], raw[places[row]] = (
                neighbourhoods[0, row],
                own[row] - program.unit * at_value[row],
            )
    for cut in range(len(cuts)):
        for entry in range(ends[cut], ends[cut + 1]):
            at = logged_rows[entry]
            places[at] = to = places[at] + _ONE
            x[to] = cuts[cut]
            raw[to] = own[at] + program.unit * (logged_scores[entry] - at_value[at])
    return counts, x, raw
