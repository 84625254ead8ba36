"""Named lines through an input. For images they stand wherever a feature can."""

import math
from dataclasses import dataclass, replace

import numpy as np

from paribus.core.aliases import (
    TableLike,
)
from paribus.core.arrays import Array
from paribus.core.errors import InputError, count
from paribus.core.pickling import public

_ALL = slice(None)


def as_array(value: TableLike) -> Array:
    """A copy, also of a tensor."""
    return np.array(value.detach().cpu().numpy() if hasattr(value, "detach") else value)


@public
@dataclass(frozen=True, eq=False)
class Patch:
    """A feature of images that shifts the masked pixels together, by t.

    Each stops at the end of the pixels' range.

    Parameters
    ----------
    name : str
        Its name in the `feature` column.
    mask : array-like or tensor
        A weight from 0 to 1 for each pixel, in the shape of one image. A (height, width) mask
        covers all channels. With one more axis in front, each image of X has its own.

    Examples
    --------
    >>> import numpy as np
    >>> import paribus
    >>> images = np.random.default_rng(0).random((2, 4, 4))
    >>> diagonal = paribus.Patch("diagonal", np.eye(4))
    >>> findings = paribus.probe(lambda X: X[:, 0, 0], images, features=diagonal)
    >>> findings.to_frame()["verdict"].tolist()
    ['increasing', 'increasing']
    """

    name: str
    mask: TableLike

    def __post_init__(self) -> None:
        object.__setattr__(self, "mask", as_array(self.mask))


@public
@dataclass(frozen=True, eq=False)
class Overlay:
    """A feature of images that fades a picture in: unchanged at t = 0, fully covered at t = 1.

    Parameters
    ----------
    name : str
        Its name in the `feature` column.
    image : float, array-like or tensor
        What is faded in, on the images' own scale: a picture, a grey, or a colour such as
        `(1, 0, 0)`. It may be one picture for each image of X.
    mask : array-like or tensor
        A weight from 0 to 1 for each pixel, in the shape of one image. A (height, width) mask
        covers all channels. With one more axis in front, each image of X has its own.

    Examples
    --------
    >>> import numpy as np
    >>> import paribus
    >>> images = np.random.default_rng(0).random((2, 4, 4))
    >>> stripe = paribus.Overlay("black stripe", image=0.0, mask=np.eye(4))
    >>> findings = paribus.probe(lambda X: X[:, 0, 0], images, features=stripe)
    >>> findings.to_frame()["verdict"].tolist()
    ['decreasing', 'decreasing']
    """

    name: str
    image: TableLike
    mask: TableLike

    def __post_init__(self) -> None:
        object.__setattr__(self, "image", as_array(self.image))
        object.__setattr__(self, "mask", as_array(self.mask))


@public
@dataclass(frozen=True, eq=False)
class Noise:
    """A feature of images that changes each masked pixel on its own, at random, by up to delta.

    Its guarantee is always "sampled".

    Parameters
    ----------
    name : str
        Its name in the `feature` column.
    mask : array-like or tensor
        A weight from 0 to 1 for each pixel, in the shape of one image. A (height, width) mask
        covers all channels. With one more axis in front, each image of X has its own.

    Examples
    --------
    >>> import numpy as np
    >>> import paribus
    >>> images = np.random.default_rng(0).random((2, 4, 4))
    >>> noise = paribus.Noise("noise", np.eye(4))
    >>> findings = paribus.probe(lambda X: X[:, 0, 0], images, features=noise)
    >>> findings.to_frame()["verdict"].tolist()
    ['varies', 'varies']
    """

    name: str
    mask: TableLike

    def __post_init__(self) -> None:
        object.__setattr__(self, "mask", as_array(self.mask))


Path = Patch | Overlay | Noise


def plane_of(shape: tuple[int, ...]) -> tuple[int, int]:
    """The height and width of one image. The channel axis is the first or last, if it is short."""
    if len(shape) == 2:
        return shape[0], shape[1]
    if len(shape) == 3 and shape[0] != shape[2]:
        return (shape[1], shape[2]) if shape[0] < shape[2] else (shape[0], shape[1])
    raise InputError(
        f"Can't tell the height and width of an image of shape {shape}. "
        "Leave out any axis of the batch, or give each Patch a mask of that whole shape."
    )


def tiles(shape: tuple[int, ...], size: int) -> list[Patch]:
    """Square patches that cover an image.

    Parameters
    ----------
    shape : tuple of int
        The shape of one image, with its channels first, last or absent.
    size : int
        The side of a patch, in pixels. Those at the edge may be smaller.

    Returns
    -------
    list of Patch
        Row by row, each named by its top left pixel. Pass them as `features`.

    Examples
    --------
    >>> import paribus
    >>> [patch.name for patch in paribus.tiles((3, 32, 32), 16)]
    ['tile 0,0', 'tile 0,16', 'tile 16,0', 'tile 16,16']
    """
    height, width = plane_of(tuple(shape))
    size = count("size", size)
    patches = []
    for top in range(0, height, size):
        for left in range(0, width, size):
            mask = np.zeros((height, width), dtype=bool)
            mask[top : top + size, left : left + size] = True
            patches.append(Patch(f"tile {top},{left}", mask))
    return patches


