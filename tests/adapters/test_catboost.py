"""CatBoost's models, fused and compared with their own `predict`."""

import datetime
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoost, CatBoostError, CatBoostRegressor, Pool
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import riskbound as rb
from riskbound._adapters import catboost_trees
from riskbound._adapters.catboost_file import SavedModel
from riskbound._adapters.fuse import fuse
from riskbound._transforms.cells import label_hash
from tests.adapters.test_fuse import assert_agrees, fused, numbers, rows_reaching_every_threshold, sprinkled

SMALL = {"iterations": 8, "depth": 4, "thread_count": 1, "verbose": False, "allow_writing_files": False}


def cat(**options):
    return CatBoostRegressor(**SMALL | options)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nan_mode": "Max"},
        {"loss_function": "Poisson"},
        {"objective": "Tweedie:variance_power=1.5"},
        {"loss_function": "Quantile:alpha=0.9"},
        {"grow_policy": "Depthwise", "min_data_in_leaf": 60},
        {"grow_policy": "Lossguide", "max_leaves": 7, "nan_mode": "Max"},
        {"ignored_features": [1], "border_count": 1000, "depth": 9},
        {"depth": 0},
    ],
    ids=str,
)
def test_numeric_features_agree_on_and_beside_every_border(options, missing):
    X, y = numbers(missing=missing)
    models = [cat(**options).fit(X[rows], y[rows]) for rows in (slice(300), slice(200, None))]
    members = fused(models, X)
    odd = [0.0, 1e-46, 3.4e38, -3.4e38, np.inf, -np.inf, 1e300, -1e300, np.nan, np.nan]
    table = np.vstack([rows_reaching_every_threshold(members.trees, X), sprinkled(X, odd)])
    with np.errstate(over="ignore"):
        forms = table, table.astype(np.float32), np.nan_to_num(X).astype(int), sparse.csr_matrix(X), X[:3]
        for form in (*forms, pd.DataFrame(X).astype("Float64"), pl.DataFrame(X, list("0123"))):
            assert_agrees(members, models, form)


def test_scale_bias_early_stopping_and_the_general_class():
    (X, y), watched = numbers(), numbers(seed=1)
    scaled = cat().fit(X, y)
    scaled.set_scale_and_bias(-2.5, 7.0)
    stopped = cat(iterations=200, learning_rate=1, early_stopping_rounds=2).fit(X, y, eval_set=watched)
    general = CatBoost(SMALL | {"loss_function": "Poisson"}).fit(X, y)
    for model in (scaled, stopped, general):
        assert_agrees(fused([model], X), [model], watched[0])


def test_what_stays_native(monkeypatch):
    X, y = numbers(100)
    dated = pd.DataFrame({"day": pd.date_range("2020", periods=100, unit="ns"), "size": X[:, 0]})
    embedded = pd.DataFrame({"vector": list(X), "size": X[:, 0]})
    monkeypatch.setattr(catboost_trees, "_MOST_NODES", 100)
    for model, rows, reason in [
        (cat(), dated, "date"),
        (cat(embedding_features=["vector"]), embedded, "embedding"),
        (cat(loss_function="MultiQuantile:alpha=0.1,0.9"), X, "several outputs"),
        (cat(), X, "too deep"),
    ]:
        path = fuse([model.fit(rows, y)], rows).path
        assert path.startswith("native")
        assert reason in path


def policies(rows=500, seed=0, towns=30):
    """Labels of every length that the hash treats in its own way, which act together and with a number."""
    random = np.random.default_rng(seed)
    town, use, band = (random.integers(count, size=rows) for count in (towns, 2, 5))
    names = np.array([("Łódź " * 40)[: code * 4] + "x" * (code % 4) for code in range(towns)])
    size = np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows))
    X = pd.DataFrame({"town": names[town], "size": size, "use": use == 1, "band": (band - 2) * 10**10})
    return X, np.exp((town + band) % 2 + (town % 3 == 1) * np.where(use, size > 0, np.isnan(size)))


LABELLED = {"cat_features": ["town", "use", "band"], "iterations": 25, "boosting_type": "Plain"}
COMBINED = {"iterations": 200, "max_ctr_complexity": 3, "model_size_reg": 0}
KINDS = [
    "Borders:TargetBorderCount=3",
    "Buckets:TargetBorderCount=2:Prior=2",
    "BinarizedTargetMeanValue",
    "Counter",
]


