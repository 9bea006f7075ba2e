"""The models of cross-validation, the jackknife and the bootstrap, by the rows that they did not see."""

from dataclasses import field

import numpy as np

from riskbound._format.parts import Part, require, require_shape
from riskbound._kernels.bootstrap import moments, out_of_bag_means
from riskbound._models.base import Members
from riskbound._tables.rows import Rows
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
            require_shape(self.absent, "absent", None, -(-self.members.size // 8))
            self._derive(_counts=np.bitwise_count(self.absent).sum(axis=1, dtype=np.float64))
            require(self._counts.all(), "a calibration row is out of bag for no member")

    @property
    def count(self) -> int:
        return self.members.size if self.absent is None else len(self.absent)

    @property
    def chunk_rows(self) -> int:
        return self.members.chunk_rows(self.count)

    def predict(self, rows: Rows) -> Floats:
        predictions = rows.once(self.members, self.members)
        return (
            predictions if self.absent is None else out_of_bag_means(predictions, self.absent, self._counts)
        )

    def predict_by(self, rows: Rows, folds: Indices) -> Floats:
        """Each row's prediction by the model of one fold. The jackknife has too many to ask them all."""
        if self.absent is None:
            return self.members.predict_by(rows, folds)
        return moments(self.members(rows), self.absent[folds])[0]
