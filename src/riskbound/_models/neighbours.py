"""Every leave-one-out k-nearest-neighbours model, from one search for k + 1 neighbours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riskbound._format.parts import Part
from riskbound._tables.frames import count_rows
from riskbound._tables.schema import Schema
from riskbound._types import Floats, Indices, Model, Table


class NeighbourMembers(Part):
    """Member i lacks row i. That matters only where row i is among the k nearest: the next takes its place.

    Of rows at equal distances, all members prefer the one that this search lists first.
    """

    model: Model
    labels: Floats

    chunk_cells = 1 << 22

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def path(self) -> str:
        return "fused: leave-one-out KNeighborsRegressor (one search of the training rows)"

    def predict(self, X: Table) -> Floats:
        if not count_rows(X):
            return np.empty((0, self.size))
        neighbours, without = self._search(X)
        predictions = np.repeat(without[:, -1:], self.size, axis=1)
        np.put_along_axis(predictions, neighbours, without, axis=1)
        return predictions

    def predict_row(self, values: Sequence[Any], schema: Schema) -> Floats:
        return self.predict(schema.table_of(values))

    def predict_by(self, X: Table, members: Indices) -> Floats:
        """Row i's prediction by member `members[i]`."""
        neighbours, without = self._search(X)
        rows, places = np.nonzero(neighbours == members[:, None])
        predictions = without[:, -1].copy()
        predictions[rows] = without[rows, places]
        return predictions

    def _search(self, X: Table) -> tuple[Indices, Floats]:
        """Each row's k + 1 neighbours, and its prediction without each of them."""
        distances, neighbours = self.model.kneighbors(X, self.model.n_neighbors + 1)
        labels = self.labels[neighbours]
        if self.model.weights != "distance":
            return neighbours, _sums_without_each(labels) / self.model.n_neighbors
        # Neighbours at no distance, if any are left, share all the weight.
        coincide = distances == 0
        nearness = np.divide(1, distances, out=np.zeros(distances.shape), where=~coincide)
        coincidences = _sums_without_each(coincide)
        totals = np.where(
            coincidences, _sums_without_each(coincide * labels), _sums_without_each(nearness * labels)
        )
        return neighbours, totals / np.where(coincidences, coincidences, _sums_without_each(nearness))


def _sums_without_each(terms: np.ndarray) -> Floats:
    """Those before plus those after. Taking a term from the total would cancel where it dwarfs the rest."""
    sums = np.zeros(terms.shape)
    sums[:, 1:] += np.cumsum(terms[:, :-1], axis=1)
    sums[:, :-1] += np.cumsum(terms[:, :0:-1], axis=1)[:, ::-1]
    return sums
