"""Builds tables of the user's own kind and dtypes, out of the cells of others."""

from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe
from scipy import sparse

from riskbound._tables.columns import NUMBERS, Column, kinds_of
from riskbound._tables.frames import column_names, count_rows, take_rows
from riskbound._tables.rows import Chunk
from riskbound._tables.vectors import is_missing
from riskbound._types import Floats, Indices, Table


def stack(background: Table, X: Table) -> Table:
    """The background's rows and then X's, in the background's kind of table, with dtypes that hold both."""
    X = _like(background, X)
    if sparse.issparse(background):
        return sparse.vstack([background, X], format="csr")
    if isinstance(background, np.ndarray):
        return np.concatenate([background, X])
    if is_pandas_dataframe(background):
        return _stack_pandas(background, X)
    return _stack_frames(*(nw.from_native(table, eager_only=True) for table in (background, X)))


def gather(X: Table, rows: Indices) -> Table:
    """A table whose column j holds X's cells at `rows[j]`."""
    if sparse.issparse(X):
        return _gather_sparse(X, rows)
    if isinstance(X, np.ndarray):
        return np.take_along_axis(X.T, rows, axis=1).T
    if is_pandas_dataframe(X):
        pandas = get_pandas()
        columns = {
            position: pandas.Series(series.array.take(taken), dtype=series.dtype, copy=False)
            for position, ((_, series), taken) in enumerate(zip(X.items(), rows, strict=True))
        }
        return pandas.DataFrame(columns, copy=False).set_axis(X.columns, axis=1)
    frame = nw.from_native(X, eager_only=True)
    return nw.from_dict(
        {name: frame[name][taken] for name, taken in zip(frame.columns, rows, strict=True)}
    ).to_native()


def as_values(X: Table) -> np.ndarray:
    """A copy of X as floats if it holds nothing but numbers, and otherwise as objects."""
    numeric = X.dtype.kind in "biuf" if column_names(X) is None else set(kinds_of(X)) == {"number"}
    return (
        np.column_stack([column.numbers() for column in Chunk(X).columns()]).astype(float)
        if numeric
        else as_objects(X)
    )


def as_objects(X: Table) -> np.ndarray:
    """Every cell as a Python object, with NaN for whatever is missing."""
    if column_names(X) is None:
        cells = (X.toarray() if sparse.issparse(X) else np.asarray(X)).astype(object)
    else:
        frame = nw.from_native(X, eager_only=True)
        cells = np.column_stack([np.fromiter(column.to_list(), object) for column in frame.iter_columns()])
    return np.where(is_missing(cells), np.nan, cells)


def as_numbers(X: Table) -> Floats:
    """The numeric columns, with NaN in place of the others and of whatever is missing or infinite."""
    numbers = np.full(X.shape, np.nan, order="F")
    for position, column in enumerate(Chunk(X).columns()):
        numbers[:, position] = _numbers(column)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _numbers(column: Column) -> np.ndarray | float:
    if column.kind == "number":
        return column.numbers()
    if column.kind == "object":
        labels, places = column.factorize()
        if all(label is None or isinstance(label, NUMBERS) for label in labels):
            return np.array([*labels, None], dtype=float)[places]
    return np.nan


def _like(background: Table, X: Table) -> Table:
    """X in the background's kind of table, where that cannot change what a model reads."""
    if sparse.issparse(background) != sparse.issparse(X):
        raise ValueError(
            "Only one of X and the background is sparse, and some models read an empty cell as missing. "
            "Give both in the same form."
        )
    names, own_names = column_names(background), column_names(X)
    if names is None and own_names is None:
        return X
    if names is None or own_names is None:
        if set(kinds_of(X if names is None else background)) != {"number"}:
            raise ValueError(
                "One of X and the background is an array, and the other a frame with more than numbers. "
                "Give both in the same form."
            )
        if names is None:
            return np.asarray(X)
        columns: dict[Any, Any] = dict(zip(names, np.asarray(X, dtype=float).T, strict=True))
        return nw.from_dict(columns, backend=nw.get_native_namespace(background)).to_native()
    library, frame = nw.from_native(background).implementation, nw.from_native(X, eager_only=True)
    if library.is_pandas():
        return frame.to_pandas().set_axis(background.columns, axis=1)
    frame = frame.rename(dict(zip(frame.columns, map(str, names), strict=True)))
    return frame.to_polars() if library.is_polars() else frame.to_arrow().select(frame.columns)


