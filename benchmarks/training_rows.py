"""How often `calibrate` refuses a fitted model's own training rows, and how often it refuses fresh ones.

    python -m benchmarks.training_rows --data DIR [--half even|odd] [--models NAME ...]

Each model trains on three quarters of each table. The constants were chosen on the even half of the tables.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from benchmarks.data import load
from riskbound._training.dataset import Dataset
from riskbound._training.recognition import refuse_training_rows

MOST_ROWS, MOST_COLUMNS = 2000, 30
TREES = 48  # no more are read, so further ones would only cost time
XGBOOST = XGBRegressor(n_estimators=TREES, n_jobs=1)
LIGHTGBM = LGBMRegressor(n_estimators=TREES, n_jobs=1, verbose=-1)
CATBOOST = CatBoostRegressor(
    iterations=TREES,
    learning_rate=0.05,
    border_count=32,
    thread_count=1,
    verbose=0,
    allow_writing_files=False,
)
FOREST = RandomForestRegressor(TREES, max_features=0.33, random_state=0)


def variant(model, **settings):
    return clone(model).set_params(**settings)


MODELS = {
    "XGBoost": XGBOOST,
    "XGBoost, subsample 0.8": variant(XGBOOST, subsample=0.8),
    "XGBoost, early stopping": variant(XGBOOST, early_stopping_rounds=5),
    "XGBoost, weights": XGBOOST,
    "XGBoost, absolute error": variant(XGBOOST, objective="reg:absoluteerror"),
    "XGBoost, Poisson": variant(XGBOOST, objective="count:poisson", n_estimators=8),
    "LightGBM": LIGHTGBM,
    "LightGBM, subsample 0.8": variant(LIGHTGBM, subsample=0.8, subsample_freq=1),
    "LightGBM, weights": LIGHTGBM,
    "LightGBM, Poisson": variant(LIGHTGBM, objective="poisson"),
    "CatBoost": CATBOOST,
    "histogram boosting, early stopping": HistGradientBoostingRegressor(
        max_iter=TREES, early_stopping=True, random_state=0
    ),
    "gradient boosting": GradientBoostingRegressor(n_estimators=TREES, max_features=0.33, random_state=0),
    "random forest": FOREST,
    "random forest, 5 rows a leaf": variant(FOREST, min_samples_leaf=5),
    "extra trees": ExtraTreesRegressor(TREES, max_features=0.33, random_state=0),
    "one tree": DecisionTreeRegressor(random_state=0),
    "one tree, depth 4": DecisionTreeRegressor(max_depth=4, random_state=0),
    "least squares": LinearRegression(),
    "scaler and ridge": make_pipeline(StandardScaler(), Ridge()),
    "scaler and neighbours": make_pipeline(StandardScaler(), KNeighborsRegressor()),
    "SVR": SVR(),
}


def fitted(name, X, y, rng):
    model = clone(MODELS[name])
    if name.endswith("weights"):
        return model.fit(X, y, sample_weight=rng.uniform(0.5, 2, len(y)))
    if name == "XGBoost, early stopping":
        cut = len(y) // 10
        return model.fit(X[cut:], y[cut:], eval_set=[(X[:cut], y[:cut])], verbose=False)
    return model.fit(X, y)


def cases(X, y, training, fresh, rng):
    """The rows of each mistake, and of each right use."""
    yield "whole", rng.permutation(training)
    yield "quarter", rng.choice(training, len(training) // 4, replace=False)
    yield "table", np.arange(len(y))
    yield "fresh", fresh
    for size in (5, 10, 20, *rng.integers(20, len(fresh), 9)):
        yield "part", rng.choice(fresh, size, replace=False)
    for values in (y, -y, *X.T[rng.integers(X.shape[1], size=6)]):
        ranks = pd.Series(values[fresh]).rank(pct=True).to_numpy()
        yield "shifted", rng.choice(fresh, len(fresh) // 2, replace=False, p=ranks / ranks.sum())


def is_refused(model, X, y):
    try:
        refuse_training_rows(model, Dataset.read(X, y, None, assume_independent=True))
    except ValueError:
        return True
    return False


def trials(folder, table, names):
    X, y = load(folder, table, text="one-hot", max_rows=MOST_ROWS)
    X, rng = X.fillna(X.median()).to_numpy()[:, :MOST_COLUMNS], np.random.default_rng(0)
    for name in names:
        labels = y - y.min() if name.endswith("Poisson") else y
        training, fresh = np.split(rng.permutation(len(y)), [len(y) * 3 // 4])
        model = fitted(name, X[training], labels[training], rng)
        for case, rows in cases(X, y, training, fresh, rng):
            yield table, name, len(training), case, is_refused(model, X[rows], labels[rows])


def summary(results):
    mistakes = results.case.isin(["whole", "quarter", "table"])
    caught = results[mistakes].pivot_table("refused", "model", "case", sort=False).map("{:.0%}".format)
    alarms = results[~mistakes].groupby("model").refused
    return caught.assign(fresh=alarms.sum().astype(str) + " of " + alarms.size().astype(str))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--half", choices=["even", "odd"])
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")  # some tables are ill conditioned
    tables = sorted(path.name.removesuffix(".csv.gz") for path in Path(options.data).glob("*.csv.gz"))
    results = pd.DataFrame(
        [
            (half, *trial)
            for half, chosen in {"even": tables[::2], "odd": tables[1::2]}.items()
            if options.half in (None, half)
            for table in chosen
            for trial in trials(options.data, table, options.models)
        ],
        columns=["half", "table", "model", "rows", "case", "refused"],
    )
    print(summary(results).to_string(), end="\n\n")
    for by in (results.half, (results.rows >= 750).rename("750 training rows or more")):
        print(results.groupby([by, "case"], sort=False).refused.agg(["sum", "size", "mean"]), end="\n\n")
    print("Fresh rows that were refused:")
    print(results[results.refused & results.case.isin(["fresh", "part", "shifted"])].to_string())


if __name__ == "__main__":
    main()
