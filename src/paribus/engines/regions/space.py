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
from functools import cached_property

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.core.errors import NotExactError
from paribus.data.expression import Expression
from paribus.data.feature import Feature, is_movable
from paribus.data.lattice import Lattice
from paribus.data.related import RelatedRows
from paribus.data.rows import Rows
from paribus.data.table import Axis, Table
from paribus.engines.intervals import Range, range_of
from paribus.engines.regions.cells import FAR, Boxes, Coordinate, packed, unpacked
from paribus.engines.regions.leaves import Leaves, leaves_of
from paribus.engines.regions.members import Key, Member, Term, groups_of
from paribus.ir.parsed import ParsedModel

_MOST_LEVELS = 1_024


@dataclass(frozen=True, eq=False)
class Additive:
    """A model's raw scores. Those of its `parsed.leaves[i]` are the columns from `members[i]` up
    to `members[i + 1]` of `base`, of `leaves.value` and of each term's `weights`."""

    parsed: ParsedModel
    base: Array
    leaves: Leaves
    terms: tuple[Term, ...]
    members: Array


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
    ) -> "Space":
        """For models that all take the table's rows. With none, it holds the schema alone.

        A new cell also starts at each of a column's `cuts`, and a column that is named there
        always gets a coordinate. Those in `missing` can be missing even if no row is. An amount
        that feeds a linear model or a formula is cut into about `pieces` more cells, which
        tightens bounds.
        """
        if not table.columns:
            raise NotExactError("only the columns of a table are searched as a whole")
        models = [model.unfolded() for model in models]
        members = [[Member(leaf, table) for leaf in model.leaves] for model in models]
        flat = [each for own in members for each in own]
        keys, space = _Cutter(table, flat, cuts or {}, missing, pieces).space()
        read = (_additive(*pair, keys, space) for pair in zip(models, members, strict=True))
        return replace(space, models=tuple(read))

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

    def at(self, column: int) -> int:
        """The coordinate of one of the table's columns. An indicator has that of its group."""
        column = _owner(self.table, column)
        return [each.column for each in self.coordinates].index(column)

    def box(self, allowed: Sequence[Array] | None = None) -> Boxes:
        """The least box around these cells of each coordinate; by default, the schema's."""
        flags = [each.inside for each in self.coordinates] if allowed is None else allowed
        ends, masks = [], []
        for own, runs in zip(flags, self.runs.tolist(), strict=True):
            cells = np.flatnonzero(own[:runs])
            ends.append(cells[[0, -1]] if len(cells) else [0, -1])
            masks.append(packed(own[None, runs:], self.words)[0])
        first, last = np.array(ends, dtype=np.int32).reshape(-1, 2).T.copy()
        return Boxes(first[None], last[None], np.array(masks).reshape(1, -1, self.words))

    def held(self, boxes: Boxes, at: int) -> Array:
        """For each box, which cells of one coordinate it holds."""
        runs = np.arange(self.runs[at])
        within = (boxes.first[:, at, None] <= runs) & (runs <= boxes.last[:, at, None])
        return np.hstack([within, unpacked(boxes.mask[:, at], self.sizes[at] - len(runs))])

    def numbers(self, column: Name, positions: Array) -> Array:
        """What a formula sees in one of the table's columns, at these positions of its axis."""
        owner = _owner(self.table, int(column))
        cells = self.table.cells(owner, positions)
        if owner != column:
            cells = groups_of(self.table)[owner].indicators(cells)[int(column)]
        return cells.astype(np.float64, copy=False)

    def range_in(self, boxes: Boxes, column: Name, at: int | None = None) -> Range:
        """The numbers that a formula can see in a column. `at` is its place in the boxes."""
        own = self.coordinates[self.at(int(column))]
        at = self.at(int(column)) if at is None else at
        first, last = boxes.first[:, at], boxes.last[:, at]
        ends = np.full((2, boxes.size), np.nan)
        if own.runs:
            found = own.low.take(first, mode="clip"), own.high.take(last, mode="clip")
            ends = np.where(first <= last, found, np.nan)
        singles = self.numbers(column, own.low[own.runs :])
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
                lambda column: self.numbers(column, positions[:, self.at(int(column))])
            )
        return positions

    def cells_of(self, positions: Array) -> Array:
        cells = [
            each.cells_of(own) for each, own in zip(self.coordinates, positions.T, strict=True)
        ]
        return np.column_stack(cells)

    def nearest(self, cells: Array, positions: Array) -> Array:
        """The positions in these cells that are closest to those given.

        Derived coordinates are computed from the others, and so may land in other cells.
        """
        found = map(Coordinate.nearest, self.coordinates, cells.T, positions.T)
        return self.completed(np.column_stack(list(found)))

    def rows(self, positions: Array, like: Array | None = None, table: Table | None = None) -> Rows:
        """Real rows at these positions. Any other column is that of the table's rows `like`."""
        table = self.table if table is None else table
        like = np.zeros(len(positions), np.int64) if like is None else like
        changes = {
            each.column: self.table.cells(each.column, own)
            for each, own in zip(self.coordinates, positions.T, strict=True)
            if not each.expression
        }
        return table.rows.take(like).replace(changes)


