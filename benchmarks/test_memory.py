"""Peak resident memory while scoring, beyond the input and the result. It reads Linux's /proc."""

import ctypes
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from xgboost import XGBRegressor

import riskbound as rb


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def describe(call, bytes_per_row, rows):
    ctypes.CDLL(None).malloc_trim(0)  # memory freed earlier would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = megabytes("VmRSS"), time.perf_counter()
    call()
    taken, extra = time.perf_counter() - start, megabytes("VmHWM") - before - bytes_per_row * rows / 1.024e6
    return f"{extra:.0f} MB beyond input and result, {1e9 * taken / rows:.0f} ns a row"


def test_cv_plus_with_100_000_calibration_rows(note, linear_data):
    model, (X, _) = (
        rb.ConformalRegressor(LinearRegression(), method="cv+").fit(*linear_data(100_000)),
        linear_data(10**6, 1),
    )
    note(describe(lambda: model.predict_interval(X), 16, len(X)))


@pytest.mark.parametrize("rows", [10**5, 10**6])
@pytest.mark.parametrize("uncertainty", ["auto", "doubt_int"])
def test_select(note, linear_data, uncertainty, rows):
    gate, (X, _) = (
        rb.SelectiveRegressor(LinearRegression(), uncertainty=uncertainty).fit(*linear_data(5000)),
        linear_data(rows, 1),
    )
    note(describe(lambda: gate.select(X), 17, rows))


@pytest.mark.parametrize("library", [np, pd, pl], ids=lambda module: module.__name__)
@pytest.mark.parametrize("rows", [10**6, 10**7])
def test_compiled_xgboost(note, linear_data, library, rows):
    def table(X):
        return X if library is np else library.DataFrame(dict(zip("abcdefghij", X.T, strict=True)))

    X, y = linear_data(5000)
    compiled = rb.InvCP(XGBRegressor(), 1.0, random_state=0).fit(table(X), y).compile()
    X = table(np.tile(X, (rows // 5000, 1)))
    note(describe(lambda: compiled.predict(X), 32, rows))
