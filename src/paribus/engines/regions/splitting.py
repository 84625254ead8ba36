"""Bounding sums of trees over boxes, and choosing where to split each box.

Over a box, a sum of trees is at most the sum of each tree's best leaf that the box reaches. Each
leaf is one bit, and a tree's bits are in falling order of value, so its best leaf is its first bit
that is still set. The bound is attained where those leaves share a point. Elsewhere the box is
split where they disagree.
"""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from paribus.core.arrays import Array, starts_of
from paribus.engines.kernel import inline_kernel, kernel
from paribus.engines.regions.cells import Boxes, packed
from paribus.engines.regions.leaves import Leaves

_CACHED_WORDS = 2**23
"""The sets of leaves that are kept for reuse take at most 64 MB."""
_TRIED = 4
"""So many coordinates have their split tried out, of those on which the best leaves disagree."""
_RUNNER_UP = 0.75
"""A tree that loses its best leaf mostly falls to its second best, and else towards its worst."""
_WORD_WORK, _TREE_WORK, _CELL_WORK = 1.0, 150.0, 1.0
"""For one box: each word of each set of leaves that is joined, each tree, and each cell."""
_SINGLES_RIGHT, _SINGLES_LEFT, _SINGLES_APART = range(3)
"""The ways to split. The first two cut the runs, and send all singles one way. The last parts the
singles from the runs, or where there are no runs, from each other."""
_ONE, _NONE = np.uint64(1), np.uint64(0)
_int64 = cast("Callable[[object], int]", np.int64)
"""One width for every argument, so that numba compiles each kernel once."""


class LeafBits(NamedTuple):
    """The trees of several sums, with one bit for each leaf."""

    owner: Array  # The sum that each tree belongs to.
    words: Array  # Tree t has the words from words[t] up to words[t + 1].
    leaf: Array  # The leaf of each bit.
    value: Array  # The value of each bit.
    every: Array  # The set of all leaves.
    tests: Array  # Coordinate c has the conditions listed[tests[c] : tests[c + 1]].
    listed: Array
    tested: Array  # The bit that each condition belongs to.
    runs: Array  # How many runs each coordinate has.
    cells: Array  # Where its cells begin, among those of all coordinates.
    singles: Array  # The mask of all its singles.
    cached: Array  # Sets of leaves that `_holding` has made before.
    keys: Array  # Which set each of those is.


class _Conflicts(NamedTuple):
    """Where the best leaves of one box disagree."""

    score: Array  # For each coordinate, the stakes of the leaves that did not fit the guess there.
    left: Array  # The singles of its weightiest condition.
    heaviest: Array  # The stake of that condition.
    starting: Array  # For each cell, the stakes of the conditions that start there.
    ending: Array  # Of those that end there.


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
        singles = np.arange(64 * leaves.mask.shape[1]) < (sizes - runs)[:, None]
        self._own = threading.local()
        self._index = LeafBits(
            owner=np.repeat(np.arange(len(sums)), [len(each.trees) - 1 for each in sums]),
            words=words,
            leaf=leaf,
            value=value,
            every=np.packbits(leaf >= 0, bitorder="little").view(np.uint64),
            tests=starts_of(np.bincount(leaves.coordinate, minlength=len(runs))),
            listed=np.argsort(_small(leaves.coordinate), kind="stable"),
            tested=np.repeat(bit, np.diff(leaves.starts)),
            runs=runs,
            cells=starts_of(sizes),
            singles=packed(singles, leaves.mask.shape[1]),
            cached=np.empty((slots, words[-1]), np.uint64),
            keys=np.full(slots, -1),
        )

    @property
    def index(self) -> LeafBits:
        """Each thread keeps its own sets of leaves."""
        if not hasattr(self._own, "index"):
            cached, keys = np.empty_like(self._index.cached), self._index.keys.copy()
            self._own.index = self._index._replace(cached=cached, keys=keys)
        return cast(LeafBits, self._own.index)

    def bounds(self, boxes: Boxes) -> tuple[Array, float]:
        """For each box the bound on each sum, and the work that this took."""
        bounds = np.zeros((boxes.size, len(self.weights)))
        words = _bound_each(self.index, self.leaves, boxes, bounds)
        return bounds, _WORD_WORK * (words + boxes.size * len(self.index.every))

    def split(self, boxes: Boxes) -> tuple[Split, float]:
        """With the work that it took."""
        guess, children = boxes.copy(), boxes.take(np.arange(boxes.size).repeat(2))
        bounds, child_bounds = (np.zeros((n * boxes.size, len(self.weights))) for n in (1, 2))
        found = Split(bounds, guess, np.zeros(boxes.size, dtype=bool), children, child_bounds)
        words = _split_each(self.index, self.leaves, self.weights, boxes, found)
        each = _TREE_WORK * len(self.index.owner) + _CELL_WORK * int(self.index.cells[-1])
        return found, _WORD_WORK * words + boxes.size * each


