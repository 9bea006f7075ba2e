"""How many members are trained, and forests and bagging models as their own ensembles."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor, ExtraTreesRegressor, RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)

import riskbound as rb
from riskbound._adapters.sklearn_steps import treats_new_rows_alike
from riskbound._training.bootstrap import train_ensemble
from riskbound._training.dataset import Dataset
from riskbound._training.trainer import Trainer
from tests.samples import Witness, house_pipeline, houses, noisy_line

(X, y), (X_new, y_new) = noisy_line(300), noisy_line(2000, seed=1)


def forest(trees=20, **options):
    return RandomForestRegressor(trees, **options)


def ensemble(model, X=X, y=y, groups=None, **fit_params):
    data = Dataset.read(X, y, groups, False).examined()
    return train_ensemble(Trainer(model, data, fit_params, np.random.default_rng(0)), None, 24)


def roots(members):
    """The distinct rows, and their total weight, that each member's one tree was grown on."""
    trees = [member.estimators_[0].tree_ for member in members]
    return np.array([(tree.n_node_samples[0], tree.weighted_n_node_samples[0]) for tree in trees]).T


@pytest.mark.parametrize(
    ("model", "rows", "members"),
    [
        (rb.SelectiveRegressor(Ridge(), calibration_size=0), 100, 10),
        (rb.SelectiveRegressor(Ridge(), calibration_size=0), 1600, 24),
        (rb.SelectiveRegressor(Ridge(), calibration_size=0, uncertainty="doubt_var"), 1600, 40),
        (rb.SelectiveRegressor(Ridge(), calibration_size=0, uncertainty="doubt_int"), 1600, 40),
        (rb.ConformalRegressor(Ridge(), method="bootstrap"), 1600, 40),
        (rb.ConformalRegressor(Ridge(), method="bootstrap"), 11_000, 100),
    ],
)
def test_only_the_papers_methods_keep_adding_members(model, rows, members):
    assert len(model.fit(*noisy_line(rows)).estimators_) == members


@pytest.mark.parametrize(
    "model",
    [
        forest(max_features=1),
        forest(max_samples=0.4, n_jobs=2),
        ExtraTreesRegressor(20, bootstrap=True, max_samples=200),
        BaggingRegressor(n_estimators=20, max_features=2, max_samples=0.5),
    ],
)
def test_the_members_are_the_models_own(model):
    whole = model.set_params(random_state=3, oob_score=True)
    found, whole = ensemble(whole), clone(whole).fit(X, y)
    np.testing.assert_allclose(found.held.prediction, whole.oob_prediction_, atol=1e-12)
    np.testing.assert_allclose(found.folds.members.predict(X_new).mean(1), whole.predict(X_new), atol=1e-12)


def test_a_pipelines_steps_are_fitted_once_and_its_forest_is_the_ensemble():
    frame, labels = houses(300)
    pipeline = make_pipeline(house_pipeline()[0], forest(random_state=0))
    model = rb.ConformalRegressor(pipeline, method="bootstrap").fit(frame, labels)
    assert len({id(member[0]) for member in model.estimators_}) == 1
    assert not hasattr(pipeline[0], "transformers_")
    new = houses(50, seed=1)[0]
    np.testing.assert_allclose(model.predict(new), pipeline.fit(frame, labels).predict(new), rtol=1e-12)
    assert model.compile().predict_one(new.iloc[0].to_dict())["prediction"] == model.predict(new)[0]


def test_the_shared_steps_run_once_for_all_trees():
    calls = []
    step = FunctionTransformer(lambda rows: calls.append(len(rows)) or rows)
    gate = rb.SelectiveRegressor(make_pipeline(step, forest())).fit(X, y)
    calls.clear()
    gate.select(X_new[:10])
    assert calls == [10]


@pytest.mark.parametrize("steps", [(), (StandardScaler(),)])
@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_a_forest_with_an_offset_gives_its_trees(criterion, steps):
    link, trees = np.exp if criterion == "poisson" else np.positive, forest(criterion=criterion)
    model = rb.ConformalRegressor(
        make_pipeline(*steps, trees) if steps else trees, method="bootstrap", offset=2
    )
    model.fit(X, link(1 + X[:, 2]))
    assert len(model.estimators_) == 20
    np.testing.assert_allclose(model.predict(X_new), link(1 + X_new[:, 2]), atol=1e-9)


