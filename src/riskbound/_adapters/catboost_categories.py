"""The columns that CatBoost derives from categories: tests for single labels, and statistics of groups of rows.

A model keeps only the hashes of its labels. Trees ask no more of a statistic than how many of its borders lie below it,
so that number is worked out here for every group, and stored in place of the counts.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from riskbound._adapters.catboost_file import Combination, Counts, SavedModel, Statistic
from riskbound._adapters.reading import require_known, rounding_to
from riskbound._adapters.stage import Stage
from riskbound._kernels.label_tables import HashTable, HashTables
from riskbound._transforms.operations import LARGEST_FLOAT
from riskbound._types import Bits

_ABOVE_CLASS, _IN_CLASS, _MEAN_CLASS, _MEAN_LABEL, _COUNTER, _FREQUENCY = _KINDS = range(6)
_MOST_BORDERS = 255
_NO_LABEL = (
    "CatBoost takes only text and integers as categories. Convert the others, and missing values, to text."
)


def lower_columns(saved: SavedModel, stage: Stage) -> Any:
    """The matrix that the trees read: the table's columns, then the tests for single labels, then the statistics."""
    columns: list[Any] = [
        stage.hashes(at) if at in saved.label_columns else stage.number(at).astype(np.float64)
        for at in range(len(stage.columns))
    ]
    hashes = [columns[at] for at in saved.label_columns]
    for column in hashes:
        column.require(LARGEST_FLOAT, False, _NO_LABEL)

    def parts_of(combination: Combination) -> list[Any]:
        parts = [hashes[feature] for feature in combination.labels]
        for feature, border in combination.above:
            at, _, nan_goes_left = saved.numeric[feature]
            threshold = float(rounding_to(np.array(border, np.float32)))
            parts.append(columns[at] > threshold if nan_goes_left else ~(columns[at] <= threshold))
        return parts + [hashes[feature] == value for feature, value in combination.equal]

    derived = [hashes[feature] == value for feature, value in saved.one_hot]
    if saved.statistics:
        derived.append(_lower_statistics(saved, parts_of))
    return np.column_stack([*columns, *derived])


def _lower_statistics(saved: SavedModel, parts_of: Callable[[Combination], list[Any]]) -> Any:
    """A column for each statistic. Those of one combination share a table, whose key has the parts given."""
    groups, counts = defaultdict(list), dict(saved.counts())
    for at, statistic in enumerate(saved.statistics):
        groups[statistic.grouping.combination].append(at)
    inputs: dict[
        int, tuple[int, Any]
    ] = {}  # for each distinct part's node, its place among the inputs, and itself
    tables = []
    for combination, members in groups.items():
        places = [
            inputs.setdefault(part.nodes.item(), (len(inputs), part))[0] for part in parts_of(combination)
        ]
        statistics = [saved.statistics[at] for at in members]
        tables.append(_table(places, statistics, [counts[each.grouping] for each in statistics]))
    keys: Any = np.column_stack([part for _, part in inputs.values()])
    found = keys.call(HashTables(len(inputs), tuple(tables)), len(saved.statistics))
    return found[:, np.argsort(np.concatenate(list(groups.values())))]


def _table(columns: list[int], statistics: list[Statistic], counts: list[Counts]) -> HashTable:
    """Groups that the trees cannot tell from an unseen one are left out."""
    keys = np.unique(np.concatenate([each.keys for each in counts]))
    values = np.empty((len(keys) + 1, len(statistics)), np.uint8)
    for column, statistic, own in zip(values.T, statistics, counts, strict=True):
        bins = _bins(statistic, own)
        column[:] = bins[-1]
        column[1 + np.searchsorted(keys, own.keys)] = bins[own.rows]
    telling = (values[1:] != values[0]).any(axis=1)
    return HashTable(np.array(columns, np.int64), keys[telling], values[np.append(True, telling)])


def _bins(statistic: Statistic, counts: Counts) -> Bits:
    """How many borders lie below the statistic: for each row of the counts, and last for an unseen group."""
    require_known([statistic.grouping.kind], _KINDS, "kind of statistic")
    require_known([len(statistic.borders)], range(_MOST_BORDERS + 1), "number of borders")
    part, whole = (terms.astype(np.float32) for terms in _fraction(statistic, counts))  # as CatBoost computes
    share = (part + statistic.prior_part) / (whole + statistic.prior_whole)
    values = (share + statistic.shift) * statistic.scale
    return np.where(np.isnan(values), 0, np.searchsorted(statistic.borders, values)).astype(np.uint8)


def _fraction(statistic: Statistic, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """The statistic's numerators and denominators before the prior. Each kind lays out its counts in its own way."""
    kind, target = statistic.grouping.kind, statistic.target_class

    def rows_of(width: int) -> np.ndarray:
        return np.append(counts.words, np.zeros(width, "<i4")).reshape(-1, width)

    if kind in (_COUNTER, _FREQUENCY):
        sizes = rows_of(1)[:, 0]
        return sizes, np.full(len(sizes), counts.denominator)
    if kind in (_MEAN_CLASS, _MEAN_LABEL):
        sums, sizes = rows_of(2).T
        return sums.view("<f4"), sizes
    classes = rows_of(counts.classes)
    part = classes[:, target] if kind == _IN_CLASS else classes[:, target + 1 :].sum(axis=1)
    return part, classes.sum(axis=1)
