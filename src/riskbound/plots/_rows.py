"""Plots of labelled rows against what was predicted for them."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from riskbound._risk.wording import percent
from riskbound._stats.bounds import binomial_upper
from riskbound._stats.tolerances import ToleranceLike, as_tolerance, is_outside, require_reader_of
from riskbound._tables.frames import evenly_spaced
from riskbound._types import Floats, Table
from riskbound._validation import as_finite, as_intervals, as_labelled, refuse, require_count
from riskbound.plots import _style as style

_MOST_ROWS = 2000  # more would only overprint


def bands(
    y_true: ArrayLike, y_pred: ArrayLike, tolerance: ToleranceLike, *, X: Table = None, ax: Axes | None = None
) -> Axes:
    """True values against predictions, with each row's tolerance band. `X` is for a tolerance function."""
    y_true, y_pred = as_labelled(y_true, y_pred, X=X)
    require_reader_of(X, [tolerance := as_tolerance(tolerance)])
    return _draw_ranges(ax, y_true, y_pred, *tolerance.band(y_pred, X), "Tolerance")


def intervals(y_true: ArrayLike, y_pred: ArrayLike, intervals: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """As `bands`, for (rows, 2) prediction intervals. An infinite end runs to the edge of the plot."""
    y_true, y_pred = as_labelled(y_true, y_pred, intervals=intervals)
    ends = as_intervals(intervals, len(y_true))
    if ends.ndim != 2:
        raise ValueError(f"intervals has shape {ends.shape}. Plot one level: intervals[:, :, 0].")
    return _draw_ranges(ax, y_true, y_pred, ends[:, 0], ends[:, 1], "Interval")


def reliability(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    tolerance: ToleranceLike,
    risk: ArrayLike,
    *,
    bins: int = 10,
    X: Table = None,
    ax: Axes | None = None,
) -> Axes:
    """How often rows missed, against the `risk` predicted for them, in bins of about equal size."""
    y_true, y_pred = as_labelled(y_true, y_pred, risk=risk, X=X)
    require_reader_of(X, [tolerance := as_tolerance(tolerance)])
    risk = as_finite(risk, "risk", len(y_true))
    refuse((risk < 0) | (risk > 1), "risk", "impossible", "Give probabilities, as predict_risk does.")
    require_count(bins, "bins")
    missed = tolerance.misses(y_true, y_pred, X)
    # Rows that tie share a rank, and so a bin.
    _, places = np.unique(
        np.searchsorted(np.sort(risk), risk) * bins // max(1, len(risk)), return_inverse=True
    )
    sizes, misses = np.bincount(places), np.bincount(places, missed)
    predicted = np.bincount(places, risk) / sizes
    bound = np.vectorize(binomial_upper, [float])
    lower, upper = 1 - bound(sizes - misses, sizes, 0.975), bound(misses, sizes, 0.975)

    ax = style.axes(ax)
    ax.plot(predicted, misses / sizes, "o", color=style.BLUE, label="Bin of rows")
    ax.vlines(predicted, lower, upper, color=style.BLUE, linewidth=1, label="95% interval")
    ax.axline((0, 0), (0.01, 0.01), color=style.GREY, linestyle=":", label="As predicted")
    ax.set(xlim=(0, None), ylim=(0, None))
    style.show_percent(ax.xaxis, ax.yaxis)
    return style.finish(ax, "Predicted risk", "Share of predictions that missed")


def _draw_ranges(
    ax: Axes | None, y_true: Floats, y_pred: Floats, lower: Floats, upper: Floats, name: str
) -> Axes:
    """The legend counts every row, even where only an evenly spaced sample is drawn."""
    ax, size = style.axes(ax), len(y_true)
    missed = is_outside(y_true, lower, upper)
    drawn = np.argsort(y_pred)[evenly_spaced(size, _MOST_ROWS)]
    hits, misses = drawn[~missed[drawn]], drawn[missed[drawn]]
    share = f" ({percent(missed.mean())})" if size else ""
    ax.scatter(
        y_pred[hits], y_true[hits], 6, style.BLUE, linewidths=0, label=f"{size - missed.sum():,} inside"
    )
    outside = f"{missed.sum():,} outside{share}"
    ax.scatter(y_pred[misses], y_true[misses], 18, style.RED, marker="x", linewidths=1, label=outside)

    ends = np.array([lower[drawn], upper[drawn]])
    finite = ends[np.isfinite(ends)]
    ax.update_datalim(np.column_stack([finite, finite]), updatex=False)
    ax.autoscale_view()
    limits = ax.set_ylim(ax.get_ylim())
    ax.vlines(y_pred[drawn], *np.clip(ends, *limits), color=style.PALE_BLUE, zorder=0, label=name)
    sample = f" ({len(drawn):,} of {size:,} rows drawn)" if len(drawn) < size else ""
    return style.finish(ax, f"Prediction{sample}", "True value")
