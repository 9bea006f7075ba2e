"""One column of values, from whatever library, as a NumPy array."""

from typing import Any

import numpy as np

from riskbound._types import Flags


def as_array(values: Any) -> np.ndarray:
    """NumPy alone would put real values in the gaps of a masked array or an Arrow dictionary."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, None, values.data)  # type: ignore[call-overload]
    if (
        not isinstance(values, np.ndarray)
        and hasattr(values, "null_count")
        and hasattr(values.__class__, "type")
    ):
        values = values.cast(getattr(values.type, "value_type", values.type))
    return np.asarray(values)


def is_missing(objects: np.ndarray) -> Flags:
    """Marks None, NaN, NaT and pandas' NA in an object array."""

    def missing(item: Any) -> bool:
        same = item == item  # NA answers with NA
        return item is None or not isinstance(same, bool | np.bool_) or not same

    return np.asarray(np.frompyfunc(missing, 1, 1)(objects), dtype=bool)


def require_length(array: np.ndarray, name: str, length: int | None) -> None:
    if length is not None and len(array) != length:
        raise ValueError(f"{name} has {len(array)} rows where {length} are expected. Give one for each row.")
