"""Random tables and settings: a fused model predicts what its library does, or refuses what it refuses.

Set RISKBOUND_DIFFERENTIAL_SEEDS for a longer run.
"""

import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model, tree
from sklearn.base import clone
from xgboost import XGBRegressor

from riskbound._adapters.fuse import fuse
from riskbound._tables.frames import take_rows

SEEDS = int(os.environ.get("RISKBOUND_DIFFERENTIAL_SEEDS", "60"))
CATEGORICAL_TREES = hasattr(tree.DecisionTreeRegressor(), "categorical_features")
ROWS = 300
LABELS = [
    np.array([f"label {code}" for code in range(80)], object),
    np.array([f"{'éß東'[code % 3]}{code}" for code in range(80)], object),
    np.arange(80) * 1000 - 7000,
    np.arange(80, dtype=np.uint8) * 3,
]

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning:riskbound",
    "ignore:.*`booster=dart` is deprecated",
    "ignore:X does not have valid feature names",
    "ignore::sklearn.exceptions.ConvergenceWarning",
)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_table(rng, categories, gaps):
    """A frame, and labels between 0 and 1 that depend on every column, on its gaps and on its rare categories."""
    columns, y = {}, rng.normal(size=ROWS) / 4
    for at in range(rng.integers(2, 6)):
        missing = rng.random(ROWS) < (pick(rng, 0, 0.01, 0.3) if gaps else 0)
        if categories and rng.random() < 0.5:
            levels = pick(rng, 2, 5, 40, 80)
            codes = rng.choice(levels, ROWS, p=rng.dirichlet(np.full(levels, 0.5)))
            effect = rng.standard_cauchy(levels).clip(-9, 9)[codes]
            column = pd.Series(pd.Categorical(pick(rng, *LABELS)[codes]))
        else:
            effect = rng.normal(size=ROWS)
            column = pd.Series(
                pick(
                    rng,
                    effect * pick(rng, 1e-3, 1, 1e3),
                    effect.astype(np.float32),
                    effect.clip(0),
                    (3 * effect).astype(pick(rng, np.int8, np.int64)),
                    2**25 + (30 * effect).astype(np.int64),
                    effect > 0 if not missing.any() else effect,
                )
            )
        columns[f"x {at}"], y = column.mask(missing), y + np.where(missing, 3, effect)
    return pd.DataFrame(columns), (y - y.min() + 0.1) / (np.ptp(y) + 0.2)


def xgboost_model(rng):
    objective = pick(
        rng, *["reg:squarederror"] * 3, "reg:absoluteerror", "count:poisson", "reg:gamma", "reg:logistic"
    )
    model = XGBRegressor(
        n_estimators=pick(rng, 1, 8, 30),
        objective=objective,
        max_depth=pick(rng, 1, 4, 9),
        enable_categorical=True,
        max_cat_to_onehot=pick(rng, 1, 100),
        missing=pick(rng, np.nan, np.nan, 0),
        tree_method=pick(rng, "hist", "approx"),
        n_jobs=1,
        **pick(rng, {}, {"booster": "dart", "rate_drop": 0.3}, {"num_parallel_tree": 2, "subsample": 0.7}),
    )
    return model, True, True, "error" not in objective


