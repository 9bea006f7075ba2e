import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from riskbound._adapters.registry import adapter_of
from riskbound._format.registry import stored_name
from riskbound._tables.frames import take_rows
from riskbound._tables.one_row import OneRow
from riskbound._tables.schema import Schema
from riskbound._training.leave_one_out import leave_one_out


def data(shape="plain", rows=30):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 45 if shape == "wide" else 4)) + 3
    y = X[:, 0] - 2 * X[:, 1] + random.normal(size=rows)
    if shape == "collinear":
        X[:, 3] = X[:, 0] + X[:, 1]
    if shape == "leverage one":
        X[:, 3] = np.arange(rows) == 7
    if shape == "constant":
        X[:] = 2
    new = random.normal(size=(9, X.shape[1]))
    return (
        (pd.DataFrame(X).add_prefix("x"), y, pd.DataFrame(new).add_prefix("x"))
        if shape == "frame"
        else (X, y, new)
    )


def assert_matches_refits(estimator, X, y, new, tolerance=1e-9):
    result = pickle.loads(pickle.dumps(leave_one_out(clone(estimator).fit(X, y), X, y)))
    others = [np.delete(np.arange(len(y)), row) for row in range(len(y))]
    refits = [clone(estimator).fit(take_rows(X, rows), y[rows]) for rows in others]
    expected = np.column_stack([refit.predict(new) for refit in refits])
    assert_allclose(result.folds.members.predict(new), expected, atol=tolerance)
    assert_allclose(
        np.column_stack([model.predict(new) for model in result.estimators]), expected, atol=tolerance
    )
    assert_allclose(
        result.held.prediction, [refit.predict(X)[row] for row, refit in enumerate(refits)], atol=tolerance
    )
    return result


@pytest.mark.parametrize("shape", ["plain", "frame", "collinear", "leverage one", "constant"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", [LinearRegression, Ridge])
def test_least_squares_match_refits(kind, fit_intercept, shape):
    result = assert_matches_refits(kind(fit_intercept=fit_intercept), *data(shape))
    assert stored_name(type(result.folds.members))


def test_more_columns_than_rows():
    X, y, new = data("wide")
    assert_matches_refits(Ridge(), X, y, new)
    assert leave_one_out(LinearRegression().fit(X, y), X, y) is None


def test_sparse_rows():
    X, y, new = data()
    assert_matches_refits(Ridge(tol=1e-12), sparse.csr_array(X), y, sparse.csr_array(new), tolerance=1e-6)


def test_labels_near_a_billion_keep_their_residuals():
    X, y, new = data()
    small, large = (leave_one_out(Ridge().fit(X, labels), X, labels) for labels in (y, y + 1e9))
    assert_allclose(large.held.prediction - 1e9, small.held.prediction, atol=1e-5)
    assert_allclose(large.folds.members.predict(new) - 1e9, small.folds.members.predict(new), atol=1e-5)


@pytest.mark.filterwarnings("ignore:The max_iter was reached")
def test_a_solver_that_stopped_short_is_not_replaced_by_the_exact_one():
    X, y, _ = data()
    assert leave_one_out(Ridge(solver="sag", max_iter=1, random_state=0).fit(X, y), X, y) is None


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("count", [1, 4, 29])
def test_neighbours_match_refits(count, weights):
    X, y, new = data()
    new[:3] = X[:3]
    estimator = KNeighborsRegressor(count, weights=weights, algorithm="kd_tree")
    members = assert_matches_refits(estimator, X, y, new).folds.members
    assert_array_equal(members(OneRow.of(new[4], Schema.of(X))), members.predict(new)[4:5])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_among_duplicates_no_row_sees_its_own_label(weights):
    X, y = np.repeat([0.0, 1, 5, 6], [12, 2, 3, 1])[:, None], 2.0 ** np.arange(18)

    def held_out(labels):
        result = leave_one_out(KNeighborsRegressor(2, weights=weights).fit(X, labels), X, labels)
        assert_array_equal(result.held.prediction, np.diag(result.folds.members.predict(X)))
        return result.held.prediction

    before = held_out(y)
    assert_array_equal(before[14:17], (y[14:17].sum() - y[14:17]) / 2)
    for row in range(len(y)):
        assert held_out(np.where(np.arange(len(y)) == row, -1e6, y))[row] == before[row]


@pytest.mark.parametrize(
    "estimator",
    [Lasso(), Ridge(positive=True), LinearRegression(positive=True), KNeighborsRegressor(weights=np.exp)],
)
def test_other_models_have_no_shortcut(estimator):
    X, y, _ = data()
    assert adapter_of(estimator).leave_one_out_shortcut() is None
    assert leave_one_out(estimator.fit(X, y), X, y) is None


def test_too_few_rows_have_no_shortcut():
    X, y, _ = data(rows=5)
    assert leave_one_out(KNeighborsRegressor(5).fit(X, y), X, y) is None
