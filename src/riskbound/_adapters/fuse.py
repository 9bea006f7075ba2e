"""Chooses how a group of fitted models will predict."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np
from scipy.special import logit

from riskbound._adapters.base import Adapter
from riskbound._adapters.reading import Unexpected, Unfusable, Unlike
from riskbound._adapters.registry import adapter_of
from riskbound._adapters.sklearn_steps import after_the_same_steps
from riskbound._adapters.verification import REAL_ROWS, verify
from riskbound._models.base import Members, NativeMembers
from riskbound._models.composite import SideBySide
from riskbound._tables.frames import as_table, count_rows, evenly_spaced, take_rows
from riskbound._types import LibraryModel, Table

_CERTAINTY = 1e-3  # forests and neighbours give probabilities of exactly 0 and 1, which they cannot know


def fuse(models: Sequence[LibraryModel], X: Table) -> Members:
    """The fastest form of the models that agrees with their own `predict` on rows like X."""
    return _or_native(_fuse, models, X, [adapter_of(model).predictor for model in models])


def fuse_logits(classifiers: Sequence[LibraryModel], X: Table) -> Members:
    """As `fuse`, for the log-odds of binary classifiers, or whatever score they have that rises with them."""
    return _or_native(_fuse_logits, classifiers, X, [_LogOdds(classifier) for classifier in classifiers])


class _LogOdds(NamedTuple):
    classifier: LibraryModel

    def predict(self, X: Table) -> np.ndarray:
        if hasattr(self.classifier, "decision_function"):
            return self.classifier.decision_function(X)
        return logit(np.clip(self.classifier.predict_proba(X)[:, 1], _CERTAINTY, 1 - _CERTAINTY))


def _or_native(
    attempt: Callable[[Sequence[LibraryModel], Table], Members],
    models: Sequence[LibraryModel],
    X: Table,
    own: Sequence[LibraryModel],
) -> Members:
    X = as_table(X)
    try:
        with np.errstate(all="ignore"):  # the check makes up rows, which may overflow a link
            return attempt(models, take_rows(X, evenly_spaced(count_rows(X), REAL_ROWS)))
    except Unfusable as limit:
        return NativeMembers(tuple(own), str(limit))
    except Unexpected as finding:
        reason = str(finding)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # These are the errors of a library whose layout has changed.
        reason = f"reading it failed with {type(error).__name__}: {error}".partition("\n")[0]
    warnings.warn(
        f"{type(models[0]).__name__} could not be fused: {reason}. It runs its own predict, which is right but "
        "slower, and cannot be saved to a model file. Upgrade riskbound, or report this with the library's version.",
        RuntimeWarning,
        stacklevel=3,
    )
    return NativeMembers(tuple(own), reason)


def _fuse(models: Sequence[LibraryModel], rows: Table) -> Members:
    adapter = _exact_adapter(models)
    if len(models) == 1 and (wrapped := adapter.fuse_around(lambda inner, X: _fuse([inner], X), rows)):
        return wrapped
    if len(models) > 1 and (last_steps := after_the_same_steps(models)):
        return cast("Members", adapter.fuse_around(lambda _, X: _fuse(last_steps, X), rows))
    try:
        if len(models) > 1 and (len(set(map(type, models))) > 1 or adapter.final_step() is not adapter):
            raise Unlike
        members = adapter.read(models, rows)
    except Unlike:
        return SideBySide(tuple(_fuse([model], rows) for model in models))
    verify(members, [adapter_of(model).predictor.predict for model in models], rows)
    return members


def _fuse_logits(classifiers: Sequence[LibraryModel], rows: Table) -> Members:
    members = _exact_adapter(classifiers).read_log_odds(classifiers)
    verify(members, [classifier.decision_function for classifier in classifiers], rows)
    return members


def _exact_adapter(models: Sequence[LibraryModel]) -> Adapter:
    """The first model's, provided that every model predicts as its library does."""
    for model in models:
        if not (adapter := adapter_of(model)).exact:
            replaced = "predict" in getattr(model, "__dict__", ())
            raise Unfusable("the model's predict has been replaced") if replaced else adapter.no_reader()
    return adapter_of(models[0])
