"""Every input that a schema allows, cut into cells on which the trees of some models are constant.

`Space.of(models, table)` has a `Coordinate` for each movable feature, for each other column that a
model uses, and last for each derived column that one uses. A point is a line of cells, one for
each coordinate, and a line of positions is a point made real. Each model becomes an `Additive`:
its raw scores are a constant, plus one leaf of each tree, plus one `Term` for each coordinate of a
linear part. `readout.py` leads from those to the output.

A fixed column has the values that the table holds, as levels. An offset is an amount within its
bounds. Whatever can't be read raises `NotExactError`, with the reason.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from paribus.core.arrays import Array, Name, starts_of
from paribus.core.errors import NotExactError
from paribus.data.domain import Axis, Domain
from paribus.data.expression import Expression
from paribus.data.feature import is_movable
from paribus.data.rows import Rows
from paribus.data.table import Table
from paribus.engines.intervals import Range, range_of
from paribus.engines.kernel import kernel
from paribus.engines.regions.cells import HUGE, Boxes, Coordinate, packed, unpacked
from paribus.engines.regions.leaves import Leaves, leaves_of
from paribus.engines.regions.members import FedNetwork, Key, MemberView, Term
from paribus.engines.regions.multiples import Multiple, multiples_of
from paribus.ir.network import Network
from paribus.ir.parsed import ParsedModel

Ends = tuple[float, float]
_MOST_LEVELS = 1_024
"""Every condition of every leaf has a bit for each level of the largest category."""
_MOST_PARTS = 256
"""A formula's range is sought in so many boxes at most: each input with codes doubles them."""


@dataclass(frozen=True, eq=False)
class Additive:
    """A model's raw scores. Those of its `parsed.leaves[i]` are the columns from `members[i]` up
    to `members[i + 1]` of `base`, of `leaves.value` and of each term's `weights`. Any `networks`
    add theirs, and the model then has no terms."""

    parsed: ParsedModel
    base: Array
    leaves: Leaves
    terms: tuple[Term, ...]
    members: Array
    networks: tuple[FedNetwork, ...] = ()


