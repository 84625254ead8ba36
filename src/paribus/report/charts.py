"""The figures of findings: verdicts and response curves."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paribus.report import canvas
from paribus.report.canvas import grid, label, styled
from paribus.report.page import Response

_VERDICTS = {
    "decreasing": canvas.BLUE,
    "increasing": canvas.ORANGE,
    "mixed": canvas.PINK,
    "varies": canvas.GREEN,
    "flat": "#c9d1d9",
    "missing": "#eef1f4",
    "untested": "#fff3d6",
}
_MOST_BARS = 30


@styled
def verdicts(summary: pd.DataFrame) -> Figure:
    shown = summary.sort_values("mean_range", ascending=False, kind="stable").head(_MOST_BARS)
    figure, (axes,) = grid(1, 1, 8.5, 1.1 + 0.26 * len(shown))
    start = np.zeros(len(shown))
    for verdict, colour in _VERDICTS.items():
        if (share := (100 * shown[verdict] / shown["rows"]).to_numpy()).any():
            axes.barh(range(len(shown)), share, left=start, color=colour, label=verdict)
            start += share
    axes.set_yticks(range(len(shown)), [label(name, 30) for name in shown["feature"]])
    axes.set(xlim=(0, 100), ylim=(len(shown) - 0.5, -0.5), xlabel="% of rows")
    figure.legend(loc="outside upper center", ncols=7)
    return figure


@styled
def responses(curves: Sequence[Response]) -> Figure:
    curves = curves[:_MOST_BARS]
    figure, panels = grid(len(curves), 3, *((6, 3.4) if len(curves) == 1 else (3, 2.3)))
    for at, (axes, curve) in enumerate(zip(panels, curves, strict=True)):
        draw_response(axes, curve)
        if at % 3 == 0 and not curve.labels:
            axes.set_ylabel(textwrap.fill(label(curve.output, 60), 44 if len(curves) == 1 else 28))
    return figure


def draw_response(axes: Axes, curve: Response) -> None:
    axes.set_title(label(curve.title), loc="left")
    if curve.labels:
        shown = min(len(curve.y), 12)
        axes.plot(curve.y[:shown], range(shown), "o", color=canvas.BLUE)
        axes.plot(curve.prediction, 0, "o", color=canvas.INK, markersize=7)
        axes.set_yticks(range(shown), [label(name, 16) for name in curve.labels[:shown]])
        axes.set(ylim=(shown - 0.5, -0.5), xlabel=label(curve.output))
        return
    if curve.band:
        axes.axvspan(*curve.band, color=canvas.BAND)
    axes.plot(curve.x, curve.y, color=canvas.BLUE, linewidth=1.5)
    axes.plot(curve.value, curve.prediction, "o", color=canvas.INK)
    axes.set_xlabel(label(curve.feature))
    axes.locator_params(nbins=5)
