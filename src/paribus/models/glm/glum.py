"""glum's generalised linear models."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, Name, dense
from paribus.data.columns import plain
from paribus.data.expression import Expression
from paribus.data.rows import Rows
from paribus.ir import links
from paribus.ir.adapter import Adapter
from paribus.models.estimator import EstimatorAdapter, is_own, not_fitted
from paribus.models.glm.adapter import PROBABILITY_LINKS, GLMAdapter, power_link
from paribus.models.glm.design import Amount, Category, Design, DesignTerm, Factor, plain_terms
from paribus.models.glm.formulas import terms_of

_KINDS = ("GeneralizedLinearRegressor", "GeneralizedLinearRegressorCV")
_LINKS: dict[str, links.Link] = {
    "IdentityLink": links.identity,
    "LogLink": links.exp,
    "LogitLink": links.sigmoid,  # It is clipped, but by only 50 units in the last place.
    "CloglogLink": PROBABILITY_LINKS["cloglog"],
}
_DIRECTIONS = {"increasing": 1, "decreasing": -1}


def adapt(model: Any) -> Adapter:
    if not hasattr(model, "coef_"):
        raise not_fitted(model)
    return GlumAdapter(model) if is_own(model, "glum", _KINDS) else EstimatorAdapter(model)


class GlumAdapter(GLMAdapter):
    def __init__(self, obj: Any) -> None:
        design, named = _design(obj)
        is_binomial = type(obj.family_instance).__name__ == "BinomialDistribution"
        super().__init__(obj, design, named, _link(obj.link_instance), is_binomial)
        self.epsilon = float(np.finfo(obj.coef_.dtype).eps)

    def meeting(self, rows: Rows, scale: str | None, output: Level) -> Adapter:
        """A formula keeps its levels as text. The rows tell whether they were numbers."""
        held = dict(zip(rows.names if rows.named else self.design.columns, count(), strict=False))

        def spelt(factor: Factor) -> Factor:
            if not isinstance(factor, Category) or factor.column not in held:
                return factor
            seen = rows.column(held[factor.column]).dropna().unique().tolist()
            levels = _like(seen, factor.levels)
            return Category(factor.column, levels, as_numbers=levels != factor.levels)

        terms = tuple(
            DesignTerm(tuple(map(spelt, each.factors)), each.span) for each in self.design.terms
        )
        made = copy.copy(self)
        made.design = replace(self.design, terms=terms)
        return made

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return self.scores_from(rows, scale, np.zeros(rows.shape[0]))

    @property
    def base_margin(self) -> Array | None:
        return np.zeros(1)

    def scores_from(self, rows: TableLike, scale: str, margin: Array) -> TableLike:
        frame, dtype = self.frame(rows), self.obj.coef_.dtype
        if self.names is None:
            given = dense(frame).astype(dtype)
        elif hasattr(self.obj, "X_model_spec_"):
            given = frame
        else:  # Its matrices take only the type that they were fitted in.
            amounts = [name for name in self.design.columns if name not in self.design.levels]
            given = frame.astype(dict.fromkeys(set(amounts) & _used(self.design), dtype))
        ask = self.obj.linear_predictor if scale == "raw" else self.obj.predict
        return ask(given, offset=margin.astype(dtype))

    def coefficients(self) -> tuple[Array, Array]:
        return dense(self.obj.coef_)[:, None], np.array([float(self.obj.intercept_)])

    @property
    def monotone(self) -> Mapping[int, int]:
        """Its own constraints, and the bounds that keep a plain column's weight to one side."""
        named = getattr(self.obj, "monotonic_constraints", None) or {}
        signs = {name: _DIRECTIONS.get(way, 0) for name, way in named.items()}
        bounds = (self.obj.lower_bounds, -np.inf), (self.obj.upper_bounds, np.inf)
        low, high = (
            np.zeros(len(self.obj.coef_)) + (e if own is None else own) for own, e in bounds
        )
        used = [name for term in self.design.terms for name in term.columns]
        for term in self.design.terms:
            is_alone = len(term.columns) == 1 and used.count(term.columns[0]) == 1
            if is_alone and term.factors == (Amount(Expression.column(term.columns[0])),):
                at = term.span[0]
                signs.setdefault(term.columns[0], int(low[at] >= 0) - int(high[at] <= 0))
        # Through a link that falls, the output goes the other way than the raw score.
        is_falling = isinstance(self.link, links.PowerLink) and self.link.exponent < 0
        amounts = (name for name in self.design.columns if name not in self.design.levels)
        own = [name for name in amounts if signs.get(name) and not is_falling]
        return {self.design.columns.index(name): signs[name] for name in own}


def _like(seen: list[Level], levels: tuple[Level, ...]) -> tuple[Level, ...]:
    """The levels in the type of those that are seen, if they are such numbers written as text."""
    kind = type(plain(seen[0])) if seen else str
    if kind not in (int, float) or not all(isinstance(each, str) for each in levels):
        return levels
    try:
        return tuple(map(kind, levels))
    except ValueError:
        return levels


def _used(design: Design) -> set[Name]:
    return {name for term in design.terms for name in term.columns}


def _link(link: Any) -> links.Link | None:
    if is_own(link, "glum", ("TweedieLink",)):
        return links.exp if link.power == 1 else power_link(1 - link.power)
    return _LINKS[type(link).__name__] if is_own(link, "glum", _LINKS) else None


def _design(model: Any) -> tuple[Design, bool]:
    """With whether its columns have names."""
    if hasattr(model, "X_model_spec_"):
        spec = model.X_model_spec_
        terms = terms_of(spec, None)
        columns = tuple(dict.fromkeys(name for term in terms for name in term.columns))
        return Design(columns, terms, partial(_matrix, model)), True
    dtypes, levels = vars(model).get("feature_dtypes_"), _levels(model)
    if dtypes is None and model.term_names_[0] == "_col_0":
        places = tuple(range(len(model.coef_)))
        return Design(places, plain_terms(places), dense), False
    columns = tuple(dict.fromkeys(model.term_names_) if dtypes is None else dtypes)
    made = [
        DesignTerm(
            (Category(name, levels[name]) if name in levels else Amount(Expression.column(name)),),
            span,
        )
        for name in columns
        if (span := [at for at, own in enumerate(model.term_names_) if str(own) == str(name)])
        or name in levels
    ]
    return Design(columns, tuple(made), partial(_matrix, model)), True


def _levels(model: Any) -> dict[Name, tuple[Level, ...]]:
    known = vars(model).get("_categorical_levels_", {})
    for name, dtype in vars(model).get("feature_dtypes_", {}).items():
        if isinstance(dtype, pd.CategoricalDtype):
            known = {**known, name: dtype.categories}
    return {name: tuple(map(plain, levels)) for name, levels in known.items()}


def _matrix(model: Any, frame: pd.DataFrame) -> Array:
    convert = getattr(model, "_convert_from_df", None) or model._convert_from_pandas
    return dense(convert(frame))
