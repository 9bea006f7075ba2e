"""How often the default bound holds, and how wide it is: `python -m benchmarks.validity --data DIR`.

Each line redraws one kind of data. "Held" is the share of draws in which the 95% bound was at least the true risk of
the deployed model, or in which a gate's certificate was not false. "Unchecked" is the same with
assume_independent=True. Without --data, only the simulated kinds are run.
"""

import argparse
import re
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.signal import lfilter
from scipy.stats import norm
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import riskbound as rb
from benchmarks import shift
from benchmarks.data import load

TREES = ExtraTreesRegressor(10, min_samples_leaf=2)
METHODS = {
    "split": {},
    "split, last rows": {"shuffle": False},
    "cv+": {"method": "cv+"},
    "jackknife+": {"method": "jackknife+"},
    "bootstrap": {"method": "bootstrap", "n_bootstraps": 12},
}


# Each kind of data gives labelled rows, then new rows on which the truth is measured, and a tolerance.


def series(rng, folder, size=4000, memories=(0.9, 0.95, 0.98)):
    """Features and noise are autoregressive. New rows come from the stationary law."""
    memory = rng.choice(memories)
    shocks = rng.normal(size=(size + 500, 5)) * np.sqrt(1 - memory**2)
    rows = np.vstack([lfilter([1], [1, -memory], shocks, axis=0)[500:], rng.normal(size=(8000, 5))])
    X, y = rows[:, :4], rows[:, 0] + np.sin(2 * rows[:, 1]) + rows[:, 4]
    return (X[:size], y[:size]), (X[size:], y[size:]), 1.9


independent = partial(series, size=500, memories=[0.0])


def wines(name, rng, folder):
    """Half of the wines are new, and each of those counts once. The others are shuffled, with their copies."""
    X, y = load(folder, name)
    wine = X.assign(label=y).groupby([*X, "label"]).ngroup().to_numpy()
    new = rng.random(wine.max() + 1)[wine] < 0.5
    old, new = rng.permutation(np.flatnonzero(~new)), new & ~pd.Series(wine).duplicated().to_numpy()
    return (X.to_numpy()[old], y[old]), (X.to_numpy()[new], y[new]), 0.75


def later_rows(name, rng, folder):
    """A stretch of 4,000 rows as stored, and the 2,000 after it."""
    X, y = load(folder, name, text="one-hot")
    old, new = np.split(rng.integers(len(y) - 6000) + np.arange(6000), [4000])
    X = X.to_numpy(float)
    return (X[old], y[old]), (X[new], y[new]), 0.5 * y.std()


def report(kind, estimator, options, rng, folder, **checks):
    labelled, (X, y), tolerance = kind(rng, folder)
    model = rb.InvCP(estimator, tolerance, random_state=rng, **options, **checks).fit(*labelled)
    covered = rb.metrics.interval_coverage(y[::4], model.predict_interval(X[::4]))
    return judge(model.assess(), np.mean(np.abs(y - model.predict(X)) > tolerance)) | {"90% covers": covered}


def certificate(kind, max_risk, rng, folder, **checks):
    labelled, (X, y), tolerance = kind(rng, folder)
    gate = rb.SelectiveRegressor(
        TREES, tolerance=tolerance, max_risk=max_risk, n_bootstraps=6, random_state=rng, **checks
    )
    prediction, accepted, _ = gate.fit(*labelled).select(X)
    truth = np.mean(np.abs(y - prediction)[accepted] > tolerance) if accepted.any() else np.nan
    return {"held": not truth > max_risk, "true": truth, "bound": max_risk, "accepts": accepted.mean()}


def judge(report, truth):
    return {"held": report.upper >= truth, "true": truth, "bound": report.upper, "exact": report.exact}


def machines(rng, size, load=0.0, moved=0.0):
    """Errors grow with the load. The segment is 15% of the rows, and its load is higher by `moved`."""
    X = np.column_stack([rng.normal(load, 1, size), rng.normal(size=size), rng.random(size) < 0.15])
    X[:, 0] += moved * X[:, 2]
    return X, 3 * X[:, 1] + np.exp(X[:, 0] / 2) * rng.normal(size=size)


def estimated_shift(load, moved, rng, folder):
    fitted = Ridge().fit(*machines(rng, 1000))
    model = rb.InvCP(fitted, 2.0).calibrate(*machines(rng, 1000))
    found, (X, y) = (
        model.assess(machines(rng, 1000, load, moved)[0], by=2),
        machines(rng, 300_000, load, moved),
    )
    missed = np.abs(y - fitted.predict(X)) > 2
    return judge(found.segments[1], missed[X[:, 2] == 1].mean()) if moved else judge(found, missed.mean())


