"""A model that takes only some columns of a wider table."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Name
from paribus.data.rows import as_rows
from paribus.ir.adapter import Adapter
from paribus.ir.parsed import ParsedModel
from paribus.ir.wrapper import Wrapper

_T = TypeVar("_T")


class Placed(Wrapper):
    """`places` has the position of each of the model's own columns among the table's `names`."""

    def __init__(
        self, inner: Adapter, names: Sequence[Name], named: bool, places: Sequence[int]
    ) -> None:
        super().__init__(inner)
        self.places = list(places)
        self.names, self.width = tuple(names) if named else None, len(names)

    @property
    def takes_all(self) -> bool:
        return self.places == list(range(self.width or 0))

    def passed(self, rows: TableLike) -> TableLike:
        return rows if self.takes_all else as_rows(rows).select(self.places).native

    def read(self, rows: TableLike) -> ParsedModel:
        parsed = self.inner.read(self.passed(rows))
        return parsed if self.takes_all else parsed.fed_by(self.passed).renumbered(self.places)

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        model, matrix, sources = super().trees_for_shap(rows)
        return model, matrix, [self.places[at] for at in sources]

    def _moved(self, own: Mapping[int, _T]) -> dict[int, _T]:
        return {self.places[at]: each for at, each in own.items()}

    def levels(self, named: bool) -> Mapping[int, tuple[Level, ...]]:
        return self._moved(self.inner.levels(named))

    def takes_codes(self, column: int, levels: Sequence[Level], is_ordered: bool) -> bool:
        if column not in self.places:
            return False
        return self.inner.takes_codes(self.places.index(column), levels, is_ordered)

    @property
    def special(self) -> Mapping[int, tuple[float, ...]]:
        return self._moved(self.inner.special)

    @property
    def hashed(self) -> Mapping[int, float]:
        return self._moved(self.inner.hashed)

    @property
    def monotone(self) -> Mapping[int, int]:
        return self._moved(self.inner.monotone)

    def constrained(self, signs: Mapping[int, int]) -> str:
        own = {at: signs[place] for at, place in enumerate(self.places) if place in signs}
        return self.inner.constrained(own) if own else ""

    @property
    def numeric(self) -> frozenset[int]:
        return frozenset(self.places[at] for at in self.inner.numeric)
