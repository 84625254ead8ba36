"""Random numbers that depend on a row's position alone, so no partitioning can change them."""

import numpy as np

from paribus.core.arrays import Array, Seed
from paribus.core.errors import count


def seed_of(rng: Seed) -> int:
    """The seed to record. Without one it is 0, so that a run can always be repeated."""
    if isinstance(rng, np.random.Generator):
        return int(rng.integers(2**63))
    return 0 if rng is None else count("rng", rng, least=0)


def uniform(seed: int, *keys: Array | int) -> Array:
    """A number in [0, 1) for each combination of the keys, by the SplitMix64 mixer."""
    state: Array = np.array([seed % 2**64], dtype=np.uint64)
    for key in keys:
        state = state + (np.atleast_1d(key).astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        state = state ^ (state >> 31)
    return np.asarray((state >> 11) / 2.0**53)


def sample(total: int, most: int, seed: int) -> Array:
    """At most `most` of the positions below `total`, in order."""
    if total <= most:
        return np.arange(total)
    return np.sort(np.random.default_rng(seed).choice(total, most, replace=False))
