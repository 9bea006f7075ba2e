"""scikit-learn's models that predict `X @ coef_ + intercept_`, or its exponential."""

from collections.abc import Sequence

import numpy as np

from riskbound._adapters.reading import Unfusable, Unlike
from riskbound._models.linear import LinearMembers
from riskbound._types import LibraryModel

LINEAR_MODELS = (
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"),
    *("Lars", "LarsCV", "LassoLars", "LassoLarsCV", "LassoLarsIC"),
    *("OrthogonalMatchingPursuit", "OrthogonalMatchingPursuitCV", "BayesianRidge", "ARDRegression"),
    *("HuberRegressor", "QuantileRegressor", "TheilSenRegressor", "SGDRegressor"),
    *("PoissonRegressor", "GammaRegressor", "TweedieRegressor"),
)


def read_linear(models: Sequence[LibraryModel]) -> LinearMembers:
    if any(model.coef_.size != model.n_features_in_ for model in models):
        raise Unfusable("the model has several outputs")
    links = set(map(has_log_link, models))
    if len(links) > 1:
        raise Unlike
    weights = np.stack([model.coef_.ravel() for model in models], axis=1, dtype=np.float64)
    intercepts = np.array([np.asarray(model.intercept_).item() for model in models], np.float64)
    return LinearMembers(weights, intercepts, type(models[0]).__name__, links.pop())


def has_log_link(model: LibraryModel) -> bool:
    if type(model).__name__ == "TweedieRegressor":
        return bool(model.link == "log" or (model.link == "auto" and model.power > 0))
    return type(model).__name__ in ("PoissonRegressor", "GammaRegressor")
