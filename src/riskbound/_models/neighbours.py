"""Every leave-one-out k-nearest-neighbours model, from one search for k + 1 neighbours."""

import numpy as np

from riskbound._models.base import Members
from riskbound._tables.rows import Rows
from riskbound._types import Floats, Indices, LibraryModel, Table


class NeighbourMembers(Members):
    """Member i lacks row i. That matters only where row i is among the k nearest: the next takes its place.

    Of rows at equal distances, all members prefer the one that this search lists first.
    """

    model: LibraryModel
    labels: Floats

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def path(self) -> str:
        return "fused: leave-one-out KNeighborsRegressor (one search of the training rows)"

    def _predict(self, rows: Rows) -> Floats:
        neighbours, without = self._search(rows.table)
        predictions = np.repeat(without[:, -1:], self.size, axis=1)
        np.put_along_axis(predictions, neighbours, without, axis=1)
        return predictions

    def predict_by(self, rows: Rows, members: Indices) -> Floats:
        neighbours, without = self._search(rows.table)
        found, places = np.nonzero(neighbours == members[:, None])
        predictions = without[:, -1].copy()
        predictions[found] = without[found, places]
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
