"""Least squares that proposes: which few terms add up to a column, in most rows?

`promising` fits every target at once, roughly. It leaves out the rows that fit worst, so that a cap
or a few wrong rows hide no formula, and exchanges weak terms for better ones, so that it works with
more terms than rows. `sparse_fit` then reduces one such fit to the terms that matter.
"""

from dataclasses import dataclass

import numpy as np

from paribus.core.arrays import Array

_ROUNDS = 6
_KEPT_SHARE = 0.75
"""Of the rows: those that fit best."""
_PROGRESS = 0.75
"""A target gets another round while its typical residual shrinks to this share."""
_FEWEST_TO_TRIM = 40
_WORK = 60_000
"""Targets times the square of their terms. It bounds the time of a round, whatever the width."""
_FEWEST_TERMS, _MOST_TERMS = 10, 100
_RIDGE = 1e-10
_EXACT = 1e-7
"""Of a target's standard deviation: a residual that no further round could improve."""
_NEARLY_EXACT = 2e-3
"""Leaves room for `log(x + 1)` to be taken for `log(x)`, where x is large."""
_COARSEST = 0.15
"""A column whose rounding is a larger share of its deviation would fit too many formulas."""
_MOST_TARGETS = 48
_LOOSEST = 0.3
"""The share of a column's variance that a straight line may leave, if it is a formula."""
_SIGNIFICANT = 5.0
"""Standard errors."""
_DEPENDENT = 1e-5
"""The share of a term that others may leave unexplained, as float32 does, if it adds nothing."""


@dataclass(frozen=True)
class Regressions:
    """Targets to explain by terms. Each array has two of the axes rows, targets and terms."""

    targets: Array
    usable: Array
    """Where a target has a value that says something about its formula."""
    rounding: Array
    """For each target, how far the rounding of a typical value may move it."""
    terms: Array
    """All finite."""
    own: Array
    """Which terms are made of the target's own column."""


@dataclass(frozen=True)
class Lead:
    """On these rows of the sample, some of these terms may add up to the target."""

    target: int
    terms: Array
    rows: Array


@dataclass(frozen=True)
class Fit:
    """`errors` are the coefficients' standard errors, and `noise` that of a single row."""

    terms: Array
    coefficients: Array
    errors: Array
    noise: float


def standardised(values: Array) -> Array:
    centred = values - values.mean(axis=0)
    size = np.sqrt(np.square(centred).mean(axis=0))
    return np.asarray(centred / np.where(size > 0, size, np.inf))


def promising(task: Regressions) -> list[Lead]:
    """The targets that some terms explain up to their rounding."""
    merit, targets = _affinities(task)
    if not len(targets):
        return []
    terms = standardised(task.terms)
    most = int(np.clip(np.sqrt(_WORK / len(targets)), _FEWEST_TERMS, _MOST_TERMS))
    kept, before = task.usable.T[targets], np.full(len(targets), np.inf)
    leads = []
    for round_ in range(_ROUNDS):
        y, usable = task.targets.T[targets], task.usable.T[targets]
        chosen, active = _best_terms(merit, most, usable.sum(axis=1))
        coefficients, residuals, misfit, deviation = _solved(y, terms, chosen, active, kept)
        misfit = np.where(usable, misfit, np.inf)
        typical = _quantile(np.where(usable, np.abs(residuals), np.inf), usable.sum(axis=1))
        limit = _quantile(misfit, usable.sum(axis=1))
        improving = (typical < _PROGRESS * before) & (typical > _EXACT * deviation)
        improving &= round_ < _ROUNDS - 1
        rounded = np.minimum(1.5 * task.rounding[targets], _COARSEST * deviation)
        fits = (typical <= np.maximum(_NEARLY_EXACT * deviation, rounded)) & (deviation > 0)
        for at in np.flatnonzero(fits & ~improving):
            rows = misfit[at] <= 4 * limit[at] + _EXACT * deviation[at]
            leads.append(Lead(int(targets[at]), chosen[at, active[at]], np.flatnonzero(rows)))
        if not improving.any():
            break
        few = usable.sum(axis=1, keepdims=True) < _FEWEST_TO_TRIM
        kept = usable & (few | (misfit <= limit[:, None]))
        targets, kept, before = targets[improving], kept[improving], typical[improving]
        merit = _next_merit(
            residuals[improving] * kept @ terms, chosen[improving], coefficients[improving]
        )
        merit[task.own[targets]] = -np.inf
    return leads


