"""What a search ranges over: the inputs of a region, or pairs that differ in some features."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.data.lattice import Lattice
from paribus.engines.intervals import Range, direction_of, range_of
from paribus.engines.regions.cells import Boxes, Coordinate, packed, stretches, unpacked
from paribus.engines.regions.leaves import Leaves
from paribus.engines.regions.space import Space

_DRAWS = 256
"""So many random pairs are tried, before a region is said to have none that differ."""


class Region:
    """The inputs whose cells are all `allowed`; by default, those that the schema allows.

    A box or a point has one place for each of `own`, which names a coordinate of the space. Each of
    `sides` lists the places that make up one input.
    """

    def __init__(self, space: Space, allowed: Sequence[Array] | None = None) -> None:
        self.space = space
        self.allowed = [each.inside for each in space.coordinates] if allowed is None else allowed
        self.own = np.arange(len(space.coordinates))
        self.sides = [self.own]

    @classmethod
    def everything(cls, space: Space) -> "Region":
        """Also what the schema does not allow, since a row may lie there."""
        return cls(space, [np.ones(len(each), bool) for each in space.coordinates])

    @cached_property
    def coordinates(self) -> list[Coordinate]:
        return [self.space.coordinates[at] for at in self.own]

    @cached_property
    def is_derived(self) -> Array:
        return np.isin(self.own, self.space.derived)

    @cached_property
    def box(self) -> Boxes:
        """The least box around it all."""
        whole = self.space.box(self.allowed)
        return self.narrowed(Boxes(*(np.ascontiguousarray(each[:, self.own]) for each in whole)))

    @property
    def is_vacuous(self) -> bool:
        """Whether the box alone shows that there is nothing to make a claim about."""
        return bool(self.box.is_empty[0])

    @property
    def fences(self) -> list[Leaves]:
        """Trees worth 0 that have no leaf in the gaps between the allowed runs."""
        fences = []
        for place, (at, own) in enumerate(zip(self.own.tolist(), self.coordinates, strict=True)):
            if len(stretches(self.allowed[at][: own.runs])) > 1:
                every = Leaves.by_cell(place, own, np.zeros(len(own)), self.space.words)
                kept = np.flatnonzero(self.allowed[at])
                fences.append(every.take(kept, np.array([0, len(kept)])))
        return fences

    @cached_property
    def tied(self) -> Array:
        """The places that bind each other in ways that the leaves don't show."""
        sources = [each for at in self.space.derived for each in self.space.inputs(at)]
        return np.flatnonzero(np.isin(self.own, sources))

    @cached_property
    def formulas(self) -> list[tuple[int, Array]]:
        """Each derived place, with the side whose places its formula reads."""
        sides = {int(side[at]): side for side in self.sides[::-1] for at in self.space.derived}
        return list(sides.items())

    def narrowed(self, boxes: Boxes) -> Boxes:
        """Take from each derived column the cells that its formula can't reach, in place."""
        for place, side in self.formulas:
            own = self.coordinates[place]
            assert own.expression is not None
            found = range_of(own.expression, partial(self._range, boxes, side))
            low, high = np.searchsorted(own.low[1 : own.runs], [found.low, found.high], "right")
            high = np.where(np.isnan(found.high), -1, high)
            boxes.first[:, place] = np.maximum(boxes.first[:, place], low)
            boxes.last[:, place] = np.minimum(boxes.last[:, place], high)
            boxes.mask[~found.missing, place] = 0
        return boxes

    def _range(self, boxes: Boxes, side: Array, column: Name) -> Range:
        return self.space.range_in(boxes, column, side[self.space.at(int(column))])

    def halved(self, boxes: Boxes) -> tuple[Array, Boxes]:
        """Which boxes have a tied place with several cells, and the two halves of each of those.

        A place that has both runs and singles parts with those first.
        """
        tied = self.tied
        runs = np.maximum(boxes.last[:, tied] - boxes.first[:, tied] + 1, 0)
        singles = np.unpackbits(boxes.mask[:, tied].copy().view(np.uint8), axis=2).sum(axis=2)
        sizes = np.where((runs > 0) & (singles > 0), np.inf, runs + singles)
        wide = sizes.max(axis=1, initial=0) > 1
        left, right = boxes.take(wide), boxes.take(wide)
        if wide.any():
            at = np.arange(left.size), tied[sizes[wide].argmax(axis=1)]
            flags = unpacked(left.mask[at], 64 * self.space.words)
            has_runs, has_singles = left.first[at] <= left.last[at], flags.any(axis=1)
            early = 2 * flags.cumsum(axis=1) <= flags.sum(axis=1, keepdims=True)
            left.mask[at] = packed(flags & early & ~has_runs[:, None], self.space.words)
            right.mask[at] &= ~left.mask[at]
            middle = (left.first[at] + left.last[at]) // 2
            left.last[at] = np.where(has_singles, left.last[at], middle)
            right.first[at] = left.last[at] + 1
        return wide, Boxes.joined([left, right])

    def points(self, boxes: Boxes, shares: Array) -> Array:
        """A position in each place of each box, at this share of the way through its cells."""
        return self.completed(self._drawn(boxes, shares.clip(0, 1)))

    def _drawn(self, boxes: Boxes, shares: Array) -> Array:
        first, last, has_runs = boxes.first.copy(), boxes.last.copy(), boxes.first <= boxes.last
        at = np.nonzero(~has_runs)
        counts = unpacked(boxes.mask[at], 64 * self.space.words).cumsum(axis=1)
        rank = np.minimum(shares[at] * counts[:, -1], counts[:, -1] - 1).astype(np.int64)
        single = (counts > rank[:, None]).argmax(axis=1)
        first[at] = last[at] = self.space.runs[self.own[at[1]]] + single
        starts = self.space.starts[self.own]
        low = self._askable[0].take(starts + first, mode="clip")
        high = self._askable[1].take(starts + last, mode="clip")
        points = np.clip(low * (1 - shares) + high * shares, low, high)
        return np.asarray(np.where(low < high, np.minimum(self.snapped(points), high), low))

    @cached_property
    def _askable(self) -> Array:
        return np.hstack([np.empty((2, 0)), *(each.askable for each in self.space.coordinates)])

    def snapped(self, points: Array) -> Array:
        """With each amount raised to one that its column holds, in place."""
        for lattice, places in self._lattices.items():
            points[:, places] = lattice.up(points[:, places])
        return points

    @cached_property
    def _lattices(self) -> dict[Lattice, list[int]]:
        places = defaultdict(list)
        for place, own in enumerate(self.coordinates):
            if own.runs and own.axis.lattice != Lattice():
                places[own.axis.lattice].append(place)
        return places

    def corners(self, count: int, rng: np.random.Generator) -> Array:
        """Points at either end of random cells, where a misplaced cut would show."""
        cells = np.flatnonzero(self._allowed)
        edges = np.searchsorted(cells, self.space.starts)
        drawn = cells[rng.integers(edges[self.own], edges[self.own + 1], (count, len(self.own)))]
        return self.completed(self._askable[rng.integers(2, size=drawn.shape), drawn])

    def completed(self, points: Array) -> Array:
        """With the places that follow from others brought into line, in place."""
        for side in self.sides if self.space.derived else ():
            points[:, side] = self.space.completed(points[:, side])
        return points

    def cells_of(self, points: Array) -> Array:
        return self.space.cells_of(points, self.own)

    @cached_property
    def _allowed(self) -> Array:
        return np.concatenate([np.zeros(0, bool), *self.allowed])

    def holds(self, points: Array) -> Array:
        """A derived value that has overflowed belongs to the outermost cell."""
        cells = self.cells_of(points)
        flat = self.space.starts[self.own] + cells
        beside = (points < self.space.ends[0, flat]) | (points > self.space.ends[1, flat])
        inside = self._allowed[flat] & (cells >= 0) & (~beside | self.is_derived)
        return np.asarray(inside.all(axis=1))

    def has_content(self, point: Array) -> bool:
        """Whether anything is found to make a claim about, given one point of the region."""
        return True


