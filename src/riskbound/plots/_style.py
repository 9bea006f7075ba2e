"""The look that all plots share."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter

from riskbound._risk.wording import level_text
from riskbound._types import Floats
from riskbound._validation import as_probability

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, PALE_BLUE, RED, GREY = "#0072B2", "#C3DDED", "#D55E00", "#666666"
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For text that may hold a user's dollar signs."""


def axes(ax: Axes | None, width: float = 6.8, height: float = 4.4) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=(width, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def show_percent(*sides: Axis) -> None:
    for side in sides:
        side.set_major_formatter(FuncFormatter(lambda share, _: level_text(share)))


def finish(ax: Axes, x: str, y: str) -> Axes:
    """Name the axes, and put the legend below them, where it hides neither data nor a title."""
    ax.set_xlabel(x, **AS_TYPED)
    ax.set_ylabel(y, **AS_TYPED)
    if labels := ax.get_legend_handles_labels()[1]:
        columns = 3 if max(map(len, labels)) < 22 else 2
        legend = ax.legend(
            loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=3.5, ncols=columns, frameon=False
        )
        for text in legend.get_texts():
            text.set(**AS_TYPED)
    return ax


def bound_name(level: float) -> str:
    return f"At most, with {level_text(level)} confidence"


def draw_risk(ax: Axes, x: Floats, risk: Floats, upper: Floats, bound: str, **line: Any) -> None:
    ax.plot(x, risk, color=BLUE, label="Estimated risk", **line)
    ax.plot(x, upper, color=BLUE, linestyle="--", linewidth=1, label=bound, **line)
    ax.fill_between(x, risk, upper, color=PALE_BLUE, linewidth=0)
    show_percent(ax.yaxis)


def draw_limit(ax: Axes, max_risk: float | None, *, vertical: bool = False) -> None:
    if max_risk is not None:
        max_risk, draw = as_probability(max_risk, "max_risk"), ax.axvline if vertical else ax.axhline
        draw(max_risk, color=RED, linewidth=1, label=f"Limit of {level_text(max_risk)}")
