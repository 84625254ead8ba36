"""An image processor, in two halves: the frame that it cuts, and what it does to each colour.

The second half becomes the model's first step. So paths and reports are in the pixels that one
sees, from 0 to 1. Both halves are found by running the processor, whatever its settings are.
"""

from typing import Any

import numpy as np
import torch
from PIL import Image

from paribus.core.arrays import Array
from paribus.core.errors import InputError, ModelError

_SIDE = 64
"""Of the plain pictures that show what becomes of a colour."""
_TRIAL = (51, 102, 204)
"""Any colour between the pure ones, at which the map must be linear too."""


class Preprocessing:
    """A pixel `p` of a framed picture reaches the model as `weights @ p + shift`."""

    def __init__(self, processor: Any, channels: int) -> None:
        self.processor, self.channels = processor, channels
        self.is_wanted: bool | None = None
        self.shift = self._of_colour(np.zeros(channels))
        pure = [self._of_colour(each) - self.shift for each in 255 * np.eye(channels)]
        self.weights = np.column_stack(pure)
        trial = np.array(_TRIAL[:channels])
        if not np.allclose(
            self._of_colour(trial), self.weights @ trial / 255 + self.shift, 0, 1e-3
        ):
            raise ModelError(
                f"{type(processor).__name__} does more to a colour than to scale it. Prepare the "
                "images yourself, and pass them as a .npy file."
            )

    def __deepcopy__(self, memo: object) -> "Preprocessing":
        """Each copy of the model follows what `settle` decides."""
        return self

    def attach(self, model: Any) -> None:
        model.paribus_preprocessing = self
        # As a buffer, it is part of the model's hash.
        model.register_buffer("colours", torch.tensor(np.column_stack([self.weights, self.shift])))
        model.register_forward_pre_hook(self)

    def settle(self, is_wanted: bool, place: object) -> None:
        """Say whether the pixels in a file are still to be prepared."""
        if self.is_wanted not in (None, is_wanted):
            raise InputError(
                f"Of {place} and the other images, only one is prepared for the model already. "
                "Give both as pixels from 0 to 1, or both as prepared ones."
            )
        self.is_wanted = is_wanted

    def __call__(self, model: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        if self.is_wanted is False:
            return arguments
        pixels = arguments[0]
        weights, shift = pixels.new_tensor(self.weights), pixels.new_tensor(self.shift)
        return torch.nn.functional.conv2d(pixels, weights[:, :, None, None], shift), *arguments[1:]

    def framed(self, picture: Array) -> Array:
        """A picture from 0 to 1 with three channels last, resized and cropped for the model."""
        prepared = np.moveaxis(self._prepared(np.rint(255 * picture)), 0, 2)
        seen = (prepared - self.shift) @ np.linalg.inv(self.weights).T
        whole = np.rint(255 * seen) / 255  # Undoes the rounding of the way there and back.
        return np.asarray(np.where(np.abs(seen - whole) < 1e-5, whole, seen), np.float32)

    def _of_colour(self, colour: Array) -> Array:
        prepared = self._prepared(np.broadcast_to(colour, (_SIDE, _SIDE, 3)))
        return np.asarray(prepared[:, prepared.shape[1] // 2, prepared.shape[2] // 2])

    def _prepared(self, picture: Array) -> Array:
        image = Image.fromarray(picture.astype(np.uint8))
        image = image.convert("L") if self.channels == 1 else image
        return np.asarray(self.processor(images=image)["pixel_values"][0], np.float64)
