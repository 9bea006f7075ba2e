"""Bootstrap ensembles: clones of any model on resamples, or the members of a model that is such an ensemble."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from riskbound._adapters.base import Settings
from riskbound._adapters.fuse import fuse
from riskbound._adapters.sklearn_bagging import Bagging, own_bag
from riskbound._adapters.sklearn_steps import treats_new_rows_alike
from riskbound._kernels.bootstrap import moments
from riskbound._models.folds import FoldModels
from riskbound._tables.frames import as_table, copy_table
from riskbound._tables.rows import Chunk
from riskbound._training.dataset import Dataset
from riskbound._training.held_out import Ensemble, HeldOut
from riskbound._training.trainer import Sample, Trainer
from riskbound._types import Bits, Indices, LibraryModel
from riskbound._validation import require_count

# In a small forest. The mean of single trees' inverse transforms would undo the transform: under a logarithm, it
# is the arithmetic mean of their leaves where the forest takes the geometric one.
_FEWEST_TREES = 8


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Resamples of rows, or of whole groups. They are drawn again from seeds, and never all held at once."""

    units: Indices
    """Each row's group, set of copies or stretch."""
    unit_count: int
    seeds: np.ndarray
    share: float = 1.0
    """Of each resample's rows, that are kept."""

    @classmethod
    def draw(cls, data: Dataset, count: int, rng: np.random.Generator) -> "Bootstrap":
        require_count(count, "n_bootstraps", 2)
        data.require_units(2, "The bootstrap")
        return cls(*data.blocks(), rng.integers(2**63, size=count))

    def train(self, trainer: Trainer, settings: Iterable[Settings] = ()) -> Ensemble:
        """`settings` are each member's own parameters."""
        return _judged_out_of_bag(*self.members(trainer, settings), trainer.data)

    def members(self, trainer: Trainer, settings: Iterable[Settings]) -> tuple[list[LibraryModel], Bits]:
        absent = self.absent()  # it may refuse, so it comes before any training
        samples = (sample._replace(settings=own) for sample, own in zip_longest(self.samples(), settings))
        return _models(trainer, samples, len(self.seeds)), absent

    def absent(self) -> Bits:
        bags = (self.units[sample.rows] for sample in self.samples())
        return _absence(bags, len(self.seeds), self.unit_count)[self.units]

    def samples(self) -> Iterator[Sample]:
        for rng in map(np.random.default_rng, self.seeds):
            drawn = rng.integers(self.unit_count, size=self.unit_count)
            counts = np.bincount(drawn, minlength=self.unit_count)[self.units]
            if self.share < 1:  # fewer units would leave a member only one or two stretches
                bag = np.repeat(np.arange(len(counts)), counts)
                counts = np.bincount(rng.choice(bag, math.ceil(self.share * len(bag)), replace=False))
            rows = np.flatnonzero(counts)
            yield Sample(rows, counts[rows])


def member_count(data: Dataset, asked: int | None, most: float = math.inf) -> int:
    """By default the square root of the rows. Without a limit, time would grow faster than the rows do."""
    return int(min(most, max(2, math.isqrt(len(data))))) if asked is None else asked


def train_ensemble(trainer: Trainer, asked: int | None, most: int) -> Ensemble:
    """Clones of the estimator. Unless their number is `asked` for, a forest or bagging model gives its members."""
    data, count = trainer.data, member_count(trainer.data, asked, most)
    bagging = _bagging_of(trainer)
    if asked is None and bagging and not bagging.transforms_labels:
        data.require_units(2, "The bootstrap")
        members, absent = _members_of(replace(trainer, fit_params=_given_params(trainer)), count)
        return _judged_out_of_bag(members, absent, data)
    return train_clones(Bootstrap.draw(data, count, trainer.rng), trainer, asked)


def train_clones(plan: Bootstrap, trainer: Trainer, asked: int | None) -> Ensemble:
    """One for each of the plan's samples. Unless their number is `asked` for, they share out a forest's trees."""
    if asked is not None or (bagging := _bagging_of(trainer)) is None:
        return plan.train(trainer)
    count = len(plan.seeds)
    size = min(bagging.size, max(_FEWEST_TREES, math.ceil(bagging.size / count)))
    small = replace(trainer, estimator=bagging.resized(trainer.estimator, size))
    return plan.train(small, bagging.seeds(count, trainer.rng, size))


