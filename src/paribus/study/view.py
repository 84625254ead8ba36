"""One model's view of a table that holds the columns of several, which all study its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, Name
from paribus.data.rows import Rows, as_rows
from paribus.ir.adapter import Adapter, Threshold
from paribus.ir.parsed import ParsedModel

Spellings = Mapping[int, Mapping[Level, Level]]


@dataclass(frozen=True)
class Shared:
    """The columns that any of the models takes, and what they say of them, by position."""

    names: tuple[Name, ...]
    named: bool
    levels: Mapping[int, tuple[Level, ...]]
    special: Mapping[int, tuple[float, ...]]
    missing_value: float | None


class View(Adapter):
    """`places` has the position of each of the model's own columns among the shared ones.

    `spellings` has, by the model's own positions, its word for each level that it spells otherwise.
    """

    def __init__(
        self, inner: Adapter, role: str, shared: Shared, places: Sequence[int], spellings: Spellings
    ) -> None:
        super().__init__(inner.obj)
        self.inner, self.role, self.shared = inner, role, shared
        self.places, self.spellings = list(places), spellings
        self.scales, self.is_classifier = inner.scales, inner.is_classifier
        self.classes, self.epsilon, self.cautions = inner.classes, inner.epsilon, inner.cautions
        self.names, self.width = shared.names if shared.named else None, len(shared.names)
        self.missing_value, self.is_steady = shared.missing_value, inner.is_steady
        self.is_numbered, self.notes = inner.is_numbered, inner.notes
        self.scorer, self.scored = inner.scorer, inner.scored

    @property
    def _takes_all(self) -> bool:
        return self.places == list(range(len(self.shared.names)))

    def own(self, shared: TableLike) -> TableLike:
        """The shared rows as this model takes them."""
        if self._takes_all and not self.spellings:
            return shared
        rows = as_rows(shared).select(self.places)
        changes = {at: _respelt(rows, at, words) for at, words in self.spellings.items()}
        return (rows.replace(changes) if changes else rows).native

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return self.inner.scores(self.own(rows), scale)

    def threshold(self, column: int) -> Threshold | None:
        return self.inner.threshold(column)

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        return self.inner.predicts(self.own(rows), column)

    @property
    def base_margin(self) -> Array | None:
        return self.inner.base_margin

    def scores_from(self, rows: TableLike, scale: str, margin: Array) -> TableLike:
        return self.inner.scores_from(self.own(rows), scale, margin)

    def knock_outs(self, rows: TableLike) -> dict[str, Array]:
        return self.inner.knock_outs(self.own(rows))

    def read(self, rows: TableLike) -> ParsedModel:
        parsed = self.inner.read(self.own(rows))
        if self._takes_all and not self.spellings:
            return parsed
        return parsed.fed_by(self.own).renumbered(self.places)

    def levels(self, named: bool) -> Mapping[int, tuple[Level, ...]]:
        return self.shared.levels

    @property
    def special(self) -> Mapping[int, tuple[float, ...]]:
        return self.shared.special

    @property
    def hashed(self) -> Mapping[int, float]:
        return {self.places[at]: share for at, share in self.inner.hashed.items()}

    @property
    def numeric(self) -> frozenset[int]:
        return frozenset(self.places[at] for at in self.inner.numeric)

    @property
    def description(self) -> str:
        return f"{self.role} ({self.inner.description})"

    def digest(self) -> str | None:
        return self.inner.digest()


def _respelt(rows: Rows, at: int, words: Mapping[Level, Level]) -> Array:
    cells = rows.column(at).astype(object)
    return np.fromiter((words.get(cell, cell) for cell in cells), object, len(cells))
