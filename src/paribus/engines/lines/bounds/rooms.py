"""How much slack each kind of question can bear. See `engine.Room`."""

from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array
from paribus.engines.lines.curves import Curves

NOISE = 2.0**-46
"""The share of an output that float64 can't be trusted with."""
_ACCURACY = 0.1
"""A figure's error bound is at most this share of the tolerance, or of 1% of its curve's range."""


@dataclass(frozen=True)
class Verdicts:
    """Whether a curve's "rise", "fall", or either for "range", exceeds the `tolerance`.

    Only an excess of more than `rounding` counts.
    """

    tolerance: float
    way: str = "range"
    rounding: float = 0.0

    def __call__(self, curves: Curves) -> Array:
        lowest, highest, rise, fall, _ = curves.statistics().T
        moves = np.array({"rise": [rise], "fall": [fall], "range": [rise, fall]}[self.way])
        spare = self.tolerance + self.rounding * (moves > self.tolerance) - moves
        room = np.where(spare >= 0, spare, np.inf).min(axis=0)
        accuracy = _ACCURACY * np.maximum(self.tolerance, (highest - lowest) / 100)
        return np.asarray(np.minimum(room, accuracy) / 2).repeat(np.diff(curves.starts))


@dataclass(frozen=True)
class Crossings:
    """Where a curve passes the `threshold`. A gap that passes it must be monotone, and any other
    must stay clear of it by more than `rounding`."""

    threshold: float
    rounding: float

    def __call__(self, curves: Curves) -> Array:
        start = curves.y - self.threshold
        end = np.append(start[1:], 0)
        nearest = np.minimum(np.abs(start), np.abs(end)) * (np.sign(start) == np.sign(end))
        return np.asarray(np.maximum(nearest - self.rounding, NOISE * np.abs(curves.y)))
