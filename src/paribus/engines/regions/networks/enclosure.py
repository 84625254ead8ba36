"""Linear bounds on a circuit over a batch of boxes.

Each unit lies between two lines of its sum. Going back from any sum, and taking the line that its
sign calls for at each unit, ends in a linear function of the variables, whose greatest value in a
box is plain. Every sum may be off by its rounding on the way, so the bounds hold for the network of
real numbers and for the model's own arithmetic alike.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array, blocks
from paribus.engines.kernel import kernel
from paribus.engines.regions.networks import units
from paribus.engines.regions.networks.circuit import Circuit, Linear, applied, dense
from paribus.engines.regions.networks.units import (
    ERROR,
    LOWER_OFFSET,
    LOWER_SLOPE,
    UPPER_OFFSET,
    UPPER_SLOPE,
    Interval,
)

_BLOCK_NUMBERS, _LEAST_LINES = 2**15, 256
"""So many coefficients stay in the processor's cache, but a matrix product wants some lines."""
_CROSSING = 1e-9
"""The ends of a range that holds a value never cross by more than this share."""
_ENTRY_WORK, _COEFFICIENT_WORK, _UNIT_WORK, _LAYER_WORK = 0.08, 2.0, 40.0, 1e5
"""For each line, an entry of a matrix and a coefficient; a unit in a box; and a layer at all."""


def line_work(entries: int, coefficients: int) -> float:
    """To take one line back through so many entries of matrices, and so many units."""
    return _ENTRY_WORK * entries + _COEFFICIENT_WORK * coefficients


class Planes(NamedTuple):
    """One linear function of the variables for each line, and its `top` in that line's box."""

    slopes: Array
    top: Array


