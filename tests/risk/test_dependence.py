"""Bounds on rows that resemble their neighbours, or copy each other."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import ndtr
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import riskbound as rb
from riskbound._stats.bands import Band
from riskbound._stats.dependence import Dependence
from tests.samples import Witness, economical, noisy_line

ordered = pytest.mark.filterwarnings("ignore:Neighbouring rows")


def series(rng, size, memory=0.9):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=size + 300))[300:]


def words(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize("size", [5000, 200_000])
def test_the_autocorrelation_time_of_a_known_series(rng, size):
    y, no_floor = series(rng, size), np.full(size, -np.inf)
    of_ranks = 1 + 2 * np.sum(6 / np.pi * np.arcsin(0.9 ** np.arange(1, 200) / 2))
    assert (
        0.9 < Dependence.of(y, 0 * y, Band(no_floor, 0 * y)).time / of_ranks < (1.4 if size < 10_000 else 1.1)
    )


def test_the_bound_holds_on_a_series_and_does_not_if_independence_is_assumed(rng):
    draws, zeros = [series(rng, 3000) for _ in range(300)], np.zeros(3000)
    checked, assumed = (
        [rb.assess(y, zeros, 1.645, assume_independent=off) for y in draws] for off in (False, True)
    )
    assert np.mean([report.upper >= 0.1 for report in checked]) > 0.92
    assert np.mean([report.upper for report in checked]) < 0.13
    assert np.mean([report.upper >= 0.1 for report in assumed]) < 0.85
    assert (checked[0].exact, assumed[0].exact) == (False, True)
    assert "Neighbouring rows err alike" in words(checked[0])
    assert "RiskMonitor" in words(checked[0])
    assert "assumed on request" in words(assumed[0])


def test_curves_segments_and_summaries_allow_for_it_too(rng):
    y, zeros, by = series(rng, 4000), np.zeros(4000), np.arange(4000) // 2000
    report = rb.assess(y, zeros, 1.645, by=by)
    assert rb.risk_curve(y, zeros, [1.0, 1.645]).upper[1] == pytest.approx(report.upper)
    assert min(segment.autocorrelation_time for segment in report.segments.values()) > 4
    parts = sum(rb.summarize(part, 0 * part, 1.645) for part in np.split(y, 4))
    assert parts.report().upper == pytest.approx(report.upper, abs=0.004)
    assert rb.summarize(y, zeros, 1.645, assume_independent=True).report().exact


def test_fixed_limits_follow_the_labels_dependence_even_if_the_errors_have_none(rng):
    y_pred = series(rng, 3000)
    y = y_pred + 0.3 * rng.normal(size=3000)
    assert rb.assess(y, y_pred, 0.5).exact
    assert rb.assess(y, y_pred, rb.Limits(-1.5, 1.5)).autocorrelation_time > 4


def test_independent_rows_rarely_pay(rng):
    assert np.mean([rb.assess(y, 0 * y, 1.5).exact for y in rng.normal(size=(1000, 300))]) >= 0.98


@pytest.mark.parametrize("size", [500, 20_000])
@pytest.mark.parametrize("key", ["label", "prediction", "error"])
@pytest.mark.parametrize("sign", [1, -1])
def test_sorting_independent_rows_does_not_move_the_bound(rng, key, sign, size):
    y_pred = rng.uniform(1, 9, size)
    y = y_pred + y_pred**2 / 20 * rng.normal(size=size)
    order = np.argsort(sign * {"label": y, "prediction": y_pred, "error": np.abs(y - y_pred)}[key])
    assert (
        rb.assess(y[order], y_pred[order], 2.0).upper
        == rb.assess(y, y_pred, 2.0, assume_independent=True).upper
    )
    assert not rb.InvCP(Ridge(), 2.0).fit(y_pred[order, None], np.sort(y).round()).assess().ordered


def test_a_trends_sorted_predictions_do_not_hide_its_dependence(rng):
    trend = np.linspace(0, 5, 2000)
    assert rb.assess(trend + series(rng, 2000), trend, 1.645).autocorrelation_time > 4


@pytest.mark.parametrize("wrapper", [rb.ConformalRegressor, rb.SelectiveRegressor])
def test_fit_warns_once_and_names_the_remedies(wrapper, rng):
    X, y = rng.normal(size=(600, 2)), series(rng, 600)
    with pytest.warns(UserWarning, match="shuffle=False.*groups.*assume_independent=True") as caught:
        wrapper(Ridge()).fit(X, y)
    assert len(caught) == 1
    for options, groups in (
        ({"shuffle": False}, None),
        ({"assume_independent": True}, None),
        ({}, np.arange(600) // 30),
    ):
        wrapper(Ridge(), **options).fit(X, y, groups=groups)


@ordered
@pytest.mark.parametrize(
    "model",
    [
        *(rb.InvCP(Witness(), 1.0, method=method) for method in ("split", "cv+", "jackknife+", "bootstrap")),
        rb.InvCP(Witness(), 1.0, conformity_score="normalized"),
        *(rb.SelectiveRegressor(Witness(), uncertainty=name) for name in ("doubt_var", "scross")),
    ],
)
def test_every_method_holds_out_whole_stretches(model, rng):
    Witness.fits = []
    model.fit(np.arange(800.0)[:, None], series(rng, 800))
    gaps = [np.count_nonzero(np.diff(np.unique(fit.ids_)) > 1) for fit in Witness.fits]
    assert 0 < max(gaps) <= 12


@ordered
@pytest.mark.parametrize("dates", ["column", "index", "falling", "unsorted"])
def test_sorted_dates_make_the_latest_rows_calibrate(dates, rng):
    days = pd.date_range("2024-01-01", periods=400)
    days = {"falling": days[::-1], "unsorted": days[rng.permutation(400)]}.get(dates, days)
    X = pd.DataFrame({"id": np.arange(400.0)})
    X = X.set_axis(days) if dates == "index" else X.assign(day=days)
    model = rb.InvCP(DummyRegressor(), 1.0, random_state=0).fit(X, series(rng, 400))
    report = model.assess(by=lambda X: (X.index if dates == "index" else X["day"]) > days.sort_values()[299])
    assert (list(report.segments) == [True]) == (dates != "unsorted")
    assert (report.n, report.ordered, report.exact) == (100, True, False)


@ordered
def test_a_splitter_that_parts_neighbours_is_refused(rng):
    X, y = rng.normal(size=(600, 2)), series(rng, 600)
    with pytest.raises(ValueError, match="cv parts them"):
        rb.ConformalRegressor(Ridge(), method="cv+", cv=KFold(shuffle=True)).fit(X, y)
    assert rb.InvCP(Ridge(), 1.0, method="cv+", cv=KFold()).fit(X, y).assess().n == 600


@ordered
@pytest.mark.filterwarnings("ignore::riskbound.NothingCertifiedWarning")
def test_intervals_and_certificates_hold_on_a_series_that_neighbours_would_predict(rng):
    covered, assumed, false, accepted = [], [], [], []
    for _ in range(40):
        X, y = np.column_stack([series(rng, 3000, 0.97) for _ in range(4)]), series(rng, 3000, 0.97)
        X_new, y_new, model = rng.normal(size=(500, 4)), rng.normal(size=500), KNeighborsRegressor(2)
        for found, off in ((covered, False), (assumed, True)):
            ends = (
                rb.ConformalRegressor(model, assume_independent=off, random_state=0)
                .fit(X, y)
                .predict_interval(X_new)
            )
            found.append(rb.metrics.interval_coverage(y_new, ends))
        gate = rb.SelectiveRegressor(
            DummyRegressor(), uncertainty="plugin", tolerance=2.0, max_risk=0.25, random_state=0
        )
        gate.fit(X, y)
        accepted.append(gate.certificate_.coverage)
        false.append(gate.certificate_.certified and 2 * ndtr(-2 + abs(gate.predict(X[:1])[0])) > 0.25)
    assert np.mean(covered) > 0.88 > 0.75 > np.mean(assumed)
    assert np.mean(false) <= 0.05 < 0.6 < np.mean(accepted)
    assert "count as one" in repr(gate.certificate_)


def with_copies(size, seed=0):
    (X, y), rng = noisy_line(size, seed), np.random.default_rng(seed)
    rows = rng.permutation(np.r_[np.arange(size), rng.integers(size, size=size // 2)])
    return np.c_[np.arange(size), X][rows], y[rows]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "cv+"},
        {"method": "cv+", "cv": KFold(3)},
        {"method": "jackknife+"},
        {"method": "bootstrap"},
    ],
)
def test_copies_stay_on_one_side_and_count_once(options):
    X, y = with_copies(120)
    report = rb.InvCP(Witness(), 100.0, random_state=0, **options).fit(X, y).assess()
    assert (report.misses, report.exact) == (0, False)
    assert report.n == (120 if options else 30)
    assert f"{report.repeats} calibration rows copy another row" in words(report)
    assert (
        rb.InvCP(Witness(), 100.0, assume_independent=True, random_state=0, **options)
        .fit(X, y)
        .assess()
        .misses
        > 5
    )


def test_the_jackknifes_shortcut_serves_a_table_with_copies():
    report = rb.InvCP(Ridge(), 2.0, method="jackknife+", max_refits=5).fit(*with_copies(300)).assess()
    assert (report.n, report.repeats) == (300, 150)


def test_calibrate_leaves_out_copies_of_training_rows_and_still_takes_a_segment_for_each_row():
    X, y = with_copies(600)
    model = rb.InvCP(Witness(), 100.0, calibration_size=0).fit(X[:600], y[:600]).calibrate(X[600:], y[600:])
    report = model.assess(by=X[600:, 0] % 2)
    assert (report.n, report.misses) == (len(set(X[600:, 0]) - set(X[:600, 0])), 0)
    assert report.segments[1].n == len({id_ for id_ in set(X[600:, 0]) - set(X[:600, 0]) if id_ % 2})


def test_the_bound_and_the_certificate_hold_for_new_rows_of_a_table_with_copies():
    X_new, y_new = noisy_line(5000, seed=999)
    held = {False: [], True: []}
    for seed in range(40):
        X, y = with_copies(600, seed)
        for off, found in held.items():
            model = rb.InvCP(DecisionTreeRegressor(), 2.0, assume_independent=off, random_state=0).fit(
                X[:, 1:], y
            )
            found.append(model.assess().upper >= np.mean(np.abs(y_new - model.predict(X_new)) > 2))
    assert np.mean(held[False]) >= 0.9 > 0.3 > np.mean(held[True])
    gate = economical(rb.SelectiveRegressor(Ridge(), tolerance=3.0, max_risk=0.2, random_state=0)).fit(
        X[:, 1:], y
    )
    assert "copy another row" in repr(gate.certificate_)


@pytest.mark.parametrize("correlated", [False, True])
def test_rows_that_repeat_for_want_of_values_are_independent(rng, correlated):
    X = rng.integers(3, size=(60 if correlated else 2000, 8 if correlated else 4))
    X = X[rng.integers(len(X), size=2000)]
    report = rb.InvCP(Ridge(), 1.0, random_state=0).fit(X, X[:, 0] + rng.integers(3, size=2000)).assess()
    assert (report.n, report.repeats) == (500, 0)


def test_copies_are_found_in_a_table_that_is_too_long_to_test_whole():
    X, y = with_copies(100_000)
    assert rb.InvCP(Ridge(), 1.0, random_state=0).fit(X, y).assess().n == 25_000


def test_the_bootstrap_predicts_with_the_mean_that_it_judges(tmp_path):
    (X, y), (X_new, y_new) = noisy_line(1500), noisy_line(5000, seed=1)
    model = rb.InvCP(DecisionTreeRegressor(), 2.0, method="bootstrap", n_bootstraps=20, random_state=0).fit(
        X, y
    )
    model.compile().save(tmp_path / "model")
    mean = np.mean([member.predict(X_new) for member in model.estimators_], axis=0)
    for prediction in (
        model.predict(X_new),
        rb.CompiledModel.load(tmp_path / "model").predict(X_new)["prediction"],
    ):
        np.testing.assert_allclose(prediction, mean)
    assert model.assess().upper > np.mean(np.abs(y_new - mean) > 2)
    assert model.estimator_ is None


def test_the_cap_on_groups_is_the_largest_seen_in_training_too(rng):
    groups = np.r_[np.zeros(200), np.arange(1, 201).repeat(2)]
    model = rb.InvCP(Ridge(), 2.0, shuffle=False).fit(
        rng.normal(size=(600, 1)), rng.normal(size=600), groups=groups
    )
    report = model.assess()
    assert (report.largest_group, report.exact) == (200, True)
    assert report.upper > 0.8


def held_share(reports, truth):
    return np.mean([report.upper >= truth for report in reports])


def test_rising_labels_do_not_hide_dependent_errors(rng):
    y = np.cumsum(rng.uniform(1, 2, 2000))
    assert rb.assess(y, y - 3 * series(rng, 2000), 4.5).autocorrelation_time > 4


def test_the_bound_holds_on_interleaved_series_and_spares_those_that_only_differ_in_scale(rng):
    scales = np.array([0.5, 1, 1, 2, 3])
    panels = [
        (np.column_stack([series(rng, 600, 0.95) for _ in scales]) * scales).ravel() for _ in range(100)
    ]
    assert held_share([rb.assess(y, 0 * y, 1.5) for y in panels], np.mean(2 * ndtr(-1.5 / scales))) >= 0.92
    plain = (rng.normal(size=(100, 600, 5)) * scales[[0, 4, 1, 3, 2]]).reshape(100, -1)
    assert np.mean([rb.assess(y, 0 * y, 1.5).exact for y in plain]) >= 0.96


def test_summaries_notice_a_shock_that_each_partition_shares(rng):
    def reports(shock):
        months = shock * rng.normal(size=(100, 30, 1)) + rng.normal(size=(100, 30, 50))
        return [sum(rb.summarize(day, 0 * day, 2.0) for day in month).report() for month in months]

    assert held_share(reports(1.0), 2 * ndtr(-np.sqrt(2))) >= 0.85
    assert np.mean([report.exact for report in reports(0.0)]) >= 0.97


def test_a_short_segment_of_a_series_inherits_its_dependence(rng):
    y = series(rng, 1000, 0.95)
    segment = rb.assess(y, 0 * y, 1.0, by=np.arange(1000) < 18).segments[True]
    assert not segment.exact
    assert segment.effective_n < 4


def test_a_segments_cap_is_a_whole_group(rng):
    y, options = rng.normal(size=5000), {"groups": np.arange(5000) // 50, "by": np.arange(5000) % 50 == 0}
    for report in (rb.assess(y, 0 * y, 2.0, **options), rb.summarize(y, 0 * y, 2.0, **options).report()):
        assert report.segments[True].largest_group == 50
        assert report.segments[True].upper > 0.5


@ordered
@pytest.mark.parametrize("kind", ["strong feature", "cumulative", "interleaved"])
def test_fit_finds_order_that_neighbouring_labels_do_not_show(kind, rng):
    X = pd.DataFrame({"x": rng.normal(size=2000)})
    y = {
        "strong feature": 9 * X["x"].to_numpy() + series(rng, 2000, 0.99),
        "cumulative": np.cumsum(rng.uniform(size=2000)),
        "interleaved": np.column_stack([series(rng, 400) for _ in range(5)]).ravel(),
    }[kind]
    X = X.set_axis(pd.date_range("2020", periods=2000)) if kind == "cumulative" else X
    model = rb.InvCP(Ridge(), 1.0).fit(X, y)
    assert model.assess().ordered
    assert repr(model.risk_curve([1.0])).endswith("approximate.")


def test_adjacent_copies_are_no_order_and_copies_across_groups_are_refused():
    X, y = (np.repeat(values, 3, axis=0) for values in noisy_line(300))
    report = rb.InvCP(Ridge(), 1.0, random_state=0).fit(X, y).assess()
    assert (report.ordered, report.repeats) == (False, 150)
    assert rb.InvCP(Ridge(), 1.0).fit(X, y, groups=np.arange(900) // 6).assess().exact
    with pytest.raises(ValueError, match="600 rows copy a row of another group"):
        rb.InvCP(Ridge(), 1.0).fit(X, y, groups=np.arange(900) % 100)


def test_copies_among_a_fitted_models_calibration_rows_warn():
    model = rb.InvCP(Ridge().fit(*with_copies(100, seed=1)), 2.0)
    with pytest.warns(UserWarning, match="may copy the model's training rows") as caught:
        model.calibrate(*with_copies(300))
    assert caught[0].filename == __file__


def test_a_certificate_states_its_cap_on_groups():
    gate = economical(rb.SelectiveRegressor(Ridge(), tolerance=3.0, max_risk=0.3, random_state=0))
    assert "more than 3 rows" in repr(gate.fit(*noisy_line(600), groups=np.arange(600) // 3).certificate_)
