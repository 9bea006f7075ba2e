"""Whole pipelines and single rows beside ONNX Runtime. It gives the prediction alone, and we give the interval too."""

import functools
import json

import numpy as np
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from skl2onnx.common.shape_calculator import calculate_linear_regressor_output_shapes
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

import riskbound as rb
from benchmarks.data import load
from benchmarks.onnx_peer import start_session
from benchmarks.race import duration, race
from riskbound._kernels.threads import thread_count

FINALS = {"Ridge": Ridge, "XGBoost": XGBRegressor}
BARE = {"XGBoost": XGBRegressor, "LightGBM": lambda: LGBMRegressor(verbose=-1)}
BATCH, SINGLE_ROWS = 50_000, 200
SEEDED = {"assume_independent": True, "random_state": 0}

pytestmark = pytest.mark.parametrize("name", ["house_prices", "brazilian_houses", "diamonds"])

for kind, converter in ((XGBRegressor, convert_xgboost), (LGBMRegressor, convert_lightgbm)):
    update_registered_converter(
        kind, kind.__name__, calculate_linear_regressor_output_shapes, converter, options={"split": None}
    )


def pipeline(X, final):
    """A missing label is a category of its own, since ONNX has no missing text."""
    numbers = list(X.select_dtypes("number"))
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), list(X.columns.drop(numbers))),
    )
    return make_pipeline(steps, FINALS[final]())


def table(folder, name):
    X, y = load(folder, name, text="text", max_rows=10_000)
    words = X.select_dtypes(exclude="number").columns
    X = X.astype(dict.fromkeys(words, "str")).fillna(dict.fromkeys(words, "none"))
    X = X.astype(
        dict.fromkeys(X.columns.drop(words), np.float32)
    )  # ONNX's steps and trees know no other type
    return X.set_axis([f"column{at}" for at in range(X.shape[1])], axis=1), y


def session(model, inputs, threads):
    # By default it multiplies by a reciprocal, which sends the rows on a tree's thresholds the other way.
    exact = {StandardScaler: {"div": "div"}} if "xgbregressor" in getattr(model, "named_steps", ()) else None
    converted = convert_sklearn(
        model, initial_types=inputs, options=exact, target_opset={"": 17, "ai.onnx.ml": 3}
    )
    return start_session(converted, threads)


def require_agreement(ours, theirs):
    np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), rtol=1e-4, atol=1e-3 * np.std(ours))


def cell(label, ours, theirs, at_least=0, calls=1):
    our_time, their_time = race(ours, theirs, budget=1.0)
    verdict = "" if their_time >= at_least * our_time else " SHORT"
    return f"{label} {their_time / our_time:.1f}x ({duration(our_time / calls)}){verdict}"


def each(function, rows):
    return lambda: [function(row) for row in rows]


def as_records(X):
    """As a service gets them: every key and label is a new string."""
    return [json.loads(json.dumps(row)) for row in X[:SINGLE_ROWS].to_dict("records")]


@pytest.mark.parametrize("final", FINALS)
def test_pipeline(note, data_folder, name, final):
    """The peer is timed from the same dict or frame as we are, and again from the arrays that it takes."""
    X, y = table(data_folder, name)
    model = rb.ConformalRegressor(pipeline(X, final), **SEEDED).fit(X, y)
    compiled, numbers = model.compile(), set(X.select_dtypes("number"))
    types = {name: np.float32 if name in numbers else object for name in X}
    inputs = [(name, (FloatTensorType if name in numbers else StringTensorType)([None, 1])) for name in X]
    alone, threaded = (session(model.estimator_, inputs, threads) for threads in (1, thread_count()))

    def feed_of_row(row):
        return {name: np.array([[row[name]]], dtype) for name, dtype in types.items()}

    def feed_of_frame(frame):
        return {name: np.asarray(frame[name].to_numpy(), dtype)[:, None] for name, dtype in types.items()}

    records, frame = as_records(X), X.sample(BATCH, replace=True, random_state=0).reset_index(drop=True)
    feeds, feed, ours = (
        list(map(feed_of_row, records)),
        feed_of_frame(frame),
        each(compiled.predict_one, records),
    )
    require_agreement(compiled.predict(X)["prediction"], model.estimator_.predict(X))
    require_agreement(compiled.predict(frame)["prediction"], threaded.run(None, feed))
    require_agreement([row["prediction"] for row in ours()], [alone.run(None, row) for row in feeds])
    polars = pl.from_pandas(frame)
    cells = [
        cell("row", ours, each(lambda row: alone.run(None, feed_of_row(row)), records), 10, len(records)),
        cell("row, ready", ours, each(lambda row: alone.run(None, row), feeds), calls=len(records)),
        cell("pandas", lambda: compiled.predict(frame), lambda: threaded.run(None, feed_of_frame(frame)), 3),
        cell(
            "polars", lambda: compiled.predict(polars), lambda: threaded.run(None, feed_of_frame(polars)), 3
        ),
        cell("batch, ready", lambda: compiled.predict(frame), lambda: threaded.run(None, feed)),
    ]
    note("; ".join(cells))


@pytest.mark.parametrize("final", BARE)
def test_one_row_of_a_bare_model(note, data_folder, name, final):
    X, y = table(data_folder, name)
    X = X.select_dtypes("number").to_numpy()
    model = rb.ConformalRegressor(BARE[final](), **SEEDED).fit(X, y)
    peer = session(model.estimator_, [("X", FloatTensorType([None, X.shape[1]]))], 1)
    ours = each(model.compile().predict_one, list(X[:SINGLE_ROWS]))
    theirs = each(lambda feed: peer.run(None, feed), [{"X": row[None]} for row in X[:SINGLE_ROWS]])
    require_agreement([row["prediction"] for row in ours()], theirs())
    note(cell("row", ours, theirs, 2, SINGLE_ROWS))


@pytest.mark.parametrize("final", FINALS)
def test_one_row_of_many_pipelines(note, data_folder, name, final):
    """Beside one call to one member's own `predict`."""
    X, y = table(data_folder, name)
    records, first = as_records(X), X[:1]
    models = {
        "CV+": rb.ConformalRegressor(pipeline(X, final), method="cv+", **SEEDED),
        "gate": rb.SelectiveRegressor(pipeline(X, final), **SEEDED),
    }
    for label, model in models.items():
        ours, own = each(model.fit(X, y).compile().predict_one, records), model.estimators_[0].predict
        require_agreement([row["prediction"] for row in ours()], model.predict(X[:SINGLE_ROWS]))
        our_time, own_time = race(ours, functools.partial(own, first), budget=1.0)
        note(
            f"{label} {own_time * len(records) / our_time:.0f}x ({duration(our_time / len(records))}) (at least 100x)"
        )