def _stack_pandas(background: Table, X: Table) -> Table:
    """pandas would turn unlike categories, and flags beside numbers, into objects, which models refuse."""
    pandas, types = get_pandas(), {}
    for (name, known), (_, new) in zip(background.items(), X.items(), strict=True):
        if known.dtype == "category":
            unseen = pandas.Index(new.dropna().unique().tolist()).difference(known.cat.categories, sort=False)
            types[name] = known.cat.add_categories(unseen).dtype
        elif {known.dtype.kind, new.dtype.kind} in ({"b", "f"}, {"b", "i"}, {"b", "u"}):
            types[name] = float
    return pandas.concat([background.astype(types), X.astype(types)], ignore_index=True)


def _stack_frames(background: nw.DataFrame[Any], X: nw.DataFrame[Any]) -> Table:
    casts, new_types = [], X.schema
    for name, known in background.schema.items():
        new = new_types[name]
        if known != new and known in (nw.Categorical, nw.Enum, nw.String):
            text = nw.col(name).cast(nw.String)
            casts.append(text if known == nw.String else text.cast(nw.Categorical))
        elif known != new and nw.Boolean in (known, new):
            casts.append(nw.col(name).cast(nw.Float64))
    tables = [frame.with_columns(casts).to_native() for frame in (background, X)]
    library = nw.get_native_namespace(background)
    if background.implementation.is_polars():
        return library.concat(tables, how="vertical_relaxed", rechunk=True)
    return library.concat_tables(tables, promote_options="permissive").combine_chunks()


def _gather_sparse(X: Table, rows: Indices) -> Table:
    """Moves the cells' places in `data`, so that a stored zero stays stored and an empty cell empty."""
    places = type(X)((np.arange(1, X.nnz + 1), X.indices, X.indptr), X.shape).toarray()
    gathered = type(X)(gather(places, rows))
    gathered.data = X.data[gathered.data - 1]
    return gathered


def with_columns(X: Table, columns: dict[int, np.ndarray], labels: dict[int, list[Any]]) -> Table:
    """A table of X's kind with these columns. Those in `labels` hold objects from that list, and the others numbers."""
    if column_names(X) is None:
        return np.column_stack(list(columns.values())).astype(float if X.dtype.kind in "biuf" else object)
    X = take_rows(X, np.arange(len(columns[0])) % count_rows(X))
    return (_like_pandas if is_pandas_dataframe(X) else _like_frame)(X, columns, labels)


def _like_pandas(rows: Table, columns: dict[int, np.ndarray], labels: dict[int, list[Any]]) -> Table:
    pandas, typed = get_pandas(), dict[int, Any](columns)
    for at, values in labels.items():
        dtype = rows.dtypes.iloc[at]
        if dtype.name == "category":
            categories = pandas.Index([value for value in values if value == value], dtype.categories.dtype)
            typed[at] = pandas.Categorical(columns[at], categories, ordered=dtype.ordered)
        else:
            typed[at] = pandas.Series(columns[at], dtype=float if dtype.kind in "biuf" else object)
    return pandas.DataFrame(typed).set_axis(rows.columns, axis=1)


def _like_frame(rows: Table, columns: dict[int, np.ndarray], labels: dict[int, list[Any]]) -> Table:
    """For polars and Arrow. A column whose labels are neither text nor plain numbers keeps its real values."""
    frame, made = nw.from_native(rows, eager_only=True), []
    for at, (name, dtype) in enumerate(frame.schema.items()):
        values: Any = columns[at]
        if at not in labels or dtype.is_numeric():
            made.append(nw.new_series(name, values.astype(float), backend=frame.implementation))
        elif all(isinstance(label, str) for label in labels[at]):
            # On its way to NumPy, a null in an Arrow dictionary turns into some label, so none is tried there.
            gap = labels[at][0] if frame.implementation.is_pyarrow() and dtype == nw.Categorical else None
            values = [value if value == value else gap for value in values]
            dtype = nw.Enum(labels[at]) if dtype == nw.Enum else dtype
            made.append(nw.new_series(name, values, dtype, backend=frame.implementation))
    return frame.with_columns(made).to_native()
