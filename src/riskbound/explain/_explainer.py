"""Explains a gate's decisions, for one row and for many."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

import numpy as np
from scipy.stats import wasserstein_distance
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from tqdm.auto import tqdm

from riskbound._tables import assembly
from riskbound._tables.frames import count_rows, take_rows
from riskbound._training.trainer import as_generator
from riskbound._types import Floats, Model, Table
from riskbound._validation import refuse_unused, require_choice, require_count
from riskbound.explain import _display as display
from riskbound.explain._audit import Audit, require_both_decisions
from riskbound.explain._conditional import Conditional
from riskbound.explain._impact import ExplainedShift, ShiftImpact
from riskbound.explain._interventional import Advance, Interventional, Score
from riskbound.explain._margin import Margin
from riskbound.explain._shifts import Shifts

if TYPE_CHECKING:
    import shap

_Method: TypeAlias = Literal["direct", "audit"]
_QUIET_SECONDS = 2


@dataclass(frozen=True, eq=False)
class _Fitted:
    margin: Margin
    audit: Audit | None
    score: Score
    """What the values add up to: the gate's margin, or the auditor's."""
    shapley: Interventional | Conditional
    shifts: Shifts

    @property
    def names(self) -> list[str]:
        return [name if isinstance(name, str) else f"Column {name}" for name in self.shifts.names]

    def explain(self, X: Table, advance: Advance) -> shap.Explanation:
        values, base_value = self.shapley.values(X, advance), self.shapley.base_value
        return display.as_explanation(values, base_value, self.score(X), assembly.as_values(X), self.names)

    def impact(self, moved: Table, position: int, before: Floats, advance: Advance) -> tuple[float, ...]:
        """How far one feature's values have moved, and the shares that the gate and the auditor now reject."""
        after = self.shapley.values(moved, advance, [position])[:, 0]
        expected = math.nan if self.audit is None else _rejected(self.audit.score(moved))
        return wasserstein_distance(before, after), _rejected(self.margin(moved)), expected

    def accepted_rows(self, X: Table) -> Table:
        X = self.margin.match(X)
        accepted = np.flatnonzero(self.margin(X) >= 0)
        if not len(accepted):
            raise ValueError(
                f"The gate accepts none of these {count_rows(X)} rows, so no shift can get one rejected. "
                "Give rows that it accepts."
            )
        return take_rows(X, accepted)


