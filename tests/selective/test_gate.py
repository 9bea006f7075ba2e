from typing import get_args

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import riskbound as rb
from riskbound import metrics
from riskbound._selective.fit import UncertaintyName
from tests import reference
from tests.samples import noisy_line

TREE = DecisionTreeRegressor(min_samples_leaf=8, random_state=0)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_doubt_scores_are_the_variance_and_quantiles_of_the_built_set(offset):
    X, y = noisy_line(400)
    by_variance, by_width = (
        rb.SelectiveRegressor(Ridge(), uncertainty=name, random_state=0).fit(X, y + offset)
        for name in ("doubt_var", "doubt_int")
    )
    assert len(by_width.estimators_) == 17  # the root of 300 training rows
    residuals = by_width.compile().outputs.uncertainty.residuals
    assert len(residuals) == 100
    assert residuals.std() == pytest.approx(np.std(y - 2 * X[:, 0]), rel=0.15)
    members = np.column_stack([member.predict(X) for member in by_width.estimators_]) - offset
    doubt = reference.doubt_set(members, residuals)
    np.testing.assert_allclose(
        by_variance.select(X).uncertainty, doubt.var(axis=1) - residuals.var(), atol=1e-6
    )
    np.testing.assert_allclose(
        by_width.select(X).uncertainty, np.ptp(np.quantile(doubt, [0.025, 0.975], axis=1), axis=0), atol=1e-5
    )
    np.testing.assert_allclose(by_width.predict(X), by_width.estimator_.predict(X))


def test_the_other_paper_methods_equal_their_definitions():
    X, y = noisy_line(500)
    (X, X_new), y, cv = np.split(X, [300]), y[:300], KFold(5)
    full = clone(TREE).fit(X, y)
    intervals = (
        rb.ConformalRegressor(TREE, method="cv+", cv=cv)
        .fit(X, y)
        .predict_interval(X_new, confidence_level=0.95)
    )
    expected = {
        "plugin": clone(TREE).fit(X, (y - full.predict(X)) ** 2).predict(X_new),
        "scross": clone(TREE).fit(X, (y - cross_val_predict(TREE, X, y, cv=cv)) ** 2).predict(X_new),
        "conformal_width": intervals[:, 1] - intervals[:, 0],
    }
    for name, uncertainty in expected.items():
        gate = (
            rb.SelectiveRegressor(
                TREE,
                uncertainty=name,
                cv=cv if name in ("scross", "conformal_width") else 5,
                calibration_size=0,
            )
            .fit(X, y)
            .calibrate(X_new)
        )
        np.testing.assert_allclose(gate.select(X_new).uncertainty, uncertainty)
        np.testing.assert_allclose(gate.select(X_new).prediction, full.predict(X_new))
        assert gate.threshold_ == pytest.approx(np.sort(uncertainty)[160])  # ⌈0.8 × 201⌉


@pytest.mark.parametrize("uncertainty", get_args(UncertaintyName))
@pytest.mark.parametrize("estimator", [TREE, DummyRegressor()], ids=["tied", "constant"])
def test_mean_coverage_is_at_least_the_target(uncertainty, estimator, rng):
    X, y = noisy_line(4200)
    gate = rb.SelectiveRegressor(
        estimator, uncertainty=uncertainty, coverage=0.6, calibration_size=0, random_state=0
    )
    scores = gate.fit(X[:200], y[:200]).calibrate(X[200:]).select(X[200:]).uncertainty
    coverages = [
        np.mean(scores <= gate.calibrate(X[200 + rng.choice(4000, 15, replace=False)]).threshold_)
        for _ in range(120)
    ]
    assert np.mean(coverages) >= 0.6


def test_auto_sees_the_noise_that_doubt_cannot():
    X = noisy_line(6000)[0]
    y = X[:, 0] + np.where(np.sin(3 * X[:, 1]) > 0, 2, 0.3) * noisy_line(6000, 1)[0][:, 0]
    gates = [
        rb.SelectiveRegressor(Ridge(), uncertainty=name, random_state=0) for name in ("auto", "doubt_var")
    ]
    selections = [gate.fit(X[:2000], y[:2000]).select(X[2000:], coverage=0.5) for gate in gates]
    auto, doubt = (metrics.delta_mse(y[2000:], chosen.prediction, chosen.accepted) for chosen in selections)
    assert auto < -0.7 < -0.3 < doubt


def test_auto_serves_a_model_that_cannot_be_retrained():
    X, y = noisy_line(6000)
    fitted = Ridge().fit(X[:500], y[:500])
    gate = rb.SelectiveRegressor(FrozenEstimator(fitted), coverage=0.5, random_state=0).fit(
        X[500:2500], y[500:2500]
    )
    prediction, accepted, _ = gate.select(X[2500:])
    np.testing.assert_allclose(prediction, fitted.predict(X[2500:]))
    assert accepted.mean() == pytest.approx(0.5, abs=0.05)
    assert metrics.delta_mse(y[2500:], prediction, accepted) < -0.65
    assert gate.calibrate(X[2500:]).select(X[2500:]).accepted.sum() == 1751


