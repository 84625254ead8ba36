"""From a model's raw scores to its output, in a form that can be bounded.

A `Readout` is a constant, plus a mix of the raw columns, plus monotone functions of other readouts.
It is made from what is known of each link, so one that is not in `ir.links` has none. Most models
need a `Readout.single`: one monotone function of one mix, the margin.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial

import numpy as np
from scipy import special

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError, RefutedError
from paribus.core.fingerprint import fingerprint
from paribus.data.lattice import Lattice
from paribus.engines.regions.space import Additive
from paribus.ir import links
from paribus.ir.decisions import total_of
from paribus.ir.output import Output
from paribus.ir.parsed import Composite, ParsedModel

_FAR = 1e30
"""No margin is larger."""
_LARGEST = 1e300
"""For a score that has no bound. Sums of a few of these are still finite."""
_UNBOUNDED = "it is not known which way the model's last function turns with its raw scores"


@dataclass(frozen=True)
class Rising:
    """One of a link's `width` columns, as a function that never falls on all the real numbers.

    Two with the same `key` are the same function, so that two models' trees can cancel behind it.
    """

    key: bytes
    link: links.Monotone = field(compare=False)
    column: int = 0
    width: int = 1

    @classmethod
    def of(cls, link: links.Monotone, column: int = 0, width: int = 1) -> "Rising":
        settings = [getattr(link, each.name) for each in fields(link)]  # type: ignore[arg-type]
        return cls(fingerprint([type(link).__name__, *settings]), link, column, width)

    def __call__(self, x: Array, side: int = 0) -> Array:
        """With a `side` of 1 or -1, a value that the model's rounding decides is bounded from above
        or below."""
        raw = np.reshape(x, (-1, 1)).repeat(self.width, axis=1)
        with np.errstate(all="ignore"):
            return self.link.bound(raw, side)[:, self.column].reshape(np.shape(x))


def _positive_square(x: Array) -> Array:
    return np.square(np.maximum(x, 0))


def _minus_reciprocal(x: Array) -> Array:
    return np.asarray(-1 / np.maximum(x, 0))


def _positive(x: Array) -> Array:
    return np.maximum(x, 0)


def _known(function: links.Link) -> Rising:
    return Rising(function.__name__.encode(), links.NeverFalls(function))


SIGMOID, EXP, LOG, _LOGIT = map(_known, (special.expit, np.exp, np.log, special.logit))
POSITIVE, _SQUARE, _RECIPROCAL = map(_known, (_positive, _positive_square, _minus_reciprocal))
_ANY = Rising.of(links.Step(0.5, 0.5))
"""From a count, to 1 unless that is 0."""


@dataclass(frozen=True)
class Way:
    """Where each readout of `when` is 1 and not 0, a model's output is `value`."""

    when: tuple["Readout", ...]
    value: "Readout"


@dataclass(frozen=True, eq=False)
class Readout:
    """`constant + raw @ weights + sum(factor * rising(inner) for each of parts)`.

    `raw` is an `Additive`'s raw scores, with its base. Behind a gate, `cases` says the same again.
    """

    weights: Array
    constant: float = 0.0
    parts: tuple[tuple[float, Rising, "Readout"], ...] = ()
    cases: tuple[Way, ...] = ()

    def ways(self) -> list[Way]:
        """Exactly one of these holds for any input. A model without a gate has one."""
        return list(self.cases) or [Way((), self)]

    def __call__(self, raw: Array) -> Array:
        mapped = sum(factor * rising(inner(raw)) for factor, rising, inner in self.parts)
        return np.asarray(self.constant + raw @ self.weights + mapped)

    def __add__(self, other: "Readout") -> "Readout":
        sums = self.weights + other.weights, self.constant + other.constant
        return Readout(*sums, self.parts + other.parts)

    def __sub__(self, other: "Readout") -> "Readout":
        return self + other.times(-1.0)

    @property
    def is_constant(self) -> bool:
        return not self.parts and not self.weights.any()

    def times(self, factor: float, plus: float = 0.0) -> "Readout":
        parts = tuple((factor * own, rising, inner) for own, rising, inner in self.parts if factor)
        cases = tuple(Way(each.when, each.value.times(factor, plus)) for each in self.cases)
        return Readout(factor * self.weights, factor * self.constant + plus, parts, cases)

    def then(self, rising: Rising) -> "Readout":
        return Readout(0 * self.weights, 0.0, ((1.0, rising, self),))

    def single(self) -> "Margin | None":
        """The readout as a function that never falls of one mix, if it is that."""
        if not self.parts:
            return Margin(self.weights, lambda margin, side: margin + self.constant)
        factor, rising, inner = self.parts[0]
        sign = 1 if factor > 0 else -1
        if len(self.parts) > 1 or self.weights.any() or not (own := inner.single()):
            return None

        def function(margin: Array, side: int) -> Array:
            value = rising(own.function(sign * margin, sign * side), sign * side)
            return self.constant + factor * value

        return Margin(sign * own.weights, function)

    def range(self, mix: Callable[[Array], tuple[Array, Array]]) -> tuple[Array, Array]:
        """Its least and greatest value, from those of each mix of the raw columns."""
        low, high = mix(self.weights)
        for factor, rising, inner in self.parts:
            ends = inner.range(mix)
            mapped = [factor * rising(ends[0], -1), factor * rising(ends[1], 1)]
            low, high = low + mapped[factor < 0], high + mapped[factor > 0]
        return low + self.constant, high + self.constant


