"""What each model library really does, seen through the public estimators."""

import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, Ridge
from sklearn.model_selection import GridSearchCV, KFold, RepeatedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits
from xgboost import XGBRegressor

import riskbound as rb
from riskbound._adapters.registry import adapter_of, feature_names
from riskbound._selective.fit import UncertaintyName
from tests.samples import economical, houses, noisy_line

METHODS = ["split", "cv+", "jackknife+", "bootstrap"]
SCORES = ["absolute", "signed", "normalized", "quantile"]

pytestmark = pytest.mark.filterwarnings("ignore:Found '.*' in params")  # as LightGBM says of any alias


def lgb(**options):
    return LGBMRegressor(**{"n_estimators": 10, "verbose": -1, "n_jobs": 1, **options})


def cat(**options):
    return CatBoostRegressor(iterations=5, depth=2, thread_count=1, **options)


def quiet_cat(**options):
    return cat(verbose=False, allow_writing_files=False, **options)


def named(size=400):
    X, y = noisy_line(size)
    return pd.DataFrame(X, columns=["floor area", "age", "noise"]), y


def lightgbm_booster(X, y):
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, y), 20)
    return booster, booster.predict


def xgboost_booster(X, y):
    booster = xgboost.train({}, xgboost.DMatrix(X, y, enable_categorical=True), 10)
    return booster, lambda X: booster.predict(xgboost.DMatrix(X, enable_categorical=True))


def fitting(estimator):
    def train(X, y):
        model = adapter_of(estimator).clone().fit(X, y)
        return model, model.predict

    return train


PREFIT = {
    "lightgbm.Booster": lightgbm_booster,
    "xgboost.Booster": xgboost_booster,
    "CatBoost": fitting(quiet_cat()),
    "LGBMRegressor": fitting(lgb()),
    "Pipeline": fitting(make_pipeline("passthrough", lgb())),
    "search": fitting(GridSearchCV(quiet_cat(), {"depth": [2]}, cv=2)),
}


@pytest.mark.parametrize("name", PREFIT)
def test_a_fitted_model_reads_columns_by_its_own_names(name):
    X, y = named()
    model, predict = PREFIT[name](X[:200], y[:200])
    reversed_rows = X.iloc[200:, ::-1].assign(further=1.0)
    risk = rb.InvCP(model, 2.0).calibrate(reversed_rows, y[200:])
    assert risk.assess() == rb.assess(y[200:], predict(X[200:]), tolerance=2.0)
    gate = rb.SelectiveRegressor(FrozenEstimator(model)).fit(reversed_rows, y[200:])
    for wrapper in (risk, gate):
        assert_allclose(wrapper.predict(reversed_rows), predict(X[200:]), rtol=1e-12)
    assert risk.compile().predict_one(X.iloc[0].to_dict())["prediction"] == pytest.approx(predict(X[:1])[0])
    with pytest.raises(ValueError, match="lacks the columns"):
        rb.InvCP(model, 2.0).calibrate(X.set_axis(list("abc"), axis=1), y)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", PREFIT)
def test_made_up_feature_names_are_none(name):
    X, y = named()
    assert feature_names(PREFIT[name](X, y)[0])[1:] == ("age", "noise")
    model, predict = PREFIT[name](X[:200].to_numpy(), y[:200])
    assert feature_names(model) is None
    X, y = X[200:], y[200:]
    assert_allclose(
        rb.ConformalRegressor(model).calibrate(X, y).predict(X), predict(X.to_numpy()), rtol=1e-12
    )


@pytest.mark.parametrize("train", [lightgbm_booster, xgboost_booster])
def test_boosters_take_categories_and_arrays(train):
    X, y = houses(300)
    X = X.astype({"town": "category"})
    booster, predict = train(X[:200], y[:200])
    model = rb.ConformalRegressor(booster).calibrate(X[200:], y[200:])
    assert_array_equal(model.predict(X), predict(X))
    assert model.compile().predict_one(X.iloc[1].to_dict())["prediction"] == predict(X)[1]
    X, y = named()
    booster, predict = train(X[:200], y[:200])
    X, y = X[200:], y[200:]
    assert_array_equal(
        rb.ConformalRegressor(booster).calibrate(X.to_numpy(), y).predict(X.to_numpy()), predict(X)
    )
    with pytest.raises(ValueError, match="call calibrate"):
        rb.ConformalRegressor(booster).fit(X, y)


class Holder:
    def __init__(self, booster):
        self.booster = booster

    def predict(self, X):
        return self.booster.predict(X)