def past_a_boundary(rng, folder):
    """No calibration row lies in the top fifth of a direction that no one column shows, and 3% of the target does."""
    rows = shift.population(folder, "miami")
    outside = rows.tilts["all columns"] > np.quantile(rows.tilts["all columns"], 0.8)
    near, far = np.flatnonzero(~outside), np.flatnonzero(outside)
    target = np.concatenate([rng.choice(near, 970), rng.choice(far, 30)])
    found = rows.calibrated(rng.choice(near, 1000, replace=False)).assess(rows.X.iloc[target])
    return judge(found, 0.97 * rows.missed[near].mean() + 0.03 * rows.missed[far].mean())


def known_weights(rng, folder):
    load, target = rng.normal(size=500), rng.normal(1.0, size=500)
    errors = np.exp(load / 2) * rng.normal(size=500)
    found = rb.assess(errors, 0 * errors, 2.0, weights=np.exp(load), target_weights=np.exp(target))
    return judge(found, np.mean(2 * norm.cdf(-2 * np.exp(-rng.normal(1.0, size=100_000) / 2))))


def rare_huge_groups(rng, folder):
    """2% of the groups are 50 times as large, and miss more. The largest may lie among the training rows only."""
    sizes = np.where(rng.random(160) < 0.02, 100, 2)
    groups = np.repeat(np.arange(160), sizes)
    y = rng.normal(size=len(groups)) * np.where(sizes[groups] > 2, 3, 1)
    model = rb.InvCP(Ridge(), 2.0, random_state=rng).fit(np.zeros((len(y), 1)), y, groups=groups)
    edges = model.predict([[0]])[0] + np.array([-2, 2])
    chances = [1 - np.diff(norm.cdf(edges / noise))[0] for noise in (1, 3)]
    return judge(model.assess(), np.average(chances, weights=[0.98 * 2, 0.02 * 100]))


def cases(folder):
    """For each kind of data and method, a function of a generator, and whether the checks can be switched off."""
    unstable = {"tree": DecisionTreeRegressor(), "XGBoost": XGBRegressor(n_estimators=30, n_jobs=1)}
    kinds = {"stationary series": (series, 0.11)}
    if folder:
        kinds |= {
            name: (partial(wines, name), risk) for name, risk in (("wine_white", 0.27), ("wine_red", 0.27))
        }
        kinds |= {f"{name}, later rows": (partial(later_rows, name), 0.1) for name in ("bikes", "sulfur")}
    for method in ("split", "cv+", "bootstrap"):
        yield "independent rows", method, partial(report, independent, TREES, METHODS[method]), False
    for name, estimator in unstable.items():
        yield (
            "independent rows",
            f"bootstrap, {name}",
            partial(report, independent, estimator, {"method": "bootstrap"}),
            False,
        )
    for method in ("cv+", "jackknife+"):
        neighbour = KNeighborsRegressor(1)
        yield (
            "independent rows",
            f"{method}, 1 neighbour",
            partial(report, independent, neighbour, METHODS[method]),
            False,
        )
    for name, (kind, max_risk) in kinds.items():
        for method, options in METHODS.items():
            if "later" in name and "split" not in method:
                continue
            estimator = KNeighborsRegressor(weights="distance") if method == "jackknife+" else TREES
            yield name, method, partial(report, kind, estimator, options), method == "split"
        yield name, "gate", partial(certificate, kind, max_risk), True
    yield "slight shift", "estimated weights", partial(estimated_shift, 0.1, 0.0), False
    yield "a moved segment", "estimated weights", partial(estimated_shift, 0.0, 0.4), False
    if folder:
        yield "3% past a boundary", "estimated weights", past_a_boundary, False
    yield "strong shift", "known weights", known_weights, False
    yield "rare, huge groups", "split", rare_huge_groups, False


def draw(run, unchecked, seed, folder):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        figures = run(np.random.default_rng(seed), folder)
        if unchecked:
            figures["unchecked"] = run(np.random.default_rng(seed), folder, assume_independent=True)["held"]
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for 'kind: method'")
    options = parser.parse_args()
    columns = ["held", "unchecked", "true", "bound", "exact", "90% covers", "accepts"]
    print(f"| Data | Method | {' | '.join(map(str.capitalize, columns))} |\n|---|---|{'--:|' * len(columns)}")
    with Parallel(-1) as parallel:
        for kind, method, run, unchecked in cases(options.data):
            if re.search(options.only, f"{kind}: {method}"):
                seeds = range(options.seed, options.seed + options.draws)
                draws = parallel(delayed(draw)(run, unchecked, seed, options.data) for seed in seeds)
                means = pd.DataFrame(draws).astype(float).mean().reindex(columns)
                cells = " | ".join("" if np.isnan(mean) else f"{mean:.1%}" for mean in means)
                print(f"| {kind} | {method} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
