"""Whether neighbouring rows are alike, and how many of them then tell as much as one independent row."""

import math
from typing import NamedTuple

import numpy as np

from riskbound._stats.tolerances import excess_over
from riskbound._types import Floats

_FEWEST_ROWS = 20
_STRETCHES, _STRETCH_ROWS = 8, 1024  # that are tested, however long the table
_GRADES = 32  # ranks this coarse lose a thousandth of a correlation
_CLEAR, _LIKELY = 4.5, 2.33  # normal scores; chance alone passes the second once in a hundred
_TREND_ROWS = 32


class Dependence(NamedTuple):
    """Sums that partitions can add up."""

    tested: int = 0
    lag_one: float = 0.0
    """The autocorrelation of neighbours' ranks, times the rows tested."""
    rows: int = 0
    total_time: float = 0.0
    """The integrated autocorrelation time, times the rows."""

    @classmethod
    def of(cls, y_true: Floats, y_pred: Floats, lower: Floats, upper: Floats) -> "Dependence":
        """Of how far each label lies outside its band, in the rows' order.

        Sorting independent rows by their label, error or prediction makes neighbours alike, and does not count.
        A trend's predictions are sorted too, so there the rows are judged against those close by.
        """
        if (size := len(y_true)) < _FEWEST_ROWS:
            return cls(rows=size, total_time=size)
        ranks = _centred_ranks(excess_over(*map(_stretches, (y_true, lower, upper))))
        lag_one = _lag_one(ranks)
        time = 1 + 2 * max(lag_one, 0)
        if lag_one * math.sqrt(ranks.size) > _LIKELY:
            errors = excess_over(y_true, lower, upper)
            local = ranks.ravel()[: ranks.size // _TREND_ROWS * _TREND_ROWS].reshape(-1, _TREND_ROWS)
            if any(map(_is_sorted, (y_true, errors, y_true - y_pred))) or (
                _is_sorted(y_pred) and not _is_clearly_alike(local - local.mean(axis=1, keepdims=True))
            ):
                lag_one, time = 0.0, 1.0
            else:
                time = max(time, _autocorrelation_time(_centred_ranks(errors)))
        return cls(ranks.size, lag_one * ranks.size, size, time * size)

    @property
    def time(self) -> float:
        """How many rows tell as much as one. It is 1 unless neighbours are more alike than chance allows."""
        return self.total_time / self.rows if self.lag_one > _LIKELY * math.sqrt(self.tested) else 1.0


def neighbours_are_alike(labels: Floats) -> bool:
    """Beyond doubt, and not merely because the table is sorted by them."""
    return (
        len(labels) >= _FEWEST_ROWS
        and _is_clearly_alike(_centred_ranks(_stretches(labels)))
        and not _is_sorted(labels)
    )


def _stretches(values: Floats) -> Floats:
    if len(values) <= _STRETCHES * _STRETCH_ROWS:
        return values[np.newaxis]
    starts = np.arange(_STRETCHES) * (len(values) - _STRETCH_ROWS) // (_STRETCHES - 1)
    return values[starts[:, np.newaxis] + np.arange(_STRETCH_ROWS)]


def _centred_ranks(values: Floats) -> Floats:
    """Equal values get equal ranks, or their order would pass for a trend."""
    ordered = np.sort(values, axis=None)
    edges = ordered[np.arange(_GRADES) * values.size // _GRADES]
    grades = np.searchsorted(edges, values, "right")
    counts = np.bincount(grades.ravel())
    return (np.cumsum(counts) - (counts + values.size) / 2)[grades]


def _lag_one(ranks: Floats) -> float:
    return float(np.einsum("ij,ij", ranks[:, 1:], ranks[:, :-1]) / (np.einsum("ij,ij", ranks, ranks) or 1))


def _is_clearly_alike(ranks: Floats) -> bool:
    return _lag_one(ranks) * math.sqrt(ranks.size) > _CLEAR


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def _autocorrelation_time(ranks: Floats) -> float:
    """Geyer's initial positive sum: autocorrelations are added in pairs, for as long as a pair is positive."""
    size = 1 << (2 * len(ranks)).bit_length()
    covariances = np.fft.irfft(np.abs(np.fft.rfft(ranks, size)) ** 2)[: len(ranks) // 2 * 2]
    pairs = covariances.reshape(-1, 2).sum(axis=1) / covariances[0]
    return float(2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() - 1)
