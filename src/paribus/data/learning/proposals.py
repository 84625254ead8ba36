"""Equations that a sample suggests. A sum of columns is a linear relation between them, a product
is one between their logarithms, and a ratio of sums is one between their products in pairs."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from paribus.core.arrays import Array
from paribus.data.learning import fits
from paribus.data.learning.columns import COMPUTED, WIDE, ColumnSample
from paribus.data.learning.equations import (
    POWERS,
    ColumnProduct,
    FunctionEquation,
    ProductEquation,
    Sum,
    round_number,
)
from paribus.data.rounding import NOISE

_FEW_VALUES = 8
"""A column with no more values than this needs all of them to show its formula."""
_LARGE = 1_000
"""Where most values are above this, `log(x + 1)` is so near to `log(x)` that one term serves."""
_SHIFTS = np.array([0, 1, *(float(f"1e-{digits}") for digits in range(1, 13))])
"""What people add to a denominator, to keep it from 0."""
_MOST_IN_RATIOS = 48
"""The search for ratios of sums takes time with the fourth power of the columns."""
_POOLS, _POOL_WIDTH = 24, 12
"""So in a wider table it looks only at so many sets of so many columns."""
_VARIED_ROWS = 10
_DECISIVE_ROWS = 3
"""Those in which a column alone is the largest, for it to count as an input of a maximum."""
FEWEST_ROWS, _FEW_ROWS = 4, 60
_ALL_DIGITS = 1e-11
_ERRORS = 6
"""Standard errors by which a round number may miss its estimate. All rows check it afterwards."""
_SINGLE = 1e-7
"""The relative precision of float32."""
_LOGARITHMS: dict[str, Callable[[Array], Array]] = {
    "log({})": np.log,
    "log1p({})": np.log1p,
    "log({} + 1)": np.log1p,
    "log({}) / log(10)": np.log10,
    "log({} + 1) / log(10)": lambda x: np.log10(x + 1),
    "log({}) / log(2)": np.log2,
}


def _leads(
    sample: ColumnSample, targets: Array, rounding: Array, terms: Array, owners: Array
) -> list[fits.Lead]:
    """From the column that looks most like a computed one, down. Terms go the other way."""
    values = sample.values
    # A cap piles rows up at an end, and they say nothing about the formula.
    piled = (values == sample.low) | (values == sample.high) | (values == sample.median)
    usable = np.isfinite(targets) & ~(piled & (sample.distinct > _FEW_VALUES))
    usable &= sample.distinct > 2
    own = owners == np.arange(len(sample.columns))[:, None]
    task = fits.Regressions(np.where(usable, targets, 0), usable, rounding, terms, own)
    return [
        fits.Lead(each.target, each.terms[np.argsort(sample.rank[owners[each.terms]])], each.rows)
        for each in sorted(fits.promising(task), key=lambda each: -sample.rank[each.target])
    ]


def filled(values: Array) -> Array:
    """A missing term counts as 0, as it does in pandas' sums."""
    return np.where(np.isfinite(values), values, 0)


def sums(sample: ColumnSample, derived: Collection[int]) -> Iterator[Sum]:
    """The caller adds to `derived` as it goes. What it adds is no term of a later sum."""
    earlier, terms = set(derived), filled(sample.values)
    for lead in _leads(sample, sample.values, sample.unit / 2, terms, np.arange(terms.shape[1])):
        if lead.target not in derived:
            inputs = [int(at) for at in lead.terms if at not in derived or at in earlier]
            monomials = [(at,) for at in inputs]
            if found := sum_of(terms, lead.rows, (lead.target,), monomials):
                yield found


def sum_of(
    values: Array, rows: Array, target: ColumnProduct, monomials: Sequence[ColumnProduct]
) -> Sum | None:
    """The target in these monomials of the columns, if all of the coefficients are round."""
    if not monomials:
        return None
    y = filled(values[:, target][rows]).prod(axis=1)
    terms = filled(np.column_stack([values[:, each].prod(axis=1) for each in monomials])[rows])
    if (fit := fits.sparse_fit(y, terms)) is None:
        return None
    coefficients = {target: -1.0}
    for at, estimate, error in zip(fit.terms, fit.coefficients, fit.errors, strict=True):
        if (number := round_number(estimate, _ERRORS * error + _SINGLE * abs(estimate))) is None:
            return None
        coefficients[monomials[at]], y = number, y - number * terms[:, at]
    rest = float(y.mean())
    error = _ERRORS * max(fit.noise, float(y.std())) / np.sqrt(len(y)) + 1e-9 * abs(rest)
    if abs(rest) <= error:
        return Sum(coefficients)
    constant = float(round(rest)) if abs(round(rest) - rest) <= error else round_number(rest, error)
    return None if constant is None else Sum(coefficients | {(): constant})


