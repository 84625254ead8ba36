"""The channels of a sequence or an image, where each has a scale of its own.

Beside the feature "pixels", the schema then has one for each channel. Its name is the index of the
channel in a row: "pixels[:, 2]" for the third measurement of a sequence, "pixels[0, :, :]" for red.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.core.errors import InputError, listing
from paribus.data.feature import Feature

PIXELS = "pixels"
_FEW_VALUES = 20
"""Fewer in a channel say nothing of its range."""
_APART = 0.05
"""A channel has its own scale if it leaves this share of the whole range unused at one end."""
_FAR_APART = 0.25
"""Where the shape does not say which axis holds channels, one must use under this share of it."""
_LEAST_SIDE = 8
"""Of a grey picture. A narrower row is a sequence."""


def is_channel(name: Name) -> bool:
    return str(name).startswith(f"{PIXELS}[")


def _name(axis: int, at: int, shape: tuple[int, ...]) -> str:
    return f"{PIXELS}[{', '.join(str(at) if each == axis else ':' for each in range(len(shape)))}]"


def found_in(batch: Array, are_sequences: bool = False) -> Iterator[tuple[str, Array]]:
    """The name and the values of each channel, unless they all share one scale."""
    is_known = are_sequences and batch.shape[2] > 1 and batch.size >= _FEW_VALUES * batch.shape[2]
    if (axis := 1 if is_known else _channel_axis(batch)) is not None:
        for at, values in enumerate(np.moveaxis(batch, axis + 1, 0)):
            yield _name(axis, at, batch.shape[1:]), values.ravel().astype(np.float64)


def _channel_axis(batch: Array) -> int | None:
    shape = batch.shape[1:]
    # The channels of bytes share the scale of their type.
    if batch.dtype.kind not in "iuf" or batch.dtype == np.uint8 or _is_grey_picture(batch):
        return None
    low, high = float(batch.min()), float(batch.max())
    if not 0 < high - low < np.inf:
        return None
    # Channels come first or last, or second in a video.
    axes = {0, len(shape) - 1, 1 if len(shape) == 4 else 0}
    axes = {axis for axis in axes if shape[axis] > 1 and batch.size >= _FEW_VALUES * shape[axis]}
    used = {axis: (_ends(batch, axis) - low) / (high - low) for axis in sorted(axes)}
    shortest = int(np.argmin(shape)) if shape.count(min(shape)) == 1 else None
    narrow = {axis: float(np.median(ends[1] - ends[0])) for axis, ends in used.items()}
    if len(shape) == 2 or shortest is None:
        clear = [axis for axis, ends in used.items() if (ends[1] - ends[0]).min() < _FAR_APART]
        if clear:
            return min(clear, key=narrow.__getitem__)
    if shortest in used:
        least, most = used[shortest]
        return shortest if least.max() > _APART or most.min() < 1 - _APART else None
    return None


def _ends(batch: Array, axis: int) -> Array:
    """The lowest and the highest value of each slice along an axis of the rows."""
    others = tuple(each for each in range(batch.ndim) if each != axis + 1)
    return np.array([batch.min(axis=others), batch.max(axis=others)], np.float64)


def _is_grey_picture(batch: Array) -> bool:
    """Its lines differ in range too, as the blank margin of a digit does, but are no channels."""
    shape = batch.shape[1:]
    if len(shape) != 2 or min(shape) < _LEAST_SIDE or max(shape) > 2 * min(shape):
        return False
    low, high = batch.min(), batch.max()
    is_light = low >= 0 and (high <= 1 or (high <= 255 and bool((batch % 1 == 0).all())))
    has_background = (np.hstack([_ends(batch, 0)[0], _ends(batch, 1)[0]]) == low).mean() > 0.9
    return bool(is_light or has_background)


@dataclass(frozen=True)
class Scales:
    """For each number of a flattened row: the ends of its channel's range, and its span."""

    low: Array
    high: Array
    span: Array

    @classmethod
    def of(cls, schema: Mapping[Name, Feature], batch: Array) -> "Scales | None":
        """None if the schema has no channels. A row beyond a bound widens it for all."""
        named, shape = {name for name in schema if is_channel(name)}, batch.shape[1:]
        if not named:
            return None
        for axis, size in enumerate(shape):
            names = [_name(axis, at, shape) for at in range(size)]
            if set(names) == named:
                own = np.array([(schema[n].low, schema[n].high, schema[n].span) for n in names]).T
                own[:2] = own[:2].clip(schema[PIXELS].low, schema[PIXELS].high)
                least, most = _ends(batch, axis)
                channel = np.indices(shape)[axis].ravel()
                parts = np.minimum(own[0], least), np.maximum(own[1], most), own[2]
                return cls(*(part[channel] for part in parts))
        raise InputError(
            f"The schema has the channels {listing(sorted(map(str, named)))}, which are not those "
            f"of a row of shape {shape}. Infer it from rows of that shape."
        )
