"""Every public scoring call, for NumPy, pandas and polars and from 1 to 1,000,000 rows, beside its best peer.

    python -m benchmarks.width --data DIR [--table miami] [--only PATTERN]

Prints a Markdown table of the peer's time over ours. Each case gives our call and the peers' calls, which must
agree with it; the fastest peer counts. A peer that takes over 20 ms on 10,000 rows is timed there and scaled.
"""

import argparse
import logging
import re
import time
import warnings

import numpy as np
import pandas as pd
import polars as pl

from benchmarks import width_cases
from benchmarks.data import load
from benchmarks.race import duration, seconds

SIZES = (1, 100, 10_000, 1_000_000)
FORMS = {"NumPy": lambda values: values.to_numpy(), "pandas": lambda values: values, "polars": pl.from_pandas}
SLOW = 0.02  # seconds on 10,000 rows


def best_of(calls, rounds):
    time.sleep(0.12)  # until the threads of the peer's BLAS stop spinning
    return [min(seconds(call, at_least=0.005) for _ in range(rounds)) for call in calls]


def ratios(case, source, form):
    """For each size, the ratio, our time, and whether the peer's was scaled up."""
    calls_on, found, peer_time = case(source.in_form(form)), [], 0.0
    for size in SIZES:
        ours, *peers = calls_on(source.rows(size, form))
        if size == SIZES[-1] and peer_time > SLOW:
            (our_time,), peer_time = best_of([ours], 3), peer_time * size / SIZES[-2]
            found.append((peer_time / our_time, our_time, True))
            continue
        result = np.asarray(ours(), float)
        for peer in peers:
            np.testing.assert_allclose(
                np.asarray(peer(), float).reshape(result.shape), result, rtol=1e-4, atol=1e-4
            )
        our_time, *peer_times = best_of([ours, *peers], 2 if peer_time > 0.005 else 4)
        peer_time = min(peer_times)
        found.append((peer_time / our_time, our_time, False))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--table", default="miami")
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)  # MAPIE logs each pair of crossed quantiles
    X, y = load(options.data, options.table, text="one-hot")
    source = width_cases.Source((X - X.mean()) / X.std(), pd.Series(y / y.std()))
    print("| Call | Beside | " + " | ".join(f"{size:,}" for size in SIZES) + " | Ours: 1 row, 1,000,000 |")
    print("|---|---|" + "---|" * (len(SIZES) + 1))
    for (name, peer), case in width_cases.CASES.items():
        if re.search(options.only, name):
            by_form = [ratios(case, source, form) for form in FORMS.values()]
            cells = [
                " / ".join(f"{ratio:.1f}" if ratio < 10 else f"{ratio:.0f}" for ratio, _, _ in cell)
                + "†" * cell[0][2]
                for cell in zip(*by_form, strict=True)
            ]
            times = f"{duration(by_form[0][0][1])}, {duration(by_form[0][-1][1])}"
            print(f"| {name} | {peer} | {' | '.join(cells)} | {times} |", flush=True)


if __name__ == "__main__":
    main()
