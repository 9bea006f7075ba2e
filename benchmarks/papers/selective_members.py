"""What the default gate loses by training fewer members than the square root of the rows, on the same splits.

python -m benchmarks.papers.selective_members --data DIR [--regressor XGBoost] [--members 16 24 32]

Without --members, the default ensemble is compared, which for a forest is its own trees.
"""

import argparse
import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from benchmarks.papers.selective import REGRESSORS, paper_tables, select, split
from riskbound import metrics
from riskbound._selective.fit import SelectorTraining
from riskbound._training.trainer import Trainer


@dataclass(frozen=True, eq=False)
class Reusing(Trainer):
    """With the same seed, a smaller ensemble is the start of a larger one, so it need not be trained again."""

    trained: list = field(default_factory=list)

    def fit(self, samples, count):
        if not self.trained:
            self.trained.extend(super().fit(samples, count))
        return self.trained[:count]


def measure(options, table, seed):
    """ΔMSE in percent at coverage 0.5."""
    training, calibration, test = split(options.data, table, seed, options.max_rows)
    training = training.take(np.arange(len(training))[: options.training_rows])
    model, trained = REGRESSORS[options.regressor], []

    def with_members(count):
        rng = np.random.default_rng(seed)
        trainer = (
            Reusing(model, training, {}, rng, trained=trained) if count else Trainer(model, training, {}, rng)
        )
        return SelectorTraining(trainer, count)

    largest = with_members(math.isqrt(len(training)))
    selectors = {"doubt_var": largest.doubt_var(), "√n": largest.auto()}
    selectors |= {str(count or "default"): with_members(count).auto() for count in options.members}
    selections = {name: select(each.uncertainty, calibration, test) for name, each in selectors.items()}
    full = selections["doubt_var"][0]
    return {
        name: 100 * metrics.delta_mse(test.y, prediction, accepted[0.5], baseline=full)
        for name, (prediction, accepted) in selections.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--regressor", choices=REGRESSORS, default="XGBoost")
    parser.add_argument("--members", nargs="+", type=int, default=[None])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--sizes", nargs=2, type=int, default=[2000, 10**6], help="of the tables to use")
    parser.add_argument("--max-rows", type=int, default=5000, help="larger tables are sampled down to this")
    parser.add_argument("--training-rows", type=int, help="use no more, and keep all the test rows")
    options = parser.parse_args()
    sizes, runs = paper_tables(options.data), {}
    for seed in options.seeds:
        for table in sizes.index[sizes.between(*options.sizes, inclusive="left")]:
            runs[table, seed] = run = measure(options, table, seed)
            print(table, seed, *(f"{name}={value:.2f}" for name, value in run.items()), flush=True)
    scores = pd.DataFrame(runs).T.groupby(level=0).mean()
    lost = scores.sub(scores["√n"], axis=0)
    summary = {"ΔMSE": scores.mean(), "points lost": lost.mean(), "standard error": lost.sem()}
    print(f"\n{len(scores)} tables\n{pd.DataFrame(summary).round(2)}")


if __name__ == "__main__":
    main()
