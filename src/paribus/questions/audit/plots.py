"""The figures of an audit: the poster's two, and accuracy against cost."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paribus.questions.audit.wording import QUESTIONS, is_yardstick
from paribus.report import canvas
from paribus.report.canvas import grid, styled, wrapped


def _colours(table: pd.DataFrame) -> dict[str, str]:
    methods = [name for name in table["method"].unique() if not is_yardstick(name)]
    colours = {name: canvas.COLOURS[at % len(canvas.COLOURS)] for at, name in enumerate(methods)}
    others = {"constant": canvas.GREY, "two_queries": canvas.INK}
    return {name: colours.get(name) or others.get(name, "#5b6775") for name in table["method"]}


def _panels(table: pd.DataFrame, height: float) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    groups = list(table.groupby("task", sort=False))
    figure, panels = grid(len(groups), 2, 4.4 if len(groups) > 1 else canvas.NARROW, height)
    for axes, (task, _) in zip(panels, groups, strict=True):
        axes.set_title(wrapped(QUESTIONS.get(str(task), task), 30), loc="left", fontweight="bold")
    return figure, [(axes, lines) for axes, (_, lines) in zip(panels, groups, strict=True)]


def _name(line: dict[str, Any]) -> str:
    reading = " (relative)" if line["reading"] == "relative" else ""
    return wrapped(line["method"] + reading, 20)


def _legend(figure: Figure) -> None:
    entries = {
        name: mark
        for axes in figure.axes
        for mark, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(),
        entries,
        loc="outside lower center",
        ncols=5 if len(figure.axes) > 1 else 2,
        columnspacing=1,
    )


@styled
def roc(table: pd.DataFrame, points: pd.DataFrame) -> Figure:
    """With a `model` column in `points`, each model gets a thin curve of its own."""
    figure, panels = _panels(table, 4.7)
    colours = _colours(table)
    for axes, lines in panels:
        axes.plot([0, 1], [1, 0], ":", color=canvas.GREY, label="guessing")
        for line in lines.to_dict("records"):
            of_line = points[
                (
                    points[["task", "method", "reading"]]
                    == [line[k] for k in ("task", "method", "reading")]
                ).all(axis=1)
            ]
            curves = (
                [curve for _, curve in of_line.groupby("model")]
                if "model" in of_line
                else [of_line]
            )
            style: dict[str, Any] = {
                "color": colours[line["method"]],
                "linestyle": "--" if line["reading"] == "relative" else "-",
                "zorder": 2 if is_yardstick(line["method"]) else 3,
            }
            for curve in curves:
                axes.plot(
                    curve["specificity"],
                    curve["sensitivity"],
                    label=_name(line),
                    linewidth=1.4 if len(curves) == 1 else 0.8,
                    **style,
                )
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
        axes.set(
            xlabel="true-negative rate (specificity)", ylabel="true-positive rate (sensitivity)"
        )
    _legend(figure)
    return figure


@styled
def accuracy(table: pd.DataFrame) -> Figure:
    figure, panels = _panels(table, 1.3 + 0.33 * table["task"].value_counts().max())
    colours = _colours(table)
    for axes, lines in panels:
        places = np.arange(len(lines))
        axes.barh(
            places, lines["accuracy"], color=lines["method"].map(colours), height=0.7, alpha=0.75
        )
        axes.vlines(
            lines["majority"], places - 0.5, places + 0.5, color="black", label="majority rate"
        )
        axes.set_yticks(places, [_name(line) for line in lines.to_dict("records")])
        axes.set(xlim=(0, 1), ylim=(len(lines) - 0.5, -0.5), xlabel="accuracy")
    _legend(figure)
    return figure


@styled
def cost(table: pd.DataFrame, queries: pd.DataFrame) -> Figure:
    """Methods that read the model instead of asking it have no evaluations, and no mark."""
    figure, panels = _panels(table, 3.9)
    colours = _colours(table)
    for axes, lines in panels:
        direct = queries[queries["task"] == lines["task"].iloc[0]]
        axes.plot(
            direct["evaluations"],
            direct["accuracy"],
            ".-",
            color=canvas.INK,
            label="direct queries",
        )
        axes.axhline(
            direct["majority"].iloc[0], linestyle=":", color=canvas.GREY, label="majority rate"
        )
        for line in lines[(lines["evaluations"] > 0) & ~lines["method"].map(is_yardstick)].to_dict(
            "records"
        ):
            mark = "s" if line["reading"] == "relative" else "o"
            axes.plot(
                line["evaluations"],
                line["accuracy"],
                mark,
                color=colours[line["method"]],
                label=_name(line),
            )
        axes.set(
            xscale="log", xlabel="model evaluations per row, for all features", ylabel="accuracy"
        )
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")
    _legend(figure)
    return figure
