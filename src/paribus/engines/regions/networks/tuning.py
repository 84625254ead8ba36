"""Bounds on a circuit's last sums: tuning them, and finding what keeps them loose.

Any line through the corner of a ReLU lies below it, so each bound may choose its own slopes (Xu and
others, 2021). Where a unit is made to be on or off, any multiple of its sum with the right sign may
be added to the bound (Wang and others, 2021). Every choice is sound, and descent finds good ones.
"""

from typing import NamedTuple

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.regions.networks.circuit import Linear, applied, dense
from paribus.engines.regions.networks.enclosure import Enclosure, Planes
from paribus.engines.regions.networks.units import (
    ERROR,
    LOWER_OFFSET,
    LOWER_SLOPE,
    UPPER_OFFSET,
    UPPER_SLOPE,
)

_FIRST_STEP, _DECAY, _MOMENTUM = 0.5, 0.75, 0.5
"""A slope lies between 0 and 1. These closed most boxes of ACAS Xu for the work."""
_TUNING_WORK = 15.0
"""For one unit of one line, in each round."""


class Heads:
    """Some `columns` of a linear function of a circuit's nodes, each in one `box`."""

    def __init__(self, enclosure: Enclosure, head: Linear, box: Array, columns: Array) -> None:
        self.enclosure, self.box = enclosure, box
        self._owed = {node: dense(each)[columns] for node, each in head.weights.items()}
        self._error = enclosure.error(head)[box, columns]
        self._constant = head.bias[columns] + self._error
        self.seen: dict[int, Array] = {}
        """The coefficients of each node's units in the latest bound."""

    def planes(
        self, lines: list[Array] | None = None, multipliers: dict[int, Array] | None = None
    ) -> Planes:
        owed = {node: each.copy() for node, each in self._owed.items()}
        slopes, top = self.enclosure.planes(owed, self.box, lines, multipliers, self.seen)
        return Planes(slopes, np.fmin(top + self._constant, np.inf))

    def tuned(self, rounds: int) -> Planes:
        """The lowest of so many rounds of descent, by the signs of the gradient."""
        enclosure, layers = self.enclosure, self.enclosure.circuit.layers
        best = latest = self.planes()
        lines = [each[self.box] for each in enclosure.lines]
        knobs = {
            node: _Knobs.of(*enclosure.sums[node - 1].take(self.box), due)
            for node, due in self.seen.items()
            if layers[node - 1].function is None
        }
        multipliers = {node: 0 * each.forced for node, each in knobs.items() if each.forced.any()}
        for step in _FIRST_STEP * _DECAY ** np.arange(rounds if knobs else 0):
            for node, sums in self._relaxed_sums(latest, lines).items():
                if (own := knobs.get(node)) is None:
                    continue
                own.pull[:] = _MOMENTUM * own.pull + sums
                slopes, way = lines[node - 1][:, LOWER_SLOPE], step * np.sign(own.pull)
                slopes += way * (own.is_free & (self.seen[node] < 0))
                np.clip(slopes, layers[node - 1].leak, 1, out=slopes)
                if node in multipliers:
                    moved = multipliers[node] - way * np.abs(own.forced)
                    multipliers[node] = np.where(moved * own.forced > 0, moved, 0)
                enclosure.work += _TUNING_WORK * sums.size
            latest = self.planes(lines, multipliers)
            is_lower = latest.top < best.top
            slopes = np.where(is_lower[:, None], latest.slopes, best.slopes)
            best = Planes(slopes, np.minimum(latest.top, best.top))
        return best

    def _relaxed_sums(self, planes: Planes, lines: list[Array]) -> dict[int, Array]:
        """Each layer's sums where the bound is attained, if every unit is the line that it took."""
        values, found = [self.enclosure.corners(planes.slopes, self.box)], {}
        for node, (layer, own) in enumerate(
            zip(self.enclosure.circuit.layers, lines, strict=True), 1
        ):
            if node not in self.seen:
                values.append(own[:, ERROR])  # Nothing that counts reads it.
                continue
            found[node] = sums = layer.sums(values)
            upper = own[:, UPPER_SLOPE] * sums + own[:, UPPER_OFFSET]
            lower = own[:, LOWER_SLOPE] * sums + own[:, LOWER_OFFSET]
            values.append(np.where(self.seen[node] > 0, upper, lower))
        return found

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


class _Knobs(NamedTuple):
    """Of one layer, for each line. `forced` is the size of a step of a unit's multiplier: above 0
    if it is made to be on, and below 0 if off. `pull` is its sum over the latest rounds."""

    is_free: Array
    forced: Array
    pull: Array

    @classmethod
    def of(cls, low: Array, high: Array, due: Array) -> "_Knobs":
        forced = (1.0 * (low == 0) - (high == 0)) * np.abs(due)
        return cls((low < 0) & (high > 0), forced, np.zeros(due.shape))
