from typing import Any

import numpy as np

def factorize(columns: list[Any]) -> list[tuple[list[str], np.ndarray] | None]: ...
