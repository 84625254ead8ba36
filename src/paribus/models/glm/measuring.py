"""What one term adds to the linear predictor, as a formula.

Contrasts and bases are never imitated: the library's own design matrix is measured, at each level
and at as many points of a spline as settle its polynomials.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from paribus.core.aliases import Level
from paribus.core.arrays import Array, Name
from paribus.core.errors import NotExactError
from paribus.core.isolation import muted
from paribus.data.columns import level_numbers
from paribus.data.expression import Expression
from paribus.models.glm.design import Amount, Category, Design, DesignTerm, Spline, Switch

_MOST_CELLS = 512
"""Of the levels of an interaction, times the pieces of its spline. Each lengthens its formula."""
_TRIAL_VALUES = (1.5, 0.375, 37.0, -1.5)
"""For a column whose own value makes a factor 0, which then tells nothing of its weight."""
_BESIDE = 2.0**-7
"""How far from a compared number its column is tried: near, so as to stay within a spline."""
_SPLINE_ERROR = 1e-10
"""As a share of the spline's size. Solving for a polynomial's coefficients loses about 1e-14."""


def total(parts: Sequence[Expression]) -> Expression:
    """In pairs, so that a long sum is no deep one."""
    if len(parts) < 2:
        return parts[0] if parts else Expression.number(0)
    half = len(parts) // 2
    return Expression.of("+", total(parts[:half]), total(parts[half:]))


def product(parts: Sequence[Expression]) -> Expression:
    kept = [each for each in parts if each != Expression.number(1)] or [Expression.number(1)]
    return reduce(lambda a, b: Expression.of("*", a, b), kept)


def amounts_of(term: DesignTerm) -> Expression:
    formulas = (each.formula for each in term.factors if isinstance(each, Amount))
    return product(sorted(formulas, key=repr))


def clamped(slope: Expression, levels: Mapping[Name, Sequence[Level]]) -> Expression:
    """A function of levels alone, between its least and its greatest value. That changes nothing,
    but shows interval arithmetic the sign of a slope that is a sum over levels."""
    own = [levels.get(name, ()) for name in slope.columns]
    if not own or not 0 < math.prod(map(len, own)) <= _MOST_CELLS:
        return slope
    grids = np.meshgrid(*(level_numbers(_cells(each)) for each in own))
    values = slope(dict(zip(slope.columns, grids, strict=True)).__getitem__)
    return Expression.of("min", Expression.of("max", slope, values.min()), values.max())


@dataclass(frozen=True)
class Measurer:
    """`row` is any one that the model answers. `weights` has a column for each raw score."""

    design: Design
    weights: Array
    row: pd.DataFrame

    def added(self, term: DesignTerm, changes: dict[Name, Array]) -> Array:
        """The term's part of the raw scores, for the row with these values."""
        count = len(next(iter(changes.values())))
        frame = self.row.iloc[np.zeros(count, np.int64)].reset_index(drop=True)
        for name, values in changes.items():
            frame[name] = pd.Series(values).infer_objects()
        try:
            with muted():
                matrix = self.design.matrix(frame)
        except Exception:  # The formula's functions may raise anything.
            return np.full((count, self.weights.shape[1]), np.nan)
        return np.asarray(matrix[:, term.span] @ self.weights[list(term.span)])

    def table(self, term: DesignTerm, category: Category) -> Array:
        """For a term of one category: a line for each level, and a last for a missing value."""
        known, missing = (_cells(each) for each in (category.levels, [None]))
        return np.vstack([self.added(term, {category.column: e}) for e in (known, missing)])

    def slopes(self, term: DesignTerm) -> list[Expression]:
        """For each raw score, what the term adds for each unit of its `amounts_of`."""
        amounts = amounts_of(term)
        categories = [each for each in term.factors if isinstance(each, Category)]
        splines = [each for each in term.factors if isinstance(each, Spline)]
        switches = [each for each in term.factors if isinstance(each, Switch)]
        if not (categories or splines or switches) and len(term.span) == 1:
            return list(map(Expression.number, self.weights[term.span[0]]))
        named = [
            name for each in term.factors if not isinstance(each, Amount) for name in each.columns
        ]
        if len(splines) > 1 or not named:
            raise NotExactError("its formula multiplies splines")
        if len({*named}) < len(named):
            raise NotExactError("its formula multiplies two terms of one column")
        spline = splines[0] if splines else None
        pieces = len(spline.knots) - 1 if spline else 1
        if (
            np.prod([len(each.levels) for each in categories]) * 2 ** len(switches) * pieces
            > _MOST_CELLS
        ):
            raise NotExactError(f"its formula has an interaction of over {_MOST_CELLS} cells")
        cells = list(itertools.product(*map(_levels, categories), *map(self._sides, switches)))
        settings = [dict(pair for each in cell for pair in each.values.items()) for cell in cells]
        points = _points(spline).ravel() if spline else np.zeros(1)
        grid = {
            name: _cells([each[name] for each in settings]).repeat(len(points))
            for name in settings[0]
        }
        if spline:
            grid[spline.column] = np.tile(points, len(cells))
        measured = self._per_unit(term, amounts, grid).reshape(len(cells), len(points), -1)
        flags = [product([each.flag for each in cell]) for cell in cells]

        def formula(values: Array) -> Expression:
            parts = [
                product([flag, _curve(spline, own) if spline else Expression.number(own[0])])
                for flag, own in zip(flags, values, strict=True)
                if own.any()
            ]
            return total(parts)

        return [formula(values) for values in np.moveaxis(measured, 2, 0)]

    def _sides(self, switch: Switch) -> list["_Case"]:
        """With values of its columns at which it is off, and others at which it is on."""
        options = [self._about(name, switch) for name in switch.columns]
        found: dict[float, dict[Name, Level]] = {}
        for values in itertools.islice(itertools.product(*options), _MOST_CELLS):
            numbers = dict(zip(switch.columns, level_numbers(_cells(values)), strict=True))
            truth = float(switch.truth(numbers.__getitem__))
            found.setdefault(truth, dict(zip(switch.columns, values, strict=True)))
        if set(found) != {0, 1}:
            raise NotExactError(f"its formula has {switch.code}, which can't be measured")
        off = Expression.of("-", 1, switch.truth)
        return [_Case(found[0], off), _Case(found[1], switch.truth)]

    def _about(self, name: Name, switch: Switch) -> Sequence[Level]:
        """Values to try. The row's own is first, since every other term is known to take that."""
        if name in self.design.levels:
            return self.design.levels[name]
        values: list[Level] = [self.row[name].iloc[0]]
        for mark in (mark for column, mark in switch.marks if column == name):
            if isinstance(mark, str):
                values += [mark, f"not {mark}"]
            else:
                values += [mark + _BESIDE, mark - _BESIDE, mark]
        return values

    def _per_unit(self, term: DesignTerm, amounts: Expression, grid: dict[Name, Array]) -> Array:
        """What the term adds on this grid, for each unit of the product of its amounts."""
        count = len(next(iter(grid.values())))
        for trial in self._trials([name for name in amounts.columns if name not in grid]):
            changes = {name: np.full(count, value) for name, value in trial.items()} | grid
            units = amounts(lambda name, own=changes: own[name].astype(np.float64))  # type: ignore[misc]
            if (np.isfinite(units) & (units != 0)).all():
                found = self.added(term, changes) / np.reshape(units, (-1, 1))
                if np.isfinite(found).all():
                    return np.asarray(found)
        raise NotExactError("a term of its formula can't be measured")

    def _trials(self, names: list[Name]) -> Iterator[dict[Name, float]]:
        yield {name: float(self.row[name].iloc[0]) for name in names}
        splines = {each.column: each for each in self.design.factors if isinstance(each, Spline)}
        for at, value in enumerate(_TRIAL_VALUES):
            yield {
                name: float(_points(splines[name]).flat[at]) if name in splines else value
                for name in names
            }


