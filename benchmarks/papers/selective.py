"""Reruns Q1 and Q2 of "Model Agnostic Explainable Selective Regression via Uncertainty Estimation".

    python -m benchmarks.papers.selective --data DIR [--regressors XGBoost ...] [--seeds 0 1 ...]

Each finished run is one file, and is skipped the next time. `benchmarks.papers.selective_report` sums them up.
"""

import argparse
import itertools
import math
import time
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import minmax_scale
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import riskbound as rb
from benchmarks.data import load
from riskbound import metrics
from riskbound._selective.fit import SelectorTraining, UncertaintyName
from riskbound._selective.thresholds import RankedRows
from riskbound._tables.rows import Chunk
from riskbound._training.dataset import Dataset
from riskbound._training.trainer import Trainer

REGRESSORS = {
    "XGBoost": XGBRegressor(),
    "LightGBM": LGBMRegressor(verbose=-1),
    "LinearRegression": LinearRegression(),
    "DecisionTree": DecisionTreeRegressor(),
    "RandomForest": RandomForestRegressor(),
}
COVERAGES = (0.99, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.65, 0.6, 0.55, 0.5)
SMALL = 2000  # rows, under which a table also serves for Q2
RESULTS = Path("results/selective")


def paper_tables(folder):
    """Each table's rows, by name. The folder's index.csv has the columns name, rows and in_paper."""
    index = pd.read_csv(Path(folder) / "index.csv", index_col="name")
    return index.rows[index.in_paper == "yes"].drop("house_prices")  # which serves Q3 alone


def split(folder, table, seed, max_rows):
    """One-hot, min-max, and 60/20/20 for training, calibration and test."""
    X, y = map(minmax_scale, load(folder, table, text="one-hot", max_rows=max_rows, seed=seed))
    order = np.random.default_rng(seed).permutation(len(y))
    return [Dataset(X[rows], y[rows]) for rows in np.split(order, [int(0.6 * len(y)), int(0.8 * len(y))])]


def train(regressor, training, seed):
    """Each method's score. The paper's share one full model, one bootstrap ensemble and one set of folds."""
    shared = SelectorTraining(Trainer(REGRESSORS[regressor], training, {}, np.random.default_rng(seed)))
    return {method: getattr(shared, method)().uncertainty for method in get_args(UncertaintyName)}


def select(score, calibration, test):
    """The test predictions, and the rows accepted at each coverage."""
    ranked = RankedRows(score.score(Chunk(calibration.X))[1])
    prediction, uncertainty = score.score(Chunk(test.X))
    return prediction, {target: uncertainty <= ranked.threshold(target) for target in COVERAGES}


def measure(scores, calibration, test):
    """ΔMSE is always against the full model on all test rows, and is not yet zeroed where CovSat fails."""
    selections = {method: select(score, calibration, test) for method, score in scores.items()}
    full, by_auto = selections["doubt_var"][0], selections["auto"][1]
    selections["gold_case"] = full, {target: metrics.gold_case(test.y, full, target) for target in COVERAGES}
    selections["auto's rows, full model"] = full, by_auto
    selections["auto's rows, members' mean"] = scores["auto"].members.predict(test.X).mean(axis=1), by_auto
    return pd.DataFrame(
        {
            "method": method,
            "target": target,
            "coverage": metrics.coverage(accepted),
            "covsat": metrics.covsat(accepted, target),
            "delta_mse": metrics.delta_mse(test.y, prediction, accepted, baseline=full),
        }
        for method, (prediction, by_target) in selections.items()
        for target, accepted in by_target.items()
    )


def require_same_as_public_estimator(folder):
    training, calibration, test = split(folder, "522_pm10", 0, None)
    for method, score in train("XGBoost", training, 0).items():
        gate = rb.SelectiveRegressor(XGBRegressor(), uncertainty=method, calibration_size=0, random_state=0)
        public = gate.fit(training.X, training.y).calibrate(calibration.X).select(test.X, coverage=0.5)
        prediction, accepted = select(score, calibration, test)
        np.testing.assert_array_equal(public.prediction, prediction)
        np.testing.assert_array_equal(public.accepted, accepted[0.5])
        print(f"{method}: the same as SelectiveRegressor")


def run_missing(options):
    folder, deadline = options.results / f"{options.max_rows}-rows", time.monotonic() + options.seconds
    folder.mkdir(parents=True, exist_ok=True)
    runs = itertools.product(options.seeds, options.regressors, paper_tables(options.data).items())
    for seed, regressor, (table, rows) in runs:
        path = folder / f"{regressor}-{table}-{seed}.csv"
        if path.exists() or (regressor != "XGBoost" and rows >= SMALL):
            continue
        if time.monotonic() > deadline:
            raise SystemExit("Out of time. Run the same command again to go on.")
        training, calibration, test = split(options.data, table, seed, options.max_rows)
        result = measure(train(regressor, training, seed), calibration, test)
        result.assign(regressor=regressor, table=table, seed=seed).to_csv(
            path.with_suffix(".part"), index=False
        )
        path.with_suffix(".part").replace(path)
        print(path.stem, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--regressors", nargs="+", choices=REGRESSORS, default=list(REGRESSORS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--max-rows", type=int, default=5000, help="larger tables are sampled down to this")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no run after this long")
    parser.add_argument("--check", action="store_true", help="only compare with the public estimator")
    options = parser.parse_args()
    if options.check:
        require_same_as_public_estimator(options.data)
    else:
        run_missing(options)


if __name__ == "__main__":
    main()
