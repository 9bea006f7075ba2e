"""Builds the byte bins, tables and tests that the scanning kernel reads.

A *source* is a feature, as a number or as a category. Its *edges* are all the thresholds that a group of
members puts to it. A *lane* is one member's bins for a source: up to 255 of its own thresholds, and a table
from a value's rank among the edges to its bin. A member with more thresholds gets more lanes.
"""

from typing import NamedTuple

import numpy as np

from riskbound._kernels import _forest_scan
from riskbound._kernels.trees import BY_CATEGORY, MISSING_LEFT, Counts, Trees, starts_of
from riskbound._types import Floats

MOST_NODES = 511  # a leaf's label is one byte
MOST_CATEGORIES = 254  # the two other bytes stand for any other code and for a missing value
LANE_THRESHOLDS = 255
GROUP_MEMBERS = 32  # larger groups share more of the ranking, but their tables grow with the square
TABLE_BYTES_PER_NODE = 128
SET_WORDS = 8
SIGN = 0x80  # processors compare bytes as signed
FOUR_TIMES = 0x01010101


class _Ranking(NamedTuple):
    source_feature: Counts
    first_edge: Counts
    edges: Floats
    source: Counts
    """For each test."""
    rank: Counts
    """For each test, its threshold's place among its source's edges."""


class _Lanes(NamedTuple):
    source: Counts
    first_lane: Counts
    lane: Counts
    """For each test."""
    last_left_bin: Counts
    """For each test."""
    threshold_lane: Counts
    threshold_rank: Counts
    """For each of each member's distinct thresholds."""


def build_scanners(trees: Trees) -> list[tuple[int, _forest_scan.Scanner]]:
    """Scanners, each with its first member. The list is empty if the trees do not suit them."""
    if trees.node_counts.max(initial=0) > MOST_NODES or (sets := _byte_sets(trees)) is None:
        return []
    labels = _forest_scan.label_nodes(trees.feature, trees.roots)
    scanners = []
    for first in range(0, len(trees.base), GROUP_MEMBERS):
        scanner = _build_group(trees, slice(first, first + GROUP_MEMBERS), labels, sets)
        if scanner is None:
            return []
        scanners.append((first, scanner))
    return scanners


