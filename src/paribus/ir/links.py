"""Links: the last step from a model's raw scores, one row each, to what it reports.

The functions and classes here are all that an engine knows about. Any other callable is a link too,
but nothing is assumed of it, so it gets no proof over a region.

After trees, a link may give NaN where the model's own rounding decides the answer, as at a tie
between votes. The model is then asked at those points.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from paribus.core.arrays import Array

Link = Callable[[Array], Array]
_PLACES = 32
"""How many units in the last place a score may lie from what is read."""


def blur(epsilon: float) -> float:
    """How far a score of size 1 may lie from what is read."""
    return max(_PLACES * epsilon, 1e-12)


def identity(raw: Array) -> Array:
    return raw


def sigmoid(raw: Array) -> Array:
    return np.asarray(special.expit(raw))


def exp(raw: Array) -> Array:
    return np.asarray(np.exp(raw))


def expm1(raw: Array) -> Array:
    return np.asarray(np.expm1(raw))


def square(raw: Array) -> Array:
    return np.asarray(raw * raw)


def log_softmax(raw: Array) -> Array:
    return np.asarray(special.log_softmax(raw, axis=1))


def softmax(raw: Array) -> Array:
    return np.asarray(special.softmax(raw, axis=1))


def log_odds(raw: Array) -> Array:
    """The margin of the second of two logits."""
    return np.asarray(raw[:, 1:] - raw[:, :1])


def for_logits(width: int) -> Link:
    return sigmoid if width == 1 else softmax


def from_logits(raw: Array) -> Array:
    return for_logits(raw.shape[1])(raw)


def from_probabilities(p: Array) -> Array:
    """The log-odds of two classes, and the logarithms of more."""
    with np.errstate(divide="ignore"):
        if p.shape[1] == 1:
            return np.asarray(special.logit(p))
        return log_odds(np.log(p)) if p.shape[1] == 2 else np.log(p)


def quotient(raw: Array) -> Array:
    """The first half of the columns, each divided by its like in the second half."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.divide(*np.hsplit(raw, 2)))


@dataclass(frozen=True, eq=False)
class Straight:
    """Each number may also be an array, with one for each column."""

    slope: Array | float = 1.0
    intercept: Array | float = 0.0
    divisor: float = 1.0
    """Dividing last keeps a tie between whole votes a tie."""

    def __call__(self, raw: Array) -> Array:
        return np.asarray((self.slope * raw + self.intercept) / self.divisor)


@dataclass(frozen=True)
class ScaledSigmoid:
    """The sigmoid of a line in the raw score."""

    factor: float
    intercept: float = 0.0

    def __call__(self, raw: Array) -> Array:
        # In place, and with numpy's own exp, it takes a third of the time of `sigmoid`.
        odds = raw * -self.factor
        odds -= self.intercept
        with np.errstate(over="ignore"):
            np.exp(odds, out=odds)
        odds += 1
        return np.asarray(np.reciprocal(odds, out=odds))


class Monotone:
    """A function of each column that is known never to fall: by its construction, and never because
    some points said so. If it is not defined everywhere, its domain is an interval around 0."""

    @property
    def blur(self) -> float:
        """How far a score of size 1 may be off, where the link gives NaN."""
        return 0.0

    def curve(self, raw: Array) -> Array:
        """The function itself, also where the model's rounding decides."""
        raise NotImplementedError

    def __call__(self, raw: Array) -> Array:
        return self.curve(raw)

    def bound(self, raw: Array, side: int) -> Array:
        """The most (1) or the least (-1) that the model can give, or a guess (0). Beyond the domain
        it is infinite, so that it never falls on all the real numbers."""
        if np.isnan(values := self(raw)).any():
            near = self.curve(raw + side * self.blur * np.maximum(np.abs(raw), 1))
            near = np.where(np.isnan(near), np.copysign(np.inf, raw), near)
            values = np.where(np.isnan(values) & ~np.isnan(raw), near, values)
        return values


@dataclass(frozen=True)
class NeverFalls(Monotone):
    """For a plain function of which that is a mathematical fact."""

    function: Link

    def curve(self, raw: Array) -> Array:
        return np.asarray(self.function(raw))