@dataclass(frozen=True)
class Margin:
    """An output is `function(raw @ weights, side)`, with a `side` as `Rising` takes it."""

    weights: Array
    function: Callable[[Array, int], Array]

    def least(self, level: float, side: int) -> float:
        """The least margin at which the output can (1) or must (-1) reach this level, exactly: the
        float below it falls short. It is infinite if all margins are alike in that."""
        low, high = np.array([-_FAR]), np.array([_FAR])
        reaches = partial(self._reaches, level, side)
        if reaches(None, low) == reaches(None, high):
            return -np.inf if reaches(None, low) else np.inf
        return float(Lattice().bisect(low, high, reaches)[0])

    def _reaches(self, level: float, side: int, _: object, margins: Array) -> Array:
        return np.asarray(self.function(margins, side) >= level)


def readout_of(model: Additive, output: Output) -> Readout:
    """For one class, or one column, of the output."""
    if output.column is None or output.lead:
        raise NotExactError("the output is a choice among several classes")
    columns = _LinkReader(model).columns(model.parsed, output.scale)
    if len(columns) == len(output.classes):
        return columns[output.column]
    if len(columns) != 1:
        raise RefutedError("the self-check failed: what was read has another number of outputs")
    if output.column == 1 or output.scale == "points":
        return columns[0]
    return columns[0].times(-1.0, total_of(output.scale))


def _mixed(columns: list[Readout], weights: Array) -> Readout:
    total = columns[0].times(0.0)
    for column, weight in zip(columns, weights.tolist(), strict=True):
        total += column.times(weight)
    return total


