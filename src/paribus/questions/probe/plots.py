"""Gathering, from the model, the plain data that the figures of findings draw."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paribus.core.aliases import Record
from paribus.core.arrays import Array
from paribus.data import paths
from paribus.data.domain import Axis
from paribus.data.neighbourhoods import position_of
from paribus.data.rows import as_rows
from paribus.questions.probe import tallies
from paribus.questions.probe.curves import curve_frame, curve_of
from paribus.report.curves import stored
from paribus.report.labels import label_of
from paribus.report.page import Picture, Response, Section
from paribus.report.text import position, who
from paribus.study import cells
from paribus.study.result import Tables
from paribus.study.solver import LineSolver
from paribus.study.witness import witness_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def representative_rows(lines: pd.DataFrame, most: int) -> pd.DataFrame:
    """Some rows of one feature, from the smallest range of the output to the largest."""
    size = (lines["highest"] - lines["lowest"]).dropna().sort_values(kind="stable")
    return lines.loc[
        size.index[np.unique(np.linspace(0, len(size) - 1, min(most, len(size))).astype(int))]
    ]


def response(solver: LineSolver, line: Record) -> Response:
    """A row's curve, and a grid of queries around it that shows the wider picture."""
    study, table, budget = solver.study, solver.study.table, solver.study.table.kind.budget
    axis = solver.neighbourhoods.axes[
        position_of(line["feature"], [each.name for each in solver.neighbourhoods.axes])
    ]
    row, curve = (
        cells.local_row(line["row"], table.positions),
        curve_frame(solver, line["row"], axis.name),
    )
    title = f"{label_of(axis.name)}, {who(line['row'], line['id'])}: {line['verdict']}"
    x, y = curve["value"].to_numpy(), curve["prediction"].to_numpy()
    if not axis.ordered:
        labels = list(map(position, curve["level"]))
        if isinstance(axis.path, paths.Noise):
            labels = [f"draw {draw:.0f}" for draw in x]
        return Response(
            title, str(axis.name), line["output"], np.arange(len(y)), y, 0, y[0], labels=labels
        )
    left, right = line["left"], line["right"]
    if axis.change:  # Its function is not asked about any value outside its range.
        known, own = ~np.isnan(x), float(np.clip(axis.change.origin, left, right))
        points = x[known], y[known], own, line["prediction"]
        return Response(title, str(axis.name), line["output"], *points)
    wide = axis.lattice.nearest(np.linspace(*_view(axis, left, right), budget.curve_points))
    wide = np.unique(wide)
    wide = wide[table.domain.allows(np.full(len(wide), row), {axis.column: wide})]
    rows = np.full(len(wide), row)
    x, first = np.unique(np.append(x, wide), return_index=True)
    y = np.append(y, study.oracle(table.moved(rows, axis, wide), study.columns[rows]))[first]
    return Response(
        title,
        str(axis.name),
        line["output"],
        x,
        y,
        line["value"],
        line["prediction"],
        (left, right),
    )


def _view(axis: Axis, left: float, right: float) -> tuple[float, float]:
    """As far again on each side of a neighbourhood, within the bounds."""
    reach, (low, high) = 0 if axis.path else right - left, axis.ends
    return min(left, max(left - reach, low)), max(right, min(right + reach, high))


def examples(solver: LineSolver, table: pd.DataFrame) -> list[Response]:
    size = table["highest"] - table["lowest"]
    largest = size.groupby(table["feature"], sort=False).mean().nlargest(9).dropna().index
    is_moved = (size > 0) | (size.groupby(table["feature"], sort=False).transform("max") == 0)
    moved = table[is_moved]
    typical = [
        representative_rows(moved[moved["feature"] == name], 5).tail(2).head(1) for name in largest
    ]
    return [response(solver, line) for each in typical for line in each.to_dict("records")]


def largest_reversal(solver: LineSolver, table: pd.DataFrame, tallied: Tables) -> pd.DataFrame:
    """Its curve as it is stored, with its `row`. Without a reversal, there is no line."""
    summary = tallied["summary"].sort_values("mean_range", ascending=False, kind="stable")
    lines = [
        line
        for turn in tallies.reversals(summary, tallied["moves"]).head(1).to_dict("records")
        for line in table[table["row"] == turn["worst"][0][0]].to_dict("records")
        if line["feature"] == turn["feature"]
    ]
    rows = pd.Series([line["row"] for line in lines], dtype=np.int64)
    return stored([response(solver, line) for line in lines]).assign(row=rows)


def images(solver: LineSolver, table: pd.DataFrame) -> Section:
    rows = (table["highest"] - table["lowest"]).groupby(table["row"]).max().nlargest(4).index
    shown = [
        Picture(partial(image_figure, solver, table, row, {}), image_caption(solver, row))
        for row in rows
    ]
    noun = "images" if solver.study.table.kind.is_pictured else "sequences"
    return Section(f"The {noun} that are moved most", pictures=shown)


def image_caption(solver: LineSolver, row: int) -> str:
    name = solver.study.ids[cells.local_row(row, solver.study.table.positions)]
    if not solver.study.table.kind.is_pictured:
        return (
            f"Sequence {name}. The shading shows how far each window can move the output. The "
            "coloured lines are the two versions of one feature that the model tells apart most."
        )
    if all(axis.change for axis in solver.neighbourhoods.axes):
        return f"Image {name}, and the two versions of it that the model tells apart most."
    return (
        f"Image {name}. The direct map shows how far each path can move the output. The witness is "
        "the pair of images on one path that the model tells apart most."
    )


def image_figure(
    solver: LineSolver, frame: pd.DataFrame, row: int, attributions: Mapping[str, Array]
) -> "Figure":
    """`attributions` holds each method's value for every pixel of this image."""
    from paribus.report import images, sequences

    table = solver.study.table
    image = table.values[cells.local_row(row, table.positions)]
    lines = frame[frame["row"] == row]
    size = (lines["highest"] - lines["lowest"]).to_numpy()
    direct = np.full(image.shape, np.nan)
    for axis, reach in zip(solver.neighbourhoods.axes, size, strict=True):
        if axis.change is None:
            covered = paths.weights(axis.line, table.shape, np.array([row])).ravel() > 0
            direct = np.fmax(direct, np.where(covered, reach, np.nan))
    witness = witness_of(
        curve_of(solver, row, solver.neighbourhoods.axes[int(size.argmax())].name),
        solver.study.oracle,
    )
    pair = as_rows(witness.inputs).data
    is_change = solver.neighbourhoods.axes[int(size.argmax())].change is not None
    shown = {
        f"{witness.feature}, {_place(value, is_change)}\noutput {output:.3g}": each
        for value, output, each in zip(witness.values, witness.outputs, pair, strict=True)
    }
    image, direct = image.reshape(table.shape), direct.reshape(table.shape)
    if not table.kind.is_pictured:
        titled = {title.replace("\n", ": "): each for title, each in shown.items()}
        return sequences.over_time(image, table.kind.channels, titled, direct)
    maps = {name: values.reshape(table.shape) for name, values in attributions.items()}
    return images.panel(image, direct, maps, shown)


def _place(value: Any, is_change: bool) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.3g}" if is_change else f"t = {value:.3g}"
