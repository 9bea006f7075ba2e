import pickle

import numpy as np
import pandas as pd
import pytest

import riskbound as rb

SCORES, ZEROS = [1, 2, 3, 4], [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("edge", "own", "exact", "paper"), [(2.5, 1, 0.6, 0.6), (3, 1, 0.4, 0.6), (2.5, 96, 0.98, 0.03)]
)
def test_worked_miscoverage(edge, own, exact, paper):
    calibration = rb.Calibration(SCORES, ZEROS, weights=[1, 1, 1, 1])
    assert calibration.miscoverage([0], -edge, edge, weights=[own]) == pytest.approx([exact])
    assert calibration.miscoverage([0], -edge, edge, weights=[own], rule="paper") == pytest.approx([paper])


def test_worked_intervals():
    with pytest.warns(rb.InfiniteIntervalWarning):
        intervals = rb.Calibration(SCORES, ZEROS).interval([0], confidence_level=[0.6, 0.8, 0.9])
    assert intervals.tolist() == [[[-3, -4, -np.inf], [3, 4, np.inf]]]


def test_worked_folds():
    calibration = rb.Calibration(SCORES, ZEROS, folds=[0, 0, 1, 1])
    assert calibration.interval([[10, 12]], confidence_level=0.6).tolist() == [[8, 15]]
    assert calibration.miscoverage([[10, 12]], [8.5], [15.5]) == pytest.approx([0.6])


@pytest.mark.parametrize(("level", "rank"), [(0.9, 90), (0.55, 55), (np.float32(0.55), 55), (1 - 0.93, 7)])
def test_a_level_means_its_decimal_value(level, rank):
    assert rb.Calibration(np.arange(1, 100), np.zeros(99)).interval([0], confidence_level=level)[0, 1] == rank


def test_five_scores_give_an_infinite_interval_and_one_warning():
    with pytest.warns(rb.InfiniteIntervalWarning, match="at least 9 calibration rows") as caught:
        intervals = rb.Calibration(np.arange(5), np.zeros(5)).interval(np.zeros(100))
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert np.isinf(intervals).all()


def test_scale_stretches_the_interval():
    calibration = rb.Calibration([2, 4, 6, 8], ZEROS, scale=[2, 2, 2, 2])
    assert calibration.interval([0, 1], confidence_level=0.6, scale=[1, 10]).tolist() == [[-3, 3], [-29, 31]]


@pytest.mark.parametrize("factor", [1e-300, 1e300])
def test_weights_may_be_on_any_scale(rng, factor):
    y, weights, own = rng.normal(size=99), rng.integers(1, 5, 99), rng.integers(1, 5, 50)
    plain, scaled = (rb.Calibration(y, np.zeros(99), weights=weights * unit) for unit in (1, factor))
    np.testing.assert_array_equal(
        scaled.interval(own, weights=own * factor), plain.interval(own, weights=own)
    )
    np.testing.assert_allclose(
        scaled.miscoverage(own, 0, 4, weights=own * factor), plain.miscoverage(own, 0, 4, weights=own)
    )


def test_a_row_that_outweighs_everything_is_certain_to_miss():
    calibration = rb.Calibration(SCORES, ZEROS, weights=np.full(4, 1e-300))
    assert calibration.miscoverage([0], -9, 9, weights=[1e300]) == [1]


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.float32,
        np.int32,
        lambda v: pd.Series(v, index=v[::-1], dtype="Int64"),
        lambda v: v[:, None],
        lambda v: np.repeat(v, 2)[::2],
    ],
)
def test_usual_forms_of_input_give_the_same_result(form):
    y, folds = np.arange(40) * 7 % 11, np.arange(40) % 2
    centres = np.asfortranarray([[1.0, 2.0], [3.0, 5.0]])
    centres.flags.writeable = False
    expected = rb.Calibration(y * 1.0, np.ones(40), folds=folds, weights=y + 1.0).interval(
        centres.copy("C"), weights=[1, 2]
    )
    calibration = rb.Calibration(form(y), form(y * 0 + 1), folds=form(folds), weights=form(y + 1))
    np.testing.assert_array_equal(calibration.interval(centres, weights=[1, 2]), expected)


def test_it_keeps_its_own_data_and_pickles():
    y, weights = np.arange(20.0), np.ones(20)
    calibration = rb.Calibration(y, np.zeros(20), weights=weights)
    y[:], weights[:10] = 0, 100
    assert pickle.loads(pickle.dumps(calibration)).interval([0], weights=[1]).tolist() == [[-18, 18]]


def test_no_test_rows_give_an_empty_result():
    calibration = rb.Calibration(SCORES, ZEROS, folds=[0, 0, 1, 1])
    assert calibration.interval([]).shape == (0, 2)
    assert calibration.interval(np.empty((0, 2)), confidence_level=[0.5, 0.6, 0.7]).shape == (0, 2, 3)
    assert calibration.miscoverage([], [], []).shape == (0,)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rb.Calibration([], []), "no calibration rows"),
        (lambda: rb.Calibration([1, np.nan], [0, 0]), r"y_true has 1 missing .*first at row 1"),
        (lambda: rb.Calibration(pd.array([1, None]), [0, 0]), "y_true has 1 missing"),
        (lambda: rb.Calibration([1, 2], [0, np.inf]), "y_pred has 1 infinite"),
        (lambda: rb.Calibration([1, 2], [0]), "1 rows where 2"),
        (lambda: rb.Calibration([1, 2], 0), "single value"),
        (lambda: rb.Calibration([[1, 2], [3, 4]], [0, 0]), "several columns"),
        (lambda: rb.Calibration(["a", "b"], [0, 0]), "must hold numbers"),
        (lambda: rb.Calibration(SCORES, ZEROS, weights=[1, -1, 1, 1]), "negative"),
        (lambda: rb.Calibration(SCORES, ZEROS, weights=[1, np.nan, 1, 1]), "missing"),
        (lambda: rb.Calibration(SCORES, ZEROS, weights=ZEROS), "all zero"),
        (lambda: rb.Calibration(SCORES, ZEROS, scale=ZEROS), "zero or negative"),
        (lambda: rb.Calibration(SCORES, ZEROS, folds=[0, -1, 0.5, 1]), "folds has 2 invalid"),
        (lambda: rb.Calibration(SCORES, ZEROS, folds=[0, 0, 1, 1]).interval([1, 2]), r"\(rows, 2\)"),
        (lambda: rb.Calibration(SCORES, ZEROS, weights=SCORES).interval([0]), "test rows do not"),
        (lambda: rb.Calibration(SCORES, ZEROS).interval([0], scale=[1]), "calibration rows do not"),
        (lambda: rb.Calibration(SCORES, ZEROS).interval([np.nan]), "y_pred has 1 missing"),
        (lambda: rb.Calibration(SCORES, ZEROS).interval([0], confidence_level=90), "Write 90% as 0.9"),
        (lambda: rb.Calibration(SCORES, ZEROS).miscoverage([0], 1, -1), "lower > upper"),
        (lambda: rb.Calibration(SCORES, ZEROS).miscoverage([0], np.nan, 1), "missing"),
        (lambda: rb.Calibration(SCORES, ZEROS).miscoverage([0], 0, 1, rule="eq9"), "'exact', 'paper'"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