def _cells(levels: Sequence[Level]) -> Array:
    return np.fromiter(levels, object, len(levels))


@dataclass(frozen=True)
class _Case:
    """A factor's `flag` is 1 at these `values` of its columns, and wherever it is the same."""

    values: Mapping[Name, Level]
    flag: Expression


def _levels(category: Category) -> list[_Case]:
    return [_Case({category.column: each}, _flag(category, each)) for each in category.levels]


def _flag(category: Category, level: Level) -> Expression:
    """1 at this level and 0 at the others, from the numbers by which formulas know levels."""
    numbers = level_numbers(_cells(category.levels))
    gap = np.diff(np.sort(numbers)).min(initial=1.0)
    if not gap > 0 or not np.isfinite(numbers).all():
        raise NotExactError(f"the levels of {category.column!r} can't be told apart as numbers")
    away = Expression.of(
        "-", Expression.column(category.column), numbers[category.levels.index(level)]
    )
    # Half the gap, so that no rounding leaves a trace at the next level.
    distance = Expression.of("/", Expression.of("abs", away), gap / 2)
    return Expression.of("max", Expression.of("-", 1, distance), 0)


def _shares(degree: int) -> Array:
    """Chebyshev's points from 0 to 1, with both ends, and two more than settle a polynomial."""
    return np.asarray((1 - np.cos(np.linspace(0, np.pi, degree + 3))) / 2)


