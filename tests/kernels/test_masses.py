"""The point-mass kernels, through `Calibration`, against brute force."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import riskbound as rb
from riskbound._conformal.mondrian import Mondrian
from riskbound._kernels.masses import Centres
from riskbound._kernels.threads import use_threads
from riskbound._stats.masses import PointMasses
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.InfiniteIntervalWarning")


class Problem(NamedTuple):
    scores: np.ndarray
    folds: np.ndarray
    weights: np.ndarray
    centres: np.ndarray
    own_weights: np.ndarray
    scale: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    weighted: bool

    def calibration(self):
        folds = self.folds if self.centres.shape[1] > 1 else None
        size = len(self.scores)
        weights = self.weights if self.weighted else None
        return rb.Calibration(self.scores, np.zeros(size), folds=folds, weights=weights, scale=np.ones(size))

    def options(self, rows=slice(None)):
        return {"weights": self.own_weights[rows] if self.weighted else None, "scale": self.scale[rows]}

    def masses(self, row):
        masses = reference.point_masses(self.scores, self.folds, self.centres[row], self.scale[row])
        return *masses, self.weights, self.own_weights[row]


def draw(seed, size, n_folds, weighted, tied, rows=11):
    rng = np.random.default_rng(seed)

    def numbers(*shape):
        return rng.integers(0, 6, shape) / 2 if tied else rng.exponential(size=shape)

    n_folds = min(n_folds, size)
    folds = rng.permutation(np.append(rng.integers(n_folds, size=size - 1), n_folds - 1))
    folds = np.arange(size) if n_folds == size else folds
    weights, own_weights = (numbers(count) if weighted else np.ones(count) for count in (size, rows))
    weights[0] += weighted
    centres = numbers(rows, n_folds) * rng.choice([0.0, 0.25, 1.0])
    lower = np.where(rng.random(rows) < 0.2, -np.inf, 0.5 - numbers(rows))
    upper = np.where(rng.random(rows) < 0.2, np.inf, 0.5 + numbers(rows))
    return Problem(
        numbers(size), folds, weights, centres, own_weights, 0.5 + numbers(rows), lower, upper, weighted
    )


problems = st.builds(
    draw,
    seed=st.integers(0, 10**6),
    size=st.sampled_from([1, 2, 4, 9, 19, 39, 99, 199, 399]),  # with these, (n + 1) × level is often whole
    n_folds=st.sampled_from([1, 2, 3, 5, 12, 33, 1000]),
    weighted=st.booleans(),
    tied=st.booleans(),
)


@settings(max_examples=250)
@given(problems, st.sampled_from([0.05, 0.3, 0.5, 0.55, 0.8, 0.9, 0.95]))
def test_intervals_equal_brute_force(problem, level):
    found = problem.calibration().interval(problem.centres, confidence_level=level, **problem.options())
    expected = [reference.interval(*problem.masses(row), level) for row in range(len(found))]
    np.testing.assert_array_equal(found, expected)


@settings(max_examples=300)
@given(problems, st.sampled_from(["exact", "paper"]))
def test_miscoverage_equals_brute_force(problem, rule):
    lower, upper = problem.lower, problem.upper
    found = problem.calibration().miscoverage(problem.centres, lower, upper, rule=rule, **problem.options())
    expected = [
        reference.miscoverage(*problem.masses(row), lower[row], upper[row], rule) for row in range(len(found))
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@settings(max_examples=200)
@given(problems)
def test_the_interval_at_one_minus_alpha_fits_and_no_wider_one_does(problem):
    calibration = problem.calibration()
    alphas = calibration.miscoverage(problem.centres, problem.lower, problem.upper, **problem.options())
    for row in np.flatnonzero((alphas > 1e-8) & (alphas < 1)):
        levels = [1 - alphas[row], 1 - alphas[row] + 1e-9]
        (ends,) = calibration.interval(
            problem.centres[[row]], confidence_level=levels, **problem.options([row])
        )
        fits = (problem.lower[row] <= ends[0]) & (ends[1] <= problem.upper[row])
        assert fits.tolist() == [True, False]


@given(problems)
def test_signed_masses_equal_brute_force(problem):
    residuals, weights = problem.scores - 1, problem.weights
    masses = PointMasses(residuals, -residuals, weights, problem.folds, problem.centres.shape[1])
    centres = Centres(problem.centres, problem.centres, problem.scale, problem.own_weights)
    outside, cdf = masses.outside(centres, problem.lower, problem.upper), masses.cdf(centres, problem.upper)
    intervals, quantiles = masses.interval(centres, [0.5]), masses.quantiles(centres, [0.25, 0.75])
    np.testing.assert_array_equal(intervals[:, :, 0], quantiles)
    for row, (own, lower, upper) in enumerate(
        zip(problem.own_weights, problem.lower, problem.upper, strict=True)
    ):
        values, total = (
            problem.centres[row, problem.folds] + problem.scale[row] * residuals,
            weights.sum() + own,
        )
        beyond = weights[(values < lower) | (values > upper)].sum() + own * np.isfinite([lower, upper]).any()
        assert outside[row] == pytest.approx(beyond / total)
        assert cdf[row] == pytest.approx((weights[values <= upper].sum() + own / 2) / total)
        assert tuple(quantiles[row]) == reference.interval(values, values, weights, own, 0.75)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n_folds", "rows"), [(1, 60_000), (5, 3000), (500, 400)])
def test_results_are_bit_identical_for_any_threads_and_chunks(n_folds, rows, weighted):
    problem = draw(1, 500, n_folds, weighted, False, rows)
    calibration = problem.calibration()

    def results(part):
        options, centres = problem.options(part), problem.centres[part]
        alphas = calibration.miscoverage(centres, problem.lower[part], problem.upper[part], **options)
        return np.column_stack([calibration.interval(centres, **options), alphas])

    with use_threads(1):
        serial = results(slice(None))
    for threads in (2, 7):
        with use_threads(threads):
            np.testing.assert_array_equal(results(slice(None)), serial)
    np.testing.assert_array_equal(results(slice(13, 50)), serial[13:50])


def test_masses_that_round_onto_an_edge_are_counted_as_float64_computes_them(rng):
    scores, centres = rng.integers(0, 30, 200) / 10, rng.integers(-99, 99, 3000) / 10
    margins = rng.choice(scores, 3000)
    found = rb.Calibration(scores, 0 * scores).miscoverage(
        centres, centres - margins, (centres + margins).round(1)
    )
    below = (centres[:, None] - scores < (centres - margins)[:, None]).sum(axis=1)
    above = (centres[:, None] + scores > (centres + margins).round(1)[:, None]).sum(axis=1)
    assert (below != above).any()
    np.testing.assert_array_equal(found, (np.maximum(below, above) + 1) / 201)


def test_a_small_tail_keeps_its_digits():
    calibration = rb.Calibration([1, 2, 3], [0, 0, 0], weights=[1, 1, 1e-30])
    assert calibration.miscoverage([0], -2.5, 2.5, weights=[0]) == pytest.approx(5e-31, rel=1e-12, abs=0)


def test_many_equal_decimal_weights_reach_a_whole_rank():
    size = 199_999
    weights = np.append(np.full(size - 1, 0.1), 0.3)
    calibration = rb.Calibration(np.arange(size), np.zeros(size), weights=weights)
    assert calibration.interval([0], weights=[0.9], confidence_level=0.9)[0, 1] == 180_008


@pytest.mark.parametrize(("n_folds", "weighted"), [(1, False), (1, True), (4, False), (4, True)])
def test_segments_answer_as_their_own_calibrations_do(n_folds, weighted, rng):
    def calibration(size):
        errors, folds = rng.normal(size=size), rng.integers(n_folds, size=size)
        return PointMasses(errors, -errors, rng.exponential(size=size) if weighted else None, folds, n_folds)

    parts, rows = tuple(map(calibration, rng.integers(1, 300, 40))), 30_000
    middles, edges, places = (
        rng.normal(size=(rows, n_folds)),
        rng.normal(size=rows),
        rng.integers(-1, 40, rows),
    )
    per_row = middles, middles, rng.exponential(size=rows), rng.exponential(size=rows) if weighted else None

    def answers(masses, picked, segments=None):
        centres = Centres(*(None if values is None else values[picked] for values in per_row), segments)
        ends, edge = masses.interval(centres, [0.8])[:, :, 0], edges[picked]
        return np.c_[ends, masses.cdf(centres, edge), masses.miscoverage(centres, edge - 3, edge + 3)]

    with use_threads(2):
        together = answers(Mondrian(tuple(range(40)), parts), slice(None), places)
    for place, part in enumerate(parts):
        np.testing.assert_array_equal(together[places == place], answers(part, places == place))
    np.testing.assert_array_equal(together[places < 0], [[-np.inf, np.inf, np.nan, 1]] * np.sum(places < 0))


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("segmented", [False, True])
def test_one_level_has_the_ends_that_it_has_among_several(rng, signed, scaled, segmented):
    scores = [rng.normal(size=size) for size in (50, 2, 400)]
    parts = tuple(PointMasses(each, -each if signed else None, own_factor=1.5) for each in scores)
    calibration, (lower, upper) = Mondrian((0, 1, 2), parts), rng.normal(size=(2, 301, 1))
    scale, segments = rng.uniform(1, 2, 301), rng.integers(-1, 3, 301)
    centres = Centres(lower, upper, scale if scaled else None, None, segments if segmented else None)
    together = calibration.interval(centres, [0.8, 0.5])
    np.testing.assert_array_equal(calibration.interval(centres, [0.8]), together[:, :, :1])
