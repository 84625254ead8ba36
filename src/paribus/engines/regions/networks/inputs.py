"""From the places of a region to the inputs of networks, through variables that they are linear in.

An amount is one variable, counted from the middle of the rows. An input that follows it along a
curve is another. Levels, codes and missing values are flags, of which one is set in each place; so
are the values of a short list behind an embedding or an encoder.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array, starts_of
from paribus.engines.regions.members import FedNetwork, Term
from paribus.engines.regions.networks.circuit import Linear
from paribus.engines.regions.networks.spans import Geometry, Spans
from paribus.engines.regions.networks.units import Interval

_LISTED_VALUES = 64
"""Up to so many values each get a flag, where a model does not take them as amounts."""
_ENCODING_ROUNDINGS = 4
"""An amount is stored, centred, scaled and stored again."""
_MEASURING_ROUNDINGS = 4
"""The slope and the intercept of that are measured from rounded results."""
ENCODING_WORK = 4e6
"""To put a batch through the user's own transformers."""


@dataclass(frozen=True, eq=False)
class Curve:
    """The inputs of a network that follow one `place` along a curve, as the `variables`."""

    fed: FedNetwork
    term: Term
    place: int
    variables: slice

    def trend(self, runs: int) -> Array:
        """For each input, 1 if it never falls with the amount, -1 if it never rises, and else 0."""
        ends = np.stack([self.term.at_low[:runs], self.term.at_high[:runs]], axis=1)
        steps = np.diff(ends.reshape(2 * runs, -1), axis=0)
        return np.where((steps >= 0).all(axis=0), 1, -1 * (steps <= 0).all(axis=0))


