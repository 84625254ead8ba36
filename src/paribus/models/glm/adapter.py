"""What the generalised linear models of all libraries share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.core.errors import NotExactError
from paribus.ir import links
from paribus.ir.adapter import Adapter
from paribus.ir.parsed import ParsedModel
from paribus.models.categories import Levels, as_pandas, recoded
from paribus.models.glm.design import Amount, Category, Design, Spline
from paribus.models.glm.measuring import Measurer
from paribus.models.glm.reading import read


def _cloglog(raw: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(-np.expm1(-np.exp(raw)))


def _loglog(raw: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(-np.exp(-raw)))


def _cauchit(raw: Array) -> Array:
    return np.asarray(np.arctan2(1, -raw) / np.pi)


PROBABILITY_LINKS: dict[str, links.Link] = {
    "logit": links.sigmoid,
    "probit": links.NeverFalls(special.ndtr),
    "cloglog": links.NeverFalls(_cloglog),
    "loglog": links.NeverFalls(_loglog),
    "cauchy": links.NeverFalls(_cauchit),
}
"""The inverse of each link of that name, which is what Paribus calls a link."""


def power_link(power: float) -> links.Link:
    """Where the linear predictor is the mean to this power."""
    return links.identity if power == 1 else links.PowerLink(1 / power)


class GLMAdapter(Adapter):
    """`link(design.matrix(rows) @ weights + intercept)`. The raw scale is the linear predictor.

    A binomial model is a classifier of 0 and 1. `link` is None where it is not known.
    """

    def __init__(
        self, obj: Any, design: Design, named: bool, link: links.Link | None, is_binomial: bool
    ) -> None:
        super().__init__(obj)
        self.link = link
        self.take(design, named)
        if is_binomial and link in PROBABILITY_LINKS.values():
            self.scales, self.is_classifier, self.classes = ("probability", "raw"), True, (0, 1)

    def take(self, design: Design, named: bool) -> None:
        self.design, self.width = design, len(design.columns)
        self.names = design.columns if named else None

    @abstractmethod
    def coefficients(self) -> tuple[Array, Array]:
        """The weights, with a column for each raw score, and the intercept."""

    def frame(self, rows: TableLike) -> pd.DataFrame:
        """With the training names, and each category with its training levels in their order."""
        table = as_pandas(rows)
        if not isinstance(table, pd.DataFrame):
            table = pd.DataFrame(dense(table) if hasattr(table, "toarray") else table)
        frame = table.set_axis(list(self.design.columns), axis=1).reset_index(drop=True)
        return with_levels(self.design, frame)

    def read(self, rows: TableLike) -> ParsedModel:
        weights, intercept = self.coefficients()
        if not np.isfinite(weights).all():
            raise NotExactError(f"{self.description} has coefficients that are not finite")
        scales: dict[str, links.Link] = {"raw": links.identity}
        if self.link is not None:
            scales[self.scales[0]] = self.link
        design = self.design

        def matrix(frame: pd.DataFrame) -> Array:
            return design.matrix(with_levels(design, frame))

        measurer = Measurer(Design(design.columns, design.terms, matrix), weights, self.frame(rows))
        return read(measurer, intercept, self.frame, scales)

    def levels(self, named: bool) -> Levels:
        return {self.design.columns.index(name): own for name, own in self.design.levels.items()}

    @property
    def numeric(self) -> frozenset[int]:
        amounts = (each for each in self.design.factors if isinstance(each, Amount | Spline))
        names = {name for each in amounts for name in each.columns} - self.design.levels.keys()
        return frozenset(map(self.design.columns.index, names))


def with_levels(design: Design, frame: pd.DataFrame) -> pd.DataFrame:
    """A column that a formula also computes with keeps its type."""
    numbers = (e for e in design.factors if not isinstance(e, Category) or e.as_numbers)
    others = {name for each in numbers for name in each.columns}
    levels: Mapping[Name, tuple[Level, ...]] = design.levels
    frame = frame.copy(deep=False)
    for name, dtype in frame.dtypes.items():
        if name in levels and name not in others:
            frame[name] = recoded(frame[name], levels[name])
        elif dtype == object:  # noqa: E721
            frame[name] = frame[name].infer_objects()
    return frame
