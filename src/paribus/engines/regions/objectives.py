"""What a search maximises, whatever the model is made of."""

from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array


@dataclass(frozen=True)
class Objective:
    """How far an output lies beyond another, in the worst of the directions `signs`.

    There is an output for each model at each side of the region. Of two, the second is measured
    from the first: one model at two inputs, or two models at one. A single one is measured from
    `limit`. The claim at stake is that no value exceeds `tolerance`.
    """

    signs: tuple[int, ...]
    tolerance: float = 0.0
    limit: float = 0.0

    def __call__(self, outputs: Array) -> Array:
        """From one line for each output. It is -inf where a model refuses the input."""
        change = outputs[-1] - (outputs[0] if len(outputs) > 1 else self.limit)
        values = np.max([sign * change for sign in self.signs], axis=0)
        return np.where(np.isnan(values), -np.inf, values)

    def allowance(self, rounding: float) -> float:
        """How far so much rounding of the outputs can move it."""
        return rounding