class _LinkReader:
    def __init__(self, model: Additive) -> None:
        self.model, self.members = model, iter(range(len(model.members)))

    def columns(self, parsed: ParsedModel, scale: str) -> list[Readout]:
        if isinstance(parsed.structure, Composite):
            members = parsed.structure.members
            raw = [column for each in members for column in self.columns(each.model, each.scale)]
        else:
            at, every = next(self.members), np.eye(len(self.model.base))
            raw = list(map(Readout, every[self.model.members[at] : self.model.members[at + 1]]))
        return self._linked(parsed.links[scale], raw)

    def _linked(self, link: links.Link, raw: list[Readout]) -> list[Readout]:
        match link:
            case links.Chained(first, second):
                return self._linked(second, self._linked(first, raw))
            case links.Weighted(weights, then):
                return self._linked(then, [_mixed(raw, each) for each in weights.T])
            case links.SideBySide(parts):
                return [each for columns, own in parts for each in self._linked(own, raw[columns])]
            case links.SelectedColumns(whole, places):
                columns = self._linked(whole, raw)
                return [columns[at] for at in np.arange(len(columns))[places]]
            case links.Straight(slope, intercept, divisor):
                lines = np.broadcast(range(len(raw)), slope / divisor, intercept / divisor)
                return [raw[at].times(float(a), float(b)) for at, a, b in lines]
            case links.ScaledSigmoid(factor, intercept):
                return [each.times(factor, intercept).then(SIGMOID) for each in raw]
            case links.SigmoidSum(weights, constant, again):
                terms = self._linked(links.sigmoid, raw)
                if again is not None:
                    terms = self._linked(
                        links.chained(links.Straight(*again), links.sigmoid), terms
                    )
                return [_mixed(terms, weights).times(1.0, constant)]
            case links.Widened(own, total):
                columns = self._linked(own, raw)
                return columns if len(columns) > 1 else [columns[0].times(-1.0, total), *columns]
            case links.Decision(score, columns):
                scores = self._linked(score, raw)
                return [self._decision(link, scores, at) for at in columns]
            case links.Gated(picks):
                holds, scores = raw[: link.conditions], raw[link.conditions :]
                width, zero = len(scores) // link.members, Readout(0 * raw[0].weights)
                return [
                    self._gated(
                        holds, [zero if e is None else scores[e * width + at] for e in picks]
                    )
                    for at in range(width)
                ]
            case links.PowerLink(exponent):
                return [self._power(each, exponent) for each in raw]
            case links.Monotone():
                return [each.then(Rising.of(link, at, len(raw))) for at, each in enumerate(raw)]
        return self._named(link, raw)

    def _named(self, link: links.Link, raw: list[Readout]) -> list[Readout]:
        match link:
            case links.identity:
                return raw
            case links.sigmoid:
                return [each.then(SIGMOID) for each in raw]
            case links.exp:
                return [each.then(EXP) for each in raw]
            case links.expm1:
                return [each.then(EXP).times(1.0, -1.0) for each in raw]
            case links.square:
                return list(map(self._square, raw))
            case links.softmax:
                return [_share(raw, at) for at in range(len(raw))]
            case links.log_softmax:
                return [_share(raw, at).then(LOG) for at in range(len(raw))]
            case links.log_odds:
                return [each - raw[0] for each in raw[1:]]
            case links.from_logits:
                return self._named(links.for_logits(len(raw)), raw)
            case links.from_probabilities:
                logs = [each.then(_LOGIT if len(raw) == 1 else LOG) for each in raw]
                return self._named(links.log_odds, logs) if len(raw) == 2 else logs
            case links.quotient:
                return list(map(self._quotient, raw[: len(raw) // 2], raw[len(raw) // 2 :]))
        raise NotExactError(_UNBOUNDED)

    def _decision(self, link: links.Decision, scores: list[Readout], at: int) -> Readout:
        own = scores[at]

        def reached(score: Readout, end: float) -> Readout:
            return score.then(Rising.of(link.step(end)))

        if link.within is None:
            fails = [reached(each - own, 0.0) for each in scores if each is not own]
        else:
            low, high = link.within
            ends = [(own.times(-1.0), -low), (own, high)]
            fails = [reached(score, end) for score, end in ends if np.isfinite(end)]
        zero = Readout(0 * own.weights)
        return self._gated(fails[:-1], [*[zero] * len(fails[:-1]), fails[-1].times(-1.0, 1.0)])

    def _gated(self, holds: list[Readout], values: list[Readout]) -> Readout:
        """The value at the place of the first condition that holds, or else the last one."""
        if not holds:
            return values[0]
        fails = [each.times(-1.0, 1.0) for each in holds]
        ways = [
            Way((*fails[:at], *holds[at : at + 1], *own.when), own.value)
            for at, value in enumerate(values)
            for own in value.ways()
        ]
        total = _mixed(list(map(self._where, ways)), np.ones(len(ways)))
        return replace(total, cases=tuple(ways))

    def _where(self, way: Way) -> Readout:
        """Its value where it holds, and else 0. A value is its positive part less its negative
        part, and either is switched off by taking more from it than it can ever reach."""
        if way.value.is_constant and not way.value.constant:
            return way.value
        count = len(way.when)
        fails = _mixed(list(way.when), -np.ones(count)).times(1.0, count).then(_ANY)
        total, (low, high) = Readout(0 * fails.weights), self._range(way.value)
        for sign, most in ((1.0, high), (-1.0, -low)):
            if not most <= 0:
                part = way.value.times(sign) - fails.times(float(np.fmin(most, _LARGEST)))
                total += part.then(POSITIVE).times(sign)
        return total

    def _square(self, score: Readout) -> Readout:
        """It rises with a positive score, and falls with a negative one."""
        low, high = self._range(score)
        rising, falling = score.then(_SQUARE), score.times(-1.0).then(_SQUARE)
        return rising if low >= 0 else falling if high <= 0 else rising + falling

    def _power(self, score: Readout, exponent: float) -> Readout:
        if not self._range(score)[0] > 0:
            raise NotExactError("the model takes a power of a raw score that may not be positive")
        return score.then(LOG).times(exponent).then(EXP)

    def _quotient(self, top: Readout, bottom: Readout) -> Readout:
        if bottom.is_constant and bottom.constant:
            return top.times(1 / bottom.constant)
        if top.is_constant and self._range(bottom)[0] > 0:
            return bottom.then(_RECIPROCAL).times(-top.constant)
        raise NotExactError(_UNBOUNDED)

    def _range(self, score: Readout) -> tuple[float, float]:
        """No input takes the score beyond these."""
        low, high = score.range(self._extremes)
        return float(low[0]), float(high[0])

    def _extremes(self, weights: Array) -> tuple[Array, Array]:
        leaves, base = self.model.leaves, self.model.base @ weights
        value = leaves.value @ weights
        ends = np.array([base, base])
        if len(value):
            ends += [pick.reduceat(value, leaves.trees[:-1]).sum() for pick in (np.fmin, np.fmax)]
        for term in self.model.terms:
            low, high = term.ends(weights)
            ends += [low.min(), high.max()]
        for fed in self.model.networks:
            if weights[fed.start : fed.start + fed.network.widths[-1]].any():
                ends += [-np.inf, np.inf]
        return ends[:1], ends[1:]


def _share(raw: list[Readout], at: int) -> Readout:
    """A column of the softmax is the sigmoid of minus the log of the rivals' summed odds."""
    rivals = [each - raw[at] for place, each in enumerate(raw) if place != at]
    if len(rivals) == 1:
        return rivals[0].times(-1.0).then(SIGMOID)
    odds = _mixed([each.then(EXP) for each in rivals], np.ones(len(rivals)))
    return odds.then(LOG).times(-1.0).then(SIGMOID)
