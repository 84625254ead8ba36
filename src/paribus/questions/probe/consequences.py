"""For images and texts: whether a change alters the top class, and which words were changed."""

from typing import Any

import numpy as np
import pandas as pd

from paribus.core.arrays import Array, blocks
from paribus.data.domain import Axis
from paribus.data.edits import AS_WRITTEN
from paribus.data.table import Table
from paribus.data.texts import TextRows
from paribus.engines.lines.curves import Curves
from paribus.ir.output import batch_size, predict_scores
from paribus.study.solver import LineSolver


def extremes(curves: Curves) -> Array:
    """Where each curve is lowest and highest: first the one that is further from the row's own."""
    order = np.lexsort((curves.y, curves.owner))
    points = order[np.column_stack([curves.starts[:-1], curves.starts[1:] - 1])]
    away = np.abs(curves.y[points] - curves.y[curves.own, None])
    return np.asarray(curves.x[np.where(away[:, :1] < away[:, 1:], points[:, ::-1], points)])


def columns(solver: LineSolver, places: Array) -> dict[str, Any]:
    """`places` has the `extremes` of each row and axis."""
    study, made = solver.study, dict[str, Any]()
    if isinstance(study.table.rows, TextRows):
        made["edited"] = _edited(solver, places[:, :, 0])
    if study.output.is_classifier:
        labels = np.array([*study.output.classes, None], dtype=object)
        tops = [_other_class(solver, at, places[:, at]) for at in range(places.shape[1])]
        made["new_class"] = labels[np.column_stack(tops)].ravel()
    return {name: pd.Series(values, dtype=object) for name, values in made.items()}


def _edited(solver: LineSolver, codes: Array) -> list[str | None]:
    """If no alternative moves the output, the first that changes the text is shown."""
    shown: list[str | None] = []
    near = solver.neighbourhoods
    for (row, at), is_untouched in np.ndenumerate(near.single):
        axis = near.axes[at]
        tried = () if is_untouched else (codes[row, at], *range(len(axis.feature.levels)))
        texts = (_marked(solver.study.table, row, axis, float(x)) for x in tried)
        shown.append(next(filter(None, texts), None))
    return shown


def _marked(table: Table, row: int, axis: Axis, x: float) -> str:
    if axis.change is None:
        assert isinstance(table.rows, TextRows)
        return table.rows.marked(row, axis.column, AS_WRITTEN, str(axis.feature.levels[int(x)]))
    pair = table.moved(np.array([row, row]), axis, np.array([axis.change.origin, x]))
    assert isinstance(pair, TextRows)
    return pair.differences()


def _other_class(solver: LineSolver, at: int, places: Array) -> Array:
    """The first other top class at the extremes, and then at both ends or every level; or -1."""
    study, near = solver.study, solver.neighbourhoods
    axis, count = near.axes[at], len(places)
    rest = [near.left[:, at], near.right[:, at]] if axis.ordered else []
    rest += [np.full(count, float(code)) for code in range(len(axis.feature.levels))]
    own, found = _top(solver, study.scores), np.full(count, -1)
    tried = np.column_stack([places, *rest])
    for column, x in enumerate(tried.T):
        is_new = (tried[:, :column] != x[:, None]).all(axis=1) & (x != near.value[:, at])
        asked = np.flatnonzero(is_new & (found < 0))
        for part in blocks(len(asked), batch_size(study.table.rows)):
            rows = asked[part]
            moved = study.table.moved(rows, axis, x[rows])
            top = _top(solver, predict_scores(study.adapter, moved, study.output.scale))
            found[rows] = np.where(top == own[rows], -1, top)
    return found


def _top(solver: LineSolver, scores: Array) -> Array:
    return np.asarray(solver.study.output.widen(scores).argmax(axis=1))
