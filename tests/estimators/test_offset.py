"""An offset from a column, compared with giving it to each library by hand."""

import pickle
from typing import get_args

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import xgboost
from catboost import Pool
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import GammaRegressor, PoissonRegressor, Ridge, TweedieRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import riskbound as rb
from riskbound._adapters.registry import adapter_of
from riskbound._selective.fit import UncertaintyName
from tests.adapters.test_catboost import cat
from tests.adapters.test_fuse import lgb, xgb
from tests.samples import economical

pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names", "ignore:The argument 'eval_set' is deprecated"
)
FEATURES = ["age", "power"]


def claims(rows, seed=0):
    """A table with the offset in its middle, the counts, and their true means."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["age", "log years", "power"])
    mean = np.exp(X["log years"] + 0.5 + X["age"] / 2 - X["power"] / 4).to_numpy()
    return X, rng.poisson(mean).astype(float), mean


(X, y, _), (X_NEW, y_NEW, MEAN_NEW) = claims(400), claims(300, seed=1)
OFFSET, OFFSET_NEW = X["log years"].to_numpy(), X_NEW["log years"].to_numpy()


def by_hand(model, log):
    """The model trained with the offset in its library's own way, and its predictions for the new rows."""
    model, rows, link = adapter_of(model).clone(), X_NEW[FEATURES], np.exp if log else np.asarray
    library = type(model).__module__.partition(".")[0]
    if library == "xgboost":
        return model.fit(X[FEATURES], y, base_margin=OFFSET), model.predict(rows, base_margin=OFFSET_NEW)
    if library == "lightgbm":
        return model.fit(X[FEATURES], y, init_score=OFFSET), link(
            model.predict(rows, raw_score=True) + OFFSET_NEW
        )
    if library == "catboost":
        return model.fit(X[FEATURES], y, baseline=OFFSET), model.predict(Pool(rows, baseline=OFFSET_NEW))
    if not log:
        return model.fit(X[FEATURES], y - OFFSET), model.predict(rows) + OFFSET_NEW
    model.fit(X[FEATURES], y / np.exp(OFFSET), sample_weight=np.exp(OFFSET))
    return model, model.predict(rows) * np.exp(OFFSET_NEW)


MODELS = {
    "xgb": (xgb(base_score=1000.0), False),
    "xgb poisson": (xgb(objective="count:poisson"), True),
    "xgb tweedie": (xgb(objective="reg:tweedie"), True),
    "lgb": (lgb(), False),
    "lgb poisson": (lgb(objective="poisson"), True),
    "cat": (cat(random_seed=0), False),
    "cat poisson": (cat(loss_function="Poisson", random_seed=0), True),
    "ridge": (Ridge(), False),
    "poisson": (PoissonRegressor(alpha=0), True),
    "hgb poisson": (HistGradientBoostingRegressor(loss="poisson", max_iter=5), True),
}


def trained(estimator, rows=X, labels=y, offset="log years", **fit_params):
    return rb.ConformalRegressor(estimator, offset=offset, calibration_size=0).fit(rows, labels, **fit_params)


