"""From raw scores that are straight between knots, to the output after the link."""

import math

import numpy as np

from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.engines.kernel import inner_kernel, ix, kernel
from paribus.engines.lanes import sigmoids
from paribus.engines.lines.curves import side_means
from paribus.engines.lines.networks import any_link, sigmoid_sums
from paribus.engines.lines.networks.lines import Knots, crossings
from paribus.ir import links
from paribus.ir.output import Output

_IDENTITY, _SIGMOID, _EXP, _SOFTMAX, _LOG_SOFTMAX = range(5)
_KINDS: dict[links.Link, int] = {
    links.identity: _IDENTITY,
    links.log_odds: _IDENTITY,
    links.sigmoid: _SIGMOID,
    links.exp: _EXP,
    links.expm1: _EXP,
    links.softmax: _SOFTMAX,
    links.log_softmax: _LOG_SOFTMAX,
}
_STRIDE = 0.04
"""The most that a raw score moves in one step of the quadrature, for an error near 1e-10."""


class OutputHead:
    """A link and an output together: raw scores in, the number under study out."""

    def __init__(self, link: links.Link, output: Output) -> None:
        self.whole_link, self.output = link, output
        self.link = link.link if isinstance(link, links.SelectedColumns) else link
        self.picked: Array | None = (
            link.columns if isinstance(link, links.SelectedColumns) else None
        )
        self.sum = link if isinstance(link, links.SigmoidSum) else None
        self.is_other = isinstance(link, links.NeverFalls | links.PowerLink)
        if self.link not in _KINDS and self.sum is None and not self.is_other:
            raise NotExactError("the network's last function is not one whose extremes are known")
        self.kind = _KINDS.get(self.link, _SIGMOID)

    def __call__(self, raw: Array, columns: Array) -> Array:
        return self.output.pick(self.whole_link(raw), columns)

    def reduced(self, raw: Array, columns: Array) -> tuple[Array, Array, float]:
        """Raw scores, the column of the link to follow, and -1 if the output is its mirror."""
        raw = links.log_odds(raw) if self.link is links.log_odds else raw
        width = raw.shape[1] if self.picked is None else len(self.picked)
        width = 1 if self.sum else width
        mirrored = width < len(self.output.classes) and self.output.column == 0
        columns = np.minimum(columns, width - 1)
        return (
            raw,
            columns if self.picked is None else self.picked[columns],
            -1.0 if mirrored else 1.0,
        )

    def with_turns(self, knots: Knots, columns: Array) -> Knots:
        """Add the knots at which the output turns inside a piece. `columns` is by line."""
        if self.sum:
            return sigmoid_sums.with_turns(self.sum, knots)
        if self.is_other:
            return any_link.followed(self.link, knots)
        width = knots.raw.shape[1]
        if self.output.lead and width > 2:
            # The lead's sign follows the margin over the best rival, so split where that changes.
            for rival in range(width - 1):
                gaps = knots.raw[:, rival + 1 :] - knots.raw[:, [rival]]
                knots = knots.split(*crossings(knots.line, gaps))
        if self.kind < _SOFTMAX or width < 3:
            return knots
        _, followed, _ = self.reduced(knots.raw, columns)
        pieces = knots.pieces
        shares = _peaks(knots.raw, pieces, followed[knots.line[pieces]])
        return knots.split(pieces[shares > 0], shares[shares > 0])

    def outputs(
        self, knots: Knots, starts: Array, columns: Array, value: Array, whole: Array
    ) -> tuple[Array, Array]:
        """The output at each knot, and the trend of each line. `knots.t` holds feature values."""
        raw, followed, sign = self.reduced(knots.raw, columns)
        if self.sum:
            trend = sigmoid_sums.trends(self.sum, knots, starts, value, whole)
        elif self.is_other:
            y = self.link(raw)[:, 0]
            trend = any_link.trends(self.link, knots, starts, value, whole)
        elif self.kind <= _SIGMOID and raw.shape[1] == 1 and not whole.any() and raw.min() > -200:
            z, is_sigmoid = raw.ravel(), self.kind == _SIGMOID
            y = sigmoids(z) if is_sigmoid else z
            trend = _trends(starts, knots.t, z, y, np.log(y) if is_sigmoid else y[:0], value)
        else:
            y, trend = _outputs(
                starts, knots.t, np.ascontiguousarray(raw), self.kind, followed, value, whole
            )
        if self.output.lead or sign < 0 or self.sum or self.link is links.expm1:
            y = np.ascontiguousarray(self(knots.raw, np.repeat(columns, np.diff(starts))))
        return y, sign * trend

    def mean_gradients(self, knots: Knots, columns: Array) -> Array:
        """For each piece, the mean over it of the output's gradient in the raw scores."""
        raw, followed, sign = self.reduced(knots.raw, columns)
        pieces = knots.pieces
        if self.sum:
            return sign * sigmoid_sums.mean_slopes(self.sum, raw[pieces], raw[pieces + 1])
        if self.is_other:
            return sign * any_link.mean_slopes(self.link, raw[pieces], raw[pieces + 1])
        means = sign * _mean_gradients(
            np.ascontiguousarray(raw), pieces, followed[knots.line[pieces]], self.kind, *_GAUSS
        )
        return np.hstack([-means, means]) if self.link is links.log_odds else means


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_GAUSS = (_NODES + 1) / 2, _WEIGHTS / 2


