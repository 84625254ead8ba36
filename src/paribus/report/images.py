"""Images, with maps over them."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paribus.core.arrays import Array
from paribus.report.canvas import grid, label, styled


def _channels_last(image: Array) -> Array:
    if image.ndim == 2:
        return image[:, :, None]
    image = image.reshape(-1, *image.shape[-2:])
    return np.moveaxis(image, 0, 2) if image.shape[0] < image.shape[2] else image


def draw_image(axes: Axes, image: Array, title: str, like: Array | None = None) -> None:
    """Pixels outside [0, 1] are stretched to the range of `like`, so that a pair is comparable."""
    like = image if like is None else like
    low, high = (0, 1) if like.min() >= 0 and like.max() <= 1 else (like.min(), like.max())
    pixels = np.clip((_channels_last(image).astype(np.float64) - low) / ((high - low) or 1), 0, 1)
    axes.imshow(
        pixels if pixels.shape[2] == 3 else pixels.mean(axis=2),
        "gray",
        vmin=0,
        vmax=1,
        interpolation="none",
    )
    _frame(axes, title)


def draw_map(axes: Axes, values: Array, title: str, signed: bool = True, top: float = 0.0) -> None:
    planes = _channels_last(values)
    plane = planes.sum(axis=2) if signed else np.fmax.reduce(planes, axis=2)
    top = top or float(np.nanmax(np.abs(plane))) or 1.0
    shown = axes.imshow(
        plane, "RdBu_r" if signed else "YlOrBr", vmin=-top * signed, vmax=top, interpolation="none"
    )
    ticks = [-top, top] if signed else [0, top]
    bar = axes.figure.colorbar(
        shown, cax=axes.inset_axes((0.1, -0.09, 0.8, 0.05)), orientation="horizontal"
    )
    bar.set_ticks(ticks, labels=[f"{tick:.2g}" for tick in ticks], fontsize=7.5)
    _frame(axes, title)


def _frame(axes: Axes, title: str) -> None:
    axes.set(xticks=[], yticks=[])
    axes.set_title("\n".join(label(line, 30) for line in title.split("\n")), fontsize=8.5)
    axes.spines[:].set_visible(True)


@styled
def panel(
    image: Array, direct: Array, attributions: Mapping[str, Array], witness: Mapping[str, Array]
) -> Figure:
    has_map = not np.isnan(direct).all()  # A change has no place in the image.
    count = 1 + has_map + len(attributions) + len(witness)
    # The witness pair comes last and stays on one line, with the fewest gaps after it.
    across = min((5, 4, 6), key=lambda each: (count % each == 1, -count % each))
    figure, panels = grid(count, across, 1.8, 2.45)
    axes = iter(panels)
    draw_image(next(axes), image, "image")
    if has_map:
        draw_map(next(axes), direct, "direct map", signed=False)
    for name, values in attributions.items():
        draw_map(next(axes), values, name)
    for name, each in witness.items():
        draw_image(next(axes), each, name, image)
    return figure