def _build_group(
    trees: Trees, members: slice, labels: np.ndarray, sets: np.ndarray
) -> _forest_scan.Scanner | None:
    first_tree = trees.first_tree[members.start : members.stop + 1]
    roots = trees.roots[first_tree[0] : first_tree[-1] + 1]
    first_tree, first_test = first_tree - first_tree[0], starts_of(np.diff(roots) // 2)
    is_split = trees.feature[roots[0] : roots[-1]] >= 0
    splits, leaves = roots[0] + np.flatnonzero(is_split), roots[0] + np.flatnonzero(~is_split)
    if not len(splits):
        return None
    rule, value = trees.rule[splits], trees.value[splits]
    by_category = rule >= BY_CATEGORY
    test_counts = np.diff(first_test[first_tree])
    ranking = _rank_thresholds(trees.feature[splits], by_category, value)
    lanes = _assign_lanes(ranking, test_counts)
    edge_counts = np.diff(ranking.first_edge)[lanes.source]
    if edge_counts.sum() > TABLE_BYTES_PER_NODE * len(is_split):
        return None
    lane_table, tables = _bin_tables(lanes, edge_counts)

    column = 2 * (lanes.lane - np.repeat(lanes.first_lane[:-1], test_counts)) + (rule == MISSING_LEFT)
    first_lookup = starts_of(by_category)[first_test]
    place_in_tree = np.arange(first_lookup[-1]) - np.repeat(first_lookup[:-1], np.diff(first_lookup))
    sides = 2 * np.diff(lanes.first_lane).max() + place_in_tree
    lookups = _lookups(
        column[by_category], sides, sets[value[by_category].astype(np.intp)], rule[by_category]
    )
    column[by_category] = sides
    limit = np.where(by_category, 0, (lanes.last_left_bin + 1) ^ SIGN)
    return _forest_scan.Scanner(
        source_feature=ranking.source_feature,
        first_edge=ranking.first_edge,
        edges=ranking.edges,
        lane_source=lanes.source,
        lane_table=lane_table,
        first_lane=lanes.first_lane,
        tables=tables,
        first_tree=first_tree,
        first_test=first_test,
        tests=_tests(column, limit, labels[splits]),
        first_lookup=first_lookup,
        lookups=lookups,
        leaves=_leaves_by_label(trees.value[leaves], labels[leaves], np.diff(first_test) + 1, trees.single),
        columns=int(column.max()) // 2 * 2 + 2,
        base=trees.base[members],
        divisor=trees.divisor[members],
        width=trees.width,
        single=trees.single,
    )


def _tests(column: Counts, limit: Counts, label: np.ndarray) -> np.ndarray:
    """Rows of the struct scan_test."""
    return np.c_[column * _forest_scan.ROWS, limit * FOUR_TIMES, label * np.int64(FOUR_TIMES)].astype(
        np.uint32
    )


def _lookups(codes: Counts, sides: Counts, sets: np.ndarray, rule: np.ndarray) -> np.ndarray:
    """Rows of the struct scan_lookup. A set's last bit is for missing values."""
    sets[:, -1] |= (rule & MISSING_LEFT) << 7
    offsets = np.column_stack([codes, sides]).astype(np.uint32) * _forest_scan.ROWS
    return np.hstack([offsets, sets.view(np.uint32)])


def _leaves_by_label(values: Floats, labels: np.ndarray, leaf_counts: Counts, single: bool) -> np.ndarray:
    leaves = np.empty(len(values), np.float32 if single else np.float64)
    leaves[np.repeat(starts_of(leaf_counts)[:-1], leaf_counts) + labels] = values
    return leaves


def _rank_thresholds(feature: np.ndarray, by_category: np.ndarray, value: Floats) -> _Ranking:
    kinds, source = np.unique(2 * feature.astype(np.int64) + by_category, return_inverse=True)
    values, value_rank = np.unique(np.where(by_category, 0.0, value), return_inverse=True)
    pairs, pair = np.unique(source * len(values) + value_rank, return_inverse=True)
    pair_source, pair_value = np.divmod(pairs, len(values))
    is_edge = kinds[pair_source] % 2 == 0
    first_edge = starts_of(np.bincount(pair_source[is_edge], minlength=len(kinds)))
    rank = pair - np.searchsorted(pair_source, np.arange(len(kinds)))[source]
    return _Ranking(kinds // 2, first_edge, values[pair_value[is_edge]], source, rank)


def _assign_lanes(ranking: _Ranking, test_counts: Counts) -> _Lanes:
    member = np.repeat(np.arange(len(test_counts)), test_counts)
    sources, ranks = len(ranking.source_feature), ranking.rank.max() + 1
    keys = (member * sources + ranking.source) * ranks + ranking.rank
    thresholds, threshold = np.unique(keys, return_inverse=True)
    owner, threshold_rank = np.divmod(thresholds, ranks)
    place = (np.arange(len(owner)) - np.searchsorted(owner, owner)) % LANE_THRESHOLDS
    threshold_lane = np.cumsum(place == 0) - 1
    lane_member, lane_source = np.divmod(owner[place == 0], sources)
    first_lane = starts_of(np.bincount(lane_member, minlength=len(test_counts)))
    return _Lanes(
        lane_source, first_lane, threshold_lane[threshold], place[threshold], threshold_lane, threshold_rank
    )


def _bin_tables(lanes: _Lanes, edge_counts: Counts) -> tuple[Counts, np.ndarray]:
    """Where each lane's table starts, and the tables. Lanes of categories share one that changes nothing."""
    is_numeric = edge_counts > 0
    sizes = np.where(is_numeric, edge_counts + 2, 0)  # every rank, and one more for a missing value
    starts = starts_of(sizes)
    numeric = is_numeric[lanes.threshold_lane]
    rises = np.zeros(starts[-1], np.uint8)
    rises[starts[lanes.threshold_lane[numeric]] + lanes.threshold_rank[numeric] + 1] = 1
    bins = np.cumsum(rises, dtype=np.uint8)  # wraps around, which the subtraction undoes
    bins -= np.repeat(bins[starts[:-1][is_numeric]], sizes[is_numeric])
    bins[starts[1:][is_numeric] - 1] = 255
    tables = np.concatenate([bins ^ SIGN, np.arange(256, dtype=np.uint8)])
    return np.where(is_numeric, starts[:-1], starts[-1]), tables


def _byte_sets(trees: Trees) -> np.ndarray | None:
    """Each set as 32 bytes, or None if one holds a code that is too large for that."""
    words = np.flatnonzero(trees.set_words)
    owner = np.searchsorted(trees.set_starts, words, side="right") - 1
    place = words - trees.set_starts[owner]
    if place.max(initial=0) >= SET_WORDS:
        return None
    sets = np.zeros((len(trees.word_counts), SET_WORDS), "<u4")
    sets[owner, place] = trees.set_words[words]
    return None if (sets[:, -1] >> MOST_CATEGORIES % 32).any() else sets.view(np.uint8)
