"""Evaluates flat trees with whichever kernel suits the trees and the number of rows."""

import os
from functools import partial
from typing import NamedTuple

import numpy as np

from riskbound._kernels import _forest, _forest_slices, _forest_walk
from riskbound._kernels._forest import all_within as all_within
from riskbound._kernels.trees import Trees
from riskbound._types import Floats


class _InstructionSet(NamedTuple):
    setting: str
    name: str
    mask_ns: float
    """The rough cost of one operation on a mask."""
    crowns_above: int
    """The mean number of splits beyond which it is quicker to slice only the top of each tree."""


# In the order of csrc/slices.h.
_INSTRUCTION_SETS = (
    _InstructionSet("0", "portable", 0.8, 1000),
    _InstructionSet("avx2", "AVX2", 0.5, 1200),
    _InstructionSet("avx512", "AVX-512", 0.3, 1500),
)


class Forest:
    """All kernels give the same bits. RISKBOUND_SIMD, when this is built, limits the instruction set."""

    def __init__(self, trees: Trees) -> None:
        chosen = _choose_instruction_set()
        self._instructions = _INSTRUCTION_SETS[chosen]
        walk = _forest_walk.WalkLayout(trees)
        self._scorer = _forest.Scorer(walk, partial(_slice_trees, walk, self._instructions), chosen)

    @property
    def method(self) -> str:
        return f"bit-sliced, {self._instructions.name}"

    @property
    def routine(self) -> object:
        """The same predictions as a serial kernel, which csrc/routine.pxd describes. It lives as long as this does."""
        return self._scorer.routine

    def predict(self, matrix: np.ndarray) -> Floats:
        """(rows, members) predictions before the link, for an aligned float32 or float64 matrix."""
        return self._scorer.predict(matrix)


def _choose_instruction_set() -> int:
    settings = [instructions.setting for instructions in _INSTRUCTION_SETS]
    setting = os.environ.get("RISKBOUND_SIMD") or settings[-1]
    if setting not in settings:
        raise ValueError(f"RISKBOUND_SIMD is {setting!r}. Unset it, or set it to one of {settings}.")
    return min(settings.index(setting), _forest.BEST_INSTRUCTION_SET)


def _slice_trees(
    walk: _forest_walk.WalkLayout, instructions: _InstructionSet, most_paged_leaves: int
) -> _forest_slices.SliceLayout | None:
    try:
        return _forest_slices.SliceLayout(
            walk, most_paged_leaves, instructions.crowns_above, instructions.mask_ns
        )
    except _forest_slices.TooManyCategoriesError:
        return None
