"""What a question and its result must offer to be streamed."""

from collections.abc import Sequence
from typing import ClassVar, Protocol, Self

import pandas as pd

from paribus.core.aliases import Provenance
from paribus.study.groups import Grouping
from paribus.study.result import Result, Tables
from paribus.study.study import Study


class Streamable(Result):
    """A result that can be made one partition at a time."""

    _per_row: ClassVar[tuple[str, ...]] = ()
    """Other tables than "main" that grow with the rows. They are kept wherever its lines are."""

    def _naming(self, grouping: Grouping) -> Self:
        """With each line's group, if this kind of result has that. `grouping` is of all rows."""
        return self

    def _digest(self) -> Tables:
        """What is kept of a partition: tables whose size does not grow with its rows."""
        raise NotImplementedError

    @classmethod
    def _merged(cls, digests: Sequence[Tables], provenance: Provenance) -> Result:
        """What the command shows of the whole table. The first digests have their lines too."""
        raise NotImplementedError

    @classmethod
    def _joined(cls, parts: Sequence[Tables], provenance: Provenance) -> Self:
        """The whole result, from each partition's lines and digest."""
        return cls({"main": listed(parts)}, provenance)


def listed(parts: Sequence[Tables], name: str = "main") -> pd.DataFrame:
    """The lines of those partitions that have them."""
    lines = [part[name] for part in parts if len(part[name])]
    return pd.concat(lines or [parts[0][name]], ignore_index=True)


def unproved(lines: pd.DataFrame) -> pd.DataFrame:
    """For a digest: how many `rows` have a line that is not exact."""
    return pd.DataFrame({"rows": [lines["row"][lines["guarantee"] != "exact"].nunique()]})


class Question(Protocol):
    @property
    def result(self) -> type[Streamable]: ...

    def __call__(self, study: Study) -> Streamable: ...
