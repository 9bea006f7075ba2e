import numpy as np
import pytest

from riskbound._kernels.equations import standardised_scores


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
@pytest.mark.parametrize("order", ["C", "F"])
def test_scores_are_standardised_columns_times_the_errors(rng, centred, dtype, order):
    X = np.array(1e4 + 10 * rng.normal(size=(200, 5)), dtype, order=order)
    X[:, 3] = 0.1  # whose sum is not exact
    rows, columns, errors = np.arange(0, 200, 3), np.array([0, 3, 4]), rng.normal(size=67)
    scores, centres, scales = standardised_scores(X, rows, columns, errors, centred)
    sample = X[rows][:, columns].astype(float)
    np.testing.assert_allclose(centres, sample.mean(axis=0) * centred)
    np.testing.assert_allclose(scales, np.where(columns == 3, np.inf, sample.std(axis=0)))
    np.testing.assert_allclose(scores, [*((sample - centres) / scales).T * errors, errors])
    with pytest.raises(IndexError):
        standardised_scores(X, rows + 2, columns, errors, centred)
