"""Sorts calibration scores into the form that the point-mass kernels search."""

from typing import NamedTuple

import numpy as np

from riskbound._kernels._masses import LEVEL_SLACK, Masses, Measure, Question, SortedScores
from riskbound._types import Floats, Indices

__all__ = ["LEVEL_SLACK", "Centres", "Masses", "Measure", "Question", "sort_sides"]


class Centres(NamedTuple):
    """Where test rows put the masses: `lower − scale × score` and `upper + scale × score`."""

    lower: Floats
    """(rows, folds), C-ordered. The same array as `upper`, except for quantile models."""
    upper: Floats
    scale: Floats | None = None
    weights: Floats | None = None
    segments: Indices | None = None
    """Each row's place among several calibrations, or −1 if it has none."""


def sort_sides(
    lower_scores: Floats, upper_scores: Floats, weights: Floats | None, folds: Indices | None, n_folds: int
) -> tuple[SortedScores, SortedScores, bool, float]:
    """Both sides, whether they have weights, and the unit that those are counted in."""
    unit = 1.0 if weights is None else float(weights.max())
    relative = None if weights is None else weights / unit
    upper = _sort(upper_scores, relative, folds, n_folds)
    lower = upper if lower_scores is upper_scores else _sort(lower_scores, relative, folds, n_folds)
    return lower, upper, weights is not None, unit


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