@pytest.mark.parametrize(
    "model", [forest(), BaggingRegressor(max_features=2), make_pipeline(StandardScaler(), forest())]
)
def test_an_ensemble_of_a_models_own_members_is_saved(model, tmp_path):
    gate = rb.SelectiveRegressor(model, random_state=0).fit(X, y)
    gate.compile().save(tmp_path / "gate")
    np.testing.assert_array_equal(
        rb.CompiledModel.load(tmp_path / "gate").predict(X_new)["prediction"], gate.predict(X_new)
    )


@pytest.mark.parametrize(
    ("options", "members", "trees"),
    [({}, 20, 1), ({"n_bootstraps": 3}, 3, 20), ({"uncertainty": "doubt_var"}, 4, 20)],
)
def test_n_bootstraps_and_the_papers_methods_train_whole_forests(options, members, trees):
    gate = rb.SelectiveRegressor(forest(), calibration_size=0, **options).fit(X[:20], y[:20])
    assert [len(member.estimators_) for member in gate.estimators_] == [trees] * members


def test_a_small_forest_gets_as_many_members_as_any_model():
    assert len(ensemble(forest(1)).estimators) == 17


def dependent_rows(kind):
    """Labels that the features tell only through a row's group, copies or neighbours. No honest model has skill."""
    rng = np.random.default_rng(0)
    if kind == "order":
        labels = np.convolve(rng.normal(size=604), np.ones(5) / np.sqrt(5), "valid")
        return np.arange(600.0)[:, None], labels, None
    groups = rng.permutation(600) // 4
    features, labels = rng.normal(size=(150, 2))[groups], rng.normal(size=150)[groups]
    return (
        (features, labels, None)
        if kind == "copies"
        else (features + rng.normal(0, 1e-3, (600, 2)), labels, groups)
    )


@pytest.mark.parametrize("kind", ["groups", "copies", "order"])
@pytest.mark.parametrize(
    "model",
    [
        forest(),
        forest(max_samples=0.5),
        ExtraTreesRegressor(20),
        BaggingRegressor(bootstrap=False, max_samples=500),
        make_pipeline(StandardScaler(), forest()),
    ],
    ids=["forest", "max_samples", "no bootstrap", "pasting", "pipeline"],
)
def test_dependent_rows_stay_on_one_side_of_each_bag(model, kind):
    held = ensemble(model, *dependent_rows(kind)).held
    assert np.mean((held.data.y - held.prediction) ** 2) > 0.9 * held.data.y.var()


@pytest.mark.parametrize("kind", ["groups", "copies", "order"])
def test_a_forests_own_bags_would_part_them(kind):
    features, labels, _ = dependent_rows(kind)
    assert forest(40, oob_score=True, random_state=0).fit(features, labels).oob_score_ > 0.5


def test_steps_that_learn_from_labels_are_fitted_within_each_bag(rng):
    noise, labels = rng.normal(size=(60, 1000)), rng.normal(size=60)
    pipeline = make_pipeline(SelectKBest(f_regression, k=10), forest(40, oob_score=True, random_state=0))
    members, _, held = ensemble(pipeline, noise, labels)
    assert [len(member[-1].estimators_) for member in members] == [1] * 40
    assert np.mean((labels - held.prediction) ** 2) > labels.var()
    assert pipeline.fit(noise, labels)[-1].oob_score_ > 0.2


@pytest.mark.parametrize(
    ("step", "alike"),
    [
        (house_pipeline()[0], True),
        (make_pipeline(SimpleImputer(), "passthrough", OrdinalEncoder()), True),
        (OneHotEncoder(min_frequency=5, handle_unknown="infrequent_if_exist"), True),
        (OneHotEncoder(min_frequency=5, handle_unknown="ignore"), False),
        (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), False),
        (make_column_transformer((StandardScaler(), [0]), remainder=TargetEncoder()), False),
        (make_pipeline(StandardScaler(), PCA()), False),
        (type("Subclass", (StandardScaler,), {})(), False),
    ],
)
def test_which_steps_may_see_the_out_of_bag_rows(step, alike):
    assert treats_new_rows_alike(step) == alike


def test_bagging_hands_other_models_no_out_of_bag_row():
    """scikit-learn's own bags would, with a weight of zero."""
    held = ensemble(BaggingRegressor(Witness()), np.random.default_rng(0).permutation(300)[:, None], y).held
    assert not held.prediction.any()


