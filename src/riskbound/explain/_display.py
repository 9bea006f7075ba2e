"""Packs values for shap's plots, and puts them into words."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from riskbound._tables.columns import NUMBERS
from riskbound._types import Floats

if TYPE_CHECKING:
    import shap

UNEXPLAINED = 'Withheld, but the auditor expected it to be accepted and cannot say why. Use method="direct".'
_NOTABLE_SHARE = 0.1  # of the strongest feature's value


def import_shap() -> ModuleType:
    """On first use, so that `help(riskbound)` and `from riskbound import *` work without the extra."""
    try:
        import shap
    except ImportError as error:
        raise ImportError("RejectionExplainer needs shap. Run: pip install shap") from error
    return shap


def as_explanation(
    values: Floats, base_value: float, scores: Floats, cells: np.ndarray, names: Sequence[str]
) -> shap.Explanation:
    """Where rounding would flip the sign of a row's sum, as for a tie, its base value takes it up."""
    totals = values.sum(axis=1)
    base_values = np.where(np.sign(base_value + totals) == np.sign(scores), base_value, scores - totals)
    lost = (base_values + totals == 0) & (scores < 0)
    base_values[lost] = np.nextafter(base_values[lost], -np.inf)
    shown = None
    if cells.dtype == object:
        cells = np.column_stack([_of_one_type(column) for column in cells.T])
        with np.errstate(invalid="ignore"):
            shown = np.frompyfunc(_for_plots, 1, 1)(cells)
    return import_shap().Explanation(
        values,
        base_values,
        data=cells,
        display_data=shown,
        feature_names=[_without_mathematics(name) if name.count("$") > 1 else name for name in names],
    )


def reason(values: Floats, cells: np.ndarray, names: Sequence[str], medians: Floats, top: int) -> str:
    """The features that count most against one rejected row."""
    ranked = np.argsort(values, kind="stable")[:top]
    against = [at for at in ranked if values[at] < 0 and values[at] <= _NOTABLE_SHARE * values.min()]
    facts = "; ".join(_fact(names[at], cells[at], medians[at]) for at in against)
    if values.sum() < 0:
        return f"Withheld mainly because {facts}."
    general = "Withheld, though no more uncertain than the background rows are on average."
    return f"{general} Against it: {facts}." if facts else general


def _fact(name: str, cell: Any, median: float) -> str:
    usual = "" if np.isnan(median) or _text(cell) == _text(median) else f" (median {_text(median)})"
    return f"{name} is {_text(cell)}{usual}"


def _text(cell: Any) -> str:
    if isinstance(cell, float | np.floating):
        style = ".0f" if 1000 <= abs(float(cell)) < 1e15 else ".4g"
        return "missing" if np.isnan(cell) else format(cell, style)
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else str(cell)


def _of_one_type(column: np.ndarray) -> np.ndarray:
    """Numbers or else text, since shap's scatter plot fails on times, and on NaN among text."""
    if all(isinstance(cell, NUMBERS) for cell in column):
        return column.astype(float).astype(object)
    return np.array([_text(cell) for cell in column], dtype=object)


def _for_plots(cell: str | float) -> str | float:
    """shap's bar plot strips the zeros from the end of any text, unless a space follows them."""
    if not isinstance(cell, str):
        return cell
    return _without_mathematics(f"{cell} " if cell.endswith("0") else cell)


def _without_mathematics(text: str) -> str:
    """Matplotlib reads what lies between dollar signs as a formula."""
    return text.replace("$", r"\$")
