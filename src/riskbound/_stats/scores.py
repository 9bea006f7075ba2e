"""Conformity scores of held-out rows."""

import numpy as np
from scipy.special import chdtri

from riskbound._kernels.scores import signed_scores
from riskbound._tables.labels import as_codes
from riskbound._types import Floats, Indices


def upper_scores(y: Floats, centre: Floats, scale: Floats | None = None) -> Floats:
    """How far each label lies above its centre, so that `centre + scale × score` reaches it."""
    return _scores(y, centre, scale, 1)


def lower_scores(y: Floats, centre: Floats, scale: Floats | None = None) -> Floats:
    """How far each label lies below its centre."""
    return _scores(y, centre, scale, -1)


def two_sided_scores(y: Floats, lower: Floats, upper: Floats, scale: Floats | None = None) -> Floats:
    """How far each label lies outside its two centres. Where they are one, this is the absolute error."""
    if lower is upper:
        return _scores(y, upper, scale, 0)
    return np.maximum(upper_scores(y, upper, scale), lower_scores(y, lower, scale))


def _scores(y: Floats, centre: Floats, scale: Floats | None, side: int) -> Floats:
    """On the upper side (1), the lower (−1), or the side that each label is on (0).

    In float64, 1.1 − (1.1 − 0.1) is above 0.1. One row that is missed by rounding costs nothing, but a whole
    tie of them would, so tied scores are stepped up until they reach.
    """
    y, centre = np.ascontiguousarray(y), np.ascontiguousarray(centre)
    scores, tied = signed_scores(y, centre, None if scale is None else np.ascontiguousarray(scale), side)
    if len(tied := tied[np.isfinite(tied)]):  # a score that has overflowed may never reach
        sign = side or np.copysign(1, y - centre)
        y, centre, short = sign * y, sign * centre, np.flatnonzero(np.isin(sign * scores, np.unique(tied)))
        while len(
            short := short[centre[short] + (1 if scale is None else scale[short]) * scores[short] < y[short]]
        ):
            scores[short] = np.nextafter(scores[short], np.inf)
    return scores


def design_effect(scores: Floats, groups: Indices | None) -> float:
    """How many rows of one group tell as much about a new group's scores as one independent row does.

    Ten groups of near-copies hold ten scores, and an interval that took them for a thousand would cover new
    groups too rarely. The effect is 1 unless the groups' mean ranks differ by more than chance allows.
    """
    if groups is None:
        return 1.0
    ordered = np.sort(scores)
    ranks = np.searchsorted(ordered, scores) + np.searchsorted(ordered, scores, "right") - float(len(scores))
    groups = as_codes(groups, "groups")[1]
    sizes = np.bincount(groups)
    freedom, largest = len(sizes) - 1, float(sizes @ sizes / len(scores))
    if freedom == 0:
        return largest
    totals = np.bincount(groups, ranks)
    effect = float(totals @ totals) / max(float(ranks @ ranks), 1) * (freedom + 1) / freedom
    return min(effect, largest) if effect * freedom > chdtri(freedom, 0.01) else 1.0


def typical_error(y: Floats, prediction: Floats) -> float:
    """The mean absolute error, kept clear of zero for a model that makes none."""
    return max(float(np.abs(y - prediction).mean()), 1e-12 * float(np.std(prediction))) or 1.0
