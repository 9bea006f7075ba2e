"""A classifier that learns a gate's decisions, as in "Model Agnostic Explainable Selective Regression"."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score

from riskbound._adapters.base import draw_seed
from riskbound._training.dataset import Dataset
from riskbound._training.trainer import Trainer
from riskbound._transforms.encoding import LARGEST_FLOAT32
from riskbound._transforms.features import Features
from riskbound._transforms.standardizer import Standardizer, learn_standardizer
from riskbound._types import Flags, Floats, LibraryModel, Table
from riskbound.explain._conditional import Conditional, conditional_transform

POOR_AUC = 0.8
_FOLDS = 5


class PoorAuditWarning(UserWarning):
    """The auditor cannot predict the gate's decisions, so its explanations are not the gate's.

    It is given where the cross-validated AUC is below 0.8. Use ``method="direct"``, or a more flexible
    auditor.

    Examples
    --------
    This gate rejects both tails of a column, which a linear auditor cannot express.

    >>> import warnings
    >>> from riskbound.explain import PoorAuditWarning
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = 3 * X[:, 0] + rng.normal(size=2000)
    >>> gate = rb.SelectiveRegressor(LinearRegression(), uncertainty="doubt_var", random_state=0)
    >>> with warnings.catch_warnings(record=True, action="always", category=PoorAuditWarning) as caught:
    ...     audit = rb.RejectionExplainer(gate.fit(X, y), method="audit", random_state=0).fit(X)
    >>> caught[-1].category is PoorAuditWarning
    True
    """


@dataclass(frozen=True, eq=False)
class Audit:
    features: Features
    standardizer: Standardizer
    auditor: LibraryModel
    auc: float
    """The mean over folds of the background, each judged by an auditor that did not see it."""

    @classmethod
    def learn(
        cls, auditor: LibraryModel | None, X: Table, accepted: Flags, rng: np.random.Generator
    ) -> "Audit":
        auditor = LogisticRegression(max_iter=1000) if auditor is None else auditor
        _require_classifier(auditor)
        require_both_decisions(accepted, _FOLDS)
        features = Features.learn(X)
        encoded = features.matrix(X).astype(float)
        standardizer = _unclipped(learn_standardizer(encoded, features.encoding.categories, tail=0))
        trainer = Trainer(auditor, Dataset(standardizer(encoded), accepted.astype(float)), {}, rng)
        folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=draw_seed(rng))
        aucs = cross_val_score(
            trainer.clone(), trainer.data.X, accepted, cv=folds, scoring="roc_auc", error_score="raise"
        )
        auc = float(aucs.mean())
        if auc < POOR_AUC:
            warnings.warn(
                f"The auditor describes this gate badly: its held-out AUC is {auc:.2f}, where 0.5 is chance. "
                'Do not rely on its explanations. Use method="direct", which explains the gate itself.',
                PoorAuditWarning,
                stacklevel=3,
            )
        return cls(features, standardizer, trainer.fit_all_rows(), auc)

    def inputs(self, X: Table) -> Floats:
        return self.standardizer(self.features.matrix(X).astype(float, copy=False))

    def score(self, X: Table) -> Floats:
        """Positive where the auditor expects acceptance."""
        return _margins(self.auditor, self.inputs(X))

    def as_linear(self, X: Table, rng: np.random.Generator) -> Conditional | None:
        """Conditional values if the score is linear, which is tested so that pipelines and searches count."""
        inputs = self.inputs(X)
        mean, size = inputs.mean(axis=0), inputs.shape[1]
        centre = _margins(self.auditor, mean[None])[0]
        slopes = _margins(self.auditor, mean + np.eye(size)) - centre
        if not np.allclose(centre + (inputs - mean) @ slopes, _margins(self.auditor, inputs), 1e-9, 1e-9):
            return None
        owners = np.concatenate([self.standardizer.numeric, self.standardizer.sources])
        if self.features.positions is not None:
            owners = np.array(self.features.positions)[owners]
        covariance = np.cov(inputs, rowvar=False).reshape(size, size)
        transform = conditional_transform(slopes, covariance, owners, X.shape[1], rng)
        return Conditional(self.inputs, mean, transform, float(centre))


def require_both_decisions(accepted: Flags, fewest: int) -> None:
    count = np.count_nonzero(accepted)
    if min(count, len(accepted) - count) < fewest:
        raise ValueError(
            f"The gate accepts {count} of these {len(accepted)} rows, and an audit needs at least {fewest} "
            'accepted and as many rejected. Give more rows, or use method="direct".'
        )


def _require_classifier(auditor: LibraryModel) -> None:
    if not (hasattr(auditor, "decision_function") or hasattr(auditor, "predict_proba")):
        raise ValueError(
            f"auditor is {auditor!r}. Give a classifier that has decision_function or predict_proba."
        )


def _margins(auditor: LibraryModel, inputs: Floats) -> Floats:
    """Probabilities stay as they are: a tree's are often 0 or 1, whose log-odds are infinite."""
    if not len(inputs):
        return np.empty(0)
    if hasattr(auditor, "decision_function"):
        return auditor.decision_function(inputs).astype(float)
    return auditor.predict_proba(inputs)[:, 1].astype(float) - 0.5


def _unclipped(standardizer: Standardizer) -> Standardizer:
    """The auditor is meant to be asked about rows far from the background."""
    limits = standardizer.limits.copy()
    limits[0], limits[1] = -LARGEST_FLOAT32, LARGEST_FLOAT32
    return replace(standardizer, limits=limits)
