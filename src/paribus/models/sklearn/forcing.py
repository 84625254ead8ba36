"""Private copies of a pipeline's steps, in which a function's results can be overridden."""

from collections.abc import Callable
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import NotExactError
from paribus.data.expression import Expression
from paribus.ir.parsed import FORCED
from paribus.models.estimator import is_own
from paribus.models.registered import converter_of, equivalent_of

CONVERTED: ContextVar[list[BaseEstimator]] = ContextVar("converted")
"""The registered steps that `private` has met."""
_WHOLE = 2.0**53
"""Up to here, integers multiply as floats do. They overflow only a thousand times further out."""


def thawed(step: BaseEstimator) -> BaseEstimator:
    """Without a wrapper that changes only how it is fitted. Resamplers act in `fit` alone."""
    if is_own(step, "feature_engine", ("Pipeline",)):
        return Pipeline(list(step.steps))
    if is_own(step, "imblearn", ("Pipeline",)):
        return Pipeline([pair for pair in step.steps if not hasattr(pair[1], "fit_resample")])
    return thawed(step.estimator) if is_own(step, "sklearn", ("FrozenEstimator",)) else step


def series_at(table: TableLike, at: int) -> pd.Series:
    if table.ndim == 1:
        return pd.Series(table)
    return table.iloc[:, at] if isinstance(table, pd.DataFrame) else pd.Series(table[:, at])


@dataclass
class Forcing:
    """A FunctionTransformer's function, with the `formulas` of its results by position.

    The results in `numbers` are the derived columns of those numbers. Whenever none is forced, the
    formulas are held against the function, so that every row that is answered verifies them.
    """

    function: Callable[..., Any]
    formulas: dict[int, Expression] = field(default_factory=dict)
    products: list[Expression] = field(default_factory=list)
    numbers: dict[int, int] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", "FunctionTransformer"))

    def __call__(self, given: TableLike, **options: Any) -> TableLike:
        if not (forced := FORCED.get()):
            return self._verified(given, options)
        made = self.function(given, **options)
        for at, number in self.numbers.items():
            if number in forced:
                made = _replaced(made, at, forced[number])
        return made

    def _verified(self, given: TableLike, options: dict[str, Any]) -> TableLike:
        def column(at: Any) -> Array:
            return dense(series_at(given, at)).copy()

        expected = {at: formula(column) for at, formula in self.formulas.items()}
        if any((np.abs(product(column)) > _WHOLE).any() for product in self.products):
            raise NotExactError(f"{self.name} multiplies integers so large that they may overflow")
        made = self.function(given, **options)
        for at, values in expected.items():
            if not np.array_equal(dense(series_at(made, at)), values, equal_nan=True):
                raise NotExactError(f"{self.name} does not give what its arithmetic would")
        return made


def _replaced(made: TableLike, at: int, values: Array) -> TableLike:
    """Later steps compute in the precision of what they get, so float32 stays float32."""
    old = series_at(made, at).dtype
    with np.errstate(over="ignore"):
        values = values.astype(np.float32 if old == np.float32 else np.float64)
    if isinstance(made, pd.Series):
        return pd.Series(values, made.index, name=made.name)
    if isinstance(made, pd.DataFrame):
        made = made.copy()
        made.isetitem(at, values)
        return made
    made = made.astype(np.float64 if made.dtype.kind in "iub" else made.dtype)
    made.reshape(len(made), -1)[:, at] = values
    return made


@dataclass(frozen=True)
class Unconvertible:
    """A registered step whose converter gave no equivalent, for this `reason`."""

    step: BaseEstimator
    reason: str

    def transform(self, given: TableLike) -> TableLike:
        return self.step.transform(given)

    def __getattr__(self, name: str) -> Any:
        if name in ("step", "reason"):  # It is being unpickled.
            raise AttributeError(name)
        return getattr(self.step, name)


def _is_fitted(step: BaseEstimator) -> bool:
    try:
        check_is_fitted(step)
    except NotFittedError:
        return False
    return True


def _equivalent(step: BaseEstimator, convert: Callable[[Any], object]) -> BaseEstimator:
    try:
        made = equivalent_of(step, convert)
        if isinstance(made, str) and made == "passthrough":
            return FunctionTransformer()
        if not hasattr(made, "transform"):
            raise NotExactError(f"its converter gives a {type(made).__name__}, which is no step")
        if isinstance(made, BaseEstimator) and not _is_fitted(made):
            raise NotExactError(f"its converter gives a {type(made).__name__} that is not fitted")
    except NotExactError as error:
        return Unconvertible(step, str(error))
    return private(made)


def private(step: BaseEstimator) -> BaseEstimator:
    """A shallow copy that runs in this thread, since workers don't see context variables. It has
    the equivalent of each registered step, and so is only for reading."""
    step = thawed(step)
    if (convert := converter_of(step)) is not None:
        CONVERTED.get([]).append(step)
        return _equivalent(step, convert)
    if is_own(step, "sklearn", ("FunctionTransformer",)) and step.func is not None:
        return _with(step, func=Forcing(step.func))
    if is_own(step, "sklearn", ("Pipeline",)):
        return _with(step, steps=[(name, private(each)) for name, each in step.steps])
    if is_own(step, "sklearn", ("FeatureUnion",)):
        branches = [(name, private(each)) for name, each in step.transformer_list]
        return _with(step, transformer_list=branches, n_jobs=None)
    if is_own(step, "sklearn", ("ColumnTransformer",)):
        chosen = [(name, private(each), columns) for name, each, columns in step.transformers_]
        return _with(step, transformers_=chosen, n_jobs=None)
    return step


def _with(step: BaseEstimator, **parts: object) -> BaseEstimator:
    made = copy(step)
    vars(made).update(parts)
    return made
