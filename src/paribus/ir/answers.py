"""A model's answer that is a table: its columns of numbers, by name."""

from collections.abc import Iterator, Mapping

import narwhals as nw
import numpy as np
import pandas as pd

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import ModelError, listing
from paribus.ir.adapter import Adapter


def numbers_of(adapter: Adapter, answer: TableLike) -> Array:
    """The answer as an array. The first table that a model gives sets its `answer_names`."""
    if not isinstance(answer, Mapping | pd.DataFrame):
        frame = nw.from_native(answer, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            return np.asarray(answer)
        answer = {name: frame[name].to_numpy() for name in frame.columns}
    if isinstance(answer, pd.DataFrame) and not answer.columns.is_unique:
        return np.asarray(answer)
    columns = dict(_numeric_columns(answer))
    if not columns:
        raise ModelError(
            f"{adapter.description} returned a table with no column of numbers "
            f"({listing(list(answer))}). It must return a score for each row."
        )
    adapter.answer_names = adapter.answer_names or tuple(columns)
    if lacking := [name for name in adapter.answer_names if name not in columns]:
        raise ModelError(
            f"{adapter.description} returned numbers in {listing(lacking)} for some rows, but "
            "not for others. It must always return the same columns."
        )
    return np.column_stack([columns[name] for name in adapter.answer_names])


def _numeric_columns(table: Mapping[Name, TableLike]) -> Iterator[tuple[Name, Array]]:
    """An entry with several numbers to a row gives the columns `name[0]`, `name[1]` and so on."""
    for name, given in table.items():
        values = _numbers(given)
        if values is None or values.ndim not in (1, 2):
            continue
        if values.size == len(values):
            yield name, values.ravel()
        else:
            yield from ((f"{name}[{at}]", each) for at, each in enumerate(values.T))


def _numbers(given: TableLike) -> Array | None:
    if hasattr(given, "detach"):
        given = given.detach().cpu()
    try:
        values = np.asarray(given)
    except ValueError:  # Lists of several lengths, such as each row's reasons.
        return None
    if values.dtype == object and values.ndim == 1:
        kind = pd.api.types.infer_dtype(values)
        if kind in ("floating", "integer", "mixed-integer-float", "decimal", "boolean"):
            return dense(pd.Series(values))
    return values if values.dtype.kind in "iufb" else None
