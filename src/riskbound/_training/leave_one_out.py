"""The n models of the jackknife, worked out from the one model that saw every row."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from riskbound._adapters.registry import adapter_of
from riskbound._models.base import Members
from riskbound._models.folds import FoldModels
from riskbound._models.linear import LinearMembers
from riskbound._models.neighbours import NeighbourMembers
from riskbound._tables.frames import as_table, copy_table, take_rows
from riskbound._tables.rows import Chunk
from riskbound._training.dataset import Dataset
from riskbound._training.held_out import Ensemble, HeldOut
from riskbound._transforms.encoding import Encoding
from riskbound._types import Floats, LibraryModel, Table

LEAST_SLACK = 1e-6  # of 1 − leverage. The update divides by it, so rows with less are refitted.
SOLVER_ERROR = 1e-3  # as a share of the labels' spread, how far from exact the model's own solver may be


def leave_one_out(model: LibraryModel, X: Table, y: Floats) -> Ensemble | None:
    """For a model fitted on all of X and y without sample weights. None means that it must be refitted."""
    X, y = as_table(X), np.asarray(y, dtype=np.float64).ravel()
    shortcut = adapter_of(model).leave_one_out_shortcut()
    if shortcut is None or len(y) <= getattr(model, "n_neighbors", 1):
        return None
    if shortcut == "least squares":
        return _least_squares(model, X, y)
    members = NeighbourMembers(model, y)
    held_out = members.predict_by(Chunk(X), np.arange(len(y)))
    return _ensemble(_Refits(model, copy_table(X), y.copy()), members, Dataset(X, y), held_out)


def _least_squares(model: LibraryModel, X: Table, y: Floats) -> Ensemble | None:
    """Leaving out row i moves the coefficients by −G x_i e_i / (1 − h_i).

    G inverts the penalised Gram matrix, e is the residual and h the leverage. With an intercept, which is
    not penalised, x is centred and the intercept is a direction of its own, with leverage 1 / n.
    """
    matrix = Encoding.of_numbers(X.shape[1]).matrix(X).astype(np.float64, copy=False)
    mean_leverage = model.fit_intercept / len(y)
    centre, level = mean_leverage * matrix.sum(axis=0), mean_leverage * y.sum()
    left, singular, right = np.linalg.svd(matrix - centre, full_matrices=False)
    rank = _rank(model, singular, max(matrix.shape))
    if rank is None:
        return None
    left, singular, right = left[:, :rank], singular[:rank], right[:rank]
    gain = singular / (singular**2 + np.asarray(getattr(model, "alpha", 0.0)).item())
    influence = (right.T * gain) @ left.T  # column i is G x_i
    coefficients = influence @ (y - level)
    residuals = y - level - (matrix - centre) @ coefficients
    own_residuals = y - matrix @ model.coef_.ravel() - model.intercept_
    if np.abs(residuals - own_residuals).max() > SOLVER_ERROR * y.std():
        return None

    slack = 1 - mean_leverage - left**2 @ (singular * gain)
    fragile = np.flatnonzero(slack < _least_slack(model, singular))
    if 2 * len(fragile) > len(y):
        return None
    slack[fragile] = 1
    errors = residuals / slack
    weights = coefficients[:, None] - influence * errors
    intercepts = level - mean_leverage * errors - centre @ weights
    held_out, refits = y - errors, _Refits(model, X, y)
    for row in fragile:
        refit = refits[row]
        weights[:, row], intercepts[row] = refit.coef_.ravel(), np.asarray(refit.intercept_).item()
        held_out[row] = matrix[row] @ weights[:, row] + intercepts[row]
    members = LinearMembers(weights, intercepts, f"leave-one-out {type(model).__name__}")
    return _ensemble(_LinearModels(model, members), members, Dataset(X, y), held_out)


def _ensemble(
    estimators: Sequence[LibraryModel], members: Members, data: Dataset, held_out: Floats
) -> Ensemble:
    """Member i is the model without row i."""
    return Ensemble(estimators, FoldModels(members), HeldOut(data, held_out, np.arange(len(data))))


def _rank(model: LibraryModel, singular: Floats, size: int) -> int | None:
    """None if the model cut off directions that are really there: each refit would cut other ones."""
    rank = int(np.count_nonzero(singular > singular[0] * size * np.finfo(np.float64).eps))
    return rank if getattr(model, "rank_", rank) == rank else None


def _least_slack(model: LibraryModel, singular: Floats) -> float:
    """A row's removal shrinks no singular value by more than √slack. None may fall to the model's cut-off."""
    if not hasattr(model, "rank_") or not len(singular):
        return LEAST_SLACK
    return max(LEAST_SLACK, (getattr(model, "tol", 0.0) * singular[0] / singular[-1]) ** 2)


class _LazyModels(Sequence[LibraryModel]):
    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        return [self._without(row) for row in rows] if isinstance(rows, range) else self._without(rows)

    def _without(self, row: int) -> LibraryModel:
        raise NotImplementedError


class _Refits(_LazyModels):
    def __init__(self, model: LibraryModel, X: Table, y: Floats) -> None:
        self._model, self._X, self._y = model, X, y

    def __len__(self) -> int:
        return len(self._y)

    def _without(self, row: int) -> LibraryModel:
        others = np.delete(np.arange(len(self)), row)
        return adapter_of(self._model).clone().fit(take_rows(self._X, others), self._y[others])


class _LinearModels(_LazyModels):
    """Copies of the model with other coefficients, so that no training row is kept."""

    def __init__(self, model: LibraryModel, members: LinearMembers) -> None:
        self._model, self._members = model, members

    def __len__(self) -> int:
        return self._members.size

    def _without(self, row: int) -> LibraryModel:
        model = copy.copy(self._model)
        model.coef_, model.intercept_ = self._members.weights[:, row].copy(), self._members.intercepts[row]
        for of_all_rows in ("rank_", "singular_"):
            vars(model).pop(of_all_rows, None)
        return model
