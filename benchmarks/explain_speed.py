"""Times direct explanations beside shap's permutation explainer over the members' own `predict`.

python -m benchmarks.explain_speed [--rows 100] [--peer-rows 10]

shap's time is in proportion to the rows, and long, so the two are compared on the first `--peer-rows`.
"""

import argparse

import numpy as np
import shap
from sklearn.datasets import make_friedman1
from xgboost import XGBRegressor

import riskbound as rb
from benchmarks.race import duration, race, seconds

FEATURES, MEMBERS, BACKGROUND, PAIRS = 20, 30, 100, 3


class NativeMargin:
    """The margin as one would write it without riskbound. It counts the rows that it scores."""

    def __init__(self, gate):
        self.members, self.threshold, self.rows = gate.estimators_, gate.threshold_, 0

    def __call__(self, X):
        self.rows += len(X)
        return self.threshold - np.var([member.predict(X) for member in self.members], axis=0, dtype=float)


def distance(values, reference):
    return f"{np.linalg.norm(values - reference) / np.linalg.norm(reference):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--peer-rows", type=int, default=10)
    arguments = parser.parse_args()

    X, y = make_friedman1(2000 + BACKGROUND + arguments.rows, FEATURES, noise=1, random_state=0)
    training, background, rows = np.split(X, [2000, 2000 + BACKGROUND])
    few = rows[: arguments.peer_rows]
    gate = rb.SelectiveRegressor(
        XGBRegressor(), uncertainty="doubt_var", n_bootstraps=MEMBERS, random_state=0
    )
    gate.fit(training, y[:2000])
    print(gate.scoring_path_)

    def explainer(pairs, seed):
        budget = BACKGROUND * pairs * 2 * (FEATURES - 1)
        return rb.RejectionExplainer(gate, n_evaluations=budget, random_state=seed, verbose=False).fit(
            background
        )

    ours, margin = explainer(PAIRS, 0), NativeMargin(gate)
    theirs = shap.PermutationExplainer(margin, shap.maskers.Independent(background, BACKGROUND), seed=0)

    def explain_by_shap():
        return theirs(few, max_evals=PAIRS * (2 * FEATURES + 1), batch_size=1000, silent=True)

    own, peer = ours.explain(few), explain_by_shap()  # which also lets numba compile shap's loops
    np.testing.assert_allclose(own.base_values, peer.base_values, atol=1e-4)
    np.testing.assert_allclose(own.values.sum(axis=1), peer.values.sum(axis=1), atol=1e-4)
    reference = explainer(10 * PAIRS, 1).explain(few).values
    peer_evaluations = margin.rows // len(few)
    print(f"Evaluations per row: {ours.n_evaluations:,}, and shap {peer_evaluations:,}")
    print(f"Error against a run ten times as long: {distance(own.values, reference)}, ", end="")
    print(f"and shap {distance(peer.values, reference)}")

    own_time, peer_time = race(lambda: ours.explain(few), explain_by_shap, budget=6)
    ratio = (peer_time / peer_evaluations) / (own_time / ours.n_evaluations)
    print(f"{len(few)} rows: {duration(own_time)}, and shap {duration(peer_time)}")
    print(f"For as many evaluations: {ratio:.1f}x as fast")
    print(f"{len(rows)} rows: {duration(seconds(lambda: ours.explain(rows)))}")


if __name__ == "__main__":
    main()
