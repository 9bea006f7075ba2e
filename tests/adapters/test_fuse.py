import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from xgboost import XGBRegressor, XGBRFRegressor
from xgboost import __version__ as xgboost_version

from riskbound._adapters.fuse import fuse, fuse_logits
from riskbound._adapters.sklearn_linear import LINEAR_MODELS
from riskbound._format.registry import stored_name
from riskbound._kernels.trees import BY_CATEGORY
from riskbound._models import forest
from riskbound._tables.one_row import OneRow
from riskbound._tables.schema import Schema

pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names", "ignore:.*`booster=(dart|gblinear)` is deprecated"
)


def xgb(**options):
    return XGBRegressor(**{"n_estimators": 10, "n_jobs": 1, **options})


def lgb(**options):
    return LGBMRegressor(
        **{"n_estimators": 10, "n_jobs": 1, "verbose": -1, "min_child_samples": 3, **options}
    )


def hgb(**options):
    return HistGradientBoostingRegressor(**{"max_iter": 6, "min_samples_leaf": 5, **options})


def gb(**options):
    return GradientBoostingRegressor(**{"n_estimators": 10, "random_state": 0, **options})


TREES = {
    "xgb": xgb(),
    "xgb exact": xgb(tree_method="exact", gamma=0.05),
    "xgb deep": xgb(max_depth=14, min_child_weight=0, reg_lambda=0, n_estimators=2),
    "xgb zero missing": xgb(missing=0),
    "xgb dart": xgb(booster="dart", rate_drop=0.3),
    "xgb forest": xgb(n_estimators=1, num_parallel_tree=5, subsample=0.8),
    "xgb poisson": xgb(objective="count:poisson"),
    "xgb tweedie": xgb(objective="reg:tweedie"),
    "xgb logistic": xgb(objective="reg:logistic"),
    "xgb quantile": xgb(objective="reg:quantileerror", quantile_alpha=0.9),
    "xgb own objective": xgb(objective=lambda y, prediction: (prediction - y, np.ones_like(y))),
    "lgb": lgb(),
    "lgb zero missing": lgb(zero_as_missing=True),
    "lgb nothing missing": lgb(use_missing=False),
    "lgb forest": lgb(boosting_type="rf", subsample=0.6, subsample_freq=1),
    "lgb dart": lgb(boosting_type="dart"),
    "lgb gamma": lgb(objective="gamma"),
    "lgb cross entropy": lgb(objective="cross_entropy"),
    "lgb sqrt": lgb(reg_sqrt=True),
    "lgb quantile": lgb(objective="quantile", alpha=0.1),
    "lgb no splits": lgb(min_child_samples=10_000),
    "hgb": hgb(),
    "hgb poisson": hgb(loss="poisson"),
    "hgb gamma": hgb(loss="gamma"),
    "hgb quantile": hgb(loss="quantile", quantile=0.8),
    "hgb stopped": hgb(early_stopping=True, n_iter_no_change=1, tol=0.01, random_state=0),
    "tree": DecisionTreeRegressor(random_state=0),
    "extra tree": ExtraTreeRegressor(max_leaf_nodes=40, random_state=0),
    "forest": RandomForestRegressor(3, random_state=0),
    "extra forest": ExtraTreesRegressor(6, max_depth=7, random_state=0),
    "gb": gb(),
    "gb from zero": gb(init="zero"),
    "gb quantile": gb(loss="quantile"),
    "gb stopped": gb(n_estimators=50, n_iter_no_change=1, tol=0.01),
}
FAMILIES = ["xgb", "lgb", "hgb", "forest", "gb"]