@pytest.mark.parametrize("max_samples", [0.25, 75])
def test_max_samples_holds_for_groups(max_samples):
    members = ensemble(forest(max_samples=max_samples), groups=np.arange(300) // 3).estimators
    assert (roots(members)[1] == 75).all()


def test_without_a_bootstrap_of_its_own_each_tree_takes_a_whole_bag():
    members = ensemble(ExtraTreesRegressor(20, max_depth=1, random_state=0)).estimators
    distinct, drawn = roots(members)
    assert (drawn == 300).all()
    assert distinct.mean() == pytest.approx(0.632 * 300, rel=0.03)
    assert len({member.estimators_[0].random_state for member in members}) == 20


@pytest.mark.parametrize(
    ("steps", "routed"), [((), False), ((StandardScaler(),), False), ((PCA(),), False), ((PCA(),), True)]
)
def test_weights_reach_the_trees_and_do_not_choose_the_out_of_bag_rows(steps, routed):
    heavy, stump = np.random.default_rng(5).random(300) < 0.1, forest(min_samples_split=1000)
    labels, weights = heavy + y / 1000, np.where(heavy, 1000.0, 1.0)
    key = "randomforestregressor__sample_weight" if steps and not routed else "sample_weight"
    with config_context(enable_metadata_routing=routed):
        stump = stump.set_fit_request(sample_weight=True) if routed else stump
        held = ensemble(make_pipeline(*steps, stump) if steps else stump, X, labels, **{key: weights}).held
    assert len(held.data) == 300
    assert held.prediction.min() > 0.95


@pytest.mark.parametrize(
    "model", [forest(0), forest(max_samples=-0.5), forest(bootstrap=False, max_samples=0.5)]
)
def test_settings_that_the_forest_refuses_are_refused(model):
    with pytest.raises(ValueError, match=r"n_estimators|max_sample"):
        ensemble(model)


@pytest.mark.parametrize(("asked", "sizes"), [(None, [8] * 7), (2, [20] * 2)])
def test_the_quantile_models_share_the_bags_of_small_forests(asked, sizes):
    options = {
        "conformity_score": "quantile",
        "quantile_estimators": (Ridge(), Ridge()),
        "n_bootstraps": asked,
    }
    model = rb.ConformalRegressor(forest(), method="bootstrap", **options).fit(X[:50], y[:50])
    assert [len(member.estimators_) for member in model.estimators_] == sizes


def logged(model):
    return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)


@pytest.mark.parametrize(("trees", "each"), [(3, 3), (40, 8), (50, 10)])
def test_clones_share_out_the_trees_under_a_transformed_target(trees, each):
    model = logged(make_pipeline(StandardScaler(), forest(trees, oob_score=trees > 3, random_state=0)))
    members = ensemble(model, X[:25], np.exp(y[:25])).estimators
    assert [len(member.regressor_[-1].estimators_) for member in members] == [each] * 5
    assert len({tree.random_state for member in members for tree in member.regressor_[-1]}) == 5 * each


def test_small_forests_keep_the_effect_of_a_transformed_target(rng):
    """Without the logarithm the level would be exp(1 / 2), and with single trees about exp(0.4)."""
    labels, model = np.exp(rng.normal(size=300)), logged(forest(100, random_state=0))
    level = np.log(ensemble(model, X, labels).folds.members.predict(X_new).mean(axis=1)).mean()
    assert level == pytest.approx(np.log(model.fit(X, labels).predict(X_new)).mean(), abs=0.2)


@pytest.mark.parametrize("size", [1, 3], ids=["rows", "groups"])
def test_a_forests_intervals_cover_and_are_not_wasteful(size):
    def draw(rows, seed):
        features, labels = noisy_line(rows // size, seed)
        return features.repeat(size, axis=0), labels.repeat(size)

    covered = []
    for seed in range(15):
        (features, labels), (new, truth) = draw(240, 2 * seed), draw(600, 2 * seed + 1)
        model = rb.ConformalRegressor(forest(), method="bootstrap", random_state=seed, n_jobs=1)
        groups = None if size == 1 else np.arange(240) // size
        lower, upper = model.fit(features, labels, groups=groups).predict_interval(new).T
        covered.append(np.mean((lower <= truth) & (truth <= upper)))
    assert 0.89 < np.mean(covered) < 0.95


def test_a_forests_gate_finds_the_quiet_rows():
    gate = rb.SelectiveRegressor(forest(40), coverage=0.5, random_state=0).fit(*noisy_line(1200, seed=2))
    prediction, accepted, _ = gate.select(X_new)
    quietest = X_new[:, 1] <= np.quantile(X_new[:, 1], accepted.mean())
    best = rb.metrics.delta_mse(y_new, prediction, quietest)
    assert rb.metrics.delta_mse(y_new, prediction, accepted) < 0.85 * best < -0.5
