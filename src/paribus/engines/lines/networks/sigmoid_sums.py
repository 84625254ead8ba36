"""A weighted sum of sigmoids of raw scores that are straight between knots: its turns and trend."""

import math

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import kernel
from paribus.engines.lines.curves import side_means
from paribus.engines.lines.networks.lines import Knots
from paribus.ir import links

_NEGLIGIBLE = 1e-14
"""The most that the sum may swing unseen between two knots."""
_STRIDE = 0.04
"""The most that a raw score moves in one step of the quadrature, as in `head`."""
_FLAT = 40.0
"""Beyond it, a sigmoid is at its limit in float64."""


def slopes(link: links.SigmoidSum, raw: Array) -> Array:
    """The derivative of the sum in each raw score."""
    own = links.sigmoid(raw) * links.sigmoid(-raw)
    if link.again is not None:
        outer = link.terms(raw)
        own *= link.again[0] * outer * (1 - outer)
    return np.asarray(own * link.weights)


def mean_slopes(link: links.SigmoidSum, start: Array, end: Array) -> Array:
    short = np.abs(end - start) < 1e-5
    rise = (link.terms(end) - link.terms(start)) * link.weights
    return np.where(short, slopes(link, (start + end) / 2), rise / np.where(short, 1, end - start))


def _third_derivative(link: links.SigmoidSum, start: Array, end: Array) -> Array:
    """A bound on it from `start` to `end`, as one unit. No derivative of the sigmoid up to the
    third is larger than the first."""
    nearest = np.clip(0, np.minimum(start, end), np.maximum(start, end))
    bound = links.sigmoid(nearest) * links.sigmoid(-nearest)
    if link.again is not None:
        inner = np.abs(link.again[0]) * bound
        bound = (inner**3 + 3 * inner**2 + inner) / 4
    return np.asarray((bound * np.abs(end - start) ** 3) @ np.abs(link.weights))


def with_turns(link: links.SigmoidSum, knots: Knots) -> Knots:
    """Halve each piece on which the terms pull both ways, until the sum's slope keeps its sign on
    a part, or the part is too short to matter. A knot goes where the sign changes."""
    piece = knots.pieces
    pulls = (knots.raw[piece + 1] - knots.raw[piece]) * link.weights
    pulls *= 1.0 if link.again is None else link.again[0]
    piece = piece[(pulls > 0).any(axis=1) & (pulls < 0).any(axis=1)]
    low, length = np.zeros(len(piece)), 1.0
    found = [(piece[:0], low[:0])]
    while len(piece):
        step = knots.raw[piece + 1] - knots.raw[piece]
        start, end = (knots.raw[piece] + at[:, None] * step for at in (low, low + length))
        a, b = ((slopes(link, raw) * step).sum(axis=1) * length for raw in (start, end))
        bend = _third_derivative(link, start, end) / 8
        steady = ((a > 0) == (b > 0)) & (np.minimum(np.abs(a), np.abs(b)) > bend)
        short = (bend < _NEGLIGIBLE) | (length < 2.0**-48)
        turns = short & ((a > 0) != (b > 0))
        found.append((piece[turns], low[turns] + length * a[turns] / (a - b)[turns]))
        length, unsettled = length / 2, ~(steady | short)
        piece, low = np.tile(piece[unsettled], 2), low[unsettled]
        low = np.append(low, low + length)
    piece, share = (np.concatenate(each) for each in zip(*found, strict=True))
    inside = (share > 0) & (share < 1)
    return knots.split(piece[inside], share[inside])


def trends(
    link: links.SigmoidSum, knots: Knots, starts: Array, value: Array, whole: Array
) -> Array:
    again = np.empty((2, 0)) if link.again is None else np.ascontiguousarray(link.again)
    raw, y = np.ascontiguousarray(knots.raw), np.ascontiguousarray(link(knots.raw)[:, 0])
    return _trends(starts, knots.t, raw, y, link.weights, again, value, whole)


@kernel
def _term(z: float, again: Array, column: int) -> tuple[float, float]:
    """One sigmoid, and its derivative."""
    p = 1 / (1 + math.exp(min(-z, 700.0)))
    if not again.shape[1]:
        return p, p * (1 - p)
    q = 1 / (1 + math.exp(min(-again[0, column] * p - again[1, column], 700.0)))
    return q, q * (1 - q) * again[0, column] * p * (1 - p)


@kernel
def _bulge(z: float, gap: float, count: float, again: Array, column: int) -> float:
    """How far a term's mean over a piece exceeds the mean of its ends: by the trapezoid rule with
    the Euler-Maclaurin correction, over `count` steps between integers if that is not 0."""
    sharpness = 1 + abs(again[0, column]) / 4 if again.shape[1] else 1.0
    steps = min(1 + np.floor(abs(gap) * sharpness / _STRIDE), count if count else 1e6, 1e6)
    (first, leaving), (last, arriving) = _term(z, again, column), _term(z + gap, again, column)
    lowest, highest = _term(-_FLAT, again, column)[0], _term(_FLAT, again, column)[0]
    total, turn = (first + last) / 2, (arriving - leaving) * gap
    for step in range(1, int(steps)):
        at = z + gap * step / steps
        total += lowest if at < -_FLAT else highest if at > _FLAT else _term(at, again, column)[0]
    mean = (total - turn / steps / 12) / steps + (turn / count**2 / 12 if count else 0.0)
    return float(mean - (first + last) / 2)


@kernel
def _trends(
    starts: Array,
    x: Array,
    raw: Array,
    y: Array,
    weights: Array,
    again: Array,
    value: Array,
    whole: Array,
) -> Array:
    trend = np.empty(len(value))
    for curve in range(len(value)):
        first, last, unit = starts[curve], starts[curve + 1] - 1, 1.0 if whole[curve] else 0.0
        centre = y[first + max(0, np.searchsorted(x[first : last + 1], value[curve], "right") - 1)]
        above = below = 0.0
        for a in range(first, last):
            length, mean = x[a + 1] - x[a], (y[a] + y[a + 1]) / 2 - centre
            for k in range(len(weights)):
                gap = raw[a + 1, k] - raw[a, k]
                if gap != 0:
                    mean += weights[k] * _bulge(raw[a, k], gap, length * unit, again, k)
            if x[a] >= value[curve]:
                above += mean * length + (y[a + 1] - y[a]) * unit / 2
            else:
                below += mean * length - (y[a + 1] - y[a]) * unit / 2
        trend[curve] = side_means(above, below, value[curve], x[first], x[last])
    return trend
