"""Columns that have names are matched by name, and rows whose indexes contradict each other are refused."""

import csv
import io
import sqlite3

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder
from sklearn.svm import LinearSVR

import riskbound as rb
from riskbound import metrics, plots
from tests.samples import noisy_line

NUMBERS, LABELS = noisy_line(400)
X, y = pd.DataFrame(NUMBERS, columns=list("abc")), pd.Series(LABELS)
REVERSED = X[["c", "b", "a"]]
MODEL = rb.InvCP(Ridge(), 2.0, random_state=0).fit(X, y)


@pytest.mark.parametrize("lazy", [dd.from_pandas(REVERSED, npartitions=2), pl.from_pandas(REVERSED).lazy()])
def test_a_lazy_frame_is_refused(lazy):
    for call in (
        MODEL.predict_interval,
        MODEL.compile().predict,
        lambda table: MODEL.calibrate(table, LABELS),
    ):
        with pytest.raises(ValueError, match="map_partitions"):
            call(lazy)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("wrapper", [rb.ConformalRegressor, rb.SelectiveRegressor])
@pytest.mark.parametrize(
    "estimator", [Ridge(), LinearSVR(max_iter=10**5, random_state=0)], ids=["fused", "native"]
)
def test_a_model_calibrated_on_an_array_keeps_its_own_names(wrapper, estimator):
    fitted = estimator.fit(X[:200], y[:200])
    model = wrapper(fitted).calibrate(NUMBERS[200:], LABELS[200:])
    expected, compiled = fitted.predict(X), model.compile()
    for table in (REVERSED, pl.from_pandas(REVERSED), NUMBERS):
        np.testing.assert_allclose(model.predict(table), expected)
    for row in (REVERSED.iloc[0].to_dict(), NUMBERS[0]):
        assert compiled.predict_one(row)["prediction"] == pytest.approx(expected[0])


def test_rows_with_named_fields_are_read_by_name():
    compiled, database = MODEL.compile(), sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    fetched = database.execute("select ? as c, ? as b, ? as a", REVERSED.iloc[0].tolist()).fetchone()
    database.close()
    expected = compiled.predict_one(NUMBERS[0])
    for row in (next(REVERSED.itertuples()), REVERSED.to_records()[0], REVERSED.iloc[0], fetched):
        assert compiled.predict_one(row) == expected


@pytest.mark.parametrize("row", ["123", b"123", {1.0, 2.0, 3.0}, 7, iter([1, 2, 3])])
def test_what_is_no_row_is_refused(row):
    with pytest.raises(ValueError, match="Pass a dict by column name"):
        MODEL.compile().predict_one(row)


def test_a_list_of_named_rows_must_be_in_training_order():
    np.testing.assert_array_equal(MODEL.predict(list(X.itertuples(index=False))), MODEL.predict(X))
    for rows in (list(REVERSED.itertuples(index=False)), [REVERSED.iloc[0]]):
        with pytest.raises(ValueError, match="Give a data frame"):
            MODEL.predict(rows)


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(ValueError, match="several columns named 'a'"):
        MODEL.predict(pd.concat([X, X[["a"]]], axis=1))


ENDS = pd.DataFrame({"lower": y - 1, "upper": y + 1})
PAIRINGS = {
    "fit": lambda other: rb.InvCP(Ridge(), 1.0).fit(X, other),
    "groups": lambda other: rb.InvCP(Ridge(), 1.0).fit(X, LABELS, groups=other),
    "sample_weight": lambda other: rb.InvCP(Ridge(), 1.0).fit(X, LABELS, sample_weight=other.abs()),
    "calibrate": lambda other: rb.InvCP(MODEL.estimator_, 1.0).calibrate(X + 1, other),
    "gate": lambda other: rb.SelectiveRegressor(MODEL.estimator_).calibrate(X + 1, other),
    "predict_cdf": lambda other: MODEL.predict_cdf(X, other),
    "assess": lambda other: rb.assess(other, y, 1.0),
    "by": lambda other: rb.assess(y, LABELS, 1.0, by=other > 0),
    "risk_curve": lambda other: rb.risk_curve(y, other, [1.0]),
    "summarize": lambda other: rb.summarize(y, LABELS, 1.0, weights=other.abs()),
    "Calibration": lambda other: rb.Calibration(y, other),
    "miscoverage": lambda other: rb.Calibration(y, y).miscoverage(y, other - 99, 99),
    "weighted_quantile": lambda other: rb.weighted_quantile(y, 0.5, weights=other.abs()),
    "monitor": lambda other: rb.RiskMonitor(1.0, max_risk=0.1).update(y, other),
    "adaptive": lambda other: rb.AdaptiveIntervals(MODEL).update(X, other),
    "selective_risk": lambda other: metrics.selective_risk(y, LABELS, other > 0),
    "interval_coverage": lambda other: metrics.interval_coverage(other, ENDS),
    "plot": lambda other: plots.bands(y, other, 1.0).figure.clear(),
    "tolerance function": lambda other: rb.assess(LABELS, LABELS, lambda X, _: (other - 9, other + 9), X=X),
}


@pytest.mark.parametrize("name", PAIRINGS)
def test_indexes_with_the_same_labels_in_another_order_are_refused(name):
    shuffled = y.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="same labels in another order"):
        PAIRINGS[name](shuffled)
    PAIRINGS[name](shuffled.loc[y.index])
    PAIRINGS[name](y.set_axis(y.index + 1))  # an index with other labels contradicts nothing


