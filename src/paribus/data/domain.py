"""The one answer to which values a row can take. Every engine and verb asks here.

An `Axis` answers for one column: its `ends`, and by its `lattice` the values between those. The
`Domain` answers for rows: how far each may go, what its formulas then see, and whether it exists.

A position is a float: an amount, or the code of a level. `changes` map columns to new positions,
one for each of some `rows`, which are numbered as in the table.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce

import numpy as np
import pandas as pd

from paribus.core.aliases import Level
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, suggestion
from paribus.data import conditions, paths
from paribus.data.changing import Changing
from paribus.data.columns import level_numbers
from paribus.data.conditions import Condition
from paribus.data.expression import PRECISIONS, Expression
from paribus.data.feature import Feature
from paribus.data.lattice import Lattice
from paribus.data.moves import Moves
from paribus.data.related import RelatedRows
from paribus.data.rows import Rows

ENDLESS = (-np.inf, np.inf)
Changes = Mapping[int, Array]
_TINY = float(np.finfo(np.float64).tiny)
"""Added to a difference, it turns "below 0" into "at most 0", and changes no other number."""


@dataclass(frozen=True, eq=False)
class Axis:
    """One way to move a row: a column, or a path. A position on it is a value, a level's code, a
    path's t, or the number of a random draw (0 leaves the row as it is).

    A path is a line through the row's numbers, or a change that the user defines.
    `holds` are the ends of an integer dtype. `amplitude` and `seed` belong to a path of noise.
    """

    feature: Feature
    lattice: Lattice
    column: int = -1
    path: paths.Path | Changing | None = None
    amplitude: float = 0.0
    seed: int = 0
    holds: tuple[float, float] = ENDLESS

    @classmethod
    def derived(cls, name: Name, formula: Expression, column: int = -1) -> "Axis":
        """For a formula's values. A model sees those as they are stored, so it cuts among those."""
        precision = PRECISIONS.get(formula.operation, np.float64)
        return cls(Feature(name, "continuous"), Lattice(precision=precision), column)

    @property
    def name(self) -> Name:
        return self.feature.name

    @property
    def change(self) -> Changing | None:
        return self.path if isinstance(self.path, Changing) else None

    @property
    def line(self) -> paths.Path:
        """The path, for a caller that needs its mask or its direction."""
        assert isinstance(self.path, paths.Path)
        return self.path

    @property
    def ordered(self) -> bool:
        return self.feature.numeric and not isinstance(self.path, paths.Noise)

    @property
    def is_line(self) -> bool:
        """Whether it is read as a curve. Levels and listed values are few, and tried in full."""
        return self.ordered and not self.lattice.listed and self.change is None

    @property
    def bounds(self) -> tuple[float, float]:
        """The schema's, as the column would hold them. They may be infinite."""
        low, high = self.lattice.stored(np.array([self.feature.low, self.feature.high], np.float64))
        if listed := self.lattice.listed:
            low, high = max(low, listed[0]), min(high, listed[-1])
        return float(low), float(high)

    @property
    def ends(self) -> tuple[float, float]:
        """The first and last value. Where there is no bound, that is the last of the dtype."""
        largest = self.lattice.largest
        ends = np.clip(np.clip(self.bounds, -largest, largest), *self.holds)
        return float(self.lattice.up(ends)[0]), float(self.lattice.down(ends)[1])

    def reach(self, own: Array) -> tuple[Array, Array]:
        """The `bounds` for rows at these values. One beyond a bound may stay, or come nearer."""
        return np.fmin(self.bounds[0], own), np.fmax(self.bounds[1], own)


@dataclass(frozen=True)
class Requirement:
    """An input breaks it where `excess` is above 0. A missing value breaks nothing.

    A condition gives one for each part that `and` joins, and all have its `text`.
    """

    text: str
    excess: Expression


