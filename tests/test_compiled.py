import dataclasses
import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.svm import SVR
from xgboost import XGBRegressor

import riskbound as rb
from tests.samples import economical, house_pipeline, houses, noisy_line

TREES = XGBRegressor(n_estimators=8, max_depth=3, enable_categorical=True)
MODELS = {
    "split": lambda model: rb.ConformalRegressor(model, random_state=0),
    "cv+ by town": lambda model: rb.InvCP(model, rb.Relative(0.05), method="cv+", by="town", random_state=0),
    "bootstrap": lambda model: rb.InvCP(
        model, 1.0, method="bootstrap", conformity_score="signed", random_state=0
    ),
    "normalized": lambda model: rb.InvCP(
        model, rb.Absolute(below=1, above=np.inf), conformity_score="normalized", random_state=0
    ),
    "quantile": lambda model: rb.InvCP(
        TREES, rb.Limits(12, 18), method="cv+", conformity_score="quantile", random_state=0
    ),
    "certified": lambda model: rb.SelectiveRegressor(model, tolerance=1.5, max_risk=0.2, random_state=0),
    **{
        name: lambda model, name=name: rb.SelectiveRegressor(model, uncertainty=name, random_state=0)
        for name in ("auto", "doubt_var", "doubt_int", "plugin", "conformal_width")
    },
}


@pytest.fixture(scope="module")
def data():
    X, y = houses(400)
    return X.astype({"town": "category"}).set_axis(np.arange(400) * 3), y


def columns_of(model, X):
    if isinstance(model, rb.SelectiveRegressor):
        return model.select(X)._asdict()
    columns = {
        "prediction": model.predict(X),
        **dict(zip(["lower", "upper"], model.predict_interval(X).T, strict=True)),
    }
    if isinstance(model, rb.InvCP):
        columns["miscoverage"] = model.miscoverage(X)
    return {**columns, "risk": model.predict_risk(X)} if model.conformity_score == "normalized" else columns


@pytest.mark.parametrize("name", MODELS)
def test_every_way_of_scoring_gives_the_same_bits(name, data, tmp_path):
    X, y = data
    model = economical(MODELS[name](TREES)).fit(X, y)
    compiled, expected = model.compile(), pd.DataFrame(columns_of(model, X), index=X.index)
    assert compiled.scoring_path.startswith("fused")
    compiled.save(tmp_path / "model")
    for each in (compiled, pickle.loads(pickle.dumps(compiled)), rb.CompiledModel.load(tmp_path / "model")):
        pd.testing.assert_frame_equal(
            each.predict(X.iloc[:, ::-1]), expected, check_like=True, check_exact=True
        )
        assert [each.predict_one(row) for row in X[:30].to_dict("records")] == expected[:30].to_dict(
            "records"
        )


@pytest.mark.parametrize("name", ["cv+ by town", "normalized", "auto"])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_one_row_reaches_a_pipeline_as_its_own_kind_of_table(name, library):
    X, y = houses(300)
    model = economical(MODELS[name](house_pipeline())).fit(library(X), y)
    expected = pd.DataFrame(columns_of(model, library(X[:20]))).to_dict("records")
    for row, columns in zip(X[:20].to_dict("records"), expected, strict=True):
        assert model.compile().predict_one(row) == pytest.approx(columns)


def test_results_come_in_the_kind_of_table_that_went_in():
    X, y = noisy_line(200)
    frame = pd.DataFrame(X, columns=list("abc"))
    compiled = rb.SelectiveRegressor(Ridge(), random_state=0).fit(frame, y).compile()
    records = compiled.predict(X)
    assert records.dtype.names == ("prediction", "uncertainty", "accepted")
    assert records["accepted"].dtype == bool
    for table in (frame, pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        result = compiled.predict(table)
        assert type(result) is type(table)
        np.testing.assert_array_equal(result["uncertainty"], records["uncertainty"])
    for row in (X[3], X[3].tolist(), frame.iloc[3, ::-1], {"extra": "text", **frame.iloc[3].to_dict()}):
        assert tuple(compiled.predict_one(row).values()) == records[3].item()
    assert list(map(type, compiled.predict_one(X[3]).values())) == [float, float, bool]


def test_a_compiled_model_answers_the_other_questions_too(data):
    X, y = data
    model = MODELS["normalized"](TREES).fit(X, y)
    compiled = model.compile(confidence_level=0.5)
    np.testing.assert_array_equal(
        compiled.predict(X)[["lower", "upper"]], model.predict_interval(X, confidence_level=0.5)
    )
    np.testing.assert_array_equal(compiled.predict_interval(X), model.predict_interval(X))
    np.testing.assert_array_equal(compiled.predict_cdf(X, y), model.predict_cdf(X, y))
    np.testing.assert_array_equal(
        compiled.predict_quantiles(X, [0.2, 0.7]), model.predict_quantiles(X, [0.2, 0.7])
    )


def test_the_users_functions_see_one_row_as_a_table():
    X, y = houses(300)
    options = {
        "likelihood_ratio": lambda X: X["area"],
        "by": lambda X: X["kind"] == "flat",
        "random_state": 0,
    }
    model = rb.InvCP(house_pipeline(), lambda X, y_pred: (y_pred - X["area"], np.inf), **options).fit(X, y)
    assert model.compile().predict_one(X.iloc[7]) == pytest.approx(
        pd.DataFrame(columns_of(model, X)).iloc[7].to_dict()
    )


def test_a_missing_or_unseen_by_value_in_one_row():
    X, y = houses(400)
    X.loc[:99, "town"] = None
    compiled = rb.InvCP(house_pipeline(), 1.0, by="town", random_state=0).fit(X, y).compile()
    assert compiled.predict_one(X.iloc[0].to_dict() | {"town": np.nan}) == pytest.approx(
        compiled.predict(X).iloc[0].to_dict()
    )
    with pytest.warns(rb.InfiniteIntervalWarning, match="no calibration rows"):
        unseen = compiled.predict_one(X.iloc[0].to_dict() | {"town": "west"})
    assert (unseen["lower"], unseen["upper"], unseen["miscoverage"]) == (-np.inf, np.inf, 1)


def test_it_is_unaffected_by_the_estimator_and_cannot_be_changed():
    X, y = noisy_line(100)
    model = rb.InvCP(SVR(), 1.0).fit(X, y)
    compiled = model.compile()
    before = compiled.predict(X)
    model.set_params(tolerance=5.0).fit(X, -y)
    np.testing.assert_array_equal(compiled.predict(X), before)
    assert compiled.scoring_path.startswith("native")
    with pytest.raises(dataclasses.FrozenInstanceError):
        compiled.schema = None


@pytest.mark.parametrize(
    "estimator",
    [Ridge(), HistGradientBoostingRegressor(max_iter=3), lightgbm.LGBMRegressor(n_estimators=3, verbose=-1)],
)
def test_bad_rows_name_their_cause(estimator):
    X, y = noisy_line(100)
    compiled = rb.ConformalRegressor(estimator).fit(pd.DataFrame(X, columns=list("abc")), y).compile()
    for row, cause in [
        ({"a": 1, "c": 2}, r"lacks the columns \['b'\]"),
        ([1, 2], "2 features"),
        (X, "one flat row"),
        ([1, 2, "x"], "'x'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            compiled.predict_one(row)
