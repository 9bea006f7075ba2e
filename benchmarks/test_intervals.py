"""Conformal intervals and risk beside MAPIE, crepes and NumPy, with a linear model. Both sides may use all cores."""

import crepes
import crepes_weighted
import numpy as np
import pytest
from mapie.regression import (
    CrossConformalRegressor,
    JackknifeAfterBootstrapRegressor,
    SplitConformalRegressor,
)
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, LeaveOneOut
from threadpoolctl import ThreadpoolController

import riskbound as rb


def same_intervals(atol=1e-9):
    return lambda ours, theirs: np.allclose(ours, theirs[1][:, :, 0], rtol=0, atol=atol)


def ratio(X):
    return np.exp(0.5 * X[:, 0])


def test_cv_plus_intervals(beside, linear_data):
    (X, y), (X_test, _) = linear_data(10_000), linear_data(5000, 1)
    ours = rb.ConformalRegressor(LinearRegression(), method="cv+", cv=KFold(5)).fit(X, y)
    theirs = CrossConformalRegressor(LinearRegression(), cv=KFold(5), n_jobs=-1).fit_conformalize(X, y)
    beside(
        lambda: ours.predict_interval(X_test),
        lambda: theirs.predict_interval(X_test),
        at_least=100,
        agree=same_intervals(),
    )


def test_weighted_split_intervals(beside, linear_data):
    (X, y), (X_test, _), fitted = (
        linear_data(10_000),
        linear_data(10_000, 1),
        LinearRegression().fit(*linear_data(999, 2)),
    )
    ours = rb.ConformalRegressor(fitted, likelihood_ratio=ratio).calibrate(X, y)
    theirs = crepes_weighted.WrapRegressor(fitted)
    theirs.calibrate(X, y, likelihood_ratios=ratio(X))
    beside(
        lambda: ours.predict_interval(X_test),
        lambda: theirs.predict_int(X_test, likelihood_ratios=ratio(X_test), confidence=0.9),
        at_least=1000,
        agree=lambda ours, theirs: np.allclose(ours, theirs, rtol=0, atol=0.005),  # it is one score wider
    )


def test_weighted_equation_9(beside, linear_data):
    (X, errors), (X_test, y_pred) = linear_data(10_000), linear_data(1_000_000, 1)
    own, (lower, upper) = ratio(X_test), rb.Relative(0.9).band(y_pred)
    calibration = rb.Calibration(errors, 0 * errors, weights=ratio(X))
    order = np.argsort(np.abs(errors))
    scores, tails = np.abs(errors)[order], np.append(np.cumsum(ratio(X)[order][::-1])[::-1], 0)

    def with_numpy():
        room = np.minimum(upper - y_pred, y_pred - lower)
        return (tails[np.searchsorted(scores, room, "right")] + own) / (tails[0] + own)

    beside(
        lambda: calibration.miscoverage(y_pred, lower, upper, weights=own),
        with_numpy,
        at_least=4,
        agree=np.allclose,
    )


def test_split_intervals(beside, linear_data):
    (X, y), (X_test, _), fitted = (
        linear_data(10_000),
        linear_data(1_000_000, 1),
        LinearRegression().fit(*linear_data(999, 2)),
    )
    ours, theirs = (
        rb.ConformalRegressor(fitted).calibrate(X, y),
        SplitConformalRegressor(fitted).conformalize(X, y),
    )
    beside(
        lambda: ours.predict_interval(X_test),
        lambda: theirs.predict_interval(X_test),
        at_least=2,
        agree=same_intervals(),
    )


@pytest.mark.parametrize("kernel", ["cv+ intervals", "weighted equation 9"])
def test_two_threads_beside_one(beside, linear_data, kernel):
    (X, errors), (X_test, y_pred) = linear_data(10_000), linear_data(1_000_000, 1)
    own, (lower, upper), centres = ratio(X_test), rb.Relative(0.9).band(y_pred), 0.1 * X_test[:100_000, :5]
    folds, split = (
        rb.Calibration(errors, 0 * errors, folds=np.arange(10_000) % 5),
        rb.Calibration(errors, 0 * errors, weights=ratio(X)),
    )
    pools = ThreadpoolController()

    def on(threads):
        with pools.limit(limits=threads):
            if kernel == "cv+ intervals":
                return folds.interval(centres)
            return split.miscoverage(y_pred, lower, upper, weights=own)

    beside(lambda: on(2), lambda: on(1), at_least=1.7, agree=np.array_equal)


def test_bootstrap_intervals(beside, linear_data):
    (X, y), (X_test, _) = linear_data(5000), linear_data(2000, 1)
    ours = rb.ConformalRegressor(LinearRegression(), method="bootstrap", n_bootstraps=30, random_state=0).fit(
        X, y
    )
    theirs = JackknifeAfterBootstrapRegressor(
        LinearRegression(), resampling=30, n_jobs=-1, random_state=0
    ).fit_conformalize(X, y)
    agree = same_intervals(atol=0.1)  # the resamples differ
    beside(
        lambda: ours.predict_interval(X_test),
        lambda: theirs.predict_interval(X_test),
        at_least=10,
        agree=agree,
    )


def test_jackknife_plus_fit(beside, linear_data):
    X, y = linear_data(2000)
    beside(
        lambda: rb.ConformalRegressor(Ridge(), method="jackknife+").fit(X, y),
        lambda: CrossConformalRegressor(Ridge(), cv=LeaveOneOut(), n_jobs=-1).fit_conformalize(X, y),
        at_least=200,
        agree=lambda ours, theirs: same_intervals()(
            ours.predict_interval(X[:9]), theirs.predict_interval(X[:9])
        ),
    )


def test_jackknife_plus_intervals(beside, linear_data):
    (X, y), (X_test, _) = linear_data(2000), linear_data(2000, 1)
    ours = rb.ConformalRegressor(Ridge(), method="jackknife+").fit(X, y)
    theirs = CrossConformalRegressor(Ridge(), cv=LeaveOneOut(), n_jobs=-1).fit_conformalize(X, y)
    beside(
        lambda: ours.predict_interval(X_test),
        lambda: theirs.predict_interval(X_test),
        at_least=30,
        agree=same_intervals(),
    )


def test_cdf(beside, linear_data):
    (X, y), (X_test, y_test), fitted = (
        linear_data(10_000),
        linear_data(100_000, 1),
        LinearRegression().fit(*linear_data(999, 2)),
    )
    ours = rb.ConformalRegressor(fitted, conformity_score="normalized", scale_estimator=ratio).calibrate(X, y)
    theirs = crepes.ConformalPredictiveSystem().fit(y - fitted.predict(X), sigmas=ratio(X))
    beside(
        lambda: ours.predict_cdf(X_test, y_test),
        lambda: theirs.predict_p(fitted.predict(X_test), y_test, sigmas=ratio(X_test), smoothing=False),
        at_least=20,
        agree=lambda ours, theirs: np.allclose(ours, theirs, rtol=0, atol=1e-4),
    )


def test_monitor(benchmark, note):
    y = np.random.default_rng(0).normal(size=(1000, 1000))

    def watch():
        monitor = rb.RiskMonitor(2.0, max_risk=0.1)
        for batch in y:
            monitor.update(batch, y[0] * 0)
        return monitor

    assert not benchmark.pedantic(watch, rounds=5).alarm
    note(f"{1 / benchmark.stats['median']:.1f} million labels a second, in batches of 1,000")
