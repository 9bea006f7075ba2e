"""`RiskMonitor` on simulated streams, then it and `AdaptiveIntervals` on two years of hourly bike rentals.

python -m benchmarks.monitoring --data DIR [--picture FILE]
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy.special import betaincinv

import riskbound as rb
from benchmarks.data import load
from riskbound import metrics, plots

MAX_RISK, LEVEL = 0.1, 0.9
LOOK_EVERY = 50
FIRST_YEAR = 8645  # rows
MONTH = 730


def stream(rng, *stretches):
    """Errors of 1 for a miss and 0 for a hit, from pairs of a length and a miss rate."""
    return np.concatenate([rng.random(length) < rate for length, rate in stretches]) * 1.0


def watch(errors, max_risk=MAX_RISK):
    return rb.RiskMonitor(0.5, max_risk=max_risk).update(errors, np.zeros(len(errors)))


def false_alarms(rng, runs=4000):
    for max_risk in (0.01, 0.1, 0.3):
        share = np.mean([watch(stream(rng, (10_000, max_risk)), max_risk).alarm for _ in range(runs)])
        print(f"False alarms in 10,000 labels at a rate of max_risk = {max_risk}: {share:.1%}")


def delays(rng, runs=1000):
    for quiet, rate in ((5000, 0.3), (5000, 0.2), (5000, 0.15), (100_000, 0.3)):
        alarms = [watch(stream(rng, (quiet, 0.05), (10_000, rate))).alarm_at or np.inf for _ in range(runs)]
        median, late = np.quantile(np.subtract(alarms, quiet), [0.5, 0.95], method="inverted_cdf")
        print(f"Delay after {quiet:,} labels at 5%, then {rate:.0%}: median {median:.0f}, 95% by {late:.0f}")


def most_misses_certified(n):
    """The monitor's bound depends on the counts alone, so one search serves every run. −1 is none."""
    low, high = -1, n
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if watch(np.arange(n) < middle).upper <= MAX_RISK else (low, middle)
    return low


def certificates(rng, runs=4000):
    looks = np.arange(LOOK_EVERY, 10_001, LOOK_EVERY)
    allowed = np.array([most_misses_certified(n) for n in looks])
    for rate in (MAX_RISK, 0.05):
        misses = rng.binomial(LOOK_EVERY, rate, (runs, len(looks))).cumsum(axis=1)
        fixed = betaincinv(misses + 1, looks - misses, 0.95) <= MAX_RISK
        for name, passed in (("RiskMonitor", misses <= allowed), ("Clopper–Pearson", fixed)):
            ever = passed.any(axis=1)
            first = np.median(looks[passed[ever].argmax(axis=1)])
            print(
                f"{name} at a rate of {rate}: certifies in {ever.mean():.1%}, at a median of {first:.0f} labels"
            )


def bikes(folder, by_day=False):
    """The first year's hours, or days, are dealt out: half train, a quarter calibrate, a quarter open the stream."""
    X, y = load(folder, "bikes")
    unit = np.cumsum(np.diff(X["hour"], prepend=0) < 0)[:FIRST_YEAR] if by_day else np.arange(FIRST_YEAR)
    hand = np.random.default_rng(0).permutation(unit[-1] + 1)[unit] % 4
    training, calibration, opening = map(np.flatnonzero, (hand < 2, hand == 2, hand == 3))
    streamed = np.r_[opening, FIRST_YEAR : len(y)]
    models = {
        score: rb.ConformalRegressor(
            LGBMRegressor(verbose=-1), conformity_score=score, calibration_size=0, random_state=0
        )
        .fit(X.iloc[training], y[training])
        .calibrate(X.iloc[calibration], y[calibration])
        for score in ("absolute", "normalized")
    }
    errors = np.abs(y[calibration] - models["absolute"].predict(X.iloc[calibration]))
    return models, np.quantile(errors, 0.95), X.iloc[streamed], y[streamed], len(opening)


def follow(model, X, y, batch):
    adaptive, issued = rb.AdaptiveIntervals(model, confidence_level=LEVEL), []
    for start in range(0, len(y), batch):
        rows = slice(start, start + batch)
        issued.append(adaptive.predict_interval(X[rows]))
        adaptive.update(X[rows], y[rows])
    return np.concatenate(issued)


def describe(y, intervals):
    covered, finite = (intervals[:, 0] <= y) & (y <= intervals[:, 1]), np.isfinite(intervals).all(axis=1)
    return {
        "coverage": covered.mean(),
        "worst month": pd.Series(covered).rolling(MONTH).mean().min(),
        "infinite": 1 - finite.mean(),
        "finite width": metrics.interval_width(intervals[finite]),
    }


def draw(monitor, y, intervals, opening, path):
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
    plots.monitor(monitor, ax=left)
    for name, ends in intervals.items():
        right.plot(pd.Series((ends[:, 0] <= y) & (y <= ends[:, 1])).rolling(MONTH).mean(), label=name)
    right.axhline(LEVEL, color="grey", linestyle=":")
    right.axvline(opening, color="grey", linewidth=1, label="Second year begins")
    right.set(xlabel="Labels", ylabel=f"Coverage of the last {MONTH} labels")
    right.legend(frameon=False)
    figure.savefig(path, dpi=85)


def watch_bikes(models, tolerance, X, y, opening):
    monitor = rb.RiskMonitor(tolerance, max_risk=MAX_RISK).update(y, models["absolute"].predict(X))
    print(f"The second year begins after label {opening:,}.\n{monitor}")
    return monitor


def drift(folder, picture):
    print("\nWith the first year dealt out by day:")
    watch_bikes(*bikes(folder, by_day=True))
    print("\nBy hour:")
    models, _, X, y, opening = setting = bikes(folder)
    monitor = watch_bikes(*setting)
    intervals = {}
    for score, model in models.items():
        intervals[score, "fixed"] = model.predict_interval(X, confidence_level=LEVEL)
        for name, batch in (("every 6 hours", 6), ("daily", 24), ("weekly", 168)):
            intervals[score, name] = follow(model, X, y, batch)
    second_year = {key: describe(y[opening:], ends[opening:]) for key, ends in intervals.items()}
    print(f"\nIntervals in the second year\n{pd.DataFrame(second_year).T.round(4).to_string()}")
    if picture:
        shown = {"Fixed": intervals["absolute", "fixed"], "Adaptive, daily": intervals["absolute", "daily"]}
        draw(monitor, y, shown, opening, picture)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--picture", help="where to save the plot of the bike rentals")
    options = parser.parse_args()
    for simulate in (false_alarms, delays, certificates):
        simulate(np.random.default_rng(0))
    drift(options.data, options.picture)


if __name__ == "__main__":
    main()
