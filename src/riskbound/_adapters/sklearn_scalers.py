"""scikit-learn's steps that map each number to another, and their inverses.

Each repeats its step's arithmetic in the same order and type, since a later threshold can tell results apart by their
last bit. They take the step and a matrix that they may overwrite.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from riskbound._types import Floats, LibraryModel

_TAIL = 1e-7  # of QuantileTransformer's normal distribution, beyond which it clips


class Scaler(NamedTuple):
    forward: Callable[[LibraryModel, Any], Any]
    inverse: Callable[[LibraryModel, Any], Any]
    of_sparse: Callable[[LibraryModel, Any], Any] | None = None


def _standardise(step: LibraryModel, X: Any) -> Any:
    if step.with_mean:
        X -= _as_applied(step, step.mean_, X)
    if step.with_std:
        X /= _as_applied(step, step.scale_, X)
    return X


def _unstandardise(step: LibraryModel, X: Any) -> Any:
    if step.with_std:
        X *= _as_applied(step, step.scale_, X)
    if step.with_mean:
        X += _as_applied(step, step.mean_, X)
    return X


def _as_applied(step: LibraryModel, statistics: Floats, X: Any) -> np.ndarray:
    """Since it took up the array API, in scikit-learn 1.8, StandardScaler first rounds them to the rows' type."""
    return statistics.astype(X.dtype) if step.__sklearn_tags__().array_api_support else statistics


def _min_max(step: LibraryModel, X: Any) -> Any:
    X *= step.scale_
    X += step.min_
    return X.clip(*np.array(step.feature_range, X.dtype)) if step.clip else X


def _undo_min_max(step: LibraryModel, X: Any) -> Any:
    X -= step.min_
    X /= step.scale_
    return X


def _centre_and_divide(step: LibraryModel, X: Any) -> Any:
    """For RobustScaler, and for MaxAbsScaler, which has no centre."""
    if getattr(step, "center_", None) is not None:
        X -= step.center_
    if step.scale_ is not None:
        X /= step.scale_
    return X.clip(-1, 1) if getattr(step, "clip", False) else X


def _multiply_and_shift(step: LibraryModel, X: Any) -> Any:
    if step.scale_ is not None:
        X *= step.scale_
    if getattr(step, "center_", None) is not None:
        X += step.center_
    return X


def _scale_sparse(step: LibraryModel, X: Any) -> Any:
    if step.scale_ is not None:
        X *= 1 / step.scale_
    return X.clip(-1, 1) if getattr(step, "clip", False) else X


def _power(step: LibraryModel, X: Any) -> Any:
    def branch(size: Any, power: np.floating) -> Any:
        if abs(power) < np.finfo(power.dtype).eps:
            return np.log1p(size)
        if hasattr(step, "_yeo_johnson_transform"):  # older releases have this in place of SciPy's
            return (np.power(size + 1, power) - 1) / power
        return np.expm1(power * np.log1p(size)) / power

    if step.method == "box-cox":
        (X <= 0).refuse("The Box-Cox transformation can only be applied to strictly positive data.")
        X[...] = special.boxcox(X, step.lambdas_)
    else:
        for at, power in enumerate(step.lambdas_):
            size = abs(X[:, at])
            X[:, at] = np.where(X[:, at] >= 0, branch(size, power), -branch(size, 2 - power))
    return _standardise(step._scaler, X) if step.standardize else X


def _undo_power(step: LibraryModel, X: Any) -> Any:
    def undo(size: Any, power: np.floating) -> Any:
        return np.exp(size) - 1 if abs(power) < np.spacing(1.0) else np.power(size * power + 1, 1 / power) - 1

    X = _unstandardise(step._scaler, X) if step.standardize else X
    for at, power in enumerate(step.lambdas_):
        if step.method == "box-cox":
            X[:, at] = special.inv_boxcox(X[:, at], power)
        else:
            X[:, at] = np.where(X[:, at] >= 0, undo(X[:, at], power), -undo(-X[:, at], 2 - power))
    return X


def _to_quantiles(step: LibraryModel, X: Any) -> Any:
    """Interpolating from both ends puts a repeated value in the middle of its ranks."""
    levels = step.references_
    for at, quantiles in enumerate(step.quantiles_.T):
        x = X[:, at]
        middle = 0.5 * (
            _interpolate(x, quantiles, levels) - _interpolate(-x, -quantiles[::-1], -levels[::-1])
        )
        X[:, at] = _at_the_ends(step, x, quantiles[[0, -1]], (0, 1), middle)
    if step.output_distribution == "normal":
        tail = _TAIL - np.spacing(1)
        X[...] = special.ndtri(X).clip(special.ndtri(tail), special.ndtri(1 - tail))
    return X


def _from_quantiles(step: LibraryModel, X: Any) -> Any:
    for at, quantiles in enumerate(step.quantiles_.T):
        x = special.ndtr(X[:, at].astype(float)) if step.output_distribution == "normal" else X[:, at]
        X[:, at] = _at_the_ends(
            step, x, (0, 1), quantiles[[0, -1]], _interpolate(x, step.references_, quantiles)
        )
    return X


def _at_the_ends(step: LibraryModel, x: Any, ends: Any, results: Any, between: Any) -> Any:
    if step.output_distribution == "normal":
        lowest, highest = x - _TAIL < ends[0], x + _TAIL > ends[1]
    else:
        lowest, highest = x == ends[0], x == ends[1]
    return np.where(lowest, results[0], np.where(highest, results[1], between))


def _interpolate(x: Any, knots: Floats, heights: Floats) -> Any:
    """As `numpy.interp`. Of repeated knots, only the last is ever the one below a value."""
    knots, heights = knots.astype(np.float64), heights.astype(np.float64)
    last = np.flatnonzero(np.append(knots[1:] != knots[:-1], True))
    slopes = np.append(np.diff(heights)[last[:-1]] / np.diff(knots)[last[:-1]], 0)
    rank, ranks = x.rank(knots[last]), np.arange(1, len(last) + 1)
    rise = rank.look_up(ranks, slopes, 0) * (x - rank.look_up(ranks, knots[last], 0))
    return rise + rank.look_up(ranks, heights[last], heights[0])


SCALERS = {
    "StandardScaler": Scaler(_standardise, _unstandardise, _scale_sparse),
    "MinMaxScaler": Scaler(_min_max, _undo_min_max),
    "MaxAbsScaler": Scaler(_centre_and_divide, _multiply_and_shift, _scale_sparse),
    "RobustScaler": Scaler(_centre_and_divide, _multiply_and_shift, _scale_sparse),
    "PowerTransformer": Scaler(_power, _undo_power),
    "QuantileTransformer": Scaler(_to_quantiles, _from_quantiles),
}