def pixel(place: tuple[int, ...], shape: tuple[int, ...]) -> Patch:
    """One pixel with all its channels for (row, column), or one number for a full index."""
    mask = np.zeros(shape if len(place) == len(shape) else plane_of(shape), dtype=bool)
    inside = len(place) == mask.ndim and all(
        isinstance(at, int | np.integer) and 0 <= at < size
        for at, size in zip(place, mask.shape, strict=True)
    )
    if not inside:
        raise InputError(f"The pixel {place} is not in an image of {mask.shape}. Count from 0.")
    mask[place] = True
    return Patch("pixel " + ",".join(map(str, place)), mask)


def fitted(array: Array, shape: tuple[int, ...], what: str) -> Array:
    """`array` spread over one image of this shape, and flattened."""
    if array.shape == shape[:1] != shape[-1:] and len(shape) == 3 and shape[0] < shape[2]:
        array = array[:, None, None]
    if array.ndim == 2 and len(shape) == 3:
        first, last = array.shape == shape[1:], array.shape == shape[:2]
        if first and last:
            plane_of(shape)
        array = array[:, :, None] if last else array
    try:
        return np.broadcast_to(array.astype(np.float64), shape).ravel()
    except ValueError as error:
        raise InputError(
            f"{what} has shape {array.shape}, but each row has shape {shape}. "
            "Give that shape, or the images' own height and width."
        ) from error


def for_each(path: Path, shape: tuple[int, ...], rows: int) -> Path:
    """The path, checked. A mask or picture that differs for each row gets the shape of them all."""
    parts = {"mask": path.mask} | ({"image": path.image} if isinstance(path, Overlay) else {})
    for part, array in parts.items():
        what = f"The {part} of {path.name!r}"
        if _is_for_each(array, shape):
            if len(array) != rows:
                raise InputError(
                    f"{what} has shape {array.shape}, but X has {rows:,} rows of shape {shape}. "
                    "Give one for all rows, or one for each."
                )
            parts[part] = np.array([_spread(own, shape, what) for own in array])
        else:
            _spread(array, shape, what)
    mask = parts["mask"]
    if not (mask.any() and (mask >= 0).all() and (mask <= 1).all()):
        raise InputError(
            f"The mask of {path.name!r} must hold values from 0 to 1, and not only zeros."
        )
    return replace(path, **parts)


def _spread(array: Array, shape: tuple[int, ...], what: str) -> Array:
    return fitted(array, shape, what).reshape(shape).astype(array.dtype)


def _is_for_each(array: Array, shape: tuple[int, ...]) -> bool:
    """What fits one image is taken for that, even if there are as many images as channels."""
    if array.ndim != len(shape) or array.ndim != 3:
        return array.ndim == len(shape) + 1
    fits_one = all(own in (1, side) for own, side in zip(array.shape, shape, strict=True))
    return not fits_one and array.shape[1:] in (shape[1:], shape[:2])


def _of_rows(array: Array, shape: tuple[int, ...], positions: Array | slice) -> Array:
    """Flattened: one line for all rows, or one for each of those at these positions in X."""
    if array.ndim <= len(shape):
        return fitted(array, shape, "")
    return np.asarray(array[positions].reshape(-1, math.prod(shape)), dtype=np.float64)


def weights(path: Path, shape: tuple[int, ...], positions: Array | slice = _ALL) -> Array:
    return _of_rows(path.mask, shape, positions)


def picture(overlay: Overlay, shape: tuple[int, ...], positions: Array | slice = _ALL) -> Array:
    return _of_rows(overlay.image, shape, positions)


def direction(path: Path, flat: Array, shape: tuple[int, ...], positions: Array) -> Array:
    """What one unit of t adds to each of the flattened rows, which stand at `positions` in X."""
    mask = weights(path, shape, positions)
    if isinstance(path, Overlay):
        return np.asarray(mask * (picture(path, shape, positions) - flat))
    return np.broadcast_to(mask, flat.shape)


def enlarged(maps: Array, shape: tuple[int, ...]) -> Array | None:
    """Maps of a lower resolution or without channels, with each value shared among the numbers of
    its part of the image. None if they are no such maps."""
    if len(shape) not in (2, 3) or maps.ndim not in (3, 4):
        return None
    height, width = plane_of(shape)
    if maps.ndim == 4:
        maps = maps.sum(axis=3 if maps.shape[3] == 1 or shape[:2] == (height, width) else 1)
    if not (0 < maps.shape[1] <= height and 0 < maps.shape[2] <= width):
        return None
    down, across = (
        ((np.arange(size) + 0.5) * own / size).astype(np.int64)
        for size, own in zip((height, width), maps.shape[1:], strict=True)
    )
    cell = fitted(down[:, None] * maps.shape[2] + across, shape, "").astype(np.int64)
    return np.asarray(maps.reshape(len(maps), -1)[:, cell] / np.bincount(cell)[cell])