def test_with_a_tolerance_auto_ranks_by_the_chance_of_a_miss(rng):
    X = rng.uniform(1, 10, (3000, 1))
    y = X[:, 0] + 0.3 * np.sqrt(X[:, 0]) * rng.normal(size=3000)
    gate, ends = rb.SelectiveRegressor(Ridge(), coverage=0.5, random_state=0).fit(X, y), [[1.5], [9.5]]
    assert gate.select(ends).accepted.tolist() == [True, False]
    assert gate.set_params(tolerance=rb.Relative(0.15)).select(ends).accepted.tolist() == [False, True]


def test_a_certificate_holds_on_new_rows_and_the_frontier_shows_the_trade():
    X, y = noisy_line(26_000)
    gate = rb.SelectiveRegressor(Ridge(), tolerance=1.5, max_risk=0.1, n_bootstraps=10, random_state=0).fit(
        X[:6000], y[:6000]
    )
    prediction, accepted, _ = gate.select(X[6000:])
    assert 0.06 < metrics.selective_risk(y[6000:], prediction, accepted, loss=1.5) <= 0.1
    assert gate.certificate_.coverage == pytest.approx(accepted.mean(), abs=0.03)
    frontier = gate.frontier()
    for coverage, threshold, upper in zip(frontier.coverage, frontier.threshold, frontier.upper, strict=True):
        chosen = gate.select(X[6000:]).uncertainty <= threshold
        assert chosen.mean() == pytest.approx(coverage, abs=0.04)
        assert metrics.selective_risk(y[6000:], prediction, chosen, loss=1.5) <= upper
    assert frontier.mse[0] < frontier.mse[-1] / 4


def test_when_nothing_is_certified_nothing_is_accepted_and_the_alternative_works():
    X, y = noisy_line(800)
    gate = rb.SelectiveRegressor(Ridge(), tolerance=0.5, max_risk=0.01, random_state=0)
    with pytest.warns(rb.NothingCertifiedWarning, match="would certify max_risk="):
        gate.fit(X, y)
    assert not gate.select(X).accepted.any()
    alternative = gate.certificate_.alternative
    assert gate.set_params(max_risk=alternative.max_risk).threshold_ == alternative.threshold
    assert "confirm it on new ones" in repr(alternative)
    assert gate.select(X).accepted.any()


def test_a_certificate_counts_groups():
    X, y = noisy_line(2000)
    gate = rb.SelectiveRegressor(Ridge(), tolerance=2.0, max_risk=0.1, n_bootstraps=5, random_state=0)
    assert gate.fit(X, y).certificate_.certified
    with pytest.warns(rb.NothingCertifiedWarning):
        assert not gate.fit(X, y, groups=np.arange(2000) % 20).certificate_.certified


@pytest.mark.parametrize(
    "estimator", [LinearRegression(), Ridge(30.0), XGBRegressor(n_estimators=5, max_depth=3)]
)
def test_counts_as_weights_give_the_same_members_as_repeated_rows(estimator, rng):
    X, y = noisy_line(200)
    X, weights = X.round(1), rng.integers(1, 3, 200)
    subclass = type("Subclass", (type(estimator),), {})(**estimator.get_params())
    by_counts, by_repeats = (
        rb.SelectiveRegressor(model, uncertainty="doubt_var", n_bootstraps=4, random_state=0).fit(
            X, y, sample_weight=weights
        )
        for model in (estimator, subclass)
    )
    np.testing.assert_allclose(
        by_counts.select(X).uncertainty, by_repeats.select(X).uncertainty, rtol=1e-3, atol=1e-6
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda X, y: rb.SelectiveRegressor(Ridge(), max_risk=0.1).fit(X, y), "needs a tolerance"),
        (lambda X, y: rb.SelectiveRegressor(Ridge(), coverage=80).fit(X, y), "between 0 and 1"),
        (lambda X, y: rb.SelectiveRegressor(Ridge(), uncertainty="doubt").fit(X, y), "'doubt_var'"),
        (lambda X, y: rb.SelectiveRegressor(Ridge().fit(X, y)).calibrate(X), r"calibrate\(X, y\)"),
        (
            lambda X, y: rb.SelectiveRegressor(Ridge().fit(X, y), uncertainty="plugin").calibrate(X, y),
            "must retrain",
        ),
        (lambda X, y: rb.SelectiveRegressor(Ridge()).fit(X, y).calibrate(X + 1).frontier(), "needs labels"),
        (
            lambda X, y: rb.SelectiveRegressor(Ridge(), tolerance=9, max_risk=0.5).fit(X, y).calibrate(X + 1),
            "needs labels",
        ),
        (lambda X, y: rb.SelectiveRegressor(Ridge()).fit(X, y).calibrate(X), "fit trained on"),
    ],
)
def test_misuse_names_its_remedy(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(*noisy_line(80))
