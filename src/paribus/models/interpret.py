"""interpret's explainable boosting machines: sums of tables over one or more binned features."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingRegressor
from sklearn.base import BaseEstimator

from paribus.core.aliases import TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import NotExactError
from paribus.ir import links
from paribus.ir.adapter import Adapter, Threshold
from paribus.ir.forest import Forest, Tree
from paribus.ir.parsed import ParsedModel, plain_inputs
from paribus.models.categories import Levels, as_pandas
from paribus.models.estimator import (
    EstimatorAdapter,
    not_fitted,
    require_known,
    require_own,
    require_present,
)
from paribus.models.lookups import Dimension, lookup_tree, no_training_counts

_OWN = tuple(
    f"{privacy}ExplainableBoosting{task}"
    for privacy in ("", "DP")
    for task in ("Classifier", "Regressor")
)
_CLASSIFYING: dict[str, links.Link] = {
    "logit": links.sigmoid,
    "vlogit": links.sigmoid,
    "mlogit": links.softmax,
}
_REGRESSING: dict[str, links.Link] = {"identity": links.identity, "log": links.exp}
_CATEGORICAL = ("nominal", "ordinal")
_PARTS = """
    bins_ feature_names_in_ feature_types_in_ intercept_ link_ term_features_ term_scores_
"""
_FITTED = """
    bag_weights_ bagged_intercept_ bagged_scores_ best_iteration_ bin_weights_ breakpoint_iteration_
    classes_ feature_bounds_ has_fitted_ histogram_edges_ histogram_weights_ link_param_ max_target_
    min_target_ n_features_in_ noise_scale_binning_ noise_scale_boosting_ standard_deviations_
    term_names_ unique_val_counts_
"""
_SETTINGS = """
    bin_budget_frac callback cat_smooth composition cyclic_progress delta early_stopping_rounds
    early_stopping_tolerance epsilon exclude feature_names feature_types gain_scale greedy_ratio
    inner_bags interaction_smoothing_rounds interactions learning_rate max_bins max_delta_step
    max_interaction_bins max_leaves max_rounds min_cat_samples min_hessian min_samples_leaf missing
    monotone_constraints n_jobs objective outer_bags privacy_bounds privacy_target_max
    privacy_target_min random_state reg_alpha reg_lambda smoothing_rounds validation_size
