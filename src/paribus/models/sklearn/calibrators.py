"""The maps that turn one score of a classifier into a calibrated probability."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from paribus.core.arrays import Array
from paribus.ir import links
from paribus.models.sklearn import smooth
from paribus.models.sklearn.parts import Part, blur

_STEEP = 32
"""Where a map magnifies the rounding of a float32 score by more than this, the model is asked."""


def _steepest(epsilon: float) -> float:
    return blur(epsilon) / epsilon if blur(epsilon) > _STEEP * epsilon else _STEEP


@dataclass(frozen=True)
class Isotonic:
    """Straight between the points, and level beyond them."""

    x: Array
    y: Array

    def link(self, epsilon: float) -> links.Link:
        x, y = self._with_gaps(epsilon)
        return lambda scores: np.asarray(np.interp(scores, x, y))

    def _with_gaps(self, epsilon: float) -> tuple[Array, Array]:
        """The same points, with NaN over each steep rise and as far around it as scores blur."""
        size = max(1.0, float(np.abs(self.x).max()))
        steep = np.flatnonzero(np.diff(self.y) * size > _steepest(epsilon) * np.diff(self.x))
        low, high = self.x[steep] - blur(epsilon) * size, self.x[steep + 1] + blur(epsilon) * size
        x = np.unique(np.concatenate([self.x, low, high]))
        inside = np.searchsorted(low, x) > np.searchsorted(high, x, "right")
        return x, np.where(inside, np.nan, np.interp(x, self.x, self.y))

    def folded(self, part: Part) -> Part | None:
        if smooth.is_straight(part):
            return smooth.interpolated(part, self.x, self.y)
        margin = smooth.margin_of(part)
        return margin and smooth.interpolated_sigmoid(margin, self.x, self.y)


@dataclass(frozen=True)
class Sigmoid:
    """The sigmoid of a line in the score."""

    slope: float
    intercept: float

    def link(self, epsilon: float) -> links.Link:
        return self

    def __call__(self, scores: Array) -> Array:
        # In place, and with numpy's own exp, it takes a third of the time of `links.sigmoid`.
        odds = scores * -self.slope
        odds -= self.intercept
        with np.errstate(over="ignore"):
            np.exp(odds, out=odds)
        odds += 1
        return np.asarray(np.reciprocal(odds, out=odds))

    def folded(self, part: Part) -> Part | None:
        if smooth.is_straight(part):
            return smooth.affine(part, np.array([[self.slope]]), self.intercept).then(links.sigmoid)
        again = np.array([[self.slope], [self.intercept]])
        margin = smooth.margin_of(part)
        return margin and replace(margin, link=links.SigmoidSum(np.ones(1), again=again))


@dataclass(frozen=True)
class OfLogOdds:
    """A sigmoid map of the log-odds of a probability, which is first kept `clip` away from 0 and
    1. Then `shift` is added to it and to its complement."""

    line: Sigmoid
    clip: float = 0.0
    shift: float = 0.0

    def __call__(self, p: Array) -> Array:
        p = np.clip(p, self.clip, 1 - self.clip)
        return self.line(np.log((p + self.shift) / (1 - p + self.shift)))

    def link(self, epsilon: float) -> links.Link:
        """Log-odds magnify rounding close to 0 and to 1."""
        gaps = np.geomspace(epsilon / 8, 0.25, 200)
        ends = np.array([gaps, 1 - gaps])
        change = np.abs(self(ends + epsilon) - self(ends - epsilon)) / (2 * epsilon)
        low, high = np.where(change > _steepest(epsilon), 2 * gaps, -1).max(axis=1)
        return lambda p: np.where((low < p) & (p < 1 - high), self(p), np.nan)

    def folded(self, part: Part) -> Part | None:
        """Towards 1 the model's probabilities have too few digits to give its margin back, so this
        holds only where the map has all but reached its end by then."""
        margin, limit = smooth.margin_of(part), -float(special.logit(self.clip + self.shift))
        reached = abs(self.line.slope) * limit - abs(self.line.intercept)
        if margin is None or reached < -np.log(blur(part.epsilon)):
            return None
        return self.line.folded(smooth.clipped(margin, -limit, limit))


Calibrator = Isotonic | Sigmoid | OfLogOdds
