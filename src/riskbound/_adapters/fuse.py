"""Chooses how a group of fitted models will predict."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from riskbound._adapters.lightgbm import read_lightgbm
from riskbound._adapters.reading import Unfusable, Unlike, is_exactly, join
from riskbound._adapters.sklearn_histogram import read_histogram_boosting
from riskbound._adapters.sklearn_linear import LINEAR_MODELS, read_linear
from riskbound._adapters.sklearn_trees import read_forest, read_gradient_boosting
from riskbound._adapters.verification import require_agreement, spread_rows, verify
from riskbound._adapters.xgboost import read_xgboost
from riskbound._models.base import Members, NativeMembers
from riskbound._models.composite import AfterSteps, BeforeInverse, SideBySide, transformed
from riskbound._models.forest import ForestMembers
from riskbound._models.linear import LinearMembers
from riskbound._tables.frames import as_table, count_rows
from riskbound._types import Model, Table

_CERTAINTY = 1e-3  # forests and neighbours give probabilities of exactly 0 and 1, which they cannot know


def fuse(models: Sequence[Model], X: Table) -> Members:
    """The fastest form of the models that agrees with their own `predict` on rows like X."""
    return _or_native(_fuse, models, X, models)


def fuse_logits(classifiers: Sequence[Model], X: Table) -> Members:
    """As `fuse`, for the log-odds of binary classifiers, or whatever score they have that rises with them."""
    return _or_native(_fuse_logits, classifiers, X, [_LogOdds(classifier) for classifier in classifiers])


class _LogOdds(NamedTuple):
    classifier: Model

    def predict(self, X: Table) -> np.ndarray:
        if hasattr(self.classifier, "decision_function"):
            return self.classifier.decision_function(X)
        return logit(np.clip(self.classifier.predict_proba(X)[:, 1], _CERTAINTY, 1 - _CERTAINTY))


def _or_native(
    attempt: Callable[[Sequence[Model], Table], Members],
    models: Sequence[Model],
    X: Table,
    own: Sequence[Model],
) -> Members:
    try:
        with warnings.catch_warnings(action="ignore"):  # about rows that the user never passed
            return attempt(models, spread_rows(as_table(X)))
    except Unfusable as obstacle:
        return NativeMembers(tuple(own), str(obstacle))
    except Exception as error:  # a library may change what the readers rely on, and the model still works
        cause = str(error).partition("\n")[0]
        return NativeMembers(tuple(own), f"the model could not be fused ({type(error).__name__}: {cause})")


def _fuse(models: Sequence[Model], rows: Table) -> Members:
    models = [_unwrapped(model) for model in models]
    if any("predict" in getattr(model, "__dict__", ()) for model in models):
        raise Unfusable("the model's predict has been replaced")
    if len(models) == 1 and (wrapped := _fuse_inside(models[0], rows)):
        return wrapped
    try:
        members = _read(models, rows)
    except Unlike:
        return SideBySide(tuple(_fuse([model], rows) for model in models))
    verify(members, [model.predict for model in models], rows)
    return members


def _fuse_logits(classifiers: Sequence[Model], rows: Table) -> Members:
    members: ForestMembers | LinearMembers
    if all(is_exactly(model, "sklearn.ensemble", "HistGradientBoostingClassifier") for model in classifiers):
        members = join(read_histogram_boosting(classifiers), "HistGradientBoostingClassifier")
    elif all(is_exactly(model, "sklearn.linear_model", "LogisticRegression") for model in classifiers):
        members = read_linear(classifiers)
    else:
        raise Unfusable(f"no reader knows the log-odds of {type(classifiers[0]).__name__}")
    verify(members, [classifier.decision_function for classifier in classifiers], rows)
    return members


def _read(models: Sequence[Model], rows: Table) -> ForestMembers | LinearMembers:
    first, origin = models[0], type(models[0]).__name__
    if len(models) > 1 and (
        len(set(map(type, models))) > 1 or _is_pipeline(first) or _transforms_target(first)
    ):
        raise Unlike
    if is_exactly(first, "xgboost", "XGBRegressor", "XGBRFRegressor"):
        return join((read_xgboost(model, rows) for model in models), origin)
    if is_exactly(first, "lightgbm", "LGBMRegressor"):
        return join((read_lightgbm(model, rows) for model in models), origin)
    if is_exactly(first, "sklearn.ensemble", "HistGradientBoostingRegressor"):
        return join(read_histogram_boosting(models), origin)
    if is_exactly(first, "sklearn.ensemble", "GradientBoostingRegressor"):
        return join(map(read_gradient_boosting, models), origin)
    if is_exactly(first, "sklearn.ensemble", "RandomForestRegressor", "ExtraTreesRegressor"):
        return join(map(read_forest, models), origin)
    if is_exactly(first, "sklearn.tree", "DecisionTreeRegressor", "ExtraTreeRegressor"):
        return join(map(read_forest, models), origin)
    if is_exactly(first, "sklearn.linear_model", *LINEAR_MODELS):
        return read_linear(models)
    raise Unfusable(f"no reader knows the class {type(first).__module__}.{origin}")


def _fuse_inside(model: Model, rows: Table) -> Members | None:
    """A wrapper with its final model fused, or None if the model is no wrapper."""
    if _is_pipeline(model):
        steps = _transformers(model)
        return AfterSteps(_fuse([model[-1]], transformed(rows, steps)), steps)
    if not _transforms_target(model):
        return None
    inner, own = _fuse([model.regressor_], rows), model.predict(rows).reshape(count_rows(rows), -1)
    members = BeforeInverse(inner, model.transformer_, model.regressor_.predict(rows).dtype.type)
    require_agreement(members.predict(rows), own, np.sqrt(np.finfo(members.dtype).eps) * np.abs(own).max())
    return members


def _unwrapped(model: Model) -> Model:
    """The model without the layers that change nothing."""
    if is_exactly(model, "sklearn.frozen", "FrozenEstimator"):
        return _unwrapped(model.estimator)
    if _is_pipeline(model) and not _transformers(model):
        return _unwrapped(model[-1])
    return model


def _transformers(pipeline: Model) -> tuple[Model, ...]:
    return tuple(step for _, step in pipeline.steps[:-1] if step not in (None, "passthrough"))


def _is_pipeline(model: Model) -> bool:
    return is_exactly(model, "sklearn.pipeline", "Pipeline")


def _transforms_target(model: Model) -> bool:
    return is_exactly(model, "sklearn.compose", "TransformedTargetRegressor")
