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
    """Plot true values against predictions, with each row's tolerance band and the misses.

    Of more than 2,000 rows, an evenly spaced sample is drawn. The legend still counts them all.

    Parameters
    ----------
    y_true : array_like of shape (n_rows,)
        The true values.
    y_pred : array_like of shape (n_rows,)
        The predictions.
    tolerance : float, Tolerance or callable
        What counts as a miss. A number is the largest absolute error that you accept. See `Tolerance` for the
        other forms.
    X : table of shape (n_rows, n_features), optional
        The rows' features, for a tolerance that is a function. With any other tolerance it is refused.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> y_pred = rng.uniform(50, 150, 1000)
    >>> y_true = y_pred + rng.normal(0, 5, 1000)
    >>> ax = rb.plots.bands(y_true, y_pred, rb.Relative(0.1))
    >>> plt.show()  # doctest: +SKIP
    """
    y_true, y_pred = as_labelled(y_true, y_pred, X=X)
    require_reader_of(X, [tolerance := as_tolerance(tolerance)])
    return _draw_ranges(ax, y_true, y_pred, *tolerance.band(y_pred, X), "Tolerance")


def intervals(y_true: ArrayLike, y_pred: ArrayLike, intervals: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot true values against predictions, with each row's prediction interval.

    Of more than 2,000 rows, an evenly spaced sample is drawn. The legend still counts them all.

    Parameters
    ----------
    y_true : array_like of shape (n_rows,)
        The true values.
    y_pred : array_like of shape (n_rows,)
        The predictions.
    intervals : array_like of shape (n_rows, 2)
        The intervals of one level. An infinite end runs to the edge of the plot.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> y_pred = rng.uniform(50, 150, 1000)
    >>> y_true = y_pred + rng.normal(0, 5, 1000)
    >>> ends = rb.Calibration(y_true[:500], y_pred[:500]).interval(y_pred[500:])
    >>> ax = rb.plots.intervals(y_true[500:], y_pred[500:], ends)
    >>> plt.show()  # doctest: +SKIP
    """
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
    """Plot a reliability diagram: how often rows missed, against the risk predicted for them.

    Well calibrated risks lie on the diagonal. The bars are 95% Clopper–Pearson intervals.

    Parameters
    ----------
    y_true : array_like of shape (n_rows,)
        The true values.
    y_pred : array_like of shape (n_rows,)
        The predictions.
    tolerance : float, Tolerance or callable
        What counts as a miss. A number is the largest absolute error that you accept. See `Tolerance` for the
        other forms.
    risk : array_like of shape (n_rows,)
        The predicted probabilities of a miss, as from `riskbound.InvCP.predict_risk`.
    bins : int, default 10
        The number of bins, which hold about equally many rows.
    X : table of shape (n_rows, n_features), optional
        The rows' features, for a tolerance that is a function. With any other tolerance it is refused.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(2000, 2))
    >>> y = X[:, 0] + 3 * X[:, 1] * rng.normal(size=2000)  # the second column sets the noise
    >>> model = rb.InvCP(LinearRegression(), 2.0, conformity_score="normalized", random_state=0)
    >>> risk = model.fit(X[:1200], y[:1200]).predict_risk(X[1200:])
    >>> ax = rb.plots.reliability(y[1200:], model.predict(X[1200:]), 2.0, risk, bins=6)
    >>> plt.show()  # doctest: +SKIP
    """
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
