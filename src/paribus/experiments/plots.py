"""The figures of the two theorems, and of the forged watermark."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from paribus.core.arrays import Array
from paribus.questions.audit.wording import QUESTIONS
from paribus.questions.forge.plots import draw_curves
from paribus.report import canvas, images
from paribus.report.canvas import grid, styled
from paribus.report.text import number


@styled
def rates(table: pd.DataFrame) -> Figure:
    figure, panels = grid(2, 2, 4.2, 4.4)
    marks = {"shap": ("o", canvas.BLUE), "ig": ("x", canvas.ORANGE), "queries": ("*", canvas.INK)}
    for axes, (task, lines) in zip(panels, table.groupby("task", sort=False), strict=True):
        axes.plot([0, 1], [1, 0], ":", color=canvas.GREY, label="guessing")
        for method, (mark, colour) in marks.items():
            group = lines[lines["method"] == method]
            x, y, size = group["specificity"], group["sensitivity"], 13 if mark == "*" else 6
            axes.plot(x, y, mark, color=colour, markersize=size, label=method)
        axes.set_title(canvas.wrapped(QUESTIONS[str(task)], 30), loc="left", fontweight="bold")
        axes.set(xlabel="specificity", ylabel="sensitivity", aspect="equal")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


@styled
def proof(twins: Sequence[tuple[pd.Series, pd.DataFrame]]) -> Figure:
    figure, panels = grid(2, 2, 4.4, 3.4)
    named = {}
    for at, (line, curves) in enumerate(twins, 1):
        value = number(round(line["twin_attribution"], 9), 3)
        named[f"model {at}: SHAP {value}"] = curves.set_index("value")["twin"]
    for axes, title in zip(panels, ("Near the row", "Over the whole range"), strict=True):
        draw_curves(axes, twins[0][0], named, near=axes is panels[0])
        axes.set_title(title, loc="left")
        axes.set(xlabel="feature", ylabel="output")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


@styled
def sensitivity(table: pd.DataFrame) -> Figure:
    figure, (axes,) = grid(1, 1, 7, 4)
    groups = table.groupby("setting", sort=False)
    for colour, (setting, group) in zip(canvas.COLOURS, groups, strict=False):
        axes.plot(group["n"], group["stated"], color=colour, label=setting)
        axes.plot(group["n"], group["simulated"], "o", color=colour, markersize=4)
    axes.set(xlabel="uniform queries, n", ylabel="chance of seeing a change")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


@styled
def forged(image: Array, twins: Mapping[str, tuple[Array, pd.Series, pd.DataFrame]]) -> Figure:
    figure, panels = grid(3 * len(twins), 3, 2.9, 2.8)
    top = max(float(abs(values.sum(axis=0)).max()) for values, _, _ in twins.values())
    for at, (title, (values, line, curves)) in enumerate(twins.items()):
        picture, attributions, response = panels[3 * at : 3 * at + 3]
        images.draw_image(picture, image, title)
        images.draw_map(attributions, values, "Integrated Gradients", top=top)
        draw_curves(response, line, {"twin": curves.set_index("value")["twin"]}, near=True)
        response.set_title("Asked directly", fontsize=8.5)
        response.set(
            ylabel="raw score of 'horse'", ylim=(line["prediction"] - 1, line["prediction"] + 1)
        )
    return figure
