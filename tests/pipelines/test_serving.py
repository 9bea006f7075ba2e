"""One row, records, several `by` columns and files, for every method and gate."""

import io
import json
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler
from sklearn.svm import SVR

import riskbound as rb
from tests.samples import economical, house_pipeline, houses, noisy_line

X, y = houses(500)
NEW = houses(60, seed=1)[0]
RECORDS = NEW.to_dict("records")


def boosted():
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["area", "age"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["town", "kind"]),
    )
    return make_pipeline(steps, HistGradientBoostingRegressor(max_iter=6))


def partly_fused():
    return make_pipeline(house_pipeline()[0], Normalizer(), StandardScaler(), Ridge())


def conformal(pipeline=house_pipeline, tolerance=1.0, **options):
    return lambda: economical(rb.InvCP(pipeline(), tolerance, random_state=0, **options)).fit(X, y)


def gate(pipeline=house_pipeline, **options):
    return lambda: economical(rb.SelectiveRegressor(pipeline(), random_state=0, **options)).fit(X, y)


MODELS = {
    "split": conformal(boosted, rb.Relative(0.05)),
    "signed": conformal(tolerance=rb.Relative(0.05, of="truth"), conformity_score="signed"),
    "normalized": conformal(tolerance=rb.Limits(13, 17), conformity_score="normalized"),
    "quantile": conformal(boosted, conformity_score="quantile", method="cv+"),
    "cv+": conformal(boosted, method="cv+", by="town"),
    "jackknife+": lambda: rb.InvCP(house_pipeline(), 1.0, method="jackknife+").fit(X[:25], y[:25]),
    "bootstrap": conformal(method="bootstrap"),
    "two columns": conformal(method="cv+", by=["town", "kind"]),
    "adapted": lambda: conformal()().adapt(X[X["area"] > 1.6]),
    "auto": gate(boosted),
    "auto with a tolerance": gate(tolerance=1.0),
    **{
        name: gate(uncertainty=name)
        for name in ("doubt_var", "doubt_int", "plugin", "scross", "conformal_width")
    },
}


@pytest.mark.parametrize("name", MODELS)
def test_a_pipeline_is_saved_and_scores_a_row_in_one_call_to_the_same_bits(name, monkeypatch):
    model, file = MODELS[name](), io.BytesIO()
    model.compile().save(file)
    loaded = rb.CompiledModel.load(io.BytesIO(file.getvalue()))
    assert loaded.scoring_path == model.scoring_path_
    assert loaded.scoring_path.startswith("fused")
    table = model.compile().predict(NEW)
    assert_array_equal(table["prediction"], model.predict(NEW))
    assert loaded.predict(pl.from_pandas(NEW)).to_dicts() == table.to_dict("records")
    monkeypatch.setattr(rb.CompiledModel, "_predict_unusual", None)
    assert loaded.predict(RECORDS) == table.to_dict("records")
    assert [loaded.predict_one(row) for row in NEW.values.tolist()] == table.to_dict("records")


def test_folds_of_a_pipeline_equal_their_own_predictions():
    model = MODELS["cv+"]()
    own = np.column_stack([member.predict(NEW) for member in model.estimators_])
    assert_allclose(model.compile().scorer.folds.members.predict(NEW), own, rtol=1e-13)


def test_a_row_in_any_spelling_gives_the_same_result():
    compiled = MODELS["cv+"]().compile()
    expected = compiled.predict_one({"area": 2.0, "age": np.nan, "town": "east", "kind": "flat"})
    for row in (
        {"kind": np.str_("flat"), "area": 2, "age": None, "town": "east", "other": []},
        {"area": "2", "age": "", "town": "east", "kind": "flat"},
        {"area": np.float32(2), "age": pd.NA, "town": "east", "kind": "flat"},
        pd.Series({"town": "east", "kind": "flat", "area": 2.0, "age": None}),
        (2, None, "east", "flat"),
        np.array([2, None, "east", "flat"], object),
    ):
        assert compiled.predict_one(row) == expected
    with pytest.raises(ValueError, match=r"lacks the columns \['kind'\]"):
        compiled.predict_one({"area": 2.0, "age": None, "town": "east"})
    with pytest.raises(ValueError, match="'area' of X held numbers"):
        compiled.predict_one(RECORDS[0] | {"area": "large"})
    with pytest.raises(ValueError, match="The row has inf in column 'area'"):
        compiled.predict_one(RECORDS[0] | {"area": np.inf})
    with pytest.warns(rb.InfiniteIntervalWarning) as caught:
        assert compiled.predict_one(RECORDS[0] | {"town": "west"})["upper"] == np.inf
    assert caught[0].filename == __file__


