"""Ensembles in which some member did not see each row: folds, leave-one-out and the bootstrap."""

import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from riskbound._adapters.base import seeded_splitter
from riskbound._adapters.fuse import fuse
from riskbound._models.base import Members
from riskbound._training.dataset import Dataset
from riskbound._training.leave_one_out import has_shortcut, leave_one_out
from riskbound._training.trainer import Sample, Trainer
from riskbound._types import Bits, Floats, Indices, Model


class FoldEnsemble(NamedTuple):
    models: Sequence[Model]
    members: Members
    held_out: Floats
    """Each row's prediction by the model of its own fold."""


@dataclass(frozen=True, eq=False)
class Folds:
    """Drawn once, so that every model trained on them agrees about which rows it must not see."""

    of_row: Indices
    count: int
    narrowed: dict[int, Indices] = field(default_factory=dict)
    """The training rows of folds that use fewer than all the others."""

    @classmethod
    def draw(cls, data: Dataset, cv: Any, rng: np.random.Generator, shuffle: bool = True) -> "Folds":
        """From a splitter, or a number of folds: shuffled, or in the rows' order."""
        if not isinstance(cv, numbers.Integral):
            return cls._of_splitter(data, seeded_splitter(cv, rng))
        if int(cv) < 2:
            raise ValueError(f"cv is {cv}. Give at least 2 folds, or a splitter.")
        data.require_units(int(cv), f"cv={cv}")
        units, count = data.units()
        of_unit = np.arange(count) * int(cv) // count
        return cls((rng.permutation(of_unit) if shuffle else of_unit)[units], int(cv))

    @classmethod
    def one_out(cls, data: Dataset) -> "Folds":
        data.require_units(2, "jackknife+")
        return cls(*data.units())

    @classmethod
    def _of_splitter(cls, data: Dataset, cv: Any) -> "Folds":
        of_row, times_held, narrowed = np.zeros(len(data), np.intp), np.zeros(len(data), np.intp), {}
        units, count = data.units()[0], 0
        for training, held_out in check_cv(cv).split(data.X, data.y, data.ids()):
            training, held_out = np.asarray(training), np.asarray(held_out)
            if max(training.max(initial=0), held_out.max(initial=0)) >= len(data):
                raise ValueError(
                    f"cv has fixed row numbers past the {len(data)} rows that train, since others are set aside to "
                    "calibrate. Give a number of folds or a splitter, or calibration_size=0."
                )
            if np.isin(units[training], units[held_out]).any():
                raise ValueError(
                    "cv puts a row or a group on both sides of a split, so its error would look too small. "
                    "Give a number of folds, or a splitter that respects groups, such as GroupKFold."
                )
            of_row[held_out] = count
            np.add.at(times_held, held_out, 1)
            if len(training) + len(held_out) != len(data):
                narrowed[count] = training
            count += 1
        if (times_held != 1).any():
            raise ValueError(
                f"cv must hold each row out exactly once, but {np.count_nonzero(times_held != 1)} rows are not. "
                'Use KFold or GroupKFold. For rows in time order, use method="split" with shuffle=False.'
            )
        return cls(of_row, count, narrowed)

    def needs_refits(self, trainer: Trainer) -> bool:
        one_row_each = self.count == len(self.of_row) and np.array_equal(self.of_row, np.arange(self.count))
        return not (
            one_row_each and not self.narrowed and not trainer.fit_params and has_shortcut(trainer.estimator)
        )

    def train(self, trainer: Trainer, full_model: Model = None, max_refits: float = math.inf) -> FoldEnsemble:
        """`full_model`, trained on every row, lets some kinds of model leave one out without refits."""
        data = trainer.data
        exact = full_model is not None and not self.needs_refits(trainer)
        if exact and (shortcut := leave_one_out(full_model, data.X, data.y)):
            return FoldEnsemble(shortcut.models, shortcut.members, shortcut.held_out)
        self.require_within(max_refits)
        models, held_out = self.refit(trainer)
        return FoldEnsemble(models, fuse(models, data.X), held_out)

    def refit(self, trainer: Trainer) -> tuple[list[Model], Floats]:
        """A model for each fold, and each row's prediction by the model that did not see it."""
        models, predictions = zip(*trainer.fit(self._samples(), self.count), strict=True)
        held_out = np.empty(len(self.of_row))
        held_out[np.argsort(self.of_row, kind="stable")] = np.concatenate(predictions)
        return list(models), held_out

    def require_within(self, max_refits: float) -> None:
        if self.count > max_refits:
            raise ValueError(
                f"This would train {self.count:,} models, over the limit of {max_refits:,}. Use "
                f'method="cv+" (CV+), which gives much the same intervals, or pass max_refits={self.count}.'
            )

    def _samples(self) -> Iterator[Sample]:
        for fold in range(self.count):
            held = self.of_row == fold
            yield Sample(self.narrowed.get(fold, np.flatnonzero(~held)), held_out=np.flatnonzero(held))


class Bootstrap:
    """Resamples of rows, or of whole groups. They are drawn again from seeds, and never all held at once."""

    absent: Bits
    """For each row, a bit for each member that did not see it."""
    out_of_bag: Indices
    """The rows that some member did not see."""
    _units: Indices
    _unit_count: int
    _seeds: np.ndarray

    def __init__(self, data: Dataset, count: int | None, rng: np.random.Generator) -> None:
        if count is None:
            count = max(2, math.isqrt(len(data)))
        if not isinstance(count, numbers.Integral) or count < 2:
            raise ValueError(f"n_bootstraps is {count!r}. Give at least 2, or None for the root of the rows.")
        data.require_units(2, "The bootstrap")
        self._units, self._unit_count = data.units()
        self._seeds = rng.integers(2**63, size=count)
        self.absent = np.zeros((len(data), -(-count // 8)), np.uint8)
        for member, sample in enumerate(self._samples()):
            unseen = np.full(len(data), 1 << member % 8, np.uint8)
            unseen[sample.rows] = 0
            self.absent[:, member // 8] |= unseen
        self.out_of_bag = np.flatnonzero(self.absent.any(axis=1))
        if len(self.out_of_bag) == 0:
            raise ValueError("No row is out of bag for any member. Raise n_bootstraps, or give more rows.")

    def train(self, trainer: Trainer) -> tuple[list[Model], Members]:
        models = [model for model, _ in trainer.fit(self._samples(), len(self._seeds))]
        return models, fuse(models, trainer.data.X)

    def _samples(self) -> Iterator[Sample]:
        for seed in self._seeds:
            drawn = np.random.default_rng(seed).integers(self._unit_count, size=self._unit_count)
            counts = np.bincount(drawn, minlength=self._unit_count)[self._units]
            rows = np.flatnonzero(counts)
            yield Sample(rows, counts[rows])