def numbers(rows=500, missing=False, seed=0):
    """Columns of many scales, with zeros and large integers. Labels lie between 0 and 1."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    y = 1 / (1 + np.exp(X[:, 0] * X[:, 1] - X[:, 2] + np.sin(3 * X[:, 3])))
    X[:, 1] = X[:, 1].round()
    X[:, 2] = 2**25 + (X[:, 2] * 40).round()
    X[:, 3] *= 1e-3
    if missing:
        X[:, :2][random.random((rows, 2)) < 0.1] = np.nan
    return X, y


def labelled(rows=600):
    random = np.random.default_rng(0)
    town, grade = random.integers(40, size=rows), random.integers(3, size=rows)
    X = pd.DataFrame(
        {
            "size": random.normal(size=rows),
            "town": pd.Categorical([f"t{code}" if code else None for code in town]),
            "rooms": random.integers(5, size=rows),
            "grade": pd.Categorical(np.array([30, 7, 1000])[grade]),
        }
    )
    return X, X["size"] + town % 3 + (grade == 1) + X["rooms"] / 4


def resampled(estimator, X, y, count=2):
    draws = np.random.default_rng(1).integers(len(y), size=(count, len(y)))
    take = (lambda rows: X.iloc[rows]) if isinstance(X, pd.DataFrame) else X.__getitem__
    return [clone(estimator).fit(take(rows), np.asarray(y)[rows]) for rows in draws]


def fused(models, X):
    members = fuse(models, X)
    assert members.path.startswith("fused"), members.path
    assert members.size == len(models)
    return members


def assert_agrees(members, models, X):
    own = np.column_stack([model.predict(X) for model in models])
    predictions = members.predict(X)
    assert predictions.dtype == np.float64
    assert predictions.flags.c_contiguous
    rounding = 1e-6 if own.dtype == np.float32 else 1e-13
    assert_allclose(predictions, own, rtol=rounding, atol=rounding)


def rows_reaching_every_threshold(trees, X):
    """For each split, a row that reaches it, with its value on the threshold and one step to either side."""
    rows = []
    for start, stop in zip(trees.roots[:-1], trees.roots[1:], strict=True):
        waiting = [X]
        for node, here in zip(range(start, stop), waiting, strict=False):
            feature, value = trees.feature[node], trees.value[node]
            if feature < 0:
                continue
            left = (here[:, feature] <= value) | (np.isnan(here[:, feature]) & bool(trees.rule[node]))
            waiting += [here[left], here[~left]]
            if len(here) and abs(value) < 1e38 and trees.rule[node] < BY_CATEGORY:
                narrow = np.float32(value)
                steps = [
                    np.nextafter(at, at.dtype.type(to)) for at in (value, narrow) for to in (-np.inf, np.inf)
                ]
                probes = np.tile(here[0], (6, 1))
                probes[:, feature] = [value, narrow, *steps]
                rows.append(probes)
    return np.vstack([X, *rows])


def sprinkled(X, values):
    random = np.random.default_rng(2)
    return np.where(random.random(X.shape) < 0.3, random.choice(values, X.shape), X)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("name", TREES)
def test_trees_agree_on_and_beside_every_threshold_and_on_odd_values(name, missing):
    X, y = numbers(missing=missing and not name.startswith("gb"), seed=missing)
    models = resampled(TREES[name], X, y)
    members = fused(models, X)
    odd = [0.0, -0.0, 1e-36, -1e-36, 1e-35, -1e-35, 1e-46, 5e-324, 3e38, -3e38]
    if not name.startswith("gb"):
        odd += [np.nan] * 4
    if name[:3] in ("xgb", "lgb", "hgb") and name != "xgb dart":
        odd += [np.inf, -np.inf, 1e300]
    table = np.vstack([rows_reaching_every_threshold(members.trees, X), sprinkled(X, odd)])
    with np.errstate(over="ignore", invalid="ignore"):
        for form in (table, table.astype(np.float32), np.nan_to_num(X).astype(np.int64), X[:5]):
            assert_agrees(members, models, form)


@pytest.mark.filterwarnings("ignore:`XGBRFRegressor` is deprecated")
def test_the_forest_class_of_xgboost():
    X, y = numbers()
    models = resampled(XGBRFRegressor(n_estimators=5, n_jobs=1), X, y)
    assert_agrees(fused(models, X), models, X)


@pytest.mark.parametrize("level", [1e6, 1e9])
@pytest.mark.parametrize("options", [{}, {"booster": "dart", "rate_drop": 0.3}])
def test_xgboost_is_matched_to_the_bit_even_where_float32_loses_most_of_a_leaf(options, level):
    X, y = numbers()
    model = xgb(**options).fit(X, level + 500 * y)
    assert_array_equal(fused([model], X).predict(X)[:, 0], model.predict(X))


@pytest.mark.parametrize(
    "estimator",
    [
        xgb(max_bin=2000, n_estimators=60),
        lgb(max_bin=2000, n_estimators=60),
        gb(max_depth=7, n_estimators=20),
    ],
)
def test_more_than_255_thresholds_on_a_feature(estimator):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1500, 1)), random.normal(size=1500)
    models = resampled(estimator, X, y, count=1)
    members = fused(models, X)
    assert "bit-sliced" in members.path
    assert len(np.unique(members.trees.value[members.trees.feature == 0])) > 255
    assert_agrees(members, models, rows_reaching_every_threshold(members.trees, X))


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_early_stopping_uses_the_best_iteration():
    (X, y), (X_other, y_other) = numbers(), numbers(seed=1)
    watched = [(X_other, y_other)]
    first = xgb(n_estimators=200, learning_rate=1, early_stopping_rounds=3).fit(
        X, y, eval_set=watched, verbose=0
    )
    stopping = [lightgbm.early_stopping(3, verbose=False)]
    second = lgb(n_estimators=200, learning_rate=1).fit(X, y, eval_set=watched, callbacks=stopping)
    for model, best in ((first, first.best_iteration + 1), (second, second.best_iteration_)):
        members = fused([model], X)
        assert members.trees.tree_counts[0] == best < 100
        assert_agrees(members, [model], X_other)


CATEGORICAL = {"xgb": xgb(enable_categorical=True), "lgb": lgb(min_data_per_group=3), "hgb": hgb()}


@pytest.mark.parametrize("name", CATEGORICAL)
def test_categories_go_by_label(name):
    X, y = labelled()
    models = resampled(CATEGORICAL[name], X[:150], y[:150], count=3)  # each lacks some towns
    members = fused(models, X)
    assert (members.trees.rule >= BY_CATEGORY).any()
    assert_agrees(members, models, X)
    recoded = X.assign(town=X["town"].cat.reorder_categories(X["town"].cat.categories[::-1]))
    assert_array_equal(members.predict(recoded), members.predict(X))
    rows = [members(OneRow.of(row, Schema.of(X))) for row in X.itertuples(index=False)]
    assert_array_equal(np.vstack(rows), members.predict(X))

    unseen = X.assign(town=X["town"].cat.rename_categories({"t1": "zzz"}))
    if name == "xgb":
        for predictor in (models[0], members):
            with pytest.raises(ValueError, match="zzz"):
                predictor.predict(unseen)
    else:
        assert_agrees(members, models, unseen)


@pytest.mark.parametrize("levels", [20, 600])
@pytest.mark.parametrize("name", CATEGORICAL)
def test_category_codes_in_arrays(name, levels):
    random = np.random.default_rng(0)
    codes = random.integers(20, size=600)
    X, y = np.c_[random.normal(size=600), codes * (levels // 20)], codes % 3 + random.normal(size=600)
    options = {"xgb": {"feature_types": ["q", "c"]}, "lgb": {}, "hgb": {"categorical_features": [1]}}[name]
    model = clone(CATEGORICAL[name]).set_params(**options)
    model.fit(X, y, **({"categorical_feature": [1]} if name == "lgb" else {}))
    table = sprinkled(X, [np.nan, -1, -0.5, 0.5, 3 - 1e-12, 21, 253, 254, 255, 256, 1e6, 1e12])
    members = fused([model], X)
    assert_agrees(members, [model], table)
    assert_agrees(members, [model], table[:20])


@pytest.mark.parametrize("name", ["xgb", "hgb"])
def test_polars_categories(name):
    X, y = labelled()
    X = pl.from_pandas(X.drop(columns="grade").dropna()).cast({"town": pl.String})
    X = X.cast({"town": pl.Enum(X["town"].unique().sort())})
    model = clone(CATEGORICAL[name]).fit(X, y[: len(X)])
    assert_agrees(fused([model], X), [model], X)


@pytest.mark.parametrize("name", [*FAMILIES, "ridge"])
def test_every_form_of_table_gives_the_same_bits(name):
    X, y = numbers()
    frame = pd.DataFrame(X, columns=list("abcd"))
    members = fused(resampled(TREES.get(name, Ridge()), frame, y), frame)
    expected = members.predict(X)
    frozen = X.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    forms = [frame, frame.astype({"b": "Int64"}), pl.from_pandas(frame), pa.table(frame), X.tolist(), frozen]
    forms += [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X.astype(object),
        X.astype(">f8"),
        unaligned,
    ]
    for form in forms:
        assert_array_equal(members.predict(form), expected)
    assert_array_equal(pickle.loads(pickle.dumps(members)).predict(X), expected)
    assert members.predict(frame[:0]).shape == (0, 2)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            np.vstack(list(pool.map(members, [OneRow.of(row, Schema.of(X)) for row in X]))), expected
        )
        assert_array_equal(np.vstack(list(pool.map(members.predict, np.array_split(X, 7)))), expected)


@pytest.mark.parametrize("name", ["xgb", "lgb", "forest", "gb", "ridge"])
def test_sparse_cells_mean_what_the_library_says(name, monkeypatch):
    monkeypatch.setattr(forest, "DENSE_VALUES", 600)
    X = sparse.random(400, 6, density=0.4, format="csr", random_state=0)
    models = resampled(TREES.get(name, Ridge()), X, X @ np.arange(6))
    members = fused(models, X)
    assert_agrees(members, models, X)
    assert_array_equal(members.predict(X.tocsc()), members.predict(X))


@pytest.mark.parametrize("name", ["xgb", "lgb", "forest"])
def test_of_a_wide_sparse_matrix_only_the_columns_in_use_are_written_out(name):
    X, y = numbers(200)
    X = sparse.hstack([sparse.csr_matrix((200, 5000)), sparse.csr_matrix(X)], format="csr")
    models = resampled(TREES[name], X, y, count=1)
    members = fused(models, X)
    tracemalloc.start()
    members.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    assert_agrees(members, models, X)


def spoilt_tables(X):
    frame = pd.DataFrame(X)
    yield from (sprinkled(X, [value]) for value in (np.nan, np.inf, 1e300))
    yield from (X[:, :3], X[:, 0], sparse.csr_array(X), sparse.csr_array(sprinkled(X, [np.nan])), X + 1j)
    yield frame.astype({1: str}).replace({1: {"0.0": "none"}})
    yield frame.astype({1: "category"})
    yield frame.astype({1: object})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*FAMILIES, "ridge"])
def test_what_the_model_refuses_is_refused_and_nothing_else(name):
    X, y = numbers(100)
    X[:, 2] -= 2**25
    refusals = 0
    for table in spoilt_tables(X):
        clean = pd.DataFrame(X) if isinstance(table, pd.DataFrame) else X
        model = clone(TREES.get(name, Ridge())).fit(clean, y)
        members = fused([model], clean)
        try:
            model.predict(table)
        except (ValueError, TypeError):
            refusals += 1
            with pytest.raises((ValueError, TypeError)):
                members.predict(table)
        else:
            if not (np.iscomplexobj(table) or (name == "xgb" and table.ndim == 1)):
                assert_agrees(members, [model], table)
    assert refusals >= 3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", LINEAR_MODELS)
def test_linear_models(name):
    random = np.random.default_rng(0)
    X = random.normal(size=(40, 3))
    y = np.exp(X @ [0.5, -0.2, 0.1])
    options = {"TheilSenRegressor": {"max_subpopulation": 20}, "QuantileRegressor": {"alpha": 0}}.get(
        name, {}
    )
    models = resampled(getattr(linear_model, name)(**options), X, y)
    assert_agrees(fused(models, X), models, X)


def test_linear_models_in_float32_and_with_a_column_of_labels():
    X, y = numbers()
    X = X[:, [0, 1]].astype(np.float32)
    models = resampled(Ridge(), X, y[:, None].astype(np.float32))
    assert_agrees(fused(models, X), models, X)


@pytest.mark.parametrize("final", [xgb(), hgb(), Ridge()])
def test_wrappers_run_their_own_steps_around_a_fused_model(final):
    X, y = labelled(200)
    steps = make_column_transformer((OneHotEncoder(), ["grade"]), (StandardScaler(), ["size", "rooms"]))
    estimator = TransformedTargetRegressor(make_pipeline(steps, final), func=np.arcsinh, inverse_func=np.sinh)
    models = resampled(estimator, X, y)
    members = fuse([FrozenEstimator(model) for model in models], X)
    assert members.path.startswith("partly fused: Pipeline")
    assert members.path.endswith("TransformedTargetRegressor's own inverse")
    assert_agrees(pickle.loads(pickle.dumps(members)), models, X)
    assert_array_equal(members(OneRow.of(X.iloc[3].tolist(), Schema.of(X))), members.predict(X)[3:4])


def test_layers_that_change_nothing_leave_a_form_that_can_be_stored():
    X, y = numbers()
    assert stored_name(type(fused([FrozenEstimator(make_pipeline("passthrough", Ridge()).fit(X, y))], X)))


def test_unlike_models_are_fused_side_by_side():
    X, y = numbers()
    for estimators in ([xgb(), Ridge()], [xgb(), xgb(objective="reg:gamma")]):
        models = [estimator.fit(X, y) for estimator in estimators]
        assert_allclose(
            fused(models, X).predict(X).T, [model.predict(X) for model in models], rtol=1e-6, atol=1e-6
        )


class Shifted(Ridge):
    def predict(self, X):
        return super().predict(X) + (X[:, 0] > 100)


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (SVR(), "SVR"),
        (make_pipeline(StandardScaler(), SVR()), "SVR"),
        (Shifted(), "Shifted"),
        (xgb(booster="gblinear"), "gblinear"),
        (lgb(linear_tree=True), "linear trees"),
        (gb(init=Ridge()), "Ridge"),
    ],
)
def test_other_models_run_as_they_are_and_say_why(estimator, reason):
    X, y = numbers(100)
    models = resampled(estimator, X, y)
    members = fuse(models, X)
    assert members.path.startswith("native")
    assert reason in members.path
    assert_agrees(members, models, X)


def test_a_replaced_predict_is_respected():
    X, y = numbers(100)
    model = Ridge().fit(X, y)
    model.predict = lambda X: Ridge.predict(model, X).clip(-100, 100)
    assert "replaced" in fuse([model], X).path


@pytest.mark.parametrize("classifier", [HistGradientBoostingClassifier(max_iter=5), LogisticRegression()])
def test_log_odds(classifier):
    X, y = numbers()
    X = X[:, :2]
    classifiers = resampled(classifier, X, y > 0.5)
    members = fuse_logits(classifiers, X)
    assert stored_name(type(members))
    assert_allclose(members.predict(X).T, [model.decision_function(X) for model in classifiers], atol=1e-14)


def test_flat_forms_load_and_run_without_the_libraries():
    X, y = numbers()
    members = fused([estimator.fit(X, y) for estimator in (xgb(), lgb(), hgb(), Ridge())], X)
    script = (
        "import pickle, sys; members, X, expected = pickle.load(sys.stdin.buffer);"
        "assert (members.predict(X) == expected).all();"
        "assert not {'sklearn', 'xgboost', 'lightgbm', 'catboost'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((members, X, members.predict(X))), check=True
    )


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_xgboost_is_fused_with_labels_outside_ascii(library, rng):
    towns = pd.Categorical(rng.choice(["São Paulo", "Zürich", "東京", "Oslo"], 200))
    X = pd.DataFrame({"town": towns, "area": rng.normal(size=200)})
    if library == "polars":
        X = pl.from_pandas(X).cast({"town": pl.String}).cast({"town": pl.Enum(list(towns.categories))})
    model = xgb(enable_categorical=True).fit(X, towns.codes)
    members = fuse([model], X)
    assert members.path.startswith("fused")
    np.testing.assert_allclose(members.predict(X)[:, 0], model.predict(X), rtol=1e-6)


@pytest.mark.skipif(
    xgboost_version.split(".")[:2] in (["3", "2"], ["3", "3"]), reason="it cannot train on them"
)
@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
def test_xgboost_keeps_unsigned_labels_beyond_the_signed_range(dtype, rng):
    codes = rng.integers(3, size=200)
    X = pd.DataFrame({"shop": pd.Categorical(np.array([1, 40_000, np.iinfo(dtype).max], dtype)[codes])})
    model = xgb(enable_categorical=True).fit(X, codes)
    assert_agrees(fused([model], X), [model], X)


@pytest.mark.skipif(
    not hasattr(DecisionTreeRegressor(), "categorical_features"), reason="no categorical trees"
)
@pytest.mark.parametrize("name", ["tree", "extra tree", "forest", "extra forest"])
def test_scikit_learn_trees_with_a_rare_category(name, rng):
    town = rng.choice(["a", "b", "c"], 2000).astype(object)
    town[5::200] = "rare"
    X = pd.DataFrame({"size": rng.normal(size=2000).round(), "town": pd.Categorical(town)})
    y = X["size"] - 100 * (town == "rare") + (town == "b")
    models = resampled(clone(TREES[name]).set_params(categorical_features=["town"]), X, y)
    members = fused(models, X)
    assert members.predict(X)[town == "rare"].max() < -50
    assert_agrees(members, models, X)
    assert_agrees(members, models, X.assign(town=X["town"].cat.rename_categories({"b": "unseen"})))


@pytest.mark.parametrize("kind", ["intervals", "flags", "objects", "integers", "arrow", "polars", "array"])
def test_the_check_can_make_up_rows_for_any_column_of_labels(kind, rng):
    codes = rng.integers(6, size=300)
    text = np.array(list("abcdef"), object)[codes]
    X = {
        "intervals": pd.DataFrame({"label": pd.cut(codes, 5)}),
        "flags": pd.DataFrame({"label": codes > 3}),
        "objects": pd.DataFrame({"label": codes}, dtype=object),
        "integers": pl.DataFrame({"label": codes}),
        "arrow": pa.table(pd.DataFrame({"label": pd.Categorical(text)})),
        "polars": pl.DataFrame({"label": list(text)}, {"label": pl.Categorical}),
        "array": text[:, None],
    }[kind]
    model = hgb(categorical_features=[0]).fit(X, codes % 3)
    assert_agrees(fused([model], X), [model], X)
