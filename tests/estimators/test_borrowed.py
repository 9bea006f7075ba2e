"""Functions, and objects that cannot be copied, as models."""

import pickle
import re
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import riskbound as rb
from tests.samples import noisy_line

X, y = noisy_line(900)
X = pd.DataFrame(X, columns=["size", "age", "noise"])
OLD, NEW = slice(300), slice(300, None)


class Session:
    def __init__(self, model):
        self.model, self.lock, self.buffer = model, threading.Lock(), np.empty(len(y))

    def predict(self, X):
        self.buffer[: len(X)] = self.model.predict(X)
        return self.buffer[: len(X)]


def locked_pipeline(model):
    return make_pipeline(FunctionTransformer(lambda X, lock: X, kw_args={"lock": threading.Lock()}), model)


def line():
    return LinearRegression().fit(X[OLD], y[OLD])


FORMS = {
    "function": lambda model: lambda X: model.predict(X)[:, np.newaxis].tolist(),
    "session": Session,
    "method": lambda model: Session(model).predict,
    "pipeline": locked_pipeline,
    "frozen": lambda model: FrozenEstimator(locked_pipeline(model)),
}


@pytest.mark.parametrize("form", FORMS)
def test_results_are_those_of_the_model_until_it_changes(form):
    model = line()
    risk, plain = (rb.InvCP(each, 2.0).calibrate(X[NEW], y[NEW]) for each in (FORMS[form](model), model))
    gate = rb.SelectiveRegressor(FORMS[form](model), random_state=0).calibrate(X[NEW], y[NEW])
    compiled, row = risk.compile(), X.iloc[0].to_dict()
    assert risk.assess() == plain.assess()
    assert_allclose(risk.predict_interval(X.iloc[:, ::-1]), plain.predict_interval(X))
    assert compiled.predict_one(row) == pytest.approx(plain.compile().predict_one(row))
    assert_allclose(gate.predict(X), model.predict(X))
    assert risk.scoring_path_.startswith("native")

    model.intercept_ += 0.001
    for call in (risk.predict_interval, gate.select, compiled.predict, lambda _: compiled.predict_one(row)):
        with pytest.raises(ValueError, match=r"has changed.*calibrate again"):
            call(X)
    assert_allclose(risk.calibrate(X[NEW], y[NEW]).predict(X), model.predict(X))


def test_functions_as_quantile_models():
    centre, width = line().predict, [2.0]
    sides = (
        lambda X: centre(X) - np.exp(X["age"] / 2),
        lambda X: centre(X) + width[0] * np.exp(X["age"] / 2),
    )
    model = rb.ConformalRegressor(centre, conformity_score="quantile", quantile_estimators=sides)
    lower, upper = model.calibrate(X[NEW], y[NEW]).predict_interval(X[NEW]).T
    assert np.mean((lower <= y[NEW]) & (y[NEW] <= upper)) == pytest.approx(0.9, abs=0.005)
    width[0] = 1.0
    with pytest.raises(ValueError, match="has changed"):
        model.predict_interval(X)


def test_a_known_model_is_found_behind_its_predict():
    model = line()
    wrapper, before = rb.ConformalRegressor(model.predict).calibrate(X[NEW], y[NEW]), model.predict(X)
    for given in (model.predict, locked_pipeline(model)):
        with pytest.raises(ValueError, match="was trained on"):
            rb.ConformalRegressor(given).calibrate(X[OLD], y[OLD])
    model.fit(X, -y)
    assert wrapper.scoring_path_.startswith("fused")
    assert_allclose(wrapper.predict(X), before)


def test_a_random_model_may_vary_as_it_did(rng):
    centre, shift = line().predict(X), [0.0]

    def sample(X):
        return centre[X.index] + shift[0] + rng.normal(size=len(X)) * np.exp(X["age"]) / 100

    for _ in range(10):
        model = rb.ConformalRegressor(sample).calibrate(X[NEW], y[NEW])
        assert all(np.isfinite(model.predict(X[:1])) for _ in range(20))
    shift[0] = 3.0
    with pytest.raises(ValueError, match="has changed"):
        model.predict(X)


def test_a_server_may_round_as_it_did_for_a_larger_batch():
    model, busy = line(), [False]

    def served(X):
        return model.predict(X).astype(np.float16 if busy[0] or len(X) > 100 else float)

    wrapper, busy[0] = rb.ConformalRegressor(served).calibrate(X[NEW], y[NEW]), True
    assert_array_equal(wrapper.predict(X[:3]), served(X[:3]))
    model.intercept_ += 0.02
    with pytest.raises(ValueError, match="has changed"):
        wrapper.predict(X)


def test_a_function_may_write_to_its_input():
    def doubled(X):
        X *= 2
        return X[:, 0]

    rows = X.to_numpy(copy=True)
    assert_array_equal(rb.ConformalRegressor(doubled).calibrate(rows, y).predict(rows), 2 * X["size"])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X: X["size"] / X["size"].max(), "depends on the other rows"),
        (lambda X: y, "prediction.*900"),
        (lambda X: X, "prediction has several columns"),
        (lambda X: X["size"] * np.nan, "prediction.*row 0"),
    ],
)
def test_what_is_no_model_of_a_row_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        rb.ConformalRegressor(function).calibrate(X, y)


class Connected(BaseEstimator):
    def __init__(self, lock):
        self.lock = lock

    def predict(self, X):
        return X["size"]


@pytest.mark.parametrize("model", [np.sum, Session(None), Connected(threading.Lock())])
def test_fit_refuses_them(model):
    pair = {"conformity_score": "quantile", "quantile_estimators": (model, model)}
    for wrapper in (rb.SelectiveRegressor(model), rb.InvCP(model, 1.0), rb.InvCP(line(), 1.0, **pair)):
        with pytest.raises(ValueError, match=r"fit trains clones.*call calibrate"):
            wrapper.fit(X, y)


def size_of_each(X):
    return np.asarray(X["size"])


@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.from_pandas, pa.table, lambda frame: frame.set_index(["owner", frame.index])]
)
@pytest.mark.parametrize(("model", "kept"), [(size_of_each, 16), (DummyRegressor(), 0)])
def test_a_compiled_models_pickle_holds_no_other_rows(form, model, kept):
    rows = form(X.assign(owner=[f"private-{row:03}" for row in range(len(y))]))
    model = model if callable(model) else model.fit(rows, y)
    pickled = pickle.dumps(rb.ConformalRegressor(model).calibrate(rows, y).compile())
    assert len(set(re.findall(rb"private-\d{3}", pickled))) == kept
