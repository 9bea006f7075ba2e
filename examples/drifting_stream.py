"""
Watching a drifting stream
==========================

A sensor starts to wear some time after deployment, and the model's errors grow. A monitor raises the alarm. Fixed
intervals lose their coverage, while adaptive ones widen to keep it. The data is simulated.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import Ridge

import riskbound as rb

DAYS, ROWS_A_DAY, WEAR_STARTS = 200, 40, 80


def readings(rng: np.random.Generator, size: int, noise: float) -> tuple[np.ndarray, np.ndarray]:
    X = rng.normal(size=(size, 3))
    return X, X @ [3, 1, -2] + rng.normal(0, noise, size)


def main() -> None:
    rng = np.random.default_rng(0)
    model = rb.ConformalRegressor(Ridge(), random_state=0).fit(*readings(rng, 4000, noise=1))
    watch = rb.RiskMonitor(tolerance=2.0, max_risk=0.1)
    adaptive = rb.AdaptiveIntervals(model, confidence_level=0.9)

    covered = []
    for day in range(DAYS):
        X, y = readings(rng, ROWS_A_DAY, noise=1 + max(0, day - WEAR_STARTS) / 100)
        covered.append(
            [rb.metrics.interval_coverage(y, each.predict_interval(X)) for each in (model, adaptive)]
        )
        watch.update(y, model.predict(X))
        adaptive.update(X, y)
    print(watch)

    rb.plots.monitor(watch)
    _, ax = plt.subplots(figsize=(6.8, 4.4), layout="constrained")
    by_ten_days = 100 * np.reshape(covered, (-1, 10, 2)).mean(axis=1)
    ax.plot(range(10, DAYS + 1, 10), by_ten_days, marker=".", label=["Fixed intervals", "Adaptive intervals"])
    ax.axhline(90, color="grey", linestyle=":", label="Wanted")
    ax.set(xlabel="Day", ylabel="Coverage over the last ten days (%)")
    ax.legend()


if __name__ == "__main__":
    main()
    plt.show()