@pytest.mark.parametrize("name", MODELS)
def test_fit_and_calibrate_predict_as_the_library_does(name, tmp_path):
    fitted, expected = by_hand(*MODELS[name])
    model = trained(MODELS[name][0]).calibrate(X_NEW, y_NEW)
    adopted = rb.ConformalRegressor(fitted, offset="log years").calibrate(X_NEW.assign(other="a"), y_NEW)
    frozen = rb.SelectiveRegressor(FrozenEstimator(fitted), offset=1).fit(X_NEW.to_numpy(), y_NEW)
    assert type(model.estimator_.estimator) is type(fitted)
    for each in (model, adopted, frozen):
        assert_allclose(each.predict(X_NEW.to_numpy()), expected, rtol=1e-5, atol=1e-5)
    for each in (model, adopted):
        each.compile().save(tmp_path / "model")
        compiled = rb.CompiledModel.load(tmp_path / "model")
        for table in (X_NEW.iloc[:, ::-1], pl.from_pandas(X_NEW)):
            assert_allclose(compiled.predict(table)["prediction"], expected, rtol=1e-5, atol=1e-5)
        assert compiled.predict_one(X_NEW.iloc[0].to_dict())["prediction"] == pytest.approx(expected[0], 1e-5)
        assert_allclose(each.estimator_.predict(X_NEW), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_training_rows_are_recognised(name):
    with pytest.raises(ValueError, match="was trained on"):
        rb.ConformalRegressor(by_hand(*MODELS[name])[0], offset="log years").calibrate(X, y)


@pytest.mark.filterwarnings("ignore:.*`booster=dart` is deprecated")
def test_dart_gets_the_offset_once():
    model = trained(xgb(booster="dart", rate_drop=0.3, objective="count:poisson"))
    rows = xgboost.DMatrix(X_NEW[FEATURES], base_margin=OFFSET_NEW)
    for each in (model, model.estimator_):
        assert_allclose(
            each.predict(X_NEW), model.estimator_.estimator.get_booster().predict(rows), rtol=1e-5
        )


@pytest.mark.parametrize(
    "options",
    [
        *({"objective": name} for name in ("Poisson", "xentropy", "xentlambda", "l1", None)),
        {"reg_sqrt": True},
        {"objective": "poisson", "reg_sqrt": True},
    ],
    ids=str,
)
def test_lightgbms_link_is_known_before_it_is_fitted(options):
    """The quantile models take their scale from it."""
    model = lgb(**options)
    before = adapter_of(model).link()
    assert before == adapter_of(model.fit(X, (y + 1) / (y + 2))).link()


def test_the_fitted_wrapper_is_an_ordinary_estimator():
    wrapper = trained(PoissonRegressor()).estimator_
    assert_allclose(clone(wrapper).fit(X, y).predict(X_NEW), wrapper.predict(X_NEW))


def test_boosters():
    rows = X[FEATURES]
    first = xgboost.train({"objective": "count:poisson"}, xgboost.DMatrix(rows, y, base_margin=OFFSET), 5)
    data = lightgbm.Dataset(rows, y, init_score=OFFSET)
    second = lightgbm.train({"objective": "poisson", "verbose": -1}, data, 5, keep_training_booster=True)
    for booster, expected in [
        (first, first.predict(xgboost.DMatrix(X_NEW[FEATURES], base_margin=OFFSET_NEW))),
        (second, second.predict(X_NEW[FEATURES]) * np.exp(OFFSET_NEW)),
    ]:
        model = rb.ConformalRegressor(booster, offset="log years").calibrate(X_NEW, y_NEW)
        assert_allclose(model.predict(X_NEW), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("estimator", "power"),
    [(PoissonRegressor(), 1), (GammaRegressor(), 2), (TweedieRegressor(power=1.4), 1.4)],
)
def test_a_generalised_linear_model_minimises_the_loss_with_the_offset(estimator, power, rng):
    labels, weights, design = y + 0.5, rng.uniform(size=len(y)), np.c_[np.ones(len(y)), X[FEATURES]]

    def gradient(coefficients):
        mean = np.exp(design @ coefficients + OFFSET)
        slopes = weights * (mean - labels) * mean ** (1 - power) / weights.sum()
        return design.T @ slopes + np.r_[0, coefficients[1:]]

    model = trained(clone(estimator).set_params(tol=1e-10), labels=labels, sample_weight=weights).estimator_
    fitted = model.estimator
    assert_allclose([fitted.intercept_, *fitted.coef_], optimize.root(gradient, np.zeros(3)).x, atol=1e-6)
    assert fitted.alpha == 1


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", ["xgb poisson", "lgb poisson", "poisson", "ridge"])
def test_it_reaches_the_last_step_of_nested_pipelines(name, routing, rng):
    final, weights, scaled = clone(MODELS[name][0]), rng.uniform(size=len(y)), X.copy()
    scaled[FEATURES] = StandardScaler().fit_transform(X[FEATURES])
    expected = trained(final, scaled, sample_weight=weights).predict(scaled)
    with sklearn.config_context(enable_metadata_routing=routing):
        scaler = StandardScaler()
        if routing:
            final.set_fit_request(sample_weight=True), scaler.set_fit_request(sample_weight=False)
        pipeline = Pipeline([("scale", scaler), ("rest", Pipeline([("model", final)]))])
        model = trained(pipeline, **{"sample_weight" if routing else "rest__model__sample_weight": weights})
    assert_allclose(model.predict(X), expected, rtol=1e-5, atol=1e-5)
    assert model.scoring_path_.startswith("fused")
    assert type(model.estimator_.estimator[-1][-1]) is type(final)


def test_under_a_transformed_target_it_is_on_the_transformed_scale():
    model = trained(TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp), labels=y + 1)
    logs = Ridge().fit(X[FEATURES], np.log(y + 1) - OFFSET).predict(X_NEW[FEATURES])
    assert_allclose(model.predict(X_NEW), np.exp(logs + OFFSET_NEW))


def test_sparse_rows():
    rows = sparse.csr_matrix(X.to_numpy())
    model = trained(MODELS["lgb poisson"][0], rows, offset=1)
    assert_allclose(model.predict(rows), trained(MODELS["lgb poisson"][0]).predict(X))
    assert model.scoring_path_.startswith("partly fused")


def halved(rows):
    return rows / 2


