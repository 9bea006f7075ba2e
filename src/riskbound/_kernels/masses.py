"""Sorts calibration scores into the form that the point-mass kernels search."""

from typing import NamedTuple

import numpy as np

from riskbound._kernels._masses import LEVEL_SLACK, Masses, Measure, SortedScores
from riskbound._types import Floats, Indices

__all__ = ["LEVEL_SLACK", "Centres", "MassKernel", "Measure"]


class Centres(NamedTuple):
    """Where test rows put the masses: `lower − scale × score` and `upper + scale × score`."""

    lower: Floats
    """(rows, folds), C-ordered. The same array as `upper`, except for quantile models."""
    upper: Floats
    scale: Floats | None = None
    weights: Floats | None = None

    def take(self, rows: Indices) -> "Centres":
        lower = self.lower[rows]
        scale, weights = (None if values is None else values[rows] for values in (self.scale, self.weights))
        return Centres(lower, lower if self.upper is self.lower else self.upper[rows], scale, weights)


class MassKernel:
    def __init__(
        self,
        lower_scores: Floats,
        upper_scores: Floats,
        weights: Floats | None,
        folds: Indices | None,
        n_folds: int,
        own_factor: float,
    ) -> None:
        unit = 1.0 if weights is None else float(weights.max())
        relative = None if weights is None else weights / unit
        upper = _sort(upper_scores, relative, folds, n_folds)
        lower = upper if lower_scores is upper_scores else _sort(lower_scores, relative, folds, n_folds)
        self._masses = Masses(lower, upper, weights is not None, unit, own_factor)

    def ends(self, centres: Centres, levels: Floats, out: Floats | None = None) -> Floats:
        """(rows, levels): upper ends, and lower ends where a level is negated."""
        if out is None:
            out = np.empty((len(centres.upper), len(levels)))
        self._masses.ends(*centres, levels, out)
        return out

    def measure(self, centres: Centres, lower: Floats, upper: Floats, measure: Measure) -> Floats:
        out = np.empty(len(lower))
        self._masses.measure(*centres, lower, upper, measure, out)
        return out


def _sort(scores: Floats, weights: Floats | None, folds: Indices | None, n_folds: int) -> SortedScores:
    size = len(scores)
    if weights is None and folds is None:
        scores, weights = np.sort(scores), np.ones(size)
    else:
        order = np.argsort(scores)
        scores = scores[order]
        weights = np.ones(size) if weights is None else weights[order]
        folds = None if folds is None else folds[order]
    if folds is None:
        zero = np.zeros(1, np.intp)
        return SortedScores(scores, weights, zero, scores, weights, np.array([0, size], np.intp), zero, 1)
    by_fold = np.argsort(folds.astype(np.min_scalar_type(n_folds)), kind="stable")  # small keys sort by radix
    run_scores, run_folds = scores[by_fold], folds[by_fold]
    # Equal scores in a fold become one mass, or a search could not narrow down past them.
    distinct = np.flatnonzero(np.append(True, (run_scores[1:] != run_scores[:-1]) | (np.diff(run_folds) > 0)))
    models, starts = np.unique(run_folds[distinct], return_index=True)
    runs = run_scores[distinct], np.add.reduceat(weights[by_fold], distinct), np.append(starts, len(distinct))
    return SortedScores(scores, weights, folds, *runs, models, n_folds)
