"""Links: the last step from a model's raw scores, one row each, to what it reports."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from paribus.core.arrays import Array

Link = Callable[[Array], Array]


def identity(raw: Array) -> Array:
    return raw


def sigmoid(raw: Array) -> Array:
    return np.asarray(special.expit(raw))


def exp(raw: Array) -> Array:
    return np.asarray(np.exp(raw))


def log_softmax(raw: Array) -> Array:
    return np.asarray(special.log_softmax(raw, axis=1))


def softmax(raw: Array) -> Array:
    return np.asarray(special.softmax(raw, axis=1))


def log_odds(raw: Array) -> Array:
    """The margin of the second of two logits."""
    return np.asarray(raw[:, 1:] - raw[:, :1])


def for_logits(width: int) -> Link:
    return sigmoid if width == 1 else softmax


@dataclass(frozen=True)
class ScaledSigmoid:
    """The sigmoid of a multiple of the raw score."""

    factor: float

    def __call__(self, raw: Array) -> Array:
        return sigmoid(self.factor * raw)


@dataclass(frozen=True, eq=False)
class Weighted:
    """`then(raw @ weights)`. Engines add up a composite's members without laying them side by
    side."""

    weights: Array
    then: Link = identity

    def __call__(self, raw: Array) -> Array:
        return self.then(raw @ self.weights)


@dataclass(frozen=True)
class SelectedColumns:
    """Some of a link's columns, as in `softmax(raw)[:, 1]`."""

    link: Link
    columns: Array

    def __call__(self, raw: Array) -> Array:
        return self.link(raw)[:, self.columns]
