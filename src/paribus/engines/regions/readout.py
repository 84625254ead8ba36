"""From a model's raw scores to its output, in a form that can be bounded.

A `Readout` is a constant, plus a mix of the raw columns, plus monotone functions of other readouts.
Most models need a `Readout.single`: one monotone function of one mix, the margin.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.engines.regions.space import Additive
from paribus.ir import links
from paribus.ir.output import Output
from paribus.ir.parsed import Composite, ParsedModel

_GRID = 16_385
_UNBOUNDED = "how the model combines its raw scores can't be bounded"


@dataclass(frozen=True, eq=False)
class Rising:
    """A function that never falls. One that is known by its `name` has tighter bounds.

    Where `function` gives NaN, only the model knows the value. It lies between those at the
    nearest `knots`.
    """

    function: Callable[[Array], Array]
    name: str = ""
    knots: Array | None = None

    def __call__(self, x: Array, side: int = 0) -> Array:
        """With a `side` of 1 or -1, a value that is not known is bounded from above or below."""
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            y = self.function(x)
        if self.knots is None or not np.isnan(y).any():
            return y
        if not side:
            return np.where(np.isnan(y), np.interp(x, self.knots, self._values[1:-1]), y)
        return np.where(np.isnan(y), self._values[np.searchsorted(self.knots, x) + (side > 0)], y)

    @cached_property
    def _values(self) -> Array:
        assert self.knots is not None
        return np.concatenate([[-np.inf], self.function(self.knots), [np.inf]])


SIGMOID, EXP, LOG = Rising(special.expit, "sigmoid"), Rising(np.exp, "exp"), Rising(np.log, "log")


@dataclass(frozen=True, eq=False)
class Readout:
    """`constant + raw @ weights + sum(factor * rising(inner) for each of parts)`.

    `raw` is an `Additive`'s raw scores, with its base.
    """

    weights: Array
    constant: float = 0.0
    parts: tuple[tuple[float, Rising, "Readout"], ...] = ()

    def __call__(self, raw: Array) -> Array:
        mapped = sum(factor * rising(inner(raw)) for factor, rising, inner in self.parts)
        return np.asarray(self.constant + raw @ self.weights + mapped)

    def __iter__(self) -> Iterator["Readout"]:
        yield self
        for _, _, inner in self.parts:
            yield from inner

    def __add__(self, other: "Readout") -> "Readout":
        sums = self.weights + other.weights, self.constant + other.constant
        return Readout(*sums, self.parts + other.parts)

    def times(self, factor: float, plus: float = 0.0) -> "Readout":
        parts = tuple((factor * own, *rest) for own, *rest in self.parts if factor)
        return Readout(factor * self.weights, factor * self.constant + plus, parts)  # type: ignore[arg-type]

    def then(self, rising: Rising) -> "Readout":
        return Readout(0 * self.weights, 0.0, ((1.0, rising, self),))

    def single(self) -> tuple[Array, Callable[[Array], Array]]:
        """Weights of the raw columns, and the output as a function of that mix that never falls."""
        if not self.parts:
            return self.weights, lambda margin: margin + self.constant
        if len(self.parts) > 1 or self.weights.any():
            raise NotExactError("the output depends on more than one sum of trees")
        (factor, rising, inner), sign = self.parts[0], np.sign(self.parts[0][0])
        weights, function = inner.single()
        return sign * weights, lambda m: self.constant + factor * rising(function(sign * m))

    def range(self, mix: Callable[[Array], tuple[Array, Array]]) -> tuple[Array, Array]:
        """Its least and greatest value, from those of each mix of the raw columns."""
        low, high = mix(self.weights)
        for factor, rising, inner in self.parts:
            ends = inner.range(mix)
            mapped = [factor * rising(ends[0], -1), factor * rising(ends[1], 1)]
            low, high = low + mapped[factor < 0], high + mapped[factor > 0]
        return low + self.constant, high + self.constant


def readout_of(model: Additive, output: Output) -> Readout:
    """For one class, or one column, of the output."""
    if output.column is None or output.lead:
        raise NotExactError("the output is a choice among several classes")
    columns = _Reader(model).columns(model.parsed, output.scale)
    if len(columns) == len(output.classes):
        return columns[output.column]
    if len(columns) != 1:
        raise NotExactError("the self-check failed: what was read has another number of outputs")
    if output.column == 1 or output.scale == "points":
        return columns[0]
    return columns[0].times(-1.0, float(output.scale == "probability"))


def _mixed(columns: list[Readout], weights: Array) -> Readout:
    total = columns[0].times(0.0)
    for column, weight in zip(columns, weights.tolist(), strict=True):
        total += column.times(weight)
    return total


class _Reader:
    def __init__(self, model: Additive) -> None:
        self.model, self.members = model, iter(range(len(model.members)))

    def columns(self, parsed: ParsedModel, scale: str) -> list[Readout]:
        link = parsed.links[scale]
        if isinstance(parsed.structure, Composite):
            members = parsed.structure.members
            raw = [column for each in members for column in self.columns(each.model, each.scale)]
            # Any other link of a composite may be a model of its own, which can turn anywhere.
            return self._linked(link, raw, trusted=isinstance(link, links.Weighted))
        at, every = next(self.members), np.eye(len(self.model.base))
        own = every[self.model.members[at] : self.model.members[at + 1]]
        return self._linked(link, list(map(Readout, own)), trusted=True)

    def _linked(self, link: links.Link, raw: list[Readout], trusted: bool) -> list[Readout]:
        if link is links.identity:
            return raw
        if link in (links.sigmoid, links.exp, links.expm1):
            rising = SIGMOID if link is links.sigmoid else EXP
            return [each.then(rising).times(1.0, -1.0 * (link is links.expm1)) for each in raw]
        if link is links.softmax:
            return [_share(raw, at) for at in range(len(raw))]
        if link is links.log_odds:
            return [each + raw[0].times(-1.0) for each in raw[1:]]
        if isinstance(link, links.ScaledSigmoid):
            return [each.times(link.factor).then(SIGMOID) for each in raw]
        if isinstance(link, links.Weighted):
            return self._linked(link.then, [_mixed(raw, each) for each in link.weights.T], trusted)
        if isinstance(link, links.SelectedColumns):
            columns = self._linked(link.link, raw, trusted)
            return [columns[at] for at in np.arange(len(columns))[link.columns]]
        if isinstance(link, links.Chained):
            return self._linked(link.second, self._linked(link.first, raw, trusted), trusted)
        if isinstance(link, links.SigmoidSum):
            terms = [each.then(SIGMOID) for each in raw]
            if link.again is not None:
                lines = np.broadcast_to(link.again, (2, len(raw))).T.tolist()
                terms = [
                    each.times(*ab).then(SIGMOID) for each, ab in zip(terms, lines, strict=True)
                ]
            return [_mixed(terms, link.weights).times(1.0, link.constant)]
        if len(raw) > 1 or not trusted:
            raise NotExactError(_UNBOUNDED)
        return self._curves(link, raw[0])

    def _curves(self, link: links.Link, inner: Readout) -> list[Readout]:
        """A link of one score, such as a calibrator, is monotone. A grid finds out which way."""
        low, high = (float(each[0]) for each in inner.range(self._extremes))
        near = np.linspace(max(low, -40), min(high, 40), _GRID).clip(low, high)
        x = np.unique(np.append(np.linspace(low, high, _GRID), near))
        with np.errstate(all="ignore"):
            y = link(x[:, None].copy())
        return [_curve(link, at, x, own, inner) for at, own in enumerate(y.T)]

    def _extremes(self, weights: Array) -> tuple[Array, Array]:
        leaves, base = self.model.leaves, self.model.base @ weights
        value = leaves.value @ weights
        ends = np.array([base, base])
        if len(value):
            ends += [pick.reduceat(value, leaves.trees[:-1]).sum() for pick in (np.fmin, np.fmax)]
        for term in self.model.terms:
            low, high = term.ends(weights)
            ends += [low.min(), high.max()]
        return ends[:1], ends[1:]


def _curve(link: links.Link, at: int, x: Array, y: Array, inner: Readout) -> Readout:
    known = np.isfinite(y)
    steps = np.diff(y[known])
    noise = 4e-16 * np.abs(y[known]).max(initial=0)
    sign = 1.0 if (steps >= -noise).all() else -1.0
    if not known.any() or not (sign * steps >= -noise).all():
        raise NotExactError("the model's output both rises and falls with its raw score")

    def function(values: Array) -> Array:
        scores = np.reshape(values, (-1, 1)).astype(np.float64)
        return np.asarray(sign * link(scores)[:, at].reshape(np.shape(values)))

    return inner.then(Rising(function, knots=x[known])).times(sign)


def _share(raw: list[Readout], at: int) -> Readout:
    """A column of the softmax is the sigmoid of minus the log of the rivals' summed odds."""
    rivals = [each + raw[at].times(-1.0) for each in raw if each is not raw[at]]
    if len(rivals) == 1:
        return rivals[0].times(-1.0).then(SIGMOID)
    odds = _mixed([each.then(EXP) for each in rivals], np.ones(len(rivals)))
    return odds.then(LOG).times(-1.0).then(SIGMOID)