def products(sample: ColumnSample, derived: Collection[int]) -> Iterator[ProductEquation]:
    """The caller adds to `derived` as it goes. What it adds is no factor of a later product."""
    earlier, width = set(derived), len(sample.columns)
    logs = np.log(np.abs(sample.values))
    small = (sample.low >= 0) & (sample.median < _LARGE) & (sample.distinct > 2)
    counts = np.flatnonzero(small & ((sample.low == 0) | (sample.decimals == 0)))
    terms = filled(np.column_stack([logs, np.log1p(sample.values[:, counts])]))
    owners = np.concatenate([np.arange(width), counts])
    present = np.isfinite(logs)
    size = np.exp(filled(logs).sum(axis=0) / np.maximum(present.sum(axis=0), 1))
    for lead in _leads(sample, logs, sample.unit / size, terms, owners):
        if lead.target in derived:
            continue
        inputs = [at for at in lead.terms if owners[at] not in derived or owners[at] in earlier]
        fit = inputs and fits.sparse_fit(logs[lead.rows, lead.target], terms[:, inputs][lead.rows])
        if fit:
            powers = np.bincount(owners[inputs][fit.terms], fit.coefficients)
            yield from _product_of(sample, lead, powers)


def products_in_few_rows(
    sample: ColumnSample, derived: Collection[int]
) -> Iterator[ProductEquation]:
    """Too few rows for least squares can still match all the digits of a computed column.

    Each logarithm is boiled down to one number, and up to three of those must add up.
    """
    count, width = sample.values.shape
    if count > _FEW_ROWS or width > _MOST_IN_RATIOS:
        return
    terms = np.column_stack([np.log(np.abs(sample.values)), np.log1p(sample.values)])
    owners = np.tile(np.arange(width), 2)
    for target in np.flatnonzero(sample.fineness == COMPUTED).tolist():
        rows = np.flatnonzero(np.isfinite(terms[:, target]))[: 2 * FEWEST_ROWS]
        if target in derived or len(rows) < FEWEST_ROWS:
            continue
        weights = np.sqrt(np.arange(len(rows)) + np.pi)  # Any with no simple ratio would do.
        marks = (weights - weights.mean()) @ terms[rows]
        is_free = (sample.rank[owners] < sample.rank[target]) & ~np.isin(owners, list(derived))
        usable = np.flatnonzero(is_free & np.isfinite(marks) & (np.abs(marks) > _ALL_DIGITS))
        if (powers := _adding_up(marks[target], marks[usable])) is not None:
            lead = fits.Lead(target, usable, rows)
            yield from _product_of(sample, lead, np.bincount(owners[usable], powers))


def _adding_up(total: float, marks: Array) -> Array | None:
    """How often each is added or subtracted, if three or fewer make the total."""
    signed = np.concatenate([[0], marks, -marks])
    pairs = (signed[:, None] + signed).ravel()
    order = np.argsort(pairs, kind="stable")
    near = order[np.searchsorted(pairs[order][:-1], total - signed - _ALL_DIGITS)]
    thirds = np.flatnonzero(np.abs(pairs[near] + signed - total) <= _ALL_DIGITS)
    if not len(marks) or not len(thirds):
        return None
    times = np.bincount([thirds[0], *divmod(near[thirds[0]], len(signed))], minlength=len(signed))
    return np.asarray(times[1 : len(marks) + 1] - times[len(marks) + 1 :])


