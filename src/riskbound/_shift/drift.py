"""Finds the columns in which the target rows differ from the calibration rows."""

import datetime
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import chi2_contingency, ks_2samp

from riskbound._shift.bound import unsupported
from riskbound._shift.overlap import DriftedFeature
from riskbound._shift.target import Target, TargetSample, sample_rows
from riskbound._stats.tally import Tally
from riskbound._tables.columns import Column, column_of
from riskbound._tables.frames import take_rows
from riskbound._tables.labels import Label
from riskbound._tables.schema import Schema
from riskbound._transforms.features import Features
from riskbound._types import Floats, Table

_FALSE_ALARM = 0.01  # that any column is named when none has moved
_FEWEST_UNSUPPORTED = 5
_RESPONSIBLE = 0.8  # of the largest distance


def drifted_features(
    X: Table, sample: TargetSample, schema: Schema, target: Target
) -> tuple[DriftedFeature, ...]:
    """Each column is compared on all target rows, and on the unsupported ones, where a rare change stands out."""
    tables = take_rows(X, sample_rows(X)), sample.X
    features = Features.learn(*tables, positions=sample.positions)
    befores, afters = (features.matrix(table).astype(np.float64, copy=False).T for table in tables)
    lost = unsupported(Tally.of(np.zeros(len(target.weights), bool), target.weights), target.own_weights)
    hardest = lost[sample.rows] if lost[sample.rows].sum() >= _FEWEST_UNSUPPORTED else slice(None)
    found = []
    for at, (before, after, labels) in enumerate(
        zip(befores, afters, features.encoding.categories, strict=True)
    ):
        compare = _compare_numbers if labels is None else _compare_categories
        (distance, p_value), (blame, blame_p_value) = compare(before, after), compare(before, after[hardest])
        if min(p_value, blame_p_value) * features.encoding.width >= _FALSE_ALARM:
            continue
        position = at if features.positions is None else features.positions[at]
        name = position if schema.names is None else schema.names[position]
        if labels is None:
            is_date = _is_date(column_of(take_rows(X, slice(100)), position)) if schema.names else False
            change = _number_change(before, after, is_date)
        else:
            change = _category_change(before, after, labels)
        found.append((blame, DriftedFeature(name, distance, change)))
    most = max((blame for blame, _ in found), default=0)
    drifted = (replace(feature, responsible=blame >= _RESPONSIBLE * most) for blame, feature in found)
    return tuple(sorted(drifted, key=lambda feature: (not feature.responsible, -feature.distance)))


def _compare_numbers(before: Floats, after: Floats) -> tuple[float, float]:
    """The Kolmogorov–Smirnov distance, with missing values last, and its p-value."""
    test = ks_2samp(*(np.nan_to_num(sample, nan=np.inf) for sample in (before, after)), method="asymp")
    return float(test.statistic), float(test.pvalue)


def _compare_categories(before: Floats, after: Floats) -> tuple[float, float]:
    """The total variation distance, and the p-value of Pearson's test."""
    shares = _shares(before, after)
    counts = shares[:, shares.any(axis=0)] * [[len(before)], [len(after)]]
    return float(np.abs(shares[1] - shares[0]).sum() / 2), float(chi2_contingency(counts).pvalue)


def _shares(before: Floats, after: Floats) -> Floats:
    """(2, 1 + codes): the share of missing values, then of each code."""
    codes = [np.nan_to_num(sample + 1).astype(np.intp) for sample in (before, after)]
    size = max(sample.max() for sample in codes) + 1
    return np.array([np.bincount(sample, minlength=size) / len(sample) for sample in codes])


def _category_change(before: Floats, after: Floats, labels: Sequence[Label]) -> str:
    was, now = _shares(before, after)
    most = int(np.argmax(now - was))
    label = repr(labels[most - 1]) if most else "missing or rare"
    return f"{label} in {was[most]:.0%} of rows, now {now[most]:.0%}"


def _number_change(before: Floats, after: Floats, is_date: bool) -> str:
    was, now = np.isnan(before).mean(), np.isnan(after).mean()
    distance, _ = _compare_numbers(before, after)
    if max(was, now) == 1 or abs(now - was) > distance / 2:
        return f"missing in {was:.0%} of rows, now {now:.0%}"

    def span(values: Floats, tail: float) -> str:
        ends = np.nanquantile(values, [tail, 1 - tail], method="nearest")
        return " to ".join(dict.fromkeys(_as_text(end, is_date) for end in ends))

    outside = np.mean((after < np.nanmin(before)) | (after > np.nanmax(before)))
    if distance / 2 <= outside < 0.9:
        return f"{outside:.0%} of rows are outside the calibration range, {span(before, 0)}"
    return f"mostly {span(before, 0.1)}, now {span(after, 0.1)}"


def _as_text(value: float, is_date: bool) -> str:
    if is_date:
        return str(np.datetime64(int(value), "s").astype("M8[D]"))
    return f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _is_date(column: Column) -> bool:
    return any(isinstance(label, datetime.date) for label in column.factorize()[0])