def _affinities(task: Regressions) -> tuple[Array, Array]:
    """The targets that the terms say much about, and for each of them how much each term does."""
    count, width = task.terms.shape
    ascending = np.sort(task.terms, axis=0)
    tail = count // 50
    # Clipped, so that one wild row decides nothing. A term that is nearly constant stays whole.
    low, high = ascending[tail], ascending[-1 - tail]
    terms = standardised(np.where(low < high, task.terms.clip(low, high), task.terms))
    itself = task.own.argmax(axis=1)
    enough = task.usable.sum(axis=0) >= _FEWEST_TERMS
    if 2 * width <= count:
        inverse = np.linalg.inv(terms.T @ terms / count + 1e-6 * np.eye(width))
        scale = np.sqrt(np.diag(inverse))
        # The variance inflation factor, against that which so many unrelated terms would give.
        targets = np.flatnonzero(enough & (scale[itself] ** 2 > 1.5 * count / (count - width)))
        merit = np.abs(inverse[itself[targets]] / scale)
        merit[task.own[targets]] = -np.inf
        return merit, targets
    single = terms.astype(np.float32)
    merit = np.abs(single[:, itself].T @ single)
    merit[task.own] = -np.inf
    # Among so many terms, chance alone gives a correlation of about this size.
    chance = np.sqrt(2 * np.log(width) / count) + 0.08 if width > count > 100 else 0
    targets = np.flatnonzero(enough & (merit.max(axis=1) > chance * count))
    return merit[targets], targets


