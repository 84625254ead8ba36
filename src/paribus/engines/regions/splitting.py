"""Bounding sums of trees over boxes, and choosing where to split each box.

Over a box, a sum of trees is at most the sum of each tree's best leaf that the box reaches. Each
leaf is one bit, and a tree's bits are in falling order of value, so its best leaf is its first bit
that is still set. The bound is attained where those leaves share a point. Elsewhere the box is
split where they disagree.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from paribus.core.arrays import Array, starts_of
from paribus.engines.kernel import kernel
from paribus.engines.regions.cells import Boxes
from paribus.engines.regions.leaves import Leaves

_CACHED_WORDS = 2**23
_TRIED = 4
"""So many coordinates have their split tried out, of those on which the best leaves disagree."""
_ONE, _NONE = np.uint64(1), np.uint64(0)
_int64 = cast("Callable[[object], int]", np.int64)
"""One width for every argument, so that numba compiles each kernel once."""


class Index(NamedTuple):
    """The trees of several sums, as bits.

    Tree t belongs to the sum `owner[t]`, and has the words from `words[t]` up to `words[t + 1]`.
    Bit b is the leaf `leaf[b]`, whose own bit is `bit[leaf[b]]`. The conditions on coordinate c
    are `listed[tests[c]:tests[c + 1]]`, and condition k is that of the bit `tested[k]`.

    `rows` caches sets of leaves, with each one's key in `keys`. Counting the cells of all
    coordinates from `cells[c]`, key 2i is for the leaves that hold single i or a run from i on, and
    key 2i + 1 for those that hold a run up to i.
    """

    owner: Array
    words: Array
    leaf: Array
    value: Array
    every: Array
    tests: Array
    listed: Array
    tested: Array
    runs: Array
    cells: Array
    rows: Array
    keys: Array


class Split(NamedTuple):
    """For each box, the bound on each sum, and a part of it where many best leaves meet. Unless
    all do, it is `divided` into `children` 2b and 2b + 1, with bounds of their own."""

    bounds: Array
    guess: Boxes
    divided: Array
    children: Boxes
    child_bounds: Array


class Splitter:
    """`weights` says how much a fall in each sum's bound counts when a split is chosen."""

    def __init__(self, sums: Sequence[Leaves], weights: Array, runs: Array, sizes: Array) -> None:
        self.leaves, self.weights = Leaves.joined(sums), weights
        leaves, counts = self.leaves, np.diff(self.leaves.trees)
        words = starts_of(-(-counts // 64))
        order, bit = np.argsort(-leaves.value), np.empty(len(leaves.value), np.int64)
        order = order[np.argsort(_small(leaves.tree[order]), kind="stable")]
        bit[order] = np.arange(len(order)) + np.repeat(64 * words[:-1] - leaves.trees[:-1], counts)
        leaf, value = np.full(64 * words[-1], -1), np.zeros(64 * words[-1])
        leaf[bit], value[bit] = np.arange(len(bit)), leaves.value
        slots = int(min(2 * sizes.sum(), max(8, _CACHED_WORDS // (words[-1] + 1))))
        self.index = Index(
            np.repeat(np.arange(len(sums)), [len(each.trees) - 1 for each in sums]),
            words,
            leaf,
            value,
            np.packbits(leaf >= 0, bitorder="little").view(np.uint64),
            starts_of(np.bincount(leaves.coordinate, minlength=len(runs))),
            np.argsort(_small(leaves.coordinate), kind="stable"),
            np.repeat(bit, np.diff(leaves.starts)),
            runs,
            starts_of(sizes),
            np.empty((slots, words[-1]), np.uint64),
            np.full(slots, -1),
        )

    def __call__(self, boxes: Boxes) -> Split:
        guess, children = boxes.copy(), boxes.take(np.arange(boxes.size).repeat(2))
        bounds, child_bounds = (np.zeros((n * boxes.size, len(self.weights))) for n in (1, 2))
        divided = np.zeros(boxes.size, dtype=bool)
        found = Split(bounds, guess, divided, children, child_bounds)
        _split(self.index, self.leaves, self.weights, boxes, found)
        return found


def _small(numbers: Array) -> Array:
    """numpy sorts 16-bit numbers by radix, which is many times quicker."""
    return numbers.astype(np.uint16) if numbers.max(initial=0) < 2**16 else numbers


@kernel
def _row(index: Index, leaves: Leaves, c: int, cell: int, up_to: int) -> Array:
    key = 2 * (index.cells[c] + cell) + up_to
    row, single = index.rows[key % len(index.keys)], cell - index.runs[c]
    if index.keys[key % len(index.keys)] == key:
        return np.asarray(row)
    index.keys[key % len(index.keys)] = key
    for word in range(len(row)):
        row[word] = index.every[word]
    for k in index.listed[index.tests[c] : index.tests[c + 1]]:
        first, last = leaves.first[k], leaves.last[k]
        if single >= 0:
            holds = (leaves.mask[k, single >> 6] >> np.uint64(single & 63)) & _ONE != _NONE
        else:
            holds = first <= last and (first <= cell if up_to else last >= cell)
        if not holds:
            row[index.tested[k] >> 6] &= ~(_ONE << np.uint64(index.tested[k] & 63))
    return np.asarray(row)


@kernel
def _reached(
    index: Index, leaves: Leaves, c: int, first: int, last: int, mask: Array, out: Array
) -> None:
    """The leaves that hold any of these cells of one coordinate."""
    out.fill(_NONE)
    for up_to in range(2 * (first <= last)):
        row = _row(index, leaves, c, last if up_to else first, up_to)
        for word in range(len(out)):
            out[word] = row[word] & out[word] if up_to else row[word]
    for single in range(index.cells[c + 1] - index.cells[c] - index.runs[c]):
        if (mask[single >> 6] >> np.uint64(single & 63)) & _ONE:
            row = _row(index, leaves, c, index.runs[c] + single, _int64(0))
            for word in range(len(out)):
                out[word] |= row[word]


@kernel
def _bound(index: Index, alive: Array, within: Array, best: Array, bounds: Array) -> None:
    """Add up the first bit of each tree that is in both sets, and keep it in `best`."""
    bounds.fill(0.0)
    words, value, owner = index.words, index.value, index.owner
    for tree in range(len(best)):
        most = -np.inf
        for word in range(words[tree], words[tree + 1]):
            bits = alive[word] & within[word]
            if bits:
                best[tree] = 64 * word + _int64(trailing_zeros(bits))
                most = value[best[tree]]
                break
        bounds[owner[tree]] += most


@kernel
def _stake(index: Index, alive: Array, tree: int, best: int) -> float:
    """A guess of what a tree loses with its best leaf, from its second best and its worst."""
    second = worst = best
    for word in range(best >> 6, index.words[tree + 1]):
        bits = alive[word] & (alive[word] - _ONE) if word == best >> 6 else alive[word]
        if bits:
            worst = 64 * word + 63 - _int64(leading_zeros(bits))
            if second == best:
                second = 64 * word + _int64(trailing_zeros(bits))
    value = index.value
    return float(value[best] - 0.75 * value[second] - 0.25 * value[worst]) + 1e-30


@kernel
def _disagreement(
    index: Index,
    leaves: Leaves,
    weights: Array,
    alive: Array,
    best: Array,
    boxes: Boxes,
    guess: Boxes,
    b: int,
    scores: Array,
    cuts: Array,
    sets: Array,
) -> None:
    """Narrow the guess to each best leaf in turn. Where one does not fit, its coordinate gets a
    score, the cut with most at stake on both sides, and the singles of its weightiest test."""
    stakes, heaviest = np.zeros((2, index.cells[-1] + 1)), np.zeros(len(scores))
    scores.fill(0.0)
    sets.fill(_NONE)
    for tree in range(len(best)):
        stake = weights[index.owner[tree]] * _stake(index, alive, tree, best[tree])
        leaf = index.leaf[best[tree]]
        for k in range(leaves.starts[leaf], leaves.starts[leaf + 1]):
            c, first, last = leaves.coordinate[k], leaves.first[k], leaves.last[k]
            low, high = max(first, guess.first[b, c]), min(last, guess.last[b, c])
            fits, parts = low <= high, False
            for word in range(sets.shape[1]):
                fits |= leaves.mask[k, word] & guess.mask[b, c, word] != _NONE
                parts |= ~leaves.mask[k, word] & boxes.mask[b, c, word] != _NONE
            if fits:
                guess.first[b, c], guess.last[b, c] = low, high
            else:
                scores[c] += stake
            for word in range(sets.shape[1]):
                if fits:
                    guess.mask[b, c, word] &= leaves.mask[k, word]
                if parts and stake > heaviest[c]:
                    sets[c, word] = leaves.mask[k, word]
            heaviest[c] = max(heaviest[c], stake * parts)
            if max(first, boxes.first[b, c]) <= min(last, boxes.last[b, c]):
                stakes[0, index.cells[c] + max(first, boxes.first[b, c])] += stake
                stakes[1, index.cells[c] + min(last, boxes.last[b, c])] += stake
    for c in range(len(scores)):
        first, last, above, below, most = boxes.first[b, c], boxes.last[b, c], 0.0, 0.0, -1.0
        if scores[c] > 0:
            for cell in range(first + 1, last + 1):
                above += stakes[0, index.cells[c] + cell]
            for cell in range(first, last):
                below += stakes[1, index.cells[c] + cell]
                if max(above * below, 0.0) > most:
                    most, cuts[c] = max(above * below, 0.0), cell
                above -= stakes[0, index.cells[c] + cell + 1]


@kernel
def _split(index: Index, leaves: Leaves, weights: Array, boxes: Boxes, found: Split) -> None:
    """Try some splits of each box, and keep the one that lowers both children's bounds most.

    A split sends the runs up to a cut left, and the singles of a set. Ways 0 and 1 cut the runs,
    with all singles on one side. Way 2 parts the runs from the singles, or else the singles.
    """
    count, words = boxes.mask.shape[1], boxes.mask.shape[2]
    alive, within = index.every.copy(), index.every.copy()
    best, spare = index.owner.copy(), index.owner.copy()
    scores, cuts, bounds = np.zeros(count), index.runs.copy(), np.zeros((2, len(weights)))
    sets, masks = np.empty((count, words), np.uint64), np.empty((2, words), np.uint64)
    for b in range(len(boxes.first)):
        for word in range(len(alive)):
            alive[word] = index.every[word]
        for c in range(count):
            if index.tests[c] < index.tests[c + 1]:
                first, last = _int64(boxes.first[b, c]), _int64(boxes.last[b, c])
                _reached(index, leaves, c, first, last, boxes.mask[b, c], within)
                for word in range(len(alive)):
                    alive[word] &= within[word]
        _bound(index, alive, alive, best, found.bounds[b])
        if found.bounds[b].min() == -np.inf:
            continue
        _disagreement(
            index, leaves, weights, alive, best, boxes, found.guess, b, scores, cuts, sets
        )
        most, chosen = -1.0, 0
        for _ in range(_TRIED):
            c = _int64(scores.argmax())
            if scores[c] <= 0:
                break
            scores[c], has_singles = 0, False
            first, last = _int64(boxes.first[b, c]), _int64(boxes.last[b, c])
            for word in range(words):
                has_singles |= boxes.mask[b, c, word] != _NONE
            for way in range(0 if first < last else 2, 3 if has_singles else 1):
                cut, gain = cuts[c] if way < 2 else last, 1.0
                for word in range(words):
                    left = ~_NONE if way == 1 else sets[c, word] if first > last else _NONE
                    masks[0, word] = boxes.mask[b, c, word] & left
                    masks[1, word] = boxes.mask[b, c, word] & ~left
                for side in range(2):
                    low, high = (cut + 1, last) if side else (first, cut)
                    _reached(index, leaves, c, low, high, masks[side], within)
                    _bound(index, alive, within, spare, bounds[side])
                    fall = 1e-12
                    for at in range(len(weights)):
                        fall += weights[at] * max(found.bounds[b, at] - bounds[side, at], 0.0)
                    gain *= fall
                if gain <= most:
                    continue
                for side in range(2):
                    child, children = 2 * b + side, found.children
                    children.first[child, chosen] = boxes.first[b, chosen]
                    children.last[child, chosen] = boxes.last[b, chosen]
                    children.first[child, c] = cut + 1 if side else first
                    children.last[child, c] = last if side else cut
                    for word in range(words):
                        children.mask[child, chosen, word] = boxes.mask[b, chosen, word]
                        children.mask[child, c, word] = masks[side, word]
                    for at in range(len(weights)):
                        found.child_bounds[child, at] = bounds[side, at]
                most, chosen, found.divided[b] = gain, c, True
