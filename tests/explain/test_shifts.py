"""The perturbation analysis, and the words for one row."""

import numpy as np
import pytest
from scipy.stats import wasserstein_distance
from sklearn.linear_model import LinearRegression

import riskbound as rb
from riskbound.explain import _display as display
from tests.explain.gates import small_gate


@pytest.mark.parametrize("method", ["direct", "audit"])
def test_impact_is_that_of_moving_the_accepted_rows_by_hand(method):
    gate, X = small_gate(width=8)
    fitted = rb.RejectionExplainer(
        gate, method=method, **({"background_size": 5, "n_evaluations": 1} if method == "direct" else {})
    ).fit(X)
    impact = fitted.shift_impact(X[:60], shift=2, noise=0)
    accepted = X[:60][gate.select(X[:60]).accepted]
    before = fitted.explain(accepted).values
    assert impact.n == len(accepted) < 60
    assert sorted(impact.features) == list(range(8))
    assert (np.diff(impact.distance) <= 0).all()
    for feature, distance, rejected in zip(impact.features, impact.distance, impact.rejected, strict=True):
        moved = accepted + 2 * X.std(axis=0) * np.eye(8)[feature]
        after = fitted.explain(moved).values
        assert distance == pytest.approx(wasserstein_distance(before[:, feature], after[:, feature]))
        assert rejected == pytest.approx(1 - gate.select(moved).accepted.mean())


def test_features_move_by_five_deviations_give_or_take_one():
    gate, X = small_gate(LinearRegression())
    X = X * [0.1, 1, 1, 1]
    fitted = rb.RejectionExplainer(gate, background_size=2, random_state=0).fit(X)
    shift = fitted.explain_shift(X, [0, 2])
    moves = (shift.after.data - shift.before.data) / X.std(axis=0)
    np.testing.assert_allclose(moves.mean(axis=0), [5, 0, 5, 0], atol=0.2)
    np.testing.assert_allclose(moves.std(axis=0), [1, 0, 1, 0], atol=0.2)
    assert shift.rejected == pytest.approx(1 - gate.select(shift.after.data).accepted.mean())
    np.testing.assert_array_equal(fitted.explain_shift(X, 2).after.data[:, 2], shift.after.data[:, 2])


def test_shifts_that_cannot_be_made_are_named():
    gate, X = small_gate()
    X[:, 1] = 0.1
    fitted = rb.RejectionExplainer(gate, background_size=2).fit(X)
    assert fitted.shift_impact(X).unshifted == (1,)
    for options, message in [
        ({"features": ["area"]}, "no column 'area'"),
        ({"features": [1]}, "no standard deviation"),
        ({"noise": -1}, "noise is -1"),
        ({"shift": np.nan}, "shift is nan"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.shift_impact(X, **options)
    with pytest.raises(ValueError, match="accepts none of these"):
        fitted.shift_impact(X[~gate.select(X).accepted])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([-1, -5, -0.1], "Withheld mainly because year is 1872 (median 1973); area is 0.1235 (median 2)."),
        ([0.5, 0.1, -1], "Withheld mainly because zone is missing."),
        (
            [2, 0, -1],
            "Withheld, though no more uncertain than the background rows are on average. Against it: zone is missing.",
        ),
        ([0, 0, 0], "Withheld, though no more uncertain than the background rows are on average."),
    ],
)
def test_a_reason_gives_only_what_counts_against_the_row(values, expected):
    cells, medians = np.array([0.123456, 1872, np.nan], object), np.array([2, 1973, np.nan])
    assert display.reason(np.array(values, float), cells, ["area", "year", "zone"], medians, 3) == expected
