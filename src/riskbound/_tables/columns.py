"""One column of any table, read as numbers or as labels."""

import datetime
import decimal
import numbers
import reprlib
from collections.abc import Hashable
from typing import Any, Literal, Protocol

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe
from scipy import sparse

from riskbound._tables.frames import Name
from riskbound._tables.labels import as_codes, read_number
from riskbound._tables.vectors import is_absent
from riskbound._types import Floats, Indices, Table

Kind = Literal["number", "time", "category", "text", "object"]
NUMBERS = (numbers.Real, np.bool_, decimal.Decimal)
TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_NUMPY_KINDS: dict[str, Kind] = {
    **dict.fromkeys("biuf", "number"),
    **dict.fromkeys("mM", "time"),
    **dict.fromkeys("UST", "text"),
}
_PANDAS_KINDS: dict[str, Kind] = {"category": "category", "str": "text", "string": "text"}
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


def column_of(X: Table, position: int) -> Column:
    if isinstance(X, np.ndarray):
        return _ArrayColumn(X[:, position])
    if sparse.issparse(X):
        return _ArrayColumn(X[:, [position]].toarray()[:, 0])
    if is_pandas_dataframe(X):
        return _PandasColumn(X.iloc[:, position])
    return _FrameColumn(nw.from_native(X, eager_only=True)[:, position])


def kinds_of(X: Table, *, of_labels: bool = False) -> list[Kind]:
    """From the dtypes alone. With `of_labels`, a categorical column has the kind of its labels."""
    if isinstance(X, np.ndarray):
        return [_NUMPY_KINDS.get(X.dtype.kind, "object")] * X.shape[1]
    if is_pandas_dataframe(X):  # far quicker than taking out each column
        dtypes = X.dtypes.tolist()
        kinds = list(map(_pandas_kind, dtypes))
        if of_labels and "category" in kinds:
            return [
                _pandas_kind(dtype.categories.dtype) if kind == "category" else kind
                for kind, dtype in zip(kinds, dtypes, strict=True)
            ]
        return kinds
    dtypes = X.dtypes if is_polars_dataframe(X) else nw.from_native(X, eager_only=True).schema.dtypes()
    kinds = list(map(_frame_kind, dtypes))
    labels: Kind = "text" if is_polars_dataframe(X) else "object"
    return [labels if kind == "category" else kind for kind in kinds] if of_labels else kinds


def content_of(column: Column) -> Kind | None:
    """What all its values are: "number", "time" or "text". None if they are mixed, other objects or all missing."""
    if column.kind in ("number", "time"):
        return None if np.isnan(column.numbers()).all() else column.kind
    labels, places = column.factorize()
    present = [labels[place] for place in np.unique(places) if place >= 0 and labels[place] is not None]
    contents: dict[Kind, Any] = {"time": TIMES, "number": NUMBERS, "text": str}
    return next(
        (
            kind
            for kind, types in contents.items()
            if present and all(isinstance(label, types) for label in present)
        ),
        None,
    )


def as_number(value: Any) -> float:
    try:
        return float(read_number(value) if isinstance(value, str) else value)
    except TypeError:
        if is_absent(value):
            return np.nan
        raise


def not_a_number(column: Name, value: Any, cause: Exception) -> Exception:
    """A TypeError where the model itself would raise one."""
    kind = TypeError if isinstance(cause, TypeError) else ValueError
    return kind(
        f"Column {column!r} of X held numbers in training, but now has {reprlib.repr(value)}: {cause}. "
        "Convert it first."
    )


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


def _pandas_kind(dtype: Any) -> Kind:
    return _NUMPY_KINDS.get(dtype.kind) or _PANDAS_KINDS.get(dtype.name, "object")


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
        if self.series.dtype.is_integer() and not self.series.null_count():
            return _ArrayColumn(self.series.to_numpy()).factorize()
        return _ArrayColumn(np.fromiter(self.series.to_list(), dtype=object)).factorize()
