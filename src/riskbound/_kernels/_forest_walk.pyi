import numpy as np

from riskbound._kernels.trees import Counts, Trees
from riskbound._types import Floats

class Walker:
    def __init__(
        self,
        trees: Trees,
        slot_of: np.ndarray,
        slot_feature: np.ndarray,
        slot_rule: np.ndarray,
        width: int,
        single: bool,
    ) -> None: ...
    @property
    def routine(self) -> object: ...
    def predict(self, X: np.ndarray) -> Floats: ...

def breadth_first(left: np.ndarray, right: np.ndarray, sizes: Counts) -> tuple[Counts, Counts]: ...
def all_within(X: np.ndarray, largest: float, allow_nan: bool) -> bool: ...
