"""Chooses how a group of fitted models will predict."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from riskbound._adapters.base import Adapter
from riskbound._adapters.reading import Unexpected, Unfusable, Unlike
from riskbound._adapters.registry import adapter_of
from riskbound._adapters.samples import some_rows, varied_rows
from riskbound._adapters.stage import Inputs
from riskbound._adapters.verification import verify, verify_program
from riskbound._kernels.program import Program
from riskbound._kernels.threads import use_threads
from riskbound._models.base import Members, NativeMembers
from riskbound._models.composite import SideBySide
from riskbound._models.program import ProgramMembers
from riskbound._tables.frames import as_table
from riskbound._types import LibraryModel, Table

_PROGRAM_MEMBERS = 256  # in one program, whose graph is held in Python while it is built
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
        # The check makes up rows, which may overflow a link. They are few, and our threads would spin on
        # afterwards, in the way of the library's own.
        with np.errstate(all="ignore"), use_threads(1):
            return attempt(models, X)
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


def _fuse(models: Sequence[LibraryModel], X: Table) -> Members:
    adapters = [adapter_of(model).unwrapped().require_exact() for model in models]
    if not all(adapter.is_flat for adapter in adapters):
        return _fuse_whole(adapters, varied_rows(X))
    models, rows = [adapter.model for adapter in adapters], some_rows(X)
    try:
        if len(set(map(type, models))) > 1:
            raise Unlike
        members = adapters[0].read(models, rows)
    except Unlike:
        return SideBySide(tuple(_fuse([model], rows) for model in models))
    verify(members, [adapter.predictor.predict for adapter in adapters], rows)
    return members


def _fuse_whole(adapters: Sequence[Adapter], rows: Table) -> Members:
    """Models with steps or members of their own."""
    if len(adapters) > _PROGRAM_MEMBERS:
        starts = range(0, len(adapters), _PROGRAM_MEMBERS)
        return SideBySide(tuple(_fuse_whole(adapters[at : at + _PROGRAM_MEMBERS], rows) for at in starts))
    try:
        inputs = Inputs(rows)
        stage = inputs.stage()
        program = Program.of(np.column_stack([adapter.lower(stage) for adapter in adapters]))  # type: ignore[arg-type]
        members = ProgramMembers(inputs.cells(), program, _origin(adapters, inputs.origins))
        predictors = [adapter.predictor.predict for adapter in adapters]
        verify_program(members, predictors, rows, inputs.rounding, inputs.has_products)
    except Unfusable as limit:
        if len({id(adapter.outermost_step) for adapter in adapters}) > 1:
            return SideBySide(tuple(_fuse([adapter.model], rows) for adapter in adapters))
        return adapters[0].fuse_partly(
            lambda inside, X: _fuse([inside(each) for each in adapters], X), rows, limit
        )
    return members


def _origin(adapters: Sequence[Adapter], inner: Iterable[str]) -> str:
    outer = dict.fromkeys(type(adapter.model).__name__ for adapter in adapters)
    inner = [name for name in inner if name not in outer]
    return ", ".join(outer) + f" of {', '.join(inner)}" * bool(inner)


def _fuse_logits(classifiers: Sequence[LibraryModel], X: Table) -> Members:
    adapters = [adapter_of(classifier).require_exact() for classifier in classifiers]
    members = adapters[0].read_log_odds(classifiers)
    verify(members, [classifier.decision_function for classifier in classifiers], some_rows(X))
    return members