class BoxEnclosure:
    """For each box: the `ranges` of each node, and the `sums` and `lines` of each layer.

    `inherited` has ranges that all units' sums are already known to keep, or are made to.
    """

    def __init__(self, circuit: Circuit, variables: Interval, inherited: Interval) -> None:
        self.circuit, self.ranges, self.work = circuit, [variables], 0.0
        self.sums: list[Interval] = []
        self.lines: list[Array] = []
        self._sizes = [variables.size]
        self.middles = [variables.low / 2 + variables.high / 2]
        self.radii = [variables.high / 2 - variables.low / 2]
        starts = circuit.starts
        for at, layer in enumerate(circuit.layers):
            error, own = self.error(layer.sums), slice(starts[at], starts[at + 1])
            low, high = self.interval(layer.sums, error)
            low = np.fmax(
                np.fmax(low, inherited.low[:, own]), getattr(layer.function, "floor", low)
            )
            sums = Interval(low, np.fmin(high, inherited.high[:, own]))
            if set(layer.sums.weights) != {0} or len(circuit.flags) > 1:
                self._tighten(layer.sums, sums, error, layer.function is None)
            lines, found = units.relaxed(layer, sums, error)
            self.sums.append(sums)
            self.lines.append(lines)
            self.ranges.append(found)
            self._sizes.append(found.size)
            self.middles.append(found.low / 2 + found.high / 2)
            self.radii.append(found.high / 2 - found.low / 2)
            each = _UNIT_WORK * len(layer.sums) + 3 * _ENTRY_WORK * layer.sums.entries
            self.work += _LAYER_WORK + len(low) * each

    @classmethod
    def of(cls, circuit: Circuit, variables: Interval) -> "BoxEnclosure":
        """For boxes of which nothing else is known."""
        unknown = np.full((1, circuit.starts[-1]), np.inf)
        return cls(circuit, variables, Interval(-unknown, unknown))

    @property
    def is_empty(self) -> Array:
        """Whether some units can't be on and off as they are made to be."""
        found = np.zeros(len(self.radii[0]), bool)
        for low, high in self.sums:
            found |= (low - high > _CROSSING * (1 + np.abs(low))).any(axis=1)
        return found

    @property
    def all_sums(self) -> Interval:
        """As children inherit them."""
        none = np.empty((2, len(self.ranges[0].low), 0))
        return Interval(*(np.hstack(each) for each in zip(none, *self.sums, strict=True)))

    def error(self, linear: Linear) -> Array:
        """The most by which the model rounds these sums in each box."""
        return applied(linear.errors, self._sizes) + linear.bias_error

    def interval(self, linear: Linear, error: Array | float = 0.0) -> Interval:
        middle, radius = linear(self.middles), applied(linear.sizes, self.radii) + error
        return Interval(middle - radius, middle + radius)

    def _tighten(self, linear: Linear, sums: Interval, error: Array, is_relu: bool) -> None:
        """In place. A ReLU that is always on or always off needs no more."""
        box, unit = np.nonzero(
            (sums.low < 0) & (sums.high > 0) if is_relu else sums.low < sums.high
        )
        widest = max(each.low.shape[1] for each in self.ranges)
        for part in blocks(len(box), max(_LEAST_LINES, _BLOCK_NUMBERS // widest) // 2):
            at = box[part], unit[part]
            owed = {node: dense(each[at[1]]) for node, each in linear.weights.items()}
            both = {node: np.vstack([each, -each]) for node, each in owed.items()}
            above, below = self.planes(both, np.tile(at[0], 2)).top.reshape(2, -1)
            bias = linear.bias[at[1]]
            sums.high[at] = np.fmin(sums.high[at], bias + above + error[at])
            sums.low[at] = np.fmax(sums.low[at], bias - below - error[at])

    def planes(
        self,
        owed: dict[int, Array],
        box: Array,
        own_lines: list[Array] | None = None,
        multipliers: Mapping[int, Array] | None = None,
        seen: dict[int, Array] | None = None,
    ) -> Planes:
        """Above the mixes of the nodes that are `owed`, which are used up. Each is for one `box`.

        With `own_lines`, each mix has lines of its own. `multipliers` add some layers' sums to it.
        `seen` receives what each node is owed in the end.
        """
        constant = np.zeros(len(box))
        lines, which = (self.lines, box) if own_lines is None else (own_lines, np.arange(len(box)))
        for node in range(max(owed, default=0), 0, -1):
            if (due := owed.pop(node, None)) is None:
                continue
            if seen is not None:
                seen[node] = due.copy()
            linear, own = self.circuit.layers[node - 1].sums, lines[node - 1]
            _relax(due, which, own, linear.bias, constant)
            if multipliers and (more := multipliers.get(node)) is not None:
                constant += more @ linear.bias + (np.abs(more) * own[which, ERROR]).sum(axis=1)
                due += more
            for source, matrix in linear.weights.items():
                share = np.ascontiguousarray(due @ matrix)
                owed[source] = owed[source] + share if source in owed else share
            self.work += _LAYER_WORK / 10 + len(box) * line_work(linear.entries, len(linear))
        variables = self.ranges[0]
        slopes = owed[0] if 0 in owed else np.zeros((len(box), variables.low.shape[1]))
        self.work += _COEFFICIENT_WORK * slopes.size
        return Planes(slopes, constant + _tops(slopes, box, *variables, self.circuit.flags))

    def corners(self, slopes: Array, box: Array) -> Array:
        """The variables at which some planes have their tops."""
        (low, high), flags = self.ranges[0].take(box), self.circuit.flags
        corners = np.where(slopes > 0, high, low)
        corners[:, flags[0] :] = 0
        for start, end in pairwise(flags):
            best = np.where(high[:, start:end] > 0, slopes[:, start:end], -np.inf).argmax(axis=1)
            corners[np.arange(len(box)), start + best] = 1
        return corners


@kernel
def _relax(due: Array, box: Array, lines: Array, bias: Array, constant: Array) -> None:
    """From coefficients of a layer's units to those of its sums, in place."""
    added = np.empty(due.shape[1])
    for line in range(len(due)):
        own, coefficients = lines[box[line]], due[line]
        upper, over, lower = own[UPPER_SLOPE], own[UPPER_OFFSET], own[LOWER_SLOPE]
        under, error = own[LOWER_OFFSET], own[ERROR]
        for unit in range(len(added)):
            plus, minus = max(coefficients[unit], 0.0), min(coefficients[unit], 0.0)
            slope = plus * upper[unit] + minus * lower[unit]
            offset = plus * over[unit] + minus * under[unit]
            added[unit] = offset + slope * bias[unit] + abs(slope) * error[unit]
            coefficients[unit] = slope
        first = second = 0.0  # Two chains of additions run side by side.
        for unit in range(len(added) // 2):
            first += added[2 * unit]
            second += added[2 * unit + 1]
        constant[line] += first + second + (added[-1] if len(added) % 2 else 0.0)


@kernel
def _tops(slopes: Array, box: Array, low: Array, high: Array, flags: Array) -> Array:
    tops = np.zeros(len(slopes))
    for line in range(len(slopes)):
        at, own, total = box[line], slopes[line], 0.0
        for variable in range(flags[0]):
            total += own[variable] * (
                high[at, variable] if own[variable] > 0 else low[at, variable]
            )
        for group in range(len(flags) - 1):
            best = -np.inf
            for flag in range(flags[group], flags[group + 1]):
                if high[at, flag] > 0 and not own[flag] <= best:
                    best = own[flag]
            total += best
        tops[line] = total
    return tops
