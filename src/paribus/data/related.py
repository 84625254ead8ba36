"""Rows whose columns belong together: changing one recomputes those that depend on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.data.conditions import Condition
from paribus.data.expression import Expression
from paribus.data.rows import Rows


@dataclass(frozen=True)
class Group:
    """Indicator columns, by position. A level past them is meant where all are 0."""

    name: Name
    columns: tuple[int, ...]
    levels: tuple[Level, ...]

    def indicators(self, levels: Array) -> dict[int, Array]:
        codes = pd.Index(self.levels, dtype=object, tupleize_cols=False).get_indexer(levels)
        return {
            at: np.where(codes < 0, np.nan, codes == code) for code, at in enumerate(self.columns)
        }

    def codes(self, rows: Rows) -> Array:
        """Each row's level by position: -1 if all columns are missing, and -2 if it has none."""
        flags = np.column_stack([dense(rows.column(at)) for at in self.columns])
        ones = (flags == 1).sum(axis=1)
        sound = (ones + (flags == 0).sum(axis=1) == len(self.columns)) & (ones <= 1)
        codes = np.where(ones == 1, (flags == 1).argmax(axis=1), len(self.columns))
        return np.where(sound, codes, np.where(np.isnan(flags).all(axis=1), -1, -2))


@dataclass(frozen=True)
class Relations:
    """The model takes the first `width` columns. Others serve the `requirements`, and the formulas,
    which `derived` holds in terms of columns that are not derived. Each group adds a column after
    all of those."""

    width: int
    derived: Mapping[int, Expression]
    groups: Sequence[Group]
    requirements: Sequence[Condition] = ()


class RelatedRows(Rows):
    def __init__(self, stored: Rows, relations: Relations) -> None:
        super().__init__(stored.data)
        self.stored, self.relations, self.named = stored, relations, stored.named
        self.groups = dict(enumerate(relations.groups, len(stored.names)))
        self.names = (*stored.names, *(group.name for group in relations.groups))

    def __len__(self) -> int:
        return len(self.stored)

    @property
    def unrelated(self) -> Rows:
        width = self.relations.width
        return self.stored if width == len(self.stored.names) else self.stored.select(range(width))

    @property
    def native(self) -> TableLike:
        return self.unrelated.native

    @property
    def shown(self) -> TableLike:
        return self.stored.native

    @property
    def ids(self) -> pd.Index:
        return self.stored.ids

    def digest(self) -> str:
        return self.stored.digest()

    def column(self, position: int) -> pd.Series:
        if (group := self.groups.get(position)) is None:
            return self.stored.column(position)
        return pd.Series(np.array([*group.levels, np.nan], dtype=object)[group.codes(self.stored)])

    def take(self, positions: Array) -> "RelatedRows":
        return RelatedRows(self.stored.take(positions), self.relations)

    def select(self, columns: Sequence[int]) -> Rows:
        return self.stored.select(columns)

    def replace(self, columns: Mapping[int, Array]) -> "RelatedRows":
        """A column that is named keeps the values that it is given, whatever it depends on."""
        changes = {at: values for at, values in columns.items() if at not in self.groups}
        for at in self.groups.keys() & columns.keys():
            changes = self.groups[at].indicators(columns[at]) | changes
        stored = self.stored.replace(changes)
        stale = {
            at: formula
            for at, formula in self.relations.derived.items()
            if at not in changes and changes.keys() & set(formula.columns)
        }
        return RelatedRows(
            stored.replace(computed(stale, stored)) if stale else stored, self.relations
        )


def computed(formulas: Mapping[int, Expression], rows: Rows) -> dict[int, Array]:
    numbers = cache(lambda at: dense(rows.column(at)))
    return {at: formula(numbers) for at, formula in formulas.items()}
