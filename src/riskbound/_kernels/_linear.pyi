import numpy as np

from riskbound._types import Floats

class Product:
    def __init__(self, weights: Floats, intercepts: Floats) -> None: ...
    def predict(self, X: np.ndarray) -> tuple[Floats, bool]: ...
