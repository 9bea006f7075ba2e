import numpy as np
import pytest

import riskbound as rb
from riskbound import metrics

Y, ZEROS, ACCEPTED = np.array([1.0, -2, 3, 4]), np.zeros(4), [True, True, False, False]


def test_selective_measures():
    assert metrics.coverage(ACCEPTED) == 0.5
    losses = ["squared", "absolute", 1.0, rb.Limits(5, 6), lambda y, prediction: y]
    assert [metrics.selective_risk(Y, ZEROS, ACCEPTED, loss=loss) for loss in losses] == [
        2.5,
        1.5,
        0.5,
        1,
        -0.5,
    ]
    assert metrics.delta_mse(Y, ZEROS, ACCEPTED) == pytest.approx(2.5 / 7.5 - 1)
    assert metrics.delta_mse(Y, ZEROS, ACCEPTED, baseline=Y + 5) == pytest.approx(-0.9)
    assert metrics.gold_case(Y[::-1], ZEROS, 0.5).tolist() == ACCEPTED[::-1]


def test_accepting_too_little_earns_nothing():
    assert [metrics.covsat(ACCEPTED, target) for target in (0.4, 0.55, 0.56)] == [True, True, False]
    assert metrics.delta_mse(Y, ZEROS, ACCEPTED, target=0.8) == 0


def test_the_curve_accepts_ties_together():
    uncertainty = [0, 1, 1, np.inf]
    curve = metrics.risk_coverage_curve(Y, ZEROS, uncertainty, loss="absolute")
    assert np.array(curve).tolist() == [[0.25, 0.75, 1], [1, 2, 2.5], [0, 1, np.inf]]
    assert metrics.area_under_risk_coverage(Y, ZEROS, uncertainty, loss="absolute") == 0.25 + 1 + 0.625


def test_interval_measures_cope_with_levels_and_infinity():
    narrow, everything = np.tile([-2.0, 2.0], (4, 1)), np.tile([-np.inf, np.inf], (4, 1))
    both = np.stack([narrow, everything], axis=2)
    assert metrics.interval_coverage(Y, narrow) == 0.5
    assert metrics.interval_coverage(Y, both).tolist() == [0.5, 1]
    assert metrics.interval_width(both).tolist() == [4, np.inf]
    assert metrics.interval_score(Y, both, confidence_level=[0.5, 0.9]).tolist() == [4 + 4 * 0.75, np.inf]


def test_nothing_to_measure_is_nan():
    assert np.isnan(metrics.selective_risk(Y, ZEROS, [False] * 4))
    assert np.isnan([metrics.coverage([]), metrics.area_under_risk_coverage([], [], [])]).all()


def test_row_numbers_are_not_flags():
    with pytest.raises(ValueError, match="True or False"):
        metrics.selective_risk(Y, ZEROS, [0, 1, 2, 3])