def _small(numbers: Array) -> Array:
    """numpy sorts 16-bit numbers by radix, which is many times quicker."""
    return numbers.astype(np.uint16) if numbers.max(initial=0) < 2**16 else numbers


@kernel
def _holding(index: LeafBits, leaves: Leaves, c: int, cell: int, up_to: int) -> Array:
    """The leaves that hold this single of coordinate c, or else any run from this one on, or with
    `up_to` any run up to it."""
    key = 2 * (index.cells[c] + cell) + up_to
    slot, single = key % len(index.keys), cell - index.runs[c]
    found = index.cached[slot]
    if index.keys[slot] == key:
        return np.asarray(found)
    index.keys[slot] = key
    for word in range(len(found)):
        found[word] = index.every[word]
    for k in index.listed[index.tests[c] : index.tests[c + 1]]:
        first, last = leaves.first[k], leaves.last[k]
        if single >= 0:
            holds = (leaves.mask[k, single >> 6] >> np.uint64(single & 63)) & _ONE != _NONE
        else:
            holds = first <= last and (first <= cell if up_to else last >= cell)
        if not holds:
            found[index.tested[k] >> 6] &= ~(_ONE << np.uint64(index.tested[k] & 63))
    return np.asarray(found)


@kernel
def _reached(
    index: LeafBits, leaves: Leaves, c: int, first: int, last: int, mask: Array, out: Array
) -> int:
    """Write the leaves that hold any of these cells of coordinate c. Returns the words read."""
    out.fill(_NONE)
    sets = 2
    for up_to in range(2 if first <= last else 0):
        own = _holding(index, leaves, c, last if up_to else first, up_to)
        for word in range(len(out)):
            out[word] = own[word] & out[word] if up_to else own[word]
    for single in range(index.cells[c + 1] - index.cells[c] - index.runs[c]):
        if (mask[single >> 6] >> np.uint64(single & 63)) & _ONE:
            own, sets = _holding(index, leaves, c, index.runs[c] + single, _int64(0)), sets + 1
            for word in range(len(out)):
                out[word] |= own[word]
    return sets * len(out)


@kernel
def _alive_in(
    index: LeafBits, leaves: Leaves, boxes: Boxes, b: int, alive: Array, spare: Array
) -> int:
    """Write the leaves that box b reaches. Returns the words read."""
    read = 0
    for word in range(len(alive)):
        alive[word] = index.every[word]
    for c in range(len(index.runs)):
        first, last = _int64(boxes.first[b, c]), _int64(boxes.last[b, c])
        is_whole = first == 0 and last == index.runs[c] - 1
        for word in range(boxes.mask.shape[2]):
            is_whole &= boxes.mask[b, c, word] == index.singles[c, word]
        if not is_whole and index.tests[c] < index.tests[c + 1]:
            read += _reached(index, leaves, c, first, last, boxes.mask[b, c], spare)
            for word in range(len(alive)):
                alive[word] &= spare[word]
    return read


@kernel
def _bound(index: LeafBits, alive: Array, within: Array, best: Array, bounds: Array) -> None:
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
def _bound_each(index: LeafBits, leaves: Leaves, boxes: Boxes, bounds: Array) -> int:
    alive, spare, best, read = index.every.copy(), index.every.copy(), index.owner.copy(), 0
    for b in range(len(bounds)):
        read += _alive_in(index, leaves, boxes, b, alive, spare)
        _bound(index, alive, alive, best, bounds[b])
    return read


@inline_kernel
def _stake(words: Array, value: Array, alive: Array, tree: int, best: int) -> float:
    """A guess of what a tree loses with its best leaf. It is never 0, so no conflict is missed."""
    second = worst = best
    for word in range(best >> 6, words[tree + 1]):
        bits = alive[word] & (alive[word] - _ONE) if word == best >> 6 else alive[word]
        if bits:
            worst = 64 * word + 63 - _int64(leading_zeros(bits))
            if second == best:
                second = 64 * word + _int64(trailing_zeros(bits))
    loss = value[best] - _RUNNER_UP * value[second] - (1 - _RUNNER_UP) * value[worst]
    return max(float(loss), 1e-30)


