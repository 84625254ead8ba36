"""A bound on an output, or on its change between two inputs or two models, over a box.

It is a function of the bounds on a few sums of trees. For a change in probability those are the
change in the margin, the lowest that the margin starts from, and the highest that it ends at.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions import sums
from paribus.engines.regions.leaves import Leaves
from paribus.engines.regions.objectives import Objective
from paribus.engines.regions.points import raw_at
from paribus.engines.regions.readout import EXP, LOG, SIGMOID, Readout, Rising
from paribus.engines.regions.region import Pairs, Region
from paribus.engines.regions.space import Additive
from paribus.engines.regions.sums import Mix

Bound = Callable[[Array], Array]
"""From the bounds on the sums, one line for each box, to a bound on something else."""
_LEVEL_WEIGHT = 0.05
"""In choosing a split, where a margin lies counts so much beside how far it changes."""
_STEPS = np.linspace(0, 1, 17)[:, None]
"""Where a function's steepest part is not known, its gain is bounded in these parts of a range."""


@dataclass(frozen=True)
class Score:
    """A model's output, or any other readout of it, at one of a region's sides."""

    model: Additive
    readout: Readout
    side: int = 0

    @property
    def mix(self) -> Mix:
        return Mix(self.model, self.side, self.readout.weights)

    def of(self, readout: Readout) -> "Score":
        return replace(self, readout=readout)

    def negated(self) -> "Score":
        return self.of(self.readout.times(-1.0))

    def at(self, region: Region, points: Array) -> Array:
        return self.readout(raw_at(region.space, self.model, points[:, region.sides[self.side]]))


class _Sum(NamedTuple):
    place: int
    weight: float
    mixes: tuple[Mix, ...]


