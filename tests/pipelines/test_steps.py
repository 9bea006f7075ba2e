"""Cases that the random pipelines do not reach."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import preprocessing as steps
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR
from xgboost import XGBRegressor

import riskbound as rb
from riskbound._adapters import sklearn_scalers
from riskbound._adapters.fuse import fuse
from tests.samples import house_pipeline, houses, noisy_line

X, y = houses(300)
LENIENT = {"handle_unknown": "ignore"}


def assert_path_and_agreement(model, table, start="fused", labels=y, new=None):
    members = fuse([model.fit(table, labels)], table)
    assert members.path.startswith(start), members.path
    for rows in (table, table if new is None else new):
        assert_allclose(members.predict(rows)[:, 0], model.predict(rows), rtol=1e-5)
    return members


@pytest.mark.parametrize(
    "final",
    [
        XGBRegressor(n_estimators=4, enable_categorical=True),
        LGBMRegressor(n_estimators=4, min_data_per_group=5, verbose=-1),
        HistGradientBoostingRegressor(max_iter=4),
    ],
    ids=lambda final: type(final).__name__,
)
def test_categories_pass_through_to_a_model_that_reads_them(final):
    table = X.astype({"town": "category"}).assign(kind=X["kind"].mask(X.index % 9 == 0))
    first = make_column_transformer((steps.StandardScaler(), ["area"]), remainder="passthrough")
    model = make_pipeline(first.set_output(transform="pandas"), final)
    assert_path_and_agreement(model, table, labels=y + (X["town"] == "east") * 3 + table["kind"].isna())


def test_ordinal_codes_may_be_a_models_categories():
    encoder = steps.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    first = make_column_transformer((encoder, ["town"]), ("passthrough", ["area"]))
    model = make_pipeline(first, HistGradientBoostingRegressor(max_iter=4, categorical_features=[0]))
    assert_path_and_agreement(model, X, labels=y + (X["town"] == "north"), new=X.assign(town="west"))


@pytest.mark.parametrize(
    "form", [lambda table: table.to_numpy(object), pa.Table.from_pandas], ids=["objects", "Arrow"]
)
def test_other_kinds_of_table(form):
    first = make_column_transformer((SimpleImputer(), [0, 1]), (steps.OneHotEncoder(**LENIENT), slice(2, 4)))
    table = X.astype({"kind": str})
    model = make_pipeline(first, Ridge()).fit(table.to_numpy(object), y)
    members = fuse([model], table.to_numpy(object))
    assert_allclose(members.predict(form(table))[:, 0], model.predict(table.to_numpy(object)), rtol=1e-12)


@pytest.mark.parametrize(
    ("column", "imputer"),
    [
        (
            X["town"].replace("east", "?"),
            SimpleImputer(missing_values="?", strategy="most_frequent", add_indicator=True),
        ),
        (
            X["age"].fillna(-1).round(1),
            SimpleImputer(missing_values=-1, strategy="median", add_indicator=True),
        ),
        (X["town"].astype(object).where(X["town"] != "east", None), "passthrough"),
        (
            X["town"].astype("string").mask(X["town"] == "east"),
            SimpleImputer(missing_values=pd.NA, strategy="constant"),
        ),
        (X["age"].round(1), "passthrough"),
        (X["age"] > 0.5, "passthrough"),
        (2**60 + X["town"].factorize()[0], "passthrough"),
        ((X["age"] * 3).round().astype("Int64").astype("category"), SimpleImputer(strategy="most_frequent")),
    ],
    ids=["text marker", "number marker", "None", "NA", "NaN", "flags", "long ids", "numbered categories"],
)
def test_kinds_of_label_and_of_gap(column, imputer):
    table = pd.DataFrame({"label": column})
    model = make_pipeline(imputer, steps.OneHotEncoder(**LENIENT), Ridge())
    assert_path_and_agreement(model, table, labels=y + table["label"].factorize()[0])


def test_a_column_with_both_none_and_nan_runs_its_own_encoder():
    table = pd.DataFrame({"label": pd.Series(["a", None, np.nan] * 100, dtype=object)})
    members = assert_path_and_agreement(make_pipeline(steps.OneHotEncoder(), Ridge()), table, "partly")
    assert "None and NaN" in members.path


def test_a_column_of_many_labels_costs_one_look_up():
    table = pd.DataFrame({"id": [f"id {at}" for at in range(5000)]})
    model = make_pipeline(steps.OneHotEncoder(**LENIENT), steps.MaxAbsScaler(), Ridge())
    program = assert_path_and_agreement(model, table, labels=np.arange(5000.0) + 9).program
    assert len(program.steps) <= 3
    assert len(program.tables) < 5010


def test_whole_number_labels_give_a_target_encoder_a_column_for_each():
    model = make_pipeline(make_column_transformer((steps.TargetEncoder(), ["town", "kind"])), Ridge())
    assert_path_and_agreement(model, X, labels=X["area"].round().astype(int), new=X.assign(town="west"))


def test_searches_frozen_steps_and_float32_projections():
    rows, labels = noisy_line(200)
    frozen = FrozenEstimator(steps.StandardScaler().fit(rows))
    search = RandomizedSearchCV(make_pipeline(frozen, Ridge()), {"ridge__alpha": [1, 2]}, n_iter=2, cv=2)
    assert_path_and_agreement(search, rows, labels=labels + 30)
    assert_path_and_agreement(make_pipeline(PCA(2), Ridge()), rows.astype(np.float32), labels=labels + 30)


class Doubled(steps.StandardScaler):
    def transform(self, X, copy=None):
        return 2 * super().transform(X)


@pytest.mark.parametrize(
    ("model", "table", "start", "reason"),
    [
        (make_pipeline(Doubled(), Ridge()), X[["area"]], "partly fused: Ridge", "step Doubled"),
        (make_pipeline(steps.FunctionTransformer(np.cos), Ridge()), X[["area"]], "partly", "calls cos"),
        (make_pipeline(TfidfVectorizer(), Ridge()), X["town"].tolist(), "partly", "TfidfVectorizer"),
        (make_pipeline(steps.MaxAbsScaler(), Ridge()), sparse.csr_array(X[["area"]]), "partly", "sparse"),
        (make_pipeline(steps.StandardScaler(), SVR()), X[["area"]], "native", "SVR"),
        (VotingRegressor([("a", Ridge()), ("b", SVR())]), X[["area"]], "native", "SVR"),
    ],
)
def test_what_is_not_fused_is_named(model, table, start, reason):
    assert reason in assert_path_and_agreement(model, table, start).path


def test_a_misread_step_is_caught_before_it_answers(monkeypatch):
    monkeypatch.setitem(sklearn_scalers.SCALERS, "StandardScaler", sklearn_scalers.SCALERS["MaxAbsScaler"])
    with pytest.warns(RuntimeWarning, match="disagreed"):
        assert_path_and_agreement(make_pipeline(steps.StandardScaler(), Ridge()), X[["area"]], "native")


def test_a_label_that_the_target_transform_refuses_can_still_calibrate():
    model = TransformedTargetRegressor(house_pipeline(), transformer=steps.PowerTransformer("box-cox")).fit(
        X, y
    )
    rows, labels = houses(100, seed=1)
    labels[0] = 0
    calibrated = rb.ConformalRegressor(model).calibrate(rows, labels)
    assert np.isfinite(calibrated.predict_interval(rows)).all()


def test_a_file_holds_no_label_of_a_column_that_the_pipeline_drops():
    table, file = X.assign(owner=[f"owner {at}" for at in range(len(X))]), io.BytesIO()
    rb.SelectiveRegressor(house_pipeline(), n_bootstraps=3).fit(table, y).compile().save(file)
    assert b"north" in file.getvalue()
    assert b"owner 1" not in file.getvalue()
