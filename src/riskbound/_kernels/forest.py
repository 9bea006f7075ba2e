"""Evaluates flat trees with whichever kernel suits the trees and the number of rows."""

import os

import numpy as np

from riskbound._kernels import _forest_scan, _forest_walk
from riskbound._kernels._forest_walk import all_within as all_within
from riskbound._kernels.forest_scan import build_scanners
from riskbound._kernels.trees import RULES, Trees
from riskbound._types import Floats

FEWEST_SCANNED_ROWS = 24  # a scan costs a whole block, however few rows it has


class Forest:
    """Both kernels give the same bits. RISKBOUND_SIMD=0, when this is built, forces the portable scan."""

    def __init__(self, trees: Trees) -> None:
        self._size = len(trees.base)
        self._walker = _build_walker(trees)
        self._scanners = build_scanners(trees)
        self._simd = _forest_scan.HAS_AVX2 and os.environ.get("RISKBOUND_SIMD") != "0"

    @property
    def method(self) -> str:
        if not self._scanners:
            return "tree walk"
        return "byte bins, AVX2" if self._simd else "byte bins, portable"

    @property
    def routine(self) -> object:
        """The same predictions as a serial kernel, which csrc/routine.pxd describes. It lives as long as this does."""
        return self._walker.routine

    def predict(self, matrix: np.ndarray) -> Floats:
        """(rows, members) predictions before the link, for an aligned float32 or float64 matrix."""
        if len(matrix) < FEWEST_SCANNED_ROWS or not self._scanners:
            return self._walker.predict(matrix)
        predictions = np.empty((len(matrix), self._size))
        for first_member, scanner in self._scanners:
            scanner.predict(matrix, predictions, first_member, self._simd)
        return predictions


def _build_walker(trees: Trees) -> _forest_walk.Walker:
    """A walk reads a row through slots: one for each feature and rule in use, after one for leaves."""
    used = np.zeros((RULES, trees.width + 1), bool)
    used[trees.rule, trees.feature] = True  # leaves land in the extra column
    rule, feature = np.nonzero(used[:, :-1])
    slot_of = np.zeros((RULES, trees.width), np.uint32)
    slot_of[rule, feature] = np.arange(1, len(rule) + 1)
    return _forest_walk.Walker(trees, slot_of, np.r_[0, feature], np.r_[0, rule], trees.width, trees.single)
