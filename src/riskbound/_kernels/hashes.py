"""Hashes of rows of numbers."""

from typing import TypeAlias

import numpy as np

from riskbound._kernels import _hashes
from riskbound._types import Array

Hashes: TypeAlias = Array[np.uint64]


def mix(hashes: Hashes, values: np.ndarray, exact: bool = False) -> Hashes:
    """The hashes with one more float, or row of floats, each.

    Unless `exact`, values count as float32, so that a cast does not disguise a row.
    """
    mixed = hashes.copy()
    _hashes.mix_columns(mixed, values[:, np.newaxis] if values.ndim == 1 else values, exact)
    return mixed
