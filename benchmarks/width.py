"""Every public call, for NumPy, pandas and polars and from 1 to 1,000,000 rows, beside its best peer.

    python -m benchmarks.width --data DIR [--table miami] [--text-table diamonds] [--only PATTERN ...]

Prints a Markdown table of the peer's time over ours, and then every cell under 2x. `--only` selects the calls whose
name matches one of the regular expressions, and `--sizes` and `--forms` select columns. Each case gives our call and
the peers' calls, which must agree with it; the fastest peer counts. A peer that takes over 20 ms on 10,000 rows is
timed there and scaled, unless the case trains models, whose cost is not in proportion to the rows.
"""

import argparse
import functools
import logging
import re
import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from benchmarks import width_cases
from benchmarks.data import load
from benchmarks.race import duration, seconds

FORMS = {"NumPy": lambda values: values.to_numpy(), "pandas": lambda values: values, "polars": pl.from_pandas}
SCALED_FROM, SLOW = 10_000, 0.02  # rows, and seconds on those
GOAL = 2


class Cell(NamedTuple):
    ours: float
    peer: float
    scaled: bool = False

    def __str__(self):
        """Rounded down, so that no cell shows a goal that it missed."""
        ratio = self.peer / self.ours
        return "<0.1" if ratio < 0.1 else f"{int(ratio * 10) / 10}" if ratio < 10 else f"{int(ratio)}"


def best_of(calls, tolerance, settle):
    """The least time of each call, over more rounds the quicker they are. The first round checks their results."""
    time.sleep(0.12 * settle)  # until the threads of the peer's BLAS stop spinning
    results, first = [], []
    for call in calls:
        start = time.perf_counter()
        results.append(call())
        first.append(time.perf_counter() - start)
    ours, *others = (np.asarray(result, float) for result in results)
    for theirs in others:
        np.testing.assert_allclose(theirs.reshape(ours.shape), ours, rtol=tolerance, atol=tolerance)
    if min(first) > 0.5:
        return first
    time.sleep(0.12 * settle)
    rounds = [4 if once < 0.005 else 2 if once < 0.1 else int(once < 0.5) for once in first]
    return [
        min([once, *(seconds(call, at_least=0.004) for _ in range(count))])
        for call, once, count in zip(calls, first, rounds, strict=True)
    ]


def cells_of(case, source, form, sizes, warm_up):
    calls_on, cells = case.set_up(source.in_form(form)), {}
    for size in (size for size in sizes if size in case.sizes):
        ours, *peers = calls_on(source.rows(size, form))
        if warm_up and not cells:  # for imports, and for what is built on first use
            for call in (ours, *peers):
                call()
        known = cells.get(SCALED_FROM)
        if known and known.peer > SLOW and not case.trains:
            cells[size] = Cell(*best_of([ours], 0, True), known.peer * size / SCALED_FROM, scaled=True)
        else:
            our_time, *peer_times = best_of([ours, *peers], case.tolerance, size > 100)
            cells[size] = Cell(our_time, min(peer_times))
    return cells


def read_source(options, text):
    X, y = load(
        options.data, options.text_table if text else options.table, text="text" if text else "one-hot"
    )
    numbers = X.select_dtypes("number")
    X[numbers.columns] = (numbers - numbers.mean()) / numbers.std()
    return width_cases.Source(X, pd.Series(y / y.std()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", required=True)
    parser.add_argument("--table", default="miami")
    parser.add_argument("--text-table", default="diamonds", help="for the pipelines")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PATTERN")
    parser.add_argument("--sizes", nargs="+", type=int, default=width_cases.SIZES, choices=width_cases.SIZES)
    parser.add_argument("--forms", nargs="+", default=list(FORMS), choices=FORMS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)  # MAPIE logs each pair of crossed quantiles
    source_of, sizes, behind = (
        functools.cache(functools.partial(read_source, options)),
        sorted(options.sizes),
        [],
    )
    print("| Call | Beside | " + " | ".join(f"{size:,}" for size in sizes) + " | Ours: fewest rows, most |")
    print("|---|---|" + "---|" * (len(sizes) + 1))
    for name, case in width_cases.CASES.items():
        if not any(re.search(pattern, name) for pattern in options.only) or not set(sizes) & set(case.sizes):
            continue
        by_form = {
            form: cells_of(case, source_of(case.text), FORMS[form], sizes, warm_up=form == options.forms[0])
            for form in options.forms
        }
        first, columns = by_form[options.forms[0]], dict.fromkeys(sizes, "–")
        for size in first:
            cells = {form: each[size] for form, each in by_form.items()}
            columns[size] = " / ".join(map(str, cells.values())) + "†" * any(
                cell.scaled for cell in cells.values()
            )
            if slow := [
                f"{form} {cell}x ({duration(cell.ours)} against {duration(cell.peer)})"
                for form, cell in cells.items()
                if cell.peer < GOAL * cell.ours
            ]:
                behind.append(f"- {name}, {size:,}: {', '.join(slow)}")
        times = f"{duration(first[min(first)].ours)}, {duration(first[max(first)].ours)}"
        print(f"| {name} | {case.peer} | {' | '.join(columns.values())} | {times} |", flush=True)
    print(f"\nUnder {GOAL}x:", *behind or ["none"], sep="\n")


if __name__ == "__main__":
    main()
