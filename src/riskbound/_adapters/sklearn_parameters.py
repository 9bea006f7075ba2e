"""The parameters of scikit-learn's estimators that the readers were written for."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

from riskbound._adapters.reading import require_known
from riskbound._types import LibraryModel

# The readers account for each of these parameters, or it has no bearing on the results.
_KNOWN = """
    accept_sparse activation add_indicator alpha alpha_1 alpha_2 alpha_init alpha_per_target alphas average
    batch_size beta_1 beta_2 bootstrap bootstrap_features categorical_features categories ccp_alpha check_inverse
    clip compute_score copy copy_X criterion cv degree direction drop dtype early_stopping encode
    encoded_missing_value eps epsilon error_on_new estimator estimators eta0 feature_name_combiner feature_names_out
    feature_range features fill_value final_estimator fit_intercept fit_path force_int_remainder_cols func gcv_mode
    handle_unknown hidden_layer_sizes ignore_implicit_zeros importance_getter include_bias init interaction_cst
    interaction_only inv_kw_args inverse_func iterated_power jitter k keep_empty_features kw_args l1_ratio
    l2_regularization lambda_1 lambda_2 lambda_init learning_rate learning_rate_init link loss max_bins
    max_categories max_depth max_features max_fun max_iter max_leaf_nodes max_n_alphas max_samples max_subpopulation
    memory method min_features_to_select min_frequency min_impurity_decrease min_samples_leaf min_samples_split
    min_weight_fraction_leaf missing_values mode momentum monotonic_cst n_alphas n_bins n_components n_estimators
    n_features_to_select n_iter_no_change n_jobs n_nonzero_coefs n_oversamples n_quantiles n_subsamples
    nesterovs_momentum noise_variance norm_order oob_score order output_distribution param passthrough penalty
    percentile positive power power_iteration_normalizer power_t precompute prefit quantile quantile_method
    quantile_range random_state regressor remainder score_func scoring selection shuffle smooth solver
    solver_options sparse sparse_output sparse_threshold splitter standardize step steps store_cv_results strategy
    subsample svd_solver target_type threshold threshold_lambda tol transform_input transformer transformer_list
    transformer_weights transformers unit_variance unknown_value validate validation_fraction verbose
    verbose_feature_names_out warm_start weights whiten with_centering with_mean with_scaling with_std
"""


def require_known_parameters(models: Sequence[LibraryModel]) -> None:
    """A newer release may add parameters. One that is left at its default changes nothing that is read."""
    kind: type = type(models[0])
    added = _added_to(kind).items()
    used = {name for name, default in added for model in models if getattr(model, name) is not default}
    require_known(used, (), "parameter")


@functools.cache
def _added_to(kind: type) -> dict[str, Any]:
    parameters = inspect.signature(kind).parameters
    return {name: parameters[name].default for name in parameters.keys() - _KNOWN.split()}
