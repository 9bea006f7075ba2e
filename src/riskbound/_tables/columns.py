"""One column of any table, read as numbers or as labels."""

import datetime
import decimal
import numbers
import reprlib
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Literal

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_polars, is_pandas_dataframe, is_polars_dataframe

from riskbound._kernels.objects import plain_floats
from riskbound._kernels.text import factorize
from riskbound._tables.frames import Name, column_names
from riskbound._tables.labels import as_codes, read_number
from riskbound._tables.sparse import is_sparse
from riskbound._tables.vectors import is_absent, is_sorted
from riskbound._types import Floats, Indices, Table

Kind = Literal["number", "time", "category", "text", "object"]
NUMBERS = (numbers.Real, np.bool_, decimal.Decimal)
TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_TYPES: dict[Kind, Any] = {"time": TIMES, "number": NUMBERS, "text": str}
_NUMPY_KINDS: dict[str, Kind] = {
    **dict.fromkeys("biuf", "number"),
    **dict.fromkeys("mM", "time"),
    **dict.fromkeys("UST", "text"),
}
_NAMED_KINDS: dict[str, Kind] = {
    "Boolean": "number",
    **dict.fromkeys(["Datetime", "Date", "Duration"], "time"),
    **dict.fromkeys(["category", "Categorical", "Enum"], "category"),
    **dict.fromkeys(["str", "string", "String"], "text"),
}


class Column:
    """Each form of its values is worked out once, however many models ask for it."""

    def __init__(self, values: Any) -> None:
        self.values, self.kind = values, kind_of(values.dtype)
        self._as_numbers: np.ndarray | None = None
        self._as_labels: tuple[list[Any], Indices] | None = None

    def numbers(self) -> np.ndarray:
        """The values of a "number" or "time" column, with NaN where missing and times in seconds."""
        if self._as_numbers is None:
            self._as_numbers = self._numbers()
        return self._as_numbers

    def factorize(self) -> tuple[list[Any], Indices]:
        """Labels, and each row's place among them. A missing value has the label None or the place -1."""
        factorize_text([self])
        self._as_labels = self._as_labels or self._factorize()
        return self._as_labels

    def as_floats(self, name: Name) -> np.ndarray:
        """Numbers, however they are stored, or an error that names the column."""
        if self.kind == "number":
            return self.numbers()
        if self.kind == "object" and (floats := plain_floats(np.asarray(self.values, object))) is not None:
            return floats
        return self.convert(lambda value: number_in(name, value))

    def used_labels(self) -> tuple[list[Any], Indices]:
        """As `factorize`, with None in place of the labels that a categorical column lists and no row has."""
        labels, places = self.factorize()
        counts = np.bincount(places[places >= 0], minlength=len(labels))
        return [label if count else None for label, count in zip(labels, counts, strict=True)], places

    def convert(self, function: Callable[[Any], float]) -> Floats:
        """The function of each row's label. It is not asked about a label that no row has, and so cannot refuse one."""
        labels, places = self.used_labels()
        return np.array([*map(function, labels), function(None)])[places]

    def _arrow_text(self) -> Any:
        """The values as an object that exports Arrow text, if they are held that way."""
        return None

    def _numbers(self) -> np.ndarray:
        return _seconds(self.values) if self.kind == "time" else self.values

    def _factorize(self) -> tuple[list[Any], Indices]:
        try:
            return as_codes(self.values, "X")
        except TypeError:  # lists and the like cannot be hashed, and are never labels
            hashable = (item if isinstance(item, Hashable) else object for item in self.values)
            return as_codes(np.fromiter(hashable, dtype=object), "X")


def factorize_text(columns: Iterable[Column]) -> None:
    """Prepares `factorize` for those columns that lie in Arrow buffers, on all the threads."""
    texts = {column: column._arrow_text() for column in columns if column._as_labels is None}
    if texts := {column: text for column, text in texts.items() if text is not None}:
        for column, found in zip(texts, factorize(list(texts.values())), strict=True):
            column._as_labels = found


