"""Small gates, and the data that they are trained on."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor

import riskbound as rb
from tests.samples import economical

any_audit = pytest.mark.filterwarnings("ignore::riskbound.explain.PoorAuditWarning")


def planted(size, width, seed=0):
    """Labels get noisier along the first feature. Where there are three or more, the last plays no part."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, width))
    return X, X[:, 1:-1].sum(axis=1) + np.exp(X[:, 0]) * rng.normal(size=size)


def small_gate(model=None, *, width=4, uncertainty="doubt_var"):
    """A gate, and rows that it has not seen."""
    model = GradientBoostingRegressor(n_estimators=5) if model is None else model
    gate = economical(rb.SelectiveRegressor(model, uncertainty=uncertainty, random_state=0), 5, 6)
    return gate.fit(*planted(400, width)), planted(300, width, seed=1)[0]


def margins(gate, X):
    return gate.threshold_ - gate.select(X).uncertainty


def totals(explanation):
    return explanation.base_values + explanation.values.sum(axis=1)
