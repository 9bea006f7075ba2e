"""Seeded simulations of what the docs promise, including each case where the risk paper reports too little."""

import numpy as np
import pytest
from scipy.special import ndtr

import riskbound as rb
from riskbound._selective.thresholds import RankedRows


def at_least_95_percent(outcomes):
    return np.mean(outcomes) >= 0.95 - 2.5 * np.sqrt(0.95 * 0.05 / len(outcomes))


def check(reports, truth, mean_risk, slack):
    risks = np.array([report.risk for report in reports])
    assert risks.mean() >= truth - 2.5 * risks.std() / np.sqrt(len(risks))
    assert risks.mean() == pytest.approx(mean_risk, abs=slack)
    assert at_least_95_percent([report.upper >= truth for report in reports])


def test_few_rows_where_equation_16_drops_the_plus_one(rng):
    errors = rng.normal(size=(3000, 20))
    check([rb.assess(row, np.zeros(20), 1.96) for row in errors], 0.05, 0.095, 0.003)
    printed = (np.abs(errors) >= 1.96).sum(axis=1) / 21
    assert printed.mean() == pytest.approx(0.048, abs=0.002)
    assert (printed == 0).mean() == pytest.approx(0.36, abs=0.02)


def test_a_far_shift_where_equation_9_drops_the_rows_own_weight(rng):
    truth = np.mean(2 * ndtr(-2 / np.exp(rng.normal(3, 1, 10**6) / 2)))
    reports, printed = [], []
    for _ in range(800):
        x, target = rng.normal(size=200), rng.normal(3, 1, 200)
        y, weights, own = np.exp(x / 2) * rng.normal(size=200), np.exp(3 * x), np.exp(3 * target)
        reports.append(rb.assess(y, np.zeros(200), 2, weights=weights, target_weights=own))
        calibration = rb.Calibration(y, np.zeros(200), weights=weights)
        printed.append(calibration.miscoverage(np.zeros(200), -2, 2, weights=own, rule="paper").mean())
    assert (truth, np.mean(printed)) == pytest.approx((0.63, 0.29), abs=0.02)
    check(reports, truth, 0.75, 0.02)


def test_bands_that_vary_with_the_noise_where_equation_12_fails(rng):
    def band(noisy, y_pred):
        return y_pred - np.where(noisy, 1, 30), y_pred + np.where(noisy, 1, 30)

    reports = []
    for noisy in rng.random((1000, 200)) < 0.5:
        reports.append(
            rb.assess(np.where(noisy, 10, 0.1) * rng.normal(size=200), np.zeros(200), band, X=noisy)
        )
    check(reports, ndtr(-0.1), 0.46, 0.01)
    assert np.mean([report.mean_miscoverage for report in reports]) == pytest.approx(0.23, abs=0.01)


def test_an_estimate_is_often_too_low_but_the_bound_is_not_and_stays_tight(rng):
    reports = [rb.assess(row, np.zeros(200), 1.96) for row in rng.normal(size=(2000, 200))]
    assert np.mean([report.risk < 0.05 for report in reports]) == pytest.approx(0.45, abs=0.03)
    check(reports, 0.05, 11 / 201, 0.002)
    assert np.mean([report.upper for report in reports]) < 0.085


@pytest.mark.parametrize("tilt", [0.5, 1.5])
def test_the_weighted_bound_holds_when_heavy_rows_miss_most(rng, tilt):
    truth, held = ndtr((tilt - 2) / np.sqrt(2)), []
    for x in rng.normal(size=(600, 500)):
        y, own = x + rng.normal(size=500), np.exp(tilt * rng.normal(tilt, 1, 100))
        report = rb.assess(
            y, np.zeros(500), rb.Limits(-np.inf, 2), weights=np.exp(tilt * x), target_weights=own
        )
        held.append(report.upper >= truth)
    assert at_least_95_percent(held)


def test_the_bound_holds_for_new_groups_only_when_it_counts_groups(rng):
    groups, grouped, by_row = np.repeat(np.arange(15), 40), [], []
    for _ in range(400):
        y = 0.9 * rng.normal(size=15)[groups] + np.sqrt(0.19) * rng.normal(size=600)
        grouped.append(rb.assess(y, np.zeros(600), 1.282, groups=groups).upper >= 0.2)
        by_row.append(rb.assess(y, np.zeros(600), 1.282, assume_independent=True).upper >= 0.2)
    assert at_least_95_percent(grouped)
    assert np.mean(by_row) < 0.75


