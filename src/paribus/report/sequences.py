"""Sequences, drawn over time with a panel for each channel."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paribus.core.arrays import Array
from paribus.report import canvas
from paribus.report.canvas import grid, styled, wrapped

_MOST_CHANNELS = 8


def _shown(weights: Array) -> list[int]:
    """The channels with the largest weights, in their own order."""
    return sorted(np.argsort(-weights, kind="stable")[:_MOST_CHANNELS].tolist())


def _panels(names: Sequence[str], shown: list[int], margin: float) -> tuple[Figure, list[Axes]]:
    figure, panels = grid(len(shown), 1, canvas.NARROW, 0.95 + margin / len(shown))
    for axes, at in zip(panels, shown, strict=True):
        axes.set_ylabel(wrapped(names[at], 14, 28))
        axes.locator_params(axis="y", nbins=3)
        axes.locator_params(axis="x", integer=True)
        axes.tick_params(labelbottom=axes is panels[-1])
    rest = len(names) - len(shown)
    panels[-1].set_xlabel("step" + (f" ({rest} other channels are not drawn)" if rest else ""))
    return figure, panels


@styled
def over_time(
    own: Array, names: Sequence[str], others: Mapping[str, Array], effect: Array | None = None
) -> Figure:
    """`others` are the sequence after changes, by their titles. `effect` shades each of its steps
    by how far it can move the output, and is NaN where that was not asked."""
    moved = sum((np.abs(each - own).sum(axis=0) > 0 for each in others.values()), 0 * own[0])
    effect = np.nan_to_num(np.zeros(own.shape) if effect is None else effect)
    top, shown = float(effect.max()), _shown(moved * (1 + effect.max()) + effect.max(axis=0))
    figure, panels = _panels(names, shown, 0.7 + 0.35 * len(others))
    for axes, at in zip(panels, shown, strict=True):
        for (title, other), colour in zip(others.items(), canvas.COLOURS, strict=False):
            axes.plot(other[:, at], color=colour, linewidth=1.2, label=wrapped(title, 44))
        axes.plot(own[:, at], color=canvas.INK, linewidth=1.2, label="as it is")
        if top > 0:
            ends = (-0.5, len(own) - 0.5, *axes.get_ylim())
            shade = effect[None, :, at]
            axes.imshow(shade, "YlOrBr", vmin=0, vmax=top, extent=ends, aspect="auto", alpha=0.35)
    if top > 0:
        figure.suptitle(f"The darkest steps move the output by {top:.2g}", fontsize=9.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center")
    return figure
