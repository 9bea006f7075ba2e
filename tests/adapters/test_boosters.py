"""The Boosters of XGBoost and LightGBM, fused and compared with their own `predict`."""

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import riskbound as rb
from riskbound._adapters.registry import adapter_of
from tests.adapters.test_fuse import (
    assert_agrees,
    fused,
    labelled,
    numbers,
    rows_reaching_every_threshold,
    sprinkled,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*`booster=dart` is deprecated")


def xgb(X, y, **settings):
    return xgboost.train({"nthread": 1, **settings}, xgboost.DMatrix(X, y, enable_categorical=True), 8)


def lgb(X, y, **settings):
    return lightgbm.train({"verbose": -1, "num_threads": 1, **settings}, lightgbm.Dataset(X, y), 8)


def own(booster):
    return adapter_of(booster).predictor


@pytest.mark.parametrize(
    ("train", "settings"),
    [
        (xgb, {}),
        (xgb, {"booster": "dart", "rate_drop": 0.3}),
        (xgb, {"objective": "count:poisson"}),
        (xgb, {"objective": "binary:logistic"}),
        (lgb, {}),
        (lgb, {"objective": "tweedie"}),
        (lgb, {"objective": "binary"}),
        (lgb, {"zero_as_missing": True}),
    ],
)
def test_a_booster_agrees_on_thresholds_odd_values_and_sparse_rows(train, settings):
    X, y = numbers(missing=True)
    booster = train(X, y.round() if "binary" in settings.get("objective", "") else y, **settings)
    members = fused([booster], X)
    table = np.vstack([rows_reaching_every_threshold(members.trees, X), sprinkled(X, [0, 3e38, np.nan])])
    for form in (table, table.astype(np.float32), np.nan_to_num(X).astype(int), sparse.csr_matrix(X)):
        assert_agrees(members, [own(booster)], form)


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e300])
def test_infinity_is_refused_where_the_booster_refuses_it(value):
    X, y = numbers()
    strict, lenient, odd = xgb(X, y), lgb(X, y), sprinkled(X, [value])
    assert_agrees(fused([lenient], X), [lenient], odd)
    for model in (own(strict), fused([strict], X)):
        with pytest.raises(ValueError, match="inf"):
            model.predict(odd)


def test_an_xgboost_booster_uses_the_trees_after_its_best_iteration():
    X, y = numbers()
    booster = xgb(X, y)
    booster.best_iteration = 2
    assert_array_equal(fused([booster], X).predict(X)[:, 0], booster.predict(xgboost.DMatrix(X)))


@pytest.mark.parametrize("train", [xgb, lgb])
def test_a_booster_with_categories_is_saved(train, tmp_path):
    X, y = labelled()
    booster = train(X[:300], y[:300])
    model = rb.ConformalRegressor(booster).calibrate(X[300:], y[300:])
    assert model.scoring_path_.startswith("fused")
    model.compile().save(tmp_path / "model")
    assert_allclose(
        rb.CompiledModel.load(tmp_path / "model").predict(X)["prediction"],
        own(booster).predict(X),
        rtol=1e-13,
    )
