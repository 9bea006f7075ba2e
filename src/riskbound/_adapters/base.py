"""The facts that an adapter states about a model, with the answers for a model of no known library."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from riskbound._adapters.lowering import predictions, raw_output
from riskbound._adapters.reading import Unfusable
from riskbound._adapters.stage import Stage
from riskbound._adapters.traces import LinearTrace, Trace
from riskbound._adapters.verification import verify
from riskbound._kernels.trees import LinkName
from riskbound._models.base import Members
from riskbound._models.forest import ForestMembers
from riskbound._models.linear import LinearMembers
from riskbound._models.links import Link
from riskbound._programs.symbolic import Symbolic
from riskbound._types import Floats, LibraryModel, Table

Settings: TypeAlias = dict[str, Any]
"""Arguments for `set_params` or `fit`."""
Fuser: TypeAlias = Callable[[Callable[[Any], LibraryModel], Table], Members]
"""Fuses the model that a function finds inside each member's adapter, for these rows."""

_CONSTRAINTS = re.compile("monoton|interaction|positive|class_weight|reg_sqrt|ignored_features")


@dataclass(frozen=True, eq=False)
class Adapter:
    """One model, as its library defines it. Methods speak of that model alone, and `parts` finds those inside it."""

    model: LibraryModel
    kind: str | None
    """The listed class that the model is, or inherits from."""
    exact: bool
    """Whether it predicts just as that class does. A subclass or a replaced `predict` may compute anything."""
    adapter_of: Callable[[LibraryModel], "Adapter"]
    """The registry's look-up, for the models inside this one."""

    library: ClassVar[str] = ""
    """The top-level package."""
    classes: ClassVar[tuple[str, ...]] = ()
    aliases: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """For a parameter, its other names."""
    squared_losses: ClassVar[tuple[str, ...]] = ()
    offset_parameters: ClassVar[tuple[str, ...]] = ("offset", "exposure")
    """Parameters of `fit` that shift each row's prediction in training, and that `predict(X)` goes without."""
    takes_offset: ClassVar[bool] = False
    """Whether the library trains with an offset, through the first of `offset_parameters`."""
    validation_weights: ClassVar[str] = "sample_weight_val"
    """The parameter of `fit` for the weights of validation rows."""
    validation_parameters: ClassVar[Mapping[str, str]] = {"y_val": "X_val"}
    """Beside `eval_set`, the parameters of `fit` for validation labels, each with the one for their rows."""
    trains_side_by_side: ClassVar[bool] = True
    """Whether several clones may train at once. Otherwise each in turn gets all the threads."""

    # Structure

    @cached_property
    def params(self) -> Settings:
        """The model's own parameters, among which a composite lists its steps by name."""
        return {key: value for key, value in self._nested_params.items() if "__" not in key}

    @cached_property
    def _nested_params(self) -> Settings:
        return self.model.get_params() if hasattr(self.model, "get_params") else {}

    def spellings(self, name: str) -> list[str]:
        """The names under which the model has a parameter, whether or not it is set."""
        return [key for key in (name, *self.aliases.get(name, ())) if key in self.params]

    def values_of(self, name: str) -> list[Any]:
        """What a parameter is set to, under any of its names."""
        return [self.params[key] for key in self.spellings(name) if self.params[key] is not None]

    @cached_property
    def children(self) -> dict[str, "Adapter"]:
        """The estimators whose parameters can be set through this one."""
        owners = {key.partition("__")[0] for key in self._nested_params if "__" in key}
        return {key: self.adapter_of(value) for key, value in self.params.items() if key in owners}

    def parts(self, prefix: str = "") -> Iterator[tuple[str, "Adapter"]]:
        """The model and every estimator inside it, each with the prefix of its parameters."""
        for key, child in self.children.items():
            yield from child.parts(f"{prefix}{key}__")
        yield prefix, self

    def final_step(self) -> "Adapter":
        """The model that does the learning: fitted, if this one is."""
        return self

    # Fitted models

    @property
    def predictor(self) -> LibraryModel:
        """An object whose `predict` takes a table and gives the library's own predictions."""
        return self.model

    def is_fitted(self) -> bool:
        """A model that is not scikit-learn's cannot be asked, and is taken at the user's word."""
        try:
            if isinstance(self.model, BaseEstimator):
                check_is_fitted(self.model)
        except NotFittedError:
            return False
        return True

    def is_regressor(self) -> bool:
        classifies = isinstance(self.model, BaseEstimator) and is_classifier(self.model)
        return hasattr(self.model, "predict") and not classifies

    def feature_names(self) -> tuple[str, ...] | None:
        """The columns of the training frame, or None if it had no names or the model is not fitted."""
        names = getattr(self.model, "feature_names_in_", None)
        return None if names is None else tuple(map(str, names))

    def spell(self, column: Any) -> str:
        """A table's column name as `feature_names` would give it."""
        return str(column)

    def trained_with_offset(self) -> bool:
        """Whether the model shows that it was. Most libraries keep no trace of it."""
        return False

    def is_traceable(self) -> bool:
        """Whether `trace` may be asked. A subclass may have been trained on other rows than it was given."""
        return self.exact

    def traces_all_rows(self) -> bool:
        """Whether its trace is a sum over all rows, so that a sample will not do."""
        return False

    def trace(self, X: Table, y: Floats) -> Trace | None:
        """What the model keeps of its training rows, beside these rows. None if it keeps nothing that tells."""
        return None

    def copy(self) -> LibraryModel:
        """A deep copy that predicts as the model does, wherever inside it the libraries' objects lie."""
        memo: dict[int, Any] = {}
        duplicate = copy.deepcopy(self.model, memo)
        for original in memo.get(id(memo), ()):  # deepcopy lists here whatever it has copied
            self.adapter_of(original).complete_copy(memo[id(original)])
        return duplicate

    def complete_copy(self, duplicate: LibraryModel) -> None:
        """Give a deep copy whatever the library leaves out of it."""

    def unwrapped(self) -> "Adapter":
        """The model that gives the predictions, where this one only hands them on."""
        return self

    @property
    def is_flat(self) -> bool:
        """Whether the model is fused by `read`. Otherwise it becomes a program, by `lower`."""
        return True

    def lower(self, stage: Stage) -> Symbolic:
        """The fitted model's predictions for symbolic rows, in the shape (rows,)."""
        return predictions(self.flat_form(stage), stage)

    def flat_form(self, stage: Stage) -> ForestMembers | LinearMembers:
        """Read and verified on the stage's sample."""
        members = self.read([self.model], stage.sample)
        stage.inputs.allow_for(verify(members, [self.predictor.predict], stage.sample))
        return members

    def lower_inner(self, model: LibraryModel, stage: Stage) -> Symbolic:
        return self.adapter_of(model).unwrapped().require_exact().lower(stage)

    def require_exact(self) -> Self:
        if not self.exact:
            replaced = "predict" in getattr(self.model, "__dict__", ())
            raise Unfusable("the model's predict has been replaced") if replaced else self.no_reader()
        return self

    @property
    def outermost_step(self) -> object:
        """What `fuse_partly` would run as it is. Members that have the very same one run it once."""
        return self.model

    def fuse_partly(self, fuse: Fuser, rows: Table, limit: Unfusable) -> Members:
        """For a model that could not be lowered: the fused model inside it, with the rest running as it is."""
        raise limit

    def read(self, models: Sequence[LibraryModel], rows: Table) -> ForestMembers | LinearMembers:
        """The flat form of fitted models that are all exactly of this kind."""
        raise self.no_reader()

    def read_log_odds(self, classifiers: Sequence[LibraryModel]) -> ForestMembers | LinearMembers:
        """As `read`, for the `decision_function` of binary classifiers."""
        raise self.no_reader()

    def no_reader(self) -> Unfusable:
        return Unfusable(
            f"no reader knows the class {type(self.model).__module__}.{type(self.model).__name__}"
        )

    def predict_validation(self, X: Table, parameter: str) -> np.ndarray:
        """Predictions for the validation rows that this parameter of `fit` was given."""
        return self.predictor.predict(X)

    # Offsets

    def link(self) -> LinkName | None:
        """What turns the model's raw output into its prediction. None if it can be given no offset."""
        return None

    def variance_power(self) -> float:
        """Of the Tweedie deviance that a model with a log link minimises."""
        return 1.0

    def predict_with_offset(self, X: Table, offset: Floats) -> np.ndarray:
        return self._shifted(np.ravel(self.predictor.predict(X)), offset)

    def start_replaced_by_offset(self) -> float:
        """The constant that is in the raw output only where no offset is given."""
        return 0.0

    def lower_with_offset(self, stage: Stage, offset: Symbolic) -> Symbolic:
        if self.takes_offset:
            return self._linked(self.lower_margin(stage) + offset)
        return self._shifted(self.lower(stage), offset)

    def lower_margin(self, stage: Stage) -> Symbolic:
        """The raw output to which the library adds an offset."""
        return raw_output(self.flat_form(stage), stage)[:, 0]

    def _linked(self, raw: Any) -> Any:
        link = self.link()
        assert link is not None
        return Link(link)(raw)

    def _shifted(self, prediction: Any, offset: Any) -> Any:
        return prediction * np.exp(offset) if self.link() == "exp" else prediction + offset

    def trace_with_offset(self, X: Table, y: Floats, offset: Floats) -> Trace | None:
        if self.link() != "exp":
            return self.trace(X, y - offset)
        trace = self.trace(X, y / np.exp(offset))
        return (
            trace._replace(errors=trace.errors * np.exp(offset)) if isinstance(trace, LinearTrace) else trace
        )

    def with_validation_offsets(self, fit_params: Settings, offsets: list[Floats]) -> Settings:
        """The arguments of `fit`, with offsets for each of their validation sets."""
        return fit_params | {self.offset_parameters[1]: offsets}

    def with_validation_weights(self, fit_params: Settings, weights: list[Floats]) -> Settings:
        """The same for weights, which multiply any that are there."""
        given = fit_params.get(self.validation_weights) or [None] * len(weights)
        return fit_params | {self.validation_weights: list(map(weighted, given, weights))}

    def penalty_settings(self, factor: float) -> Settings:
        """What keeps a penalty's strength beside the loss, where the sum of the weights grows by this factor."""
        return {}

    def for_squared_errors(self) -> LibraryModel:
        """The estimator in the form that is to learn its own squared errors."""
        return self.model

    # Training

    def clone(self) -> LibraryModel:
        return clone(self.model)

    def holds_frozen_model(self) -> bool:
        """Whether some model behind the prediction would ignore `fit`."""
        return any(child.holds_frozen_model() for child in self.children.values() if child.is_regressor())

    def seed_settings(self, rng: np.random.Generator) -> Settings:
        """Seeds for whatever would draw from NumPy's global generator. The user's own seeds stand."""
        unseeded = [key for key in self.params if key.endswith("random_state") and not self.values_of(key)]
        splitters = {key: seeded_splitter(cv, rng) for key, cv in self.params.items() if _is_unseeded(cv)}
        return {key: draw_seed(rng) for key in unseeded} | splitters

    def thread_settings(self, threads: int) -> Settings:
        """What keeps a member from taking more than its share of `threads`, where OpenMP's limit does not."""
        return {key: 1 for key in self.spellings("n_jobs") if self.params[key] is not None}

    def own_thread_settings(self) -> Settings:
        """What gives a trained member the user's thread count back, to predict with."""
        return {key: self.params[key] for key in self.thread_settings(1)}

    def quiet_settings(self, fit_parameters: Sequence[str]) -> Settings:
        """What stops the files and logs that the user has not asked for."""
        return {}

    def quantile_settings(self, level: float) -> Settings:
        """What makes the model learn the `level` quantile."""
        raise ValueError(
            f'conformity_score="quantile" cannot make a quantile model of {type(self.model).__name__}. Use '
            'gradient boosting or QuantileRegressor, pass quantile_estimators=(lower, upper), or use "normalized".'
        )

    def only_seeks_the_mean(self) -> bool:
        """Whether the model is known to minimise the squared error, with no constraint on what it is shown."""
        losses = [loss for name in ("loss", "objective", "criterion") for loss in self.values_of(name)]
        names = [name for name in (*self.params, *self.aliases) if _CONSTRAINTS.search(name)]
        return (
            self.kind is not None
            and all(loss in self.squared_losses for loss in losses)
            and all(value is False for name in names for value in self.values_of(name))
        )

    def weights_equal_repeats(self) -> bool:
        """Whether a weight of k gives the fit that k copies of the row would."""
        return False

    def leave_one_out_shortcut(self) -> Literal["least squares", "neighbours"] | None:
        """Which exact shortcut the settings allow. The data may still rule it out."""
        return None


def weighted(given: Any, weights: Floats) -> Floats:
    return weights if given is None else weights * np.ravel(given)


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 1))


def seeded_splitter(cv: Any, rng: np.random.Generator) -> Any:
    """cv itself, or a seeded copy if it shuffles without a seed."""
    if _is_unseeded(cv):
        cv = copy.copy(cv)
        cv.random_state = draw_seed(rng)
    return cv


def _is_unseeded(cv: Any) -> bool:
    return hasattr(cv, "split") and getattr(cv, "random_state", 0) is None and getattr(cv, "shuffle", True)