def test_a_function_that_reorders_its_result_is_refused():
    with pytest.raises(ValueError, match=r"X and by\(X\)"):
        rb.ConformalRegressor(Ridge(), by=lambda X: X["a"].sort_values() > 0).fit(X, y)


def graded(dtype, size=600):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"grade": rng.integers(1, 5, size), "size": rng.normal(size=size)})
    return table.astype({"grade": dtype}), 10.0 * table["grade"] + rng.normal(size=size) * table[
        "grade"
    ] ** 2 / 9


def one_hot():
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["grade"]), remainder="passthrough"
    )
    return make_pipeline(steps, Ridge())


@pytest.mark.parametrize(
    ("estimator", "dtype"),
    [
        (HistGradientBoostingRegressor(max_iter=20), "category"),
        *((one_hot(), dtype) for dtype in ("category", int, object)),
    ],
)
def test_rows_from_a_csv_reader_give_the_same_results(estimator, dtype):
    table, labels = graded(dtype)
    options = {"conformity_score": "normalized", "by": "grade", "random_state": 0}
    compiled = rb.InvCP(estimator, 2.0, **options).fit(table, labels).compile()
    rows = list(csv.DictReader(io.StringIO(table[:20].to_csv(index=False))))
    expected = compiled.predict(table[:20])
    pd.testing.assert_frame_equal(pd.DataFrame(map(compiled.predict_one, rows)), expected)
    if dtype != "category":
        pd.testing.assert_frame_equal(compiled.predict(pd.DataFrame(rows)), expected)


def test_a_loaded_model_reads_categories_spelled_as_text(tmp_path):
    table, labels = graded("category")
    rb.InvCP(HistGradientBoostingRegressor(max_iter=20), 2.0).fit(table, labels).compile().save(
        tmp_path / "model"
    )
    loaded = rb.CompiledModel.load(tmp_path / "model")
    assert loaded.predict(table.astype({"grade": str})).equals(loaded.predict(table))


@pytest.mark.parametrize("texts", [list("wxyz"), list("1234")])
def test_codes_in_place_of_text_categories_are_refused(texts):
    table, labels = graded("category")
    table["grade"] = table["grade"].cat.rename_categories(texts)
    model = rb.InvCP(HistGradientBoostingRegressor(max_iter=5), 2.0).fit(table, labels)
    codes = table.assign(grade=table["grade"].cat.codes)
    for given in (codes, codes.to_numpy()):
        with pytest.raises(ValueError, match="held text"):
            model.predict(given)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_date_column_that_arrives_as_text_is_refused(library):
    dated = X.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400) % 9, "D"))
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["a", "b"])), Ridge())
    model = rb.InvCP(pipeline, 2.0, random_state=0).fit(dated, y)
    with pytest.raises(ValueError, match="type of column 'day' has changed"):
        model.assess(library(dated.astype({"day": str})))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize(
    ("dtype", "value"), [("int8", 300), ("uint8", -1), (bool, 2), ("float32", 1e39), (int, 2**70)]
)
def test_one_row_may_outgrow_a_training_columns_type(library, dtype, value):
    table = library(X.assign(c=(X["c"] > 0).astype(dtype)))
    pipeline = make_pipeline(make_column_transformer((Normalizer(), ["a", "c"])), Ridge())  # it is not fused
    compiled = rb.ConformalRegressor(pipeline).fit(table, LABELS).compile()
    expected = compiled.predict(library(pd.DataFrame({"a": [1.0], "b": [2.0], "c": [float(value)]})))
    assert compiled.predict_one({"a": 1.0, "b": 2.0, "c": value})["prediction"] == expected["prediction"][0]


def test_numbers_too_large_for_a_float_are_refused():
    native = rb.ConformalRegressor(
        make_pipeline(make_column_transformer(("passthrough", ["a"])), Ridge())
    ).fit(X, y)
    for model in (MODEL, native):
        with pytest.raises(ValueError, match=r"Column 'a' .* too large"):
            model.compile().predict_one({"a": 10**400, "b": 0, "c": 0})
    for call in (lambda: MODEL.predict([[10**400, 0, 0]]), lambda: rb.assess([10**400], [0], 1.0)):
        with pytest.raises(ValueError, match="too large"):
            call()
    with pytest.raises(ValueError, match="tolerance"):
        rb.assess([1], [0], 10**400)


@pytest.mark.parametrize("wrapper", [rb.ConformalRegressor, rb.SelectiveRegressor])
def test_labels_of_extreme_size_are_right_or_refused(wrapper):
    options = {"conformity_score": "normalized"} if wrapper is rb.ConformalRegressor else {"n_bootstraps": 4}
    model = wrapper(Ridge(), random_state=0, **options)
    expected = model.fit(X, y).compile().predict(X)
    for scale in (2.0**-300, 2.0**300):
        found = model.fit(X, y * scale).compile().predict(X)
        np.testing.assert_allclose(found["prediction"] / scale, expected["prediction"])
        last = found.iloc[:, -1]
        np.testing.assert_allclose(last if last.dtype == bool else last / scale, expected.iloc[:, -1])
    for scale in (1e160, 1e-160):
        with pytest.raises(ValueError, match="Rescale y"):
            model.fit(X, y * scale)


def test_a_column_that_the_model_cannot_take_is_named():
    table = X.astype({"b": object})
    table.loc[3, "b"] = "tall"
    for call in (lambda: MODEL.predict(table), lambda: MODEL.compile().predict_one(table.iloc[3])):
        with pytest.raises(ValueError, match=r"Column 'b' .* 'tall'"):
            call()
