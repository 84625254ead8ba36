"""The columns that --by names, which are set aside as the table is read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from paribus.cli.flags import ApprovalFlags, GroupFlags
from paribus.core.arrays import Name
from paribus.core.errors import InputError, unknown
from paribus.data.spelling import key
from paribus.files.tables import TableFile, joined
from paribus.study.breakdown import reference_among
from paribus.study.groups import Grouping
from paribus.study.result import Result

AnyResult = TypeVar("AnyResult", bound=Result)


class GroupColumns:
    """`dropped` are the columns that the model must not get. Groups may be made of them still.

    `in_schema` are further names, such as that of several indicator columns together.
    """

    def __init__(
        self, flags: GroupFlags, dropped: Sequence[str], in_schema: Sequence[Name]
    ) -> None:
        self.reference = flags.reference if isinstance(flags, ApprovalFlags) else None
        if self.reference is not None and not flags.by:
            raise InputError("A reference is one of the groups. Give --by too.")
        self.flags, self.in_schema = flags, list(in_schema)
        words = {key(word) for each in flags.by or () for word in [each, *each.split(",")]}
        self.held_back = tuple(name for name in dropped if key(name) in words)
        self._names: list[Name] = []
        self._labels: pd.DataFrame | None = None

    @property
    def asked(self) -> tuple[list[str], str | None] | None:
        """What a streamed run must keep to if it is resumed."""
        return (self.flags.by, self.reference) if self.flags.by else None

    def for_the_model(self, frame: pd.DataFrame) -> pd.DataFrame:
        held_back = set(map(key, self.held_back))
        return frame.drop(columns=[name for name in frame if key(name) in held_back])

    def pieces(self, table: TableFile) -> Iterator[pd.DataFrame]:
        """The table's pieces. Once they all have been read, the groups are known."""
        columns = list(table.columns.names.values())
        self._names = self._named([*columns, *self.in_schema])
        own, labels = [name for name in self._names if name in columns], []
        for piece in table.pieces():
            if own:
                labels.append(piece[own].reset_index(drop=True).copy())
            yield self.for_the_model(piece) if self.held_back else piece
        if own:
            self._labels = joined(labels).reset_index(drop=True)
        if own == self._names and self.reference is not None:
            self.grouping()  # A wrong reference is refused before the model is asked.

    def leave_out(self, positions: list[int]) -> None:
        if self._labels is not None:
            self._labels = self._labels.drop(index=positions).reset_index(drop=True)

    def _named(self, known: list[Name]) -> list[Name]:
        """Commas part names, unless a column's own name has them."""
        names = {key(name): name for name in reversed(known)} | {str(name): name for name in known}
        found = []
        for given in self.flags.by or ():
            for word in [given] if key(given) in names else given.split(","):
                if word not in names and key(word) not in names:
                    raise unknown("column for --by:", word, list(dict.fromkeys(known)))
                found.append(names[word if word in names else key(word)])
        return list(dict.fromkeys(found))

    @property
    def by(self) -> dict[Name, object] | None:
        """As a result takes it: each column's labels, or its name if X has to supply them."""
        if not self.flags.by:
            return None
        labels = {} if self._labels is None else dict(self._labels.items())
        return {name: labels.get(name, name) for name in self._names or self.flags.by}

    def applied(self, result: AnyResult) -> AnyResult:
        return result._grouped(self.by, self.reference)

    def grouping(self) -> Grouping:
        if self._labels is None or list(self._labels) != self._names:
            raise InputError("A streamed table is grouped by its own columns. Give those to --by.")
        grouping = Grouping.of(self._labels.rename(columns=str))
        if self.reference is None:
            return grouping
        return replace(grouping, reference=reference_among(self.reference, grouping.groups))