@pytest.mark.parametrize(
    "options",
    [
        COMBINED,
        COMBINED | {"nan_mode": "Max", "loss_function": "Poisson"},
        {"one_hot_max_size": 255},
        {"simple_ctr": KINDS, "combinations_ctr": KINDS, "max_ctr_complexity": 2},
        {"grow_policy": "Lossguide", "ctr_leaf_count_limit": 5},
        {"ignored_features": ["town", "size"]},
    ],
    ids=["combinations", "nan", "one-hot", "kinds", "lossguide", "ignored"],
)
def test_categorical_features_agree_on_seen_and_unseen_labels(options):
    X, y = policies()
    models = [cat(**LABELLED | options).fit(X[rows], y[rows]) for rows in (slice(300), slice(200, None))]
    members, new = fused(models, X), policies(1500, seed=1, towns=40)[0]
    texts = new.astype({"band": str, "town": "category", "use": int})
    for form in (new, new[:1], texts, pl.from_pandas(new), new.to_numpy()):
        assert_agrees(members, models, form)
    if "model_size_reg" in options:
        combinations = [each.grouping.combination for each in SavedModel(models[0]).statistics]
        assert any(len(each.labels) > 1 for each in combinations)
        assert any(each.above for each in combinations)
        assert any(each.equal for each in combinations)


def test_polars_categories_calibrate_though_catboost_would_crash_on_them():
    model, (X, y) = cat(**LABELLED).fit(*policies()), policies(seed=1)
    rows = pl.from_pandas(X).cast({"town": pl.Categorical})
    wrapper = rb.ConformalRegressor(model).calibrate(rows, y)
    np.testing.assert_allclose(wrapper.predict(rows), model.predict(X), rtol=1e-12)


def test_the_hash_is_that_of_catboost_at_every_length(tmp_path):
    labels = ["".join(np.random.default_rng(size).choice(list("ab9 é"), size)) for size in range(200)]
    labels += ["x" * size for size in range(1, 200)]
    pool = Pool([[label] for label in labels], np.arange(len(labels)), cat_features=[0])
    cat(iterations=1).fit(pool).save_model(tmp_path / "model", format="json", pool=pool)
    listed = json.loads((tmp_path / "model").read_text())["features_info"]["cat_features_hash"]
    assert {each["value"]: each["hash"] for each in listed} == {
        each: label_hash(each) % 2**32 for each in labels
    }


@pytest.fixture(scope="module")
def calibrated():
    X, y = policies()
    return X, rb.ConformalRegressor(cat(**LABELLED), conformity_score="quantile", random_state=0).fit(X, y)


@pytest.mark.parametrize("value", [None, np.nan, 1.5, 2.0, datetime.date(2020, 1, 1)])
def test_what_catboost_refuses_as_a_category_is_refused(calibrated, value):
    X, model = calibrated
    rows = X[:3].assign(band=pd.Series([0, value, "0"], dtype=object))
    with pytest.raises((CatBoostError, TypeError)):
        model.estimator_.predict(rows)
    with pytest.raises(ValueError, match=r"Row 1.*'band'.*text and integers"):
        model.predict(rows)
    with pytest.raises(ValueError, match="text and integers"):
        model.compile().predict_one(rows.iloc[1].to_dict())


def test_quantile_models_are_saved_and_scored_without_catboost(calibrated, tmp_path):
    X, model = calibrated
    row = X.iloc[0].to_dict() | {"town": "unseen"}
    model.compile().save(tmp_path / "model")
    code = f"""
import sys
sys.modules.update(catboost=None, sklearn=None)
import riskbound
nan = float("nan")
print(*riskbound.CompiledModel.load({str(tmp_path / "model")!r}).predict_one({row}).values())
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    expected = [
        *model.estimator_.predict(pd.DataFrame([row])),
        *model.predict_interval(pd.DataFrame([row]))[0],
    ]
    assert list(map(float, printed.split())) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    "step",
    [
        SimpleImputer(strategy="constant", fill_value="none"),
        make_pipeline(
            SimpleImputer(strategy="most_frequent"),
            SimpleImputer(missing_values="", strategy="most_frequent"),
        ),
        OrdinalEncoder(
            dtype=int, handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
        ),
    ],
)
def test_as_the_last_step_of_a_pipeline(step):
    (X, y), new = policies(), policies(seed=1, towns=40)[0]
    X.loc[::7, "town"] = new.loc[::7, "town"] = np.nan
    steps = make_column_transformer(
        (step, ["town"]),
        (StandardScaler(), ["size"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    model = make_pipeline(steps.set_output(transform="pandas"), cat(**LABELLED)).fit(X, y)
    assert_agrees(fused([model], X), [model], new)
