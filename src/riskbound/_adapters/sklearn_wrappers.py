"""scikit-learn's estimators that hand the learning to another, and take their facts from it."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from riskbound._adapters.base import Adapter, Fuser, Settings
from riskbound._adapters.reading import Unfusable
from riskbound._adapters.sklearn_transformers import lower_inverse, lower_steps
from riskbound._adapters.stage import Stage
from riskbound._adapters.traces import Trace
from riskbound._adapters.verification import on_real_rows, verify_inverse
from riskbound._models.base import Members
from riskbound._models.composite import AfterSteps, BeforeInverse, transformed
from riskbound._programs.symbolic import Symbolic
from riskbound._tables.frames import column_names
from riskbound._types import Floats, LibraryModel, Table


class _Wrapper(Adapter):
    library = "sklearn"

    @property
    def inner(self) -> Adapter:
        """The wrapped model: fitted, if the wrapper is."""
        raise NotImplementedError

    @property
    def reader(self) -> Adapter:
        """The estimator that is handed the user's table."""
        return self.inner

    @property
    def is_flat(self) -> bool:
        return False

    def final_step(self) -> Adapter:
        return self.inner.final_step()

    def feature_names(self) -> tuple[str, ...] | None:
        return self.reader.feature_names()

    def spell(self, column: Any) -> str:
        return self.reader.spell(column)

    def predict_validation(self, X: Table, parameter: str) -> np.ndarray:
        return self.inner.predict_validation(X, parameter)

    def is_traceable(self) -> bool:
        """Every search is a subclass of the listed one."""
        return (self.exact or isinstance(self, Search)) and self.inner.is_traceable()

    def trace(self, X: Table, y: Floats) -> Trace | None:
        return self.inner.trace(X, y)

    def only_seeks_the_mean(self) -> bool:
        return False

    def _inner_quantile_settings(self, name: str, level: float) -> Settings:
        return {f"{name}__{key}": value for key, value in self.inner.quantile_settings(level).items()}


class Pipeline(_Wrapper):
    classes = ("Pipeline",)

    @property
    def inner(self) -> Adapter:
        return self.adapter_of(self.model.steps[-1][1])

    @property
    def reader(self) -> Adapter:
        return self.adapter_of(self.transformers[0]) if self.transformers else self.inner

    @property
    def transformers(self) -> tuple[LibraryModel, ...]:
        return tuple(step for _, step in self.model.steps[:-1] if step not in (None, "passthrough"))

    def unwrapped(self) -> Adapter:
        return self.inner.unwrapped() if self.exact and not self.transformers else self

    def lower(self, stage: Stage) -> Symbolic:
        stage, inner = lower_steps(self.transformers, stage), self.inner
        require_training_columns(inner, stage.sample)
        return self.lower_inner(inner.model, stage)

    @property
    def outermost_step(self) -> object:
        return self.transformers[0]

    def fuse_partly(self, fuse: Fuser, rows: Table, limit: Unfusable) -> Members:
        """The first step runs as it is, and the rest is tried again."""
        steps = self.transformers[:1]
        rest = slice(1 + next(at for at, (_, step) in enumerate(self.model.steps) if step is steps[0]), None)
        rows = on_real_rows(lambda X: transformed(X, steps), rows)
        names = (
            column_names(rows) if require_training_columns(self.adapter_of(self.model[rest]), rows) else None
        )
        return AfterSteps(fuse(lambda pipeline: pipeline.model[rest], rows), steps, names, str(limit))

    def predict_validation(self, X: Table, parameter: str) -> np.ndarray:
        if parameter in (self.model.transform_input or ()):
            X = transformed(X, self.transformers)
        return super().predict_validation(X, parameter)

    def trace(self, X: Table, y: Floats) -> Trace | None:
        return super().trace(transformed(X, self.transformers), y)

    def clone(self) -> LibraryModel:
        """The last step is cloned by its own adapter, since scikit-learn cannot clone every model."""
        (*steps, (name, _)), shell = self.model.steps, copy.copy(self.model)
        shell.steps = [*steps, (name, "passthrough")]
        duplicate = Adapter.clone(self.adapter_of(shell))
        duplicate.steps[-1] = name, self.inner.clone()
        return duplicate

    def holds_frozen_model(self) -> bool:
        """Frozen transformers do no harm: the last step still learns from each resample."""
        return self.inner.holds_frozen_model()

    def only_seeks_the_mean(self) -> bool:
        return self.exact and self.inner.only_seeks_the_mean()

    def quantile_settings(self, level: float) -> Settings:
        return self._inner_quantile_settings(self.model.steps[-1][0], level)