@dataclass(frozen=True, eq=False)
class Domain:
    """`values` holds the table's positions, and then other columns that requirements name.

    `flags` are further columns, which only requirements see: each is 1 where a category has one of
    some levels. Their numbers are negative.
    """

    rows: Rows
    axes: Sequence[Axis]
    levels: Mapping[int, Array]
    values: Array
    requirements: tuple[Requirement, ...] = ()
    flags: Mapping[int, tuple[int, tuple[Level, ...]]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, rows: Rows, axes: Sequence[Axis], levels: Mapping[int, Array], values: Array
    ) -> "Domain":
        stated = rows.relations.requirements if isinstance(rows, RelatedRows) else ()
        return cls(rows, axes, levels, values).requiring(stated)

    def requiring(self, stated: Iterable[Condition], given: Rows | None = None) -> "Domain":
        """With these requirements too. Other columns of `given` that they name are held fixed."""
        binder = _Binder(self, given)
        added = [each for condition in stated for each in binder.requirements(condition)]
        values = np.column_stack([self.values, *binder.held]) if binder.held else self.values
        return replace(
            self, values=values, requirements=(*self.requirements, *added), flags=binder.flags
        )

    def take(self, rows: Array) -> "Domain":
        return replace(self, rows=self.rows.take(rows), values=self.values[rows])

    @property
    def formulas(self) -> Mapping[int, Expression]:
        """Each derived column, in terms of columns that are not derived."""
        return self.rows.relations.derived if isinstance(self.rows, RelatedRows) else {}

    def moves(self, axis: Axis) -> Moves:
        """What advice may do with an amount, by its bounds, direction, max_change, step and fill.

        Where nothing limits it, it ends with the dtype.
        """
        own = np.zeros(len(self.values)) if axis.path else self.values[:, axis.column]
        largest = axis.lattice.largest
        low, high = np.clip(np.clip(axis.reach(own), -largest, largest), *axis.holds)
        return Moves.of(axis.feature, axis.lattice, own, low, high)

    def moved(self, rows: Array, changes: Changes) -> Rows:
        """In the user's own types, with formulas and indicator columns recomputed."""
        cells = {
            column: self.levels[column][_places(x)] if column in self.levels else x
            for column, x in changes.items()
        }
        return self.rows.take(rows).replace(cells)

    def owner(self, column: Name) -> int:
        """The column whose position decides this one: itself, or the category behind it."""
        groups = self.rows.groups if isinstance(self.rows, RelatedRows) else {}
        if int(column) in self.flags:
            return self.flags[int(column)][0]
        return next((at for at, group in groups.items() if column in group.columns), int(column))

    def by_code(self, column: Name) -> Array | None:
        """What a formula sees in this column for each code of its `owner`, and last for a missing
        value. None for an amount."""
        if (owner := self.owner(column)) not in self.levels:
            return None
        levels = self.levels[owner][:-1]
        if int(column) in self.flags:
            numbers = pd.Series(levels).isin(self.flags[int(column)][1]).to_numpy()
        elif owner != column:
            assert isinstance(self.rows, RelatedRows)
            numbers = self.rows.groups[owner].indicators(levels)[int(column)]
        else:
            numbers = level_numbers(levels)
        return np.append(numbers.astype(np.float64), np.nan)

    def numbers(self, column: Name, positions: Array) -> Array:
        """What a formula sees in this column, at these positions of its `owner`."""
        table = self.by_code(column)
        return positions if table is None else table[_places(positions)]

    def evaluated(self, formula: Expression, rows: Array, changes: Changes) -> Array:
        def numbers(column: Name) -> Array:
            owner = self.owner(column)
            return self.numbers(
                column, changes[owner] if owner in changes else self.values[rows, owner]
            )

        return formula(cache(numbers))

    def own(self, column: Name) -> Array:
        """What a formula sees in this column of the unchanged rows."""
        return self.numbers(column, self.values[:, self.owner(column)])

    def inputs(self, formula: Expression) -> set[int]:
        """The columns whose positions a formula depends on."""
        return set(map(self.owner, formula.columns))

    @cached_property
    def tied(self) -> set[int]:
        """The columns whose positions some requirement depends on."""
        return {column for each in self.requirements for column in self.inputs(each.excess)}

    @cached_property
    def excesses(self) -> Array:
        """For each unchanged row and each requirement."""
        rows = np.arange(len(self.values))
        found = [self.evaluated(each.excess, rows, {}) for each in self.requirements]
        return np.array(found).reshape(len(found), len(rows)).T

    @cached_property
    def ceilings(self) -> Array:
        """The most excess that a move may leave. A row that breaks a requirement need not repair
        that, and may not make it worse."""
        return np.asarray(np.fmax(self.excesses, 0))

    def allows(self, rows: Array, changes: Changes) -> Array:
        """Whether the requirements let these rows change so. One with no value may stay so."""
        allowed = np.ones(len(rows), dtype=bool)
        for at, each in enumerate(self.requirements):
            if changes.keys() & self.inputs(each.excess):
                excess = self.evaluated(each.excess, rows, changes)
                undefined = np.isnan(excess) & np.isnan(self.excesses[rows, at])
                allowed &= (excess <= self.ceilings[rows, at]) | undefined
        return allowed

    def exists(self, rows: Array, changes: Changes) -> Array:
        """Whether the changed rows break no requirement at all, as one of all inputs must."""
        exists = np.ones(len(rows), dtype=bool)
        for each in self.requirements:
            exists &= ~(self.evaluated(each.excess, rows, changes) > 0)
        return exists