def _points(spline: Spline) -> Array:
    """A line for each piece. Neighbours share a knot, at which a jump would show as a misfit."""
    knots = np.array(spline.knots)
    points = knots[:-1, None] + np.diff(knots)[:, None] * _shares(spline.degree)
    return np.asarray(np.clip(points, knots[:-1, None], knots[1:, None]))


def _curve(spline: Spline, values: Array) -> Expression:
    """Its value at the first knot, plus the rise of each piece up to the column's value. Interval
    arithmetic bounds that well, since nothing in it cancels."""
    knots, column = np.array(spline.knots), Expression.column(spline.column)
    values = values.reshape(len(knots) - 1, -1)
    shares = (_points(spline) - knots[:-1, None]) / np.diff(knots)[:, None]
    parts = [Expression.number(values[0, 0])]
    for at, (low, high) in enumerate(itertools.pairwise(spline.knots)):
        powers = shares[at, :, None] ** np.arange(1, spline.degree + 1)
        rises = values[at] - values[at, 0]
        weights = np.linalg.lstsq(powers, rises)[0]
        if np.abs(powers @ weights - rises).max() > _SPLINE_ERROR * np.abs(values).max():
            raise NotExactError("a spline of its formula is no polynomial between its knots")
        share = Expression.of("/", Expression.of("-", column, low), high - low)
        is_first, is_last, held = at == 0, at == len(values) - 1, share
        if not (is_first and spline.beyond == "continued"):
            held = Expression.of("max", held, 0)
        if not (is_last and spline.beyond == "continued"):
            held = Expression.of("min", held, 1)
        parts.append(_polynomial(held, weights))
        if is_first and spline.beyond == "straight":
            parts.append(Expression.of("*", Expression.of("min", share, 0), weights[0]))
        if is_last and spline.beyond == "straight":
            past = Expression.of("max", Expression.of("-", share, 1), 0)
            parts.append(Expression.of("*", past, weights @ np.arange(1, len(weights) + 1)))
    return total(parts)


def _polynomial(x: Expression, weights: Array) -> Expression:
    """By Horner's rule, from the first power on."""
    made = Expression.number(0)
    for weight in weights[::-1].tolist():
        inner = Expression.of("+", made, weight) if made.columns else Expression.number(weight)
        made = Expression.of("*", inner, x)
    return made
