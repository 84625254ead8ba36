"""Steps that change some columns of a frame by name, and hand on the others as they are."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.ir.parsed import Bins, Dependence
from paribus.models.sklearn.traced import Feed, Traced, TracedColumn, named

ENCODED = "it is encoded as a category"


def by_name(
    columns: list[TracedColumn],
    inputs: Sequence[Name],
    outputs: Sequence[Name],
    changed: Collection[Name],
    made: Callable[[Name], TracedColumn],
) -> Traced:
    """`made` gives each output that is new, or among the `changed` inputs."""
    if len(inputs) != len(columns) or any(len({*e}) < len(e) for e in (inputs, outputs)):
        return None
    given = dict(zip(inputs, columns, strict=True))
    traced = [given[e] if e in given and e not in changed else made(e) for e in outputs]
    return named(traced, outputs)


def origins(output: Name, changed: Sequence[Name], is_one_to_one: bool) -> list[Name]:
    """The inputs that an output may come from: a new one is called "input_something"."""
    if is_one_to_one:
        return [output]
    own = [each for each in changed if each == output or str(output).startswith(f"{each}_")]
    return own or list(changed)


def unknown(columns: list[TracedColumn], reason: str) -> TracedColumn:
    """Any function of these columns. That of one binned column is still constant in each bin."""
    if len(columns) == 1:
        return columns[0].becoming(Dependence.UNKNOWN, 0, reason=reason)
    return TracedColumn.mixing(columns, reason)


def received(feed: Feed, name: Name, at: int, dtype: Any = np.float64) -> Callable[..., Array]:
    """From the user's rows to one column of what a step gets."""

    def values(rows: TableLike) -> Array:
        given = feed(rows)
        if isinstance(given, pd.DataFrame):
            column = given[name] if name in given else given.iloc[:, at]
        else:
            column = given[:, at]
        with np.errstate(over="ignore"):
            return np.asarray(dense(column).astype(dtype), np.float64)

    return values


def bins_at(measure: Callable[..., Array], edges: Any) -> Bins:
    """With a cut on each side of each edge, whichever bin the edge itself belongs to."""
    finite = np.asarray(edges, np.float64)
    finite = finite[np.isfinite(finite)]
    return Bins(measure, frozenset(np.append(finite, np.nextafter(finite, np.inf)).tolist()))
