"""The terms of a linear predictor, each a product of factors, as a formula lists them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from paribus.core.aliases import Level
from paribus.core.arrays import Array, Name
from paribus.data.expression import Expression


@dataclass(frozen=True)
class Amount:
    """A number, by arithmetic on columns."""

    formula: Expression

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.formula.columns


@dataclass(frozen=True)
class Category:
    """One column's level, under any contrasts. Some must reach the library `as_numbers`."""

    column: Name
    levels: tuple[Level, ...]
    as_numbers: bool = False

    @property
    def columns(self) -> tuple[Name, ...]:
        return (self.column,)


@dataclass(frozen=True)
class Spline:
    """Polynomials of one column, between each two of the ascending `knots`.

    Beyond those it is "flat" or "straight", or the outer polynomials are "continued".
    """

    column: Name
    knots: tuple[float, ...]
    degree: int
    beyond: Literal["flat", "straight", "continued"]

    @property
    def columns(self) -> tuple[Name, ...]:
        return (self.column,)


@dataclass(frozen=True)
class Opaque:
    """Whatever only the library can compute, as its `code` says."""

    code: str
    columns: tuple[Name, ...]


@dataclass(frozen=True)
class Switch:
    """One of two values, as `truth` is 1 or 0. That compares the column of each of the `marks` with
    its number or text, and depends on nothing else."""

    code: str
    truth: Expression
    marks: tuple[tuple[Name, float | str], ...]

    @property
    def columns(self) -> tuple[Name, ...]:
        return tuple(dict.fromkeys(name for name, _ in self.marks))


Factor = Amount | Category | Spline | Switch | Opaque


@dataclass(frozen=True)
class DesignTerm:
    """`span` has its columns of the design matrix."""

    factors: tuple[Factor, ...]
    span: Sequence[int]

    @property
    def columns(self) -> tuple[Name, ...]:
        return tuple(dict.fromkeys(name for each in self.factors for name in each.columns))


@dataclass(frozen=True)
class Design:
    """`matrix` is the library's own way from a frame of `columns` to the design matrix."""

    columns: tuple[Name, ...]
    terms: tuple[DesignTerm, ...]
    matrix: Callable[[pd.DataFrame], Array]

    @property
    def factors(self) -> list[Factor]:
        return [factor for term in self.terms for factor in term.factors]

    @property
    def levels(self) -> dict[Name, tuple[Level, ...]]:
        return {each.column: each.levels for each in self.factors if isinstance(each, Category)}


def plain_terms(names: Sequence[Name]) -> tuple[DesignTerm, ...]:
    """For a design matrix that is these columns as they are."""
    return tuple(
        DesignTerm((Amount(Expression.column(name)),), [at]) for at, name in enumerate(names)
    )
