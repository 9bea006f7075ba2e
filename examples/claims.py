"""
Claims with an exposure
=======================

A fleet's claims grow with the vehicle-years that it insures, so a Poisson model takes their logarithm as an offset.
Here that is a column of the table, and reaches training, calibration and the served model alike. The fleets are
simulated, so 50,000 more of them show how good the report was.
"""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import riskbound as rb

RATES = {"taxis": 0.35, "vans": 0.2, "lorries": 0.12}  # claims for each vehicle-year


def fleets(count: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    X = pd.DataFrame(
        {
            "trade": rng.choice(list(RATES), count),
            "driver_age": rng.uniform(22, 60, count),
            "log_years": rng.normal(np.log(40), 0.8, count),
        }
    )
    rate = X["trade"].map(RATES) * np.exp((40 - X["driver_age"]) / 50)
    return X, rng.poisson(rate * np.exp(X["log_years"]))


def main() -> None:
    rng = np.random.default_rng(0)
    X, claims = fleets(8000, rng)
    features = make_column_transformer((OneHotEncoder(), ["trade"]), (StandardScaler(), ["driver_age"]))
    model = rb.InvCP(
        make_pipeline(features, PoissonRegressor(alpha=1e-4)),
        tolerance=5.0,
        offset="log_years",
        conformity_score="normalized",  # a large fleet's count varies more, so its interval should be wider
        random_state=0,
    )
    print(model.fit(X, claims).assess())

    X_new, claims_new = fleets(50_000, rng)
    missed = abs(claims_new - model.predict(X_new)) > 5
    covered = rb.metrics.interval_coverage(claims_new, model.predict_interval(X_new))
    print(f"\nSeen on new fleets: {missed.mean():.1%} missed, and 90% intervals covered {covered:.1%}.")

    served = model.compile()
    for years in (20, 200):
        answer = served.predict_one({"trade": "vans", "driver_age": 35, "log_years": np.log(years)})
        print(
            "{} van-years: {prediction:.1f} claims, from {lower:.1f} to {upper:.1f}".format(years, **answer)
        )


if __name__ == "__main__":
    main()