@dataclass(frozen=True)
class Move:
    """How two inputs may differ in one feature.

    If it is `in_order`, the second has no less of it. Both lie in the neighbourhood of some value,
    which reaches `delta` either way, and they are at most `within` apart.
    """

    in_order: bool
    delta: float = np.inf
    within: float = np.inf

    @property
    def reach(self) -> float:
        return min(2 * self.delta, self.within)

    def furthest(self, lattice: Lattice, x: Array, way: int) -> Array:
        """The last value that can be paired with each `x`, upwards or downwards."""
        if self.reach == np.inf:
            return np.where(np.isnan(x), x, way * np.inf)
        inward, onward = (lattice.down, lattice.after) if way > 0 else (lattice.up, lattice.before)
        further, nearer = (np.maximum, np.minimum) if way > 0 else (np.minimum, np.maximum)
        if not lattice.listed:
            return inward(x + way * self.reach)
        end = x
        for _ in range(2):  # To the middle and on: a neighbourhood holds the next listed value.
            end = further(inward(end + way * self.delta), onward(end))
        return inward(nearer(end, x + way * self.within))


class Pairs(Region):
    """Two inputs of a region that differ only by the `moves` of some coordinates, and in what is
    derived from those. A missing amount or a code is `stuck`: both inputs have it, or neither. So
    is a level that has no place in the order of its move.

    The second input has places of its own for the `moved` coordinates, after all the others.
    """

    def __init__(self, space: Space, allowed: Sequence[Array], moves: Mapping[int, Move]) -> None:
        super().__init__(space, allowed)
        self.moves = moves
        self.moved = [*moves, *(at for at in space.derived if moves.keys() & space.inputs(at))]
        second = self.own.copy()
        second[self.moved] = len(self.own) + np.arange(len(self.moved))
        self.sides, self.own = [self.own, second], np.append(self.own, self.moved)

    def places(self, at: int) -> list[int]:
        """Those of a moved coordinate, in the first input and in the second."""
        return [at, int(self.sides[1][at])]

    @cached_property
    def tied(self) -> Array:
        return np.union1d(super().tied, [self.places(at) for at in self.moves])

    @property
    def is_vacuous(self) -> bool:
        def has_one_value(at: int) -> bool:
            own, cells = self.space.coordinates[at], np.flatnonzero(self.allowed[at])
            return len(cells) == 1 and not own.low[cells[0]] < own.high[cells[0]]

        return super().is_vacuous or all(map(has_one_value, self.moves))

    def direction(self, at: int) -> int:
        """1 if a moved coordinate can only grow, -1 if it can only shrink, and else 0."""
        return self._directions[at]

    @cached_property
    def _directions(self) -> dict[int, int]:
        space, found = self.space, {at: int(move.in_order) for at, move in self.moves.items()}
        ranges = partial(space.range_in, space.box(self.allowed))
        for at in self.moved[len(self.moves) :]:
            formula, ways = space.coordinates[at].expression, set()
            assert formula is not None
            for source in self.moves.keys() & space.inputs(at):
                own = space.coordinates[source]
                grows = found[source] and own.runs
                ways.add(direction_of(formula, own.column, ranges) if grows else 0)
            found[at] = ways.pop() if len(ways) == 1 else 0
        return found

    def is_bound(self, at: int) -> bool:
        """Whether a moved coordinate's value in one input limits that in the other."""
        return bool(self.direction(at) or (at in self.moves and self.space.runs[at]))

    def furthest(self, at: int, x: Array, way: int) -> Array:
        move = self.moves.get(at, Move(in_order=False))
        return move.furthest(self.space.coordinates[at].axis.lattice, x, way)

    def ranks(self, at: int, codes: Array) -> Array:
        """Each level's place in the order. Those that the schema lacks have none."""
        ranks = self.space.coordinates[at].axis.feature.ranks
        known = np.append(() if ranks is None else ranks, np.nan)
        return np.asarray(known[np.fmin(codes, len(known) - 1).astype(np.int64)])

    def stuck(self, at: int) -> Array:
        """For each single of a coordinate that `is_bound`."""
        own = self.space.coordinates[at]
        allowed = self.allowed[at][own.runs :]
        return allowed if own.runs else allowed & np.isnan(self.ranks(at, own.low))

    def narrowed(self, boxes: Boxes) -> Boxes:
        return super().narrowed(self.paired(boxes))

    def paired(self, boxes: Boxes) -> Boxes:
        """Take from each input the cells that have no partner in the other, in place."""
        for at, move in self.moves.items():
            (a, b), own = self.places(at), self.space.coordinates[at]
            if own.runs:
                self._near(boxes, at, a, b, move.in_order)
                boxes.mask[:, a] = boxes.mask[:, b] = boxes.mask[:, a] & boxes.mask[:, b]
        return boxes

    def _near(self, boxes: Boxes, at: int, a: int, b: int, in_order: bool) -> None:
        """Keep the runs of each input that have a partner among those of the other."""
        own, first, last = self.space.coordinates[at], boxes.first, boxes.last
        has_runs = (first[:, [a, b]] <= last[:, [a, b]]).all(axis=1)
        for lower, upper in [(a, b)] if in_order else [(a, b), (b, a)]:
            least = self.furthest(at, own.low.take(first[:, upper], mode="clip"), -1)
            most = self.furthest(at, own.high.take(last[:, lower], mode="clip"), 1)
            start = np.searchsorted(own.high[: own.runs], least)
            end = np.searchsorted(own.low[: own.runs], most, "right") - 1
            first[:, lower] = np.maximum(first[:, lower], start)
            last[:, upper] = np.minimum(last[:, upper], end)
        if in_order:
            first[:, b], last[:, a] = first[:, [a, b]].max(axis=1), last[:, [a, b]].min(axis=1)
        last[~has_runs, a] = last[~has_runs, b] = -1

    def _drawn(self, boxes: Boxes, shares: Array) -> Array:
        """The first input comes near enough for the second to reach its own cells."""
        points = super()._drawn(boxes, shares)
        for at in self.moves:
            (a, b), own = self.places(at), self.space.coordinates[at]
            if own.runs:
                least = self.furthest(at, own.low.take(boxes.first[:, b], mode="clip"), -1)
                most = self.furthest(at, own.high.take(boxes.last[:, b], mode="clip"), 1)
                has_runs = (boxes.first[:, [a, b]] <= boxes.last[:, [a, b]]).all(axis=1)
                points[:, a] = np.where(has_runs, points[:, a].clip(least, most), points[:, a])
        return points

    def completed(self, points: Array) -> Array:
        for at, move in self.moves.items():
            own, (a, b) = self.space.coordinates[at], points[:, self.places(at)].T
            if own.runs:
                least = a if move.in_order else self.furthest(at, a, -1)
                are_amounts = ~np.isnan(a + b) & ~np.isin([a, b], own.low[own.runs :]).any(axis=0)
                b = np.where(are_amounts, b.clip(least, self.furthest(at, a, 1)), a)
            elif move.in_order:
                b = np.where(self.ranks(at, a) <= self.ranks(at, b), b, a)
            points[:, self.sides[1][at]] = b
        return super().completed(points)

    def has_content(self, point: Array) -> bool:
        """Whether two different inputs are found to pair up, near this point or anywhere.

        A filter on a derived column, or a short reach, can leave each input with itself alone.
        """
        shares = np.random.default_rng(0).uniform(-0.25, 1.25, (_DRAWS, len(point)))
        tried = [point[None], self.points(self.box.take(np.zeros(_DRAWS, np.int64)), shares)]
        for at in self.moves:
            own, places = self.space.coordinates[at], self.places(at)
            values = np.concatenate(own.askable)
            if own.runs:
                beside = (
                    own.axis.lattice.before(point[places]),
                    own.axis.lattice.after(point[places]),
                )
                values = np.concatenate([values, *beside])
            for place in places:
                near = np.tile(point, (len(values), 1))
                near[:, place] = values
                tried.append(self.completed(near))
        points = np.vstack(tried)
        points = points[self.holds(points)]
        return bool(differs(points[:, self.sides[0]], points[:, self.sides[1]]).any())


def differs(a: Array, b: Array) -> Array:
    return np.asarray((a != b) & ~(np.isnan(a) & np.isnan(b)))
