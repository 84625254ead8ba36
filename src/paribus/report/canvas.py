"""Figures in one style, made without pyplot, so that the user's own settings stay untouched."""

import functools
import io
import math
import textwrap
import threading
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paribus.core.isolation import muted
from paribus.report.text import printable

BLUE, ORANGE, GREEN, PINK, YELLOW, SKY = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
)
INK, GREY, BAND = "#1c2530", "#8894a0", "#e3edf5"
COLOURS = (BLUE, ORANGE, GREEN, PINK, YELLOW, SKY, "#7b3294", "#8c510a")

NARROW = 3.6
"""The inches that fit a phone's screen without shrinking."""

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "text.parse_math": False,  # A dollar sign in a user's column name is a dollar sign.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "paribus",
}
P = ParamSpec("P")
_DRAWING = threading.RLock()
"""matplotlib has one set of settings, and threads that overlapped would keep each other's."""


class _Shown(Figure):
    def _repr_svg_(self) -> str:
        return as_svg(self)


def styled(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    @functools.wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with _DRAWING, mpl.rc_context(_STYLE):
            return draw(*args, **kwargs)

    return drawn


def grid(count: int, across: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes, each of about this size in inches."""
    across = min(across, count)
    down = math.ceil(count / across)
    figure = _Shown(figsize=(width * across, height * down), layout="compressed")
    return figure, [figure.add_subplot(down, across, at + 1) for at in range(count)]


def label(text: object, most: int = 44) -> str:
    """Long names often differ only at an end, so it is the middle that goes."""
    whole, half = printable(text), most // 2
    return whole if len(whole) <= most else f"{whole[: most - half - 1]}…{whole[-half:]}"


def wrapped(text: object, width: int, most: int = 160) -> str:
    return textwrap.fill(label(text, most), width)


def distinct(names: Sequence[object], width: int) -> list[str]:
    """Each name on as many lines as it takes to tell it from the others."""
    most, texts = 4 * width, list(map(printable, names))
    while len({label(each, most) for each in texts}) < len(set(texts)):
        most += width
    return [wrapped(each, width, most) for each in texts]


def with_lines(names: Sequence[object], margin: float, title: str = "") -> tuple[Figure, Axes]:
    """Narrow axes with a line for each name, from the top down. `margin` is the inches around."""
    texts = distinct(names, 28)
    height = 0.09 + 0.145 * max(text.count("\n") + 1 for text in texts)
    figure, (axes,) = grid(1, 1, NARROW, margin + height * len(names) + 0.25 * bool(title))
    axes.set_yticks(range(len(names)), texts)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)
    if title:
        figure.suptitle(title, x=0, horizontalalignment="left", fontsize=9.5)
    return figure, axes


def as_svg(figure: Figure, transparent: bool = False) -> str:
    text = io.StringIO()
    # Glyphs that matplotlib lacks draw a warning, but the browser has fonts of its own.
    with _DRAWING, mpl.rc_context(_STYLE), muted():
        omitted = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(
            text, format="svg", bbox_inches="tight", metadata=omitted, transparent=transparent
        )
    return text.getvalue()[text.getvalue().index("<svg") :]
