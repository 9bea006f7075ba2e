"""Trains clones of one estimator on samples of one dataset, in parallel and repeatably."""

import copy
import functools
import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from riskbound._kernels.threads import thread_count
from riskbound._tables.frames import as_table, count_rows, take_rows
from riskbound._training.dataset import Dataset
from riskbound._types import Floats, Indices, Model
from riskbound._validation import as_finite

# Fit parameters that describe validation data or columns, and are whole even if their length is the rows'.
_NOT_PER_ROW = re.compile(r"eval|_val$|feature|callbacks")


class Sample(NamedTuple):
    """What one member sees."""

    rows: Indices
    counts: Indices | None = None
    """How often each of them was drawn."""
    held_out: Indices | None = None
    """Rows that the member then predicts."""


@dataclass(frozen=True, eq=False)
class Trainer:
    estimator: Model
    data: Dataset
    fit_params: dict[str, Any]
    rng: np.random.Generator
    verbose: bool = False

    def on(self, rows: Indices) -> "Trainer":
        return replace(
            self, data=self.data.take(rows), fit_params=_cut(self.fit_params, rows, len(self.data))
        )

    def fit_all_rows(self) -> Model:
        """On a copy, as for members: a model with `copy_X=False` writes to its input."""
        return _fit(
            self._seeded(self.estimator, _unseeded(self.estimator)), self.data.copy(), self.fit_params
        )

    def fit(self, samples: Iterable[Sample], count: int) -> list[tuple[Model, Floats | None]]:
        """A model for each sample, with its held-out predictions. The cores go to members, not within them."""
        workers = min(thread_count(), count)
        threads = thread_count() // workers
        template = clone(self.estimator)
        own_jobs = _parallel_settings(template)
        template.set_params(**dict.fromkeys(own_jobs, 1))
        unseeded, batch = _unseeded(template), uuid.uuid4().int
        tasks = (
            delayed(_fit_member)(
                self._seeded(template, unseeded), self.data, self.fit_params, sample, own_jobs, threads, batch
            )
            for sample in samples
        )
        with _thread_pools(batch).limit(limits=threads, user_api="blas"):
            fitted = Parallel(n_jobs=workers, prefer="threads", return_as="generator")(tasks)
            return list(tqdm(fitted, "Training", count, unit="model", disable=not self.verbose))

    def _seeded(self, estimator: Model, unseeded: list[str]) -> Model:
        """A clone that will leave NumPy's global generator alone. The user's own seeds stand."""
        seeds = {key: int(self.rng.integers(2**31 - 1)) for key in unseeded}
        return clone(estimator).set_params(**seeds)


def _unseeded(estimator: Model) -> list[str]:
    return [
        key for key, seed in estimator.get_params().items() if key.endswith("random_state") and seed is None
    ]


def _parallel_settings(estimator: Model) -> dict[str, Any]:
    """The n_jobs parameters that ask for several cores. For LightGBM alone, None asks for all."""
    params = estimator.get_params()
    prefixes = [key.removesuffix("n_jobs") for key in params if key.endswith("n_jobs")]
    greedy = [
        at for at in prefixes if params[f"{at}n_jobs"] is not None or f"{at}subsample_for_bin" in params
    ]
    return {f"{at}n_jobs": params[f"{at}n_jobs"] for at in greedy}


@functools.lru_cache(maxsize=1)
def _thread_pools(batch: int) -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, so each process does it once for a batch of members."""
    return ThreadpoolController()


def _fit_member(
    model: Model,
    data: Dataset,
    fit_params: dict[str, Any],
    sample: Sample,
    own_jobs: dict[str, Any],
    threads: int,
    batch: int,
) -> tuple[Model, Floats | None]:
    rows, counts = sample.rows, sample.counts
    if counts is not None and not _weights_equal_repeats(model):
        rows, counts = np.repeat(rows, counts), None
    fit_params = _cut(fit_params, rows, len(data))
    if counts is not None:
        given = fit_params.get("sample_weight")
        fit_params["sample_weight"] = counts * np.ravel(1.0 if given is None else given)
    predictions = None
    with _thread_pools(batch).select(user_api="openmp").limit(limits=threads):  # holds for this thread only
        _fit(model, data.take(rows), fit_params)
        if sample.held_out is not None:
            held_out = take_rows(data.X, sample.held_out)
            predictions = as_finite(model.predict(held_out), "The model's prediction", len(sample.held_out))
    return model.set_params(**own_jobs), predictions


def _fit(model: Model, data: Dataset, fit_params: dict[str, Any]) -> Model:
    # Early-stopping callbacks keep state, which members must not share.
    own = {
        key: copy.deepcopy(value) if key.endswith("callbacks") else value for key, value in fit_params.items()
    }
    model.fit(data.X, data.y, **own)
    return model


def _cut(fit_params: dict[str, Any], rows: Indices, total: int) -> dict[str, Any]:
    def per_row(key: str, value: Any) -> bool:
        sized = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
        return sized and not _NOT_PER_ROW.search(key.rpartition("__")[2]) and count_rows(value) == total

    return {
        key: take_rows(as_table(value), rows) if per_row(key, value) else value
        for key, value in fit_params.items()
    }


def _weights_equal_repeats(model: Model) -> bool:
    """Whether a weight of k gives the fit that k copies of the row would. It spares a third of the rows."""
    kind = type(model).__module__.partition(".")[0], type(model).__name__
    if kind == ("xgboost", "XGBRegressor"):
        return model.subsample in (None, 1) and model.objective == "reg:squarederror"
    if kind == ("sklearn", "Ridge"):
        return model.solver not in ("sag", "saga")
    return kind == ("sklearn", "LinearRegression")
