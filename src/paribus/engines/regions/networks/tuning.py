"""Bounds on a circuit's last sums: tuning them, and finding what keeps them loose.

Any line through the corner of a ReLU lies below it, so each bound may choose its own slopes (Xu and
others, 2021). Where a unit is made to be on or off, any multiple of its sum with the right sign may
be added to the bound (Wang and others, 2021). Every choice is sound, and descent finds good ones.
"""

from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.kernel import kernel
from paribus.engines.regions.networks.circuit import Linear, applied, dense
from paribus.engines.regions.networks.enclosure import BoxEnclosure, Planes, line_work
from paribus.engines.regions.networks.units import (
    ERROR,
    LOWER_OFFSET,
    LOWER_SLOPE,
    UPPER_OFFSET,
    UPPER_SLOPE,
    Interval,
)

_COLD_STEP, _WARM_STEP, _DECAY, _MOMENTUM = 0.5, 0.2, 1.0, 0.5
"""A slope lies between 0 and 1. The first step is shorter from where a box's parent ended."""


class Heads:
    """Some `columns` of a linear function of a circuit's nodes, each in one `box`."""

    def __init__(self, enclosure: BoxEnclosure, head: Linear, box: Array, columns: Array) -> None:
        self.enclosure, self.box = enclosure, box
        self._owed = {node: dense(each)[columns] for node, each in head.weights.items()}
        self._error = enclosure.error(head)[box, columns]
        self._constant = head.bias[columns] + self._error
        self._corners: list[Array] = []
        self.seen: dict[int, Array] = {}
        """The coefficients of each node's units in the latest bound."""

    def planes(
        self, lines: list[Array] | None = None, multipliers: dict[int, Array] | None = None
    ) -> Planes:
        owed = {node: each.copy() for node, each in self._owed.items()}
        slopes, top = self.enclosure.planes(owed, self.box, lines, multipliers, self.seen)
        return Planes(slopes, np.fmin(top + self._constant, np.inf))

    def tuned(self, knobs: Array, rounds: int) -> tuple[Planes, Array]:
        """The lowest of so many rounds of descent, and its knobs.

        Each line has a knob for each unit: the slope below it, or if it is made to be on or off,
        the size of its multiplier. Those given are the start, or NaN if nothing is known.
        """
        enclosure, layers = self.enclosure, self.enclosure.circuit.layers
        lines, starts = [each[self.box] for each in enclosure.lines], enclosure.circuit.starts
        steps, best_knobs = (
            np.where(np.isnan(knobs).all(axis=1), _COLD_STEP, _WARM_STEP),
            knobs.copy(),
        )
        dials = {
            node: _Dials.of(
                enclosure.sums[node - 1].take(self.box), knobs[:, first:last], own, layer.leak
            )
            for node, (layer, own, first, last) in enumerate(
                zip(layers, lines, starts, starts[1:], strict=False), 1
            )
            if layer.function is None
        }
        multipliers = {node: each.multipliers for node, each in dials.items() if each.side.any()}
        best = Planes(0 * enclosure.radii[0][self.box], np.full(len(self.box), np.inf))
        for turn in range(rounds + 1 if dials else 1):
            latest = self.planes(lines, multipliers)
            is_lower = np.flatnonzero((latest.top < best.top) | (turn == 0))
            best.slopes[is_lower], best.top[is_lower] = (
                latest.slopes[is_lower],
                latest.top[is_lower],
            )
            for node, own in dials.items():
                best_knobs[is_lower, starts[node - 1] : starts[node]] = own.knobs[is_lower]
            if turn < rounds and dials:
                self._descend(latest, lines, dials, steps * (turn + 1) ** -_DECAY)
        return best, best_knobs

    def _descend(
        self, planes: Planes, lines: list[Array], dials: "dict[int, _Dials]", steps: Array
    ) -> None:
        """The gradient of a knob is its unit's sum where the bound is attained, if every unit is
        the line that it took. Each goes a step against the sign of that."""
        values = [self.enclosure.corners(planes.slopes, self.box)]
        self._corners.append(values[0])
        for node, layer in enumerate(self.enclosure.circuit.layers, 1):
            own, due = lines[node - 1], self.seen.get(node)
            if due is None:
                values.append(own[:, ERROR])  # Nothing that counts reads it.
                continue
            values.append(sums := layer.sums(values))
            if node in dials:
                _turn(dials[node], own, due, layer.leak, steps, sums)
            else:
                upper = own[:, UPPER_SLOPE] * sums + own[:, UPPER_OFFSET]
                values[-1] = np.where(
                    due > 0, upper, own[:, LOWER_SLOPE] * sums + own[:, LOWER_OFFSET]
                )
            self.enclosure.work += len(sums) * line_work(layer.sums.entries, 3 * len(layer.sums))

    @property
    def mean_corners(self) -> Array:
        """Of the rounds of tuning, the later counting more. It tends to the relaxation's own best
        point, which may lie inside the box."""
        if not self._corners:
            return self.enclosure.middles[0][self.box]
        return np.asarray(np.average(self._corners, 0, np.arange(len(self._corners)) + 1))

    def looseness(self) -> "Looseness":
        """For the latest bound. Each unit's gap between its lines is blamed on the nodes that it
        reads, in proportion to how far each moves its sum."""
        enclosure, box = self.enclosure, self.box
        radii, starts = [each[box] for each in enclosure.radii], enclosure.circuit.starts
        rounding, by_unit = self._error.copy(), np.zeros((len(box), starts[-1]))
        blame = {0: np.zeros(radii[0].shape)}
        for node in sorted(self.seen, reverse=True):
            layer, lines = enclosure.circuit.layers[node - 1], enclosure.lines[node - 1][box]
            due, (low, high) = self.seen[node], enclosure.sums[node - 1].take(box)
            steepest = np.maximum(np.abs(lines[:, UPPER_SLOPE]), np.abs(lines[:, LOWER_SLOPE]))
            rounding += (np.abs(due) * steepest * lines[:, ERROR]).sum(axis=1)
            gap = lines[:, UPPER_OFFSET] - lines[:, LOWER_OFFSET]
            if layer.function is None:
                weight = np.where(due > 0, due, -due / 2)  # Half, as the lower line can be tuned.
                by_unit[:, starts[node - 1] : starts[node]] = weight * gap
            else:
                gap += (lines[:, UPPER_SLOPE] - lines[:, LOWER_SLOPE]) * (low + high) / 2
            own = np.abs(due) * gap + blame.pop(node, 0)
            own /= np.maximum(applied(layer.sums.sizes, radii), np.finfo(float).tiny)
            for source, sizes in layer.sums.sizes.items():
                blame[source] = blame.get(source, 0) + (own @ sizes) * radii[source]
        return Looseness(blame[0], by_unit, rounding)