def _owner(table: Table, column: int) -> int:
    return next((at for at, group in groups_of(table).items() if column in group.columns), column)


@dataclass(frozen=True)
class _Cutter:
    table: Table
    members: Sequence[Member]
    cuts: Mapping[int, Array]
    missing: Collection[int]
    pieces: int

    def space(self) -> tuple[list[Key], Space]:
        table = self.table
        named = [key for member in self.members for key in member.fed]
        named += [_owner(table, column) for column in self.cuts]
        known = table.rows.relations.derived if isinstance(table.rows, RelatedRows) else {}
        formulas = {
            key: known[key] if isinstance(key, int) else key
            for key in named
            if not isinstance(key, int) or key in known
        }
        sources = {_owner(table, int(at)) for each in formulas.values() for at in each.columns}
        sloped = sources | {key for each in self.members if not each.forest for key in each.fed}
        axes = [
            axis
            for axis in table.axes
            if axis.column not in known
            and _owner(table, axis.column) == axis.column
            and (is_movable(axis.feature) or axis.column in {*named, *sources})
        ]
        plain = Space(table, tuple(self._plain(axis, axis.column in sloped) for axis in axes))
        derived = [self._derived(*each, plain, each[0] in sloped) for each in formulas.items()]
        keys = [*(axis.column for axis in axes), *formulas]
        return keys, Space(table, (*plain.coordinates, *derived))

    def _plain(self, axis: Axis, is_sloped: bool) -> Coordinate:
        values, feature = self.table.values[:, axis.column], axis.feature
        missing = [np.nan] * bool(axis.column in self.missing or np.isnan(values).any())
        if not feature.numeric:
            count = len(self.table.levels[axis.column]) - 1
            if count > _MOST_LEVELS:
                raise NotExactError(f"{axis.name!r} has more than {_MOST_LEVELS:,} values")
            codes = np.append(np.arange(count), missing).astype(np.float64)
            inside = ~(codes >= len(feature.levels)) | (feature.kind == "fixed")
            return Coordinate(axis, codes, codes, 0, inside)
        lattice, far = axis.lattice, min(FAR, float(np.finfo(axis.lattice.precision).max))
        far = min(far, 2.0**53) if lattice.integer else far
        bounds = np.clip(
            np.nan_to_num([feature.low, feature.high], posinf=far, neginf=-far), *axis.holds
        )
        low, high = lattice.up(bounds[:1])[0], lattice.down(bounds[1:])[0]
        amounts = values[np.isfinite(values) & ~np.isin(values, lattice.holes)]
        ends = amounts.min(initial=low), amounts.max(initial=high)
        more = [np.array([low, np.nextafter(high, np.inf)]), self._grid(amounts, ends, is_sloped)]
        found = self._runs(axis.column, axis, ends, more, [*lattice.holes, *missing])
        outside = (found.low < low) | (found.high > high)
        return replace(found, inside=~outside | (np.arange(len(found)) >= found.runs))

    def _derived(self, key: Key, formula: Expression, plain: Space, is_sloped: bool) -> Coordinate:
        everything = plain.box([np.ones(len(each), bool) for each in plain.coordinates])
        found = range_of(formula, lambda column: plain.range_in(everything, column))
        low, high = np.clip(np.nan_to_num([found.low[0], found.high[0]]), -FAR, FAR)
        column = key if isinstance(key, int) else -1
        name = self.table.axes[column].name if column >= 0 else "a derived column"
        axis = Axis(Feature(name, "continuous"), Lattice(), column)
        values = formula(self.table.numbers)
        grid = self._grid(values[np.isfinite(values)], (low, high), is_sloped)
        made = self._runs(key, axis, (low, high), [grid], [np.nan] * bool(found.missing[0]))
        return replace(made, expression=formula)

    def _grid(self, amounts: Array, ends: tuple[float, float], is_sloped: bool) -> Array:
        """Half of the cuts are even, and half follow the rows."""
        if not (is_sloped and self.pieces and len(amounts)):
            return np.empty(0)
        shares = np.linspace(0, 1, self.pieces // 2 + 1)
        return np.append(np.quantile(amounts, shares), ends[0] + shares * (ends[1] - ends[0]))

    def _runs(
        self,
        key: Key,
        axis: Axis,
        ends: tuple[float, float],
        more: list[Array],
        singles: list[float],
    ) -> Coordinate:
        cuts = [each.cuts(key, axis, *ends) for each in self.members]
        cuts += [*more, np.asarray(self.cuts.get(axis.column, ()), dtype=np.float64)]
        starts = axis.lattice.up(np.concatenate(cuts))
        low = np.unique(np.append(starts[(ends[0] < starts) & (starts <= ends[1])], ends[0]))
        high = np.append(axis.lattice.before(low[1:]), ends[1])
        runs = len(low) * bool(ends[0] <= ends[1])
        low, high = np.append(low[:runs], singles), np.append(high[:runs], singles)
        if not len(low):
            raise NotExactError(f"no value of its type lies within the bounds of {axis.name!r}")
        return Coordinate(axis, low, high, runs, np.ones(len(low), bool))


def _additive(
    parsed: ParsedModel, members: Sequence[Member], keys: list[Key], space: Space
) -> Additive:
    offsets = np.cumsum([0, *(each.width for each in members)])
    everything = space.box([np.ones(len(each), bool) for each in space.coordinates])
    leaves, terms = [], []
    for member, before, after in zip(members, offsets, offsets[-1] - offsets[1:], strict=False):
        margins = (0, 0), (before, after)
        fed = [(key, at, space.coordinates[at]) for at, key in enumerate(keys) if key in member.fed]
        if member.forest is None:
            own = [member.term(*each) for each in fed]
            terms += [replace(each, weights=np.pad(each.weights, margins)) for each in own]
            continue
        inputs = {
            source: (at, values)
            for key, at, coordinate in fed
            for source, values in member.tested(key, coordinate).items()
        }
        if len(inputs) < len(set(member.forest.nodes.feature.tolist()) - {-1}):
            raise NotExactError("the trees test an input that comes from no column")
        found = leaves_of(member.forest, inputs, space.coordinates, everything)
        leaves.append(found._replace(value=np.pad(found.value, margins)))
    joined = Leaves.joined(leaves or [Leaves.none(space.words, offsets[-1])])
    base = np.concatenate([each.base for each in members])
    return Additive(parsed, base, joined, tuple(terms), offsets)
