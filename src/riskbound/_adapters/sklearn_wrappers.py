"""scikit-learn's estimators that hand the learning to another, and take their facts from it."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from riskbound._adapters.base import Adapter, Fuser, Settings
from riskbound._adapters.reading import Unfusable
from riskbound._adapters.traces import Trace
from riskbound._adapters.verification import on_real_rows, verify_inverse
from riskbound._models.base import Members
from riskbound._models.composite import AfterSteps, BeforeInverse, transformed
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
        return self.adapter_of(self._transformers[0]) if self._transformers else self.inner

    @property
    def _transformers(self) -> tuple[LibraryModel, ...]:
        return tuple(step for _, step in self.model.steps[:-1] if step not in (None, "passthrough"))

    def fuse_around(self, fuse: Fuser, rows: Table) -> Members:
        steps, inner = self._transformers, self.inner
        if not steps:
            return fuse(inner.model, rows)
        rows = on_real_rows(lambda X: transformed(X, steps), rows)
        trained = inner.feature_names()
        names = None if trained is None else column_names(rows)
        if names is not None and tuple(map(inner.spell, names)) != trained:
            raise Unfusable("the Pipeline's steps give other columns for other rows")
        return AfterSteps(fuse(inner.model, rows), steps, names)

    def predict_validation(self, X: Table, parameter: str) -> np.ndarray:
        if parameter in (self.model.transform_input or ()):
            X = transformed(X, self._transformers)
        return super().predict_validation(X, parameter)

    def trace(self, X: Table, y: Floats) -> Trace | None:
        return super().trace(transformed(X, self._transformers), y)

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

    def fuse_around(self, fuse: Fuser, rows: Table) -> Members:
        before = on_real_rows(self.inner.predictor.predict, rows)
        members = BeforeInverse(fuse(self.inner.model, rows), self.model.transformer_, before.dtype.type)
        verify_inverse(members, before, on_real_rows(self.model.predict, rows))
        return members

    def trace(self, X: Table, y: Floats) -> Trace | None:
        """The transformer may write to its input."""
        return super().trace(X, np.ravel(self.model.transformer_.transform(y[:, None].copy())))

    def quantile_settings(self, level: float) -> Settings:
        return self._inner_quantile_settings("regressor", level)


class Search(_Wrapper):
    """It makes no quantile model, since its scoring would still choose the candidate that is best for the mean."""

    classes = ("BaseSearchCV",)

    @property
    def inner(self) -> Adapter:
        return self.adapter_of(getattr(self.model, "best_estimator_", self.model.estimator))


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

    def fuse_around(self, fuse: Fuser, rows: Table) -> Members:
        return fuse(self.inner.model, rows)

    def holds_frozen_model(self) -> bool:
        return True
