import numpy as np

from riskbound._kernels.trees import Counts, Trees

class WalkLayout:
    def __init__(self, trees: Trees) -> None: ...
    @property
    def capsule(self) -> object: ...

def breadth_first(left: np.ndarray, right: np.ndarray, sizes: Counts) -> tuple[Counts, Counts]: ...