class Variables:
    """Variable p is the amount of place p. The curves follow, and last each place's `flags`.

    Where a place has a single, its amount and its curves are 0. Its first flag stands for all its
    amounts, unless it `is_listed`.
    """

    def __init__(self, geometry: Geometry, networks: Sequence[FedNetwork]) -> None:
        self.geometry, region = geometry, geometry.region
        self.coordinates, count = region.coordinates, len(region.own)
        self.is_listed, is_used = np.zeros((2, count), bool)
        self.curves: list[Curve] = []
        for fed in networks:
            for term in fed.terms:
                own = self.coordinates[term.coordinate]
                is_used[places := np.flatnonzero(region.own == term.coordinate)] = True
                if term.is_straight or not own.runs:
                    continue
                if own.runs <= _LISTED_VALUES and (own.low == own.high)[: own.runs].all():
                    self.is_listed[places] = True
                    continue
                for place in places.tolist():
                    if self._curve(fed, place) is None:
                        variables = slice(count, count := count + len(term.weights))
                        self.curves.append(Curve(fed, term, place, variables))
        self._for_amounts = [
            own.runs if listed else min(own.runs, 1)
            for own, listed in zip(self.coordinates, self.is_listed, strict=True)
        ]
        sizes = np.array([len(own) - own.runs for own in self.coordinates], np.int64)
        sizes = np.where(is_used & (self.is_listed | (sizes > 0)), sizes + self._for_amounts, 0)
        starts = (count + starts_of(sizes)).tolist()
        self.flags = {at: slice(*starts[at : at + 2]) for at in np.flatnonzero(sizes).tolist()}
        self.starts, self.width = np.unique(starts), starts[-1]
        self.places = np.zeros((self.width, len(region.own)))
        """Which place each variable belongs to."""
        np.fill_diagonal(self.places, 1)
        for place, part in [*self.flags.items(), *((e.place, e.variables) for e in self.curves)]:
            self.places[part, place] = 1

    def _curve(self, fed: FedNetwork, place: int) -> Curve | None:
        """Networks behind equal transformers share one, so that it cancels between them."""
        own = (each for each in self.curves if each.place == place)
        return next((e for e in own if e.fed is fed or e.fed.encoding == fed.encoding), None)

    def inputs(self, fed: FedNetwork, side: Array, roundoff: float) -> Linear:
        """Those of a network, at one side of the region."""
        weights, bias = np.zeros((self.width, len(fed.origin))), fed.origin.copy()
        errors, bias_error = np.zeros(weights.shape), np.abs(bias)
        for term in fed.terms:
            place, level, size = side[term.coordinate], np.zeros(len(bias)), np.zeros(len(bias))
            own = self.coordinates[place]
            if own.runs and term.is_straight:
                weights[place], level, size = self._line(term, place)
            elif curve := self._curve(fed, place):
                weights[curve.variables] = term.weights
            if place not in self.flags:
                bias, bias_error = bias + level, bias_error + size
                continue
            values, first = term.at_low @ term.weights, self._for_amounts[place]
            is_own = self.is_listed[place] and not term.is_straight
            amounts = values[: own.runs] if is_own else np.tile(level, (first, 1))
            weights[self.flags[place]] = np.vstack([amounts, values[own.runs :]])
            errors[self.flags[place]][:first] = size
        share = (_ENCODING_ROUNDINGS + _MEASURING_ROUNDINGS) * roundoff
        errors = share * (errors + np.abs(weights))
        return Linear({0: weights.T.copy()}, bias, {0: errors.T.copy()}, share * bias_error)

    def _line(self, term: Term, place: int) -> tuple[Array, Array, Array]:
        """The slopes of the inputs, their values at the centre, and the sizes that are rounded."""
        own, centre = self.coordinates[place], self.geometry.centres[place]
        x = np.append(own.low[: own.runs], own.high[: own.runs])
        y = np.vstack([term.at_low[: own.runs], term.at_high[: own.runs]]) @ term.weights
        near = np.abs(x - centre).argmin()
        far = np.abs(x / 2 - x[near] / 2).argmax()
        slope = (y[far] - y[near]) / (x[far] - x[near] or 1)
        level = y[near] + slope * (centre - x[near])
        return slope, level, np.abs(level) + np.abs(slope) * (abs(centre) + abs(centre - x[near]))

    def ranges(self, spans: Spans) -> Interval:
        has_amounts, count = spans.has_amounts, spans.low.shape[1]
        low, high = np.zeros((2, len(spans.low), self.width))
        low[:, :count] = np.nan_to_num(spans.low - self.geometry.centres)
        high[:, :count] = np.nan_to_num(spans.high - self.geometry.centres)
        if self.curves:
            self._along_curves(spans, low, high)
        plain = self.places[: self.starts[0]].T
        lacking, mixed = ~has_amounts @ plain > 0, self.geometry.counts(spans) @ plain > 0
        for ends, extreme in ((low, np.minimum), (high, np.maximum)):
            own = ends[:, : self.starts[0]]
            own[:] = np.where(lacking, 0, np.where(mixed, extreme(own, 0), own))
        for place, flags in self.flags.items():
            own, amounts = self.coordinates[place], has_amounts[:, [place]]
            if self.is_listed[place]:
                values = own.low[: own.runs]
                amounts = (spans.low[:, [place]] <= values) & (values <= spans.high[:, [place]])
            singles = spans.held[:, self.geometry.singles[place]]
            high[:, flags] = held = np.hstack([amounts[:, : self._for_amounts[place]], singles])
            low[:, flags] = held & (held.sum(axis=1, keepdims=True) == 1)
        return Interval(low, high)

    def _along_curves(self, spans: Spans, low: Array, high: Array) -> None:
        """An input is monotone in each cell, so its extremes lie at an end of one or of the box."""
        count = len(low)
        ends = np.vstack([spans.low, spans.high])
        for curve, values in self._curves_at(ends, np.tile(spans.has_amounts, (2, 1))).items():
            own, (first, last) = self.coordinates[curve.place], np.split(values, 2)
            least, most = np.minimum(first, last), np.maximum(first, last)
            start, end = ends[:count, [curve.place]], ends[count:, [curve.place]]
            turning = np.flatnonzero(curve.trend(own.runs) == 0)
            for x, y in ((own.low, curve.term.at_low), (own.high, curve.term.at_high)):
                inside = (start <= x[: own.runs]) & (x[: own.runs] <= end)
                for at in turning:
                    passed = np.where(inside, y[: own.runs, at], first[:, [at]])
                    least[:, at] = np.minimum(least[:, at], passed.min(axis=1))
                    most[:, at] = np.maximum(most[:, at], passed.max(axis=1))
            low[:, curve.variables], high[:, curve.variables] = least, most

    def _curves_at(self, points: Array, are_amounts: Array) -> dict[Curve, Array]:
        """By the user's own transformers, with one call for each network."""
        found: dict[Curve, Array] = {}
        for fed in dict.fromkeys(each.fed for each in self.curves):
            curves: dict[int, list[Curve]] = {}
            for each in self.curves:
                if each.fed is fed:
                    curves.setdefault(each.term.coordinate, []).append(each)
            positions = {}
            for at, own in curves.items():
                places, coordinate = [each.place for each in own], self.coordinates[at]
                first, last = coordinate.low[0], coordinate.high[coordinate.runs - 1]
                x = np.where(are_amounts[:, places], points[:, places].clip(first, last), first)
                positions[at] = x.T.ravel()
            for at, values in fed.inputs(positions).items():
                found |= dict(zip(curves[at], np.split(values, len(curves[at])), strict=True))
        return found

    def at(self, points: Array) -> Array:
        region = self.geometry.region
        cells, runs = region.cells_of(points), region.space.runs[region.own]
        variables, are_amounts = np.zeros((len(points), self.width)), (cells < runs) & (cells >= 0)
        variables[:, : points.shape[1]] = (
            np.nan_to_num(points - self.geometry.centres) * are_amounts
        )
        for curve, values in self._curves_at(points, are_amounts).items():
            variables[:, curve.variables] = np.where(are_amounts[:, [curve.place]], values, 0)
        for place, flags in self.flags.items():
            option = np.maximum(cells[:, place] - runs[place] + self._for_amounts[place], 0)
            variables[np.arange(len(points)), flags.start + option] = 1
        return variables

    def corners(self, spans: Spans, slopes: Array) -> tuple[Array, Array]:
        """Where some planes are highest: the amounts, and the liking for each single."""
        leaning, liking = slopes[:, : spans.low.shape[1]].copy(), np.zeros(spans.held.shape)
        for curve in self.curves:
            trend = curve.trend(self.coordinates[curve.place].runs)
            leaning[:, curve.place] += slopes[:, curve.variables] @ trend
        amounts = np.where(leaning > 0, spans.high, spans.low)
        for place, flags in self.flags.items():
            own, singles = np.split(slopes[:, flags], [self._for_amounts[place]], axis=1)
            level = own.max(axis=1, keepdims=True) if own.size else 0
            liking[:, self.geometry.singles[place]] = singles - level
            if self.is_listed[place]:
                values = self.coordinates[place].low[: own.shape[1]]
                inside = (spans.low[:, [place]] <= values) & (values <= spans.high[:, [place]])
                amounts[:, place] = values[np.where(inside, own, -np.inf).argmax(axis=1)]
        return amounts, liking

    def clipped(self, spans: Spans, kept: Interval) -> Spans:
        """Without the amounts and singles that lie outside these ranges of the variables."""
        low, high = (each[:, : spans.low.shape[1]] + self.geometry.centres for each in kept)
        rounding = 4 * np.spacing(np.abs(self.geometry.centres) + Interval(low, high).size)
        held = spans.held.copy()
        for place, flags in self.flags.items():
            singles = kept.high[:, flags][:, self._for_amounts[place] :]
            held[:, self.geometry.singles[place]] &= singles > 0
        return Spans(np.fmax(spans.low, low - rounding), np.fmin(spans.high, high + rounding), held)
