"""Columns that rise with a product or ratio of two or three others, and those that one caps.

Least squares misses a ratio that was rounded coarsely, cut into bands or given an odd factor. The
order of the rows still shows it: sorted by the ratio, such a column never falls.
"""

import itertools
from collections.abc import Collection, Iterator
from functools import cache

import numpy as np

from paribus.core.arrays import Array, Name
from paribus.data.expression import sources
from paribus.data.learning import fits
from paribus.data.learning.columns import WIDE, ColumnSample
from paribus.data.learning.compounds import Derived
from paribus.data.learning.curves import FEWEST_IN_ORDER, evidence
from paribus.data.learning.equations import FunctionEquation
from paribus.data.learning.proposals import filled

_MOST_COLUMNS = 32
"""The search takes time with the fourth power of the columns."""
_TARGETS, _POOL_WIDTH = 24, 12
"""So a wider table has it only for so many columns, each among so many others."""
_LAGS = (1, 4, 16)
"""Rows this far apart in the column's order are compared. Near ones tell most."""
_FEWEST_PAIRS = 16
"""Each rules out about half of the products that are left."""
_STRONG = 150.0
"""Evidence, as in `curves`. One of so many products sorts a hundred irises by their species."""
_MOST_TRIED = 3
"""The products that are tried on all rows, for one column."""
_NOISE = 1e-6
"""Relative: what float32 loses in a few operations."""
_TINY = 1e-30
"""Stands for 0, which has no logarithm."""
_FEW_VALUES = 4
"""A column with more may have a cap or a code at each end, which says nothing of its formula."""
_DECISIVE_ROWS = 5
"""Those in which a cap must hold, and those in which it must not."""


def quotients(
    sample: ColumnSample, derived: Derived, spare: Collection[Name]
) -> Iterator[FunctionEquation]:
    """The caller adds to `derived` as it goes. A `spare` column is no input, as in `curves`."""
    if len(sample.rows) < FEWEST_IN_ORDER:
        return
    logs = np.log(np.fmax(np.abs(sample.values), _TINY))
    is_factor = (sample.values > 0).mean(axis=0) > 0.5
    is_factor &= [each.name not in spare for each in sample.columns]
    for at, near in _pools(sample):
        pool = near[[is_factor[e] and e != at and at not in sources(e, derived) for e in near]]
        if at in derived or len(pool) < 2:
            continue
        for powers in _in_order(sample, at, logs[:, pool]):
            used = np.flatnonzero(powers)
            if found := _equation(sample, at, pool[used], powers[used]):
                yield from [found] if len(used) > 1 else []  # One column alone is for `curves`.
                break


def _pools(sample: ColumnSample) -> list[tuple[int, Array]]:
    """Each column with those that it may come from. Those that look most computed come first."""
    ranked = np.argsort(sample.rank)
    targets = ranked[sample.distinct[ranked] > 2][::-1]
    if len(ranked) <= _MOST_COLUMNS:
        return [(int(at), np.arange(len(ranked))) for at in targets]
    logs = filled(np.log1p(np.abs(sample.values) / np.fmax(np.abs(sample.median), _NOISE)))
    near = fits.neighbourhoods(logs, targets, _TARGETS, _POOL_WIDTH)
    return [(int(e[0]), np.sort(e)) for e in sorted(near, key=lambda e: -sample.rank[e[0]])]


def _telling(sample: ColumnSample, at: int, own: Array) -> Array:
    ends = [sample.low[at], sample.high[at]] if sample.distinct[at] > _FEW_VALUES else []
    return np.asarray(np.isfinite(own) & ~np.isin(own, ends))


@cache
def _products(width: int) -> Array:
    """Three lines of places in [1, the columns, their inverses]. Those of fewest columns first."""
    found = [
        [0] * (3 - size) + [1 + at + width * side for at, side in zip(columns, sides, strict=True)]
        for size in (1, 2, 3)
        for columns in itertools.combinations(range(width), size)
        for sides in itertools.product((0, 1), repeat=size)
    ]
    return np.array(found, np.intp).reshape(-1, 3).T.copy()


