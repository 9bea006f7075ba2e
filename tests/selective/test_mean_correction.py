"""The default gate corrects its members' mean where that is proved to help, and undoes nothing of the user's."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import riskbound as rb
from riskbound._mean_correction.fit import _proven_weights
from tests.samples import noisy_line

(X, y), (X_new, y_new) = noisy_line(1000), noisy_line(4000, seed=1)


def predictions(estimator, labels=y, rows=X_new, **fit_params):
    """The gate's, and its members' mean."""
    gate = rb.SelectiveRegressor(estimator, n_bootstraps=12, random_state=0).fit(X, labels, **fit_params)
    return gate.predict(rows), np.mean([member.predict(rows) for member in gate.estimators_], axis=0)


def test_it_removes_most_of_the_error_of_trees_that_fit_a_trend_in_steps():
    corrected, mean = predictions(DecisionTreeRegressor(max_depth=1))
    truth = 2 * X_new[:, 0]
    assert np.mean((corrected - truth) ** 2) < 0.2 * np.mean((mean - truth) ** 2)


@pytest.mark.parametrize(
    ("estimator", "fit_params"),
    [
        (HistGradientBoostingRegressor(max_iter=3, loss="quantile", quantile=0.9), {}),
        (HistGradientBoostingRegressor(max_iter=3, monotonic_cst=[-1, 0, 0]), {}),
        (DecisionTreeRegressor(max_depth=1), {"sample_weight": np.exp(y / 4)}),
        (make_pipeline(FunctionTransformer(lambda X: X[:, 1:]), Ridge()), {}),
    ],
    ids=["another loss", "a constraint", "row weights", "a dropped column"],
)
def test_it_leaves_alone_what_the_user_chose(estimator, fit_params):
    np.testing.assert_allclose(*predictions(estimator, **fit_params), atol=1e-12)


def test_shifts_that_help_only_by_chance_are_rarely_taken(rng):
    def taken(signal):
        proposals = rng.normal(size=(300, 2))
        residuals = signal * proposals[:, 0] + rng.normal(size=300)
        return _proven_weights(proposals, residuals, np.ones(300), np.arange(300)).any()

    assert np.mean([taken(0.0) for _ in range(400)]) < 0.1
    assert np.mean([taken(0.3) for _ in range(100)]) > 0.95


def test_it_takes_no_prediction_out_of_the_labels_range():
    labels = np.maximum(X[:, 0] + X[:, 1] + X[:, 2], -2.0)
    corrected, _ = predictions(DecisionTreeRegressor(max_depth=1), labels, 3 * X_new)
    assert corrected.min() == -2.0
