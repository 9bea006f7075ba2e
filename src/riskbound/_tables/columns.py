"""One column of any table, read as numbers or as labels."""

import datetime
import decimal
import math
import numbers
from collections.abc import Hashable
from typing import Any, Literal, Protocol

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from riskbound._tables.labels import as_codes
from riskbound._tables.vectors import is_missing
from riskbound._types import Floats, Indices, Table

Kind = Literal["number", "time", "category", "text", "object"]
NUMBERS = (numbers.Real, np.bool_, decimal.Decimal)
TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_NUMPY_KINDS: dict[str, Kind] = {
    **dict.fromkeys("biuf", "number"),
    **dict.fromkeys("mM", "time"),
    **dict.fromkeys("UST", "text"),
}
_FRAME_KINDS: dict[str, Kind] = {
    "Boolean": "number",
    **dict.fromkeys(["Datetime", "Date", "Duration"], "time"),
    **dict.fromkeys(["Categorical", "Enum"], "category"),
    "String": "text",
}


class Column(Protocol):
    @property
    def kind(self) -> Kind: ...

    def numbers(self) -> np.ndarray:
        """The values of a "number" or "time" column, with NaN where missing and times in seconds."""

    def factorize(self) -> tuple[list[Any], Indices]:
        """Labels, and each row's place among them. A missing value has the label None or the place -1."""


def columns_of(X: Table) -> list[Column]:
    """The columns of a frame or a 2-D array."""
    if isinstance(X, np.ndarray):
        return [_ArrayColumn(values) for values in X.T]
    if is_pandas_dataframe(X):
        return [_PandasColumn(series) for _, series in X.items()]
    return [_FrameColumn(series) for series in nw.from_native(X, eager_only=True).iter_columns()]


def kinds_of(X: Table) -> list[Kind]:
    if is_pandas_dataframe(X):  # far quicker than taking out each column
        return list(map(_pandas_kind, X.dtypes.tolist()))
    dtypes = X.dtypes if is_polars_dataframe(X) else nw.from_native(X, eager_only=True).schema.dtypes()
    return list(map(_frame_kind, dtypes))


def as_number(value: Any) -> float:
    try:
        return float(value)
    except TypeError:
        if is_absent(value):
            return np.nan
        raise


def as_seconds(value: Any) -> float:
    """One time or duration as `Column.numbers` would give it."""
    if value != value:
        return np.nan
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date(1970, 1, 1), value)
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    is_duration = isinstance(value, datetime.timedelta | np.timedelta64)
    return float(_seconds(np.array(value, dtype="m8[us]" if is_duration else "M8[us]")))


def is_absent(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or bool(is_missing(np.fromiter([value], dtype=object))[0])


def _pandas_kind(dtype: Any) -> Kind:
    return _NUMPY_KINDS.get(dtype.kind) or ("category" if dtype.name == "category" else "object")


def _seconds(times: np.ndarray) -> Floats:
    """Counted in whole microseconds first, so that the unit of storage changes nothing."""
    microseconds = times.astype(f"{times.dtype.kind}8[us]").astype(np.int64)
    return np.where(np.isnat(times), np.nan, microseconds / 1e6)


class _ArrayColumn:
    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    @property
    def kind(self) -> Kind:
        return _NUMPY_KINDS.get(self.values.dtype.kind, "object")

    def numbers(self) -> np.ndarray:
        return _seconds(self.values) if self.kind == "time" else self.values

    def factorize(self) -> tuple[list[Any], Indices]:
        try:
            return as_codes(self.values, "X")
        except TypeError:  # lists and the like cannot be hashed, and are never labels
            hashable = (item if isinstance(item, Hashable) else object for item in self.values)
            return as_codes(np.fromiter(hashable, dtype=object), "X")


class _PandasColumn:
    def __init__(self, series: Any) -> None:
        self.series = series

    @property
    def kind(self) -> Kind:
        return _pandas_kind(self.series.dtype)

    def numbers(self) -> np.ndarray:
        if isinstance(self.series.dtype, np.dtype):
            return _ArrayColumn(self.series.to_numpy()).numbers()
        if self.kind == "time":
            present, times = self.series.notna().to_numpy(), self.series.dropna()
            seconds = np.full(len(present), np.nan)
            seconds[present] = _seconds(times.to_numpy(f"{times.dtype.kind}8[us]"))
            return seconds
        return self.series.to_numpy(np.float64, na_value=np.nan)

    def factorize(self) -> tuple[list[Any], Indices]:
        if self.kind == "category":
            return self.series.array.categories.tolist(), self.series.array.codes
        try:
            places, labels = self.series.factorize()
        except (TypeError, NotImplementedError):
            return _ArrayColumn(self.series.to_numpy(object)).factorize()
        return labels.tolist(), places


def _frame_kind(dtype: Any) -> Kind:
    """By name, which polars and narwhals agree on."""
    return "number" if dtype.is_numeric() else _FRAME_KINDS.get(type(dtype).__name__, "object")


class _FrameColumn:
    """A column of polars, Arrow or any other library that narwhals knows."""

    def __init__(self, series: nw.Series[Any]) -> None:
        self.series = series
        self.kind = _frame_kind(series.dtype)

    def numbers(self) -> np.ndarray:
        if self.kind == "time":
            return _seconds(self.series.to_numpy())
        return self.series.cast(nw.Float64).to_numpy()

    def factorize(self) -> tuple[list[Any], Indices]:
        if self.kind in ("category", "text") and self.series.implementation.is_polars():
            text = self.series.cast(nw.String)
            labels = text.drop_nulls().unique().to_list()
            places = text.replace_strict(labels, range(len(labels)), return_dtype=nw.Int64)
            return labels, places.cast(nw.Int64).fill_null(-1).to_numpy()
        if self.kind in ("category", "text") and self.series.implementation.is_pyarrow():
            coded = self.series.to_native().dictionary_encode().combine_chunks()
            return coded.dictionary.to_pylist(), coded.indices.cast("int64").fill_null(-1).to_numpy()
        return _ArrayColumn(np.fromiter(self.series.to_list(), dtype=object)).factorize()