@pytest.mark.parametrize("name", [*MODELS, "xgb with its own start"])
def test_a_model_behind_a_step_without_a_reader_is_partly_fused(name):
    pipeline = make_pipeline(FunctionTransformer(halved), MODELS[name][0] if name in MODELS else xgb())
    model = trained(pipeline).calibrate(X_NEW, y_NEW)
    compiled, expected = pickle.loads(pickle.dumps(model.compile())), model.estimator_.predict(X)
    assert model.scoring_path_.startswith("partly fused")
    rounding = 1e-3 if name == "xgb" else 1e-5  # of a float32 sum that starts from a base score of 1000
    assert_allclose(compiled.predict(X)["prediction"], expected, rtol=1e-5, atol=rounding)
    assert compiled.predict_one(X.iloc[0].to_dict())["prediction"] == model.predict(X)[0]
    with pytest.raises(ValueError, match="offset in column"):
        model.predict(X.assign(**{"log years": np.nan}))


def test_a_base_score_that_swamps_the_trees_leaves_the_model_native():
    pipeline = make_pipeline(FunctionTransformer(halved), xgb(base_score=1e7))
    assert trained(pipeline).scoring_path_.startswith("native")


def test_partly_fused_quantile_models_and_folds_keep_the_offset():
    options = {
        "offset": "log years",
        "conformity_score": "quantile",
        "method": "cv+",
        "cv": 2,
        "random_state": 0,
    }
    partly, wholly = (
        rb.ConformalRegressor(make_pipeline(step, MODELS["lgb poisson"][0]), shuffle=False, **options).fit(
            X, y
        )
        for step in (FunctionTransformer(halved), FunctionTransformer())
    )
    assert partly.scoring_path_.startswith("partly fused")
    assert_allclose(partly.predict_interval(X_NEW), wholly.predict_interval(X_NEW), atol=1e-12)


def test_validation_sets_have_their_offsets():
    def loss(model):
        mean = model.predict(X_NEW)
        return np.mean(mean - y_NEW * np.log(mean))

    watched = [(X_NEW, y_NEW)]
    model = trained(MODELS["xgb poisson"][0], eval_set=watched, verbose=False)
    reported = model.estimator_.estimator.evals_result()["validation_0"]["poisson-nloglik"][-1]
    assert reported == pytest.approx(-stats.poisson.logpmf(y_NEW, model.predict(X_NEW)).mean(), 1e-4)
    for given in (
        {"eval_set": watched},
        {"eval_X": X_NEW, "eval_y": y_NEW},
        {"eval_X": (X_NEW,), "eval_y": (y_NEW,)},
    ):
        model = trained(MODELS["lgb poisson"][0], **given)
        assert model.estimator_.estimator.evals_result_["valid_0"]["poisson"][-1] == pytest.approx(
            loss(model)
        )
    model = trained(MODELS["cat poisson"][0], eval_set=watched[0])
    assert model.estimator_.estimator.best_score_["validation"]["Poisson"] == pytest.approx(loss(model), 1e-4)
    with sklearn.config_context(enable_metadata_routing=True):
        final = HistGradientBoostingRegressor(loss="poisson", max_iter=5, early_stopping=True)
        steps = [("scale", StandardScaler()), ("model", final.set_fit_request(X_val=True, y_val=True))]
        model = trained(Pipeline(steps, transform_input=["X_val"]), X_val=X_NEW, y_val=y_NEW)
    of_rates = (loss(model) + np.mean(y_NEW * OFFSET_NEW)) / np.exp(OFFSET_NEW).mean()
    assert -model.estimator_.estimator[-1].validation_score_[-1] == pytest.approx(of_rates)


def doubled(X):
    return X.assign(**{"log years": X["log years"] + np.log(2)})


@pytest.mark.parametrize("score", ["absolute", "signed", "normalized", "quantile"])
@pytest.mark.parametrize("method", ["split", "cv+", "jackknife+", "bootstrap"])
def test_every_method_and_score(method, score):
    size = 30 if method == "jackknife+" else None
    model = rb.InvCP(MODELS["lgb poisson"][0], 2.0, offset="log years", method=method, conformity_score=score)
    model = economical(model.set_params(random_state=0)).fit(X[:size], y[:size])
    assert_allclose(model.predict(doubled(X_NEW)), 2 * model.predict(X_NEW))
    lower, upper = model.predict_interval(X_NEW, confidence_level=0.8).T
    assert 0.65 < np.mean((lower <= y_NEW) & (y_NEW <= upper)) < 0.97
    if score == "quantile":
        assert (upper - lower)[OFFSET_NEW > 1].mean() > 3 * (upper - lower)[OFFSET_NEW < -1].mean()