def _product_of(
    sample: ColumnSample, lead: fits.Lead, estimates: Array
) -> Iterator[ProductEquation]:
    rounded = np.round(2 * estimates) / 2
    powers = {int(at): float(rounded[at]) for at in np.flatnonzero(rounded)}
    is_round = np.abs(estimates - rounded).max() < 0.15
    if not (powers and is_round and all(abs(each) in POWERS for each in powers.values())):
        return
    shifts = dict.fromkeys(powers, 0.0)
    for at in 2 * [at for at in powers if sample.low[at] >= 0]:
        shifts[at] = _best_shift(sample, lead.target, powers, shifts, at)
    ratios = _quotients(sample, lead.target, powers, shifts)[lead.rows]
    if not len(ratios := ratios[np.isfinite(ratios)]):
        return
    estimate = float(np.median(ratios))
    scatter = float(np.quantile(np.abs(ratios - estimate), 0.9))
    error = _ERRORS * scatter / np.sqrt(len(ratios)) + _SINGLE * abs(estimate)
    if (constant := round_number(estimate, error)) is not None:
        yield ProductEquation(
            {lead.target: 1.0} | {at: -p for at, p in powers.items()}, constant, shifts
        )


def _quotients(
    sample: ColumnSample, target: int, powers: dict[int, float], shifts: dict[int, float]
) -> Array:
    """What is left of the target, once the factors are divided out."""
    factors = [(sample.values[:, at] + shifts[at]) ** power for at, power in powers.items()]
    return np.asarray(sample.values[:, target] / np.prod(factors, axis=0))


def _best_shift(
    sample: ColumnSample, target: int, powers: dict[int, float], shifts: dict[int, float], at: int
) -> float:
    """The one that leaves the most constant quotient. It has to do clearly better than none."""
    others = {each: power for each, power in powers.items() if each != at}
    rest, x = _quotients(sample, target, others, shifts), sample.values[:, at]
    rows = np.isfinite(rest + x) & (rest != 0)
    if not rows.any():
        return 0.0
    logs = np.log(np.abs(rest[rows])) - powers[at] * np.log(x[rows] + _SHIFTS[:, None])
    errors = np.abs(logs - np.median(logs, axis=1, keepdims=True))
    # On a logarithmic scale, so that gaining ten digits on most rows outweighs some wrong rows.
    loss = np.log(np.fmin(errors, 1) + 1e-15).mean(axis=1)
    return float(_SHIFTS[loss.argmin()]) if loss.min() < loss[0] - 0.5 else 0.0


def ratios(sample: ColumnSample, derived: Collection[int]) -> Iterator[Sum]:
    """Such as `(a + b) / c`, `a / (a + b)` or `a * b + c`. Times one column, the rest is linear."""
    for pool in _pools(sample, derived):
        yield from _ratios(sample, pool, derived)
    if derived:  # Their own equations can hide others, so they join in only now.
        for pool in _pools(sample, ()):
            yield from _ratios(sample, pool, ())


