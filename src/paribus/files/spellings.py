"""Whether to tidy the levels of a model that does not list them.

It may have been trained on " Male", with the space, or on a level called "None". So where tidying
would change a cell, the model is asked about both forms, and about a level that it can't know.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, warn
from paribus.core.model import MADE_UP_LEVEL
from paribus.files.cells import Text

Answers = Callable[[pd.DataFrame], Array | None]
"""The model's scores for a frame, or None if it refuses the frame."""


@dataclass(frozen=True, eq=False)
class _Doubt:
    """The cells of one column that tidying would make `blank`, or would respell."""

    name: Name
    blank: bool
    text: Text
    written: pd.Series
    changed: pd.Series

    def examples(self) -> pd.Index:
        cells = self.written[self.changed]
        return cells.groupby(cells).head(10).index[:500]

    def __str__(self) -> str:
        at = int(self.changed.argmax())
        return f"{self.text.where(at)}: {self.written[at]!r}"


def _as_written(frame: pd.DataFrame, doubts: Iterable[_Doubt]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for doubt in doubts:
        cells = frame[doubt.name].astype(doubt.written.dtype)
        frame[doubt.name] = cells.mask(doubt.changed, doubt.written)
    return frame


def _same(a: Array | None, b: Array | None) -> bool:
    return a is not None and b is not None and np.array_equal(a, b)


class Spellings:
    """Remembers each decision, so that all pieces of a file are read alike."""

    def __init__(self, answers: Answers) -> None:
        self.answers = answers
        self.kept: dict[tuple[Name, bool], bool] = {}

    def settled(
        self, tidy: pd.DataFrame, texts: Mapping[Name, Text], in_schema: Collection[Name]
    ) -> pd.DataFrame:
        """The frame as the model knows it. A schema's levels decide what the model leaves open."""
        doubts = []
        for name, text in texts.items():
            written = text.written()
            differs = written.notna() & (written != tidy[name])
            for blank in (False, True):
                if (changed := differs & (tidy[name].isna() == blank)).any():
                    doubts.append(_Doubt(name, blank, text, written, changed))
        if new := [doubt for doubt in doubts if (doubt.name, doubt.blank) not in self.kept]:
            rows = tidy.loc[np.unique(np.concatenate([doubt.examples() for doubt in new]))]
            self._decide(_as_written(rows, filter(self._is_kept, doubts)), new, in_schema)
        return _as_written(tidy, filter(self._is_kept, doubts))

    def _is_kept(self, doubt: _Doubt) -> bool:
        return self.kept.get((doubt.name, doubt.blank), False)

    def _decide(self, rows: pd.DataFrame, new: list[_Doubt], in_schema: Collection[Name]) -> None:
        """Each doubt on its own, with the others in a form that the model takes."""
        options = (
            [],
            new,
            *([each for each in new if each.blank == blank] for blank in (True, False)),
        )
        taken = (each for each in options if self.answers(_as_written(rows, each)) is not None)
        if (kept := next(taken, None)) is None:
            return
        for doubt in new:
            others = _as_written(rows, (each for each in kept if each is not doubt))
            self.kept[doubt.name, doubt.blank] = self._keeps(others, doubt, doubt.name in in_schema)

    def _keeps(self, rows: pd.DataFrame, doubt: _Doubt, in_schema: bool) -> bool:
        rows, made_up = (rows.loc[doubt.examples()].copy() for _ in range(2))
        made_up[doubt.name] = MADE_UP_LEVEL
        tidy, written, unknown = map(self.answers, (rows, _as_written(rows, [doubt]), made_up))
        if tidy is None and _same(written, unknown):
            warn(f"{doubt} is read as it stands, which the model may take for an unknown level.")
        if tidy is None or written is None:
            return written is not None
        if _same(written, unknown) or _same(written, tidy):
            return False
        if not _same(tidy, unknown) and not in_schema:
            other = "a blank" if doubt.blank else "the same without spaces"
            raise InputError(
                f"{doubt} could be a level as it stands, or {other}, and the model tells them "
                "apart. List its levels in a file for --schema, or save the table as Parquet."
            )
        return _same(tidy, unknown)