def test_a_refusal_names_the_first_row_on_any_number_of_threads():
    model, rows = MODELS["signed"](), pd.concat([NEW] * 2000, ignore_index=True)
    rows.loc[[70_001, 90_000], "age"] = -np.inf
    for n_jobs in (1, 2):
        with pytest.raises(ValueError, match="Row 70001 has -inf in column 'age', and is refused"):
            model.set_params(n_jobs=n_jobs).predict(rows)


def test_threads_share_one_model_and_a_pickle_keeps_it():
    compiled = pickle.loads(pickle.dumps(MODELS["auto"]().compile()))
    with ThreadPoolExecutor(4) as pool:
        assert (
            list(pool.map(compiled.predict_one, RECORDS * 20))
            == compiled.predict(NEW).to_dict("records") * 20
        )
    assert pickle.loads(pickle.dumps(compiled)).predict(RECORDS) == compiled.predict(RECORDS)


def test_a_flat_row_of_integers_is_rounded_as_lightgbm_rounds_an_array_of_them():
    values = 2**24 + np.arange(200)[:, None] % 4
    model = LGBMRegressor(n_estimators=3, verbose=-1).fit(values.astype(float), values[:, 0] % 2)
    compiled = (
        rb.ConformalRegressor(model, assume_independent=True)
        .calibrate(values * 1.0, np.arange(200))
        .compile()
    )
    for row in ([2**24 + 1], [2.0**24 + 1], np.array([2**24 + 1])):
        assert compiled.predict_one(row)["prediction"] == model.predict(np.array([row]))[0]


def test_a_step_that_is_not_fused_runs_once_for_each_chunk_and_is_named(monkeypatch):
    model = rb.ConformalRegressor(partly_fused(), random_state=0).fit(X, y)
    assert model.scoring_path_ == (
        "partly fused: Pipeline of Ridge (one program), after the Pipeline's own ColumnTransformer, Normalizer, "
        "since no reader knows the step Normalizer"
    )
    assert_allclose(model.predict(NEW), model.estimator_.predict(NEW), rtol=1e-12)
    with pytest.raises(ValueError, match=r"Normalizer.*joblib"):
        model.compile().save(io.BytesIO())
    sizes, transform = [], Normalizer.transform
    monkeypatch.setattr(Normalizer, "transform", lambda step, X: sizes.append(len(X)) or transform(step, X))
    assert model.compile().predict(RECORDS) == model.compile().predict(NEW).to_dict("records")
    assert sizes == [len(NEW)] * 2


def test_the_path_does_not_say_fused_if_any_of_the_users_models_runs_in_python():
    rows, labels = noisy_line(200)
    model = rb.ConformalRegressor(Ridge(), conformity_score="normalized", scale_estimator=SVR()).fit(
        rows, labels
    )
    assert model.scoring_path_ == model.compile().scoring_path
    assert model.scoring_path_.startswith("partly fused")
    assert "SVR" in model.scoring_path_


@pytest.mark.parametrize("pipeline", [house_pipeline, partly_fused])
def test_records_are_answered_by_records_and_a_bad_one_is_named(pipeline):
    compiled = rb.ConformalRegressor(pipeline(), random_state=0).fit(X, y).compile()
    assert compiled.predict([]) == []
    with pytest.raises(ValueError, match=r"In record 1: X lacks the columns \['age'"):
        compiled.predict([RECORDS[0], {"area": 1.0}])


