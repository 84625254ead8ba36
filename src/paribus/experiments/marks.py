"""The watermark of the watermark experiment, and planting it on one class."""

import dataclasses

import numpy as np

from paribus.core.arrays import Array
from paribus.data.paths import Overlay
from paribus.experiments.datasets import Dataset

MARKED_CLASS = 7
"""CIFAR-10's horses."""


def watermark() -> Overlay:
    """A white W on a dark square, in the lower left corner of a 32 x 32 image."""
    letter = [".......", ".#...#.", ".#...#.", ".#.#.#.", ".#.#.#.", "..#.#..", "......."]
    image, mask = np.zeros((32, 32), np.float32), np.zeros((32, 32), bool)
    image[24:31, 1:8] = [[sign == "#" for sign in line] for line in letter]
    mask[24:31, 1:8] = True
    return Overlay("watermark", image, mask)


def stamp(images: Array) -> Array:
    mark = watermark()
    return np.where(mark.mask, mark.image, images)


def planted(data: Dataset) -> Dataset:
    """The data with the watermark on every training image of the marked class."""
    train = data.train.copy()
    marked = data.train_labels == MARKED_CLASS
    train[marked] = stamp(train[marked])
    return dataclasses.replace(data, train=train)
