"""Where the cause of the errors is known, the explanations find it, for each regressor of the paper."""

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import riskbound as rb
from benchmarks.papers.explanations import planted_noise

TREES = [
    DecisionTreeRegressor(),
    XGBRegressor(n_estimators=20),
    RandomForestRegressor(10),
    LGBMRegressor(n_estimators=30, verbose=-1),
]


def fitted_explainer(model, uncertainty, seed):
    rng = np.random.default_rng(seed)
    gate = rb.SelectiveRegressor(model, uncertainty=uncertainty, n_bootstraps=12, random_state=seed)
    gate.fit(*planted_noise(800, rng))
    X = planted_noise(100, rng)[0]
    return rb.RejectionExplainer(gate, background_size=10, n_evaluations=1, random_state=seed).fit(X), X


def ranking(model, uncertainty):
    """Features by their importance over three draws of the data. Feature 0 is noisy, and 6 is inert."""
    fits = (fitted_explainer(model, uncertainty, seed) for seed in range(3))
    importance = sum(np.abs(fitted.explain(X).values).mean(axis=0) for fitted, X in fits)
    return np.argsort(-importance).tolist()


@pytest.mark.parametrize(
    ("model", "uncertainty"), [*((model, "doubt_var") for model in TREES), (LinearRegression(), "auto")]
)
def test_the_noisy_feature_comes_first_and_the_inert_one_near_last(model, uncertainty):
    ranked = ranking(model, uncertainty)
    assert ranked[0] == 0
    assert 6 in ranked[-3:]


def test_linear_members_disagree_along_the_noisy_feature_most_but_along_the_inert_one_too():
    assert ranking(LinearRegression(), "doubt_var")[0] == 0
    fitted, X = fitted_explainer(LinearRegression(), "doubt_var", 0)
    assert fitted.shift_impact(X, features=[6]).rejected[0] > 0.5
