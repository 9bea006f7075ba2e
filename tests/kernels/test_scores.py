import numpy as np
import pytest

from riskbound._stats.scores import lower_scores, two_sided_scores, upper_scores


def plain_scores(y, centre, scale):
    scores = (y - centre) / scale
    short = centre + scale * scores < y
    values, counts = np.unique(scores[short], return_counts=True)
    for row in np.flatnonzero(short & np.isin(scores, values[counts > 1])):
        while centre[row] + scale[row] * scores[row] < y[row]:
            scores[row] = np.nextafter(scores[row], np.inf)
    return scores


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("digits", [1, 2, 20])
@pytest.mark.parametrize("size", [0, 1, 2500])
def test_scores_step_up_where_rounding_would_lose_a_tie(rng, size, digits, scaled):
    (y, centre), scale = rng.normal(size=(size, 2)).round(digits).T, rng.choice([0.3, 1.7], size) ** scaled
    given = scale if scaled else None
    above, below = plain_scores(y, centre, scale), plain_scores(-y, -centre, scale)
    np.testing.assert_array_equal(upper_scores(y, centre, given), above)
    np.testing.assert_array_equal(lower_scores(y, centre, given), below)
    np.testing.assert_array_equal(two_sided_scores(y, centre, centre, given), np.maximum(above, below))
    assert (above > (y - centre) / scale).any() == (size > 1 and digits < 20)


def test_tied_scores_that_overflow_stay_infinite():
    y, scale = np.full(2, 1.5e308), np.full(2, 2.0)
    np.testing.assert_array_equal(lower_scores(y, -y, scale), [-np.inf, -np.inf])
    np.testing.assert_array_equal(two_sided_scores(y, -y, -y, scale), [np.inf, np.inf])
