"""A far tighter bound on a sum of trees, by prices on the cells that each tree chooses.

The plain bound lets each tree choose its own point. Here a tree also earns a price for the cell
that it chooses in each coordinate, and the coordinate pays for its own choice. Where all choose
alike the payments cancel, so any prices give a bound (Lagrangian decomposition). Good ones are
found one coordinate at a time, by levelling what each cell is worth to the trees that test it
(Sontag, Globerson and Jaakkola, 2011). Effects that add up over features are then bounded exactly.

A *link* is a tree with a coordinate that it tests. The tree's own cuts part that coordinate's cells
into *stretches*, and each stretch has a price. The highest price of a link is kept at 0.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from paribus.core.arrays import Array, ragged_range, starts_of
from paribus.engines.kernel import inline_kernel, inner_kernel, kernel
from paribus.engines.regions.cells import Boxes
from paribus.engines.regions.leaves import Leaves


class Links(NamedTuple):
    """The links of a sum of trees, in the order of their coordinates."""

    of_coordinate: Array  # Coordinate c has the links from of_coordinate[c] up to the next.
    tree: Array
    stretches: (
        Array  # Link p has the stretches from stretches[p] up to the next: runs, then singles.
    )
    first: Array  # The first cell of each stretch.
    last: Array
    singles: Array  # The first stretch of each link that is a single.
    tests: Array  # Link p has the conditions listed[tests[p] : tests[p + 1]].
    listed: Array
    leaf: Array  # The leaf of each condition.
    low: Array  # The first and the last stretch of runs that each condition holds.
    high: Array
    runs: Array  # How many runs each coordinate has.
    cells: Array  # Where its cells begin, among those of all coordinates.

    @classmethod
    def of(cls, leaves: Leaves, runs: Array, sizes: Array) -> "Links":
        count, width = len(leaves.trees) - 1, int(sizes.max()) + 1
        keys = leaves.coordinate.astype(np.int64) * count + leaves.tree[leaves.leaf]
        keys, link = np.unique(keys, return_inverse=True)
        coordinate, has_runs = keys // count, leaves.first <= leaves.last
        owner, place = ragged_range((sizes - runs)[coordinate])
        cuts = [
            np.arange(len(keys)) * width,
            owner * width + runs[coordinate[owner]] + place,
            *((link * width + each)[has_runs] for each in (leaves.first, leaves.last + 1)),
        ]
        starts = np.unique(np.concatenate(cuts))
        starts = starts[starts % width < sizes[coordinate[starts // width]]]
        own, first = np.divmod(starts, width)
        is_last = np.diff(own, append=-1) != 0
        low, high = (np.searchsorted(starts, link * width + e, "right") - 1 for e in leaves[3:5])
        return cls(
            of_coordinate=starts_of(np.bincount(coordinate, minlength=len(runs))),
            tree=keys % count,
            stretches=starts_of(np.bincount(own, minlength=len(keys))),
            first=first,
            last=np.where(is_last, sizes[coordinate[own]], np.roll(first, -1)) - 1,
            singles=np.searchsorted(starts, np.arange(len(keys)) * width + runs[coordinate]),
            tests=starts_of(np.bincount(link, minlength=len(keys))),
            listed=np.argsort(link, kind="stable"),
            leaf=leaves.leaf,
            low=np.where(has_runs, low, 0),
            high=np.where(has_runs, high, -1),
            runs=runs,
            cells=starts_of(sizes),
        )


class _Live(NamedTuple):
    """What one box leaves of a sum. Each list is filled from its start."""

    leaves: Array  # Tree t reaches leaves[trees[t] : trees[t + 1]].
    trees: Array
    score: (
        Array  # For each leaf: its value and the prices that it earns. It is -inf if not reached.
    )
    mark: Array  # The last link in which a leaf was seen to have a condition.
    links: Array  # Coordinate c has links[coordinates[c] : coordinates[c + 1]], as `_LINK` records.
    coordinates: Array
    tests: Array  # The conditions that cut the box, as `_TEST` records.
    stretches: Array  # The stretches in the box, as `_STRETCH` records.
    held: Array  # The stretches that those conditions hold, end to end.
    paid: Array  # What each coordinate adds to the bound.
    cells: Array  # Room for a line of numbers for the cells of one coordinate, at each power of 2.


_LINK = np.dtype([(name, np.int32) for name in ("tree", "tests", "tests_end", "start", "end")])
_TEST = np.dtype(
    [("earned", np.float64), *((name, np.int32) for name in ("leaf", "start", "end"))], align=True
)
_STRETCH = np.dtype(
    [
        ("price", np.float64),
        ("worth", np.float64),
        *((name, np.int32) for name in ("own", "first", "last")),
    ],
    align=True,
)
_SWEEP_WORK, _TEST_WORK = 18, 16
"""For each part of a link in one sweep, and for each condition of the sum in one box."""


class Pricer:
    """For one sum of trees, whose boxes have `size` prices each."""

    def __init__(self, leaves: Leaves, runs: Array, sizes: Array) -> None:
        self.leaves, self.links = leaves, Links.of(leaves, runs, sizes)
        links, count, widest = self.links, len(leaves.value), int(sizes.max()) + 1
        self.size = len(links.first)
        singles = int(np.unpackbits(leaves.mask.view(np.uint8)).sum())
        self._live = _Live(
            leaves=np.empty(count, np.int64),
            trees=np.zeros(len(leaves.trees), np.int64),
            score=np.empty(count),
            mark=np.empty(count, np.int64),
            links=np.empty(len(links.tree), _LINK),
            coordinates=np.zeros(len(runs) + 1, np.int64),
            tests=np.empty(len(links.leaf), _TEST),
            stretches=np.empty(len(links.first), _STRETCH),
            held=np.empty(int((links.high - links.low + 1).sum()) + singles, np.int32),
            paid=np.zeros(len(runs)),
            cells=np.empty((widest.bit_length() + 1, widest)),
        )

    def bounds(self, boxes: Boxes, prices: Array, sweeps: int) -> tuple[Array, Array, float]:
        """Improve the `prices` of each box in place, by so many sweeps over the coordinates.

        Returns the bounds, each tree's best leaf at those prices, and the work.
        """
        bounds, best = (
            np.empty(boxes.size),
            np.zeros((boxes.size, len(self.leaves.trees) - 1), np.int64),
        )
        work = _price_each(self.links, self.leaves, self._live, boxes, prices, sweeps, bounds, best)
        return bounds, best, work


@inline_kernel
def _has(mask: Array, single: int) -> bool:
    return bool((mask[single >> 6] >> np.uint64(single & 63)) & np.uint64(1))


@inner_kernel
def _reach_leaves(leaves: Leaves, live: _Live, first: Array, last: Array, mask: Array) -> None:
    count = 0
    for tree in range(len(leaves.trees) - 1):
        for leaf in range(leaves.trees[tree], leaves.trees[tree + 1]):
            meets = True
            for k in range(leaves.starts[leaf], leaves.starts[leaf + 1]):
                c = leaves.coordinate[k]
                meets = max(leaves.first[k], first[c]) <= min(leaves.last[k], last[c])
                for word in range(mask.shape[1]):
                    meets |= leaves.mask[k, word] & mask[c, word] != 0
                if not meets:
                    break
            live.score[leaf], live.mark[leaf] = leaves.value[leaf] if meets else -np.inf, -1
            live.leaves[count] = leaf
            count += meets
        live.trees[tree + 1] = count


@inner_kernel
def _reach_links(
    links: Links, leaves: Leaves, live: _Live, first: Array, last: Array, mask: Array, prices: Array
) -> int:
    """Keep the links that still part the box, and charge their prices. Returns their size."""
    count = tests = stretches = held = 0
    for c in range(len(links.runs)):
        for p in range(links.of_coordinate[c], links.of_coordinate[c + 1]):
            link, skipped = live.links[count], 0
            link.tree, link.tests, link.start, runs_end = links.tree[p], tests, stretches, stretches
            for own in range(links.stretches[p], links.stretches[p + 1]):
                low, high = links.first[own], links.last[own]
                if own < links.singles[p]:
                    low, high = max(low, first[c]), min(high, last[c])
                    skipped += links.last[own] < first[c]
                    runs_end += low <= high
                if low <= high and (own < links.singles[p] or _has(mask[c], low - links.runs[c])):
                    stretch = live.stretches[stretches]
                    stretch.own, stretch.first, stretch.last, stretch.price = (
                        own,
                        low,
                        high,
                        prices[own],
                    )
                    stretches += 1
            link.end, shift = stretches, link.start - links.stretches[p] - skipped
            for k in links.listed[
                links.tests[p] : links.tests[p + 1] if stretches > link.start + 1 else 0
            ]:
                if live.score[links.leaf[k]] == -np.inf:
                    continue
                test = live.tests[tests]
                test.leaf, test.start, test.earned = links.leaf[k], held, 0.0
                if links.low[k] <= links.high[k]:
                    for at in range(
                        max(links.low[k] + shift, link.start),
                        min(links.high[k] + shift + 1, runs_end),
                    ):
                        live.held[held] = at
                        held += 1
                for at in range(runs_end, stretches):
                    if _has(leaves.mask[k], live.stretches[at].first - links.runs[c]):
                        live.held[held] = at
                        held += 1
                test.end = held
                if held - test.start == stretches - link.start:
                    held = test.start
                else:
                    tests += 1
            link.tests_end = tests
            if tests == link.tests:
                stretches = link.start
            else:
                _earn(live, count)
                count += 1
        live.coordinates[c + 1] = count
    return held + tests + stretches


@inline_kernel
def _earn(live: _Live, at: int) -> None:
    """Bring a link's highest price to 0, and give each leaf the best price that it can earn."""
    link, top = live.links[at], -np.inf
    for own in range(link.start, link.end):
        top = max(top, live.stretches[own].price)
    for own in range(link.start, link.end):
        live.stretches[own].price -= top
    for k in range(link.tests, link.tests_end):
        test, most = live.tests[k], -np.inf
        for own in range(test.start, test.end):
            most = max(most, live.stretches[live.held[own]].price)
        test.earned = most
        live.score[test.leaf] += most


