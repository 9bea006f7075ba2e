"""CatBoost's hash of a label, and tables that are keyed by combinations of such hashes."""

from dataclasses import field

import numpy as np

from riskbound._format.parts import Part, require, require_shape
from riskbound._kernels import _label_tables
from riskbound._kernels._label_tables import hash_text as hash_text
from riskbound._kernels.program import Routine
from riskbound._types import Array, Bits


class HashTable(Part):
    """Small whole numbers for each combination of some inputs, which are labels' hashes or flags."""

    columns: Array[np.int64]
    """The inputs that make up a key, in the order in which they are hashed."""
    keys: Array[np.uint64]
    values: Bits
    """A row for the keys that are not listed, and then one for each key."""

    def __post_init__(self) -> None:
        require_shape(self.columns, "columns", None)
        require(self.keys.ndim == 1 and self.columns.min() >= 0, "a hash table's keys are amiss")
        require_shape(self.values, "values", len(self.keys) + 1, None)


class HashTables(Routine):
    """Its outputs are the values that each table in turn has for the row."""

    n_inputs: int
    tables: tuple[HashTable, ...]

    _finder: _label_tables.Finder = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require(self.tables and self.n_inputs < 2**29, "it lacks its hash tables")
        require(
            all(table.columns.max() < self.n_inputs for table in self.tables), "a key's input does not exist"
        )
        arrays = [(table.columns, table.keys, np.ascontiguousarray(table.values)) for table in self.tables]
        self._derive(_finder=_label_tables.Finder(arrays, self.n_inputs))

    @property
    def routine(self) -> object:
        return self._finder.routine