@dataclass(frozen=True)
class PowerLink:
    """The raw score to a power, as gamma regression's inverse. It is followed only where that score
    is positive, and so keeps to one direction."""

    exponent: float

    def __call__(self, raw: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(np.power(raw, self.exponent))


@dataclass(frozen=True)
class Step(Monotone):
    """0 below `low`, and 1 from `high` on. In between, the model's own rounding decides."""

    low: float
    high: float

    def __call__(self, raw: Array) -> Array:
        return np.where(raw < self.low, 0.0, np.where(raw >= self.high, 1.0, np.nan))

    def bound(self, raw: Array, side: int) -> Array:
        edge = self.low if side > 0 else self.high
        return np.asarray(raw >= edge, dtype=np.float64)


@dataclass(frozen=True)
class Decision:
    """For some `columns` of a `score`: 1 where it lies `within` two ends, or without those, where
    it is the highest. It is NaN where a `blur` of the score could change that."""

    score: Link
    columns: tuple[int, ...]
    blur: float
    within: tuple[float, float] | None = None

    def step(self, end: float) -> Step:
        """Whether a score has reached this end."""
        reach = self.blur * max(1.0, abs(end))
        return Step(end - reach, end + reach)

    def of_score(self, score: Array) -> Array:
        """For one that goes by ends."""
        assert self.within is not None
        low, high = self.within
        inside = self.step(low)(score) if low > -np.inf else np.ones(score.shape)
        return inside - self.step(high)(score) if high < np.inf else inside

    def __call__(self, raw: Array) -> Array:
        scores, columns = self.score(raw), list(self.columns)
        if self.within is not None:
            return self.of_score(scores[:, columns])
        best = scores.max(axis=1, keepdims=True)
        leaders = scores >= best - self.blur * np.maximum(np.abs(best), 1)
        return np.where(leaders.sum(axis=1, keepdims=True) == 1, leaders, np.nan)[:, columns]


@dataclass(frozen=True)
class Gated:
    """The first raw columns say which of some conditions hold, and the members' scores follow.

    `picks` has a member for each condition, and a last one for rows that meet none. The first
    condition that holds decides. In place of a member, None gives 0.
    """

    picks: tuple[int | None, ...]

    @property
    def conditions(self) -> int:
        return len(self.picks) - 1

    @property
    def members(self) -> int:
        return len(set(self.picks) - {None})

    def picked(self, raw: Array) -> Array:
        """One column with each row's member, and -1 for none."""
        holds = np.column_stack([raw[:, : self.conditions] > 0.5, np.ones(len(raw), bool)])
        members = np.array([-1.0 if each is None else each for each in self.picks], np.float64)
        return np.asarray(members[holds.argmax(axis=1), None])

    def __call__(self, raw: Array) -> Array:
        scores = np.hsplit(raw[:, self.conditions :], self.members)
        options = np.array([*scores, np.zeros_like(scores[0])])
        return np.asarray(options[self.picked(raw)[:, 0].astype(np.int64), np.arange(len(raw))])


@dataclass(frozen=True)
class Widened:
    """Both of two classes, which add up to `total`, also if the `link` gives the second alone."""

    link: Link
    total: float

    def __call__(self, raw: Array) -> Array:
        scores = self.link(raw)
        return scores if scores.shape[1] > 1 else np.hstack([self.total - scores, scores])


def unwidened(link: Link) -> Link:
    return link.link if isinstance(link, Widened) else link


@dataclass(frozen=True)
class Unknown:
    """The model is asked about each of the `width` columns."""

    width: int

    def __call__(self, raw: Array) -> Array:
        return np.full((len(raw), self.width), np.nan)


@dataclass(frozen=True, eq=False)
class SideBySide:
    """Each link takes its own slice of the columns, and their results lie side by side."""

    parts: tuple[tuple[slice, Link], ...]

    @classmethod
    def of(cls, *each: Link) -> "SideBySide":
        """With one column for each link."""
        return cls(tuple((slice(at, at + 1), link) for at, link in enumerate(each)))

    def __call__(self, raw: Array) -> Array:
        return np.hstack([link(raw[:, columns]) for columns, link in self.parts])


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


def chained(first: Link, second: Link, *more: Link) -> Link:
    """`second(first(raw))` and so on, as a link that engines know by name if only one acts."""
    if more:
        return chained(chained(first, second), *more)
    if first is identity or second is identity:
        return second if first is identity else first
    if isinstance(first, Weighted):
        return Weighted(first.weights, chained(first.then, second))
    return Chained(first, second)


def both_classes(total: float) -> Link:
    """Two columns that add up to `total`, from the second one."""
    return Straight(np.array([-1.0, 1.0]), np.array([total, 0.0]))


def measured(affine: Link, width: int) -> Weighted:
    """The coefficients of a function of `width` columns that is known to be affine."""
    step = 2.0**60  # So long that no intercept disturbs a slope's digits.
    values = affine(step * np.vstack([np.eye(width), -np.eye(width), np.zeros(width)]))
    slopes = (values[:width] - values[width:-1]) / (2 * step)
    return Weighted(slopes, Straight(intercept=values[-1]))