@inline_kernel
def _find_worth(live: _Live, at: int) -> None:
    """Take a link's prices off its tree, and find the tree's best score in each stretch."""
    link, free, worst = live.links[at], -np.inf, np.inf
    for k in range(link.tests, link.tests_end):
        live.score[live.tests[k].leaf] -= live.tests[k].earned
        live.mark[live.tests[k].leaf] = at
    for own in range(live.trees[link.tree], live.trees[link.tree + 1]):
        leaf = live.leaves[own]
        free = max(free, -np.inf if live.mark[leaf] == at else live.score[leaf])
        worst = min(worst, live.score[leaf])
    for own in range(
        link.start, link.end
    ):  # A stretch without a leaf must still be worth a number.
        live.stretches[own].worth = max(free, worst)
    for k in range(link.tests, link.tests_end):
        test = live.tests[k]
        score = live.score[test.leaf]
        for own in range(test.start, test.end):
            stretch = live.stretches[live.held[own]]
            stretch.worth = max(stretch.worth, score)


@inner_kernel
def _level(live: _Live, c: int) -> None:
    """New prices for coordinate c: each of its trees gets an even share of each cell's worth."""
    start, end, table = live.coordinates[c], live.coordinates[c + 1], live.cells
    live.paid[c] = 0.0
    if start == end:
        return
    for at in range(start, end):
        _find_worth(live, at)
    low, high = _add_up(live, start, end, False)
    power = 0
    while 2 << power <= high - low + 1:  # table[p, i] is the most in 2 ** p cells from i on.
        for cell in range(low, high + 2 - (2 << power)):
            table[power + 1, cell] = max(table[power, cell], table[power, cell + (1 << power)])
        power += 1
    share = 1 / (end - start)
    for at in range(start, end):
        for own in range(live.links[at].start, live.links[at].end):
            stretch = live.stretches[own]
            power = 63 - leading_zeros(np.int64(stretch.last - stretch.first + 1))
            most = max(table[power, stretch.first], table[power, stretch.last + 1 - (1 << power)])
            stretch.price = share * most - stretch.worth
        _earn(live, at)
    _add_up(live, start, end, True)
    least = np.inf
    for own in range(live.links[start].start, live.links[start].end):
        for cell in range(live.stretches[own].first, live.stretches[own].last + 1):
            least = min(least, table[0, cell])
    live.paid[c] = -least


