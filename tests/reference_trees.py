"""Slow, obvious twins of the tree and linear kernels."""

import math

import numpy as np

from riskbound._kernels.trees import BY_CATEGORY, MISSING_LEFT


def predict_trees(trees, X):
    number = np.float32 if trees.single else np.float64
    splits_before = np.cumsum(trees.feature >= 0) - (trees.feature >= 0)
    predictions = np.empty((len(X), len(trees.base)))
    for row, member in np.ndindex(predictions.shape):
        total = number(trees.base[member])
        for root in trees.roots[trees.first_tree[member] : trees.first_tree[member + 1]]:
            node = root
            while trees.feature[node] >= 0:
                left = root + 2 * (splits_before[node] - splits_before[root]) + 1
                node = left if goes_left(trees, node, float(X[row, trees.feature[node]])) else left + 1
            total += number(trees.value[node])
        predictions[row, member] = float(total) / trees.divisor[member]
    return predictions


def goes_left(trees, node, value):
    if math.isnan(value):
        return trees.rule[node] & MISSING_LEFT
    if not trees.rule[node] & BY_CATEGORY:
        return value <= trees.value[node]
    if trees.single:
        with np.errstate(over="ignore"):
            value = float(np.float32(value))
    if math.isinf(value) or value <= -1 or (trees.single and value < 0):
        return False
    chosen = int(trees.value[node])
    words = trees.set_words[trees.set_starts[chosen] : trees.set_starts[chosen + 1]]
    word, bit = divmod(int(value), 32)
    return word < len(words) and int(words[word]) >> bit & 1


def predict_linear(weights, intercepts, X):
    totals = np.zeros((len(X), len(intercepts)))
    for values, weight in zip(X.astype(np.float64).T, weights, strict=True):
        totals += np.outer(values, weight)
    return totals + intercepts
