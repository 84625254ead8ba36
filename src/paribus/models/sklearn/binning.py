"""optbinning's binning steps. The library is optional, and is never imported here."""

import dataclasses
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import NotExactError
from paribus.ir.parsed import Bins, Dependence
from paribus.models.estimator import is_own
from paribus.models.sklearn.traced import Feed, Notes, Traced, TracedColumn, named

_METRICS = {
    "OptimalBinning": "woe",
    "ContinuousOptimalBinning": "mean",
    "MulticlassOptimalBinning": "mean_woe",
}
"""Each kind of binning, and what it gives by default."""
_WITH_THE_TARGET = {"woe": -1, "event_rate": 1, "mean": 1}


def variables(step: BaseEstimator) -> tuple[Name, ...] | None:
    """The columns of a BinningProcess, which doesn't name them as other steps do."""
    if not is_own(step, "optbinning", ("BinningProcess",)):
        return None
    return tuple(np.asarray(step.variable_names, dtype=object).tolist())


def is_binning(step: BaseEstimator) -> bool:
    return is_own(step, "optbinning", ("BinningProcess", *_METRICS))


def binning(
    notes: Notes, step: BaseEstimator, columns: list[TracedColumn], feed: Feed, _: object
) -> Traced:
    names = variables(step)
    if names is None:
        return [_binned(notes, step, columns[0], feed, 0, None)] if len(columns) == 1 else None
    chosen = [names[at] for at in step.get_support(indices=True)]
    labels = _labels(notes.seen(feed), columns, names)
    if len(labels) != len(columns) or not set(chosen) <= set(labels):
        return None
    traced = []
    for name in chosen:
        metric = (step.binning_transform_params or {}).get(name, {}).get("metric")
        at = labels.index(name)
        traced.append(_binned(notes, step.get_binned_variable(name), columns[at], feed, at, metric))
    return named(traced, chosen)


def _labels(given: Any, columns: list[TracedColumn], names: tuple[Name, ...]) -> list[Name | None]:
    """It finds its variables by name in a frame, and by position in an array."""
    if given is not None:
        return list(getattr(given, "columns", names))
    known = [column.name for column in columns]
    return known if set(names) <= set(known) else list(names)


def _binned(
    notes: Notes, step: BaseEstimator, column: TracedColumn, feed: Feed, at: int, metric: str | None
) -> TracedColumn:
    if not is_own(step, "optbinning", _METRICS):
        reason = f"it passes through {type(step).__name__}, which is not a step function"
        return column.becoming(Dependence.UNKNOWN, 0, reason=reason)
    if getattr(step, "dtype", "numerical") != "numerical":
        notes.note_levels(column, [level for levels in step.splits for level in levels])
        return column.becoming(Dependence.UNKNOWN, 0, reason="it is encoded as a category")
    codes = tuple(float(code) for code in _codes(step) if isinstance(code, Real))
    notes.numbers([column], Dependence.STEPS)
    if codes and column.verbatim:
        notes.special[column.source] = codes
    edges = _edges(step, codes)
    if notes.sample is not None:
        _require_steps(step, edges)

    def value(rows: TableLike) -> Array:
        given = feed(rows)
        if given.ndim == 2:
            given = given.iloc[:, at] if isinstance(given, pd.DataFrame) else given[:, at]
        return dense(given)

    trend = {"ascending": 1, "descending": -1}.get(str(step.monotonic_trend), 0)
    trend *= _WITH_THE_TARGET.get(metric or _METRICS[type(step).__name__], 0)
    binned = column.becoming(Dependence.STEPS, trend, bins=Bins(value, frozenset(edges)))
    return dataclasses.replace(binned, declared=True)


def _codes(step: BaseEstimator) -> list[float | str]:
    codes = [] if step.special_codes is None else step.special_codes
    groups = codes.values() if isinstance(codes, dict) else codes
    return [code for group in groups for code in np.atleast_1d(group).tolist()]


def _edges(step: BaseEstimator, codes: tuple[float, ...]) -> Array:
    """The splits and both sides of each code, also as float32 holds it."""
    both = np.append(codes, np.array(codes, np.float32))
    edges = np.unique(np.concatenate([step.splits, both, np.nextafter(both, np.inf)]))
    return np.asarray(edges[np.isfinite(edges)], dtype=np.float64)


def _require_steps(step: BaseEstimator, edges: Array) -> None:
    """Another release could close its bins on the other side, or have other cuts."""
    ends = np.concatenate([[-1e300], edges, [1e300]])
    first, last = step.transform(ends[:-1]), step.transform(np.nextafter(ends[1:], -np.inf))
    if not np.array_equal(first, last):
        raise NotExactError("is not constant between its splits")