class Looseness(NamedTuple):
    """For each line: how much of its bound is put down to each variable's width, to each ReLU that
    is both on and off, and to the model's rounding."""

    by_variable: Array
    by_unit: Array
    rounding: Array


class _Dials(NamedTuple):
    """The `knobs` of one layer of ReLUs. A unit's `side` is 1 if it is made to be on, and -1 if
    off. `pull` is its sum over the latest rounds."""

    knobs: Array
    is_free: Array
    side: Array
    multipliers: Array
    pull: Array

    @classmethod
    def of(cls, sums: Interval, knobs: Array, lines: Array, leak: Array) -> "_Dials":
        """It sets the `lines` by the knobs. What suited a box's parent is a good start."""
        is_free, side = (sums.low < 0) & (sums.high > 0), 1.0 * (sums.low == 0) - (sums.high == 0)
        slopes = np.where(
            is_free & ~np.isnan(knobs), np.clip(knobs, leak, 1), lines[:, LOWER_SLOPE]
        )
        lines[:, LOWER_SLOPE], sizes = slopes, np.fmax(knobs, 0, dtype=np.float64) * np.abs(side)
        return cls(
            np.where(is_free, slopes, sizes), is_free, side, side * sizes, np.zeros(side.shape)
        )


@kernel
def _turn(dials: _Dials, lines: Array, due: Array, leak: Array, steps: Array, sums: Array) -> None:
    """One step of each knob. The `sums` become the units' values on the lines that they took."""
    for line in range(len(sums)):
        for unit in range(sums.shape[1]):
            x, owed, knob = sums[line, unit], due[line, unit], dials.knobs[line, unit]
            if owed > 0:
                sums[line, unit] = (
                    x * lines[line, UPPER_SLOPE, unit] + lines[line, UPPER_OFFSET, unit]
                )
            else:
                sums[line, unit] = x * lines[line, LOWER_SLOPE, unit]
            dials.pull[line, unit] = pull = _MOMENTUM * dials.pull[line, unit] + x
            step, side = steps[line] * ((pull > 0) - (pull < 0)), dials.side[line, unit]
            if dials.is_free[line, unit] and owed < 0:
                knob = lines[line, LOWER_SLOPE, unit] = min(max(knob + step, leak[unit]), 1.0)
            elif side != 0:
                knob = max(knob - side * step * abs(owed), 0.0)
                dials.multipliers[line, unit] = side * knob
            dials.knobs[line, unit] = knob
