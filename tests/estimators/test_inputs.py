"""Inputs that break other libraries, for every estimator that they can reach."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import riskbound as rb
from tests.samples import Witness, economical, house_pipeline, houses, noisy_line

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.InfiniteIntervalWarning")

KINDS = {
    "split": lambda model: rb.ConformalRegressor(model, random_state=0),
    "cv+": lambda model: rb.InvCP(model, 1.0, method="cv+", random_state=0),
    "bootstrap": lambda model: rb.InvCP(
        model, 1.0, method="bootstrap", conformity_score="signed", random_state=0
    ),
    "normalized": lambda model: rb.InvCP(model, 1.0, conformity_score="normalized", random_state=0),
    "auto": lambda model: rb.SelectiveRegressor(model, tolerance=1.0, random_state=0),
    "doubt_int": lambda model: rb.SelectiveRegressor(model, uncertainty="doubt_int", random_state=0),
    "scross": lambda model: rb.SelectiveRegressor(model, uncertainty="scross", random_state=0),
}


@pytest.fixture(params=KINDS)
def wrap(request):
    return lambda model: economical(KINDS[request.param](model))


@pytest.fixture(params=["split", "normalized", "auto"])
def wrap_fitted(request):
    """The estimators that take a model fitted elsewhere."""
    return KINDS[request.param]


def results(model, X):
    """Everything that the estimator says of X, as one matrix."""
    if isinstance(model, rb.SelectiveRegressor):
        return np.column_stack(model.select(X))
    columns = [model.predict(X), model.predict_interval(X, confidence_level=0.8)]
    return np.column_stack([*columns, model.miscoverage(X)] if isinstance(model, rb.InvCP) else columns)


def assert_same(first, second):
    np.testing.assert_allclose(first, second, rtol=1e-7, atol=1e-9)


@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_forms_of_labels(wrap):
    X, y = noisy_line(120)
    y = np.round(4 * y)
    expected = results(wrap(Ridge()).fit(X, y), X)
    index = np.arange(120)[::-1]
    for labels in (
        y.astype(np.float32),
        y.astype(int).tolist(),
        pd.Series(y, index, "Int64"),
        y[:, None],
        pl.Series(y),
    ):
        assert_same(results(wrap(Ridge()).fit(X, labels), X), expected)


def test_labels_near_a_billion(wrap):
    X, y = noisy_line(200)
    near, far = (results(wrap(Ridge()).fit(X, y + offset), X) for offset in (0, 1e9))
    assert np.median(np.abs(far - 1e9 * (far > 1e8) - near), axis=0).max() < 0.05


def test_mostly_zero_labels(wrap):
    X, _ = noisy_line(300)
    model = wrap(DecisionTreeRegressor(random_state=0)).fit(X, np.where(X[:, 0] > 0.84, 1.0, 0.0))
    found = results(model, X)
    assert np.isfinite(found).all()
    assert (
        found[:, 1].mean() >= 0.75
        if isinstance(model, rb.SelectiveRegressor)
        else np.ptp(found[X[:, 0] < 0, :3]) == 0
    )


def test_a_model_that_returns_a_column(wrap):
    class Columnar(LinearRegression):
        def predict(self, X):
            return super().predict(X)[:, None]

    X, y = noisy_line(120)
    assert_same(results(wrap(Columnar()).fit(X, y), X), results(wrap(LinearRegression()).fit(X, y), X))


def test_forms_of_arrays_work_and_are_never_modified(wrap, tmp_path):
    X, y = noisy_line(120)
    X = X.astype(np.float32).astype(float)
    np.save(tmp_path / "X.npy", X)
    y.flags.writeable = False
    tree = DecisionTreeRegressor(max_depth=1)
    expected = results(wrap(tree).fit(X, y), X)
    mapped, strided = np.load(tmp_path / "X.npy", mmap_mode="r"), np.repeat(X, 2, axis=1)[:, ::2]
    for table in (
        X.tolist(),
        np.asfortranarray(X),
        strided,
        mapped,
        sparse.coo_matrix(X),
        sparse.csc_array(X),
    ):
        assert_same(results(wrap(tree).fit(table, y), table), expected)
    np.testing.assert_array_equal(strided, mapped)


def test_frames_of_every_library_with_text_categories_and_gaps(wrap):
    X, y = houses(200)
    expected = results(wrap(house_pipeline()).fit(X, y), X)
    for table in (X.set_axis([7] * 200), pl.from_pandas(X)):
        assert_same(results(wrap(house_pipeline()).fit(table, y), table), expected)
    arrow, to_pandas = pa.Table.from_pandas(X), FunctionTransformer(lambda table: table.to_pandas())
    # No gate corrects its mean behind a step that it does not know.
    expected = results(wrap(make_pipeline(FunctionTransformer(lambda X: X), house_pipeline())).fit(X, y), X)
    assert_same(results(wrap(make_pipeline(to_pandas, house_pipeline())).fit(arrow, y), arrow), expected)


def test_documents_for_a_vectorizer(wrap, rng):
    documents = [" ".join(rng.choice(["aa", "bb", "cc"], 6)) for _ in range(150)]
    y = np.array([text.count("aa") for text in documents]) + 0.1 * rng.normal(size=150)
    model = wrap(make_pipeline(CountVectorizer(), Ridge())).fit(documents, y)
    assert np.abs(results(model, documents)[:, 0] - y).max() < 0.5
    assert model.compile().predict_one(documents[0])["prediction"] == pytest.approx(
        model.predict(documents)[0]
    )


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_columns_are_matched_by_name(wrap, library):
    X, y = noisy_line(120)
    X = pd.DataFrame(X, columns=["a", "<b>x</b>", "$x$"])
    model = wrap(Ridge()).fit(library(X), y)
    assert_same(results(model, library(X.iloc[:, ::-1].assign(extra=1))), results(model, library(X)))
    with pytest.raises(ValueError, match=r"lacks the columns \['\$x\$'\]"):
        results(model, library(X.iloc[:, :2]))


@pytest.mark.parametrize("estimator", [Ridge(), lightgbm.LGBMRegressor(n_estimators=5, verbose=-1)])
def test_calibrate_matches_columns_to_a_model_fitted_elsewhere(wrap_fitted, estimator):
    X, y = noisy_line(300)
    X = pd.DataFrame(X, columns=["floor area", "b", "c"])
    fitted = clone(estimator).fit(X[:100], y[:100])
    reordered = wrap_fitted(fitted).calibrate(X.iloc[100:, ::-1], y[100:])
    assert_same(results(reordered, X), results(wrap_fitted(fitted).calibrate(X[100:], y[100:]), X))
    with pytest.raises(ValueError, match="lacks the columns"):
        wrap_fitted(fitted).calibrate(X.iloc[100:, :2], y[100:])


@pytest.mark.parametrize(
    "estimator",
    [XGBRegressor(n_estimators=5, enable_categorical=True), HistGradientBoostingRegressor(max_iter=5)],
)
def test_categories_relabelled_or_coded_in_another_order(wrap, estimator):
    X, y = houses(200)
    X["town"] = X["town"].astype("category")
    model = wrap(estimator).fit(X, y)
    recoded = X.assign(town=X["town"].cat.reorder_categories(["south", "north", "east"]))
    assert_same(results(model, recoded), results(model, X))
    text, _ = houses(200)
    renamed = text.assign(town=text["town"].map({"north": "z", "south": "a", "east": "m"}))
    assert_same(*(results(wrap(house_pipeline()).fit(table, y), table) for table in (text, renamed)))


def test_bad_labels_are_refused_and_leave_a_fitted_object_as_it_was(wrap):
    X, y = noisy_line(120)
    model = wrap(Ridge()).fit(X, y)
    before = results(model, X)
    bad = {
        "missing": np.append(y[1:], np.nan),
        "infinite": np.append(y[1:], np.inf),
        "119 rows": y[1:],
        "several columns": X,
    }
    for cause, labels in bad.items():
        with pytest.raises(ValueError, match=cause):
            model.fit(X[:, :2], labels)
    with pytest.raises(ValueError, match="no rows"):
        model.fit(X[:0], y[:0])
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((120, 5), np.nan), y)
    assert_same(results(model, X), before)
    assert model.n_features_in_ == 3


def test_predictions_that_are_not_finite_are_refused(wrap):
    class Fragile(LinearRegression):
        def predict(self, X):
            return np.where(X[:, 0] > 50, np.nan, super().predict(X))

    model = wrap(Fragile()).fit(*noisy_line(120))
    with pytest.raises(ValueError, match=r"prediction has \d+ missing .*first at row 70000"):
        results(model, np.vstack([np.zeros((70_000, 3)), [[99, 0, 0]]]))


def test_no_test_rows_give_an_empty_result(wrap):
    X, y = houses(120)
    model = wrap(house_pipeline()).fit(X, y)
    assert results(model, X[:0]).shape == (0, results(model, X).shape[1])
    assert model.compile().predict(X[:0]).shape == (0, len(model.compile().columns))


@pytest.mark.parametrize("method", ["split", "cv+", "jackknife+", "bootstrap"])
def test_too_few_rows_give_infinite_intervals_and_one_warning(method):
    X, y = noisy_line(6)
    model = economical(rb.ConformalRegressor(Ridge(), method=method, random_state=0), 2, None).fit(X, y)
    compiled, rows = model.compile(), np.zeros((70_000, 3))
    for upper in (
        lambda: model.predict_interval(rows)[:, 1],
        lambda: compiled.predict(rows)["upper"],
        lambda: compiled.predict_one(X[0])["upper"],
    ):
        with pytest.warns(rb.InfiniteIntervalWarning, match="at least 9") as caught:
            assert np.isinf(upper()).all()
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("factor", [1e-300, 1e300])
def test_likelihood_ratios_on_any_scale(factor):
    X, y = noisy_line(200)
    plain, scaled = (
        rb.InvCP(
            Ridge(),
            1.0,
            method="cv+",
            likelihood_ratio=lambda X, unit=unit: unit * np.exp(X[:, 1]),
            random_state=0,
        ).fit(X, y)
        for unit in (1, factor)
    )
    assert_same(results(scaled, X), results(plain, X))
    assert scaled.assess(X).upper == pytest.approx(plain.assess(X).upper)


def test_a_fitted_log_target_pipeline_is_judged_in_the_labels_units(wrap_fitted):
    X, y = houses(500)
    fitted = TransformedTargetRegressor(house_pipeline(), func=np.log, inverse_func=np.exp).fit(
        X[:200], y[:200]
    )
    model = wrap_fitted(fitted).calibrate(X[200:], y[200:])
    assert_same(model.predict(X), fitted.predict(X))
    if isinstance(model, rb.InvCP):
        assert model.assess().misses == np.sum(np.abs(y[200:] - fitted.predict(X[200:])) > 1)


def test_later_changes_to_the_model_or_the_data_do_not_reach_a_calibrated_object(wrap_fitted):
    X, y = noisy_line(300)
    fitted, X_held, y_held = (
        make_pipeline(FunctionTransformer(), Ridge()).fit(X[:100], y[:100]),
        X[100:].copy(),
        y[100:].copy(),
    )
    model = wrap_fitted(fitted).calibrate(X_held, y_held)
    before = pickle.loads(pickle.dumps(model))
    fitted.fit(X, -y)
    X_held[:], y_held[:] = 0, 0
    for each in (model, before):
        each.set_params(**({"coverage": 0.5} if isinstance(each, rb.SelectiveRegressor) else {}))
    assert_same(results(model, X), results(before, X))
    if isinstance(model, rb.InvCP):
        assert model.assess() == before.assess()


def test_calibrating_on_training_rows_is_an_error(wrap_fitted):
    X, y = houses(300)
    model = wrap_fitted(house_pipeline()).fit(X[:200], y[:200])
    before = results(model, X)
    for rows in (slice(200), slice(40), slice(150, 300)):
        with pytest.raises(ValueError, match="fit trained on"):
            model.calibrate(X[rows], y[rows])
    assert_same(results(model, X), before)
    assert not np.array_equal(results(model.calibrate(X[200:], y[200:]), X), before)


def test_a_table_that_merely_repeats_rows_still_calibrates(wrap_fitted, rng):
    X = rng.integers(0, 5, (92, 4))[rng.integers(92, size=1000)]
    y = np.clip(np.round(X.mean(axis=1) + 0.6 * rng.normal(size=1000)), 0, 4)
    model = wrap_fitted(Ridge()).set_params(calibration_size=0).fit(X[:700], y[:700])
    assert np.isfinite(results(model.calibrate(X[700:], y[700:]), X)).all()
    with pytest.raises(ValueError, match="fit trained on"):
        model.calibrate(X[:700], y[:700])


def test_an_unseeded_shuffling_splitter_is_asked_once():
    X = np.arange(60.0)[:, None]
    assert (
        rb.InvCP(Witness(), 1.0, method="cv+", cv=KFold(3, shuffle=True)).fit(X, np.zeros(60)).assess().misses
        == 0
    )
    gate = rb.SelectiveRegressor(Witness(), uncertainty="conformal_width", cv=KFold(3, shuffle=True)).fit(
        X, np.zeros(60)
    )
    assert gate.threshold_ == 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "cv+"},
        {"method": "cv+", "cv": LeaveOneGroupOut()},
        {"method": "jackknife+"},
        {"method": "bootstrap"},
        {"shuffle": False},
    ],
)
def test_no_group_lies_on_both_sides_and_bounds_count_groups(options, rng):
    ids = rng.integers(12, size=240)
    model = rb.InvCP(Witness(), 1.0, random_state=0, **options)
    report = model.fit(ids[:, None], np.zeros(240), groups=[f"cell {at}" for at in ids]).assess()
    assert report.misses == 0
    assert report.effective_n <= report.n_groups <= 12
    assert report.upper > 0.2


@pytest.mark.parametrize("uncertainty", ["auto", "doubt_var", "conformal_width"])
def test_a_gate_keeps_groups_apart(uncertainty, rng):
    ids = rng.integers(16, size=240)
    gate = rb.SelectiveRegressor(Witness(), uncertainty=uncertainty, random_state=0).fit(
        ids[:, None], np.zeros(240), groups=ids
    )
    assert gate.frontier().mse.max() == 0
    for member in gate.estimators_:
        copies = np.bincount(member.ids_, minlength=16) / np.bincount(ids)
        np.testing.assert_array_equal(copies, copies.round())
    with pytest.raises(ValueError, match="groups"):
        gate.calibrate(ids[:, None] + 0.5, np.zeros(240), groups=ids)


def test_a_splitter_that_cuts_through_groups_is_refused():
    with pytest.raises(ValueError, match="both sides"), pytest.warns(UserWarning, match="ignored"):
        rb.ConformalRegressor(Ridge(), method="cv+", cv=KFold()).fit(
            *noisy_line(40), groups=np.arange(40) % 8
        )


@pytest.mark.parametrize("route", ["direct", "step", "routing"])
def test_sample_weights_are_cut_for_each_model_and_validation_data_is_not(wrap, route):
    X, Witness.fits = np.arange(60.0)[:, None], []
    params = {"sample_weight": pd.Series(X[:, 0] + 1, index=np.arange(60)[::-1])}
    with sklearn.config_context(enable_metadata_routing=route == "routing"):
        estimator = Witness().set_fit_request(sample_weight=True) if route == "routing" else Witness()
        if route == "step":
            estimator, params = (
                make_pipeline(estimator),
                {"witness__sample_weight": params["sample_weight"].tolist()},
            )
        model = wrap(estimator)
        (make_pipeline(model) if route == "routing" else model).fit(X, np.zeros(60), **params)
    assert Witness.fits
    for fitted in Witness.fits:
        np.testing.assert_array_equal(fitted.weights_, fitted.ids_ + 1)
    if isinstance(model, rb.InvCP):
        assert model.assess().effective_n == model.assess().n


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_early_stopping_is_passed_on_and_the_best_iteration_predicts(wrap, library):
    X, y = noisy_line(400)
    params = {"eval_set": [(X[300:], y[300:])]}
    if library == "xgboost":
        estimator, params["verbose"] = XGBRegressor(n_estimators=300, early_stopping_rounds=3), False
    else:
        estimator = lightgbm.LGBMRegressor(n_estimators=300, learning_rate=0.5, verbose=-1)
        params["callbacks"] = [lightgbm.early_stopping(3, verbose=False)]
    model = wrap(estimator).set_params(n_jobs=2).fit(X[:300], y[:300], **params)
    stops = [
        getattr(member, "best_iteration", None) or member.best_iteration_ for member in model.estimators_
    ]
    assert max(stops) < 60
    assert model.scoring_path_.startswith("fused")
    if model.estimator_ is not None:
        np.testing.assert_allclose(model.predict(X), model.estimator_.predict(X), atol=1e-5)


def test_another_level_tolerance_or_coverage_retrains_nothing(wrap):
    class Counted(RegressorMixin, BaseEstimator):
        fits = 0

        def fit(self, X, y):
            Counted.fits += 1
            self.inner_ = Ridge().fit(X, y)
            return self

        def predict(self, X):
            return self.inner_.predict(X)

    X, y = noisy_line(200)
    model = wrap(Counted()).fit(X, y)
    fits, before = Counted.fits, results(model, X)
    if isinstance(model, rb.SelectiveRegressor):
        assert results(model.set_params(coverage=0.3, tolerance=2.0), X)[:, 1].mean() < before[:, 1].mean()
    else:
        assert (model.predict_interval(X, confidence_level=0.5)[:, 1] < before[:, 2]).all()
    if isinstance(model, rb.InvCP):
        assert model.assess().risk > model.set_params(tolerance=3.0).assess().risk
    assert Counted.fits == fits


def test_long_tables_are_scored_in_chunks_with_the_same_result(wrap):
    class Watched(Ridge):
        longest = 0

        def predict(self, X):
            Watched.longest = max(Watched.longest, len(X))
            return super().predict(X)

    X, y = noisy_line(60)
    model = wrap(Watched()).fit(X, y)
    assert_same(results(model, np.tile(X, (1200, 1)))[-60:], results(model, X))
    assert Watched.longest <= 1 << 16


@pytest.mark.parametrize("score", ["absolute", "signed", "normalized"])
def test_a_tie_of_labels_is_not_lost_to_rounding(score):
    X, y = np.zeros((100, 1)), np.array([0.1] * 30 + [1.1] * 70)
    assert 1.1 - (1.1 - 0.1) > 0.1
    model = rb.InvCP(
        DummyRegressor(strategy="median").fit(X, y),
        rb.Limits(0.1 + 1e-16, 9),
        conformity_score=score,
        random_state=0,
    )
    assert model.calibrate(X, y).predict_interval(X)[0, 0] <= 0.1
    assert model.miscoverage(X)[0] > 0.2
    assert rb.Calibration(y, np.full(100, 1.1)).interval([1.1])[0, 0] <= 0.1


@pytest.mark.parametrize("native", [False, True])
def test_models_that_work_in_place_harm_neither_the_result_nor_the_input(wrap, native):
    X, y = noisy_line(120)
    X, ridge = X + 10, type("Subclass", (Ridge,), {}) if native else Ridge
    original, expected = X.copy(), results(wrap(make_pipeline(StandardScaler(), Ridge())).fit(X, y), X)
    assert_same(results(wrap(make_pipeline(StandardScaler(copy=False), ridge())).fit(X, y), X), expected)
    assert_same(results(wrap(ridge(copy_X=False)).fit(X, y), X), results(wrap(Ridge()).fit(X, y), X))
    np.testing.assert_array_equal(X, original)


def test_an_arrow_batch_keeps_its_column_names(wrap):
    X, y = noisy_line(120)
    table = pa.table(dict(zip("abc", X.T, strict=True)))
    model = wrap(XGBRegressor(n_estimators=3)).fit(table, y)
    assert_same(results(model, table.select(["c", "b", "a"]).to_batches()[0]), results(model, table))


def test_columns_that_a_fitted_model_does_not_use_can_segment_and_weight():
    X, y = houses(600)
    fitted = Ridge().fit(X[["area"]][:200], y[:200])
    X, y = X[200:], y[200:]
    plain, by_town = (rb.InvCP(fitted, 1.0, by=by).calibrate(X, y) for by in (None, "town"))
    expected = rb.assess(y, fitted.predict(X[["area"]]), 1.0, by=X["town"])
    assert str(plain.assess(by="town")) == str(by_town.assess()) == str(expected)
    assert str(rb.InvCP(FrozenEstimator(fitted), 1.0).fit(X, y).assess(by="town")) == str(expected)
    assert list(plain.assess(X[X["town"] == "east"], by="town").segments) == ["east"]
    assert_same(plain.predict(X[["area"]]), fitted.predict(X[["area"]]))
    row = by_town.compile().predict_one({"town": "east", "area": 2.0})
    assert row["upper"] - row["lower"] > 1.5 * np.ptp(plain.predict_interval(X[:1]))
    weighted = rb.InvCP(fitted, 1.0, likelihood_ratio=lambda X: X["town"] == "east").calibrate(X, y)
    assert weighted.assess(X[X["town"] == "east"]).risk == pytest.approx(expected.segments["east"].risk)


def test_by_means_the_named_column_also_in_an_array():
    X, y = noisy_line(400)
    X[:, 2] = X[:, 1] > 0
    frame = pd.DataFrame(X, columns=[2, 1, 0])
    model = rb.ConformalRegressor(Ridge(), by=0, random_state=0).fit(frame, y)
    assert_same(model.predict_interval(X), model.predict_interval(frame))
    assert len(np.unique(np.diff(model.predict_interval(X)).round(9))) == 2


def test_training_rows_are_recognised_when_doubled_or_cast(wrap_fitted):
    X, y = noisy_line(200)
    model = wrap_fitted(Ridge()).set_params(calibration_size=0).fit(np.tile(X, (2, 1)), np.tile(y, 2))
    for rows, labels in [
        (X[:120], y[:120]),
        (np.repeat(X[:100], 2, axis=0), np.repeat(y[:100], 2)),
        (np.float32(X), np.float32(y)),
    ]:
        with pytest.raises(ValueError, match="fit trained on"):
            model.calibrate(rows, labels)


def test_a_model_that_only_predicts(wrap_fitted):
    class Doubler:
        def predict(self, X):
            return 2 * X[:, 0]

    X, y = noisy_line(200)
    assert_same(wrap_fitted(Doubler()).calibrate(X, y).predict(X), 2 * X[:, 0])
    assert_same(wrap_fitted(FrozenEstimator(Doubler())).fit(X, y).predict(X), 2 * X[:, 0])
    with pytest.raises(ValueError, match="call calibrate"):
        wrap_fitted(Doubler()).fit(X, y)
    with pytest.raises(ValueError, match="group would go unused"):
        wrap_fitted(FrozenEstimator(Doubler())).fit(X, y, group=y)


@pytest.mark.parametrize("row", [0, -1], ids=["training", "calibration"])
def test_a_cell_that_is_no_number_is_refused_alike_on_either_side_of_the_split(wrap, row):
    X, y = noisy_line(60)
    X = X.astype(object)
    X[row, 0] = {"a": 1}
    model = wrap(Ridge())
    with pytest.raises(TypeError, match=r"argument must be .* string.* number"):
        model.set_params(shuffle=getattr(model, "method", None) == "bootstrap").fit(X, y)
