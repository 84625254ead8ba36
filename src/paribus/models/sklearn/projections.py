"""Steps that mix columns linearly."""

import numpy as np
from sklearn.base import BaseEstimator

from paribus.core.arrays import Array, dense
from paribus.ir.parsed import Dependence
from paribus.models.sklearn.traced import Notes, Traced, TracedColumn

KINDS = (
    *("PCA", "IncrementalPCA", "TruncatedSVD", "FactorAnalysis", "FastICA", "FeatureAgglomeration"),
    *("GaussianRandomProjection", "SparseRandomProjection", "LinearDiscriminantAnalysis"),
    *("PLSRegression", "PLSCanonical", "PLSSVD", "CCA"),
)
_SETTINGS = """
    algorithm compute_distances compute_full_tree compute_inverse_components connectivity
    dense_output density distance_threshold fun fun_args iterated_power linkage metric n_clusters
    n_iter n_oversamples noise_variance_init pooling_func power_iteration_normalizer rotation scale
    svd_method svd_solver w_init whiten whiten_solver
"""
SETTINGS = frozenset(_SETTINGS.split())


def projection(
    notes: Notes, step: BaseEstimator, columns: list[TracedColumn], *_: object
) -> Traced:
    if getattr(step, "pooling_func", np.mean) is not np.mean:
        return None
    notes.numbers(columns, Dependence.AFFINE)
    reason = f"it passes through {type(step).__name__}, which mixes columns"
    mixed = ([columns[at] for at in np.flatnonzero(row)] or columns for row in _entering(step))
    return [TracedColumn.mixing(each, reason, _shape(each)) for each in mixed]


def _entering(step: BaseEstimator) -> Array:
    """For each output, which columns enter it."""
    if type(step).__name__ == "FeatureAgglomeration":
        return np.asarray(np.unique(step.labels_)[:, None] == step.labels_)
    if type(step).__name__ == "SparseRandomProjection":
        return np.asarray(dense(step.components_) != 0)
    outputs = getattr(step, "_max_components", None) or len(step.get_feature_names_out())
    if hasattr(step, "scalings_"):
        outputs = min(outputs, step.scalings_.shape[1])
    return np.ones((outputs, step.n_features_in_), dtype=bool)


def _shape(columns: list[TracedColumn]) -> Dependence:
    """A derived column moves with those it comes from, so its own share can't be measured."""
    inputs = [column.input for column in columns]
    straight = all(each.shape <= Dependence.AFFINE and min(each.sources) >= 0 for each in inputs)
    return Dependence.AFFINE if straight else Dependence.UNKNOWN
