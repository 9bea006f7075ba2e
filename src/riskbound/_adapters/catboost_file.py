"""A CatBoost model in its own binary form, which is a header, a record of the trees, and tables of statistics."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from riskbound._adapters.flatbuffer import Record
from riskbound._adapters.reading import require_known
from riskbound._types import LibraryModel

_NAN_IS_LARGEST = 2
_BUCKET = np.dtype([("key", "<u8"), ("row", "<u4")])
_FREE_BUCKET = 2**64 - 1


class Numeric(NamedTuple):
    column: int
    borders: np.ndarray
    nan_goes_left: bool


class Combination(NamedTuple):
    """What a statistic groups the rows by. Features are numbered among those of their own kind."""

    labels: tuple[int, ...]
    above: tuple[tuple[int, float], ...]
    """A numeric feature and a border."""
    equal: tuple[tuple[int, int], ...]
    """A categorical feature and a label's hash."""


class Grouping(NamedTuple):
    """It names one table of counts."""

    combination: Combination
    kind: int
    target_borders: int


class Statistic(NamedTuple):
    """`((part + prior_part) / (whole + prior_whole) + shift) * scale`, which CatBoost calls a CTR."""

    grouping: Grouping
    target_class: int
    prior_part: float
    prior_whole: float
    shift: float
    scale: float
    borders: np.ndarray


class Counts(NamedTuple):
    keys: np.ndarray
    rows: np.ndarray
    """Each key's place among the counts."""
    words: np.ndarray
    """The counts, as int32 and end to end."""
    denominator: int
    classes: int


class SavedModel:
    """The numbers passed to a record are the places of its fields in CatBoost's schema."""

    def __init__(self, model: LibraryModel) -> None:
        self._data = model.__getstate__()["__model"]
        require_known([self._data[:4]], [b"CBM1"], "format")
        trees = Record(self._data, 8).record(1)
        self.outputs: int = trees.number(0, "i")
        self.splits, self.sizes = trees.vector(1, "<i4"), trees.vector(2, "<i4").astype(np.int64)
        self.label_columns: list[int] = [feature.number(1, "i") for feature in trees.records(4)]
        self.numeric = list(map(_numeric, trees.records(5)))
        self.one_hot = [
            (feature.number(0, "i"), value)
            for feature in trees.records(6)
            for value in feature.vector(1, "<i4").tolist()
        ]
        """Each test of a categorical feature for one label's hash."""
        self.statistics = list(map(_statistic, trees.records(7)))
        self.leaves = trees.vector(8, "<f8")
        self.steps, self.leaf_of = trees.vector(10, "(2,)<u2"), trees.vector(11, "<i4")
        """For trees that are not symmetric."""

    def counts(self) -> Iterator[tuple[Grouping, Counts]]:
        """Only for a model that has statistics. The trees and each table come after their length."""
        at = 8 + self._length(4)
        tables, at = self._length(at), at + 4
        for _ in range(tables):
            table, at = Record(self._data, at + 4), at + 4 + self._length(at)
            buckets = table.vector(1, np.uint8).view(_BUCKET)
            buckets, words = buckets[buckets["key"] != _FREE_BUCKET], table.vector(2, np.uint8).view("<i4")
            counts = Counts(buckets["key"], buckets["row"], words, table.number(3, "i"), table.number(4, "i"))
            yield _grouping(table.record(0)), counts

    def _length(self, at: int) -> int:
        return struct.unpack_from("<I", self._data, at)[0]


def _numeric(feature: Record) -> Numeric:
    nan_goes_right = feature.number(0, "?") and feature.number(5, "b") == _NAN_IS_LARGEST
    return Numeric(feature.number(2, "i"), feature.vector(3, "<f4"), not nan_goes_right)


def _grouping(base: Record) -> Grouping:
    parts = base.record(0)
    labels, above, equal = (
        tuple(parts.vector(at, dtype).tolist()) for at, dtype in enumerate(["<i4", "<i4,<f4", "<i4,<i4"])
    )
    return Grouping(Combination(labels, above, equal), base.number(1, "b"), base.number(2, "i"))


def _statistic(feature: Record) -> Statistic:
    rule = feature.record(0)
    prior, scaling = (
        (rule.number(2, "f"), rule.number(3, "f", 1)),
        (rule.number(4, "f"), rule.number(5, "f", 1)),
    )
    return Statistic(
        _grouping(rule.record(0)), rule.number(1, "i"), *prior, *scaling, feature.vector(1, "<f4")
    )
