"""Following each of the user's columns through scikit-learn's transformers.

Only the dependence is worked out here. Values always come from the transformers themselves.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import NotExactError, first_line
from paribus.data.expression import Expression
from paribus.ir.adapter import REGISTER
from paribus.ir.parsed import Bins, Composed, Dependence
from paribus.models.estimator import is_own
from paribus.models.sklearn import category_encoders, feature_engine, formulas, projections, skrub
from paribus.models.sklearn.binning import binning, is_binning
from paribus.models.sklearn.forcing import Unconvertible, thawed
from paribus.models.sklearn.functions import arithmetic
from paribus.models.sklearn.settings import unknown_settings
from paribus.models.sklearn.symbolic.terms import FLOAT64
from paribus.models.sklearn.traced import Feed, Notes, Traced, TracedColumn, named

_RISING = (
    *(np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt, np.exp, np.expm1),
    *(np.tanh, np.arctan, np.arcsinh, special.expit),
)
_SELECTORS = (
    *("VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFpr", "SelectFdr"),
    *("SelectFwe", "GenericUnivariateSelect", "SelectFromModel", "RFE", "RFECV"),
    "SequentialFeatureSelector",
)


class ColumnTracer(Notes):
    """It takes private copies of the steps, whose functions it tells what they derive."""

    lost = 0
    """How many steps could not be followed."""

    def chain(
        self, steps: list[Any], columns: list[TracedColumn], feed: Feed, width: int | None
    ) -> list[TracedColumn]:
        """Through steps in a row, the last of which gives `width` columns."""
        steps = active(steps)
        for step, following in zip(steps, [*steps[1:], None], strict=False):
            gives = width if following is None else getattr(following, "n_features_in_", None)
            columns = self.through(step, columns, feed, gives)
            feed = Composed(feed, step.transform)
        return columns

    def through(
        self, step: BaseEstimator, columns: list[TracedColumn], feed: Feed, width: int | None
    ) -> list[TracedColumn]:
        names = getattr(step, "feature_names_in_", ())
        columns = named(columns, names) if len(names) == len(columns) else columns
        fault = f"may derive new columns in any way ({REGISTER})"
        try:
            if isinstance(step, Unconvertible):
                raise NotExactError(f"is not read: {step.reason}")
            trace = _trace_of(step) if columns else None
            traced = trace(self, step, columns, feed, width) if trace else None
            if traced is not None and width in (None, len(traced)):
                return traced
        except NotExactError as error:
            fault = str(error)
        self.lost += 1
        own = step.step if isinstance(step, Unconvertible) else step
        name = getattr(getattr(step, "func", None), "name", type(own).__name__)
        unknown = TracedColumn.mixing(columns, f"it passes through {name}, which {fault}")
        return [unknown] * (width or 1)

    def precision(self, step: BaseEstimator, feed: Feed) -> np.dtype[Any]:
        return formulas.precision(self.seen(Composed(feed, step.transform)))


def _trace_of(step: BaseEstimator) -> Callable[..., Traced] | None:
    if is_binning(step):
        return binning
    if category_encoders.is_encoder(step):
        return _of_a_library(category_encoders.encoder)
    if feature_engine.is_step(step):
        return _of_a_library(feature_engine.step_of)
    if (trace := skrub.trace_of(step)) is not None:
        return _of_a_library(trace)
    if not is_own(step, "sklearn", _STEPS):
        return None
    name = type(step).__name__
    known = projections.SETTINGS if name in projections.KINDS else frozenset()
    return _STEPS[name] if set(unknown_settings(step)) <= known else None


def _of_a_library(trace: Callable[..., Traced]) -> Callable[..., Traced]:
    """Another release may keep its fitted parts in another way."""

    def guarded(*given: Any) -> Traced:
        try:
            return trace(*given)
        except (AttributeError, LookupError, TypeError) as error:
            raise NotExactError(f"is not as Paribus knows it ({first_line(error)})") from error

    return guarded


def active(steps: list[BaseEstimator]) -> list[BaseEstimator]:
    return [thawed(step) for step in steps if step not in (None, "passthrough")]


def _pipeline(
    tracer: ColumnTracer,
    step: BaseEstimator,
    columns: list[TracedColumn],
    feed: Feed,
    width: int | None,
) -> Traced:
    return tracer.chain([each for _, each in step.steps], columns, feed, width)


def _by_column(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], feed: Feed, _: object
) -> Traced:
    traced, overwrites = [], tracer.overwrites
    for name, branch, chosen in step.transformers_:
        outputs = step.output_indices_[name]
        if outputs.stop == outputs.start:
            continue
        given = [columns[at] for at in step._transformer_to_input_indices[name]]
        picked = Composed(feed, partial(_safe_indexing, indices=chosen, axis=1))
        made = tracer.chain([branch], given, picked, outputs.stop - outputs.start)
        weighted = name in (step.transformer_weights or {})
        traced += [column.becoming(Dependence.AFFINE, 0) for column in made] if weighted else made
    taken = [at for each in step._transformer_to_input_indices.values() for at in each]
    in_place = _works_in_place(step) or tracer.overwrites > overwrites
    return None if len(set(taken)) < len(taken) and in_place else traced


def _union(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], feed: Feed, _: object
) -> Traced:
    branches = [branch for _, branch in step.transformer_list if branch != "drop"]
    before = tracer.lost, tracer.overwrites
    traced = [made for each in branches for made in tracer.chain([each], columns, feed, None)]
    # A branch that can't be followed may shift the others, or change the table that they share.
    followed = before == (tracer.lost, tracer.overwrites)
    return traced if followed and not (step.transformer_weights or _works_in_place(step)) else None


def _works_in_place(step: BaseEstimator) -> bool:
    """Then one branch may change the columns before the next one sees them."""
    return any(name.endswith("__copy") and not copies for name, copies in step.get_params().items())


def _function(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], feed: Feed, _: object
) -> Traced:
    if step.func is None:
        return columns
    function = step.func.function
    if step.kw_args or not any(function is each for each in _RISING):
        return arithmetic(tracer, step, columns, feed)
    curved = _curve(tracer, step, columns, feed, None) or []
    name = function.__name__
    if name not in ("log", "log1p", "sqrt", "exp") or tracer.precision(step, feed) != FLOAT64:
        return curved
    return [
        dataclasses.replace(after, formula=before.formula and Expression.of(name, before.formula))
        for before, after in zip(columns, curved, strict=True)
    ]


def _scaler(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], feed: Feed, _: object
) -> Traced:
    shape = Dependence.MONOTONE if getattr(step, "clip", False) else Dependence.AFFINE
    dtype = tracer.precision(step, feed)
    return [
        dataclasses.replace(after, formula=formulas.scaled(step, at, columns[at].formula, dtype))
        for at, after in enumerate(tracer.numbers(columns, shape))
    ]


def _curve(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], feed: Feed, _: object
) -> Traced:
    def result(at: int, rows: TableLike) -> Array:
        given = feed(rows)
        if hasattr(given, "toarray") and hasattr(step, "quantiles_"):
            raise NotExactError("QuantileTransformer skips the zeros of a sparse matrix")
        return dense(step.transform(given))[:, at]

    curved = tracer.numbers(columns, Dependence.MONOTONE)
    return [column.defined_on(partial(result, at)) for at, column in enumerate(curved)]


def _missing_dependence(step: BaseEstimator) -> dict[str, Any]:
    if pd.isna(step.missing_values):
        return {"shape": Dependence.AFFINE}
    return {
        "shape": Dependence.UNKNOWN,
        "reason": f"an imputer takes {step.missing_values} for a missing value",
    }


def _indicator(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], *_: object
) -> Traced:
    flagged = (columns[at] for at in step.features_)
    return [column.becoming(sign=0, **_missing_dependence(step)) for column in flagged]


def _imputer(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], feed: Feed, _: object
) -> Traced:
    traced, dtype = [], tracer.precision(step, feed)
    for column, fill in zip(columns, step.statistics_, strict=True):
        if step.strategy in ("mean", "median") and column.verbatim:
            tracer.numeric.add(column.source)
        if step.keep_empty_features or not pd.isna(fill):
            invented = step.strategy == "constant" and isinstance(fill, str)
            fills = (*column.fills, fill) if invented else column.fills
            filled = column.becoming(**_missing_dependence(step))
            formula = formulas.imputed(step, fill, column.formula, dtype)
            traced.append(
                dataclasses.replace(filled, verbatim=column.verbatim, fills=fills, formula=formula)
            )
    flags = _indicator(tracer, step.indicator_, columns) if step.add_indicator else []
    return traced + (flags or [])


def _encoder(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], *_: object
) -> Traced:
    per_class = len(step.classes_) if getattr(step, "target_type_", "") == "multiclass" else 1
    one_hot = type(step).__name__ == "OneHotEncoder"
    widths = step._n_features_outs if one_hot else [per_class] * len(columns)
    traced = []
    for column, levels, width in zip(columns, step.categories_, widths, strict=True):
        tracer.note_levels(column, levels)
        traced += [
            column.becoming(Dependence.UNKNOWN, 0, reason="it is encoded as a category")
        ] * width
    return traced


def _binner(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], feed: Feed, _: object
) -> Traced:
    counts = getattr(step, "n_bins_", [2] * len(columns))
    one_hot = getattr(step, "encode", "ordinal") != "ordinal"
    tracer.numbers(columns, Dependence.STEPS)
    traced: list[TracedColumn] = []
    for column, count in zip(columns, counts, strict=True):
        outputs = slice(len(traced), len(traced) + (count if one_hot else 1))

        def bin_of(rows: TableLike, outputs: slice = outputs) -> Array:
            made = dense(step.transform(feed(rows)))[:, outputs]
            return made.argmax(axis=1) if one_hot else made[:, 0]

        binned = column.becoming(
            Dependence.STEPS, int(not one_hot), bins=Bins(bin_of, frozenset(range(1, count)))
        )
        traced += [binned] * (outputs.stop - outputs.start)
    return traced


def _selector(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], *_: object
) -> Traced:
    return [columns[at] for at in step.get_support(indices=True)]


def _checked(trace: Callable[..., Traced]) -> Callable[..., Traced]:
    """After a step of unknown width, the columns can no longer be told apart."""

    def guarded(
        tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], *rest: Any
    ) -> Traced:
        fits = getattr(step, "n_features_in_", len(columns)) == len(columns)
        return trace(tracer, step, columns, *rest) if fits else None

    return guarded


_TRACES: dict[tuple[str, ...], Callable[..., Traced]] = {
    ("Pipeline",): _pipeline,
    ("ColumnTransformer",): _by_column,
    ("FeatureUnion",): _union,
    ("FunctionTransformer",): _function,
    ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"): _scaler,
    ("QuantileTransformer", "PowerTransformer"): _curve,
    ("SimpleImputer",): _imputer,
    ("MissingIndicator",): _indicator,
    ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"): _encoder,
    ("KBinsDiscretizer", "Binarizer"): _binner,
    _SELECTORS: _selector,
    projections.KINDS: projections.projection,
}
_STEPS = {name: _checked(trace) for names, trace in _TRACES.items() for name in names}
