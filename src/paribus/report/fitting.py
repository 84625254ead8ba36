"""Figures on a page: each is laid out once for a desk or a sheet of A4, and once for a phone."""

import math
import re
from collections.abc import Sequence

from matplotlib.figure import Figure

from paribus.report import canvas

WIDE = 8.4
"""The inches that fill a page. On A4, text of 9 points is then still over 7."""
_STRETCH = 1.25
"""A browser may scale a figure by so much before its text looks out of place."""
_THEMED = {
    "#000000": "currentColor",
    canvas.INK: "currentColor",
    canvas.BAND: f"var(--band, {canvas.BAND})",
    canvas.BLUE: f"var(--blue, {canvas.BLUE})",
}


def panels(figures: Sequence[Figure], for_a_phone_too: bool) -> str:
    """As many side by side as fill the page's width."""
    widest = max((figure.get_figwidth() for figure in figures), default=WIDE)
    across = max(1, min(len(figures), int(WIDE * 1.1 / widest)))
    cells = "".join(_cell(figure, WIDE / across, for_a_phone_too) for figure in figures)
    return f'<div class="panels" style="--across: {across}">{cells}</div>'


def _cell(figure: Figure, width: float, for_a_phone_too: bool) -> str:
    """A page has no scripts, so it holds both layouts, and its styles show one."""
    own = figure.get_figwidth()
    has_images = any(axes.images for axes in figure.axes)
    is_widened = width > _STRETCH * own and not has_images
    is_stacked = own > _STRETCH * canvas.NARROW and for_a_phone_too
    if not (is_widened or is_stacked):
        return f"<div>{_svg(figure)}</div>"
    narrow = _svg(figure) if for_a_phone_too and not is_stacked else ""
    if is_widened:
        figure.set_figwidth(width)
    wide = _svg(figure)
    if not for_a_phone_too:
        return f"<div>{wide}</div>"
    narrow = narrow or _svg(_stacked(figure, own))
    return f'<div><div class="desk">{wide}</div><div class="phone">{narrow}</div></div>'


@canvas.styled
def _stacked(figure: Figure, width: float) -> Figure:
    """With its panels, which filled `width` inches, in as few columns as fit a phone."""
    placed = [(axes, spec) for axes in figure.axes if (spec := axes.get_subplotspec())]
    down, across = placed[0][1].get_gridspec().get_geometry()
    columns = max(1, int(canvas.NARROW * across / width))
    rows, height = math.ceil(len(placed) / columns), figure.get_figheight() / down
    grid = figure.add_gridspec(rows, columns)
    for at, (axes, _) in enumerate(placed):
        axes.set_subplotspec(grid[at])
    legends = 0.0
    for legend in list(figure.legends):
        marks = [mark for mark in legend.legend_handles if mark is not None]
        legend.remove()
        names = [text.get_text() for text in legend.get_texts()]
        figure.legend(marks, names, loc="outside lower center")
        legends += 0.2 * len(names)
    figure.set_size_inches(canvas.NARROW, rows * min(height, canvas.NARROW) + legends)
    return figure


def _svg(figure: Figure) -> str:
    """In the colours of the page's theme. A small picture is not blown up to a whole page."""

    def themed(tag: re.Match[str]) -> str:
        return re.sub(r"(?<=: )#[0-9a-f]{6}", lambda each: _THEMED.get(each[0], each[0]), tag[0])

    svg = re.sub("<[^>]*>", themed, canvas.as_svg(figure, transparent=True))
    most = round(figure.get_figwidth() * 96 * 1.5)
    style = f"width: 100%; max-width: {most}px; height: auto; fill: currentColor"
    return svg.replace("<svg ", f'<svg role="img" style="{style}" ', 1)
