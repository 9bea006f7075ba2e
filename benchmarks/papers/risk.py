"""The experiments of "Distribution-free risk assessment of regression-based machine learning algorithms".

    python -m benchmarks.papers.risk [--out results] [--cache DIR]

As in the paper, each size has one dataset, and each trial is a fresh 70/30 split of it.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVR

import riskbound as rb
from benchmarks.papers import risk_figures

TRIALS = 100
SIZES = (100, 250, 500, 1000)
TILTS = (0, 50, 100, 150, 200)
METHODS = ("split", "cv+", "jackknife+")
BANDS = {"absolute": rb.Absolute(10), "relative": rb.Relative(0.175)}
MODELS = {
    "linear": LinearRegression(),
    "SVR": SVR(),
    "KNN": KNeighborsRegressor(5),
    "cubic": LinearRegression(),
}
SVR_JACKKNIFE_TRIALS = {100: 100, 250: 20, 500: 8, 1000: 4}  # it alone needs a refit for every row


def draw_split(name, size, trial):
    """Equation 15. The cubic's terms are made here, which leaves a linear model that needs no refits."""
    rng = np.random.default_rng(size)
    X = rng.normal([70, 40], [20, 10], (size, 2))
    y = (X * np.abs(np.log(np.abs(X[:, ::-1] / 100)))).sum(axis=1) + rng.normal(0, 5, size)
    if name == "cubic":
        X = PolynomialFeatures(3, include_bias=False).fit_transform(X / 50)
    training, test = np.split(np.random.default_rng([size, trial]).permutation(size), [size * 7 // 10])
    return X[training], y[training], X[test], y[test]


def fitted(name, method, X, y, trial, ratio=None):
    options = {"method": method, "calibration_size": 0.5, "likelihood_ratio": ratio, "random_state": trial}
    return rb.InvCP(MODELS[name], BANDS["absolute"], **options).fit(X, y)


def coverages(model, X, y):
    """The deployed model's share of hits on the test rows, and both estimates of it."""
    report = model.assess() if model.likelihood_ratio is None else model.assess(X)
    return {
        "true": 1 - model.tolerance.misses(y, model.predict(X)).mean(),
        "equation_12": 1 - model.miscoverage(X, rule="paper").mean(),
        "ours": report.coverage,
        "ours_at_least": 1 - report.upper,
    }


def accuracy_trial(name, trial):
    X, y, X_test, y_test = draw_split(name, 1000, trial)
    prediction = clone(MODELS[name]).fit(X, y).predict(X_test)
    scores = {"RMSE": root_mean_squared_error, "MAE": mean_absolute_error, "R2": r2_score}
    return [{"model": name} | {key: score(y_test, prediction) for key, score in scores.items()}]


def size_trial(name, size, method, trial):
    X, y, X_test, y_test = draw_split(name, size, trial)
    model, case = fitted(name, method, X, y, trial), {"model": name, "size": size, "method": method}
    return [
        case | {"band": band} | coverages(model.set_params(tolerance=tolerance), X_test, y_test)
        for band, tolerance in BANDS.items()
    ]


def tilted(X, tilt):
    return np.abs(X[:, 1] / X[:, 0]) ** (tilt / 100)


def tilt_trial(method, trial):
    X, y, X_test, y_test = draw_split("cubic", 1000, trial)
    plain, results = fitted("cubic", method, X, y, trial), []
    for tilt in TILTS:
        ratio = partial(tilted, tilt=tilt)
        shares = ratio(X_test) / ratio(X_test).sum()
        rows = np.random.default_rng([tilt, trial, 1]).choice(len(y_test), len(y_test), p=shares)
        for weighted, model in ((False, plain), (True, fitted("cubic", method, X, y, trial, ratio))):
            case = {"tilt": tilt, "method": method, "weighted": weighted}
            results.append(case | coverages(model, X_test[rows], y_test[rows]))
    return results


def size_cases():
    for name in MODELS:
        for size in SIZES:
            for method in METHODS:
                trials = SVR_JACKKNIFE_TRIALS[size] if (name, method) == ("SVR", "jackknife+") else TRIALS
                yield from ((name, size, method, trial) for trial in range(trials))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--cache", type=Path, help="keep each trial here, so that a stopped run can resume")
    options = parser.parse_args()

    def run(trial, cases):
        trial = Memory(options.cache, verbose=0).cache(trial)
        return pd.DataFrame([row for case in cases for row in trial(*case)])

    accuracy = run(accuracy_trial, [(name, trial) for name in MODELS for trial in range(TRIALS)])
    sizes = run(size_trial, size_cases())
    tilts = run(tilt_trial, [(method, trial) for method in METHODS for trial in range(TRIALS)])
    for results, by in (
        (accuracy, ["model"]),
        (sizes, ["band", "model", "size", "method"]),
        (tilts, ["tilt", "method", "weighted"]),
    ):
        print(results.groupby(by).mean().round(3).to_string(), end="\n\n")
    options.out.mkdir(parents=True, exist_ok=True)
    sizes.to_csv(options.out / "risk-sizes.csv", index=False)
    tilts.to_csv(options.out / "risk-tilts.csv", index=False)
    risk_figures.save_all(sizes, tilts, options.out)


if __name__ == "__main__":
    main()
