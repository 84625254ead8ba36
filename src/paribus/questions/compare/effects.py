"""Each feature's effect in both models, from their curves through the same rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.core import draws
from paribus.core.arrays import Array, Name
from paribus.core.guarantee import Guarantee
from paribus.data.feature import is_movable
from paribus.data.neighbourhoods import Neighbourhoods, around
from paribus.data.table import Axis
from paribus.engines.lines.curves import Curves, Interpolation
from paribus.questions.compare.outputs import ROLES
from paribus.questions.compare.pair import Pair
from paribus.study.solver import EngineLike, LineSolver
from paribus.study.study import Study

MOST_ROWS = 1_000
RADIUS = 0.1
CHANGES = ("reversed", "added", "removed", "stronger", "weaker", "same")
COLUMNS = (
    *("feature", "change", "old_effect", "new_effect", "old_direction", "new_direction"),
    *("rows", "reversed", "guarantee"),
)
_LARGER = 1.25
"""The ratio from which an effect counts as having changed its size."""


@dataclass(frozen=True)
class _Effect:
    """One feature in one model, for each row that has a value. A category has no `trend`, and a
    number no `worst` or `best` level."""

    size: Array
    trend: Array
    worst: Array
    best: Array
    error_bound: Array

    def direction(self, ordered: bool, least: float) -> str:
        if self.size.max() <= least:
            return "flat"
        if not ordered:
            return "varies"
        net = self.trend.sum()
        if abs(net) <= np.abs(self.trend).sum() / 2:
            return "mixed"
        return "increasing" if net > 0 else "decreasing"


def effects_of(pair: Pair, engine: EngineLike, tolerance: float) -> tuple[pd.DataFrame, list[str]]:
    """One line per feature, with the largest changes first, and notes."""
    axes = [axis for axis in pair.table.columns if _can_move(axis)]
    if not axes:
        return pd.DataFrame(columns=COLUMNS), []
    chosen = draws.sample(len(pair.table), MOST_ROWS, pair.old.seed)
    studies = [each.on(each.table.rows.take(chosen), chosen) for each in pair.studies]
    near = around(studies[0].table, axes, RADIUS, None)
    (old, said_old), (new, said_new) = map(
        _measured, studies, ROLES, (near, near), (engine, engine)
    )
    least = 0.01 * pair.span + pair.rounding
    lines = [
        _line(axis, old[at], new[at], least) for at, axis in enumerate(axes) if len(old[at].size)
    ]
    table = pd.DataFrame(lines, columns=COLUMNS)
    idle = [axis for axis, *own in zip(axes, old, new, strict=True) if _is_idle(own, pair.rounding)]
    for name, change in _changes_of_use(studies, idle, engine, pair.rounding, tolerance):
        table.loc[table["feature"].eq(name), "change"] = change
    moved = (table["new_effect"] - table["old_effect"]).abs().to_numpy(float)
    order = np.lexsort((-moved, table["change"] != "reversed", table["change"] == "same"))
    notes = [*pair.old.cautions(axes), *said_old, *said_new]
    return table.iloc[order].reset_index(drop=True), notes


def _is_idle(effects: Sequence[_Effect], rounding: float) -> bool:
    """Whether it does nothing at all in one of the models, near the rows."""
    return any(len(each.size) and each.size.max() <= rounding for each in effects)


def _changes_of_use(
    studies: Sequence[Study], axes: list[Axis], engine: EngineLike, rounding: float, least: float
) -> Iterator[tuple[Name, str]]:
    """The features that only one model uses, however little, and wherever in their range."""
    if not axes:
        return
    whole = around(studies[0].table, axes, None, None)
    old, new = (
        _measured(s, role, whole, engine)[0] for s, role in zip(studies, ROLES, strict=True)
    )
    for axis, *effects in zip(axes, old, new, strict=True):
        before, after = (each.size.max() for each in effects)
        if min(before, after) <= rounding and max(before, after) > rounding + least:
            yield axis.name, "added" if after > before else "removed"


def _can_move(axis: Axis) -> bool:
    return is_movable(axis.feature) and (axis.feature.span > 0 or not axis.ordered)


def _measured(
    study: Study, role: str, near: Neighbourhoods, engine: EngineLike
) -> tuple[list[_Effect], list[str]]:
    solver = LineSolver(study, near, engine)
    found, error_bound = solver.run(_reduced, 4)
    effects = [
        _Effect(*found[asked, at].T, error_bound[asked, at])  # type: ignore[call-arg]
        for at, asked in enumerate(near.askable.T)
    ]
    return effects, [
        f"Effects in the {role} model: {note[0].lower()}{note[1:]}" for note in solver.notes
    ]


def _reduced(curves: Curves) -> Array:
    lowest, highest, _, _, trend = curves.statistics().T
    ends = np.full((2, len(curves)), np.nan)
    if curves.form is Interpolation.LEVELS:
        order = np.lexsort((curves.x, curves.y, curves.owner))
        ends = curves.x[order[[curves.starts[:-1], curves.starts[1:] - 1]]]
    return np.column_stack([highest - lowest, trend, *ends])


def _line(axis: Axis, old: _Effect, new: _Effect, least: float) -> tuple[object, ...]:
    if axis.ordered:
        turned = old.trend * new.trend < 0
        turned &= np.minimum(np.abs(old.trend), np.abs(new.trend)) > least
    else:
        turned = (old.worst == new.best) & (old.best == new.worst)
        turned &= np.minimum(old.size, new.size) > least
    sizes = float(old.size.mean()), float(new.size.mean())
    directions = old.direction(axis.ordered, least), new.direction(axis.ordered, least)
    change = _change(sizes, directions, bool(turned.mean() > 0.5), least)
    guarantee = Guarantee.of(np.append(old.error_bound, new.error_bound)).value
    return axis.name, change, *sizes, *directions, len(turned), int(turned.sum()), guarantee


def _change(
    sizes: tuple[float, float], directions: tuple[str, str], most_turned: bool, least: float
) -> str:
    old, new = sizes
    if most_turned or (set(directions) == {"increasing", "decreasing"} and min(sizes) > least):
        return "reversed"
    if abs(new - old) <= least or max(sizes) < _LARGER * min(sizes):
        return "same"
    return "stronger" if new > old else "weaker"
