"""`predict_risk` beside crepes, and intervals that adapt to the row beside MAPIE, on real tables.

    python -m benchmarks.row_risk --data DIR [--tables NAME ...] [--picture FILE]

Every method gets the same LightGBM model and rows: half to train, a quarter to calibrate, a quarter to test.
Each table's figures are kept in --results, and are not measured again.
"""

import argparse
import logging
import math
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from crepes import ConformalPredictiveSystem
from crepes.extras import DifficultyEstimator
from lightgbm import LGBMRegressor
from mapie.conformity_scores import ResidualNormalisedScore
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold, cross_val_predict

import riskbound as rb
from benchmarks.data import load
from riskbound import metrics, plots
from riskbound._training.dataset import Dataset

# The scale's settings were chosen on other tables.
TABLES = (
    *("201_pol", "218_house_8L", "227_cpu_small", "503_wind", "bikes", "diamonds", "house_sales", "miami"),
    *("power_plant", "sulfur", "wine_white"),
)
PICTURED = ("bikes", "house_sales", "201_pol")
SEEDS = range(3)
MAX_ROWS = 20_000
LEVEL = 0.9


class Trial:
    def __init__(self, folder, table, seed):
        X, y = load(folder, table, text="one-hot", max_rows=MAX_ROWS, seed=seed)
        self.seed, self.rng = seed, np.random.default_rng(seed)
        parts = np.split(self.rng.permutation(len(y)), [len(y) // 2, 3 * len(y) // 4])
        self.training, self.calibration, self.test = (Dataset(X.to_numpy(), y).take(rows) for rows in parts)
        self.normalized = self.ours("normalized")
        self.model = self.normalized.estimator_
        self.prediction = self.model.predict(self.test.X)
        folds = KFold(5, shuffle=True, random_state=seed)
        self.held_out = cross_val_predict(self.model, self.training.X, self.training.y, cv=folds)

    def ours(self, score):
        model = rb.InvCP(
            LGBMRegressor(verbose=-1), 1.0, conformity_score=score, calibration_size=0, random_state=self.seed
        )
        return model.fit(self.training.X, self.training.y).calibrate(self.calibration.X, self.calibration.y)

    def bands(self):
        """Sized on the training rows' held-out errors, so that 15 to 25% of rows miss."""
        errors = self.training.y - self.held_out
        size = np.quantile(np.abs(errors), 0.8)
        return {
            "symmetric": rb.Absolute(size),
            "one-sided": rb.Absolute(below=math.inf, above=np.quantile(errors, 0.85)),
            "off-centre": rb.Absolute(below=size / 2, above=2 * size),
        }

    def our_risk(self, band):
        return self.normalized.set_params(tolerance=band).predict_risk(self.test.X)

    def crepes_cdf(self):
        """Its difficulty is the mean held-out error of the 25 nearest training rows."""
        difficulty = DifficultyEstimator().fit(
            self.training.X, residuals=self.training.y - self.held_out, scaler=True
        )
        residuals = self.calibration.y - self.model.predict(self.calibration.X)
        system = ConformalPredictiveSystem().fit(residuals, sigmas=difficulty.apply(self.calibration.X))
        sigmas = difficulty.apply(self.test.X)
        return lambda y: system.predict_p(self.prediction, y, sigmas=sigmas, seed=self.seed)

    def risks(self):
        cdf, calibrated = self.crepes_cdf(), self.model.predict(self.calibration.X)
        for name, band in self.bands().items():
            missed, (lower, upper) = band.misses(self.test.y, self.prediction), band.band(self.prediction)
            ours, theirs = self.our_risk(band), cdf(lower) + 1 - cdf(upper)
            constant = band.misses(self.calibration.y, calibrated).mean()
            yield name, "decile error", decile_error(ours, missed)
            yield name, "if perfect", decile_error(ours, self.rng.random(len(ours)) < ours)
            yield name, "crepes' decile error", decile_error(theirs, missed)
            for method, risk in (("Brier", ours), ("crepes' Brier", theirs), ("constant's Brier", constant)):
                yield name, method, np.mean((risk - missed) ** 2)

    def mapie_normalized(self, residual_estimator):
        score = ResidualNormalisedScore(residual_estimator, random_state=self.seed)
        return SplitConformalRegressor(self.model, LEVEL, conformity_score=score, prefit=True)

    def intervals(self):
        """Scores are relative to that of intervals with one width for all rows."""
        ours = {
            "absolute": self.ours("absolute"),
            "normalized": self.normalized,
            "quantile": self.ours("quantile"),
        }
        intervals = {name: model.predict_interval(self.test.X) for name, model in ours.items()}
        quantile = ConformalizedQuantileRegressor(
            LGBMRegressor(objective="quantile", alpha=0.5, verbose=-1), LEVEL
        )
        forest = RandomForestRegressor(min_samples_leaf=5, random_state=self.seed)
        for name, peer in {
            "MAPIE normalised": self.mapie_normalized(None),
            "MAPIE with a forest": self.mapie_normalized(forest),
            "MAPIE quantile": quantile.fit(self.training.X, self.training.y),
        }.items():
            peer.conformalize(self.calibration.X, self.calibration.y)
            intervals[name] = np.sort(peer.predict_interval(self.test.X)[1][:, :, 0], axis=1)
        symmetric = quantile.predict_interval(self.test.X, symmetric_correction=True)[1]
        intervals["MAPIE symmetric quantile"] = np.sort(symmetric[:, :, 0], axis=1)
        plain = metrics.interval_score(self.test.y, intervals["absolute"])
        for name, ends in intervals.items():
            yield "coverage", name, metrics.interval_coverage(self.test.y, ends)
            yield "interval score", name, metrics.interval_score(self.test.y, ends) / plain


def decile_error(risk, missed):
    """The mean distance between predicted and observed miss rates, over ten equal bins of predicted risk."""
    deciles = np.array_split(np.argsort(risk, kind="stable"), 10)
    return np.mean([abs(risk[rows].mean() - missed[rows].mean()) for rows in deciles])


def measure(folder, table, results):
    path = results / f"{table}.csv"
    if not path.exists():
        trials = (Trial(folder, table, seed) for seed in SEEDS)
        figures = [(table, *figure) for trial in trials for figure in (*trial.risks(), *trial.intervals())]
        pd.DataFrame(figures, columns=["table", "topic", "figure", "value"]).to_csv(path, index=False)
    return pd.read_csv(path)


def draw(folder, path):
    figure, axes = plt.subplots(1, len(PICTURED), figsize=(10, 3.9), layout="constrained")
    for table, ax in zip(PICTURED, axes, strict=True):
        trial = Trial(folder, table, SEEDS[0])
        band = trial.bands()["symmetric"]
        plots.reliability(trial.test.y, trial.prediction, band, trial.our_risk(band), ax=ax).set_title(table)
        ax.get_legend().remove()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--results", type=Path, default=Path("results/row-risk"))
    parser.add_argument("--picture", help="where to save reliability plots")
    options = parser.parse_args()
    logging.disable(logging.INFO)  # MAPIE reports each crossing of quantiles
    options.results.mkdir(parents=True, exist_ok=True)
    figures = pd.concat(measure(options.data, table, options.results) for table in options.tables)
    for topic, rows in figures.groupby("topic", sort=False):
        means = rows.pivot_table("value", "table", "figure", sort=False)
        means.loc["mean"] = means.mean()
        print(f"\n{topic}\n{means.round(4).to_string()}")
    if options.picture:
        draw(options.data, options.picture)


if __name__ == "__main__":
    main()
