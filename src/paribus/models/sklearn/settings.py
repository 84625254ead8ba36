"""The constructor settings of scikit-learn that its readers know.

Each one here either shapes only the fit, whose result is read, or is heeded by its reader. A
setting that a later release adds keeps the old behaviour at its default, so only that is accepted.
"""

import inspect

from sklearn.base import BaseEstimator

from paribus.models.estimator import require_known

_MODELS = """
    C Cs activation alpha alpha_1 alpha_2 alpha_init alpha_per_target alphas average batch_size
    beta_1 beta_2 bootstrap categorical_features ccp_alpha class_weight compute_score copy_X
    covariance_estimator criterion cv dual early_stopping eps epsilon eta0 fit_intercept fit_path
    gcv_mode hidden_layer_sizes init interaction_cst intercept_scaling jitter l1_ratio l1_ratios
    l2_regularization lambda_1 lambda_2 lambda_init learning_rate learning_rate_init link loss
    max_bins max_depth max_features max_fun max_iter max_leaf_nodes max_n_alphas max_samples
    max_subpopulation min_impurity_decrease min_samples_leaf min_samples_split
    min_weight_fraction_leaf momentum monotonic_cst multi_class n_alphas n_components n_estimators
    n_iter_no_change n_jobs n_nonzero_coefs n_subsamples nesterovs_momentum noise_variance oob_score
    penalty positive power power_t precompute priors quantile random_state refit scoring selection
    shrinkage shuffle solver solver_options splitter store_covariance store_cv_results
    store_cv_values subsample threshold_lambda tol use_legacy_attributes validation_fraction verbose
    warm_start
"""
_STEPS = """
    accept_sparse add_indicator categories check_inverse clip copy direction drop dtype encode
    encoded_missing_value error_on_new estimator feature_name_combiner feature_names_out
    feature_range features fill_value force_int_remainder_cols func handle_unknown
    ignore_implicit_zeros importance_getter inv_kw_args inverse_func k keep_empty_features kw_args
    max_categories memory method min_features_to_select min_frequency missing_values mode n_bins
    n_features_to_select n_quantiles norm_order output_distribution param percentile prefit
    quantile_method quantile_range remainder score_func smooth sparse sparse_output
    sparse_threshold standardize step steps strategy target_type threshold transform_input
    transformer_list transformer_weights transformers unit_variance unknown_value validate
    verbose_feature_names_out with_centering with_mean with_scaling with_std
"""
_WRAPPERS = """
    algorithm base_estimator bootstrap_features ensemble estimators final_estimator
    flatten_transform k_best passthrough pos_label regressor response_method stack_method thresholds
    transformer voting weights
"""
KNOWN = frozenset((_MODELS + _STEPS + _WRAPPERS).split())


def unknown_settings(estimator: BaseEstimator) -> list[str]:
    parameters = inspect.signature(type(estimator).__init__).parameters
    return [
        name
        for name, parameter in list(parameters.items())[1:]
        if name not in KNOWN
        and repr(getattr(estimator, name, parameter.default)) != repr(parameter.default)
    ]


def require_known_settings(estimator: BaseEstimator) -> None:
    require_known(f"{type(estimator).__name__} has the setting", unknown_settings(estimator), ())