def _in_order(sample: ColumnSample, at: int, logs: Array) -> Array:
    """The powers of each product that rises wherever the column does, in some pairs of rows."""
    own, width = sample.values[:, at], logs.shape[1]
    rows = np.flatnonzero(_telling(sample, at, own) & (own > 0))
    rows = rows[np.argsort(own[rows], kind="stable")]
    lower = np.concatenate([rows[:-lag] for lag in _LAGS])
    upper = np.concatenate([rows[lag:] for lag in _LAGS])
    rises = (logs[upper] - logs[lower])[own[lower] * (1 + _NOISE) < own[upper]]
    left = _products(width if len(rises) >= _FEWEST_PAIRS else 0)
    for pair in np.column_stack([np.zeros(len(rises)), rises, -rises]):
        if not left.size:
            break
        left = left[:, pair[left[0]] + pair[left[1]] + pair[left[2]] > _NOISE / 2]
    taken = (left.T[:_MOST_TRIED, :, None] == np.arange(1, 2 * width + 1)).sum(axis=1)
    return np.asarray(taken[:, :width] - taken[:, width:])


def _equation(
    sample: ColumnSample, at: int, inputs: Array, powers: Array
) -> FunctionEquation | None:
    """If all rows are in order. It has a text if the column is a multiple of the product."""
    own = sample.columns[at].values
    factors = [sample.columns[e].values ** float(p) for e, p in zip(inputs, powers, strict=True)]
    product = np.prod(factors, axis=0)
    rows = _telling(sample, at, own) & np.isfinite(product)
    product, own = np.unique([product[rows], own[rows]], axis=1)  # A copy is no more evidence.
    if len(own) < 2 or not evidence(own, 0) > _STRONG:
        return None
    order = np.argsort(own, kind="stable")
    highest, later = np.maximum.accumulate(product[order])[:-1], product[order][1:]
    if (later < highest - _NOISE * np.abs(highest)).any():
        return None
    factor, pattern = _constant(own[product != 0] / product[product != 0]), None
    if factor is not None:
        signs, places = np.where(powers > 0, "*", "/"), np.argsort(-powers, kind="stable")
        pattern = (factor + "".join(f" {signs[e]} {{{e}}}" for e in places)).removeprefix("1 * ")
    return FunctionEquation(at, tuple(inputs.tolist()), pattern)


def _constant(ratios: Array) -> str | None:
    """As a person would have written it, if they are all one number."""
    middle = float(np.median(ratios))
    if not 0 < middle < np.inf or not (error := float(np.ptp(ratios))) <= _NOISE * middle:
        return None
    for digits in range(1, 16):
        direct, inverse = (float(f"{each:.{digits}g}") for each in (middle, 1 / middle))
        if abs(direct - middle) <= error:
            return f"{direct:.15g}"
        if abs(1 / inverse - middle) <= error:
            return f"1 / {inverse:.15g}"
    return repr(middle)


def caps(sample: ColumnSample, derived: Derived) -> Iterator[FunctionEquation]:
    """Such as `min(Amount, 10 * Income)`: it copies one column, but for a multiple of another."""
    if len(sample.columns) > WIDE:
        return
    values = sample.values
    for at in np.flatnonzero(sample.distinct > _FEW_VALUES).tolist():
        own = values[:, [at]]
        for function, beyond in (("min", own > values), ("max", own < values)):
            is_copied = ((own == values).sum(axis=0) >= _DECISIVE_ROWS) & ~beyond.any(axis=0)
            for source in np.flatnonzero(is_copied).tolist():
                rows = np.abs(own[:, 0] - values[:, source]) > 0
                if at not in derived and len(np.unique(own[rows])) >= _DECISIVE_ROWS:
                    yield from _capped(function, at, source, own[rows] / values[rows])


def _capped(function: str, at: int, source: int, ratios: Array) -> Iterator[FunctionEquation]:
    for cap in np.flatnonzero(np.ptp(ratios, axis=0) <= _NOISE * ratios[0]).tolist():
        if cap not in (at, source) and (factor := _constant(ratios[:, cap])):
            yield FunctionEquation(at, (source, cap), f"{function}({{0}}, {factor} * {{1}})")