def _pools(sample: ColumnSample, left_out: Collection[int]) -> Iterator[Array]:
    """All columns if they are few. Else those that others explain best, each with those others."""
    varied = (sample.values != sample.median).sum(axis=0) >= _VARIED_ROWS
    pool = np.array([at for at in np.argsort(sample.rank) if varied[at] and at not in left_out])
    most = min(_MOST_IN_RATIOS, len(sample.values) // 3)
    if len(pool) <= most:
        yield from [pool] if len(pool) > 1 else []
        return
    # By rank, since a ratio has long tails.
    ranks = np.argsort(np.argsort(filled(sample.values[:, pool]), axis=0, kind="stable"), axis=0)
    targets = np.flatnonzero(sample.fineness[pool] > 0)
    for chosen in fits.neighbourhoods(ranks, targets, _POOLS, min(most, _POOL_WIDTH)):
        yield pool[np.sort(chosen)]


def _ratios(sample: ColumnSample, pool: Array, left_out: Collection[int]) -> Iterator[Sum]:
    pool = pool[fits.independent(filled(sample.values[:, pool]))]
    for pivot, partner, rows in _pairs_that_fit(sample, pool):
        if pivot not in left_out and partner not in left_out:
            free = [int(at) for at in pool if at not in left_out]
            monomials: list[ColumnProduct] = [(at,) for at in free]
            monomials += [(pivot, at) for at in free if at not in (pivot, partner)]
            if found := sum_of(sample.values, rows, (pivot, partner), monomials):
                yield found


def _pairs_that_fit(sample: ColumnSample, pool: Array) -> Iterator[tuple[int, int, Array]]:
    """Two columns whose product the others explain, with or without the first as a factor."""
    values, width = filled(sample.values[:, pool]), len(pool)
    # Rounding must be fine enough to tell a formula from a trend.
    relative_unit = sample.unit[pool] / values.std(axis=0)
    pivots = np.flatnonzero((relative_unit < 0.1) & (sample.distinct[pool] > _FEW_VALUES))
    if not len(pivots):
        return
    plain = fits.standardised(values).T
    design = np.ones((len(pivots), 2 * width + 1, len(values)))
    design[:, :width], design[:, width:-1] = plain, plain[pivots, None] * plain
    design[np.arange(len(pivots)), width + pivots] = 0
    present = np.isfinite(sample.values[:, pool[pivots]]).T
    design *= present[:, None]
    gram = design @ design.transpose(0, 2, 1)
    sizes = np.einsum("pkk->pk", gram)[:, width:-1] + 1e-300
    inverse = np.linalg.inv(gram + 1e-11 * len(values) * np.eye(2 * width + 1))
    unexplained = np.sqrt(1 / np.abs(np.einsum("pkk->pk", inverse)[:, width:-1]) / sizes)
    allowed = 10 * NOISE + relative_unit[pivots] * (sample.decimals[pool[pivots]] > 0)
    fitting = (unexplained.min(axis=1) <= allowed) & (present.sum(axis=1) > 2 * width + 10)
    for at in np.flatnonzero(fitting)[::-1]:
        yield int(pool[pivots[at]]), int(pool[unexplained[at].argmin()]), present[at]


def functions(sample: ColumnSample, derived: Collection[int]) -> Iterator[FunctionEquation | Sum]:
    """Logarithms, which are known by their ends, and two-valued columns that move in step."""
    order = np.argsort(sample.high)
    slack = sample.unit / 2 + NOISE * np.abs(sample.high)
    reach = min(float(slack[sample.decimals > 0].max(initial=0)), 0.05)
    for pattern, function in _LOGARITHMS.items():
        low, high = function(sample.low), function(sample.high)
        starts, ends = np.searchsorted(sample.high[order], [high - reach, high + reach])
        for source in np.flatnonzero((ends > starts) & (sample.distinct > 2)):
            near = order[starts[source] : ends[source]]
            gaps = abs(sample.high[near] - high[source])
            if np.isfinite(low[source]):
                gaps = np.maximum(gaps, abs(sample.low[near] - low[source]))
            for target in near[(gaps <= slack[near]) & (sample.decimals[near] > 0)][:4]:
                if target != source and target not in derived:
                    yield FunctionEquation(int(target), (int(source),), pattern)
    first: dict[bytes, int] = {}
    for at in map(int, np.flatnonzero(sample.distinct == 2)):
        twin = first.setdefault((sample.values[:, at] == sample.high[at]).tobytes(), at)
        if twin != at and at not in derived:
            factor = sample.high[at] / sample.high[twin]
            if (number := round_number(factor, _SINGLE * abs(factor))) is not None:
                yield Sum({(at,): -1.0, (twin,): number})


def extremes(sample: ColumnSample, derived: Collection[int]) -> Iterator[FunctionEquation]:
    """A column that is the largest, or the least, of some others in every row of the sample."""
    if len(sample.columns) > WIDE:
        return
    for function, values in (("max", sample.values), ("min", -sample.values)):
        # A few rows leave hardly any column that always equals another, and so may be a target.
        first = values[:_VARIED_ROWS, :, None] == values[:_VARIED_ROWS, None]
        likely = (first.sum(axis=2) > 1).sum(axis=0) >= np.isfinite(values[:_VARIED_ROWS]).sum(0)
        for at in np.flatnonzero(likely & (sample.distinct > 2)):
            own = values[np.isfinite(values[:, at])]
            equal = (own == own[:, [at]]) & ~(own > own[:, [at]]).any(axis=0)
            equal[:, [at, *derived]] = False
            inputs = equal[equal.sum(axis=1) == 1].sum(axis=0) >= _DECISIVE_ROWS
            if inputs.sum() > 1 and equal[:, inputs].any(axis=1).all() and at not in derived:
                places = tuple(np.flatnonzero(inputs).tolist())
                yield FunctionEquation(
                    int(at), places, f"{function}({', '.join(['{}'] * len(places))})"
                )


IN_ORDER = (functions, sums, products, products_in_few_rows, extremes, ratios)
"""The simpler kinds first, so that later ones can build on what those have found."""