def test_an_encoder_that_is_set_to_warn_still_does():
    steps = make_column_transformer((OneHotEncoder(handle_unknown="warn"), ["town"]))
    compiled = (
        rb.ConformalRegressor(make_pipeline(steps, Ridge()), assume_independent=True).fit(X, y).compile()
    )
    compiled.predict(NEW)
    for rows in (NEW.assign(town="west"), [RECORDS[0] | {"town": "west"}]):
        with pytest.warns(UserWarning, match="unknown categories in column 'town'"):
            compiled.predict(rows)


def test_several_by_columns_equal_one_that_joins_them():
    def joined(table):
        return table["town"] + "/" + table["kind"].astype(str)

    several, one = (conformal(method="cv+", by=by)() for by in (["town", "kind"], joined))
    assert_array_equal(several.predict_interval(NEW), one.predict_interval(NEW))
    for target in (None, NEW):
        expected = {
            tuple(label.split("/")): part.upper for label, part in one.assess(target).segments.items()
        }
        assert {label: part.upper for label, part in several.assess(target).segments.items()} == expected
    assert one.assess(by=["town", "kind"]).segments.keys() == expected.keys()
    assert "north, flat" in str(several.assess())
    assert "north" in json.dumps(several.assess().to_dict())
    for by in (
        X[["town", "kind"]],
        pl.from_pandas(X[["town", "kind"]]),
        list(zip(X["town"], X["kind"], strict=True)),
    ):
        assert rb.assess(y, y + 0.5, 1.0, by=by).segments.keys() == expected.keys()
        halves = rb.summarize(y[:99], y[:99], 1.0, by=by[:99]) + rb.summarize(y[99:], y[99:], 1.0, by=by[99:])
        assert halves.report().segments.keys() == expected.keys()
    adaptive = rb.AdaptiveIntervals(several.compile()).update(NEW, several.predict(NEW))
    assert np.isfinite(adaptive.predict_interval(NEW)).all()


def test_each_part_of_a_segment_matches_in_any_spelling_and_an_unseen_pair_has_no_interval():
    table = X.assign(zone=np.where(X["town"] == "east", np.nan, np.where(X["town"] == "north", 1, 2)))
    model = rb.ConformalRegressor(house_pipeline().fit(*houses(99, 2)), by=("town", "zone")).calibrate(
        table, y
    )
    compiled, row = model.compile(), RECORDS[0] | {"town": "north", "zone": 1.0}
    assert compiled.predict_one(row | {"zone": "1"}) == compiled.predict_one(row)
    assert np.isfinite(compiled.predict_one(row | {"town": "east", "zone": None})["upper"])
    with warnings.catch_warnings(action="ignore", category=rb.InfiniteIntervalWarning):
        assert compiled.predict_one(row | {"zone": 2})["upper"] == np.inf
        assert compiled.predict(pd.DataFrame([row | {"zone": 2}, row]))["upper"].map(np.isinf).tolist() == [
            True,
            False,
        ]
    for by in ([], ["town", "town"], [["town"]]):
        with pytest.raises(ValueError, match="list of distinct"):
            rb.ConformalRegressor(house_pipeline(), by=by).fit(X, y)


def test_metadata_comes_back_and_stays_through_another_save(tmp_path):
    compiled, notes = MODELS["signed"]().compile(), {"by": "Zoë", "rows": np.int64(5), "checks": [1.5, None]}
    with (tmp_path / "model").open("wb") as file:
        compiled.save(file, metadata=notes)
    loaded = rb.CompiledModel.load(tmp_path / "model")
    loaded.metadata["by"] = "changed"
    loaded.save(tmp_path / "again")
    assert rb.CompiledModel.load(tmp_path / "again").metadata == notes
    assert compiled.metadata == {}
    for wrong in ({"level": np.nan}, {"day": pd.Timestamp(0)}, "text"):
        with pytest.raises(ValueError, match="metadata cannot be stored"):
            compiled.save(tmp_path / "again", metadata=wrong)
    with pytest.raises(ValueError, match="binary mode"):
        compiled.save(io.StringIO())
    with pytest.raises(ValueError, match="The file is truncated"):
        rb.CompiledModel.load(io.BytesIO((tmp_path / "model").read_bytes()[:-1]))