@pytest.mark.parametrize("wrap", [lambda booster: booster, Holder, FrozenEstimator])
def test_a_copied_lightgbm_booster_keeps_its_best_iteration(wrap):
    X, y = noisy_line(600)
    booster = lightgbm.train(
        {"verbose": -1, "num_threads": 1},
        lightgbm.Dataset(X[:200], y[:200]),
        500,
        valid_sets=[lightgbm.Dataset(X[200:400], y[200:400])],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.num_trees() == booster.best_iteration + 50
    model = rb.ConformalRegressor(wrap(booster)).calibrate(X[400:], y[400:])
    assert_array_equal(model.predict(X), booster.predict(X, num_iteration=booster.best_iteration))


@pytest.mark.parametrize("final", [Ridge(), XGBRegressor(n_estimators=5), lgb()])
def test_steps_that_give_other_columns_are_refused(final, rng):
    X = pd.DataFrame({"level": rng.choice(list("abc"), 300)})
    y = (X["level"] == "b") + rng.normal(size=300) / 10
    model = rb.ConformalRegressor(make_pipeline(FunctionTransformer(pd.get_dummies), final)).fit(X, y)
    assert model.scoring_path_.startswith("partly fused")
    assert_allclose(model.predict(X), model.estimator_.predict(X), atol=1e-12)
    with pytest.raises(ValueError, match=r"level_d.*OneHotEncoder"):
        model.predict(pd.DataFrame({"level": list("bcd")}))


@pytest.mark.parametrize("wrapper", [rb.ConformalRegressor, rb.SelectiveRegressor])
@pytest.mark.parametrize(
    ("estimator", "key"),
    [
        (lgb(), "init_score"),
        (lgb(), "eval_init_score"),
        (XGBRegressor(), "base_margin"),
        (XGBRegressor(), "base_margin_eval_set"),
        (cat(), "baseline"),
        (Pipeline([("scale", StandardScaler()), ("model", lgb())]), "model__init_score"),
        (TransformedTargetRegressor(XGBRegressor()), "base_margin"),
        (GridSearchCV(lgb(), {}), "init_score"),
    ],
)
def test_offsets_are_refused(wrapper, estimator, key):
    X, y = noisy_line(100)
    with pytest.raises(ValueError, match=f"{key} gives each row an offset.*offset="):
        wrapper(estimator).fit(X, y, **{key: [X[:, 0]] if "eval" in key else X[:, 0]})


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("alias", ["base_margin", "log_years"])
def test_routed_offsets_are_refused(alias, nested):
    X, y = noisy_line(100)
    with sklearn.config_context(enable_metadata_routing=True):
        model = XGBRegressor().set_fit_request(base_margin=True if alias == "base_margin" else alias)
        with pytest.raises(ValueError, match="gives each row an offset"):
            rb.ConformalRegressor(make_pipeline(model) if nested else model).fit(X, y, **{alias: X[:, 0]})


def test_a_booster_that_still_shows_its_offset_is_refused():
    X, y = noisy_line(200)

    def train(init_score=None, **options):
        data = lightgbm.Dataset(X, y, init_score=init_score)
        return lightgbm.train({"verbose": -1}, data, 3, keep_training_booster=True, **options)

    with pytest.raises(ValueError, match="trained with an offset"):
        rb.ConformalRegressor(train(X[:, 0].copy())).calibrate(X, y)
    continued = train(init_model=train())
    X, y = noisy_line(200, seed=1)
    assert_array_equal(rb.ConformalRegressor(continued).calibrate(X, y).predict(X), continued.predict(X))


@pytest.mark.parametrize(
    "nest",
    [
        lambda frozen: make_pipeline(StandardScaler(), frozen),
        lambda frozen: TransformedTargetRegressor(make_pipeline(frozen)),
        lambda frozen: VotingRegressor([("frozen", frozen), ("fresh", Ridge())]),
        lambda frozen: GridSearchCV(frozen, {}),
    ],
)
def test_a_nested_frozen_model_cannot_be_retrained(nest):
    X, y = noisy_line(60)
    estimator = nest(FrozenEstimator(RandomForestRegressor(2).fit(X, y)))
    wrappers = [rb.ConformalRegressor(estimator, method=method) for method in METHODS[1:]]
    wrappers += [rb.SelectiveRegressor(estimator, uncertainty=name) for name in get_args(UncertaintyName)]
    for wrapper in wrappers:
        with pytest.raises(ValueError, match="must retrain"):
            wrapper.fit(X, y)


def test_frozen_transformers_are_retrained_around_and_frozen_models_left_unchanged():
    X, y = noisy_line(100)
    model = rb.ConformalRegressor(
        make_pipeline(FrozenEstimator(StandardScaler().fit(X)), Ridge()), method="cv+"
    )
    assert len({member[-1].intercept_ for member in model.fit(X, y).estimators_}) == 5
    forest = RandomForestRegressor(2).fit(X, y)
    assert_allclose(
        rb.ConformalRegressor(make_pipeline(FrozenEstimator(forest))).fit(X, y).predict(X), forest.predict(X)
    )
    assert forest.random_state is None


@pytest.mark.parametrize("alias", ["X_val", "held_rows"])
@pytest.mark.parametrize("uncertainty", ["plugin", "scross"])
def test_validation_rows_are_transformed_where_the_pipeline_would(uncertainty, alias):
    X, y = noisy_line(300)
    X, given = 1000 + 50 * X, []

    class Recorder(Ridge):
        def fit(self, X, y, X_val=None, y_val=None):
            given.append(y_val)
            return super().fit(X, y)

    with sklearn.config_context(enable_metadata_routing=True):
        final = Recorder().set_fit_request(X_val=True if alias == "X_val" else alias, y_val=True)
        pipeline = Pipeline([("scale", StandardScaler()), ("model", final)], transform_input=["X_val"])
        gate = rb.SelectiveRegressor(pipeline, uncertainty=uncertainty, n_jobs=2)
        gate.fit(X[:200], y[:200], y_val=y[200:], **{alias: X[200:]})
    assert_allclose(given[-1], (y[200:] - gate.estimator_.predict(X[200:])) ** 2)


@pytest.fixture
def leaves_no_trace(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.mark.usefixtures("leaves_no_trace")
@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("method", METHODS)
def test_catboost_with_every_method_and_score(method, score):
    X, y = houses(24 if method == "jackknife+" else 120)
    estimator = cat(cat_features=["town", "kind"])
    model = rb.ConformalRegressor(estimator, method=method, conformity_score=score, n_jobs=2, random_state=0)
    lower, upper = model.fit(X, y).predict_interval(X, confidence_level=0.7).T
    assert 0.5 < np.mean((lower <= y) & (y <= upper)) < 1
    members = model.estimators_ if method == "bootstrap" else [model.estimator_]
    assert_allclose(model.predict(X), np.mean([member.predict(X) for member in members], axis=0))
    assert estimator.get_params() == cat(cat_features=["town", "kind"]).get_params()


@pytest.mark.usefixtures("leaves_no_trace")
@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize("uncertainty", get_args(UncertaintyName))
def test_catboost_with_every_gate(uncertainty, in_pipeline):
    X, y = houses(200)
    estimator = cat(cat_features=["town", "kind"])
    estimator = make_pipeline(FunctionTransformer(), estimator) if in_pipeline else estimator
    gate = economical(rb.SelectiveRegressor(estimator, uncertainty=uncertainty, n_jobs=2, random_state=0))
    prediction, accepted, scores = gate.fit(X, y).select(X)
    assert accepted.mean() > 0.6
    assert np.ptp(scores) > 0
    assert np.corrcoef(prediction, y)[0, 1] > 0.7


def test_catboost_logs_and_writes_where_it_is_asked_to(tmp_path, capfd):
    X, y = noisy_line(60)
    rb.ConformalRegressor(cat(train_dir=str(tmp_path / "logs"))).fit(X, y, logging_level="Verbose")
    assert "learn:" in capfd.readouterr().out
    assert (tmp_path / "logs").is_dir()


@pytest.mark.usefixtures("leaves_no_trace")
def test_catboost_refusals():
    X, y = noisy_line(60)
    with pytest.raises(NotFittedError):
        rb.ConformalRegressor(cat()).calibrate(X, y)
    with pytest.raises(ValueError, match="not a regressor"):
        rb.ConformalRegressor(CatBoostClassifier()).fit(X, y > 0)
    with pytest.raises(ValueError, match=r"\(X, y\) pairs"):
        rb.SelectiveRegressor(cat(), uncertainty="plugin").fit(X, y, eval_set=Pool(X, y))


@pytest.mark.parametrize(
    "estimator",
    [
        lgb(n_estimators=60, application="l2"),
        lgb(n_estimators=60, loss="huber"),
        CatBoostRegressor(iterations=60, depth=2, learning_rate=0.3, objective="MAE"),
        make_pipeline(StandardScaler(), CatBoostRegressor(iterations=60, depth=2, learning_rate=0.3)),
    ],
)
def test_a_quantile_pair_is_trained_whatever_the_loss_is_called(estimator):
    X, y = noisy_line(1000)
    model = rb.ConformalRegressor(estimator, conformity_score="quantile", random_state=0).fit(X, y)
    width = np.diff(model.predict_interval(X))[:, 0]
    assert width[X[:, 1] > 1].mean() > 1.5 * width[X[:, 1] < -1].mean()


@pytest.mark.parametrize(
    ("alias", "main"),
    [
        ({"application": "quantile"}, {"objective": "quantile"}),
        ({"loss": "l1"}, {"objective": "l1"}),
        ({"app": "mse"}, {}),
        ({"mc": [-1, 0, 0]}, {"monotone_constraints": [-1, 0, 0]}),
        ({"seed": 3, "colsample_bytree": 0.5}, {"random_state": 3, "colsample_bytree": 0.5}),
    ],
)
def test_lightgbm_aliases_act_as_the_main_names(alias, main):
    X, y = noisy_line(300)
    first, second = (
        rb.SelectiveRegressor(lgb(**options), n_bootstraps=5, random_state=0).fit(X, y)
        for options in (alias, main)
    )
    assert_array_equal(first.predict(X), second.predict(X))
    mean = np.mean([member.predict(X) for member in first.estimators_], axis=0)
    assert np.allclose(first.predict(X), mean) == bool({"objective", "monotone_constraints"} & set(main))


def test_every_alias_that_lightgbm_has_is_listed():
    for name, aliases in adapter_of(lgb()).aliases.items():
        main = {"random_state": "seed", "n_jobs": "num_threads"}.get(name, name)
        assert {name, *aliases} == lightgbm.basic._ConfigAliases.get(main)


@pytest.mark.parametrize("name", ["monotone_constraints", "mc"])
def test_lightgbm_cannot_learn_monotone_quantiles(name):
    with pytest.raises(ValueError, match=r"monotone_constraints.*quantile_estimators"):
        rb.ConformalRegressor(lgb(**{name: [1, 0, 0]}), conformity_score="quantile").fit(*noisy_line(100))


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_the_multiprocessing_backend():
    X, y = noisy_line(100)
    model = rb.ConformalRegressor(RandomForestRegressor(3), method="cv+", n_jobs=2, random_state=0)
    expected = model.fit(X, y).predict_interval(X)
    with joblib.parallel_config(backend="multiprocessing"):
        assert_array_equal(model.fit(X, y).predict_interval(X), expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda cv: rb.ConformalRegressor(Ridge(), method="cv+", cv=cv),
        lambda cv: rb.ConformalRegressor(Ridge(), method="cv+", cv=RepeatedKFold(n_repeats=1)),
        lambda cv: rb.ConformalRegressor(make_pipeline(LassoCV(cv=cv)), method="cv+"),
        lambda cv: rb.SelectiveRegressor(Ridge(), uncertainty="scross", cv=cv),
    ],
)
def test_an_unseeded_splitter_follows_random_state(make):
    (X, y), cv = noisy_line(100), KFold(shuffle=True)
    first, again, other = (
        [member.predict(X) for member in make(cv).set_params(random_state=seed).fit(X, y).estimators_]
        for seed in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert cv.random_state is None


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_overlapping_fits_leave_the_process_as_it_was():
    """The second fit starts while the first has changed the settings, and ends after the first has ended."""
    X, y = noisy_line(60)
    first_inside, second_inside, first_done = (threading.Event() for _ in range(3))

    def fit(entered, leave):
        class Meddler(Ridge):
            def fit(self, X, y):
                with warnings.catch_warnings(action="ignore"), threadpool_limits(1, "blas"):
                    entered.set()
                    assert leave.wait(60)
                return super().fit(X, y)

        rb.ConformalRegressor(Meddler()).fit(X, y)

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        before = list(warnings.filters), blas_threads()
        first = pool.submit(fit, first_inside, second_inside)
        assert first_inside.wait(60)
        second = pool.submit(fit, second_inside, first_done)
        first.result()
        first_done.set()
        second.result()
        assert (warnings.filters, blas_threads()) == before


@pytest.mark.filterwarnings("ignore:`sklearn.utils.parallel.delayed`")  # its own filters race under threads
def test_many_fits_from_several_threads():
    X, y = noisy_line(200)

    def fit(estimator):
        model = rb.ConformalRegressor(estimator, method="cv+", n_jobs=2, random_state=0)
        return model.fit(X, y).predict_interval(X)

    estimators, interval = (
        [Ridge(), lgb(), HistGradientBoostingRegressor(max_iter=3)],
        sys.getswitchinterval(),
    )
    expected = list(map(fit, estimators))
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = list(warnings.filters), threadpool_info()
        sys.setswitchinterval(1e-5)
        try:
            results = list(pool.map(fit, estimators * 4))
        finally:
            sys.setswitchinterval(interval)
        assert (warnings.filters, threadpool_info()) == before
    assert_allclose(results, expected * 4)
