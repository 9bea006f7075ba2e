"""Trains clones of one estimator on samples of one dataset, in parallel and repeatably."""

import copy
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from joblib.parallel import Parallel, delayed, get_active_backend
from sklearn import config_context, get_config
from tqdm.auto import tqdm

from riskbound._adapters.base import Adapter, Settings
from riskbound._adapters.fit_params import parameter_names, per_row_keys, refuse_offsets
from riskbound._adapters.registry import adapter_of
from riskbound._kernels.threads import thread_count
from riskbound._tables.frames import as_table, take_rows
from riskbound._training.dataset import Dataset
from riskbound._training.memory import free_memory, require_room, size_of
from riskbound._training.process_state import preserving_process_state, thread_pools
from riskbound._types import Floats, Indices, LibraryModel, Model, Seed
from riskbound._validation import as_finite

_PATIENCE = 2.0  # seconds, after which a terminal shows the progress


class Sample(NamedTuple):
    """What one member sees."""

    rows: Indices
    counts: Indices | None = None
    """How often each of them was drawn."""
    held_out: Indices | None = None
    """Rows that the member then predicts."""
    settings: Settings | None = None
    """Parameters that this member alone has."""


@dataclass(frozen=True, eq=False)
class Trainer:
    estimator: Model
    data: Dataset
    fit_params: Settings
    rng: np.random.Generator
    verbose: bool | None = False
    weight_parameter: str | None = None
    """The parameter of `fit` that is to take a sample's counts, even if repeated rows would give another model."""

    def __post_init__(self) -> None:
        refuse_offsets(self.estimator, self.fit_params)

    @cached_property
    def adapter(self) -> Adapter:
        return adapter_of(self.estimator)

    @property
    def has_shortcut(self) -> bool:
        """Whether the settings let one fit give every leave-one-out model. The data may still rule it out."""
        return not self.fit_params and self.adapter.leave_one_out_shortcut() is not None

    def on(self, rows: Indices) -> "Trainer":
        return replace(self, data=self.data.take(rows), fit_params=_cut(self.fit_params, self._per_row, rows))

    def require_retrainable(self) -> None:
        if self.adapter.holds_frozen_model():
            raise ValueError(
                "This method must retrain the model, and a FrozenEstimator cannot be retrained, even inside another "
                "estimator. Pass the model unfrozen. Or fit it yourself and call calibrate, with "
                'method="split" or uncertainty="auto".'
            )

    def fit_all_rows(self) -> Model:
        """On a copy, as for members: a model with `copy_X=False` writes to its input."""
        return _fit(self.clone(), self.data.copy(), self.fit_params)

    @preserving_process_state()
    def fit(self, samples: Iterable[Sample], count: int) -> list[tuple[Model, Floats | None]]:
        """A model for each sample, with its held-out predictions. The cores go to members, not within them."""
        self.require_retrainable()
        side_by_side = all(part.trains_side_by_side for _, part in self.adapter.parts())
        workers = min(thread_count(), count) if side_by_side else 1
        threads = thread_count() // workers
        limits = self._settings(lambda part: part.thread_settings(threads))
        own = self._settings(lambda part: part.own_thread_settings())
        job = _MemberJob(
            self.data,
            self.fit_params,
            self._per_row,
            "sample_weight" if self.adapter.weights_equal_repeats() else self.weight_parameter,
            own,
            threads,
            get_config(),
            count,
            free_memory(),
        )
        # The worker does the check, since some backends return nothing until all are trained.
        tasks = (
            delayed(job.run if member else job.run_first)(self.clone(limits), sample)
            for member, sample in enumerate(samples)
        )
        streams = get_active_backend(prefer="threads")[0].supports_return_generator
        with thread_pools().select(user_api="blas").limit(limits=threads):
            # scikit-learn's Parallel would rewrite the process's warnings filters from every thread.
            fitted = Parallel(workers, prefer="threads", return_as="generator" if streams else "list")(tasks)
            return list(tqdm(fitted, "Training", count, unit="model", **self._progress_settings()))

    def _progress_settings(self) -> Settings:
        if self.verbose is not None:
            return {"disable": not self.verbose}
        # tqdm's own test takes a stream without `isatty`, such as a logger's, for a terminal.
        on_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
        return {"disable": not on_terminal, "delay": _PATIENCE, "leave": False}

    @cached_property
    def _per_row(self) -> list[str]:
        return per_row_keys(self.estimator, self.fit_params, len(self.data))

    @cached_property
    def _quiet(self) -> Settings:
        names = list(parameter_names(self.estimator, self.fit_params).values())
        return self._settings(lambda part: part.quiet_settings(names))

    def _settings(self, of_part: Callable[[Adapter], Settings]) -> Settings:
        return {at + key: value for at, part in self.adapter.parts() for key, value in of_part(part).items()}

    def clone(self, settings: Settings | None = None) -> Model:
        """An unfitted copy that is seeded and quiet."""
        settings = (settings or {}) | self._quiet | self._settings(lambda part: part.seed_settings(self.rng))
        return with_settings(self.adapter.clone(), settings)


class _MemberJob(NamedTuple):
    """What a worker needs to train any member, in a thread or in another process."""

    data: Dataset
    fit_params: Settings
    per_row: list[str]
    weight_parameter: str | None
    """What takes the counts in place of repeated rows, which spares a third of a bootstrap's rows."""
    settings_after: Settings
    threads: int
    config: Settings
    """scikit-learn's, which each thread keeps for itself."""
    members: int
    free_bytes: int

    def run_first(self, model: Model, sample: Sample) -> tuple[Model, Floats | None]:
        """What the model holds before it is trained, such as a frozen step, is shared by all members."""
        shared, result = size_of(model), self.run(model, sample)
        require_room(size_of(model) - shared, self.members, self.free_bytes)
        return result

    def run(self, model: Model, sample: Sample) -> tuple[Model, Floats | None]:
        rows, counts = sample.rows, sample.counts
        if counts is not None and self.weight_parameter is None:
            rows = np.repeat(rows, counts)
        fit_params = _cut(self.fit_params, self.per_row, rows)
        if counts is not None and self.weight_parameter is not None:
            given = fit_params.get(self.weight_parameter)
            fit_params[self.weight_parameter] = counts * np.ravel(1.0 if given is None else given)
        predictions, openmp = None, thread_pools().select(user_api="openmp")
        # Both hold for this thread only.
        with config_context(**self.config), openmp.limit(limits=self.threads):
            _fit(with_settings(model, sample.settings), self.data.take(rows), fit_params)
            if sample.held_out is not None:
                held_out = model.predict(take_rows(self.data.X, sample.held_out))
                predictions = as_finite(held_out, "The model's prediction", len(sample.held_out))
        return with_settings(model, self.settings_after), predictions


def with_settings(model: LibraryModel, settings: Settings | None) -> LibraryModel:
    if settings:  # some libraries refuse even an empty set_params once they are fitted
        model.set_params(**settings)
    return model


def _fit(model: LibraryModel, data: Dataset, fit_params: Settings) -> Model:
    # Early-stopping callbacks keep state, which members must not share.
    own = {
        key: copy.deepcopy(value) if key.endswith("callbacks") else value for key, value in fit_params.items()
    }
    model.fit(data.X, data.y, **own)
    return model


def _cut(fit_params: Settings, per_row: list[str], rows: Indices) -> Settings:
    return fit_params | {key: take_rows(as_table(fit_params[key]), rows) for key in per_row}


def as_generator(seed: Seed) -> np.random.Generator:
    return np.random.default_rng(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed)
