"""What the checks for dependent and repeated rows do on each table: `python -m benchmarks.as_stored --data DIR`.

The first part fits each table in the order in which it is stored. The second shuffles the tables that repeat no
row, and counts the fits that the checks change.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

import riskbound as rb
from benchmarks.data import load


def fit_both_ways(X, y, tolerance, seed):
    trees = LGBMRegressor(n_estimators=30, learning_rate=0.2, min_child_samples=5, verbose=-1)
    return [
        rb.InvCP(trees, tolerance, assume_independent=off, random_state=seed).fit(X, y)
        for off in (False, True)
    ]


def as_stored(X, y):
    checked, unchecked = fit_both_ways(X, y, 0.5 * y.std(), 0)
    report = checked.assess()
    return {
        "rows": len(y),
        "ordered": report.ordered,
        "time": report.autocorrelation_time,
        "copies": report.repeats / (report.n + report.repeats),
        "bound": report.upper,
        "unchecked": unchecked.assess().upper,
        "infinite": np.isinf(checked.predict_interval(X[:1])).any(),
        "exact": report.exact,
    }


def unchanged(X, y, seed):
    rows = np.random.default_rng(seed).permutation(len(y))[:4000]
    X, y = X.iloc[rows], y[rows]
    checked, unchecked = fit_both_ways(X, y, 0.5 * y.std(), seed)
    same_intervals = np.array_equal(checked.predict_interval(X[:5]), unchecked.predict_interval(X[:5]))
    return same_intervals and checked.assess().upper == unchecked.assess().upper


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path)
    parser.add_argument("--shuffles", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    names = sorted(path.name.removesuffix(".csv.gz") for path in options.data.glob("*.csv.gz"))
    tables = {name: load(options.data, name) for name in names}
    found = pd.DataFrame({name: as_stored(*table) for name, table in tables.items()}).T.infer_objects()
    print(found[~found.exact].drop(columns="exact").round(3).to_string())
    print(f"{found.exact.sum()} of {len(found)} tables are treated as independent rows.")
    clean = [
        (X, y) for X, y in tables.values() if not pd.concat([X, pd.Series(y)], axis=1).duplicated().any()
    ]
    same = [
        unchanged(X, y, seed + 100 * at)
        for at, (X, y) in enumerate(clean)
        for seed in range(options.shuffles)
    ]
    print(
        f"Shuffled, {len(clean)} tables without repeats: {np.mean(same):.1%} of {len(same)} fits are unchanged."
    )


if __name__ == "__main__":
    main()
