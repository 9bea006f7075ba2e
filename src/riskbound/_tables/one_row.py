"""A single row, which is scored without building a table unless the user's own code needs one."""

from collections.abc import Hashable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe

from riskbound._tables.frames import as_table
from riskbound._tables.labels import LabelIndex
from riskbound._tables.rows import Rows
from riskbound._tables.schema import Schema, fields_of
from riskbound._tables.vectors import is_absent
from riskbound._types import Indices, Table

_FIRST = slice(0, 1)


class OneRow(Rows):
    __slots__ = ("schema", "values")

    def __init__(self, values: Sequence[Any], schema: Schema, labelled: bool) -> None:
        self.values, self.schema, self.labelled = values, schema, labelled
        self._read, self.size, self.span = {}, 1, _FIRST

    @classmethod
    def of(cls, row: Any, schema: Schema) -> "OneRow":
        """From anything with named fields, or a flat sequence in training order."""
        names, fields = schema.names, row if type(row) is dict else fields_of(row)
        if fields is not None and names is not None:
            if type(row) is not dict:
                schema.require_columns(fields)
                row = dict(zip(fields, row, strict=True)) if isinstance(row, tuple) else row
            try:
                return cls(itemgetter(*names)(row) if len(names) > 1 else (row[names[0]],), schema, True)
            except KeyError:
                schema.require_columns(row)
                raise
        if fields is not None and isinstance(row, Mapping):
            raise ValueError("The model was given no column names. Pass the row as a flat array.")
        if fields is None and getattr(row, "ndim", 1) != 1:
            raise ValueError(f"row has shape {row.shape}. Pass one flat row, or call predict for a table.")
        if schema.width is not None:
            if isinstance(row, str | bytes) or not (hasattr(row, "__getitem__") and hasattr(row, "__len__")):
                raise ValueError(
                    f"row is a {type(row).__name__}. Pass a dict by column name, or a flat sequence."
                )
            schema.require_width(len(row))
        return cls(row if fields is None else list(row), schema, names is not None and not schema.positional)

    @property
    def table(self) -> Table:
        return self.once("table", lambda row: table_of([row.values], row.schema, row.labelled))

    def select(self, positions: tuple[int, ...], schema: Schema | None = None) -> "OneRow":
        names = self.schema.names and tuple(self.schema.names[at] for at in positions)
        return OneRow(
            [self.values[at] for at in positions], schema or Schema(names, len(positions)), self.labelled
        )

    def factorize(self, position: int) -> tuple[list[Any], Indices]:
        value = self.values[position]
        return [value if isinstance(value, Hashable) else object], np.zeros(1, np.intp)

    def holds_integers(self) -> bool:
        return not self.labelled and np.asarray(self.values).dtype.kind in "iu"


def table_of(rows: Sequence[Sequence[Any]], schema: Schema, labelled: bool) -> Table:
    """Rows of values in training order, as the kind of table that the model was trained on."""
    if "number" in schema.contents:
        rows = [
            [
                schema.number(value, at) if content == "number" and isinstance(value, str | int) else value
                for at, (value, content) in enumerate(zip(values, schema.contents, strict=True))
            ]
            for values in rows
        ]
    if schema.names is None or not labelled or (schema.blank is None and get_pandas() is None):
        return as_table(list(rows))
    if schema.blank is None:
        return get_pandas().DataFrame(list(map(list, rows)), columns=schema.names)
    lists: dict[Any, Any] = dict(zip(schema.names, map(list, zip(*rows, strict=True)), strict=True))
    if is_pandas_dataframe(schema.blank):
        columns = map(_pandas_column, schema.blank.dtypes, lists.values())
        return get_pandas().DataFrame(dict(zip(schema.names, columns, strict=True)), copy=False)
    blank = nw.from_native(schema.blank, eager_only=True)
    types = {name: _frame_dtype(blank.schema[name], values) for name, values in lists.items()}
    for name, values in lists.items():
        if types[name] in (nw.String, nw.Categorical, nw.Enum):
            lists[name] = [None if is_absent(value) else value for value in values]
    return nw.from_dict(lists, schema=types, backend=blank.implementation).to_native()


def _pandas_column(dtype: Any, values: list[Any]) -> Any:
    """Values in a training column's type, widened where that would change one."""
    if dtype.name == "category":
        places = LabelIndex(dtype.categories.tolist()).find_all(values)
        values = [
            value if place < 0 else dtype.categories[place]
            for value, place in zip(values, places, strict=True)
        ]
        dtype = dtype if all(is_absent(values[at]) for at in np.flatnonzero(places < 0)) else "category"
    elif dtype.kind in "biuf" and not _all_fit(values, getattr(dtype, "numpy_dtype", dtype)):
        dtype = np.float64 if isinstance(dtype, np.dtype) else "Float64"
        values = [np.nan if is_absent(value) else value for value in values]
    return get_pandas().Series(values, dtype=dtype)


def _frame_dtype(dtype: Any, values: list[Any]) -> Any:
    """The same for polars and Arrow."""
    if (
        (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))
        or dtype.is_float()
        or dtype == nw.Boolean
    ):
        fits = _all_fit(values, np.dtype(bool if dtype == nw.Boolean else str(dtype).lower()))
        return dtype if fits else nw.Float64()
    return nw.Categorical() if dtype == nw.Enum and not set(values) <= set(dtype.categories) else dtype


def _all_fit(values: list[Any], dtype: np.dtype[Any]) -> bool:
    return all(_fits(value, dtype) for value in values)


def _fits(value: Any, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "f":
        return (
            isinstance(value, float)
            and abs(value) <= float(np.finfo(dtype).max)
            and float(dtype.type(value)) == value
        )
    if dtype.kind == "b":
        return isinstance(value, bool | np.bool_)
    return isinstance(value, int | np.integer) and np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max
