"""Sums up the runs of `benchmarks.papers.selective`: tables, Nemenyi tests and pictures.

python -m benchmarks.papers.selective_report --data DIR [--pictures DIR]
"""

import argparse
from pathlib import Path
from typing import get_args

import matplotlib.pyplot as plt
import pandas as pd
import scikit_posthocs
from matplotlib.ticker import PercentFormatter

from benchmarks.papers.selective import REGRESSORS, RESULTS, SMALL, paper_tables
from riskbound._selective.fit import UncertaintyName

METHODS = list(get_args(UncertaintyName))
STEPS = ["doubt_var", "auto's rows, full model", "auto's rows, members' mean", "auto"]
COLOURS = dict(zip(METHODS, ("#D55E00", "#0072B2", "#56B4E9", "#009E73", "#E69F00", "#CC79A7"), strict=True))


def read(folder, sizes):
    """The seeds that are complete for their regressor. `score` is the paper's ΔMSE: zero where CovSat fails."""
    runs = pd.concat(map(pd.read_csv, sorted(folder.glob("*.csv"))), ignore_index=True)
    wanted = (runs.regressor == "XGBoost").map({True: len(sizes), False: (sizes < SMALL).sum()})
    runs = runs[runs.groupby(["regressor", "seed"]).table.transform("nunique") == wanted]
    return runs.assign(score=runs.delta_mse.where(runs.covsat, 0))


def by_table(runs, target, values="score"):
    """Tables by methods, averaged over seeds."""
    return runs[runs.target == target].pivot_table(values, "table", "method")


def nemenyi(runs, target):
    """Mean ranks, and the p-value of each pair's difference."""
    scores = by_table(runs, target)[METHODS]
    return scores.rank(axis=1).mean(), scikit_posthocs.posthoc_nemenyi_friedman(scores)


def show(title, table):
    print(f"\n{title}\n{table.to_string()}")


def summarise(regressor, runs):
    ranks, p_values = nemenyi(runs, 0.5)
    table = pd.DataFrame(
        {
            "CovSat": 100 * runs.groupby("method").covsat.mean(),
            "coverage − target": 100 * (runs.coverage - runs.target).groupby(runs.method).mean(),
            **{f"ΔMSE at {target}": 100 * by_table(runs, target).mean() for target in (0.9, 0.75, 0.5)},
            "rank at 0.5": ranks,
            "p against auto": p_values["auto"],
        }
    )
    title = f"{regressor}: {runs.table.nunique()} tables, seeds {sorted(set(runs.seed))}"
    show(title, table.loc[[*METHODS, "gold_case"]].round(3))
    best = {target: nemenyi(runs, target)[0].idxmin() for target in runs.target.unique()}
    print(f"Best mean rank at each coverage: {pd.Series(best).value_counts().to_dict()}")


def explain_gain(runs, names):
    """From doubt_var to auto, one change at a time. Every second table took no part in tuning."""
    for values, title in (("delta_mse", "as measured"), ("score", "zero where CovSat fails")):
        scores = 100 * by_table(runs, 0.5, values)[STEPS]
        scores["gain"] = scores["doubt_var"] - scores["auto"]
        halves = {"tuning half": names[::2], "other half": names[1::2], "all": names}
        table = pd.DataFrame({half: scores.loc[tables].mean() for half, tables in halves.items()})
        table.loc["standard error"] = [scores.gain[tables].sem() for tables in halves.values()]
        table.loc["tables won"] = [(scores.gain[tables] > 0).sum() for tables in halves.values()]
        show(f"ΔMSE at 0.5, {title}", table.round(1))


def draw_curves(runs, path):
    figure, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
    means = runs.pivot_table("score", "target", "method")
    for method, colour in {**COLOURS, "gold_case": "grey"}.items():
        ax.plot(means[method], marker=".", color=colour, label=method)
    ax.set(xlabel="Target coverage", ylabel="Mean ΔMSE")
    ax.invert_xaxis()
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


def draw_ranks(by_regressor, path):
    panels = [("XGBoost", 0.75), *((regressor, 0.5) for regressor in by_regressor)]
    figure, axes = plt.subplots(3, 2, figsize=(11, 6), layout="constrained")
    for (regressor, target), ax in zip(panels, axes.flat, strict=False):
        ranks, p_values = nemenyi(by_regressor[regressor], target)
        scikit_posthocs.critical_difference_diagram(ranks, p_values, ax=ax, color_palette=COLOURS)
        ax.set_title(f"{regressor}, coverage {target}")
    figure.savefig(path, dpi=85)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--runs", type=Path, default=RESULTS / "5000-rows")
    parser.add_argument("--pictures", type=Path, default=RESULTS)
    options = parser.parse_args()
    sizes = paper_tables(options.data)
    runs = read(options.runs, sizes)
    by_regressor = {name: runs[runs.regressor == name] for name in REGRESSORS if name in set(runs.regressor)}
    for regressor, its_runs in by_regressor.items():
        summarise(regressor, its_runs)
    explain_gain(by_regressor["XGBoost"], sizes.index)
    draw_curves(by_regressor["XGBoost"], options.pictures / "selective-mse.png")
    draw_ranks(by_regressor, options.pictures / "selective-ranks.png")


if __name__ == "__main__":
    main()
