"""The difference of two sums of trees as one sum, in which whatever they share cancels."""

from collections import defaultdict

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.engines.kernel import kernel
from paribus.engines.regions.leaves import MOST_CONDITIONS, Leaves


def overlaid(old: Leaves, new: Leaves, spans: Array, reach: Array) -> tuple[Leaves, Array]:
    """Tree by tree, a leaf worth `new - old` for each two that meet; and which two those are.

    `spans[i, side, leaf]` holds the least and the greatest value that a leaf allows for the i-th
    coordinate that moves in order, and whether it allows a missing one. Two leaves are paired only
    if that value can grow from the old to the new by at most `reach[i]`, or be missing in both.
    """
    room = 8 * (len(old.coordinate) + len(new.coordinate) + len(old.value)) + 64
    while True:
        fits, pairs, *found = _overlay(old, new, spans, reach, min(room, MOST_CONDITIONS))
        if fits:
            value = new.value[pairs[:, 1]] - old.value[pairs[:, 0]]
            return Leaves._make([*found, value]), pairs
        if room >= MOST_CONDITIONS:
            raise NotExactError("the trees have too many pairs of leaves to be searched")
        room *= 4


def difference(old: Leaves, new: Leaves) -> Leaves:
    """`new - old` at one point. Equal trees vanish, and the others are paired in their order."""
    waiting = defaultdict(list)
    for tree, content in enumerate(_contents(old)):
        waiting[content].append(tree)
    unmatched = [
        tree
        for tree, content in enumerate(_contents(new))
        if not waiting[content] or waiting[content].pop(0) < 0
    ]
    left = np.array(sorted(tree for trees in waiting.values() for tree in trees), dtype=np.int64)
    right, negated = np.array(unmatched, dtype=np.int64), old._replace(value=-old.value)
    both = min(len(left), len(right))
    try:
        pair = old.of_trees(left[:both]), new.of_trees(right[:both])
        paired = [overlaid(*pair, np.zeros((0, 2, 0, 3)), np.zeros(0))[0]]
    except NotExactError:  # Bounding them apart is looser, and as sound.
        paired, both = [], 0
    return Leaves.joined([*paired, negated.of_trees(left[both:]), new.of_trees(right[both:])])


def _contents(leaves: Leaves) -> list[tuple[bytes, ...]]:
    found = []
    for first, end in zip(leaves.trees[:-1].tolist(), leaves.trees[1:].tolist(), strict=True):
        starts = leaves.starts[first : end + 1]
        own = (each[starts[0] : starts[-1]] for each in leaves[2:6])
        found.append(tuple(a.tobytes() for a in (np.diff(starts), leaves.value[first:end], *own)))
    return found


def reordered(leaves: Leaves, coordinates: Array) -> Leaves:
    """With each coordinate c renamed `coordinates[c]`."""
    renamed = coordinates[leaves.coordinate].astype(np.int32)
    order = np.argsort(leaves.leaf * (coordinates.max() + 1) + renamed, kind="stable")
    first, last, mask = (each[order] for each in (leaves.first, leaves.last, leaves.mask))
    return leaves._replace(coordinate=renamed[order], first=first, last=last, mask=mask)


@kernel
def _overlay(
    old: Leaves, new: Leaves, spans: Array, reach: Array, room: int
) -> tuple[bool, Array, Array, Array, Array, Array, Array, Array]:
    """Merge the conditions of every two leaves, and take them back if they exclude each other."""
    words, trees = old.mask.shape[1], np.zeros(len(old.trees), np.int64)
    pairs, starts = np.empty((room, 2), np.int64), np.zeros(room + 1, np.int64)
    out, mask = np.empty((3, room), np.int32), np.empty((room, words), np.uint64)
    leaves, count, fits = 0, 0, True
    for tree in range(len(trees) - 1):
        for a in range(old.trees[tree], old.trees[tree + 1]):
            for b in range(new.trees[tree], new.trees[tree + 1] if fits else 0):
                meet = True
                for at in range(len(reach)):
                    grows = spans[at, 0, a, 0] <= spans[at, 1, b, 1]
                    grows &= spans[at, 1, b, 0] - spans[at, 0, a, 1] <= reach[at]
                    meet &= grows or spans[at, 0, a, 2] * spans[at, 1, b, 2] > 0
                i, j, k = old.starts[a], new.starts[b], count
                end, other_end = old.starts[a + 1], new.starts[b + 1]
                fits &= max(count + end - i + other_end - j, leaves) < room
                while fits and meet and (i < end or j < other_end):
                    c = old.coordinate[i] if i < end else 2**30
                    d = new.coordinate[j] if j < other_end else 2**30
                    first = max(old.first[i] if c <= d else 0, new.first[j] if d <= c else 0)
                    last = min(old.last[i] if c <= d else 2**30, new.last[j] if d <= c else 2**30)
                    out[0, k], out[1, k], out[2, k], meet = min(c, d), first, last, first <= last
                    for word in range(words):
                        bits = old.mask[i, word] if c <= d else new.mask[j, word]
                        mask[k, word] = bits & new.mask[j, word] if c == d else bits
                        meet |= mask[k, word] != 0
                    i, j, k = i + (c <= d), j + (d <= c), k + 1
                if meet and fits:
                    pairs[leaves, 0], pairs[leaves, 1], starts[leaves + 1] = a, b, k
                    leaves, count = leaves + 1, k
        trees[tree + 1] = leaves
    conditions = out[0, :count], out[1, :count], out[2, :count], mask[:count]
    return (fits, pairs[:leaves], trees, starts[: leaves + 1], *conditions)
