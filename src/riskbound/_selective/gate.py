"""A threshold on an uncertainty score."""

import numpy as np

from riskbound._format.parts import Part
from riskbound._models.base import Members
from riskbound._selective.uncertainty import Uncertainty
from riskbound._tables.rows import Rows, rows_per_chunk


class Gate(Part):
    """Accepts the rows whose uncertainty is at most the threshold."""

    uncertainty: Uncertainty
    threshold: float

    columns = ("prediction", "uncertainty", "accepted")

    @property
    def members(self) -> Members:
        return self.uncertainty.members

    @property
    def chunk_rows(self) -> int:
        return rows_per_chunk(self.members)

    def score(self, rows: Rows) -> tuple[np.ndarray, ...]:
        prediction, uncertainty = self.uncertainty.score(rows)
        return prediction, uncertainty, uncertainty <= self.threshold
