import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from riskbound._kernels import bootstrap
from riskbound._kernels.threads import use_threads
from tests import reference

seeds, members = st.integers(0, 10**6), st.sampled_from([1, 2, 7, 8, 9, 30, 101])


def pack(absent):
    return np.packbits(absent, axis=1, bitorder="little")


@given(seeds, members, st.sampled_from([0.0, 1e9]))
def test_moments_equal_numpy_also_far_from_zero(seed, size, offset):
    rng = np.random.default_rng(seed)
    small, absent = rng.integers(-2000, 2000, (9, size)) / 1024, rng.random((9, size)) < 0.4
    mean, variance = bootstrap.moments(small + offset)
    np.testing.assert_allclose(mean, small.mean(axis=1) + offset, rtol=2e-16, atol=1e-15)
    np.testing.assert_allclose(variance, small.var(axis=1), atol=1e-13)
    mean, variance = bootstrap.moments(small + offset, pack(absent))
    masked = np.ma.array(small, mask=~absent)
    np.testing.assert_allclose(mean, masked.mean(axis=1).filled(np.nan) + offset, rtol=2e-16, atol=1e-15)
    np.testing.assert_allclose(variance, masked.var(axis=1).filled(np.nan), atol=1e-13)


@given(seeds, members)
def test_out_of_bag_means_equal_a_product(seed, size):
    rng = np.random.default_rng(seed)
    predictions, absent = rng.normal(size=(5, size)), rng.random((23, size)) < 0.4
    absent[:, -1] |= ~absent.any(axis=1)
    counts = absent.sum(axis=1, dtype=float)
    found = bootstrap.out_of_bag_means(predictions, pack(absent), counts)
    np.testing.assert_allclose(found, predictions @ absent.T / counts, atol=1e-14)


@given(seeds, members, st.sampled_from([1, 3, 100]), st.sampled_from([0, 0.01, 1, 100]), st.booleans())
def test_doubt_widths_equal_the_quantiles_of_the_built_set(seed, size, n_residuals, spread, tied):
    rng = np.random.default_rng(seed)
    predictions, residuals = spread * rng.normal(size=(6, size)), np.sort(rng.standard_t(3, n_residuals))
    if tied:
        predictions, residuals = predictions.round(), residuals.round()
    low, high = np.quantile(reference.doubt_set(predictions, residuals), [0.025, 0.975], axis=1)
    np.testing.assert_allclose(bootstrap.doubt_widths(predictions, residuals, 0.025), high - low, atol=1e-11)


def test_results_are_bit_identical_for_any_threads(rng):
    predictions, residuals = rng.normal(size=(6000, 30)), np.sort(rng.normal(size=100))
    absent = pack(np.eye(30, dtype=bool) | (rng.random((30, 30)) < 0.3))
    results = []
    for threads in (1, 2, 7):
        with use_threads(threads):
            means = bootstrap.out_of_bag_means(
                predictions, absent, np.bitwise_count(absent).sum(axis=1, dtype=float)
            )
            widths = bootstrap.doubt_widths(predictions, residuals, 0.025)
            results.append(np.column_stack([*bootstrap.moments(predictions), widths, means]).tobytes())
    assert len(set(results)) == 1