@pytest.mark.parametrize("uncertainty", get_args(UncertaintyName))
def test_every_gate_keeps_the_offset_as_it_is(uncertainty):
    options = {"offset": "log years", "uncertainty": uncertainty, "random_state": 0}
    gate = economical(rb.SelectiveRegressor(MODELS["xgb poisson"][0], **options)).fit(X, y)
    assert_allclose(gate.predict(doubled(X_NEW)), 2 * gate.predict(X_NEW), rtol=1e-5)
    gate = economical(rb.SelectiveRegressor(Ridge(), **options)).fit(X, y)
    before, after = gate.select(X_NEW), gate.select(doubled(X_NEW))
    assert_allclose(after.prediction, before.prediction + np.log(2))
    if uncertainty in ("plugin", "scross"):
        assert_allclose(after.uncertainty, before.uncertainty)


@pytest.mark.parametrize(
    "make",
    [
        lambda level: cat(loss_function=f"Quantile:alpha={level}"),
        lambda level: lgb(objective="quantile", alpha=level),
    ],
)
def test_given_quantile_models_are_of_the_rate(make):
    main, sides = by_hand(*MODELS["lgb poisson"])[0], [make(0.05), make(0.95)]
    options = {"offset": "log years", "conformity_score": "quantile", "quantile_estimators": sides}
    first = rb.ConformalRegressor(main, **options, calibration_size=0).fit(X, y, eval_set=[(X_NEW, y_NEW)])
    for side in sides:
        side.fit(X[FEATURES], y / np.exp(OFFSET), sample_weight=np.exp(OFFSET))
    for model in (first, rb.ConformalRegressor(main, **options)):
        middle = model.calibrate(X_NEW, y_NEW).predict_interval
        assert_allclose(middle(doubled(X)).mean(axis=1), 2 * middle(X).mean(axis=1))


def test_a_poisson_model_reports_the_risk_that_it_has():
    """The true risk follows from the Poisson law of many more rows."""
    population, _, mean = claims(5000, seed=2)
    reported, bounds, truths = [], [], []
    for seed in range(40):
        rows, counts, _ = claims(1000, seed=10 + seed)
        model = rb.InvCP(PoissonRegressor(alpha=0), 2.0, offset="log years", random_state=seed).fit(
            rows, counts
        )
        report, centre = model.assess(), model.predict(population)
        inside = stats.poisson.cdf(np.floor(centre + 2), mean) - stats.poisson.cdf(
            np.ceil(centre - 2) - 1, mean
        )
        reported.append(report.risk), bounds.append(report.upper), truths.append(1 - inside.mean())
    assert np.mean(reported) == pytest.approx(np.mean(truths), abs=0.015)
    assert np.mean(np.greater_equal(bounds, truths)) >= 0.9
    assert np.mean(truths) < 0.185  # the true means would miss 17.7% of the counts


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_an_offset_that_is_not_finite_is_refused(value):
    model, rows = trained(PoissonRegressor()).calibrate(X_NEW, y_NEW), X.copy()
    rows.loc[7, "log years"] = value
    for call in (model.predict, model.estimator_.predict, lambda rows: trained(Ridge(), rows)):
        with pytest.raises(ValueError, match=r"offset in column 'log years'"):
            call(rows)
    with pytest.raises(ValueError, match="offset in column"):
        model.compile().predict_one(rows.loc[7].to_dict())


def test_refusals():
    for estimator, message in [
        (VotingRegressor([("ridge", Ridge())]), "VotingRegressor has no exact way"),
        (make_pipeline(TweedieRegressor(power=1, link="identity")), "TweedieRegressor has no exact way"),
        (lgb(boosting_type="rf"), "LGBMRegressor has no exact way"),
        (GridSearchCV(xgb(), {}), "without the offset"),
    ]:
        with pytest.raises(ValueError, match=message):
            trained(estimator)
    for offset, message in [
        ("years", "no column 'years'"),
        (OFFSET, "put it in a column"),
        (True, "is a bool"),
    ]:
        with pytest.raises(ValueError, match=message):
            trained(Ridge(), offset=offset)
    for fitted, message in [(Ridge().fit(X, y), "count twice"), (np.sum, "applies the column itself")]:
        with pytest.raises(ValueError, match=message):
            rb.ConformalRegressor(fitted, offset="log years").calibrate(X_NEW, y_NEW)
    with pytest.raises(ValueError, match="offset has changed"):
        trained(Ridge()).set_params(offset="age").calibrate(X_NEW, y_NEW)
    with pytest.raises(ValueError, match="no column 'log years'"):
        trained(xgb(), eval_set=[(X_NEW[FEATURES], y_NEW)])
    logged = TransformedTargetRegressor(lgb(), func=np.log1p, inverse_func=np.expm1)
    pair = {"conformity_score": "quantile", "quantile_estimators": (lgb(), lgb())}
    with pytest.raises(ValueError, match="another scale"):
        rb.ConformalRegressor(logged, offset="log years", **pair).fit(X, y)