class Relaxation:
    """`bound` bounds `new`, or `new - old`. Over `Pairs`, the two are one readout at two sides."""

    def __init__(self, region: Region, new: Score, old: Score | None = None) -> None:
        self.region, self.new, self.old = region, new, old
        self.models = [each.model for each in (new, old) if each]
        self._sums: dict[Hashable, _Sum] = {}
        self.bound = self._most(new, 1.0) if old is None else self._rise(old, new)

    def __call__(self, points: Array) -> Array:
        new = self.new.at(self.region, points)
        return new if self.old is None else new - self.old.at(self.region, points)

    @property
    def is_tight(self) -> bool:
        """Whether splitting can bring the bound all the way down to a real value."""
        return not self.region.space.derived and not any(each.terms for each in self.models)

    def values(self, points: Array) -> Array:
        """With -inf outside the region."""
        values, inside = np.full(len(points), -np.inf), self.region.holds(points)
        if inside.any():
            with np.errstate(all="ignore"):
                values[inside] = np.nan_to_num(self(points[inside]), nan=-np.inf)
        return values

    def bounds(self, sums: Array) -> Array:
        """As `bound`. A tree without a leaf in a box shows that the box holds no input."""
        is_empty = (sums == -np.inf).any(axis=1)
        with np.errstate(all="ignore"):
            bounds = self.bound(np.where(is_empty[:, None], 0, sums))
        return np.where(is_empty, -np.inf, np.where(np.isnan(bounds), np.inf, bounds))

    def sums(self, part: Callable[[Mix], Mix] = lambda mix: mix) -> tuple[list[Leaves], Array]:
        """The sums, and how much each counts in choosing a split. The last holds the fences.

        Of each mix, only a `part` may be wanted.
        """
        fences = Leaves.joined([Leaves.none(self.region.space.words), *self.region.fences])
        own = [
            (sums.change if mixes[1:] else sums.level)(self.region, *map(part, mixes))
            for mixes in self.mixes()
        ]
        return [*own, fences], np.append(self.weights(), 1.0)

    def mixes(self) -> list[tuple[Mix, ...]]:
        """For each sum but the last: one mix, or the two that it is the change between."""
        return [each.mixes for each in self._sums.values()]

    def weights(self) -> Array:
        return np.array([each.weight for each in self._sums.values()])

    def lean(self) -> Array:
        """For each place, 1 if the linear parts favour the high end of a cell, and else 0."""
        slopes = np.zeros(len(self.region.own))
        for score in [self.new, self.old.negated()] if self.old else [self.new]:
            weights = _gradient(score.readout)
            for term in score.model.terms:
                rise = (term.at_high - term.at_low).sum(axis=0) @ term.weights @ weights
                slopes[self.region.sides[score.side][term.coordinate]] += rise
        return 1.0 * (slopes > 0)

    def _sum(self, mixes: tuple[Mix, ...], constant: float, weight: float) -> Bound:
        """Of one mix, or of the change from one to another. A policy has the same many times."""
        key = tuple((id(each.model), each.side, (each.weights + 0.0).tobytes()) for each in mixes)
        own = self._sums.setdefault(key, _Sum(len(self._sums), weight, mixes))
        self._sums[key] = own._replace(weight=max(own.weight, weight))
        return lambda bounds: bounds[:, own.place] + constant

    def _most(self, score: Score, weight: float) -> Bound:
        mix, constant = score.mix, score.mix.base + score.readout.constant
        bounds = [_constant(constant)]
        if mix.weights.any():
            bounds = [self._sum((mix,), constant, weight)]
        for factor, rising, inner in score.readout.parts:
            sign = 1 if factor > 0 else -1
            own = self._most(score.of(inner.times(sign)), weight)
            bounds.append(partial(_mapped, factor, rising, sign, own))
        return _total(bounds)

    def _rise(self, old: Score, new: Score) -> Bound:
        old, new = (each.of(_upright(each.readout)) for each in (old, new))
        before, after = old.readout, new.readout
        if _shape(before) != _shape(after):
            return _total([self._most(new, 1.0), self._most(old.negated(), 1.0)])
        constant = (new.mix.base - old.mix.base) + (after.constant - before.constant)
        bounds = [_constant(constant)]
        if before.weights.any() or after.weights.any():
            bounds = [self._sum((old.mix, new.mix), constant, 1.0)]
        for (factor, rising, inner), part in zip(before.parts, after.parts, strict=True):
            other_factor, _, other = part
            if other_factor != factor:  # As where an export has rounded a weight.
                rest = other.then(rising).times(other_factor - factor)
                bounds.append(self._most(new.of(rest), _LEVEL_WEIGHT))
            start, end = old.of(inner), new.of(other)
            if factor < 0:
                start, end = end, start
            step = self._log_rise(start, end) if rising is LOG else None
            levels = self._most(start.negated(), _LEVEL_WEIGHT), self._most(end, _LEVEL_WEIGHT)
            own = step or self._rise(start, end)
            bounds.append(partial(_mapped_rise, abs(factor), rising, own, *levels, bool(step)))
        return _total(bounds)

    def _log_rise(self, old: Score, new: Score) -> Bound | None:
        """The log of a sum of exponentials rises by no more than the exponent that rises most."""
        for own in (old.readout, new.readout):
            others = any(part[:2] != (1.0, EXP) for part in own.parts)
            if others or own.constant or own.weights.any():
                return None
        if len(old.readout.parts) != len(new.readout.parts):
            return None
        pairs = zip(old.readout.parts, new.readout.parts, strict=True)
        rises = [self._rise(old.of(a[2]), new.of(b[2])) for a, b in pairs]
        return lambda bounds: np.max([each(bounds) for each in rises], axis=0)


