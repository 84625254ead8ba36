"""Bounding sums of trees over boxes, and choosing where to split each box.

Over a box, a sum of trees is at most the sum of each tree's best leaf that the box reaches. The
bound is attained where those leaves share a point. Elsewhere the box is split where they disagree.
In a small box most trees reach one leaf only, and take no part in that.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import inline_kernel, inner_kernel, kernel
from paribus.engines.regions.cells import Boxes
from paribus.engines.regions.leaf_bits import (
    NONE,
    LeafBits,
    alive_in,
    as_int,
    best_of,
    keep_reached,
    next_after,
    worst_of,
)
from paribus.engines.regions.leaves import Leaves

_TRIED = 4
"""So many coordinates have their split tried out, of those on which the best leaves disagree."""
_RUNNER_UP = 0.75
"""A tree that loses its best leaf mostly falls to its second best, and else towards its worst."""
_WORD_WORK, _TREE_WORK, _OPEN_WORK = 1.0, 8, 120
"""For one box: each word of each set of leaves that is read, each tree, and each open tree."""
_SINGLES_RIGHT, _SINGLES_LEFT, _SINGLES_APART = range(3)
"""The ways to split. The first two cut the runs, and send all singles one way. The last parts the
singles from the runs, or where there are no runs, from each other."""


class _Open(NamedTuple):
    """The trees that reach several leaves in one box. Each array is filled from its start."""

    tree: Array
    leaf: Array  # Its best leaf.
    stake: Array  # A guess of what the bound loses with that leaf.
    settled: Array  # For each sum, what the other trees add.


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
    """`weights` says how much a fall in each sum's bound counts when a split is chosen. The trees
    of the last sum may leave gaps between their leaves."""

    def __init__(self, sums: Sequence[Leaves], weights: Array, runs: Array, sizes: Array) -> None:
        self.leaves, self.weights, self._own = Leaves.joined(sums), weights, threading.local()
        self._index = LeafBits.of(sums, self.leaves, runs, sizes)

    @property
    def index(self) -> LeafBits:
        """Each thread keeps its own sets of leaves."""
        if not hasattr(self._own, "index"):
            cached, keys = np.empty_like(self._index.cached), self._index.keys.copy()
            self._own.index = self._index._replace(cached=cached, keys=keys)
        return cast(LeafBits, self._own.index)

    def bounds(self, boxes: Boxes) -> tuple[Array, float]:
        """For each box the bound on each sum, and the work that this took."""
        ranges, work = self.ranges(boxes)
        return ranges[1], work

    def ranges(self, boxes: Boxes) -> tuple[Array, float]:
        """As `bounds`, after the sums of the worst leaves."""
        ranges = np.zeros((2, boxes.size, len(self.weights)))
        words = _bound_each(self.index, self.leaves, boxes, ranges)
        return ranges, _WORD_WORK * words + _TREE_WORK * boxes.size * len(self._index.owner)

    def split(
        self, boxes: Boxes, weights: Array | None = None, preferred: Array | None = None
    ) -> tuple[Split, float]:
        """With the work that it took. Each box may have `weights` of its own, and for each tree a
        `preferred` leaf, or -1, whose conflicts count in place of the best one's."""
        preferred = np.zeros((boxes.size, 0), np.int64) if preferred is None else preferred
        guess, children = boxes.copy(), boxes.take(np.arange(boxes.size).repeat(2))
        bounds, child_bounds = (np.zeros((n * boxes.size, len(self.weights))) for n in (1, 2))
        found = Split(bounds, guess, np.zeros(boxes.size, dtype=bool), children, child_bounds)
        weights = np.tile(self.weights, (boxes.size, 1)) if weights is None else weights
        words, still_open = _split_each(self.index, self.leaves, weights, preferred, boxes, found)
        work = _WORD_WORK * words + _OPEN_WORK * still_open
        return found, work + _TREE_WORK * boxes.size * len(self._index.owner)


@kernel
def _bound_each(index: LeafBits, leaves: Leaves, boxes: Boxes, ranges: Array) -> int:
    sets, read = np.empty((2, len(index.every)), np.uint64), 0
    alive = sets[0]
    for b in range(len(boxes.first)):
        read += alive_in(index, leaves, boxes, b, sets)
        for tree, at in enumerate(index.owner):
            best, worst = best_of(index, alive, tree), worst_of(index, alive, tree)
            ranges[0, b, at] += index.value[worst] if best >= 0 else -np.inf
            ranges[1, b, at] += index.value[best] if best >= 0 else -np.inf
    return read


@inner_kernel
def _find_open(index: LeafBits, alive: Array, weights: Array, trees: _Open) -> int:
    """Returns how many are open. A stake is never 0, so no conflict is missed."""
    count, value = 0, index.value
    for at in range(len(weights)):
        trees.settled[at] = 0.0
    for tree in range(len(index.owner)):
        at, best, worst = (
            index.owner[tree],
            best_of(index, alive, tree),
            worst_of(index, alive, tree),
        )
        if best < 0:
            trees.settled[at] = -np.inf
        elif best == worst and at < len(weights) - 1:
            trees.settled[at] += value[best]
        else:
            second = next_after(alive, best) if best < worst else best
            loss = value[best] - _RUNNER_UP * value[second] - (1 - _RUNNER_UP) * value[worst]
            trees.tree[count], trees.leaf[count] = tree, index.leaf[best]
            trees.stake[count] = weights[at] * max(loss, 1e-30)
            count += 1
    return count