@dataclass(repr=False, eq=False)
class RejectionExplainer:
    """Shapley values of a gate's decisions. Positive values push towards acceptance.

    Parameters
    ----------
    gate
        A fitted `SelectiveRegressor`, or its compiled form. It is explained as it stood at `fit`.
    method
        "direct" shares out the gate's own margin, which is its threshold less the row's uncertainty.
        "audit" explains a classifier that has learned the gate's decisions, as in "Model Agnostic Explainable
        Selective Regression via Uncertainty Estimation".
    auditor
        That classifier; by default, logistic regression. It is given standardised numbers, and indicators of
        categories and gaps. A linear one gets full conditional values, and any other interventional ones.
    background_size
        How many background rows, at most, stand in for the features left out of a coalition. They are
        taken at even quantiles of the margin.
    n_evaluations
        How many mixed rows to score for each row explained. Values are exact if that covers every coalition.
        Otherwise orders of the features are sampled, at least one and its reverse for each background row.
    random_state
        Settles every draw, for all later calls, at `fit`.
    verbose
        Whether a call that lasts over two seconds shows a progress bar.

    Attributes
    ----------
    base_value_
        Those rows' mean margin. A row's values add up to the difference between its own and this.
    auditor_, auc_
        The fitted auditor, and its cross-validated AUC on the background. None for "direct".
    """

    gate: Any
    _: KW_ONLY
    method: _Method = "direct"
    auditor: Model | None = None
    background_size: int = 100
    n_evaluations: int = 12_800
    random_state: Any = None
    verbose: bool = True

    _fitted: _Fitted | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        display.import_shap()

    def fit(self, X: Table) -> Self:
        """Take the background: ordinary rows, without labels, with which others are compared."""
        self._check_parameters()
        margin, rng = Margin.of(self.gate), as_generator(self.random_state)
        X = margin.match(X)
        if not count_rows(X):
            raise ValueError("The background has no rows. Give rows like those that the gate will see.")
        audit = Audit.learn(self.auditor, X, margin(X) >= 0, rng) if self.method == "audit" else None
        score = margin if audit is None else audit.score
        linear = None if audit is None else audit.as_linear(X, rng)
        if linear is not None:
            need = 'method="direct", or an auditor that is not linear'
            refuse_unused("background_size", self.background_size, need, 100)
            refuse_unused("n_evaluations", self.n_evaluations, need, 12_800)
        shapley = linear or Interventional.learn(score, X, self.background_size, self.n_evaluations, rng)
        self._fitted = _Fitted(margin, audit, score, shapley, Shifts.learn(X, margin.schema.names, rng))
        return self

    def explain(self, X: Table) -> shap.Explanation:
        """A value for each row and column. With the base value they add up to the row's margin."""
        fitted = self._current()
        X = fitted.margin.match(X)
        with self._progress(count_rows(X)) as bar:
            return fitted.explain(X, bar.update)

    def reasons(self, X: Table, *, top: int = 3) -> list[str | None]:
        """For each rejected row, a sentence on the `top` features against it. None for an accepted row."""
        require_count(top, "top")
        fitted = self._current()
        X = fitted.margin.match(X)
        rejected = np.flatnonzero(fitted.margin(X) < 0)
        rows, names = take_rows(X, rejected), fitted.names
        with self._progress(len(rejected)) as bar:
            values = fitted.shapley.values(rows, bar.update)
        reasons: list[str | None] = [None] * count_rows(X)
        for row, own, shown, score in zip(
            rejected, values, assembly.as_objects(rows), fitted.score(rows), strict=True
        ):
            explained = fitted.audit is None or score < 0
            reasons[row] = (
                display.reason(own, shown, names, fitted.shifts.medians, top)
                if explained
                else display.UNEXPLAINED
            )
        return reasons

    def shift_impact(
        self, X: Table, *, features: Iterable[Any] | None = None, shift: float = 5.0, noise: float = 1.0
    ) -> ShiftImpact:
        """Move one feature at a time in the accepted rows of X, and see how far explanations and decisions follow.

        Each row moves by a normal draw with mean `shift` and standard deviation `noise`, both counted in the
        background's standard deviations. By default, every feature that is a number and varies takes a turn.
        """
        fitted = self._current()
        X, shifts = fitted.accepted_rows(X), fitted.shifts
        positions = shifts.positions(features)
        with self._progress((1 + len(positions)) * count_rows(X)) as bar:
            before = fitted.shapley.values(X, bar.update, positions)
            figures = [
                fitted.impact(shifts.apply(X, [position], shift, noise), position, values, bar.update)
                for position, values in zip(positions, before.T, strict=True)
            ]
        distance, rejected, auditor_rejected = np.array(figures).T
        order = np.argsort(-distance, kind="stable")
        return ShiftImpact(
            tuple(shifts.names[positions[at]] for at in order),
            distance[order],
            rejected[order],
            None if fitted.audit is None else auditor_rejected[order],
            shifts.immovable if features is None else (),
            count_rows(X),
        )

    def explain_shift(
        self, X: Table, features: Iterable[Any], *, shift: float = 5.0, noise: float = 1.0
    ) -> ExplainedShift:
        """As `shift_impact`, with the features moved together, and with whole explanations to plot."""
        fitted = self._current()
        X, positions = fitted.accepted_rows(X), fitted.shifts.positions(features)
        moved = fitted.shifts.apply(X, positions, shift, noise)
        with self._progress(2 * count_rows(X)) as bar:
            before, after = fitted.explain(X, bar.update), fitted.explain(moved, bar.update)
        rejected = _rejected(fitted.margin(moved))
        return ExplainedShift(tuple(fitted.names), tuple(positions), before, after, rejected)

    def audit_auc(self, X: Table) -> float:
        """How well the auditor predicts the gate's decisions on other rows, such as a test set or new traffic."""
        fitted = self._current()
        if fitted.audit is None:
            raise ValueError('method="direct" explains the gate itself, and has no auditor to judge.')
        X = fitted.margin.match(X)
        accepted = fitted.margin(X) >= 0
        require_both_decisions(accepted, 1)
        return float(roc_auc_score(accepted, fitted.score(X)))

    @property
    def base_value_(self) -> float:
        return self._current().shapley.base_value

    @property
    def auditor_(self) -> Model | None:
        audit = self._current().audit
        return None if audit is None else audit.auditor

    @property
    def auc_(self) -> float | None:
        audit = self._current().audit
        return None if audit is None else audit.auc

    def _check_parameters(self) -> None:
        require_choice(self.method, "method", _Method)
        require_count(self.background_size, "background_size")
        require_count(self.n_evaluations, "n_evaluations")
        if self.method == "direct":
            refuse_unused("auditor", self.auditor, 'method="audit"')

    def _current(self) -> _Fitted:
        if self._fitted is None:
            raise NotFittedError("This RejectionExplainer is not fitted yet. Call fit with background rows.")
        return self._fitted

    def _progress(self, rows: int) -> tqdm:
        return tqdm(desc="Explaining", total=rows, unit="row", delay=_QUIET_SECONDS, disable=not self.verbose)


def _rejected(margins: Floats) -> float:
    return float(np.mean(margins < 0))
