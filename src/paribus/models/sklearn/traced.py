"""A column on its way through a pipeline, and what is learnt from the steps along the way."""

import dataclasses
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import pandas as pd

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Name
from paribus.core.errors import NotExactError, first_line
from paribus.core.isolation import muted
from paribus.data.expression import Expression
from paribus.data.spelling import FillLevel
from paribus.ir.parsed import Bins, Dependence, Encoder, ModelInput

Feed = Callable[[Any], Any]
"""From the user's rows to what one step receives."""


@dataclass(frozen=True)
class TracedColumn:
    """A `verbatim` one is the user's column `source`, with at most its missing values filled in.

    `sign` is 1 if it rises with that column, -1 if it falls, and 0 if neither is known. If
    `declared`, that is the word of a binning step. `formula` gives its values from the user's
    columns, where that is known.
    """

    input: ModelInput
    source: int
    verbatim: bool = False
    sign: int = 0
    fills: tuple[Level, ...] = ()
    formula: Expression | None = None
    name: Name | None = None
    declared: bool = False

    @classmethod
    def given(cls, at: int) -> "TracedColumn":
        return cls(ModelInput(frozenset([at])), at, True, 1, formula=Expression.column(at))

    @classmethod
    def mixing(
        cls, columns: list["TracedColumn"], reason: str, shape: Dependence = Dependence.UNKNOWN
    ) -> "TracedColumn":
        first = min((column.source for column in columns), default=0)
        return cls(ModelInput.mixing((column.input for column in columns), reason, shape), first)

    def becoming(
        self, shape: Dependence, sign: int = 1, bins: Bins | None = None, reason: str = ""
    ) -> "TracedColumn":
        after = self.input.through(shape, bins, reason)
        return dataclasses.replace(
            self, input=after, verbatim=False, sign=self.sign * sign, fills=(), formula=None
        )

    def defined_on(self, *domains: Encoder) -> "TracedColumn":
        return dataclasses.replace(self, input=self.input.defined_on(*domains))


Traced = list[TracedColumn] | None


def named(columns: list[TracedColumn], names: Iterable[Name]) -> list[TracedColumn]:
    pairs = zip(columns, names, strict=True)
    return [dataclasses.replace(column, name=name) for column, name in pairs]


class Notes:
    """What the steps know of the user's columns, and the columns that they derive.

    Without `sample` rows, dtypes are guessed and nothing is verified, so nothing may be called
    exact from such a trace.
    """

    def __init__(self, sample: TableLike | None = None) -> None:
        self.sample = sample
        self.levels: dict[int, tuple[Level, ...]] = {}
        self.special: dict[int, tuple[float, ...]] = {}
        self.numeric: set[int] = set()
        self.derived: dict[int, Expression] = {}
        self.overwrites = 0
        """How many functions were seen to change the table that they are given."""

    def seen(self, feed: Feed) -> Any:
        """What becomes of the sample rows, if there are any."""
        try:
            with muted():
                return None if self.sample is None else feed(deepcopy(self.sample))
        except Exception as error:  # The user's transformers may raise anything.
            raise NotExactError(f"can't be tried on these rows ({first_line(error)})") from error

    def note_levels(self, column: TracedColumn, levels: Iterable[Level]) -> None:
        if column.verbatim:
            present = (level for level in levels if not pd.isna(level))
            real = [FillLevel(level) if level in column.fills else level for level in present]
            merged = dict.fromkeys([*self.levels.get(column.source, ()), *real])
            self.levels[column.source] = tuple(merged)

    def numbers(self, columns: list[TracedColumn], shape: Dependence) -> list[TracedColumn]:
        self.numeric.update(column.source for column in columns if column.verbatim)
        return [column.becoming(shape) for column in columns]

    def derive(self, formula: Expression) -> int:
        number = -2 - len(self.derived)
        self.derived[number] = formula
        return number
