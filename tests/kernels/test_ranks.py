import numpy as np
import pytest
from scipy.stats import rankdata

from riskbound._kernels.ranks import autocorrelation_ceiling, centred_ranks, lag_one, order_statistic

DRAWS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "heavy": lambda rng, size: rng.standard_cauchy(size) ** 9,
    "tied": lambda rng, size: rng.integers(4, size=size) * rng.choice([-1.0, 1.0], size),
    "mostly zero": lambda rng, size: rng.normal(size=size) * (rng.random(size) < 0.1),
    "constant": lambda rng, size: np.full(size, -np.inf),
    "infinite": lambda rng, size: rng.choice([-np.inf, -1e308, 0, 5e-324, 1e308, np.inf], size),
    "tiny": lambda rng, size: rng.integers(100, size=size) * 5e-324,
    "sorted": lambda rng, size: np.arange(size, dtype=float),
    "periodic": lambda rng, size: rng.normal(size=size) + 3 * (np.arange(size) % 37 == 0),
}
each_draw = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)


@each_draw
@pytest.mark.parametrize("size", [1, 2, 21, 1000, 30_000])
def test_order_statistics_and_ranks_equal_those_of_a_sort(rng, draw, size):
    values = draw(rng, size)
    ordered = np.sort(values)
    for place in {0, size // 3, size - 1}:
        assert order_statistic(values, place) == ordered[place]
    grades = np.searchsorted(ordered[np.arange(32) * size // 32], values, "right")
    np.testing.assert_array_equal(centred_ranks(values, 32), rankdata(grades) - (size + 1) / 2)


@each_draw
@pytest.mark.parametrize(
    ("shape", "lags"), [((1, 20), 2), ((3, 301), 37), ((8, 1024), 128), ((1, 8192), 256)]
)
def test_the_ceiling_lies_just_above_the_highest_autocorrelation(rng, draw, shape, lags):
    ranks = centred_ranks(draw(rng, shape[0] * shape[1]).reshape(shape), 32)
    squares = (ranks**2).sum() or 1
    correlations = [(ranks[:, lag:] * ranks[:, :-lag]).sum() / squares for lag in range(1, lags + 1)]
    assert lag_one(ranks) == correlations[0]
    assert max(correlations) <= autocorrelation_ceiling(ranks, lags) <= max(0, *correlations) + 0.016


@pytest.mark.parametrize("lag", [1, 31, 32, 33, 96, 128, 129, 255, 256])
def test_the_ceiling_sees_every_lag_and_no_further(lag):
    pair = np.zeros((1, 300))
    pair[0, [-1, -1 - lag]] = 1
    assert autocorrelation_ceiling(pair, 256) >= 0.5
    assert autocorrelation_ceiling(pair, lag) >= 0.5
    assert lag == 1 or autocorrelation_ceiling(pair, lag - 1) < 0.01
