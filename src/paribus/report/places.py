"""The figures of shortcuts: each class's map, and an input before and after."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from paribus.core.arrays import Array
from paribus.data.imaging import channels_last
from paribus.report import canvas, sequences
from paribus.report.canvas import grid, label, styled
from paribus.report.images import draw_image, draw_map
from paribus.report.page import ClassMap

_WORDS = 8


@styled
def maps(classes: Sequence[ClassMap]) -> Figure:
    is_picture = not classes[0].names
    size = (1.7, 2.2) if is_picture else (3.2, 2.6)
    figure, panels = grid(len(classes), 5 if is_picture else 3, *size)
    for axes, each in zip(panels, classes, strict=True):
        if each.box is None:
            _words(axes, each)
        elif is_picture:
            draw_map(axes, each.values, each.title, signed=False, top=each.top)
            _outline(axes, *each.box)
        else:
            _windows(axes, each)
    return figure


def _words(axes: Axes, words: ClassMap) -> None:
    names, places = words.names[:_WORDS], np.arange(len(words.names[:_WORDS]))
    bars = {
        "gained": (words.values[:, 0], canvas.ORANGE),
        "lost": (words.values[:, 1], canvas.BLUE),
    }
    for offset, (name, (shares, colour)) in zip((-0.2, 0.2), bars.items(), strict=True):
        axes.barh(places + offset, 100 * shares[:_WORDS], 0.4, color=colour, label=name)
    axes.set_yticks(places, [label(name, 18) for name in names])
    axes.set(xlim=(0, 100), ylim=(len(names) - 0.5, -0.5), xlabel="% of texts")
    axes.set_title(label(words.title, 16), loc="left")
    axes.legend(
        loc="lower right", bbox_to_anchor=(1.05, 0.97), ncols=2, handlelength=0.8, columnspacing=0.7
    )


def _windows(axes: Axes, own: ClassMap) -> None:
    assert own.box is not None
    shown = axes.imshow(
        own.values.T, "YlOrBr", vmin=0, vmax=own.top, aspect="auto", interpolation="none"
    )
    axes.figure.colorbar(shown, ax=axes)
    if len(own.names) <= 2 * _WORDS:
        axes.set_yticks(range(len(own.names)), [label(name, 14) for name in own.names])
    axes.set(xlabel="step", title=label(own.title, 30))
    start, stop, first, last = own.box
    _outline(axes, first, last, start, stop)


def _outline(axes: Axes, top: float, bottom: float, left: float, right: float) -> None:
    corner, sides = (left - 0.5, top - 0.5), (right - left, bottom - top)
    axes.add_patch(Rectangle(corner, *sides, fill=False, color=canvas.SKY, clip_on=False, zorder=3))


@styled
def pair(
    inputs: tuple[Array, Array],
    titles: tuple[str, str],
    box: Sequence[int],
    plane: tuple[int, int],
    channels: Sequence[str],
) -> Figure:
    """Inputs with `channels` are sequences. Images may have been shrunk from `plane`."""
    if channels:
        figure = sequences.over_time(
            inputs[0], channels, {titles[1].replace("\n", ": "): inputs[1]}
        )
        figure.suptitle(titles[0].replace("\n", ": "), fontsize=9.5)
        return figure
    figure, panels = grid(2, 2, 1.6, 2.0)
    scale = np.repeat(np.array(channels_last(inputs[0]).shape[:2]) / plane, 2)
    for axes, image, title in zip(panels, inputs, titles, strict=True):
        draw_image(axes, image, title, np.array(inputs))
        _outline(axes, *(scale * box))
    return figure