@dataclass(frozen=True, eq=False)
class Space:
    table: Table
    coordinates: tuple[Coordinate, ...]
    models: tuple[Additive, ...] = ()

    @classmethod
    def of(
        cls,
        models: Sequence[ParsedModel],
        table: Table,
        cuts: Mapping[int, Array] | None = None,
        missing: Collection[int] = (),
        pieces: int = 0,
        requirements: bool = False,
        networks: bool = False,
    ) -> "Space":
        """For models that all take the table's rows. With none, it holds the schema alone.

        A new cell also starts at each of a column's `cuts`, and a column that is named there
        always gets a coordinate. Those in `missing` can be missing even if no row is. An amount
        that feeds a linear model or a formula is cut into about `pieces` more cells, which
        tightens bounds. With `requirements`, the excess over each of the schema's is one more
        derived coordinate, whose cells above 0 are not `inside`. A network is refused, unless the
        caller takes `networks`. If there is one, linear models count as networks too.
        """
        if models and not table.columns:
            raise NotExactError("only the columns of a table are searched as a whole")
        models = [model.unfolded() for model in models]
        networks = networks and any(map(has_network, models))
        members = [[MemberView(leaf, table, networks) for leaf in model.leaves] for model in models]
        flat, domain = [each for own in members for each in own], table.domain
        excesses = [each.excess for each in domain.requirements if requirements]
        keys, space = _Cutter(table, domain, flat, cuts or {}, missing, pieces).space(excesses)
        read = (_additive(*pair, keys, space) for pair in zip(models, members, strict=True))
        return replace(space, models=tuple(read))

    @cached_property
    def domain(self) -> Domain:
        return self.table.domain

    @cached_property
    def starts(self) -> Array:
        """Where each coordinate's cells begin, among those of all coordinates end to end."""
        return starts_of(self.sizes)

    @cached_property
    def ends(self) -> Array:
        """The `low` and the `high` of all cells, end to end."""
        return np.hstack([np.empty((2, 0)), *([own.low, own.high] for own in self.coordinates)])

    @cached_property
    def runs(self) -> Array:
        return np.array([each.runs for each in self.coordinates], dtype=np.int64)

    @cached_property
    def sizes(self) -> Array:
        return np.array(list(map(len, self.coordinates)), dtype=np.int64)

    @cached_property
    def words(self) -> int:
        """The length of every mask."""
        return max(1, -(-int((self.sizes - self.runs).max(initial=0)) // 64))

    @cached_property
    def derived(self) -> list[int]:
        return [at for at, each in enumerate(self.coordinates) if each.expression]

    @cached_property
    def multiples(self) -> list[Multiple]:
        def is_whole(column: Name) -> bool:
            own = self.coordinates[self.at(int(column))].axis
            return own.ordered and own.lattice.integer

        named = {at: each.expression for at, each in enumerate(self.coordinates) if each.expression}
        return multiples_of(named, is_whole)

    def at(self, column: int) -> int:
        """The coordinate of one of the table's columns. An indicator has that of its group."""
        return self._places[self.domain.owner(column)]

    @cached_property
    def _places(self) -> dict[int, int]:
        return {each.column: at for at, each in enumerate(self.coordinates)}

    def inputs(self, at: int) -> list[int]:
        """The coordinates that a derived one is computed from."""
        formula = self.coordinates[at].expression
        return sorted({self.at(int(name)) for name in formula.columns}) if formula else []

    def box(self, allowed: Sequence[Array] | None = None) -> Boxes:
        """The least box around these cells of each coordinate; by default, the schema's."""
        flags = [each.inside for each in self.coordinates] if allowed is None else allowed
        ends, masks = [], []
        for own, runs in zip(flags, self.runs.tolist(), strict=True):
            cells = np.flatnonzero(own[:runs])
            ends.append(cells[[0, -1]] if len(cells) else [0, -1])
            masks.append(packed(own[None, runs:], self.words)[0])
        first, last = np.array(ends, dtype=np.int32).reshape(-1, 2).T.copy()
        mask = np.array(masks, np.uint64).reshape(1, len(masks), self.words)
        return Boxes(first[None], last[None], mask)

    @cached_property
    def everything(self) -> Boxes:
        """The box of all cells, whether the schema allows them or not."""
        return self.box([np.ones(len(each), bool) for each in self.coordinates])

    def held(self, boxes: Boxes, at: int) -> Array:
        """For each box, which cells of one coordinate it holds."""
        runs = np.arange(self.runs[at])
        within = (boxes.first[:, at, None] <= runs) & (runs <= boxes.last[:, at, None])
        return np.hstack([within, unpacked(boxes.mask[:, at], self.sizes[at] - len(runs))])

    def range_in(self, boxes: Boxes, column: Name, at: int | None = None) -> Range:
        """The numbers that a formula can see in a column. `at` is its place in the boxes."""
        own = self.coordinates[self.at(int(column))]
        at = self.at(int(column)) if at is None else at
        first, last = boxes.first[:, at], boxes.last[:, at]
        ends = np.full((2, boxes.size), np.nan)
        if own.runs:
            found = own.low.take(first, mode="clip"), own.high.take(last, mode="clip")
            ends = np.where(first <= last, found, np.nan)
        if len(own) == own.runs:
            return Range(ends[0], ends[1], np.zeros(boxes.size, bool))
        singles = self.domain.numbers(column, own.low[own.runs :])
        held = unpacked(boxes.mask[:, at], len(singles))
        values = np.hstack([ends.T, np.where(held, singles, np.nan)])
        missing = np.asarray((held & np.isnan(singles)).any(axis=1))
        return Range(np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1), missing)

    def positions_of(self, table: Table) -> Array:
        """Where the rows of a table like this space's own lie."""
        values = table.values[:, [max(each.column, 0) for each in self.coordinates]]
        return self.completed(values)

    def completed(self, positions: Array) -> Array:
        """With the derived coordinates computed from the others."""
        positions = positions.copy()
        for at in self.derived:
            formula = self.coordinates[at].expression
            assert formula is not None
            positions[:, at] = formula(
                lambda column: self.domain.numbers(column, positions[:, self.at(int(column))])
            )
        return positions

    def cells_of(self, positions: Array, coordinates: Array | None = None) -> Array:
        """As `Coordinate.cells_of`, for each column. Those are the `coordinates`, or else all."""
        coordinates = np.arange(len(self.coordinates)) if coordinates is None else coordinates
        positions = np.ascontiguousarray(positions, np.float64)
        return _cells_of(self.ends[0], self.starts, self.runs, coordinates, positions)

    def rows(self, positions: Array, like: Array) -> Rows:
        """Real rows at these positions. Any other column is that of the table's rows `like`."""
        changes = {
            each.column: own
            for each, own in zip(self.coordinates, positions.T, strict=True)
            if not each.expression
        }
        return self.domain.moved(like, changes) if changes else self.table.rows.take(like)


def has_network(model: ParsedModel) -> bool:
    """Other than a linear model."""
    structures = (leaf.structure for leaf in model.unfolded().leaves)
    return any(isinstance(each, Network) and not each.is_linear for each in structures)


@kernel
def _cells_of(low: Array, starts: Array, runs: Array, coordinates: Array, points: Array) -> Array:
    cells = np.full(points.shape, -1, np.int64)
    for place, at in enumerate(coordinates):
        own = low[starts[at] : starts[at + 1]]
        for point, value in enumerate(points[:, place]):
            if runs[at] and not np.isnan(value):
                cells[point, place] = np.searchsorted(own[1 : runs[at]], value, side="right")
            for single in range(runs[at], len(own)):
                if own[single] == value or (np.isnan(own[single]) and np.isnan(value)):
                    cells[point, place] = single
                    break
    return cells


@dataclass(frozen=True)
class _Cutter:
    """Cuts the coordinates. One is `sloped` if more than its cell matters: to a linear model, or to
    a formula."""

    table: Table
    domain: Domain
    members: Sequence[MemberView]
    cuts: Mapping[int, Array]
    missing: Collection[int]
    pieces: int

    def space(self, excesses: Sequence[Expression]) -> tuple[list[Key], Space]:
        """The space without its models, and the key of each coordinate that one may use."""
        domain, known = self.domain, self.domain.formulas
        named = [key for member in self.members for key in member.fed]
        named += map(domain.owner, self.cuts)
        formulas = {
            key: known[key] if isinstance(key, int) else key
            for key in named
            if not isinstance(key, int) or key in known
        }
        sources = {at for each in (*formulas.values(), *excesses) for at in domain.inputs(each)}
        sloped = sources | {key for each in self.members if not each.forest for key in each.fed}
        used = {*named, *sources}
        axes = [
            axis
            for axis in self.table.columns
            if axis.column not in known
            and domain.owner(axis.column) == axis.column
            and (is_movable(axis.feature) or axis.column in used)
        ]
        plain = Space(self.table, tuple(self._plain(axis, axis.column in sloped) for axis in axes))
        derived = [self._derived(*each, plain, each[0] in sloped) for each in formulas.items()]
        required = [_requirement(each, plain) for each in excesses]
        keys = [*(axis.column for axis in axes), *formulas]
        return keys, Space(self.table, (*plain.coordinates, *derived, *required))

    def _plain(self, axis: Axis, is_sloped: bool) -> Coordinate:
        values, lattice = self.table.values[:, axis.column], axis.lattice
        missing = [np.nan] if axis.column in self.missing or np.isnan(values).any() else []
        if not axis.feature.numeric:
            return self._levels(axis, missing)
        amounts = values[np.isfinite(values) & ~np.isin(values, lattice.holes)]
        low, high = self._followed(axis.column, axis.ends, axis.bounds)
        low, high = lattice.up(np.array([low]))[0], lattice.down(np.array([high]))[0]
        if lattice.listed:  # A given row may hold a value that is not listed.
            first = last = np.union1d(lattice.listed, amounts)
        else:
            ends = amounts.min(initial=low), amounts.max(initial=high)
            more = [low, *lattice.after(np.array([high]))]
            first, last = self._runs(axis.column, axis, ends, amounts if is_sloped else None, more)
        inside = (low <= first) & (last <= high) & (lattice.up(first) == first)
        return _coordinate(axis, first, last, inside, [*lattice.holes, *missing])

    def _levels(self, axis: Axis, missing: list[float]) -> Coordinate:
        count, feature = len(self.table.levels[axis.column]) - 1, axis.feature
        if count > _MOST_LEVELS and self.members:
            raise NotExactError(f"{axis.name!r} has more than {_MOST_LEVELS:,} values")
        codes = np.append(np.arange(count), missing).astype(np.float64)
        inside = ~(codes >= len(feature.levels)) | (feature.kind == "fixed")
        return Coordinate(axis, codes, codes, 0, inside)

    def _derived(self, key: Key, formula: Expression, plain: Space, is_sloped: bool) -> Coordinate:
        column = key if isinstance(key, int) else -1
        name = self.table.axes[column].name if column >= 0 else "a derived column"
        axis = Axis.derived(name, formula, column)
        found = _range(formula, plain)
        ends = np.fmin.reduce(found.low), np.fmax.reduce(found.high)
        low, high = np.clip(np.nan_to_num(ends), *axis.ends)
        values = self.domain.evaluated(formula, np.arange(len(self.table)), {})
        amounts = values[np.isfinite(values)]
        low, high = self._followed(key, (low, high), (-np.inf, np.inf))
        ends = amounts.min(initial=low), amounts.max(initial=high)
        first, last = self._runs(key, axis, ends, amounts if is_sloped else None, [])
        missing = [np.nan] if found.missing.any() else []
        made = _coordinate(axis, first, last, np.ones(len(first), bool), missing)
        return replace(made, expression=formula)

    def _followed(self, key: Key, ends: Ends, bounds: Ends) -> Ends:
        """Without a bound, an amount goes as far as the models' own arithmetic does."""
        low, high = ends
        for member in self.members:
            low = member.furthest(key, low) if bounds[0] == -np.inf else low
            high = member.furthest(key, high) if bounds[1] == np.inf else high
        return low, high

    def _runs(
        self, key: Key, axis: Axis, ends: Ends, amounts: Array | None, more: list[float]
    ) -> tuple[Array, Array]:
        """The first and last value of each run. A sloped coordinate brings its rows' `amounts`."""
        if not ends[0] <= ends[1]:
            return np.empty(0), np.empty(0)
        # The huge amounts are looked at apart, so that no width overflows or blurs the others.
        edges = np.unique(np.clip([-np.inf, -HUGE, HUGE, np.inf], *ends))
        cuts = [each.cuts(key, axis, *part) for each in self.members for part in pairwise(edges)]
        cuts += [np.array(more), np.asarray(self.cuts.get(axis.column, ()), dtype=np.float64)]
        if amounts is not None and self.pieces:
            cuts += [edges[1:-1], self._grid(axis, amounts, np.clip(ends, -HUGE, HUGE))]
        starts = axis.lattice.up(np.concatenate(cuts))
        first = np.unique(np.append(starts[(ends[0] < starts) & (starts <= ends[1])], ends[0]))
        return first, np.append(axis.lattice.before(first[1:]), ends[1])

    def _grid(self, axis: Axis, amounts: Array, ends: Array) -> Array:
        """Half of the cuts are even, and half follow the rows. A few values each get a cell."""
        if axis.lattice.count(ends[:1], ends[1:])[0] <= self.pieces:
            return axis.lattice.within(ends[:1], ends[1:])[1]
        shares = np.linspace(0, 1, self.pieces // 2 + 1)
        even = ends[0] + shares * (ends[1] - ends[0])
        return np.append(np.quantile(amounts, shares), even) if len(amounts) else even


def _coordinate(
    axis: Axis, first: Array, last: Array, inside: Array, singles: list[float]
) -> Coordinate:
    if not len(first) and not singles:
        raise NotExactError(f"no value of its type lies within the bounds of {axis.name!r}")
    low, high = np.append(first, singles), np.append(last, singles)
    return Coordinate(axis, low, high, len(first), np.append(inside, np.ones(len(singles), bool)))


def _range(formula: Expression, plain: Space) -> Range:
    """Over some boxes that cover everything. An amount's codes lie apart from its runs, since a
    pole may lie between them."""
    boxes = plain.everything
    for at in {plain.at(int(column)) for column in formula.columns}:
        if plain.coordinates[at].axis.lattice.holes and plain.runs[at] and boxes.size < _MOST_PARTS:
            runs, singles = boxes.copy(), boxes.copy()
            runs.mask[:, at], singles.last[:, at] = 0, -1
            boxes = Boxes.joined([runs, singles])
    return range_of(formula, partial(plain.range_in, boxes))


def _requirement(excess: Expression, plain: Space) -> Coordinate:
    axis, zero = Axis.derived("a requirement", excess), np.zeros(1)
    first, last = np.append(-np.inf, axis.lattice.after(zero)), np.append(zero, np.inf)
    missing = [np.nan] if _range(excess, plain).missing.any() else []
    made = _coordinate(axis, first, last, np.array([True, False]), missing)
    return replace(made, expression=excess)


def _additive(
    parsed: ParsedModel, members: Sequence[MemberView], keys: list[Key], space: Space
) -> Additive:
    offsets = np.cumsum([0, *(each.width for each in members)])
    leaves, terms, networks = [], [], []
    for member, before, after in zip(members, offsets, offsets[-1] - offsets[1:], strict=False):
        margins = (0, 0), (before, after)
        fed = {key: (at, space.coordinates[at]) for at, key in enumerate(keys) if key in member.fed}
        if member.network is not None:
            networks.append(member.as_network(fed, int(before)))
        elif member.forest is None:
            own = member.terms(fed)
            terms += [replace(each, weights=np.pad(each.weights, margins)) for each in own]
        else:
            found = leaves_of(
                member.forest, member.tested(fed), space.coordinates, space.everything
            )
            leaves.append(found._replace(value=np.pad(found.value, margins)))
    joined = Leaves.joined(leaves or [Leaves.none(space.words, offsets[-1])])
    base = np.concatenate([each.base for each in members])
    return Additive(parsed, base, joined, tuple(terms), offsets, tuple(networks))
