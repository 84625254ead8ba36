"""Restricting a piecewise-linear network to lines, step by step (Sotoudeh and Thakur, 2019).

A line is kept as knots, between which every value so far is straight. An affine step keeps that
true. Before an activation, a knot is added wherever one of its units passes a corner.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from paribus.core import limits
from paribus.core.arrays import Array, blocks
from paribus.core.errors import NotExactError
from paribus.engines.lines.networks import dense_walk
from paribus.ir.network import Activation, Network

_FLOATS = 2**22
"""Floats in the values of one run of knots. Longer runs are split, which bounds the memory."""


@dataclass(frozen=True)
class Lines:
    """Line i is `origins[origin[i]] + t * directions[direction[i]]`, for `low[i] <= t <= high[i]`.

    The interval holds 0.
    """

    origins: Array
    directions: Array
    origin: Array
    direction: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Knots:
    """Raw scores at ascending `t`, line by line, with both ends and 0 among them."""

    line: Array
    t: Array
    raw: Array

    def where(self, kept: Array) -> "Knots":
        return Knots(self.line[kept], self.t[kept], self.raw[kept])

    def counts(self, lines: int) -> Array:
        """The number of knots of each line."""
        counts = np.zeros(lines, np.int64)
        ends = np.flatnonzero(np.append(self.line[1:] != self.line[:-1], len(self.line) > 0))
        counts[self.line[ends]] = np.diff(ends, prepend=-1)
        return counts

    @property
    def pieces(self) -> Array:
        """The knots at which a piece starts."""
        return np.flatnonzero(self.line[1:] == self.line[:-1])

    def split(self, piece: Array, share: Array) -> "Knots":
        """With new knots at these shares of these pieces."""
        piece, share = merged(len(self.t), piece, share)
        return Knots(self.line[piece], blend(self.t, piece, share), blend(self.raw, piece, share))


def merged(count: int, piece: Array, share: Array) -> tuple[Array, Array]:
    """New knots in order among `count` old ones, each as a share of the piece after a knot."""
    piece, share = np.append(np.arange(count), piece), np.append(np.zeros(count), share)
    order = np.lexsort((share, piece))
    piece, share = piece[order], share[order]
    new = np.append(True, (piece[1:] != piece[:-1]) | (share[1:] != share[:-1]))
    return piece[new], share[new]


def blend(values: Array, piece: Array, share: Array) -> Array:
    start = values[piece]
    step = values[np.minimum(piece + 1, len(values) - 1)]
    step -= start
    step *= share.reshape(-1, *[1] * (values.ndim - 1))
    return np.add(start, step, out=step)  # type: ignore[no-any-return]


def crossings(line: Array, signal: Array) -> tuple[Array, Array]:
    """The pieces in which a column of `signal` changes sign, and the share at which it does."""
    below, above = signal < 0, signal > 0
    changes = (below[:-1] & above[1:]) | (above[:-1] & below[1:])
    changes[line[1:] != line[:-1]] = False
    piece, unit = np.divmod(np.flatnonzero(changes), signal.shape[1])
    before, after = signal[piece, unit], signal[piece + 1, unit]
    return piece, before / (before - after)


def piece_budget(network: Network) -> int:
    return min(limits.PIECES, limits.PIECES_TIMES_UNITS // sum(network.widths))


def restrict(network: Network, lines: Lines) -> Knots:
    """The knots of each line. A line with more pieces than the budget has none."""
    if not network.is_piecewise_linear:
        raise NotExactError(network.curve)
    if (layers := network.layers) is not None and dense_walk.suits(layers):
        arrays = lines.origin, lines.direction, lines.low, lines.high
        return Knots(*dense_walk.restrict(layers, lines.origins, lines.directions, *arrays))
    return step_by_step(network, lines)


def step_by_step(network: Network, lines: Lines) -> Knots:
    splitter = _Splitter(network, len(lines.low))
    parts: list[tuple[Array, Array, Array]] = []
    for block in blocks(len(lines.low), _FLOATS // (3 * max(network.widths))):
        t = np.column_stack([lines.low[block], np.zeros(len(block)), lines.high[block]])
        kept = np.column_stack([t[:, 0] < 0, np.ones(len(block), bool), t[:, 2] > 0])
        line, t = block[np.nonzero(kept)[0]], t[kept]
        inputs = (
            lines.origins[lines.origin[line]] + t[:, None] * lines.directions[lines.direction[line]]
        )
        parts += splitter.run(0, line, t, {0: inputs})
    knots = Knots(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
    # Neighbouring runs share a knot.
    new = np.append(True, (knots.line[1:] != knots.line[:-1]) | (knots.t[1:] != knots.t[:-1]))
    return knots.where(new[: len(knots.t)] & (splitter.pieces[knots.line] <= splitter.budget))


class _Splitter:
    def __init__(self, network: Network, lines: int) -> None:
        self.network, self.budget = network, piece_budget(network)
        self.pieces = np.ones(lines, dtype=np.int64)
        self.last_use = {
            source: at for at, step in enumerate(network.steps) for source in step.inputs
        }

    def run(
        self, first: int, line: Array, t: Array, values: dict[int, Array], ready: bool = False
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Take knots from the step `first` on. If `ready`, they hold that step's corners."""
        network = self.network
        for at, step in enumerate(network.steps[first:], first):
            if isinstance(step, Activation) and not (ready and at == first):
                yield from self._split(at, step, line, t, values)
                return
            values[at + 1] = step.push(*(values[source] for source in step.inputs))
            for source in set(step.inputs):
                if self.last_use[source] == at:
                    del values[source]
        yield line, t, values[len(network.steps)]

    def _split(
        self, at: int, activation: Activation, line: Array, t: Array, values: dict[int, Array]
    ) -> Iterator[tuple[Array, Array, Array]]:
        signal = values[activation.inputs[0]]
        corners = [corner for corner in (activation.low, activation.high) if np.isfinite(corner)]
        found = [crossings(line, signal - corner if corner else signal) for corner in corners]
        piece, share = merged(len(t), *(np.concatenate(each) for each in zip(*found, strict=True)))
        np.add.at(self.pieces, line[piece[share > 0]], 1)
        widest = max(sum(value.shape[1] for value in values.values()), *self.network.widths[at:])
        size = max(2, _FLOATS // widest)
        yield line[:0], t[:0], np.empty((0, self.network.widths[-1]))
        for start in range(0, max(1, len(piece) - 1), size - 1):
            run = np.arange(start, min(start + size, len(piece)))
            run = run[self.pieces[line[piece[run]]] <= self.budget]
            if len(run):
                where = piece[run], share[run]
                blended = {number: blend(value, *where) for number, value in values.items()}
                yield from self.run(at, line[where[0]], blend(t, *where), blended, ready=True)
