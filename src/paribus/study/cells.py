"""The columns that results with one line per row and feature have in common."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.aliases import Level
from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, listing
from paribus.core.guarantee import Guarantee
from paribus.data.columns import plain
from paribus.data.feature import TIMES
from paribus.data.table import Axis, Table
from paribus.study.study import Study

_BLOCK = 2_048


def labelled(labels: Sequence[Level], codes: Array) -> pd.Index:
    """Codes of shape (rows, axes) as text. If all rows are alike, they share one block of it."""
    index = pd.Index(labels, tupleize_cols=False)
    if len(codes) <= _BLOCK or (codes != codes[0]).any():
        return index.take(codes.ravel())
    block = index.take(codes[:_BLOCK].ravel())
    return block.append([block] * (len(codes) // _BLOCK))[: codes.size]


def keys(study: Study, names: Sequence[Name]) -> dict[str, Any]:
    shape = len(study.table), len(names)
    return {
        "row": study.table.positions.repeat(len(names)),
        "id": study.ids.repeat(len(names)),
        "feature": labelled(names, np.broadcast_to(np.arange(len(names)), shape)),
    }


def values_and_levels(
    table: Table, axes: Sequence[Axis], positions: Array
) -> tuple[Array, pd.Series]:
    """Positions of shape (rows, axes), as a column of numbers and a column of levels.

    A time is in both, in days and as itself. A special code is a level.
    """
    value, level = positions.copy(order="C"), np.full(positions.shape, None, dtype=object)
    for at, axis in enumerate(axes):
        if axis.change:
            level[:, at] = table.labels(axis, positions[:, at])
            value[pd.notna(level[:, at]), at] = np.nan
        elif axis.column in table.levels or axis.lattice.holes or axis.feature.kind in TIMES:
            level[:, at] = table.labels(axis, positions[:, at])
            value[(axis.column in table.levels) | np.isin(value[:, at], axis.lattice.holes), at] = (
                np.nan
            )
    return value.ravel(), pd.Series(level.ravel(), dtype=object, copy=False)


def guarantee_column(error_bound: Array, asked: Array) -> pd.Index:
    """A cell that was not asked shows the weakest guarantee of its feature."""
    codes = Guarantee.codes(error_bound)
    return labelled(
        [each.value for each in Guarantee],
        codes if asked.all() else np.where(asked, codes, codes.max(axis=0)),
    )


def weakest(labels: pd.Series) -> str:
    return Guarantee.weakest(labels.unique()).value


def local_row(row: object, positions: Array) -> int:
    """The place among `positions` of a row that the user names."""
    found: Any = np.flatnonzero(positions == row) if isinstance(row, int | np.integer) else []
    if not len(found):
        raise InputError(
            f"There is no row {plain(row)!r}. Give its position in X, from {positions.min()} to "
            f"{positions.max()}, and not its index label."
        )
    return int(found[0])


def row_named(row: int | None, label: Hashable, table: pd.DataFrame) -> int:
    """The row that a user names by its position or by its id, among these lines."""
    if (row is None) == (label is None):
        raise InputError("Name one row: by its position, or by its index label with id=.")
    if row is None:
        return _row_with(label, table)
    local_row(row, table["row"].to_numpy())
    return int(row)


def _row_with(label: Hashable, table: pd.DataFrame) -> int:
    """A label that was read from a file may be text, so its spelling is enough."""
    ids = table[["row", "id"]].drop_duplicates("row")
    pairs = list(zip(ids["row"], ids["id"], strict=True))
    rows = [row for row, own in pairs if own is not pd.NA and own == label]
    rows = rows or [row for row, own in pairs if str(own) == str(label)]
    if not rows:
        raise InputError(f"No row has the id {label!r}. The ids are {listing(ids['id'], 5)}.")
    if len(rows) > 1:
        raise InputError(f"The rows {listing(rows)} all have the id {label!r}. Give a position.")
    return int(rows[0])