def _places(codes: Array) -> Array:
    """In a list of levels that ends with the missing value."""
    return np.asarray(np.nan_to_num(codes, nan=-1).astype(np.int64))


class _Binder:
    """Turns conditions on names into formulas on positions, which every engine can bound.

    `and` is the larger excess and `or` the smaller, once each `not` is moved onto its test.
    """

    def __init__(self, domain: Domain, given: Rows | None) -> None:
        self.domain, self.flags, self.held = domain, dict(domain.flags), list[Array]()
        self.places = {
            str(name): (rows, at)
            for rows in (given, domain.rows)
            if rows is not None
            for at, name in enumerate(rows.names)
        }

    def requirements(self, condition: Condition) -> list[Requirement]:
        for name in condition.columns:
            if name not in self.places:
                raise InputError(
                    f"The condition {condition.text!r} names {name!r}, which is no column of X. "
                    + suggestion(name, list(self.places))
                )
        self.condition = condition.as_stored(self._series)
        return [Requirement(condition.text, each) for each in self._all(self.condition.tree, False)]

    def _series(self, name: Name) -> pd.Series:
        rows, at = self.places[str(name)]
        return rows.column(at)

    def _all(self, node: conditions.Node, negated: bool) -> list[Expression]:
        """Excesses that must all be at most 0."""
        if isinstance(node, conditions.Not):
            return self._all(node.part, not negated)
        if not isinstance(node, conditions.AllOf | conditions.AnyOf):
            return [self._excess(node, negated)]
        parts = [self._all(part, negated) for part in node.parts]
        if isinstance(node, conditions.AllOf) != negated or len(parts) == 1:
            return [each for part in parts for each in part]
        # A part with no value must not hide one beside it that is broken.
        joined = (
            _joined("max", [Expression.of("fill", each, 0) for each in part])
            if part[1:]
            else part[0]
            for part in parts
        )
        return [_joined("min", joined)]

    def _excess(self, test: conditions.Test, negated: bool) -> Expression:
        of = Expression.of
        if isinstance(test, conditions.Less):
            sides = [self._formula(test.left), self._formula(test.right)]
            excess = of("-", *(reversed(sides) if negated else sides))
            return of("+", excess, _TINY) if test.strict != negated else excess
        if isinstance(test, conditions.Missing):
            name = test.formula.name
            is_level = test.formula.operation == "column" and self._has_levels(name)
            value = self._flag(name, ()) if is_level else self._formula(test.formula)
            truth = value.is_missing()
        elif self._has_levels(test.column):
            truth = self._flag(test.column, test.levels)
        else:
            own = self._column(test.column)
            gaps = (of("abs", of("-", own, self.condition.number(each))) for each in test.levels)
            return of("-", _TINY, _joined("min", gaps)) if negated else _joined("min", gaps)
        return truth if negated else of("-", 1, truth)

    def _has_levels(self, name: Name) -> bool:
        rows, at = self.places[str(name)]
        if rows is self.domain.rows:
            return at in self.domain.levels and self.domain.owner(at) == at
        return rows.column(at).dtype.kind not in "iufbmM"

    def _flag(self, name: Name, levels: tuple[Level, ...]) -> Expression:
        rows, at = self.places[str(name)]
        if rows is not self.domain.rows:
            column = rows.column(at).astype(object)
            return self._hold(np.where(column.isna(), np.nan, column.isin(levels)))
        # The numbers just below 0 belong to the columns that a pipeline derives for itself.
        number = -1_000_000 - len(self.flags)
        self.flags[number] = at, levels
        return Expression.column(number)

    def _formula(self, formula: Expression) -> Expression:
        return formula.substituted({name: self._column(name) for name in formula.columns})

    def _column(self, name: Name) -> Expression:
        rows, at = self.places[str(name)]
        if rows is not self.domain.rows:
            return self._hold(self.condition.numbers(rows.column(at), name))
        if at in self.domain.levels:
            self.condition.numbers(pd.Series(self.domain.levels[at][:-1]), name)
        return self.domain.formulas.get(at, Expression.column(at))

    def _hold(self, values: Array) -> Expression:
        self.held.append(values)
        return Expression.column(self.domain.values.shape[1] + len(self.held) - 1)


def _joined(operation: str, parts: Iterable[Expression]) -> Expression:
    return reduce(lambda a, b: Expression.of(operation, a, b), parts)
