"""95% intervals, taking the rows as a random sample of the cases to come.

Each needs only sums over the rows, so that it comes out the same for a streamed table.
"""

import numpy as np
import pandas as pd
from scipy import special

from paribus.core.arrays import Array

_LEVEL = 0.975
_Z = float(special.ndtri(_LEVEL))
_NO_SCATTER = 1e-9


def wilson(hits: Array, count: Array, z: Array | float = _Z) -> tuple[Array, Array]:
    """For a share, `z` standard errors each way. NaN where nothing was counted."""
    count = np.where(count > 0, count, np.nan)
    centre = (hits + z**2 / 2) / (count + z**2)
    half = z * np.sqrt(hits * (count - hits) / count + z**2 / 4) / (count + z**2)
    return np.where(hits == 0, 0 * count, centre - half), np.where(hits == count, 1, centre + half)


def ratio_of_shares(
    hits: Array, count: Array, other_hits: Array, other_count: Array
) -> tuple[Array, Array, Array]:
    """One share over an independent other, and its interval. NaN where the other is 0.

    The variance of each share is recovered from the ends of its Wilson interval (Donner and Zou,
    2012), so the interval holds for small groups and for shares of 0 and 1.
    """
    other_hits = np.where(other_hits > 0, other_hits, np.nan)
    share, other = hits / count, other_hits / other_count
    (low, high), (other_low, other_high) = wilson(hits, count), wilson(other_hits, other_count)

    def root(end: Array, other_end: Array) -> Array:
        product = end * (2 * share - end) * other_end * (2 * other - other_end)
        return np.asarray(share * other + np.sqrt(np.maximum((share * other) ** 2 - product, 0)))

    lowest = low * (2 * share - low) / np.where(hits > 0, root(low, other_high), other)
    return share / other, lowest, root(high, other_low) / (other_low * (2 * other - other_low))


def cluster_terms(name: str, hits: Array, counts: Array) -> dict[str, Array]:
    """What `clustered` needs summed, where each row has `hits` among its `counts` of things."""
    hits, counts = np.asarray(hits, np.int64), np.asarray(counts, np.int64)
    terms = {"rows": counts > 0, "hits": hits, "counts": counts}
    terms |= {"hits squared": hits**2, "products": hits * counts, "counts squared": counts**2}
    return {f"{name} {term}": values for term, values in terms.items()}


def clustered(name: str, sums: pd.DataFrame, level: float | None = None) -> tuple[Array, Array]:
    """For a share of several things from each row, which are more alike than independent ones.

    It is Wilson's interval for as many independent things as would give the same variance. That
    lies between their number and what it would be if each row's were all the same.

    `level` is the quantile of the upper end, for a stricter interval than the usual. So far out,
    it matters that the variance is known only from the rows (Korn and Graubard, 1998).
    """
    terms = cluster_terms(name, np.empty(0), np.empty(0))
    rows, hits, total, hits_squared, products, squares = sums[list(terms)].to_numpy(np.float64).T
    share, fewest = hits / np.maximum(total, 1), total**2 / np.maximum(squares, 1)
    scatter = hits_squared - 2 * share * products + share**2 * squares
    scatter *= rows / np.maximum(rows - 1, 1)
    independent = share * (1 - share) * total**2 / np.maximum(scatter, _NO_SCATTER)
    z = _Z if level is None else float(special.ndtri(level))
    if level is not None:
        independent *= (z / special.stdtrit(np.maximum(rows - 1, 1), level)) ** 2
    count = np.clip(np.where(scatter > _NO_SCATTER, independent, fewest), fewest, total)
    return wilson(share * count, count, z)


def mean_terms(name: str, values: Array) -> dict[str, Array]:
    """What `mean` needs summed. A missing value is not counted."""
    known = ~np.isnan(values)
    return {f"{name} power {k}": np.where(known, values**k, 0.0) for k in range(4)}


def mean(name: str, sums: pd.DataFrame) -> tuple[Array, Array, Array]:
    """A mean, and its interval, which takes two values or more.

    Costs have a long tail, for which Student's interval lies too low. So it is moved by the
    skewness, through the transformation of Hall (1992), and never made shorter on either side.
    """
    count, *powers = sums[list(mean_terms(name, np.empty(0)))].to_numpy(np.float64).T
    centre, second, third = powers / np.where(count > 0, count, np.nan)
    count = np.where(count > 1, count, np.nan)
    variance = np.maximum(second - centre**2, 0)
    # Equal values leave only the rounding of their squares, whose skewness means nothing.
    spread = np.where(variance > _NO_SCATTER * second, variance, np.inf) ** 1.5
    skewness = (third - 3 * centre * second + 2 * centre**3) / spread
    error, t = np.sqrt(variance / (count - 1)), special.stdtrit(count - 1, _LEVEL)
    bend = skewness / (6 * np.sqrt(count))

    def bent(quantile: Array) -> Array:
        cube_root = np.cbrt(1 + 6 * bend * (quantile - bend))
        return np.asarray(3 * (quantile - bend) / (cube_root**2 + cube_root + 1))

    return centre, centre - error * np.fmax(bent(t), t), centre - error * np.fmin(bent(-t), -t)
