"""The input that shows the largest difference, brought as near to a real row as it can be."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.core.arrays import Array
from paribus.data.columns import plain
from paribus.data.rows import Rows, as_rows
from paribus.data.table import Axis
from paribus.questions.compare.inputs import Domain, Inputs, differs

_NEAR_ROWS = 8
_SHARES = np.linspace(0, 1, 17)[1:-1]


@dataclass(frozen=True)
class Found:
    """One input with both models' own outputs. `changes` leads to it from the row `near`."""

    frame: pd.DataFrame
    old: float
    new: float
    near: int
    changes: pd.DataFrame

    @property
    def gap(self) -> float:
        return abs(self.new - self.old)


def confirmed(domain: Domain, one: Inputs) -> Found:
    """Asked alone, as the user will ask it."""
    rows, near = domain.rows(one), int(one.base[0])
    old, new = domain.pair.ask(rows)[:, 0].tolist()
    return Found(_frame(rows), old, new, near, _changes(domain, one))


def of_row(domain: Domain, row: int) -> Found:
    pair, at = domain.pair, np.array([row])
    old, new = (float(each.predictions[row]) for each in pair.studies)
    return Found(_frame(pair.table.rows.take(at)), old, new, row, _changes(domain, domain.real(at)))


def _frame(rows: Rows) -> pd.DataFrame:
    shown = as_rows(rows.shown)
    if not shown.kind.has_columns:
        return pd.DataFrame()
    columns = {name: shown.column(at).reset_index(drop=True) for at, name in enumerate(shown.names)}
    return pd.DataFrame(columns)


def _changes(domain: Domain, one: Inputs) -> pd.DataFrame:
    both = np.vstack([domain.real(one.base).values, one.values])
    lines = [
        (axis.name, *shown_values(domain, axis, both[:, axis.column]))
        for axis in domain.axes
        if differs(*both[:, axis.column])
    ]
    return pd.DataFrame(lines, columns=["feature", "in_row", "in_witness"], dtype=object)


def shown_values(domain: Domain, axis: Axis, values: Array) -> list[object]:
    """Levels and dates as themselves, whole numbers as integers, and None where one is missing."""
    labels = domain.pair.table.labels(axis, values)
    return [
        plain(label)
        if label is not None or np.isnan(value)
        else int(value)
        if axis.lattice.integer
        else float(value)
        for label, value in zip(labels, values, strict=True)
    ]


def nearer(domain: Domain, one: Inputs) -> Inputs:
    """An input with as large a difference, which keeps as much of some real row as it can."""
    least = domain.gaps(one)[0]
    if least < 0 or not domain.axes:
        return one
    least -= min(domain.pair.rounding / 16, 1e-4 * least)
    near = np.argsort(domain.distances(one.values[0]), kind="stable")[:_NEAR_ROWS]
    tries = Inputs(near, one.values.repeat(len(near), axis=0))
    # Another row may differ in a column that never moves, such as an offset.
    tries = tries.take(np.flatnonzero(domain.gaps(tries) >= least))
    tries = tries if len(tries) else Inputs(one.base, one.values.copy())
    for axis in domain.axes:
        _approach(domain, tries, axis, least)
    columns = [axis.column for axis in domain.axes]
    changed = differs(tries.values, domain.real(tries.base).values)[:, columns].sum(axis=1)
    return tries.take(changed.argmin(keepdims=True))


def _approach(domain: Domain, tries: Inputs, axis: Axis, least: float) -> None:
    """Give each try the first value on the way from its row's own that keeps the difference."""
    own, now = domain.pair.table.values[tries.base, axis.column], tries.values[:, axis.column]
    options = np.array([_options(axis, *each) for each in zip(own, now, strict=True)])
    options = np.where(domain.allows(axis, options), options, now[:, None])
    moved = tries.take(np.arange(len(tries)).repeat(options.shape[1]))
    moved.values[:, axis.column] = options.ravel()
    kept = domain.gaps(moved).reshape(options.shape) >= least
    first = options[np.arange(len(tries)), kept.argmax(axis=1)]
    tries.values[:, axis.column] = np.where(kept.any(axis=1), first, now)


def _options(axis: Axis, own: float, now: float) -> Array:
    """The row's value, then round numbers on the way, then `now` with ever more digits."""
    if not axis.ordered:
        return np.array([own])
    between = [float(f"{each:.3g}") for each in own + (now - own) * _SHARES]
    rounded = np.array([*between, *(float(f"{now:.{digits}g}") for digits in range(2, 17))])
    rounded = np.where(np.isnan(rounded), now, axis.lattice.nearest(rounded))
    return np.append(own, rounded)