def columns_of(X: Table) -> list[Column]:
    """The columns of a frame or a 2-D array."""
    if isinstance(X, np.ndarray):
        return [Column(values) for values in X.T]
    if is_pandas_dataframe(X):
        return [_PandasColumn(series) for _, series in X.items()]
    if is_polars_dataframe(X):
        return list(map(_PolarsColumn, X.get_columns()))
    return [_FrameColumn(series) for series in nw.from_native(X, eager_only=True).iter_columns()]


def column_of(X: Table, position: int) -> Column:
    if isinstance(X, np.ndarray):
        return Column(X[:, position])
    if is_sparse(X):
        return Column(X[:, [position]].toarray()[:, 0])
    if is_pandas_dataframe(X):
        return _PandasColumn(X.iloc[:, position])
    if is_polars_dataframe(X):
        return _PolarsColumn(X.to_series(position))
    return _FrameColumn(nw.from_native(X, eager_only=True)[:, position])


def dtypes_of(X: Table) -> list[Any]:
    """Of a frame or a 2-D array. Reading them is far quicker than taking out each column."""
    if isinstance(X, np.ndarray):
        return [X.dtype] * X.shape[1]
    if is_pandas_dataframe(X):
        return X.dtypes.tolist()
    return X.dtypes if is_polars_dataframe(X) else nw.from_native(X, eager_only=True).schema.dtypes()


def kind_of(dtype: Any) -> Kind:
    """polars and narwhals agree on the names of their dtypes."""
    if hasattr(dtype, "kind"):
        return _NUMPY_KINDS.get(dtype.kind) or _NAMED_KINDS.get(dtype.name, "object")
    return "number" if dtype.is_numeric() else _NAMED_KINDS.get(type(dtype).__name__, "object")


def kind_of_labels(dtype: Any) -> Kind:
    """As `kind_of`, but for pandas' categories it is the kind of their labels."""
    return kind_of(dtype.categories.dtype if getattr(dtype, "name", None) == "category" else dtype)


def kinds_of(X: Table) -> list[Kind]:
    return list(map(kind_of, dtypes_of(X)))


def plain_numbers(X: Table, dtypes: Callable[[], list[Any]]) -> np.ndarray | None:
    """A table of nothing but numbers as float32 or float64, in one step and without a copy where possible."""
    if is_pandas_dataframe(X):
        types = set(dtypes())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in types):
            X = X.to_numpy(np.float32 if types == {np.dtype(np.float32)} else np.float64)
    elif is_polars_dataframe(X) and all(dtype.is_float() or dtype.is_integer() for dtype in set(dtypes())):
        X = X.to_numpy()
    if not isinstance(X, np.ndarray) or X.dtype.kind not in "biufc":
        return None
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers.")
    return X if X.dtype in (np.float32, np.float64) and X.flags.aligned else X.astype(np.float64)


def missing_values_of(column: Column) -> list[Any]:
    """What its gaps turn into in an array of objects: None, NaN or both. It is empty if that cannot be told."""
    if isinstance(column, _FrameColumn | _PolarsColumn):
        return [np.nan if column.kind == "number" and str(column.values.dtype) != "Boolean" else None]
    if column.kind != "object":
        return [np.nan]
    gaps = {value is None for value in np.asarray(column.values, object).tolist() if is_absent(value)}
    return [None if is_none else np.nan for is_none in gaps]


def content_of(column: Column) -> Kind | None:
    """What all its values are: "number", "time" or "text". None if they are mixed, other objects or all missing."""
    if column.kind in ("number", "time"):
        return None if np.isnan(column.numbers()).all() else column.kind
    labels, places = column.factorize()
    present = [labels[place] for place in np.unique(places) if place >= 0 and labels[place] is not None]
    for kind, types in _TYPES.items():
        if present and all(isinstance(label, types) for label in present):
            return kind
    return None


