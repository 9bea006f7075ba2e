"""The default gate corrects its members' mean where that is proved to help, and undoes nothing of the user's."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import (
    ColumnTransformer,
    TransformedTargetRegressor,
    make_column_selector,
)
from sklearn.compose import make_column_transformer as by_column
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.tree import DecisionTreeRegressor

import riskbound as rb
from riskbound._adapters.sklearn_shown_columns import columns_shown
from riskbound._mean_correction.fit import _proven_weights
from tests.samples import houses, noisy_line

(X, y), (X_new, y_new) = noisy_line(1000), noisy_line(4000, seed=1)
STUMP = DecisionTreeRegressor(max_depth=1)


def predictions(estimator, labels=y, rows=X_new, **fit_params):
    """The gate's, and its members' mean."""
    gate = rb.SelectiveRegressor(estimator, n_bootstraps=12, random_state=0).fit(X, labels, **fit_params)
    return gate.predict(rows), np.mean([member.predict(rows) for member in gate.estimators_], axis=0)


@pytest.mark.parametrize("estimator", [STUMP, make_pipeline(SimpleImputer(), StandardScaler(), STUMP)])
def test_it_removes_most_of_the_error_of_trees_that_fit_a_trend_in_steps(estimator):
    corrected, mean = predictions(estimator)
    truth = 2 * X_new[:, 0]
    assert np.mean((corrected - truth) ** 2) < 0.2 * np.mean((mean - truth) ** 2)


@pytest.mark.parametrize(
    ("estimator", "fit_params"),
    [
        (HistGradientBoostingRegressor(max_iter=3, loss="quantile", quantile=0.9), {}),
        (HistGradientBoostingRegressor(max_iter=3, monotonic_cst=[-1, 0, 0]), {}),
        (DecisionTreeRegressor(max_depth=1), {"sample_weight": np.exp(y / 4)}),
        (make_pipeline(FunctionTransformer(lambda X: X[:, 1:]), Ridge()), {}),
        (make_pipeline(StandardScaler(), STUMP), {"decisiontreeregressor__sample_weight": np.exp(y / 4)}),
        (make_pipeline(StandardScaler(), Ridge(1e4, positive=True)), {}),
        (
            make_pipeline(StandardScaler(), TransformedTargetRegressor(STUMP, transformer=StandardScaler())),
            {},
        ),
    ],
    ids=[
        *("another loss", "a constraint", "row weights", "an unknown step"),
        *("a pipeline's weights", "a pipeline's constraint", "a target transform"),
    ],
)
def test_it_leaves_alone_what_the_user_chose(estimator, fit_params):
    np.testing.assert_allclose(*predictions(estimator, **fit_params), atol=1e-12)


def test_shifts_that_help_only_by_chance_are_rarely_taken(rng):
    def taken(signal):
        proposals = rng.normal(size=(300, 2))
        residuals = signal * proposals[:, 0] + rng.normal(size=300)
        return _proven_weights(proposals, residuals, np.ones(300), np.arange(300)).any()

    assert np.mean([taken(0.0) for _ in range(400)]) < 0.1
    assert np.mean([taken(0.3) for _ in range(100)]) > 0.95


def test_it_takes_no_prediction_out_of_the_labels_range():
    labels = np.maximum(X[:, 0] + X[:, 1] + X[:, 2], -2.0)
    corrected, _ = predictions(DecisionTreeRegressor(max_depth=1), labels, 3 * X_new)
    assert corrected.min() == -2.0


def bins():
    return KBinsDiscretizer(2, encode="ordinal", strategy="uniform")


@pytest.mark.parametrize(
    "step",
    [
        by_column((StandardScaler(), [0, 1])),
        by_column(("drop", [2]), remainder="passthrough"),
        by_column((bins(), [2]), remainder="passthrough"),
        SelectKBest(f_regression, k=1),
    ],
    ids=["the remainder", "dropped", "binned", "not selected"],
)
def test_what_a_step_hides_cannot_move_a_prediction(step):
    gate = rb.SelectiveRegressor(make_pipeline(step, STUMP), n_bootstraps=6, random_state=0)
    gate.fit(X, y + X[:, 2])
    rows, moved = (np.column_stack([X_new[:, :2], np.full(len(X_new), value)]) for value in (1.0, 2.5))
    np.testing.assert_array_equal(gate.predict(rows), gate.predict(moved))
    assert len(np.unique(gate.predict(rows))) > 1000  # so the mean of six stumps was corrected


def test_a_dropped_column_of_a_frame_may_hold_anything():
    frame, labels = houses(600)
    labels += 3 * (frame["kind"] == "flat") + frame["age"].fillna(0)
    steps = by_column((StandardScaler(), ["area"]), (OneHotEncoder(), ["town"]))
    gate = rb.SelectiveRegressor(make_pipeline(steps, STUMP), n_bootstraps=6, random_state=0).fit(
        frame, labels
    )
    expected = gate.predict(frame)
    assert len(np.unique(expected)) > 300
    for age, kind in [(np.nan, None), (1e30, "flat"), (np.inf, "castle")]:
        np.testing.assert_array_equal(gate.predict(frame.assign(age=age, kind=kind)), expected)


def test_the_hidden_column_is_found_among_those_kept_of_a_wide_sparse_matrix():
    def widened(rows):
        return sparse.hstack([sparse.csr_matrix((len(rows), 300)), rows], format="csr")

    pipeline = make_pipeline(by_column(("passthrough", [300, 301])), STUMP)
    gate = rb.SelectiveRegressor(pipeline, n_bootstraps=6, random_state=0).fit(widened(X), y + X[:, 2])
    expected = gate.predict(widened(X_new))
    assert len(np.unique(expected)) > 1000
    np.testing.assert_array_equal(gate.predict(widened(X_new * [1, 1, -1])), expected)


@pytest.mark.parametrize(
    ("steps", "shown"),
    [
        ([SimpleImputer(add_indicator=True), PolynomialFeatures(), None, "passthrough"], "abc"),
        ([FunctionTransformer(np.log1p), StandardScaler(), VarianceThreshold()], "ac"),
        ([SimpleImputer(), by_column((OneHotEncoder(), [2]), (bins(), [0]))], "c"),
        ([by_column((bins(), ["a", "c"]), ("passthrough", make_column_selector("a")))], "a"),
        (
            [
                by_column(("passthrough", ["c", "b", "a"])),
                by_column(("passthrough", slice(0, 1))),
            ],
            "c",
        ),
        (
            [by_column((make_pipeline(SimpleImputer(), VarianceThreshold()), ["b", "c"]), (PCA(), []))],
            "c",
        ),
        (
            [
                by_column((OneHotEncoder(), ["a"]), ("passthrough", ["c"])),
                by_column(("passthrough", [0, -1])),
            ],
            "c",
        ),
        (
            [
                ColumnTransformer(
                    [("a", "passthrough", [0])], remainder="passthrough", transformer_weights={"a": 0}
                )
            ],
            "bc",
        ),
        ([PolynomialFeatures(), VarianceThreshold()], ""),
        ([PolynomialFeatures((2, 2))], ""),
        ([StandardScaler(), PCA(2)], ""),
        ([SimpleImputer(missing_values=3)], ""),
        ([FunctionTransformer(np.sign)], ""),
        ([OneHotEncoder(min_frequency=5)], ""),
        ([OneHotEncoder(categories=[[1]] * 3, handle_unknown="ignore")], ""),
        ([OrdinalEncoder(max_categories=2)], ""),
        ([type("Subclass", (StandardScaler,), {})()], ""),
    ],
)
def test_which_columns_a_pipeline_shows(steps, shown, rng):
    frame = pd.DataFrame({"a": rng.integers(4, size=40), "b": 1, "c": rng.integers(4, size=40)}, dtype=float)
    found = columns_shown(make_pipeline(*steps, Ridge()).fit(frame, y[:40]))
    assert "".join(frame.columns[np.broadcast_to(found, 3)]) == shown
