"""A link of one raw score that never turns, such as the probit's, of which no more is known."""

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.engines.lines.networks.lines import Knots
from paribus.ir import links

_STRIDE = 0.02
"""The most that the raw score moves in one step of the quadrature, for an error near 1e-9."""
_MOST_STEPS = 512
_NUDGE = 1e-5
"""For a slope by central differences, whose error is then near 1e-10."""


def followed(link: links.Link, knots: Knots) -> Knots:
    """Without the lines on which a power's raw score is not positive, which are left to queries."""
    if knots.raw.shape[1] > 1:
        raise NotExactError("the network's last function is not one whose extremes are known")
    if not isinstance(link, links.PowerLink):
        return knots
    return knots.where(~np.isin(knots.line, knots.line[~(knots.raw[:, 0] > 0)]))


def _unit(link: links.Link, raw: Array) -> Array:
    """The distance over which the link bends. A power has no scale but the score's own."""
    return raw if isinstance(link, links.PowerLink) else np.ones_like(raw)


def _slopes(link: links.Link, raw: Array) -> Array:
    nudge = _NUDGE * _unit(link, raw)
    return np.asarray((link(raw + nudge) - link(raw - nudge)) / (2 * nudge))


def mean_slopes(link: links.Link, first: Array, last: Array) -> Array:
    is_short = np.abs(last - first) < _NUDGE * _unit(link, first)
    secants = (link(last) - link(first)) / np.where(is_short, 1.0, last - first)
    return np.where(is_short, _slopes(link, (first + last) / 2), secants)


def trends(link: links.Link, knots: Knots, starts: Array, value: Array, whole: Array) -> Array:
    """By the trapezoid rule with the Euler-Maclaurin correction, as the kernels of `head` do."""
    x, raw, pieces = knots.t, knots.raw[:, 0], knots.pieces
    y, curve = link(raw), np.repeat(np.arange(len(value)), np.diff(starts))
    reached = np.bincount(curve, x <= value[curve], len(value)).astype(np.int64)
    centre, own = y[starts[:-1] + np.maximum(reached - 1, 0)], curve[pieces]
    first, last, length = raw[pieces], raw[pieces + 1], x[pieces + 1] - x[pieces]
    gap, unit = last - first, whole[own].astype(np.float64)
    steps = 1 + np.floor(np.abs(gap) / _unit(link, np.minimum(first, last)) / _STRIDE)
    steps = np.maximum(np.minimum(steps, np.where(unit, length, np.inf)), 1).clip(max=_MOST_STEPS)
    total = (y[pieces] + y[pieces + 1]) / 2
    for step in range(1, int(steps.max(initial=0))):
        long = steps > step
        total[long] += link(first[long] + gap[long] * step / steps[long])
    turn = (_slopes(link, last) - _slopes(link, first)) * gap
    area = length * ((total - turn / steps / 12) / steps - centre[own])
    area += unit * turn / np.maximum(length, 1) / 12
    is_above, half = x[pieces] >= value[own], (y[pieces + 1] - y[pieces]) * unit / 2
    above = np.bincount(own, (area + half) * is_above, len(value))
    below = np.bincount(own, (area - half) * ~is_above, len(value))
    right, left = x[starts[1:] - 1] - value, value - x[starts[:-1]]
    return np.asarray(above / np.where(right, right, 1) - below / np.where(left, left, 1))
