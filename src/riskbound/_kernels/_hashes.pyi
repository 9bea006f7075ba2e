import numpy as np

from riskbound._types import Array

def mix_columns(hashes: Array[np.uint64], X: np.ndarray, exact: bool) -> None: ...
