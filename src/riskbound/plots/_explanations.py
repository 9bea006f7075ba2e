"""Plots of why a gate withholds predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from riskbound._types import Floats
from riskbound.plots import _style as style

if TYPE_CHECKING:  # the other plots must not need shap
    from riskbound.explain import ExplainedShift

_MOST_ROWS = 1000  # more would only overprint
_BINS = 80
_OFFSET, _SPREAD = 0.22, 0.18  # of a swarm, where features lie 1 apart


def before_and_after(shift: ExplainedShift, *, most: int = 10, ax: Axes | None = None) -> Axes:
    """Plot the Shapley values of accepted rows before and after a shift.

    Parameters
    ----------
    shift : riskbound.explain.ExplainedShift
        The result of `riskbound.RejectionExplainer.explain_shift`.
    most : int, default 10
        The number of features to draw. The shifted ones come first, and are always drawn.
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
    >>> gate = rb.SelectiveRegressor(LinearRegression(), coverage=0.6, random_state=0).fit(X, y)
    >>> explainer = rb.RejectionExplainer(gate, background_size=20, random_state=0).fit(X)
    >>> ax = rb.plots.before_and_after(explainer.explain_shift(X[:200], [1], shift=2))
    >>> plt.show()  # doctest: +SKIP
    """
    if most < 1:
        raise ValueError(f"most is {most}. Give the number of features to draw: 1 or more.")
    before, after = shift.before.values, shift.after.values
    ranked = np.argsort(-np.abs(after - before).mean(axis=0), kind="stable")
    moved = np.isin(ranked, shift.positions)
    shown = np.concatenate([ranked[moved], ranked[~moved]])[: max(most, len(shift.positions))]
    rows = np.linspace(0, len(before) - 1, min(len(before), _MOST_ROWS)).astype(int)
    drawn = np.stack([before[np.ix_(rows, shown)], after[np.ix_(rows, shown)]])
    edges = np.histogram_bin_edges(drawn, _BINS)

    ax = style.axes(ax, height=1.4 + 0.42 * len(shown))
    labels = "Before: all accepted", f"After: {shift.rejected:.0%} rejected"
    for values, offset, colour, label in zip(
        drawn, (-_OFFSET, _OFFSET), (style.BLUE, style.RED), labels, strict=True
    ):
        heights = np.column_stack([_swarm(column, edges) for column in values.T])
        ax.scatter(values, heights + offset + np.arange(len(shown)), 5, colour, linewidths=0, label=label)
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
    names = [f"{shift.names[at]}{' (shifted)' if at in shift.positions else ''}" for at in shown]
    ax.set_yticks(range(len(shown)), names, **style.AS_TYPED)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    return style.finish(ax, "Shapley value: towards rejection ← 0 → towards acceptance", "")


def _swarm(values: Floats, edges: Floats) -> Floats:
    """Heights that stack the values of each bin, alternately above and below a line."""
    bins = np.searchsorted(edges, values)
    order = np.argsort(bins, kind="stable")
    layers = np.empty(len(values))
    layers[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    heights = np.ceil(layers / 2) * (-1) ** layers
    return _SPREAD * heights / max(1, np.abs(heights).max())
