"""Array types, and helpers for ragged arrays: many short lists stored end to end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Name = str | int
Seed = int | np.random.Generator | None


def starts_of(counts: Array) -> Array:
    """Where each list begins, followed by the total length."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def ragged_range(counts: Array) -> tuple[Array, Array]:
    """For lists of these lengths: which list each entry is in, and its place in that list."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - starts_of(counts)[owner]


def blocks(count: int, size: int) -> list[Array]:
    """The positions below `count`, in runs of at most `size`."""
    size = max(1, size)
    return [np.arange(start, min(start + size, count)) for start in range(0, count, size)]


def spread(values: Array) -> float:
    """The 1st to the 99th percentile, or the full range where that is 0."""
    low, high = np.percentile(values.astype(np.float64), [1, 99])
    return float(high - low) or float(values.max()) - float(values.min())


def dense(matrix: Any) -> Array:
    """A float64 array from an array, a frame or a sparse matrix."""
    if hasattr(matrix, "toarray"):
        matrix = matrix.toarray()
    elif hasattr(matrix, "iloc"):
        matrix = matrix.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.asarray(matrix, dtype=np.float64)
