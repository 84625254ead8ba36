"""Following each of the user's columns through scikit-learn's transformers.

Only the dependence is worked out here. Values always come from the transformers themselves.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import NotExactError
from paribus.ir.parsed import Bins, Dependence, ModelInput
from paribus.models.estimator import is_own
from paribus.models.sklearn.settings import unknown_settings

Feed = Callable[[Any], Any]
"""From the user's rows to what one step receives."""

_RISING = (
    *(np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt, np.exp, np.expm1),
    *(np.tanh, np.arctan, np.arcsinh, special.expit),
)
_SELECTORS = (
    *("VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFpr", "SelectFdr"),
    *("SelectFwe", "GenericUnivariateSelect", "SelectFromModel", "RFE", "RFECV"),
    "SequentialFeatureSelector",
)


@dataclass(frozen=True)
class TracedColumn:
    """A column on its way. A `verbatim` one is the user's, with at most its missing values filled
    in."""

    input: ModelInput
    verbatim: bool = True
    rising: bool = True
    fills: tuple[Level, ...] = ()

    @property
    def source(self) -> int:
        return min(self.input.sources)

    def becoming(self, shape: Dependence, rising: bool = True, **details: Any) -> "TracedColumn":
        """After a step of this shape. Any function of a step function is one too."""
        keep = self.input.shape >= min(shape, Dependence.STEPS)
        after = self.input if keep else dataclasses.replace(self.input, shape=shape, **details)
        return TracedColumn(after, verbatim=False, rising=self.rising and rising)

    def defined_on(self, *domains: Callable[[TableLike], Array]) -> "TracedColumn":
        """A step function is evaluated on each step, so it needs no domain."""
        if self.input.shape >= Dependence.STEPS:
            return self
        narrowed = dataclasses.replace(self.input, domains=self.input.domains + domains)
        return dataclasses.replace(self, input=narrowed)


class ColumnTracer:
    """Besides the columns, it collects the levels and the numeric columns that the steps know."""

    def __init__(self) -> None:
        self.levels: dict[int, tuple[Level, ...]] = {}
        self.numeric: set[int] = set()

    def chain(
        self, steps: list[Any], columns: list[TracedColumn], feed: Feed, width: int | None
    ) -> list[TracedColumn]:
        """Through steps in a row, the last of which gives `width` columns."""
        steps = active(steps)
        for step, following in zip(steps, [*steps[1:], None], strict=False):
            gives = width if following is None else getattr(following, "n_features_in_", None)
            columns = self.through(step, columns, feed, gives)
            feed = then(feed, step.transform)
        return columns

    def through(
        self, step: BaseEstimator, columns: list[TracedColumn], feed: Feed, width: int | None
    ) -> list[TracedColumn]:
        traced = None
        if is_own(step, "sklearn", _STEPS) and columns and not unknown_settings(step):
            traced = _STEPS[type(step).__name__](self, step, columns, feed, width)
        if traced is not None and width in (None, len(traced)):
            return traced
        sources = frozenset().union(*(column.input.sources for column in columns))
        name = getattr(getattr(step, "func", None), "__name__", type(step).__name__)
        reason = f"it passes through {name}, which may derive new columns in any way"
        return [
            TracedColumn(ModelInput(sources, Dependence.UNKNOWN, reason=reason), False, False)
        ] * (width or 1)

    def note_levels(self, column: TracedColumn, levels: Any) -> None:
        if column.verbatim:
            real = [level for level in levels if not pd.isna(level) and level not in column.fills]
            merged = dict.fromkeys([*self.levels.get(column.source, ()), *real])
            self.levels[column.source] = tuple(merged)

    def numbers(self, columns: list[TracedColumn], shape: Dependence) -> list[TracedColumn]:
        self.numeric.update(column.source for column in columns if column.verbatim)
        return [column.becoming(shape) for column in columns]


Traced = list[TracedColumn] | None


def thawed(step: BaseEstimator) -> BaseEstimator:
    return thawed(step.estimator) if is_own(step, "sklearn", ("FrozenEstimator",)) else step


def active(steps: list[BaseEstimator]) -> list[BaseEstimator]:
    return [thawed(step) for step in steps if step not in (None, "passthrough")]


def then(feed: Feed, step: Callable[[Any], Any]) -> Feed:
    return lambda rows: step(feed(rows))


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
    traced = []
    for name, branch, chosen in step.transformers_:
        outputs = step.output_indices_[name]
        if outputs.stop == outputs.start:
            continue
        given = [columns[at] for at in step._transformer_to_input_indices[name]]
        picked = then(feed, partial(_safe_indexing, indices=chosen, axis=1))
        made = tracer.chain([branch], given, picked, outputs.stop - outputs.start)
        weighted = name in (step.transformer_weights or {})
        traced += (
            [column.becoming(Dependence.AFFINE, False) for column in made] if weighted else made
        )
    taken = [at for each in step._transformer_to_input_indices.values() for at in each]
    return None if len(set(taken)) < len(taken) and _works_in_place(step) else traced


def _union(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], feed: Feed, _: object
) -> Traced:
    branches = [branch for _, branch in step.transformer_list if branch != "drop"]
    traced = [made for each in branches for made in tracer.chain([each], columns, feed, None)]
    # A branch that can't be followed has an unknown width, which would shift all the others.
    followed = all(len(column.input.sources) == 1 and not column.input.reason for column in traced)
    return traced if followed and not (step.transformer_weights or _works_in_place(step)) else None


def _works_in_place(step: BaseEstimator) -> bool:
    """Then one branch may change the columns before the next one sees them."""
    return any(name.endswith("__copy") and not copies for name, copies in step.get_params().items())


def _function(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], feed: Feed, _: object
) -> Traced:
    if step.func is None:
        return columns
    known = any(step.func is function for function in _RISING) and not step.kw_args
    return _curve(tracer, step, columns, feed, None) if known else None


def _scaler(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], *_: object
) -> Traced:
    return tracer.numbers(
        columns, Dependence.MONOTONE if getattr(step, "clip", False) else Dependence.AFFINE
    )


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
    return [column.becoming(rising=False, **_missing_dependence(step)) for column in flagged]


def _imputer(
    tracer: ColumnTracer, step: BaseEstimator, columns: list[TracedColumn], *_: object
) -> Traced:
    traced = []
    for column, fill in zip(columns, step.statistics_, strict=True):
        if step.strategy in ("mean", "median") and column.verbatim:
            tracer.numeric.add(column.source)
        if step.keep_empty_features or not pd.isna(fill):
            invented = step.strategy == "constant" and isinstance(fill, str)
            fills = (*column.fills, fill) if invented else column.fills
            filled = column.becoming(**_missing_dependence(step))
            traced.append(dataclasses.replace(filled, verbatim=column.verbatim, fills=fills))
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
            column.becoming(Dependence.UNKNOWN, False, reason="it is encoded as a category")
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
            Dependence.STEPS, not one_hot, bins=Bins(bin_of, np.arange(1, count))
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
}
_STEPS = {name: _checked(trace) for names, trace in _TRACES.items() for name in names}
