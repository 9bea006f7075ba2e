import dataclasses
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

import riskbound as rb
from tests import reference


def report_of(misses, n, **options):
    return rb.assess(2.0 * (np.arange(n) < misses), np.zeros(n), 1.0, **options)


@pytest.mark.parametrize(
    ("misses", "n", "options", "risk", "upper"),
    [
        (60, 365, {}, 0.166667, 0.199675),
        (0, 59, {}, 0.016667, 0.049508),
        (1, 5, {"weights": [2, 1, 1, 3, 3], "target_weights": [1, 4] * 500}, 0.350649, 0.778628),
    ],
)
def test_worked_values(misses, n, options, risk, upper):
    report = report_of(misses, n, **options)
    assert (report.risk, report.upper, report.mean_miscoverage) == pytest.approx(
        (risk, upper, risk), abs=5e-7
    )
    assert (report.n, report.misses, report.coverage, report.exact) == (
        n,
        misses,
        1 - report.risk,
        True,
    )


@pytest.mark.parametrize(
    ("misses", "n", "level"), [(0, 1, 0.9), (3, 50, 0.99), (49, 50, 0.5), (50, 50, 0.95)]
)
def test_the_bound_is_clopper_pearson_also_with_equal_weights_or_one_row_groups(misses, n, level):
    def clopper_pearson(level):
        return stats.binomtest(misses, n, alternative="less").proportion_ci(level).high

    for options in ({}, {"groups": np.arange(n)}):
        assert report_of(misses, n, confidence_level=level, **options).upper == pytest.approx(
            clopper_pearson(level)
        )
    weighted = report_of(
        misses, n, confidence_level=level, weights=np.full(n, 0.3), target_weights=np.full(900, 0.3)
    )
    spent = (1 - level) / 5
    heavier = 1 - spent ** (1 / 900)
    assert weighted.upper == pytest.approx(heavier + (1 - heavier) * clopper_pearson(level + spent))


@pytest.mark.parametrize("n_groups", [3, 10, 60])
def test_the_grouped_bound_matches_its_definition(rng, n_groups):
    groups = rng.choice(n_groups, 600, p=rng.dirichlet(np.full(n_groups, 3)))
    missed = rng.random(600) < rng.beta(1, 4, n_groups)[groups]
    report = rb.assess(2.0 * missed, np.zeros(600), 1, groups=groups)
    misses, sizes = np.bincount(groups, missed), np.bincount(groups)
    scales = np.append(misses - report.upper * sizes, sizes.max() * (1 - report.upper))
    assert reference.chance_above_zero(scales) == pytest.approx(0.05, rel=2e-5)
    assert reference.chance_above_zero(scales) <= 0.05
    assert report.upper == pytest.approx(
        reference.bound_by_simulation(missed, np.ones(600), groups, 0.95), abs=0.003
    )
    assert report.effective_n <= report.n_groups <= n_groups
    assert (report.exact, report.largest_group) == (True, sizes.max())
    assert f"no group has more than {sizes.max()} rows" in " ".join(str(report).split())


def test_the_weighted_bound_matches_its_definition_with_the_heaviest_target_row_as_its_cap(rng):
    missed, weights, own = rng.random(150) < 0.2, rng.lognormal(size=150), rng.uniform(0, 4, 400)
    report = rb.assess(2.0 * missed, np.zeros(150), 1, weights=weights, target_weights=own)
    heavier = 1 - 0.01 ** (1 / 400)
    ratio = (report.upper - heavier) / (1 - heavier)
    scales = np.append(np.minimum(weights, own.max()) * (missed - ratio), own.max() * (1 - ratio))
    assert weights.max() > own.max()
    assert reference.chance_above_zero(scales) == pytest.approx(0.04, rel=2e-5)
    assert report.exact


def test_errors_on_the_edge_and_many_zeros_are_inside():
    y = np.array([0] * 80 + [1] * 15 + [2] * 5)
    assert [rb.assess(y, np.zeros(100), size).misses for size in (0, 1, 2)] == [20, 5, 0]


@pytest.mark.parametrize("factor", [1e-300, 1e300])
def test_weights_may_be_on_any_scale(rng, factor):
    weights, own = rng.exponential(size=100), rng.exponential(size=30)
    plain, scaled = (
        report_of(9, 100, weights=weights * unit, target_weights=own * unit) for unit in (1, factor)
    )
    for name in ("risk", "upper", "mean_miscoverage", "effective_n"):
        assert getattr(scaled, name) == pytest.approx(getattr(plain, name))


def test_tiny_equal_weights_cannot_hide_a_lack_of_overlap():
    report = report_of(0, 1000, weights=np.full(1000, 1e-200), target_weights=np.full(50, 1e200))
    assert report.effective_n == 1000
    assert min(report.risk, report.upper) > 0.999
    assert report.shift.poor_overlap


def test_mean_miscoverage_is_equation_12(rng):
    y_pred = rng.uniform(1, 9, 200)
    y, band = y_pred + rng.normal(size=200), rb.Relative(0.2)
    expected = rb.Calibration(y, y_pred).miscoverage(y_pred, *band.band(y_pred)).mean()
    assert rb.assess(y, y_pred, band).mean_miscoverage == pytest.approx(expected)


def test_segments_share_the_error_and_own_up_to_few_labels():
    by = pd.Series(["a"] * 300 + ["b"] * 96 + [None] * 4, index=np.arange(400)[::-1])
    report = report_of(30, 400, by=by)
    assert list(report.segments) == ["a", "b", None]
    assert report.upper == report_of(30, 400).upper
    assert report.segments["a"].upper == pytest.approx(
        report_of(30, 300, confidence_level=1 - 0.05 / 3).upper
    )
    assert [segment.too_few_labels for segment in report.segments.values()] == [False, False, True]
    assert str(report).count("too few labels") == 1


