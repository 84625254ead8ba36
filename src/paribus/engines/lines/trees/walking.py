"""The kernel that gives any forest's step functions, one tree at a time for a block of rows.

The rows go down a tree together. Where a row's path meets a cut in the neighbourhood of the cut's
feature, the other side is explored for the part of the neighbourhood that goes there. Each leaf
that is found holds on an interval of ranks. If it differs from the row's own leaf, the curve jumps
by the difference where the interval starts, and back where it ends. The jumps are then sorted, and
a running sum gives the curves. `RankedForest` describes the arrays.

Each step writes its results to fixed places and notes with bits which of them count. Those are
picked out afterwards, since a branch would be mispredicted a third of the time.
"""

from collections.abc import Iterator

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import (
    bit,
    bits_below,
    inline_kernel,
    inner_kernel,
    ix,
    kernel,
    take_bit,
)
from paribus.engines.lanes import load, store
from paribus.engines.lines.steps import Steps
from paribus.engines.lines.trees.jumps import curves_of
from paribus.engines.lines.trees.ranked import RankedForest
from paribus.engines.lines.trees.ranking import slots_of, windows_of

_JUMPS = 2**19
"""For one block of rows: 8 MB, which are sorted within the last cache."""
_SLOTS = 2**21
"""Those of the rows that are ranked at a time: 8 MB."""
_TOGETHER = 256
"""Rows that go down a tree together: enough to hide the wait for each one's next node."""


def walk(forest: RankedForest, left: Array, values: Array, right: Array) -> Iterator[Steps]:
    """The ends and values have a line for each column."""
    bits = (2 * len(values) - 1).bit_length()
    for first in range(0, values.shape[1], size := max(1, _SLOTS >> bits)):
        own = (
            np.ascontiguousarray(each[:, first : first + size]) for each in (left, values, right)
        )
        for steps in _walk(forest, bits, *own):
            yield steps._replace(row=steps.row + first)


