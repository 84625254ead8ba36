"""95% intervals for shares, taking the rows as a random sample of the cases to come."""

import numpy as np
from scipy import special

from paribus.core.arrays import Array

_Z = float(special.ndtri(0.975))


def wilson(hits: Array, count: Array) -> tuple[Array, Array]:
    """NaN where nothing was counted."""
    count = np.where(count > 0, count, np.nan)
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * np.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return np.where(hits == 0, 0 * count, centre - half), np.where(hits == count, 1, centre + half)


def clustered(hits: Array, counts: Array) -> tuple[float, float]:
    """For a share of several things from each row, which are more alike than independent ones.

    It is Wilson's interval for as many independent things as would give the same variance. That
    lies between their number and what it would be if each row's were all the same.
    """
    total, rows = counts.sum(), np.count_nonzero(counts)
    share, fewest = hits.sum() / max(total, 1), total**2 / max((counts**2).sum(), 1)
    scatter = ((hits - share * counts) ** 2).sum() * rows / max(rows - 1, 1)
    effective = share * (1 - share) * total**2 / scatter if scatter > 1e-9 else fewest
    count = np.clip(effective, fewest, total)
    low, high = wilson(np.array(share * count), np.array(count))
    return float(low), float(high)
