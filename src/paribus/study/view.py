"""One model's view of a table that holds the columns of several, which all study its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, Name
from paribus.data.rows import Rows, as_rows
from paribus.ir.adapter import Adapter
from paribus.ir.placed import Placed

Spellings = Mapping[int, Mapping[Level, Level]]


@dataclass(frozen=True)
class Shared:
    """The columns that any of the models takes, and what they say of them, by position."""

    names: tuple[Name, ...]
    named: bool
    levels: Mapping[int, tuple[Level, ...]]
    special: Mapping[int, tuple[float, ...]]
    missing_value: float | None


class View(Placed):
    """`spellings` has, by the model's own positions, its word for each level that it spells
    otherwise."""

    def __init__(
        self, inner: Adapter, role: str, shared: Shared, places: Sequence[int], spellings: Spellings
    ) -> None:
        super().__init__(inner, shared.names, shared.named, places)
        self.role, self.shared, self.spellings = role, shared, spellings
        self.missing_value = shared.missing_value

    @property
    def takes_all(self) -> bool:
        return super().takes_all and not self.spellings

    def passed(self, rows: TableLike) -> TableLike:
        if not self.spellings:
            return super().passed(rows)
        own = as_rows(rows).select(self.places)
        changes = {at: _respelt(own, at, words) for at, words in self.spellings.items()}
        return own.replace(changes).native

    def levels(self, named: bool) -> Mapping[int, tuple[Level, ...]]:
        return self.shared.levels

    @property
    def special(self) -> Mapping[int, tuple[float, ...]]:
        return self.shared.special

    @property
    def description(self) -> str:
        return f"{self.role} ({self.inner.description})"

    def digest(self) -> str | None:
        return self.inner.digest()


def _respelt(rows: Rows, at: int, words: Mapping[Level, Level]) -> Array:
    cells = rows.column(at).astype(object)
    return np.fromiter((words.get(cell, cell) for cell in cells), object, len(cells))
