"""The adapter of a model that takes an offset from a column. `_training/offset.py` has that model."""

import copy
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from riskbound._adapters.base import Adapter, Fuser, Settings
from riskbound._adapters.reading import Unexpected, Unfusable
from riskbound._adapters.sklearn_transformers import lower_inverse, lower_steps
from riskbound._adapters.sklearn_wrappers import Pipeline, require_training_columns, transformed_labels
from riskbound._adapters.stage import Stage
from riskbound._adapters.traces import Trace
from riskbound._adapters.verification import verify_program
from riskbound._kernels.trees import LinkName
from riskbound._models.base import Members
from riskbound._models.composite import transformed
from riskbound._models.offset import BeforeOffset
from riskbound._programs.symbolic import Symbolic
from riskbound._transforms.operations import LARGEST_FLOAT
from riskbound._types import Floats, LibraryModel, Table

Use: TypeAlias = Literal["link", "rate", "none"]
"""The offset is added on the link scale, its exponential multiplies a model that has no link, or it is dropped."""

_WRAPPERS = ("Pipeline", "TransformedTargetRegressor", "BaseSearchCV", "FrozenEstimator")
_FLOAT32_SUM_ROUNDING = 2.0**-22  # as a share of the largest prediction


class Layers(NamedTuple):
    """The way from the user's estimator to the model that takes the offset."""

    wrappers: list[Adapter]
    final: Adapter

    @classmethod
    def of(cls, adapter: Any) -> "Layers":
        wrappers = []
        while adapter.kind in _WRAPPERS and (adapter.exact or adapter.kind == "BaseSearchCV"):
            wrappers.append(adapter)
            adapter = adapter.inner
        return cls(wrappers, adapter)

    @property
    def link(self) -> LinkName | None:
        return self.final.link() if self.final.exact else None

    def models(self, kind: str) -> list[LibraryModel]:
        return [wrapper.model for wrapper in self.wrappers if wrapper.kind == kind]

    def steps(self, parameter: str | None = None) -> Iterator[LibraryModel]:
        """The transformers of X, or of the validation rows in a parameter of `fit`."""
        for pipeline in self.wrappers:
            if isinstance(pipeline, Pipeline) and parameter in (
                None,
                *(pipeline.model.transform_input or ()),
            ):
                yield from pipeline.transformers

    def features(self, X: Table, parameter: str | None = None) -> Table:
        return transformed(X, tuple(self.steps(parameter)))

    @property
    def label_transformers(self) -> list[LibraryModel]:
        return [model.transformer_ for model in self.models("TransformedTargetRegressor")]

    def predict(self, X: Table, offset: Floats, use: Use, parameter: str | None = None) -> np.ndarray:
        X = self.features(X, parameter)
        if use == "link":
            prediction = self.final.predict_with_offset(X, offset)
        else:
            prediction = np.ravel(self.final.predictor.predict(X)) * (np.exp(offset) if use == "rate" else 1)
        for transformer in reversed(self.label_transformers):
            prediction = np.ravel(transformer.inverse_transform(prediction[:, np.newaxis]))
        return prediction


class Offset(Adapter):
    """It is its own final step, since the model inside it predicts wrongly without the offset."""

    library = "riskbound"
    classes = ("OffsetRegressor",)

    @property
    def inner(self) -> Adapter:
        return self.adapter_of(self.model.estimator)

    @property
    def layers(self) -> Layers:
        return Layers.of(self.inner)

    @property
    def validation_parameters(self) -> Any:  # type: ignore[override]
        return self.layers.final.validation_parameters

    def is_fitted(self) -> bool:
        return self.inner.is_fitted()

    def spell(self, column: Any) -> str:
        return self.inner.spell(column)

    @property
    def is_flat(self) -> bool:
        return False

    def lower(self, stage: Stage) -> Symbolic:
        at, layers, use = self.model.position_in(stage.sample), self.layers, self.model.use
        offset = stage.number(at).astype(np.float64)
        offset.require(
            LARGEST_FLOAT, False, f"The offset in column {self.model.column!r} must be a finite number."
        )
        stage = lower_steps(
            layers.steps(), stage.select([each for each in range(len(stage.columns)) if each != at])
        )
        require_training_columns(layers.final, stage.sample)
        if use == "link":
            prediction = layers.final.lower_with_offset(stage, offset)
        else:
            prediction = layers.final.lower(stage) * (np.exp(offset) if use == "rate" else 1)
        for transformer in reversed(layers.label_transformers):
            prediction = lower_inverse(transformer, prediction[:, np.newaxis])[:, 0]
        return prediction

    def fuse_partly(self, fuse: Fuser, rows: Table, limit: Unfusable) -> Members:
        """Only where the offset shifts or scales the prediction, so that it can be applied after all else."""
        layers, use = self.layers, self.model.use
        if use == "none" or layers.link not in ("identity", "exp") or layers.label_transformers:
            raise limit
        members = BeforeOffset(
            fuse(lambda each: each.model.estimator, self.model.split(rows)[0]),
            self.model.split,
            multiplies=use == "rate" or layers.link == "exp",
            replaced=layers.final.start_replaced_by_offset() if use == "link" else 0.0,
        )
        try:
            verify_program(members, [self.model.predict], rows, _FLOAT32_SUM_ROUNDING, has_products=False)
        except Unexpected:  # a large base score has rounded away digits that the offset would have kept
            raise limit from None
        return members

    def predict_validation(self, X: Table, parameter: str) -> np.ndarray:
        X, offset = self.model.split(X)
        return self.layers.predict(X, offset, self.model.use, parameter)

    def trace(self, X: Table, y: Floats) -> Trace | None:
        (X, offset), layers = self.model.split(X), self.layers
        if (labels := transformed_labels(y, layers.label_transformers)) is None:
            return None
        if self.model.use == "rate":
            return layers.final.trace(layers.features(X), labels / np.exp(offset))
        return layers.final.trace_with_offset(layers.features(X), labels, offset)

    def clone(self) -> LibraryModel:
        duplicate = copy.copy(self.model)
        duplicate.estimator = self.inner.clone()
        return duplicate

    def quantile_settings(self, level: float) -> Settings:
        """A quantile loss has no link. But a count's quantile is its exposure times the quantile of its rate."""
        if self.layers.link == "logistic":
            raise ValueError(
                'Quantile models cannot take an offset of log-odds. Use conformity_score="normalized".'
            )
        settings = {f"estimator__{key}": value for key, value in self.inner.quantile_settings(level).items()}
        return settings | {"use": "rate" if self.layers.link == "exp" else "link"}

    def for_squared_errors(self) -> LibraryModel:
        """Squared errors grow with an exposure, but an offset that merely shifts the labels is no part of them."""
        shifts = self.layers.link == "identity" and not self.layers.models("TransformedTargetRegressor")
        return self.clone().set_params(use="none") if shifts else self.model

    def only_seeks_the_mean(self) -> bool:
        """A correction would learn its own effect of the offset, which the user has fixed."""
        return False
