"""The models of cross-validation, the jackknife and the bootstrap, by the rows that they did not see."""

from dataclasses import field

import numpy as np

from riskbound._format.parts import Part, require_array
from riskbound._kernels.bootstrap import moments, out_of_bag_means
from riskbound._models.base import Members
from riskbound._models.linear import LinearMembers
from riskbound._models.neighbours import NeighbourMembers
from riskbound._tables.rows import Rows, rows_per_chunk
from riskbound._types import Bits, Floats, Indices


class FoldModels(Part):
    """For each fold, the model that did not see it.

    With `absent`, the members are a bootstrap ensemble, each calibration row is a fold, and its model is the
    mean of the members that did not see it.
    """

    members: Members
    absent: Bits | None = None

    _counts: Floats = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if self.absent is not None:
            require_array(self.absent, "absent", np.uint8, None, -(-self.members.size // 8))
            self._derive(_counts=np.bitwise_count(self.absent).sum(axis=1, dtype=np.float64))
            if not self._counts.all():
                raise ValueError("Every calibration row must be out of bag for some member.")

    @property
    def count(self) -> int:
        return self.members.size if self.absent is None else len(self.absent)

    @property
    def chunk_rows(self) -> int:
        return rows_per_chunk(self.members, self.count)

    def predict(self, rows: Rows) -> Floats:
        predictions = rows.predict(self.members)
        return (
            predictions if self.absent is None else out_of_bag_means(predictions, self.absent, self._counts)
        )

    def predict_by(self, rows: Rows, folds: Indices) -> Floats:
        """Each row's prediction by the model of one fold. The jackknife has too many to ask them all."""
        if self.absent is not None:
            return moments(rows.predict(self.members), self.absent[folds])[0]
        if isinstance(self.members, LinearMembers | NeighbourMembers):
            return self.members.predict_by(rows.table, folds)
        return np.take_along_axis(rows.predict(self.members), folds[:, np.newaxis], axis=1)[:, 0]