class ShareRelaxation(Relaxation):
    """For a change in the direction `sign`, as a share of the first output's size."""

    def __init__(self, region: Region, first: Score, second: Score, sign: int) -> None:
        super().__init__(region, *(second, first)[::sign])
        self.first, own = first, first.readout
        if _shape(own) == [(True, EXP)] and not own.constant and not own.weights.any():
            self._sums.clear()  # A ratio of exponentials is the same wherever they start.
            rise = self._rise(*(each.of(own.parts[0][2]) for each in (first, second)[::sign]))
            self.bound = lambda bounds: sign * np.expm1(sign * rise(bounds))
        else:
            ends = self._most(first.negated(), _LEVEL_WEIGHT), self._most(first, _LEVEL_WEIGHT)
            self.bound = partial(_share, self.bound, *ends)

    def __call__(self, points: Array) -> Array:
        change = super().__call__(points)
        return np.where(change == 0, 0.0, change / np.abs(self.first.at(self.region, points)))


def relaxations(scores: Sequence[Score], objective: Objective, region: Region) -> list[Relaxation]:
    """One for each of the objective's signs, or for the first where that says all."""
    sides, signs = range(len(region.sides)), objective.signs
    outputs = [replace(each, side=side) for each in scores for side in sides]
    if objective.is_share:
        first, second = outputs
        return [ShareRelaxation(region, first, second, sign) for sign in signs]
    if isinstance(region, Pairs) and not any(each.in_order for each in region.moves.values()):
        signs = signs[:1]  # Each pair also comes the other way round.
    if len(outputs) == 1:
        (score,) = outputs
        beyond = (score.readout.times(sign, -sign * objective.limit) for sign in signs)
        return [Relaxation(region, score.of(each)) for each in beyond]
    return [Relaxation(region, *outputs[::-sign]) for sign in signs]


def _share(change: Bound, fall: Bound, top: Bound, bounds: Array) -> Array:
    rise, least = change(bounds), np.maximum(-np.minimum(fall(bounds), top(bounds)), 0)
    return np.where(rise <= 0, 0.0, rise / np.abs(least))


def _shape(readout: Readout) -> list[tuple[bool, Rising]]:
    return [(factor > 0, rising) for factor, rising, _ in readout.parts]


def _constant(value: float) -> Bound:
    return lambda bounds: np.full(len(bounds), value)


def _total(parts: list[Bound]) -> Bound:
    return lambda bounds: np.asarray(sum(each(bounds) for each in parts))


def _mapped(factor: float, rising: Rising, sign: int, inner: Bound, bounds: Array) -> Array:
    return factor * rising(sign * inner(bounds), sign)


def _mapped_rise(
    factor: float, rising: Rising, step: Bound, fall: Bound, top: Bound, mapped: bool, bounds: Array
) -> Array:
    """The most that `rising` gains from a value of at least `low` to one of at most `high`, which
    is at most `rise` greater. If `mapped`, `rise` bounds that gain itself."""
    rise, low, high = step(bounds), -fall(bounds), top(bounds)
    whole, last = rising(high, 1) - rising(low, -1), np.maximum(low, high - rise)
    if mapped:
        return np.asarray(factor * np.fmin(whole, rise))
    if rising in (SIGMOID, EXP, LOG):
        steepest = -rise / 2 if rising == SIGMOID else np.inf if rising == EXP else -np.inf
        start = np.clip(steepest, low, last)
        gain = rising(np.minimum(start + rise, high)) - rising(start)
    else:
        starts = low * (1 - _STEPS) + last * _STEPS
        ends = np.minimum(starts[1:] + rise, high)
        gain = (rising(ends, 1) - rising(starts[:-1], -1)).max(axis=0)
    return np.asarray(factor * np.fmin(whole, np.where(rise <= 0, 0, gain)))


def _upright(readout: Readout) -> Readout:
    """With `1 - sigmoid(x)` written as `sigmoid(-x)`, so that equal outputs look alike."""
    total = replace(readout, parts=())
    for factor, rising, inner in readout.parts:
        if rising is SIGMOID and factor < 0:
            total += inner.times(-1.0).then(SIGMOID).times(-factor, factor)
        else:
            total += inner.then(rising).times(factor)
    return total


def _gradient(readout: Readout) -> Array:
    """As if every rising function were the identity."""
    inner = sum(factor * _gradient(each) for factor, _, each in readout.parts)
    return np.asarray(readout.weights + inner)