def lightgbm_model(rng):
    objective = pick(rng, "l2", "l2", "l1", "huber", "quantile", "poisson", "tweedie", "cross_entropy")
    zero_as_missing = bool(rng.random() < 0.2)
    model = LGBMRegressor(
        n_estimators=pick(rng, 1, 8, 30),
        objective=objective,
        num_leaves=pick(rng, 2, 31, 300),
        min_child_samples=pick(rng, 1, 20),
        min_data_per_group=pick(rng, 1, 50),
        cat_smooth=pick(rng, 0, 10),
        zero_as_missing=zero_as_missing,
        use_missing=pick(rng, True, True, False),
        reg_sqrt=objective == "l2" and pick(rng, True, False),
        n_jobs=1,
        verbose=-1,
        **pick(
            rng, {}, {"boosting_type": "dart"}, {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
        ),
    )
    return model, not zero_as_missing, True, objective in ("poisson", "tweedie", "cross_entropy")


def histogram_model(rng):
    loss = pick(rng, "squared_error", "absolute_error", "poisson", "gamma")
    model = ensemble.HistGradientBoostingRegressor(
        loss, max_iter=pick(rng, 1, 5), min_samples_leaf=pick(rng, 1, 20), max_bins=pick(rng, 90, 255)
    )
    return model, True, True, loss in ("poisson", "gamma")


def tree_model(rng):
    model = pick(
        rng,
        tree.DecisionTreeRegressor(),
        tree.ExtraTreeRegressor(),
        ensemble.RandomForestRegressor(3),
        ensemble.ExtraTreesRegressor(3),
        ensemble.GradientBoostingRegressor(
            n_estimators=5, loss=pick(rng, "squared_error", "huber", "quantile")
        ),
    )
    model.set_params(max_depth=pick(rng, 2, 6, None), max_leaf_nodes=pick(rng, None, 20), random_state=0)
    boosted = isinstance(model, ensemble.GradientBoostingRegressor)
    if categories := CATEGORICAL_TREES and not boosted:
        model.set_params(categorical_features="from_dtype")
    return model, categories, not boosted, False


def linear_regressor(rng):
    name = pick(rng, "LinearRegression", "Ridge", "Lasso", "BayesianRidge", "RidgeCV")
    model = getattr(linear_model, name)(fit_intercept=pick(rng, True, False))
    return model.set_params(**{"solver": "svd"} if name == "Ridge" else {}), False, False, False


def forms(X, model):
    """The functions that turn this frame into another kind of table that the model trains on."""
    labels = [dtype.categories for dtype in X.dtypes if dtype.name == "category"]
    yield lambda frame: frame
    if not labels:
        yield lambda frame: frame.to_numpy(np.float64)
        yield lambda frame: frame.to_numpy(np.float32)
    # scikit-learn takes the nulls of polars for a category, None, and such a model is not fused.
    nulls = X.select_dtypes("category").isna().any(axis=None) and not isinstance(model, XGBRegressor)
    if not (isinstance(model, LGBMRegressor) or nulls) and all(index.dtype.kind == "O" for index in labels):
        yield as_polars
    if not labels and isinstance(model, XGBRegressor | LGBMRegressor):
        yield lambda frame: pa.Table.from_pandas(frame, preserve_index=False)


def as_polars(frame):
    enums = {
        name: pl.Enum(list(column.cat.categories)) for name, column in frame.select_dtypes("category").items()
    }
    return pl.from_pandas(frame).cast(dict.fromkeys(enums, pl.String)).cast(enums)


def variations(rng, X, model):
    """The table, and others with its values in new combinations, with gaps, and with an unseen category."""
    mixed = pd.DataFrame({name: column.array.take(rng.permutation(ROWS)) for name, column in X.items()})
    yield from (X, mixed, mixed[:3])
    flags = mixed.select_dtypes(bool).columns
    yield mixed.astype(dict.fromkeys(flags, float)).mask(rng.random(X.shape) < 0.2)
    for name, column in mixed.select_dtypes("category").items():
        labels = column.cat.categories
        # XGBoost applies `missing` to the codes of whatever frame it is given, and fused models go by label.
        if getattr(model, "missing", None) == 0 or (
            is_old_xgboost(model) and not labels.astype(str).str.isascii().all()
        ):
            continue
        yield mixed.assign(**{name: column.cat.reorder_categories(labels.take(rng.permutation(len(labels))))})
        if not is_old_xgboost(model):
            unseen = pd.Index(["unseen" if labels.dtype.kind == "O" else 251], labels.dtype)
            yield mixed.assign(**{name: column.cat.rename_categories(labels[:-1].append(unseen))})


def is_old_xgboost(model):
    """It cuts labels outside ASCII short, and reads some unseen labels as known ones."""
    return isinstance(model, XGBRegressor) and xgboost.__version__.split(".")[:2] in (["3", "2"], ["3", "3"])


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize(
    "draw", [xgboost_model, lightgbm_model, histogram_model, tree_model, linear_regressor]
)
def test_fused_models_equal_their_library(draw, seed):
    rng = np.random.default_rng(seed)
    estimator, categories, gaps, has_link = draw(rng)
    frame, y = random_table(rng, categories, gaps)
    if not has_link:
        y = y * pick(rng, 1e-3, 1, 1e4) + pick(rng, 0, -5, 1e6)
    form = pick(rng, *forms(frame, estimator))
    X, samples = form(frame), rng.integers(ROWS, size=(pick(rng, 1, 2), ROWS))
    models = [clone(estimator).fit(take_rows(X, rows), y[rows]) for rows in samples]
    members = fuse(models, X)
    assert members.path.startswith("fused") or (is_old_xgboost(estimator) and "confuses" in members.path)

    for table in map(form, variations(rng, frame, estimator)):
        try:
            own = np.column_stack([model.predict(table) for model in models])
        except ValueError:
            if not has_unused_label(table):
                with pytest.raises(ValueError, match=r"NaN|category"):
                    members.predict(table)
            continue
        if draw is xgboost_model and not has_link:
            assert_array_equal(members.predict(table), own)
        else:
            single = own.dtype == np.float32
            terms = np.abs(own).max() if draw is not linear_regressor else largest_term(models, table)
            assert_allclose(members.predict(table), own, rtol=0, atol=terms * (1e-5 if single else 1e-14))


def has_unused_label(table):
    """XGBoost refuses an unseen label even if no row has it. A fused model looks only at the rows."""
    if isinstance(table, pl.DataFrame):
        return any(len(c.dtype.categories) > c.drop_nulls().n_unique() for c in table if c.dtype == pl.Enum)
    columns = table.select_dtypes("category").items() if isinstance(table, pd.DataFrame) else ()
    return any(len(column.cat.categories) > column.nunique() for _, column in columns)


def largest_term(models, table):
    return max((np.abs(np.asarray(table, float)) @ np.abs(m.coef_)).max() + abs(m.intercept_) for m in models)