def test_a_target_segment_without_labels_has_risk_one():
    options = {
        "weights": np.ones(50),
        "target_weights": np.ones(3),
        "by": ["a"] * 50,
        "target_by": list("aab"),
    }
    unseen = report_of(1, 50, **options).segments["b"]
    assert (unseen.n, unseen.risk, unseen.upper, unseen.too_few_labels) == (0, 1, 1, True)


def test_the_report_is_plain_to_read_and_fixed():
    report = report_of(60, 365, by=np.arange(365) % 2)
    for phrase in ("within 1 of the prediction", "about 16.7%", "95% confidence, at most 20.0%", "exact"):
        assert phrase in str(report)
    assert "conformal" not in str(report).lower()
    assert json.loads(json.dumps(report.to_dict()))["segments"]["1"]["n"] == 182
    assert pickle.loads(pickle.dumps(report)) == report
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.risk = 0
    with pytest.raises(TypeError):
        report.segments[0] = None


def test_a_printed_bound_never_rounds_down():
    assert "at most 5.0%" in str(report_of(0, 59))  # 4.9508
    assert "at most 0.030%" in str(report_of(0, 10_000))


def test_users_text_stays_text_in_html(tmp_path):
    report = report_of(3, 40, by=["<b>x</b>", "$x$"] * 20)
    page = report.to_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page
    for html in (page, report._repr_html_()):
        assert "&lt;b&gt;x&lt;/b&gt;" in html
        assert "<b>x" not in html
        assert "$x$" in html


def test_labels_needed_has_the_power_asked_for():
    report = report_of(799, 9999)
    assert report.labels_needed(0.1) == 1365
    sizes = np.arange(1364, 3000)
    allowed = stats.binom.ppf(0.05, sizes, 0.1) - 1
    assert (stats.binom.cdf(allowed, sizes, 0.08) >= 0.8).tolist() == [False] + [True] * (len(sizes) - 1)
    assert report.labels_needed(0.1, power=0.95) > 1365
    assert report_of(799, 9999, groups=np.arange(9999) // 3).labels_needed(0.1) == 3 * 1365
    with pytest.raises(ValueError, match="No number of labels would do"):
        report.labels_needed(0.08)
    with pytest.raises(ValueError, match="No practical number"):
        report.labels_needed(0.080001)


def test_the_curve_is_a_report_at_each_tolerance(rng):
    y, y_pred, tolerances = rng.normal(size=300), np.ones(300), [0.5, rb.Relative(2.0), rb.Limits(0, 1)]
    curve = rb.risk_curve(y, y_pred, tolerances, confidence_level=0.9)
    reports = [rb.assess(y, y_pred, tolerance, confidence_level=0.9) for tolerance in tolerances]
    assert list(zip(curve.risk, curve.upper, strict=True)) == [
        (report.risk, report.upper) for report in reports
    ]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_summaries_add_up_to_the_whole(rng, weighted, grouped):
    y, columns = rng.normal(size=500), {"by": rng.choice(list("abc"), 500)}
    target = {"target_weights": rng.exponential(size=40)} if weighted else {}
    if weighted:
        columns["weights"] = rng.exponential(size=500)
    if grouped:
        columns["groups"] = rng.choice([f"g{at}" for at in range(30)], 500)
    parts = [
        rb.summarize(y[rows], 0 * y[rows], 1.5, **{name: values[rows] for name, values in columns.items()})
        for rows in np.split(np.arange(500), [0, 2, 130, 130, 400])
    ]
    merged, whole = (
        sum(pickle.loads(pickle.dumps(parts))).report(**target),
        rb.assess(y, 0 * y, 1.5, **columns, **target),
    )
    for ours, theirs in [(merged, whole), *((merged.segments[key], whole.segments[key]) for key in "abc")]:
        for name in ("risk", "upper", "mean_miscoverage", "n", "effective_n", "exact"):
            assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=1e-10)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: report_of(1, 5, weights=np.ones(5)), "both weights and target_weights"),
        (lambda: report_of(1, 5, weights=np.ones(5), target_weights=[]), "there are none"),
        (lambda: report_of(1, 5, confidence_level=95), "between 0 and 1"),
        (lambda: report_of(1, 5, groups=[1, 1, None, 2, 2]), "groups has 1 missing"),
        (
            lambda: report_of(1, 2, groups=pa.chunked_array([pa.array(["a", None]).dictionary_encode()])),
            "1 missing",
        ),
        (lambda: rb.assess(np.ma.array([1, 2], mask=[0, 1]), [0, 0], 1), "1 missing"),
        (lambda: rb.assess(np.array([1, "NaT"], "m8[D]"), [0, 0], 1), "holds times"),
        (lambda: report_of(1, 5, by=[1, 2]), "by has 2 rows"),
        (lambda: report_of(0, 0), "no calibration rows"),
        (lambda: rb.summarize([1], [1], 1) + rb.summarize([1], [1], 2), "differ in tolerance"),
        (lambda: rb.summarize([], [], 1).report(), "no calibration row"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_the_array_layer_imports_no_heavy_library():
    script = (
        "import sys, riskbound as rb; print(rb.assess(range(50_000), [0] * 50_000, 1.0, by=[1, 2] * 25_000));"
        "heavy = {'sklearn', 'pandas', 'polars', 'xgboost', 'lightgbm', 'shap', 'matplotlib'} & set(sys.modules);"
        "assert not heavy, heavy"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""