def _best_terms(merit: Array, most: int, rows: Array) -> tuple[Array, Array]:
    """Each target's terms from the best down, and which of them its number of rows can carry."""
    most = min(most, merit.shape[1], int(rows.max()) // 3)
    chosen = np.argpartition(-merit, most - 1, axis=1)[:, :most]
    chosen = np.take_along_axis(chosen, np.argsort(-np.take_along_axis(merit, chosen, 1), 1), 1)
    allowed = np.take_along_axis(merit, chosen, 1) > -np.inf
    return chosen, allowed & (np.arange(most) < rows[:, None] // 3)


def _solved(
    y: Array, terms: Array, chosen: Array, active: Array, kept: Array
) -> tuple[Array, Array, Array, Array]:
    """The coefficients, the residuals, their size had the row been left out, and y's deviation."""
    design = np.ones((len(y), chosen.shape[1] + 1, y.shape[1]))
    np.multiply(terms.T[chosen], active[:, :, None], out=design[:, 1:])
    count = kept.sum(axis=1, keepdims=True)
    y = y - (y * kept).sum(axis=1, keepdims=True) / count
    weighted = design * kept[:, None]
    gram = weighted @ design.transpose(0, 2, 1) + _RIDGE * y.shape[1] * np.eye(design.shape[1])
    influence = np.linalg.inv(gram) @ weighted
    coefficients = influence @ y[:, :, None]
    residuals = y - (coefficients.transpose(0, 2, 1) @ design)[:, 0]
    leverage = np.einsum("tkr,tkr->tr", influence, design)
    misfit = np.abs(residuals) / np.maximum(1 - leverage, 1e-6)
    return coefficients[:, 1:, 0], residuals, misfit, np.sqrt((y * y * kept / count).sum(axis=1))


def _quantile(sizes: Array, counts: Array) -> Array:
    """Of each line's `counts` finite entries."""
    places = (_KEPT_SHARE * (counts - 1)).astype(np.int64)
    return np.asarray(np.sort(sizes, axis=1)[np.arange(len(sizes)), places])


def _next_merit(with_residuals: Array, chosen: Array, coefficients: Array) -> Array:
    """The stronger terms stay, and the others compete with those that fit what is left over."""
    merit = np.abs(with_residuals)
    merit /= merit.max(axis=1, keepdims=True) + 1e-300
    strength = np.abs(coefficients) / (np.abs(coefficients).max(axis=1, keepdims=True) + 1e-300)
    stays = strength > np.quantile(strength, 0.4, axis=1, keepdims=True)
    stays &= strength > 0
    own = np.take_along_axis(merit, chosen, 1)
    np.put_along_axis(merit, chosen, np.where(stays, 2 + strength, own), 1)
    return merit


def neighbourhoods(columns: Array, targets: Array, count: int, size: int) -> list[Array]:
    """The `count` targets that others explain best, each with the columns that a forward
    selection takes for it: in turn, the one that goes best with what is left over."""
    columns = standardised(columns).astype(np.float32)
    if len(targets) > _MOST_TARGETS:
        strongest = np.partition(np.abs(columns[:, targets].T @ columns), -2, axis=1)[:, -2]
        targets = targets[np.argsort(-strongest)[:_MOST_TARGETS]]
    chosen, left = targets[:, None], columns.T[targets]
    for _ in range(size - 1):
        merit = np.abs(left @ columns)
        np.put_along_axis(merit, chosen, -1, axis=1)
        chosen = np.column_stack([chosen, merit.argmax(axis=1)])
        basis = np.linalg.qr(columns.T[chosen[:, 1:]].transpose(0, 2, 1)).Q
        left -= (basis @ (left[:, None] @ basis).transpose(0, 2, 1))[:, :, 0]
    unexplained = np.square(left).mean(axis=1)
    return [chosen[at] for at in np.argsort(unexplained)[:count] if unexplained[at] < _LOOSEST]


def _triangle(columns: Array) -> Array:
    return np.asarray(np.linalg.qr(columns, mode="r"))


def independent(terms: Array) -> Array:
    """The positions of those terms that a constant and the ones before them don't add up to."""
    diagonal = np.abs(np.diag(_triangle(standardised(terms))))
    return np.flatnonzero(diagonal > _DEPENDENT * np.sqrt(len(terms)))


def sparse_fit(y: Array, terms: Array) -> Fit | None:
    """The terms that `y` needs beside a constant. Of terms that repeat others, the first serve."""
    kept = independent(terms)[: max(0, len(y) - 4)]
    scale, size = terms.std(axis=0), float(y.std())
    if not len(kept) or not size > 0:
        return None
    # The triangle of a QR decomposition stands for all the rows, and is quick to take apart.
    whole = _triangle(standardised(np.column_stack([terms[:, kept], y])))
    places = list(range(len(kept)))
    while places:
        triangle = _triangle(whole[:, [*places, -1]])
        inverse = np.linalg.inv(triangle[:-1, :-1])
        coefficients = inverse @ triangle[:-1, -1]
        noise = max(abs(triangle[-1, -1]) / np.sqrt(len(y) - len(places) - 1), 1e-11)
        inflation = np.sqrt(np.square(inverse).sum(axis=1))
        strength = np.abs(coefficients) / (noise * inflation)
        if strength.min() > _SIGNIFICANT:
            factor = size / scale[kept[places]]
            return Fit(
                kept[places], coefficients * factor, noise * inflation * factor, noise * size
            )
        # Weak terms can stand in for each other, and then go one at a time.
        idle = (strength < _SIGNIFICANT) & (np.abs(coefficients) < 1e-8)
        idle[strength.argmin()] = True
        places = [at for at, gone in zip(places, idle, strict=True) if not gone]
    return None
