import numpy as np
import pytest

from riskbound._kernels.hashes import mix


def plain_mix(hashes, column, exact):
    with np.errstate(over="ignore"):
        column = column.astype(np.float64 if exact else np.float32)
    bits = np.where(np.isnan(column), np.nan, column + 0).view(f"u{column.itemsize}")
    mixed = (hashes ^ bits) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> 29)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(0, 2), (3, 0), (1, 1), (600, 3)])
def test_rows_hash_as_their_columns_do_in_turn(rng, exact, dtype, shape):
    odd = [0.0, -0.0, np.nan, -np.nan, np.inf, -1e-60, np.finfo(dtype).max]
    X = rng.choice([*odd, *rng.normal(size=7)], shape).astype(dtype)
    start = expected = rng.integers(2**64, size=len(X), dtype=np.uint64)
    for column in X.T:
        np.testing.assert_array_equal(
            mix(expected, column, exact), expected := plain_mix(expected, column, exact)
        )
    for given in (X, np.asfortranarray(X)):
        np.testing.assert_array_equal(mix(start, given, exact), expected)
