"""What scikit-learn's models keep of their training rows."""

import copy

import numpy as np
from sklearn.utils.validation import validate_data

from riskbound._adapters.traces import Leaves, LinearTrace, StoredTrace, TreeTrace, trees_to_read, unshrunk
from riskbound._types import Floats, LibraryModel, Table

L2_MODELS = ("Ridge", "RidgeCV", "BayesianRidge", "PoissonRegressor")
L1_MODELS = ("Lasso", "LassoCV", "ElasticNet", "ElasticNetCV", "LassoLars", "LassoLarsCV", "LassoLarsIC")
TRACED_LINEAR_MODELS = ("LinearRegression", *L1_MODELS, *L2_MODELS)
STORED_ROWS = {
    **dict.fromkeys(["KNeighborsRegressor", "RadiusNeighborsRegressor"], "_fit_X"),
    **dict.fromkeys(["SVR", "NuSVR"], "support_vectors_"),
    "GaussianProcessRegressor": "X_train_",
    "KernelRidge": "X_fit_",
}


def forest_trace(model: LibraryModel, X: Table, y: Floats) -> TreeTrace:
    """A single tree is a forest of one. `n_node_samples` counts a row once, however often it was drawn."""
    if hasattr(model, "estimators_"):
        model = copy.copy(model)
        model.estimators_, model.n_jobs = model.estimators_[: trees_to_read(len(y))], None
    trees = [estimator.tree_ for estimator in getattr(model, "estimators_", [model])]
    # A leaf of one row holds that row's label, whatever the weights and the criterion.
    plain = model.criterion != "absolute_error" and _is_unweighted(trees[0])
    labelled = plain or trees[0].n_leaves > 0.9 * trees[0].n_node_samples[0]
    leaves = [
        Leaves(reached, _counts(tree), tree.value.ravel() if labelled else None)
        for tree, reached in zip(trees, model.apply(X).reshape(len(y), -1).T, strict=True)
    ]
    if not getattr(model, "bootstrap", False):
        return TreeTrace(leaves, y)
    return TreeTrace(leaves, y, trees[0].n_node_samples[0] / model._n_samples)


def boosting_trace(model: LibraryModel, X: Table, y: Floats) -> TreeTrace:
    # The model's own `apply` warns that its trees were fitted without column names.
    X = validate_data(model, X, reset=False, dtype=np.float32, accept_sparse="csr", ensure_all_finite=False)
    trees = [estimator.tree_ for estimator in model.estimators_[: trees_to_read(len(y)), 0]]
    start = getattr(model.init_, "constant_", None)
    if model.loss != "squared_error" or model.subsample < 1 or start is None or not _is_unweighted(trees[0]):
        return TreeTrace([Leaves(tree.apply(X), _counts(tree)) for tree in trees], y, model.subsample)
    leaves = [
        Leaves(tree.apply(X), _counts(tree), tree.value.ravel(), model.learning_rate * tree.value.ravel())
        for tree in trees
    ]
    return TreeTrace(leaves, y - start.item())


def histogram_trace(model: LibraryModel, X: Table, y: Floats) -> TreeTrace:
    X, categories = model._preprocess_X(X, reset=False), model._bin_mapper.make_known_categories_bitsets()
    # Sample weights show only in that the loss no longer has a constant Hessian.
    plain = model.loss == "squared_error" and model._loss.constant_hessian and model.monotonic_cst is None
    leaves = []
    for (tree,) in model._predictors[: trees_to_read(len(y))]:
        # The trees have no `apply`, so a copy is made to predict the numbers of its nodes.
        numbering, nodes = copy.deepcopy(tree), tree.nodes
        numbering.nodes["value"] = np.arange(len(nodes))
        reached = numbering.predict(X, *categories, n_threads=1).astype(np.intp)
        counts = np.where(nodes["is_leaf"], nodes["count"], 0.0)
        means = unshrunk(nodes["value"], counts, model.learning_rate, model.l2_regularization)
        leaves.append(Leaves(reached, counts, means if plain else None, nodes["value"]))
    return TreeTrace(leaves, y - model._baseline_prediction.item())


def linear_trace(model: LibraryModel, X: Table, y: Floats) -> LinearTrace | None:
    kind, weights = type(model).__name__, np.ravel(model.coef_).astype(np.float64)
    floats = (np.float64, np.float32)
    X = validate_data(model, X, reset=False, accept_sparse="csr", dtype=floats, ensure_all_finite=False)
    linear = X @ weights + model.intercept_
    errors = y - (np.exp(linear) if kind == "PoissonRegressor" else linear)
    if np.abs(errors).max() <= 1e-5 * y.std():
        return None  # Errors of mere rounding often cancel exactly, on any rows.
    if hasattr(model, "rank_") and (model.singular_[model.rank_ :] > 1e-12 * model.singular_[0]).any():
        # The solver has dropped weak directions, so only the equation along its own predictions is sure to hold.
        return LinearTrace(linear[:, None], errors, np.arange(1), np.empty((1, 0)), model.fit_intercept)
    # A coefficient that is held at 0 has no equation.
    free = weights != 0 if kind in L1_MODELS or getattr(model, "positive", False) else np.ones(len(weights))
    terms = np.array([kind in L2_MODELS or "ElasticNet" in kind, kind in L1_MODELS])
    gradients = np.column_stack([weights, np.sign(weights)])[:, terms]
    return LinearTrace(X, errors, np.flatnonzero(free), gradients, model.fit_intercept)


def stored_trace(model: LibraryModel, X: Table, y: Floats) -> StoredTrace:
    rows = getattr(model, STORED_ROWS[type(model).__name__])
    X = validate_data(model, X, reset=False, accept_sparse="csr", ensure_all_finite=False)
    if hasattr(model, "y_train_"):
        return StoredTrace(X, y, rows, np.ravel(model.y_train_ * model._y_train_std + model._y_train_mean))
    return StoredTrace(X, y, rows, np.ravel(model._y) if hasattr(model, "_y") else None)


def _counts(tree: LibraryModel) -> np.ndarray:
    return np.where(tree.children_left < 0, tree.n_node_samples, 0.0)


def _is_unweighted(tree: LibraryModel) -> bool:
    return np.array_equal(tree.n_node_samples, tree.weighted_n_node_samples)
