import numpy as np

from riskbound._kernels.trees import Counts
from riskbound._types import Floats

ROWS: int
HAS_AVX2: bool

class Scanner:
    def __init__(
        self,
        *,
        source_feature: Counts,
        first_edge: Counts,
        edges: Floats,
        lane_source: Counts,
        lane_table: Counts,
        first_lane: Counts,
        tables: np.ndarray,
        first_tree: Counts,
        first_test: Counts,
        tests: np.ndarray,
        first_lookup: Counts,
        lookups: np.ndarray,
        leaves: np.ndarray,
        base: Floats,
        divisor: Floats,
        columns: int,
        width: int,
        single: bool,
    ) -> None: ...
    def predict(self, X: np.ndarray, out: Floats, first_member: int, simd: bool) -> None: ...

def label_nodes(feature: np.ndarray, roots: Counts) -> np.ndarray: ...
