"""The figures of a comparison. They are narrow, so that a phone need not shrink their text."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paribus.core.aliases import Provenance
from paribus.questions.compare import tallies, wording
from paribus.report import canvas
from paribus.report.canvas import NARROW, grid, label, styled, with_lines
from paribus.report.labels import label_of

_MOST_LINES, _MOST_DOTS = 25, 2_000
_STAYS, _UP, _DOWN = (canvas.GREY, "o"), (canvas.ORANGE, "^"), (canvas.BLUE, "v")
_STYLES = {"": _STAYS, "in": _UP, "out": _DOWN, "gains": _UP, "loses": _DOWN}


@styled
def outputs(lines: pd.DataFrame, provenance: Provenance) -> Figure:
    figure, (axes,) = grid(1, 1, NARROW, NARROW)
    ways = lines.get(tallies.shown_way(lines, provenance), pd.Series("", lines.index))
    for way, (colour, marker) in _STYLES.items():
        if len(part := lines[ways == way]):
            name = f"{wording.WAYS[way]} ({len(part):,})" if way else None
            many = len(lines) > _MOST_DOTS  # A bitmap keeps the page small, with every row in it.
            style = {"color": colour, "markersize": 3, "alpha": 0.6, "markeredgewidth": 0}
            axes.plot(part["old"], part["new"], marker, label=name, rasterized=many, **style)  # type: ignore[arg-type]
    ends = lines[["old", "new"]].min(axis=None), lines[["old", "new"]].max(axis=None)
    axes.plot(ends, ends, color=canvas.GREY, linewidth=0.8)
    old_marks, new_marks = wording.marks(provenance)
    for at, mark in enumerate(old_marks):
        name = None if at else "cut-off"
        axes.axvline(mark, color=canvas.GREY, linewidth=0.8, linestyle="--", label=name)
    for mark in new_marks:
        axes.axhline(mark, color=canvas.GREY, linewidth=0.8, linestyle="--")
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper center", ncols=2, columnspacing=1, handletextpad=0.3)
    output = label(provenance["output"])
    axes.set(xlabel=f"old {output}", ylabel=f"new {output}")
    return figure


@styled
def bands(names: list[str], shares: pd.Series, what: str) -> Figure:
    figure, axes = with_lines(names, 0.7, "")
    axes.barh(range(len(names)), 100 * shares, 0.7, color=canvas.BLUE)
    axes.set_xlabel(f"{what}, %")
    return figure


@styled
def groups(summary: pd.DataFrame) -> Figure:
    shown = summary.loc[summary["rows"].nlargest(_MOST_LINES).index.sort_values()]
    names = [
        f"{name} (n={rows:,})" for name, rows in zip(shown["group"], shown["rows"], strict=True)
    ]
    figure, axes = _lines(names, len(summary), "largest groups")
    margin = (shown["change_high"] - shown["mean_change"]).fillna(0)
    axes.errorbar(shown["mean_change"], range(len(shown)), xerr=margin, fmt="o", color=canvas.BLUE)
    axes.axvline(0, color=canvas.GREY, linewidth=0.8)
    axes.set_xlabel("mean change")
    return figure


@styled
def effects(table: pd.DataFrame) -> Figure:
    sizes = table[["old_effect", "new_effect"]].max(axis=1)
    shown = table.loc[sizes.nlargest(_MOST_LINES).index]
    figure, axes = _lines(
        [str(label_of(each)) for each in shown["feature"]], len(table), "largest effects"
    )
    at = np.arange(len(shown))
    axes.barh(at - 0.2, shown["old_effect"], 0.4, color=canvas.GREY, label="old")
    axes.barh(at + 0.2, shown["new_effect"], 0.4, color=canvas.BLUE, label="new")
    axes.set_xlabel("mean range of the output")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _lines(names: list[str], total: int, chosen: str) -> tuple[Figure, Axes]:
    title = f"The {len(names)} {chosen}, of {total:,}" if total > len(names) else ""
    return with_lines(names, 1, title)
