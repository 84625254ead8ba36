"""The maps that turn one score of a classifier into a calibrated probability."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from paribus.core.arrays import Array
from paribus.ir import links
from paribus.models.sklearn import smooth
from paribus.models.sklearn.parts import Part

_STEEP = 32
"""Where a map magnifies the rounding of a float32 score by more than this, the model is asked."""


def _steepest(epsilon: float) -> float:
    return max(links.blur(epsilon) / epsilon, _STEEP)


@dataclass(frozen=True, eq=False)
class Isotonic(links.Monotone):
    """Straight between the points, and level beyond them. Scores have the precision `epsilon`, and
    may be known to be the sigmoid `of_margin`."""

    x: Array
    y: Array
    epsilon: float
    of_margin: bool = False

    @property
    def blur(self) -> float:
        return links.blur(self.epsilon)

    def curve(self, raw: Array) -> Array:
        return np.asarray(np.interp(raw, self.x, self.y))

    def __call__(self, raw: Array) -> Array:
        return np.asarray(np.interp(raw, *self._with_gaps))

    @cached_property
    def _with_gaps(self) -> tuple[Array, Array]:
        """The same points, with NaN over each steep rise and as far around it as scores blur."""
        starts, ends = self.x[:-1], self.x[1:]
        blur = np.max([self._blur_at(x) for x in (starts, ends, np.clip(0.5, starts, ends))], 0)
        # Close to 1 that is all but the real error, and elsewhere it is many times as large.
        error = np.diff(self.y) / np.diff(self.x) * np.maximum(blur, self.blur * ends / 2)
        steep = error > _steepest(self.epsilon) * self.blur
        low, high = np.sort([(starts - blur)[steep], (ends + blur)[steep]])
        x = np.unique(np.concatenate([self.x, low, high]))
        inside = np.searchsorted(low, x) > np.searchsorted(high, x, "right")
        return x, np.where(inside, np.nan, self.curve(x))

    def _blur_at(self, x: Array) -> Array:
        """A sigmoid shrinks a margin's blur towards both ends, where a booster's scores crowd. Near
        1 its own rounding is left, of one addition and one division."""
        if not self.of_margin:
            return np.full(len(x), self.blur * max(1.0, float(np.abs(self.x).max())))
        p = np.clip(x, self.epsilon**2, 1 - self.epsilon)
        share = p * (1 - p) * np.maximum(4, np.abs(special.logit(p)))
        return np.asarray(np.minimum(self.blur * share + 2 * self.epsilon * p, self.blur))


@dataclass(frozen=True)
class LogOdds(links.Monotone):
    """Of a probability that is first kept `clip` away from 0 and 1, with `shift` added to it and to
    its complement. It is NaN where the sigmoid `line` that follows would magnify its rounding."""

    line: links.ScaledSigmoid
    epsilon: float
    clip: float
    shift: float = 0.0

    @property
    def blur(self) -> float:
        return links.blur(self.epsilon)

    def curve(self, raw: Array) -> Array:
        p = np.clip(raw, self.clip, 1 - self.clip)
        return np.asarray(np.log((p + self.shift) / (1 - p + self.shift)))

    def __call__(self, raw: Array) -> Array:
        low, high = self._margins
        return np.where((low < raw) & (raw < 1 - high), self.curve(raw), np.nan)

    @cached_property
    def _margins(self) -> Array:
        gaps, epsilon = np.geomspace(self.epsilon / 8, 0.25, 200), self.epsilon
        above, below = (self.curve(np.array([gaps, 1 - gaps]) + by) for by in (epsilon, -epsilon))
        change = np.abs(self.line(above) - self.line(below)) / (2 * epsilon)
        return np.asarray(np.where(change > _steepest(epsilon), 2 * gaps, -1).max(axis=1))


def shortfall(line: links.ScaledSigmoid, nearest: float) -> float:
    """How far a map of log-odds is from its end, where a probability has come `nearest` to 1.

    There the probability has too few digits to give its margin back, so the model's own rounding
    can move its answer by this much.
    """
    reach = abs(line.factor) * -float(special.logit(nearest)) - abs(line.intercept)
    return float(special.expit(-reach))


def folded(part: Part, calibrator: links.Link, blur: float) -> Part | None:
    """A linear model or a network with its calibrator, in a form that lines can be followed in.
    `blur` is the whole model's allowance for rounding."""
    margin = smooth.margin_of(part)
    match calibrator:
        case Isotonic(x, y) if smooth.is_straight(part):
            return smooth.interpolated(part, x, y)
        case Isotonic(x, y) if margin:
            return smooth.interpolated_sigmoid(margin, x, y)
        case links.ScaledSigmoid(slope, intercept) if smooth.is_straight(part):
            return smooth.affine(part, np.array([[slope]]), intercept).then(links.sigmoid)
        case links.ScaledSigmoid(slope, intercept) if margin:
            again = np.array([[slope], [intercept]])
            return replace(margin, link=links.SigmoidSum(np.ones(1), again=again))
        case links.Chained(LogOdds(line, _, clip, shift)) if margin:
            limit = -float(special.logit(clip + shift))
            if shortfall(line, clip + shift) <= blur:
                return folded(smooth.clipped(margin, -limit, limit), line, blur)
    return None