@inner_kernel
def _bound(index: LeafBits, alive: Array, trees: _Open, count: int, bounds: Array) -> None:
    """Over a part of the box, which reaches the leaves that are `alive`."""
    for at in range(len(bounds)):
        bounds[at] = trees.settled[at]
    for tree in trees.tree[:count]:
        best = best_of(index, alive, tree)
        bounds[index.owner[tree]] += index.value[best] if best >= 0 else -np.inf


@inner_kernel
def _find_conflicts(
    index: LeafBits,
    leaves: Leaves,
    trees: _Open,
    count: int,
    boxes: Boxes,
    guess: Boxes,
    b: int,
    found: _Conflicts,
) -> None:
    """Narrow the guess of box b to each tree's best leaf in turn, and note where one won't fit."""
    score, left, heaviest, starting, ending = found
    for c in range(len(score)):
        score[c] = heaviest[c] = 0.0
        for word in range(left.shape[1]):
            left[c, word] = NONE
        for cell in range(
            index.cells[c] + boxes.first[b, c], index.cells[c] + boxes.last[b, c] + 1
        ):
            starting[cell] = ending[cell] = 0.0
    for at in range(count):
        leaf, stake = trees.leaf[at], trees.stake[at]
        for k in range(leaves.starts[leaf], leaves.starts[leaf + 1]):
            c, first, last = leaves.coordinate[k], leaves.first[k], leaves.last[k]
            low, high = max(first, guess.first[b, c]), min(last, guess.last[b, c])
            fits, parts_singles = low <= high, False
            for word in range(left.shape[1]):
                fits |= leaves.mask[k, word] & guess.mask[b, c, word] != NONE
                parts_singles |= ~leaves.mask[k, word] & boxes.mask[b, c, word] != NONE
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
def _split_each(
    index: LeafBits, leaves: Leaves, weights: Array, preferred: Array, boxes: Boxes, found: Split
) -> tuple[int, int]:
    """Try some splits of each box, and keep the one that lowers both children's bounds most.

    A split sends the runs up to a cut left, and the singles of a set. Returns how many words were
    read, and how many trees were open.
    """
    places, words, children = boxes.mask.shape[1], boxes.mask.shape[2], found.children
    sums, sets = weights.shape[1], np.empty((3, len(index.every)), np.uint64)
    alive, within, read, all_open = sets[0], sets[1], 0, 0
    trees = _Open(
        index.owner.copy(), index.owner.copy(), np.zeros(len(index.owner)), np.zeros(sums)
    )
    bounds, masks = np.zeros((2, sums)), np.empty((2, words), np.uint64)
    score, left = np.zeros(places), np.empty((places, words), np.uint64)
    starting, ending = np.zeros(index.cells[-1]), np.zeros(index.cells[-1])
    conflicts = _Conflicts(score, left, np.zeros(places), starting, ending)
    for b in range(len(boxes.first)):
        read += alive_in(index, leaves, boxes, b, sets)
        count = _find_open(index, alive, weights[b], trees)
        _bound(index, alive, trees, count, found.bounds[b])
        if found.bounds[b].min() == -np.inf:
            continue
        for at in range(count if preferred.shape[1] else 0):
            if preferred[b, trees.tree[at]] >= 0:
                trees.leaf[at] = preferred[b, trees.tree[at]]
        _find_conflicts(index, leaves, trees, count, boxes, found.guess, b, conflicts)
        best_gain, chosen, all_open = -1.0, 0, all_open + count
        for _ in range(_TRIED):
            c = as_int(score.argmax())
            if score[c] <= 0:
                break
            score[c], has_singles, start = 0, False, index.cells[c]
            first, last = as_int(boxes.first[b, c]), as_int(boxes.last[b, c])
            inner = _best_cut(starting, ending, start + first, start + last) - start
            for word in range(words):
                has_singles |= boxes.mask[b, c, word] != NONE
            for way in (_SINGLES_RIGHT, _SINGLES_LEFT, _SINGLES_APART):
                if (way != _SINGLES_APART and first >= last) or (
                    way != _SINGLES_RIGHT and not has_singles
                ):
                    continue
                cut, gain = last if way == _SINGLES_APART else inner, 1.0
                for word in range(words):
                    goes_left = left[c, word] if first > last else NONE
                    goes_left = ~NONE if way == _SINGLES_LEFT else goes_left
                    masks[0, word] = boxes.mask[b, c, word] & goes_left
                    masks[1, word] = boxes.mask[b, c, word] & ~goes_left
                for side in range(2):
                    low, high = (cut + 1, last) if side else (first, cut)
                    for word in range(len(alive)):
                        within[word] = alive[word]
                    read += keep_reached(index, leaves, c, low, high, masks[side], sets[1:])
                    _bound(index, within, trees, count, bounds[side])
                    fall = 1e-12  # So that one child's fall counts, if the other has none.
                    for at in range(sums):
                        fall += weights[b, at] * max(found.bounds[b, at] - bounds[side, at], 0.0)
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
                    for at in range(sums):
                        found.child_bounds[child, at] = bounds[side, at]
                best_gain, chosen, found.divided[b] = gain, c, True
    return read, all_open
