from collections.abc import Callable

import numpy as np

from riskbound._kernels._forest_slices import SliceLayout
from riskbound._kernels._forest_walk import WalkLayout
from riskbound._types import Floats

BEST_INSTRUCTION_SET: int

class Scorer:
    def __init__(
        self, walk_layout: WalkLayout, slice_trees: Callable[[int], SliceLayout | None], instruction_set: int
    ) -> None: ...
    @property
    def routine(self) -> object: ...
    def predict(self, X: np.ndarray) -> Floats: ...

def all_within(X: np.ndarray, largest: float, allow_nan: bool) -> bool: ...
