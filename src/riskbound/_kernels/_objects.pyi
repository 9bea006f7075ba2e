from typing import Any

import numpy as np

from riskbound._types import Floats, Indices

def plain_floats(values: np.ndarray) -> Floats | None: ...
def distinct_objects(values: np.ndarray) -> tuple[list[Any], Indices]: ...
