"""Fused scoring of 30 default members, from raw frames, beside a loop over their own `predict`.

RISKBOUND_SIMD=0 measures the portable path.
"""

import functools
import os

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from xgboost import XGBRegressor

import riskbound as rb
from benchmarks.data import load

PORTABLE = os.environ.get("RISKBOUND_SIMD") == "0"
LIBRARIES = {
    "xgboost": (XGBRegressor(enable_categorical=True), 6),
    "lightgbm": (LGBMRegressor(verbose=-1), 10),
    "histogram": (HistGradientBoostingRegressor(), 10),
    "forest": (RandomForestRegressor(n_jobs=-1), 2),
}
BOOSTED = ["xgboost", "lightgbm", "histogram"]

tables = pytest.mark.parametrize("table", ["sulfur", "brazilian_houses", "house_sales", "201_pol"])


@functools.lru_cache(maxsize=1)
def trained(folder, table, library, uncertainty="doubt_var"):
    """A gate trained on 3,000 rows (forests on 1,000), and 10,000 rows to score."""
    X, y = load(folder, table, text="one-hot" if library == "forest" else "category", max_rows=10_000)
    size = 1000 if library == "forest" else 3000
    gate = rb.SelectiveRegressor(
        LIBRARIES[library][0], uncertainty=uncertainty, n_bootstraps=30, calibration_size=0, random_state=0
    )
    return gate.fit(X[:size], y[:size]).calibrate(X[size : size + 1000], y[size : size + 1000]), X, y


def loop(gate, X):
    return gate.estimator_.predict(X), np.var(
        [member.predict(X) for member in gate.estimators_], axis=0, dtype=float
    )


def close(ours, theirs):
    return np.allclose(ours, theirs, rtol=1e-4, atol=1e-5 * np.max(theirs))


@pytest.mark.parametrize(
    ("library", "rows"),
    [
        (library, rows)
        for library in LIBRARIES
        for rows in ("table", "one row")
        if library in BOOSTED or rows == "table"
    ],
)
@tables
def test_select(beside, data_folder, table, library, rows):
    gate, X, _ = trained(data_folder, table, library)
    assert gate.scoring_path_.startswith("fused")
    if rows == "table":
        at_least = 1.5 if PORTABLE and library in BOOSTED else LIBRARIES[library][1]
        beside(
            lambda: gate.select(X),
            lambda: loop(gate, X),
            at_least=at_least,
            agree=lambda ours, theirs: close(ours.uncertainty, theirs[1]),
        )
    else:
        compiled, frame, row = gate.compile(), X[-1:], X.iloc[-1].to_dict()
        beside(
            lambda: compiled.predict_one(row),
            lambda: loop(gate, frame),
            at_least=100,
            agree=lambda ours, theirs: close(ours["uncertainty"], theirs[1]),
        )


@pytest.mark.parametrize("form", ["array", "frame"])
@tables
def test_one_row_of_split_invcp(beside, data_folder, table, form):
    X, y = load(data_folder, table, text="one-hot", max_rows=4000)
    X, row = (X.to_numpy(), X.to_numpy()[-1]) if form == "array" else (X, X.iloc[-1].to_dict())
    model = rb.InvCP(XGBRegressor(), rb.Relative(0.1), random_state=0).fit(X, y)
    compiled, bare, one = model.compile(), model.estimator_, X[-1:]
    beside(
        lambda: compiled.predict_one(row),
        lambda: bare.predict(one),
        at_least=10,
        agree=lambda ours, theirs: close(ours["prediction"], theirs),
    )


@tables
def test_auto_beside_doubt_var(beside, data_folder, table):
    (auto, X, _), (doubt, _, _) = (
        trained(data_folder, table, "xgboost", name) for name in ("auto", "doubt_var")
    )
    beside(lambda: auto.select(X), lambda: doubt.select(X), at_least=0.5)
