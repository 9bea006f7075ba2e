"""`calibrate` refuses the rows that a fitted model shows it was trained on, and no others."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import (
    BayesianRidge,
    ElasticNet,
    Lasso,
    LinearRegression,
    PoissonRegressor,
    Ridge,
    RidgeCV,
)
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import riskbound as rb
from benchmarks.training_rows import is_refused, variant

REFUSAL = "These rows include ones that .* was trained on"
XGBOOST = XGBRegressor(n_estimators=30, n_jobs=1)
LIGHTGBM = LGBMRegressor(n_estimators=30, n_jobs=1, verbose=-1)
CATBOOST = CatBoostRegressor(
    iterations=30, learning_rate=0.2, border_count=32, thread_count=1, verbose=0, allow_writing_files=False
)
FOREST = RandomForestRegressor(20, max_features=2, random_state=0)
HISTOGRAM = HistGradientBoostingRegressor(max_iter=30, random_state=0)
BOOSTING = GradientBoostingRegressor(n_estimators=20, max_features=2, random_state=0)

# These show their training rows in any of the usual mistakes.
DETAILED = {
    "xgboost": XGBOOST,
    "lightgbm": LIGHTGBM,
    "catboost": CATBOOST,
    "histogram": HISTOGRAM,
    "forest": FOREST,
    "extra trees": ExtraTreesRegressor(10, random_state=0),
    "tree": DecisionTreeRegressor(random_state=0),
    "neighbours": KNeighborsRegressor(),
}
MODELS = DETAILED | {
    "xgboost subsampled": variant(XGBOOST, subsample=0.5),
    "xgboost absolute": variant(XGBOOST, objective="reg:absoluteerror"),
    "xgboost poisson": variant(XGBOOST, objective="count:poisson"),
    "xgboost penalised": variant(XGBOOST, reg_alpha=2, reg_lambda=5),
    "xgboost dart": variant(XGBOOST, booster="dart", rate_drop=0.2, n_estimators=10),
    "xgboost forest": variant(XGBOOST, n_estimators=1, num_parallel_tree=20, subsample=0.8),
    "lightgbm subsampled": variant(LIGHTGBM, subsample=0.7, subsample_freq=1),
    "lightgbm penalised": variant(LIGHTGBM, reg_lambda=5),
    "lightgbm quantile": variant(LIGHTGBM, objective="quantile"),
    "catboost absolute": variant(CATBOOST, loss_function="MAE"),
    "histogram stopped": variant(HISTOGRAM, early_stopping=True),
    "histogram poisson": variant(HISTOGRAM, loss="poisson"),
    "boosting": BOOSTING,
    "boosting huber": variant(BOOSTING, loss="huber", subsample=0.8),
    "coarse forest": variant(FOREST, min_samples_leaf=5),
    "coarse tree": DecisionTreeRegressor(max_depth=2),
    "least squares": LinearRegression(),
    "ridge": Ridge(30),
    "ridge cv": RidgeCV(),
    "bayesian ridge": BayesianRidge(),
    "lasso": Lasso(0.01),
    "elastic net": ElasticNet(0.01),
    "poisson": PoissonRegressor(),
    "svr": SVR(),
    "kernel ridge": KernelRidge(),
    "gaussian process": GaussianProcessRegressor(alpha=0.1, optimizer=None, normalize_y=True),
}


def labels(X, rng, noise=0.5):
    return 20 + X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X.sum(axis=1) + noise * rng.normal(size=len(X))


def sample(size, seed=0, width=5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, width))
    return X, labels(X, rng)


def grid(levels):
    return np.array(list(itertools.product(np.linspace(-2, 2, levels), repeat=3)))


def assert_tells_apart(model, training, fresh):
    with pytest.raises(ValueError, match=REFUSAL):
        rb.ConformalRegressor(model).calibrate(*training)
    rb.ConformalRegressor(model).calibrate(*fresh)


@pytest.mark.filterwarnings("ignore:.*`booster=dart` is deprecated")
@pytest.mark.parametrize("name", MODELS)
def test_shuffled_training_rows_are_refused_and_fresh_ones_are_not(name):
    X, y = sample(600)
    model, order = clone(MODELS[name]).fit(X, y), np.random.default_rng(0).permutation(600)
    assert is_refused(model, X[order], y[order])
    for seed, (size, shift) in enumerate(itertools.product([1, 3, 10, 40, 600], [0, 0.3]), start=1):
        X, y = sample(size, seed)
        assert not is_refused(model, X + shift, y)


@pytest.mark.parametrize("name", DETAILED)
def test_a_quarter_of_the_training_rows_and_the_whole_table_are_refused(name):
    X, y = sample(2400)
    model = clone(DETAILED[name]).fit(X[:1800], y[:1800])
    assert is_refused(model, X, y)
    assert is_refused(model, X[:450], y[:450])


@pytest.mark.parametrize("model", [XGBOOST, LIGHTGBM, CATBOOST, HISTOGRAM, BOOSTING, FOREST])
@pytest.mark.parametrize("scale", [0.05, 1])
def test_sample_weights_of_any_scale(model, scale):
    X, y = sample(600)
    model = clone(model).fit(X, y, sample_weight=scale * np.random.default_rng(0).uniform(1, 3, 600))
    assert is_refused(model, X, y)
    assert not is_refused(model, *sample(600, seed=1))


@pytest.mark.parametrize("model", [XGBOOST, DecisionTreeRegressor(max_depth=2), Ridge()])
def test_false_alarms_are_rare(model):
    model = clone(model).fit(*sample(100))
    assert sum(is_refused(model, *sample(5 + seed, seed)) for seed in range(1, 150)) == 0


@pytest.mark.parametrize(
    "name",
    [*DETAILED, "xgboost subsampled", "lightgbm quantile", "coarse forest", "coarse tree", "ridge", "svr"],
)
def test_designed_grids_calibrate(name):
    rng, X = np.random.default_rng(0), grid(8)
    model = clone(MODELS[name]).fit(X, labels(X, rng, 0.1))
    for rows in (X, np.vstack([X, X]), rng.permutation(X)[:128], grid(6), rng.uniform(-2.28, 2.28, (500, 3))):
        assert not is_refused(model, rows, labels(rows, rng, 0.1))


@pytest.mark.parametrize("name", [*DETAILED, "ridge"])
def test_the_same_cases_measured_again_calibrate(name):
    X, y = sample(500)
    assert not is_refused(clone(MODELS[name]).fit(X, y), X, labels(X, np.random.default_rng(1)))


@pytest.mark.parametrize("name", [*(name for name in DETAILED if name != "forest"), "ridge"])
def test_training_rows_on_a_grid_are_refused_if_their_labels_match_exactly(name):
    X = grid(8)
    y = labels(X, np.random.default_rng(0))
    assert is_refused(clone(MODELS[name]).fit(X, y), X, y)


@pytest.mark.parametrize("name", [*DETAILED, "svr"])
def test_tables_that_repeat_rows_calibrate(name):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (1200, 4)).astype(float)
    y = labels(X, rng).round()
    assert not is_refused(clone(MODELS[name]).fit(X[:600], y[:600]), X[600:], y[600:])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: TransformedTargetRegressor(
            make_pipeline(StandardScaler(), model), func=np.log, inverse_func=np.exp
        ),
        lambda model: GridSearchCV(model, {}, cv=2),
    ],
)
@pytest.mark.parametrize("model", [XGBOOST, Ridge(), KNeighborsRegressor()])
def test_models_inside_wrappers(wrap, model):
    training = sample(200)
    assert_tells_apart(FrozenEstimator(wrap(clone(model)).fit(*training)), training, sample(200, seed=1))


def test_boosters_and_models_loaded_from_files(tmp_path):
    X, y = training = sample(300)
    booster = xgboost.train({"eta": 0.1, "lambda": 3, "nthread": 1}, xgboost.DMatrix(X, y), 10)
    booster.save_model(tmp_path / "model.json")
    light = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, y), 10)
    loaded = (
        xgboost.Booster(model_file=tmp_path / "model.json"),
        lightgbm.Booster(model_str=light.model_to_string()),
    )
    for model in (booster, light, *loaded):
        assert_tells_apart(model, training, sample(300, seed=1))


def test_early_stopping():
    training, validation = sample(400), sample(100, seed=1)
    model = variant(XGBOOST, early_stopping_rounds=2).fit(*training, eval_set=[validation], verbose=False)
    assert_tells_apart(model, training, sample(300, seed=2))


@pytest.mark.parametrize(
    "model",
    [
        variant(XGBOOST, enable_categorical=True),
        LIGHTGBM,
        HISTOGRAM,
        make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough"), FOREST),
    ],
)
def test_frames_with_categories_and_further_columns(model):
    X, y = sample(600)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(kind=pd.cut(X[:, 0], 3, labels=list("xyz")))
    frame.loc[::9, "b"] = np.nan
    model = clone(model).fit(frame[:300], y[:300])
    frame = frame.assign(site=np.arange(600) % 7 == 0).iloc[:, ::-1]
    with pytest.raises(ValueError, match=REFUSAL):
        rb.ConformalRegressor(model, by="site").calibrate(frame[:300], y[:300])
    rb.ConformalRegressor(model, by="site").calibrate(frame[300:], y[300:])


@pytest.mark.parametrize("convert", [sparse.csr_matrix, pl.DataFrame, np.float32])
@pytest.mark.parametrize("model", [XGBOOST, BOOSTING, Ridge(tol=1e-8), KNeighborsRegressor()])
def test_other_kinds_of_table(convert, model):
    X, y = sample(400)
    training = convert(X[:200]), y[:200]
    assert_tells_apart(clone(model).fit(*training), training, (convert(X[200:]), y[200:]))


@pytest.mark.parametrize("model", [variant(XGBOOST, n_estimators=3), Ridge()])
def test_more_rows_than_are_sampled(model):
    X, y = sample(240_000)
    model = clone(model).fit(X[:180_000], y[:180_000])
    assert is_refused(model, X[:180_000], y[:180_000])
    order = 180_000 + np.argsort(X[180_000:, 0])
    assert not is_refused(model, X[order], y[order])


def test_ridge_with_more_columns_than_rows():
    training = sample(60, width=200)
    assert_tells_apart(Ridge().fit(*training), training, sample(60, seed=1, width=200))


def test_a_model_that_is_exactly_right_calibrates():
    X, weights = sample(200)[0], np.arange(5.0)
    assert not is_refused(LinearRegression().fit(X[:100], X[:100] @ weights), X[100:], X[100:] @ weights)


def test_quantile_models_are_checked_too():
    training = sample(300)
    sides = [variant(LIGHTGBM, objective="quantile", alpha=level).fit(*training) for level in (0.05, 0.95)]
    model = Ridge().fit(*sample(300, seed=1))
    with pytest.raises(ValueError, match="one of quantile_estimators was trained on"):
        rb.ConformalRegressor(model, conformity_score="quantile", quantile_estimators=sides).calibrate(
            *training
        )


def test_a_refusal_names_the_remedy_and_leaves_the_calibration_as_it_was():
    X, y = sample(300)
    model = clone(XGBOOST).fit(X, y)
    conformal = rb.ConformalRegressor(model).calibrate(*sample(300, seed=1))
    before = conformal.predict_interval(X)
    for estimator in (conformal, rb.SelectiveRegressor(model)):
        with pytest.raises(ValueError, match=r"really are fresh.*assess or Calibration"):
            estimator.calibrate(X, y)
    np.testing.assert_array_equal(conformal.predict_interval(X), before)


@pytest.mark.parametrize("dtype", [np.longdouble, np.float16, np.int16])
def test_a_linear_model_is_checked_on_any_type_of_number(dtype):
    X, y = sample(600)
    X = (20 * X).astype(dtype)
    model = rb.ConformalRegressor(Ridge().fit(X[:300].astype(float), y[:300]))
    assert np.isfinite(model.calibrate(X[300:], y[300:]).predict_interval(X[:3])).all()
    with pytest.raises(ValueError, match=REFUSAL):
        model.calibrate(X[:300], y[:300])
