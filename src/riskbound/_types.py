"""Names for the types that cross module boundaries."""

from typing import Any, TypeAlias, TypeVar

import numpy as np

Scalar = TypeVar("Scalar", bound=np.generic)
Array: TypeAlias = np.ndarray[Any, np.dtype[Scalar]]
"""As `numpy.typing.NDArray`, in a form that is the same in every NumPy, since loading a model reads annotations."""

Floats: TypeAlias = Array[np.float64]
Indices: TypeAlias = Array[np.intp]
Flags: TypeAlias = Array[np.bool_]
Bits: TypeAlias = Array[np.uint8]

Table: TypeAlias = Any
"""Rows of features: an array, a list, a sparse matrix, or a pandas, polars or Arrow table."""

Model: TypeAlias = Any
"""Anything with scikit-learn's `predict`."""
