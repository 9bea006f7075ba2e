"""CatBoost's models, fused and compared with their own `predict`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoost, CatBoostRegressor
from scipy import sparse

from riskbound._adapters import catboost_trees
from riskbound._adapters.fuse import fuse
from tests.adapters.test_fuse import assert_agrees, fused, numbers, rows_reaching_every_threshold, sprinkled

SMALL = {"iterations": 8, "depth": 4, "thread_count": 1, "verbose": False, "allow_writing_files": False}


def cat(**options):
    return CatBoostRegressor(**SMALL | options)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nan_mode": "Max"},
        {"loss_function": "Poisson"},
        {"objective": "Tweedie:variance_power=1.5"},
        {"loss_function": "Quantile:alpha=0.9"},
        {"grow_policy": "Depthwise", "min_data_in_leaf": 60},
        {"grow_policy": "Lossguide", "max_leaves": 7, "nan_mode": "Max"},
        {"ignored_features": [1], "border_count": 1000, "depth": 9},
        {"depth": 0},
    ],
    ids=str,
)
def test_numeric_features_agree_on_and_beside_every_border(options, missing):
    X, y = numbers(missing=missing)
    models = [cat(**options).fit(X[rows], y[rows]) for rows in (slice(300), slice(200, None))]
    members = fused(models, X)
    odd = [0.0, 1e-46, 3.4e38, -3.4e38, np.inf, -np.inf, 1e300, -1e300, np.nan, np.nan]
    table = np.vstack([rows_reaching_every_threshold(members.trees, X), sprinkled(X, odd)])
    with np.errstate(over="ignore"):
        forms = table, table.astype(np.float32), np.nan_to_num(X).astype(int), sparse.csr_matrix(X), X[:3]
        for form in (*forms, pd.DataFrame(X).astype("Float64"), pl.DataFrame(X, list("0123"))):
            assert_agrees(members, models, form)


def test_scale_bias_early_stopping_and_the_general_class():
    (X, y), watched = numbers(), numbers(seed=1)
    scaled = cat().fit(X, y)
    scaled.set_scale_and_bias(-2.5, 7.0)
    stopped = cat(iterations=200, learning_rate=1, early_stopping_rounds=2).fit(X, y, eval_set=watched)
    general = CatBoost(SMALL | {"loss_function": "Poisson"}).fit(X, y)
    for model in (scaled, stopped, general):
        assert_agrees(fused([model], X), [model], watched[0])


def test_what_stays_native(monkeypatch):
    X, y = numbers(100)
    dated = pd.DataFrame({"day": pd.date_range("2020", periods=100, unit="ns"), "size": X[:, 0]})
    embedded = pd.DataFrame({"vector": list(X), "size": X[:, 0]})
    monkeypatch.setattr(catboost_trees, "_MOST_NODES", 100)
    for model, rows, reason in [
        (cat(), dated, "date"),
        (cat(embedding_features=["vector"]), embedded, "embedding"),
        (cat(loss_function="MultiQuantile:alpha=0.1,0.9"), X, "several outputs"),
        (cat(), X, "too deep"),
    ]:
        path = fuse([model.fit(rows, y)], rows).path
        assert path.startswith("native")
        assert reason in path
