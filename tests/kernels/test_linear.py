import numpy as np
import pytest
from numpy.testing import assert_array_equal

from riskbound._kernels.linear import Product
from riskbound._kernels.threads import use_threads
from tests import reference_trees


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [0, 1, 8, 13, 5003])
@pytest.mark.parametrize("members", [1, 3, 16, 37])
def test_every_layout_sums_in_the_same_order(members, rows, dtype):
    random = np.random.default_rng(0)
    X = (random.normal(size=(rows, 11)) * 10.0 ** np.arange(-5, 6)).astype(dtype)
    weights, intercepts = random.normal(size=(11, members)), random.normal(size=members)
    expected = reference_trees.predict_linear(weights, intercepts, X)
    for layout in (X, np.asfortranarray(X), X[::-1, ::-1].copy()[::-1, ::-1]):
        for threads in (1, 3):
            with use_threads(threads):
                predictions, all_finite = Product(weights, intercepts).predict(layout)
            assert_array_equal(predictions, expected)
            assert all_finite


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("members", [1, 20])
def test_a_bad_value_is_noticed_even_under_a_zero_weight(members, value):
    X = np.ones((1000, 3))
    X[777, 1] = value
    assert not Product(np.zeros((3, members)), np.zeros(members)).predict(X)[1]


def test_shapes_must_fit():
    with pytest.raises(ValueError, match="intercept"):
        Product(np.ones((3, 2)), np.ones(3))
