"""A regressor that was fitted to a transform of its target."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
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
_STEEP = 32
"""An inverse that magnifies a relative error by more than this is not evaluated, but asked."""


class TransformedTargetAdapter(MetaEstimatorAdapter):
    def fitted(self) -> list[BaseEstimator]:
        return [self.obj.regressor_]

    def _inverse(self, values: Array) -> Array:
        with muted():
            return np.asarray(self.obj.transformer_.inverse_transform(values.copy()), np.float64)

    @property
    def monotone(self) -> Mapping[int, int]:
        if not (declared := super().monotone):
            return declared
        low, high = self._inverse(np.array([[0.25], [0.5]])).ravel()
        return {at: -sign if high < low else sign for at, sign in declared.items()}

    def read_on(self, rows: TableLike, scale: str) -> Part:
        width = getattr(self.obj.transformer_, "n_features_in_", 1)
        part = replace(self.part(0, rows, "value"), width=width)
        if part.network is not None or parts.is_sloped(part.model):
            return self._after_slopes(part)
        return part.then(parts.where_known(self._unless_steep, width))

    def _unless_steep(self, values: Array) -> Array:
        """The inverse may be any function, also one that rounds or has a pole."""
        close = parts.blur(self.epsilon)
        reach = close * np.maximum(np.abs(values), 1)
        try:
            low, own, high = (self._inverse(values + side * reach) for side in (-1, 0, 1))
        except Exception:  # The user's function may raise anything, and the model will say what.
            return np.full(values.shape, np.nan)
        with np.errstate(invalid="ignore"):
            change = np.maximum(np.abs(high - own), np.abs(low - own))
        return np.where(change < _STEEP * close * np.maximum(np.abs(own), 1), own, np.nan)

    def _after_slopes(self, part: Part) -> Part:
        transformer = self.obj.transformer_
        straight = is_own(transformer, "sklearn", _SCALERS)
        name = type(transformer).__name__
        if is_own(transformer, "sklearn", ("FunctionTransformer",)) and not transformer.inv_kw_args:
            inverse = transformer.inverse_func
            name, straight = getattr(inverse, "__name__", name), inverse is np.negative
            if inverse is None:
                return part
            if part.link is links.identity and (inverse is np.exp or inverse is np.expm1):
                return part.then(links.exp if inverse is np.exp else links.expm1)
        if not (straight and smooth.is_straight(part)):
            raise NotExactError(f"the extremes of {name}, which restores the target, are not known")
        require_known_settings(transformer)
        # A long step keeps the digits of the slope beside a large intercept.
        zero, far = self._inverse(np.outer([0, 2.0**20], np.ones(part.width)))
        return smooth.affine(part, np.diag((far - zero) / 2.0**20), zero)
