"""Drawn tables whose every input can be listed: columns, dtypes, formulas and requirements."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import polars as pl
from differential.case import pick

import paribus

FORMULAS = {
    "{a} / {b}": lambda a, b: a / b,
    "{a} * {b}": lambda a, b: a * b,
    "{b} - {a}": lambda a, b: b - a,
    "({a} - 3) ** 2": lambda a, b: (a - 3) ** 2 + 0 * np.nan_to_num(b),
    "{a} / ({b} + 1) * 12": lambda a, b: a / (b + 1) * 12,
    "log1p(abs({a})) - {b}": lambda a, b: np.log1p(np.abs(a)) - b,
    "max({a}, 2 * {b})": lambda a, b: np.maximum(a, 2 * b),
    "round({a} / {b}, 1)": lambda a, b: np.round(a / b, 1),
}
REQUIREMENTS = {
    "{a} <= {b} + {start}": lambda a, b, start: a - b - start,
    "{a} + {b} >= {start}": lambda a, b, start: start - a - b,
}
"""Each with the amount by which an input breaks it."""


@dataclass(frozen=True)
class Column:
    """`values` are all that any row holds. `low` and `high` are the schema's bounds."""

    name: object
    values: list
    dtype: object
    keys: dict = field(default_factory=dict)

    @property
    def is_amount(self):
        return "levels" not in self.keys

    @cached_property
    def numbers(self):
        """Each value that is an amount, or each level's position; NaN for the others."""
        if not self.is_amount:
            return np.where(pd.isna(self.values), np.nan, np.arange(len(self.values)))
        numbers = np.array(self.values, dtype=float)
        return np.where(np.isin(numbers, self.keys.get("special", ())), np.nan, numbers)

    @property
    def inside(self):
        """Which values the schema allows."""
        return ~(self.numbers > self.keys.get("high", np.inf))

    def reach(self, own):
        """The values that a row can move to from its `own`. It may stay beyond a bound."""
        if not self.is_amount:
            return ~np.isnan(self.numbers)
        return self.numbers <= np.fmax(self.keys["high"], self.numbers[own])

    def position(self, value):
        if not self.is_amount:
            return self.values.index(value)
        (found,) = np.flatnonzero(np.isclose(self.numbers, value, rtol=1e-6, atol=0))
        return found

    @property
    def feature(self):
        if not self.is_amount:
            return paribus.Feature(self.name, "categorical", **self.keys)
        whole = np.nansum(self.numbers % 1) == 0
        span = self.keys["high"] - self.keys["low"]
        keys = {"span": span, "independent": True} | self.keys
        return paribus.Feature(self.name, "integer" if whole else "continuous", **keys)


def _amount(name, amounts, dtype, others=(), **keys):
    keys = {"low": amounts[0], "high": amounts[-1]} | keys
    return Column(name, [*amounts, *others], dtype, keys)


def _first(rng):
    start = pick(rng, 0, 0, 0, -3, 100, 20_000)
    fitting = ["int64", "int32", "int16", "float32", "float64", *["uint8"] * (0 <= start <= 100)]
    values = list(range(start, start + pick(rng, 5, 7, 9)))
    return _amount("a", values, pick(rng, *fitting), high=values[pick(rng, -1, -1, -1, -3)])


def _second(rng):
    code = pick(rng, 99, -9)
    return pick(
        rng,
        _amount("b", [1, 2, 3, 4], pick(rng, "int64", "uint8", "float32")),
        _amount("b", [1, 2, 3, 4], pick(rng, "float32", "float64"), [np.nan]),
        _amount("b", [1, 2, 3, 4], pick(rng, "int16", "float64"), [code], special=(code,)),
    )


def _third(rng):
    listed = pick(rng, [36, 60], [0, 5, 6, 50], [0.1, 0.25, 0.7])
    dtype = pick(rng, "float32", "float64", *["int64"] * (listed[0] % 1 == 0))
    return pick(rng, _amount("c", [0, 1, 2], dtype), _amount("c", listed, dtype, values=listed))


