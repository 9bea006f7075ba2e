"""Agreement with MAPIE, crepes and crepes-weighted where we compute the same thing."""

import crepes
import crepes_weighted
import numpy as np
import pytest
from mapie.regression import CrossConformalRegressor, SplitConformalRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, LeaveOneOut

import riskbound as rb
from tests.samples import noisy_line

LEVELS = [0.8, 0.9, 0.95]  # (n + 1) × level is never whole here: peers can be a rank off where it is
X, y = noisy_line(456)
TRAIN, HELD, TEST = slice(100), slice(100, 256), slice(256, None)
FITTED = LinearRegression().fit(X[TRAIN], y[TRAIN])
RESIDUALS, PREDICTIONS = y[HELD] - FITTED.predict(X[HELD]), FITTED.predict(X[TEST])


def test_split_intervals_equal_mapies():
    theirs = (
        SplitConformalRegressor(FITTED, LEVELS).conformalize(X[HELD], y[HELD]).predict_interval(X[TEST])[1]
    )
    ours = rb.ConformalRegressor(FITTED).calibrate(X[HELD], y[HELD])
    np.testing.assert_allclose(ours.predict_interval(X[TEST], confidence_level=LEVELS), theirs, atol=1e-10)


@pytest.mark.parametrize(("method", "cv"), [("cv+", KFold(5)), ("jackknife+", LeaveOneOut())])
def test_resampled_intervals_equal_mapies(method, cv):
    theirs = CrossConformalRegressor(LinearRegression(), LEVELS, cv=cv).fit_conformalize(X[HELD], y[HELD])
    ours = rb.ConformalRegressor(LinearRegression(), method=method, cv=cv if method == "cv+" else 5).fit(
        X[HELD], y[HELD]
    )
    np.testing.assert_allclose(
        ours.predict_interval(X[TEST], confidence_level=LEVELS),
        theirs.predict_interval(X[TEST])[1],
        atol=1e-9,
    )


def test_weighted_split_intervals_are_one_score_inside_crepes_weighteds():
    """With weights, crepes-weighted takes one rank more than it does without, even if all are equal."""

    def ratio(X):
        return np.exp(0.5 * X[:, 1])

    theirs = crepes_weighted.ConformalRegressor().fit(RESIDUALS, likelihood_ratios=ratio(X[HELD]))
    ours = rb.ConformalRegressor(FITTED, likelihood_ratio=ratio).calibrate(X[HELD], y[HELD])
    their_ends = theirs.predict(PREDICTIONS, likelihood_ratios=ratio(X[TEST]), confidence=0.9)
    scores = np.sort(np.abs(RESIDUALS))
    their_ranks = np.searchsorted(scores, their_ends[:, 1] - PREDICTIONS - 1e-10)
    expected = PREDICTIONS[:, None] + np.outer(scores[their_ranks - 1], [-1, 1])
    np.testing.assert_allclose(ours.predict_interval(X[TEST]), expected, atol=1e-10)

    ones = np.ones(len(RESIDUALS))
    unweighted = crepes_weighted.ConformalRegressor().fit(RESIDUALS).predict(np.zeros(1), confidence=0.9)
    equal = theirs.fit(RESIDUALS, likelihood_ratios=ones).predict(
        np.zeros(1), likelihood_ratios=ones[:1], confidence=0.9
    )
    assert (
        rb.Calibration(RESIDUALS, 0 * ones, weights=ones).interval([0], weights=[1])[0, 1]
        == unweighted[0, 1]
        < equal[0, 1]
    )


def test_miscoverage_equals_crepes_p_value_at_the_bands_edge():
    edges = np.linspace(0.1, 5, len(PREDICTIONS))
    theirs = (
        crepes.ConformalRegressor()
        .fit(RESIDUALS)
        .predict_p(PREDICTIONS, PREDICTIONS + edges, smoothing=False)
    )
    calibration = rb.Calibration(y[HELD], FITTED.predict(X[HELD]))
    np.testing.assert_allclose(
        calibration.miscoverage(PREDICTIONS, PREDICTIONS - edges, PREDICTIONS + edges), theirs
    )


def test_the_cdf_is_crepes_predictive_system_with_the_rows_own_weight_halved():
    theirs = (
        crepes.ConformalPredictiveSystem().fit(RESIDUALS).predict_p(PREDICTIONS, y[TEST], smoothing=False)
    )
    ours = rb.ConformalRegressor(FITTED).calibrate(X[HELD], y[HELD]).predict_cdf(X[TEST], y[TEST])
    np.testing.assert_allclose(ours + 0.5 / 157, theirs)
