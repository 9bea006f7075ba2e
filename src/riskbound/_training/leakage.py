"""Notices calibration rows that the model was trained on, which would make its risk look far too low."""

from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from riskbound._kernels.hashes import Hashes, mix
from riskbound._tables.labels import LabelIndex, as_codes
from riskbound._training.dataset import Dataset
from riskbound._training.repeats import RowHasher

_FALSE_ALARM = 1e-7
_REMEDY = "The risk would come out far too low. Calibrate on rows that the model has never seen."


class TrainingRecord:
    """A hash of each training row, and the ids of the training groups."""

    def __init__(self, data: Dataset) -> None:
        self._hash, self._has_twins, self._largest_group = (
            RowHasher(data.X),
            data.twins is not None,
            data.largest_group,
        )
        self._rows = self._hash(data.X)
        self._labelled_rows = mix(self._rows, data.y)
        self._groups = LabelIndex(() if (ids := data.ids()) is None else set(ids))

    def fresh(self, data: Dataset) -> Dataset:
        """Refuses the training rows. In a table that repeats rows, it marks those that have a copy among them."""
        group_ids = data.ids()
        if shared := [
            group for group in set(() if group_ids is None else group_ids) if self._groups.find(group) >= 0
        ]:
            raise ValueError(
                f"{len(shared)} of these groups, such as {shared[0]!r}, are ones that fit trained on. "
                f"{_REMEDY}"
            )
        known, hashes = self._rows, self._hash(data.X)
        if data.labelled:
            known, hashes = self._labelled_rows, mix(hashes, data.y)
        if _too_alike(known, hashes):
            raise ValueError(f"These rows include ones that fit trained on. {_REMEDY}")
        if self._has_twins and data.labelled and data.groups is None and not data.assume_independent:
            data = replace(data, twins=np.where(np.isin(hashes, known), -1, as_codes(hashes, "X")[1]))
        return replace(data, largest_group=max(data.largest_group, self._largest_group))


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
