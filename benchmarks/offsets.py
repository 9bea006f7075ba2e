"""Whether a Poisson model with an offset reports the risk that it has. Run `python -m benchmarks.offsets`.

The counts are simulated, so each fitted model's true risk follows from the Poisson law of 20,000 further rows.
"""

import numpy as np
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from scipy.stats import poisson
from sklearn.linear_model import PoissonRegressor
from xgboost import XGBRegressor

import riskbound as rb

RUNS, ROWS, TOLERANCE = 200, 2000, 2.0
MODELS = [
    PoissonRegressor(alpha=0),
    XGBRegressor(objective="count:poisson", n_estimators=30, max_depth=2, n_jobs=1),
    LGBMRegressor(
        objective="poisson", n_estimators=30, learning_rate=0.3, num_leaves=4, verbose=-1, n_jobs=1
    ),
    CatBoostRegressor(loss_function="Poisson", iterations=30, learning_rate=0.1, depth=2, thread_count=1),
]


def table(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows whose first column is the log exposure, and their true mean counts."""
    X = rng.normal(size=(rows, 3))
    return X, np.exp(X @ [1, 0.5, -0.25] + 0.5)


def chance_within(lower: np.ndarray, upper: np.ndarray, mean: np.ndarray) -> float:
    return np.mean(poisson.cdf(np.floor(upper), mean) - poisson.cdf(np.ceil(lower) - 1, mean))


def main() -> None:
    rng = np.random.default_rng(0)
    population, mean = table(20_000, rng)
    print(
        "| Model | Reported risk | True risk | 95% bound held | 90% intervals covered |\n|---|--:|--:|--:|--:|"
    )
    for estimator in MODELS:
        results = []
        for _ in range(RUNS):
            X, expected = table(ROWS, rng)
            model = rb.InvCP(estimator, TOLERANCE, offset=0, random_state=rng).fit(X, rng.poisson(expected))
            report, centre = model.assess(), model.predict(population)
            risk = 1 - chance_within(centre - TOLERANCE, centre + TOLERANCE, mean)
            covered = chance_within(*model.predict_interval(population).T, mean)
            results.append((report.risk, risk, risk <= report.upper, covered))
        print(f"| `{type(estimator).__name__}` |", *(f"{share:.1%} |" for share in np.mean(results, axis=0)))


if __name__ == "__main__":
    main()
