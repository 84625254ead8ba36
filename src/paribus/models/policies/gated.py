"""What policies and segments share: some models, behind some conditions.

Every part of one takes the same `TakenColumns`: each model inside is `Placed` on them, and each
condition names them by position. A model is asked only about the rows that reach it.
"""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array
from paribus.core.errors import (
    NotExactError,
    ParibusError,
    first_line,
)
from paribus.data.conditions import Among, Condition
from paribus.data.rows import Rows, as_rows
from paribus.ir import links
from paribus.ir.adapter import Adapter, Clause, Threshold
from paribus.ir.decisions import (
    DECISION,
)
from paribus.ir.network import Network
from paribus.ir.parsed import Composite, Member, ParsedModel
from paribus.ir.placed import Placed
from paribus.models.policies.columns import TakenColumns, absent_levels, require_fitting
from paribus.models.policies.conditions import read_conditions


class GatedAdapter(Adapter):
    """Some `members` behind some `conditions`. Its `columns` may have to wait for `meeting`."""

    def __init__(
        self,
        obj: object,
        members: Sequence[Adapter],
        conditions: Sequence[Condition],
        columns: TakenColumns | None,
    ) -> None:
        super().__init__(obj)
        self.given, self.conditions, self.columns = list(members), list(conditions), columns
        self.members, self.gates = self.given, list[Condition]()
        self.examples: dict[int, Rows] = {}
        if columns is not None:
            self.members = [
                each.on(columns) if isinstance(each, GatedAdapter) else columns.placed(each)
                for each in members
            ]
            self.gates = list(map(columns.by_position, conditions))
            self.names, self.width = columns.names if columns.named else None, len(columns.names)
        self.epsilon = max(each.epsilon for each in members)
        self.is_steady = all(each.is_steady for each in members)
        self.cautions = tuple(dict.fromkeys(note for each in members for note in each.cautions))
        self.notes = tuple(dict.fromkeys(note for each in members for note in each.notes))

    @abstractmethod
    def remade(self, members: Sequence[Adapter], columns: TakenColumns | None) -> Self: ...

    def on(self, columns: TakenColumns | None) -> Self:
        return self.relabelling(self.remade(self.given, columns))

    def relabelling(self, other: Self) -> Self:
        """A user's own labels for its classes carry over."""
        other.classes = self.classes or other.classes
        return other

    @property
    def whole(self) -> list["GatedAdapter"]:
        """Itself, and those inside it."""
        inside = (each for each in self.members if isinstance(each, GatedAdapter))
        return [self, *(part for each in inside for part in each.whole)]

    def _parts(self) -> tuple[list[Adapter], list[Condition]]:
        """The user's own models and conditions, however deep they lie."""
        given = (each for part in self.whole for each in part.given)
        models = [each for each in given if not isinstance(each, GatedAdapter)]
        return models, [each for part in self.whole for each in part.conditions]

    def on_own_columns(self) -> Self:
        return self.on(TakenColumns.listed(*self._parts()))

    @property
    @abstractmethod
    def role(self) -> object:
        """What settles the effect of its conditions, and of those inside it."""

    @property
    def clauses(self) -> list[Clause]:
        role, inside = self.role, (each for member in self.given for each in member.clauses)
        own = [Clause(each, role) for each in self.conditions]
        return [*own, *(Clause(each.condition, (role, each.role)) for each in inside)]

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> "GatedAdapter":
        columns = TakenColumns.among(rows, *self._parts())
        met, own = self.on(columns), columns.of(rows)
        for each in (each for part in met.whole for each in part.gates):
            require_fitting(each, own)
            met.notes += tuple(absent_levels(each, own))
        met.note_examples(own)
        return met

    @abstractmethod
    def picked(self, rows: Rows) -> Array:
        """Each row's member, by its place, or -1 for none."""

    def note_examples(self, rows: Rows) -> None:
        """Keep a row that reaches each member, which may be unable to take any other."""
        picked = self.picked(rows)
        for at, member in enumerate(self.members):
            if len(own := np.flatnonzero(picked == at)):
                self.examples[at] = rows.take(own[[0, 0]])
                if isinstance(member, GatedAdapter):
                    member.note_examples(rows.take(own))

    def example(self, at: int, rows: TableLike) -> TableLike:
        """These rows if they reach the member, and else some that do."""
        if (self.picked(as_rows(rows)) == at).all() or at not in self.examples:
            return rows
        return self.examples[at].native

    def read_member(self, at: int, rows: TableLike) -> ParsedModel:
        try:
            parsed = self.members[at].read(self.example(at, rows))
        except (ValueError, TypeError, KeyError) as error:
            if isinstance(error, ParibusError):
                raise
            raise NotExactError(
                f"{self.members[at].description} takes none of the rows ({first_line(error)})"
            ) from error
        return parsed.mapped(_without_missing)

    def gated(
        self, rows: TableLike, members: Sequence[ParsedModel], scale: str, link: links.Gated
    ) -> ParsedModel:
        gate = Member(read_conditions(self.gates, as_rows(rows)), "raw")
        behind = (Member(each, scale) for each in members)
        return ParsedModel(Composite((gate, *behind)), {scale: link})

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        table = as_rows(rows)
        met = self if self.columns is not None else self.meeting(table, scale, None)
        return met.answers(table if met is self else met.own(table), scale)

    def own(self, rows: Rows) -> Rows:
        """Its columns of a table that it has met."""
        assert self.columns is not None
        return self.columns.of(rows)

    @abstractmethod
    def answers(self, rows: Rows, scale: str) -> Array:
        """Of two classes, it has a column for each."""

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        return self.scores(rows, DECISION)[:, column] == 1 if self.is_classifier else None

    def threshold(self, column: int) -> Threshold | None:
        return Threshold(DECISION, column, 0.5)

    @property
    def _models(self) -> list[Placed]:
        return [each for part in self.whole for each in part.members if isinstance(each, Placed)]

    def levels(self, named: bool) -> Mapping[int, tuple[Level, ...]]:
        """Those that a model knows or a condition names; any, if one model does not say."""
        told = [(each.places, each.levels(named)) for each in self._models]
        tests = [test for part in self.whole for each in part.gates for test in each.tests]
        merged = {}
        for at in {at for _, known in told for at in known}:
            lists = [known.get(at, ()) for places, known in told if at in places]
            lists += [
                each.levels for each in tests if isinstance(each, Among) and each.column == at
            ]
            joined = tuple(dict.fromkeys(level for levels in lists for level in levels))
            merged[at] = joined if all(lists) else ()
        return merged

    @property
    def special(self) -> Mapping[int, tuple[float, ...]]:
        merged: dict[int, tuple[float, ...]] = {}
        for at, codes in (pair for each in self._models for pair in each.special.items()):
            merged[at] = tuple(dict.fromkeys([*merged.get(at, ()), *codes]))
        return merged

    @property
    def numeric(self) -> frozenset[int]:
        numbers = frozenset[int]().union(*(each.numeric for each in self._models))
        return numbers - set(self.levels(self.names is not None))

    def verify(self) -> None:
        for each in self.given:
            each.verify()

    def serialised(self) -> bytes:
        texts = repr([each.text for each in self.conditions]).encode()
        return texts + b"".join(hashlib.sha256(each.serialised()).digest() for each in self.given)


def _without_missing(leaf: ParsedModel) -> ParsedModel:
    """A linear model has no answer for a missing value, so a gate has to keep that from it. Any
    number then serves in its place, and lets the model be bounded over all inputs."""
    if not isinstance(leaf.structure, Network):
        return leaf
    return replace(leaf, encode=partial(_filled, leaf.encode))


def _filled(encode: Callable[[TableLike], Array], rows: TableLike) -> Array:
    inputs = encode(rows)
    return np.where(np.isnan(inputs), 0, inputs)


def on_each_scale(scales: Sequence[str], read: Callable[[str], ParsedModel]) -> ParsedModel:
    """A scale that can't be read is left out, unless it is the first."""
    first, others = read(scales[0]), {}
    for scale in scales[1:]:
        try:
            others[scale] = read(scale)
        except NotExactError:
            continue
    return replace(first, by_scale=others)
