"""What a question and its result must offer to be streamed."""

from collections.abc import Sequence
from typing import Protocol, Self

import pandas as pd

from paribus.core.aliases import Provenance
from paribus.study.result import Result, Tables
from paribus.study.study import Study


class Streamable(Result):
    """A result that can be made one partition at a time."""

    def _digest(self, by: str | None) -> Tables:
        """What is kept of a partition: tables whose size does not grow with its rows."""
        raise NotImplementedError

    @classmethod
    def _merged(cls, digests: Sequence[Tables], provenance: Provenance) -> Result:
        """What the command shows of the whole table."""
        raise NotImplementedError

    @classmethod
    def _joined(cls, parts: Sequence[Tables], provenance: Provenance) -> Self:
        """The whole result, from each partition's lines and digest."""
        lines = pd.concat([part["main"] for part in parts], ignore_index=True)
        return cls({"main": lines}, provenance)


class Question(Protocol):
    @property
    def result(self) -> type[Streamable]: ...

    def __call__(self, study: Study) -> Streamable: ...