def _walk(
    forest: RankedForest, bits: int, left: Array, values: Array, right: Array
) -> Iterator[Steps]:
    """A block has as many rows as those before it suggest, or fewer if they find no room."""
    slots = slots_of(forest.cuts, forest.offsets, forest.codes, values, 1 << bits)
    windows = windows_of(forest.cuts, forest.offsets, left, right, 1 << bits)
    first, size, most = 0, 64, max(2**12, _JUMPS // len(forest.base))
    room = np.empty((4, 6 * _JUMPS), np.int32)
    trees = forest.nodes.ravel(), forest.roots, forest.routes, forest.leaves, forest.leaf_columns
    while first < len(slots):
        block = slots[first : first + size], windows[first : first + size]
        own = np.tile(forest.base, (rows := len(block[0]), 1))
        if (count := _jumps(*trees, *block, bits, own, room)) < 0:
            room = room if rows > 1 else np.empty((4, 2 * room.shape[1]), np.int32)
            size = max(1, rows // 4)
            continue
        lefts = np.ascontiguousarray(left[:, first : first + size].T)
        steps = curves_of(forest, room, count, block[0], lefts, own)
        yield steps._replace(row=steps.row + first)
        first, size = first + rows, max(1, min(most * rows // (count + lefts.size), 32 * rows))


@kernel
def _jumps(
    nodes: Array,
    roots: Array,
    routes: Array,
    leaves: Array,
    leaf_columns: Array,
    slots: Array,
    windows: Array,
    bits: int,
    own: Array,
    room: Array,
) -> int:
    """Add the rows' own leaves to `own`, and list the jumps in `room[0]`.

    Returns their number, or -1 if the room is too small. A cell is the place of a row's first slot
    for a feature, `row << bits | 2 * feature`. Lists have four numbers to an entry.
    """
    values, ends, used, visit = slots.ravel(), windows.ravel(), 0, 0
    own_leaves, paths = np.empty(len(slots), np.int32), np.empty((2, 2 * _TOGETHER), np.int32)
    narrowed = np.zeros(min(_TOGETHER, len(slots)) << bits + 1, np.int32)
    for root in roots:
        own_leaves[:] = ~root
        for first in range(0, len(slots) * (root >= 0), _TOGETHER):
            count, visit = min(_TOGETHER, len(slots) - first), visit + 1
            for at in range(count):
                paths[0, 2 * at], paths[0, 2 * at + 1] = root, first + at << bits
            count = _descend(nodes, routes, values, ends, bits, paths, count, own_leaves, room[1])
            if count < 0:
                return -1
            count = _turn_off(nodes, values, ends, room[1], count, narrowed, first << bits, visit)
            count = _explore(nodes, routes, values, bits, count, room[1], room[2], room[3])
            if count < 0 or 4 * (used + 2 * count + 64) > room.shape[1]:
                return -1
            used = _compare(leaves, own_leaves, ends, bits, room[3], count, room[0], used)
        for row in range(len(slots)):
            leaf = ix(own_leaves[row])
            for k in range(leaves.shape[1]):
                own[row, ix(leaf_columns[leaf] + k)] += leaves[leaf, k]
    return used


@inline_kernel
def _put(entries: Array, at: int, a: int, b: int, c: int, d: int) -> None:
    entries[ix(4 * at)], entries[ix(4 * at + 1)] = a, b
    entries[ix(4 * at + 2)], entries[ix(4 * at + 3)] = c, d


@inline_kernel
def _pick(source: Array, first: int, chosen: np.uint64, target: Array, used: int) -> int:
    while chosen:
        at, chosen = take_bit(chosen)
        store(target, 4 * used, load(source, 4 * (first + at), 4))
        used += 1
    return used


@inner_kernel
def _descend(
    nodes: Array,
    routes: Array,
    values: Array,
    ends: Array,
    bits: int,
    paths: Array,
    active: int,
    own_leaves: Array,
    met: Array,
) -> int:
    """Take the pairs of a node and `row << bits` in `paths[0]` to their leaves, and list those at
    which they meet a near cut. Returns the length of that list, or -1 if it does not fit."""
    now, children, found = paths[0], paths[1], 0
    while active:
        if 4 * (found + active) > len(met):
            return -1
        kept = 0
        for first in range(0, active, 64):
            count, near, ended = min(64, active - first), np.uint64(0), np.uint64(0)
            for at in range(count - 1, -1, -1):
                node, row = 4 * now[ix(2 * (first + at))], now[ix(2 * (first + at) + 1)]
                slot, rank = row + nodes[ix(node)], nodes[ix(node + 1)]
                side = routes[ix(values[ix(slot)] - rank)] if rank < 0 else values[ix(slot)] >= rank
                children[ix(at)] = child = nodes[ix(node + 2 + side)]
                is_near = (ends[ix(slot & ~1)] < rank) & (rank <= ends[ix(slot | 1)])
                near, ended = near + near + ix(is_near), ended + ended + ix(child < 0)
            going = ~ended & bits_below(count)
            while near:
                at, near = take_bit(near)
                store(met, 4 * found, load(now, 2 * (first + at), 2))
                found += 1
            while ended:
                at, ended = take_bit(ended)
                own_leaves[ix(now[ix(2 * (first + at) + 1)] >> bits)] = ~children[ix(at)]
            while going:
                at, going = take_bit(going)
                now[ix(2 * kept + 1)] = now[ix(2 * (first + at) + 1)]
                now[ix(2 * kept)], kept = children[ix(at)], kept + 1
        active = kept
    return found


@inner_kernel
def _turn_off(
    nodes: Array,
    values: Array,
    ends: Array,
    met: Array,
    count: int,
    narrowed: Array,
    first_cell: int,
    visit: int,
) -> int:
    """Replace each cut met by the interval that leaves the row's path there, if there is one.

    An interval is (node, cell, lowest rank, highest rank). `narrowed` holds for each cell the ranks
    that are still on the path, and the `visit` for which that is so.
    """
    used = 0
    for first in range(0, count, 64):
        real = np.uint64(0)
        for at in range(first, min(first + 64, count)):
            node = 4 * met[ix(4 * at)]
            cell, rank = met[ix(4 * at + 1)] + (nodes[ix(node)] & ~1), nodes[ix(node + 1)]
            own = 2 * (cell - first_cell)
            is_known = -np.int64(narrowed[ix(own + 2)] == visit)
            low = _either(is_known, narrowed[ix(own)], ends[ix(cell)])
            high = _either(is_known, narrowed[ix(own + 1)], ends[ix(cell + 1)])
            is_above = -np.int64(values[ix(cell)] >= rank)
            narrowed[ix(own)], narrowed[ix(own + 2)] = _either(is_above, max(low, rank), low), visit
            narrowed[ix(own + 1)] = _either(is_above, high, min(high, rank - 1))
            start, end = _either(is_above, low, rank), _either(is_above, rank - 1, high)
            _put(met, at, nodes[ix(node + 3 + is_above)], cell, start, end)
            real |= bit((low < rank) & (rank <= high), at - first)
        used = _pick(met, first, real, met, used)
    return used


@inline_kernel
def _either(mask: np.int64, yes: int, no: int) -> int:
    return int(no ^ ((no ^ yes) & mask))


@inner_kernel
def _explore(
    nodes: Array,
    routes: Array,
    values: Array,
    bits: int,
    count: int,
    now: Array,
    later: Array,
    arrived: Array,
) -> int:
    """Take the intervals in `now` down to their leaves, level by level, splitting them on the way.

    Returns the number that have `arrived`, or -1 if they don't fit.
    """
    done, row_of = 0, -1 << bits
    while count:
        if 4 * (done + 2 * count) > len(arrived):
            return -1
        kept = 0
        for first in range(0, count, 64):
            size, ended = min(64, count - first), np.uint64(0)
            for at in range(first + size - 1, first - 1, -1):
                ended = ended + ended + ix(now[ix(4 * at)] < 0)
            done = _pick(now, first, ended, arrived, done)
            kept = _pick(now, first, ~ended & bits_below(size), later, kept)
        now, later, count = later, now, kept
        for at in range(kept):
            node, cell = 4 * now[ix(4 * at)], now[ix(4 * at + 1)]
            slot, rank = (cell & row_of) + nodes[ix(node)], nodes[ix(node + 1)]
            value = values[ix(slot)]
            if slot ^ cell < 2:
                value, high = now[ix(4 * at + 2)], now[ix(4 * at + 3)]
                if value < rank <= high:
                    _put(now, count, nodes[ix(node + 3)], cell, rank, high)
                    now[ix(4 * at + 3)], count = rank - 1, count + 1
            side = routes[ix(value - rank)] if rank < 0 else value >= rank
            now[ix(4 * at)] = nodes[ix(node + 2 + side)]
    return done


@inner_kernel
def _compare(
    leaves: Array,
    own_leaves: Array,
    ends: Array,
    bits: int,
    arrived: Array,
    count: int,
    jumps: Array,
    used: int,
) -> int:
    """List the jumps of the leaves that differ from their rows' own."""
    for first in range(0, count, 32):
        real = np.uint64(0)
        for at in range(min(32, count - first)):
            entry = 4 * (first + at)
            leaf, cell, high = ~arrived[ix(entry)], arrived[ix(entry + 1)], arrived[ix(entry + 3)]
            usual, differs = own_leaves[ix(cell >> bits)], False
            for k in range(leaves.shape[1]):
                differs |= leaves[ix(leaf), k] != leaves[ix(usual), k]
            low, has_end = arrived[ix(entry + 2)], high < ends[ix(cell + 1)]
            _put(jumps, used + 2 * at, cell, low, leaf, usual)
            _put(jumps, used + 2 * at + 1, cell, high + 1, usual, leaf)
            real |= bit(differs * ((low > ends[ix(cell)]) + 2 * has_end), 2 * at)
        used = _pick(jumps, used, real, jumps, used)
    return used