@kernel
def _find_conflicts(
    index: LeafBits,
    leaves: Leaves,
    stakes: Array,
    best: Array,
    boxes: Boxes,
    guess: Boxes,
    b: int,
    found: _Conflicts,
) -> None:
    """Narrow the guess of box b to each tree's best leaf in turn, and note where one won't fit."""
    score, left, heaviest, starting, ending = found
    for each in (score, heaviest, starting, ending):
        each.fill(0.0)
    left.fill(_NONE)
    for tree, stake in enumerate(stakes):
        leaf = index.leaf[best[tree]]
        for k in range(leaves.starts[leaf], leaves.starts[leaf + 1]):
            c, first, last = leaves.coordinate[k], leaves.first[k], leaves.last[k]
            low, high = max(first, guess.first[b, c]), min(last, guess.last[b, c])
            fits, parts_singles = low <= high, False
            for word in range(left.shape[1]):
                fits |= leaves.mask[k, word] & guess.mask[b, c, word] != _NONE
                parts_singles |= ~leaves.mask[k, word] & boxes.mask[b, c, word] != _NONE
            if fits:
                guess.first[b, c], guess.last[b, c] = low, high
                for word in range(left.shape[1]):
                    guess.mask[b, c, word] &= leaves.mask[k, word]
            else:
                score[c] += stake
            if parts_singles and stake > heaviest[c]:
                heaviest[c] = stake
                for word in range(left.shape[1]):
                    left[c, word] = leaves.mask[k, word]
            first, last = max(first, boxes.first[b, c]), min(last, boxes.last[b, c])
            if first <= last:
                starting[index.cells[c] + first] += stake
                ending[index.cells[c] + last] += stake


@inline_kernel
def _best_cut(starting: Array, ending: Array, first: int, last: int) -> int:
    """The cell after which a cut has most at stake on both of its sides."""
    above, below, most, cut = 0.0, 0.0, -1.0, first
    for cell in range(first + 1, last + 1):
        above += starting[cell]
    for cell in range(first, last):
        below += ending[cell]
        if max(above * below, 0.0) > most:
            most, cut = max(above * below, 0.0), cell
        above -= starting[cell + 1]
    return cut


@kernel
def _split_each(index: LeafBits, leaves: Leaves, weights: Array, boxes: Boxes, found: Split) -> int:
    """Try some splits of each box, and keep the one that lowers both children's bounds most.

    A split sends the runs up to a cut left, and the singles of a set. Returns the words read.
    """
    count, words, children = boxes.mask.shape[1], boxes.mask.shape[2], found.children
    alive, within = index.every.copy(), index.every.copy()
    best, spare, stakes = index.owner.copy(), index.owner.copy(), np.zeros(len(index.owner))
    bounds, masks, read = np.zeros((2, len(weights))), np.empty((2, words), np.uint64), 0
    score, left = np.zeros(count), np.empty((count, words), np.uint64)
    starting, ending = np.zeros(index.cells[-1]), np.zeros(index.cells[-1])
    conflicts = _Conflicts(score, left, np.zeros(count), starting, ending)
    for b in range(len(boxes.first)):
        read += _alive_in(index, leaves, boxes, b, alive, within)
        _bound(index, alive, alive, best, found.bounds[b])
        if found.bounds[b].min() == -np.inf:
            continue
        for tree in range(len(best)):
            stake = _stake(index.words, index.value, alive, tree, best[tree])
            stakes[tree] = weights[index.owner[tree]] * stake
        _find_conflicts(index, leaves, stakes, best, boxes, found.guess, b, conflicts)
        best_gain, chosen = -1.0, 0
        for _ in range(_TRIED):
            c = _int64(score.argmax())
            if score[c] <= 0:
                break
            score[c], has_singles, start = 0, False, index.cells[c]
            first, last = _int64(boxes.first[b, c]), _int64(boxes.last[b, c])
            inner = _best_cut(starting, ending, start + first, start + last) - start
            for word in range(words):
                has_singles |= boxes.mask[b, c, word] != _NONE
            for way in (_SINGLES_RIGHT, _SINGLES_LEFT, _SINGLES_APART):
                if (way != _SINGLES_APART and first >= last) or (
                    way != _SINGLES_RIGHT and not has_singles
                ):
                    continue
                cut, gain = last if way == _SINGLES_APART else inner, 1.0
                for word in range(words):
                    goes_left = left[c, word] if first > last else _NONE
                    goes_left = ~_NONE if way == _SINGLES_LEFT else goes_left
                    masks[0, word] = boxes.mask[b, c, word] & goes_left
                    masks[1, word] = boxes.mask[b, c, word] & ~goes_left
                for side in range(2):
                    low, high = (cut + 1, last) if side else (first, cut)
                    read += _reached(index, leaves, c, low, high, masks[side], within)
                    _bound(index, alive, within, spare, bounds[side])
                    fall = 1e-12  # So that one child's fall counts, if the other has none.
                    for at in range(len(weights)):
                        fall += weights[at] * max(found.bounds[b, at] - bounds[side, at], 0.0)
                    gain *= fall
                if gain <= best_gain:
                    continue
                for side in range(2):
                    child = 2 * b + side
                    children.first[child, chosen] = boxes.first[b, chosen]
                    children.last[child, chosen] = boxes.last[b, chosen]
                    children.first[child, c] = cut + 1 if side else first
                    children.last[child, c] = last if side else cut
                    for word in range(words):
                        children.mask[child, chosen, word] = boxes.mask[b, chosen, word]
                        children.mask[child, c, word] = masks[side, word]
                    for at in range(len(weights)):
                        found.child_bounds[child, at] = bounds[side, at]
                best_gain, chosen, found.divided[b] = gain, c, True
    return read
