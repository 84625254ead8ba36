"""The figures of findings: verdicts and response curves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paribus.report import canvas
from paribus.report.canvas import distinct, grid, styled, with_lines, wrapped
from paribus.report.labels import label_of
from paribus.report.page import Response
from paribus.report.text import answer, is_decision, noun

_VERDICTS = {
    "decreasing": canvas.BLUE,
    "increasing": canvas.ORANGE,
    "mixed": canvas.PINK,
    "varies": canvas.GREEN,
    "flat": "#aab4bf",
    "missing": canvas.BAND,
    "untested": "#e8cf8f",
}
_BESIDE = 2
"""A curve is drawn so many times the width of its band on each side of it, at least."""
_MOST_BARS = _MOST_PANELS = _MOST_LEVELS = 30
_LEVELS_ON_A_PAGE = 8
"""So many make a category's panel about as high as the curves beside it."""
_FEW_VALUES = 12
"""Up to so many, each value that a decision was asked at is marked."""
_LONG_TICK = 10_000
"""From here on, no more than three numbers fit under a panel."""


@styled
def verdicts(summary: pd.DataFrame) -> Figure:
    shown = summary.sort_values("mean_range", ascending=False, kind="stable").head(_MOST_BARS)
    is_cut = len(shown) < len(summary)
    cut = f"The {len(shown)} that matter most, of {len(summary):,}" if is_cut else ""
    figure, axes = with_lines(list(map(label_of, shown["feature"])), 1.1, cut)
    start = np.zeros(len(shown))
    for verdict, colour in _VERDICTS.items():
        if (share := (100 * shown[verdict] / shown["rows"]).to_numpy()).any():
            axes.barh(range(len(shown)), share, left=start, color=colour, label=verdict)
            start += share
    axes.set(xlim=(0, 100), xlabel="% of rows")
    figure.legend(loc="outside lower center", ncols=3, columnspacing=1, handlelength=1)
    return figure


@styled
def by_group(groups: pd.DataFrame, estimates: pd.DataFrame, what: str) -> Figure:
    """For each `group`, with its number of `rows`: an estimate, and its interval's ends."""
    shown = groups["rows"].nlargest(_MOST_BARS).index.sort_values()
    names = [f"{name} (n={rows:,})" for name, rows in groups.loc[shown, ["group", "rows"]].values]
    title = "" if len(shown) == len(groups) else f"The {len(shown)} largest, of {len(groups):,}"
    figure, axes = with_lines(names, 0.7, title)
    middle, low, high = estimates.loc[shown].to_numpy().T
    axes.hlines(range(len(shown)), low, high, color=canvas.BLUE)
    axes.plot(middle, range(len(shown)), "o", color=canvas.BLUE)
    axes.set_xlabel(what)
    return figure


@styled
def shares_of_rows(
    labels: Sequence[str], percentages: Sequence[float], title: str, are_good: bool = False
) -> Figure:
    figure, axes = with_lines(list(labels), 0.7, title)
    axes.barh(range(len(labels)), percentages, color=canvas.GREEN if are_good else canvas.ORANGE)
    axes.set_xlabel("% of the tested rows")
    return figure


@styled
def responses(curves: Sequence[Response]) -> Figure:
    """In one figure. A page has one for each curve instead."""
    shown = curves[:_MOST_PANELS]
    width, height = (6, 3.4) if len(shown) == 1 else (3, 2.3)
    figure, panels = grid(
        len(shown), 3, width, max(height, *(_height(e, _MOST_LEVELS) for e in shown))
    )
    for axes, curve in zip(panels, shown, strict=True):
        _draw(axes, curve, 11 * width, _MOST_LEVELS)
    if len(shown) < len(curves):
        figure.suptitle(f"The first {len(shown)} of {len(curves):,} features. Name any other.")
    return figure


@styled
def response(curve: Response) -> Figure:
    figure, (axes,) = grid(1, 1, 3, _height(curve, _LEVELS_ON_A_PAGE))
    _draw(axes, curve, 33, _LEVELS_ON_A_PAGE)
    return figure


def _levels(curve: Response, most: int) -> tuple[list[int], list[str]]:
    """The row's own, then the others from the highest output down. Of many, both ends are kept."""
    others = 1 + np.argsort(-curve.y[1:], kind="stable")
    if len(others) >= most:
        others = np.append(others[: most // 2], others[-most // 2 :])
    places = [0, *others.tolist()]
    return places, distinct([curve.labels[at] for at in places], 18)


def _height(curve: Response, most_levels: int) -> float:
    lines = (
        [name.count("\n") + 1 for name in _levels(curve, most_levels)[1]] if curve.labels else [0]
    )
    words = 0.15 * ((len(curve.title) + len(curve.feature)) // 30)
    return min(words, 1.5) + max(2.3, 1.3 + len(lines) * (0.03 + 0.145 * max(lines)))


def _zoom(axes: Axes, curve: Response) -> None:
    """A long tail would squeeze the band, which is what the figure is about, into a line."""
    ends = np.array([*(curve.band or ()), curve.value])
    if not curve.band or ends.dtype.kind not in "iuf" or not np.isfinite(ends).all():
        return
    low, high, reach = curve.x.min(), curve.x.max(), _BESIDE * np.ptp(ends)
    view = max(low, ends.min() - reach), min(high, ends.max() + reach)
    if 0 < view[1] - view[0] < (high - low) / 2:
        axes.set_xlim(view[0] - reach / 50, view[1] + reach / 50)


def _draw(axes: Axes, curve: Response, width: int, most_levels: int) -> None:
    title = wrapped(curve.title, width - 8 * bool(curve.labels))
    axes.locator_params(nbins=4)
    if curve.labels:
        places, names = _levels(curve, most_levels)
        if rest := len(curve.y) - len(places):
            title += "\n" + wrapped(f"Not drawn: {rest:,} levels in between", width - 8)
        axes.plot(curve.y[places], range(len(places)), "o", color=canvas.BLUE)
        axes.plot(curve.prediction, 0, "o", color=canvas.INK, markersize=7)
        axes.set_yticks(range(len(places)), names)
        axes.set(ylim=(len(places) - 0.5, -0.5), xlabel=wrapped(noun(curve.output), width - 6, 60))
    else:
        if curve.band:
            axes.axvspan(*curve.band, color=canvas.BAND)
        # A decision has nothing between its two values, so it never slopes.
        style = "steps-mid" if is_decision(curve.output) else "default"
        marker = "." if is_decision(curve.output) and len(curve.x) <= _FEW_VALUES else ""
        axes.plot(
            curve.x, curve.y, color=canvas.BLUE, linewidth=1.5, drawstyle=style, marker=marker
        )
        axes.plot(curve.value, curve.prediction, "o", color=canvas.INK)
        axes.set(xlabel=wrapped(label_of(curve.feature), width))
        axes.set(ylabel=wrapped(noun(curve.output), 28, 56))
        _zoom(axes, curve)
        if curve.x.dtype.kind in "iuf" and _LONG_TICK <= max(map(abs, axes.get_xlim())) < 1e9:
            axes.locator_params(axis="x", nbins=3)
            axes.xaxis.set_major_formatter("{x:,.10g}")
    if is_decision(curve.output):
        ticks = [wrapped(answer(curve.output, each), 9, 30) for each in (0, 1)]
        (axes.set_xticks if curve.labels else axes.set_yticks)([0, 1], ticks)
    axes.set_title(title, loc="left")