"""
_NOT_TEXT = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?|True|False")


def adapt(model: BaseEstimator) -> Adapter:
    if not any(base.__name__ in _OWN for base in type(model).__mro__):
        return EstimatorAdapter(model)
    if not hasattr(model, "has_fitted_"):
        raise not_fitted(model)
    return BoostingMachineAdapter(model)


class BoostingMachineAdapter(EstimatorAdapter):
    def __init__(self, obj: BaseEstimator) -> None:
        super().__init__(obj)
        self.link = (_CLASSIFYING if self.is_classifier else _REGRESSING).get(obj.link_)
        self.width = len(obj.feature_names_in_)
        if list(obj.feature_names_in_) == [f"feature_{at:04}" for at in range(self.width)]:
            self.names = None

    def scores(self, rows: TableLike, scale: str) -> TableLike:
        return super().scores(self._named(rows), scale)

    def predicts(self, rows: TableLike, column: int | slice) -> Array | None:
        return super().predicts(self._named(rows), column)

    def _named(self, rows: TableLike) -> TableLike:
        rows = as_pandas(rows)
        is_frame = isinstance(rows, pd.DataFrame)
        return rows.set_axis(self.obj.feature_names_in_, axis=1) if is_frame else rows

    def threshold(self, column: int) -> Threshold | None:
        binary = self.obj.link_ == "logit" and type(self.obj).__name__ in _OWN
        return Threshold.exceeded("raw", 1, 0.0).for_class(column) if binary else None

    @cached_property
    def _categories(self) -> dict[int, list[str]]:
        """Each category's levels at any resolution, as the text by which the library knows them."""
        kinds, bins = self.obj.feature_types_in_, self.obj.bins_
        return {
            at: list(dict.fromkeys(level for resolution in bins[at] for level in resolution))
            for at, kind in enumerate(kinds)
            if kind in _CATEGORICAL
        }

    def levels(self, named: bool) -> Levels:
        """Levels that read as numbers may have been numbers or text, so the rows must tell."""
        return {
            at: () if any(map(_NOT_TEXT.fullmatch, levels)) else tuple(map(str, levels))
            for at, levels in self._categories.items()
        }

    @property
    def numeric(self) -> frozenset[int]:
        kinds = self.obj.feature_types_in_
        return frozenset(at for at, kind in enumerate(kinds) if kind == "continuous")

    @property
    def monotone(self) -> Mapping[int, int]:
        signs = getattr(self.obj, "monotone_constraints", None)
        signs = () if signs is None else signs
        return {at: int(np.sign(sign)) for at, sign in enumerate(signs) if sign}

    def constrained(self, signs: Mapping[int, int]) -> str:
        return f"monotone_constraints={self._each_sign(signs)}"

    def read(self, rows: TableLike) -> ParsedModel:
        model = self.obj
        require_own(model, "interpret", _OWN)
        require_present("the model", vars(model), _PARTS.split())
        require_known("the model holds", vars(model), (_PARTS + _FITTED + _SETTINGS).split())
        known_links = _CLASSIFYING if self.is_classifier else _REGRESSING
        require_known("the model has the link", [model.link_], known_links)
        kinds = (model.feature_types_in_[at] for at in self._used)
        require_known("a feature has the type", kinds, ("continuous", *_CATEGORICAL))
        base = np.atleast_1d(np.asarray(model.intercept_, dtype=np.float64))
        terms = zip(model.term_features_, model.term_scores_, strict=True)
        trees = [self._tree(features, scores, len(base)) for features, scores in terms]
        if not trees:
            raise NotExactError("the model has no terms")
        self._encode(rows)
        forest = Forest.of(trees, base, len(self._used))
        inputs = plain_inputs(self._used, self._categories)
        return ParsedModel(forest, self.links(), self._encode, inputs)

    @cached_property
    def _used(self) -> list[int]:
        return sorted({int(at) for features in self.obj.term_features_ for at in features})

    def _tree(self, features: tuple[int, ...], scores: Array, outputs: int) -> Tree:
        """Along each axis of `scores`, the first bin is for missing values and the last for
        unseen ones."""
        table, dimensions = scores.reshape(*scores.shape[: len(features)], outputs), []
        for axis, at in enumerate(features):
            resolutions = self.obj.bins_[at]
            bins = resolutions[min(len(resolutions), len(features)) - 1]
            if at in self._categories:
                entries = [0, *(bins.get(level, -1) for level in self._categories[at]), -1]
            else:
                entries = list(range(len(bins) + 2))
            table = table.take(entries, axis)
            cuts = None if at in self._categories else bins
            dimensions.append(Dimension(self._used.index(at), cuts))
        return lookup_tree(dimensions, table)

    def _encode(self, rows: TableLike) -> Array:
        rows = self._named(rows)
        is_category = np.isin(self._used, list(self._categories))
        numbers = np.array(self._used)[~is_category]
        encoded = np.empty((rows.shape[0], len(self._used)))
        try:
            own = rows.iloc[:, numbers] if isinstance(rows, pd.DataFrame) else rows[:, numbers]
            encoded[:, ~is_category] = dense(own)
        except (TypeError, ValueError) as error:
            raise NotExactError("a continuous feature holds values that are no numbers") from error
        if is_category.any():
            encoded[:, is_category] = self._coder.eval_terms(rows)
        return encoded

    @cached_property
    def _coder(self) -> ExplainableBoostingRegressor:
        """A machine whose terms are the categories' codes, so that the library itself decides
        which level a number, a boolean or a text is."""
        used = {at: levels for at, levels in self._categories.items() if at in self._used}
        coder = ExplainableBoostingRegressor()
        coder.feature_names_in_ = self.obj.feature_names_in_
        coder.feature_types_in_ = self.obj.feature_types_in_
        coder.bins_ = [
            [{level: code for code, level in enumerate(used[at], 1)}] if at in used else bins
            for at, bins in enumerate(self.obj.bins_)
        ]
        coder.term_features_ = [(at,) for at in used]
        coder.term_scores_ = [np.arange(len(levels) + 2.0) for levels in used.values()]
        coder.intercept_, coder.link_, coder.link_param_ = 0.0, "identity", np.nan
        coder.has_fitted_ = True
        return coder

    def trees_for_shap(self, rows: TableLike) -> tuple[Any, Any, list[int]]:
        raise no_training_counts(self.description)
