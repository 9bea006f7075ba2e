"""What the default gate's mean correction gains for pipelines on tables with text, with the same members.

python -m benchmarks.papers.selective_pipelines --data DIR
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

from benchmarks.data import load
from benchmarks.papers.selective import select
from riskbound import metrics
from riskbound._mean_correction.fit import correctable_columns
from riskbound._selective.fit import MOST_MEMBERS, learn_ensemble_error
from riskbound._training.bootstrap import train_ensemble
from riskbound._training.dataset import Dataset
from riskbound._training.trainer import Trainer

TABLES = ("house_prices", "abalone", "diamonds", "brazilian_houses")
REGRESSORS = {"Ridge": Ridge(), "XGBoost": XGBRegressor()}
STEPS = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
)


def measure(folder, table, regressor, seed):
    """ΔMSE in percent against the pipeline of all training rows, for half of the test rows and for all."""
    X, y = load(folder, table, text="text", max_rows=3000, seed=seed)
    rng = np.random.default_rng(seed)
    parts = np.split(rng.permutation(len(y)), [int(0.6 * len(y)), int(0.8 * len(y))])
    training, calibration, test = map(Dataset(X, y).take, parts)
    trainer = Trainer(make_pipeline(STEPS, REGRESSORS[regressor]), training, {}, rng)
    full, (members, folds, held) = (
        trainer.fit_all_rows().predict(test.X),
        train_ensemble(trainer, None, MOST_MEMBERS),
    )
    found = {}
    for name, shown in {"mean": False, "corrected": correctable_columns(trainer, members)}.items():
        score = learn_ensemble_error(folds.members, held, shown, np.random.default_rng(seed))
        prediction, accepted = select(score, calibration, test)
        for rows, chosen in {"half": accepted[0.5], "all": np.ones(len(test), bool)}.items():
            found[rows, name] = 100 * metrics.delta_mse(test.y, prediction, chosen, baseline=full)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(2))
    options = parser.parse_args()
    runs = {run: measure(options.data, *run) for run in itertools.product(TABLES, REGRESSORS, options.seeds)}
    print(pd.DataFrame(runs).T.groupby(level=[1, 0]).mean().sort_index(axis=1, ascending=False).round(1))


if __name__ == "__main__":
    main()