@inner_kernel
def _softmax_at(raw: Array, a: int, b: int, share: float, p: Array) -> float:
    """Fill `p` with the softmax at a share of the way from knot a to b. Returns the log-sum-exp."""
    top, total = -np.inf, 0.0
    for k in range(len(p)):
        p[k] = raw[a, k] + share * (raw[b, k] - raw[a, k])
        top = max(top, p[k])
    for k in range(len(p)):
        p[k] = math.exp(p[k] - top)
        total += p[k]
    for k in range(len(p)):
        p[k] /= total
    return float(top + math.log(total))


@inner_kernel
def _log_softmax_at(
    raw: Array, a: int, b: int, share: float, column: int, p: Array
) -> tuple[float, float]:
    """A class's log-probability, and its rate of change over the piece."""
    rate = raw[b, column] - raw[a, column]
    value = raw[a, column] + share * rate - _softmax_at(raw, a, b, share, p)
    for k in range(len(p)):
        rate -= p[k] * (raw[b, k] - raw[a, k])
    return value, rate


@kernel
def _peaks(raw: Array, pieces: Array, columns: Array) -> Array:
    """A log-probability is concave on a piece, so it peaks inside if it starts up and ends down."""
    shares, p = np.zeros(len(pieces)), np.empty(raw.shape[1])
    for at in range(len(pieces)):
        a, column = pieces[at], columns[at]
        if _log_softmax_at(raw, a, a + 1, 0.0, column, p)[1] <= 0:
            continue
        if _log_softmax_at(raw, a, a + 1, 1.0, column, p)[1] >= 0:
            continue
        low, high = 0.0, 1.0
        for _ in range(52):
            middle = (low + high) / 2
            if _log_softmax_at(raw, a, a + 1, middle, column, p)[1] > 0:
                low = middle
            else:
                high = middle
        shares[at] = low
    return shares


@inner_kernel
def _linked(z: float, kind: int) -> float:
    return z if kind == _IDENTITY else 1 / (1 + math.exp(-z)) if kind == _SIGMOID else math.exp(z)


@inner_kernel
def _steepness(y: float, kind: int) -> float:
    return 1.0 if kind == _IDENTITY else y * (1 - y) if kind == _SIGMOID else y


@inner_kernel
def _softmax_output(
    raw: Array, a: int, b: int, share: float, column: int, kind: int, p: Array
) -> tuple[float, float]:
    value, rate = _log_softmax_at(raw, a, b, share, column, p)
    return (p[column], p[column] * rate) if kind == _SOFTMAX else (value, rate)


@inner_kernel
def _travel(raw: Array, a: int, column: int, kind: int) -> float:
    """How far the raw scores that matter move over the piece after knot `a`."""
    if kind < _SOFTMAX:
        return 0.0 if kind == _IDENTITY else float(abs(raw[a + 1, column] - raw[a, column]))
    least, most = np.inf, -np.inf
    for k in range(raw.shape[1]):
        least, most = min(least, raw[a + 1, k] - raw[a, k]), max(most, raw[a + 1, k] - raw[a, k])
    return most - least


