"""How much an answer promises. docs/guarantees.md says what each one means."""

from collections.abc import Iterable
from enum import StrEnum

import numpy as np

from paribus.core.arrays import Array

DECIDED_BY_BOUNDS = float(np.finfo(np.float64).tiny)
"""The error bound of a search whose bounds left no doubt: it is "bounded", and yet a proof."""


class Guarantee(StrEnum):
    """From the strongest to the weakest. Tables hold the plain `value`."""

    EXACT = "exact"
    BOUNDED = "bounded"
    SAMPLED = "sampled"

    @classmethod
    def codes(cls, error_bound: Array) -> Array:
        """The position among the members for a bound of 0, a positive one, and none (NaN)."""
        return np.asarray((error_bound != 0).astype(np.int8) + np.isnan(error_bound))

    @classmethod
    def of(cls, error_bounds: Array) -> "Guarantee":
        """What holds for all of these answers."""
        return list(cls)[int(cls.codes(error_bounds).max(initial=0))]

    @classmethod
    def weakest(cls, guarantees: Iterable[str]) -> "Guarantee":
        return max(map(cls, guarantees), key=list(cls).index, default=cls.EXACT)
