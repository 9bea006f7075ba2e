"""Makes up the rows on which a misread tree would give itself away."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from riskbound._kernels.trees import BY_CATEGORY, MISSING_LEFT, RULES
from riskbound._models.forest import ForestMembers
from riskbound._tables.assembly import with_columns
from riskbound._tables.columns import Column, columns_of
from riskbound._tables.frames import column_names
from riskbound._tables.labels import Label, as_label
from riskbound._types import Flags, Floats, Table

_RANDOM_SPLITS = 32
_MOST_ROWS, _MOST_VALUES = 2048, 1 << 20  # of the rows that are steered to a split
_ROWS_WITH_GAPS = 16
_FIRST_CODES = 256  # of a column of bare codes, beside those that a split names
_LARGEST_THRESHOLD = 1e38  # a split beyond it only tells missing values from all others


def probe_table(members: ForestMembers, rows: Table) -> Table:
    """A table like `rows` that tries each kind of split, every category, and a missing value in each column."""
    labels = _labels_to_try(members, rows)
    probes = _Probes(members, members.input_rules.matrix(rows).astype(np.float64), labels)
    matrix = np.vstack([probes.at_splits(), probes.of_every_category(), probes.with_gaps()])
    columns = {at: matrix[:, at] for at in range(matrix.shape[1])}
    for at, values in labels.items():
        codes = np.nan_to_num(matrix[:, at], nan=-1).astype(np.intp)
        columns[at] = np.fromiter([*values, np.nan], object)[codes]
    return with_columns(rows, columns, labels)


class _Probes:
    """Variations of real rows, in which a category is its code."""

    def __init__(self, members: ForestMembers, real: Floats, labels: dict[int, list[Any]]) -> None:
        self.trees, self.real, self.rng = members.trees, real, np.random.default_rng(0)
        self.gap = [np.nan] if members.input_rules.allow_nan else []
        self.splits = np.flatnonzero(self.trees.feature >= 0)
        # The first split of each column and rule is high in its tree, where few others can divert a row.
        first = np.full((self.trees.width, RULES), -1)
        first[self.trees.feature[self.splits[::-1]], self.trees.rule[self.splits[::-1]]] = self.splits[::-1]
        self.firsts = first[first >= 0]
        self.codes = {at: np.arange(len(values)) for at, values in labels.items()}
        for at in set(np.flatnonzero((first[:, BY_CATEGORY:] >= 0).any(axis=1)).tolist()) - set(labels):
            named = [np.flatnonzero(self._set_of(node)) for node in first[at, BY_CATEGORY:] if node >= 0]
            known = members.input_rules.encoding.categories[at]
            self.codes[at] = np.unique(
                np.r_[np.arange(_FIRST_CODES if known is None else len(known)), *named]
            )

    def at_splits(self) -> Floats:
        """Rows that reach a split, with the values there that it must tell apart."""
        others = self.rng.choice(self.splits, min(_RANDOM_SPLITS, len(self.splits)))
        nodes = self.rng.permutation(np.union1d(self.firsts, others))
        most = max(1, min(_MOST_ROWS, _MOST_VALUES // self.trees.width))
        tried: list[list[float]] = []
        values: Sequence[float]
        for node in nodes.tolist():
            at, threshold = self.trees.feature.item(node), self.trees.value.item(node)
            if at in self.codes:
                values = self.rng.permutation(self.codes[at])[: None if node in self.firsts else 4].tolist()
            else:
                values = (
                    [0.0, threshold, _just_above(threshold)] if abs(threshold) < _LARGEST_THRESHOLD else [0.0]
                )
            tried.append([*self.gap, *values][: min(most, _MOST_ROWS // 8)])
            if not (most := most - len(tried[-1])):
                break
        nodes, counts = nodes[: len(tried)], list(map(len, tried))
        rows = self._some_rows(len(nodes))
        for row, node in zip(rows, nodes.tolist(), strict=True):
            self._steer(row, node)
        matrix = rows.repeat(counts, axis=0)
        matrix[np.arange(len(matrix)), self.trees.feature[nodes].repeat(counts)] = list(chain(*tried))
        return matrix

    def of_every_category(self) -> Floats:
        matrix = self._some_rows(max(map(len, self.codes.values()), default=0))
        for at, codes in self.codes.items():
            matrix[: len(codes), at] = self.rng.permutation(codes)
        return matrix

    def with_gaps(self) -> Floats:
        matrix, columns = self._some_rows(_ROWS_WITH_GAPS * len(self.gap)), np.arange(self.trees.width)
        matrix[np.arange(len(matrix))[:, None] == columns % _ROWS_WITH_GAPS] = np.nan
        return matrix

    def _some_rows(self, count: int) -> Floats:
        return self.real[self.rng.integers(len(self.real), size=count)]

    def _steer(self, row: Floats, node: int) -> None:
        """Changes the row so that it reaches the node.

        Going down, each split on a column narrows its range, so the last one's choice satisfies them all.
        """
        trees, possible = self.trees, dict(self.codes)
        for split, left in reversed(list(self._ancestors(node))):
            at, threshold = trees.feature.item(split), trees.value.item(split)
            if trees.rule.item(split) >= BY_CATEGORY:
                in_set = np.append(self._set_of(split), False).take(possible[at], mode="clip")
                possible[at] = possible[at][in_set == left]
                row[at] = possible[at][0] if len(possible[at]) else np.nan
            elif at not in self.codes and abs(threshold) < _LARGEST_THRESHOLD:
                row[at] = threshold if left else _just_above(threshold)
            elif self.gap and bool(trees.rule[split] & MISSING_LEFT) == left:
                row[at] = np.nan

    def _ancestors(self, node: int) -> Iterator[tuple[int, bool]]:
        """The splits above a node, from its parent up, and whether the way to it goes left there."""
        tree = int(self.trees.roots.searchsorted(node, side="right")) - 1
        while node != self.trees.roots.item(tree):
            place, right = divmod(node - tree - 1, 2)  # every node but the roots is one of a pair of children
            node = self.splits.item(place)
            yield node, not right

    def _set_of(self, node: int) -> Flags:
        start, stop = self.trees.set_starts[int(self.trees.value[node]) :][:2]
        words = self.trees.set_words[start:stop].astype("<u4")
        return np.unpackbits(words.view(np.uint8), bitorder="little").view(bool)


def _just_above(threshold: float) -> float:
    """LightGBM reads -1e-35 as 0 from an array and as itself from Arrow, so 0 stands in for so tiny a value."""
    return 0.0 if -1e-30 < threshold < 0 else math.nextafter(threshold, math.inf)


def _labels_to_try(members: ForestMembers, rows: Table) -> dict[int, list[Any]]:
    """For each column of labels, the table's value for each code, and then any that the reader does not list."""
    encoding = members.input_rules.encoding
    known = {at: labels for at, labels in enumerate(encoding.categories) if labels is not None}
    if not known or (members.input_rules.typed and column_names(rows) is None):
        return {}
    columns = columns_of(rows)
    return {at: _values_of(labels, columns[at], encoding.closed) for at, labels in known.items()}


def _values_of(labels: tuple[Label, ...], column: Column, closed: bool) -> list[Any]:
    """Dates and intervals are kept as text, so of those only the ones in the table can be tried."""
    present = {as_label(value): value for value in column.factorize()[0] if value is not None}
    plain = all(label == value for label, value in present.items())
    values = [present.pop(label, label if plain else np.nan) for label in labels]
    return values if closed else [*values, *present.values()]