def _given_params(trainer: Trainer) -> Settings:
    return {key: value for key, value in trainer.fit_params.items() if value is not None}


def _bagging_of(trainer: Trainer) -> Bagging | None:
    return Bagging.of(trainer.estimator, len(trainer.data), _given_params(trainer))


def _members_of(trainer: Trainer, fewest: int) -> tuple[list[LibraryModel], Bits]:
    """Models of one member each, and for each row the members that did not see it."""
    data, bagging = trainer.data, _bagging_of(trainer)
    assert bagging is not None
    if trainer.adapter.kind == "Pipeline" and _can_share_steps(trainer):
        return _members_after_shared_steps(trainer, fewest)
    count = max(bagging.size, fewest)
    seeds = bagging.seeds(count, trainer.rng)
    # The model's own bags would split groups and stretches, and with weights would seldom leave a heavy row out.
    if bagging.hides_rows and data.blocks()[1] == len(data) and not trainer.fit_params:
        member, rows = bagging.member(trainer.estimator, own_bag=True), np.arange(len(data))
        models = _models(replace(trainer, estimator=member), (Sample(rows, settings=s) for s in seeds), count)
        return models, _absence(map(own_bag, models), count, len(data))
    plan = Bootstrap.draw(data, count, trainer.rng)
    if bagging.resamples:
        plan = replace(plan, share=bagging.share)
    member = bagging.member(trainer.estimator, own_bag=False)
    return plan.members(replace(trainer, estimator=member, weight_parameter=bagging.weight_parameter), seeds)


def _can_share_steps(trainer: Trainer) -> bool:
    """Whether the steps may be fitted on rows that are to count as unseen."""
    pipeline: LibraryModel = trainer.estimator
    *steps, (name, _) = pipeline.steps
    return all(treats_new_rows_alike(step) for _, step in steps) and all(
        key.startswith(f"{name}__") for key in trainer.fit_params
    )


def _members_after_shared_steps(trainer: Trainer, fewest: int) -> tuple[list[LibraryModel], Bits]:
    pipeline: LibraryModel = trainer.clone()
    name, last = pipeline.steps[-1]
    pipeline.steps[-1] = name, "passthrough"
    data = replace(trainer.data, X=as_table(pipeline.fit_transform(copy_table(trainer.data.X))))
    fit_params = {key.removeprefix(f"{name}__"): value for key, value in trainer.fit_params.items()}
    members, absent = _members_of(replace(trainer, estimator=last, data=data, fit_params=fit_params), fewest)
    steps = pipeline.steps[:-1]
    return [copy.copy(pipeline).set_params(steps=[*steps, (name, member)]) for member in members], absent


def _models(trainer: Trainer, samples: Iterable[Sample], count: int) -> list[LibraryModel]:
    return [model for model, _ in trainer.fit(samples, count)]


def _absence(bags: Iterable[Indices], count: int, size: int) -> Bits:
    """For each of `size` rows or units, a bit for each member that did not see it."""
    absent = np.zeros((size, -(-count // 8)), np.uint8)
    for member, bag in enumerate(bags):
        unseen = np.full(size, 1 << member % 8, np.uint8)
        unseen[bag] = 0
        absent[:, member // 8] |= unseen
    if not absent.any():
        raise ValueError("No row is out of bag for any member. Raise n_bootstraps, or give more rows.")
    return absent


def _judged_out_of_bag(models: Sequence[LibraryModel], absent: Bits, data: Dataset) -> Ensemble:
    """Each out-of-bag row is a fold, whose model is the mean of the members that did not see it."""
    members, rows = fuse(models, data.X), np.flatnonzero(absent.any(axis=1))
    data, absent = data.take(rows), absent[rows]
    mean, variance = Chunk(data.X).stream(
        members.chunk_rows(), lambda chunk: moments(members(chunk), absent[chunk.span])
    )
    held = HeldOut(data, mean, np.arange(len(data)), uncertainty=variance)
    return Ensemble(models, FoldModels(members, absent), held)
