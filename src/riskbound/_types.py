"""Names for the types that cross module boundaries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]
Bits: TypeAlias = NDArray[np.uint8]

Table: TypeAlias = Any
"""Rows of features: an array, a list, a sparse matrix, or a pandas, polars or Arrow table."""

Model: TypeAlias = Any
"""Anything with scikit-learn's `predict`."""
