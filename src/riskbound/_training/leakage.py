"""Notices calibration rows that the model was trained on, which would make its risk look far too low."""

import functools

import numpy as np
from scipy.special import bdtrc

from riskbound._tables.frames import take_rows
from riskbound._tables.labels import LabelIndex
from riskbound._tables.rows import Chunk, Rows
from riskbound._training.dataset import Dataset
from riskbound._transforms.features import Features
from riskbound._types import Array, Table

_FALSE_ALARM = 1e-7
_LEARNING_ROWS = 10_000
_REMEDY = "The risk would come out far too low. Calibrate on rows that the model has never seen."

Hashes = Array[np.uint64]


class TrainingRecord:
    """A hash of each training row, and the ids of the training groups."""

    def __init__(self, data: Dataset) -> None:
        self._features = Features.learn(take_rows(data.X, slice(0, _LEARNING_ROWS)))
        self._rows = self._hash(data.X)
        self._labelled_rows = _mix(self._rows, data.y)
        self._groups = LabelIndex(() if (ids := data.ids()) is None else set(ids))

    def require_fresh(self, data: Dataset) -> None:
        group_ids = data.ids()
        if shared := [
            group for group in set(() if group_ids is None else group_ids) if self._groups.find(group) >= 0
        ]:
            raise ValueError(
                f"{len(shared)} of these groups, such as {shared[0]!r}, are ones that fit trained on. "
                f"{_REMEDY}"
            )
        rows = self._hash(data.X)
        if (
            _too_alike(self._labelled_rows, _mix(rows, data.y))
            if data.labelled
            else _too_alike(self._rows, rows)
        ):
            raise ValueError(f"These rows include ones that fit trained on. {_REMEDY}")

    def _hash(self, X: Table) -> Hashes:
        def hash_chunk(rows: Rows) -> Hashes:
            matrix = self._features(rows)
            return functools.reduce(_mix, matrix.T, np.zeros(len(matrix), np.uint64))

        return Chunk(X).stream_one(_LEARNING_ROWS, hash_chunk)


def _mix(hashes: Hashes, values: np.ndarray) -> Hashes:
    """Values count as float32, so that a cast does not disguise a row. NaN and zero have one form each."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    bits = np.where(np.isnan(single), np.float32("nan"), single + np.float32(0)).view(np.uint32)
    mixed = (hashes ^ bits) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> 29)


def _too_alike(training: Hashes, fresh: Hashes) -> bool:
    """Whether the two share more rows than a table that merely repeats rows would explain.

    Take the distinct rows that occur c times in all. For fresh data, each copy is in either set by chance, so
    the number that occur in both sets is binomial. Reused training rows are all in both.
    """
    if len(training) == len(fresh) > 20 and np.array_equal(np.sort(training), np.sort(fresh)):
        return len(np.unique(fresh)) > 5
    _, codes, copies = np.unique(np.concatenate([training, fresh]), return_inverse=True, return_counts=True)
    fresh_copies = np.bincount(codes[len(training) :], minlength=len(copies))
    distinct = np.bincount(copies)
    in_both = np.bincount(copies[(fresh_copies > 0) & (fresh_copies < copies)], minlength=len(distinct))
    counts, share = np.flatnonzero(in_both), len(fresh) / (len(training) + len(fresh))
    chance = 1 - share**counts - (1 - share) ** counts
    return bool((bdtrc(in_both[counts] - 1, distinct[counts], chance) < _FALSE_ALARM).any())
