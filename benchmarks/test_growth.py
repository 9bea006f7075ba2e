"""How time and memory grow: each job at its usual size, and at ten times that."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import riskbound as rb
from benchmarks.race import duration, race, seconds
from benchmarks.test_memory import describe


@pytest.mark.parametrize(("rows", "columns"), [(20_000, 200), (200_000, 200), (20_000, 2000)])
def test_assess_with_categorical_columns(note, rows, columns):
    """As many target rows as calibration rows, and 50 levels in each column."""
    rng = np.random.default_rng(0)

    def draw(size):
        codes = rng.integers(50, size=(columns, size), dtype=np.int8)
        X = pd.DataFrame(
            {f"c{at}": pd.Categorical.from_codes(column, range(50)) for at, column in enumerate(codes)}
        )
        return X, codes[0] / 50 + rng.normal(size=size)

    fitted = HistGradientBoostingRegressor(max_iter=5).fit(*draw(2000))
    model, X = rb.InvCP(fitted, 2.0).calibrate(*draw(rows)), draw(rows)[0]
    note(describe(lambda: model.assess(X), 0, rows))


@pytest.mark.parametrize("count", [200, 2000])
def test_sum_of_summaries_with_2000_groups_each(note, count):
    errors = np.random.default_rng(0).normal(size=2000)
    parts = [rb.summarize(errors, 0 * errors, 2.0, groups=np.arange(2000) + 2000 * at) for at in range(count)]
    note(duration(seconds(lambda: sum(parts).report())))


@pytest.mark.parametrize("rows", [10_000, 20_000, 40_000, 100_000, 400_000])
def test_jackknife_assess(note, linear_data, rows):
    model, X = rb.InvCP(Ridge(), 2.0, method="jackknife+").fit(*linear_data(rows)), linear_data(rows, 1)[0]
    note(duration(seconds(lambda: model.assess(X))))


@pytest.mark.parametrize(("segments", "rows"), [(5000, 100_000), (5000, 10**6), (50_000, 10**6)])
def test_predict_cdf_with_many_segments(note, linear_data, segments, rows):
    def question(count):
        (X, y), (X_new, y_new) = linear_data(20 * segments), linear_data(rows, 1)
        for table in (X, X_new):
            table[:, -1] = np.random.default_rng(0).integers(count, size=len(table))
        model = rb.ConformalRegressor(Ridge().fit(*linear_data(500, 2)), by=9).calibrate(X, y)
        return lambda: model.predict_cdf(X_new, y_new)

    many, few = race(question(segments), question(10))
    note(f"{duration(many)}, {many / few:.1f} times as long as with 10 segments")