class TransformedTarget(_Wrapper):
    classes = ("TransformedTargetRegressor",)

    @property
    def inner(self) -> Adapter:
        return self.adapter_of(getattr(self.model, "regressor_", self.model.regressor))

    def lower(self, stage: Stage) -> Symbolic:
        return lower_inverse(
            self.model.transformer_, self.lower_inner(self.inner.model, stage)[:, np.newaxis]
        )[:, 0]

    def fuse_partly(self, fuse: Fuser, rows: Table, limit: Unfusable) -> Members:
        before = on_real_rows(self.inner.predictor.predict, rows)
        members = BeforeInverse(
            fuse(lambda each: each.inner.model, rows), self.model.transformer_, before.dtype.type
        )
        verify_inverse(members, before, on_real_rows(self.model.predict, rows))
        return members

    def trace(self, X: Table, y: Floats) -> Trace | None:
        labels = transformed_labels(y, [self.model.transformer_])
        return None if labels is None else super().trace(X, labels)

    def quantile_settings(self, level: float) -> Settings:
        return self._inner_quantile_settings("regressor", level)


class Search(_Wrapper):
    """It makes no quantile model, since its scoring would still choose the candidate that is best for the mean."""

    classes = ("BaseSearchCV",)

    @property
    def inner(self) -> Adapter:
        return self.adapter_of(getattr(self.model, "best_estimator_", self.model.estimator))

    def unwrapped(self) -> Adapter:
        """Other libraries' searches subclass scikit-learn's, and mostly keep its `predict`."""
        owner = next(kind for kind in type(self.model).__mro__ if "predict" in vars(kind))
        inherits = owner.__name__ == self.kind and "predict" not in vars(self.model)
        return self.inner.unwrapped() if inherits and hasattr(self.model, "best_estimator_") else self


class Frozen(_Wrapper):
    classes = ("FrozenEstimator",)

    @property
    def inner(self) -> Adapter:
        return self.adapter_of(self.model.estimator)

    @property
    def predictor(self) -> LibraryModel:
        return self.inner.predictor

    def parts(self, prefix: str = "") -> Iterator[tuple[str, Adapter]]:
        """None, since nothing inside is trained or may be changed."""
        return iter(())

    def is_fitted(self) -> bool:
        return self.inner.is_fitted()

    def is_regressor(self) -> bool:
        return self.inner.is_regressor()

    def copy(self) -> LibraryModel:
        return self.inner.copy()

    def unwrapped(self) -> Adapter:
        return self.inner.unwrapped() if self.exact else self

    def holds_frozen_model(self) -> bool:
        return True


def require_training_columns(adapter: Adapter, rows: Table) -> bool:
    """Whether the model and the rows both have names, which must then be the same."""
    trained, names = adapter.feature_names(), column_names(rows)
    if trained is not None and names is not None and tuple(map(adapter.spell, names)) != trained:
        raise Unfusable("the Pipeline's steps give other columns for other rows")
    return trained is not None and names is not None


def transformed_labels(y: Floats, transformers: list[LibraryModel]) -> Floats | None:
    """None if a label cannot be transformed, such as 0 under a logarithm. These are then not the training rows."""
    try:
        with np.errstate(all="ignore"):
            for transformer in transformers:
                y = np.ravel(transformer.transform(y[:, np.newaxis].copy()))  # it may write to its input
    except ValueError:
        return None
    return y if np.isfinite(y).all() else None
