"""Turns splits on a great many one-hot columns into splits on their codes, so that those columns are never written."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from riskbound._kernels.trees import BY_CATEGORY, MISSING_LEFT, Trees
from riskbound._programs.symbolic import Symbolic

_MOST_INDICATORS = 128  # of one code, that are left as columns
_SET_SIZE = 256
_RUN = _SET_SIZE - 2  # codes that share a column, in which one more category stands for each side of them


def without_indicators(trees: Trees, matrix: Any) -> tuple[Trees, Any]:
    """Trees that give the same sums, and the matrix for them.

    Each run of codes gets its own column, since sets of all the codes would together grow with their square.
    """
    graph, plain = matrix.graph, (trees.feature >= 0) & (trees.rule < BY_CATEGORY)
    used = np.flatnonzero(np.bincount(trees.feature[plain]))
    lookups = zip(used.tolist(), map(graph.lookups.get, matrix.nodes[0, used].tolist()), strict=True)
    indicators = {at: lookup for at, lookup in lookups if lookup is not None and len(lookup.codes) == 1}
    counts = Counter(lookup.code for lookup in indicators.values())
    indicators = {at: lookup for at, lookup in indicators.items() if counts[lookup.code] > _MOST_INDICATORS}
    if not indicators:
        return trees, matrix

    runs: dict[tuple[int, int], int] = {}
    columns, categories = np.zeros((2, trees.width), np.int32)
    values = np.zeros((trees.width, 2))
    for at, lookup in indicators.items():
        run, place = divmod(lookup.codes.item(), _RUN)
        columns[at] = runs.setdefault((lookup.code, run), trees.width + len(runs))
        categories[at], values[at] = place + 1, (lookup.values.item(), lookup.rest)

    splits = np.flatnonzero(plain & (columns[trees.feature] > 0))
    feature, value, rule = trees.feature.copy(), trees.value.copy(), trees.rule.copy()
    read = feature[splits]
    own_left, rest_left = np.where(
        np.isnan(values[read].T), rule[splits] == MISSING_LEFT, value[splits] >= values[read].T
    )
    kinds, sets = np.unique(4 * categories[read] + 2 * own_left + rest_left, return_inverse=True)
    kinds = kinds[:, np.newaxis]
    goes_left = np.where(np.arange(_SET_SIZE) == kinds // 4, kinds & 2, kinds & 1)
    words = np.packbits(goes_left > 0, bitorder="little").view("<u4").astype(np.uint32)
    feature[splits], value[splits], rule[splits] = columns[read], len(trees.word_counts) + sets, BY_CATEGORY

    places = [(Symbolic(graph, [code]) - (run * _RUN - 1)).clip(0, _RUN + 1) for code, run in runs]
    return replace(
        trees,
        feature=feature,
        value=value,
        rule=rule,
        set_words=np.append(trees.set_words, words),
        word_counts=np.append(trees.word_counts, np.full(len(kinds), _SET_SIZE // 32)),
        width=trees.width + len(runs),
    ), np.column_stack([matrix, *places])
