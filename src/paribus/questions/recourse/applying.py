"""The user's own rows, with their plans carried out."""

import numpy as np
import pandas as pd

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import InputError
from paribus.core.isolation import muted
from paribus.data.feature import TIMES, Feature
from paribus.data.neighbourhoods import position_of
from paribus.data.rows import Rows, as_rows
from paribus.data.schema import Schema
from paribus.data.totals import without_totals
from paribus.study.relating import relater_of

_SAME_ROWS = "Pass the X that recourse was given."


def applied(X: TableLike, lines: pd.DataFrame, schema: Schema, count: int) -> TableLike:
    """One row for each plan among these lines, of a result about `count` rows."""
    with muted():
        rows = as_rows(X)
        rows = rows if len(rows) == count else without_totals(rows)
    index = rows.data.index if isinstance(X, pd.DataFrame) else None
    if len(rows) != count:
        raise InputError(f"X has {len(rows):,} rows, and the result {count:,}. {_SAME_ROWS}")
    if not rows.kind.has_columns or not lines["feature"].isin(list(schema)).all():
        raise InputError("apply needs features that are columns of a table. Read best() instead.")
    with muted():
        relater = relater_of(schema, rows, rows)[0]
    rows = relater(rows) if relater else rows
    plan = lines.groupby(["row", "option"], sort=False).ngroup().to_numpy()
    positions = lines["row"].to_numpy()[np.unique(plan, return_index=True)[1]]
    rows, changes = rows.take(positions), {}
    for name in lines["feature"].unique():
        own = (lines["feature"] == name).to_numpy()
        at = _position(rows, name, schema)
        changes[at] = _column(rows.column(at), schema[name], plan[own], lines[own])
    changed = (rows.replace(changes) if changes else rows).shown
    return changed if index is None else changed.set_axis(index[positions])


def _position(rows: Rows, name: object, schema: Schema) -> int:
    """An array's columns may have had the model's names."""
    if schema[name].columns:  # type: ignore[index]  # A column of X may have the group's name.
        return len(rows.names) - 1 - rows.names[::-1].index(name)
    if not rows.named and name not in rows.names and len(schema) == len(rows.names):
        return list(schema).index(name)  # type: ignore[arg-type]
    return position_of(name, rows.names, "column")


def _column(column: pd.Series, feature: Feature, plans: Array, lines: pd.DataFrame) -> Array:
    if not feature.numeric or feature.kind in TIMES:
        cells = column.to_numpy(dtype=object, copy=True)
        cells[plans] = lines["new_level"].to_numpy(dtype=object)
        return np.asarray(cells)
    values, old = dense(column).astype(np.float64), lines["value"].to_numpy()
    if (other := ~np.isclose(values[plans], old, rtol=1e-5, atol=0) & ~np.isnan(old)).any():
        raise InputError(
            f"Row {lines['row'].iloc[other.argmax()]} of X has another {feature.name!r} than the "
            f"result. {_SAME_ROWS}"
        )
    values[plans] = lines["new_value"].to_numpy()
    return values
