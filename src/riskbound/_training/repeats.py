"""Finds rows that are copies of each other, which would otherwise land on both sides of a split."""

import math

import numpy as np

from riskbound._kernels.hashes import Hashes, mix
from riskbound._tables.frames import sample_of, take_rows
from riskbound._tables.labels import as_codes
from riskbound._tables.rows import Chunk
from riskbound._transforms.features import Features
from riskbound._types import Floats, Indices, Table

_LEARNING_ROWS, _TESTED_ROWS = 10_000, 50_000
_NATURAL = 0.5  # of the repeats that columns shuffled apart must give, for them to count as chance
_FEW_LABELS = 0.02  # the chance that any two rows have the same label
_AGREEMENT = 0.8  # the same chance for two rows with the same features, if they are copies


class RowHasher:
    """Rare labels count as missing, so that an id or a free text does not disguise a copy."""

    def __init__(self, X: Table) -> None:
        self.features = Features.learn(take_rows(X, slice(_LEARNING_ROWS)))

    def __call__(self, X: Table) -> Hashes:
        return Chunk(X).stream_one(_LEARNING_ROWS, lambda rows: _hash_matrix(self.features(rows)))


def fewest_copies(rows: int) -> float:
    """So many move the risk by about a tenth of its standard error."""
    return max(4, math.sqrt(rows) / 4)


def find_twins(X: Table, y: Floats) -> Indices | None:
    """A code that copies share, or None if they are too few to matter, or as many as few distinct values explain."""
    fewest = (
        fewest_copies(len(y)) * min(1, _TESTED_ROWS / len(y)) ** 2
    )  # a sample holds that share of all pairs
    if len(y) <= _TESTED_ROWS and _count_repeats(y) <= fewest:
        return None  # as for most tables, which are spared a generator and a copy
    rng = np.random.default_rng(0)
    tested = sample_of(len(y), _TESTED_ROWS, rng)
    if len(tested) < len(y) and _count_repeats(y[tested]) <= fewest:
        return None
    sample = take_rows(X, tested) if len(tested) < len(y) else X
    hasher = RowHasher(sample)
    matrix = hasher.features.matrix(sample)
    hashes = _hash_matrix(matrix)
    labelled = mix(hashes, y[tested], exact=True)
    if _count_repeats(labelled) <= max(fewest, 2):
        return None
    few_labels = _count_pairs(y[tested]) > _FEW_LABELS * len(tested) ** 2 / 2
    if few_labels and _count_pairs(labelled) < _AGREEMENT * _count_pairs(hashes):
        return None  # the same case was labelled several times, and some labels agree by chance
    if _count_repeats(_hash_matrix(rng.permuted(matrix, axis=0))) >= _NATURAL * _count_repeats(hashes):
        return None
    return as_codes(mix(hashes if sample is X else hasher(X), y, exact=True), "X")[1]


def _hash_matrix(matrix: np.ndarray) -> Hashes:
    return mix(np.zeros(len(matrix), np.uint64), matrix)


def _count_repeats(values: np.ndarray) -> int:
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _count_pairs(values: np.ndarray) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ (counts - 1) / 2)
