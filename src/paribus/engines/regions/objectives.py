"""What a search maximises, whatever the model is made of."""

from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array


@dataclass(frozen=True)
class Objective:
    """How far an output lies beyond another, in the worst of the directions `signs`.

    There is an output for each model at each side of the region. Of two, the second is measured
    from the first: one model at two inputs, or two models at one. A single one is measured from
    `limit`. The claim at stake is that no value exceeds `tolerance`. If that `is_share`, so is
    each value: of the first output's size.
    """

    signs: tuple[int, ...]
    tolerance: float = 0.0
    limit: float = 0.0
    is_share: bool = False

    def __call__(self, outputs: Array, rounding: Array | float = 0.0) -> Array:
        """From one line for each output, and with so much of their change put down to rounding.

        It is -inf where a model refuses the input.
        """
        values = self._change(outputs) - rounding
        if self.is_share:
            with np.errstate(divide="ignore", invalid="ignore"):
                values = np.where(values == 0, 0.0, values / np.abs(outputs[0]))
        return np.where(np.isnan(values), -np.inf, values)

    def excess(self, outputs: Array) -> Array:
        """Over the tolerance, in the output's own units."""
        allowed = self.tolerance * (np.abs(outputs[0]) if self.is_share else 1)
        return np.asarray(self._change(outputs) - allowed)

    def _change(self, outputs: Array) -> Array:
        change = outputs[-1] - (outputs[0] if len(outputs) > 1 else self.limit)
        return np.asarray(np.max([sign * change for sign in self.signs], axis=0))

    def unit(self, outputs: Array) -> float:
        """About how large a change has the value 1, among such outputs."""
        return (float(np.median(np.abs(outputs))) or 1.0) if self.is_share else 1.0
