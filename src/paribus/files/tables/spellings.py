"""Which form of a column a model knows, if it does not list its levels.

It may have been trained on " Male", with the space, on a level called "None", or on "1" as text.
So where reading changes a cell, the model is asked about both forms, and about a made-up level.
"""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError
from paribus.ir.adapter import MADE_UP_LEVEL

Answers = Callable[[pd.DataFrame], Array | None]
"""The model's scores for a frame, or None if it refuses the frame."""


@dataclass(frozen=True, eq=False)
class Respelling:
    """Cells as `written`, which reading made "missing", "respelt" or "parsed" into other types.
    If the model knows both forms, `tie` says whether to undo that; None makes it an error."""

    name: Name
    kind: str
    written: pd.Series
    where: Callable[[int], str]
    tie: bool | None

    def examples(self) -> pd.Index:
        return self.written.groupby(self.written, dropna=False).head(3).index[:600]

    def __str__(self) -> str:
        return f"{self.where(self.written.index[0])}: {self.written.iloc[0]!r}"


def undone(frame: pd.DataFrame, changes: Iterable[Respelling]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for change in changes:
        cells = frame[change.name].astype(object).astype(change.written.dtype)
        frame[change.name] = cells.mask(frame.index.isin(change.written.index), change.written)
    return frame


def _same(a: Array | None, b: Array | None) -> bool:
    return a is not None and b is not None and np.array_equal(a, b)


def to_undo(
    frame: pd.DataFrame, changes: list[Respelling], answers: Answers, note: Callable[[str], None]
) -> list[Respelling]:
    """Each change is tried on its own, with the others in a form that the model takes."""
    rows = frame.loc[np.unique(np.concatenate([change.examples() for change in changes]))]
    few = (each for size in (1, 2, 3) for each in itertools.combinations(changes, size))
    by_kind = ([c for c in changes if c.kind == kind] for kind in ("missing", "respelt", "parsed"))
    options = itertools.chain([[], changes], by_kind, map(list, itertools.islice(few, 100)))
    kept = next((each for each in options if answers(undone(rows, each)) is not None), None)
    found = []
    for change in changes if kept is not None else ():
        examples = undone(rows, (c for c in kept or () if c is not change)).loc[change.examples()]
        made_up = examples.copy()
        made_up[change.name] = MADE_UP_LEVEL
        read, written, unknown = map(answers, (examples, undone(examples, [change]), made_up))
        if read is None and _same(written, unknown) and change.kind != "parsed":
            note(f"{change} is read as it stands, which may be an unknown level.")
        if _undoes(change, read, written, unknown):
            found.append(change)
    return found


def _undoes(
    change: Respelling, read: Array | None, written: Array | None, other: Array | None
) -> bool:
    if read is None or written is None:
        return written is not None
    if _same(written, read):  # Further down the file, a category may hold more than digits.
        return bool(change.tie) and other is not None
    if _same(written, other) or _same(read, other):
        return _same(read, other)
    if change.tie is None:
        form = "missing" if change.kind == "missing" else "the same without spaces"
        raise InputError(
            f"{change} could be a level as it stands, or {form}, and the model tells them "
            "apart. List its levels in a file for --schema, or save the table as Parquet."
        )
    return change.tie and other is not None
