"""Bootstrap training and doubt scoring beside doubt, both on all cores."""

import os

import numpy as np
import pytest
from doubt import Boot
from sklearn.linear_model import LinearRegression
from xgboost import XGBRegressor

import riskbound as rb

CORES = os.cpu_count()


@pytest.mark.parametrize("members", [30, 100])  # both default to 100 here
def test_bootstrap_training(beside, linear_data, members):
    X, y = linear_data(10_000)
    gate = rb.SelectiveRegressor(
        XGBRegressor(), uncertainty="doubt_int", n_bootstraps=members, calibration_size=0
    )
    beside(
        lambda: gate.fit(X, y),
        lambda: Boot(XGBRegressor()).fit(X, y, n_boots=members, n_jobs=CORES),
        at_least=2,
        rounds=1,
    )


def test_doubt_int_scoring(beside, linear_data):
    (X, y), (X_test, _) = linear_data(10_000), linear_data(5000, 1)
    ours = (
        rb.SelectiveRegressor(LinearRegression(), uncertainty="doubt_int", calibration_size=0)
        .fit(X, y)
        .calibrate(X_test)
    )
    theirs = Boot(LinearRegression(), random_seed=0).fit(X, y, n_jobs=1)
    beside(
        lambda: ours.select(X_test),
        lambda: theirs.predict(X_test, uncertainty=0.05, n_jobs=1),  # faster than with worker processes
        at_least=20,
        agree=lambda ours, theirs: np.allclose(
            ours.uncertainty, np.ptp(theirs[1], axis=1), rtol=0.1
        ),  # other resamples
    )
