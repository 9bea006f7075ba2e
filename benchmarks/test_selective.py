"""Bootstrap training and doubt scoring beside doubt, both on all cores, and how a default gate's fit grows."""

import ctypes
import os
import time
from pathlib import Path

import numpy as np
import pytest
from doubt import Boot
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from xgboost import XGBRegressor

import riskbound as rb
from benchmarks.test_memory import megabytes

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


def test_default_gate_fit(beside, linear_data):
    X, y = linear_data(10_000)
    gate = rb.SelectiveRegressor(XGBRegressor())
    beside(lambda: gate.fit(X, y), lambda: Boot(XGBRegressor()).fit(X, y, n_jobs=CORES), at_least=4, rounds=1)


def cost_of_fit(model, X, y):
    """Seconds, and the peak of megabytes beyond the rows."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = megabytes("VmRSS"), time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start, megabytes("VmHWM") - before


@pytest.mark.parametrize("rows", [10**4, 10**5, 10**6])
def test_default_gate_growth(note, linear_data, rows):
    taken, memory = cost_of_fit(rb.SelectiveRegressor(XGBRegressor()), *linear_data(rows))
    note(f"{taken:.1f} s, {1e6 * taken / rows:.0f} µs a row, {memory:.0f} MB")


def test_default_gate_beside_one_forest(note, linear_data):
    X, y = linear_data(100_000)
    forest = RandomForestRegressor(n_jobs=-1)
    ours, theirs = cost_of_fit(rb.SelectiveRegressor(forest), X, y), cost_of_fit(forest, X, y)
    note("{:.0f} s and {:.0f} MB, beside {:.0f} s and {:.0f} MB".format(*ours, *theirs))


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
