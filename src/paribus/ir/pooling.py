"""For each output of a pooling or a convolution, the flat units that it covers; -1 for none.

A window slides over the last axes of `shape`, and leaves them with the sizes `pooled`.
"""

import math
from collections.abc import Sequence

import numpy as np

from paribus.core.arrays import Array


def pooling_windows(
    shape: Sequence[int],
    pooled: Sequence[int],
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
) -> Array:
    geometry = zip(pooled, kernel, stride, padding, dilation, strict=True)
    places = [
        np.arange(outputs)[:, None] * step + np.arange(taps) * gap - before
        for outputs, taps, step, before, gap in geometry
    ]
    return _crossed(shape, places)


def adaptive_windows(shape: Sequence[int], pooled: Sequence[int]) -> Array:
    """Each output covers its share of an axis, rounded outward."""
    places = []
    for size, outputs in zip(shape[-len(pooled) :], pooled, strict=True):
        shares = np.arange(outputs + 1)[:, None] * size
        first, end = shares[:-1] // outputs, -(-shares[1:] // outputs)
        along = first + np.arange((end - first).max())
        places.append(np.where(along < end, along, -1))
    return _crossed(shape, places)


def _crossed(shape: Sequence[int], places: list[Array]) -> Array:
    """From the places under each window along each axis."""
    index = np.arange(math.prod(shape[: -len(places)]))[:, None]
    for size, along in zip(shape[-len(places) :], places, strict=True):
        outer, inner = index[:, None, :, None], along[None, :, None, :]
        inside = (outer >= 0) & (inner >= 0) & (inner < size)
        index = np.where(inside, outer * size + inner, -1).reshape(len(index) * len(along), -1)
    return index
