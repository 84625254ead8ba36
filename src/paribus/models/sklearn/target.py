"""A regressor that was fitted to a transform of its target."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array
from paribus.core.errors import NotExactError
from paribus.core.isolation import muted
from paribus.ir import links
from paribus.models.estimator import is_own
from paribus.models.sklearn import parts, smooth
from paribus.models.sklearn.parts import Part
from paribus.models.sklearn.settings import require_known_settings
from paribus.models.sklearn.wrappers import MetaEstimatorAdapter

_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
_NAMED: dict[object, links.Link] = {
    None: links.identity,
    np.negative: links.Straight(-1.0),
    np.exp: links.exp,
    np.expm1: links.expm1,
    np.square: links.square,
    special.expit: links.sigmoid,
}
_RISING = (np.exp2, special.exp10, np.sinh, np.arcsinh, np.tanh, np.sqrt, np.cbrt, np.log, np.log1p)
"""Other inverses that never fall. Nothing is known of a function of the user's own."""
_STEEP = 32
"""An inverse that magnifies a relative error by more than this is not evaluated, but asked."""


class TransformedTargetAdapter(MetaEstimatorAdapter):
    def fitted(self) -> list[BaseEstimator]:
        return [self.obj.regressor_]

    @property
    def monotone(self) -> Mapping[int, int]:
        return self._turned(super().monotone)

    def constrained(self, signs: Mapping[int, int]) -> str:
        return super().constrained(self._turned(signs))

    def _turned(self, declared: Mapping[int, int]) -> Mapping[int, int]:
        """A falling transformation reverses each sign."""
        if not declared:
            return declared
        inverse = _Inverse(self.obj.transformer_, self.epsilon)
        low, high = inverse.curve(np.array([[0.25], [0.5]])).ravel()
        return {at: -sign if high < low else sign for at, sign in declared.items()}

    def read_on(self, rows: TableLike, scale: str) -> Part:
        transformer = self.obj.transformer_
        width = getattr(transformer, "n_features_in_", 1)
        part, link = (
            replace(self.part(0, rows, "value"), width=width),
            self._link(transformer, width),
        )
        if link is links.identity or not (part.network or parts.is_sloped(part.model)):
            return part.then(link)
        if part.link is links.identity and link in (links.exp, links.expm1):
            return part.then(link)
        if isinstance(link, links.Straight) and smooth.is_straight(part):
            return smooth.affine(part, np.eye(width) * link.slope, link.intercept)
        name = getattr(getattr(transformer, "inverse_func", None), "__name__", None)
        name = name or type(transformer).__name__
        raise NotExactError(f"the extremes of {name}, which restores the target, are not known")

    def _link(self, transformer: BaseEstimator, width: int) -> links.Link:
        inverse = _Inverse(transformer, self.epsilon)
        if is_own(transformer, "sklearn", ("Pipeline",)):
            steps = [step for _, step in transformer.steps if step not in (None, "passthrough")]
            each = (self._link(step, width) for step in reversed(steps))
            return links.chained(links.identity, links.identity, *each)
        if is_own(transformer, "sklearn", _SCALERS):
            require_known_settings(transformer)
            line = links.measured(inverse.curve, width)
            return links.Straight(np.diag(line.weights), line.then(np.zeros(width)))
        if is_own(transformer, "sklearn", ("PowerTransformer", "QuantileTransformer")):
            require_known_settings(transformer)
            return _RisingInverse(transformer, self.epsilon)
        if is_own(transformer, "sklearn", ("FunctionTransformer",)) and not transformer.inv_kw_args:
            function = transformer.inverse_func
            if isinstance(function, np.ufunc | None) and function in _NAMED:
                return _NAMED[function]
            if isinstance(function, np.ufunc) and function in _RISING:
                return links.NeverFalls(function)
        return parts.WhereKnown(inverse, width)


@dataclass(frozen=True)
class _Inverse:
    """It may be any function, also one that rounds or has a pole. It is NaN where it is steep."""

    transformer: BaseEstimator
    epsilon: float

    @property
    def blur(self) -> float:
        return links.blur(self.epsilon)

    def curve(self, raw: Array) -> Array:
        with muted():
            finite = np.nan_to_num(raw, nan=np.nan, posinf=1e30, neginf=-1e30)
            return np.asarray(self.transformer.inverse_transform(finite), np.float64)

    def __call__(self, raw: Array) -> Array:
        reach = self.blur * np.maximum(np.abs(raw), 1)
        try:
            low, own, high = (self.curve(raw + side * reach) for side in (-1, 0, 1))
        except Exception:  # The user's function may raise anything, and the model will say what.
            return np.full(raw.shape, np.nan)
        with np.errstate(invalid="ignore"):
            change = np.maximum(np.abs(high - own), np.abs(low - own))
        return np.where(change < _STEEP * self.blur * np.maximum(np.abs(own), 1), own, np.nan)


class _RisingInverse(_Inverse, links.Monotone):
    """Of one of scikit-learn's own transformers that keep the order of values."""
