"""Cases that the random pipelines do not reach."""

import io

import numpy as np
import pandas as pd
import polars as pl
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
from sklearn.tree import DecisionTreeRegressor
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


@pytest.mark.parametrize("encoder", [steps.OneHotEncoder(**LENIENT), steps.OrdinalEncoder()], ids=repr)
@pytest.mark.parametrize("gap", [None, np.nan])
def test_gaps_that_only_the_training_rows_had_are_treated_as_they_were(gap, encoder):
    """The imputer fills NaN, and leaves None for the encoder to learn."""
    table = pd.DataFrame({"label": pd.Series(["a", "a", "b", gap] * 10, dtype=object)})
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), encoder, Ridge()).fit(
        table, [1, 1, 2, 9] * 10
    )
    members = fuse([model], table[:3])
    assert members.path.startswith("fused")
    assert_allclose(members.predict(table)[:, 0], model.predict(table))


@pytest.mark.parametrize("seen", [[0], [0, 1], [0, 2]])
@pytest.mark.parametrize(
    "imputer", ["passthrough", SimpleImputer(strategy="constant", add_indicator=True)], ids=repr
)
def test_none_and_nan_in_training_are_told_apart_though_later_rows_lack_one(imputer, seen):
    table = pd.DataFrame({"label": pd.Series(["a", None, np.nan] * 10, dtype=object)})
    model = make_pipeline(imputer, steps.OneHotEncoder(), Ridge()).fit(table, [1, 5, 9] * 10)
    assert_allclose(fuse([model], table.iloc[seen]).predict(table)[:, 0], model.predict(table))


def test_none_that_becomes_nan_between_steps():
    table = pd.DataFrame({"label": pd.Series(["a", "b", None] * 100, dtype=object)})
    imputer = SimpleImputer(missing_values="b", strategy="constant").set_output(transform="pandas")
    model = make_pipeline(imputer, steps.OneHotEncoder(**LENIENT), Ridge())
    assert_path_and_agreement(model, table, labels=y + 5 * table["label"].isna())


def test_nulls_among_flags_are_none_to_an_imputer():
    table = pl.DataFrame({"flag": [True, True, False, None] * 75})
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), steps.OneHotEncoder(), Ridge())
    assert_path_and_agreement(model, table, labels=np.tile([1.0, 1, 2, 9], 75))


def test_long_ids_stay_distinct_after_an_imputer():
    table = pd.DataFrame({"id": 2**60 + X.index % 3})
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), steps.OneHotEncoder(), Ridge())
    assert_path_and_agreement(model, table, "", labels=y + X.index % 3)


def fill_and_encode():
    imputer = SimpleImputer(strategy="constant", fill_value="missing")
    return make_pipeline(imputer, steps.OneHotEncoder(**LENIENT), Ridge())


def test_numbers_and_flags_may_be_imputed_beside_text():
    table = X[["town"]].assign(zone=X.index % 3, flag=X.index % 2 == 0)
    new = table.assign(zone=table["zone"].replace({1: np.nan, 2: 7}))
    assert_path_and_agreement(fill_and_encode(), table, labels=y + table["zone"], new=new)


@pytest.mark.parametrize("columns", [["town"], ["town", "kind"]])
def test_a_column_of_text_may_hold_only_gaps_when_it_is_fused(columns):
    table = X[columns].astype(object)
    members = fuse([model := fill_and_encode().fit(table, y)], table.assign(town=np.nan))
    assert members.path.startswith("fused")
    assert_allclose(members.predict(table)[:, 0], model.predict(table))


def test_functions_compute_in_the_type_of_the_column():
    table = pd.DataFrame({"size": np.arange(300, dtype=np.int32)})
    square = make_pipeline(steps.FunctionTransformer(np.square), Ridge())
    assert_path_and_agreement(square, table, "partly", new=table + 50_000)
    assert_path_and_agreement(square, table.astype(np.int64), new=table.astype(np.int64) + 50_000)
    logarithm = make_pipeline(steps.FunctionTransformer(np.log1p), DecisionTreeRegressor())
    assert_path_and_agreement(logarithm, table.astype("float32[pyarrow]"))