@kernel
def _outputs(
    starts: Array, x: Array, raw: Array, kind: int, columns: Array, value: Array, whole: Array
) -> tuple[Array, Array]:
    """Areas come from the trapezoid rule with the Euler-Maclaurin correction. With the step of the
    integers put in for 0, the same correction turns the area into the sum over the integers."""
    y, trend, p = np.empty(len(x)), np.empty(len(value)), np.empty(raw.shape[1])
    for curve in range(len(value)):
        first, last, column = starts[curve], starts[curve + 1] - 1, columns[curve]
        unit, centre = 1.0 if whole[curve] else 0.0, 0.0
        for a in range(first, last + 1):
            if kind < _SOFTMAX:
                y[a] = _linked(raw[a, column], kind)
            else:
                y[a] = _softmax_output(raw, a, a, 0.0, column, kind, p)[0]
            centre = y[a] if x[a] <= value[curve] else centre
        above = below = 0.0
        for a in range(first, last):
            length = x[a + 1] - x[a]
            steps = 1.0 + np.floor(_travel(raw, a, column, kind) / _STRIDE)
            steps = min(steps, length if unit else 1e5, 1e5)
            total = (y[a] + y[a + 1]) / 2 - centre
            gap = raw[a + 1, column] - raw[a, column]
            if kind == _SIGMOID and steps > 1 and not unit and min(y[a], y[a + 1]) > 1e-100:
                # The sigmoid's integral is z - log(sigmoid(z)).
                total, turn, steps = 1 + math.log(y[a] / y[a + 1]) / gap - centre, 0.0, 1.0
            elif kind < _SOFTMAX:
                turn = (_steepness(y[a + 1], kind) - _steepness(y[a], kind)) * gap
                for step in range(1, int(steps)):
                    total += _linked(raw[a, column] + gap * step / steps, kind) - centre
            else:
                turn = _softmax_output(raw, a, a + 1, 1.0, column, kind, p)[1]
                turn -= _softmax_output(raw, a, a + 1, 0.0, column, kind, p)[1]
                for step in range(1, int(steps)):
                    total += (
                        _softmax_output(raw, a, a + 1, step / steps, column, kind, p)[0] - centre
                    )
            area = length / steps * (total - turn / steps / 12)
            area += turn / length / 12 if unit else 0.0
            if x[a] >= value[curve]:
                above += area + (y[a + 1] - y[a]) * unit / 2
            else:
                below += area - (y[a + 1] - y[a]) * unit / 2
        trend[curve] = side_means(above, below, value[curve], x[first], x[last])
    return y, trend


@kernel
def _trends(starts: Array, x: Array, z: Array, y: Array, logs: Array, value: Array) -> Array:
    """As `_outputs` finds them, for the usual case: one raw score z of continuous features, and y
    either z itself or, if its `logs` are given, its sigmoid. No step has a branch."""
    means, trend = np.empty(len(x)), np.empty(len(value))
    for a in range(len(x) - 1):
        means[a] = (y[a] + y[a + 1]) / 2
    for a in range(len(logs) - 1):
        gap, turn = z[a + 1] - z[a], y[a + 1] * (1 - y[a + 1]) - y[a] * (1 - y[a])
        short, long = means[a] - turn * gap * (1 / 12), 1 + (logs[a] - logs[a + 1]) / gap
        means[a] = long if abs(gap) >= _STRIDE else short
    for curve in range(len(value)):
        first, last = ix(starts[curve]), ix(starts[curve + 1] - 1)
        before, above, below = 0, 0.0, 0.0
        for a in range(first, last + ix(1)):
            before += x[a] <= value[curve]
        centre = y[starts[curve] + max(before - 1, 0)]
        for a in range(first, last):
            area = (x[a + ix(1)] - x[a]) * (means[a] - centre)
            lower = area * (x[a] < value[curve])
            below, above = below + lower, above + (area - lower)
        trend[curve] = side_means(above, below, value[curve], x[first], x[last])
    return trend


@kernel
def _mean_gradients(
    raw: Array, pieces: Array, columns: Array, kind: int, nodes: Array, weights: Array
) -> Array:
    """Gauss-Legendre quadrature, on parts of each piece in which no raw score moves by over 1."""
    means, p = np.zeros((len(pieces), raw.shape[1])), np.empty(raw.shape[1])
    for at in range(len(pieces)):
        a, column = pieces[at], columns[at]
        parts = int(min(1 + _travel(raw, a, column, kind), 1e5))
        for step in range(parts * len(nodes)):
            share = (step // len(nodes) + nodes[step % len(nodes)]) / parts
            weight = weights[step % len(nodes)] / parts
            if kind < _SOFTMAX:
                z = raw[a, column] + share * (raw[a + 1, column] - raw[a, column])
                means[at, column] += weight * _steepness(_linked(z, kind), kind)
                continue
            _softmax_at(raw, a, a + 1, share, p)
            weight *= p[column] if kind == _SOFTMAX else 1.0
            for k in range(len(p)):
                means[at, k] += weight * ((k == column) - p[k])
    return means
