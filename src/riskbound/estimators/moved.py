"""Finds the columns in which the target rows differ from the calibration rows."""

import datetime
import math
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from riskbound._types import Floats, Table
from riskbound.arrays.overlap import MovedFeature, largest_gap
from riskbound.estimators.shift import TargetSample, sample_rows
from riskbound.members.encoding import Label
from riskbound.members.features import Features
from riskbound.members.tables import Schema, count_rows, take_column, take_rows

_FALSE_ALARM = 0.01  # that any column is named when none has moved


def moved_features(X: Table, target: TargetSample, schema: Schema) -> tuple[MovedFeature, ...]:
    tables = take_rows(X, sample_rows(count_rows(X), np.random.default_rng(0))), target.X
    features = Features.learn(*tables, positions=target.positions)
    before, after = (features.matrix(table).astype(np.float64, copy=False) for table in tables)
    moved = []
    for at, labels in enumerate(features.encoding.categories):
        position = at if features.positions is None else features.positions[at]
        name = position if schema.names is None else schema.names[position]
        compare = _compare_numbers if labels is None else _compare_categories
        distance, p_value = compare(before[:, at], after[:, at])
        if p_value * features.encoding.width >= _FALSE_ALARM:
            continue
        if labels is None:
            is_date = schema.names is not None and _is_date(take_column(take_rows(X, slice(0, 100)), name))
            change = _number_change(before[:, at], after[:, at], is_date)
        else:
            change = _category_change(before[:, at], after[:, at], labels)
        moved.append(MovedFeature(name, distance, change))
    return tuple(sorted(moved, key=lambda feature: -feature.distance))


def _compare_numbers(before: Floats, after: Floats) -> tuple[float, float]:
    """The Kolmogorov–Smirnov distance, with missing values last, and a bound on its p-value."""
    distance = largest_gap(np.sort(before), np.sort(after))
    return distance, 2 * math.exp(-2 * distance**2 / (1 / len(before) + 1 / len(after)))


def _compare_categories(before: Floats, after: Floats) -> tuple[float, float]:
    """The total variation distance, and the p-value of Pearson's test."""
    shares = _shares(before, after)
    pooled = np.average(shares, axis=0, weights=[len(before), len(after)])
    gaps, pooled = (shares[1] - shares[0])[pooled > 0], pooled[pooled > 0]
    statistic = (gaps**2 / pooled).sum() / (1 / len(before) + 1 / len(after))
    return float(np.abs(gaps).sum() / 2), float(chdtrc(max(1, len(pooled) - 1), statistic))


def _shares(before: Floats, after: Floats) -> Floats:
    """(2, 1 + codes): the share of missing values, then of each code."""
    codes = [np.nan_to_num(sample + 1).astype(np.intp) for sample in (before, after)]
    size = max(sample.max() for sample in codes) + 1
    return np.array([np.bincount(sample, minlength=size) / len(sample) for sample in codes])


def _category_change(before: Floats, after: Floats, labels: Sequence[Label]) -> str:
    was, now = _shares(before, after)
    most = int(np.argmax(now - was))
    return f"{labels[most - 1] if most else 'missing or rare'}: {was[most]:.0%} to {now[most]:.0%} of rows"


def _number_change(before: Floats, after: Floats, is_date: bool) -> str:
    was, now = np.isnan(before).mean(), np.isnan(after).mean()
    if max(was, now) == 1 or abs(now - was) > _compare_numbers(before, after)[0] / 2:
        return f"missing: {was:.0%} to {now:.0%} of rows"

    def middle(values: Floats) -> str:
        ends = np.nanquantile(values, [0.1, 0.9], method="nearest")
        return " to ".join(
            str(np.datetime64(int(end), "s").astype("M8[D]")) if is_date else f"{end:.6g}" for end in ends
        )

    return f"middle 80% was {middle(before)}, is {middle(after)}"


def _is_date(values: np.ndarray) -> bool:
    return values.dtype.kind == "M" or any(isinstance(value, datetime.date) for value in values)
