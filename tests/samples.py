"""Small seeded datasets and models that many tests share."""

from typing import ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder


def noisy_line(size, seed=0, width=3):
    """Linear in the first column, with noise that grows with the second."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, width))
    return X, 2 * X[:, 0] + np.exp(0.6 * X[:, 1]) * rng.normal(size=size)


def houses(size, seed=0):
    """A frame with a gap-ridden number, text and a category. Labels are positive."""
    rng = np.random.default_rng(seed)
    town = rng.choice(["north", "south", "east"], size, p=[0.5, 0.3, 0.2])
    X = pd.DataFrame(
        {
            "area": rng.uniform(1, 3, size),
            "age": np.where(rng.random(size) < 0.1, np.nan, rng.uniform(0, 1, size)),
            "town": town,
            "kind": pd.Categorical(rng.choice(["flat", "house"], size, p=[0.6, 0.4])),
        }
    )
    return X, 10 + 3 * X["area"].to_numpy() + np.where(town == "east", 1.5, 0.3) * rng.normal(size=size)


def house_pipeline():
    steps = make_column_transformer(
        (SimpleImputer(), ["area", "age"]), (OneHotEncoder(handle_unknown="ignore"), ["town", "kind"])
    )
    return make_pipeline(steps, Ridge())


def economical(model, folds=3, members=4):
    """The estimator with few folds or bootstrap members, if its method has any."""
    kind = getattr(model, "method", None) or model.uncertainty
    if kind in ("cv+", "scross", "conformal_width"):
        return model.set_params(cv=folds)
    return (
        model.set_params(n_bootstraps=members)
        if kind in ("bootstrap", "auto", "doubt_var", "doubt_int")
        else model
    )


class Witness(RegressorMixin, BaseEstimator):
    """Remembers what it was trained on. Column 0 is a row's or group's id: for a known one it predicts 1000."""

    fits: ClassVar[list["Witness"]] = []

    def fit(self, X, y, sample_weight=None, eval_set=None):
        self.ids_, self.weights_, self.eval_set_ = np.asarray(X)[:, 0], sample_weight, eval_set
        Witness.fits.append(self)
        return self

    def predict(self, X):
        return 1000.0 * np.isin(np.asarray(X)[:, 0], self.ids_)
