"""The difference of two sums of trees as one sum, in which whatever they share cancels."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.engines.kernel import inline_kernel, kernel
from paribus.engines.regions.leaves import MOST_CONDITIONS, Leaves

_PAST = 2**30
"""Beyond every coordinate and every cell."""


class LeafSpans(NamedTuple):
    """What each leaf allows in the coordinates that move, as arrays of shape (moves, 2, leaves):
    for the old input and the new one.

    `least` is the lowest value of the leaf itself, and `partner` the highest value that the other
    input can then have. Both are NaN without an amount. A leaf `stays` if it holds a value that
    can't move, such as a missing one.
    """

    least: Array
    partner: Array
    stays: Array

    @classmethod
    def none(cls) -> "LeafSpans":
        return cls(np.zeros((0, 2, 0)), np.zeros((0, 2, 0)), np.zeros((0, 2, 0), bool))


def overlaid(old: Leaves, new: Leaves, spans: LeafSpans) -> tuple[Leaves, Array]:
    """Tree by tree, a leaf worth `new - old` for each two that meet; and which two those are."""
    room = 8 * (len(old.coordinate) + len(new.coordinate) + len(old.value)) + 64
    while True:
        fits, pairs, *found = _overlay(old, new, spans, min(room, MOST_CONDITIONS))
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
    unmatched = []
    for tree, content in enumerate(_contents(new)):
        if waiting[content]:
            waiting[content].pop(0)
        else:
            unmatched.append(tree)
    left = np.array(sorted(tree for trees in waiting.values() for tree in trees), dtype=np.int64)
    right, negated = np.array(unmatched, dtype=np.int64), old._replace(value=-old.value)
    both = min(len(left), len(right))
    try:
        pair = old.of_trees(left[:both]), new.of_trees(right[:both])
        paired = [overlaid(*pair, LeafSpans.none())[0]]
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


@inline_kernel
def _can_move(least: Array, partner: Array, stays: Array, a: int, b: int) -> bool:
    """Whether some move leads from the old leaf a to the new leaf b."""
    for at in range(len(least)):
        moves = least[at, 1, b] <= partner[at, 0, a] and least[at, 0, a] <= partner[at, 1, b]
        if not moves and not (stays[at, 0, a] and stays[at, 1, b]):
            return False
    return True


@kernel
def _overlay(
    old: Leaves, new: Leaves, spans: LeafSpans, room: int
) -> tuple[bool, Array, Array, Array, Array, Array, Array, Array]:
    """Merge the conditions of every two leaves, and take them back if they exclude each other.

    Returns whether `room` conditions were enough, the pairs, and the arrays of `Leaves`.
    """
    words, trees = old.mask.shape[1], np.zeros(len(old.trees), np.int64)
    pairs, starts = np.empty((room, 2), np.int64), np.zeros(room + 1, np.int64)
    coordinate, first, last = np.empty((3, room), np.int32)
    mask, (least, partner, stays) = np.empty((room, words), np.uint64), spans
    leaves, count, fits = 0, 0, True
    for tree in range(len(trees) - 1):
        for a in range(old.trees[tree], old.trees[tree + 1]):
            for b in range(new.trees[tree], new.trees[tree + 1] if fits else 0):
                # The next condition of the old leaf is i, of the new one j, and of the pair k.
                i, j, k = old.starts[a], new.starts[b], count
                old_end, new_end = old.starts[a + 1], new.starts[b + 1]
                fits &= max(count + old_end - i + new_end - j, leaves) < room
                meet = fits and _can_move(least, partner, stays, a, b)
                while meet and (i < old_end or j < new_end):
                    of_old = old.coordinate[i] if i < old_end else _PAST
                    of_new = new.coordinate[j] if j < new_end else _PAST
                    in_old, in_new = of_old <= of_new, of_new <= of_old
                    coordinate[k] = min(of_old, of_new)
                    first[k] = max(old.first[i] if in_old else 0, new.first[j] if in_new else 0)
                    last[k] = min(
                        old.last[i] if in_old else _PAST, new.last[j] if in_new else _PAST
                    )
                    meet = first[k] <= last[k]
                    for word in range(words):
                        bits = old.mask[i, word] if in_old else new.mask[j, word]
                        mask[k, word] = bits & new.mask[j, word] if in_new else bits
                        meet |= mask[k, word] != 0
                    i, j, k = i + in_old, j + in_new, k + 1
                if meet:
                    pairs[leaves, 0], pairs[leaves, 1], starts[leaves + 1] = a, b, k
                    leaves, count = leaves + 1, k
        trees[tree + 1] = leaves
    conditions = coordinate[:count], first[:count], last[:count], mask[:count]
    return (fits, pairs[:leaves], trees, starts[: leaves + 1], *conditions)
