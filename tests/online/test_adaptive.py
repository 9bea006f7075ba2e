import pickle

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import riskbound as rb
from riskbound import metrics
from tests.samples import noisy_line


def drifting(size):
    X, y = noisy_line(size, seed=1)
    return X, y + np.linspace(0, 6, size) + 10 * (np.arange(size) > size / 2)


def follow(intervals, X, y, batch):
    issued = []
    for start in range(0, len(y), batch):
        issued.append(intervals.predict_interval(X[start : start + batch]))
        intervals.update(X[start : start + batch], y[start : start + batch])
    return np.vstack(issued)


@pytest.mark.parametrize(
    ("options", "batch"),
    [
        ({}, 1),
        ({"method": "cv+", "conformity_score": "signed"}, 20),
        ({"conformity_score": "normalized"}, 20),
        ({"conformity_score": "quantile"}, 20),
    ],
)
def test_coverage_holds_on_a_stream_that_breaks_the_fixed_intervals(options, batch):
    model = rb.ConformalRegressor(HistGradientBoostingRegressor(max_iter=10), random_state=0, **options).fit(
        *noisy_line(600)
    )
    X, y = drifting(6000)
    intervals = rb.AdaptiveIntervals(model)
    issued = follow(intervals, X, y, batch)
    assert metrics.interval_coverage(y, model.predict_interval(X)) < 0.55
    assert metrics.interval_coverage(y, issued) == pytest.approx(intervals.coverage)
    assert intervals.coverage == pytest.approx(0.9, abs=0.01)
    assert np.isfinite(issued).mean() > 0.85


def test_it_starts_as_the_model_does_and_resumes_from_a_pickle():
    model, (X, y) = rb.ConformalRegressor(Ridge(), random_state=0).fit(*noisy_line(600)), drifting(900)
    intervals = rb.AdaptiveIntervals(model.compile(), window=200)
    np.testing.assert_array_equal(intervals.predict_interval(X), model.predict_interval(X))
    follow(intervals, X[:500], y[:500], 10)
    resumed = pickle.loads(pickle.dumps(intervals))
    np.testing.assert_array_equal(
        follow(resumed, X[500:], y[500:], 10), follow(intervals, X[500:], y[500:], 10)
    )


def test_late_labels_are_judged_by_the_intervals_that_were_issued():
    X, y = noisy_line(200)
    intervals = rb.AdaptiveIntervals(rb.ConformalRegressor(Ridge()).fit(X, y))
    assert intervals.update(X[:4], y[:4], issued=np.full((4, 2), 99.0)).coverage == 0
    assert intervals.level > 0.9
    with pytest.raises(ValueError, match="missing"):
        intervals.update(X[:1], [np.nan])
    assert intervals.n == 4
