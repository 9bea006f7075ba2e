import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import riskbound as rb
from riskbound._kernels.threads import use_threads


@settings(max_examples=300)
@given(
    st.integers(0, 10**6),
    st.sampled_from([(1,), (7,), (100,), (3, 20), (2, 3, 41)]),
    st.booleans(),
    st.integers(0, 2),
)
def test_equals_numpy(seed, shape, tied, weighting):
    rng = np.random.default_rng(seed)
    values = rng.choice([-np.inf, 0, 1, 2, 3, np.inf], shape) if tied else rng.normal(size=shape)
    weights = [None, rng.integers(0, 4, shape[-1]), rng.integers(0, 4, shape)][weighting]
    if weights is not None:
        weights[..., -1] += 1
    q = rng.permutation([1e-9, 0.05, 0.1, 0.25, 0.5, 0.5, 0.55, 0.9, 1, rng.random()])
    expected = np.quantile(values, q, axis=-1, weights=weights, method="inverted_cdf")
    np.testing.assert_array_equal(rb.weighted_quantile(values, q, weights=weights), expected)
    np.testing.assert_array_equal(rb.weighted_quantile(values, q[0], weights=weights), expected[0])


def test_the_extremes_are_those_of_the_values_with_weight():
    assert rb.weighted_quantile([1, 2, 3, 4], [0, 1]).tolist() == [1, 4]
    assert rb.weighted_quantile([1, 2, 3, 4], [0, 1], weights=[0, 1, 1e-20, 0]).tolist() == [2, 3]


def test_threads_and_the_scale_of_weights_change_nothing(rng):
    values, weights = rng.normal(size=(400, 300)), rng.integers(1, 4, 300)
    expected = rb.weighted_quantile(values, [0.1, 0.5], weights=weights)
    for threads, factor in [(1, 1e-300), (2, 1e300), (7, 0.1)]:
        with use_threads(threads):
            np.testing.assert_array_equal(
                rb.weighted_quantile(values, [0.1, 0.5], weights=weights * factor), expected
            )


@pytest.mark.parametrize(
    ("values", "q", "weights", "cause"),
    [
        ([], 0.5, None, "empty"),
        ([1, np.nan], 0.5, None, "missing"),
        ([1, 2], 90, None, "write 90% as 0.9"),
        ([1, 2], 0.5, [1, -1], "negative"),
        ([1, 2], 0.5, [0, 0], "all-zero"),
        ([1, 2], 0.5, [1, 1, 1], "shape"),
    ],
)
def test_bad_input_names_its_cause(values, q, weights, cause):
    with pytest.raises(ValueError, match=cause):
        rb.weighted_quantile(values, q, weights=weights)