@pytest.mark.parametrize(
    ("encoder", "final"),
    [
        (steps.OneHotEncoder(**LENIENT), DecisionTreeRegressor()),
        (steps.OneHotEncoder(**LENIENT), XGBRegressor(n_estimators=40, max_depth=30)),
        (
            make_pipeline(steps.OneHotEncoder(**LENIENT, sparse_output=False), steps.StandardScaler()),
            LGBMRegressor(
                n_estimators=20, num_leaves=100, min_child_samples=1, min_data_in_bin=1, verbose=-1
            ),
        ),
    ],
    ids=["zeros", "absent values", "scaled"],
)
@pytest.mark.parametrize("kind", [str, int])
def test_trees_read_the_code_of_a_column_of_many_labels(kind, encoder, final):
    rng = np.random.default_rng(0)
    ids, few = rng.integers(600, size=1500), rng.integers(3, size=1500)
    table = pd.DataFrame({"id": ids, "few": few, "area": rng.random(1500)}).astype({"id": kind})
    model = make_pipeline(make_column_transformer((encoder, ["id", "few"]), remainder="passthrough"), final)
    labels, new = 20 + rng.normal(size=600)[ids] + few, table.assign(id=(ids + 300).astype(kind))
    assert len(assert_path_and_agreement(model, table, labels=labels, new=new).program.steps) < 60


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


@pytest.fixture(scope="module")
def loaded():
    """A file does not record the types of the training columns."""
    rb.ConformalRegressor(house_pipeline(), random_state=0).fit(X, y).compile().save(file := io.BytesIO())
    return rb.CompiledModel.load(io.BytesIO(file.getvalue()))


def test_codes_in_place_of_text_are_refused(loaded):
    coded = X.assign(town=X["town"].factorize()[0])
    for predict, rows in ((loaded.predict, coded), (loaded.predict_one, coded.iloc[0].to_dict())):
        with pytest.raises(ValueError, match=r"'town'.*labels, and not their codes"):
            predict(rows)


def test_a_number_is_an_unseen_label_among_other_text_or_where_text_spells_numbers():
    words, digits = (pd.DataFrame({"label": labels * 150}) for labels in (["a", "b"], ["10", "20"]))
    model = make_pipeline(steps.OneHotEncoder(**LENIENT), Ridge())
    assert_path_and_agreement(model, words, new=pd.DataFrame({"label": ["a", 3]}))
    members = assert_path_and_agreement(model, digits)
    new = pd.DataFrame({"label": [10, 30]})
    assert_allclose(members.predict(new)[:, 0], model.predict(new.astype(str)))


@pytest.mark.parametrize(("name", "value"), [("town", ["north"]), ("age", np.array([1.0, 2.0]))])
def test_several_values_in_one_cell_are_refused(loaded, name, value):
    row = X.iloc[0].to_dict() | {name: value}
    for predict, rows in ((loaded.predict_one, row), (loaded.predict, pd.DataFrame([row]))):
        with pytest.raises(TypeError, match=f"Column '{name}'"):
            predict(rows)


@pytest.mark.parametrize("method", ["cv+", "bootstrap"])
def test_a_label_that_a_member_lacks_is_explained(method):
    table = X[["town"]].mask(X[["area"]].to_numpy() == X["area"].max(), "rare")
    model = rb.ConformalRegressor(
        make_pipeline(steps.OneHotEncoder(), Ridge()), method=method, random_state=0
    )
    with pytest.raises(ValueError, match=r"(?s)rare.*handle_unknown"):
        model.fit(table, y)


def test_such_a_label_can_calibrate_with_an_offset_too():
    rows, labels = noisy_line(400)
    model = TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp)
    model.fit(rows[:200, :2], np.exp(labels[:200] / 9))
    labels = np.append(-1, np.exp(labels[201:] / 9))
    calibrated = rb.ConformalRegressor(model, offset=2).calibrate(rows[200:], labels)
    assert np.isfinite(calibrated.predict_interval(rows)).all()