def test_risk_is_not_too_low_when_the_large_groups_miss_most(rng):
    def draw(count):
        sizes = np.ceil(rng.lognormal(1.5, 1, count)).astype(int)
        return np.repeat(np.arange(count), sizes), rng.random(sizes.sum()) < np.repeat(
            sizes / (sizes + 150), sizes
        )

    truth, samples = draw(300_000)[1].mean(), [draw(30) for _ in range(500)]
    assert np.mean([missed.mean() for _, missed in samples]) < truth - 0.005
    check(
        [rb.assess(2.0 * missed, 0 * groups, 1, groups=groups) for groups, missed in samples],
        truth,
        truth + 0.015,
        0.015,
    )


def test_segment_bounds_hold_together(rng):
    by = np.arange(1200) % 8
    reports = [rb.assess(y, np.zeros(1200), 1.282, by=by) for y in rng.normal(size=(400, 1200))]
    assert at_least_95_percent(
        [min(part.upper for part in report.segments.values()) >= 0.2 for report in reports]
    )


def test_weighted_intervals_cover_a_shifted_target_and_unweighted_ones_do_not(rng):
    weighted, plain = [], []
    for x in rng.normal(size=(200, 400)):
        target = rng.normal(0.8, 1, 100)
        y, y_target = (np.exp(v / 2) * rng.normal(size=len(v)) for v in (x, target))
        ends = rb.Calibration(y, 0 * y, weights=np.exp(0.8 * x)).interval(
            0 * target, weights=np.exp(0.8 * target)
        )
        weighted.append(rb.metrics.interval_coverage(y_target, ends))
        plain.append(rb.metrics.interval_coverage(y_target, rb.Calibration(y, 0 * y).interval(0 * target)))
    assert 0.895 < np.mean(weighted) < 0.92
    assert np.mean(plain) < 0.83


@pytest.mark.parametrize("distinct", [1, 3, 10**9])
def test_a_gate_accepts_at_least_its_target_whatever_the_ties(rng, distinct):
    thresholds = [RankedRows(rng.integers(distinct, size=25) * 1.0).threshold(0.8) for _ in range(3000)]
    assert np.mean((np.array(thresholds) + 1) / distinct) >= 0.8


@pytest.mark.parametrize(
    ("miss_chance", "accepted_risk", "oracle"),
    [
        (lambda u: 0.101 + 0 * u, lambda t: 0.101, 0),
        (lambda u: 0.4 * u, lambda t: 0.2 * t, 0.5),
        (lambda u: 0.6 * u**2, lambda t: 0.2 * t**2, 0.707),
        (lambda u: 0.13 - 0.058 * u, lambda t: 0.13 - 0.029 * t, 0),
        (lambda u: 0.101 + 0.1 * np.cos(40 * np.pi * u), lambda t: 0.101 + 0.1 * np.sinc(40 * t), 0),
    ],
)
def test_certificates_are_rarely_false_and_near_the_oracle(rng, miss_chance, accepted_risk, oracle):
    certificates = [
        RankedRows(u, rng.random(1000)).certify(rng.random(2000) < miss_chance(u), 0.1, 0.95)
        for u in rng.random((250, 2000))
    ]
    assert at_least_95_percent(
        [not found.certified or accepted_risk(found.threshold) <= 0.1 for found in certificates]
    )
    assert np.mean([found.coverage for found in certificates]) >= (0.85 if oracle > 0.6 else 0.65) * oracle


def test_a_certificate_chooses_among_other_rows_scores_even_if_those_lie_lower(rng):
    scores, reference = rng.exponential(size=4000), 0.5 * rng.exponential(size=1000)
    certificate = RankedRows(scores, reference).certify(rng.random(4000) < 0.3 * (scores > 1), 0.05, 0.95)
    assert certificate.threshold in reference
    assert 0.68 < certificate.coverage < 0.76
    assert RankedRows(scores, reference).certify(np.zeros(4000, bool), 0.05, 0.95).coverage == 1
