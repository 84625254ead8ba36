"""The leaves of sums of trees as bits, and which of them a box reaches.

A tree's bits are in falling order of value, so its best leaf is its first bit that is still set.
Small trees share a word.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from paribus.core.arrays import Array, starts_of
from paribus.engines.kernel import inline_kernel, inner_kernel
from paribus.engines.regions.cells import Boxes, packed
from paribus.engines.regions.leaves import Leaves

_CACHED_WORDS = 2**23
"""The sets of leaves that are kept for reuse take at most 64 MB."""
ONE, NONE = np.uint64(1), np.uint64(0)
as_int = cast("Callable[[object], int]", np.int64)


class LeafBits(NamedTuple):
    """The trees of several sums, with one bit for each leaf."""

    owner: Array  # The sum that each tree belongs to.
    words: Array  # Tree t has the words from words[t, 0] up to words[t, 1].
    lane: Array  # Its bits in each of those.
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

    @classmethod
    def of(cls, sums: Sequence[Leaves], leaves: Leaves, runs: Array, sizes: Array) -> "LeafBits":
        """`leaves` are those of all the sums, joined."""
        counts = np.diff(leaves.trees)
        powers = 2 ** np.ceil(np.log2(counts.clip(1))).astype(np.int64)
        widths = np.where(counts > 64, -(-counts // 64) * 64, powers)
        # With the widest first, no tree straddles two words that it does not fill.
        by_width, starts = np.argsort(-widths, kind="stable"), np.empty_like(widths)
        starts[by_width], words = starts_of(widths[by_width])[:-1], -(-int(widths.sum()) // 64)
        order, bit = np.argsort(-leaves.value), np.empty(len(leaves.value), np.int64)
        order = order[np.argsort(_small(leaves.tree[order]), kind="stable")]
        bit[order] = np.arange(len(order)) + np.repeat(starts - leaves.trees[:-1], counts)
        leaf, value = np.full(64 * words, -1), np.zeros(64 * words)
        leaf[bit], value[bit] = np.arange(len(bit)), leaves.value
        slots = int(min(2 * sizes.sum(), max(8, _CACHED_WORDS // (words + 1))))
        singles = np.arange(64 * leaves.mask.shape[1]) < (sizes - runs)[:, None]
        lane = ~NONE >> (64 - widths.clip(max=64)).astype(np.uint64)
        return cls(
            owner=np.repeat(np.arange(len(sums)), [len(each.trees) - 1 for each in sums]),
            words=np.column_stack([starts >> 6, (starts + widths + 63) >> 6]),
            lane=lane << (starts & 63).astype(np.uint64),
            leaf=leaf,
            value=value,
            every=np.packbits(leaf >= 0, bitorder="little").view(np.uint64),
            tests=starts_of(np.bincount(leaves.coordinate, minlength=len(runs))),
            listed=np.argsort(_small(leaves.coordinate), kind="stable"),
            tested=np.repeat(bit, np.diff(leaves.starts)),
            runs=runs,
            cells=starts_of(sizes),
            singles=packed(singles, leaves.mask.shape[1]),
            cached=np.empty((slots, words), np.uint64),
            keys=np.full(slots, -1),
        )


def _small(numbers: Array) -> Array:
    """numpy sorts 16-bit numbers by radix, which is many times quicker."""
    return numbers.astype(np.uint16) if numbers.max(initial=0) < 2**16 else numbers


@inner_kernel
def _make(index: LeafBits, leaves: Leaves, c: int, cell: int, up_to: int, found: Array) -> None:
    single = cell - index.runs[c]
    for word in range(len(found)):
        found[word] = index.every[word]
    for k in index.listed[index.tests[c] : index.tests[c + 1]]:
        first, last = leaves.first[k], leaves.last[k]
        if single >= 0:
            holds = (leaves.mask[k, single >> 6] >> np.uint64(single & 63)) & ONE != NONE
        else:
            holds = first <= last and (first <= cell if up_to else last >= cell)
        if not holds:
            found[index.tested[k] >> 6] &= ~(ONE << np.uint64(index.tested[k] & 63))


@inline_kernel
def _holding(index: LeafBits, leaves: Leaves, c: int, cell: int, up_to: int) -> int:
    """The slot of the leaves that hold this single of coordinate c, or else any run from this one
    on, or with `up_to` any run up to it."""
    key = 2 * (index.cells[c] + cell) + up_to
    slot = key % len(index.keys)
    if index.keys[slot] != key:
        index.keys[slot] = key
        _make(index, leaves, c, cell, up_to, index.cached[slot])
    return as_int(slot)


@inner_kernel
def keep_reached(
    index: LeafBits, leaves: Leaves, c: int, first: int, last: int, mask: Array, sets: Array
) -> int:
    """Keep in `sets[0]` the leaves that hold any of these cells of coordinate c.

    `sets[1]` is spare. Returns the words read.
    """
    alive, spare, singles, read = sets[0], sets[1], NONE, 0
    for word in range(len(mask)):
        singles |= mask[word]
    out = spare if singles else alive
    if singles or first > last:
        for word in range(len(out)):
            out[word] = ~NONE if first <= last else NONE
    for up_to in range(2 if first <= last else 0):
        own = index.cached[_holding(index, leaves, c, last if up_to else first, up_to)]
        for word in range(len(out)):
            out[word] &= own[word]
        read += len(out)
    if not singles:
        return read
    for single in range(index.cells[c + 1] - index.cells[c] - index.runs[c]):
        if (mask[single >> 6] >> np.uint64(single & 63)) & ONE:
            own = index.cached[_holding(index, leaves, c, index.runs[c] + single, 0)]
            for word in range(len(out)):
                out[word] |= own[word]
            read += len(out)
    for word in range(len(out)):
        alive[word] &= spare[word]
    return read + len(out)


@inner_kernel
def alive_in(index: LeafBits, leaves: Leaves, boxes: Boxes, b: int, sets: Array) -> int:
    """Write in `sets[0]` the leaves that box b reaches. Returns the words read."""
    read = len(index.every)
    for word in range(read):
        sets[0, word] = index.every[word]
    for c in range(len(index.runs)):
        first, last = boxes.first[b, c], boxes.last[b, c]
        is_whole = first == 0 and last == index.runs[c] - 1
        for word in range(boxes.mask.shape[2]):
            is_whole &= boxes.mask[b, c, word] == index.singles[c, word]
        if not is_whole and index.tests[c] < index.tests[c + 1]:
            read += keep_reached(index, leaves, c, first, last, boxes.mask[b, c], sets)
    return read


@inline_kernel
def best_of(index: LeafBits, alive: Array, tree: int) -> int:
    """The bit of a tree's best leaf that is alive, or -1."""
    for word in range(index.words[tree, 0], index.words[tree, 1]):
        bits = alive[word] & index.lane[tree]
        if bits:
            return 64 * word + as_int(trailing_zeros(bits))
    return -1


@inline_kernel
def worst_of(index: LeafBits, alive: Array, tree: int) -> int:
    for word in range(index.words[tree, 1] - 1, index.words[tree, 0] - 1, -1):
        bits = alive[word] & index.lane[tree]
        if bits:
            return 64 * word + 63 - as_int(leading_zeros(bits))
    return -1


@inline_kernel
def next_after(alive: Array, bit: int) -> int:
    """There must be one."""
    word = bit >> 6
    bits = alive[word] & ((~ONE) << np.uint64(bit & 63))
    while not bits:
        word += 1
        bits = alive[word]
    return 64 * word + as_int(trailing_zeros(bits))