def _levelled(rng):
    homes, grades = ["kin", "own", "rent"], ["c", "b", "a"]
    indicators = tuple(f"home_{each}" for each in homes[: pick(rng, 2, 3)])
    ranked = {"levels": tuple(grades), "ordered": True}
    return pick(
        rng,
        Column("home", homes, pd.CategoricalDtype(homes), {"levels": tuple(homes)}),
        Column("home", [*homes, np.nan], pd.CategoricalDtype(homes), {"levels": tuple(homes)}),
        Column("grade", grades, pd.CategoricalDtype(grades, ordered=True), ranked),
        Column("owner", [False, True], bool, {"levels": (False, True)}),
        Column("home", homes, "uint8", {"levels": tuple(homes), "columns": indicators}),
    )


@dataclass(frozen=True)
class Space:
    """An input is a position in each column's `values`: a cell of an array of this `shape`."""

    columns: list
    container: str
    formula: str | None
    derived_dtype: str
    requirement: str | None

    @classmethod
    def drawn(cls, rng):
        container = pick(rng, "pandas", "pandas", "pandas", "polars", "float32", "float64")
        columns = [_first(rng), _second(rng), _third(rng)]
        derived_dtype = pick(rng, "float64", "float32")
        if container == "pandas":
            columns.append(_levelled(rng))
        elif container != "polars":
            columns = [replace(c, name=at, dtype=container) for at, c in enumerate(columns)]
            derived_dtype = container
        formula = pick(rng, None, pick(rng, *FORMULAS))
        requirement = pick(rng, None, None, pick(rng, *REQUIREMENTS))
        return cls(columns, container, formula, derived_dtype, requirement)

    @property
    def shape(self):
        return tuple(len(each.values) for each in self.columns)

    @cached_property
    def cells(self):
        return np.indices(self.shape).reshape(len(self.shape), -1).T

    def along(self, at, values):
        """One number for each value of a column, as an array of the space's shape."""
        return np.asarray(values)[self.cells[:, at]].reshape(self.shape)

    def numbers(self, at):
        """What a formula sees, codes included."""
        return self.along(at, np.array(self.columns[at].values, dtype=float))

    def text(self, template):
        a, b, c = (f"`{each.name}`" for each in self.columns[:3])
        return template.format(a=a, b=b, c=c, start=self.columns[0].values[3])

    @cached_property
    def excess(self):
        """By how much each input breaks the requirement. A missing value breaks none."""
        if self.requirement is None:
            return np.zeros(self.shape)
        start = self.columns[0].values[3]
        excess = REQUIREMENTS[self.requirement](self.numbers(0), self.numbers(1), start)
        return np.fmax(excess, 0)

    @property
    def inside(self):
        bounded = [self.along(at, each.inside) for at, each in enumerate(self.columns)]
        return np.all(bounded, axis=0) & (self.excess == 0)

    @property
    def schema(self):
        features = [each.feature for each in self.columns]
        if self.formula:
            name = "r" if self.container in ("pandas", "polars") else len(self.columns)
            features.append(paribus.Feature(name, "continuous", derived=self.text(self.formula)))
        schema = paribus.Schema(features)
        return schema.require(self.text(self.requirement)) if self.requirement else schema

    def table(self, cells):
        """These inputs, as the user's own code would make them."""
        made = {}
        for column, own in zip(self.columns, cells.T, strict=True):
            values = pd.Series(np.array(column.values, dtype=object)[own])
            for name, level in zip(column.keys.get("columns", ()), column.values, strict=False):
                made[name] = (values == level).astype(column.dtype)
            if "columns" not in column.keys:
                made[column.name] = values.astype(column.dtype)
        if self.formula:
            a, b = (made[each.name].astype(float) for each in self.columns[:2])
            made["r"] = FORMULAS[self.formula](a, b).astype(self.derived_dtype)
        frame = pd.DataFrame(made)
        if self.container == "polars":
            return pl.from_pandas(frame)
        return frame if self.container == "pandas" else frame.to_numpy(self.container)
