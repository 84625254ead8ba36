"""The common changes to an image, by SciPy and Pillow.

Each works on a picture from 0 (black) to 1 (white), with its channels last. Brightness and contrast
are those of Pillow's `ImageEnhance`, which would round the pixels to 8 bits.
"""

import io
import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import InputError
from paribus.data.paths import as_array, plane_of

_LUMA = np.array([0.299, 0.587, 0.114])
"""The weights of red, green and blue in a grey, by ITU-R 601."""


def _blurred(picture: Array, deviation: float) -> Array:
    from scipy import ndimage

    return np.asarray(ndimage.gaussian_filter(picture, (deviation, deviation, 0), mode="nearest"))


def _brightened(picture: Array, factor: float) -> Array:
    return picture * factor


def _contrasted(picture: Array, factor: float) -> Array:
    grey = (picture @ _LUMA if picture.shape[2] == 3 else picture).mean()
    return np.asarray(grey + (picture - grey) * factor)


def _compressed(picture: Array, quality: float) -> Array:
    from PIL import Image

    if picture.shape[2] not in (1, 3):
        raise InputError(f"JPEG holds one channel or three, and not {picture.shape[2]}.")
    pixels, file = np.rint(255 * picture.clip(0, 1)).astype(np.uint8), io.BytesIO()
    image = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[:, :, 0])
    image.save(file, "JPEG", quality=round(quality))
    with Image.open(file) as loaded:
        return np.asarray(np.asarray(loaded).reshape(picture.shape) / 255)


def _rotated(picture: Array, degrees: float) -> Array:
    from scipy import ndimage

    turned = ndimage.rotate(picture, degrees, reshape=False, order=1, mode="grid-constant")
    return np.asarray(turned)


@dataclass(frozen=True, eq=False)
class Effect:
    """As the function of a `Change`, it takes an image of any layout and scale."""

    name: str
    apply: Callable[[Array, float], Array] = field(repr=False)
    usual: tuple[float, ...] = field(repr=False)
    """The values that are tried by default."""
    allowed: tuple[float, float] = field(repr=False)
    neutral: float | None = field(repr=False)
    """The value that changes nothing."""
    ends: tuple[Array, Array] | None = field(default=None, repr=False)
    """Black and white in each channel. Without them, each image is judged by itself."""

    def require(self, values: Sequence[object]) -> None:
        low, high = self.allowed
        for value in values:
            if not (isinstance(value, numbers.Real) and low <= float(value) <= high):
                raise InputError(
                    f"{self.name} can't be {value!r}. Give numbers from {low:g} to {high:g}."
                )

    def for_images(self, images: Array) -> "Effect":
        return replace(self, ends=_black_and_white(images))

    def __call__(self, image: TableLike, value: float) -> Array:
        pixels = as_array(image)
        if value == self.neutral:
            return pixels
        black, white = self.ends or _black_and_white(pixels[None])
        changed = pixels.astype(np.float64)
        picture = channels_last(changed)
        plain = self.apply((picture - black) / (white - black), value)
        picture[...] = black + plain.clip(0, 1) * (white - black)
        return changed


def channels_last(image: Array) -> Array:
    """A view of shape (height, width, channels)."""
    if image.ndim == 2:
        return image[:, :, None]
    return image if image.shape[:2] == plane_of(image.shape) else np.moveaxis(image, 0, 2)


def _black_and_white(images: Array) -> tuple[Array, Array]:
    """0 and 1, or 0 and 255. Normalised images are taken to reach both in each channel."""
    low, high = channels_last(images.min(axis=0)), channels_last(images.max(axis=0))
    low, high = low.min(axis=(0, 1)).astype(np.float64), high.max(axis=(0, 1)).astype(np.float64)
    if images.dtype == np.uint8:
        return 0 * low, 0 * high + 255
    if low.min() >= 0 and high.max() <= 1:
        return 0 * low, 0 * high + 1
    # Smaller numbers than these are rather a dark scale of their own, such as 0 to 16.
    if low.min() >= 0 and 64 < high.max() <= 255:
        return 0 * low, 0 * high + 255
    return low, np.where(high > low, high, low + 1)


_FACTORS = (0.6, 0.8, 1.2, 1.4)
_WIDEST_BLUR = 1_000
EFFECTS = {
    each.name: each
    for each in (
        Effect("blur", _blurred, (0.5, 1, 2), (0, _WIDEST_BLUR), 0),
        Effect("brightness", _brightened, _FACTORS, (0, math.inf), 1),
        Effect("contrast", _contrasted, _FACTORS, (0, math.inf), 1),
        Effect("jpeg", _compressed, (10, 30, 75), (1, 100), None),
        Effect("rotation", _rotated, (-15, -5, 5, 15), (-360, 360), 0),
    )
}
