"""Twins beside their originals."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paribus.report import canvas
from paribus.report.canvas import grid, styled, wrapped
from paribus.report.text import number

VIEWS = {"Near the row": True, "Over the whole range": False}


def draw_curves(axes: Axes, line: pd.Series, curves: Mapping[str, pd.Series], near: bool) -> None:
    """Each curve is indexed by the feature's value. Later ones are thinner, so all can be seen."""
    axes.axvspan(line["left"], line["right"], color=canvas.BAND)
    for at, (name, curve) in enumerate(curves.items()):
        shown = curve.loc[line["left"] : line["right"]] if near else curve
        width = 2.6 if at == 0 else 1.4
        axes.plot(shown.index, shown, label=name, color=canvas.COLOURS[at], linewidth=width)
    axes.plot(line["value"], line["prediction"], "o", color=canvas.INK)
    axes.set_xlabel(wrapped(line["feature"], 40))
    axes.locator_params(nbins=6)


@styled
def twins(
    line: pd.Series, curves: pd.DataFrame, output: str, views: Sequence[str] = tuple(VIEWS)
) -> Figure:
    figure, panels = grid(len(views), 2, 4.4 if len(views) > 1 else canvas.NARROW, 3.3)
    by_value = curves.set_index("value")
    named = {
        f"original (attribution {number(line['attribution'], 3)})": by_value["original"],
        f"twin (attribution {number(line['twin_attribution'], 3)})": by_value["twin"],
    }
    for axes, title in zip(panels, views, strict=True):
        draw_curves(axes, line, named, near=VIEWS[title])
        axes.set_title(title, loc="left")
    panels[0].set_ylabel(wrapped(output, 36, 72))
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=len(views))
    return figure
