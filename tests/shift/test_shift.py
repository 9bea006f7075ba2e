"""Estimated likelihood ratios."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

import riskbound as rb
from riskbound._shift.fit import draw_folds
from riskbound._shift.stacking import find_support_limit, stack_scores
from riskbound._training.dataset import Dataset
from tests.samples import houses, noisy_line

BAND = 2.0


def shifted(size, by, seed=1, width=3):
    """Moved along the column that sets the noise."""
    X, y = noisy_line(size, seed, width)
    noise = (y - 2 * X[:, 0]) * np.exp(0.6 * by)
    X[:, 1] += by
    return X, 2 * X[:, 0] + noise


def true_risk(X):
    return np.mean(2 * stats.norm.sf(BAND / np.exp(0.6 * X[:, 1])))


def calibrated(X, y, tolerance=BAND):
    """Around the true line, so that `true_risk` is its risk."""
    return rb.InvCP(LinearRegression().fit(X, 2 * np.asarray(X)[:, 0]), tolerance).calibrate(X, y)


def words(report):
    return " ".join(str(report).split())


@pytest.fixture(scope="module")
def model():
    return calibrated(*noisy_line(2000))


@pytest.fixture(scope="module")
def adapted(model):
    return model.adapt(shifted(2000, 0.7)[0])


def test_the_risk_follows_a_shift():
    X = shifted(2000, 0.7)[0]
    reports = [calibrated(*noisy_line(2000, seed)).assess(X) for seed in range(2, 7)]
    assert np.mean([report.risk for report in reports]) == pytest.approx(true_risk(X), abs=0.015)
    assert all(true_risk(X) < report.upper < true_risk(X) + 0.12 for report in reports)
    shift = reports[0].shift
    assert [feature.name for feature in shift.features] == [1]
    assert shift.overlap == pytest.approx(2 * stats.norm.cdf(-0.35), abs=0.05)
    assert (shift.poor_overlap, reports[0].exact, reports[0].weighting) == (False, False, "estimated")


def test_a_shift_to_both_ends_is_followed(model):
    X = noisy_line(2000, 1)[0] * [1, 1.5, 1]
    assert model.assess().upper < true_risk(X) < model.assess(X).upper


def test_a_slight_shift_among_many_columns_is_noticed():
    model = calibrated(*noisy_line(2000, width=30))
    assert model.assess(shifted(2000, 0.15, width=30)[0]).risk > model.assess().risk + 0.005


def test_no_shift_costs_nothing(model):
    report = model.assess(noisy_line(2000, 1)[0])
    assert (report.risk, report.upper) == pytest.approx(
        (model.assess().risk, model.assess().upper), abs=0.003
    )
    assert report.shift.features == ()
    assert "No clear shift" in words(report)


def test_the_calibration_rows_are_no_shift_from_themselves(model):
    assert model.assess(noisy_line(2000)[0]).upper == pytest.approx(model.assess().upper, abs=0.003)


def test_blending_seldom_finds_a_shift_in_noise(rng):
    assert np.mean([stack_scores(rng.normal(size=(600, 4)), 300) is not None for _ in range(200)]) < 0.1


def test_blending_recovers_the_log_ratio_for_unequal_sides(rng):
    scores = np.concatenate([rng.normal(size=2000), rng.normal(1, size=20_000)])
    slopes, intercept = stack_scores(np.column_stack([3 * scores, np.ones(len(scores))]), 2000)
    assert (*slopes, intercept) == pytest.approx((1 / 3, 0, -0.5), abs=0.04)


def test_a_stray_row_does_not_extend_the_reach():
    calibration = np.append(np.linspace(0, 1, 1999), 9)
    assert find_support_limit(calibration, np.append(np.linspace(0, 1, 1800), np.full(200, 5))) == 1
    assert find_support_limit(calibration, np.linspace(0, 1.005, 2000)) == np.inf


@pytest.mark.parametrize(
    ("method", "estimator"),
    [
        ("cv+", DecisionTreeRegressor(max_depth=2)),
        ("cv+", DummyRegressor()),
        ("jackknife+", DecisionTreeRegressor(max_depth=2)),
        ("jackknife+", DummyRegressor()),
        ("bootstrap", DecisionTreeRegressor(max_depth=2)),
    ],
)
def test_held_out_predictions_fake_no_shift(method, estimator):
    model = rb.InvCP(estimator, BAND, method=method, random_state=0).fit(*noisy_line(300))
    assert model.assess(noisy_line(300, 1)[0]).upper == pytest.approx(model.assess().upper, abs=0.02)


@pytest.mark.parametrize("method", ["split", "cv+", "jackknife+", "bootstrap"])
def test_adapted_intervals_cover_the_target(method):
    model = rb.ConformalRegressor(
        Ridge(), method=method, calibration_size=0.75 if method == "split" else 0.25, random_state=0
    )
    model.fit(*noisy_line(1500))
    X, y = shifted(2000, 0.8, seed=2)
    adapted = model.adapt(shifted(1000, 0.8)[0])
    assert rb.metrics.interval_coverage(y, model.predict_interval(X)) < 0.83
    assert 0.87 < rb.metrics.interval_coverage(y, adapted.predict_interval(X)) < 0.96


@pytest.mark.parametrize(("n", "m"), [(500, 500), (20, 20), (40, 3000), (3000, 20)])
def test_no_overlap_drives_the_risk_to_one(n, m):
    report = calibrated(*noisy_line(n)).assess(noisy_line(m, 1)[0] + [0, 0, 12])
    assert report.risk > 0.9
    assert report.upper > 0.99
    assert report.shift.poor_overlap


def test_a_year_is_named_and_can_be_ignored(rng):
    def sales(years):
        X = pd.DataFrame({"size": rng.normal(size=600), "year": rng.choice(years, 600)})
        return X, X["size"] + (X["year"] - 2020) + rng.normal(size=600)

    model = rb.InvCP(Ridge(), BAND, calibration_size=500, random_state=0).fit(*sales([2020, 2021, 2022]))
    X = sales([2025])[0]
    report = model.assess(X)
    assert report.risk > 0.99
    assert "Most responsible: 'year'." in words(report)
    assert "mostly 2020 to 2022, now 2025" in words(report)
    for ignore in ("year", ["size", "year"]):
        assert model.assess(X, ignore=ignore).upper == pytest.approx(model.assess().upper, abs=0.003)
    assert model.adapt(X, ignore=["year"]).assess(X).upper == pytest.approx(model.assess().upper, abs=0.003)


def test_rows_out_of_reach_count_as_misses_and_their_column_is_blamed(model):
    X = noisy_line(2000, 1)[0] + [0.4, 0, 0]  # further than column 2 moves, but harmless
    X[:200, 2] += 12
    report = model.assess(X)
    assert report.shift.unsupported_share == pytest.approx(0.1, abs=0.015)
    assert report.risk == pytest.approx(0.1 + 0.9 * model.assess().risk, abs=0.02)
    assert report.risk < report.upper < 0.3
    assert [feature.name for feature in report.shift.features if feature.responsible] == [2]
    with pytest.warns(rb.InfiniteIntervalWarning):
        infinite = np.isinf(model.adapt(X).predict_interval(X)[:, 1])
    assert infinite[:200].mean() > 0.9
    assert infinite[200:].mean() < 0.01


def test_few_target_rows_give_no_tighter_a_bound_than_their_labels_would(model):
    report = model.assess(noisy_line(40, 1)[0])
    assert report.upper >= rb.assess(np.arange(40) < 4, np.zeros(40), 0.5).upper
    assert "small target sample" in words(report)


def test_rows_beyond_the_learning_sample_are_weighted_too(monkeypatch, model):
    monkeypatch.setattr("riskbound._shift.target._MOST_ROWS", 800)
    X = shifted(5000, 0.7)[0]
    report = model.assess(X)
    assert report.risk == pytest.approx(true_risk(X), abs=0.03)
    assert report.shift.overlap == pytest.approx(2 * stats.norm.cdf(-0.35), abs=0.06)


def test_a_curve_shares_the_weights_of_the_report(model):
    X = shifted(500, 0.7)[0]
    assert model.risk_curve([BAND], X).upper[0] == model.assess(X).upper


def test_labels_near_a_billion_change_nothing():
    (X, y), target = noisy_line(600), shifted(600, 0.7)[0]
    near, far = (
        rb.InvCP(Ridge(), BAND, calibration_size=500, random_state=0).fit(X, y + level).assess(target)
        for level in (0, 1e9)
    )
    assert far.risk == pytest.approx(near.risk, abs=0.002)


def test_sparse_and_object_arrays_agree_with_dense_ones():
    (X, y), target = noisy_line(400), shifted(400, 0.7)[0]
    fitted = Ridge().fit(*noisy_line(400, seed=7))
    dense, *others = (
        rb.InvCP(fitted, BAND).calibrate(form(X), y).assess(form(target)).risk
        for form in (np.asarray, sparse.csr_array, lambda X: X.astype(object))
    )
    assert others == pytest.approx([dense, dense], abs=1e-6)


class ByArea(RegressorMixin, BaseEstimator):
    def __sklearn_is_fitted__(self):
        return True

    def fit(self, X, y):
        return self

    def predict(self, X):
        return 10 + 3 * np.asarray(X["area"])


def test_frames_with_text_dates_and_gaps_agree_whatever_their_library_or_labels():
    (X, y), target = houses(500), houses(1000, 1)[0]
    target = target[(target.town == "east") | (target.index % 3 == 0)]
    X, target = (
        rows.assign(sold=pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.index % 300 + late, "D"))
        for rows, late in ((X, 0), (target, 2))
    )

    def relabelled(rows):
        kind = rows.kind.cat.reorder_categories(["house", "flat"]).cat.rename_categories([7, 3])
        return rows.assign(town=rows.town.str[::-1], kind=kind)

    forms = pd.DataFrame, pl.from_pandas, lambda rows: pa.table(rows.reset_index(drop=True)), relabelled
    first, *others = (rb.InvCP(ByArea(), 1.0).calibrate(form(X), y).assess(form(target)) for form in forms)
    assert [report.risk for report in others] == pytest.approx([first.risk] * 3)
    assert first.risk > first.misses / first.n + 0.05
    assert first.shift.features[0].change.startswith("'east' in 2")


def test_columns_that_are_empty_on_one_side_or_nearly_so():
    (X, y), target = houses(200), houses(200, 1)[0]
    once = np.where(X.index == 0, 1.0, np.nan)
    model = rb.InvCP(ByArea(), 1.0).calibrate(X.assign(once=once, sensor=np.nan), y)
    assert model.assess(target.assign(once=np.nan, sensor=np.nan)).upper < 0.25
    report = model.assess(target.assign(once=np.nan, sensor=1.0))
    assert (report.upper, report.shift.features[0].change) == (1, "missing in 100% of rows, now 0%")


def test_a_moved_date_is_described_as_a_date():
    X, y = houses(200)
    model = rb.InvCP(ByArea(), 1.0).calibrate(X.assign(sold=pd.Timestamp("2024-03-01")), y)
    report = model.assess(houses(200, 1)[0].assign(sold=pd.Timestamp("2025-03-01")))
    assert report.shift.features[0].change == "mostly 2024-03-01, now 2025-03-01"


@pytest.mark.parametrize(
    "classifier", [LogisticRegression(), RandomForestClassifier(15, min_samples_leaf=20)]
)
def test_the_users_classifier_replaces_ours(model, classifier):
    X = shifted(2000, 0.7)[0]
    adapted = model.adapt(X, classifier=classifier)
    assert type(classifier).__name__ in adapted.compile().scorer.ratio.base_scores[0].members.path
    assert adapted.assess(X).risk == pytest.approx(true_risk(X), abs=0.03)
    assert not hasattr(classifier, "classes_")


def test_an_adapted_model_compiles_pickles_and_saves(adapted, tmp_path):
    X = shifted(50, 0.3, seed=3)[0]
    expected, compiled = adapted.predict_interval(X), adapted.compile()
    compiled.save(tmp_path / "model")
    for copy in (compiled, rb.CompiledModel.load(tmp_path / "model"), pickle.loads(pickle.dumps(adapted))):
        np.testing.assert_array_equal(copy.predict_interval(X), expected)
    assert [compiled.predict_one(row)["upper"] for row in X] == expected[:, 1].tolist()


def test_calibrate_keeps_the_target_and_adapt_leaves_the_original(model, adapted):
    X, y = shifted(3000, 0.7, seed=3)
    refreshed = pickle.loads(pickle.dumps(adapted)).calibrate(*noisy_line(2000, 4))
    assert rb.metrics.interval_coverage(y, refreshed.predict_interval(X)) > 0.88
    assert rb.metrics.interval_coverage(y, model.predict_interval(X)) < 0.85


def test_a_damaged_ratio_is_refused(adapted):
    ratio = adapted.compile().scorer.ratio
    for damage in ({"slopes": ratio.slopes[1:]}, {"intercept": np.nan}, {"support_limit": np.nan}):
        with pytest.raises(ValueError, match=r"slopes|not finite"):
            replace(ratio, **damage)


def test_folds_keep_groups_whole_and_the_sides_in_step(rng):
    groups = rng.integers(12, size=600)
    ours, theirs = np.split(draw_folds(Dataset(None, np.zeros(600), groups), 1200, rng), [600])
    assert len(set(zip(groups, ours, strict=True))) == 12
    np.testing.assert_array_equal(np.bincount(theirs), 2 * np.bincount(ours))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (5, {}, "at least 20"),
        (50, {"ignore": ["x"]}, "no column 'x'. For ignore"),
        (50, {"classifier": Ridge()}, "proba"),
    ],
)
def test_bad_requests_name_their_cause(model, rows, options, message):
    with pytest.raises(ValueError, match=message):
        model.adapt(noisy_line(rows)[0], **options)


def test_a_sample_of_target_rows_gives_the_mean_miscoverage_of_all():
    (X, y), X_target = noisy_line(1500), noisy_line(9000, seed=1)[0]
    model = rb.InvCP(
        Ridge(), rb.Relative(1.0), method="jackknife+", likelihood_ratio=lambda X: np.exp(X[:, 1])
    )
    report, each = model.fit(X, y).assess(X_target, by=lambda X: X[:, 2] > 2.5), model.miscoverage(X_target)
    assert report.mean_miscoverage == pytest.approx(each.mean(), abs=0.015)
    assert report.segments[False].mean_miscoverage == pytest.approx(
        each[X_target[:, 2] <= 2.5].mean(), abs=0.015
    )
    assert 0 < report.segments[True].mean_miscoverage < 1


def test_the_bound_follows_a_shift_too_slight_for_the_weights():
    bounds, plain, found = [], [], []
    for seed in range(25):
        (X, y), X_target = noisy_line(1300, seed), noisy_line(1000, 100 + seed)[0]
        X_target[:, 1] += 0.1 + X[300:, 1].mean() - X_target[:, 1].mean()
        model = rb.InvCP(Ridge().fit(X[:300], y[:300]), 2.0).calibrate(X[300:], y[300:])
        report = model.assess(X_target)
        found.append(report.effective_n < 1000)
        bounds.append(report.upper)
        plain.append(model.assess().upper)
    assert np.mean(found) < 0.5
    assert 0.008 < np.mean(np.subtract(bounds, plain)[~np.array(found)]) < 0.02
    assert model.risk_curve([2.0], X_target).upper[0] == report.upper
    assert model.tightest_tolerance(report.upper - 0.002, X_target).size > 2