@inline_kernel
def _add_up(live: _Live, start: int, end: int, are_prices: bool) -> tuple[int, int]:
    """Write in `cells[0]` the sum over some links of each cell's worth, or of its price. Returns
    the first and the last cell."""
    total = live.cells[0]
    low, high = (
        live.stretches[live.links[start].start].first,
        live.stretches[live.links[start].end - 1].last,
    )
    for cell in range(low, high + 2):
        total[cell] = 0.0
    for own in range(live.links[start].start, live.links[end - 1].end):
        stretch = live.stretches[own]
        value = stretch.price if are_prices else stretch.worth
        total[stretch.first] += value
        total[stretch.last + 1] -= value
    for cell in range(low, high):
        total[cell + 1] += total[cell]
    return low, high


@inner_kernel
def _bound(live: _Live, best: Array) -> float:
    bound = 0.0
    for paid in live.paid:
        bound += paid
    for tree in range(len(best)):
        most = -np.inf
        for leaf in live.leaves[live.trees[tree] : live.trees[tree + 1]]:
            if live.score[leaf] > most:
                most, best[tree] = live.score[leaf], leaf
        bound += most
    return bound


@kernel
def _price_each(
    links: Links,
    leaves: Leaves,
    live: _Live,
    boxes: Boxes,
    prices: Array,
    sweeps: int,
    bounds: Array,
    best: Array,
) -> float:
    work = 0.0
    for b in range(len(bounds)):
        first, last, mask = boxes.first[b], boxes.last[b], boxes.mask[b]
        _reach_leaves(leaves, live, first, last, mask)
        size = _reach_links(links, leaves, live, first, last, mask, prices[b])
        for _ in range(sweeps):
            for c in range(len(links.runs)):
                _level(live, c)
        bounds[b] = _bound(live, best[b])
        count = live.coordinates[len(links.runs)]
        for stretch in live.stretches[: live.links[count - 1].end if count else 0]:
            prices[b, stretch.own] = stretch.price
        work += _SWEEP_WORK * sweeps * size + _TEST_WORK * len(links.leaf)
    return work
