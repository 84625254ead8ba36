"""Links: the last step from a model's raw scores, one row each, to what it reports.

After trees, a link may give NaN where the model's own rounding decides the answer, as at a tie
between votes. The model is then asked at those points.
"""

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


def expm1(raw: Array) -> Array:
    return np.asarray(np.expm1(raw))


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


@dataclass(frozen=True, eq=False)
class SigmoidSum:
    """`sigmoid(raw) @ weights + constant`, in one column.

    With `again`, which holds a slope and an intercept for each column, each sigmoid goes through
    `sigmoid(slope * p + intercept)` first.
    """

    weights: Array
    constant: float = 0.0
    again: Array | None = None

    def terms(self, raw: Array) -> Array:
        p = sigmoid(raw)
        return p if self.again is None else sigmoid(self.again[0] * p + self.again[1])

    def __call__(self, raw: Array) -> Array:
        return np.asarray(self.terms(raw) @ self.weights + self.constant)[:, None]


@dataclass(frozen=True, eq=False)
class Chained:
    """One link after another."""

    first: Link
    second: Link

    def __call__(self, raw: Array) -> Array:
        return self.second(self.first(raw))


def chained(first: Link, second: Link) -> Link:
    """`second(first(raw))`, as a link that engines know by name if either is one."""
    if first is identity or second is identity:
        return second if first is identity else first
    if isinstance(first, Weighted):
        return Weighted(first.weights, chained(first.then, second))
    return Chained(first, second)