def number_in(column: Name, value: Any) -> float:
    """One cell of a column of numbers."""
    try:
        return np.nan if value is None else float(read_number(value) if isinstance(value, str) else value)
    except (OverflowError, TypeError, ValueError) as error:
        if isinstance(error, TypeError) and is_absent(value):
            return np.nan
        raise not_a_number(column, value, error) from error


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


def _seconds(times: np.ndarray) -> Floats:
    """Counted in whole microseconds first, so that the unit of storage changes nothing."""
    microseconds = times.astype(f"{times.dtype.kind}8[us]").astype(np.int64)
    return np.where(np.isnat(times), np.nan, microseconds / 1e6)


class _PandasColumn(Column):
    def _arrow_text(self) -> Any:
        in_arrow = self.kind == "text" and getattr(self.values.dtype, "storage", None) == "pyarrow"
        return self.values.array.__arrow_array__() if in_arrow else None

    def _numbers(self) -> np.ndarray:
        if isinstance(self.values.dtype, np.dtype):
            return Column(self.values.to_numpy()).numbers()
        if self.kind == "time":
            present, times = self.values.notna().to_numpy(), self.values.dropna()
            seconds = np.full(len(present), np.nan)
            seconds[present] = _seconds(times.to_numpy(f"{times.dtype.kind}8[us]"))
            return seconds
        return self.values.to_numpy(np.float64, na_value=np.nan)

    def _factorize(self) -> tuple[list[Any], Indices]:
        if self.kind == "category":
            return self.values.array.categories.tolist(), self.values.array.codes
        try:
            places, labels = self.values.factorize()
        except (TypeError, NotImplementedError):
            return Column(self.values.to_numpy(object)).factorize()
        return labels.tolist(), places


class _FrameColumn(Column):
    """A column of Arrow or any other library that narwhals knows."""

    def _arrow_text(self) -> Any:
        return (
            self.values.to_native()
            if self.kind == "text" and self.values.implementation.is_pyarrow()
            else None
        )

    def _numbers(self) -> np.ndarray:
        if self.kind == "time":
            return _seconds(self.values.to_numpy())
        return self.values.cast(nw.Float64).to_numpy()

    def _factorize(self) -> tuple[list[Any], Indices]:
        if self.kind == "category" and self.values.implementation.is_pyarrow():
            coded = self.values.to_native().combine_chunks()
            return coded.dictionary.to_pylist(), coded.indices.cast("int64").fill_null(-1).to_numpy()
        if self.values.dtype.is_integer() and not self.values.null_count():
            return Column(self.values.to_numpy()).factorize()
        return Column(np.fromiter(self.values.to_list(), dtype=object)).factorize()


class _PolarsColumn(Column):
    """The usual types are read directly, since narwhals takes longer for a column than a kernel for 10,000 rows."""

    def _arrow_text(self) -> Any:
        if self.kind == "category":
            return self.values.cast(get_polars().String)
        return self.values if self.kind == "text" else None

    def _numbers(self) -> np.ndarray:
        if type(self.values.dtype).__name__ in (
            "Float64",
            "Float32",
            "Int64",
            "Int32",
            "Int16",
            "Int8",
            "UInt32",
        ):
            return self.values.to_numpy()
        return _FrameColumn(nw.from_native(self.values, series_only=True)).numbers()

    def _factorize(self) -> tuple[list[Any], Indices]:
        return _FrameColumn(nw.from_native(self.values, series_only=True)).factorize()


def time_direction(X: Table) -> Literal["rising", "falling"] | None:
    """Whether a frame's index or one of its columns holds sorted dates."""
    if column_names(X) is None:
        return None
    dated = [column_of(X, at) for at, dtype in enumerate(dtypes_of(X)) if kind_of(dtype) == "time"]
    if is_pandas_dataframe(X):
        index = X.index.to_timestamp() if hasattr(X.index, "to_timestamp") else X.index
        dated += [_PandasColumn(index.to_series())] if kind_of(index.dtype) == "time" else []
    for column in dated:
        if is_sorted(times := column.numbers()):
            return "rising" if times[-1] > times[0] else "falling"
    return None
